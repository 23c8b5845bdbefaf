"""The rules that need verdicts. Each is a plain function from a `RuleContext` to its findings."""

from collections.abc import Iterator

from ...model.enums import Verdict
from ...tables.findings import FindingBatch
from ..context import RuleContext
from . import history, recorded_decision, warnings

CHECKS = [
    recorded_decision.check_base_wait,
    recorded_decision.check_recorded_decision,
    history.check_counter_reset,
    history.check_sent_after_done,
    history.check_sent_unconfirmed,
    history.check_sent_after_stop,
    history.check_sent_too_early,
    warnings.check_unconfirmed_outcome,
    warnings.check_unknown_error,
    warnings.check_limit_raised,
    warnings.check_future_time,
    warnings.check_weak_key,
    warnings.check_secret_in_cell,
    warnings.check_retry_burst,
    warnings.check_missing_column,
    warnings.check_unused_workflow,
]
_EVEN_IF_CLOSED = ("unsafe-retry", "secret-in-cell", "missing-column", "unused-workflow")


def apply_rules(context: RuleContext, evidence: list[FindingBatch]) -> Iterator[FindingBatch]:
    is_closed = context.verdicts.verdict == Verdict.CLOSED
    for batch in (*evidence, *(batch for check in CHECKS for batch in check(context))):
        yield (
            batch
            if batch.rule in _EVEN_IF_CLOSED
            else batch.select(~is_closed[context.history.request_index[batch.rows]])
        )
