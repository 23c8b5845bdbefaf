"""Edit cells of an xlsx or xlsm workbook. This is the only module that imports wolfxl."""

import io
import re
from contextlib import closing
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.etree.ElementTree import fromstring
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from openpyxl.utils import get_column_letter, range_boundaries
from openpyxl.utils.datetime import to_excel

from ..tables.cell_writes import CellAddress, CellWrite, GridEdit, NotEditableError
from .worksheet import SheetXml, contains_cell

_ISO_WALL_CLOCK = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?")
_NUMBER = re.compile(r"(0|[1-9]\d{0,8})(\.\d{0,5}[1-9])?")


def edit_workbook(data: bytes, edit: GridEdit) -> tuple[bytes, list[CellWrite]]:
    """Return `data` with `edit` applied, and the writes that were made. Raises `NotEditableError`.

    wolfxl gets a copy with only the rows concerned, and only those rows and the sheet's tables are taken from its
    output. Every other byte stays, and recording in 100,000 rows takes half the time.
    """
    try:
        import wolfxl
    except ImportError:
        raise NotEditableError("no_editor") from None
    with ZipFile(io.BytesIO(data)) as package, TemporaryDirectory(prefix="ledger-audit-") as directory:
        part_name = _find_sheet_part(package, str(edit.sheet))
        sheet = SheetXml(package.read(part_name))
        addresses = (a for write in edit.writes for a in (write.address, write.template, write.time_sample) if a)
        excerpt = sheet.select_rows({edit.header_row, *(row_number for row_number, _ in addresses)})
        source, output = Path(directory, "source.xlsx"), Path(directory, "output.xlsx")
        source.write_bytes(_replace_parts(package, {part_name: excerpt.serialize()}, compresslevel=0))
        try:
            with closing(wolfxl.load_workbook(source, modify=True)) as workbook:  # keep_vba rewrites other parts
                writes, styles = _write_cells(workbook[str(edit.sheet)], excerpt, edit)
                workbook.save(output)
            with ZipFile(output) as saved:
                edited = SheetXml(saved.read(part_name))
                parts = {name: saved.read(name) for name in package.namelist() if name.startswith("xl/tables/")}
        except NotEditableError, OSError, MemoryError, KeyboardInterrupt:
            raise
        except BaseException as error:  # a Rust panic is not an Exception
            raise NotEditableError("unverified") from error
        if not writes:
            return data, writes
        if not excerpt.is_equal_except(edited, styles.keys()):
            raise NotEditableError("unverified")
        sheet.replace_rows(edited, {write.row_number for write in writes})
        _continue_formats(sheet, edit, styles)
        return _replace_parts(package, parts | {part_name: sheet.serialize()}, compresslevel=3), writes


def _find_sheet_part(package: ZipFile, sheet_name: str) -> str:
    book, relations = (fromstring(package.read(f"xl/{name}")) for name in ("workbook.xml", "_rels/workbook.xml.rels"))
    element = next(element for element in book.iterfind(".//{*}sheet") if element.get("name") == sheet_name)
    relation_id = next(value for key, value in element.items() if key.endswith("}id"))
    target = next(relation.attrib["Target"] for relation in relations if relation.get("Id") == relation_id)
    return "xl/" + target.lstrip("/").removeprefix("xl/")


def _replace_parts(package: ZipFile, parts: dict[str, bytes], compresslevel: int) -> bytes:
    content = io.BytesIO()
    with ZipFile(content, "w") as output:
        for member in package.infolist():
            part = parts[member.filename] if member.filename in parts else package.read(member)
            output.writestr(ZipInfo(member.filename, member.date_time), part, ZIP_DEFLATED, compresslevel)
    return content.getvalue()


def _write_cells(sheet: Any, xml: SheetXml, edit: GridEdit) -> tuple[list[CellWrite], dict[CellAddress, int]]:
    """Queue the writes in `sheet`, whose content is `xml`. Return those that were made, and each cell's style index."""
    from wolfxl.styles.numbers import is_date_format

    def get_cell(address: CellAddress) -> Any:
        return sheet.cell(address[0], address[1] + 1)

    def is_date_cell(address: CellAddress | None) -> bool:
        return address is not None and is_date_format(get_cell(address).number_format or "")

    merged_ranges = list(map(str, sheet.merged_cells.ranges))
    writes, styles = [], {}
    for write in edit.writes:
        cell, format_source = get_cell(write.address), write.template or write.address
        if any(contains_cell(cells, write.address) for cells in merged_ranges):
            raise NotEditableError("merged")
        if sheet.protection.sheet and cell.protection.locked:
            raise NotEditableError("protected")
        if xml.has_formula(write.address):
            if write.is_optional:
                continue
            raise NotEditableError("formula")

        value: str | float | None = write.text or None
        if write.value_type == "number" and _NUMBER.fullmatch(write.text):
            value = float(write.text)
        elif write.value_type == "time" and _ISO_WALL_CLOCK.fullmatch(write.text):
            date_cell = next(filter(is_date_cell, (format_source, write.time_sample)), None)
            if date_cell:
                value = to_excel(datetime.fromisoformat(write.text), sheet.parent.epoch)  # type: ignore[no-untyped-call]
                format_source = date_cell
        cell.value = value
        if isinstance(value, str):
            cell.data_type = "s"  # or text that starts with = becomes a formula
        writes.append(write)
        styles[write.address] = xml.get_style(format_source)
    _extend_tables(sheet, edit)
    return writes, styles


def _extend_tables(sheet: Any, edit: GridEdit) -> None:
    from wolfxl.worksheet.table import TableColumn

    last_row = max(write.row_number for write in edit.writes)
    headers = {write.column_index + 1: write.text for write in edit.writes if write.row_number == edit.header_row}
    for table in sheet.tables.values():
        bounds: tuple[Any, ...] = range_boundaries(table.ref)
        left, top, right, bottom = bounds
        if top != edit.header_row:
            continue
        if table.totalsRowCount and last_row >= bottom:
            raise NotEditableError("totals_row")
        for number in range(left, right + 1):
            if headers.get(number) == "":  # a table cannot lose a column, and needs its header
                sheet.cell(top, number).value = table.tableColumns[number - left].name
        while headers.get(right + 1):
            right += 1
            identifier = max(column.id for column in table.tableColumns) + 1
            table.tableColumns.append(TableColumn(id=identifier, name=headers[right]))
        if bottom >= edit.last_row:
            bottom = max(bottom, last_row)
        table.ref = f"{get_column_letter(left)}{top}:{get_column_letter(right)}{bottom}"


def _continue_formats(sheet: SheetXml, edit: GridEdit, styles: dict[CellAddress, int]) -> None:
    for address, style in styles.items():
        sheet.set_style(address, style)
    last_row, last_column = map(max, zip(*styles, strict=True))
    sheet.extend_used_range((last_row, last_column))
    sheet.extend_ranges(edit.last_row, max(edit.last_row, last_row))
    for column_index in range(edit.column_count, last_column + 1):
        sheet.widen_column(column_index)
        sheet.continue_column(column_index, range(edit.header_row, max(edit.last_row, last_row) + 1))
        sheet.extend_filter(column_index, column_index + 1)
