"""Files that earlier releases wrote open in every later version. Never regenerate these fixtures."""

import json
import shutil
from pathlib import Path

import pytest
from ledgers import CASES, audit, get_verdicts
from released import RELEASE_2, copy_fixture, get_decisions, load_postgres_dump

RELEASE_1 = CASES / "release-0.1.0"
EXPECTED_VERDICTS = ["reconcile", "reconcile", "limit_stop", "retry", "done"]
ANNOTATED_FILES = ["annotated-en.xlsx", "annotated-ko.xlsx", "annotated-en.csv", "annotated-ko.csv"]
OUTPUT_FILES = ["audit-en.json", "audit-ko.json", *ANNOTATED_FILES]
LEDGERS = {"csv": "ledger.csv", "workbook": "ledger.xlsx"}


def test_the_policy_loads():
    result = audit(RELEASE_1 / "ledger.csv", policy=RELEASE_1 / "policy.toml")
    assert get_verdicts(result) == ["retry", "retry", "retry", "retry", "done"]


@pytest.mark.parametrize("name", ANNOTATED_FILES)
def test_an_annotated_ledger_of_0_1_keeps_its_baseline(name):
    assert get_verdicts(audit(RELEASE_1 / name, policy=RELEASE_1 / "policy.toml")) == EXPECTED_VERDICTS


@pytest.mark.parametrize("name", OUTPUT_FILES)
def test_an_output_of_0_1_serves_as_a_baseline(name):
    result = audit(RELEASE_1 / "ledger.csv", policy=RELEASE_1 / "policy.toml", since=RELEASE_1 / name)
    assert get_verdicts(result) == EXPECTED_VERDICTS


@pytest.mark.parametrize("name", ANNOTATED_FILES)
def test_an_annotated_ledger_of_0_2_keeps_its_baseline(name):
    expected = copy_fixture("reports")["copies"][name]
    assert get_decisions(name) == expected


@pytest.mark.parametrize("name", OUTPUT_FILES)
def test_an_output_of_0_2_serves_as_a_baseline(name):
    expected = copy_fixture("reports")["baselines"][name]
    assert get_decisions("ledger.csv", since=name) == expected


def test_a_shift_file_serves_as_a_baseline():
    expected = copy_fixture("shift")["decisions"]
    decisions = get_decisions("ledger.csv", since=next(Path().glob("ledger.shift-*.json")))
    for decision in (*decisions.values(), *expected.values()):
        del decision["reason_code"]  # an overwritten unknown outcome is now `unseen_attempts`
    assert decisions == expected


@pytest.mark.parametrize("fixture", LEDGERS)
def test_the_recordings_of_a_ledger_journal_hold_in_every_audit(fixture):
    expected = copy_fixture(fixture)["decisions"]
    assert [get_decisions(LEDGERS[fixture]) for _ in range(2)] == [expected, expected]


@pytest.mark.parametrize("fixture", LEDGERS)
def test_the_recordings_stay_bound_to_their_attempts_in_the_next_export(fixture):
    expected = copy_fixture(fixture)["next_decisions"]
    shutil.copy(next(Path().glob("next-export.*")), LEDGERS[fixture])
    assert get_decisions(LEDGERS[fixture]) == expected


def test_a_script_journal_on_sqlite_opens():
    expected = copy_fixture("sqlite")["decisions"]
    assert get_decisions("script.journal.db") == expected


def test_a_script_journal_on_postgres_opens(postgres_url):
    expected = json.loads((RELEASE_2 / "postgres" / "expected.json").read_bytes())["decisions"]
    load_postgres_dump(postgres_url)
    assert get_decisions(postgres_url) == expected
