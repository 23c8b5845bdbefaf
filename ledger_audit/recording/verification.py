"""Draft the cells of a verification: `--applied`, and what receipts prove."""

import math
from collections.abc import Collection

import numpy as np

from ..engine.result import AuditResult
from ..errors import LedgerError
from ..model.actions import ActionKind
from ..model.enums import Applied, Verdict
from ..model.recordings import Form
from ..parsing.cells import is_script_journal
from .attempts import draft_result
from .draft import Draft, DraftRequest, Value
from .spelling import format_clock_time

_FACTS: dict[int, Form] = {Applied.YES: "yes", Applied.NO: "no", Applied.PARTIAL: "partial", Applied.UNKNOWN: "unknown"}


def find_verification_rows(draft: Draft) -> dict[int, int]:
    """Return, by request, the row that its `verify` action names."""
    requests = np.array([request.index for request in draft.requests], int)
    return {
        request: row
        for action, indices, rows in draft.result.get_actions(requests)
        if action.kind == ActionKind.VERIFY
        for request, row in zip(requests[indices].tolist(), rows.tolist(), strict=True)
    }


def draft_verification(
    draft: Draft, request: DraftRequest, row: int, answer: Applied, checked_at: float, result_id: str | None
) -> None:
    """Write `answer` on `row`, and on every other row that would outrank it."""
    values: dict[str, Value] = {"applied": answer, "checked_at": draft.format_time(checked_at)}
    if result_id:
        values["result_id"] = result_id
    if request.appended:
        request.appended.values |= values
        return
    rows = [
        row,
        *draft.select_rows(request, "applied", (code for code in (Applied.PARTIAL, Applied.YES) if code > answer)),
    ]
    if answer == Applied.UNKNOWN:
        rows += [
            i for i in draft.select_rows(request, "applied", [Applied.NO]) if request.rows[i].get_cell("checked_at")
        ]
    for index in rows:
        request.edit_row(index, _FACTS[answer], **values)
    if answer >= Applied.PARTIAL and draft.cells.attempts[row] == 0:
        text = request.rows[row].get_cell("attempts")
        request.edit_row(row, attempts=str(int(text) + 1) if text.lstrip("-").isdigit() else "1")


def reject_outdated_answer(draft: Draft, request: DraftRequest, answer: Applied, checked_at: float) -> None:
    """Raise `LedgerError` if `answer` would replace one that is dated after `checked_at` and forbids a send."""
    rows = draft.select_rows(request, "applied", (code for code in Applied if code >= answer and code != Applied.NO))
    if times := [time for time in draft.cells.checked_at[rows].tolist() if checked_at < time <= draft.result.now]:
        raise LedgerError("record_outdated", key=request.key, time=format_clock_time(max(times), draft.result.zone))


def clear_done_states(draft: Draft, request: DraftRequest) -> None:
    """Clear each `done` that a verification contradicts."""
    for index in draft.select_rows(request, "state", [Verdict.DONE]):
        request.edit_row(index, state="")


def bound_result_times(draft: Draft, request: DraftRequest, settled_by: float) -> None:
    """Bound each imprecise `result_at` that may be after `settled_by` by the modification time of its file."""
    cells, now = draft.cells, draft.result.now
    for index in request.rows:
        if cells.result_at_latest[index] > settled_by:
            bound = math.ceil(min(now, draft.ledger.sources[draft.get_source_index(index)].table.mtime or now))
            if bound < cells.result_at_latest[index] and not bound < cells.result_at[index]:
                request.edit_row(index).result_bound = bound


def select_receipt_requests(
    result: AuditResult, with_receipts: AuditResult, selected: Collection[int]
) -> dict[str, int]:
    """Return, by key, the requests of `result` whose outcome the receipts change. `selected` limits them, if any."""
    if with_receipts.receipts is None:
        raise LedgerError("record_no_form")
    requests, outcomes = with_receipts.receipts.evidence[:2]
    recorded = result.decisions.outcome[requests]
    # A `yes` that the export lacks stays: it is the control that shows the export to be incomplete.
    is_new = (
        (outcomes != recorded) & (recorded != Applied.YES) & (outcomes == with_receipts.decisions.outcome[requests])
    )
    is_new &= (outcomes != Applied.NO) | ~result.decisions.has_unread_note[requests]  # absence answers no note
    # Stored entries keep an unresolved request blocked, but a script reads only its rows.
    is_new &= (outcomes != Applied.UNKNOWN) | any(map(is_script_journal, result.ledger.sources))
    is_new &= result.decisions.verdict[requests] != Verdict.CLOSED
    is_new &= np.isin(requests, list(selected)) if selected else True
    return dict(zip(result.get_keys(requests[is_new]).to_pylist(), requests[is_new].tolist(), strict=True))


def draft_receipts(draft: Draft, with_receipts: AuditResult) -> None:
    """Write the outcome that each request of `draft` has in `with_receipts`."""
    assert with_receipts.receipts is not None
    receipts, is_running = with_receipts.receipts, draft.result.history.is_running
    # A worker is about to write the result of its own attempt.
    draft.requests = [
        request for request in draft.requests if not (request.is_in_journal and is_running[request.index])
    ]
    result_ids = receipts.get_receipt_ids(np.array([request.index for request in draft.requests], int))
    rows = find_verification_rows(draft)
    for request, result_id in zip(draft.requests, result_ids, strict=True):
        answer = Applied(with_receipts.decisions.outcome[request.index])
        if is_running[request.index]:
            draft_result(draft, request, "")
        checked_at = receipts.evidence_at[request.index] if answer == Applied.NO else draft.result.now
        row = rows.get(request.index, request.verdict_row)
        draft_verification(draft, request, row, answer, checked_at, result_id if answer == Applied.YES else None)
