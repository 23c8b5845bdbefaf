"""A small ledger and export in which absence is proven, for tests that change one thing."""

import json
from pathlib import Path

from ledgers import audit, make_row, make_time, save_file, to_csv

COMPLETE = {"receipts_applied": ["paid"], "receipts_until": make_time("08:30:00"), "receipts_delay": 60}


def make_lost_reply(key="OD-2", clock="07:00:10", **cells):
    usual = {"run_id": f"R-{key}", "request_key": key, "result_at": make_time(clock), "error": "timeout", "applied": ""}
    return make_row(**usual | cells)


def make_control(key="OD-1", clock="06:00:10", **cells):
    return make_lost_reply(key, clock, **{"error": "OK", "applied": "yes"} | cells)


def make_entry(key="OD-2", clock="07:00:05", status="paid", **cells):
    return {"created_at": make_time(clock), "order_id": key, "status": status} | cells


def make_export(*entries, **cells):
    """The entry of `make_control()` and `entries`, between two unrelated orders at 00:01 and 08:20."""
    first, control, last = (("WEB-1", "00:01:05"), ("OD-1", "06:00:09"), ("WEB-2", "08:20:05"))
    return [make_entry(*first, **cells), make_entry(*control, **cells), *entries, make_entry(*last, **cells)]


def reconcile(rows=None, entries=None, **options):
    """Return the JSON audit, with `requests`: the row that carries each key's verdict."""
    rows = [make_control(), make_lost_reply()] if rows is None else rows
    entries = make_export() if entries is None else entries
    if isinstance(entries, list):
        options.setdefault("receipts_count", len(entries))
    export = save_file(entries if isinstance(entries, str | bytes) else to_csv(*entries), "gateway.csv")
    audit(save_file(to_csv(*rows)), **{"receipts": [export]} | COMPLETE | options).write("audit.json", force=True)
    document = json.loads(Path("audit.json").read_text(encoding="utf-8"))
    return document | {
        "requests": {row["request_key"]: row for row in document["rows"] if row["verdict"] != "superseded"}
    }


def get_result(document, key="OD-2"):
    """Return the verdict of `key`, or for `reconcile` the cause for which the receipts did not settle it."""
    causes = [cause for cause, keys in document["receipts"]["unsettled"].items() if key in keys]
    return causes[0] if causes else document["requests"][key]["verdict"]


def get_receipt_rules(document):
    rules = ("duplicate-receipt", "contradicted-outcome", "missing-receipt", "amount-mismatch")
    return [finding["rule"] for finding in document["findings"] if finding["rule"] in rules]
