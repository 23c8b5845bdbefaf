"""Doing what a request's actions say, in the cells that they name, moves the request on."""

from typing import NamedTuple

import pytest
from ledgers import (
    audit_rows,
    get_verdicts,
    make_frame,
    make_grid,
    make_request,
    make_row,
    make_second_attempt,
    make_time,
    make_unsent_row,
)

from ledger_audit.model.columns import COLUMNS, get_column_letter
from ledger_audit.model.enums import Reason, get_slug

CHECKED_AT = make_time("09:00:00")
TIMEOUT = {"error": "timeout", "applied": ""}
SUCCESS = {"error": "200", "applied": ""}
RESUMED = make_unsent_row(run_id="R-2", approval="T-7")
DATED_NO = {(2, "applied"): "no", (2, "checked_at"): CHECKED_AT}
# These need a file, a journal or receipts, and are tested with those.
OTHER_REASONS = {
    "reversed",
    "vanished",
    "unread_note",
    "truncated_row",
    "ambiguous_header",
    "other_journal",
    "missing_receipt",
    "unresolved_receipt",
    "receipt_found",
}


class Case(NamedTuple):
    reason_code: str
    rows: list
    edits: dict  # (row number, column) -> value
    expected_verdict: str
    appended_rows: tuple = ()
    options: dict | None = None


CASES = [
    Case("bad_evidence", [make_row(attempts=-1)], {(2, "attempts"): 1}, "retry"),
    Case("bad_evidence", [make_unsent_row(**SUCCESS)], {(2, "attempts"): 1}, "done"),
    Case("key_conflict", [make_row(amount=1), make_second_attempt(amount=2)], {(3, "state"): "closed"}, "closed"),
    Case("similar_key", [make_request(2, request_key="k-1"), make_row()], {(3, "state"): "closed"}, "closed"),
    Case("swapped_ids", [make_row(run_id="K-1", request_key="R-1"), make_row()], {(3, "state"): "closed"}, "closed"),
    Case("damaged_key", [make_row(request_key="1.23457E+17")], {(2, "state"): "closed"}, "closed"),
    Case("partial", [make_row(applied="partial")], {(2, "applied"): "yes"}, "done"),
    Case("partial", [make_row(applied="partial"), make_row(error="", applied="")], {(2, "applied"): "no"}, "retry"),
    Case("unconfirmed", [make_row(**TIMEOUT)], {(2, "applied"): "no"}, "retry"),
    Case("unconfirmed", [make_row(**TIMEOUT), make_second_attempt(error="429")], {(2, "applied"): "yes"}, "done"),
    Case(
        "unconfirmed",
        [make_row(**TIMEOUT), make_second_attempt(**TIMEOUT)],
        {(3, "applied"): "no", (3, "checked_at"): CHECKED_AT},
        "retry",
    ),
    Case("unconfirmed", [make_row(**TIMEOUT, next_wait_s=10)], {(2, "next_wait_s"): "", (2, "applied"): "yes"}, "done"),
    Case("unproven_failure", [make_row(error="429 on chunk 2/3", applied="")], {(2, "applied"): "no"}, "retry"),
    Case("in_flight", [make_unsent_row(first_sent_at=make_time("08:00:01"))], DATED_NO, "first_run"),
    Case("in_flight", [make_unsent_row(first_sent_at=make_time("08:10:00")), make_row()], DATED_NO, "retry"),
    Case(
        "in_flight",
        [make_unsent_row(first_sent_at="2026-09-01")],
        DATED_NO | {(2, "first_sent_at"): make_time("08:00:01")},
        "first_run",
    ),
    Case("stale_look", [make_row(checked_at=make_time("07:00:01"))], DATED_NO, "retry"),
    Case(
        "stale_look",
        [make_row(result_at="59:05.3", checked_at=CHECKED_AT)],
        {(2, "result_at"): make_time("08:00:01")},
        "retry",
    ),
    Case(
        "stale_look",
        [make_row(result_at="####", checked_at=CHECKED_AT), RESUMED],
        {(2, "result_at"): make_time("08:00:01")},
        "first_run",
    ),
    Case("success_not_seen", [make_row(error="200")], {(2, "state"): "closed"}, "closed"),
    Case("unseen_attempts", [make_second_attempt(error="429", applied="")], {(2, "applied"): "no"}, "retry"),
    Case(
        "key_expired",
        [make_row(**TIMEOUT)],
        DATED_NO,
        "retry",
        options={"policy": {"safe_to_repeat": True, "key_ttl_s": 60}},
    ),
    Case(
        "done_earlier",
        [make_row()],
        {(2, "applied"): "yes"},
        "done",
        options={"since": make_frame(make_row(applied="yes"))},
    ),
    Case(
        "unconfirmed_earlier",
        [make_unsent_row(approval="T-7")],
        DATED_NO,
        "first_run",
        options={"since": make_frame(make_row(**TIMEOUT))},
    ),
    Case("stopped_earlier", [make_row()], {}, "first_run", [RESUMED], {"since": make_frame(make_row(state="closed"))}),
    Case("permanent_error", [make_row(error="403")], {}, "first_run", [RESUMED]),
    Case("permanent_error", [make_row(error="403", applied="unknown")], {(2, "applied"): "no"}, "first_run", [RESUMED]),
    Case("permanent_error", [make_row(error="403")], {(2, "state"): "closed"}, "closed"),
    Case("taken_over", [make_row(manual="yes")], {(2, "manual"): "no"}, "retry"),
    Case(
        "past_deadline",
        [make_row(deadline=make_time("07:00"))],
        {},
        "first_run",
        [RESUMED | {"deadline": "2026-09-02"}],
    ),
    Case("at_limit", [make_row(attempts=3)], {}, "first_run", [RESUMED]),
    Case("at_limit", [make_row(attempts=3), make_unsent_row(run_id="R-2")], {(3, "approval"): "T-7"}, "first_run"),
    Case("receipt", [make_row(result_id="ch_1")], DATED_NO, "retry"),
    Case(
        "receipt",
        [make_row(result_id="ch_1", result_at="")],
        DATED_NO | {(2, "result_at"): make_time("08:00:01")},
        "retry",
    ),
    Case("marked_done", [make_row(state="done"), make_second_attempt()], {(2, "state"): ""}, "retry"),
    Case("unreadable_state", [make_row(state="busy")], {(2, "state"): ""}, "retry"),
    Case("running", [make_row(state="running")], {}, "done", [make_second_attempt(**SUCCESS)]),
    Case("held", [make_row(state="manual_stop"), make_second_attempt()], {(2, "state"): ""}, "retry"),
    Case("forbidden_by_note", [make_row(note="do not retry")], {}, "first_run", [RESUMED]),
    Case("unapproved_restart", [make_row(), make_unsent_row(run_id="R-2")], {(3, "approval"): "T-7"}, "first_run"),
    Case("unknown_cause", [make_row(error="E42")], {(2, "error_class"): "transient"}, "retry"),
    Case("unknown_cause", [make_row(error="")], {(2, "error_class"): "일시오류"}, "retry"),
    Case("no_base_wait", [make_row(base_wait_s="")], {(2, "base_wait_s"): 10}, "retry"),
    Case("wait_too_long", [make_row(base_wait_s=10**9)], {(2, "base_wait_s"): 10}, "retry"),
    Case("no_time_left", [make_row(deadline=make_time("08:30"))], {(2, "deadline"): "2026-09-02"}, "retry"),
    Case("not_sent", [make_unsent_row()], {}, "done", [make_row(**SUCCESS)]),
    Case("not_applied", [make_row()], {}, "done", [make_second_attempt(**SUCCESS)]),
    Case(
        "safe_to_repeat",
        [make_row(**TIMEOUT)],
        {},
        "done",
        [make_second_attempt(**SUCCESS)],
        {"policy": {"safe_to_repeat": True}},
    ),
]


@pytest.mark.parametrize("lang", ["en", "ko"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.reason_code)
def test_the_actions_move_the_request_on(case, lang):
    rows, options = [dict.fromkeys(COLUMNS, "") | cells for cells in case.rows], case.options or {}
    decision = audit_rows(*rows, lang=lang, **options).rows.iloc[-1]
    assert decision.reason_code == case.reason_code
    for (number, column), value in case.edits.items():
        assert f"{get_column_letter(make_grid(*rows)[0].index(column))}{number}" in decision.next_step
        rows[number - 2][column] = value
    assert case.edits or "K-1" in decision.next_step
    assert get_verdicts(audit_rows(*rows, *case.appended_rows, **options))[-1] == case.expected_verdict


def test_every_open_reason_is_covered():
    expected = set(map(get_slug, Reason)) - {"closed", "applied", "unread_identity", *OTHER_REASONS}
    assert {case.reason_code for case in CASES} == expected


def get_action_codes(*rows, **options):
    return [action["code"] for action in audit_rows(*rows, **options).rows.actions.iloc[-1]]


def test_a_shared_run_id_offers_the_batch_policy():
    assert get_action_codes(make_request(1), make_request(2, run_id="R-1")) == [
        "verify_both_keys",
        "declare_batch",
        "give_up",
    ]


def test_a_fresh_timeout_is_not_verified_before_it_has_settled():
    result = audit_rows(make_row(**TIMEOUT, result_at=make_time("09:00:00")))
    assert result.rows.next_step[0].startswith("Wait until 2026-09-01 09:01:00 KST")


def test_an_unclear_no_says_how_to_map_it():
    assert '[words.applied] no = ["N"]' in audit_rows(make_row(applied="N")).rows.next_step[0]


def test_a_verification_also_outdates_the_recorded_state():
    assert get_action_codes(make_row(**TIMEOUT, state="reconcile")) == ["verify", "clear_state"]
    assert get_action_codes(make_row(**TIMEOUT)) == ["verify"]
