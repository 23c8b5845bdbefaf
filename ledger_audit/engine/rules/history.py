"""Compare each record with those before it: what was sent that should not have been?"""

from collections.abc import Iterator

import numpy as np

from ...model.enums import PERMANENT, Applied, Verdict
from ...tables.arrays import Array, Ints, Mask, find_latest_indices, is_in
from ...tables.findings import FindingBatch
from ...tables.timestamps import is_after
from ..context import AnyContext
from ..verdicts import get_key_start


def check_counter_reset(context: AnyContext) -> Iterator[FindingBatch]:
    history, indices = context.history, context.history.steps.indices
    yield _create_batch(context, "counter-reset", history.is_restart[indices] & ~history.begins_approved_run[indices])
    fell = (context.baseline.reset_from > 0) & (context.verdicts.verdict != Verdict.INVALID)
    values = {"before": context.baseline.reset_from[fell]}
    yield FindingBatch("counter-reset", history.verdict_row[fell], "attempts", "since", values=values)


def check_sent_after_done(context: AnyContext) -> Iterator[FindingBatch]:
    history, (indices, record, _) = context.history, context.history.steps
    if len(indices):
        done = find_latest_indices(history.outcomes == Applied.YES)[indices - 1]
        in_request = done >= history.requests.first[history.requests.number[indices]]
        yield _create_batch(
            context, "sent-after-done", (record.attempts >= 1) & in_request & ~_is_covered(context), related=done
        )


def check_sent_unconfirmed(context: AnyContext) -> Iterator[FindingBatch]:
    indices, record, _ = context.history.steps
    outcomes = context.history.outcomes[indices - 1]
    unsettled = (outcomes == Applied.PARTIAL) | ((outcomes == Applied.UNKNOWN) & ~_is_covered(context))
    yield _create_batch(context, "sent-unconfirmed", (record.attempts >= 1) & unsettled)


def check_sent_after_stop(context: AnyContext) -> Iterator[FindingBatch]:
    indices, record, previous = context.history.steps
    unapproved = (record.attempts >= 1) & ~context.history.begins_approved_run[indices]
    permanent = is_in(previous.error, PERMANENT)
    yield _create_batch(context, "sent-after-stop", unapproved & permanent)
    yield _create_batch(
        context, "sent-after-stop", unapproved & ~permanent & (previous.result_at > previous.deadline), "deadline"
    )


def check_sent_too_early(context: AnyContext) -> Iterator[FindingBatch]:
    indices, record, previous = context.history.steps
    if len(indices):
        used = context.history.attempts_used[indices - 1]
        requests = context.history.requests.number[indices]
        min_s = context.settings.compute_backoff(
            requests, used, previous.base_wait_s, previous.retry_after_s(context.now)
        ).min_s
        gap = record.result_at - previous.result_at
        is_next = (record.run_id == previous.run_id) & (record.attempts == previous.attempts + 1)
        early = (
            is_next
            & ~context.settings.get_values("backoff.assumed", requests)
            & is_after(min_s - context.ledger.get_tolerance_s("result_at"), gap)
        )
        yield _create_batch(context, "sent-too-early", early, column="result_at", gap=gap, least=min_s)


def _is_covered(context: AnyContext) -> Mask:
    """Whether the target would have dropped each step's record as a duplicate."""
    indices, record, _ = context.history.steps
    requests, settings = context.history.requests.number[indices], context.settings
    is_safe = settings.get_values("safe_to_repeat", requests)
    if not is_safe.any():
        return is_safe
    age_s = record.result_at - get_key_start(context.history)[requests]
    return np.asarray(is_safe & ~(age_s > settings.get_values("key_ttl_s", requests)))


def _create_batch(
    context: AnyContext,
    rule: str,
    is_violation: Mask,
    variant: str = "message",
    column: str = "attempts",
    related: Ints | None = None,
    **values: Array,
) -> FindingBatch:
    history, indices = context.history, context.history.steps.indices
    is_valid = context.verdicts.verdict[history.requests.number[indices]] != Verdict.INVALID
    other = history.row[indices - 1 if related is None else np.maximum(related, 0)]
    return FindingBatch(rule, history.row[indices], column, variant, other, values).select(is_violation & is_valid)
