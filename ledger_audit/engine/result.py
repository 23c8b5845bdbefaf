"""Everything that the engine computes for a ledger."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..model.enums import Verdict
from ..model.rules import RULES
from ..tables.arrays import Floats, Ints
from ..tables.findings import FindingBatch, Findings
from ..tables.strings import Strings, find_text_indices, to_string_array
from .actions import ActionBatch, plan_actions
from .context import RuleContext
from .damage import is_invalidating
from .decisions import Decisions, get_blocker
from .receipts.matching import ReceiptMatch
from .snapshot import Snapshot
from .verdicts import get_key_start


@dataclass
class AuditResult(RuleContext):
    decisions: Decisions
    findings: Findings
    ignored: list[FindingBatch]
    earlier: Snapshot | None
    receipts: ReceiptMatch | None

    @cached_property
    def row_verdicts(self) -> Ints:
        verdicts = np.full(len(self.ledger), Verdict.SUPERSEDED, np.int8)
        verdicts[self.history.verdict_row] = self.decisions.verdict
        return verdicts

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

    @cached_property
    def expires_at(self) -> Floats:
        """Per request, its deadline or the end of its key's life, whichever is sooner; NaN if it has neither."""
        ttl_s, deadline = self.settings.get_values("key_ttl_s"), self.history.last.deadline
        if not np.isfinite(ttl_s).any():
            return deadline
        return np.asarray(np.fmin(deadline, get_key_start(self.history) + np.where(np.isfinite(ttl_s), ttl_s, np.nan)))

    def get_verify_from(self, requests: Ints | int) -> Floats:
        """Return the time from which a dated `no` counts for each of `requests`; NaN if it has no time."""
        return np.fmax(self.history.settled_at[requests], self.external.verify_after[requests] + 1e-3)

    def find_requests(self, keys: list[str]) -> Ints:
        """Return the request of each key, or -1."""
        known = self.get_keys(np.arange(len(self.history.last)))
        return find_text_indices(to_string_array(keys), known)

    def get_actions(self, requests: Ints) -> list[ActionBatch]:
        return plan_actions(self, requests)

    @property
    def not_checked(self) -> list[str]:
        """The rules that lack a column, the history that they compare, or the real backoff."""
        known = self.ledger.texts.keys() | {name for policy in self.settings.policies for name in policy.defaults}
        lacks_history = 0 < len(self.ledger) == len(self.history.last)
        return [
            rule.slug
            for rule in RULES.values()
            if any(known.isdisjoint(need.split("|")) for need in rule.needs)
            or (lacks_history and rule.group == "history" and not (rule.slug == "counter-reset" and self.earlier))
            or (self.policy.backoff.assumed and rule.slug in ("wrong-wait", "sent-too-early"))
        ]

    def get_keys(self, requests: Ints) -> Strings:
        return self.ledger.get_text("request_key").take_rows(self.history.verdict_row[requests])

    def get_errors(self, requests: Ints) -> Strings:
        """Each request's last error, as written."""
        return self.ledger.get_text("error").take_rows(self.history.error_row[self.history.requests.last[requests]])
