"""A kill, a full disk, other users and other programs lose nothing."""

import errno
import os
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from ledgers import AS_OF, NOW, ZONE, make_request, make_row
from recordings import STORAGES, RecordedLedger, list_files
from sqlalchemy import Engine, event

from ledger_audit import LedgerError
from ledger_audit.config.options import AuditOptions
from ledger_audit.recording import Instruction, record_instruction

TIMED_OUT = make_row(error="timeout", applied="")
KILL_SCRIPT = """
import os, pathlib, signal, sys
from ledger_audit.cli import main

name, timing, *arguments = sys.argv[1:]
owner = os if name == "fsync" else pathlib.Path
function = getattr(owner, name)

def kill_process(*values):
    if timing == "after":
        function(*values)
    os.kill(os.getpid(), signal.SIGKILL)

setattr(owner, name, kill_process)
main(arguments)
"""


def record_concurrently(ledger, instructions):
    """Return whether each instruction was recorded."""

    def try_record(instruction):
        try:
            return bool(record_instruction(AuditOptions([ledger.path], now=NOW, timezone=ZONE), instruction))
        except LedgerError:
            return False

    with ThreadPoolExecutor(len(instructions)) as pool:
        return list(pool.map(try_record, instructions))


def call_before(monkeypatch, owner, name, callback):
    function = getattr(owner, name)

    def call_both(*arguments):
        callback()
        return function(*arguments)

    monkeypatch.setattr(owner, name, call_both)


def raise_error(code):
    raise OSError(code, os.strerror(code))


@pytest.mark.parametrize("storage", STORAGES)
def test_simultaneous_recordings_are_all_kept(cli, storage):
    keys = [f"K-{number}" for number in range(4)]
    ledger = RecordedLedger(cli, storage, *map(make_request, range(4)))
    assert all(record_concurrently(ledger, [Instruction([key], close=True, in_place=storage == "csv") for key in keys]))
    if storage != "journal":
        Path("ledger.journal.db").unlink()
    assert ledger.get_text("state") == ["closed"] * 4
    assert list_files().keys() <= {ledger.path, "ledger.journal.db"}


@pytest.mark.parametrize("storage", STORAGES)
def test_one_of_several_simultaneous_starts_succeeds(cli, storage):
    ledger = RecordedLedger(cli, storage, make_row())
    assert sum(record_concurrently(ledger, [Instruction(["K-1"], started=True, in_place=storage == "csv")] * 4)) == 1
    assert ledger.get_text("state") == ["", "running"]


@pytest.mark.parametrize("storage", ["xlsx", "csv"])
def test_a_file_saved_meanwhile_is_not_overwritten(cli, monkeypatch, storage):
    ledger = RecordedLedger(cli, storage, TIMED_OUT)
    call_before(monkeypatch, os, "fsync", lambda: ledger.save_rows(TIMED_OUT, make_request(2)))
    assert "saved after it was read" in ledger.try_record("K-1", "--applied", "no").err
    assert ledger.audit().rows.verdict.tolist() == ["reconcile", "retry"]


@pytest.mark.parametrize("lock_name", ["~$ledger.xlsx", ".~lock.ledger.xlsx#"])
def test_a_workbook_that_is_open_is_not_edited(cli, lock_name):
    ledger = RecordedLedger(cli, "xlsx", TIMED_OUT)
    Path(lock_name).touch()
    assert "close it and try again" in ledger.get_rejection("K-1", "--applied", "no")


@pytest.mark.parametrize(("owner", "name", "code"), [(os, "fsync", errno.ENOSPC), (Path, "replace", errno.EACCES)])
def test_a_failed_write_records_nothing(cli, monkeypatch, owner, name, code):
    ledger = RecordedLedger(cli, "xlsx", TIMED_OUT)
    content = Path(ledger.path).read_bytes()
    call_before(monkeypatch, owner, name, lambda: raise_error(code))
    assert ledger.try_record("K-1", "--applied", "no").status == 2
    assert (Path(ledger.path).read_bytes(), ledger.get_decision().verdict) == (content, "reconcile")
    assert list_files().keys() <= {ledger.path, "ledger.journal.db"}


def test_a_full_journal_leaves_the_file_unedited(cli):
    ledger = RecordedLedger(cli, "xlsx", TIMED_OUT)
    ledger.record("K-1", "--owner", "Billing")
    with closing(sqlite3.connect("ledger.journal.db")) as connection:
        (page_count,) = connection.execute("PRAGMA page_count").fetchone()

    def limit_size(connection, _):
        connection.execute(f"PRAGMA max_page_count = {page_count}")

    event.listen(Engine, "connect", limit_size)
    try:
        assert "full" in ledger.get_rejection("K-1", "--applied", "no", "--note", "x" * 2000)
    finally:
        event.remove(Engine, "connect", limit_size)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
@pytest.mark.parametrize(
    ("function_name", "timing", "states"),
    [("fsync", "after", [""]), ("replace", "before", ["", "running"]), ("replace", "after", ["", "running"])],
)
def test_a_killed_recording_is_whole_or_absent(cli, function_name, timing, states):
    ledger = RecordedLedger(cli, "xlsx", make_row())
    command = [sys.executable, "-c", KILL_SCRIPT, function_name, timing, "record", ledger.path, "K-1", "--started"]
    assert subprocess.run([*command, *AS_OF]).returncode == -signal.SIGKILL
    assert ledger.get_text("state") == states
    ledger.record("K-1", "--owner", "Billing")
    ledger.record("--undo")
    assert ledger.get_text("state") == states
