"""Errors that reject a recording. Nothing has been written when one is raised."""

import math
from collections.abc import Mapping

from ..engine.result import AuditResult
from ..errors import LedgerError
from ..i18n.translator import MessageKey
from ..model.enums import SENDS, Applied, Reason, Verdict, get_slug
from .instruction import Instruction
from .spelling import format_clock_time


def create_rejection(code: str, key: str, result: AuditResult, request: int, **values: object) -> LedgerError:
    """Return the error `record_CODE`, with the verdict and reason that `request` has in `result`."""
    decisions = result.decisions
    verdict = MessageKey(f"verdict.{get_slug(Verdict(decisions.verdict[request]))}")
    reason = MessageKey(f"reason.{get_slug(Reason(decisions.reason[request]))}")
    return LedgerError(f"record_{code}", key=key, verdict=verdict, reason=reason, **values)


def validate_cells(cells: Mapping[str, str], key: str, result: AuditResult, request: int) -> None:
    """Reject a value of `--set` that is invalid in `result`, the audit with it."""
    for batch in result.batches:
        if batch.rule in ("bad-value", "negative-attempts") and (column := str(batch.column)) in cells:
            rows = batch.rows[result.history.request_index[batch.rows] == request]
            if cells[column] in result.ledger.get_text(column).take_rows(rows).to_pylist():
                raise LedgerError("record_bad_value", key=key, column=column, value=cells[column])


def validate_result(instruction: Instruction, checked_at: float, key: str, result: AuditResult, request: int) -> None:
    """Reject `instruction` unless `result`, the audit with its changes, shows the effect that it is meant to have."""
    verdict, outcome = result.decisions.verdict[request], result.decisions.outcome[request]
    if instruction.applied == "no" and checked_at < (verify_from := float(result.get_verify_from(request))) < math.inf:
        time = format_clock_time(verify_from, result.zone)
        raise LedgerError("record_not_settled", key=key, time=time)
    if instruction.resume and verdict not in SENDS:
        has_expired = result.decisions.reason[request] in (Reason.PAST_DEADLINE, Reason.NO_TIME_LEFT)
        raise create_rejection("deadline_needed" if has_expired else "no_effect", key, result, request)
    if instruction.applied not in (None, "yes") and outcome == Applied.YES and instruction.error is None:
        raise LedgerError("record_yes_stands", key=key)
    is_ineffective = (
        ((instruction.started or instruction.applied in ("yes", "partial")) and verdict in SENDS)
        or (instruction.close and verdict != Verdict.CLOSED)
        or (instruction.note_read and result.decisions.has_unread_note[request])
        or (instruction.applied == "unknown" and outcome == Applied.NO)
    )
    if is_ineffective:
        raise create_rejection("no_effect", key, result, request)
