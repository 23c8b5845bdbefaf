"""Named locks on a journal that end with their process: a file lock for SQLite, an advisory lock for PostgreSQL."""

import hashlib
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from filelock import lock_descriptor
from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from ..errors import LedgerError
from ..model.keys import normalize_key
from .database import BUSY_TIMEOUT_S, Database

POLL_INTERVAL_S = 0.02
_SERVER_TIME = "extract(epoch FROM clock_timestamp())::float8"
_CLOCK_SYNC_INTERVAL_S = 1
_TRY_LOCK = text(f"SELECT pg_try_advisory_lock(:lock_id), {_SERVER_TIME}")
_UNLOCK = text("SELECT pg_advisory_unlock(:lock_id)")


class Lock:
    """A held lock, released by `release` or at the end of a `with` block.

    A child process that inherits `descriptor` holds the lock after this process dies (POSIX only). In PostgreSQL
    the lock belongs to `connection`, so a write through it fails once the lock is lost.
    """

    connection: Connection
    descriptor: int

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def get_time(self) -> float:
        """Return the journal's time."""
        return time.time()

    def release(self) -> None:
        """Release the lock and return the connection to the pool."""
        self.connection.close()


class _FileLock(Lock):
    def __init__(self, connection: Connection, descriptor: int, path: str) -> None:
        self.connection, self.descriptor, self._path = connection, descriptor, path

    def release(self) -> None:
        # POSIX must unlink before it unlocks. Windows can only unlink a file that no process has open.
        if sys.platform == "win32":
            os.close(self.descriptor)
        with suppress(OSError):
            Path(self._path).unlink()
        if sys.platform != "win32":
            os.close(self.descriptor)
        super().release()


class _AdvisoryLock(Lock):
    def __init__(self, connection: Connection, lock_id: int, server_time: float) -> None:
        driver_connection: Any = connection.connection.driver_connection
        self.connection, self.descriptor, self._lock_id = connection, driver_connection.fileno(), lock_id
        self._server_time, self._synced_at = server_time, time.time()

    def get_time(self) -> float:
        # Extrapolating a recent reading saves three of the eight round trips of a new key.
        if not 0 <= time.time() - self._synced_at < _CLOCK_SYNC_INTERVAL_S:
            self._server_time, self._synced_at = read_time(self.connection), time.time()
        return self._server_time + time.time() - self._synced_at

    def release(self) -> None:
        try:
            self.connection.execute(_UNLOCK, {"lock_id": self._lock_id})
        except SQLAlchemyError:
            self.connection.invalidate()
        super().release()


def read_time(connection: Connection) -> float:
    """Return the journal's time: the server's clock for PostgreSQL, else this computer's."""
    if connection.dialect.name == "sqlite":
        return time.time()
    return float(connection.exec_driver_sql(f"SELECT {_SERVER_TIME}").scalar_one())


def try_lock_key(database: Database, key: str) -> Lock | None:
    """Take the lock that `key` shares with its other spellings, or return None if it is held."""
    return _try_lock(database, f"key:{normalize_key(key)}")


def acquire_recording_lock(database: Database, timeout_s: float = BUSY_TIMEOUT_S) -> Lock:
    """Take the lock that serializes recordings, waiting up to `timeout_s`. It does not delay workers."""
    timeout_at = time.monotonic() + timeout_s
    while not (lock := _try_lock(database, "recording")):
        if time.monotonic() > timeout_at:
            raise LedgerError("journal_lock_timeout", name=database.name, timeout_s=timeout_s)
        time.sleep(POLL_INTERVAL_S)
    return lock


def _try_lock(database: Database, name: str) -> Lock | None:
    digest = hashlib.sha256(name.encode(errors="replace")).digest()[:8]
    with database.translate_errors():
        connection = database.create_connection()
        try:
            if database.path:
                path = f"{database.path}-{digest.hex()}.lock"
                if (descriptor := _try_lock_file(path, database.path.stat().st_mode & 0o666)) is not None:
                    return _FileLock(connection, descriptor, path)
            elif lock := _try_advisory_lock(connection, int.from_bytes(digest, signed=True)):
                return lock
        except BaseException:
            connection.invalidate()
            connection.close()
            raise
        connection.close()
        return None


def _try_advisory_lock(connection: Connection, lock_id: int) -> Lock | None:
    try:
        is_held, server_time = connection.execute(_TRY_LOCK, {"lock_id": lock_id}).one()
    except DBAPIError as error:
        if not error.connection_invalidated:
            raise
        connection.rollback()  # the server closed an idle connection; the next statement reconnects
        is_held, server_time = connection.execute(_TRY_LOCK, {"lock_id": lock_id}).one()
    return _AdvisoryLock(connection, lock_id, server_time) if is_held else None


def _try_lock_file(path: str, mode: int) -> int | None:
    while True:
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, mode)
        except PermissionError:
            if not Path(path).exists():
                raise
            descriptor = os.open(path, os.O_RDONLY)  # another user's file, created under a umask
        is_held = False
        try:
            if not lock_descriptor(descriptor, blocking=False):
                return None
            # The previous holder may have unlinked the file since it was opened.
            with suppress(FileNotFoundError):
                if is_held := os.path.samestat(os.fstat(descriptor), os.stat(path)):  # noqa: PTH116
                    return descriptor
        finally:
            if not is_held:
                os.close(descriptor)
