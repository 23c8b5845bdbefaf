"""The parts of the period review that come from the journal's log."""

import csv
from pathlib import Path

import pytest
from ledgers import ZONE, save_file, to_csv
from reviews import ReviewPage, make_august_row


@pytest.fixture
def run_at(cli, monkeypatch):
    """Return a function that runs a command on ledger.csv as `user` at a time in 2026."""

    def run_command(time, user, command, *arguments):
        monkeypatch.setattr("getpass.getuser", lambda: user)
        run = cli(command, "ledger.csv", *arguments, "--now", f"2026-{time}", "--timezone", ZONE)
        assert run.status != 2, run.err

    return run_command


def read_rows():
    return list(csv.DictReader(Path("ledger.csv").read_text(encoding="utf-8-sig").splitlines()))


def test_approvals_retractions_and_edits_are_counted_by_user(cli, run_at):
    stopped = [make_august_row(number, error="403", amount=100, approval="") for number in (1, 2, 3, 4, 5)]
    done = [make_august_row(number, error="OK", applied="yes", amount=100) for number in (6, 7, 8)]
    save_file(to_csv(*stopped, *done))
    run_at("08-11 09:00", "kim", "record", "K-1", "--resume", "--approval", "CHG-1")
    run_at("08-12 09:00", "lee", "record", "K-2", "--resume", "--approval", "CHG-2")
    run_at("08-12 10:00", "lee", "record", "--undo")
    run_at("08-13 09:00", "kim", "record", "K-6", "--set", "amount=200")
    run_at("08-13 10:00", "kim", "record", "K-5", "--set", "amount=200")
    rows = [row | {"amount": 300} if row["request_key"] == "K-7" else row for row in read_rows()]
    rerun = make_august_row(3, "14 08:00:01", run_id="R-30", approval="CHG-3")
    rows += [rerun, rerun | {"attempts": 2, "result_at": "2026-08-14 08:01:01"}]
    rows.append(make_august_row(4, run_id="R-40", attempts=0, result_at="", error="", applied="", approval="pending"))
    save_file(to_csv(*(row for row in rows if row["request_key"] != "K-8")))
    run_at("08-14 09:00", "park", "check")
    run_at("09-01 08:00", "kim", "record", "K-5", "--resume", "--approval", "CHG-5")

    page = ReviewPage(cli, "ledger.csv")
    unknown = "Unknown (file edit)"
    assert page.get_table("User") == {"kim": ["1", "0", "1"], "lee": ["1", "1", "0"], unknown: ["1", "0", "2"]}
    entries = sorted(page.list_rows("Time"))
    assert [entry[:4] for entry in entries] == [
        ["08-11 09:00", "kim", "Approval", "K-1"],
        ["08-12 09:00", "lee", "Approval", "K-2"],
        ["08-12 10:00", "lee", "Undo", "K-2"],
        ["08-13 09:00", "kim", "Edit", "K-6"],
        ["08-14 09:00", unknown, "Approval", "K-3"],
        ["08-14 09:00", unknown, "Edit", "K-7"],
        ["08-14 09:00", unknown, "Edit", "K-8"],
    ]
    changes = ["CHG-1", "Later undone · CHG-2", "", "amount: 100 → 200", "CHG-3", "amount: 100 → 300", "Row deleted"]
    assert [entry[4] for entry in entries] == changes


def test_a_recording_dates_a_resolution(cli, run_at):
    save_file(to_csv(make_august_row(1, error="403"), make_august_row(2, error="timeout", applied="unknown")))
    run_at("08-10 11:00:01", "kim", "record", "K-1", "--close", "--note", "Cancelled")
    run_at("08-10 13:00:01", "kim", "record", "K-2", "--applied", "yes")
    page = ReviewPage(cli, "ledger.csv")
    assert page.get_table("Resolved")["Verified or closed"] == ["2", "2 h", "3 h"]
    assert page.get_table("Unknown outcomes")["Proved applied"] == ["1"]
    assert "The log has no approval" in page.text
