"""The exported schema, and that no environment variable changes a verdict."""

import json
import subprocess
import sys

import pandas as pd
import pytest
from ledgers import AS_OF, SAMPLES, audit_rows, get_verdicts, make_unsent_row, save_file, to_csv
from pandera.config import config_context
from pandera.errors import SchemaErrors

import ledger_audit


def test_users_can_validate_a_frame_with_the_schema():
    frame = pd.read_csv(SAMPLES / "eight-rows.csv")
    frame.loc[0, "attempts"] = 4
    with pytest.raises(SchemaErrors) as raised:
        ledger_audit.schema.validate(frame, lazy=True)
    failures = {(error.check.name, *error.failure_cases["index"].unique()) for error in raised.value.schema_errors}
    assert failures == {("negative-attempts", 6), ("over-limit", 0)}
    assert ledger_audit.schema.validate(frame.drop([0, 6])).result_at.dt.year.max() == 2026


@pytest.mark.parametrize("settings", [{"validation_enabled": False}, {"validation_depth": "SCHEMA_ONLY"}])
def test_pandera_settings_do_not_disable_the_row_rules(settings):
    with config_context(**settings):
        assert get_verdicts(audit_rows(make_unsent_row(error="timeout"))) == ["invalid"]


@pytest.mark.parametrize("depth", ["SCHEMA_ONLY", "unknown"])
def test_the_environment_does_not_change_the_command(monkeypatch, depth):
    monkeypatch.setenv("PANDERA_VALIDATION_ENABLED", "False")
    monkeypatch.setenv("PANDERA_USE_NARWHALS_BACKEND", "True")
    monkeypatch.setenv("PANDERA_VALIDATION_DEPTH", depth)
    arguments = ["check", save_file(to_csv(make_unsent_row(error="timeout"))), "--format", "json", *AS_OF]
    process = subprocess.run([sys.executable, "-m", "ledger_audit", *arguments], capture_output=True)
    assert process.returncode == 1
    assert [(row["verdict"], row["due"]) for row in json.loads(process.stdout)["rows"]] == [("invalid", False)]
