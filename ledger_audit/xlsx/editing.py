"""Edit cells of an xlsx or xlsm workbook, and keep every other byte of its parts."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, time, timedelta
from xml.etree.ElementTree import fromstring
from zipfile import BadZipFile

from ..model.columns import get_column_letter
from ..tables.cell_writes import CellAddress, CellWrite, GridEdit, NotEditableError
from .cell_formats import CellFormat
from .markup import (
    MAX_COLUMN_COUNT,
    MAX_ROW_NUMBER,
    CellRange,
    compile_element,
    find_merged_ranges,
    get_attribute,
    get_rich_text,
    is_true,
    parse_fragment,
    set_attribute,
)
from .package import Package
from .ranges import Growth, extend_filter_name, extend_sheet_ranges, extend_table, get_table_range
from .rows import encode_cell
from .sheets import MAX_CELL_LENGTH
from .worksheet import Worksheet

_DATE = re.compile(r"(19[7-9]|2\d\d)\d-\d\d-\d\d( \d\d:\d\d:\d\d)?")
_CLOCK = re.compile(r"\d\d:\d\d:\d\d")
_NUMBER = re.compile(r"(0|[1-9]\d{0,10})(\.\d{0,3}[1-9])?|(0|[1-9]\d{0,8})\.\d{0,5}[1-9]")  # at most 15 digits


def edit_workbook(data: bytes, edit: GridEdit) -> tuple[bytes, list[CellWrite]]:
    """Return `data` with `edit` applied, and the writes that were made. Raises `NotEditableError`."""
    try:
        editor = _SheetEditor(Package(data), edit)
        writes = editor.select_writes()
        return editor.apply_writes(writes) if writes else data, writes
    except (BadZipFile, LookupError, SyntaxError, ValueError) as error:
        raise NotEditableError("unverified") from error


class _SheetEditor:
    def __init__(self, package: Package, edit: GridEdit) -> None:
        self.package, self.edit = package, edit
        self.sheet_index, self.part = package.find_sheet(str(edit.sheet))
        self.sheet = Worksheet(package.read_part(self.part))
        self.epoch = datetime(1904, 1, 1) if package.has_flag("date1904") else datetime(1899, 12, 30)

    def select_writes(self) -> list[CellWrite]:
        """Return the writes, without optional ones that cannot be made. Raise `NotEditableError` for a required one."""
        sheet, writes = self.sheet, []
        addresses = [write.address for write in self.edit.writes]
        merged = _select_covered(addresses, find_merged_ranges(sheet.tail))
        in_arrays = _select_covered(addresses, sheet.array_ranges)
        protections = compile_element("sheetProtection").findall(sheet.tail)
        is_protected = any(is_true(get_attribute(protection, "sheet")) for protection in protections)
        for write in self.edit.writes:
            is_format_only = write.is_optional and not write.text and write.template is not None
            if write.address in in_arrays or sheet.has_formula(write.address):
                if not write.is_optional:
                    raise NotEditableError("formula")
            elif write.address in merged or (is_protected and self._get_format(write.address).is_locked):
                if not is_format_only:
                    raise NotEditableError("merged" if write.address in merged else "protected")
            elif write.row_number > MAX_ROW_NUMBER or write.column_index >= MAX_COLUMN_COUNT:
                raise NotEditableError("sheet_full")
            elif len(write.text.encode("utf-16-le")) > 2 * MAX_CELL_LENGTH:
                raise NotEditableError("too_long")
            else:
                writes.append(write)
        return writes

    def apply_writes(self, writes: list[CellWrite]) -> bytes:
        """Return the workbook with `writes` applied and its ranges extended to them."""
        edit, sheet, package = self.edit, self.sheet, self.package
        old = CellRange(edit.header_row, 0, edit.last_row, edit.column_count - 1)
        bottom = max([old.bottom, *(write.row_number for write in writes if write.text)])
        right = max([old.right, *(write.column_index for write in writes if write.text)])
        growth = Growth(old, old._replace(bottom=bottom, right=right))
        tables = {name: package.read_part(name) for name in package.find_parts(self.part, "table").values()}
        table_ranges = {name: get_table_range(table) for name, table in tables.items()}
        # A table cannot lose a column, and each of its columns needs a header.
        header_rows = [cells._replace(bottom=cells.top) for cells in table_ranges.values()]
        headers = _select_covered((write.address for write in writes), header_rows)
        writes = [write for write in writes if write.text or write.address not in headers]
        parts = {
            name: extend_table(tables[name], growth, self._get_table_headers(cells, growth, writes))
            for name, cells in table_ranges.items()
            if cells.top == old.top and cells.left <= old.right
        }
        extended = [get_table_range(parts.get(name, table)) for name, table in tables.items()]
        if any(first.overlaps_range(second) for i, first in enumerate(extended) for second in extended[:i]):
            raise NotEditableError("table_column")

        rows = defaultdict[int, dict[int, bytes]](dict)
        for write in writes:
            rows[write.row_number][write.column_index] = self._encode_write(write)
        for number, cells in rows.items():
            sheet.set_cells(number, cells)
        for index in range(old.right + 1, right + 1):
            sheet.widen_column(index)
            sheet.continue_column(index, range(old.top, bottom + 1))
        extend_sheet_ranges(sheet, growth)
        workbook = extend_filter_name(package.read_part(package.workbook_part), self.sheet_index, growth)
        if not package.has_flag("fullCalcOnLoad"):
            workbook = _request_recalculation(workbook)
        return package.replace_parts(parts | {self.part: sheet.serialize(), package.workbook_part: workbook})

    def _get_table_headers(self, table: CellRange, growth: Growth, writes: list[CellWrite]) -> dict[int, str]:
        """Return the new and changed headers of `table`. It also takes in the columns between it and an added one."""
        right = growth.new.right if growth.new.right > growth.old.right else table.right
        written = {write.column_index: write.text for write in writes if write.row_number == table.top}
        headers = {index: text for index, text in written.items() if table.left <= index <= max(right, table.right)}
        between = (index for index in range(table.right + 1, right + 1) if index not in headers)
        return headers | {index: self._read_text((table.top, index)) for index in between}

    def _read_text(self, address: CellAddress) -> str:
        """Return the text at `address`, or "" if the cell holds a number or a formula."""
        cell = parse_fragment(self.sheet.get_cell(address) or b"<c/>")
        if cell.get("t") == "s":
            return get_rich_text(fromstring(self.package.read_shared_strings())[int(cell.findtext("v", ""))])
        return "".join(map(get_rich_text, cell.iterfind("is")))

    def _get_format(self, address: CellAddress) -> CellFormat:
        return self.package.cell_formats.get(self.sheet.get_style_id(address), CellFormat())

    def _find_style_id(self, source: CellAddress, target: CellAddress) -> int:
        """Return the style that `target` copies from `source`. Strikethrough marks a request, so no new row gets it."""
        number, index = source
        while number != target[0] and self._get_format((number, index)).is_struck:
            number = number - 1 if number - 1 > self.edit.header_row else target[0]
        return self.sheet.get_style_id((number, index))

    def _encode_write(self, write: CellWrite) -> bytes:
        source = write.template or write.address
        value: str | float = write.text
        if write.value_type == "number" and _NUMBER.fullmatch(write.text):
            cell_format = self._get_format(source)
            if not (cell_format.has_date or cell_format.has_clock):  # or the number would be read as a time
                value = float(write.text)
        elif write.value_type == "time":
            for address in filter(None, (source, write.address, write.time_sample)):
                if (serial := self._convert_time(write.text, self._get_format(address))) is not None:
                    value, source = serial, address
                    break
        reference = f"{get_column_letter(write.column_index)}{write.row_number}"
        style_id = self._find_style_id(source, write.address)
        return encode_cell(reference, value, style_id, self.sheet.prefix.decode()).encode()

    def _convert_time(self, text: str, cell_format: CellFormat) -> float | None:
        """Return the ISO date, time or both in `text` as a number of days, or None unless `cell_format` shows it."""
        if _DATE.fullmatch(text) and cell_format.has_date:
            moment = datetime.fromisoformat(text)
        elif _CLOCK.fullmatch(text) and cell_format.has_clock and not (cell_format.has_date or cell_format.is_duration):
            moment = datetime.combine(self.epoch, time.fromisoformat(text))
        else:
            return None
        return (moment - self.epoch) / timedelta(days=1)


def _select_covered(addresses: Iterable[CellAddress], ranges: Iterable[CellRange]) -> set[CellAddress]:
    """Return those of `addresses` that are within one of `ranges`."""
    ordered, covered = sorted(addresses), set[CellAddress]()
    for cells in ranges:
        start, stop = bisect_left(ordered, (cells.top, cells.left)), bisect_right(ordered, (cells.bottom, cells.right))
        covered.update(address for address in ordered[start:stop] if cells.contains_cell(*address))
    return covered


def _request_recalculation(workbook: bytes) -> bytes:
    """Reset `calcId`: on opening, Excel recalculates a workbook that an earlier version calculated.

    Saved results stay, since the audit and file previews read them. `fullCalcOnLoad` would mark them as placeholders.
    """

    def reset_version(properties: re.Match[bytes]) -> bytes:
        return set_attribute(properties[0], "calcId", 0) if get_attribute(properties[0], "calcId") else properties[0]

    return compile_element("calcPr").sub(reset_version, workbook)
