"""`record` on a script's journal, in SQLite and PostgreSQL. Its workers see each change."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest
from ledgers import save_file, to_csv

from ledger_audit import Journal, NotAppliedError, SendBlockedError, audit

POLICY = {"settle_s": 0, "max_attempts": 3, "backoff": {"base_s": 0}}


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request):
    return "jobs.journal.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
def journal(location):
    with Journal(location if "://" in location else Path(location).absolute(), policy=POLICY) as opened:
        yield opened


@pytest.fixture
def record(cli, location):
    return lambda *arguments: cli("record", location, *arguments, "--lang", "en")


def fail_attempt(journal, key, error):
    with suppress(type(error)), journal.attempt(key, timeout_s=30):
        raise error


def get_blocking_reason(journal, key):
    with pytest.raises(SendBlockedError) as blocked, journal.attempt(key, timeout_s=30):
        pass
    return blocked.value.reason_code


def send_request(journal, key):
    return journal.run(key, lambda attempt: "sent", timeout_s=30)


def test_a_no_lets_the_worker_send_and_a_yes_gives_it_the_result(journal, record, location):
    for key in ("A", "B"):
        fail_attempt(journal, key, TimeoutError())
    assert record("A", "--applied", "no").status == 0
    assert record("B", "--applied", "yes", "--result-id", "T-7").status == 0
    assert (send_request(journal, "A"), send_request(journal, "B")) == ("sent", "T-7")
    assert audit(location).findings.rule.tolist() == []


def test_undo_is_seen_by_the_worker_and_ends_with_its_next_attempt(journal, record):
    fail_attempt(journal, "A", TimeoutError())
    record("A", "--applied", "no")
    assert "retry → reconcile" in record("--undo").out
    assert get_blocking_reason(journal, "A") == "unconfirmed"
    record("A", "--applied", "no")
    send_request(journal, "A")
    assert "another attempt" in record("--undo").err


def test_a_live_attempt_cannot_be_ended(journal, record):
    with journal.attempt("A", timeout_s=30):
        statuses = [record("A", *form).status for form in (["--error", "crash"], ["--applied", "no"], ["--close"])]
    assert statuses == [2, 2, 2]


def test_a_manual_send_holds_the_workers_back_until_its_result(journal, record):
    fail_attempt(journal, "A", NotAppliedError("429"))
    assert record("A", "--started").status == 0
    assert get_blocking_reason(journal, "A") == "running"
    assert record("A", "--error", "429").status == 0
    assert send_request(journal, "A") == "sent"


def test_close_owner_and_resume(journal, record, location):
    fail_attempt(journal, "A", NotAppliedError("401"))
    fail_attempt(journal, "B", NotAppliedError("429", retry_after=600))
    assert record("A", "--resume", "--approval", "CHG-1").status == 0
    assert send_request(journal, "A") == "sent"
    due_at = audit(location).rows.next_run_at.max()
    assert record("B", "--owner", "Billing").status == 0
    assert audit(location).rows.next_run_at.max() == due_at
    assert record("B", "--close").status == 0
    assert get_blocking_reason(journal, "B") == "closed"
    assert audit(location).ok


def test_receipts_are_recorded_while_workers_write(journal, record):
    fail_attempt(journal, "A", TimeoutError())
    export = save_file(to_csv({"order_id": "A", "status": "paid", "created_at": datetime.now(UTC)}), "gateway.csv")
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda number: send_request(journal, f"W-{number}"), range(60))
        run = record("--receipts", export, "--receipts-applied", "paid")
    assert "A  reconcile → done" in run.out
    assert set(results) == {"sent"}
    assert send_request(journal, "A") is None
