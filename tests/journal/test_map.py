"""`map` and `reconcile`."""

import signal
import subprocess
import sys
import threading
from collections import Counter

import pytest
from journals import Replies, abandon_attempt

from ledger_audit import Applied, Journal, LedgerError, NotAppliedError, get_attempt
from ledger_audit.storage.rows import append_rows_if_unchanged


def get_key(number):
    return f"order-{number}"


def count_verdicts(outcomes):
    return Counter(outcome.verdict for outcome in outcomes)


def fail_with(error):
    def send(attempt, number):
        raise error

    return send


def test_outcomes_are_in_input_order_and_a_second_batch_sends_nothing(location, clock):
    journal, applied, reported = clock.open_journal(location), [], []

    def send(attempt, number):
        assert get_attempt() is attempt
        if number == 5:
            raise NotAppliedError("declined", permanent=True)
        if number % 3 == 0 and attempt.number == 1:
            raise NotAppliedError("429")
        applied.append(number)
        return Applied({"number": number})

    numbers = [*range(20), 1, 3, 5]
    for _ in range(2):
        outcomes = journal.map(send, iter(numbers), key=get_key, timeout_s=30, payload=str, on_outcome=reported.append)
        assert [outcome.key for outcome in outcomes] == list(map(get_key, numbers))
        assert [outcome.value for outcome in outcomes] == [None if n == 5 else {"number": n} for n in numbers]
        assert (outcomes[5].reason_code, outcomes[5].last_error) == ("permanent_error", "declined")
    assert (sorted(applied), len(reported)) == ([n for n in range(20) if n != 5], 2 * len(numbers))
    assert clock.audit_journal(location).findings.empty


def test_a_wait_holds_no_thread(clock):
    calls = []

    def send(attempt, number):
        calls.append(number)
        if attempt.number == 1:
            raise NotAppliedError("503")

    clock.open_journal().map(send, range(3), key=get_key, concurrency=1)
    assert (calls, sum(clock.waits)) == ([0, 1, 2] * 2, pytest.approx(2, abs=0.01))


def test_a_retry_after_pauses_the_whole_batch(clock):
    started_at, offsets = clock.now, []

    def send(attempt, number):
        offsets.append(round(clock.now - started_at))
        if len(offsets) == 1:
            raise NotAppliedError("429", retry_after=30)

    assert count_verdicts(clock.open_journal().map(send, range(3), key=get_key, concurrency=1)) == {"done": 3}
    assert offsets == [0, 30, 30, 30]


def test_a_retry_after_beyond_max_wait_ends_the_batch(clock):
    send = fail_with(NotAppliedError("429", retry_after=600))
    outcomes = clock.open_journal().map(send, range(5), key=get_key, concurrency=1, max_wait_s=60)
    assert (count_verdicts(outcomes), clock.waits) == ({"retry": 1, "first_run": 4}, [])


@pytest.mark.parametrize(
    ("error", "verdict"),
    [(TimeoutError(), "reconcile"), (NotAppliedError("401"), "manual_stop"), (NotAppliedError("unreachable"), "retry")],
)
def test_an_outage_leaves_the_rest_unsent(error, verdict, clock):
    journal = clock.open_journal()
    journal.run(get_key(99), Replies("PAY-1"))
    outcomes = journal.map(fail_with(error), range(100), key=get_key, concurrency=1, max_failures=5, verify=Replies())
    assert count_verdicts(outcomes) == {verdict: 5, "first_run": 94, "done": 1}
    assert clock.audit_journal().rows.request_key.nunique() == 6


def test_an_invalid_key_is_rejected_before_any_send(clock):
    with pytest.raises(LedgerError, match="key is ''"):
        clock.open_journal().map(fail_with(SystemExit()), ["a", ""], key=str)
    with pytest.raises(LedgerError, match="concurrency is 0"):
        clock.open_journal().map(fail_with(SystemExit()), ["a"], key=str, concurrency=0)


@pytest.mark.parametrize("source", ["on_outcome", "send", "signal"])
def test_an_exception_is_raised_after_the_results_in_flight_are_stored(source, clock):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores the signal
    journal, sent = clock.open_journal(), []

    def send(attempt, number):
        if number == 6 and source == "send":
            raise KeyboardInterrupt
        if number == 6 and source == "signal":
            signal.raise_signal(signal.SIGINT)
        threading.Event().wait(0.02)
        sent.append(number)

    def report_outcome(outcome):
        if source == "on_outcome":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        journal.map(send, range(400), key=get_key, concurrency=4, on_outcome=report_outcome)
    assert 0 < len(sent) < 400
    assert {journal.get_status(get_key(number)).verdict for number in sent} == {"done"}


@pytest.mark.slow
def test_a_kill_leaves_at_most_concurrency_unknown_outcomes(location):
    script = f"""
import os, ledger_audit
def send(attempt, number):
    if number == 100:
        os._exit(9)
ledger_audit.Journal({location!r}).map(send, range(1000), key=lambda n: f"order-{{n}}", concurrency=8, timeout_s=30)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 9
    with Journal(location) as journal:
        verdicts = count_verdicts(journal.get_status(get_key(number)) for number in range(1000))
    assert 1 <= verdicts["reconcile"] <= 8
    assert verdicts.keys() == {"done", "reconcile", "first_run"}


def test_a_recording_during_a_group_commit_blocks_only_its_key(clock):
    journal = clock.open_journal()
    session, database = journal._context.sessions.get_session(), journal._context.database

    def record_then_append(rows):
        monkeypatch.undo()
        row = {"request_key": "order-1", "run_id": "order-1", "attempts": "0", "state": "closed", "recorded_by": "kim"}
        with database.begin() as connection:
            append_rows_if_unchanged(database, connection, [row], {"order-1": 0})
        session.append_rows(rows)

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(session, "append_rows", record_then_append)
        outcomes = journal.map(lambda attempt, number: None, range(3), key=get_key)
    assert [outcome.verdict for outcome in outcomes] == ["done", "closed", "done"]


def test_reconcile_verifies_what_has_settled_and_sends_nothing(location, clock):
    journal, options = clock.open_journal(location), {"key": get_key, "timeout_s": 5, "max_wait_s": 0}
    journal.map(fail_with(TimeoutError()), range(3), **options)
    journal.map(fail_with(NotAppliedError("429")), [3], **options)
    abandon_attempt(journal, "order-4", timeout_s=5)
    clock.sleep(61)
    journal.map(fail_with(TimeoutError()), [5], **options)

    answers = {"order-0": Applied(7, "PAY-0"), "order-1": "no", "order-2": "unknown"}
    outcomes = journal.reconcile(answers.__getitem__)
    assert [(outcome.verdict, outcome.value) for outcome in outcomes] == [
        ("done", 7),
        ("retry", None),
        ("reconcile", None),
    ]

    clock.sleep(61)
    assert [outcome.key for outcome in journal.reconcile(lambda key: "yes")] == ["order-2", "order-4", "order-5"]


def test_reconcile_does_not_ask_one_target_about_another_workflow(clock):
    journal = clock.open_journal()
    for number, workflow in enumerate(["charge", None]):
        journal.map(fail_with(TimeoutError()), [number], key=get_key, workflow=workflow)
    clock.sleep(61)
    with pytest.raises(LedgerError, match="several workflows"):
        journal.reconcile(Replies())
    for workflow, key in (("charge", "order-0"), ("", "order-1")):
        assert [outcome.key for outcome in journal.reconcile(Replies("no"), workflow=workflow)] == [key]
