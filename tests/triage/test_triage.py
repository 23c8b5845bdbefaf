"""Urgency, groups, metrics and the handover note."""

from pathlib import Path

import pytest
from ledgers import SAMPLES, audit, audit_rows, drop_columns, make_request, make_row, make_second_attempt, make_time
from openpyxl import load_workbook


def write_and_read(result, name):
    result.write(name)
    return Path(name).read_text(encoding="utf-8")


def test_metrics():
    result = audit_rows(
        make_request(1, error="timeout", applied="", workflow="billing"),
        make_second_attempt(error="200", applied="", workflow="billing"),
        make_request(2, error="", applied="yes", result_at=make_time("08:30:30"), state="retry", workflow="mail"),
        make_request(3, error="403", result_at=make_time("08:00:30")),
        make_request(4, result_at=make_time("08:59:20"), state="retry"),
        make_request(5, attempts=-1),
        policy={"inner_attempts": 3},
    )
    assert result.metrics == {
        "success_rate": {"count": 2, "of": 4},
        "first_try_success_rate": {"count": 1, "of": 4},
        "errors_by_class": {
            "timeout": {"count": 1, "of": 6},
            "transient": {"count": 2, "of": 6},
            "denied": {"count": 1, "of": 6},
        },
        "duplicates": {"blocked": {"count": 1, "of": 2}, "already_sent": {"count": 1, "of": 4}},
        "waiting_for_a_person": {"count": 1, "of": 1, "median_s": 3600, "longest_s": 3600},
        "overdue_retries": {"count": 1, "of": 1, "median_s": 60, "longest_s": 60},
        "last_success": {
            "at": "2026-09-01T08:30:30+09:00",
            "age_s": 1800,
            "by_workflow": {
                "billing": {"at": "2026-09-01T08:00:12+09:00", "age_s": 3618},
                "mail": {"at": "2026-09-01T08:30:30+09:00", "age_s": 1800},
            },
        },
        "worst_case_calls": 9,
        "period": {"from": None, "until": None},
    }


def test_metrics_of_absent_columns_are_null():
    metrics = audit_rows(drop_columns(make_row(), "error", "state", "next_wait_s")).metrics
    assert (metrics["errors_by_class"], metrics["duplicates"]) == (None, {"blocked": None, "already_sent": None})


def test_the_outputs_agree():
    result = audit(SAMPLES / "week.csv")
    result.write("out.xlsx")
    summary = {cells[0]: cells[1] for cells in load_workbook("out.xlsx")["Summary"].values}
    assert result.metrics["success_rate"] == {"count": 148, "of": 196}
    assert summary["Success rate"] == "75.5% (148 of 196)"
    assert "75.5% (148 of 196)" in write_and_read(result, "out.html")
    assert summary["manual_stop"] == result.counts["manual_stop"] == 25
    assert "23 of 25 manual stops ended in HTTP 403 from billing" in summary
    assert "**23 requests** · `HTTP 403` · `billing`" in write_and_read(result, "out.md")


@pytest.mark.parametrize("lang", ["en", "ko"])
def test_the_note_and_the_page_stay_small_and_keep_the_urgent(lang):
    long = "가" * 400
    variants = [{"applied": "unknown"}, {"error": f"403 {long}"}, {"attempts": -1}, {}]
    rows = [
        make_request(f"{n}{long}", owner=f"{n % 300}{long}", workflow=long, note=long, **variants[n % 4])
        for n in range(4000)
    ]
    result = audit_rows(*rows, make_request("URGENT", applied="yes", state="retry"), lang=lang)
    note, page = write_and_read(result, "out.md"), write_and_read(result, "out.html")
    assert len(note) < 4_000
    assert len(page.encode()) < 5_000_000
    assert "K-URGENT" in note
    assert page.index("K-URGENT") < page.index("K-0")
    assert "ledger-audit serve" in page


def test_unknown_columns_stay_off_the_page():
    assert "010-5555" not in write_and_read(audit_rows(make_row(applied="unknown", phone="010-5555")), "out.html")


def test_ignore_changes_neither_the_headline_nor_the_metrics():
    rows = [make_row(applied="yes", state="retry")]
    results = [audit_rows(*rows), audit_rows(*rows, policy={"ignore": ["unsafe-retry"]})]
    assert all("Cancel 1 scheduled run now" in repr(result) for result in results)
    assert results[0].metrics == results[1].metrics


def test_a_resend_that_a_verification_cleared_is_no_duplicate():
    rows = [make_row(error="timeout", applied=""), make_second_attempt(checked_at=make_time("08:30:00"))]
    assert "for duplicates" not in repr(audit_rows(*rows))
    assert "for duplicates" in repr(audit_rows(rows[0], make_second_attempt()))


def test_the_first_attempt_of_a_second_run_is_no_first_try_success():
    restart = make_row(run_id="R-2", result_at=make_time("08:30:00"), error="", applied="yes", approval="CHG-101")
    metrics = audit_rows(make_row(error="403"), restart).metrics
    assert (metrics["success_rate"], metrics["first_try_success_rate"]) == (
        {"count": 1, "of": 1},
        {"count": 0, "of": 1},
    )


def test_the_metric_of_unsafe_runs_does_not_claim_that_they_were_blocked():
    page = write_and_read(audit_rows(make_row(applied="yes", state="retry")), "out.html")
    assert "Unsafe scheduled runs" in page
    assert "Duplicates blocked" not in page
