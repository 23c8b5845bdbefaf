"""Rows that several sources share count once, and where copies disagree the stricter value wins."""

from itertools import permutations

import pytest
from ledgers import audit, make_frame, make_request, make_row, make_second_attempt, make_time, make_unsent_row

TIMEOUT = make_row(error="timeout", applied="")
THROTTLED = make_row(error="429", applied="")
START = make_unsent_row(attempts=1, state="running")
UNTIMED = make_row(error="429", applied="", result_at="")


@pytest.mark.parametrize(
    ("sources", "reason_code", "attempts_used"),
    [
        ([[THROTTLED], [THROTTLED]], "not_applied", 1),
        ([[THROTTLED], [THROTTLED | {"error": "요청제한", "result_at": make_time("08:00")}]], "not_applied", 1),
        ([[THROTTLED], [THROTTLED | {"error": "429 on chunk 2/3"}]], "unproven_failure", 1),
        ([[THROTTLED], [THROTTLED | {"result_at": make_time("08:05:00")}]], "not_applied", 2),
        ([[THROTTLED], [TIMEOUT]], "unconfirmed", 2),
        ([[UNTIMED, UNTIMED], [UNTIMED, UNTIMED]], "not_applied", 2),
        ([[THROTTLED], [THROTTLED, make_second_attempt()]], "not_applied", 2),
        ([[THROTTLED], [make_second_attempt(error="429", applied="")]], "not_applied", 2),
        ([[TIMEOUT], [TIMEOUT | {"applied": "no"}]], "unconfirmed", 1),
        ([[TIMEOUT | {"applied": "unknown"}], [TIMEOUT | {"applied": "no"}]], "unconfirmed", 1),
        ([[THROTTLED | {"applied": "unknown"}], [THROTTLED]], "unconfirmed", 1),
        ([[TIMEOUT], [TIMEOUT | {"applied": "no", "checked_at": make_time("08:30:00")}]], "not_applied", 1),
        (
            [[TIMEOUT], [make_row(error="", result_at=make_time("08:30:00"), checked_at=make_time("08:30:00"))]],
            "not_applied",
            1,
        ),
        ([[make_row()], [make_row(error="", applied="", result_at="", note="seen")]], "not_applied", 1),
        (
            [[TIMEOUT | {"applied": "yes"}], [TIMEOUT | {"applied": "no", "checked_at": make_time("08:30:00")}]],
            "applied",
            1,
        ),
        ([[make_row(manual="yes")], [make_row(manual="no")]], "taken_over", 1),
        ([[make_row(max_attempts=1)], [make_row()]], "at_limit", 1),
        ([[make_row(deadline=make_time("08:30:00"))], [make_row(deadline="2026-09-09")]], "no_time_left", 1),
        ([[THROTTLED], [make_row(error="", applied="", result_at=make_time("08:30:00"))]], "unconfirmed", 2),
        ([[UNTIMED | {"error": "403", "run_id": "R-2"}, UNTIMED]] * 2, "not_applied", 2),
        ([[START], [START, THROTTLED]], "not_applied", 1),
        ([[START], [THROTTLED]], "running", 1),
        ([[START, START], [START, THROTTLED]], "running", 1),
        ([[START | {"result_at": make_time("08:00:00")}], [THROTTLED]], "not_applied", 1),
        ([[UNTIMED | {"error": "403", "run_id": "R-2"}], [UNTIMED]], "permanent_error", 2),
    ],
)
def test_the_order_of_sources_does_not_matter(sources, reason_code, attempts_used):
    for order in permutations(sources):
        (decision,) = audit([make_frame(*rows) for rows in order]).rows.query("verdict != 'superseded'").itertuples()
        assert (decision.reason_code, decision.attempts_used) == (reason_code, attempts_used)


def test_run_ids_restart_in_each_source():
    rows = [make_request(1), make_request(2, run_id="R-1")]
    assert audit([make_frame(row) for row in rows]).counts == {"retry": 2}
    assert audit(make_frame(*rows)).counts == {"invalid": 2}
