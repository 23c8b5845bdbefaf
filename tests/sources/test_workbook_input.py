"""Workbooks as input: sheets, typed cells, valueless cells that are not null, and limits."""

import shutil
import struct
import subprocess
import zipfile
from datetime import date, datetime
from pathlib import Path

import pytest
from ledgers import (
    CASES,
    EIGHT,
    audit,
    drop_columns,
    get_column,
    get_error_message,
    get_findings,
    get_verdicts,
    get_waits,
    make_grid,
    make_request,
    make_row,
    make_unsent_row,
)
from openpyxl import Workbook
from openpyxl.utils.datetime import CALENDAR_MAC_1904


def make_workbook(**sheets):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for cells in rows:
            sheet.append([cell if cell != "" else None for cell in cells])
    return book


def save_workbook(book):
    book.save("ledger.xlsx")
    return "ledger.xlsx"


def test_typed_cells():
    cells = make_row(run_id=7.0, result_at=datetime(2026, 9, 1, 8, 0, 1), error=503, applied="no", manual=False)
    result = audit(save_workbook(make_workbook(Log=make_grid(cells))))
    assert (get_column(result.rows, "run_id"), get_waits(result)) == (["7"], [("retry", 10)])
    assert result.rows.next_run_at[0].isoformat() == "2026-09-01T08:00:11+09:00"


@pytest.mark.parametrize("result_at", [datetime(2026, 8, 31, 12), 44803.5])
def test_the_1904_date_system(result_at):
    book = make_workbook(Log=make_grid(make_row(result_at=result_at)))
    book.epoch = CALENDAR_MAC_1904
    assert audit(save_workbook(book)).rows.next_run_at[0].isoformat() == "2026-08-31T12:00:10+09:00"


def test_a_bare_date_ends_the_day_and_midnight_begins_it():
    rows = make_grid(make_row(deadline=date(2026, 9, 1)), make_request(2, deadline=datetime(2026, 9, 1)))
    assert get_verdicts(audit(save_workbook(make_workbook(Log=rows)))) == ["retry", "deadline_stop"]


@pytest.mark.parametrize("value", ["#N/A", "=A1"])
@pytest.mark.parametrize("name", ["error", "applied", "result_id", "deadline", "manual"])
def test_errors_and_unsaved_formulas_are_not_null(name, value):
    result = audit(save_workbook(make_workbook(Log=make_grid(make_row(**{name: value})))))
    assert (get_verdicts(result), get_findings(result)) == (["invalid"], [(2, name, "bad-value")])


def test_merged_cells_are_not_null():
    book = make_workbook(
        Log=make_grid(make_row(applied="yes"), make_request(2, error="429"), make_request(3, error="429"))
    )
    book["Log"].merge_cells("G2:G3")
    book["Log"].merge_cells("F4:G4")
    assert get_verdicts(audit(save_workbook(book))) == ["done", "done", "invalid"]


def test_sheet_selection():
    name = save_workbook(
        make_workbook(Notes=[["read me"]], August=make_grid(make_row(applied="yes")), September=make_grid(make_row()))
    )
    assert set(get_verdicts(audit(name))) <= {"done", "superseded"}
    assert get_verdicts(audit(name, sheet="September")) == ["retry"]
    assert "Did you mean “September”" in get_error_message(name, sheet="Septmber")


def test_sheets_without_a_ledger_header_are_ignored():
    book = make_workbook(Wide=[], Summary=make_grid(make_row()))
    book["Wide"]["AZZ3"] = "calendar"
    assert get_verdicts(audit(save_workbook(book))) == ["retry"]


def test_a_number_too_long_for_a_spreadsheet_is_a_weak_key():
    result = audit(save_workbook(make_workbook(Log=make_grid(make_row(request_key=1234567890123450.0)))))
    assert (2, "request_key", "weak-key") in get_findings(result)


def test_a_password():
    assert "protected by a password" in get_error_message(CASES / "encrypted.xlsx")


def test_a_small_workbook_that_claims_a_huge_range():
    book = make_workbook(Log=make_grid(make_row()))
    book["Log"]["XFD1048576"] = "stray"
    assert "Delete the stray cells" in get_error_message(save_workbook(book))


def test_a_small_workbook_that_decompresses_to_a_huge_size():
    with zipfile.ZipFile(save_workbook(make_workbook(Log=make_grid(make_row()))), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings2.xml", bytes(110_000_000))
    assert "decompresses to 110 MB" in get_error_message("ledger.xlsx")


def convert_with_libreoffice(name, extension):
    if not shutil.which("soffice"):
        pytest.skip("LibreOffice is not installed")
    profile = f"-env:UserInstallation={Path('profile').absolute().as_uri()}"
    convert = ["soffice", profile, "--headless", "--convert-to", extension, "--outdir", "out", name]
    subprocess.run(convert, check=True, capture_output=True)
    return Path("out", name).with_suffix(f".{extension}")


@pytest.mark.parametrize("extension", [None, "ods", "xls"])
def test_an_id_is_read_as_its_format_displays_it(extension):
    expected = {
        (8, "000"): "008",
        (1234, "000"): "1234",
        (9, '"R-"000'): "R-009",
        (10, r"\K0"): "K10",
        (1234567, "000-0000"): "123-4567",
        (11, "0.00"): "11",
        (1200, "#,##0"): "1200",
        (13, "0_ "): "13",
        (14, "General"): "14",
    }
    book = make_workbook(Log=make_grid(*(make_request(number, request_key=number) for number, _ in expected)))
    for cell, (_, number_format) in zip(book["Log"]["B"][1:], expected, strict=True):
        cell.number_format = number_format
    name = convert_with_libreoffice(save_workbook(book), extension) if extension else save_workbook(book)
    assert get_column(audit(name).rows, "request_key") == list(expected.values())


@pytest.mark.parametrize("extension", ["ods", "xls", "xlsx"])
def test_the_annotated_workbook_saved_again_by_libreoffice(extension):
    audit(CASES / "eight-rows.csv").write("audited.xlsx")
    result = audit(convert_with_libreoffice("audited.xlsx", extension))
    assert get_waits(result) == EIGHT
    assert result.rows.next_run_at[0].isoformat() == "2026-09-01T09:00:15+09:00"


def test_a_hidden_sheet_is_part_of_the_ledger():
    book = make_workbook(September=make_grid(make_unsent_row()), August=make_grid(make_row(applied="yes")))
    book["August"].sheet_state = "hidden"
    assert "first_run" not in get_verdicts(audit(save_workbook(book)))


def test_a_sheet_that_lacks_one_required_header_is_an_error():
    august = make_grid(drop_columns(make_row(applied="yes"), "attempts"))
    message = get_error_message(save_workbook(make_workbook(August=august, September=make_grid(make_unsent_row()))))
    assert "August" in message
    assert "no attempts column" in message


def test_a_sheet_with_keys_but_no_ledger_header_is_listed_as_skipped(cli):
    book = make_workbook(Log=make_grid(make_row()), Contacts=[["request_key", "phone"], ["K-1", "123"]])
    assert "ledger.xlsx [Contacts]" in cli("check", save_workbook(book)).out


@pytest.mark.parametrize("number", [7741209900318420, 7741209900318427])
def test_a_numeric_key_of_sixteen_digits_is_not_sent(number):
    book = make_workbook(Log=make_grid(make_unsent_row(request_key=number), make_request(2, request_key=10**15 - 1)))
    assert get_verdicts(audit(save_workbook(book))) == ["invalid", "retry"]


def test_a_midnight_deadline_in_xls():
    rows = make_grid(make_row(deadline=date(2026, 9, 1)), make_request(2, deadline=datetime(2026, 9, 1)))
    path = convert_with_libreoffice(save_workbook(make_workbook(Log=rows)), "xls")
    assert get_verdicts(audit(path)) == ["retry", "deadline_stop"]


def save_xlsb(rows):
    """Write the minimal records of a one-sheet xlsb file, which no library or LibreOffice can save."""

    def pack_record(record_type, payload=b""):
        prefix = [record_type] if record_type < 128 else [record_type & 127 | 128, record_type >> 7]
        return bytes([*prefix, len(payload)]) + payload

    def pack_text(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    sheet = pack_record(148, struct.pack("<4I", 0, len(rows) - 1, 0, len(rows[0]) - 1)) + pack_record(145)
    for row_index, cells in enumerate(rows):
        sheet += pack_record(0, struct.pack("<I", row_index) + bytes(13))
        for column, cell in enumerate(cells):
            record_type, value = (6, pack_text(cell)) if isinstance(cell, str) else (5, struct.pack("<d", cell))
            sheet += pack_record(record_type, struct.pack("<II", column, 0) + value)
    book = pack_record(156, struct.pack("<II", 0, 1) + pack_text("rId1") + pack_text("Log"))
    relation = '<Relationships><Relationship Id="rId1" Target="worksheets/sheet1.bin"/></Relationships>'
    with zipfile.ZipFile("ledger.xlsb", "w") as archive:
        archive.writestr("xl/workbook.bin", book + pack_record(144) + pack_record(157) + pack_record(132))
        archive.writestr("xl/_rels/workbook.bin.rels", relation)
        archive.writestr("xl/worksheets/sheet1.bin", sheet + pack_record(146) + pack_record(130))
    return "ledger.xlsb"


def test_a_numeric_key_whose_format_cannot_be_read_is_not_sent():
    rows = make_grid(make_row(request_key=8), make_request(2))
    assert get_verdicts(audit(save_xlsb(rows))) == ["invalid", "retry"]
