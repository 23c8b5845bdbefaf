"""The command that is shown for an action can be pasted, and carries the action out."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from ledgers import NOW, SAMPLES, audit, make_row, make_time, make_unsent_row, save_file, to_csv
from sqlalchemy import make_url

from ledger_audit.config.options import AuditOptions
from ledger_audit.model.enums import Reason
from ledger_audit.reporters.commands import format_record_commands, get_ledger_arguments


def list_commands(path):
    checked = audit(path)
    return format_record_commands(checked.result, np.array([0]), get_ledger_arguments(checked.inputs.options))[0]


def run_command(cli, command):
    words = shlex.split(command.replace("--approval ...", "--approval CHG-1").replace("...", "2026-09-02"))
    run = cli("record", "--now", NOW, *words[2:])
    assert run.status == 0, run.err


@pytest.mark.parametrize(
    ("row", "verdicts"),
    [
        (make_row(error="timeout", applied=""), ["done", "retry"]),
        (make_row(error="timeout", applied="", next_wait_s=10), ["reconcile", "done", "retry"]),
        (make_row(error="", applied="", result_at="", state="running"), ["reconcile"]),
        (make_row(error="403"), ["first_run", "closed"]),
        (make_row(state="manual_stop"), ["first_run", "closed"]),
        (make_row(deadline=make_time("08:30:00")), ["first_run", "closed"]),
        (make_row(deadline=make_time("07:30:00")), ["first_run", "closed"]),
        (make_row(error="OK", applied="no"), ["done", "closed"]),
        (make_row(next_wait_s=99), ["retry"]),
        (make_unsent_row(), ["reconcile"]),
        (make_row(applied="yes"), []),
    ],
)
def test_each_command_resolves_its_action(cli, row, verdicts):
    results = []
    for command in list_commands(save_file(to_csv(row))):
        run_command(cli, command)
        results.append(audit("ledger.csv").rows.verdict.iloc[-1])
        assert cli("record", "ledger.csv", "--undo", "--now", NOW).status == 0
    assert results == verdicts


@pytest.mark.parametrize("key", ["주문 1", "a;b", "$(x)`y`", 'it\'s "so"', "--undo", "a|b\\"])
def test_a_key_stays_one_argument(cli, key):
    path = save_file(to_csv(make_row(request_key=key, error="timeout", applied="")), "9월 원장.csv")
    run_command(cli, list_commands(path)[0])
    assert audit(path).counts["done"] == 1


def test_what_receipts_prove_is_recorded_before_any_other_command(cli):
    options = {"receipts": SAMPLES / "outage-gateway.csv", "receipts_applied": "paid", "receipts_count": 37}
    checked = audit(shutil.copy(SAMPLES / "outage.csv", "."), receipts_until=make_time("08:30"), **options)
    is_due = checked.result.decisions.is_due & (checked.result.history.outcome > 0)
    requests = np.array([*checked.result.find_requests(["OD-2020"]), is_due.argmax()])
    found, absent = format_record_commands(checked.result, requests, get_ledger_arguments(checked.inputs.options))
    for command in found + absent:
        run_command(cli, command)
    result = audit("outage.csv").result
    assert result.decisions.reason[requests].tolist() == [Reason.APPLIED, Reason.RUNNING]
    assert not result.decisions.is_scheduled[requests[0]]


def test_a_database_on_a_server_gets_a_journal_and_keeps_its_schedule(cli, postgres_url, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", make_url(postgres_url).password)  # a command never shows it
    query = "SELECT 'K-1' AS request_key, 1 AS attempts, 3 AS max_attempts, 'timeout' AS error, 'retry' AS state"
    checked = audit(postgres_url, query=query)
    (commands,) = format_record_commands(checked.result, np.array([0]), get_ledger_arguments(checked.inputs.options))
    assert ["--applied" in command for command in commands] == [True, True]
    run_command(cli, commands[0])
    (journal,) = Path().glob("*.journal.db")
    assert audit(postgres_url, query=query, journal=str(journal)).counts["done"] == 1


def test_the_arguments_repeat_how_the_ledger_was_read_without_passwords():
    options = AuditOptions(["a.csv", "b.csv"], ["aws"], now=NOW, sheet="9월", journal="postgresql://ops:secret@db/j")
    expected = "a.csv --source b.csv --policy aws --sheet 9월 --journal postgresql://ops@db/j"
    assert " ".join(get_ledger_arguments(options)) == expected
    assert get_ledger_arguments(AuditOptions(["-"])) == []


def test_a_sheet_with_a_mapped_state_column_can_have_its_schedule_cancelled():
    path = save_file(to_csv(make_row(error="timeout", applied="", next_wait_s=10, phase="retry")))
    checked = audit(path, policy=save_file('[columns]\nstate = "phase"\n', "team.toml"))
    (commands,) = format_record_commands(checked.result, np.array([0]), get_ledger_arguments(checked.inputs.options))
    assert "--fix-schedule" in commands[0]
