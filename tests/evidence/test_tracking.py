"""What an audit of a tracked ledger stores, and when it stores nothing."""

import io
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest
from app_client import open_app
from ledgers import (
    AS_OF,
    SAMPLES,
    audit,
    drop_columns,
    get_verdicts,
    make_frame,
    make_grid,
    make_request,
    make_row,
    make_time,
    make_unsent_row,
    save_file,
    to_csv,
)
from recordings import list_files
from released import copy_fixture
from tracked import APPLIED, SENDS, THROTTLED, TIMEOUT, TrackedLedger, dump_journal, index_requests, save_rows

JOURNAL = Path("ledger.journal.db")
LATER = {"result_at": make_time("08:20:00")}


def save_sheets(**rows_by_sheet):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for values in make_grid(*rows):
            sheet.append([value if value != "" else None for value in values])
    workbook.save("ledger.xlsx")


@pytest.mark.parametrize("command", ["init", "record", "serve"])
def test_each_command_that_creates_the_journal_observes_the_ledger(cli, command):
    save_rows("ledger.csv", make_row(**TIMEOUT), make_request(2, **TIMEOUT))
    if command == "serve":
        with open_app("ledger.csv") as app:
            app.fetch("")
    else:
        arguments = ["K-2", "--owner", "Billing"] * (command == "record")
        assert cli(command, "ledger.csv", *arguments, *AS_OF).status == 0
    assert JOURNAL.exists()
    assert get_verdicts(audit(save_rows("ledger.csv", make_unsent_row())))[0] == "reconcile"


@pytest.mark.parametrize("route", ["check", "report", "audit", "app"])
def test_every_audit_appends_an_observation(cli, route):
    ledger = TrackedLedger(cli, make_unsent_row())
    ledger.save_rows(make_row(**TIMEOUT))
    if route == "audit":
        audit("ledger.csv")
    elif route == "app":
        with open_app("ledger.csv") as app:
            app.fetch("")
    else:
        assert ledger.run(route, *["-o", "out.md"] * (route == "report")).status in (0, 1)
    ledger.save_rows(make_unsent_row())
    assert ledger.get_verdict() == "reconcile"


@pytest.mark.parametrize("name", ["ledger.csv", "ledger.xlsx"])
def test_an_unchanged_or_sorted_ledger_appends_nothing(cli, name):
    rows = [
        make_row(**THROTTLED),
        make_row(**THROTTLED),
        make_row(**THROTTLED, **LATER, attempts=2),
        make_request(2, **TIMEOUT),
        make_request(2, result_at="", error="", checked_at=make_time("08:30:00")),
        make_request(3, **APPLIED),
    ]
    ledger = TrackedLedger(cli, *rows, name=name)
    statements, expected = dump_journal(), {"K-1": "retry", "K-2": "retry", "K-3": "done"}
    for version in (rows, rows[::-1], rows[2:] + rows[:2]):
        requests = index_requests(ledger.observe(*version, at="09:30:00"))
        assert {key: row["verdict"] for key, row in requests.items()} == expected
        assert dump_journal() == statements


def test_the_journal_grows_with_the_changes_and_not_with_the_ledger(cli):
    rows = [make_request(number, request_key=f"K-{number * 2654435761 % 2**32:x}") for number in range(20_000)]
    TrackedLedger(cli, *rows)
    initial_size = JOURNAL.stat().st_size
    assert initial_size < Path("ledger.csv").stat().st_size / 3
    for index in range(5):
        rows[index] |= {"applied": "yes"}
        audit(save_rows("ledger.csv", *rows))
    assert JOURNAL.stat().st_size - initial_size < initial_size / 3


def test_an_incomplete_last_line_is_not_observed(cli):
    ledger = TrackedLedger(cli, make_row(**THROTTLED))
    statements, content = dump_journal(), to_csv(make_row(**THROTTLED), make_request(25, **THROTTLED))
    for fragment in ("R-25,K-2", "R-25,K-25,2026-09-01 08:00:01,1,3,42"):
        save_file(content[: content.index(fragment) + len(fragment)])
        ledger.check()
        assert dump_journal() == statements
    save_file(content)
    assert ledger.get_verdict("K-25") == "retry"


@pytest.mark.parametrize(
    ("error", "words", "verdicts"),
    [
        pytest.param("E17", "throttled", ("reconcile", "retry"), id="definite-failure"),
        pytest.param("E17", "success", ("reconcile", "reconcile"), id="success"),
    ],
)
def test_a_word_that_the_policy_defines_later_applies_to_the_history(cli, error, words, verdicts):
    ledger = TrackedLedger(cli, make_row(error=error, applied=""))
    ledger.observe(make_row(**THROTTLED, **LATER, attempts=2))
    save_file(f'[words.error]\n{words} = ["{error}"]\n', "words.toml")
    assert (ledger.get_verdict(), ledger.get_verdict("K-1", "--policy", "words.toml")) == verdicts


def test_a_corrected_time_zone_applies_to_the_history(cli):
    policy = {"safe_to_repeat": True, "key_ttl_s": 5 * 3600}
    save_rows("ledger.csv", make_row(**TIMEOUT, result_at=make_time("02:00:01")))
    assert cli("init", "ledger.csv", "--timezone", "UTC").status == 0
    audit("ledger.csv", timezone="UTC", policy=policy)
    save_rows("ledger.csv", make_row(**TIMEOUT, attempts=2, result_at=make_time("08:50:01")))
    # Read in UTC, the first attempt would be at 11:00 in Seoul, and its key would not have expired.
    assert audit("ledger.csv", policy=policy).rows.reason_code.tolist() == ["key_expired"]


def test_neither_an_unread_column_nor_a_secret_is_stored(cli):
    error = "timeout (Authorization: Bearer abcdef0123456789abcdef)"
    ledger = TrackedLedger(cli, make_row(error=error, applied="", phone="010-5555-0100"))
    statements = dump_journal()
    ledger.observe(make_row(error=error, applied="", phone="010-5555-0199"))
    assert dump_journal() == statements
    ledger.observe(make_row(**THROTTLED, phone=""))
    log = json.dumps(ledger.read_log())
    assert "timeout" in log
    for text in ("abcdef0123456789abcdef", "010-5555"):
        assert text not in log
        assert text.encode() not in JOURNAL.read_bytes()


def test_rows_that_are_stored_again_under_a_new_mapping_are_not_gone(cli):
    rows = [make_request(1, **TIMEOUT, Ref="A-1"), make_request(2, **THROTTLED, Ref="A-2")]
    ledger = TrackedLedger(cli, *rows)
    save_file('[columns]\nrequest_key = "Ref"\n', "ledger.policy.toml")
    document = ledger.check()
    assert {key: row["verdict"] for key, row in index_requests(document).items()} == {
        "A-1": "reconcile",
        "A-2": "retry",
    }
    assert "vanished" not in ledger.run("check").out
    ledger.observe(make_unsent_row(Ref="A-1"), rows[1])
    assert ledger.get_verdict("A-1") == "reconcile"


def test_a_new_mapping_keeps_what_earlier_versions_proved(cli):
    ledger = TrackedLedger(cli, make_row(**APPLIED, Who="Billing"))
    ledger.observe(make_unsent_row(Who="Billing"))
    save_file('[columns]\nowner = "Who"\n', "ledger.policy.toml")
    assert ledger.get_reason() == ("reconcile", "done_earlier")


@pytest.mark.parametrize("source", ["frame", "database", "standard-input", "annotated-copy"])
def test_other_sources_read_the_history_and_add_nothing(cli, monkeypatch, source):
    TrackedLedger(cli, make_row(**TIMEOUT))
    statements, row = dump_journal(), make_unsent_row()
    if source == "frame":
        verdicts = get_verdicts(audit(make_frame(row), journal=JOURNAL))
    elif source == "database":
        with closing(sqlite3.connect("jobs.db")) as connection:
            make_frame(row).to_sql("jobs", connection, index=False)
        verdicts = get_verdicts(audit("jobs.db", query="SELECT * FROM jobs", journal=JOURNAL))
    elif source == "standard-input":
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(to_csv(row).encode())))
        document = cli("check", "-", "--journal", JOURNAL, "--format", "json", *AS_OF).json
        verdicts = [entry["verdict"] for entry in document["rows"]]
    else:
        audit(make_frame(row)).write("ledger.audit.xlsx")
        verdicts = get_verdicts(audit("ledger.audit.xlsx"))
    assert verdicts == ["reconcile"]
    assert dump_journal() == statements


def test_rows_that_the_sheet_option_leaves_out_are_not_gone(cli):
    save_sheets(August=[make_request(1, **TIMEOUT)], September=[make_request(2, **THROTTLED)])
    ledger = TrackedLedger(cli, name="ledger.xlsx")
    statements = dump_journal()
    assert ledger.get_verdict("K-2", "--sheet", "September") == "retry"
    assert "vanished" not in ledger.run("check", "--sheet", "September").out
    assert ledger.get_reason("K-1") == ("reconcile", "unconfirmed")
    assert dump_journal() == statements


def test_a_row_that_moves_to_another_sheet_is_one_attempt(cli):
    rows = [make_request(number, **THROTTLED) for number in (1, 2, 3)]
    save_sheets(August=rows[:2], September=rows[2:])
    ledger = TrackedLedger(cli, name="ledger.xlsx")
    save_sheets(August=rows[:1], September=rows[1:])
    decision = ledger.get_decision("K-2")
    assert (decision["verdict"], decision["attempts_used"]) == ("retry", 1)


def test_a_read_only_audit_reads_the_history_and_writes_nothing(cli):
    ledger = TrackedLedger(cli, make_row(**TIMEOUT))
    ledger.save_rows(make_unsent_row())
    files = list_files()
    assert ledger.get_verdict("K-1", "--read-only") == "reconcile"
    assert get_verdicts(audit("ledger.csv", read_only=True)) == ["reconcile"]
    assert list_files() == files


def test_a_dry_run_creates_no_journal(cli):
    save_rows("ledger.csv", make_row(**TIMEOUT))
    assert cli("record", "ledger.csv", "K-1", "--applied", "no", "--dry-run", *AS_OF).status == 0
    assert list(list_files()) == ["ledger.csv"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="root gives up its right to write with setpriv")
def test_an_unwritable_journal_is_read_and_the_output_says_so(cli):
    TrackedLedger(cli, make_row(**TIMEOUT)).save_rows(make_unsent_row())
    JOURNAL.chmod(0o444)
    files = list_files()
    prefix = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    command = [*prefix, sys.executable, "-m", "ledger_audit", "check", "ledger.csv", "--lang", "en", *AS_OF]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode in (0, 1), run.stderr
    assert "reconcile 1" in run.stdout
    assert "not updated" in run.stdout
    assert list_files() == files


@pytest.mark.parametrize(
    ("cells", "line_count"), [pytest.param(THROTTLED, 1, id="sendable"), pytest.param(TIMEOUT, 0, id="not-sendable")]
)
def test_an_untracked_ledger_writes_nothing_and_names_init_before_a_send(cli, cells, line_count):
    output = cli("check", save_rows("ledger.csv", make_row(**cells)), "--lang", "en", *AS_OF).out
    assert sum(" init" in line for line in output.splitlines()) == line_count
    assert list(list_files()) == ["ledger.csv"]


def test_a_tracked_ledger_does_not_name_init(cli):
    assert " init" not in TrackedLedger(cli, make_row(**THROTTLED)).run("check").out


def test_the_samples_are_untracked():
    assert list(SAMPLES.rglob("*.journal.db")) == []


@pytest.mark.parametrize(
    ("cells", "is_covered"),
    [
        pytest.param(APPLIED, True, id="applied"),
        pytest.param(TIMEOUT, True, id="unknown"),
        pytest.param({"applied": "partial"}, True, id="partial"),
        pytest.param(THROTTLED, False, id="definite-failure"),
    ],
)
def test_another_journal_covers_a_key_that_it_observed_as_applied_or_unknown(cli, cells, is_covered):
    TrackedLedger(cli, make_row(**cells), name="august.csv")
    result = audit(save_rows("september.csv", make_unsent_row(), make_unsent_row(run_id="R-2", request_key="K-2")))
    assert result.rows.reason_code.tolist() == ["other_journal" if is_covered else "not_sent", "not_sent"]


@pytest.mark.parametrize("name", ["ledger.journal-PC2.db", "ledger.journal (conflicted copy).db"])
def test_a_conflict_copy_of_the_journal_covers_what_only_it_has(cli, name):
    rows = [make_request(number, **THROTTLED) for number in (1, 2, 3)]
    ledger = TrackedLedger(cli, *rows)
    synced_content = JOURNAL.read_bytes()
    ledger.record("K-1", "--applied", "yes")
    ledger.observe(rows[0], rows[1] | TIMEOUT | LATER | {"attempts": 2}, rows[2])
    JOURNAL.rename(name)
    JOURNAL.write_bytes(synced_content)
    requests = index_requests(ledger.observe(*rows))
    assert [row["reason_code"] for row in requests.values()] == ["other_journal", "other_journal", "not_applied"]


def test_since_adds_an_earlier_copy_to_the_history(cli):
    ledger = TrackedLedger(cli, make_request(1, **TIMEOUT), make_unsent_row(run_id="R-2", request_key="K-2"))
    ledger.observe(make_unsent_row(), make_unsent_row(run_id="R-2", request_key="K-2"))
    requests = index_requests(ledger.check("--since", save_rows("earlier.csv", make_request(2, **APPLIED))))
    assert [row["verdict"] for row in requests.values()] == ["reconcile", "reconcile"]


def test_the_app_imports_the_latest_shift_file_once_and_writes_no_other(cli):
    expected = {key: decision["verdict"] for key, decision in copy_fixture("shift")["decisions"].items()}
    (shift_path,) = Path().glob("ledger.shift-*.json")
    with open_app("ledger.csv") as app:
        assert set(app.list_keys(verdict="retry")) == {key for key in expected if expected[key] == "retry"}
        app.fetch("handover", {})
    assert list(Path().glob("ledger.shift-*.json")) == [shift_path]
    statements = dump_journal()
    with open_app("ledger.csv") as app:
        app.fetch("")
    assert dump_journal() == statements

    shift_path.unlink()
    requests = index_requests(cli("check", "ledger.csv", "--format", "json", *AS_OF).json)
    assert {key: requests[key]["verdict"] for key in expected} == expected


def test_the_history_survives_a_change_of_format_and_of_column_order(cli):
    TrackedLedger(cli, make_request(1, **TIMEOUT), make_request(2, **THROTTLED))
    rows = [make_unsent_row(), make_request(2, **THROTTLED)]
    Path("ledger.csv").unlink()
    result = audit(save_rows("ledger.xlsx", *(dict(reversed(row.items())) for row in rows)))
    assert get_verdicts(result) == ["reconcile", "retry"]
    assert result.rows.attempts_used.tolist() == [1, 1]


def test_a_deleted_column_does_not_take_its_evidence_with_it(cli):
    ledger = TrackedLedger(cli, make_row(**THROTTLED, result_id="PAY-1"))
    ledger.observe(drop_columns(make_row(**THROTTLED), "result_id"))
    assert ledger.get_verdict() not in SENDS


def test_a_ledger_and_its_journal_can_move_together(cli):
    TrackedLedger(cli, make_request(1, **TIMEOUT), make_request(2, **THROTTLED))
    Path("moved").mkdir()
    shutil.move(JOURNAL, "moved/renamed.journal.db")
    result = audit(save_rows("moved/renamed.csv", make_unsent_row(), make_request(2, **THROTTLED)))
    assert get_verdicts(result) == ["reconcile", "retry"]
    assert result.rows.attempts_used.tolist() == [1, 1]
