"""The options for schedulers and monitors."""

import re
from pathlib import Path

import pytest
from ledgers import AS_OF, audit_rows, make_request, make_row, make_second_attempt, make_time, save_file, to_csv
from prometheus_client.parser import text_string_to_metric_families

# As of 09:00:30: an unknown outcome of 40 minutes, a stop of 20 minutes, and a retry that is 10 minutes overdue.
ROWS = [
    make_request(1, error="timeout", applied="", result_at=make_time("08:20:30"), workflow='re"fund\n1'),
    make_request(2, error="403", result_at=make_time("08:40:30"), workflow="mail"),
    make_request(3, result_at=make_time("08:50:20"), workflow="mail"),
    make_request(4, error="OK", applied="yes", result_at="2026-08-25 10:00:01"),
]


@pytest.mark.parametrize(
    ("options", "expected_keys"),
    [
        ("", []),
        ("--fail-on reconcile", ["K-1"]),
        ("--fail-on reconcile --older-than 40m", ["K-1"]),
        ("--fail-on reconcile --older-than 41분", []),
        ("--fail-on stopped --fail-on overdue", ["K-2", "K-3"]),
        ("--fail-on stopped --fail-on overdue --older-than 900", ["K-2"]),
        ("--fail-on overdue --older-than 1d", []),
        ("--fail-on reconcile --only done --from 2026-09-02", ["K-1"]),
    ],
)
def test_fail_on(cli, options, expected_keys):
    run = cli("check", save_file(to_csv(*ROWS)), *options.split(), *AS_OF)
    assert (run.status, re.findall(r"K-\d", run.err)) == (int(bool(expected_keys)), expected_keys)


def test_an_unknown_outcome_without_a_time_counts_as_old(cli):
    ledger = save_file(to_csv(make_row(applied="unknown", result_at="")))
    assert cli("check", ledger, "--fail-on", "reconcile", "--older-than", "1d", *AS_OF).status == 1


def test_an_attempt_in_flight_is_as_old_as_its_start(cli):
    start = make_second_attempt(
        state="running", result_at="", error="", applied="", first_sent_at=make_time("09:00:01")
    )
    check = ("check", save_file(to_csv(make_row(first_sent_at=make_time("08:00:00")), start)), *AS_OF)
    assert [cli(*check, "--fail-on", "reconcile", "--older-than", age).status for age in ("10s", "1m")] == [1, 0]


def test_prometheus_gauges(cli):
    text = cli("check", save_file(to_csv(*ROWS)), "--format", "prometheus", *AS_OF).out
    values = {
        (sample.name.removeprefix("ledger_audit_"), *dict(sorted(sample.labels.items())).values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert {key: value for key, value in values.items() if value} == {
        ("requests", "reconcile", 're"fund\n1'): 1,
        ("requests", "manual_stop", "mail"): 1,
        ("requests", "retry", "mail"): 1,
        ("requests", "done", ""): 1,
        ("due_requests", "mail"): 1,
        ("oldest_age_seconds", "reconcile", 're"fund\n1'): 2400,
        ("oldest_age_seconds", "stopped", "mail"): 1200,
        ("oldest_age_seconds", "overdue", "mail"): 600,
        ("last_success_timestamp_seconds", ""): 1787619601,
        ("findings", "warning"): 1,
        ("timestamp_seconds",): 1788220830,
    }
    assert values["requests", "reconcile", "mail"] == 0


def test_prometheus_gauges_of_an_empty_ledger(cli):
    cli("template")
    run = cli("check", "retry-ledger.csv", "--format", "prometheus")
    assert 'ledger_audit_requests{verdict="reconcile",workflow=""} 0.0' in run.out


def test_markdown_is_the_handover_note(cli):
    ledger = save_file(to_csv(*ROWS))
    cli("report", ledger, "-o", "note.md", *AS_OF)
    assert cli("check", ledger, "--format", "markdown", *AS_OF).out == Path("note.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("period", "success_rate", "error_classes"),
    [
        ([], (1, 4), ["timeout", "transient", "denied"]),
        (["--until", "2026-08-25"], (1, 1), []),
        (["--from", "2026-08-26"], (0, 3), ["timeout", "transient", "denied"]),
        (["--from", make_time("08:30:00"), "--until", make_time("08:50:20")], (0, 1), ["denied"]),
    ],
)
def test_the_period_limits_the_metrics_but_not_the_verdicts(cli, period, success_rate, error_classes):
    document = cli("check", save_file(to_csv(*ROWS)), "--format", "json", *period, *AS_OF).json
    metrics = document["metrics"]
    assert (tuple(metrics["success_rate"].values()), list(metrics["errors_by_class"])) == (success_rate, error_classes)
    assert [row["verdict"] for row in document["rows"]] == ["reconcile", "manual_stop", "retry", "done"]


def test_success_in_an_approved_second_run_is_no_first_try_success():
    second_run = make_row(run_id="R-2", result_at=make_time("08:30:01"), error="OK", applied="yes", approval="CHG-1")
    metrics = audit_rows(make_row(error="403"), second_run, make_request(3, error="OK", applied="yes")).metrics
    assert (metrics["success_rate"], metrics["first_try_success_rate"]) == (
        {"count": 2, "of": 2},
        {"count": 1, "of": 2},
    )


def test_worst_case_calls_use_the_inner_attempts_of_each_workflow():
    assert audit_rows(*ROWS, policy={"workflow": {"mail": {"inner_attempts": 4}}}).metrics["worst_case_calls"] == 12
