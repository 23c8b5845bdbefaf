"""Draft a corrected cell, a retraction of earlier values, and a new request."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ..engine.result import AuditResult
from ..errors import LedgerError
from ..evidence.observations import KEY, get_texts
from ..model.actions import ActionKind
from ..model.aliases import find_closest_match, normalize_token
from ..model.columns import COLUMNS, IDS, NAMES
from ..model.enums import Applied
from ..model.recordings import BINDING_COLUMNS, CellEdit, Recording, RowChange, RowTexts
from ..redaction import redact_text
from ..tables.strings import find_text_indices, to_string_array
from .draft import Draft, DraftRequest, format_number
from .instruction import Instruction
from .plan import RowWrite
from .rejections import create_rejection

# A withdrawn value in one of these takes the current one. In any other column, its cell becomes empty.
_ATTEMPT_COLUMNS = BINDING_COLUMNS
_REPEATED_COLUMNS = ("run_id", "workflow", "amount", "payload_hash", "owner", "error")


def find_column(result: AuditResult, name: str) -> str:
    """Return the ledger column that `name` stands for: its own name, an alias, or the header of a source."""
    token = normalize_token(name)
    for source in result.ledger.sources:
        for column, parts in source.layout.items():
            if column in COLUMNS and len(parts) == 1 and normalize_token(source.table.headers[parts[0][0]]) == token:
                return name if name in COLUMNS else column
    if NAMES.get(token) not in COLUMNS:
        raise LedgerError("record_unknown_column", column=name, nearest=find_closest_match(name, COLUMNS))
    return NAMES[token]


def parse_cells(draft: Draft, cells: Mapping[str, str]) -> RowTexts:
    """Return the values of `--set` by ledger column."""
    values = {find_column(draft.result, name): text.strip() for name, text in cells.items()}
    return {
        name: draft.format_time(draft.result.now)
        if COLUMNS[name].kind == "time" and text.lower() == "now"
        else text
        if name in IDS
        else redact_text(text, name)
        for name, text in values.items()
    }


def draft_cells(draft: Draft, cells: RowTexts) -> None:
    """Set each of `cells` on the row that an action or a finding names for its column, or else on the verdict's."""
    result, requests = draft.result, np.array([request.index for request in draft.requests], int)
    rows = {
        (int(result.history.request_index[row]), batch.column): row
        for batch in result.findings.batches
        if batch.column in cells and batch.rule in ("bad-value", "missing-value")
        for row in batch.rows[np.isin(result.history.request_index[batch.rows], requests)].tolist()
    }
    for action, indices, action_rows in result.get_actions(requests):
        if action.kind == ActionKind.SET_CELL and action.value != "closed":
            pairs = zip(requests[indices].tolist(), action_rows.tolist(), strict=True)
            rows |= {(request, action.column): row for request, row in pairs}
    for request in draft.requests:
        if request.is_in_journal:
            raise LedgerError("record_set_journal", key=request.key)
        for column, text in cells.items():
            request.edit_row(rows.get((request.index, column), request.verdict_row), "set", **{column: text})


def list_retractions(draft: Draft, name: str, absent_keys: Sequence[str]) -> Iterator[RowChange]:
    """Yield the changes that withdraw the earlier values of column `name`."""
    result, column = draft.result, find_column(draft.result, name)
    stored = KEY if column == "request_key" else column
    if stored == KEY:
        yield from _retract_keys(draft, absent_keys)
        return
    keys = to_string_array([request.key for request in draft.requests])
    removed = result.removed_rows.filter(find_text_indices(get_texts(result.removed_rows, KEY), keys) >= 0)
    versions = list(zip(*(get_texts(removed, each).to_pylist() for each in (KEY, stored, "attempts")), strict=True))
    for request in draft.requests:
        row, is_vanished = request.rows[request.verdict_row], result.baseline.is_vanished[request.index]
        current = (
            set() if is_vanished else {redact_text(each.get_cell(column), column) for each in request.rows.values()}
        )
        own = [(text, count) for key, text, count in versions if key == request.key and text and text not in current]
        if column in ("attempts", "result_at"):  # the counts and times of earlier attempts are no mistake
            own = [
                (text, count) for text, count in own if not _parse_count(count) < _parse_count(row.get_cell("attempts"))
            ]
        if not own and not (column == "applied" and result.baseline.outcome[request.index] == Applied.YES):
            raise LedgerError("record_nothing_to_retract", key=request.key, column=name)
        replacement = redact_text(row.get_cell(column), column) if column in _ATTEMPT_COLUMNS else ""
        yield _create_retraction(request.key, column, replacement, [text for text, _ in own])


def _retract_keys(draft: Draft, absent_keys: Sequence[str]) -> Iterator[RowChange]:
    """A key that is in the ledger stands for the earlier keys that it may be a correction of."""
    result, keys = draft.result, list(absent_keys)
    for request in draft.requests:
        covering = [request.key] if result.baseline.is_vanished[request.index] else []
        for defect in result.ledger.defects:
            if defect.absent_keys is not None:
                covering += defect.absent_keys[np.isin(defect.rows, list(request.rows))].tolist()
        if not covering:
            raise LedgerError("record_nothing_to_retract", key=request.key, column="request_key")
        keys += covering
    for key in dict.fromkeys(keys):
        if key not in get_texts(result.removed_rows, KEY).to_pylist():
            raise LedgerError("record_nothing_to_retract", key=key, column="request_key")
        yield _create_retraction(key, "request_key", "", [key])


def _create_retraction(key: str, column: str, replacement: str, withdrawn: list[str]) -> RowChange:
    edits, binding = {column: CellEdit("", replacement)}, dict.fromkeys(BINDING_COLUMNS, "")
    return RowChange(key, "retracted", binding, 0, edits, {}, withdrawn=list(dict.fromkeys(withdrawn)))


def _parse_count(text: str) -> float:
    return int(text) if text.isdecimal() else math.nan


def plan_addition(
    draft: Draft, key: str, instruction: Instruction, recordings: Sequence[Recording]
) -> tuple[RowChange, RowWrite]:
    """Return the row of a new request, or of one that vanished and was then verified as not applied."""
    result, ledger = draft.result, draft.ledger
    request = next((request for request in draft.requests if request.key == key), None)
    source_index = max((i for i, source in enumerate(ledger.sources) if source.table.kind != "journal"), default=-1)
    if source_index < 0:
        raise LedgerError("record_set_journal", key=key)
    cells = {"run_id": key, "request_key": key, "attempts": "0", "result_at": ""}
    rows = slice(*ledger.source_starts[source_index : source_index + 2])
    for name in ("max_attempts", "base_wait_s"):  # the commonest value of the source
        values, counts = np.unique(
            (column := getattr(ledger.cells, name)[rows])[np.isfinite(column)], return_counts=True
        )
        cells |= {name: format_number(values[counts.argmax()])} if len(values) else {}
    if request:
        cells |= _get_vanished_cells(draft, request, recordings)
    elif instruction.error is not None:
        result_at, error = draft.format_time(result.now, math.ceil), redact_text(instruction.error).strip()
        cells |= {"attempts": "1", "result_at": result_at, "error": error}
    texts = {"owner": instruction.owner, "note": instruction.note}
    cells |= {name: redact_text(text).strip() for name, text in texts.items() if text is not None}
    cells |= {name: text for name, text in parse_cells(draft, instruction.cells).items() if name != "request_key"}
    spelled = {"applied": draft.get_spelling(source_index).format_word("applied", Applied.NO)} if request else {}
    edits = {name: CellEdit("", (cells | spelled)[name]) for name in COLUMNS if name in cells}
    change = RowChange(key, "added", dict.fromkeys(BINDING_COLUMNS, ""), 0, edits, cells, is_append=True)
    old, new = dict.fromkeys(edits, ""), {name: edit.new for name, edit in edits.items()}
    return change, RowWrite(key, source_index, -1, True, old, new)


def _get_vanished_cells(draft: Draft, request: DraftRequest, recordings: Sequence[Recording]) -> RowTexts:
    result, index = draft.result, request.index
    if not result.baseline.is_vanished[index]:
        raise LedgerError("record_key_exists", key=request.key)
    changes = (change for each in reversed(recordings) for change in each.changes if change.key == request.key)
    verification = next((change.snapshot for change in changes if change.fact == "no"), None)
    if result.decisions.outcome[index] != Applied.NO or not verification:
        raise create_rejection("add_outcome", request.key, result, index)
    last, row = result.history.last, request.rows[int(result.history.error_row[result.history.requests.last[index]])]
    numbers = {name: float(getattr(last, name)[index]) for name in ("attempts", "max_attempts", "base_wait_s")}
    cells = {name: format_number(value) for name, value in numbers.items() if math.isfinite(value)}
    cells |= {name: row.get_cell(name) for name in _REPEATED_COLUMNS if row.get_cell(name)}
    cells |= {
        name: draft.format_time(time) for name in ("result_at", "deadline") if (time := getattr(last, name)[index]) > 0
    }
    return cells | {"applied": "no", "checked_at": verification["checked_at"]}
