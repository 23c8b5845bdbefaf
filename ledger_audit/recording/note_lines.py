"""Draft the dated lines that keep a team's sheet truthful where it has no cell for a fact."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

import numpy as np

from ..engine.result import AuditResult
from ..i18n.translator import Translator
from ..model.enums import SENDS, Reason, Verdict, get_slug
from ..model.recordings import NOTE_SEPARATOR
from ..parsing.notes import format_own_line, remove_forbidding_line
from ..pipeline import AuditInputs, evaluate_inputs
from ..pipeline.journals import Journals
from ..tables.arrays import is_in
from .draft import Draft, DraftRequest

_PLAIN_REASONS = (Reason.UNCONFIRMED, Reason.UNPROVEN_FAILURE, Reason.BAD_EVIDENCE)  # that the row itself shows
# A line quotes these where the sheet lacks their column.
_QUOTED_COLUMNS = ("error", "approval", "result_id")


def draft_note_line(draft: Draft, request: DraftRequest, after: AuditResult, index: int, user: str) -> None:
    """Say what was recorded for `request`, which is request `index` of `after`, the audit with its changes."""
    sheet, rows = request.team_sheet, request.list_rows()
    if sheet is None or not rows:
        return
    translate, forbids_send = Translator(sheet.spelling.lang), after.decisions.verdict[index] not in SENDS
    forms: list[str] = [row.fact for row in rows if row.fact not in ("", "set")]
    forms += [get_slug(answer) for row in rows if not isinstance(answer := row.values.get("applied", ""), str)]
    details = [
        str(row.values[n]) for row in rows for n in _QUOTED_COLUMNS if row.values.get(n) and n not in sheet.layout
    ]
    # A correction may have no cell, or remove what made the row unsafe.
    is_hidden = after.decisions.verdict[index] < Verdict.RETRY and after.decisions.reason[index] not in _PLAIN_REASONS
    forms += ["set"] * bool(is_hidden and any(row.fact == "set" for row in rows))
    was_forbidden = any(draft.cells.has_unread_note[row] == 2 for row in request.rows)
    if (forms and ("note" in sheet.layout or forbids_send)) or (was_forbidden and not forbids_send):
        labels = [translate(f"log.kind.{form}") for form in dict.fromkeys(forms)] or [translate("log.kind.set")]
        _append_line(draft, request, f"{', '.join([*labels, *details])[:120]} ({user})", forbids_send)


def draft_warnings(draft: Draft, inputs: AuditInputs, result: AuditResult, decided_keys: Collection[str]) -> None:
    """Add a line for each request, except `decided_keys`, that the sheet alone would send against `result`."""
    has_evidence = inputs.journals.locations or result.receipts
    if not (has_evidence and any(map(draft.get_team_sheet, range(len(inputs.tables))))):
        return
    tables = [given for given in inputs.tables if given.table.kind != "journal"]
    alone = evaluate_inputs(replace(inputs, tables=tables, journals=Journals(), earlier=None, receipt_tables=[]))
    keys = alone.get_keys(np.flatnonzero(is_in(alone.decisions.verdict, SENDS))).to_pylist()
    drafted = {request.key: request for request in draft.requests}
    requests = {
        key: index
        for key, index in zip(keys, result.find_requests(keys).tolist(), strict=True)
        if index >= 0 and key not in decided_keys and result.decisions.verdict[index] not in SENDS
    }
    warned = [drafted.get(request.key, request) for request in draft.create_requests(requests) if request.team_sheet]
    for request in warned:
        assert request.team_sheet
        reason = get_slug(Reason(result.decisions.reason[request.index]))
        translate = Translator(request.team_sheet.spelling.lang)
        _append_line(draft, request, translate("record.do_not_send", reason=translate(f"reason.{reason}")), True)
        if request.key not in drafted:
            request.edit_row(request.sheet_row, "marked")
            draft.requests.append(request)


def _append_line(draft: Draft, request: DraftRequest, text: str, forbids_send: bool) -> None:
    row = request.appended
    if not row or (row.is_append and row.fact != "result") or row.index != request.sheet_row:
        row = request.edit_row(request.sheet_row)
    earlier = str(row.values.get("note", "" if row.is_append else request.rows[row.index].get_cell("note")))
    earlier = remove_forbidding_line(earlier)  # the new line says whether it still holds
    time = f"{datetime.fromtimestamp(draft.result.now, draft.result.zone):%Y-%m-%d %H:%M}"
    row.values["note"] = NOTE_SEPARATOR.join(filter(None, (earlier, format_own_line(time, text, forbids_send))))
