import json
from fnmatch import fnmatch
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings
from postgres import postgres_server, postgres_url  # noqa: F401

import ledger_audit.parsing.schema  # noqa: F401 (a test that imports pandera first would set PYARROW_IGNORE_TIMEZONE)
from ledger_audit.cli import main

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")

SLOW_FIXTURES = {"browser", "postgres_server"}
SLOW_PARAMETERS = ("postgres", "postgresql")  # with these, a fixture requests the server at run time
# Patterns of test IDs below tests/. An audit takes about 40 ms, and the quick tier has 100 s of CPU time.
SLOW_TEST_IDS = (
    # Other processes
    "test_docs.py::*",
    "*/test_faults.py::*",
    "cli/test_console.py::*",
    "cli/test_monitoring.py::test_the_documented_*",
    "cli/test_run.py::*",
    "engine/test_schema.py::test_the_environment_*",
    "journal/test_samples.py::*",
    "storage/test_safe_output.py::*",
    # Generated input
    "simulation/*",
    "engine/test_copies.py::*",
    "evidence/test_one_answer.py::*",
    "reporters/test_round_trip.py::*",
    "sources/test_many_sources.py::*",
    "sources/test_text_files.py::test_a*",
    "triage/*::*stay_small*",
    # Long tables, and tables that are repeated for each kind of file
    "alerts/*",
    "engine/test_actions.py::test_the_actions_move_*",
    "engine/test_baseline.py::test_the_earlier_file_*",
    "engine/test_proof.py::*in_any_row_order*",
    "engine/test_receipts_*",
    "engine/test_target_exports.py::*",
    "evidence/test_log.py::*",
    "evidence/test_recording.py::*",
    "evidence/test_tracking.py::*",
    "evidence/test_upgrade.py::*",
    "evidence/test_versions.py::*",
    "journal/test_other_commands.py::*",
    "parsing/test_error_classes.py::test_words*",
    "parsing/test_hidden_evidence.py::*",
    "recording/*",
    "reporters/test_record_commands.py::*",
    "reporters/test_workbook.py::*",
    "setup/*",
)


def is_slow(item):
    """Return whether `item` drives Chromium, PostgreSQL or LibreOffice, or matches one of `SLOW_TEST_IDS`."""
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return (
        not SLOW_FIXTURES.isdisjoint(item.fixturenames)
        or any(isinstance(value, str) and value in SLOW_PARAMETERS for value in parameters)
        or any("libreoffice" in name for name in item.function.__code__.co_names)  # it calls such a helper
        or any(fnmatch(item.nodeid, f"tests/{pattern}") for pattern in SLOW_TEST_IDS)
    )


@pytest.hookimpl(tryfirst=True)  # before `-m` deselects
def pytest_collection_modifyitems(items):
    for item in filter(is_slow, items):
        item.add_marker(pytest.mark.slow)


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    monkeypatch.setenv("LEDGER_AUDIT_DEBUG", "1")
    for name in ("LEDGER_AUDIT_JOURNAL", "LEDGER_AUDIT_NOTIFY"):  # a developer's own must receive nothing
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def cli(capsys):
    return lambda *arguments: Run(main(list(map(str, arguments))), *capsys.readouterr())
