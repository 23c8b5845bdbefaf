"""The annotated workbook and CSV: their content, and that they are ledgers again."""

import csv
import hashlib
import json
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from ledgers import (
    AS_OF,
    CASES,
    EIGHT,
    SAMPLES,
    audit,
    audit_rows,
    get_column,
    get_findings,
    get_waits,
    make_frame,
    make_request,
    make_row,
    save_file,
    to_csv,
)
from openpyxl import load_workbook


def write_and_load(result):
    result.write("out.xlsx")
    return load_workbook("out.xlsx")


def read_csv_rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_the_four_sheets():
    book = write_and_load(audit(CASES / "eight-rows.csv", lang=None))
    assert book.sheetnames == ["조치목록", "기록표", "점검결과", "요약"]
    actions, ledger, findings, summary = book.worksheets
    assert book.active is actions
    assert actions["A1"].value == "다시 보내기 전에 1건의 반영 여부부터 확인하세요."
    assert [cell.value for cell in actions["C"][5:8]] == ["RK-05", "RK-07", "RK-04"]
    assert actions["B6"].hyperlink.location == "'기록표'!A6"
    assert [cell.value for cell in ledger[2]] == [
        *("R-001", "RK-01", datetime(2026, 9, 1, 9, 0, 5), 1, 3, "연결오류", "미반영", 10, 10, "재시도대기"),
        *("재시도대기", 10, datetime(2026, 9, 1, 9, 0, 15), None),
    ]
    assert ledger["D8"].fill.fgColor.rgb == "FFFDE2E1"
    assert "-1" in ledger["D8"].comment.text
    assert (ledger.freeze_panes, ledger.auto_filter.ref) == ("B2", "A1:N9")
    assert [cell.value for cell in findings["D"]] == ["셀", "D8", "G6"]
    digest = hashlib.sha256((CASES / "eight-rows.csv").read_bytes()).hexdigest()
    assert digest in [cell.value for cell in summary["B"]]
    assert [chart.x_axis.scaling.orientation for chart in summary._charts] == ["maxMin"]


@pytest.mark.parametrize("extension", ["xlsx", "csv"])
@pytest.mark.parametrize("source", [SAMPLES / "week-ko.csv", CASES / "histories.csv", CASES / "single-rows.csv"])
def test_auditing_the_output_changes_nothing(source, extension):
    first = audit(source)
    first.write(f"first.{extension}", "once.csv")
    again = audit(f"first.{extension}", lang="ko")
    assert (get_waits(again), get_findings(again)) == (get_waits(first), get_findings(first))
    again.write("twice.csv")
    once, twice = read_csv_rows("once.csv"), read_csv_rows("twice.csv")
    assert [cells[:-4] for cells in twice] == [cells[:-4] for cells in once]


def test_a_teams_own_columns_are_not_taken_for_the_audits():
    audit_rows(make_row(점검내용="PG사 통화", audit_findings="kept"), lang="ko").write("out.csv")
    assert read_csv_rows("out.csv")[1][10:12] == ["PG사 통화", "kept"]


def test_rows_keep_their_addresses_under_a_title():
    first = audit(CASES / "as-saved" / "title-and-empty-rows.csv")
    first.write("out.xlsx")
    assert audit("out.xlsx").findings.equals(first.findings)


def test_a_cell_corrected_in_the_workbook_is_audited():
    book = write_and_load(audit(CASES / "eight-rows.csv"))
    book["Ledger"]["G6"] = "반영"
    book.save("corrected.xlsx")
    assert get_waits(audit("corrected.xlsx")) == [*EIGHT[:4], ("done", None), *EIGHT[5:]]


def test_ambiguous_ids_reach_every_output_as_the_same_text():
    source = CASES / "as-saved" / "awkward-ids.csv"
    ids, result = [cells[0] for cells in read_csv_rows(source)[1:]], audit(source)
    result.write("out.json", "out.csv")
    assert [entry["run_id"] for entry in json.loads(Path("out.json").read_bytes())["rows"]] == ids
    assert [(cell.value, cell.data_type) for cell in write_and_load(result)["Ledger"]["A"][1:]] == [
        (id, "s") for id in ids
    ]
    assert {"'=1+1", "'+82-10"} < {cells[0] for cells in read_csv_rows("out.csv")}
    assert get_column(audit("out.csv").rows, "run_id") == ids


def test_no_cell_is_a_formula():
    book = write_and_load(
        audit_rows(make_row(request_key="=1+1", error="=A1", owner="=B2", workflow="=C3", **{"=D4": "=E5"}))
    )
    assert [cell for sheet in book for cells in sheet for cell in cells if cell.data_type == "f"] == []


@settings(max_examples=10)
@given(st.lists(st.text(max_size=30), min_size=1, max_size=8))
@example(["\0\x01\x1b[31m", "\ufffe\uffff", "a\r\nb\rc", "_x000D_", "<r>x</r>", " padded ", "'=1", "'", "-1", "1e5"])
@example(["__x000D__", "_x000D_x000D_", "a___x000D___b", "_x005F_", "_x0041\x01", "&amp;<>"])
@example(["007", "1.50", "2026-09-01", "TRUE", "12345678901234567890"])
def test_any_text_survives_the_workbook_and_the_csv(texts):
    rows = [make_request(number, note=text, extra=text) for number, text in enumerate(texts)]
    audit(make_frame(*rows)).write("first.xlsx", "first.csv")
    for name in ("first.xlsx", "first.csv"):
        audit(name).write("again.csv")
        assert Path("again.csv").read_bytes() == Path("first.csv").read_bytes()
    cells = [cells[10] for cells in read_csv_rows("first.csv")[1:]]
    assert all(cell in (text, f"'{text}") for cell, text in zip(cells, texts, strict=True))


def test_escape_sequences_in_headers_labels_and_comments():
    text = "__x000D___x000D_"
    book = write_and_load(audit_rows(make_row(request_key=text, owner=text, attempts=text, **{text: "1"})))
    assert "000D" in book["Ledger"]["D2"].comment.text
    assert get_column(audit("out.xlsx").rows, "request_key") == [text]


def test_rows_are_the_same_in_any_batch_size(monkeypatch):
    def read_cells():
        book = write_and_load(audit(CASES / "single-rows.csv"))
        return [(cell.coordinate, cell.value, cell.fill.fgColor.rgb) for sheet in book for row in sheet for cell in row]

    expected = read_cells()
    monkeypatch.setattr("ledger_audit.xlsx.rows._BATCH_BYTES", 3_000)
    assert read_cells() == expected


def test_an_overlong_cell_is_truncated_and_marked():
    note = write_and_load(audit_rows(make_row(note="😀" * 40_000)))["Ledger"]["K2"].value
    assert "😀 …[cut from 40,000 characters]… 😀" in note
    assert len(note.encode("utf-16-le")) <= 2 * 32_767


def test_rows_past_the_sheet_limit_continue_and_are_read_back(monkeypatch):
    monkeypatch.setattr("ledger_audit.xlsx.sheets.MAX_SHEET_ROWS", 10)
    first = audit(save_file(to_csv(*(make_request(number, attempts=number % 5) for number in range(25)))))
    book = write_and_load(first)
    assert [name for name in book.sheetnames if name.startswith("Ledger")] == [
        "Ledger",
        "Ledger (continued 2)",
        "Ledger (continued 3)",
    ]
    assert audit("out.xlsx").rows.equals(first.rows)


def test_every_sheet_prints_one_page_wide():
    book = write_and_load(audit(CASES / "eight-rows.csv"))
    setups = {
        (s.sheet_properties.pageSetUpPr.fitToPage, s.page_setup.fitToWidth, s.page_setup.fitToHeight) for s in book
    }
    assert (setups, book["Ledger"].print_title_rows) == ({(True, 1, 0)}, "$1:$1")


def test_a_period_review_comes_first_and_the_workbook_is_still_a_ledger(cli):
    period = "--from", "2026-08-25", "--until", "2026-09-01", "--lang", "en"
    assert cli("report", SAMPLES / "week-ko.csv", "-o", "out.xlsx", *period, *AS_OF).status == 0
    review = load_workbook("out.xlsx").active
    assert review.title == "Period review"
    assert all(chart.series[0].val.numRef.numCache.pt for chart in review._charts) and review._charts
    assert get_waits(audit("out.xlsx")) == get_waits(audit(SAMPLES / "week-ko.csv"))
