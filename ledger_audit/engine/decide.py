"""The engine's entry point. It imports neither pandas nor pandera."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from ..config.policy import Policy
from ..evidence.facts import Facts
from ..model.enums import Applied
from ..tables.arrays import Floats, Ints, Mask
from ..tables.findings import FindingBatch, Findings
from ..tables.typed import TypedLedger
from .context import RuleContext
from .damage import find_damage, is_invalidating, report_defects
from .decisions import Decisions, compute_decisions, get_blocker
from .external import Evidence, resolve_baselines, resolve_evidence
from .history import History
from .history_builder import build_history
from .identity import index_requests
from .outcomes import infer_outcomes
from .rules import CHECKS, drop_closed_findings
from .settings import RequestSettings
from .validation import validate_rows
from .verdicts import compute_verdicts


class MatchedReceipts(Protocol):
    @property
    def evidence(self) -> Evidence: ...

    @property
    def findings(self) -> list[FindingBatch]: ...

    def get_actions(self, requests: Ints) -> list[Any]: ...


@dataclass
class Evaluation[L: TypedLedger](RuleContext[L]):
    """The decision for each request, and what it rests on."""

    decisions: Decisions
    batches: list[FindingBatch]  # with those that the policy ignores
    receipts: MatchedReceipts | None

    @cached_property
    def findings(self) -> Findings:
        return Findings(batch for batch in self.batches if batch.rule not in self.policy.ignore)

    @cached_property
    def first_error(self) -> Ints:
        """Per request, the index of the finding that makes it `invalid` or blocks it, or -1."""
        findings, first = self.findings, np.full(len(self.history.last), -1)
        is_blocking = [bool(get_blocker(batch)) for batch in findings.batches]
        is_evidence = list(map(is_invalidating, findings.batches))
        for is_cause in (is_blocking, is_evidence):
            indices = np.flatnonzero(findings.expand_batch_values(is_cause, bool))[::-1]
            first[self.history.request_index[findings.row[indices]]] = indices
        return first

    def get_verify_from(self, requests: Ints | int) -> Floats:
        """Return the time from which a dated `no` counts for each of `requests`; NaN if it has no time."""
        settled_at = np.where(self.baseline.is_vanished[requests], np.nan, self.history.settled_at[requests])
        return np.fmax(settled_at, self.external.verify_after[requests] + 1e-3)


def decide[L: TypedLedger](
    ledger: L,
    facts: Facts,
    policy: Policy,
    now: float,
    match_receipts: Callable[[History, RequestSettings, float, Mask], MatchedReceipts] | None = None,
) -> Evaluation[L]:
    """Decide every request of `ledger` as of `now`. `facts` are what is known of its keys besides their rows."""
    request_index = index_requests(ledger.cells.request_key)
    settings = RequestSettings(policy, ledger, request_index)
    history = build_history(ledger, request_index, settings, now)
    batches = [*ledger.cell_findings, *validate_rows(ledger, history)]

    baseline = resolve_baselines(facts, history, settings, now)
    if baseline.has_all_attempts.any():
        history = replace(history, inferred=infer_outcomes(history.merged, settings, now, baseline.has_all_attempts))
    evidence, match = [baseline.evidence], None
    if match_receipts:
        has_earlier_attempts = (baseline.carried > 0) | (baseline.outcome != Applied.NO) & ~baseline.is_vanished
        match = match_receipts(history, settings, now, has_earlier_attempts)
        evidence.append(match.evidence)
        batches += match.findings
    external = resolve_evidence(evidence, history)
    verdicts = compute_verdicts(history, settings, baseline, external, find_damage(ledger, history, batches), now)
    batches += report_defects(ledger, history, verdicts.reason)

    inputs = (ledger, history, settings, baseline, external, verdicts, policy, now)
    context = RuleContext(*inputs)
    batches = list(drop_closed_findings(context, [*batches, *(batch for check in CHECKS for batch in check(context))]))
    return Evaluation(*inputs, compute_decisions(context, batches), batches, match)
