import json
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings
from postgres import postgres_server, postgres_url  # noqa: F401

import ledger_audit.parsing.schema  # noqa: F401 (a test that imports pandera first would set PYARROW_IGNORE_TIMEZONE)
from ledger_audit.cli import main

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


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


@pytest.fixture
def cli(capsys):
    return lambda *arguments: Run(main(list(map(str, arguments))), *capsys.readouterr())
