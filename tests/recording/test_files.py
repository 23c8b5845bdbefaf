"""In-place edits change the named cells and nothing else."""

import re
import shutil
import subprocess
from datetime import datetime
from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pytest
from ledgers import AS_OF, audit, get_verdicts, make_request, make_row, save_file, to_csv
from team_workbook import HEADERS, save_team_workbook

TIMED_OUT = make_row(error="timeout", applied="")


@pytest.fixture
def record(cli):
    def run_record(*arguments):
        run = cli("record", *arguments, "--lang", "en", *AS_OF)
        assert run.status == 0, run.err
        return run.out

    return run_record


def read_parts(path):
    with ZipFile(path) as package:
        return {name: package.read(name) for name in package.namelist()}


def read_cells(path, **options):
    return {
        f"{sheet.title}!{cell.coordinate}": (cell.value, cell.style_id)
        for sheet in openpyxl.load_workbook(path, **options)
        for row in sheet.iter_rows()
        for cell in row
        if cell.value is not None or (cell.has_style and cell.column <= len(HEADERS))
    }


def find_changes(before, after):
    return {name: after.get(name, (None,))[0] for name in before | after if before.get(name) != after.get(name)}


def convert_in_libreoffice(path, directory):
    if not shutil.which("soffice"):
        pytest.skip("LibreOffice is not installed")
    profile = f"-env:UserInstallation={Path('profile').absolute().as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", directory, path]
    subprocess.run(command, check=True, capture_output=True)
    return Path(directory, Path(path).name)


def test_only_the_named_cells_of_a_team_workbook_change(record):
    path = save_team_workbook()
    parts, cells = read_parts(path), read_cells(path)
    assert "Recorded in team.xlsx and team.journal.db" in record(path, "K-1", "--applied", "no")
    assert find_changes(cells, read_cells(path)) == {
        "원장!G4": "미반영",
        "원장!I4": 10,
        "원장!J4": "재시도대기",
        "원장!M3": "확인시각",
        "원장!M4": datetime(2026, 9, 1, 9, 0, 30),
    }
    edited = read_parts(path)
    assert edited.keys() == parts.keys()
    assert {name for name in parts if parts[name] != edited[name]} == {
        "xl/worksheets/sheet1.xml",
        "xl/tables/table1.xml",
    }
    sheet = openpyxl.load_workbook(path)["원장"]
    assert [sheet[name].style_id for name in ("M3", "M4", "M5")] == [
        sheet[name].style_id for name in ("L3", "C4", "L5")
    ]
    assert (sheet.tables["Ledger"].ref, sheet.column_dimensions["M"].width) == ("A3:M7", 20)


def test_an_appended_row_continues_the_formats_the_table_and_the_dropdown(record):
    record(path := save_team_workbook(), "K-3", "--resume", "--approval", "토큰 갱신")
    sheet = openpyxl.load_workbook(path)["원장"]
    expected = ["R-3.r2", "K-3", None, 0, 3, None, None, 10, 0, "최초대기", None, None, "승인: 토큰 갱신"]
    assert [cell.value for cell in sheet[8]] == expected
    assert [cell.style_id for cell in sheet[8][:12]] == [cell.style_id for cell in sheet[7][:12]]
    assert (sheet.tables["Ledger"].ref, sheet.data_validations.dataValidation[0].sqref) == ("A3:M8", "G4:G8")
    record(path, "--undo")
    assert len(audit(path).rows) == 4


def test_libreoffice_opens_the_edited_workbook_and_cached_results_survive(record):
    path = convert_in_libreoffice(save_team_workbook(), "saved")
    cells = read_cells(path, data_only=True)
    assert cells["원장!L4"][0] == 2
    assert "is not edited" not in record(path, "K-1", "--applied", "yes", "--note", "=1+1")
    changes = find_changes(cells, read_cells(path, data_only=True))
    assert changes.keys() == {"원장!G4", "원장!J4", "원장!K4", "원장!M3", "원장!M4"}

    workbook = openpyxl.load_workbook(convert_in_libreoffice(path, "opened"))
    sheet = workbook["원장"]
    assert (sheet["K4"].value, sheet["K4"].data_type, sheet["G4"].value) == ("=1+1", "s", "반영")
    assert (sheet["G4"].comment.text, sheet["L4"].value, str(sheet.merged_cells)) == (
        "PG사에 문의함",
        "=E4-D4",
        "A1:F1",
    )
    assert (len(workbook["집계"]._charts), sheet.tables["Ledger"].ref) == (1, "A3:M7")


def test_macros_and_the_file_mode_survive(record):
    with ZipFile(path := Path(save_team_workbook()).rename("team.xlsm"), "a") as package:
        package.writestr("xl/vbaProject.bin", b"macro")
    path.chmod(0o660)
    assert "is not edited" not in record(path, "K-1", "--close")
    assert read_parts(path)["xl/vbaProject.bin"] == b"macro"
    assert {Path(name).stat().st_mode & 0o777 for name in (path, "team.journal.db")} == {0o660}


def test_dates_follow_the_1904_system(record):
    workbook = openpyxl.load_workbook(path := save_team_workbook())
    workbook.epoch = openpyxl.utils.datetime.CALENDAR_MAC_1904
    workbook.save(path)
    record(path, "K-1", "--applied", "no")
    assert read_cells(path)["원장!M4"][0] == datetime(2026, 9, 1, 9, 0, 30)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda sheet: sheet.merge_cells("K4:K5"), "merged"),
        (lambda sheet: sheet.cell(4, 11, '=""'), "formula"),
        (lambda sheet: sheet.protection.enable(), "protected"),
    ],
)
def test_a_cell_that_cannot_be_edited_goes_to_the_journal_alone(record, change, cause):
    workbook = openpyxl.load_workbook(path := save_team_workbook())
    change(workbook["원장"])
    workbook.save(path)
    content = Path(path).read_bytes()
    assert cause in record(path, "K-1", "--applied", "yes", "--note", "found")
    assert Path(path).read_bytes() == content
    assert get_verdicts(audit(path))[0] == "done"


@pytest.mark.parametrize(
    ("encoding", "delimiter", "line_end", "quote"),
    [("utf-8", ",", "\n", ""), ("utf-8-sig", ";", "\r\n", '"'), ("cp949", ",", "\r", ""), ("utf-16", "\t", "\r\n", "")],
)
def test_a_csv_keeps_its_encoding_delimiter_quoting_and_line_ends(record, encoding, delimiter, line_end, quote):
    def format_file(*lines):
        records = (delimiter.join(quote + cell + quote for cell in line.split("|")) for line in lines)
        text = line_end.join(["9월 결제 재시도 원장", "", *records])
        return text.replace(f"{quote}두 줄{quote}", '"두\n""줄"""').encode(encoding)

    header, first = (
        "요청키|결과시각|완료시도수|총한도|오류종류|대상반영확인|비고",
        "K-1|2026-09-01 08:00:01|1|3|시간초과|반영|두 줄",
    )
    save_file(format_file(header, first, "K-2|2026-09-01 08:00:02|1|3|시간초과||고객 문의"))
    record("ledger.csv", "K-2", "--applied", "yes", "--in-place")
    second = "K-2|2026-09-01 08:00:02|1|3|시간초과|반영|고객 문의|2026-09-01 09:00:30"
    assert Path("ledger.csv").read_bytes() == format_file(f"{header}|확인시각", f"{first}|", second)


@pytest.mark.parametrize(
    ("result_at", "checked_at"),
    [
        ("2026-08-31T20:00:01+09:00", "2026-09-01T09:00:30+09:00"),
        ("2026-08-31T20:00:01.250Z", "2026-09-01T00:00:30Z"),
        ("2026. 8. 31 오후 8:00:01", "2026. 9. 1 오전 9:00:30"),
        ("8/31/2026 8:00:01 PM", "9/1/2026 9:00:30 AM"),
        ("31/08/2026 20:00", "01/09/2026 09:00:30"),
        ("31-AUG-26 08.00.01 PM", "2026-09-01 09:00:30+09:00"),
    ],
)
def test_a_time_is_written_in_the_ledgers_format(record, result_at, checked_at):
    record(save_file(to_csv(TIMED_OUT | {"result_at": result_at})), "K-1", "--applied", "no", "--in-place")
    assert Path("ledger.csv").read_text().splitlines()[1].endswith(f",{checked_at}")
    Path("ledger.journal.db").unlink()
    assert get_verdicts(audit("ledger.csv")) == ["retry"]


def test_a_time_is_written_in_the_zone_of_its_header(record):
    record(save_file(to_csv(TIMED_OUT | {"checked_at (UTC)": ""})), "K-1", "--applied", "no", "--in-place")
    assert Path("ledger.csv").read_text().endswith(",2026-09-01 00:00:30\n")


def test_the_ledgers_own_words_are_reused_and_a_formula_prefix_is_guarded(record):
    save_file("edit_in_place = true", "ledger.policy.toml")
    save_file("sep=,\r\n" + to_csv(TIMED_OUT, make_request(2, applied="Y", state="completed")))
    record("ledger.csv", "K-1", "--applied", "yes", "--note", "=cmd|x, y")
    assert re.search(r",Y,10,,completed,.*,\"'=cmd\|x, y\"\n", Path("ledger.csv").read_text())


def test_text_that_the_encoding_cannot_hold_goes_to_the_journal_alone(record):
    content = to_csv(make_row(note="고객 문의로 보류한 결제 건입니다")).encode("cp949")
    assert "encoding" in record(save_file(content), "K-1", "--owner", "🙂", "--in-place")
    assert Path("ledger.csv").read_bytes() == content


def test_each_key_is_edited_in_its_own_file(record):
    Path("logs").mkdir()
    for number in (1, 2):
        save_file(to_csv(make_request(number)), f"logs/{number}.csv")
    record("logs", "K-1", "K-2", "--close", "--in-place")
    assert all(path.read_text().endswith(",closed\n") for path in Path("logs").glob("*.csv"))
    record("logs", "--undo")
    assert get_verdicts(audit("logs")) == ["retry", "retry"]
