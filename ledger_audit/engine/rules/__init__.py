"""The rules that need verdicts. Each is a plain function from a `RuleContext` to its findings."""

from collections.abc import Iterable, Iterator

from ...model.enums import Verdict
from ...model.rules import RULES
from ...tables.findings import FindingBatch
from ..context import AnyContext
from . import history, recorded_decision

CHECKS = [
    recorded_decision.check_base_wait,
    recorded_decision.check_recorded_decision,
    history.check_counter_reset,
    history.check_sent_after_done,
    history.check_sent_unconfirmed,
    history.check_sent_after_stop,
    history.check_sent_too_early,
]
_EVEN_IF_CLOSED = ("unsafe-retry", "duplicate-receipt", "secret-in-cell", "missing-column", "unused-workflow")


def drop_closed_findings(context: AnyContext, batches: Iterable[FindingBatch]) -> Iterator[FindingBatch]:
    """Yield `batches` without the findings that closing a request settles."""
    is_closed = context.verdicts.verdict == Verdict.CLOSED
    is_vanished = context.baseline.is_vanished
    for batch in batches:
        if is_vanished.any() and RULES[batch.rule].group in ("evidence", "history"):  # nobody can correct those cells
            batch = batch.select(~is_vanished[context.history.request_index[batch.rows]])
        yield (
            batch
            if batch.rule in _EVEN_IF_CLOSED
            else batch.select(~is_closed[context.history.request_index[batch.rows]])
        )
