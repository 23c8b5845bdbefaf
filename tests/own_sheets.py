"""Failure logs as teams keep them, with the true state of each row."""

import csv
import shutil
from pathlib import Path

from ledgers import CASES, NOW, ZONE

from ledger_audit.config.options import AuditOptions
from ledger_audit.model.enums import Verdict, get_slug
from ledger_audit.pipeline import run_audit

SHEETS = CASES / "own-sheets"
FINISHED, SENDS = {"done", "closed"}, {"retry", "first_run"}


def get_now(name):
    return "2027-01-09 09:00" if "ko-operations" in str(name) else NOW


def copy_sheet(name):
    """Copy the sheet to the current directory. Return its path, and the truth of each (worksheet, row number)."""
    source, path = SHEETS / name, Path(Path(name).name)
    if (expected_path := source.with_suffix(".expected.csv")).exists():
        shutil.copy(source, path)
        rows = csv.DictReader(expected_path.read_text("utf-8").splitlines())
        return path, {(row["sheet"], int(row["row"])): row["truth"] for row in rows}
    rows = list(csv.reader(source.read_text("utf-8").splitlines()))
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(row[1:] for row in rows)
    return path, {("", number): row[0] for number, row in enumerate(rows, 1) if row[0] not in ("", "truth")}


def audit_rows(path):
    """Return the verdict of the request of each (worksheet, row number)."""
    result = run_audit(AuditOptions([path], now=get_now(path), timezone=ZONE, read_only=True))
    verdicts = {}
    for row, request in enumerate(result.history.request_index.tolist()):
        _, sheet, number = result.ledger.get_location(row)
        verdicts[sheet or "", number] = get_slug(Verdict(result.decisions.verdict[request]))
    return verdicts


def group_verdicts(path, truths):
    """Return the verdicts of the rows with each truth. Every audited row must have a truth, so no total is one."""
    verdicts, groups = audit_rows(path), {truth: [] for truth in ("finished", "blocked", "retryable", *truths.values())}
    assert verdicts.keys() == truths.keys()
    for location, truth in truths.items():
        groups[truth].append(verdicts[location])
    return groups
