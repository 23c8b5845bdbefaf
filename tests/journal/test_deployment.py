"""Locations, processes and connections, as they go wrong in a real service."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from email.utils import formatdate
from pathlib import Path

import pytest
from journals import Replies, get_absolute
from postgres import PASSWORD, start_pgbouncer

from ledger_audit import Applied, Journal, LedgerError, NotAppliedError, SendBlockedError, audit
from ledger_audit.storage import lock_files
from ledger_audit.storage.database import open_database

KEY = "invoice-1042"
posix_only = pytest.mark.skipif(
    sys.platform == "win32", reason="Windows has no fork, user IDs or unlinking of open files"
)


def test_a_relative_path_must_exist():
    with pytest.raises(LedgerError) as raised:
        Journal("billing.journal.db")
    assert get_absolute("billing.journal.db") in str(raised.value)
    assert str(raised.value).endswith("ledger-audit init billing.journal.db")
    assert not list(Path().iterdir())
    open_database("billing.journal.db", create=True, use_wal=True).close()
    assert Journal("billing.journal.db").run(KEY, Replies("PAY-1")) == "PAY-1"


@pytest.mark.parametrize(
    "text", ["host=db password=hunter2", "password = 'a hunter2' dbname=x", "Server=db;Pwd=hunter2"]
)
def test_a_connection_string_is_rejected_without_its_password(text):
    with pytest.raises(LedgerError, match="postgresql://") as raised:
        Journal(text)
    assert ("hunter2" in str(raised.value), list(Path().iterdir())) == (False, [])


def test_a_journal_in_memory_is_private():
    journal = Journal(":memory:")
    outcomes = journal.map(lambda attempt, key: Applied(key), [KEY, KEY], key=str)
    journal.close()
    assert [outcomes[1].value, journal.run(KEY, Replies())] == [KEY, KEY]
    assert Journal(":memory:").run(KEY, Replies("PAY-2")) == "PAY-2"
    assert not list(Path().iterdir())


@posix_only
@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_deleted_or_replaced_file_sends_nothing(is_replaced):
    journal = Journal(get_absolute("a.db"))
    journal.run(KEY, Replies(None))
    for path in Path().glob("a.db*"):
        path.unlink()
    if is_replaced:
        Journal(get_absolute("a.db")).run("invoice-1043", Replies(None))
    with pytest.raises(LedgerError, match="deleted or replaced"):
        journal.run("invoice-1043", Replies())


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_that_exits_through_send_does_not_end_the_attempt(location):
    journal, parent_id = Journal(location), os.getpid()

    def send(attempt):
        if not (child_id := os.fork()):
            sys.exit()
        os.waitpid(child_id, 0)
        with pytest.raises(SendBlockedError) as raised:
            Journal(location).run(KEY, Replies(), timeout_s=30, max_wait_s=0)
        return raised.value.reason_code

    try:
        assert journal.run(KEY, send, timeout_s=0.001) == "running"
    finally:
        if os.getpid() != parent_id:
            os._exit(0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [["transaction"], ["transaction", "server_round_robin = 1", "min_pool_size = 3"], ["statement"]]
)
def test_a_pooler_in_transaction_mode_is_refused(settings, postgres_server, postgres_url):
    mode, *others = settings
    with start_pgbouncer(postgres_server, postgres_url.rpartition("/")[2], f"pool_mode = {mode}", *others) as url:
        for _ in range(3):
            with pytest.raises(LedgerError, match=f"{mode}.* mode"):
                Journal(url)


@pytest.mark.slow
def test_a_pooler_in_session_mode_works(postgres_server, postgres_url):
    with start_pgbouncer(postgres_server, postgres_url.rpartition("/")[2]) as url, Journal(url) as journal:
        assert journal.run(KEY, Replies("PAY-1"), timeout_s=30) == "PAY-1"


@pytest.mark.slow
def test_more_attempts_than_postgres_has_connections(postgres_url):
    barrier = threading.Barrier(110)

    def run_request(number):
        return journal.run(f"order-{number}", lambda attempt: str(barrier.wait(60)), timeout_s=60)

    with Journal(postgres_url) as journal, ThreadPoolExecutor(barrier.parties) as pool:
        assert len(set(pool.map(run_request, range(barrier.parties)))) == barrier.parties


def test_the_record_command_keeps_the_host_and_port_of_the_query(postgres_server, postgres_url):
    database, query = postgres_url.rpartition("/")[2], f"host=127.0.0.1&port={postgres_server.port}"
    with pytest.raises(SendBlockedError) as raised:
        Journal(f"postgresql://tester@/{database}?password={PASSWORD}&{query}").run(
            KEY, Replies(OSError()), timeout_s=30
        )
    assert f'record "postgresql://tester@/{database}?{query}" {KEY}' in str(raised.value)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no tzset")
def test_a_retry_after_date_without_a_zone_is_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "KST-9")
        time.tzset()
        error = NotAppliedError("429", retry_after=formatdate(time.time() + 600))
    time.tzset()
    assert error.retry_after == pytest.approx(600, abs=60)


@contextmanager
def drop_privileges():
    """File modes do not restrict root."""
    user_id = os.geteuid()
    os.seteuid(user_id or 65534)
    try:
        yield
    finally:
        os.seteuid(user_id)


@posix_only
def test_a_journal_in_a_read_only_directory_can_be_read():
    with Journal(get_absolute("a.db")) as journal:
        journal.run(KEY, Replies("PAY-1"))
    expected = audit("a.db").rows.verdict.tolist()
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(shutil.copy("a.db", directory))).chmod(0o444)
        path.parent.chmod(0o555)
        with drop_privileges():
            assert audit(path).rows.verdict.tolist() == expected
            with pytest.raises(LedgerError, match="Cannot use the journal"):
                Journal(path).run("invoice-1043", Replies())


def test_a_lock_file_whose_deletion_is_pending_is_contention(monkeypatch):
    journal, open_file = Journal(get_absolute("a.db")), os.open

    def deny_lock_files(path, *arguments):
        if path.endswith(".lock"):
            raise PermissionError(13, "Access is denied")
        return open_file(path, *arguments)

    monkeypatch.setattr(lock_files, "IS_WINDOWS", True)
    with monkeypatch.context() as patch, pytest.raises(SendBlockedError) as raised:
        patch.setattr(os, "open", deny_lock_files)
        journal.run(KEY, Replies(), max_wait_s=0)
    assert raised.value.reason_code == "running"
    assert journal.run(KEY, Replies("PAY-1")) == "PAY-1"


@pytest.mark.slow
def test_the_locks_of_a_killed_busy_worker_exclude_others_and_then_end_separately():
    policy = {"settle_s": 0, "backoff": {"base_s": 0}}
    script = f"""
import ledger_audit
journal = ledger_audit.Journal({get_absolute("a.db")!r}, {policy})
journal.map(lambda attempt, key: None, range(30), key=str)
with journal.attempt("a"), journal.attempt("b"):
    print(flush=True)
    input()
"""
    journal = Journal(get_absolute("a.db"), policy)
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        worker.stdout.readline()
        outcomes = journal.map(Replies(), "ab", key=str, verify=Replies(), max_wait_s=0)
        worker.kill()
    assert [outcome.reason_code for outcome in outcomes] == ["running"] * 2

    def send_both(attempt):
        return journal.run("b", Replies("PAY-2"), verify=Replies("no"), max_wait_s=5)

    assert journal.run("a", send_both, verify=Replies("no")) == "PAY-2"
    journal.map(lambda attempt, key: None, range(30), key=str)
    journal.close()
    assert [path.name for path in Path().iterdir()] == ["a.db"]
