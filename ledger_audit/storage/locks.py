"""Named locks on a journal that end with their process: a file lock for SQLite, an advisory lock for PostgreSQL."""

import hashlib
import os
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Self

from ..errors import LedgerError
from ..model.keys import is_key_series, normalize_key, split_key_list
from .database import BUSY_TIMEOUT_S, Database
from .sessions import FileSession, PostgresSession, Session
from .sessions import read_time as read_time

POLL_INTERVAL_S = 0.02
MAX_POSTGRES_SESSIONS = 8


class Lock:
    """Locks that `session` holds until `release` or the end of a `with` block."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.lock_ids: list[bytes] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    @property
    def descriptor(self) -> int:
        """A child process that inherits it holds the lock after this process dies (POSIX only)."""
        return self.session.descriptors[self.lock_ids[0]]

    def release(self) -> None:
        """Release the locks, if they are held."""
        while self.lock_ids:
            self.session.unlock(self.lock_ids.pop())


class SessionPool:
    """A bounded set of sessions. Each holds any number of locks, so an attempt never waits for a connection."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._sessions: list[Session] = []
        self._mutex, self._process_id = threading.Lock(), os.getpid()
        with database.translate_errors():
            self._file_status = database.path and database.path.stat()

    def close(self) -> None:
        """Close the connections that hold no lock. A later call opens new ones."""
        for session in self._sessions:
            if not session.descriptors:
                session.close()
        self.database.close()

    def get_session(self) -> Session:
        """Return a session, preferably one that is not running a statement."""
        if self._process_id != os.getpid():
            self._mutex, self._process_id = threading.Lock(), os.getpid()
        with self._mutex:
            if not all(session.is_usable for session in self._sessions):
                self._drop_unusable_sessions()
            for session in self._sessions:
                if not self.database.is_postgres:  # SQLite has one writer at a time
                    return session
                if session.mutex.acquire(blocking=False):
                    session.mutex.release()
                    return session
            is_full = len(self._sessions) == MAX_POSTGRES_SESSIONS
            self._sessions.append(self._sessions.pop(0) if is_full else self._create_session())
            return self._sessions[-1]

    def try_lock(self, names: Sequence[str]) -> Lock | None:
        """Take the locks `names`, or none of them if one is held."""
        # The server may have closed any idle connection, of the sessions or of the database's own pool.
        for _ in range(MAX_POSTGRES_SESSIONS):
            session = self.get_session()
            try:
                return _try_lock(session, names)
            except LedgerError:
                if session.is_usable:
                    raise
        return _try_lock(self.get_session(), names)

    def _drop_unusable_sessions(self) -> None:
        for session in [session for session in self._sessions if not session.is_usable]:
            self._sessions.remove(session)
            session.close()
        self.database.close()

    def _create_session(self) -> Session:
        if self._file_status:
            return FileSession(self.database, self._file_status)
        return PostgresSession(self.database) if self.database.is_postgres else Session(self.database)


def list_lock_names(key: str, normalized_key: str) -> list[str]:
    """Return the lock that `key` shares with its other spellings and, if it lists keys, their locks."""
    items = split_key_list(key)
    return [f"key:{name}" for name in (normalized_key, *(items if is_key_series(items) else ()))]


def is_key_locked(database: Database, key: str) -> bool:
    """Return whether a worker holds the lock of `key`."""
    with closing(SessionPool(database).get_session()) as session:
        if lock := _try_lock(session, [f"key:{normalize_key(key)}"]):
            lock.release()
    return not lock


class _RecordingLock(Lock):
    def release(self) -> None:
        super().release()
        self.session.close()


def acquire_recording_lock(database: Database, timeout_s: float = BUSY_TIMEOUT_S) -> Lock:
    """Take the lock that serializes recordings, waiting up to `timeout_s`. It does not delay workers."""
    session, timeout_at = SessionPool(database).get_session(), time.monotonic() + timeout_s
    while not (lock := _try_lock(session, ["recording"], _RecordingLock)):
        if time.monotonic() > timeout_at:
            session.close()
            raise LedgerError("journal_lock_timeout", name=database.name, timeout_s=timeout_s)
        time.sleep(POLL_INTERVAL_S)
    return lock


def _try_lock(session: Session, names: Sequence[str], lock_type: type[Lock] = Lock) -> Lock | None:
    lock = lock_type(session)
    try:
        for name in names:
            if not session.try_lock(lock_id := hashlib.sha256(name.encode(errors="replace")).digest()[:8]):
                return None
            lock.lock_ids.append(lock_id)
        return lock
    finally:
        if 0 < len(lock.lock_ids) < len(names):
            lock.release()
