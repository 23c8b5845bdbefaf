"""The description of a sheet to write, and Excel's limits on it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow.compute as pc

from ..i18n.translator import Translator
from ..tables.arrays import Floats, Ints
from ..tables.strings import StringColumn, Strings, flatten_lists, replace_where, to_numpy, to_string_array
from .markup import MAX_ROW_NUMBER

MAX_SHEET_ROWS = MAX_ROW_NUMBER
MAX_CELL_LENGTH = 32_767
HEADER_STYLE = {"bold": True, "bg_color": "#1F2937", "font_color": "#FFFFFF", "align_vertical": "center"}

# Keys: bold, underline, strike, font_size, font_color, bg_color, border_bottom, border_color, wrap_text,
# align_horizontal, align_vertical and num_format.
type Style = dict[str, Any]
type CellIndex = tuple[int, int]  # row within the columns, and column


@dataclass
class Column:
    header: str
    text: StringColumn
    width: float
    style: Style = field(default_factory=dict)
    numbers: Floats | None = None  # one for each of `text.values`; replaces the text unless NaN
    header_style: Style = field(default_factory=dict)
    highlights: dict[str, Style] = field(default_factory=dict)  # by the cell's whole text


class Row(NamedTuple):
    cells: list[tuple[str | float, Style]]  # NaN is an empty cell
    height: float | None = None


class Comment(NamedTuple):
    text: str
    author: str = ""


class Series(NamedTuple):
    name: str
    values: str  # a range of the sheet's `title_rows`, such as B5:B12
    color: str = "#1D4ED8"


class Chart(NamedTuple):
    kind: Literal["column", "bar", "line"]
    title: str
    categories: str  # a range of the sheet's `title_rows`
    series: Sequence[Series]
    anchor: str  # the range that the chart covers
    is_stacked: bool = False
    number_format: str = "#,##0"


@dataclass
class Sheet:
    """Rows in a free layout, then an optional table of `columns`. It prints on A4, one page wide."""

    name: str
    columns: list[Column] = field(default_factory=list)
    title_rows: list[Row] = field(default_factory=list)
    fills: dict[CellIndex, Style] = field(default_factory=dict)
    notes: dict[CellIndex, Comment] = field(default_factory=dict)
    links: dict[CellIndex, str] = field(default_factory=dict)
    frozen_columns: int = 0
    widths: Sequence[float] = ()  # of a sheet without `columns`
    merged_ranges: Sequence[str] = ()  # within `title_rows`
    charts: Sequence[Chart] = ()
    page_breaks: Sequence[int] = ()  # the row numbers after which a printed page ends
    printed_column_count: int | None = None  # None for all
    is_landscape: bool = False  # a sheet with `columns` always is


def locate_row(translate: Translator, name: str, title_row_count: int, row: int) -> tuple[str, int]:
    """Return the worksheet name and row number of a sheet's `row`. Each further worksheet repeats the header."""
    overflow = row - (MAX_SHEET_ROWS - title_row_count - 1)
    if overflow < 0:
        return name, title_row_count + row + 2
    page, row = divmod(overflow, MAX_SHEET_ROWS - 1)
    return translate("sheet.continued", name=name, number=page + 2), row + 2


def split_sheet_rows(sheet: Sheet, translate: Translator) -> Iterator[tuple[str, range]]:
    """Yield the name of each worksheet that `sheet` needs, and the rows of its columns that go there."""
    row_count = sheet.columns[0].text.size if sheet.columns else 0
    first_capacity = MAX_SHEET_ROWS - len(sheet.title_rows) - 1 if row_count else 0
    starts = [0, *range(first_capacity, row_count, MAX_SHEET_ROWS - 1)]
    for start, stop in zip(starts, [*starts[1:], row_count], strict=True):
        yield locate_row(translate, sheet.name, len(sheet.title_rows), start)[0], range(start, stop)


def truncate_cells(texts: Strings, translate: Translator) -> Strings:
    """Cut the middle out of each text that exceeds Excel's limit, which counts UTF-16 code units."""

    def truncate_cell(text: str) -> str:
        if len(units := text.encode("utf-16-le")) <= 2 * MAX_CELL_LENGTH:
            return text
        size = MAX_CELL_LENGTH // 2 * 2 - 200  # in bytes, of each end; leaves room for the mark and a suffix
        head, tail = (part.decode("utf-16-le", "ignore") for part in (units[:size], units[-size:]))
        return head + translate("sheet.cut", length=len(text)) + tail

    is_long = to_numpy(pc.binary_length(texts)) > MAX_CELL_LENGTH
    return replace_where(texts, is_long, lambda long: to_string_array(list(map(truncate_cell, long.to_pylist()))))


def count_lines(texts: Strings, width: float | Ints) -> Ints:
    """Estimate the number of lines that each text wraps to in a column of `width`."""
    paragraphs, text_indices = flatten_lists(pc.split_pattern(texts, "\n"))
    # A Latin letter is one byte and 0.85 of a column wide; a Hangul syllable is three bytes and two columns.
    size, letters = (to_numpy(length(paragraphs)) for length in (pc.binary_length, pc.utf8_length))
    columns = 0.575 * size + 0.275 * letters
    widths = np.broadcast_to(width, len(texts))[text_indices]
    lines = np.where(columns <= widths, 1, np.ceil(1.1 * columns / widths))
    return np.bincount(text_indices, lines, len(texts)).astype(int)
