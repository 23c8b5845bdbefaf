"""The policy keys that describe a team's own sheet, and the rows that are not requests."""

from pathlib import Path

import pytest
from ledgers import NOW, ZONE

from ledger_audit.config.options import AuditOptions
from ledger_audit.model.enums import Verdict, get_slug
from ledger_audit.parsing.rows import list_skipped_rows
from ledger_audit.pipeline import run_audit
from ledger_audit.tables.header_suggestions import is_completion_header


def audit_text(text, columns=None, **policy):
    Path("sheet.csv").write_text(text, encoding="utf-8")
    policy = {"max_attempts": 3, "backoff": {"base_s": 10}, "columns": columns or {}} | policy
    return run_audit(AuditOptions(["sheet.csv"], [policy], NOW, ZONE))


def get_verdicts(result):
    keys = result.ledger.get_text("request_key").take_rows(result.history.verdict_row).to_pylist()
    return {key: get_slug(Verdict(code)) for key, code in zip(keys, result.decisions.verdict, strict=True)}


def get_texts(result, column):
    return result.ledger.texts[column].take_rows().to_pylist()


@pytest.mark.parametrize(
    ("row", "kind"),
    [
        ("합계,,,,900", "total"),
        (",소 계,,,900", "total"),
        ("12월 합계,,,,900", "total"),
        ("환불소계,2건,,,900", "total"),
        (",Total,,,900", "total"),
        ("Grand total:,,,,900", "total"),
        ("Total (2 rows),,2,,900", "total"),
        (",Total,2,,900", "total"),
        ("총 2건,,,,", "total"),
        ("```", "markdown"),
    ],
)
@pytest.mark.parametrize("line_end", ["", "\n"])
def test_a_row_that_is_no_request_is_skipped_and_listed(row, kind, line_end):
    result = audit_text(f"No,request_key,attempts,error,amount\n1,A,1,429,400\n2,B,1,429,500\n{row}{line_end}")
    assert get_verdicts(result) == {"A": "retry", "B": "retry"}
    assert list_skipped_rows(result.ledger.sources[0]) == {kind: [4]}


@pytest.mark.parametrize(
    "row", ["Total,C,,,900", "3,Total,1,timeout,900", "3,TOTAL-7,,,900", "3,,1,Total mismatch,", "3,,,timeout,Total"]
)
def test_a_row_with_a_key_or_an_attempt_is_not_a_total(row):
    assert len(audit_text(f"No,request_key,attempts,error,amount\n1,A,1,429,400\n{row}\n").ledger) == 2


def test_units_and_markdown_syntax_are_skipped():
    result = audit_text("```csv\nrequest_key,attempts,error,amount\n,(회),,원\nA,1,429,400\n```\n")
    assert get_verdicts(result) == {"A": "retry"}
    assert list_skipped_rows(result.ledger.sources[0]) == {"markdown": [1, 5], "units": [3]}
    result = audit_text("| request_key | attempts | error |\n|---|---:|---|\n| A | 1 | 429 |\n")
    assert get_verdicts(result) == {"A": "retry"}


@pytest.mark.parametrize(("blank", "expected"), [(0, "retry"), (None, "invalid")])
def test_blank_gives_an_empty_count_its_value(blank, expected):
    attempts = {"from": "retries", "add": 1} | ({} if blank is None else {"blank": blank})
    assert get_verdicts(audit_text("request_key,retries,error\nA,,429\n", {"attempts": attempts})) == {"A": expected}


def test_rows_are_numbered_in_order_of_time_without_a_count():
    text = "request_key,result_at,error\nA,2026-09-01 08:05,429\nB,2026-09-01 08:01,429\nA,2026-09-01 08:00,429\n"
    result = audit_text(text, {"attempts": {"count_rows": True}})
    assert get_texts(result, "attempts") == ["2", "1", "1"]
    assert get_verdicts(result) == {"A": "retry", "B": "retry"}
    assert get_texts(audit_text(text, {"attempts": []}), "attempts") == ["2+", "1+", "1+"]


@pytest.mark.parametrize(
    ("state", "completed", "expected"),
    [
        ("", "2026-08-30", "done"),
        ("보류", "8/30", "done"),
        ("", "TRUE", "done"),
        ("취소", "2026-08-30", "취소"),
        ("보류", "N", "보류"),
        ("", "미완료", ""),
        ("보류", "재시도", "보류"),
        ("", "9/3 예정", "9/3 예정"),
        ("", "#REF!", "#REF!"),
    ],
)
def test_a_completion_cell_sets_the_state(state, completed, expected):
    text = f"request_key,attempts,error,state,처리일\nA,1,429,{state},{completed}\n"
    assert get_texts(audit_text(text, {"completed": "처리일"}), "state") == [expected]


def test_a_chain_of_retries_is_one_request():
    text = "id,retryOf,error\n9,8,timeout\n8,7,429\n7,,429\n6,2,429\n5,,429\n"
    result = audit_text(text, {"request_key": "id", "retry_of": "retryOf", "attempts": {"count_rows": True}})
    assert get_texts(result, "request_key") == ["7", "7", "7", "2", "5"]
    assert get_verdicts(result)["7"] == "reconcile"


def test_a_workflow_without_a_reference_is_no_key():
    result = audit_text("workflow,ref,attempts,error\n환불,,1,429\n", {"request_key": ["workflow", "ref"]})
    assert get_verdicts(result) == {"": "invalid"}


def test_a_wildcard_matches_one_number_and_no_further_clause():
    errors = [
        "Portal closed (00:00~06:00) for INV-7",
        "portal closed 1~2 for A-9",
        "Portal closed 1~2 for 7 sent",
    ]
    text = "request_key,attempts,error\n" + "".join(f"K{index},1,{error}\n" for index, error in enumerate(errors))
    result = audit_text(text, words={"error": {"unreachable": ["Portal closed (<n>~<n>) for <n>"]}})
    assert list(get_verdicts(result).values()) == ["retry", "retry", "reconcile"]


def test_completion_headers():
    headers = [
        "처리일",
        "완료일",
        "처리완료일",
        "조치 일자",
        "재발송 여부",
        "Resolved on",
        "resolved",
        "Date paid",
        "Done?",
    ]
    others = [
        "완료예정일",
        "미완료여부",
        "발생일",
        "처리상태",
        "finishedOn",
        "processed_at",
        "Resolved by",
        "Date failed",
    ]
    assert list(filter(is_completion_header, headers + others)) == headers
