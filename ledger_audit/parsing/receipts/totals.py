"""Compare the number of an export's entries with the number that the target reports."""

import re
from collections.abc import Iterable

import numpy as np

from ...tables.arrays import Ints
from ...tables.raw_table import RawTable
from ...tables.receipts import Completeness, PagedTable, ReceiptExport
from ...tables.strings import find_first_equal, is_empty, join_strings

_NUMBER = r"(\d[\d,]{0,14})"
_PAGE = re.compile(
    rf"(?i)(?:page|페이지)\W*{_NUMBER} ?(?:of|/) ?{_NUMBER}|{_NUMBER} ?/ ?{_NUMBER} ?(?:pages?|페이지|쪽)"
)
_TOTAL = re.compile(
    rf"(?i)(?:showing|displaying|rows|results|records)\b[\d\s,–~-]*(?:to [\d,]+ )?of {_NUMBER}"
    rf"|(?:총|전체) ?{_NUMBER} ?건|(?:총|전체|조회) ?건수\W*{_NUMBER}"
    rf"|total (?:count|records|rows|results|entries|transactions)\W*{_NUMBER}"
)
_TRUNCATION = re.compile(
    r"(?i)\btruncated\b|(?:first|limited to|maximum of) [\d,]+ (?:rows|results|records|entries)|more results|next page"
    r"|다음 ?페이지|최대 ?[\d,]+ ?건"
)
MAX_CAPTION_ROWS = 2000
MAX_CAPTION_CELLS = 2


def is_caption(line: str) -> bool:
    """Return whether `line` states a page number, a total or a limit."""
    return any(pattern.search(line) for pattern in (_PAGE, _TOTAL, _TRUNCATION))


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
    above = [" ".join(row)[:500] for row in table.above]
    totals = _find_totals(above)
    if isinstance(table, PagedTable) and table.stated_total is not None:
        totals.append(table.stated_total)
    pages = [_parse_numbers(match.groups()) for line in above + captions for match in _PAGE.finditer(line)]
    if (
        table.has_next_page
        or max(totals + _find_totals(captions), default=0) > entry_count
        or len({page for page, _ in pages}) < max((page_count for _, page_count in pages), default=0)
    ):
        return Completeness.NEXT_PAGE
    if any(map(_TRUNCATION.search, captions)):
        return Completeness.NEXT_PAGE
    # Above the header, a limit may be a standing notice. Then only the user's count shows that it was not reached.
    is_stated = entry_count in totals and not any(map(_TRUNCATION.search, above))
    return Completeness.COMPLETE if is_stated or table.kind == "database" else Completeness.NO_COUNT


def _find_totals(lines: list[str]) -> list[int]:
    return [_parse_numbers(match.groups())[0] for line in lines for match in _TOTAL.finditer(line)]


def _parse_numbers(groups: Iterable[str | None]) -> list[int]:
    return [int(group.replace(",", "")) for group in groups if group]
