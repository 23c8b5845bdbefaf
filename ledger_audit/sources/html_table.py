"""HTML and MHTML tables, which many admin systems export under the name .xls."""

import email
from itertools import count
from typing import Any

import lxml.etree

from ..errors import LedgerError
from ..files import to_utf8
from ..tables.matcher import HeaderMatcher
from ..tables.raw_table import HEADER_SEARCH_ROWS, MAX_COLUMNS, RawTable, check_size
from .grid import CellRange, Grid, fill_merged_ranges, read_columns, read_header

_LINE_BREAK = "\ue000"  # marks <br> while the markup's own white space is collapsed


def read_html(text: bytes, matcher: HeaderMatcher) -> list[RawTable]:
    """Read the UTF-8 document `text`. Each HTML part of an MHTML archive is a sheet."""
    documents = [text]
    if not text.lstrip().startswith(b"<"):
        parts = (
            part for part in email.message_from_bytes(text.lstrip()).walk() if part.get_content_subtype() == "html"
        )
        payloads: list[Any] = [part.get_payload(decode=True) for part in parts]
        documents = [to_utf8(payload)[0] for payload in payloads]
    tables = [table for document in documents if (table := _read_document(document, matcher))]
    if not tables:
        raise LedgerError("markup")
    for number, table in enumerate(tables, 1):
        table.kind, table.sheet = "html", str(number) if len(tables) > 1 else None
    return tables


def _read_document(document: bytes, matcher: HeaderMatcher) -> RawTable | None:
    parser = lxml.etree.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True)
    root = lxml.etree.fromstring(document.strip() or b"<p>", parser)
    if root is None:
        return None
    if any(error.level_name == "FATAL" for error in parser.error_log):  # the parser stopped before the last row
        raise LedgerError("markup")
    lxml.etree.strip_elements(root, "script", "style", with_tail=False)
    for element in root.iter("br"):
        element.text = _LINE_BREAK
    # The rows of tables at one depth form one sheet. Outer tables are page layout, and inner ones are cell content.
    levels: dict[int, list[Any]] = {}
    for row in root.iter("tr"):
        levels.setdefault(sum(1 for _ in row.iterancestors("tr")), []).append(row)
    if not levels:
        return None
    elements = max(
        levels.values(), key=lambda elements: matcher.find_header(_format_sample(elements[:HEADER_SEARCH_ROWS]))[0]
    )
    rows = _build_grid(elements)
    table = read_header(rows, matcher)
    table.columns = read_columns(rows, table)
    return table


def _format_sample(elements: list[Any]) -> list[list[str]]:
    return [[_get_text(cell) or "" for cell in row.iterchildren("td", "th")] for row in elements]


def _get_text(cell: Any) -> str | None:
    text = "".join(cell.itertext()) if len(cell) else cell.text or ""
    return " ".join(text.split()).replace(_LINE_BREAK, "\n").strip() or None


def _get_span(cell: Any, name: str, limit: int) -> int:
    text = cell.get(name, "").strip()
    return max(1, min(int(text[:9]), limit)) if text.isdecimal() else 1


def _build_grid(elements: list[Any]) -> Grid:
    rows: Grid = []
    ranges: list[CellRange] = []
    last_covered_row: dict[int, int] = {}  # by column
    for row_index, element in enumerate(elements):
        cells: list[str | None] = []
        for cell in element.iterchildren("td", "th"):
            column = next(index for index in count(len(cells)) if last_covered_row.get(index, -1) < row_index)
            height, width = _get_span(cell, "rowspan", len(elements)), _get_span(cell, "colspan", MAX_COLUMNS)
            cells += [None] * (column - len(cells)) + [_get_text(cell)] + [None] * (width - 1)
            if height * width > 1:
                check_size(len(elements), len(cells))
                ranges.append(((row_index, column), (row_index + height - 1, column + width - 1)))
                last_covered_row |= dict.fromkeys(range(column, column + width), row_index + height - 1)
        rows.append(cells)
    check_size(len(rows), width := max(map(len, rows)))
    for cells in rows:
        cells += [None] * (width - len(cells))
    fill_merged_ranges(rows, ranges)
    return rows
