"""Compare the decision that the ledger's keeper recorded with the verdict."""

from collections.abc import Iterator

import numpy as np

from ...model.enums import SENDS, STOPS, Applied, ExportState, Reason, Verdict
from ...tables.arrays import is_filled, is_in, select_first_match
from ...tables.findings import FindingBatch
from ...tables.timestamps import is_after
from ..context import AnyContext


def check_base_wait(context: AnyContext) -> Iterator[FindingBatch]:
    """The one evidence rule outside the schema: only the verdict table knows who needs a base wait."""
    rows = context.history.verdict_row[context.verdicts.reason == Reason.NO_BASE_WAIT]
    yield FindingBatch("missing-value", rows, "base_wait_s", "no_base_wait")


def check_recorded_decision(context: AnyContext) -> Iterator[FindingBatch]:
    last, verdicts = context.history.last, context.verdicts
    verdict, has_wait, has_time = verdicts.verdict, context.has_wait, is_filled(last.next_run_at)
    at_limit = verdicts.is_at_limit & (last.attempts >= 1) & (verdict != Verdict.CLOSED)
    is_unsafe = context.is_scheduled & ~is_in(verdict, SENDS)
    wrong_wait = (last.next_wait_s < np.floor(verdicts.wait_min_s)) | (last.next_wait_s > np.ceil(verdicts.wait_max_s))
    wrong_time = has_time & ~has_wait & (verdict == Verdict.RETRY)
    if wrong_time.any():
        gap, slack = last.next_run_at - last.result_at, context.ledger.get_tolerance_s("result_at", "next_run_at")
        wrong_time &= is_after(verdicts.wait_min_s - slack, gap) | is_after(gap, verdicts.wait_max_s + slack)
    is_backoff_known = ~context.settings.get_values("backoff.assumed")
    agrees = (
        (last.state == verdict)
        | (verdict == Verdict.INVALID)
        | (is_in(last.state, (*STOPS, *ExportState)) & (verdict == Verdict.RECONCILE))
        | ((last.state == ExportState.STOPPED) & is_in(verdict, (*STOPS, Verdict.DONE)))
        | ((last.state == ExportState.WAITING) & is_in(verdict, SENDS))
        # The receipts settle a request without anyone having edited its row.
        | (is_in(last.state, (Verdict.RECONCILE, *STOPS, *ExportState)) & (verdicts.reason == Reason.RECEIPT_FOUND))
        | ((last.state == Verdict.RECONCILE) & (context.history.outcome > verdicts.outcome))
        | (verdicts.reason == Reason.MISSING_RECEIPT)
        # So does a recording whose cells an export has replaced.
        | ((verdicts.outcome == Applied.YES) & (context.history.outcome != Applied.YES) & (verdict == Verdict.DONE))
        | (context.baseline.is_closed & ~context.history.is_closed)
    )

    lines = [
        ("wait-at-limit", "next_wait_s", "message", at_limit & has_wait),
        ("wait-at-limit", "next_run_at", "message", at_limit & has_time),
        ("unsafe-retry", "next_wait_s", "message", is_unsafe & has_wait),
        ("unsafe-retry", "next_run_at", "message", is_unsafe & has_time),
        ("unsafe-retry", "state", "message", is_unsafe),
        ("wrong-wait", "next_wait_s", "message", wrong_wait & is_backoff_known),
        ("wrong-wait", "next_run_at", "time", wrong_time & is_backoff_known),
        ("wrong-state", "state", "message", is_filled(last.state) & ~agrees),
    ]
    first = select_first_match([(is_match, number) for number, (*_, is_match) in enumerate(lines)], -1)
    for number, (rule, column, variant, _) in enumerate(lines):
        yield FindingBatch(rule, context.history.verdict_row[first == number], column, variant)
