"""Recording on a tracked ledger: stale versions, corrected cells, new requests and undo."""

from pathlib import Path

import pytest
from app_client import open_app
from ledgers import audit, make_request, make_row, make_time
from tracked import APPLIED, SENDS, THROTTLED, TIMEOUT, TrackedLedger, index_requests

# Each form of `record`: the cells of K-1, and the arguments.
FORMS = {
    "yes": (TIMEOUT, "K-1 --applied yes --result-id PAY-1"),
    "no": (TIMEOUT, "K-1 --applied no"),
    "partial": (TIMEOUT, "K-1 --applied partial"),
    "unknown": (THROTTLED, "K-1 --applied unknown"),
    "started": (THROTTLED, "K-1 --started"),
    "error": (THROTTLED, "K-1 --error timeout"),
    "resume": ({"error": "403"}, "K-1 --resume --approval CHG-1"),
    "close": ({"error": "403"}, "K-1 --close"),
    "fix-schedule": (THROTTLED | {"next_wait_s": 99}, "K-1 --fix-schedule"),
    "set": (THROTTLED | {"attempts": "l"}, "K-1 --set attempts=1"),
    "add": (THROTTLED, "K-2 --add --error timeout"),
    "note-read": (THROTTLED | {"note": "spoke to the bank"}, "K-1 --note-read"),
}


@pytest.fixture(params=["ledger.csv", "ledger.xlsx"], ids=["journal-only", "edited"])
def track(request, cli):
    return lambda *rows: TrackedLedger(cli, *rows, name=request.param)


def get_decisions(ledger):
    names = ("verdict", "reason_code", "attempts_used", "wait_s", "due")
    return {key: [row[name] for name in names] for key, row in index_requests(ledger.check()).items()}


@pytest.mark.parametrize(
    "change",
    [{"attempts": 2}, {"result_id": "PAY-1"}, {"applied": "unknown"}, {"note": "paid by hand"}, {"amount": 2000}],
    ids=lambda change: next(iter(change)),
)
def test_a_form_writes_nothing_after_an_edit_to_the_evidence_of_its_request(track, change):
    row = make_row(**TIMEOUT, result_id="", note="", amount=1000)
    ledger = track(row)
    with open_app(ledger.name) as app:
        fields = app.open_form("K-1")
        ledger.save_rows(row | change)
        content = Path(ledger.name).read_bytes()
        page_text = app.submit_form(fields, operation="no", note="not at the target")
    assert Path(ledger.name).read_bytes() == content
    assert ledger.get_verdict() not in SENDS
    assert "not at the target" not in str(ledger.read_log())
    assert str(*change.values()) in page_text


def test_a_form_writes_nothing_after_an_attempt_that_was_observed_and_reverted(track):
    ledger = track(make_row(**TIMEOUT))
    with open_app(ledger.name) as app:
        fields = app.open_form("K-1")
        ledger.observe(make_row(**TIMEOUT, attempts=2, result_at=make_time("08:20:00")))
        ledger.observe(make_row(**TIMEOUT))
        app.submit_form(fields, operation="no")
    assert ledger.get_verdict() == "reconcile"


def test_a_form_is_still_valid_after_a_sort_and_a_change_to_another_request(track):
    ledger = track(make_request(1, **TIMEOUT), make_request(2, **TIMEOUT))
    with open_app(ledger.name) as app:
        fields = app.open_form("K-1")
        ledger.observe(make_request(2, **APPLIED), make_request(1, **TIMEOUT))
        app.submit_form(fields, operation="no")
    assert ledger.get_verdict() == "retry"


def test_set_corrects_an_invalid_cell(track):
    ledger = track(make_row(**THROTTLED, attempts="l"))
    ledger.record("K-1", "--set", "attempts=1")
    assert ledger.get_verdict() == "retry"


@pytest.mark.parametrize(
    ("cells", "assignment"),
    [
        pytest.param(TIMEOUT, "error=429", id="timeout"),
        pytest.param(THROTTLED | {"result_id": "PAY-1"}, "result_id=", id="result-id"),
        pytest.param(THROTTLED | {"attempts": 2}, "attempts=1", id="count"),
        pytest.param(THROTTLED | {"applied": "yes"}, "applied=no", id="yes"),
        pytest.param(THROTTLED | {"state": "closed"}, "state=", id="closed"),
        pytest.param(TIMEOUT, "request_key=K-7", id="key"),
    ],
)
def test_what_the_old_value_proved_counts_after_set(track, cells, assignment):
    ledger = track(make_row(**cells))
    ledger.run("record", "K-1", "--set", assignment, "--note", "corrected")  # it may also be rejected
    assert not {row["verdict"] for row in ledger.check()["rows"]}.intersection(SENDS)


@pytest.mark.parametrize("assignment", ["attempts", "=1", "no_such_column=1", "attempts=l"])
def test_set_rejects_an_invalid_assignment(track, assignment):
    assert track(make_row(**THROTTLED)).get_rejection("K-1", "--set", assignment)


def test_add_creates_a_request_with_further_cells(track):
    ledger = track(make_row(**THROTTLED, amount=1000))
    ledger.record("K-2", "--add", "--error", "timeout", "--set", "amount=2500", at="08:30:00")
    decision = ledger.get_decision("K-2")
    assert (decision["verdict"], decision["attempts_used"], decision["amount"]) == ("reconcile", 1, 2500)
    ledger.record("K-2", "--applied", "no")
    assert ledger.get_decision("K-2")["due"]


def test_add_rejects_a_key_that_the_ledger_has(track):
    assert "K-1" in track(make_row(**TIMEOUT)).get_rejection("K-1", "--add", "--error", "429")


@pytest.mark.parametrize("cells", [APPLIED, TIMEOUT], ids=["applied", "unknown"])
def test_add_does_not_make_a_deleted_request_sendable(track, cells):
    ledger = track(make_request(1, **cells), make_request(2, **APPLIED))
    ledger.observe(make_request(2, **APPLIED))
    ledger.run("record", "K-1", "--add", "--error", "429", at="08:30:00")
    assert not {row["verdict"] for row in ledger.check()["rows"]}.intersection(SENDS)


@pytest.mark.parametrize("is_recorded", [False, True], ids=["typed", "recorded"])
def test_resume_works_on_a_closed_request(track, is_recorded):
    ledger = track(make_row(error="403", state="" if is_recorded else "closed"))
    if is_recorded:
        ledger.record("K-1", "--close", at="08:30:00")
    ledger.record("K-1", "--resume", "--approval", "CHG-1")
    assert ledger.get_reason() == ("first_run", "not_sent")


@pytest.mark.parametrize("spelling", ["chg-1", "CHG - 1"])
def test_an_approval_in_another_case_or_spacing_is_not_new(track, spelling):
    ledger = track(make_row(error="403"))
    ledger.record("K-1", "--resume", "--approval", "CHG-1", at="08:30:00")
    ledger.record("K-1", "--error", "403", at="08:40:00")
    assert ledger.get_rejection("K-1", "--resume", "--approval", spelling)


@pytest.mark.parametrize("form", ["--fix-schedule", "--applied no", "--set max_attempts=5"])
def test_no_recording_writes_invalid_into_a_state_cell(cli, form):
    row = make_row(**TIMEOUT, attempts=-1, state="retry", next_wait_s=10)
    ledger = TrackedLedger(cli, row)
    ledger.run("record", "K-1", *form.split(), "--in-place")
    assert "invalid" not in Path(ledger.name).read_text()


def test_note_read_releases_only_the_notes_that_existed_then(cli):
    ledger = TrackedLedger(cli, make_row(**THROTTLED, note="spoke to the bank"))
    assert ledger.get_reason() == ("reconcile", "unread_note")
    ledger.record("K-1", "--note-read")
    assert ledger.get_verdict() == "retry"
    ledger.observe(make_row(**THROTTLED, note="spoke to the bank; they have it"))
    assert ledger.get_reason() == ("reconcile", "unread_note")


@pytest.mark.parametrize(("cells", "arguments"), FORMS.values(), ids=FORMS)
def test_undo_restores_the_decision_after_later_audits(track, cells, arguments):
    ledger = track(make_row(**cells))
    decisions = get_decisions(ledger)
    ledger.record(*arguments.split())
    assert get_decisions(ledger) != decisions
    audit(ledger.name)
    ledger.record("--undo")
    assert [get_decisions(ledger) for _ in range(2)] == [decisions, decisions]


def test_undo_restores_what_a_retraction_withdrew(track):
    ledger = track(make_row(**APPLIED))
    ledger.observe(make_row(**THROTTLED))
    for column in ("applied", "error"):
        ledger.record("K-1", "--retract", column, "--note", "wrong row")
    assert ledger.get_verdict() == "retry"
    for _ in range(2):
        ledger.record("--undo")
    assert ledger.get_reason() == ("reconcile", "done_earlier")


@pytest.mark.parametrize("form", ["no", "resume"])
def test_undo_is_rejected_once_a_later_recording_depends_on_it(track, form):
    cells, arguments = FORMS[form]
    ledger = track(make_row(**cells))
    ledger.record(*arguments.split(), at="08:30:00")
    ledger.record("K-1", "--started", user="operator-b")
    assert ledger.get_rejection("--undo")
    assert ledger.get_reason() == ("reconcile", "running")
