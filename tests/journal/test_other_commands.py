"""`check`, `record` and `--receipts` on a journal that workers are using."""

import threading
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest
from journals import Clock, Replies, abandon_attempt, get_absolute

from ledger_audit import Journal, LedgerError, NotAppliedError, SendBlockedError, audit
from ledger_audit.journal import evaluation
from ledger_audit.storage.database import open_database
from ledger_audit.storage.rows import append_rows_if_unchanged

KEY = "invoice-1042"
POLICY = {"settle_s": 0, "backoff": {"base_s": 0}}


def store_unknown_outcome(location, key=KEY, policy=POLICY):
    with suppress(SendBlockedError):
        Clock().open_journal(location, policy).run(key, Replies(TimeoutError()), timeout_s=30)


def get_reason_code(journal, key=KEY):
    with pytest.raises(SendBlockedError) as raised:
        journal.run(key, Replies(), verify=Replies(), timeout_s=30)
    return raised.value.reason_code


def test_commands_work_while_a_worker_writes(location, cli):
    journal, is_finished = Journal(location, POLICY), threading.Event()
    store_unknown_outcome(location)

    def send_requests():
        index = 0
        while not is_finished.wait(0.01):
            journal.run(f"order-{(index := index + 1)}", Replies(None), timeout_s=30)

    worker = threading.Thread(target=send_requests)
    worker.start()
    try:
        assert cli("record", location, KEY, "--applied", "yes", "--result-id", "PAY-1").status == 0
        assert cli("check", location).status == 0
        assert cli("report", location, "-o", "a.html").status == 0
    finally:
        is_finished.set()
        worker.join()
    assert journal.run(KEY, Replies(), timeout_s=30) == "PAY-1"
    assert audit(location).findings.empty


@pytest.mark.parametrize("options", [["--error", "crash"], ["--applied", "no"], ["--applied", "yes"], ["--close"]])
def test_record_cannot_end_a_live_attempt(options, location, cli):
    with Journal(location, POLICY).attempt(KEY, timeout_s=0.001):
        assert cli("record", location, KEY, *options).status == 2
    assert audit(location).findings.empty


def test_record_ends_an_abandoned_attempt_after_its_lease(location, cli):
    journal = Journal(location, POLICY)
    for key, timeout_s in ((KEY, 0.001), ("invoice-1043", 3600)):
        abandon_attempt(journal, key, timeout_s=timeout_s)
    assert cli("record", location, "invoice-1043", "--error", "crash").status == 2
    assert cli("record", location, KEY, "--error", "crash").status == 0
    assert journal.run(KEY, Replies("PAY-1"), verify=Replies("no"), timeout_s=30) == "PAY-1"


def test_a_manual_send_is_not_abandoned(cli):
    journal = Journal(get_absolute("a.db"), POLICY)
    store_unknown_outcome("a.db")
    assert cli("record", "a.db", KEY, "--applied", "no").status == 0
    assert cli("record", "a.db", KEY, "--started").status == 0
    assert get_reason_code(journal) == "running"
    assert cli("record", "a.db", KEY, "--error", "429").status == 0
    send = Replies("PAY-1")
    assert journal.run(KEY, send) == "PAY-1"
    assert send.calls[0].number == 3
    assert audit("a.db").findings.empty


@pytest.mark.parametrize(("options", "expected"), [([KEY, "--started"], "running"), ([KEY, "--close"], "closed")])
def test_a_recording_between_the_decision_and_the_claim_prevents_the_send(
    options, expected, location, cli, monkeypatch
):
    journal, evaluate_requests = Journal(location, POLICY), evaluation.evaluate_requests
    store_unknown_outcome(location)
    assert cli("record", location, KEY, "--applied", "no").status == 0

    def record_after_decision(*arguments):
        if (statuses := evaluate_requests(*arguments))[0].is_due:
            assert cli("record", location, *options).status == 0
        return statuses

    monkeypatch.setattr(evaluation, "evaluate_requests", record_after_decision)
    assert get_reason_code(journal) == expected


def test_receipts_resolve_unknown_outcomes(clock, cli):
    journal, started_at = clock.open_journal(), clock.now
    for key in ("invoice-1", "invoice-2"):
        store_unknown_outcome("a.journal.db", key, policy=None)
    clock.sleep(3600)

    def format_time(offset_s):
        return datetime.fromtimestamp(started_at + offset_s, UTC).isoformat()

    entries = [("other-1", -60), ("invoice-1", 1), ("other-2", 600)]
    lines = [f"{key},paid,{format_time(offset_s)}\n" for key, offset_s in entries]
    Path("gateway.csv").write_text("order_id,status,created_at\n" + "".join(lines))
    options = ["--receipts-applied", "paid", "--receipts-until", format_time(600), "--now", format_time(3600)]
    options += ["--receipts-count", len(entries), "--receipts-delay", "1m"]
    assert cli("record", "a.journal.db", "--receipts", "gateway.csv", *options).status == 0

    assert journal.run("invoice-1", Replies()) is None
    assert journal.run("invoice-2", Replies("PAY-2")) == "PAY-2"


def test_the_journal_of_a_ledger_file_does_not_send(cli):
    Path("a.csv").write_text(f"request_key,attempts,max_attempts,error\n{KEY},1,4,timeout\n")
    assert cli("record", "a.csv", KEY, "--applied", "yes").status == 0
    with pytest.raises(LedgerError, match="a journal of its own"):
        Journal("a.journal.db")


@pytest.mark.parametrize(
    ("note", "expected"), [("called the customer, see ticket", "done"), ("do not resend", "manual_stop")]
)
def test_only_a_stop_phrase_in_a_note_stops_the_worker(note, expected, clock):
    journal = clock.open_journal()
    journal.map(lambda attempt, key: Replies(NotAppliedError("429"))(attempt), [KEY], key=str, max_wait_s=0)
    row = {"run_id": KEY, "request_key": KEY, "attempts": "1", "note": note, "recorded_by": "kim"}
    with open_database("a.journal.db") as database, database.begin() as connection:
        append_rows_if_unchanged(database, connection, [row], {KEY: 3})
    assert journal.map(lambda attempt, key: None, [KEY], key=str)[0].verdict == expected


@pytest.mark.parametrize("error", [ValueError("invalid literal for int()"), PermissionError("403 Forbidden")])
def test_an_unknown_outcome_is_always_reconcile(error, clock):
    journal = clock.open_journal(policy={"atomic_attempts": True})
    with pytest.raises(SendBlockedError) as raised:
        journal.run(KEY, Replies(error))
    assert raised.value.verdict == "reconcile"
    assert set(clock.audit_journal().rows.verdict) == {"reconcile", "superseded"}


@pytest.mark.parametrize("answer", ["yes", "unknown"])
def test_a_payload_cannot_change_after_a_bad_output_that_may_have_been_applied(answer, clock):
    journal = clock.open_journal()
    with suppress(SendBlockedError):
        journal.run(KEY, Replies(OSError("YamlParseError")), verify=Replies(answer), payload="a")
    with pytest.raises(SendBlockedError) as raised:
        journal.run(KEY, Replies(), payload="b")
    assert raised.value.reason_code == "key_conflict"
