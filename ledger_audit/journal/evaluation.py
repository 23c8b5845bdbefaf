"""The journal's calls into the engine."""

import math
import random
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC
from typing import Any, cast

from ..engine.decide import Evaluation, decide
from ..model.enums import Applied, Reason, Verdict, get_slug
from ..model.keys import is_damaged_key
from ..storage.rows import format_time
from .results import KEY_CONFLICT, ReasonCode, Status, VerdictName
from .steps import Evaluate
from .typed_rows import build_typed_ledger

# Stored times are rounded, so a wait ends slightly after the time that the engine compares with.
_MARGIN_S = 0.001
_VERIFIABLE_VERDICTS = (Verdict.RECONCILE, Verdict.MANUAL_STOP)
_CONFLICT_RULES = ("key-conflict", "payload-changed")
_random = random.SystemRandom()  # a script's own seed must not align the waits of its workers


def evaluate_requests(steps: Sequence[Evaluate]) -> list[Status]:
    """Return the engine's status for each of `steps`. Those that need no parser share one evaluation per policy."""
    statuses: dict[int, Status] = {}
    groups: dict[tuple[int, int], list[int]] = defaultdict(list)
    key_counts: dict[str, int] = defaultdict(int)
    for index, step in enumerate(steps):
        if _needs_parser(step):
            statuses[index] = _evaluate_with_parser(step)
        else:
            key_counts[step.key] += 1  # a key that occurs twice must not get its rows twice
            groups[id(step.policy), key_counts[step.key]].append(index)
    for indices in groups.values():
        policy, now = steps[indices[0]].policy, max(steps[index].now for index in indices)
        ledger = build_typed_ledger([row for index in indices for row in steps[index].rows])
        statuses |= zip(indices, _read_statuses(decide(ledger, {}, policy, now), range(len(indices))), strict=True)
    return [statuses[index] for index in range(len(steps))]


def _needs_parser(step: Evaluate) -> bool:
    """Return whether a person wrote one of the rows, or another key may stand for this one."""
    return is_damaged_key(step.key) or any(
        row["request_key"] != step.key or row.get("recorded_by") for row in step.rows
    )


def _evaluate_with_parser(step: Evaluate) -> Status:
    """Take the audit's own path, which imports pandas."""
    from ..config.options import ReadOptions
    from ..parsing.ledger import parse_ledger
    from ..pipeline.evaluation import evaluate_ledger
    from ..sources.journal import convert_rows
    from ..tables.ledger import TableInput

    ledger = parse_ledger([TableInput(convert_rows(step.rows, "journal"), step.policy, UTC, True)], ReadOptions())
    evaluation = evaluate_ledger(ledger, step.policy, step.now, UTC)
    row_index = next(index for index, row in enumerate(step.rows) if row["request_key"] == step.key)
    return _read_statuses(evaluation, [int(evaluation.history.request_index[row_index])])[0]


def _read_statuses(evaluation: Evaluation[Any], requests: Sequence[int]) -> list[Status]:
    rows = [row for batch in evaluation.batches if batch.rule in _CONFLICT_RULES for row in batch.rows.tolist()]
    conflicts = set(evaluation.history.request_index[rows].tolist())
    return [KEY_CONFLICT if index in conflicts else _read_status(evaluation, index) for index in requests]


def _read_status(evaluation: Evaluation[Any], index: int) -> Status:
    decisions = evaluation.decisions
    verdict, reason = Verdict(decisions.verdict[index]), Reason(decisions.reason[index])
    names = cast(VerdictName, get_slug(verdict)), cast(ReasonCode, get_slug(reason))
    status, is_scheduled = Status(*names, bool(decisions.is_due[index])), bool(decisions.is_scheduled[index])

    if verdict == Verdict.RETRY and (not is_scheduled or decisions.blockers[index]):
        next_run_at = float(evaluation.history.last_result_at[index]) + _draw_wait(evaluation, index)
        schedule = {"state": "retry", "next_run_at": format_time(next_run_at)}
        return status._replace(is_due=False, next_run_at=next_run_at + _MARGIN_S, schedule=schedule)
    if verdict in (Verdict.RETRY, Verdict.FIRST_RUN):
        next_run_at = float(decisions.next_run_at[index])
        return status._replace(next_run_at=next_run_at + _MARGIN_S if next_run_at > evaluation.now else None)
    if is_scheduled:
        status = status._replace(schedule={"state": status.verdict})
    # A verification cannot end an attempt that a person started.
    if decisions.outcome[index] in (Applied.UNKNOWN, Applied.PARTIAL) and verdict in _VERIFIABLE_VERDICTS:
        verify_at = float(evaluation.get_verify_from(index)) + _MARGIN_S
        if not evaluation.history.is_running[index] and math.isfinite(verify_at):
            return status._replace(next_run_at=verify_at, needs_verification=True)
    return status


def _draw_wait(evaluation: Evaluation[Any], index: int) -> float:
    decisions = evaluation.decisions
    min_s, max_s = float(decisions.wait_min_s[index]), float(decisions.wait_max_s[index])
    if math.isinf(max_s):  # a Retry-After has no upper bound, so the jitter is added to it
        min_s = float(decisions.wait_s[index])
        max_s = min_s * max(evaluation.policy.backoff.jitter[1], 1) + evaluation.policy.backoff.jitter_add_s
    return _random.uniform(min_s, max_s)
