"""`--since`: what changed, and what the earlier file forbids."""

from pathlib import Path

import pytest
from ledgers import (
    AS_OF,
    audit,
    get_error_message,
    get_findings,
    get_verdicts,
    make_request,
    make_row,
    make_second_attempt,
    make_time,
    make_unsent_row,
    save_file,
    to_csv,
)
from openpyxl import load_workbook

VERIFIED = make_row(checked_at=make_time("08:10:00"))
BEFORE = [
    make_request(1),
    make_request(2),
    make_request(3),
    make_request(4),
    make_request(5, applied="yes"),
    make_request(6, applied="yes"),
]
AFTER = [
    make_request(1),
    make_request(2, applied="yes"),
    make_request(3, attempts=3),
    make_request(5, applied="yes"),
    make_request(7),
]


@pytest.fixture(params=["csv", "xlsx", "json"])
def since(request):
    def compare(before, after):
        audit(save_file(to_csv(*before), "before.csv")).write(f"earlier.{request.param}")
        return audit(save_file(to_csv(*after)), since=f"earlier.{request.param}")

    return compare


def test_the_five_lists(since):
    lists = since(BEFORE, AFTER).since
    del lists["file"]
    assert lists == {
        "still_open": ["K-1"],
        "resolved": ["K-2"],
        "changed": ["K-3"],
        "vanished": ["K-4"],
        "new": ["K-7"],
    }


def test_every_output_shows_what_vanished(cli):
    compared = (save_file(to_csv(*AFTER)), "--since", save_file(to_csv(*BEFORE), "before.csv"), *AS_OF)
    run = cli("report", *compared, *(f"-oout.{extension}" for extension in ("xlsx", "html", "md", "json", "csv")))
    texts = [run.out, *(Path(f"out.{extension}").read_text(encoding="utf-8") for extension in ("html", "md", "json"))]
    assert all("K-4" in text for text in texts)
    assert ("vanished", "K-4", "retry", None) in load_workbook("out.xlsx")["Changes"].values
    assert '"resolved"' in Path("out.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("before", "after", "verdict", "is_reset"),
    [
        ([make_row(attempts=3)], [make_unsent_row()], "limit_stop", True),
        ([make_row(attempts=3)], [make_row()], "limit_stop", True),
        ([make_row(attempts=3)], [make_unsent_row(run_id="R-2", approval="T-7")], "first_run", False),
        ([make_row(attempts=3, approval="T-7")], [make_row(approval="T-7")], "limit_stop", True),
        ([make_row()], [make_second_attempt()], "reconcile", False),
        ([make_row()], [make_row(result_at=make_time("08:30:00"))], "reconcile", False),
        ([make_row()], [make_row(result_at=make_time("08:00"))], "retry", False),
        ([make_row()], [make_second_attempt(checked_at=make_time("08:01:12"))], "retry", False),
        ([make_row()], [make_second_attempt(error="429")], "retry", False),
        ([make_row(checked_at=make_time("08:30:00"))], [make_second_attempt()], "reconcile", False),
        ([make_unsent_row(applied="no")], [make_row()], "reconcile", False),
        ([make_row(state="closed")], [make_row()], "manual_stop", False),
        ([make_row(note="수기 처리")], [make_row()], "manual_stop", False),
        ([make_row(result_id="PAY-1")], [make_row()], "reconcile", False),
        ([make_row(result_id="PAY-1")], [make_row(checked_at=make_time("08:30:00"))], "retry", False),
        ([make_unsent_row(state="done")], [make_unsent_row()], "reconcile", False),
        ([VERIFIED], [VERIFIED | {"attempts": 2}], "reconcile", False),
        ([VERIFIED, make_unsent_row(attempts=1, state="running")], [VERIFIED], "reconcile", False),
        ([make_row(), make_unsent_row(attempts=1, state="running")], [make_row()], "reconcile", False),
        ([make_row(applied="", result_at=make_time("08:30:00"))], [VERIFIED], "reconcile", False),
        ([make_row(applied="", result_at=make_time("08:30:00"))], [make_row()], "reconcile", False),
        ([make_row(applied="", result_at="2026-09-01")], [VERIFIED], "retry", False),
        ([make_row(manual="yes")], [make_row()], "manual_stop", False),
        ([make_row(manual="yes")], [make_row(manual="no")], "retry", False),
        ([make_row(applied="partial")], [make_row(error="429", applied="")], "reconcile", False),
        ([make_row(applied="unknown")], [make_row(error="429", checked_at=make_time("08:00:02"))], "reconcile", False),
        ([make_row(applied="unknown")], [make_row(error="429", checked_at=make_time("08:01:01"))], "retry", False),
        ([make_second_attempt(applied="unknown")], [make_row(approval="T-7")], "reconcile", False),
        (
            [make_second_attempt(applied="unknown")],
            [make_row(approval="T-7", checked_at=make_time("08:01:05"))],
            "reconcile",
            False,
        ),
        (
            [make_second_attempt(applied="unknown")],
            [make_row(approval="T-7", checked_at=make_time("08:01:13"))],
            "retry",
            False,
        ),
        ([make_unsent_row(attempts=1, state="running")], [make_row(error="429", applied="")], "retry", False),
        ([make_row(error="429", applied="", state="running")], [make_row(error="429", applied="")], "reconcile", False),
        (
            [make_row(error="timeout", applied="", state="running")],
            [make_row(error="429", applied="", result_at=make_time("08:30:00"))],
            "reconcile",
            False,
        ),
        ([make_row(applied="yes")], [make_row()], "reconcile", False),
        ([make_row(applied="yes")], [make_unsent_row(run_id="R-2", approval="T-7")], "reconcile", False),
        ([make_row(applied="unknown")], [make_unsent_row(run_id="R-2", approval="T-7")], "reconcile", False),
        ([make_row(applied="unknown")], [make_row()], "retry", False),
        ([make_row(error="timeout", applied="")], [make_row(error="429", applied="")], "reconcile", False),
        ([make_unsent_row(first_sent_at="2026-09-01 08:00:00")], [make_row(error="429", applied="")], "retry", False),
    ],
)
def test_the_earlier_file_still_counts(since, before, after, verdict, is_reset):
    result = since(before, after)
    assert get_verdicts(result) == [verdict]
    assert ((2, "attempts", "counter-reset") in get_findings(result)) == is_reset
    for annotated in ("annotated.xlsx", "annotated.csv"):
        result.write(annotated)
        assert get_verdicts(audit(annotated)) == [verdict]


def test_an_approval_in_the_annotated_workbook_settles_a_remembered_reset(since):
    since([make_row(attempts=3, approval="T-7")], [make_unsent_row(approval="T-7")]).write("annotated.xlsx")
    book = load_workbook("annotated.xlsx")
    book["Ledger"]["K2"] = "T-8"
    book.save("approved.xlsx")
    assert get_verdicts(audit("approved.xlsx")) == ["first_run"]


def test_a_reset_is_remembered_through_a_chain_of_json_audits():
    audit(save_file(to_csv(make_row(attempts=2)))).write("1.json")
    audit(save_file(to_csv(make_unsent_row())), since="1.json").write("2.json")
    assert get_verdicts(audit(save_file(to_csv(make_row())), since="2.json")) == ["limit_stop"]


def test_a_filtered_audit_is_refused(cli):
    ledger = save_file(to_csv(make_row()))
    assert "lacks requests" in get_error_message(
        ledger, since=save_file(cli("check", ledger, "--due", "--format", "json").out, "a.json")
    )


def audit_in_turn(*ledgers, **options):
    """Audit each ledger with the JSON audit of the one before it as the baseline."""
    since = None
    for index, rows in enumerate(ledgers):
        result = audit(save_file(to_csv(*rows)), since=since, **options)
        result.write(since := f"{index}.json")
    return result


@pytest.mark.parametrize(
    ("first", "reason_code"),
    [
        (make_row(applied="yes"), "done_earlier"),
        (make_row(state="closed"), "stopped_earlier"),
        (make_row(manual="yes"), "stopped_earlier"),
        (make_row(applied="unknown"), "unconfirmed_earlier"),
        (make_row(attempts=3, error="429", approval="T-7"), "at_limit"),
    ],
)
def test_the_baseline_keeps_a_key_that_is_absent_for_several_audits(first, reason_code):
    other = [make_request(2)]
    returned = make_unsent_row(approval=first.get("approval", "")) if reason_code != "stopped_earlier" else make_row()
    result = audit_in_turn([first], other, other, [returned], [returned])
    assert result.rows.reason_code[0] == reason_code


def test_a_request_is_reported_as_vanished_once():
    other = [make_request(2)]
    assert audit_in_turn([make_row()], other).since["vanished"] == ["K-1"]
    Path("1.json").unlink()
    assert audit_in_turn([make_row()], other, other).since["vanished"] == []


def test_a_stale_no_stays_stale_until_it_is_dated():
    stale = [make_second_attempt()]
    assert get_verdicts(audit_in_turn([make_row()], stale, stale)) == ["reconcile"]
    assert get_verdicts(
        audit_in_turn([make_row()], stale, [make_second_attempt(checked_at=make_time("08:30:00"))])
    ) == ["retry"]


def test_an_appended_attempt_has_its_own_no():
    assert get_verdicts(audit_in_turn([make_row()], [make_row(), make_second_attempt()]))[-1] == "retry"


def test_a_key_is_as_old_as_the_baseline_shows():
    policy = {"safe_to_repeat": True, "key_ttl_s": 86_400}
    recent, old = (make_row(applied="", result_at=time) for time in (make_time("08:30:00"), "2026-08-20 08:00:01"))
    assert get_verdicts(audit_in_turn([recent], [recent], policy=policy)) == ["retry"]
    assert audit_in_turn([old], [recent], [recent], policy=policy).rows.reason_code[0] == "key_expired"


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (make_second_attempt(error="429", applied="no"), "unconfirmed_earlier"),
        (make_row(run_id="R-2", result_at=make_time("08:30:00"), error="429", applied="no"), "unconfirmed_earlier"),
        (make_second_attempt(error="429", applied="no", checked_at=make_time("08:30:00")), "not_applied"),
        (make_second_attempt(error="timeout", applied="no"), "not_applied"),
    ],
)
def test_the_no_of_a_later_definite_failure_is_no_verification(since, after, expected):
    assert since([make_row(error="timeout", applied="")], [after]).rows.reason_code[0] == expected
