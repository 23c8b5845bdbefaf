"""What calamine does not expose: a sheet's extent before loading, unsaved formulas, formats, merges and comments."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar
from xml.etree.ElementTree import iterparse
from zipfile import ZipFile

from ..errors import LedgerError
from ..xlsx.scanning import SheetScanner
from ..xlsx.sheets import Comment
from .grid import CellRange

MAX_UNPACKED_BYTES = 4_000_000_000
MAX_COMPRESSION_RATIO = 200  # real sheets compress about 10 to 1
MIN_LARGE_FILE_BYTES = 4_000_000  # a smaller xlsx has its extent checked before calamine allocates it
_UNCHECKED_BYTES = 100_000_000
_UNCHECKED_CELLS = 30_000_000  # a sheet loads as a rectangle; a larger one must be mostly filled

# A number format that turns a number into an ID: 000 or "R-"0, but not 0.00, #,##0 or 0"회".
_ID_TOKEN = r'"([^"]*)"|\\(.)|_.|([-0])'
_ID_FORMAT = re.compile(rf'(?=["\\].*0|.*00)(?:{_ID_TOKEN})+')
_CLOCK_FORMAT = re.compile(r"(?i).*h.*m.*")
_STRUCK_ODS_STYLE = re.compile(
    rb'(?s)<style:style style:name="([^"]+)"(?:(?!<style:style).)*?text-line-through-style="(?!none)'
)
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
        self.struck_cells: set[tuple[int, int]] = set()
        self.comments: dict[tuple[int, int], Comment] = {}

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
            self.comments = {position: Comment(note.text) for position, note in self.sheet.cell_note_map.items()}
            styles = {style.xf_index for style in self.book.xf_list if self.book.font_list[style.font_index].struck_out}
            self.struck_cells = {
                (row, column)
                for row in range(self.sheet.nrows if styles else 0)
                for column, cell in enumerate(self.sheet.row(row))
                if cell.xf_index in styles and cell.value != ""
            }

    def has_formats(self) -> bool:
        return hasattr(self, "sheet")

    def get_number_formats(self, column: int, pattern: re.Pattern[str]) -> dict[int, str]:
        if not self.has_formats():
            return {}
        codes = [self.book.format_map[style.format_key].format_str or "" for style in self.book.xf_list]
        formats = {row: codes[self.sheet.cell_xf_index(row, column)] for row in range(self.sheet.nrows)}
        return {row: code for row, code in formats.items() if pattern.fullmatch(code)}


class _XlsxMetadata(SheetMetadata):
    kind, has_merged_ranges = "xlsx", True

    def __init__(self, data: bytes, sheet: str) -> None:
        super().__init__(data, sheet)
        self.scanner = scanner = SheetScanner(data, sheet)
        self.byte_count, self.is_1904 = len(scanner.xml), scanner.package.has_flag("date1904")
        if len(data) < MIN_LARGE_FILE_BYTES:
            self.check_extent(*scanner.measure_distant_cells())  # any nearer cell is within _UNCHECKED_CELLS
        self.unsaved_formulas = list(scanner.find_unsaved_formulas())
        self.merged_ranges = scanner.find_merged_ranges()
        self.struck_cells, self.comments = set(scanner.find_struck_cells()), scanner.read_comments()

    def has_formats(self) -> bool:
        return self.scanner.has_readable_formats()

    def get_number_formats(self, column: int, pattern: re.Pattern[str]) -> dict[int, str]:
        return self.scanner.find_number_formats(column, pattern)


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
        for row, column, cell in self._iterate_cells(b"<office:annotation"):
            if paragraphs := cell.findall("{*}annotation/{*}p"):
                self.comments[row, column] = Comment("\n".join("".join(line.itertext()) for line in paragraphs))
        styles = set(map(bytes.decode, _STRUCK_ODS_STYLE.findall(self.xml[: self.xml.find(b"<office:body")])))
        for row, column, cell in self._iterate_cells(b"line-through-style") if styles else ():
            if len(cell) and cell.get(f"{_TABLE}style-name") in styles:
                self.struck_cells.add((row, column))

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
