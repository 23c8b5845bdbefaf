"""Strikethrough and comments are read from a sheet, and survive in the report."""

from pathlib import Path

import pytest
from ledgers import audit, make_grid, make_request
from openpyxl import Workbook
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.comments import Comment
from openpyxl.styles import Font
from workbook_parts import convert_in_libreoffice, read_parts, serialize_workbook, write_parts

from ledger_audit.config.policy import Policy
from ledger_audit.sources.workbook import read_workbook
from ledger_audit.tables.matcher import HeaderMatcher


@pytest.fixture
def sheet():
    """The header is in row 2, so B3 is the key of row 0."""
    sheet = Workbook().active
    for cells in [["Failures"], *make_grid(*map(make_request, range(1, 6)))]:
        sheet.append([cell if cell != "" else None for cell in cells])
    return sheet


def read_annotations(data):
    [table] = read_workbook(data, HeaderMatcher(Policy()), None)
    return table.struck_cells, table.comments


def make_rich_text(*is_struck):
    return CellRichText([TextBlock(InlineFont(strike=flag, b=bool(i)), f"K{i}") for i, flag in enumerate(is_struck)])


def test_a_plain_sheet_has_none(sheet):
    sheet["B3"].font = Font(strike=False)
    assert read_annotations(serialize_workbook(sheet.parent)) == (set(), {})


def test_struck_fonts_rows_and_runs(sheet):
    sheet["B2"].font = sheet["B3"].font = sheet["Z3"].font = sheet.row_dimensions[4].font = Font(strike=True)
    sheet["B5"], sheet["B6"] = make_rich_text(True, True), make_rich_text(True, False)
    row = {(1, cell.column - 1) for cell in sheet[4] if cell.value is not None}
    assert read_annotations(serialize_workbook(sheet.parent))[0] == {(0, 1), *row, (2, 1)}


def test_notes_below_the_header(sheet):
    for address, text in {"B2": "a hint", "B3": "입금 확인", "Z4": "on hold", "B5": " ", "B99": "no row"}.items():
        sheet[address].comment = Comment(text, "Author")
    assert read_annotations(serialize_workbook(sheet.parent))[1] == {(0, 1): "입금 확인", (1, 9): "on hold"}


def test_a_merged_cell_marks_each_of_its_rows(sheet):
    sheet["B3"].font, sheet["B3"].comment = Font(strike=True), Comment("paid", "Finance")
    sheet.merge_cells("B3:B4")
    assert read_annotations(serialize_workbook(sheet.parent)) == ({(0, 1), (1, 1)}, {(0, 1): "paid", (1, 1): "paid"})


def test_a_thread_replaces_its_placeholder_note(sheet):
    sheet["B3"].comment = Comment("[Threaded comment] Your version of Excel allows you to read this", "tc={1}")
    parts, name = read_parts(serialize_workbook(sheet.parent)), "xl/worksheets/_rels/sheet1.xml.rels"
    relationship = (
        '<Relationship Id="rId9" Target="../threadedComments/threadedComment1.xml" '
        'Type="http://schemas.microsoft.com/office/2017/10/relationships/threadedComment"/>'
    )
    parts[name] = parts[name].replace("</Relationships>", f"{relationship}</Relationships>")
    parts["xl/threadedComments/threadedComment1.xml"] = (
        '<ThreadedComments xmlns="http://schemas.microsoft.com/office/spreadsheetml/2018/threadedcomments">'
        '<threadedComment ref="B3" id="{1}"><text>Paid?</text></threadedComment>'
        '<threadedComment ref="B3" id="{2}" parentId="{1}"><text>Yes</text></threadedComment></ThreadedComments>'
    )
    assert read_annotations(write_parts(parts))[1] == {(0, 1): "Paid?\nYes"}


def test_the_report_keeps_them_and_its_own_notes_are_not_comments(sheet):
    sheet["B3"].font, sheet["B4"].comment = Font(strike=True), Comment("paid, password=hunter2", "Finance")
    sheet["D5"] = -1
    sheet.parent.save("ledger.xlsx")
    audit("ledger.xlsx").write("report.xlsx")
    data = Path("report.xlsx").read_bytes()
    assert 'ref="D5"' in read_parts(data)["xl/comments1.xml"]
    struck_cells, comments = read_annotations(data)
    assert (struck_cells, list(comments)) == ({(0, 1)}, [(1, 1)])
    assert comments[1, 1].startswith("paid") and "hunter2" not in comments[1, 1]


@pytest.mark.slow
@pytest.mark.parametrize("extension", ["xlsx", "xls", "ods"])
def test_as_libreoffice_saves_them(sheet, extension):
    sheet["B3"].font, sheet["B4"].comment = Font(strike=True), Comment("입금 확인", "Finance")
    if has_runs := extension == "xlsx":  # as shared strings
        sheet["B5"], sheet["B6"] = make_rich_text(True, True), make_rich_text(False, True)
    sheet.parent.save("ledger.xlsx")
    annotations = read_annotations(convert_in_libreoffice("ledger.xlsx", extension).read_bytes())
    assert annotations == ({(0, 1), (2, 1)} if has_runs else {(0, 1)}, {(1, 1): "입금 확인"})
