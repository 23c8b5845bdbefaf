"""Reads and guarded appends of a journal's ledger rows."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import batched
from typing import Any

from sqlalchemy import Connection, bindparam, insert, or_, select

from ..errors import LedgerError
from ..model.keys import normalize_key
from .database import Database
from .locks import read_time as read_time
from .locks import try_lock_key
from .schema import ROWS

# A value by column name of `ROWS`. A null cell is None or absent.
type Row = Mapping[str, Any]

# `request_key` is compared too, so that no change to `normalize_key` can hide a request's own rows.
_SELECT_SIMILAR = (
    select(ROWS)
    .where(or_(ROWS.c.normalized_key == bindparam("normalized_key"), ROWS.c.request_key == bindparam("key")))
    .order_by(ROWS.c.id)
)
_INSERT = insert(ROWS).inline()
_KEYS_PER_QUERY = 5000


def format_time(timestamp: float) -> str:
    """Return `timestamp` as the journal stores it."""
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="microseconds")


def read_similar_rows(connection: Connection, key: str) -> Sequence[Row]:
    """Return the rows of `key` and of its other spellings, oldest first, retractions included."""
    result = connection.execute(_SELECT_SIMILAR, {"normalized_key": normalize_key(key), "key": key})
    return [row._asdict() for row in result.all()]


def remove_retracted(rows: Sequence[Row]) -> list[Row]:
    """Return `rows` without retractions and the rows that they cancel."""
    retracted_ids = {row["retracted_id"] for row in rows if row.get("retracted_id")}
    return [row for row in rows if not row.get("retracted_id") and row.get("id") not in retracted_ids]


def insert_row(connection: Connection, row: Row, sequence: int) -> None:
    """Append `row` after the `sequence` rows that its key has. If the key has more, the database rejects it."""
    connection.execute(_INSERT, {**row, "normalized_key": normalize_key(row["request_key"]), "sequence": sequence})


def find_open_attempt(rows: Sequence[Row]) -> Row | None:
    """Return the start row of a worker's attempt that has no result among one request's `rows`."""
    for row in reversed(rows):
        if row.get("state") == "running" and not row.get("recorded_by"):
            return row
        if row.get("result_at") or row.get("applied") == "yes":
            break
    return None


def get_lease_end(database: Database, start_row: Row) -> float:
    """Return the time until which the attempt of `start_row` may be live although its lock is free.

    A worker can outlive its PostgreSQL connection, and on Windows a command can outlive the lock of its parent.
    """
    if database.path and sys.platform != "win32":
        return 0
    return datetime.fromisoformat(start_row["first_sent_at"]).timestamp() + float(start_row["timeout_s"] or 0)


def append_rows_if_unchanged(
    database: Database, connection: Connection, rows: Iterable[Row], expected_row_counts: Mapping[str, int]
) -> list[int]:
    """Append recorded `rows` in the transaction of `connection` and return their IDs.

    Each row needs `request_key` and `recorded_by`; one with `retracted_id` cancels that row. `expected_row_counts`
    has the number of ledger rows that the caller read for each key. Raises `LedgerError` if a number has changed or
    a worker's attempt may be live.
    """
    stored_rows: dict[str, list[Row]] = {key: [] for key in expected_row_counts}
    for keys in batched(stored_rows, _KEYS_PER_QUERY, strict=False):
        for stored in connection.execute(select(ROWS).where(ROWS.c.request_key.in_(keys)).order_by(ROWS.c.id)):
            stored_rows[stored.request_key].append(stored._asdict())
    for key, request_rows in stored_rows.items():
        ledger_rows = remove_retracted(request_rows)
        if start_row := find_open_attempt(ledger_rows):
            if lock := try_lock_key(database, key):
                lock.release()
            if not lock or read_time(connection) < get_lease_end(database, start_row):
                raise LedgerError("journal_live_attempt", key=key)
        if len(ledger_rows) != expected_row_counts[key]:
            raise LedgerError("journal_conflict", name=database.name)

    null_row = dict.fromkeys(column.name for column in ROWS.c if not column.primary_key)
    values = []
    for row in rows:
        request_rows = stored_rows[key := row["request_key"]]
        values.append({**null_row, **row, "normalized_key": normalize_key(key), "sequence": len(request_rows)})
        request_rows.append(row)
    statement = insert(ROWS).returning(ROWS.c.id, sort_by_parameter_order=True)
    return list(connection.scalars(statement, values)) if values else []
