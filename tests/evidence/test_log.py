"""`log`: who recorded what, and what was altered."""

import csv
import io

import pytest
from app_client import open_app
from ledgers import make_request, make_time, save_file
from recordings import list_files
from tracked import APPLIED, TIMEOUT, TrackedLedger

FIELDS = ("user", "kind", "key", "column", "old", "new")


@pytest.fixture(params=["ledger.csv", "ledger.xlsx"])
def ledger(request, cli):
    """Two rows at 08:10, an altered amount at 08:20, a deleted row at 08:30 and a recording at 08:40."""
    rows = [make_request(1, **TIMEOUT, amount=15000), make_request(2, **APPLIED, amount=72000)]
    ledger = TrackedLedger(cli, *rows, name=request.param, at="08:10:00")
    ledger.observe(rows[0] | {"amount": 51000}, rows[1], at="08:20:00")
    ledger.observe(rows[0] | {"amount": 51000}, at="08:30:00")
    ledger.record("K-1", "--owner", "=Billing", at="08:40:00", user="operator-b")
    ledger.check()
    return ledger


def test_the_log_lists_each_change_oldest_first_and_attributes_only_recordings(ledger):
    entries = ledger.read_log()
    assert [entry["time"][11:16] for entry in entries] == ["08:10", "08:10", "08:20", "08:30", "08:40"]
    assert [entry["user"] for entry in entries] == [None, None, None, None, "operator-b"]
    assert [entries[2][name] for name in FIELDS] == [None, "changed", "K-1", "amount", "15000", "51000"]
    assert (entries[3]["kind"], entries[3]["key"], "amount=72000" in entries[3]["old"]) == ("removed", "K-2", True)
    assert [entries[4][name] for name in FIELDS] == ["operator-b", "recording", "K-1", "owner", None, "=Billing"]


def test_keys_and_a_period_select_entries(ledger):
    assert [entry["kind"] for entry in ledger.read_log("K-2")] == ["added", "removed"]
    entries = ledger.read_log("--from", make_time("08:15"), "--until", make_time("08:35"))
    assert [entry["kind"] for entry in entries] == ["changed", "removed"]


def test_every_format_has_the_same_entries_and_writes_nothing(ledger):
    files, entries = list_files(), ledger.read_log()
    rows = list(csv.DictReader(io.StringIO(ledger.run("log", "--format", "csv").out.removeprefix("\ufeff"))))
    assert [(row["kind"], row["key"]) for row in rows] == [(entry["kind"], entry["key"]) for entry in entries]
    assert not rows[-1]["new"].startswith("=")
    lines = ledger.run("log").out.splitlines()
    assert len(lines) == len(entries)
    assert "15000 → 51000" in lines[2]
    assert list_files() == files


def test_an_undone_recording_stays_in_the_log(ledger):
    ledger.record("--undo", at="08:50:00", user="operator-b")
    entries = [entry for entry in ledger.read_log("K-1") if entry["user"]]
    assert [(entry["time"][11:16], entry["undone"]) for entry in entries] == [("08:40", True), ("08:50", False)]


def test_receipts_and_handovers_are_logged(ledger):
    save_file(f"created_at,order_id,status\n{make_time('08:00:00')},K-1,paid\n", "gateway.csv")
    ledger.record("--receipts", "gateway.csv", "--receipts-applied", "paid")
    with open_app(ledger.name) as app:
        app.fetch("handover", {})
    assert {"receipts", "handover"} <= {entry["kind"] for entry in ledger.read_log()}
