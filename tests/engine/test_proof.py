"""A send rests on proof: definite failures, verifications, attempts in flight, and evidence that is never discarded."""

from itertools import permutations

import pytest
from ledgers import audit_rows, drop_columns, get_findings, make_row, make_second_attempt, make_time, make_unsent_row

TIMEOUT = {"error": "timeout", "applied": ""}
THROTTLED = {"error": "429", "applied": ""}
LONG_THROTTLED = {"error": "RateLimitError: slow down", "applied": ""}
ATOMIC = {"atomic_attempts": True}
EXPIRING = {"safe_to_repeat": True, "key_ttl_s": 3700}


def make_start(attempts, **cells):
    return make_unsent_row(**{"attempts": attempts, "state": "running"} | cells)


def make_update(**cells):
    return make_row(**{"error": "", "applied": "", "result_at": ""} | cells)


def make_resume(**cells):
    return make_unsent_row(**{"run_id": "R-2", "approval": "CHG-7"} | cells)


def get_decision(rows, **options):
    (decision,) = audit_rows(*rows, **options).rows.query("verdict != 'superseded'").itertuples()
    return decision


@pytest.mark.parametrize(
    ("rows", "policy", "reason_code"),
    [
        ([make_row(**THROTTLED)], {}, "not_applied"),
        ([make_row(**THROTTLED)], {"inner_attempts": 2}, "unproven_failure"),
        ([make_row(**LONG_THROTTLED)], {}, "unproven_failure"),
        ([make_row(**LONG_THROTTLED)], ATOMIC, "not_applied"),
        ([make_row(**TIMEOUT)], ATOMIC, "unconfirmed"),
        ([make_row(error="429 but payment captured", applied="")], ATOMIC, "unproven_failure"),
        ([make_row(error="429", applied="unknown")], {}, "unconfirmed"),
        ([make_row(error="403", applied="unknown")], {}, "permanent_error"),
        ([make_row(error="403", applied="unknown"), make_resume()], {}, "unconfirmed"),
        ([make_row(**TIMEOUT), make_second_attempt(error="403", applied="unknown")], {}, "unconfirmed"),
        ([make_second_attempt(error="403", applied="unknown")], {}, "unconfirmed"),
        ([make_row(error="HTTP 403 on step 2", applied="")], {}, "unproven_failure"),
        ([make_row(**THROTTLED), make_second_attempt(**THROTTLED)], {}, "not_applied"),
        ([make_row(**THROTTLED), make_second_attempt(**THROTTLED, attempts=3, max_attempts=9)], {}, "unseen_attempts"),
        ([make_row(**THROTTLED), make_second_attempt(**THROTTLED, run_id="R-2")], {}, "unseen_attempts"),
        ([make_row(**THROTTLED, workflow="a")], {"workflow": {"b": {"inner_attempts": 2}}}, "not_applied"),
        ([make_row(**THROTTLED, workflow="b")], {"workflow": {"b": {"inner_attempts": 2}}}, "unproven_failure"),
        # Verification
        ([make_row(checked_at=make_time("08:01:01"))], {}, "not_applied"),
        ([make_row(checked_at=make_time("08:01:00"))], {}, "stale_look"),
        ([make_row(checked_at=make_time("08:00:11"))], {"settle_s": 10}, "not_applied"),
        ([make_row(checked_at=make_time("09:05:30"))], {}, "not_applied"),
        ([make_row(checked_at=make_time("09:05:31"))], {}, "stale_look"),
        ([make_row(result_at=make_time("08:00"), checked_at=make_time("08:01:30"))], {}, "stale_look"),
        ([make_row(result_at=make_time("08:00"), checked_at=make_time("08:02:00"))], {}, "not_applied"),
        ([make_row(result_at="", checked_at=make_time("08:00:00"))], {}, "not_applied"),
        ([make_row(result_at="", checked_at=make_time("10:00:00"))], {}, "stale_look"),
        ([make_row(error="429", checked_at=make_time("07:00:00"))], {}, "not_applied"),
        ([make_row(**TIMEOUT), make_second_attempt(checked_at=make_time("08:01:01"), error="429")], {}, "not_applied"),
        ([make_row(**TIMEOUT), make_second_attempt(checked_at=make_time("08:01:00"), error="429")], {}, "unconfirmed"),
        ([make_row(**TIMEOUT), make_second_attempt(checked_at=make_time("09:05:31"), error="429")], {}, "unconfirmed"),
        ([make_row(**TIMEOUT), make_second_attempt(checked_at=make_time("09:05:30"), error="429")], {}, "not_applied"),
        ([make_row(**TIMEOUT, result_at=""), make_second_attempt(checked_at=make_time("08:30:00"))], {}, "unconfirmed"),
        (
            [make_row(error="200", applied="no"), make_second_attempt(checked_at=make_time("08:30:00"))],
            {},
            "success_not_seen",
        ),
        ([make_row(result_id="PAY-1")], {}, "receipt"),
        ([make_row(result_id="PAY-1", checked_at=make_time("08:01:01"))], {}, "not_applied"),
        ([make_row(result_id="PAY-1", result_at="", checked_at=make_time("08:30:00"))], {}, "receipt"),
        (
            [make_row(result_id="PAY-1", result_at=""), make_second_attempt(checked_at=make_time("08:30:00"))],
            {},
            "receipt",
        ),
        (
            [
                make_row(applied="unknown", checked_at=make_time("08:40:00")),
                make_second_attempt(checked_at=make_time("08:30:00")),
            ],
            {},
            "unconfirmed",
        ),
        (
            [
                make_row(applied="unknown", checked_at=make_time("08:20:00")),
                make_second_attempt(checked_at=make_time("08:30:00")),
            ],
            {},
            "not_applied",
        ),
        # 0-attempt rows
        ([make_unsent_row(result_at=make_time("08:00:01"))], {}, "in_flight"),
        ([make_unsent_row(result_at=make_time("08:00:01"), applied="no")], {}, "in_flight"),
        ([make_unsent_row(applied="no")], {}, "not_sent"),
        ([make_unsent_row(applied="unknown")], {}, "in_flight"),
        ([make_unsent_row(applied="unknown", state="first_run")], {}, "not_sent"),
        (
            [make_unsent_row(first_sent_at=make_time("08:00:01"), applied="no", checked_at=make_time("08:01:00"))],
            {},
            "in_flight",
        ),
        (
            [make_unsent_row(first_sent_at=make_time("08:00:01"), applied="no", checked_at=make_time("08:01:01"))],
            {},
            "not_sent",
        ),
        ([make_unsent_row(first_sent_at=make_time("08:00:01")), make_row()], {}, "not_applied"),
        ([make_unsent_row(first_sent_at=make_time("08:00:02")), make_row()], {}, "in_flight"),
        ([make_unsent_row(first_sent_at=make_time("08:00:02")), make_row(), make_second_attempt()], {}, "not_applied"),
        (
            [make_unsent_row(first_sent_at=make_time("08:00:02")), make_row(checked_at=make_time("08:01:01"))],
            {},
            "in_flight",
        ),
        (
            [make_unsent_row(first_sent_at=make_time("08:00:02")), make_row(checked_at=make_time("08:01:02"))],
            {},
            "not_applied",
        ),
        ([make_row(), make_resume(first_sent_at=make_time("08:00:00"))], {}, "not_sent"),
        ([make_row(), make_second_attempt(), make_resume(first_sent_at=make_time("08:00:05"))], {}, "in_flight"),
        ([make_row(error="429"), make_resume(applied="unknown"), make_resume(applied="unknown")], {}, "in_flight"),
        # Stops
        ([make_row(state="manual_stop"), make_second_attempt()], {}, "held"),
        ([make_row(state="closed"), make_second_attempt()], {}, "held"),
        ([make_row(state="closed"), make_resume()], {}, "not_sent"),
        ([make_row(), make_resume(state="manual_stop")], {}, "held"),
        ([make_row(), make_second_attempt(), make_unsent_row(state="closed")], {}, "closed"),
        ([make_row(), make_unsent_row(state="done")], {}, "marked_done"),
        ([make_row(state="busy"), make_second_attempt()], {}, "unreadable_state"),
        ([make_row(note="do not retry"), make_second_attempt()], {}, "forbidden_by_note"),
        ([make_row(note="do not retry"), make_resume()], {}, "not_sent"),
        ([make_row(), make_resume(note="do not retry")], {}, "forbidden_by_note"),
        ([make_row(manual="yes"), make_second_attempt(manual="no")], {}, "taken_over"),
        ([make_row(manual="yes"), make_resume(manual="no")], {}, "not_sent"),
        ([make_row(manual="yes"), make_resume()], {}, "taken_over"),
        ([make_row(error="429", first_sent_at=make_time("08:30:00"))], {}, "in_flight"),
        ([make_row(error="403", applied="", first_sent_at=make_time("08:30:00"))], {}, "in_flight"),
        ([make_row(first_sent_at=make_time("08:00:01"))], {}, "not_applied"),
        ([make_row(first_sent_at=make_time("08:30:00"), checked_at=make_time("08:30:59"))], {}, "in_flight"),
        ([make_row(first_sent_at=make_time("08:30:00"), checked_at=make_time("08:31:00"))], {}, "not_applied"),
        ([make_row(**THROTTLED), make_update(result_at=make_time("08:30:00"))], {}, "unconfirmed"),
        ([make_row(result_at=make_time("09:00:00"), checked_at=make_time("09:04:00"))], {}, "stale_look"),
        (
            [make_row(result_at="", first_sent_at=make_time("08:30:00"), checked_at=make_time("08:10:00"))],
            {},
            "stale_look",
        ),
        (
            [
                make_row(checked_at=make_time("08:10:00")),
                make_second_attempt(result_at="", checked_at=make_time("08:10:00")),
            ],
            {},
            "stale_look",
        ),
        (
            [
                make_row(checked_at=make_time("08:10:00")),
                make_update(result_id="PAY-1", checked_at=make_time("08:30:00")),
            ],
            {},
            "receipt",
        ),
        (
            [
                make_row(applied="unknown", checked_at=make_time("08:30:00")),
                make_update(applied="no", checked_at=make_time("08:10:00")),
            ],
            {},
            "unconfirmed",
        ),
        ([make_unsent_row(manual="yes"), make_row()], {}, "taken_over"),
        ([make_row(attempts=3), make_unsent_row(run_id="R-3"), make_resume(run_id="R-4")], {}, "not_sent"),
        ([make_row(workflow="charge", applied="yes"), make_resume(workflow="refund")], {}, "key_conflict"),
        ([make_row(amount="1,000"), make_second_attempt(amount="1000")], {}, "not_applied"),
        ([make_row(amount="1000"), make_second_attempt(amount="2000")], {}, "key_conflict"),
        ([make_row(amount="1000"), make_second_attempt(amount="")], {}, "not_applied"),
        # Key lifetime: the audit is 3,629 s after the first result.
        ([make_row(**TIMEOUT)], EXPIRING, "safe_to_repeat"),
        ([make_row(**TIMEOUT)], EXPIRING | {"key_ttl_s": 3629}, "key_expired"),
        ([make_row(**TIMEOUT, first_sent_at=make_time("07:00:00"))], EXPIRING, "key_expired"),
        ([make_row(**TIMEOUT, checked_at=make_time("07:00:00"))], EXPIRING, "key_expired"),
        (
            [make_row(**TIMEOUT, result_at=make_time("07:00:00"), first_sent_at=make_time("08:30:00"))],
            EXPIRING,
            "key_expired",
        ),
        ([make_second_attempt(**TIMEOUT)], EXPIRING, "key_expired"),
        ([make_second_attempt(**TIMEOUT, first_sent_at=make_time("08:00:00"))], EXPIRING, "safe_to_repeat"),
        ([make_row(**TIMEOUT, result_at=""), make_second_attempt(**TIMEOUT)], EXPIRING, "key_expired"),
        ([make_row(applied="partial")], {"safe_to_repeat": True}, "partial"),
        ([make_row(**TIMEOUT, state="running")], {"safe_to_repeat": True}, "running"),
    ],
)
def test_the_reason_is_the_same_in_any_row_order(rows, policy, reason_code):
    reason_codes = {get_decision(order, policy=policy).reason_code for order in permutations(rows)}
    assert reason_codes == {reason_code}


@pytest.mark.parametrize(
    ("rows", "reason_code"),
    [
        ([make_start(1), make_row(**THROTTLED)], "not_applied"),
        ([make_start(0), make_row(**THROTTLED), make_start(1), make_second_attempt(**THROTTLED)], "not_applied"),
        ([make_start(1, applied="unknown"), make_row(**THROTTLED)], "not_applied"),
        ([make_start(1, applied="no"), make_row(**TIMEOUT)], "unconfirmed"),
        ([make_start(1, applied="partial"), make_row(**THROTTLED)], "partial"),
        ([make_start(1), make_row(error="", applied="yes")], "applied"),
        ([make_start(1, result_id="PAY-1"), make_row(**THROTTLED)], "receipt"),
        ([make_start(1), make_row(**THROTTLED, max_attempts="", base_wait_s="")], "not_applied"),
        (
            [
                make_row(**TIMEOUT),
                make_start(2, applied="no", checked_at=make_time("08:30:00")),
                make_second_attempt(**THROTTLED),
            ],
            "not_applied",
        ),
        (
            [make_start(1, applied="no", checked_at=make_time("07:00:00")), make_row(**TIMEOUT, result_at="")],
            "unconfirmed",
        ),
        ([make_row(**THROTTLED), make_start(1)], "running"),
        ([make_row(**THROTTLED), make_start(1), make_row(**THROTTLED)], "running"),
        ([make_row(**TIMEOUT), make_start(1), make_row(error="timeout", result_at=make_time("08:30:00"))], "running"),
        ([make_start(2), make_row(**THROTTLED)], "running"),
        ([make_start(1), make_update(applied="no", checked_at=make_time("08:30:00"))], "running"),
        ([make_start(1), make_start(1), make_row(**THROTTLED)], "running"),
        ([make_start(1), make_start(2), make_second_attempt(checked_at=make_time("08:30:00"))], "running"),
        ([make_start(1), make_start(2), make_row(**THROTTLED), make_second_attempt(**THROTTLED)], "not_applied"),
        ([make_start(1), make_row(**THROTTLED, run_id="R-2")], "running"),
        ([make_start(1, first_sent_at=make_time("08:00:02")), make_row(**THROTTLED)], "running"),
        ([make_start(1, result_at=make_time("08:00:02")), make_row(**THROTTLED)], "running"),
        ([make_start(1, result_at=make_time("08:00:01")), make_row(**THROTTLED)], "not_applied"),
        ([make_row(**THROTTLED), make_start(1, result_at=make_time("08:00:00"))], "not_applied"),
        ([make_row(**THROTTLED), make_start(1, result_at=make_time("08:00:01"))], "running"),
        ([make_row(**THROTTLED), make_start(1, result_at="2026-09-01")], "running"),
        ([make_row(**THROTTLED), make_start(1, first_sent_at=make_time("08:00:00"))], "running"),
        ([make_start(1), make_row(error="crash", applied="")], "unconfirmed"),
        ([make_start(1), make_row(error="crash", checked_at=make_time("08:30:00"))], "not_applied"),
        # Updates
        ([make_row(manual="yes"), make_update(manual="no")], "not_applied"),
        ([make_row(checked_at=make_time("08:30:00")), make_update(applied="unknown")], "unconfirmed"),
        (
            [
                make_row(**TIMEOUT),
                make_update(applied="no"),
                make_update(applied="unknown", result_at=make_time("08:40:00")),
            ],
            "unconfirmed",
        ),
        ([make_row(**TIMEOUT), make_update(applied="unknown"), make_update(applied="no")], "not_applied"),
        ([make_update(applied="no", result_at=make_time("08:40:00")), make_row(applied="unknown")], "not_applied"),
        (
            [
                make_row(**TIMEOUT),
                make_row(error="timeout", result_at=make_time("08:30:00"), checked_at=make_time("08:30:00")),
            ],
            "stale_look",
        ),
        (
            [
                make_row(**TIMEOUT),
                make_update(applied="no", result_at=make_time("08:30:00"), checked_at=make_time("08:30:00")),
            ],
            "not_applied",
        ),
        ([make_row(**TIMEOUT), make_row(error="503", result_at=make_time("08:30:00"))], "unconfirmed"),
        ([make_row(applied="partial"), make_update(applied="yes")], "applied"),
        ([make_row(state="manual_stop"), make_update(state="retry")], "held"),
    ],
)
def test_the_reason_in_file_order(rows, reason_code):
    assert get_decision(rows).reason_code == reason_code


def test_a_start_row_and_its_result_are_one_attempt_with_no_finding():
    result = audit_rows(
        make_start(1), make_row(**THROTTLED), make_start(2), make_second_attempt(error="200", applied="")
    )
    assert (result.rows.attempts_used.iloc[-1], get_findings(result)) == (2, [])


def test_a_key_lifetime_needs_a_declared_time_zone():
    options = {"policy": EXPIRING | {"key_ttl_s": 86_400}, "timezone": None}
    assert get_decision([make_row(**TIMEOUT)], **options).reason_code == "key_expired"
    assert (
        get_decision([make_row(**TIMEOUT, result_at="2026-09-01T08:00:01+09:00")], **options).reason_code
        == "safe_to_repeat"
    )


def test_an_approval_starts_a_run_in_a_ledger_without_run_ids():
    rows = [
        drop_columns(row, "run_id")
        for row in (make_row(attempts=3), make_resume(), make_row(result_at=make_time("08:30:00")))
    ]
    assert (get_decision(rows[:2]).verdict, get_decision(rows).attempts_used) == ("first_run", 1)
    assert get_decision(rows[1::-1]).verdict == "limit_stop"


@pytest.mark.parametrize(
    ("rows", "policy", "blockers", "is_due"),
    [
        ([make_row(next_wait_s=99)], {}, ["wrong-wait"], False),
        ([make_row(next_wait_s=99)], {"ignore": ["wrong-wait"]}, [], True),
        ([make_row(next_wait_s=99)], {"backoff": {"assumed": True}}, [], True),
        ([make_row(next_run_at="soon")], {}, ["wrong-wait"], False),
        ([make_row(state="limit_stop")], {}, ["wrong-state"], False),
        ([make_row(), make_second_attempt(result_at=make_time("08:00:02"))], {}, [], True),
        ([make_row(result_at=make_time("09:00:20"))], {}, [], True),
        ([make_row(result_at=make_time("09:00:21"))], {}, [], False),
        ([make_row(result_at="")], {}, [], False),
        ([make_row(result_at="", base_wait_s=0)], {}, [], True),
        ([make_unsent_row(next_run_at=make_time("09:00:31"))], {}, [], False),
        ([make_unsent_row(next_run_at=make_time("09:00:30"))], {}, [], True),
        ([make_row(), make_unsent_row(next_run_at=make_time("10:00:00"))], {}, [], False),
        (
            [make_row(result_at=make_time("09:00:24"), next_run_at=make_time("09:00:29"))],
            {"backoff": {"jitter": [0.5, 1]}},
            [],
            True,
        ),
        (
            [make_row(result_at=make_time("09:00:24"), next_run_at=make_time("09:00:25"))],
            {"ignore": ["wrong-wait"]},
            [],
            False,
        ),
        ([make_row(state="parked")], {"words": {"state": {"waiting": ["parked"]}}}, [], False),
        ([make_row(workflow="slow", base_wait_s="")], {"workflow": {"slow": {"backoff": {"base_s": 9000}}}}, [], False),
        ([make_row(workflow="slow")], {"workflow": {"slow": {"backoff": {"floor_s": 9000}}}}, [], False),
    ],
)
def test_blockers_and_due(rows, policy, blockers, is_due):
    decision = get_decision(rows, policy=policy)
    assert (decision.verdict in ("retry", "first_run"), list(decision.blockers), decision.due) == (
        True,
        blockers,
        is_due,
    )


@pytest.mark.parametrize("stop", [{"state": "closed"}, {"state": "manual_stop"}, {"note": "refunded manually"}])
def test_an_approval_lifts_only_the_stops_before_it(stop):
    denied, update = make_row(error="403"), make_row(error="", applied="", result_at="", **stop)
    approved = make_row(run_id="R-2", result_at=make_time("08:10:00"), approval="CHG-1")
    late_update = update | {"result_at": make_time("08:30:00"), "applied": "no"}
    for rows, expected in (
        ([denied, update, approved], "retry"),
        ([denied | stop, approved, denied | stop], "retry"),
        ([denied, approved, update], "manual_stop"),
        ([denied, late_update, approved], "manual_stop"),
    ):
        for ordered in (rows, rows[::-1]):
            assert set(audit_rows(*ordered).rows.verdict) == {"superseded", expected}


@pytest.mark.parametrize("error", ["429→OK", "429;200", "429 => 201", "429 accepted"])
def test_a_status_followed_by_success_is_not_definite(error):
    result = audit_rows(make_row(error=error, applied=""), policy={"atomic_attempts": True})
    assert result.rows.verdict[0] == "reconcile"


@pytest.mark.parametrize(
    "note",
    ["resent by hand", "manual refund done", "wired manually", "do not auto-retry", "charged twice", "중복 결제됨"],
)
def test_a_note_that_reports_a_send_stops_the_request(note):
    assert audit_rows(make_row(note=note)).rows.reason_code[0] == "forbidden_by_note"
