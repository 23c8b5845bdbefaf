"""Build the new content of a source file in memory, and verify it by reading it back."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..config.options import ReadOptions
from ..errors import LedgerError
from ..files import read_bytes
from ..model.columns import COLUMNS, IDS, SURPLUS
from ..model.recordings import DECISION_COLUMNS
from ..parsing.rows import list_skipped_rows
from ..sources.file import parse_content
from ..tables.cell_writes import CellWrite, GridEdit, NotEditableError
from ..tables.exports import is_export, is_team_sheet
from ..tables.headers import get_column_indices
from ..tables.ledger import Ledger, SourceTable
from ..tables.matcher import HeaderMatcher
from ..tables.raw_table import RawTable
from .delimited import edit_delimited
from .plan import RowWrite
from .spelling import Spelling
from .team_sheets import SheetCell, TeamSheet, get_value_type


class StagedFile(NamedTuple):
    """The verified new content of `path`, and the table that each edited source now reads as."""

    path: Path
    data: bytes
    tables: list[tuple[RawTable, RawTable]]
    added_columns: list[str]


def find_obstacle(source: SourceTable, in_place: bool) -> str | None:
    """Return why the file of `source` cannot be edited, as a key of [record.journal_only], or None."""
    table = source.table
    causes = {
        "export": is_export(source),
        "format": table.kind not in ("xlsx", "csv") or table.path is None,
        "csv": table.kind == "csv" and not (in_place or source.policy.edit_in_place),
        "damaged": table.is_last_row_truncated or (table.kind == "csv" and SURPLUS.name in source.layout),
        "read_only": not os.access(table.path or "", os.W_OK),
    }
    return next((cause for cause, applies in causes.items() if applies), None)


def read_unchanged(table: RawTable) -> bytes:
    """Return the content of the file of `table`. Raise `LedgerError` if it is no longer what was read."""
    data = read_bytes(Path(table.path or ""))
    if hashlib.sha256(data).hexdigest() != table.sha256:
        raise LedgerError("record_file_changed", name=table.name)
    return data


def stage_file(
    ledger: Ledger,
    writes: dict[int, list[RowWrite]],
    options: ReadOptions,
    in_place: bool,
    removed: Sequence[str],
    now: float,
) -> StagedFile:
    """Apply `writes`, by source index, to their one file, and set each one's `written` and `row_number`.

    `removed` are columns to remove if they become empty. Raises `NotEditableError`.
    """
    editors = [_SourceEditor(ledger, index, in_place, now) for index in writes]
    edits = [editor.build_edit(rows, removed) for editor, rows in zip(editors, writes.values(), strict=True)]
    first = editors[0].table
    data, made_writes = read_unchanged(first), []
    for edit in edits:
        if first.kind == "csv":
            data = edit_delimited(data, str(first.encoding), str(first.delimiter), edit) if edit.writes else data
            made_writes.append(edit.writes)
        else:
            from ..xlsx.editing import edit_workbook

            data, made = edit_workbook(data, edit) if edit.writes else (data, [])
            made_writes.append(made)

    try:
        tables = {table.sheet: table for table in parse_content(data, HeaderMatcher(editors[0].policy), options)}
    except LedgerError as error:
        raise NotEditableError("unverified") from error
    staged = StagedFile(Path(first.path or ""), data, [], [])
    for editor, made in zip(editors, made_writes, strict=True):
        if (table := tables.get(editor.table.sheet)) is None or not _is_expected(editor.table, table, made):
            raise NotEditableError("unverified")
        metadata = {name: getattr(editor.table, name) for name in ("name", "path", "mode", "mtime")}
        staged.tables.append((editor.table, replace(table, **metadata, sha256=hashlib.sha256(data).hexdigest())))
        staged.added_columns.extend(editor.added_columns)
    for editor, made in zip(editors, made_writes, strict=True):
        editor.mark_written(made)
    return staged


class _SourceEditor:
    """Maps ledger rows and columns to the cells of one sheet or CSV file."""

    def __init__(self, ledger: Ledger, source_index: int, in_place: bool, now: float) -> None:
        self.ledger, self.source = ledger, ledger.sources[source_index]
        self.table, self.policy = self.source.table, self.source.policy
        self.spelling = Spelling(ledger, source_index)
        self.added_columns: dict[str, int] = {}
        self._targets: list[tuple[RowWrite, str, CellWrite]] = []
        self._team_sheet = TeamSheet(self.spelling) if is_team_sheet(self.source) else None
        self._now = now
        if cause := find_obstacle(self.source, in_place):
            raise NotEditableError(cause)

    def build_edit(self, writes: list[RowWrite], removed: Sequence[str]) -> GridEdit:
        table = self.table
        last_row = next_row = int(self.source.row_indices.max(initial=-1)) + table.header_row + 1
        cells: list[CellWrite] = []
        map_cells = self._map_team_cells if self._team_sheet else self._map_cells
        for write in writes:
            row_number = own_row = last_row if write.index < 0 else self.ledger.get_location(write.index).row
            if write.is_append:
                row_number = next_row = next_row + 1
                if row_number in list_skipped_rows(self.source).get("total", ()):
                    raise NotEditableError("totals_row")
            targets = [(write, *target) for target in map_cells(write, row_number, own_row, last_row)]
            self._targets += targets
            cells += [cell for *_, cell in targets]
        filled = {(cell.row_number, cell.column_index) for cell in cells}
        cells += [  # the other cells of a new row continue the formats above
            CellWrite(number, index, "", template=(last_row, index), is_optional=True)
            for number in range(last_row + 1, next_row + 1)
            for index, column in enumerate(table.columns)
            if (number, index) not in filled and not _get_cell(table, number, index)
        ]
        cells += [
            CellWrite(table.header_row, index, COLUMNS[name].get_header(self.spelling.lang), template=header)
            for name, index in self.added_columns.items()
            for header in [(table.header_row, len(table.headers) - 1)]
        ]
        cells += [CellWrite(table.header_row, index, "") for index in self._find_emptied_columns(cells, removed)]
        return GridEdit(table.sheet, table.header_row, last_row, len(table.headers), cells)

    def _map_cells(
        self, write: RowWrite, row_number: int, own_row: int, last_row: int
    ) -> Iterator[tuple[str, CellWrite]]:
        layout, width = self.source.layout, len(self.table.headers)
        for column, text in write.new.items():
            is_absent = column not in layout
            if column in write.unwritten or (not text and (is_absent or write.is_append)):
                continue
            if is_absent and column in IDS:  # the other ID column serves as both
                continue
            # Except for a close or a start, the recorded decision may stay in the journal alone.
            is_optional = column in DECISION_COLUMNS and column not in write.required
            if (
                column in self.policy.columns
                or len(layout.get(column, [[0]])[0]) > 1
                or len(layout.get(column, "")) > 1
            ):
                if is_optional:
                    continue
                raise NotEditableError("mapped")
            index = self.source.get_column_index(column)
            if index is None:
                index = self.added_columns.setdefault(column, width + len(self.added_columns))
            template = (last_row if write.is_append else own_row, min(index, width - 1))
            cell = CellWrite(row_number, index, text, get_value_type(column))
            if cell.value_type == "time":
                sample_column, rows = self.spelling.find_time_sample(column)
                sample_rows = self.ledger.get_row_numbers(rows[-1:]).tolist()
                sample = (sample_rows[0], layout[sample_column][0][0]) if sample_rows else None
                cell = cell._replace(text=self.spelling.format_time(column, text), time_sample=sample)
            is_new_cell = write.is_append or is_absent
            yield column, cell._replace(template=template if is_new_cell else None, is_optional=is_optional)

    def _map_team_cells(
        self, write: RowWrite, row_number: int, own_row: int, last_row: int
    ) -> Iterator[tuple[str, CellWrite]]:
        """Write through the inverse of the mapping. The only column that may be added is that of the notes."""
        sheet, headers = self._team_sheet, self.table.headers
        assert sheet
        cells: dict[int, tuple[str, SheetCell]] = {}
        for header, (_, text) in write.file_cells.items():  # of an undo
            column = next(
                (name for name in sheet.layout if headers.index(header) in get_column_indices(sheet.layout, [name])), ""
            )
            value_type = get_value_type(column) if column in COLUMNS else "time"
            cells[headers.index(header)] = ("", SheetCell(headers.index(header), text, value_type))
        values = (
            {} if write.file_cells else {name: text for name, text in write.new.items() if name not in write.unwritten}
        )
        if write.is_append and values:
            values = {"state": ""} | values | {"attempts": sheet.format_count(float(values["attempts"]))}
        for column, text in values.items():
            mapped = sheet.map_cells(column, write.old.get(column, ""), text, write.index, write.is_literal, self._now)
            if column == "note" and write.is_append and mapped:
                mapped = [SheetCell(mapped[0].column_index, text)]
            elif column == "note" and not mapped:
                mapped = [SheetCell(self.added_columns.setdefault(column, len(headers)), text)]
            cells |= {cell.column_index: (column, cell) for cell in mapped}
        for index, (column, cell) in cells.items():
            old, is_new_cell = _get_cell(self.table, row_number, index), write.is_append or index >= len(headers)
            header = headers[index] if index < len(headers) else COLUMNS["note"].get_header(self.spelling.lang)
            if old != cell.text:
                write.file_cells[header] = (old, cell.text)
            template = (last_row if write.is_append else own_row, min(index, len(headers) - 1)) if is_new_cell else None
            filled: Any = (
                np.flatnonzero(self.table.columns[index].is_filled()[: last_row - self.table.header_row])
                if cell.value_type == "time"
                else []
            )
            sample = (int(filled[-1]) + self.table.header_row + 1, index) if len(filled) else None
            yield column, CellWrite(row_number, index, cell.text, cell.value_type, template, sample)

    def _find_emptied_columns(self, cells: list[CellWrite], removed: Sequence[str]) -> Iterator[int]:
        for index in (self.source.layout[name][0][0] for name in removed if name in self.source.layout):
            rows = np.flatnonzero(self.table.columns[index].is_filled()) + self.table.header_row + 1
            if {cell.row_number for cell in cells if cell.column_index == index and not cell.text} >= set(
                rows.tolist()
            ):
                yield index

    def mark_written(self, made: list[CellWrite]) -> None:
        made_cells = set(made)
        for write, column, cell in self._targets:
            write.row_number = cell.row_number
            if cell in made_cells:
                is_whole = not self._team_sheet or column == "attempts"  # otherwise `cell` may be one part
                write.written[column] = cell.text if is_whole else write.new.get(column, "")


def _get_cell(table: RawTable, row_number: int, column_index: int) -> str:
    index = row_number - table.header_row - 1
    is_inside = index < table.height and column_index < len(table.columns)
    return str(table.columns[column_index].take_rows(np.array([index]))[0].as_py()) if is_inside else ""


def _is_expected(old: RawTable, new: RawTable, writes: list[CellWrite]) -> bool:
    """Return whether `new` is `old` with `writes` applied, apart from empty rows and columns at the edges."""
    height = max(old.height, new.height, *(write.row_number - old.header_row for write in writes))

    def get_column(table: RawTable, index: int) -> pa.Array:
        parts = [table.columns[index].take_rows()] if index < len(table.columns) else []
        return pa.concat_arrays([*parts, pa.repeat("", height - sum(map(len, parts)))])

    for index in range(max(len(old.columns), len(new.columns), *(write.column_index + 1 for write in writes))):
        texts = {w.row_number - old.header_row - 1: w.text for w in writes if w.column_index == index}
        header = texts.pop(-1, "".join(old.headers[index : index + 1]))
        is_written = np.zeros(height, bool)
        is_written[list(texts)] = True
        actual = get_column(new, index)
        # A date cell at midnight reads back without its clock.
        pairs = zip(actual.filter(is_written).to_pylist(), map(texts.get, sorted(texts)), strict=True)
        if not all(expected in (text, text + " 00:00:00") for text, expected in pairs):
            return False
        if not actual.filter(~is_written).equals(get_column(old, index).filter(~is_written)):
            return False
        if header and new.headers[index : index + 1] != [header]:
            return False
    return new.header_row == old.header_row
