"""The public Python names."""

import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from ledgers import ROOT, SAMPLES, audit, audit_rows, get_error_message, make_frame, make_request, make_row

import ledger_audit


def test_the_documented_examples_run():
    shutil.copytree(SAMPLES, "samples")
    blocks = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "outputs.md").read_text(encoding="utf-8"))
    exec("".join(blocks), namespace := {})
    assert (len(namespace["due_keys"]), "duplicate-receipt" in set(namespace["result"].findings.rule)) == (9, True)


def test_every_export_can_be_imported():
    assert all(getattr(ledger_audit, name) for name in ledger_audit.__all__)
    assert not hasattr(ledger_audit, "absent")


@pytest.mark.parametrize(("second", "is_due"), [(10, False), (11, True)])
def test_now_may_be_a_datetime(second, is_due):
    assert list(audit_rows(make_row(), now=datetime(2026, 8, 31, 23, 0, second, tzinfo=UTC)).rows.due) == [is_due]


def test_an_invalid_keyword_value_is_a_ledger_error():
    assert "must be one of: ymd, mdy, dmy" in get_error_message([make_row()], date_order="iso")
    assert "name one ledger" in get_error_message([[make_row()], [make_row()]], separate=True)


def test_source_index_is_null_for_rows_of_other_sources():
    frame = make_frame(make_request(2)).set_index(["run_id", "request_key"], drop=False).rename_axis([None, None])
    assert list(audit([[make_row()], frame]).rows.source_index) == [None, ("R-2", "K-2")]


def test_sqlite_can_be_imported_after_the_readers():
    script = "import ledger_audit.sources.reader, sqlite3"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stderr == b""
