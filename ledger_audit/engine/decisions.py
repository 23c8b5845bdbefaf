"""The send decision. Outputs, metrics, editing and the journal read it and add no condition of their own."""

from dataclasses import dataclass

import numpy as np

from ..model.decisions import Blocker
from ..model.enums import SENDS, Applied, ExportState
from ..tables.arrays import Ints, Mask, is_filled, is_in
from ..tables.findings import FindingBatch, get_finding_rows
from .context import AnyContext
from .verdicts import Verdicts


@dataclass
class Decisions(Verdicts):
    """The decision for each request, in columns. `AuditResult.get_actions` adds its actions on demand."""

    blockers: Ints  # `Blocker` flags; 0 unless the verdict is a send
    is_sendable: Mask  # a send verdict with no blocker
    is_due: Mask  # sendable and past its backoff
    is_scheduled: Mask  # the ledger records a next run
    is_unsafe: Mask  # scheduled, but it must not run
    was_resent: Mask  # sent again after an attempt that was, or may have been, applied


def get_blocker(batch: FindingBatch) -> Blocker | None:
    """Return the blocker that `batch` raises: only a clerical error in the recorded decision does."""
    if batch.rule == "wrong-wait" or (batch.rule == "bad-value" and batch.column in ("next_wait_s", "next_run_at")):
        return Blocker.WRONG_WAIT
    return Blocker.WRONG_STATE if batch.rule == "wrong-state" else None


def compute_decisions(context: AnyContext, batches: list[FindingBatch]) -> Decisions:
    """Decide for every request whether it is due. `batches` include the findings that the policy ignores."""
    verdicts, history = context.verdicts, context.history

    def flag_rules(*rules: str) -> Mask:
        return history.flag_requests(get_finding_rows(batch for batch in batches if batch.rule in rules))

    is_send, blockers = is_in(verdicts.verdict, SENDS), np.zeros(len(history.last), np.int8)
    for batch in batches:
        if (blocker := get_blocker(batch)) and batch.rule not in context.policy.ignore:
            requests = history.request_index[batch.rows]
            blockers[requests[is_send[requests]]] |= int(blocker)
    is_sendable = is_send & (blockers == 0)
    # With no result time, nothing shows that a wait is over.
    has_waited = ~(verdicts.next_run_at > context.now) & (is_filled(history.last.result_at) | (verdicts.wait_s == 0))
    return Decisions(
        **vars(verdicts),
        blockers=blockers,
        is_sendable=is_sendable,
        is_due=is_sendable & has_waited & (history.last.state != ExportState.WAITING),
        is_scheduled=context.is_scheduled,
        is_unsafe=flag_rules("unsafe-retry", "wait-at-limit"),
        # A later verification that found nothing applied rules out a duplicate.
        was_resent=flag_rules("sent-after-done", "sent-unconfirmed") & (verdicts.outcome != Applied.NO)
        | flag_rules("duplicate-receipt"),
    )
