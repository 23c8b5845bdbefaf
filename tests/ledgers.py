"""Small ledgers written inline, and flat views of their audits."""

import csv
import io
from pathlib import Path

import pandas as pd

import ledger_audit

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
SAMPLES = ROOT / "samples"
NOW = "2026-09-01 09:00:30"
ZONE = "Asia/Seoul"
AS_OF = ("--now", NOW, "--timezone", ZONE)
EIGHT = [
    ("retry", 10),
    ("retry", 20),
    ("limit_stop", None),
    ("manual_stop", None),
    ("reconcile", None),
    ("done", None),
    ("invalid", None),
    ("first_run", 0),
]


def make_time(clock):
    return f"2026-09-01 {clock}"


def make_row(**cells):
    """A first failure that was not applied, so `retry` after 10 s, with these cells changed."""
    usual = {
        "run_id": "R-1",
        "request_key": "K-1",
        "result_at": make_time("08:00:01"),
        "attempts": 1,
        "max_attempts": 3,
        "error": "503",
        "applied": "no",
        "base_wait_s": 10,
        "next_wait_s": "",
        "state": "",
    }
    return usual | cells


def make_second_attempt(**cells):
    """The attempt after `make_row()`."""
    return make_row(**{"attempts": 2, "result_at": make_time("08:00:12")} | cells)


def make_unsent_row(**cells):
    return make_row(**{"attempts": 0, "result_at": "", "error": "", "applied": ""} | cells)


def make_request(number, **cells):
    return make_row(**{"run_id": f"R-{number}", "request_key": f"K-{number}"} | cells)


def drop_columns(cells, *columns):
    return {name: value for name, value in cells.items() if name not in columns}


def make_grid(*rows):
    header = list(dict.fromkeys(name for cells in rows for name in cells))
    return [header, *([cells.get(name, "") for name in header] for cells in rows)]


def to_csv(*rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(make_grid(*rows))
    return text.getvalue()


def make_frame(*rows):
    header, *body = make_grid(*rows)
    return pd.DataFrame([list(map(str, cells)) for cells in body], columns=header)


def save_file(content, name="ledger.csv"):
    """Every test runs in its own empty directory."""
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def audit(source, **options):
    return ledger_audit.audit(source, **{"now": NOW, "timezone": ZONE, "lang": "en"} | options)


def audit_rows(*rows, **options):
    return audit(make_frame(*rows), **options)


def get_column(table, name):
    return [None if pd.isna(value) else value for value in table[name]]


def get_verdicts(result):
    return get_column(result.rows, "verdict")


def get_waits(result):
    return list(zip(get_verdicts(result), get_column(result.rows, "wait_s"), strict=True))


def get_findings(result):
    """(row, column, rule) for each finding."""
    return list(zip(*(get_column(result.findings, name) for name in ("row", "column", "rule")), strict=True))


def get_error_message(source, **options):
    try:
        audit(source, **options)
    except ledger_audit.LedgerError as error:
        return str(error)
    raise AssertionError("the ledger was accepted")
