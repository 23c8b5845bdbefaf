"""A rectangle of typed cells, from a sheet or an HTML table, as a `RawTable`."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import batched
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..tables.matcher import HeaderMatcher
from ..tables.raw_table import HEADER_SEARCH_ROWS, MERGED, RawTable, format_column, remove_formula_quotes
from ..tables.strings import StringColumn, Strings

type Grid = list[list[Any]]  # rows of equal length; None is an empty cell
type CellRange = tuple[tuple[int, int], tuple[int, int]]  # the first and last cell, as (row, column)


def fill_merged_ranges(rows: Grid, ranges: Iterable[CellRange]) -> None:
    """A value merged vertically applies to each row. Merged horizontally, it belongs to one column at most."""
    height, width = len(rows), len(rows[0])
    for (top, left), (bottom, right) in ranges:
        if top < height and left < width and (value := rows[top][left]) is not None:
            covered = [value] + [MERGED] * (min(right, width - 1) - left)
            for cells in rows[top : bottom + 1]:
                cells[left : left + len(covered)] = covered


def read_header(rows: Grid, matcher: HeaderMatcher) -> RawTable:
    """Return a table with the header of `rows` and the rows above it, but no columns."""
    sample = [remove_formula_quotes(format_column(row)).to_pylist() for row in rows[:HEADER_SEARCH_ROWS]]
    header_index = matcher.find_header(sample)[1]
    *above, headers = [[cell * (cell != MERGED) for cell in row] for row in sample[: header_index + 1]]
    return RawTable(headers, [], above)


def read_columns(rows: Grid, table: RawTable) -> list[StringColumn]:
    """Return the cells of `rows` below the header of `table`, as text."""
    batches = batched(rows[table.header_row :], 10_000, strict=False)
    chunks = [list(map(_format_cells, zip(*batch, strict=True))) for batch in batches]
    arrays = (pa.chunked_array([chunk[index] for chunk in chunks], pa.string()) for index in range(len(table.headers)))
    return [StringColumn.from_array(array).map_values(remove_formula_quotes) for array in arrays]


def _format_cells(values: Sequence[Any]) -> Strings:
    """Arrow formats a sheet's times, which never have a zone, several times as fast as `str`."""
    if datetime not in map(type, values[:20]):
        return format_column(values)
    times = pa.array([value if type(value) is datetime else None for value in values], pa.timestamp("us"))
    texts = pc.replace_substring(times.cast(pa.string()), ".000000", "")
    others = format_column([value for value in values if type(value) is not datetime])
    return pc.replace_with_mask(texts, times.is_null(), others)
