"""One ledger in each kind of storage that `record` supports, behind one interface."""

from datetime import datetime
from pathlib import Path

import openpyxl
from ledgers import NOW, ZONE, audit, make_grid, make_time, save_file, to_csv

STORAGES = ("xlsx", "csv", "journal")


def convert_cell(value):
    if isinstance(value, str) and value.startswith("2026-"):
        return datetime.fromisoformat(value)
    return None if value == "" else value


def list_files():
    """Return the content of each file in the working directory."""
    return {path.name: path.read_bytes() for path in Path().iterdir()}


class RecordedLedger:
    """`storage` is xlsx, csv (edited with --in-place) or journal (a CSV file that is not edited)."""

    def __init__(self, cli, storage, *rows):
        self.cli, self.storage = cli, storage
        self.path = "ledger.xlsx" if storage == "xlsx" else "ledger.csv"
        self.save_rows(*rows)

    def save_rows(self, *rows):
        """Replace the file, as the next export does."""
        if self.storage != "xlsx":
            save_file(to_csv(*rows), self.path)
            return
        workbook = openpyxl.Workbook()
        for values in make_grid(*rows):
            workbook.active.append(list(map(convert_cell, values)))
        workbook.save(self.path)

    def try_record(self, *arguments, at=None):
        options = ["--now", make_time(at) if at else NOW, "--timezone", ZONE, "--lang", "en"]
        return self.cli("record", self.path, *options, *["--in-place"] * (self.storage == "csv"), *arguments)

    def record(self, *arguments, at=None):
        """Record, and return the output. Only the storage `journal` may leave the file unedited."""
        content = Path(self.path).read_bytes()
        run = self.try_record(*arguments, at=at)
        assert run.status == 0, run.err
        assert self.storage == "journal" or "is not edited" not in run.out, run.out
        assert self.storage != "journal" or Path(self.path).read_bytes() == content
        return run.out

    def get_rejection(self, *arguments, at=None):
        """Return the error message of a recording that must change no file."""
        files = list_files()
        run = self.try_record(*arguments, at=at)
        assert (run.status, run.out) == (2, "")
        assert list_files() == files
        return run.err

    def audit(self, at=None, **options):
        return audit(self.path, now=make_time(at) if at else NOW, **options)

    def get_decision(self, key="K-1", **options):
        """Return the row of `Audit.rows` that carries the verdict of `key`."""
        rows = self.audit(**options).rows
        (row,) = rows[(rows.request_key == key) & (rows.verdict != "superseded")].itertuples()
        return row

    def get_text(self, column):
        return self.audit().result.ledger.get_text(column).take_rows().to_pylist()

    def list_errors(self, **options):
        findings = self.audit(**options).findings
        return findings.rule[findings.severity == "error"].tolist()
