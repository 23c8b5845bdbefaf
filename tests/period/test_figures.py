"""Every figure of the period review, against a month whose truth is known and against small ledgers."""

import math
import statistics
from collections import Counter
from datetime import datetime, timedelta

import pytest
from generated_month import CAUSES, END, LIMITS, PREVIOUS_START, START, format_ledger, generate_requests
from ledgers import SAMPLES, drop_columns, make_request, save_file, to_csv
from reviews import ReviewPage, make_august_row

from ledger_audit.i18n.translator import Translator
from ledger_audit.reporters.formatting import format_duration


def format_seconds(seconds):
    return format_duration(Translator("en"), seconds)


def format_count_and_amount(requests):
    return [f"{len(requests):,}", f"{sum(request.amount for request in requests):,}"]


def list_attempts(requests, start=START, end=END):
    return [(request, attempt) for request in requests for attempt in request.attempts if start <= attempt.at < end]


@pytest.fixture(params=[1, 2])
def month(request, cli):
    requests = generate_requests(900, request.param)
    return requests, ReviewPage(cli, save_file(format_ledger(requests)))


def test_failures_equal_the_truth(month):
    requests, page = month
    current, previous = (
        [(request, attempt) for request, attempt in list_attempts(requests, *period) if attempt.error != "OK"]
        for period in ((START, END), (PREVIOUS_START, START))
    )
    for series, failures in (("This period", current), ("Previous", previous)):
        assert page.get_bars("By day", series) == Counter(f"08/{attempt.at:%d}" for _, attempt in failures)
        assert page.get_bars("By hour of day", series) == Counter(f"{attempt.at:%H}" for _, attempt in failures)
    assert page.get_table("Workflow") == {
        name: [str(sum(request.workflow == name for request, _ in failures)) for failures in (current, previous)]
        for name in LIMITS
    }
    assert page.get_table("Cause") == {
        name: [str(sum(attempt.error == error for _, attempt in failures)) for failures in (current, previous)]
        for error, name in CAUSES.items()
    }
    assert page.get_figures()["Failed attempts"] == str(len(current))
    assert f"{len({request.key for request, _ in current})} requests had a failed attempt" in page.text
    assert f"Previous period {len(previous)}" in page.text


def test_resolution_times_and_open_requests_equal_the_truth(month):
    requests, page = month
    durations = {"All": [], "By a retry": [], "Verified or closed": []}
    for request in requests:
        first, last = request.attempts[0], request.attempts[-1]
        if request.is_done and first.error != "OK" and START <= (resolved_at := last.checked_at or last.at) < END:
            for name in ("All", "By a retry" if last.error == "OK" else "Verified or closed"):
                durations[name].append((resolved_at - first.at).total_seconds())
    assert page.get_table("Resolved") == {
        name: [
            str(len(values)),
            format_seconds(statistics.median(values)),
            format_seconds(sorted(values)[math.ceil(0.9 * len(values)) - 1]),
        ]
        for name, values in durations.items()
    }
    expected, open_requests = {}, [request for request in requests if not request.is_done]
    for name, is_unverified in (("Look up first", True), ("Needs a decision", False)):
        members = [each for each in open_requests if each.attempts[-1].is_unverified == is_unverified]
        age = datetime(2026, 9, 1, 9, 0, 30) - min(request.attempts[0].at for request in members)
        count, amount = format_count_and_amount(members)
        expected[name] = [count, format_seconds(age.total_seconds()), amount]
    assert page.get_table("Still open") == expected
    assert page.get_figures()["Still open"] == str(len(open_requests))


def test_unknown_outcomes_equal_the_truth(month):
    requests, page = month
    groups = {"Proved applied": [], "Proved not applied": [], "Still unknown, or partly applied": []}
    for request in requests:
        if unknown := [attempt for _, attempt in list_attempts([request]) if attempt.is_unknown]:
            index = 2 if request.attempts[-1].is_unverified else 0 if unknown[-1].was_applied else 1
            list(groups.values())[index].append(request)
    assert page.get_table("Unknown outcomes") == {name: format_count_and_amount(each) for name, each in groups.items()}


def test_attempts_and_limits_equal_the_truth(month):
    requests, page = month
    attempts = list_attempts(requests)
    made = Counter(attempt.number for _, attempt in attempts)
    succeeded = Counter(attempt.number for _, attempt in attempts if attempt.was_applied and not attempt.is_unverified)
    assert page.get_table("Attempt") == {
        str(number): [str(count), str(succeeded[number]), f"{succeeded[number] / count:.1%}"]
        for number, count in made.items()
    }
    expected = {}
    for workflow, limit in LIMITS.items():
        if last := [each for request, each in attempts if (request.workflow, each.number) == (workflow, limit)]:
            failed = [attempt for attempt in last if not attempt.was_applied or attempt.is_unverified]
            counts = (len(last), len(last) - len(failed), sum(attempt.error != "HTTP 403" for attempt in failed))
            expected[f"{workflow} · {limit} attempts"] = list(map(str, counts))
    assert {name: cells[:3] for name, cells in page.get_table("Limit").items()} == expected


def test_the_sample_is_the_generated_month():
    assert (SAMPLES / "month.csv").read_bytes() == format_ledger(generate_requests(400)).encode()


@pytest.mark.parametrize(
    ("success_count", "stop_count", "stop_interval_s", "errors", "expected_advice"),
    [
        (15, 14, 3_600, ("503", "429"), "None: fewer than 30"),
        (20, 20, 3_600, ("503", "429"), "Consider one more"),
        (20, 20, 60, ("503", "429"), "20 stops were at 00:00–00:59"),
        (20, 20, 86_400, ("503", "429"), "20 stops were at 00:00–00:59"),
        (20, 20, 3_600, ("503", "429", "429", "429"), "15 stops have one cause (throttled)"),
        (0, 60, 3_600, ("503",), "Consider one fewer"),
        (0, 60, 10, ("503",), "60 stops were at"),
        (8, 32, 3_600, ("503", "429"), "Nothing suggests a change"),
        (40, 0, 0, (), "Nothing suggests a change"),
    ],
)
def test_advice_on_a_limit(cli, success_count, stop_count, stop_interval_s, errors, expected_advice):
    rows = [make_august_row(f"S{i}", attempts=3, error="OK", applied="yes") for i in range(success_count)]
    for index in range(stop_count):
        at = START + timedelta(seconds=1 + index * stop_interval_s)
        rows.append(make_request(index, attempts=3, result_at=at, error=errors[index % len(errors)]))
    assert expected_advice in ReviewPage(cli, save_file(to_csv(*rows))).get_table("Limit")["3 attempts"][3]


def test_attempts_that_were_overwritten_count_as_made_but_have_no_time_to_resolve(cli):
    rows = [make_august_row(1, attempts=3, error="OK", applied="yes"), make_august_row(2, error="OK", applied="yes")]
    page = ReviewPage(cli, save_file(to_csv(*rows)))
    assert page.get_table("Attempt") == {"1": ["2", "1", "50.0%"], "2": ["1", "0", "0.0%"], "3": ["1", "1", "100.0%"]}
    assert page.get_table("Resolved") is None
    assert "1 resolved request is left out" in page.text
    assert "2 earlier attempts are left out" in page.text


def test_high_attempt_numbers_share_a_row(cli):
    page = ReviewPage(cli, save_file(to_csv(make_august_row(1, attempts=1000, max_attempts=2000))))
    assert page.list_rows("Attempt")[6:] == [["7", "1", "0", "0.0%"], ["8+", "993", "0", "0.0%"]]


@pytest.mark.parametrize(
    ("row", "absent_part", "expected_reason"),
    [
        (make_august_row(1), "Previous", "the ledger has no earlier result"),
        (make_august_row(1), "Amount ", "the ledger has no amount column"),
        (make_august_row(1), "(no workflow)", "the ledger has no workflow column"),
        (make_august_row(1), "Retractions", "the ledger has no journal"),
        (make_august_row(1), "Reversed", "only the target's export shows them"),
        (make_august_row(1, at="10"), "By hour of day", "a date but no time"),
        (make_august_row(1, error="timeout", applied="yes"), "Median", "of the resolution is not recorded"),
        (make_august_row(1, state="closed"), "Median", "of the resolution is not recorded"),
        (make_august_row(1, attempts="2+"), "Succeeded", "does not count every attempt"),
        (make_august_row(1, result_at=""), "Failed attempts", "no row has a result time"),
        (drop_columns(make_august_row(1), "error"), "Failed attempts", "the ledger has no error column"),
    ],
)
def test_a_figure_that_the_data_cannot_give_is_left_out_with_its_reason(cli, row, absent_part, expected_reason):
    page = ReviewPage(cli, save_file(to_csv(row)))
    assert absent_part not in page.text
    assert expected_reason in page.text


def test_a_verification_on_its_own_row_ends_the_time_to_resolve(cli):
    failure = make_august_row(1, error="timeout", applied="unknown")
    page = ReviewPage(cli, save_file(to_csv(failure, make_august_row(1, "10 12:00:01", error="", applied="yes"))))
    assert page.list_rows("Resolved")[1] == ["Verified or closed", "1", "2 h", "2 h"]
    assert page.get_table("Unknown outcomes")["Proved applied"] == ["1"]


def test_an_unverified_timeout_stays_unknown_after_a_resend_succeeds(cli):
    resend = make_august_row(1, "10 10:01:01", attempts=2, error="OK", applied="yes")
    page = ReviewPage(cli, save_file(to_csv(make_august_row(1, error="timeout", applied=""), resend)))
    assert [count for _, count in page.list_rows("Unknown outcomes")] == ["0", "0", "1"]
    assert "1 request was sent again" in page.text


@pytest.mark.parametrize(
    ("period", "expected_title", "previous", "expected_count"),
    [
        ("--from 2026-03-01 --until 2026-03-31", "2026-03-01 ~ 2026-03-31", "2026-02-01 ~ 2026-02-28", "2"),
        ("--from 2026-04-01 --until 2026-06-30", "2026-04-01 ~ 2026-06-30", "2026-01-01 ~ 2026-03-31", "1"),
        ("--from 2026-03-25 --until 2026-03-31", "2026-03-25 ~ 2026-03-31", "2026-03-18 ~ 2026-03-24", "1"),
        ("--until 2026-03-01", "2025-12-01 ~ 2026-03-01", None, "2"),
        ("--from 2026-08-31", "2026-08-31 ~ 2026-09-01 09:00", "2026-08-29 14:59 ~ 2026-08-30", "0"),
        ("--from 2026-03-01 --until 2026-03-31 --timezone America/New_York", "03-01 ~ 2026-03-31", "2026-02-01", "2"),
        ("--from 1971-01-01 --until 9999-12-31", "~ 2026-09-01 09:00", None, "4"),
        ("--from 2027-01-01", "2027-01-01", "", "0"),
    ],
)
def test_period_bounds(cli, period, expected_title, previous, expected_count):
    times = ("2025-12-01 10:00:01", "2026-03-01 00:00:00", "2026-03-31 23:59:59", "2026-04-01 00:00:00")
    ledger = save_file(to_csv(*(make_request(index, result_at=at) for index, at in enumerate(times))))
    page = ReviewPage(cli, ledger, *period.split(), period=())
    assert expected_title in page.root.findtext(".//h1")
    assert page.get_figures()["Failed attempts"] == expected_count
    assert ("no earlier result" if previous is None else f"previous period is {previous}") in page.text


def test_an_empty_ledger_has_a_review(cli):
    cli("template")
    assert "no row has a result time" in ReviewPage(cli, "retry-ledger.csv").text


def test_duplicates_are_counted_by_state_in_the_period_of_their_last_application(cli):
    times = {1: "08-10", 2: "08-10", 3: "08-11", 4: "07-10", 5: "08-12"}
    rows = [
        make_request(n, result_at=f"2026-{day} 10:00:01", error="OK", applied="yes", amount=100 * n)
        for n, day in times.items()
    ]
    statuses = {1: "paid paid", 2: "paid paid refunded", 3: "paid paid paid", 4: "paid paid", 5: "paid"}
    entries = [
        {"request_key": f"K-{n}", "status": status, "time": f"2026-{times[n]} 10:00:0{i}", "amount": 100 * n}
        for n, words in statuses.items()
        for i, status in enumerate(words.split())
    ]
    options = ("--receipts", save_file(to_csv(*entries), "gateway.csv"), "--receipts-applied", "paid")
    page = ReviewPage(cli, save_file(to_csv(*rows)), *options, "--receipts-reversed", "refunded")
    assert page.get_table("Duplicates") == {"Found": ["3", "900"], "Reversed": ["1", "200"], "Still open": ["2", "700"]}
