"""The journal blocks a key exactly when the audit would, given the other keys that it holds."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from journals import Replies

from ledger_audit import SendBlockedError, audit
from ledger_audit.model.keys import normalize_key
from ledger_audit.storage.database import open_database
from ledger_audit.storage.rows import append_rows_if_unchanged

PAIRS = [
    ("INV-3, INV-4", "INV-3", "invalid"),
    ("INV-3;INV-4", "inv-4", "invalid"),
    ("INV-3", "INV-3, INV-4", "invalid"),
    ("inv-3", "INV-3", "invalid"),
    ("1.23457E+17", "123456789012345678", "invalid"),
    ("??-7", "주문-7", "invalid"),
    ("INV-3, INV-4", "INV-5", "first_run"),
    ("Kim,7", "Kim,8", "first_run"),
    ("Kim,7", "Kim", "first_run"),
    ("1.23457E+17", "923456789012345678", "first_run"),
]


def create_done_row(key):
    cells = {"attempts": "1", "max_attempts": "4", "applied": "yes", "result_at": "2026-08-31T00:00:00+00:00"}
    return {"run_id": key, "request_key": key, "recorded_by": "kim", **cells}


@pytest.mark.parametrize(("stored_key", "key", "expected"), PAIRS)
def test_a_key_gets_the_verdict_of_the_audit(stored_key, key, expected, location, clock):
    with open_database(location, create=True) as database, database.begin() as connection:
        append_rows_if_unchanged(database, connection, [create_done_row(stored_key)], {stored_key: 0})
    Path("a.csv").write_text(
        f'request_key,attempts,max_attempts,applied\n"{stored_key}",1,4,yes\n"{key}",0,4,\n', "utf-8"
    )

    assert clock.open_journal(location).get_status(key).verdict == audit("a.csv").rows.verdict[1] == expected


@pytest.mark.parametrize(("first", "second"), [("INV-3, INV-4", "INV-3"), ("INV-4", "INV-3, INV-4")])
def test_a_list_and_its_item_are_not_both_sent(first, second, clock):
    journal = clock.open_journal()
    with journal.attempt(first), pytest.raises(SendBlockedError, match="Wait for its result"):
        journal.run(second, Replies(), max_wait_s=0)
    with pytest.raises(SendBlockedError) as raised:
        journal.run(second, Replies())
    assert raised.value.verdict == "invalid"
    assert clock.open_journal(policy={"exact_keys": True}).run(second, Replies("PAY-2")) == "PAY-2"


def test_the_upgrade_indexes_the_lists_of_version_1(clock):
    shutil.copy(Path(__file__).parents[1] / "cases" / "journal-v1.db", "a.db")
    row = create_done_row("INV-3, INV-4") | {"normalized_key": normalize_key("INV-3, INV-4"), "sequence": 0}
    with closing(sqlite3.connect("a.db")) as connection, connection:
        connection.execute(f"INSERT INTO ledger_audit_rows ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)
    assert clock.open_journal("a.db").get_status("INV-3").verdict == "invalid"
