"""Plan the reversal of a recording."""

from collections import Counter

import numpy as np

from ..config.options import ReadOptions
from ..engine.result import AuditResult
from ..errors import LedgerError
from ..model.recordings import NOTE_SEPARATOR, CellEdit, Recording, RowChange
from ..parsing.fields import Fields
from ..parsing.request_rows import LedgerRow, find_changed_rows, read_request_rows
from ..pipeline import AuditInputs
from ..redaction import MASK, redact_text
from ..tables.ledger import Ledger
from .plan import RowWrite
from .spelling import Spelling
from .team_sheets import TeamSheet


def find_undo_target(inputs: AuditInputs, user: str, recording_id: int | None) -> Recording:
    """Return the recording `recording_id`, or else the last one by `user`, if no later one depends on it."""
    later_keys = set[str]()
    for recording in reversed(inputs.recordings):
        if recording.user == user if recording_id is None else recording.id == recording_id:
            if keys := later_keys & {change.key for change in recording.changes if change.fact not in ("", "marked")}:
                raise LedgerError("record_undo_followed", key=min(keys))
            return recording
        later_keys.update(change.key for change in recording.changes if change.fact not in ("", "marked"))
    raise LedgerError("record_nothing_to_undo", user=user)


def plan_undo(before: AuditResult, recording: Recording, options: ReadOptions) -> tuple[list[RowWrite], list[str]]:
    """Return the writes that restore the old values, and their keys.

    Raise `LedgerError` if a recorded cell has changed since, or if its request has gained a row or an attempt.
    """
    ledger, keys = before.ledger, list(dict.fromkeys(c.key for c in recording.changes if c.fact != "marked"))
    new_keys = {c.key: c.edits["request_key"].new for c in recording.changes if "request_key" in c.edits}
    requests = read_request_rows(
        Fields(ledger.sources, ledger.texts, {}), [*keys, *new_keys.values()], recording.changes, options
    )
    appended = Counter(c.key for c in recording.changes if c.is_append or c.journal_row_id is not None)
    writes = []
    for change in recording.changes:
        rows = requests.get(new_keys.get(change.key, change.key))
        if (
            not rows
            or change.fact in ("retracted", "marked")
            or before.baseline.is_vanished[before.history.request_index[rows[0].index]]
        ):
            continue
        if change.file_cells:
            writes.append(_restore_sheet_cells(ledger, change, rows))
            continue
        changed_rows = rows[-1:] if change.journal_row_id is not None else find_changed_rows(change, rows)
        if (len(rows) > change.row_count + appended[change.key] and change.fact != "set") or not changed_rows:
            raise LedgerError("record_undo_followed", key=change.key)
        if change.journal_row_id is None:
            changed_rows = [row for row in changed_rows if _has_all_edits(row, change)]
        if not changed_rows:
            raise LedgerError("record_undo_changed", key=change.key)
        row = changed_rows[-1]
        current = {column: edit.written or edit.new for column, edit in change.edits.items()}
        restored = {column: _restore_cell(row, column, edit, recording.note) for column, edit in change.edits.items()}
        write = RowWrite(
            change.key, int(ledger.get_source_indices(np.array(row.index))), row.index, False, current, restored
        )
        write.unwritten = {column for column, edit in change.edits.items() if edit.written is None}
        writes.append(write)
    return writes, keys


def _restore_sheet_cells(ledger: Ledger, change: RowChange, rows: list[LedgerRow]) -> RowWrite:
    """Find the row of a team's sheet that still has the written cells."""
    for row in reversed(rows):
        source_index = int(ledger.get_source_indices(np.array(row.index)))
        sheet = TeamSheet(Spelling(ledger, source_index))
        headers = sheet.source.table.headers
        current = {h: sheet.get_cell(row.index, headers.index(h)) if h in headers else "" for h in change.file_cells}
        if all(
            redact_text(current[header]) in (new, new.removesuffix(" 00:00:00"))
            for header, (_, new) in change.file_cells.items()
        ):
            write = RowWrite(change.key, source_index, row.index, False, {}, {})
            for header, (old, new) in change.file_cells.items():
                if MASK in old and not new.startswith(old):
                    raise LedgerError("record_undo_secret", key=change.key, column=header)
                restored = current[header].removesuffix(new[len(old) :]) if MASK in old else old
                write.file_cells[header] = (current[header], restored)
            return write
    raise LedgerError("record_undo_changed", key=change.key)


def _restore_cell(row: LedgerRow, column: str, edit: CellEdit, note: str) -> str:
    """Return the cell's old text. The journal does not store a secret, so one must still be in the cell."""
    if not edit.is_redacted or edit.written is None:
        return edit.old
    text = row.get_cell(column).removesuffix(NOTE_SEPARATOR + note.strip())
    if text == row.get_cell(column) or redact_text(text, column) != edit.old:
        raise LedgerError("record_undo_secret", key=row.get_cell("request_key"), column=column)
    return text


def _has_all_edits(row: LedgerRow, change: RowChange) -> bool:
    return all(
        row.has_edit(column, edit)
        or (change.is_append and (edit.written is None or row.has_value(column, change.snapshot[column])))
        for column, edit in change.edits.items()
    )
