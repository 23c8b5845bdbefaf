"""Upgrading a journal of release 0.2.0 keeps every decision, user and time, also if the process is killed."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import chdir, closing
from datetime import datetime
from itertools import count
from pathlib import Path

import pytest
from journals import Clock, Replies
from ledgers import AS_OF
from released import RELEASE_2, copy_fixture, get_decisions, load_postgres_dump
from tracked import dump_journal

from ledger_audit import SendBlockedError

SOURCES = {"csv": "ledger.csv", "workbook": "ledger.xlsx", "sqlite": "script.journal.db"}
# A recording that changes no decision.
OWNER_ARGUMENTS = ("unknown", "--owner", "Support", *AS_OF)


@pytest.fixture(params=["sqlite", "postgres"])
def script_journal(request):
    """The location of a script's journal of release 0.2.0, and its expected results."""
    expected = copy_fixture(request.param)
    if request.param == "sqlite":
        return SOURCES["sqlite"], expected
    load_postgres_dump(url := request.getfixturevalue("postgres_url"))
    return url, expected


def read_schema_version(location):
    query = "SELECT value FROM ledger_audit_settings WHERE name = 'schema_version'"
    connect = pytest.importorskip("psycopg").connect if "://" in location else sqlite3.connect
    with closing(connect(location)) as connection:
        return connection.execute(query).fetchone()[0]


def assert_recordings_logged(cli, source, expected):
    entries = cli("log", source, "--format", "json", "--timezone", "Asia/Seoul").json
    logged = {(entry["user"], datetime.fromisoformat(entry["time"])) for entry in entries if entry["user"]}
    assert logged >= {(each["user"], datetime.fromisoformat(each["at"])) for each in expected["recordings"]}


@pytest.mark.parametrize("fixture", ["csv", "workbook"])
def test_an_audit_upgrades_a_ledger_journal_so_that_0_2_refuses_it(cli, fixture):
    expected = copy_fixture(fixture)
    assert get_decisions(SOURCES[fixture]) == expected["decisions"]
    assert read_schema_version("ledger.journal.db") != "1"
    assert_recordings_logged(cli, SOURCES[fixture], expected)
    log = json.dumps(cli("log", SOURCES[fixture], "--format", "json").json, ensure_ascii=False)
    assert [text for text in ("PAY-1", "조회함", "CHG-7", "Billing", "escalated", "mistaken") if text not in log] == []


@pytest.mark.parametrize("fixture", ["csv", "workbook"])
def test_a_read_only_audit_does_not_upgrade_a_ledger_journal(fixture):
    expected, content = copy_fixture(fixture), Path("ledger.journal.db").read_bytes()
    assert get_decisions(SOURCES[fixture], read_only=True) == expected["decisions"]
    assert Path("ledger.journal.db").read_bytes() == content


@pytest.mark.parametrize("fixture", ["csv", "workbook"])
def test_a_recording_of_0_2_can_be_undone(cli, monkeypatch, fixture):
    expected = copy_fixture(fixture)
    get_decisions(SOURCES[fixture])
    monkeypatch.setenv("LOGNAME", expected["recordings"][-1]["user"])
    run = cli("record", SOURCES[fixture], "--undo", *AS_OF)
    assert run.status == 0, run.err
    decisions = get_decisions(SOURCES[fixture])
    assert decisions.pop("K-18")["verdict"] == "reconcile"
    assert decisions.items() < expected["decisions"].items()


def test_reading_a_script_journal_does_not_upgrade_it(cli, script_journal):
    location, expected = script_journal
    assert get_decisions(location) == expected["decisions"]
    assert cli("check", location, *AS_OF).status in (0, 1)
    assert cli("report", location, "-o", "audit.md", *AS_OF).status in (0, 1)
    assert_recordings_logged(cli, location, expected)
    assert read_schema_version(location) == "1"


def test_a_script_continues_on_its_journal(script_journal):
    location, _ = script_journal
    clock = Clock()
    clock.sleep(3600)
    with clock.open_journal(location) as journal:
        payload = {"amount": 1200, "고객": "A"}
        assert journal.run("done", Replies(), workflow="charge", payload=payload, timeout_s=30) == "PAY-1"
        assert journal.run("verified-yes", Replies(), timeout_s=30) == "PAY-2"
        for key in ("throttled", "verified-no", "resumed"):
            assert journal.run(key, Replies("PAY-3"), timeout_s=30) == "PAY-3"
        for key in ("denied", "unknown", "closed", "undone", "in-flight"):
            with pytest.raises(SendBlockedError):
                journal.run(key, Replies(), timeout_s=30)
        assert journal.run("in-flight", Replies("PAY-4"), verify=Replies("no"), timeout_s=30) == "PAY-4"


def iterate_kills(fixture, create_location, *arguments):
    """Run a command on a new copy of `fixture` for each statement that writes, and kill it at that statement.

    Yields each result of `create_location`, in the directory of its copy.
    """
    shutil.copytree(RELEASE_2 / fixture, "copy")
    command = [sys.executable, Path(__file__).with_name("kill_upgrade.py"), "copy", *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for index in count():
            print(location := create_location(), file=process.stdin, flush=True)
            status = process.stdout.readline().strip()
            if status == "finished":
                assert index >= 2
                return
            assert status == "killed"
            with chdir(f"copy-{index}"):
                yield location


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the command runs in a forked process")
@pytest.mark.parametrize("fixture", ["csv", "workbook"])
def test_a_kill_at_any_statement_loses_nothing_in_a_ledger_journal(cli, fixture):
    expected, statements = copy_fixture(fixture), dump_journal()
    for source in iterate_kills(fixture, lambda: SOURCES[fixture], "check", "{}", *AS_OF):
        assert read_schema_version("ledger.journal.db") != "1" or dump_journal() == statements
        assert get_decisions(source) == expected["decisions"]
        assert_recordings_logged(cli, source, expected)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the command runs in a forked process")
@pytest.mark.parametrize("fixture", ["sqlite", "postgres"])
def test_a_kill_at_any_statement_loses_nothing_in_a_script_journal(cli, request, fixture):
    def create_location():
        if fixture == "sqlite":
            return SOURCES["sqlite"]
        load_postgres_dump(url := request.getfixturevalue("postgres_server").create_database())
        return url

    expected = copy_fixture(fixture)
    for location in iterate_kills(fixture, create_location, "record", "{}", *OWNER_ARGUMENTS):
        assert get_decisions(location) == expected["decisions"]
        assert cli("record", location, *OWNER_ARGUMENTS).status == 0
        assert get_decisions(location) == expected["decisions"]
        assert_recordings_logged(cli, location, expected)
