"""The empty workbook: dropdowns, validation, a hint on each header and a sheet of instructions."""

import io
from typing import Any

from openpyxl import Workbook
from openpyxl.comments import Comment
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.worksheet import Worksheet
from rich.cells import cell_len

from ...i18n.translator import Translator
from ...model.columns import COLUMNS, MAIN, Column, get_column_letter
from ...model.enums import Applied, Verdict, get_slug

_LAST_ROW = 1_048_576
_WIDTHS = {"id": 16, "time": 21, "word": 16, "text": 16}


def build_template(translate: Translator, samples: list[list[object]], with_samples: bool) -> bytes:
    """Return the workbook. `samples` appear in the instructions, and in the ledger if `with_samples`."""
    book = Workbook()
    sheet = book.worksheets[0]
    sheet.title = translate("sheet.ledger")
    _write_table(sheet, translate, list(COLUMNS.values()), 1, samples if with_samples else [])
    for index, column in enumerate(COLUMNS.values()):
        name = get_column_letter(index)
        sheet[f"{name}1"].comment = Comment(translate(f"column.{column.name}"), "ledger-audit", height=110, width=320)
        _apply_format(sheet.column_dimensions[name], column)
        if validation := _build_validation(translate, column):
            validation.add(f"{name}2:{name}{_LAST_ROW}")
            sheet.add_data_validation(validation)
    sheet.freeze_panes = "C2"
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(COLUMNS) - 1)}1"
    _write_guide(book.create_sheet(translate("sheet.guide")), translate, samples)
    output = io.BytesIO()
    book.save(output)
    return output.getvalue()


def _apply_format(cells: Any, column: Column) -> None:
    # As text, a deadline typed as a bare date stays one, and so means the end of that day.
    if column.kind in ("id", "text") or column.name == "deadline":
        cells.number_format = "@"
    elif column.kind == "time":
        cells.number_format = "yyyy-mm-dd hh:mm:ss"
    if column.kind in ("time", "count", "seconds"):
        cells.alignment = Alignment(horizontal="center")


def _write_table(
    sheet: Worksheet, translate: Translator, columns: list[Column], header_row: int, rows: list[list[Any]]
) -> None:
    for index, column in enumerate(columns):
        header = sheet.cell(header_row, index + 1, column.get_header(translate.code))
        _apply_format(header, column)
        header.font = Font(name="Calibri", size=11, bold=True, color="FFFFFF")
        header.fill = PatternFill("solid", fgColor="1F2937" if column in MAIN else "6B7280")
        width = max(_WIDTHS.get(column.kind, 0), cell_len(column.get_header(translate.code)) + 5)
        sheet.column_dimensions[get_column_letter(index)].width = width
    for number, row in enumerate(rows, header_row + 1):
        for index, (column, value) in enumerate(zip(columns, row, strict=False), 1):
            _apply_format(sheet.cell(number, index, value), column)


def _build_validation(translate: Translator, column: Column) -> DataValidation | None:
    choices = {
        "error": translate("sample.errors").split(","),
        "applied": [translate(f"applied.{get_slug(applied)}") for applied in reversed(Applied)],
        "state": [translate(f"verdict.{get_slug(verdict)}") for verdict in Verdict if verdict != Verdict.SUPERSEDED],
        "manual": translate("sample.manual").split(","),
    }
    if column.name in choices:
        validation = DataValidation("list", f'"{",".join(choices[column.name])}"')
    elif column.kind == "count" or column.name in ("base_wait_s", "next_wait_s"):
        minimum = str(int(column.name == "max_attempts"))
        number_type: Any = "whole" if column.kind == "count" else "decimal"
        validation = DataValidation(number_type, minimum, operator="greaterThanOrEqual")
    else:
        return None
    validation.allow_blank = True
    validation.showErrorMessage = column.name != "error"  # an error cell may contain any message
    validation.errorTitle = column.get_header(translate.code)
    validation.error = translate(f"column.{column.name}")[:255]
    return validation


def _write_guide(sheet: Worksheet, translate: Translator, samples: list[list[object]]) -> None:
    def write_line(row: int, text: str, first_column: str = "A", size: int = 11, bold: bool = False) -> None:
        sheet.merge_cells(f"{first_column}{row}:J{row}")
        cell = sheet[f"{first_column}{row}"]
        cell.value, cell.font = text, Font(name="Calibri", size=size, bold=bold)
        cell.alignment = Alignment(wrap_text=True, vertical="center")
        sheet.row_dimensions[row].height = (size + 7) * (1 + cell_len(text) // 150)

    write_line(1, translate("guide.title"), size=15, bold=True)
    steps = translate("guide.steps").split("\n")
    for row, step in enumerate(steps, 2):
        write_line(row, step)
    row_number = len(steps) + 3
    write_line(row_number, translate("guide.samples"), size=12, bold=True)
    _write_table(sheet, translate, list(MAIN), row_number + 1, samples)
    row_number += len(samples) + 3
    write_line(row_number, translate("guide.columns"), size=12, bold=True)
    for row, column in enumerate(COLUMNS.values(), row_number + 1):
        name = sheet.cell(row, 1, column.get_header(translate.code))
        name.font, name.alignment = Font(name="Calibri", size=11, bold=True), Alignment(vertical="center")
        write_line(row, translate(f"column.{column.name}"), first_column="B")
    sheet.sheet_view.showGridLines = False
