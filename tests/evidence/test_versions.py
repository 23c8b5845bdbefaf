"""What the earlier versions of a row prove. Each case is the versions of one request, in the order of observation."""

import json

import pytest
from ledgers import audit, get_verdicts, make_request, make_row, make_time, make_unsent_row, save_file, to_csv
from tracked import APPLIED, SENDS, THROTTLED, TIMEOUT, TrackedLedger, index_requests, save_rows

OTHER_ROW = make_request(9, **APPLIED)
LATER = {"result_at": make_time("08:20:00")}
SECOND = {"attempts": 2, **LATER}
THIRD = {"attempts": 3, "max_attempts": 5, "result_at": make_time("08:40:00")}
UNDATED_NO = {"error": "timeout", "applied": "no"}
DATED_NO = {**UNDATED_NO, "checked_at": make_time("08:10:00")}
LAST_NO = {"applied": "no", "checked_at": make_time("08:55:00")}
UNSENT = {"attempts": 0, "result_at": "", "error": "", "applied": ""}
RUNNING = {**UNSENT, "attempts": 1, "state": "running"}
DENIED = {"error": "403", "applied": ""}
APPROVED = {**UNSENT, "run_id": "R-1b", "approval": "CHG-1"}

# Case ID: (versions, verdict). A version is the cells of one row, or a list of them.
CASES = {
    # The worst outcome of any version stands until it is verified.
    "applied-then-reset": ([APPLIED, UNSENT], "reconcile"),
    "applied-then-no": ([APPLIED, {**TIMEOUT, **LAST_NO}], "reconcile"),
    "applied-deleted-queued": ([APPLIED, [], UNSENT], "reconcile"),
    "applied-cleared-restored": ([APPLIED, TIMEOUT, APPLIED], "done"),
    "partial-then-definite-failure": ([{"applied": "partial"}, THROTTLED | SECOND], "reconcile"),
    "partial-then-undated-no": ([{"applied": "partial"}, UNDATED_NO | SECOND], "reconcile"),
    "unknown-then-definite-failure": ([TIMEOUT, THROTTLED | SECOND], "reconcile"),
    "unknown-three-versions-back": ([TIMEOUT, THROTTLED | SECOND, THROTTLED | THIRD], "reconcile"),
    "unknown-then-undated-no-on-definite-failure": ([TIMEOUT, THROTTLED | SECOND | {"applied": "no"}], "reconcile"),
    "unknown-then-undated-no": ([TIMEOUT, UNDATED_NO], "retry"),
    "unknown-then-dated-no": ([TIMEOUT, DATED_NO], "retry"),
    "unknown-overwritten-then-dated-no": ([TIMEOUT, THROTTLED | SECOND, THROTTLED | SECOND | LAST_NO], "retry"),
    "unknown-then-applied": ([TIMEOUT, {**TIMEOUT, "applied": "yes"}], "done"),
    "unknown-approved-restart": ([TIMEOUT, APPROVED], "reconcile"),
    "result-id-cleared": ([{**THROTTLED, "result_id": "PAY-1"}, THROTTLED], "reconcile"),
    "result-id-cleared-then-dated-no": ([{**THROTTLED, "result_id": "PAY-1"}, THROTTLED | LAST_NO], "retry"),
    "result-id-on-an-unsent-row-cleared": ([UNSENT | {"result_id": "PAY-1"}, THROTTLED], "reconcile"),
    "success-with-no-then-approved": ([DATED_NO | {"error": "200"}, APPROVED], "reconcile"),
    "unsent-row-pasted-twice": ([UNSENT, [UNSENT, UNSENT]], "first_run"),
    "unsent-row-replaced-by-another-run": ([UNSENT | {"run_id": "R-0"}, THROTTLED], "retry"),
    "done-cleared": ([{**THROTTLED, "state": "done"}, THROTTLED], "reconcile"),
    "closed-then-reopened": ([{**THROTTLED, "state": "closed"}, THROTTLED], "manual_stop"),
    "closed-then-approved": ([{**THROTTLED, "state": "closed"}, APPROVED], "first_run"),
    "takeover-cleared": ([{**THROTTLED, "manual": "yes"}, THROTTLED], "manual_stop"),
    "stop-note-cleared": ([{**THROTTLED, "note": "do not resend"}, THROTTLED], "manual_stop"),
    "count-reset-at-limit": ([{"attempts": 3}, UNSENT], "limit_stop"),
    "permanent-error-reset": ([DENIED, UNSENT], "manual_stop"),
    # A `no` covers the earlier attempt only.
    **{
        f"{no_id}-no-then-{change_id}": ([no, no | change], "reconcile")
        for no_id, no in (("undated", UNDATED_NO), ("dated", DATED_NO))
        for change_id, change in (("count", {"attempts": 2}), ("time", LATER), ("count-and-time", SECOND))
    },
    "no-then-count-then-time": ([UNDATED_NO, UNDATED_NO | {"attempts": 2}, UNDATED_NO | SECOND], "reconcile"),
    "no-then-resend-then-owner": ([UNDATED_NO, UNDATED_NO | SECOND, UNDATED_NO | SECOND | {"owner": "A"}], "reconcile"),
    "no-typo-count": (
        [UNDATED_NO, UNDATED_NO | {"attempts": "x"}, UNDATED_NO | {"attempts": 2}],
        "reconcile",
    ),
    "undated-no-stays-on-definite-failure": ([UNDATED_NO, UNDATED_NO | SECOND | {"error": "429"}], "retry"),
    "first-result-before-its-count-then-no": ([UNSENT, TIMEOUT | {"attempts": 0}, TIMEOUT, UNDATED_NO], "retry"),
    "no-deleted-then-resend": ([UNDATED_NO, [], UNDATED_NO | SECOND], "reconcile"),
    "no-then-resend-then-dated-no": ([UNDATED_NO, UNDATED_NO | SECOND, UNDATED_NO | SECOND | LAST_NO], "retry"),
    "no-cleared-for-resend-then-no": ([UNDATED_NO, TIMEOUT | SECOND, UNDATED_NO | SECOND], "retry"),
    "no-then-definite-failure": ([DATED_NO, THROTTLED | SECOND], "retry"),
    "no-stays-on-definite-failure": ([DATED_NO, DATED_NO | SECOND | {"error": "429"}], "retry"),
    # A later result ID, note or stop wins over a `no` or an approval, until another.
    "no-then-result-id": ([DATED_NO, DATED_NO | {"result_id": "PAY-1"}], "reconcile"),
    "no-then-result-id-on-another-row": ([DATED_NO, [DATED_NO, UNSENT | {"result_id": "PAY-1"}]], "reconcile"),
    "no-then-result-id-then-no": (
        [DATED_NO, DATED_NO | {"result_id": "PAY-1"}, DATED_NO | {"result_id": "PAY-1"} | LAST_NO],
        "retry",
    ),
    "result-id-then-no": ([TIMEOUT | {"result_id": "PAY-1"}, DATED_NO | {"result_id": "PAY-1"}], "retry"),
    "no-then-unread-note": ([DATED_NO, DATED_NO | {"note": "spoke to the bank"}], "reconcile"),
    "unread-note-then-no": (
        [TIMEOUT | {"note": "spoke to the bank"}, DATED_NO | {"note": "spoke to the bank"}],
        "retry",
    ),
    "no-then-stop": ([DATED_NO, DATED_NO | {"state": "manual_stop"}], "manual_stop"),
    "approval-then-stop-on-the-old-row": (
        [[DENIED, APPROVED], [DENIED | {"state": "manual_stop"}, APPROVED]],
        "manual_stop",
    ),
    "approval-then-stop-note-on-the-old-row": (
        [[DENIED, APPROVED], [DENIED | {"note": "do not resend"}, APPROVED]],
        "manual_stop",
    ),
    "approval-then-unread-note": (
        [[DENIED, APPROVED], [DENIED | {"note": "spoke to the bank"}, APPROVED]],
        "reconcile",
    ),
    "approval-then-result-id": ([[DENIED, APPROVED], [DENIED | {"result_id": "PAY-1"}, APPROVED]], "reconcile"),
    "approval-then-stop-then-approval": (
        [
            [DENIED, APPROVED],
            [stopped := DENIED | {"note": "do not resend"}, APPROVED],
            [stopped, APPROVED, APPROVED | {"run_id": "R-1c", "approval": "CHG-2"}],
        ],
        "first_run",
    ),
    # History proves an overwritten attempt only if the count rose by one and the time rose.
    "second-failure": ([THROTTLED, THROTTLED | SECOND], "retry"),
    "second-failure-count-first": ([THROTTLED, THROTTLED | {"attempts": 2}, THROTTLED | SECOND], "retry"),
    "second-failure-time-first": ([THROTTLED, THROTTLED | LATER, THROTTLED | SECOND], "retry"),
    "third-failure": (
        [THROTTLED | {"max_attempts": 5}, THROTTLED | SECOND | {"max_attempts": 5}, THROTTLED | THIRD],
        "retry",
    ),
    "time-filled-in-then-second-failure": ([THROTTLED | {"result_at": ""}, THROTTLED, THROTTLED | SECOND], "retry"),
    "three-failures-then-approved": (
        [THROTTLED, THROTTLED | SECOND, DENIED | THIRD, [DENIED | THIRD, APPROVED]],
        "first_run",
    ),
    "only-the-precision-of-the-time-rose": (
        [THROTTLED | {"result_at": make_time("08:00")}, THROTTLED | {"attempts": 2}],
        "reconcile",
    ),
    "only-the-count-rose": ([THROTTLED, THROTTLED | {"attempts": 2}], "reconcile"),
    "the-count-rose-by-two": ([THROTTLED, THROTTLED | THIRD], "reconcile"),
    "the-time-fell": ([THROTTLED, THROTTLED | {"attempts": 2, "result_at": make_time("07:00:00")}], "reconcile"),
    "second-attempt-timed-out": ([THROTTLED, TIMEOUT | SECOND], "reconcile"),
    "timeout-before-the-count-rose": ([THROTTLED, TIMEOUT | LATER, THROTTLED | SECOND], "reconcile"),
    "first-attempt-never-observed": ([UNSENT, THROTTLED | SECOND], "reconcile"),
    # A start row that its result overwrites is one attempt.
    "start-then-definite-failure": ([RUNNING, THROTTLED], "retry"),
    "uncounted-start-then-definite-failure": ([RUNNING | {"attempts": 0}, THROTTLED], "retry"),
    "start-then-timeout": ([RUNNING, TIMEOUT], "reconcile"),
    "start-then-success": ([RUNNING, APPLIED], "done"),
    "second-start-then-definite-failure": ([THROTTLED, RUNNING | {"attempts": 2}, THROTTLED | SECOND], "retry"),
    "start-then-reset": ([RUNNING, UNSENT], "reconcile"),
    "start-deleted-queued": ([RUNNING, [], UNSENT], "reconcile"),
    "second-start-reverted": ([THROTTLED, RUNNING | {"attempts": 2}, THROTTLED], "reconcile"),
    "second-start-state-cleared": ([THROTTLED, THROTTLED | {"state": "running"}, THROTTLED], "reconcile"),
    # An invalid cell is no evidence once it has a valid value.
    **{
        f"invalid-{column}-corrected": ([THROTTLED | {column: value}, THROTTLED], "retry")
        for column, value in {
            "attempts": "l",
            "max_attempts": "x",
            "result_at": "########",
            "base_wait_s": "ten",
        }.items()
    },
    "negative-count-corrected": ([THROTTLED | {"attempts": -1}, THROTTLED], "retry"),
    "invalid-outcome-corrected": ([TIMEOUT | {"applied": "nno"}, UNDATED_NO], "retry"),
    "typo-between-valid-versions": ([THROTTLED, THROTTLED | {"attempts": "1.5"}, THROTTLED], "retry"),
    "typo-does-not-hide-a-timeout": ([TIMEOUT | {"attempts": "l"}, THROTTLED | LATER], "reconcile"),
    "typo-does-not-hide-a-yes": ([APPLIED | {"max_attempts": "x"}, UNSENT], "reconcile"),
}
BLOCKED_CASES = {
    "invalid-outcome-blanked": [THROTTLED | {"applied": "yse"}, THROTTLED],
    "invalid-deadline-blanked": [THROTTLED | {"deadline": "yesterday"}, THROTTLED],
    "invalid-row-deleted-queued": [THROTTLED | {"attempts": "l"}, [], UNSENT],
    "count-over-the-limit-lowered": [THROTTLED | {"attempts": 11}, THROTTLED],
    **{
        f"approval-reused-as-{spelling}": [
            [DENIED, APPROVED | DENIED | LATER | {"attempts": 1}],
            APPROVED | {"run_id": "R-1c", "approval": spelling},
        ]
        for spelling in ("CHG-1", "chg-1", "CHG - 1")
    },
}


def observe_versions(cli, versions, name="ledger.csv"):
    def build_rows(version):
        return [OTHER_ROW, *(make_row(**cells) for cells in (version if isinstance(version, list) else [version]))]

    ledger = TrackedLedger(cli, *build_rows(versions[0]), name=name, at="08:56:00")
    for minute, version in enumerate(versions[1:], 57):
        audit(save_rows(name, *build_rows(version)), now=make_time(f"08:{minute}:00"))
    return ledger


@pytest.mark.parametrize(("versions", "verdict"), CASES.values(), ids=CASES)
def test_the_verdict_after_each_history(cli, versions, verdict):
    assert observe_versions(cli, versions).get_verdict() == verdict


@pytest.mark.parametrize("versions", BLOCKED_CASES.values(), ids=BLOCKED_CASES)
def test_an_edit_that_is_no_correction_allows_no_send(cli, versions):
    assert observe_versions(cli, versions).get_verdict() not in SENDS


@pytest.mark.parametrize(
    ("case", "attempt_count"),
    [
        ("start-then-definite-failure", 1),
        ("uncounted-start-then-definite-failure", 1),
        ("typo-between-valid-versions", 1),
        ("second-failure-count-first", 2),
        ("second-failure-time-first", 2),
        ("second-start-then-definite-failure", 2),
    ],
)
def test_the_versions_of_one_attempt_count_once_and_draw_no_error(cli, case, attempt_count):
    document = observe_versions(cli, CASES[case][0], "ledger.xlsx").check()
    decision = index_requests(document)["K-1"]
    assert (decision["attempts_used"], decision["wait_s"], decision["due"]) == (attempt_count, 10 * attempt_count, True)
    assert [finding for finding in document["findings"] if finding["severity"] == "error"] == []


@pytest.mark.parametrize(
    ("earlier_cells", "cells"),
    [
        pytest.param(TIMEOUT | {"attempts": "l"}, THROTTLED | LATER, id="timeout-beside-an-invalid-count"),
        pytest.param(TIMEOUT | {"attempts": -1}, THROTTLED | LATER, id="timeout-beside-a-negative-count"),
        pytest.param(DATED_NO | {"error": "200"}, DATED_NO, id="success-overwritten"),
        pytest.param(RUNNING | {"applied": "unknown", "checked_at": make_time("08:50:00")}, DATED_NO, id="older-no"),
        pytest.param(TIMEOUT | {"applied": "unknown", "checked_at": make_time("08:50:00")}, DATED_NO, id="older-query"),
    ],
)
def test_an_earlier_copy_proves_as_much_as_an_observation(cli, earlier_cells, cells):
    since = save_rows("earlier.csv", make_row(**earlier_cells))
    assert get_verdicts(audit(save_rows("ledger.csv", make_row(**cells)), since=since)) == ["reconcile"]
    assert observe_versions(cli, [earlier_cells, cells]).get_verdict() == "reconcile"


def test_without_history_a_second_definite_failure_proves_nothing():
    result = audit(save_rows("ledger.csv", make_row(**THROTTLED | SECOND)))
    assert result.rows.reason_code.tolist() == ["unseen_attempts"]


@pytest.mark.parametrize("name", ["ledger.csv", "ledger.xlsx"])
@pytest.mark.parametrize("change", [{"attempts": 2}, LATER, SECOND], ids=["count", "time", "count-and-time"])
def test_a_recorded_no_covers_the_earlier_attempt_only(cli, name, change):
    ledger = TrackedLedger(cli, make_row(**TIMEOUT), name=name)
    ledger.record("K-1", "--applied", "no", at="08:30:00")
    recorded_cells = {"applied": "no", "checked_at": make_time("08:30:00")} if name == "ledger.xlsx" else {}
    ledger.observe(make_row(**TIMEOUT | recorded_cells | change))
    assert ledger.get_verdict() == "reconcile"
    ledger.record("K-1", "--applied", "no")
    assert ledger.get_verdict() == "retry"


@pytest.mark.parametrize("cells", [TIMEOUT, {"applied": "partial"}, RUNNING], ids=["unknown", "partial", "running"])
def test_a_deleted_request_stays_listed_and_is_never_due(cli, cells):
    ledger = observe_versions(cli, [cells, []])
    for policy in ("", "safe_to_repeat = true"):
        decision = ledger.get_decision("K-1", "--policy", save_file(policy, "policy.toml"))
        assert (decision["verdict"], decision["reason_code"], decision["due"]) == ("reconcile", "vanished", False)
    assert "K-1" in ledger.run("check").out
    ledger.get_rejection("K-1", "--started")


@pytest.mark.parametrize("cells", [APPLIED, THROTTLED, UNSENT], ids=["applied", "definite-failure", "unsent"])
def test_a_deleted_request_with_a_known_outcome_is_not_listed(cli, cells):
    assert list(index_requests(observe_versions(cli, [cells, []]).check())) == ["K-9"]


def list_open_keys(document):
    return [key for key, row in index_requests(document).items() if row["verdict"] not in ("done", "closed")]


@pytest.mark.parametrize("name", ["ledger.csv", "ledger.xlsx"])
def test_record_settles_deleted_requests_in_bulk(cli, name):
    ledger = TrackedLedger(cli, OTHER_ROW, *(make_request(number, **TIMEOUT) for number in (1, 2, 3, 4)), name=name)
    ledger.observe(OTHER_ROW)
    ledger.record("K-1", "K-2", "--applied", "yes")
    ledger.record("K-3", "K-4", "--applied", "no")
    document = ledger.check()
    assert list_open_keys(document) == ["K-3", "K-4"]
    assert not any(row["due"] for row in document["rows"])
    output = ledger.run("check").out
    assert "--add" in output
    assert "--close" in output

    ledger.record("K-3", "--close")
    ledger.record("K-4", "--add", "--error", "429", at="09:00:00")
    assert list_open_keys(ledger.check()) == ["K-4"]
    assert ledger.get_verdict("K-4") == "retry"


def test_receipts_settle_a_deleted_request(cli):
    ledger = observe_versions(cli, [TIMEOUT, []])
    save_file(f"created_at,order_id,status\n{make_time('08:00:00')},K-1,paid\n", "gateway.csv")
    ledger.record("--receipts", "gateway.csv", "--receipts-applied", "paid")
    assert list_open_keys(ledger.check()) == []
    ledger.observe(OTHER_ROW, make_unsent_row())
    assert ledger.get_verdict() not in SENDS


@pytest.mark.parametrize(
    "damaged_row",
    [
        pytest.param(make_request(2, request_key="K-1, K-2", **APPLIED), id="key-list"),
        pytest.param(make_request(2, request_key="k-1", **APPLIED), id="similar-key"),
        pytest.param(make_request(2, request_key="", **APPLIED), id="null-key"),
        pytest.param(make_row(run_id="K-1", request_key="R-1", **APPLIED), id="swapped-ids"),
    ],
)
def test_a_deleted_damaged_row_covers_its_key_until_a_verification(cli, damaged_row):
    ledger = TrackedLedger(cli, make_row(**THROTTLED), damaged_row, at="08:30:00")
    assert ledger.get_verdict(at="08:30:00") == "invalid"
    ledger.observe(make_row(**THROTTLED), at="08:40:00")
    assert ledger.get_verdict() not in SENDS
    ledger.record("K-1", "--applied", "no")
    assert ledger.get_verdict() == "retry"


def test_a_deleted_shifted_row_covers_its_key(cli):
    save_file(to_csv(make_row(**THROTTLED)) + ",R-1,K-1,2026-09-01 08:20:00,2,3,200,yes,10,\r\n")
    ledger = TrackedLedger(cli)
    assert ledger.get_verdict() == "invalid"
    ledger.observe(make_row(**THROTTLED))
    assert ledger.get_verdict() not in SENDS


def test_a_repaired_damaged_row_covers_nothing(cli):
    TrackedLedger(cli, make_row(**THROTTLED), make_request(2, request_key="", **APPLIED))
    result = audit(save_rows("ledger.csv", make_row(**THROTTLED), make_request(2, **APPLIED)))
    assert get_verdicts(result) == ["retry", "done"]


@pytest.mark.parametrize(
    ("column", "value"),
    [("applied", "yes"), ("attempts", "11"), ("error", "timeout"), ("result_id", "PAY-1"), ("state", "closed")],
)
def test_retract_shows_withdraws_and_logs_the_earlier_values_of_a_column(cli, column, value):
    ledger = observe_versions(cli, [THROTTLED | {column: value}, THROTTLED | {"result_id": ""}])
    assert ledger.get_verdict() not in SENDS
    assert "--note" in ledger.get_rejection("K-1", "--retract", column)
    assert value in ledger.record("K-1", "--retract", column, "--note", "typed on the wrong row", user="operator-b")
    decision = ledger.get_decision()
    assert (decision["verdict"], decision["attempts_used"]) == ("retry", 1)
    assert all(text in json.dumps(ledger.read_log("K-1")) for text in ("typed on the wrong row", "operator-b"))


def test_retract_withdraws_neither_another_column_nor_a_later_value(cli):
    ledger = observe_versions(cli, [{**TIMEOUT, "result_id": "PAY-1"}, THROTTLED])
    ledger.record("K-1", "--retract", "result_id", "--note", "wrong row")
    assert ledger.get_verdict() == "reconcile"
    ledger.record("K-1", "--retract", "error", "--note", "wrong row")
    assert ledger.get_verdict() == "retry"
    ledger.observe(make_row(**TIMEOUT | SECOND))
    ledger.observe(make_row(**THROTTLED | SECOND))
    assert ledger.get_verdict() == "reconcile"
