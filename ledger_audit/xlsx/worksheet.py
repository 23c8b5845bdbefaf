"""Byte-preserving changes to the rows and cells of a worksheet part.

An XML library would parse and serialize every row: 100,000 rows take it seconds, and it does not keep their bytes.
"""

import re
from collections.abc import Iterable, Mapping

from ..model.columns import get_column_letter
from ..tables.cell_writes import CellAddress
from .markup import CellRange, compile_element, get_attribute, get_column_index, get_prefix, is_true, set_attribute

_CELL, _COLUMN, _FORMULA = map(compile_element, ("c", "col", "f"))
_NEW_COLUMN_WIDTH = 20  # a date and time; a narrower column shows ####


class Worksheet:
    """A worksheet part split into `head`, `rows` by number, and `tail`."""

    def __init__(self, xml: bytes) -> None:
        self.prefix = prefix = get_prefix(xml, b"worksheet")
        offsets = find_row_offsets(xml, prefix)
        self.rows = {number: xml[start:end] for number, start, end in offsets}
        if not offsets or [number for number, _, _ in offsets] != sorted(self.rows):
            raise ValueError("the worksheet has no rows, or their numbers are not strictly increasing")
        self.head, self.tail = xml[: offsets[0][1]], xml[offsets[-1][2] :]
        # Only the first cell of an array formula or a data table has the formula.
        arrays = re.findall(rb"""<%bf\s[^>]*?\bt=["'](?:array|dataTable)[^>]*>""" % prefix, xml)
        self.array_ranges = [CellRange.parse_reference(cells) for tag in arrays if (cells := get_attribute(tag, "ref"))]
        self._parsed_rows: dict[int, dict[int, bytes]] = {}

    def serialize(self) -> bytes:
        return b"".join([self.head, *(self.rows[number] for number in sorted(self.rows)), self.tail])

    def get_cell(self, address: CellAddress) -> bytes:
        """Return the XML of the cell at `address`, or b"" if the part omits it."""
        number, index = address
        if number not in self._parsed_rows:
            self._parsed_rows[number] = {key: cell[0] for key, cell in find_cells(self.rows.get(number, b"")).items()}
        return self._parsed_rows[number].get(index, b"")

    def has_formula(self, address: CellAddress) -> bool:
        return bool(_FORMULA.search(self.get_cell(address)))

    def get_style_id(self, address: CellAddress) -> int:
        """Return the index of the format that applies at `address`: its cell's, else its row's or its column's."""
        if cell := self.get_cell(address):
            return int(get_attribute(cell, "s") or 0)
        if is_true(get_attribute(row := self.rows.get(address[0], b""), "customFormat")):
            return int(get_attribute(row, "s") or 0)
        columns = (column for column in _COLUMN.findall(self.head) if address[1] + 1 in _get_column_numbers(column))
        return int(get_attribute(next(columns, b""), "style") or 0)

    def set_cells(self, row_number: int, cells: Mapping[int, bytes]) -> None:
        """Replace or insert `cells`, by column index, in a row, which is created if the part omits it."""
        end_tag = b"</%brow>" % self.prefix
        row = self.rows.get(row_number, b'<%brow r="%d"/>' % (self.prefix, row_number))
        row = set_attribute(row, "spans", None)  # an optional hint that a new cell would falsify
        if end_tag not in row:
            row = row.replace(b"/>", b">" + end_tag, 1)
        existing = find_cells(row)
        for index in sorted(cells, reverse=True):
            if index in existing:
                start, end = existing[index].span()
            else:
                start = end = max((c.end() for i, c in existing.items() if i < index), default=row.index(b">") + 1)
            row = row[:start] + cells[index] + row[end:]
        self.rows[row_number] = row
        self._parsed_rows.pop(row_number, None)

    def continue_column(self, column_index: int, row_numbers: Iterable[int]) -> None:
        """Give each row that ends just before `column_index` an empty cell there, formatted like its last one."""
        previous, letters = (get_column_letter(index).encode() for index in (column_index - 1, column_index))
        cell_start, end_tag = b"<%bc " % self.prefix, b"</%brow>" % self.prefix
        find_style = re.compile(rb'(?=[^>]* r="%b\d)[^>]*?( s="[1-9]\d*")' % previous).match
        for number in row_numbers:
            row = self.rows.get(number, b"")
            if style := find_style(row, max(row.rfind(cell_start), 0)):
                cell = b'%br="%b%d"%b/>' % (cell_start, letters, number, style[1])
                self.rows[number] = set_attribute(row, "spans", None).replace(end_tag, cell + end_tag)
        self._parsed_rows.clear()

    def widen_column(self, column_index: int) -> None:
        """Make the column at `column_index` visible and wide enough for a date and time."""
        number, columns = column_index + 1, list(_COLUMN.finditer(self.head))
        element, before, after = b"<%bcol/>" % self.prefix, b"", b""
        for column in (match[0] for match in columns):
            numbers = _get_column_numbers(column)
            element = column if number in numbers else element
            if numbers.start < number:
                before += set_attribute(column, "max", min(numbers[-1], number - 1))
            if numbers[-1] > number:
                after += set_attribute(column, "min", max(numbers.start, number + 1))
        attributes = {"hidden": None, "customWidth": 1, "width": _NEW_COLUMN_WIDTH, "max": number, "min": number}
        for name, value in attributes.items():
            element = set_attribute(element, name, value)
        if columns:
            self.head = self.head[: columns[0].start()] + before + element + after + self.head[columns[-1].end() :]
        else:
            head, start_tag = compile_element("cols").sub(b"", self.head), b"<%bsheetData" % self.prefix
            self.head = head.replace(
                start_tag, b"<%bcols>%b</%bcols>" % (self.prefix, element, self.prefix) + start_tag
            )


def find_row_offsets(xml: bytes, prefix: bytes) -> list[tuple[int, int, int]]:
    """Return the number, start offset and end offset of each row. A row without a number follows the previous one."""
    end, numbers, starts = xml.rfind(b"</%bsheetData>" % prefix), [0], []
    for row in re.compile(rb"""<%brow\b(?:[^>]*?\sr=["'](\d+))?""" % prefix).finditer(xml, 0, end):
        numbers.append(int(row[1] or numbers[-1] + 1))
        starts.append(row.start())
    return list(zip(numbers[1:], starts, [*starts[1:], end], strict=False))


def find_cells(row: bytes) -> dict[int, re.Match[bytes]]:
    """Return the cells of `row` by column index. A cell without a reference follows the previous one."""
    cells, index = {}, -1
    for cell in _CELL.finditer(row):
        reference = get_attribute(cell[0], "r")
        index = get_column_index(reference.rstrip("0123456789")) if reference else index + 1
        cells[index] = cell
    return cells


def _get_column_numbers(column: bytes) -> range:
    return range(int(get_attribute(column, "min") or 0), int(get_attribute(column, "max") or 0) + 1)
