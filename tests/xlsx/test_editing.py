"""`edit_workbook` changes the named cells, extends what covers the ledger, and keeps every other byte."""

import io
import re
from datetime import date, datetime, time

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from openpyxl import Workbook, load_workbook
from openpyxl.formatting.rule import CellIsRule
from openpyxl.styles import Font, Protection
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.table import Table
from python_calamine import CalamineWorkbook
from workbook_parts import SHEET_PART, read_parts, serialize_workbook, transform_part, write_parts

from ledger_audit.tables.cell_writes import CellWrite, GridEdit, NotEditableError
from ledger_audit.xlsx.editing import edit_workbook

NEW_ROW = CellWrite(4, 0, "K-3", template=(3, 0)), CellWrite(4, 1, "30", "number", template=(3, 1))
NEW_COLUMN = CellWrite(1, 3, "note & more", template=(1, 2)), CellWrite(2, 3, "checked", template=(2, 2))


@pytest.fixture
def sheet():
    return make_sheet()


def make_sheet():
    sheet = Workbook().active
    for cells in (["key", "amount", "state"], ["K-1", 10, "open"], ["K-2", 20, "open"]):
        sheet.append(cells)
    return sheet


def edit_cells(source, *writes, column_count=3):
    data = source if isinstance(source, bytes) else serialize_workbook(source.parent)
    return edit_workbook(data, GridEdit("Sheet", 1, 3, column_count, list(writes)))[0]


def load_sheet(data):
    return load_workbook(io.BytesIO(data)).active


def read_values(data):
    with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
        return book.get_sheet_by_name("Sheet", load_merged_cells=False).to_python(skip_empty_area=False)


def get_cause(source, *writes, **options):
    with pytest.raises(NotEditableError) as error:
        edit_cells(source, *writes, **options)
    return error.value.cause


def test_only_the_bytes_of_the_written_cell_change(sheet):
    data = serialize_workbook(sheet.parent)
    expected = read_parts(data)
    expected[SHEET_PART] = re.sub(r'<c r="B2".*?</c>', '<c r="B2"><v>11.5</v></c>', expected[SHEET_PART])
    assert list(read_parts(edit_cells(data, CellWrite(2, 1, "11.5", "number"))).items()) == list(expected.items())


@settings(max_examples=20)
@given(st.text(min_size=1, max_size=20))
@example("=1+1")
@example(' _x000D_\r\n<&>"\0 \\1 ')
def test_any_text_stays_text(text):
    assert read_values(edit_cells(make_sheet(), CellWrite(2, 2, text)))[1] == ["K-1", 10, text]


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda xml: re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace("xmlns=", "xmlns:x="), id="prefix"),
        pytest.param(lambda xml: re.sub(r' r="\w+"', "", xml), id="no-references"),
        pytest.param(lambda xml: xml.replace('"', "'"), id="single-quotes"),
        pytest.param(lambda xml: re.sub("(<row|<c |</row)", r"\n  \1", xml), id="indented"),
        pytest.param(lambda xml: xml.replace("</sheetData>", '<row r="4" ht="20"/></sheetData>'), id="empty-row"),
    ],
)
def test_other_writers_spellings_of_a_sheet(sheet, transform):
    data = transform_part(serialize_workbook(sheet.parent), transform)
    data = edit_cells(data, CellWrite(2, 1, "11", "number"), *NEW_ROW, *NEW_COLUMN)
    assert list(load_sheet(data).values) == [
        ("key", "amount", "state", "note & more"),
        ("K-1", 11, "open", "checked"),
        ("K-2", 20, "open", None),
        ("K-3", 30, None, None),
    ]


@pytest.mark.parametrize("is_1904", [False, True])
@pytest.mark.parametrize("is_sample", [False, True])
@pytest.mark.parametrize(
    ("number_format", "text", "expected"),
    [
        ("yyyy-mm-dd hh:mm", "2027-01-08 09:30:01", datetime(2027, 1, 8, 9, 30, 1)),
        ('m"월" d"일"', "2027-01-08", date(2027, 1, 8)),
        ("mm-dd-yy", "2027-01-08", date(2027, 1, 8)),
        ("h:mm", "09:30:00", time(9, 30)),
        ("[$-412]AM/PM h:mm:ss;@", "00:00:00", time(0)),
        ("h:mm", "2027-01-08", "2027-01-08"),
        ("yyyy-mm-dd hh:mm", "09:30:00", "09:30:00"),
        ("[h]:mm", "09:30:00", "09:30:00"),
        ('[Red]0" days"', "2027-01-08", "2027-01-08"),
        ("General", "09:30:00", "09:30:00"),
    ],
)
def test_a_time_is_a_value_where_the_format_shows_it(sheet, number_format, text, expected, is_sample, is_1904):
    sheet["C3" if is_sample else "C2"].number_format = number_format
    if is_1904:
        sheet.parent.epoch = CALENDAR_MAC_1904
    assert read_values(edit_cells(sheet, CellWrite(2, 2, text, "time", time_sample=(3, 2))))[1][2] == expected


def test_a_number_does_not_become_a_date(sheet):
    sheet["C2"].number_format = "yyyy-mm-dd"
    assert read_values(edit_cells(sheet, CellWrite(2, 3, "3", "number", template=(2, 2))))[1][3] == "3"


def test_a_row_above_a_total_joins_the_total(sheet):
    sheet["A6"], sheet["B6"] = "Total", "=SUM($B$2:B3)+SUM(B3:B3)+SUM(Other!B2:B3)"
    sheet["C6"] = '=COUNTIF(C2:C3,"B2:B3")'
    rows = list(load_sheet(edit_cells(sheet, *NEW_ROW)).values)
    assert rows[3] == ("K-3", 30, None)
    assert rows[5] == ("Total", "=SUM($B$2:B4)+SUM(B3:B3)+SUM(Other!B2:B3)", '=COUNTIF(C2:C4,"B2:B3")')


def test_a_new_row_takes_the_format_above_but_not_its_strikethrough(sheet):
    sheet["A2"].font, sheet["A3"].font = Font(size=8), Font(size=8, strike=True)
    font = load_sheet(edit_cells(sheet, *NEW_ROW))["A4"].font
    assert (font.size, bool(font.strike)) == (8, False)


@pytest.mark.parametrize(
    ("ranges", "expected"),
    [
        (["C2:C3"], ["C2:C5"]),
        (["C2:C4"], ["C2:C5"]),
        (["A3 C2:C3"], ["A3:A5 C2:C5"]),
        (["C2:C3", "C4:C99"], ["C2:C3", "C4:C99"]),
        (["B2:C3", "C5"], ["B2:C4", "C5"]),
        (["C2"], ["C2"]),
    ],
)
def test_dropdowns_extend_without_overlapping(sheet, ranges, expected):
    for cells in ranges:
        sheet.add_data_validation(DataValidation("list", '"open,done"', sqref=cells))
    edited = load_sheet(edit_cells(sheet, *NEW_ROW, CellWrite(5, 0, "K-4")))
    assert [str(validation.sqref) for validation in edited.data_validations.dataValidation] == expected


def test_a_dropdown_with_its_list_on_another_sheet_extends(sheet):
    rule = '<extLst><ext><x14:dataValidation type="list"><xm:sqref>C2:C3</xm:sqref></x14:dataValidation></ext></extLst>'
    data = transform_part(
        serialize_workbook(sheet.parent), lambda xml: xml.replace("</worksheet", f"{rule}</worksheet")
    )
    assert rule.replace("C3", "C4") in read_parts(edit_cells(data, *NEW_ROW))[SHEET_PART]


@pytest.mark.parametrize("filtered", ["A1:C3", "A1:B3"])
def test_the_filter_and_conditional_formats_cover_new_cells(sheet, filtered):
    sheet.auto_filter.ref = filtered
    sheet.conditional_formatting.add("C2:C3", CellIsRule("equal", ['"done"'], font=Font(bold=True)))
    edited = load_sheet(data := edit_cells(sheet, *NEW_ROW, *NEW_COLUMN))
    assert (edited.auto_filter.ref, [str(rule.sqref) for rule in edited.conditional_formatting]) == ("A1:D4", ["C2:C4"])
    assert "!$A$1:$D$4<" in read_parts(data)["xl/workbook.xml"]


@pytest.mark.parametrize("cells", ["A1:C3", "A1:B3"])
def test_new_cells_belong_to_the_table(sheet, cells):
    sheet.add_table(Table(displayName="Ledger", ref=cells))
    table = load_sheet(edit_cells(sheet, *NEW_ROW, *NEW_COLUMN)).tables["Ledger"]
    assert (table.ref, table.autoFilter.ref) == ("A1:D4", "A1:D4")
    assert [(column.id, column.name) for column in table.tableColumns] == list(
        enumerate(["key", "amount", "state", "note & more"], 1)
    )


def test_a_table_keeps_its_headers(sheet):
    sheet.add_table(Table(displayName="Ledger", ref="A1:C3"))
    values = read_values(edit_cells(sheet, CellWrite(1, 2, ""), CellWrite(2, 2, "")))
    assert values[:2] == [["key", "amount", "state"], ["K-1", 10, ""]]


def test_a_column_that_cannot_join_the_table_is_not_added(sheet):
    sheet.add_table(Table(displayName="Ledger", ref="A1:C3"))
    assert get_cause(sheet, CellWrite(1, 4, "note"), column_count=4) == "table_column"
    assert get_cause(sheet, CellWrite(1, 3, "State")) == "table_column"


def test_an_empty_row_above_a_tables_totals_row_is_used(sheet):
    sheet["A5"], sheet["B5"] = "Total", "=SUBTOTAL(109,Ledger[amount])"
    sheet.add_table(Table(displayName="Ledger", ref="A1:C5", totalsRowCount=1))
    edited = load_sheet(edit_cells(sheet, *NEW_ROW, *NEW_COLUMN))
    assert (edited.tables["Ledger"].ref, edited["A4"].value, edited["B5"].value) == ("A1:D5", "K-3", sheet["B5"].value)
    assert get_cause(sheet, CellWrite(5, 0, "K-4")) == "totals_row"


def test_an_added_column_splits_a_range_of_column_widths(sheet):
    sheet.column_dimensions.group("B", "F")
    columns = load_sheet(edit_cells(sheet, *NEW_COLUMN)).column_dimensions.values()
    assert [(column.min, column.max, column.width) for column in columns] == [(2, 3, 13), (4, 4, 20), (5, 6, 13)]


def test_excel_is_asked_to_recalculate(sheet):
    sheet.parent.calculation.fullCalcOnLoad = False
    assert 'calcId="0"' in read_parts(edit_cells(sheet, *NEW_ROW))["xl/workbook.xml"]


def test_cells_that_cannot_be_written(sheet):
    sheet["B2"], sheet["C3"].protection = "=1+1", Protection(locked=False)
    sheet.merge_cells("A2:A3")
    data = serialize_workbook(sheet.parent)
    optional = GridEdit("Sheet", 1, 3, 3, [CellWrite(2, 1, "5", is_optional=True)])
    assert edit_workbook(data, optional) == (data, [])
    assert get_cause(data, CellWrite(2, 1, "5")) == "formula"
    array = transform_part(data, lambda xml: xml.replace("<f>", '<f t="array" ref="B2:B3">'))
    assert get_cause(array, CellWrite(3, 1, "5")) == "formula"
    assert get_cause(data, CellWrite(3, 0, "K-9")) == "merged"
    assert get_cause(data, CellWrite(2, 2, "😀" * 20_000)) == "too_long"
    assert get_cause(data, CellWrite(1_048_577, 0, "K-9")) == "sheet_full"
    assert get_cause(write_parts({"other.xml": "<a/>"}), *NEW_ROW) == "unverified"
    sheet.protection.enable()
    assert get_cause(sheet, CellWrite(2, 2, "done")) == "protected"
    assert read_values(edit_cells(sheet, CellWrite(3, 2, "done")))[2][2] == "done"
