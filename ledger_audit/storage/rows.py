"""Reads and guarded appends of a journal's ledger rows."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import batched

from sqlalchemy import Connection, func, insert, select

from ..errors import LedgerError
from ..model.keys import normalize_key
from .database import Database
from .key_aliases import insert_aliases
from .locks import is_key_locked
from .schema import ROWS
from .sessions import JournalRow
from .sessions import read_time as read_time

_KEYS_PER_QUERY = 5000
_WORKFLOW = func.coalesce(func.max(ROWS.c.workflow), "")


def format_time(timestamp: float) -> str:
    """Return `timestamp` as the journal stores it."""
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="microseconds")


def read_unapplied_keys(connection: Connection) -> dict[str, str]:
    """Return the workflow, or "", of each key for which no worker has stored `applied` = yes, oldest first."""
    is_applied = (ROWS.c.applied == "yes") & ROWS.c.recorded_by.is_(None)
    statement = select(ROWS.c.request_key, _WORKFLOW).group_by(ROWS.c.request_key).order_by(func.min(ROWS.c.id))
    return dict(connection.execute(statement.having(func.count().filter(is_applied) == 0)).all())


def read_workflows(connection: Connection) -> list[str]:
    """Return the workflows of all requests, with "" for those that have none."""
    return sorted(connection.scalars(select(_WORKFLOW).group_by(ROWS.c.request_key).distinct()))


def remove_retracted(rows: Sequence[JournalRow]) -> list[JournalRow]:
    """Return `rows` without retractions and the rows that they cancel."""
    retracted_ids = {row["retracted_id"] for row in rows if row.get("retracted_id")}
    return [row for row in rows if not row.get("retracted_id") and row.get("id") not in retracted_ids]


def find_open_attempt(rows: Sequence[JournalRow]) -> JournalRow | None:
    """Return the start row of a worker's attempt that has no result among one request's `rows`."""
    for row in reversed(rows):
        if row.get("state") == "running" and not row.get("recorded_by"):
            return row
        if row.get("result_at") or row.get("applied") == "yes":
            break
    return None


def get_lease_end(start_row: JournalRow) -> float:
    """Return the time until which the attempt of `start_row` may be live although its lock is free.

    A worker can outlive its PostgreSQL connection, and a subprocess can outlive the lock of its parent.
    """
    return datetime.fromisoformat(start_row["first_sent_at"]).timestamp() + float(start_row.get("timeout_s") or 0)


def append_rows_if_unchanged(
    database: Database, connection: Connection, rows: Iterable[JournalRow], expected_row_counts: Mapping[str, int]
) -> list[int]:
    """Append recorded `rows` in the transaction of `connection` and return their IDs.

    Each row needs `request_key` and `recorded_by`; one with `retracted_id` cancels that row. `expected_row_counts`
    has the number of ledger rows that the caller read for each key. Raises `LedgerError` if a number has changed or
    a worker's attempt may be live.
    """
    stored_rows: dict[str, list[JournalRow]] = {key: [] for key in expected_row_counts}
    for keys in batched(stored_rows, _KEYS_PER_QUERY, strict=False):
        for stored in connection.execute(select(ROWS).where(ROWS.c.request_key.in_(keys)).order_by(ROWS.c.id)):
            stored_rows[stored.request_key].append(stored._asdict())
    for key, request_rows in stored_rows.items():
        ledger_rows = remove_retracted(request_rows)
        start_row = find_open_attempt(ledger_rows)
        if start_row and (is_key_locked(database, key) or read_time(connection) < get_lease_end(start_row)):
            raise LedgerError("journal_live_attempt", key=key)
        if len(ledger_rows) != expected_row_counts[key]:
            raise LedgerError("journal_conflict", name=database.name)

    null_row = dict.fromkeys(column.name for column in ROWS.c if not column.primary_key)
    values = []
    for row in rows:
        request_rows = stored_rows[key := row["request_key"]]
        values.append({**null_row, **row, "normalized_key": normalize_key(key), "sequence": len(request_rows)})
        request_rows.append(row)
    insert_aliases(connection, (row["request_key"] for row in values if row["sequence"] == 0))
    statement = insert(ROWS).returning(ROWS.c.id, sort_by_parameter_order=True)
    return list(connection.scalars(statement, values)) if values else []
