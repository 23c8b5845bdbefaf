"""Compare the number of an export's entries with the number that the target reports."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...tables.arrays import Ints
from ...tables.raw_table import RawTable, format_cell
from ...tables.receipts import Completeness, PagedTable, ReceiptExport
from ...tables.strings import Strings, find_first_equal, is_empty, join_strings, to_string_array

_NUMBER = r"(\d[\d,]{0,14})"
_SPLIT_NUMBER = re.compile(r"(?<=\d)\x00(?=\d{3}(?!\d))")  # a thousands separator that was read as a delimiter
_PAGE = re.compile(
    rf"(?i)(?:page|페이지)\W*{_NUMBER} ?(?:of|/) ?{_NUMBER}|{_NUMBER} ?/ ?{_NUMBER} ?(?:pages?|페이지|쪽)"
)
_TOTAL = re.compile(
    rf"(?i)(?:showing|displaying|rows|results|records)\b[\d\s,–~-]*(?:to [\d,]+ )?of {_NUMBER}"
    rf"|(?:총|전체) ?{_NUMBER} ?건|(?:총|전체|조회) ?건수\W*{_NUMBER}"
    rf"|total (?:count|records|rows|results|entries|transactions)\W*{_NUMBER}"
)
_SUBSET = re.compile(rf"(?i){_NUMBER} ?건 ?중 ?\d|\d (?:out )?of {_NUMBER} (?:rows|results|records|entries)")
_LIMIT = re.compile(
    rf"(?i)(?:first|limited to|maximum of|up to) {_NUMBER} (?:rows|results|records|entries)"
    rf"|(?:최대|상위) ?{_NUMBER} ?건|{_NUMBER} ?건까지"
)
_TRUNCATION = re.compile(r"(?i)\btruncated\b|more results|next page|다음 ?페이지|더 ?보기")
MAX_CAPTION_ROWS = 2000
MAX_CAPTION_CELLS = 2


def is_caption(line: str) -> bool:
    """Return whether `line` states a page number, a total or a limit."""
    return any(pattern.search(line) for pattern in (_PAGE, _TOTAL, _SUBSET, _LIMIT, _TRUNCATION))


def read_lines(table: RawTable, rows: Ints) -> list[str]:
    """Return the cells of each of `rows`, joined by spaces."""
    cells = [column.take_rows(rows) for column in table.columns]
    return [line.strip()[:500] for line in join_strings(*cells, "", separator=" ").to_pylist()]


def count_entries(export: ReceiptExport) -> int:
    """Count the entries. Overlapping pages repeat some, and those must not make up for a missing page."""
    ids = export.texts["id"].take_rows()
    if not export.columns["id"] or np.array_equal(first := find_first_equal(ids), np.arange(len(ids))):
        return len(export)
    rows = np.flatnonzero((np.bincount(first)[first] > 1) & ~is_empty(ids))
    columns = [*export.texts.values(), *(column for _, column in export.unused_columns)]
    cells = (column.take_rows(rows) for column in columns)
    return len(export) - len(rows) + len(join_strings(*cells, separator="\0").unique())


def check_own_total(table: RawTable, captions: list[str], entry_count: int) -> Completeness:
    """Return what `table` says of itself. A total in `captions`, below the header, may count one page only."""
    above = [_SPLIT_NUMBER.sub(",", "\0".join(row)[:500]).replace("\0", " ") for row in table.above]
    totals = _find_numbers(_TOTAL, above)
    if isinstance(table, PagedTable) and table.stated_total is not None:
        totals.append(table.stated_total)
    limits = _find_numbers(_LIMIT, above)
    pages = [_parse_numbers(match.groups()) for line in above + captions for match in _PAGE.finditer(line)]
    if (
        table.has_next_page
        or max(totals + _find_numbers(_TOTAL, captions), default=0) > entry_count
        or max(_find_numbers(_SUBSET, above + captions), default=0) > entry_count
        or len({page for page, _ in pages}) < max((page_count for _, page_count in pages), default=0)
        or any(map(_TRUNCATION.search, above + captions))
        or any(map(_LIMIT.search, captions))
        or any(limit <= entry_count for limit in limits)
    ):
        return Completeness.NEXT_PAGE
    # Above the header, a limit may be a standing notice. Then only the user's count shows that it was not reached.
    is_stated = entry_count in totals and not limits
    return Completeness.COMPLETE if is_stated or table.kind == "database" else Completeness.NO_COUNT


def list_other_texts(table: RawTable) -> Strings:
    """Return the distinct scalars and object keys in the JSON arrays that were not read as entries."""
    texts: set[str] = set()
    stack: list[Any] = list(table.other_arrays) if isinstance(table, PagedTable) else []
    while stack:
        if isinstance(value := stack.pop(), dict):
            stack += [*value, *value.values()]
        elif isinstance(value, list):
            stack += value
        else:
            texts.add(format_cell(value) or "")
    return to_string_array(list(texts))


def _find_numbers(pattern: re.Pattern[str], lines: list[str]) -> list[int]:
    return [_parse_numbers(match.groups())[0] for line in lines for match in pattern.finditer(line)]


def _parse_numbers(groups: Iterable[str | None]) -> list[int]:
    return [int(group.replace(",", "")) for group in groups if group]
