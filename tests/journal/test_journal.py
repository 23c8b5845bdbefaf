import asyncio
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
from journals import Replies, abandon_attempt, get_absolute

from ledger_audit import Journal, LedgerError, NotAppliedError, SendBlockedError
from ledger_audit.storage import sessions

KEY = "invoice-1042"


def get_blocked_error(journal, send=None, key=KEY, **options):
    with pytest.raises(SendBlockedError) as raised:
        journal.run(key, send or Replies(), **{"timeout_s": 30} | options)
    return raised.value


def test_a_done_key_returns_its_result_id_without_a_send(location, clock):
    send = Replies("PAY-1")
    assert clock.open_journal(location).run(KEY, send, timeout_s=30) == "PAY-1"
    assert clock.open_journal(location).run(KEY, send, timeout_s=30) == "PAY-1"
    assert [(attempt.request_key, attempt.number) for attempt in send.calls] == [(KEY, 1)]
    assert not list(Path().glob("*.lock"))


def test_a_history_with_every_kind_of_row_has_no_findings(location, clock):
    send = Replies(NotAppliedError("429", retry_after=30), TimeoutError(), NotAppliedError("503"), TimeoutError())
    journal = clock.open_journal(location)

    assert (
        journal.run(KEY, send, verify=Replies("no", "yes"), timeout_s=30, workflow="billing", payload={"a": 1}) is None
    )

    assert clock.waits == pytest.approx([30, 60, 8, 60], abs=0.01)
    audit = clock.audit_journal(location)
    assert audit.findings.empty
    assert [verdict for verdict in audit.rows.verdict if verdict != "superseded"] == ["done"]


@pytest.mark.parametrize("text", ["", "OK", "200", "429 on chunk 2/3", "timeout", "E_WEIRD", "-", "#REF!", "a\0\udc80"])
def test_not_applied_error_is_proof_whatever_its_text(text, clock):
    assert clock.open_journal().run(KEY, Replies(NotAppliedError(text), "PAY-1")) == "PAY-1"


@pytest.mark.parametrize(
    "reply", [Exception("429"), ConnectionRefusedError("connection refused"), Exception("OK"), False, 0, 201, object()]
)
def test_any_other_reply_is_an_unknown_outcome(reply, clock):
    error = get_blocked_error(clock.open_journal(policy={"atomic_attempts": True}), Replies(reply))
    assert (error.verdict, error.next_run_at) == ("reconcile", None)
    assert f"a.journal.db {KEY} --applied yes|no" in str(error)
    assert error.__cause__ is not None


@pytest.mark.parametrize("reply", ["unknown", "NO", False, None, OSError()])
def test_an_inconclusive_verification_stops_until_the_next_call(reply, clock):
    journal = clock.open_journal()
    assert get_blocked_error(journal, Replies(TimeoutError()), verify=Replies(reply)).verdict == "reconcile"
    assert journal.run(KEY, Replies("PAY-1"), verify=Replies("no")) == "PAY-1"


def test_an_unexpected_verification_value_is_logged_with_the_expected_ones(clock, caplog):
    get_blocked_error(clock.open_journal(), Replies(TimeoutError()), verify=Replies(True))
    assert "verify gave True; expected 'yes', 'no' or 'partial'" in caplog.text


def test_a_partial_outcome_is_never_sent_again(clock):
    journal = clock.open_journal()
    assert get_blocked_error(journal, Replies(TimeoutError()), verify=Replies("partial")).reason_code == "partial"
    assert get_blocked_error(journal, verify=Replies("no")).reason_code == "partial"


@pytest.mark.parametrize(
    ("replies", "options", "expected"),
    [
        ([NotAppliedError("401")], {}, ("manual_stop", "permanent_error")),
        ([NotAppliedError("503")] * 4, {}, ("limit_stop", "at_limit")),
        ([NotAppliedError("429", 900)], {"deadline": "2026-09-01T00:10Z"}, ("deadline_stop", "no_time_left")),
        ([], {"deadline": date(2026, 8, 30)}, ("deadline_stop", "no_time_left")),
    ],
)
def test_a_stop_holds_on_later_calls(replies, options, expected, clock):
    journal = clock.open_journal()
    for send in (Replies(*replies), Replies()):
        error = get_blocked_error(journal, send, **options)
        assert (error.verdict, error.reason_code, error.next_run_at) == (*expected, None)


def test_a_deadline_that_passes_during_a_wait_ends_the_schedule_until_it_is_extended(clock):
    journal = clock.open_journal()
    get_blocked_error(journal, Replies(NotAppliedError("429")), deadline="2026-09-01T00:10Z", max_wait_s=0)
    clock.sleep(3600)
    assert get_blocked_error(journal).verdict == "deadline_stop"
    assert clock.audit_journal().findings.empty
    assert journal.run(KEY, Replies("PAY-1"), deadline="2026-09-02T00:00Z") == "PAY-1"


def test_a_restart_keeps_the_drawn_due_time(clock):
    policy = {"backoff": {"base_s": 100, "jitter": [0.5, 1.0]}}
    started_at, waits = clock.now, []
    for key in ("order-1", "order-2", "order-3"):
        first = get_blocked_error(clock.open_journal(policy=policy), Replies(NotAppliedError("429")), key, max_wait_s=0)
        second = get_blocked_error(clock.open_journal(policy=policy), key=key, max_wait_s=0)
        assert abs((first.next_run_at - second.next_run_at).total_seconds()) < 0.001
        waits.append(first.next_run_at.timestamp() - started_at)
    assert len(set(waits)) == 3
    assert all(50 <= wait_s <= 100.01 for wait_s in waits)


def test_a_changed_backoff_redraws_the_due_time(clock):
    journal = clock.open_journal(policy={"backoff": {"floor_s": 500}})
    get_blocked_error(journal, Replies(NotAppliedError("429")), max_wait_s=0)
    assert clock.open_journal().run(KEY, Replies("PAY-1")) == "PAY-1"


@pytest.mark.parametrize(
    ("retry_after", "expected_s"), [("30", 30), (0, 2), (-5, 2), ("soon", 2), ("Wed, 21 Oct 2015 07:28:00 GMT", 2)]
)
def test_retry_after_takes_a_header_value(retry_after, expected_s, clock):
    clock.open_journal().run(KEY, Replies(NotAppliedError("429", retry_after=retry_after), None))
    assert clock.waits == pytest.approx([expected_s], abs=0.01)


def test_an_abandoned_attempt_settles_from_when_it_is_found(location, clock):
    journal = clock.open_journal(location)
    abandon_attempt(journal, KEY, timeout_s=300)
    clock.sleep(100)

    assert journal.run(KEY, Replies("PAY-1"), verify=Replies("no"), timeout_s=1) == "PAY-1"

    assert clock.waits[1:] == pytest.approx([200, 60], abs=0.01)
    assert clock.audit_journal(location).findings.empty


def test_an_interrupt_is_stored_as_unknown_and_propagates(clock):
    with pytest.raises(KeyboardInterrupt):
        clock.open_journal().run(KEY, Replies(KeyboardInterrupt()))
    assert get_blocked_error(clock.open_journal()).verdict == "reconcile"


def test_a_live_attempt_blocks_its_key_only(location):
    journal = Journal(location)
    with journal.attempt(KEY, timeout_s=0.001):
        assert get_blocked_error(journal, verify=Replies(), max_wait_s=0.05).reason_code == "running"
        assert journal.run("invoice-1043", Replies("PAY-2"), timeout_s=30) == "PAY-2"


def test_threads_that_create_the_journal_together_send_once(location):
    barrier, send = threading.Barrier(6), Replies("PAY-1")

    def run_request(_):
        barrier.wait()
        with Journal(location) as journal:
            return journal.run(KEY, send, timeout_s=30)

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(run_request, range(6))) == ["PAY-1"] * 6


def test_a_result_is_stored_after_a_database_restart(postgres_server, postgres_url):
    journal = Journal(postgres_url)
    journal.run(KEY, lambda attempt: postgres_server.restart() or "PAY-1", timeout_s=30)
    postgres_server.restart()
    assert journal.run(KEY, Replies(), timeout_s=30) == "PAY-1"


def test_postgres_uses_the_server_clock(postgres_url, monkeypatch):
    monkeypatch.setattr(sessions, "time", SimpleNamespace(time=lambda: time.time() - 86_400))
    error = get_blocked_error(Journal(postgres_url), Replies(NotAppliedError("429", 600)), max_wait_s=0)
    assert error.next_run_at.timestamp() == pytest.approx(time.time() + 600, abs=120)


def test_postgres_requires_a_timeout(postgres_url):
    with pytest.raises(LedgerError, match="timeout_s"):
        Journal(postgres_url).run(KEY, Replies())


@pytest.mark.parametrize("options", [{"workflow": "refund"}, {"payload": {"amount": 2}}])
def test_a_done_key_does_not_answer_for_another_request(options, clock):
    journal = clock.open_journal()
    journal.run(KEY, Replies("PAY-1"), workflow="charge", payload={"amount": 1, "day": date(2026, 9, 1)})
    assert get_blocked_error(journal, **options).reason_code == "key_conflict"
    assert journal.run(KEY, Replies(), payload={"day": date(2026, 9, 1), "amount": 1}) == "PAY-1"


def test_another_spelling_of_a_key_is_not_sent_without_exact_keys(clock):
    clock.open_journal().run(KEY, Replies("PAY-1"))
    assert get_blocked_error(clock.open_journal(), key=KEY.upper()).reason_code == "similar_key"
    assert clock.open_journal(policy={"exact_keys": True}).run(KEY.upper(), Replies("PAY-2")) == "PAY-2"


@pytest.mark.parametrize(
    "options",
    [{"key": key} for key in ("", " a", "a\n", None, 7, "a" * 256, '="a"')]
    + [{"deadline": "tomorrow"}, {"timeout_s": 0}, {"timeout_s": float("nan")}, {"workflow": ""}],
)
def test_an_invalid_argument_is_rejected_before_the_send(options, clock):
    with pytest.raises(LedgerError):
        clock.open_journal().run(**{"key": KEY, "send": Replies()} | options)


def test_scripts_with_different_policies_can_share_a_journal(clock):
    for workflow, policy in (("charge", None), ("report", {"safe_to_repeat": True})):
        journal = clock.open_journal(policy=policy)
        get_blocked_error(journal, Replies(TimeoutError()), f"{workflow}-1", workflow=workflow, max_wait_s=0)
    rows = clock.audit_journal().rows.query("verdict != 'superseded'")
    assert dict(zip(rows.request_key, rows.verdict, strict=True)) == {"charge-1": "reconcile", "report-1": "retry"}


@pytest.mark.parametrize("lax_policy", [{"safe_to_repeat": True}, {"settle_s": 0}])
def test_an_open_request_keeps_its_proof_settings(lax_policy, location, clock):
    strict, lax = clock.open_journal(location), clock.open_journal(location, lax_policy)
    get_blocked_error(strict, Replies(TimeoutError()))
    lax.run("mail-1", Replies(None), timeout_s=30)

    assert get_blocked_error(lax, verify=Replies(), max_wait_s=0).verdict == "reconcile"
    audit = clock.audit_journal(location)
    assert set(audit.rows.verdict) == {"reconcile", "done", "superseded"}
    assert audit.inputs.policy.settle_s == 60


def test_the_policy_of_the_latest_row_is_current(clock):
    first, second = (clock.open_journal(policy={"settle_s": settle_s}) for settle_s in (5, 10))
    for index, (journal, expected_s) in enumerate([(first, 5), (second, 10), (first, 5)]):
        journal.run(f"order-{index}", Replies(None))
        assert clock.audit_journal().inputs.policy.settle_s == expected_s


def test_the_error_of_a_nested_attempt_is_no_proof_for_the_outer_one(clock):
    journal, charges = clock.open_journal(), []

    def send_order(attempt):
        charges.append(attempt.number)
        with journal.attempt("mail-1"):
            raise NotAppliedError("429")

    assert (get_blocked_error(journal, send_order).verdict, charges) == ("reconcile", [1])
    assert journal.run("mail-1", Replies("MAIL-1")) == "MAIL-1"


def test_a_payload_can_change_after_a_resume_or_a_bad_output(clock, cli):
    journal = clock.open_journal()
    get_blocked_error(journal, Replies(NotAppliedError("422")), payload="a")
    assert get_blocked_error(journal, payload="b").reason_code == "key_conflict"
    assert cli("record", "a.journal.db", KEY, "--resume", "--approval", "CHG-1").status == 0
    get_blocked_error(journal, Replies(NotAppliedError("YamlParseError")), payload="b", max_wait_s=0)
    assert journal.run(KEY, Replies("PAY-1"), payload="c") == "PAY-1"
    assert get_blocked_error(journal, payload="d").reason_code == "key_conflict"
    assert clock.audit_journal().findings.empty


def test_secrets_and_payloads_are_not_stored(clock):
    with clock.open_journal() as journal:
        get_blocked_error(journal, Replies(OSError("Bearer abcdef1234567890")), payload="card 4242")
    content = Path("a.journal.db").read_bytes()
    assert b"Bearer ***" in content
    assert b"abcdef1234567890" not in content
    assert b"card 4242" not in content


def test_attempt_makes_one_attempt_and_never_waits(clock):
    journal = clock.open_journal()
    with pytest.raises(NotAppliedError), journal.attempt(KEY):
        raise NotAppliedError("429")
    with pytest.raises(SendBlockedError) as raised, journal.attempt(KEY):
        pytest.fail("not due")
    assert raised.value.next_run_at.replace(microsecond=0) == datetime(2026, 9, 1, 0, 0, 2, tzinfo=UTC)

    clock.sleep(3)
    with pytest.raises(TimeoutError), journal.attempt(KEY):
        raise TimeoutError
    clock.sleep(61)
    with journal.attempt(KEY, verify=Replies("no")) as attempt:
        attempt.result_id = 77
    with pytest.raises(SendBlockedError) as raised, journal.attempt(KEY):
        pytest.fail("done")
    assert (attempt.number, raised.value.verdict, raised.value.result_id) == (3, "done", "77")


def test_async_tasks_send_once(location):
    journal, numbers = Journal(location), []

    async def send_request():
        async with journal.attempt(KEY, timeout_s=30) as attempt:
            await asyncio.sleep(0.02)
            numbers.append(attempt.number)

    async def run_tasks():
        return await asyncio.gather(*(send_request() for _ in range(4)), return_exceptions=True)

    assert sum(isinstance(result, SendBlockedError) for result in asyncio.run(run_tasks())) == 3
    assert numbers == [1]
    with pytest.raises(TypeError, match="synchronous"):
        journal.run(KEY, send_request, timeout_s=30)


def test_a_task_that_is_cancelled_while_claiming_leaves_the_key_sendable(clock):
    journal = clock.open_journal()

    async def send_request():
        async with journal.attempt(KEY):
            pytest.fail("cancelled")

    async def cancel_task():
        task = asyncio.create_task(send_request())
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancel_task())
    assert journal.run(KEY, Replies("PAY-1"), max_wait_s=5) == "PAY-1"


def test_a_script_that_never_closes_leaves_one_complete_file(clock):
    script = (
        f"import ledger_audit; journal = ledger_audit.Journal({get_absolute('a.journal.db')!r});"
        f"journal.run({KEY!r}, lambda _: 'PAY-1')"
    )
    subprocess.run([sys.executable, "-W", "error", "-c", script], check=True)
    assert [path.name for path in Path().iterdir()] == ["a.journal.db"]
    assert clock.open_journal().run(KEY, Replies()) == "PAY-1"
