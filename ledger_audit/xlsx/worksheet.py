"""What wolfxl cannot do to a worksheet part: compare two versions, copy formats and extend ranges.

Its style copy turns theme colors black, and it drops edits to column widths and validation ranges.
"""

import re
from collections.abc import Collection, Iterable
from copy import copy

from openpyxl.utils import column_index_from_string, get_column_letter, range_boundaries

from ..tables.cell_writes import CellAddress, NotEditableError

_SPANS = re.compile(rb' spans="[\d: ]*"')
_CELL = re.compile(rb"(?s)<(?:\w+:)?c\b[^>]*?\br=\"([A-Z]+)\d+\"[^>]*?(?:/>|>.*?</(?:\w+:)?c>)")
_STYLE = re.compile(rb' s(?:tyle)?="(\d+)"')
_COLUMN = re.compile(rb'<col\b(?=[^>]*\bmin="(\d+)")(?=[^>]*\bmax="(\d+)")[^>]*/>')
_RANGES = re.compile(rb'(<(?:\w+:)?(?:dataValidation|conditionalFormatting|autoFilter)\b[^>]*?ref=")([^"]+)')
_NEW_COLUMN_WIDTH = 20  # a date and time; a narrower column shows ####


def contains_cell(cell_range: str, address: CellAddress) -> bool:
    """Return whether a range such as A1:F1 includes `address`."""
    left, top, right, bottom = (bound or 0 for bound in range_boundaries(cell_range))
    return top <= address[0] <= bottom and left <= address[1] + 1 <= right


class SheetXml:
    """A worksheet part split into `head`, `rows` by number, and `tail`."""

    def __init__(self, xml: bytes) -> None:
        prefix = match[1] if (match := re.search(rb"<(\w+:|)sheetData>", xml)) else b""
        starts = {int(row[1]): row.start() for row in re.finditer(rb'<%brow\b[^>]*?\br="(\d+)"' % prefix, xml)}
        if not starts:
            raise NotEditableError("unverified")
        offsets = [*starts.values(), xml.rindex(b"</%bsheetData>" % prefix)]
        self.head, self.tail = xml[: offsets[0]], xml[offsets[-1] :]
        self.rows = {number: xml[offsets[i] : offsets[i + 1]] for i, number in enumerate(starts)}
        arrays = re.findall(rb'<%bf\b(?=[^>]*t="array")[^>]*\bref="([\w:]+)"' % prefix, xml)
        self.array_ranges = [cells.decode() for cells in arrays]

    def select_rows(self, row_numbers: Collection[int]) -> SheetXml:
        excerpt = copy(self)
        excerpt.rows = {number: self.rows[number] for number in sorted(row_numbers) if number in self.rows}
        return excerpt

    def replace_rows(self, other: SheetXml, row_numbers: Collection[int]) -> None:
        """Take these rows from `other`, without `spans`, an optional hint that wolfxl computes wrongly."""
        rows = {number: _SPANS.sub(b"", other.rows[number], count=1) for number in row_numbers if number in other.rows}
        self.rows = dict(sorted((self.rows | rows).items()))

    def serialize(self) -> bytes:
        return b"".join([self.head, *self.rows.values(), self.tail])

    def get_cells(self, row_number: int) -> dict[int, bytes]:
        """Return the XML of each cell in a row, by column index."""
        matches = _CELL.finditer(self.rows.get(row_number, b""))
        return {column_index_from_string(match[1].decode()) - 1: match[0] for match in matches}

    def get_cell(self, address: CellAddress) -> bytes:
        return self.get_cells(address[0]).get(address[1], b"")

    def is_equal_except(self, other: SheetXml, addresses: Collection[CellAddress]) -> bool:
        """Return whether `other` differs only in the cells at `addresses` and in the used range."""

        def normalize_head(sheet: SheetXml) -> bytes:
            return re.sub(rb"^\xef\xbb\xbf|<(\w+:)?dimension\b[^>]*>", b"", sheet.head)

        def get_remainder(sheet: SheetXml, number: int) -> tuple[object, ...]:
            cells = {index: xml for index, xml in sheet.get_cells(number).items() if (number, index) not in addresses}
            start_tag = sheet.rows.get(number, b'r="%d"' % number).partition(b">")[0]
            return cells, set(re.findall(rb'[\w:]+="[^"]*"', _SPANS.sub(b"", start_tag)))

        changed = (n for n in self.rows.keys() | other.rows.keys() if self.rows.get(n) != other.rows.get(n))
        is_frame_equal = (normalize_head(self), self.tail) == (normalize_head(other), other.tail)
        return is_frame_equal and all(get_remainder(self, n) == get_remainder(other, n) for n in changed)

    def has_formula(self, address: CellAddress) -> bool:
        is_in_array = any(contains_cell(cells, address) for cells in self.array_ranges)
        return is_in_array or bool(re.search(rb"<(\w+:)?f\b", self.get_cell(address)))

    def get_style(self, address: CellAddress) -> int:
        """Return the index of the format that applies at `address`: its cell's, else its row's or its column's."""
        tags = [self.get_cell(address)]
        if not tags[0]:
            columns = (c[0] for c in _COLUMN.finditer(self.head) if int(c[1]) <= address[1] + 1 <= int(c[2]))
            tags = [self.rows.get(address[0], b""), *columns]
        return next((int(style[1]) for tag in tags if (style := _STYLE.search(tag.partition(b">")[0]))), 0)

    def set_style(self, address: CellAddress, style: int) -> None:
        if (cell := self.get_cell(address)) and style != self.get_style(address):
            start_tag = cell.partition(b">")[0]
            styled = re.sub(rb' r="\w+"', rb'\g<0> s="%d"' % style, _STYLE.sub(b"", start_tag))
            self.rows[address[0]] = self.rows[address[0]].replace(start_tag, styled, 1)

    def continue_column(self, column_index: int, row_numbers: Iterable[int]) -> None:
        """Give each row that ends just before `column_index` an empty cell there, formatted like its last one."""
        previous, letters = (get_column_letter(number).encode() for number in (column_index, column_index + 1))
        for number in row_numbers:
            row = self.rows.get(number, b"")
            start_tag = row[row.rfind(b"<c ") :].partition(b">")[0]
            if b' r="%b%d"' % (previous, number) in start_tag and (style := _STYLE.search(start_tag)):
                self.rows[number] = row.replace(b"</row>", b'<c r="%b%d"%b/></row>' % (letters, number, style[0]))

    def extend_used_range(self, address: CellAddress) -> None:
        def extend_range(match: re.Match[bytes]) -> bytes:
            column_number = max(column_index_from_string(match[2].decode()), address[1] + 1)
            return match[1] + f"{get_column_letter(column_number)}{max(int(match[3]), address[0])}".encode()

        self.head = re.sub(rb'(dimension ref="\w+:)([A-Z]+)(\d+)', extend_range, self.head)

    def extend_ranges(self, last_row: int, new_last_row: int) -> None:
        """Extend the dropdowns, conditional formats and filter that end at `last_row`."""
        pattern, replacement = rb"(:[A-Z]+)%d\b" % last_row, rb"\g<1>%d" % new_last_row
        self.tail = _RANGES.sub(lambda match: match[1] + re.sub(pattern, replacement, match[2]), self.tail)

    def extend_filter(self, column_count: int, new_column_count: int) -> None:
        """Make the filter cover added columns, so that sorting keeps their cells with their rows."""
        old, new = (get_column_letter(count).encode() for count in (column_count, new_column_count))
        self.tail = re.sub(rb'(autoFilter\b[^>]*?ref="\w+:)%b(?=\d)' % old, rb"\g<1>" + new, self.tail)

    def widen_column(self, column_index: int) -> None:
        number = column_index + 1
        element = b'<col min="%d" max="%d" width="%d" customWidth="1"/>' % (number, number, _NEW_COLUMN_WIDTH)

        def resize_range(column: re.Match[bytes], first: int, last: int) -> bytes:
            attributes = re.sub(rb' (min|max)="\d+"', b"", column[0]).removeprefix(b"<col")
            return b'<col min="%d" max="%d"%b' % (first, last, attributes) if first <= last else b""

        columns = list(_COLUMN.finditer(self.head))
        before = b"".join(resize_range(c, int(c[1]), min(int(c[2]), number - 1)) for c in columns)
        after = b"".join(resize_range(c, max(int(c[1]), number + 1), int(c[2])) for c in columns)
        if columns:
            self.head = self.head[: columns[0].start()] + before + element + after + self.head[columns[-1].end() :]
        elif b"<cols" not in self.head:
            self.head = self.head.replace(b"<sheetData>", b"<cols>" + element + b"</cols><sheetData>")
