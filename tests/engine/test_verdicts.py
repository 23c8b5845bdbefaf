"""Histories, the policy's part in a verdict, and the wait."""

import csv
import itertools
from collections import defaultdict

import pytest
from ledgers import (
    CASES,
    audit_rows,
    drop_columns,
    get_column,
    get_findings,
    get_verdicts,
    get_waits,
    make_request,
    make_row,
    make_second_attempt,
    make_time,
    make_unsent_row,
)

TIMEOUT = {"error": "timeout", "applied": ""}
REPEATABLE = {"safe_to_repeat": True}


@pytest.mark.parametrize(
    ("rows", "verdict"),
    [
        ([make_row(**TIMEOUT), make_second_attempt(error="429", applied="")], "reconcile"),
        ([make_row(**TIMEOUT), make_second_attempt()], "reconcile"),
        ([make_row(**TIMEOUT), make_second_attempt(checked_at=make_time("08:01:12"))], "retry"),
        ([make_row(applied="partial"), make_second_attempt(checked_at=make_time("08:00:20"))], "reconcile"),
        ([make_row(**TIMEOUT), make_row(error="", applied="no", result_at="")], "retry"),
        ([make_row(applied="yes"), make_row(error="", applied="no", result_at=make_time("08:10:00"))], "done"),
        ([make_row(applied="yes"), make_unsent_row(run_id="R-2", approval="T-7")], "done"),
        ([make_row(attempts=3), make_unsent_row(run_id="R-2")], "limit_stop"),
        ([make_row(attempts=3), make_unsent_row(run_id="R-2", approval="T-7")], "first_run"),
        ([make_row(attempts=3), make_unsent_row(run_id="R-2", approval="승인 대기")], "limit_stop"),
        ([make_row(attempts=3, approval="T-7"), make_unsent_row(run_id="R-2", approval="T-7")], "limit_stop"),
        ([make_unsent_row(deadline=make_time("08:30:00")), make_row()], "deadline_stop"),
        ([make_row(deadline="2026-09-01")], "retry"),
        ([make_row(deadline="2026-08-31")], "deadline_stop"),
        ([make_row(applied="N")], "reconcile"),
        (
            [
                make_row(checked_at=make_time("08:10:00")),
                make_unsent_row(
                    run_id="R-2", approval="T-7", result_at=make_time("08:05:00"), first_sent_at=make_time("08:20:00")
                ),
            ],
            "reconcile",
        ),
    ],
)
def test_in_any_row_order(rows, verdict):
    for order in itertools.permutations(rows):
        assert sorted(get_verdicts(audit_rows(*order)), key="superseded".__eq__) == [verdict] + ["superseded"] * (
            len(rows) - 1
        )


def test_a_pasted_copy_is_no_new_attempt():
    result = audit_rows(make_row(), make_second_attempt(), make_row(), make_second_attempt())
    assert (get_waits(result)[-1], get_findings(result)) == (("retry", 20), [])


@pytest.mark.parametrize(
    ("cells", "policy", "verdict"),
    [
        (TIMEOUT, REPEATABLE, "retry"),
        (TIMEOUT | {"attempts": 3}, REPEATABLE, "reconcile"),
        ({"applied": "partial"}, REPEATABLE, "reconcile"),
        (TIMEOUT | {"attempts": 2}, REPEATABLE | {"key_ttl_s": 7200}, "reconcile"),
        (TIMEOUT | {"first_sent_at": make_time("08:00:00")}, REPEATABLE | {"key_ttl_s": 3631}, "retry"),
        (TIMEOUT | {"first_sent_at": make_time("08:00:00")}, REPEATABLE | {"key_ttl_s": 3630}, "reconcile"),
        ({"max_attempts": ""}, {"max_attempts": 1}, "limit_stop"),
        ({"max_attempts": "", "attempts": 9}, {"max_attempts": float("inf")}, "retry"),
        ({"max_attempts": "three"}, {"max_attempts": 3}, "invalid"),
        ({"base_wait_s": ""}, {"backoff": {"base_s": 1}}, "retry"),
        ({"applied": "N"}, {"words": {"applied": {"no": ["N"]}}}, "retry"),
        ({"error": "ORA-12170: TNS"}, {"words": {"error": {"transient": ["ORA-12170"]}}}, "retry"),
    ],
)
def test_policy(cells, policy, verdict):
    assert get_verdicts(audit_rows(make_row(**cells), policy=policy)) == [verdict]


def test_either_id_serves_as_both():
    for absent in ("run_id", "request_key"):
        assert get_verdicts(
            audit_rows(drop_columns(make_row(), absent), drop_columns(make_second_attempt(), absent))
        ) == ["superseded", "retry"]


def test_no_count_overflows_the_wait():
    huge = make_row(attempts=10**9, max_attempts=10**10)
    assert get_waits(audit_rows(huge)) == [("manual_stop", None)]
    assert get_waits(audit_rows(huge, policy={"backoff": {"cap_s": 60}})) == [("retry", 60)]


def test_retry_after_as_an_http_date():
    result = audit_rows(make_row(retry_after="Mon, 31 Aug 2026 23:02:01 GMT"))
    assert [get_column(result.rows, name) for name in ("wait_s", "wait_min_s", "wait_max_s")] == [[120], [120], [None]]


# A built-in policy, or the [backoff] keys that docs/policy.md gives for these arguments.
LIBRARIES = {
    "wait_exponential": {"base_s": 1},
    "wait_exponential;multiplier=1;min=4;max=10": {"base_s": 1, "floor_s": 4, "cap_s": 10},
    "wait_exponential;multiplier=0.5;exp_base=3;max=60": {"base_s": 0.5, "factor": 3, "cap_s": 60},
    "wait_random_exponential;multiplier=1;min=4;max=60": {"base_s": 1, "floor_s": 4, "cap_s": 60, "jitter": [0, 1]},
    "wait_exponential_jitter;multiplier=1;jitter=1;max=60": {"base_s": 1, "jitter_add_s": 1, "cap_s": 60},
    "Retry;backoff_factor=1": {"base_s": 1, "cap_s": 120, "first_wait_zero": True},
    "Retry;backoff_factor=0.5;backoff_jitter=0.3": {
        "base_s": 0.5,
        "cap_s": 120,
        "first_wait_zero": True,
        "jitter_add_s": 0.3,
    },
    "standard;error=transient": "aws",
    "standard;error=throttling": "aws-throttling",
    "autoretry;retry_backoff=1;retry_backoff_max=600;retry_jitter=True": "celery",
    "autoretry;retry_backoff=1;retry_backoff_max=600;retry_jitter=False": {"base_s": 1, "cap_s": 600},
    "autoretry;retry_backoff=3;retry_backoff_max=60;retry_jitter=False": {"base_s": 3, "cap_s": 60},
    "exponential_sleep_generator;initial=1.0;maximum=60.0;multiplier=2.0": "google",
    "default;INITIAL_DELAY=0.5;MAX_DELAY=5": "stripe",
}
VECTORS = defaultdict(list)
for vector in csv.DictReader((CASES / "backoff_vectors.csv").read_text().splitlines()):
    VECTORS[vector["version"], vector["settings"]].append(vector)


@pytest.mark.parametrize(("version", "settings"), VECTORS)
def test_windows_of_real_libraries(version, settings):
    policy = "aws-throttling" if version == "1.42.97" else LIBRARIES[settings]
    vectors = VECTORS[version, settings]
    rows = [
        make_request(n, attempts=v["failed_attempts"], max_attempts=9999, base_wait_s="") for n, v in enumerate(vectors)
    ]
    result = audit_rows(*rows, policy=policy if isinstance(policy, str) else {"backoff": policy})
    assert get_column(result.rows, "wait_min_s") == pytest.approx([float(vector["min_wait_s"]) for vector in vectors])
    assert get_column(result.rows, "wait_max_s") == pytest.approx([float(vector["max_wait_s"]) for vector in vectors])
