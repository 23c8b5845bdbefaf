"""Seven ways in which release 0.2.0 lost evidence under default settings."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
from app_client import open_app
from journals import Clock, Replies
from ledgers import ZONE, audit, get_verdicts, make_request, make_row, make_time, make_unsent_row, save_file
from recordings import STORAGES, RecordedLedger
from tracked import APPLIED, THROTTLED, TIMEOUT, TrackedLedger, save_rows

from ledger_audit import NotAppliedError, SendBlockedError


@pytest.mark.parametrize("storage", STORAGES)
def test_a_recorded_no_does_not_cover_a_resend_that_only_raised_the_count(cli, storage):
    ledger = RecordedLedger(cli, storage, make_row(**TIMEOUT))
    ledger.record("K-1", "--applied", "no", at="08:10:00")
    assert ledger.get_decision().verdict == "retry"
    recorded_cells = {"applied": "no", "checked_at": make_time("08:10:00")} if storage != "journal" else {}
    ledger.save_rows(make_row(**TIMEOUT | recorded_cells, attempts=2))
    assert ledger.get_decision().verdict == "reconcile"


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    "row",
    [
        pytest.param(make_unsent_row(), id="reset"),
        pytest.param(make_row(**THROTTLED, result_at=make_time("08:20:00")), id="overwritten"),
        pytest.param(make_row(**THROTTLED), id="only-the-error-overwritten"),
    ],
)
def test_a_timeout_beside_a_journal_outlasts_its_row(cli, storage, row):
    ledger = RecordedLedger(cli, storage, make_row(**TIMEOUT), make_request(2, **TIMEOUT))
    ledger.record("K-2", "--owner", "Billing")
    ledger.save_rows(row, make_request(2, **TIMEOUT))
    assert ledger.get_decision().verdict == "reconcile"


@pytest.mark.parametrize("storage", STORAGES)
def test_a_result_id_that_arrives_after_a_dated_no_blocks_the_send(cli, storage):
    ledger = RecordedLedger(cli, storage, make_row(**TIMEOUT, result_id=""))
    ledger.record("K-1", "--applied", "no", at="08:10:00")
    recorded_cells = {"applied": "no", "checked_at": make_time("08:10:00")} if storage != "journal" else {}
    ledger.save_rows(make_row(**TIMEOUT | recorded_cells, result_id="PAY-1"))
    assert ledger.get_decision().verdict == "reconcile"


@pytest.mark.parametrize("history", ["journal", "since"])
@pytest.mark.parametrize("name", ["annotated.csv", "annotated.xlsx"])
def test_an_annotated_copy_keeps_the_age_of_a_key(cli, history, name):
    policy = save_file(f'safe_to_repeat = true\nkey_ttl_s = 3600\ntimezone = "{ZONE}"\n', "ledger.policy.toml")
    first_attempt = make_row(**TIMEOUT, result_at=make_time("02:00:01"))
    if history == "journal":
        TrackedLedger(cli, first_attempt)
    options = {"since": save_rows("earlier.csv", first_attempt)} if history == "since" else {}
    result = audit(save_rows("ledger.csv", make_row(**TIMEOUT, result_at=make_time("08:50:01"))), **options)
    assert result.rows.reason_code.tolist() == ["key_expired"]
    Path("copies").mkdir()
    result.write(f"copies/{name}")
    assert get_verdicts(audit(f"copies/{name}", policy=policy)) == ["reconcile"]


@pytest.mark.parametrize("is_new_key", [False, True], ids=["retry", "first-run"])
def test_the_journal_does_not_send_a_key_that_a_finished_row_lists(is_new_key):
    clock, location = Clock(), Path("script.journal.db").resolve()
    journal = clock.open_journal(location)
    if not is_new_key:
        with suppress(SendBlockedError):
            journal.run("INV-3", Replies(NotAppliedError("429")), max_wait_s=0)
    with suppress(SendBlockedError):
        journal.run("INV-3, INV-4", list_send := Replies("PAY-1"))
    clock.sleep(3600)
    # Either call may be the one that is blocked.
    with suppress(SendBlockedError):
        journal.run("INV-3", single_send := Replies("PAY-2"))
    assert len(list_send.calls) + len(single_send.calls) == 1


@pytest.mark.parametrize("name", ["ledger.csv", "ledger.xlsx"])
def test_a_stale_form_does_not_replace_the_yes_of_a_colleague(cli, name):
    ledger = TrackedLedger(cli, make_row(**TIMEOUT), name=name)
    with open_app(name) as app:
        fields = app.open_form("K-1")
        ledger.record("K-1", "--applied", "yes", user="operator-b")
        page_text = app.submit_form(fields, operation="no", note="not at the target")
    assert ledger.get_verdict() == "done"
    assert "operator-b" in page_text


def test_the_log_reports_an_altered_amount_a_deleted_row_and_who_recorded_what(cli):
    rows = [make_request(1, **TIMEOUT, amount=15000), make_request(2, **APPLIED, amount=72000)]
    ledger = TrackedLedger(cli, *rows)
    ledger.record("K-1", "--applied", "yes", user="operator-b")
    ledger.observe(rows[0] | {"amount": 51000})
    first_log, second_log = (json.dumps(ledger.read_log(key)) for key in ("K-1", "K-2"))
    assert all(text in first_log for text in ("15000", "51000", "operator-b"))
    assert "72000" in second_log
    assert "removed" in second_log
