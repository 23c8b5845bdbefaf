"""Project recordings onto the rows of a source that does not show them, as an edit of its file would.

A change applies to the row that it was made for, while that row is as the user saw it. What must outlive the row is a
`Fact`. Recorded attempts are rows of their own, and stay.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from ..config.options import ReadOptions
from ..model.columns import COLUMNS, IDS
from ..model.recordings import DECISION_COLUMNS, CellEdit, Recording, RowChange, RowTexts
from ..redaction import redact_text
from ..storage.urls import redact_location
from ..tables.arrays import Ints
from ..tables.raw_table import RawTable
from ..tables.strings import StringColumn, create_null_column, to_string_array
from ..tables.timestamps import DAY_S
from .fields import Fields
from .request_rows import LedgerRow, count_bound_rows, find_changed_rows, list_stop_texts, read_request_rows

# A different value in one of these cells does not void the rest of a change.
_INDEPENDENT_COLUMNS = (*DECISION_COLUMNS, "owner", "note", "result_id")


class Projection(NamedTuple):
    """The ledger's text with its recordings applied. Rows are indices into `texts`."""

    texts: dict[str, StringColumn]
    edited_rows: dict[str, Ints]  # by column
    appended: RawTable | None  # the recorded rows that no source has
    anchor_rows: Ints  # per appended row, the row that it follows; both count as rows of one source
    result_bounds: dict[int, float]  # by row: the latest reading of `result_at`
    unproven_rows: list[int]  # each follows an unseen attempt, whose number only a manual attempt has


def project_recordings(fields: Fields, recordings: Sequence[Recording], options: ReadOptions) -> Projection:
    """Apply `recordings`, oldest first, to the texts of all sources."""
    texts = fields.texts
    changes = [c for r in recordings for c in r.changes if c.journal_row_id is None and c.fact != "retracted"]
    if not changes:
        return Projection(texts, {}, None, np.array([], np.int64), {}, [])
    keys = {change.key for change in changes} | {edit.new for c in changes if (edit := c.edits.get("request_key"))}
    requests = read_request_rows(fields, keys, changes, options)
    result_bounds: dict[int, float] = {}
    start_rows: dict[str, list[LedgerRow]] = {}
    unproven_rows: list[int] = []
    for change in changes:
        rows = requests.setdefault(change.key, [])
        if change.fact == "added":
            if not rows and all(edit.written is None for edit in change.edits.values()):
                rows.append(LedgerRow(-1, dict(change.snapshot), requests.times, is_appended=True))
        elif not rows or (change.fact in ("no", "") and _has_repeated_attempt(change, rows)):
            continue
        elif change.is_append:
            _replay_append(change, rows)
        else:
            _replay_edit(change, rows)
        for row in [row for row in rows if row.get_cell("request_key") != change.key]:
            rows.remove(row)
            requests.setdefault(row.get_cell("request_key"), []).append(row)
        if change.fact == "started":
            start_rows[change.key] = find_changed_rows(change, rows)
        elif change.fact == "result" and not change.is_append:  # it updated the request's one row
            rows[:] = [row for row in rows if not row.is_appended] or rows
        elif (
            change.fact == "result"
            and any(not row.is_appended for row in find_changed_rows(change, rows))
            and any(row.is_appended for row in start_rows.get(change.key, ()))
        ):
            ended = start_rows.pop(change.key)  # the file has the result, so it needs no start row from the journal
            rows[:] = [row for row in rows if row not in ended]
        elif change.fact == "result":
            _end_start_rows(start_rows.pop(change.key, []), find_changed_rows(change, rows))
            unproven_rows += _find_unproven_rows(change, rows)
        if change.result_bound is not None:
            result_bounds |= dict.fromkeys(_find_bounded_rows(change, rows), change.result_bound)

    updates: dict[str, dict[int, str]] = defaultdict(dict)
    appended = []
    for row in chain.from_iterable(requests.values()):
        if row.is_appended:
            appended.append(row)
        for column in () if row.is_appended else row.edited_columns:
            updates[column if column in texts or column not in IDS else fields.key_column][row.index] = row.cells[
                column
            ]
    null_column = create_null_column(fields.row_count)
    first_index = next((i for i, row in enumerate(appended, fields.row_count) if row.index < 0), -1)
    return Projection(
        texts | {name: _replace_cells(texts.get(name, null_column), cells) for name, cells in updates.items()},
        {name: np.array(sorted(cells)) for name, cells in updates.items()},
        _build_table([row.cells for row in appended], recordings[-1].journal or "") if appended else None,
        np.array([first_index if row.index < 0 else row.index for row in appended], np.int64),
        result_bounds,
        unproven_rows,
    )


def _has_repeated_attempt(change: RowChange, rows: list[LedgerRow]) -> bool:
    """Without a time of day, a further identical row may be a further attempt."""
    has_time = rows[0].get_precision_s(change.binding["result_at"]) < DAY_S / 2
    return not (has_time or change.is_append) and count_bound_rows(rows, change.binding) > change.match_count


def _find_bounded_rows(change: RowChange, rows: list[LedgerRow]) -> list[int]:
    bound_rows = (row for row in rows if not row.is_appended and row.has_binding(change.binding))
    text = change.binding["result_at"]
    return [
        row.index for row in bound_rows if row.get_precision_s(row.get_cell("result_at")) >= row.get_precision_s(text)
    ]


def _append_snapshot(change: RowChange, rows: list[LedgerRow]) -> None:
    anchor = next((row for row in reversed(rows) if row.has_binding(change.binding)), rows[-1])
    rows.append(LedgerRow(anchor.index, dict(change.snapshot), anchor.times, is_appended=True))


def _replay_append(change: RowChange, rows: list[LedgerRow]) -> None:
    is_unchanged = len(rows) <= change.row_count and any(row.has_binding(change.binding) for row in rows)
    has_ended = change.fact == "resumed" and not (is_unchanged and list_stop_texts(rows) <= set(change.stop_texts))
    if not (has_ended or find_changed_rows(change, rows)):
        _append_snapshot(change, rows)


def _end_start_rows(starts: list[LedgerRow], results: list[LedgerRow]) -> None:
    """A result that was sorted above its start row ends it only if that row has a `result_at`."""
    for start, result in zip(starts, results, strict=False):
        if result.index < start.index and not start.get_cell("result_at"):
            start.set_cell("result_at", start.get_cell("first_sent_at"))


def _find_unproven_rows(change: RowChange, rows: list[LedgerRow]) -> list[int]:
    """Return the source's rows for the attempt after a manual one whose number no row of the source has."""
    number = float(change.snapshot["attempts"])
    run = [row for row in rows if not row.is_appended and row.has_value("run_id", change.snapshot["run_id"])]
    counts = [int(match[0]) if (match := re.search(r"\d{1,9}", row.get_cell("attempts"))) else None for row in run]
    if number in counts:
        return []
    return [row.index for row, count in zip(run, counts, strict=True) if count == number + 1]


def _replay_edit(change: RowChange, rows: list[LedgerRow]) -> None:
    edits, bound_rows = dict(change.edits), find_changed_rows(change, rows)
    if change.fact == "no":
        bound_rows = [row for row in bound_rows if redact_text(row.get_cell("error")) == change.binding["error"]]
        if len(rows) > change.row_count:  # without its date, a `no` covers only its own attempt
            edits.pop("checked_at", None)
    undated = {column: edit for column, edit in edits.items() if column != "checked_at"}
    for row in bound_rows:
        # An attempt without a time is taken to follow the verification of the one before it.
        is_earlier = change.fact == "no" and row is not bound_rows[-1] and not row.get_cell("result_at")
        _apply_edits(row, undated if is_earlier and not row.get_cell("checked_at") else edits)

    for column in () if change.file_cells else ("owner", "note"):
        if column in edits and not bound_rows and not rows[-1].get_cell(column):
            rows[-1].set_cell(column, edits[column].new)


def _apply_edits(row: LedgerRow, edits: dict[str, CellEdit]) -> None:
    """Apply `edits` unless someone has changed the cells since. A file that lost all of them gets them again."""
    written = {
        column: edit
        for column, edit in edits.items()
        if edit.written is not None and column not in _INDEPENDENT_COLUMNS
    }
    if not all(row.has_value(column, edit.old) for column, edit in written.items()):
        if not all(row.has_edit(column, edit) for column, edit in written.items()):
            return
        edits = {column: edit for column, edit in edits.items() if edit.written is None}
    pending = {column: edit for column, edit in edits.items() if row.has_value(column, edit.old)}
    if all(column in _INDEPENDENT_COLUMNS or row.has_edit(column, edits[column]) for column in edits.keys() - pending):
        for column, edit in pending.items():
            is_extension = edit.is_redacted and edit.new.startswith(edit.old)  # the cell keeps its unmasked text
            row.set_cell(column, row.get_cell(column) + edit.new[len(edit.old) :] if is_extension else edit.new)


def _replace_cells(column: StringColumn, cells: dict[int, str]) -> StringColumn:
    is_edited = np.zeros(column.size, bool)
    is_edited[list(cells)] = True
    texts = to_string_array([cells[index] for index in sorted(cells)])
    return StringColumn.from_array(pc.replace_with_mask(column.take_rows(), is_edited, texts))


def _build_table(rows: list[RowTexts], journal: str) -> RawTable:
    headers = [name for name in COLUMNS if name == "max_attempts" or any(name in row for row in rows)]
    if all(row["run_id"] == row["request_key"] for row in rows):  # as in a source with one ID column
        headers.remove("run_id")
    columns = [StringColumn.from_array(to_string_array([row.get(name) for row in rows])) for name in headers]
    return RawTable(headers, columns, is_grid=False, name=redact_location(journal), kind="journal", is_recorded=True)
