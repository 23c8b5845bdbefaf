"""Each form of `record`, on a workbook, on a CSV file and through the journal alone."""

import csv
import os
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from ledgers import (
    SAMPLES,
    ZONE,
    audit,
    drop_columns,
    make_request,
    make_row,
    make_second_attempt,
    make_time,
    make_unsent_row,
    save_file,
    to_csv,
)
from recordings import STORAGES, RecordedLedger, list_files

TIMED_OUT = make_row(error="timeout", applied="", state="reconcile")
DENIED = make_row(error="403", state="manual_stop")
DUE = make_row(next_wait_s=10, state="retry")


# For checks that come before the storage is chosen.
ONE_STORAGE = pytest.mark.parametrize("create_ledger", ["csv"], indirect=True)


@pytest.fixture(params=STORAGES)
def create_ledger(request, cli):
    return lambda *rows: RecordedLedger(cli, request.param, *rows)


@pytest.mark.parametrize(
    ("answer", "verdict"), [("yes", "done"), ("no", "retry"), ("partial", "reconcile"), ("unknown", "reconcile")]
)
def test_a_verification_sets_the_verdict_and_the_recorded_decision(create_ledger, answer, verdict):
    ledger = create_ledger(TIMED_OUT, make_request(2))
    output = ledger.record("K-1", "--applied", answer)
    assert f"(empty) → {answer}" in output
    assert ledger.get_decision().verdict == verdict
    assert ledger.get_text("state") == [verdict, ""]
    assert ledger.get_text("next_wait_s") == ["10" if answer == "no" else "", ""]
    assert ledger.get_text("checked_at")[0].startswith(make_time("09:00:30"))
    assert ledger.list_errors() == []


def test_one_dated_no_settles_every_earlier_attempt(create_ledger):
    ledger = create_ledger(TIMED_OUT, make_second_attempt(error="timeout", applied=""))
    ledger.record("K-1", "--applied", "no", "--checked-at", make_time("08:30:00"))
    assert ledger.get_decision().due


def test_yes_counts_the_attempt_that_it_implies(create_ledger):
    ledger = create_ledger(make_unsent_row(state="first_run", next_wait_s=0))
    output = ledger.record("K-1", "--applied", "yes", "--result-id", "00712")
    assert (ledger.get_text("attempts"), ledger.get_text("result_id")) == (["1"], ["00712"])
    assert (ledger.get_decision().verdict, ledger.list_errors()) == ("done", [])
    assert "A next run was recorded for K-1" in output


def test_unknown_withdraws_an_earlier_no(create_ledger):
    ledger = create_ledger(make_row(checked_at=make_time("08:20:00")), make_second_attempt(error="429", applied=""))
    ledger.record("K-1", "--applied", "unknown")
    assert ledger.get_decision().verdict == "reconcile"


def test_replacing_a_yes_needs_a_note(create_ledger):
    ledger = create_ledger(TIMED_OUT)
    ledger.record("K-1", "--applied", "yes")
    assert "--note" in ledger.get_rejection("K-1", "--applied", "no")
    ledger.record("K-1", "--applied", "no", "--note", "that was another order", at="09:00:20")
    assert ledger.get_decision().due
    assert ledger.get_text("note") == ["that was another order"]


@ONE_STORAGE
def test_a_no_inside_settle_s_is_rejected_with_the_time_from_which_it_counts(create_ledger):
    ledger = create_ledger(TIMED_OUT)
    assert make_time("08:01:01") in ledger.get_rejection("K-1", "--applied", "no", at="08:01:00")
    ledger.record("K-1", "--applied", "no", at="08:01:01")
    assert ledger.get_decision().verdict == "retry"


@pytest.mark.parametrize("result_at", ["2026/09/01", "this morning"])
def test_an_imprecise_result_time_is_bounded_by_the_modification_time(create_ledger, result_at):
    ledger = create_ledger(TIMED_OUT | {"result_at": result_at})
    modified_at = datetime(2026, 9, 1, 9, 0, 0, tzinfo=ZoneInfo(ZONE)).timestamp()
    os.utime(ledger.path, (modified_at, modified_at))
    assert make_time("09:01:00") in ledger.get_rejection("K-1", "--applied", "no")
    ledger.record("K-1", "--applied", "no", at="09:01:00")
    os.utime(ledger.path)
    assert ledger.get_decision(at="09:02:00").verdict == "retry"


def test_a_manual_send_from_start_to_success(create_ledger):
    ledger = create_ledger(DUE, make_request(2))
    ledger.record("K-1", "--started")
    assert ledger.get_decision().reason_code == "running"
    assert "Do not send K-1" in ledger.get_rejection("K-1", "--started")
    assert "--error" in ledger.get_rejection("K-1", "--applied", "no", at="09:30:00")
    assert "--error" in ledger.get_rejection("K-1", "--close")

    ledger.record("K-1", "--error", "429", at="09:00:35")
    assert make_time("09:00:55") in ledger.get_rejection("K-1", "--started", at="09:00:54")
    ledger.record("K-1", "--started", at="09:00:55")
    ledger.record("K-1", "--applied", "yes", at="09:00:58")
    assert ledger.get_decision(at="09:01:00").verdict == "done"
    assert ledger.get_text("attempts") == ["1", "1", "2", "2", "3", "3"]
    assert ledger.list_errors(at="09:01:00") == []


def test_a_crash_is_recorded_and_then_verified(create_ledger):
    ledger = create_ledger(make_row(result_at="", error="", applied="", state="running"))
    ledger.record("K-1", "--error", "crash")
    assert ledger.get_decision().reason_code == "unconfirmed"
    ledger.record("K-1", "--applied", "no", at="09:01:30")
    assert ledger.get_decision(at="09:02:00").due


def test_an_error_without_a_start_is_one_more_attempt(create_ledger):
    ledger = create_ledger(make_unsent_row(state="first_run"))
    ledger.record("K-1", "--error", "timeout, password=hunter2secret")
    assert ledger.get_decision().verdict == "reconcile"
    assert ledger.get_text("attempts") == ["0", "1"]
    assert not any(b"hunter2secret" in content for content in list_files().values())


@pytest.mark.parametrize(
    ("row", "message"),
    [(TIMED_OUT, "reconcile"), (make_row(applied="yes"), "done"), (make_row(next_wait_s=99), "--fix-schedule")],
)
def test_started_is_rejected_unless_the_request_is_due(cli, row, message):
    assert message in RecordedLedger(cli, "csv", row).get_rejection("K-1", "--started")


@pytest.mark.parametrize(
    "row",
    [
        DENIED,
        make_row(attempts=3),
        make_row(state="manual_stop"),
        make_row(state="closed"),
        make_row(manual="yes"),
        make_row(note="do not retry"),
        drop_columns(DENIED, "run_id"),
        drop_columns(DENIED, "request_key") | {"run_id": "K-1"},
    ],
)
@pytest.mark.parametrize("storage", ["csv", "journal"])
def test_a_resumed_request_can_be_sent(cli, storage, row):
    ledger = RecordedLedger(cli, storage, row)
    ledger.record("K-1", "--resume", "--approval", "token renewed")
    assert ledger.get_decision().verdict == "first_run"
    assert ledger.get_text("approval") == ["", "approved: token renewed"]
    ledger.record("K-1", "--started")
    ledger.record("K-1", "--error", "429")
    assert ledger.get_decision().verdict == "retry"


@ONE_STORAGE
def test_resume_needs_a_new_approval_a_live_deadline_and_the_outcome_no(create_ledger):
    ledger = create_ledger(
        DENIED | {"deadline": make_time("08:30:00")}, make_request(2, attempts=3, error="timeout", applied="")
    )
    resume = ("--resume", "--approval", "CHG-101")
    assert "may have been applied" in ledger.get_rejection("K-1", "K-2", *resume, "--deadline", "2026-09-02")
    assert "--deadline" in ledger.get_rejection("K-1", *resume)
    for text in ("pending", "OPS-1 rejected", "승인 안 남", "NaN"):
        assert "not an approval" in ledger.get_rejection("K-1", "--resume", "--approval", text)
    ledger.record("K-1", *resume, "--deadline", "2026-09-01")
    assert ledger.get_decision(at="23:59:00").due
    ledger.record("K-1", "--error", "403")
    assert "already been used" in ledger.get_rejection("K-1", *resume)


def test_close_owner_and_note(create_ledger):
    ledger = create_ledger(DUE | {"note": "asked the bank"}, make_request(2, applied="", next_wait_s=10))
    ledger.record("K-1", "--close", "--note", "order cancelled")
    ledger.record("K-2", "--owner", "=SUM(A1)")
    assert ledger.get_decision().verdict == "closed"
    assert ledger.get_text("note") == ["asked the bank / order cancelled", ""]
    assert ledger.get_text("owner") == ["", "=SUM(A1)"]
    assert ledger.list_errors() == ["unsafe-retry"]  # naming an owner does not hide the scheduled run of K-2


def test_fix_schedule_lifts_a_blocker(create_ledger):
    ledger = create_ledger(
        make_row(next_wait_s=99, state="limit_stop", next_run_at=""), make_request(2, next_run_at=make_time("08:00:02"))
    )
    ledger.record("K-1", "K-2", "--fix-schedule")
    assert ledger.get_decision().due
    assert ledger.get_decision("K-2").due
    assert "Nothing to record" in ledger.record("K-1", "--fix-schedule")


@pytest.mark.parametrize(
    "arguments",
    [
        ("--applied", "yes", "--result-id", "T-1"),
        ("--applied", "unknown", "--note", "asked"),
        ("--started",),
        ("--error", "timeout"),
        ("--close",),
        ("--owner", "Billing"),
    ],
)
def test_undo_restores_the_ledger(create_ledger, arguments):
    ledger = create_ledger(DUE, make_request(2))
    content, rows = Path(ledger.path).read_bytes(), ledger.audit().rows
    ledger.record("K-1", *arguments)
    assert "Undone" in ledger.record("--undo")
    assert ledger.audit().rows.equals(rows)
    assert ledger.storage == "xlsx" or Path(ledger.path).read_bytes() == content
    assert "no recording" in ledger.get_rejection("--undo")


@ONE_STORAGE
def test_undo_takes_only_the_callers_recording_and_none_that_an_attempt_followed(create_ledger, monkeypatch):
    ledger = create_ledger(TIMED_OUT, make_request(2))
    monkeypatch.setenv("LOGNAME", "first")
    ledger.record("K-1", "--applied", "no")
    ledger.record("K-2", "--close")
    monkeypatch.setenv("LOGNAME", "second")
    ledger.record("K-1", "--started")
    monkeypatch.setenv("LOGNAME", "first")
    ledger.record("--undo")
    assert (ledger.get_decision().reason_code, ledger.get_decision("K-2").verdict) == ("running", "retry")
    assert "another attempt" in ledger.get_rejection("--undo")


def test_undo_is_rejected_after_a_cell_has_changed(create_ledger):
    ledger = create_ledger(TIMED_OUT)
    ledger.record("K-1", "--applied", "no")
    ledger.save_rows(TIMED_OUT | {"applied": "yes"})
    assert "have changed" in ledger.get_rejection("--undo")


def test_one_unknown_key_or_a_dry_run_changes_nothing(create_ledger):
    ledger = create_ledger(TIMED_OUT)
    assert "no request K-11" in ledger.get_rejection("K-1", "K-11", "--close")
    files = list_files()
    assert "reconcile → closed" in ledger.record("K-1", "--close", "--dry-run")
    assert list_files() == files


@ONE_STORAGE
def test_keys_come_from_a_file_as_excel_saves_it(create_ledger):
    ledger = create_ledger(make_row(request_key="주문 1"), make_request(2), make_request(3))
    ledger.record("K-3", "--close", "--keys-from", save_file("주문 1 \r\n\r\nK-3\r\n".encode("utf-16"), "keys.txt"))
    assert ledger.get_text("state") == ["closed", "", "closed"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("K-1",), "Specify what to record"),
        (("--close",), "at least one request key"),
        (("K-1", "--close", "--started"), "cannot be used together"),
        (("K-1", "--undo"), "cannot be used together"),
        (("K-1", "--resume"), "needs --approval"),
        (("K-1", "--resume", "--approval", "..."), "--approval is a placeholder"),
        (("K-1", "--applied", "N"), "yes, no, partial, unknown"),
        (("K-1", "--applied", "no", "--checked-at", "soon"), "not a date and time"),
        (("K-1", "--applied", "no", "--checked-at", "2026-09-02"), "in the future"),
        (("K-1", "--owner", "a\x1b[2J"), "control characters"),
        (("--skip-line", "2"), "not an incomplete line"),
    ],
)
def test_bad_options_are_rejected(cli, arguments, message):
    assert message in RecordedLedger(cli, "csv", DUE).get_rejection(*arguments)


@pytest.mark.parametrize("storage", STORAGES)
def test_recorded_receipts_give_the_same_verdicts_without_the_export(cli, storage):
    with (SAMPLES / "outage.csv").open(encoding="utf-8-sig") as file:
        ledger = RecordedLedger(cli, storage, *csv.DictReader(file))
    receipts = {
        "receipts": str(SAMPLES / "outage-gateway.csv"),
        "receipts_applied": "paid",
        "receipts_until": make_time("08:30"),
    }
    expected = ledger.audit(**receipts).rows.verdict.tolist()
    assert expected != ledger.audit().rows.verdict.tolist()
    options = [word for name, value in receipts.items() for word in (f"--{name.replace('_', '-')}", value)]
    ledger.record(*options)
    assert ledger.audit().rows.verdict.tolist() == expected
    assert "Nothing to record" in ledger.record(*options)


def test_receipts_never_replace_a_yes_that_the_export_lacks(cli):
    sent = {"error": "timeout", "first_sent_at": make_time("08:00:00")}
    ledger = RecordedLedger(cli, "csv", *(make_request(n, applied="yes" * (n < 3), **sent) for n in (1, 2, 3)))
    entries = [("W-1", "06:00:00"), ("K-1", "08:00:01"), ("W-2", "08:30:00")]
    export = to_csv(*({"order_id": key, "status": "paid", "created_at": make_time(time)} for key, time in entries))
    options = ("--receipts", save_file(export, "gateway.csv"), "--receipts-applied", "paid")
    for _ in range(2):
        ledger.record(*options, "--receipts-until", make_time("08:30:00"), "--note", "gateway")
    assert ledger.get_text("applied") == ["yes", "yes", ""]


@pytest.mark.parametrize(
    ("name", "content", "row_number"),
    [
        ("ledger.csv", to_csv(DUE) + "R-1,K-", 3),
        ("ledger.jsonl", str(DUE).replace("'", '"') + '\n{"run_id": "R-', 2),
    ],
)
def test_a_skipped_line_counts_again_when_it_changes(cli, name, content, row_number):
    assert audit(save_file(content, name)).counts.get("retry", 0) == 0
    assert cli("record", name, "--skip-line", row_number).status == 0
    assert audit(name).rows.verdict.tolist() == ["retry"]
    assert audit(save_file(content + "1", name)).counts.get("retry", 0) == 0


def test_a_truncated_line_with_a_complete_key_cannot_be_skipped(cli):
    run = cli("record", save_file(to_csv(DUE) + "R-1,K-1,2026-09"), "--skip-line", 3)
    assert (run.status, "complete key" in run.err) == (2, True)
