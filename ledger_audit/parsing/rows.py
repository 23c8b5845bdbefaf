"""Separate a table's ledger rows from its titles, empty rows and repeated headers."""

from functools import reduce

import numpy as np

from ..config.policy import Policy
from ..errors import LedgerError
from ..model.columns import ANNOTATION_NAMES
from ..tables.arrays import Ints
from ..tables.headers import Layout, build_layout, create_row_predicate, get_column_indices, score_header
from ..tables.raw_table import RawTable
from ..tables.strings import StringColumn, match_pattern


def find_ledger_rows(table: RawTable, layout: Layout, policy: Policy) -> Ints:
    """Return the rows with a value in a ledger column, except repeated headers."""
    attempts = table.columns[layout["attempts"][0][0]]
    is_row = attempts.expand_values(match_pattern(attempts.values, r"\d"))
    if len(candidates := np.flatnonzero(~is_row)):
        indices = get_column_indices(layout, layout.keys() - ANNOTATION_NAMES)
        cells = [column.select_rows(candidates) for column in table.columns]
        is_row[candidates] = reduce(np.logical_or, (cells[index].is_filled() for index in indices))
        if table.is_grid:
            is_row[_find_repeated_headers(table, cells, policy, candidates)] = False
    # Sorting a sheet can move the header below some rows, which must not be skipped as titles.
    is_request = create_row_predicate(table.headers, layout)
    for number, row in enumerate(table.above, 1):
        if is_request(row):
            raise LedgerError("row_above_header", row=number, header=table.header_row)
    return np.flatnonzero(is_row)


def _find_repeated_headers(table: RawTable, cells: list[StringColumn], policy: Policy, rows: Ints) -> list[int]:
    """Return those of `rows` that are headers. Raise `LedgerError` if one has a different layout."""
    word_count, number_count = (
        np.sum([column.expand_values(match_pattern(column.values, pattern)) for column in cells], axis=0)
        for pattern in (r"^\D+$", r"^[\d\s.:/-]*\d[\d\s.:/-]*$")
    )
    candidates, repeated = np.flatnonzero((word_count >= 2) & (number_count == 0)), []
    for row, *texts in zip(rows[candidates], *(c.take_rows(candidates).to_pylist() for c in cells), strict=True):
        if score_header(texts, policy).is_ledger:
            repeated.append(row)
            first_layout = build_layout(table.headers, policy)
            if any(first_layout.get(name) != parts for name, parts in build_layout(texts, policy).items()):
                raise LedgerError("second_header", row=table.header_row + 1 + row, first=table.header_row)
    return repeated
