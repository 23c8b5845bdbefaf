"""Separate a table's ledger rows from its titles, empty rows, repeated headers, totals, units and Markdown."""

import re
from collections.abc import Iterator
from functools import reduce

import numpy as np

from ..config.policy import Policy
from ..errors import LedgerError
from ..model.columns import ANNOTATION_NAMES, IDS
from ..tables.arrays import Ints
from ..tables.headers import Layout, build_layout, create_row_predicate, get_column_indices, score_header
from ..tables.ledger import SourceTable
from ..tables.raw_table import MERGED, RawTable
from ..tables.strings import StringColumn, match_pattern

_TOTAL_WORD = r"합 *계|소 *계|총 *계|총 *합|누 *계|총 *액|총 *건수|(?:grand |sub[ -]?)?totals?"
# The key of a request such as TOTAL-7 does not match: a number follows the label only after a space or a colon.
_TOTAL = (
    rf"(?i)^[\s\[(<※■▶*]*(?:(?:\S+ ){{0,2}}(?:{_TOTAL_WORD})|[가-힣\d]+(?:합계|소계)|계|총 ?[\d,]+ ?건|sum)"
    r"(?: ?(?:금액|건수|amount))?(?: ?\([^\n]{0,30}|[ :]+\W?\d[^\n]{0,30})?[\s\])>*:]*$"
)
_MARKDOWN = r"^\s*(?:(?:```|~~~)\w*|:?-{3,}:?)\s*$"
_UNIT = re.compile(
    r"(?i)[(\[]\D{1,20}[)\]]|(단위 ?:? ?)?([천만]?원|회|건|초|분|횟수|[₩$€£¥%#]|krw|usd|eur|gbp|jpy|m?s|secs?"
    r"|seconds|min|minutes|count|times|text|date|utc|kst)|단위|units?|[ymdhs]{2,4}([-./: ]+[ymdhs]{2,4})+"
)
_RESULT_COLUMNS = ("error", "applied", "state", "result_at", "result_id")


def find_ledger_rows(table: RawTable, layout: Layout, policy: Policy) -> Ints:
    """Return the rows with a value in a ledger column, except repeated headers, totals, units and Markdown."""
    is_row = np.zeros(table.height, bool)
    if "attempts" in layout:
        attempts = table.columns[layout["attempts"][0][0]]
        is_row = attempts.expand_values(match_pattern(attempts.values, r"\d"))
    if not is_row.all():
        # Only a request has an ID. In a sheet with few counts, this spares most rows the checks below.
        keys, rows = table.columns[max(_get_key_indices(layout))], np.flatnonzero(~is_row)
        is_row[rows] = match_pattern(keys.take_rows(rows), r"^[\w./-]*\d{3}[\w./-]*$")
    if len(candidates := np.flatnonzero(~is_row)):
        indices = get_column_indices(layout, layout.keys() - ANNOTATION_NAMES)
        cells = [column.select_rows(candidates) for column in table.columns]
        is_row[candidates] = reduce(np.logical_or, (cells[index].is_filled() for index in indices))
        if table.is_grid:
            is_row[_find_repeated_headers(table, cells, policy, candidates)] = False
    if table.is_grid:
        # A total may sum the count too. It then has no key, or is the last row.
        is_keyless = ~reduce(np.logical_or, (table.columns[i].is_filled() for i in _get_key_indices(layout)))
        rows = np.flatnonzero(is_row)
        is_keyless[candidates], is_keyless[rows[-1:]] = True, True
        is_row[[row for row, _ in _classify_rows(table, layout, rows[is_keyless[rows]])]] = False
    # Sorting a sheet can move the header below some rows, which must not be skipped as titles.
    is_request = create_row_predicate(table.headers, layout)
    for number, row in enumerate(table.above, 1):
        if is_request(row):
            raise LedgerError("row_above_header", row=number, header=table.header_row)
    return np.flatnonzero(is_row)


def list_skipped_rows(source: SourceTable) -> dict[str, list[int]]:
    """Return the row numbers of the skipped rows of each kind: "total", "units" and "markdown"."""
    table, numbers = source.table, dict[str, list[int]]()
    if fences := [number for number, row in enumerate(table.above, 1) if row and re.match(_MARKDOWN, row[0])]:
        numbers["markdown"] = fences
    if table.is_grid and len(source.row_indices) < table.height:
        for row, kind in _classify_rows(table, source.layout, np.delete(np.arange(table.height), source.row_indices)):
            numbers.setdefault(kind, []).append(table.header_row + 1 + row)
    return numbers


def _get_key_indices(layout: Layout) -> set[int]:
    return get_column_indices(layout, IDS) - get_column_indices(layout, ["workflow"]) or get_column_indices(layout, IDS)


def _classify_rows(table: RawTable, layout: Layout, rows: Ints) -> Iterator[tuple[int, str]]:
    """Yield each of `rows` that is a total, a row of units or Markdown syntax, with its kind."""
    is_labelled = rows == 0
    for column in (column.select_rows(rows) for column in table.columns):
        is_labelled |= match_pattern(column.take_rows(), f"{_TOTAL}|{_MARKDOWN}") if len(rows) else False
    rows = rows[is_labelled]
    key_indices, count_indices = _get_key_indices(layout), get_column_indices(layout, ["attempts"])
    result_indices = get_column_indices(layout, _RESULT_COLUMNS)
    time_indices = get_column_indices(layout, ["result_at"])
    for row, *texts in zip(rows.tolist(), *(c.take_rows(rows).to_pylist() for c in table.columns), strict=True):
        cells = {index: text.strip() for index, text in enumerate(texts) if text.strip() not in ("", "-", MERGED)}
        if not cells:
            continue
        if all(re.match(_MARKDOWN, text) for text in cells.values()):
            yield row, "markdown"
        elif row == 0 and all(map(_UNIT.fullmatch, cells.values())):
            yield row, "units"
        elif labels := [index for index, text in cells.items() if re.match(_TOTAL, text[:100])]:
            others = cells.keys() - {labels[0]}
            has_key = any(not re.fullmatch(r"[\d,]+ ?(건|rows?|items?)", cells[i]) for i in key_indices & others)
            # Without a count column, any result may be an attempt's.
            results = result_indices & (others if labels[0] in time_indices else cells.keys())
            has_attempt = bool(results and others & count_indices)
            has_attempt |= bool(others & result_indices and not count_indices)
            # "Total" in a later cell, such as an error or a note, is no label.
            if not has_key and not has_attempt and not (others & result_indices & {*range(labels[0])}):
                yield row, "total"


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
