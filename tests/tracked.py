"""A ledger that is saved and audited repeatedly, through the command."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest import mock

import openpyxl
from ledgers import NOW, ZONE, make_grid, make_time, save_file, to_csv
from recordings import convert_cell

SENDS = ("retry", "first_run")
# Cells for `make_row`.
TIMEOUT = {"error": "timeout", "applied": ""}
THROTTLED = {"error": "429", "applied": ""}
APPLIED = {"error": "200", "applied": "yes"}


def save_rows(name, *rows):
    """Write `rows` as a CSV file or a workbook, by the extension of `name`."""
    if not name.endswith(".xlsx"):
        return save_file(to_csv(*rows), name)
    workbook = openpyxl.Workbook()
    for values in make_grid(*rows):
        workbook.active.append(list(map(convert_cell, values)))
    workbook.save(name)
    return name


def dump_journal(path="ledger.journal.db"):
    """Return the SQL statements that would recreate a SQLite journal, less its settings, which are not appended."""
    with closing(sqlite3.connect(path)) as connection:
        return [line for line in connection.iterdump() if 'INTO "ledger_audit_settings"' not in line]


def index_requests(document):
    """Return the decision of each key in a JSON audit."""
    return {row["request_key"]: row for row in document["rows"] if row["verdict"] != "superseded"}


class TrackedLedger:
    """A ledger on which `init` has run. `at` is a time of day, and defaults to that of `NOW`."""

    def __init__(self, cli, *rows, name="ledger.csv", at=None):
        self.cli, self.name = cli, name
        self.journal_path = Path(name).with_suffix(".journal.db")
        if rows:
            self.save_rows(*rows)
        run = self.run("init", at=at)
        assert run.status == 0, run.err
        self.check(at=at)

    def run(self, command, *arguments, at=None, user="operator-a"):
        options = ["--now", make_time(at) if at else NOW, "--timezone", ZONE, "--lang", "en"]
        with mock.patch.dict(os.environ, LOGNAME=user):
            return self.cli(command, self.name, *options, *arguments)

    def save_rows(self, *rows):
        save_rows(self.name, *rows)

    def check(self, *arguments, **options):
        """Return the JSON audit."""
        run = self.run("check", "--format", "json", *arguments, **options)
        assert run.status in (0, 1), run.err
        return run.json

    def observe(self, *rows, **options):
        """Replace the file's rows and audit it."""
        self.save_rows(*rows)
        return self.check(**options)

    def get_decision(self, key="K-1", *arguments, **options):
        return index_requests(self.check(*arguments, **options))[key]

    def get_reason(self, key="K-1", *arguments, **options):
        """Return the verdict and the reason code of `key`."""
        decision = self.get_decision(key, *arguments, **options)
        return decision["verdict"], decision["reason_code"]

    def get_verdict(self, key="K-1", *arguments, **options):
        return self.get_reason(key, *arguments, **options)[0]

    def record(self, *arguments, **options):
        run = self.run("record", *arguments, **options)
        assert run.status == 0, run.err
        return run.out

    def get_rejection(self, *arguments, **options):
        """Return the error message of a recording that must leave the ledger as it is."""
        content = Path(self.name).read_bytes()
        run = self.run("record", *arguments, **options)
        assert run.status == 2, run.out
        assert Path(self.name).read_bytes() == content
        return run.err

    def read_log(self, *arguments):
        run = self.run("log", "--format", "json", *arguments)
        assert run.status == 0, run.err
        return run.json
