"""xlsx, xlsm, xlsb, xls and ods: each worksheet as a table."""

import io
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date, datetime, time
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, PasswordError, SheetTypeEnum, load_workbook

from ..errors import LedgerError
from ..i18n.translator import LANGUAGES, Translator
from ..model.aliases import find_closest_match, normalize_token
from ..model.columns import COLUMNS, IDS
from ..tables.headers import Layout, get_column_indices
from ..tables.matcher import HeaderMatcher
from ..tables.raw_table import HEADER_SEARCH_ROWS, UNSAVED_FORMULA, RawTable, check_size
from ..tables.strings import StringColumn
from ..xlsx.markup import NOTE_AUTHOR
from .grid import Grid, fill_merged_ranges, read_columns, read_header
from .sheet_metadata import MIN_LARGE_FILE_BYTES, SheetMetadata, inspect_workbook

_DAYS_FROM_1900_TO_1904 = 1462
_MAX_EXAMPLE_CELLS = 100_000  # under a rejected header, cells serve only as examples when the user maps the columns
_REPORT_AUTHORS = (NOTE_AUTHOR, "Author")  # of the notes that state findings; 0.2.0 wrote the second
_REPORT_SHEETS = ("sheet.actions", "sheet.summary", "sheet.findings", "sheet.changes", "period.sheet")


def read_workbook(data: bytes, matcher: HeaderMatcher, sheet_name: str | None) -> list[RawTable]:
    """Read the worksheet `sheet_name`, or else every worksheet, hidden ones included."""
    try:
        metadata_type = inspect_workbook(data)
        with load_workbook(io.BytesIO(data)) as book:
            tables = []
            for name, *continuations in _select_sheets(book, sheet_name):
                tables.append(_read_sheet(book, data, metadata_type, name, matcher))
                for continuation in continuations if matcher.score_header(tables[-1].headers).is_ledger else ():
                    _append_rows(tables[-1], _read_sheet(book, data, metadata_type, continuation, matcher))
            return tables
    except LedgerError, KeyboardInterrupt, MemoryError:
        raise
    except BaseException as error:  # a Rust panic is not an Exception
        code = "sheet_too_large" if "limit exceeded" in str(error) else "damaged_workbook"
        raise LedgerError("password" if _is_encrypted(data) else code) from error


def _is_encrypted(data: bytes) -> bool:
    """calamine reports encryption only for a path with the format's extension."""
    for name in ("book.xlsx", "book.xls", "book.ods"):
        with suppress(BaseException), TemporaryDirectory() as directory:
            (path := Path(directory, name)).write_bytes(data)
            try:
                load_workbook(path).close()
            except PasswordError:
                return True
    return False


def _select_sheets(book: CalamineWorkbook, selected: str | None) -> list[list[str]]:
    """Return the name of each sheet to read, followed by the names of the sheets that continue it."""
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    groups = {name: [name] for name in names}
    excluded = set()
    for translate in map(Translator, LANGUAGES):
        template = re.escape(translate("sheet.continued", name="NAME", number="0"))
        pattern = re.compile(template.replace("NAME", "(.+)").replace("0", r"\d+"))
        for name in names:
            if (match := pattern.fullmatch(name)) and match[1] in groups:
                groups[match[1]] += groups.pop(name)
        # The sheets of this product's own workbooks repeat ledger rows or show example rows.
        titles = list(map(translate, _REPORT_SHEETS))
        excluded |= {translate("sheet.guide"), *(titles if set(titles[:2]) <= set(names) else ())}
    if selected is None:
        if not groups:
            raise LedgerError("empty")
        return [group for name, group in groups.items() if name not in excluded] or list(groups.values())
    matches = [name for name in names if normalize_token(name) == normalize_token(selected)]
    if not matches:
        raise LedgerError(
            "no_sheet", name=selected, nearest=find_closest_match(selected, names), names=", ".join(names)
        )
    return [groups.get(name, [name]) for name in ([selected] if selected in names else matches)]


def _read_sheet(
    book: CalamineWorkbook, data: bytes, metadata_type: type[SheetMetadata], name: str, matcher: HeaderMatcher
) -> RawTable:
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(metadata_type, data, name)
        if len(data) < MIN_LARGE_FILE_BYTES:
            future.result()
        sheet = book.get_sheet_by_name(name, load_merged_cells=not metadata_type.has_merged_ranges)
    metadata = future.result()
    metadata.check_extent(*(index + 1 for index in sheet.end or (0, 0)))
    table = read_header(_load_rows(sheet, metadata, HEADER_SEARCH_ROWS), matcher)
    table.sheet, table.kind = name, metadata.kind
    if matcher.score_header(table.headers).is_ledger:
        check_size(sheet.height, len(table.headers))
        rows = _load_rows(sheet, metadata)
        del sheet
        _apply_formats(rows, table, metadata, layout := matcher.build_layout(table.headers))
        table.columns = read_columns(rows, table)
        _add_annotations(table, metadata, is_report="audit_verdict" in layout)
    elif sheet.height * len(table.headers) <= _MAX_EXAMPLE_CELLS:
        table.columns = read_columns(_load_rows(sheet, metadata), table)
        _add_annotations(table, metadata, is_report=False)
    return table


def _add_annotations(table: RawTable, metadata: SheetMetadata, is_report: bool) -> None:
    """Copy the struck cells and comments below the header into `table`. Those of a merged cell apply to each row."""
    if not table.columns:
        return
    last_rows = {first: last[0] for first, last in metadata.merged_ranges}

    def list_cells(row: int, column: int) -> list[tuple[int, int]]:
        rows = range(
            row - table.header_row, min(last_rows.get((row, column), row) + 1 - table.header_row, table.height)
        )
        # A comment on an empty cell can be to the right of every value.
        return [(index, min(column, len(table.columns) - 1)) for index in rows if row >= table.header_row]

    table.struck_cells = {cell for position in metadata.struck_cells for cell in list_cells(*position)}
    for position, (text, author) in sorted(metadata.comments.items()):
        is_finding = is_report and author in _REPORT_AUTHORS
        for cell in list_cells(*position) if text.strip() and not is_finding else ():
            table.comments[cell] = f"{table.comments.get(cell, '')}\n{text}".strip()


def _load_rows(sheet: CalamineSheet, metadata: SheetMetadata, limit: int | None = None) -> Grid:
    """calamine returns None for a formula with no saved result and for the covered part of a merged range."""
    rows: Grid = sheet.to_python(skip_empty_area=False, nrows=limit, preserve_errors=True, empty_as_none=True) or [[]]
    for row, column, formula in metadata.unsaved_formulas if limit is None else ():
        if row < len(rows) and column < len(rows[0]):
            rows[row][column] = UNSAVED_FORMULA + formula
    fill_merged_ranges(rows, metadata.merged_ranges if metadata.has_merged_ranges else sheet.merged_cell_ranges)
    return rows


def _apply_formats(rows: Grid, table: RawTable, metadata: SheetMetadata, layout: Layout) -> None:
    start = table.header_row
    time_columns = get_column_indices(layout, (name for name in COLUMNS if COLUMNS[name].kind == "time"))
    for column in time_columns if metadata.is_1904 else ():
        for cells in rows[start:]:
            if type(cells[column]) in (int, float) and 0 < cells[column] < 100_000:
                cells[column] += _DAYS_FROM_1900_TO_1904
    # A bare date is the end of a deadline's day and midnight is its start. Only the format distinguishes them.
    for column in get_column_indices(layout, ["deadline"]):
        dates = {row for row in range(start, len(rows)) if type(rows[row][column]) is date}
        for row in dates and dates & metadata.find_rows_with_clock(column):
            rows[row][column] = datetime.combine(rows[row][column], time.min)
    for column in get_column_indices(layout, IDS):
        if {int, float} & set(map(type, values := list(map(itemgetter(column), rows)))):
            limit = 1e15 if metadata.has_formats() else 0
            is_unreliable = np.array([type(v) in (int, float) and abs(v) >= limit for v in values[start:]], bool)
            if is_unreliable.any():
                table.unreliable_ids[column] = is_unreliable
            for row, text in metadata.format_ids(column, values):
                rows[row][column] = text


def _append_rows(table: RawTable, continuation: RawTable) -> None:
    if continuation.headers != table.headers:
        raise LedgerError("continued_differs", name=continuation.sheet, first=table.sheet)
    table.unreliable_ids = {
        column: np.concatenate([t.unreliable_ids.get(column, np.zeros(t.height, bool)) for t in (table, continuation)])
        for column in table.unreliable_ids | continuation.unreliable_ids
    }
    table.struck_cells |= {(row + table.height, column) for row, column in continuation.struck_cells}
    table.comments |= {(row + table.height, column): text for (row, column), text in continuation.comments.items()}
    pairs = zip(table.columns, continuation.columns, strict=True)
    table.columns = [StringColumn.from_array(pa.chunked_array([a.take_rows(), b.take_rows()])) for a, b in pairs]
