"""Each rule fires on its example, at the right cell, and not on a near miss."""

import pytest
from ledgers import (
    audit_rows,
    drop_columns,
    get_column,
    get_findings,
    get_verdicts,
    make_request,
    make_row,
    make_second_attempt,
    make_time,
    make_unsent_row,
)

from ledger_audit.model.rules import RULES

TIMEOUT = {"error": "timeout", "applied": ""}
SECRET = "Authorization: Bearer abcdef1234567890"

# rule, where it fires, a ledger that breaks it, and the nearest one that does not
EXAMPLES = [
    (
        "key-conflict",
        (3, "workflow"),
        [make_row(workflow="charge"), make_second_attempt(workflow="refund")],
        [make_row(workflow="charge"), make_second_attempt(workflow="")],
    ),
    (
        "damaged-input",
        (3, "request_key"),
        [make_request(2, request_key="k-1", applied="yes"), make_row()],
        [make_request(2, applied="yes"), make_row()],
    ),
    ("missing-value", (2, "attempts"), [make_row(attempts="")], [make_unsent_row()]),
    ("missing-value", (2, "request_key"), [make_row(request_key=" ")], [make_row(request_key="0")]),
    ("missing-value", (2, "base_wait_s"), [make_row(base_wait_s="")], [make_row(base_wait_s="", applied="yes")]),
    (
        "missing-value",
        (3, "max_attempts"),
        [make_row(), make_second_attempt(max_attempts="")],
        [make_row(), make_row(max_attempts="", error="")],
    ),
    ("bad-value", (2, "attempts"), [make_row(attempts=1.5)], [make_row(attempts="1.0")]),
    ("bad-value", (2, "max_attempts"), [make_row(max_attempts=0)], [make_row(max_attempts=1)]),
    ("bad-value", (2, "base_wait_s"), [make_row(base_wait_s=-1)], [make_row(base_wait_s=0)]),
    ("bad-value", (2, "result_at"), [make_row(result_at="08:00:01")], [make_row(result_at="n/a")]),
    ("bad-value", (2, "applied"), [make_row(applied="maybe")], [make_row(applied="미반영 확인")]),
    ("bad-value", (2, "result_id"), [make_row(result_id="#REF!")], [make_row(result_id="#1234")]),
    ("negative-attempts", (2, "attempts"), [make_row(attempts=-1)], [make_unsent_row()]),
    ("over-limit", (2, "attempts"), [make_row(attempts=4)], [make_row(attempts=3)]),
    ("result-without-attempt", (2, "error"), [make_unsent_row(error="503")], [make_unsent_row(error="none")]),
    ("result-without-attempt", (2, "applied"), [make_unsent_row(applied="yes")], [make_unsent_row(applied="no")]),
    (
        "payload-changed",
        (3, "payload_hash"),
        [make_row(payload_hash="a"), make_second_attempt(payload_hash="b")],
        [make_row(payload_hash="a", error="YamlParseError"), make_second_attempt(payload_hash="b")],
    ),
    (
        "wait-at-limit",
        (2, "next_wait_s"),
        [make_row(attempts=3, next_wait_s=40)],
        [make_row(attempts=2, next_wait_s=20)],
    ),
    ("unsafe-retry", (2, "state"), [make_row(**TIMEOUT, state="retry")], [make_row(**TIMEOUT, state="reconcile")]),
    (
        "unsafe-retry",
        (2, "next_wait_s"),
        [make_row(applied="yes", next_wait_s=0)],
        [make_row(applied="yes", next_wait_s=0, state="done")],
    ),
    ("wrong-wait", (2, "next_wait_s"), [make_row(next_wait_s=11)], [make_row(base_wait_s=10.5, next_wait_s=11)]),
    (
        "wrong-wait",
        (2, "next_run_at"),
        [make_row(next_run_at=make_time("08:00:13"))],
        [make_row(next_run_at=make_time("08:00:12"))],
    ),
    ("wrong-state", (2, "state"), [make_row(state="limit_stop")], [make_row(**TIMEOUT, state="limit_stop")]),
    (
        "counter-reset",
        (3, "attempts"),
        [make_row(), make_unsent_row(run_id="R-2")],
        [make_row(), make_unsent_row(run_id="R-2", approval="T-7")],
    ),
    (
        "sent-after-done",
        (3, "attempts"),
        [make_row(applied="yes"), make_second_attempt()],
        [make_row(), make_second_attempt(applied="yes")],
    ),
    (
        "sent-unconfirmed",
        (3, "attempts"),
        [make_row(**TIMEOUT), make_second_attempt()],
        [make_row(error="timeout"), make_second_attempt()],
    ),
    (
        "sent-after-stop",
        (3, "attempts"),
        [make_row(error="403"), make_second_attempt()],
        [make_row(error="429"), make_second_attempt()],
    ),
    (
        "sent-after-stop",
        (3, "attempts"),
        [make_row(deadline=make_time("08:00:00")), make_second_attempt()],
        [make_row(deadline=make_time("08:00:01")), make_second_attempt()],
    ),
    (
        "sent-too-early",
        (3, "result_at"),
        [make_row(), make_second_attempt(result_at=make_time("08:00:09"))],
        [make_row(), make_second_attempt(result_at=make_time("08:00:10"))],
    ),
    (
        "sent-too-early",
        (3, "result_at"),
        [make_row(retry_after=60), make_second_attempt()],
        [make_row(retry_after=11), make_second_attempt()],
    ),
    ("unconfirmed-outcome", (2, "applied"), [make_row(**TIMEOUT)], [make_row(error="429", applied="")]),
    ("unknown-error", (2, "error"), [make_row(error="409")], [make_row(error="404")]),
    (
        "limit-raised",
        (3, "max_attempts"),
        [make_row(), make_second_attempt(max_attempts=4)],
        [make_row(), make_second_attempt(max_attempts=2)],
    ),
    (
        "future-time",
        (2, "result_at"),
        [make_row(result_at=make_time("09:05:31"))],
        [make_row(result_at=make_time("09:05:30"))],
    ),
    ("weak-key", (2, "request_key"), [make_row(request_key="2026-09-01")], [make_row(request_key="2026-09-01-A7")]),
    ("weak-key", (2, "request_key"), [make_row(request_key="9월 청구")], [make_row(request_key=" 9월청구 ")]),
    ("weak-key", (2, "request_key"), [make_row(request_key="1.23457E+17")], [make_row(request_key="1E5")]),
    ("secret-in-cell", (2, "note"), [make_row(note=SECRET)], [make_row(note="bearer token expired")]),
    ("secret-in-cell", (2, "note"), [make_row(note="900101-1234567")], [make_row(note="order 901301-1234567")]),
    ("retry-burst", (2, "result_at"), list(map(make_request, range(20))), list(map(make_request, range(19)))),
    ("missing-column", (1, "state"), [drop_columns(make_row(), "state")], [make_row()]),
]


def locate_findings(rule, rows, **options):
    return [(number, name) for number, name, fired in get_findings(audit_rows(*rows, **options)) if fired == rule]


@pytest.mark.parametrize(
    ("rule", "location", "broken", "near_miss"), EXAMPLES, ids=[example[0] for example in EXAMPLES]
)
def test_fires_and_near_miss(rule, location, broken, near_miss):
    assert locate_findings(rule, broken) == [location]
    assert locate_findings(rule, near_miss) == []
    for lang in ("en", "ko"):
        assert all("{" not in message for message in audit_rows(*broken, lang=lang).findings.message)


def test_key_changed_is_reported_on_each_row():
    result = audit_rows(make_row(), make_second_attempt(request_key="K-2"))
    assert get_findings(result) == [(2, "request_key", "key-changed"), (3, "request_key", "key-changed")]
    assert get_column(result.findings, "related_row") == [3, 2]
    assert locate_findings("key-changed", [make_row(), make_second_attempt()]) == []


def test_every_rule_has_an_example():
    assert {example[0] for example in EXAMPLES} | {"key-changed", "unused-workflow"} == {
        rule.slug for rule in RULES.values() if rule.group != "receipt"
    }


def test_one_bad_cell_hides_nothing():
    result = audit_rows(
        make_row(attempts="many", max_attempts=0, deadline="soon"), make_request(2, attempts=9), make_request(3)
    )
    assert sorted(get_findings(result)) == [
        (2, "attempts", "bad-value"),
        (2, "deadline", "bad-value"),
        (2, "max_attempts", "bad-value"),
        (3, "attempts", "over-limit"),
    ]
    assert get_verdicts(result) == ["invalid", "invalid", "retry"]


def test_many_rows_over_by_one_point_at_the_limit():
    assert "probably counts retries" in audit_rows(*(make_request(n, attempts=4) for n in range(3))).findings.message[0]
    assert "probably" not in audit_rows(make_row(attempts=4)).findings.message[0]


def test_a_closed_request_draws_only_two_rules():
    result = audit_rows(make_row(state="closed", attempts=-1, next_wait_s=5, note=SECRET))
    assert set(result.findings.rule) == {"unsafe-retry", "secret-in-cell"}


def test_times_without_seconds_get_a_minute_of_slack():
    assert (
        get_findings(
            audit_rows(make_row(result_at=make_time("08:00")), make_second_attempt(result_at=make_time("08:00")))
        )
        == []
    )


def test_ignore_hides_a_finding_but_keeps_the_verdict():
    result = audit_rows(make_row(attempts=4), policy={"ignore": ["over-limit"]})
    assert (get_verdicts(result), get_findings(result)) == (["invalid"], [])


def test_a_rule_without_its_column_is_not_checked():
    assert audit_rows(make_row(), make_second_attempt()).not_checked == ["payload-changed"]
    assert "sent-unconfirmed" in audit_rows(make_row()).not_checked
    assert "wrong-state" in audit_rows(drop_columns(make_row(), "state")).not_checked


def test_missing_column_names_the_nearest_header():
    assert "“eror”" in audit_rows(drop_columns(make_row(eror="503", comment=""), "error")).findings.message[0]


def test_a_workflow_table_without_rows_draws_a_warning():
    policy = {"workflow": {"refunds": {"settle_s": 300}}}
    assert locate_findings("unused-workflow", [make_row(workflow="refund")], policy=policy) == [(1, "workflow")]
    assert locate_findings("unused-workflow", [make_row(workflow="refunds")], policy=policy) == []
