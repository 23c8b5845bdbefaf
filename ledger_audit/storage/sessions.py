"""A connection that holds locks on a journal, and reads and appends a worker's rows.

Statements run on the driver's connection, since SQLAlchemy's execution would double the time of a new key.
"""

import os
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from sqlalchemy import Connection

from ..errors import LedgerError
from ..model.keys import split_key_list
from .database import Database
from .key_aliases import list_search_aliases, list_stored_aliases
from .lock_files import LockFiles
from .schema import KEY_ALIASES, ROWS, VALUES

# A value by column name of `ROWS`, or of `VALUES`. A null cell is None or absent.
type JournalRow = Mapping[str, Any]
type Insert = tuple[str, tuple[object, ...]]  # a statement and its parameters

_SERVER_TIME = "extract(epoch FROM clock_timestamp())::float8"
_CLOCK_SYNC_INTERVAL_S = 1
_COLUMN_NAMES = (*ROWS.c.keys(), "value")
_SELECT_ROWS = (
    f"SELECT {', '.join(f'r.{name}' for name in _COLUMN_NAMES[:-1])}, v.value FROM {ROWS.name} r"
    f" LEFT JOIN {VALUES.name} v ON v.request_key = r.request_key AND v.sequence = r.sequence"
)
# `request_key` is compared too, so that no change to `normalize_key` can hide a request's own rows.
_SELECT_RELATED_KEYS = (
    f"SELECT request_key FROM {ROWS.name} WHERE normalized_key = ?"
    f" UNION ALL SELECT request_key FROM {ROWS.name} WHERE request_key = ?"
    + f" UNION ALL SELECT request_key FROM {KEY_ALIASES.name} WHERE alias = ?"
    * 3
)


def read_time(connection: Connection) -> float:
    """Return the journal's time: the server's clock for PostgreSQL, else this computer's."""
    if connection.dialect.name == "sqlite":
        return time.time()
    return float(connection.exec_driver_sql(f"SELECT {_SERVER_TIME}").scalar_one())


class Session:
    """One connection and the locks that were taken through it. Threads can share it.

    Every method raises `LedgerError` for an error of the database.
    """

    def __init__(self, database: Database) -> None:
        self.database, self.process_id, self.mutex = database, os.getpid(), threading.RLock()
        self.descriptors: dict[bytes, int] = {}  # by held lock: the descriptor that keeps it in a child process
        self._connection, driver_error = database.create_driver_connection()
        self._errors = (driver_error, OSError)
        self._finalizer = weakref.finalize(
            self, _close_connection, self._connection, database.is_postgres, self.process_id
        )

    @property
    def is_usable(self) -> bool:
        return self.process_id == os.getpid() and self._finalizer.alive

    def close(self) -> None:
        """Close the connection."""
        self._finalizer()

    def get_time(self) -> float:
        """Return the journal's time."""
        return time.time()

    def try_lock(self, lock_id: bytes) -> bool:
        """Take a lock, and return False if it is held, by this session or another."""
        with self.mutex:
            if lock_id in self.descriptors or (descriptor := self._call(self._take_lock, lock_id)) is None:
                return False
            self.descriptors[lock_id] = descriptor
            return True

    def unlock(self, lock_id: bytes) -> None:
        """Release a lock. In a forked child it does nothing, since the lock is the parent's."""
        if self.process_id == os.getpid():
            with self.mutex:
                self._release_lock(lock_id, self.descriptors.pop(lock_id))

    def read_related_rows(self, key: str, normalized_key: str) -> list[JournalRow]:
        """Return the rows of `key` and of each key that may stand for it, oldest first, retractions included."""
        with self.mutex:
            return self._call(self._select_related_rows, key, normalized_key)

    def append_rows(self, rows: Sequence[JournalRow]) -> None:
        """Commit `rows` together. If the `sequence` of one exists for its key, raise `journal_conflict`."""
        inserts = [insert for row in rows for insert in _list_inserts(row)]
        with self.mutex:
            if len(inserts) == 1:
                self._call(self._execute, *inserts[0])
            else:
                self._call(self._commit_inserts, inserts)

    def _call[T](self, function: Callable[..., T], *arguments: object) -> T:
        try:
            return function(*arguments)
        except self._errors as error:
            raise self.database.convert_error(error) from None

    def _select_related_rows(self, key: str, normalized_key: str) -> list[JournalRow]:
        found = self._execute(_SELECT_RELATED_KEYS, (normalized_key, key, *list_search_aliases(key, normalized_key)))
        keys = {name for (name,) in found}
        for item in split_key_list(key):
            found = self._execute(f"SELECT request_key FROM {ROWS.name} WHERE normalized_key = ?", (item,))
            keys.update(name for (name,) in found)
        if not keys:
            return []
        found = self._execute(f"{_SELECT_ROWS} WHERE r.request_key IN ({', '.join('?' * len(keys))})", tuple(keys))
        return [dict(zip(_COLUMN_NAMES, values, strict=True)) for values in sorted(found)]

    def _commit_inserts(self, inserts: Sequence[Insert]) -> None:
        parameters = defaultdict(list)
        for statement, values in inserts:
            parameters[statement].append(values)
        try:
            self._execute("BEGIN")
            for statement, rows in parameters.items():
                self._connection.cursor().executemany(self._adapt_statement(statement), rows)
            self._execute("COMMIT")
        except BaseException:
            with suppress(*self._errors):
                self._execute("ROLLBACK")
            raise

    def _execute(self, statement: str, values: Sequence[object] = ()) -> Any:
        return self._connection.execute(self._adapt_statement(statement), values)

    def _adapt_statement(self, statement: str) -> str:
        return statement

    def _take_lock(self, lock_id: bytes) -> int | None:
        return -1  # no other process can open a database in memory

    def _release_lock(self, lock_id: bytes, descriptor: int) -> None:
        pass


class FileSession(Session):
    """A session on a SQLite file. `file_status` identifies the file that the journal was opened with."""

    def __init__(self, database: Database, file_status: os.stat_result) -> None:
        self.database, self._path, self._file_status = database, str(database.path), file_status
        self._check_file()
        self._lock_files = LockFiles(self._path, file_status.st_mode & 0o666)
        super().__init__(database)

    def close(self) -> None:
        super().close()
        self._lock_files.close()

    def append_rows(self, rows: Sequence[JournalRow]) -> None:
        self._check_file()
        super().append_rows(rows)

    def _check_file(self) -> None:
        """SQLite goes on writing to a file that has been unlinked, where no other worker sees the rows."""
        try:
            if os.path.samestat(self._file_status, os.stat(self._path)):  # noqa: PTH116
                return
        except OSError:
            pass
        raise LedgerError("journal_replaced", name=self.database.name)

    def _take_lock(self, lock_id: bytes) -> int | None:
        return self._lock_files.try_lock(lock_id.hex())

    def _release_lock(self, lock_id: bytes, descriptor: int) -> None:
        self._lock_files.unlock(lock_id.hex(), descriptor)


class PostgresSession(Session):
    """Advisory locks end with the connection, so an append fails once they are lost."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._clock = (0.0, 0.0)  # the server's time, and this computer's time at that moment
        self._backend_id = self._call(self._execute, "SELECT pg_backend_pid()").fetchone()[0]

    @property
    def is_usable(self) -> bool:
        return super().is_usable and not self._connection.closed

    def get_time(self) -> float:
        # Extrapolating a recent reading saves three of the eight round trips of a new key.
        if not 0 <= time.time() - self._clock[1] < _CLOCK_SYNC_INTERVAL_S:
            with self.mutex:
                self._clock = self._call(self._execute, f"SELECT {_SERVER_TIME}").fetchone()[0], time.time()
        server_time, synced_at = self._clock
        return server_time + time.time() - synced_at

    def _adapt_statement(self, statement: str) -> str:
        return statement.replace("?", "%s")

    def _take_lock(self, lock_id: bytes) -> int | None:
        statement = "SELECT CASE WHEN pg_backend_pid() = ? THEN pg_try_advisory_lock(?) END"
        (is_held,) = self._execute(statement, (self._backend_id, int.from_bytes(lock_id, signed=True))).fetchone()
        if is_held is None:
            raise LedgerError("journal_pooler", name=self.database.name)
        return int(self._connection.fileno()) if is_held else None

    def _release_lock(self, lock_id: bytes, descriptor: int) -> None:
        try:
            self._execute("SELECT pg_advisory_unlock(?)", (int.from_bytes(lock_id, signed=True),))
        except self._errors:
            self.close()


def _list_inserts(row: JournalRow) -> list[Insert]:
    cells = {name: value for name, value in row.items() if value is not None}
    key, sequence, value = row["request_key"], row["sequence"], cells.pop("value", None)
    inserts = [(_build_insert(ROWS.name, *cells), tuple(cells.values()))]
    if value is not None:
        inserts.append((_build_insert(VALUES.name, "request_key", "sequence", "value"), (key, sequence, value)))
    for alias in () if sequence else list_stored_aliases(key):
        inserts.append((_build_insert(KEY_ALIASES.name, "alias", "request_key"), (alias, key)))
    return inserts


@cache
def _build_insert(table: str, *columns: str) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"


def _close_connection(connection: Any, is_postgres: bool, owner_process_id: int) -> None:
    if not is_postgres or owner_process_id == os.getpid():  # a forked child must not end its parent's session
        connection.close()
