"""What an audit established about each key, as the baseline of a later one."""

import numpy as np
import pyarrow as pa

from ..evidence.audits import SCHEMA, EarlierAudit
from ..model.enums import NULL, Applied, Reason, Verdict, get_slug
from ..tables.arrays import is_filled, is_in
from ..tables.strings import to_string_array
from ..tables.timestamps import MAX_TIMESTAMP
from .history import CLOCK_SKEW_S
from .result import AuditResult
from .verdicts import get_key_start


def summarize_audit(result: AuditResult, name: str = "") -> EarlierAudit:
    """Return today's requests, and those of the baseline that today's ledger lacks."""
    history, last, decisions = result.history, result.history.last, result.decisions
    is_pending = history.is_running | (history.merged.cells.attempts[history.unknown_record] == 0)
    is_pending_record = history.merged.cells.error[history.unknown_record] <= 0
    is_unknown = is_in(decisions.outcome, (Applied.UNKNOWN, Applied.PARTIAL))
    # Clearing a result ID, a `done` or a success code must not stand in for a verification.
    is_contradicted = is_in(decisions.reason, (Reason.RECEIPT, Reason.MARKED_DONE, Reason.SUCCESS_NOT_SEEN))
    # A vague time is left out, since the next audit may see it corrected.
    latest_time, settle_s = result.now + CLOCK_SKEW_S, result.settings.get_values("settle_s")
    settled_at = np.fmax(history.settled_at, history.reduce_rows(np.fmax, history.cells.first_sent_at) + settle_s)
    queried_at = np.where(history.cells.applied == Applied.UNKNOWN, history.cells.checked_at, np.nan)
    settled_at = np.fmax(settled_at, history.reduce_rows(np.fmax, queried_at))
    settled_at = np.where((settled_at > 0) & (settled_at <= latest_time + settle_s), settled_at, np.nan)
    verify_after = np.where(
        is_contradicted,
        np.fmax(np.nan_to_num(settled_at) - 1e-3, history.verified_at),
        result.external.verify_after.clip(max=MAX_TIMESTAMP),
    )
    outcome, may_repeat = decisions.outcome.copy(), result.settings.get_values("safe_to_repeat")
    for defect in result.ledger.defects:  # only a journal shows these causes
        if defect.reason == "other_journal" or (defect.absent_keys is not None and len(result.removed_rows)):
            is_affected = history.flag_requests(defect.rows)
            verify_after[is_affected] = np.fmax(verify_after[is_affected], result.now)
            # The work may have been applied under another key, so `safe_to_repeat` must not release it.
            outcome[is_affected & may_repeat & (outcome < Applied.PARTIAL)] = Applied.PARTIAL
    columns = {
        "key": result.get_keys(np.arange(len(last))),
        "run_id": result.ledger.get_text("run_id").take_rows(history.verdict_row),
        "verdict": to_string_array(list(map(get_slug, Verdict))).take(decisions.verdict),
        "outcome": to_string_array(list(map(get_slug, Applied))).take(outcome),
        "attempts_used": decisions.attempts_used,
        "carried": result.baseline.carried,
        "key_start": np.where(is_unknown, np.minimum(get_key_start(history), result.baseline.key_start), np.nan),
        "result_at": np.where(history.last_result_at <= latest_time, history.last_result_at, np.nan),
        "verified_at": history.verified_at,
        "settled_at": settled_at,
        "verify_after": verify_after,
        "is_running": history.is_running,
        "has_undated_no": (last.applied == Applied.NO) & ~is_filled(last.checked_at),
        "is_in_flight": is_pending
        & (history.unsettled_count <= is_pending_record)
        & (result.external.outcome == Applied.NO),
        "is_manual": is_filled(history.manual_row)
        | (decisions.reason == Reason.FORBIDDEN_BY_NOTE)
        | result.baseline.is_stopped,
        "has_unread_note": decisions.has_unread_note,
        "has_unseen_attempts": (decisions.reason == Reason.UNSEEN_ATTEMPTS) & (history.unsettled_count <= 1),
        "is_absent": np.zeros(len(last), bool),
    }
    requests = pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()}, SCHEMA)
    requests = requests.filter(is_filled(last.request_key))
    approvals = list_approvals(result)
    if previous := result.earlier:
        is_absent = np.ones(len(previous.requests), bool)
        is_absent[result.earlier_index[result.earlier_index != NULL]] = False
        absent = previous.requests.filter(is_absent).drop_columns("is_absent")
        requests = pa.concat_tables([requests, absent.append_column("is_absent", pa.repeat(True, len(absent)))])
        approvals = previous.approvals + approvals
    return EarlierAudit(name, requests, approvals)


def list_approvals(result: AuditResult) -> list[tuple[str, str]]:
    """Return the key and the text of each approval in the ledger."""
    ledger = result.ledger
    rows = np.flatnonzero(is_filled(ledger.cells.approval) & is_filled(ledger.cells.request_key))
    keys, texts = (ledger.get_text(column).take_rows(rows).to_pylist() for column in ("request_key", "approval"))
    return list(zip(keys, texts, strict=True))
