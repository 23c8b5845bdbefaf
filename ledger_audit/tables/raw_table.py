"""A source's cells as text, and the limits on their number."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..errors import LedgerError
from .arrays import Mask
from .strings import StringColumn, Strings, replace_where, to_numpy, to_string_array

MAX_ROWS = 20_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 500_000_000
HEADER_SEARCH_ROWS = 100

# Sentinels for cells that have no value but are not null.
UNSAVED_FORMULA = "#UNSAVED!"
MERGED = "#MERGED!"
# Text that a spreadsheet would evaluate. The CSV writer prepends an apostrophe, and the reader removes one.
FORMULA_PREFIX = r"'*[=+\-@\t\r＝＋－＠]"


def check_size(rows: int, columns: int) -> None:
    """Raise `LedgerError` if a table of this shape exceeds the limits."""
    if rows > MAX_ROWS + HEADER_SEARCH_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        limits = {"max_rows": MAX_ROWS, "max_columns": MAX_COLUMNS, "max_cells": MAX_CELLS}
        raise LedgerError("table_too_large", rows=rows, columns=columns, **limits)


@dataclass
class RawTable:
    """`columns` contain every row below the header, empty ones too, so an index into them gives the row number."""

    headers: list[str]
    columns: list[StringColumn]
    above: list[list[str]] = field(default_factory=list)
    is_grid: bool = True  # JSON has no header row and no cell addresses
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    name: str = ""  # of the source, as the user gave it, without any password
    kind: str = "frame"  # csv, xlsx, xlsb, xls, ods, json, html, gzip, database, journal or frame
    # Of the file as it was read. None for standard input, a database URL or a frame.
    path: Path | None = None
    mode: int | None = None  # permission bits
    mtime: float | None = None
    sha256: str | None = None  # also set for standard input
    is_recorded: bool = False  # a ledger's journal supplies its rows
    source_index: Any = None  # a pandas frame's index
    policy: str | None = None  # the policy that a journal stores, as JSON
    has_next_page: bool = False  # a JSON response that refers to further records
    # The number of fields in the last line, if it has too few and no line end. Its last field may be incomplete.
    truncated_field_count: int | None = None
    # Column index -> the rows whose ID is a number of over 15 digits, or of unknown format: 8 may display as RK-008.
    unreliable_ids: dict[int, Mask] = field(default_factory=dict)
    # Of a workbook's sheet, by (row index, column index): the cells whose text is struck through, and cell comments.
    struck_cells: set[tuple[int, int]] = field(default_factory=set)
    comments: dict[tuple[int, int], str] = field(default_factory=dict)

    @property
    def is_last_row_truncated(self) -> bool:
        return self.truncated_field_count is not None

    @property
    def header_row(self) -> int:
        return len(self.above) + self.is_grid

    @property
    def height(self) -> int:
        return self.columns[0].size


def format_cell(value: Any) -> str:
    """Return `value` as a spreadsheet displays it: 7.0 is "7"."""
    match value:
        case str():
            return value
        case None:
            return ""
        case bool():
            return "TRUE" if value else "FALSE"
        case int():
            return str(value)
        case float():
            # A spreadsheet keeps 15 digits, so a 16th that is 0 was probably lost. 1.2E+15 shows that.
            is_exact = value % 1 == 0 and (abs(value) < 1e15 or (abs(value) <= 2**53 and value % 10))
            return "" if value != value else str(int(value)) if is_exact else f"{value:.15G}"
        case timedelta():
            return f"{value.total_seconds():.15g}s"
        case list() | dict():
            return json.dumps(value, ensure_ascii=False, default=str)
        case date():
            return str(value) if value == value else ""  # pandas.NaT
        case _:
            return "" if type(value).__name__ == "NAType" else str(getattr(value, "value", value))


def format_column(values: Sequence[Any]) -> Strings:
    """Apply `format_cell` to each distinct value."""
    value_types = set(map(type, values)) - {type(None)}
    if value_types <= {str}:
        return to_string_array(values)
    if not value_types <= {str, int, float, date, datetime}:  # unhashable, or equal to a number as True is
        return to_string_array(list(map(format_cell, values)))
    texts = {value: format_cell(value) for value in set(values)}
    return to_string_array(list(map(texts.get, values)))


def format_array(array: Any) -> Any:
    """Return the Arrow `array` as text. Nulls may remain."""
    is_text = array.type in (pa.string(), pa.large_string(), pa.string_view())
    if is_text or pa.types.is_integer(array.type) or pa.types.is_timestamp(array.type):
        return array.cast(pa.string())
    return format_column(array.to_pylist())


def remove_formula_quotes(texts: Strings) -> Strings:
    """Replace ="007" with 007. Exports write cells that way so that a spreadsheet keeps them as text."""

    def unquote(quoted: Strings) -> Strings:
        inner = pc.struct_field(pc.extract_regex(quoted, r'^="(?P<text>(?:[^"]|"")*)"\s*$'), "text")
        return pc.coalesce(pc.replace_substring(inner, '""', '"'), quoted)

    return replace_where(texts, to_numpy(pc.starts_with(texts, '="')), unquote)
