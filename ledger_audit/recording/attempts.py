"""Draft the rows of a manual send, its result, and an approved restart."""

import math
import re
from functools import lru_cache
from itertools import count

import numpy as np
import pyarrow.compute as pc

from ..errors import LedgerError
from ..evidence.observations import KEY, get_texts
from ..i18n.translator import Translator
from ..model.aliases import normalize_token
from ..model.columns import IDS
from ..model.enums import NULL, SENDS, STOPS, Applied, Error, ExportState, Verdict
from ..parsing.statements import match_approvals
from ..tables.strings import to_string_array
from .draft import Draft, DraftRequest, DraftRow, Value, format_number
from .rejections import create_rejection
from .spelling import format_clock_time

_NEGATION = re.compile(
    r"(?i)\b(안|못|전|n/?a|unapproved|refused|awaiting)\b|안[됨돼되남함났]|않|못[받함]|반려|거절|거부|보류|대기|미승인"
)


def draft_start(draft: Draft, request: DraftRequest) -> None:
    """Append the start row of the next attempt. The request must be due."""
    result, decisions = draft.result, draft.result.decisions
    if not decisions.is_due[request.index]:
        if decisions.verdict[request.index] not in SENDS:
            raise create_rejection("not_sendable", request.key, result, request.index)
        if decisions.blockers[request.index]:
            raise LedgerError("record_blocked", key=request.key)
        due_at = decisions.next_run_at[request.index]
        if not due_at > result.now:
            raise LedgerError("record_due_time_unknown", key=request.key)
        raise LedgerError("record_not_due", key=request.key, time=format_clock_time(due_at, result.zone))
    started_at = draft.format_time(result.now)
    _append_next_attempt(draft, request, first_sent_at=started_at, state=ExportState.RUNNING).fact = "started"


def draft_result(draft: Draft, request: DraftRequest, error: str) -> None:
    """Append the result row of the attempt in flight or, if there is none, of one more attempt."""
    result_at = draft.format_time(draft.result.now, math.ceil)
    if not draft.result.history.is_running[request.index]:
        _append_next_attempt(draft, request, result_at=result_at, error=error)
        _move_into_sheet(draft, request)
        return
    start_row = max(index for index in request.rows if draft.result.history.is_open_start[index])
    attempts = np.nan_to_num(draft.cells.attempts[start_row])
    # A start row that has a result of its own, or no attempts, does not count the attempt in flight.
    attempts += attempts == 0 or draft.cells.error[start_row] > Error.NONE
    request.append_row("result", start_row, attempts=format_number(attempts), result_at=result_at, error=error)
    _move_into_sheet(draft, request)


def _move_into_sheet(draft: Draft, request: DraftRequest) -> None:
    """Give the drafted result to a team's sheet: as an update of its row, if it has one row per request."""
    sheet, drafted = request.team_sheet, request.appended
    if sheet is None or drafted is None:
        return
    if sheet.counts_rows and float(str(drafted.values["attempts"])) <= draft.cells.attempts[request.sheet_row]:
        return  # of an approved run: another row would count as an attempt of the first run
    drafted.index = request.sheet_row
    if not sheet.has_row_per_request:
        return
    row, values = request.rows[request.sheet_row], drafted.values
    values["attempts"] = sheet.format_count(float(str(values["attempts"])), row.get_cell("attempts"))
    if not values["error"]:  # the team's record of the failure stays
        del values["error"]
    stale_columns = ("applied", "checked_at", "error_class", "retry_after", "next_wait_s", "next_run_at", "manual")
    values |= {name: "" for name in stale_columns if row.get_cell(name)}
    if draft.cells.state[row.index] not in (NULL, Verdict.RETRY):
        values["state"] = ""
    if (deadline := draft.result.history.last.deadline[request.index]) > draft.cells.deadline[row.index]:
        values["deadline"] = draft.format_time(deadline)
    drafted.is_append = False


def _append_next_attempt(draft: Draft, request: DraftRequest, **values: Value) -> DraftRow:
    _supersede_row(draft, request)
    attempts = format_number(np.nan_to_num(draft.cells.attempts[request.verdict_row]) + 1)
    return request.append_row("result", request.verdict_row, attempts=attempts, **values)


def _supersede_row(draft: Draft, request: DraftRequest) -> None:
    """Without this, a reader of the sheet would find a row that is still scheduled."""
    if draft.cells.state[request.verdict_row] in SENDS and not (request.is_in_journal or request.team_sheet):
        request.edit_row(request.verdict_row, state=Verdict.SUPERSEDED)


def draft_resume(draft: Draft, request: DraftRequest, approval: str, deadline: float | None) -> None:
    """Start an approved run of a stopped or closed request that was not applied."""
    result, row = draft.result, request.verdict_row
    if result.decisions.outcome[request.index] != Applied.NO:
        raise create_rejection("resume_outcome", request.key, result, request.index)
    if result.decisions.verdict[request.index] not in (*STOPS, Verdict.CLOSED):
        raise create_rejection("not_stopped", request.key, result, request.index)
    spelling = draft.get_spelling(draft.get_source_index(row))
    tokens = {normalize_token(approval)}
    approval = _format_approval(
        approval, spelling.lang, tuple(spelling.source.policy.words.get("approval", {}).items())
    )
    removed = result.removed_rows.filter(pc.equal(result.removed_rows[KEY], request.key))
    used = [
        *(cells.get_cell("approval") for cells in request.rows.values()),
        *get_texts(removed, "approval").to_pylist(),
    ]
    if not {*tokens, normalize_token(approval)}.isdisjoint(map(normalize_token, used)):
        raise LedgerError("record_approval_used", key=request.key, approval=approval)

    values: dict[str, Value] = {"approval": approval}
    if deadline is not None:
        values["deadline"] = draft.format_time(deadline)
    if result.history.last.manual[request.index] == 1:
        values["manual"] = "no"
    if draft.ledger.sources[draft.get_source_index(row)].layout.keys() >= set(IDS):
        values["run_id"] = _create_run_id(draft, request)
    _supersede_row(draft, request)
    request.append_row("resumed", row, **values)


@lru_cache(maxsize=16)
def _format_approval(text: str, lang: str, policy_words: tuple[tuple[str, int], ...]) -> str:
    """Return `text` if it is an approval, or else as the reason in "approved: …" unless a word of it is a refusal."""
    words = re.findall(r"\w+", text)
    statements = [Translator(lang)("record.approval", text=reason) for reason in (text, *words)]
    is_accepted = match_approvals(to_string_array([text, *statements]), dict(policy_words))
    if is_accepted[0]:
        return text
    if not (words and is_accepted[1:].all()) or _NEGATION.search(text):
        raise LedgerError("record_bad_approval", approval=text)
    return statements[0]


def _create_run_id(draft: Draft, request: DraftRequest) -> str:
    """Return R-1.r2 after R-1, R-1.r3 after that, and so on, skipping IDs that are in use."""
    base = re.sub(r"\.r\d+$", "", request.rows[request.verdict_row].get_cell("run_id")) or request.key
    run_id = next(name for number in count(2) if (name := f"{base}.r{number}") not in draft.run_ids)
    draft.run_ids.add(run_id)
    return run_id
