import os
import shutil
import socket
import sqlite3
import stat
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest
from journals import Clock, Replies, get_absolute

from ledger_audit import Journal, LedgerError, SendBlockedError
from ledger_audit.storage import database
from ledger_audit.storage.database import open_database
from ledger_audit.storage.schema import METADATA

VERSION_1 = Path(__file__).parents[1] / "cases" / "journal-v1.db"


def get_error(location, key="invoice-1"):
    """Return the error of a call that must not send."""
    with pytest.raises(LedgerError) as raised:
        Journal(get_absolute(location)).run(key, Replies(), timeout_s=30)
    return raised.value


def execute_sql(statement, path="a.db"):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


def test_a_locked_journal_sends_nothing(monkeypatch):
    monkeypatch.setattr(database, "BUSY_TIMEOUT_S", 0.05)
    Journal(get_absolute("a.db")).run("invoice-0", Replies(None))
    with open_database("a.db") as other, other.begin():
        assert get_error("a.db").code == "journal_locked"
    assert not list(Path().glob("*.lock"))


def test_a_full_journal_sends_nothing_without_a_start_row():
    journal, sent_keys, codes = Journal(get_absolute("a.db")), [], set()
    journal._context.sessions.get_session()._execute("PRAGMA max_page_count = 1").close()  # limits it to its size
    for index in range(200):
        try:
            journal.run(
                f"invoice-{index}",
                lambda attempt: sent_keys.append(attempt.request_key) or ("x" * 5000 if len(sent_keys) == 1 else None),
            )
        except LedgerError as error:
            codes.add(error.code)
    assert codes == {"journal_full", "journal_result_lost"}
    assert set(sent_keys) == {key for (key,) in execute_sql("SELECT request_key FROM ledger_audit_rows")}


@pytest.mark.parametrize("damage", [lambda content: b"run_id,attempts\n" * 50, lambda content: content[:5000]])
def test_a_corrupt_journal_sends_nothing_and_is_left_alone(damage):
    Journal(get_absolute("a.db")).close()
    Path("a.db").write_bytes(content := damage(Path("a.db").read_bytes()))
    assert get_error("a.db").code == "journal_corrupt"
    assert Path("a.db").read_bytes() == content


def test_a_newer_schema_is_rejected(cli):
    Journal(get_absolute("a.db")).close()
    execute_sql("UPDATE ledger_audit_settings SET value = '3' WHERE name = 'schema_version'")
    assert get_error("a.db").code == "journal_version"
    assert "Upgrade ledger-audit" in cli("check", "a.db").err


def test_creation_removes_the_temporary_file_of_a_killed_process():
    for name, age_s in ((".a.db.0123456789ab.tmp", 3600), (".a.db.ba9876543210.tmp", 0)):
        Path(name).touch()
        os.utime(name, (time.time() - age_s,) * 2)
    Journal(get_absolute("a.db")).close()
    assert {path.name for path in Path().iterdir()} == {"a.db", ".a.db.ba9876543210.tmp"}


def test_a_missing_directory_is_an_error():
    assert "missing" in str(get_error("missing/a.db"))


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@{}/db",
        "postgresql://me:a@hunter2@{}/db",
        "mysql://me:hunter2@{}",
        "postgresql://me@{}/db?password=a@hunter2",
    ],
)
def test_an_unusable_url_is_an_error_without_its_password(url):
    with socket.socket() as reserved:  # bound but not listening, so connections are refused
        reserved.bind(("127.0.0.1", 0))
        message = str(get_error(url.format(f"127.0.0.1:{reserved.getsockname()[1]}")))
    assert "127.0.0.1" in message
    assert "hunter2" not in message


@pytest.mark.skipif(sys.platform == "win32", reason="file modes are POSIX")
def test_modes_of_a_script_journal_and_of_a_ledger_journal():
    Journal(get_absolute("script %20?#.db")).close()
    open_database("ledger.db", create=True, mode=0o664).close()
    for name, expected in (("script %20?#.db", (0o600, "wal")), ("ledger.db", (0o664, "delete"))):
        assert (stat.S_IMODE(Path(name).stat().st_mode), *execute_sql("PRAGMA journal_mode", name)[0]) == expected


def test_a_journal_of_schema_version_1_opens_and_continues():
    shutil.copy(VERSION_1, "a.db")
    clock = Clock()
    clock.sleep(3600)
    rows = clock.audit_journal("a.db").rows.query("verdict != 'superseded'")
    assert dict(zip(rows.request_key, rows.verdict, strict=True)) == {
        "Done-1": "done",
        "verified-1": "done",
        "throttled-1": "retry",
        "unknown-1": "reconcile",
        "repeatable-1": "retry",
        "resumed-1": "first_run",
        "undone-1": "reconcile",
        "crashed-1": "reconcile",
    }

    journal = clock.open_journal("a.db")
    assert journal.run("Done-1", Replies(), workflow="charge", payload={"amount": 1200, "고객": "A"}) == "PAY-1"
    for key in ("throttled-1", "resumed-1"):
        assert journal.run(key, Replies("PAY-2")) == "PAY-2"
    for key in ("DONE-1", "unknown-1", "undone-1", "crashed-1"):
        with pytest.raises(SendBlockedError):
            journal.run(key, Replies())


def test_the_tables_change_only_with_the_schema_version():
    shutil.copy(VERSION_1, "a.db")
    Journal("a.db").close()
    for table in METADATA.tables.values():
        assert [row[1] for row in execute_sql(f"PRAGMA table_info({table.name})")] == table.c.keys()
