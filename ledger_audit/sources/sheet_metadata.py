"""What calamine does not expose: a sheet's extent before loading, unsaved formulas, number formats and merges."""

import html
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any, ClassVar
from xml.etree.ElementTree import fromstring, iterparse
from zipfile import ZipFile

from ..errors import LedgerError
from ..model.columns import get_column_letter
from ..tables.strings import contains_pattern
from .grid import CellRange

MAX_UNPACKED_BYTES = 4_000_000_000
MAX_COMPRESSION_RATIO = 200  # real sheets compress about 10 to 1
MIN_LARGE_FILE_BYTES = 4_000_000  # a smaller xlsx has its extent checked before calamine allocates it
_UNCHECKED_BYTES = 100_000_000
_UNCHECKED_CELLS = 30_000_000  # a sheet loads as a rectangle; a larger one must be mostly filled

# Past column Z or row 1,099,999. Any nearer cell is within _UNCHECKED_CELLS.
_DISTANT_CELL = r'c r="[A-Z](?:[A-Z]+\d+|(?:1[1-9]|[2-9]\d|\d{3,})\d{5})"[^>/]*>'
# A number format that turns a number into an ID: 000 or "R-"0, but not 0.00, #,##0 or 0"회".
_ID_TOKEN = r'"([^"]*)"|\\(.)|_.|([-0])'
_ID_FORMAT = re.compile(rf'(?=["\\].*0|.*00)(?:{_ID_TOKEN})+')
_CLOCK_FORMAT = re.compile(r"(?i).*h.*m.*")
_TABLE, _OFFICE = (f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "office"))


def inspect_workbook(data: bytes) -> type[SheetMetadata]:
    """Return the metadata class for the workbook `data`. Raise `LedgerError` if it decompresses past the limit."""
    if not data.startswith(b"PK"):
        return _XlsMetadata
    sizes = {member.filename: member.file_size for member in ZipFile(io.BytesIO(data)).infolist()}
    limit = min(MAX_UNPACKED_BYTES, max(_UNCHECKED_BYTES, MAX_COMPRESSION_RATIO * len(data)))
    if (size := sum(sizes.values())) > limit:
        raise LedgerError("unpacks_too_large", megabytes=size // 10**6, allowed=limit // 10**6)
    return _OdsMetadata if "content.xml" in sizes else _XlsbMetadata if "xl/workbook.bin" in sizes else _XlsxMetadata


class SheetMetadata:
    """The metadata of one sheet. Rows and columns are zero-based."""

    kind: ClassVar[str]
    has_merged_ranges: ClassVar[bool] = False  # otherwise calamine supplies them
    is_1904 = False

    def __init__(self, data: bytes, sheet: str) -> None:
        self.byte_count = len(data)  # of the sheet, decompressed
        self.merged_ranges: list[CellRange] = []
        self.unsaved_formulas: list[tuple[int, int, str]] = []  # the row, column and text of each with no result

    def check_extent(self, row_count: int, column_count: int) -> None:
        """Raise `LedgerError` if the sheet's range is far larger than its content."""
        if row_count * column_count > max(_UNCHECKED_CELLS, self.byte_count // 4):
            raise LedgerError("stray_cell", rows=row_count, columns=column_count)

    def has_formats(self) -> bool:
        """Return whether the number formats can be read."""
        return False

    def get_number_formats(self, column: int, pattern: re.Pattern[str]) -> dict[int, str]:
        """Return, by row, the number formats in `column` that match `pattern`."""
        return {}

    def find_rows_with_clock(self, column: int) -> set[int]:
        """Return the rows whose cell in `column` displays hours and minutes."""
        return set(self.get_number_formats(column, _CLOCK_FORMAT))

    def format_ids(self, column: int, values: list[Any]) -> Iterator[tuple[int, str]]:
        """Yield the row and displayed text of each integer with an ID format, such as 8 displayed as R-008."""
        for row, code in self.get_number_formats(column, _ID_FORMAT).items():
            value: Any = values[row] if row < len(values) else None
            if type(value) in (int, float) and value >= 0 and value % 1 == 0:
                tokens = re.findall(_ID_TOKEN, code)
                zero_count = sum(mark == "0" for *_, mark in tokens)
                digits = f"{value:0{zero_count}.0f}"
                split = len(digits) - zero_count + 1  # the first zero takes all surplus digits
                groups = iter([digits[:split], *digits[split:]])
                yield row, "".join(next(groups) if token[2] == "0" else "".join(token) for token in tokens)


class _XlsbMetadata(SheetMetadata):
    """No library reads this format's number formats or date system."""

    kind = "xlsb"

    def __init__(self, data: bytes, sheet: str) -> None:
        super().__init__(data, sheet)
        archive = ZipFile(io.BytesIO(data))
        flags = re.search(rb"(?s)\x99\x01.(.)", archive.read("xl/workbook.bin"))  # the record BrtWbProp
        self.is_1904 = bool(flags and flags[1][0] & 1)
        self.byte_count = sum(member.file_size for member in archive.infolist())


class _XlsMetadata(SheetMetadata):
    """Reads formats with xlrd. An xls sheet has at most 65,536 rows."""

    kind = "xls"

    def __init__(self, data: bytes, sheet: str) -> None:
        super().__init__(data, sheet)
        with suppress(Exception):  # calamine reads some files that xlrd rejects
            import xlrd

            self.book = xlrd.open_workbook(
                file_contents=data, formatting_info=True, on_demand=True, logfile=io.StringIO()
            )
            self.sheet = self.book.sheet_by_name(sheet)
            self.is_1904 = bool(self.book.datemode)

    def has_formats(self) -> bool:
        return hasattr(self, "sheet")

    def get_number_formats(self, column: int, pattern: re.Pattern[str]) -> dict[int, str]:
        if not self.has_formats():
            return {}
        codes = [self.book.format_map[style.format_key].format_str or "" for style in self.book.xf_list]
        formats = {row: codes[self.sheet.cell_xf_index(row, column)] for row in range(self.sheet.nrows)}
        return {row: code for row, code in formats.items() if pattern.fullmatch(code)}


class _XlsxMetadata(SheetMetadata):
    """Scans the sheet's XML. A second pass with openpyxl takes 12 times as long as calamine, and wolfxl 1.5 times."""

    kind, has_merged_ranges = "xlsx", True

    def __init__(self, data: bytes, sheet: str) -> None:
        super().__init__(data, sheet)
        archive = ZipFile(io.BytesIO(data))
        book, relations = (fromstring(archive.read(f"xl/{n}")) for n in ("workbook.xml", "_rels/workbook.xml.rels"))
        element = next(element for element in book.iterfind(".//{*}sheet") if element.get("name") == sheet)
        relation_id = next(value for key, value in element.items() if key.endswith("}id"))
        target = next(relation.attrib["Target"] for relation in relations if relation.get("Id") == relation_id)
        self.archive, self.xml = archive, archive.read("xl/" + target.lstrip("/").removeprefix("xl/"))
        flags = {key for element in book for key, value in element.items() if value in ("1", "true")}
        self.byte_count, self.is_1904 = len(self.xml), "date1904" in flags
        if len(data) < MIN_LARGE_FILE_BYTES and contains_pattern(self.xml, _DISTANT_CELL):
            cells = re.findall(rb'c r="([A-Z]{1,3})(\d+)"[^>/]*>', self.xml)
            column_count = max(map(_get_column_number, {letters for letters, _ in cells}), default=0)
            self.check_extent(max((int(row) for _, row in cells), default=0), column_count)
        # Libraries that cannot calculate set fullCalcOnLoad, and save 0 as the result of every formula.
        self.unsaved_formulas = list(self._find_unsaved_formulas("fullCalcOnLoad" in flags))
        trailer = self.xml[max(0, self.xml.rfind(b"sheetData>")) :]
        for first, last in re.findall(rb"""mergeCell\s+ref=["']([A-Z]+\d+):([A-Z]+\d+)""", trailer):
            self.merged_ranges.append((_parse_address(first), _parse_address(last)))

    def has_formats(self) -> bool:
        # The scan needs each cell's address before its style, which is how spreadsheets and libraries write them.
        return not contains_pattern(self.xml, r'[<:]c(?: t="\w+")? s="[1-9]')

    def _find_unsaved_formulas(self, is_uncalculated: bool) -> Iterator[tuple[int, int, str]]:
        # The element's literal name, with the document's namespace prefix, lets `re` skip to each formula.
        tag = b"".join(re.findall(rb"<(\w+:)worksheet", self.xml[:10_000])) + b"f"
        result = rb"<[\w:]+\s*/>|<[\w:]+></[\w:]+>" + rb"|<[\w:]+>0</[\w:]+>" * is_uncalculated
        pattern = rb"<%b(?:\s[^>]*)?(?:/>|>([^<]*)</%b>)\s*(?:%b)?\s*</[\w:]*c>" % (tag, tag, result)
        for match in re.finditer(pattern, self.xml) if contains_pattern(self.xml, pattern.decode()) else ():
            cell = self.xml[self.xml.rfind(b"<", 0, match.start()) : match.start()]
            if b' t="' not in cell or b' t="n"' in cell:  # an empty result is valid in a cell of type text
                address = cell.partition(b' r="')[2].partition(b'"')[0]
                yield *_parse_address(address), "=" + html.unescape((match[1] or b"").decode())

    def get_number_formats(self, column: int, pattern: re.Pattern[str]) -> dict[int, str]:
        if "xl/styles.xml" not in self.archive.namelist():
            return {}
        styles = fromstring(self.archive.read("xl/styles.xml"))
        codes = {e.get("numFmtId"): e.get("formatCode", "") for e in styles.iterfind("{*}numFmts/*")}
        codes = {key: code for key, code in ({"22": "m/d/yy h:mm"} | codes).items() if pattern.fullmatch(code)}
        formats = {b"%d" % i: codes.get(e.get("numFmtId")) for i, e in enumerate(styles.iterfind("{*}cellXfs/*"))}
        if not (indices := b"|".join(index for index, code in formats.items() if code)):
            return {}
        cells = re.findall(rb' r="%b(\d+)"[^>]*? s="(%b)"' % (get_column_letter(column).encode(), indices), self.xml)
        return {int(row) - 1: formats[index] or "" for row, index in cells}


def _parse_address(address: bytes) -> tuple[int, int]:
    letters = address.rstrip(b"0123456789")
    return int(address[len(letters) :]) - 1, _get_column_number(letters) - 1


@cache
def _get_column_number(letters: bytes) -> int:
    return 26 * _get_column_number(letters[:-1]) + letters[-1] - ord("A") + 1 if letters else 0


class _OdsMetadata(SheetMetadata):
    """An ods cell stores its displayed text beside its value."""

    kind, has_merged_ranges = "ods", True

    def __init__(self, data: bytes, sheet: str) -> None:
        super().__init__(data, sheet)
        self.xml, self.sheet = ZipFile(io.BytesIO(data)).read("content.xml"), sheet
        self.byte_count = len(self.xml)
        for row, column, cell in self._iterate_cells(b"-spanned"):
            height, width = (int(cell.get(f"{_TABLE}number-{axis}-spanned", 1)) for axis in ("rows", "columns"))
            if height * width > 1:
                self.merged_ranges.append(((row, column), (row + height - 1, column + width - 1)))
        for row, column, cell in self._iterate_cells(b"table:formula"):
            if (formula := cell.get(f"{_TABLE}formula")) and not cell.get(f"{_OFFICE}value-type") and not len(cell):
                self.unsaved_formulas.append((row, column, formula.removeprefix("of:")))

    def has_formats(self) -> bool:
        return True

    def find_rows_with_clock(self, column: int) -> set[int]:
        cells = self._iterate_cells(b"date-value")
        return {row for row, index, cell in cells if index == column and ":" in "".join(cell.itertext())}

    def format_ids(self, column: int, values: list[Any]) -> Iterator[tuple[int, str]]:
        for row, index, cell in self._iterate_cells(b"office:value="):
            text = cell.findtext("{*}p", "").strip()
            if index == column and cell.get(f"{_OFFICE}value", "").isdigit() and re.fullmatch(r"[^.,]*\d", text):
                yield row, text

    def _iterate_cells(self, marker: bytes) -> Iterator[tuple[int, int, Any]]:
        """Yield the row, column and element of each cell, if `marker` occurs in the document."""
        is_in_sheet, row = False, 0
        for event, element in iterparse(io.BytesIO(self.xml), ("start", "end")) if marker in self.xml else ():
            if element.tag == f"{_TABLE}table":
                is_in_sheet = event == "start" and element.get(f"{_TABLE}name") == self.sheet
            elif element.tag == f"{_TABLE}table-row" and event == "end":
                column = 0
                for cell in element if is_in_sheet else ():
                    yield row, column, cell
                    column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
                row += is_in_sheet * int(element.get(f"{_TABLE}number-rows-repeated", 1))
                element.clear()
