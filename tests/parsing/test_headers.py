"""A team's own headers, zone suffixes, and timestamps in two columns."""

import datetime
import re

import openpyxl
import pytest
from ledgers import (
    AS_OF,
    audit,
    audit_rows,
    drop_columns,
    get_column,
    get_error_message,
    get_verdicts,
    get_waits,
    make_grid,
    make_row,
    save_file,
    to_csv,
)

NEXT_RUN = "2026-09-01T08:00:11+09:00"
TEAM_HEADERS = {"run_id": "실행번호", "result_at": "발생일시", "error": "오류내용", "workflow": "업무구분"}


def rename_columns(cells, **headers):
    return {headers.get(name, name): value for name, value in cells.items()}


def get_next_run(result):
    return get_column(result.rows, "next_run_at")[0].isoformat()


def test_headers_with_one_meaning_are_read():
    row = rename_columns(make_row(workflow="환불", error="429", applied=""), **TEAM_HEADERS)
    result = audit_rows(row, policy={"workflow": {"환불": {"backoff": {"floor_s": 30}}}})
    assert (get_waits(result), get_column(result.rows, "run_id")) == ([("retry", 30)], ["R-1"])


def test_a_synonym_yields_to_an_alias():
    assert get_verdicts(audit_rows(rename_columns(make_row(), error="오류유형") | {"오류내용": "403"})) == ["retry"]


@pytest.mark.parametrize("lang", ["en", "ko"])
@pytest.mark.parametrize("attempts_header", ["시도횟수", "횟수"])
def test_headers_with_two_meanings_get_policy_lines_that_work(cli, attempts_header, lang):
    row = rename_columns(make_row(), attempts=attempts_header, max_attempts="최대횟수", base_wait_s="대기시간")
    run = cli("check", save_file(to_csv(row)), *AS_OF, "--lang", lang, "--format", "json")
    messages = run.err or "\n".join(finding["message"] for finding in run.json["findings"])
    lines = re.findall(r'\w+ = "\w+"  # .*', messages)
    policy = save_file("\n".join(["[columns]", *lines]), "policy.toml")
    assert get_waits(audit("ledger.csv", policy=policy)) == [("retry", 10)]


@pytest.mark.parametrize(
    ("header", "text"),
    [
        ("result_at (UTC)", "2026-08-31 23:00:01"),
        ("result_at_utc", "2026-08-31 23:00:01"),
        ("결과시각(KST)", "2026-09-01 08:00:01"),
        ("결과시각 [UTC-05:00]", "2026-08-31 18:00:01"),
        ("result_at (GMT+5:30)", "2026-09-01 04:30:01"),
        ("result_at (Europe/Berlin)", "2026-09-01 01:00:01"),
        ("result_at (UTC)", "2026-09-01T08:00:01+09:00"),
    ],
)
def test_a_zone_suffix_is_the_zone_of_its_column(header, text):
    assert get_next_run(audit_rows(rename_columns(make_row(result_at=text), result_at=header))) == NEXT_RUN


@pytest.mark.parametrize(
    "cells",
    [
        {"date": "2026-09-01", "time": "08:00:01"},
        {"결과일자": "2026. 9. 1", "결과시각": "오전 8:00:01"},
        {"발생일자": "20260901", "발생시간": "080001"},
        {"result_at": "2026-09-01 00:00:00", "result_time": "8:00:01 AM"},
        {"date": "2026-08-31", "time (UTC)": "23:00:01"},
        {"날짜": "2026-08-01", "결과시각": "2026-09-01 08:00:01"},
        {"result_at": "2026-09-01 08:00:01", "time": "0:00:03"},
    ],
    ids=str,
)
def test_a_date_column_and_a_time_column(cells):
    assert get_next_run(audit_rows(drop_columns(make_row(), "result_at") | cells)) == NEXT_RUN


def test_typed_date_and_time_cells_in_a_workbook():
    cells = {"일자": datetime.date(2026, 9, 1), "시각": datetime.time(8, 0, 1)}
    workbook = openpyxl.Workbook()
    for row in make_grid(drop_columns(make_row(), "result_at") | cells):
        workbook.active.append(row)
    workbook.save("ledger.xlsx")
    assert get_next_run(audit("ledger.xlsx")) == NEXT_RUN


def test_a_policy_joins_a_date_and_a_time():
    row = drop_columns(make_row(), "result_at") | {"day": "2026-09-01", "clock": "08:00:01"}
    assert get_next_run(audit_rows(row, policy={"columns": {"result_at": ["day", "clock"]}})) == NEXT_RUN


def test_two_main_names_are_an_error():
    assert "Two headers" in get_error_message(save_file(to_csv(make_row(**{"result_at (UTC)": ""}))))


def test_an_optional_last_key_part_is_omitted_where_null():
    rows = (make_row(run_id=f"R-{n}", shop="a", region=region) for n, region in enumerate(("", "eu")))
    result = audit_rows(*rows, policy={"columns": {"request_key": ["shop", "attempts", "region?", "absent?"]}})
    assert get_column(result.rows, "request_key") == ["a|1", "a|1|eu"]


def test_an_adjustment_skips_rows_that_match_unless():
    rows = (make_row(run_id=queue, request_key=queue, queue=queue) for queue in ("mail", "refund"))
    policy = {"adjust": [{"unless": {"queue": ["mail"]}, "set": {"state": "closed"}}]}
    assert get_verdicts(audit_rows(*rows, policy=policy)) == ["retry", "closed"]
