"""The connection settings that make a journal durable in SQLite and in PostgreSQL."""

import re
import sqlite3
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, QueuePool, create_engine, event, make_url
from sqlalchemy.exc import SQLAlchemyError

from ..errors import LedgerError
from .urls import get_sqlite_uri, redact_location

# The server must notice a dead host, since only the end of its session releases that host's locks.
_SESSION_SETTINGS = (
    "SET synchronous_commit = on; SET idle_session_timeout = 0;"
    "SET tcp_keepalives_idle = 60; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 6"
)
# psycopg prepares a statement on its sixth use, which an older pooler rejects.
_POOLER_PROBE_COUNT = 3


def parse_url(location: str) -> URL | None:
    """Return `location` with psycopg as PostgreSQL's default driver, or None if it is malformed."""
    try:
        url = make_url(re.sub(r"^postgres(ql)?://", "postgresql+psycopg://", location))
        redacted = make_url(redact_location(location))
    except SQLAlchemyError, ValueError:
        return None
    # With an unescaped @ in the password, the rest of it is parsed as the host, which error messages quote.
    is_same = (url.host, url.port, url.database) == (redacted.host, redacted.port, redacted.database)
    return url if is_same and not re.search(r"\?\w+=.*@", location) else None


def connect_sqlite(uri: str, path: Path | None, timeout_s: float) -> sqlite3.Connection:
    """Return a connection to `uri` that syncs every commit. `path` is its file, if it has one."""
    connection = sqlite3.connect(uri, timeout=timeout_s, uri=True, check_same_thread=False)
    try:
        connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")
    except sqlite3.Error as error:
        connection.close()
        # No write-ahead log can be created in a read-only directory. Without one, the file holds every commit.
        is_read_only = error.sqlite_errorname in ("SQLITE_READONLY_DIRECTORY", "SQLITE_CANTOPEN")
        if not (path and is_read_only) or Path(f"{path}-wal").exists():
            raise
        return sqlite3.connect(f"{get_sqlite_uri(path, 'ro')}&immutable=1", uri=True, check_same_thread=False)
    return connection


def create_sqlite_engine(uri: str, path: Path | None, timeout_s: float) -> Engine:
    """Return an autocommit pool of `connect_sqlite` connections."""
    return create_engine(
        "sqlite://",
        creator=lambda: connect_sqlite(uri, path, timeout_s),
        poolclass=QueuePool,
        isolation_level="AUTOCOMMIT",
        max_overflow=-1,
    )


def create_postgres_engine(location: str, timeout_s: float) -> Engine:
    """Return an autocommit pool of connections that wait up to `timeout_s` for a lock."""
    if not (url := parse_url(location)) or url.get_backend_name() != "postgresql":
        raise LedgerError("journal_url", name=redact_location(location))
    url = url.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **url.query})
    try:
        engine = create_engine(url, isolation_level="AUTOCOMMIT", max_overflow=-1)
    except ImportError:
        raise LedgerError("journal_driver") from None
    statement = f"{_SESSION_SETTINGS}; SET lock_timeout = {timeout_s * 1000:.0f}"
    event.listen(engine, "connect", lambda connection, _: connection.execute(statement))
    return engine


def has_stable_session(connection: Connection) -> bool:
    """Return whether `connection` has a PostgreSQL session to itself, unlike with a pooler in transaction mode."""

    def read_backend_ids(client: Connection, count: int) -> set[int]:
        return {client.exec_driver_sql("SELECT pg_backend_pid()").scalar_one() for _ in range(count)}

    driver_connection: Any = connection.connection.driver_connection
    if (own_ids := read_backend_ids(connection, 1)) == {driver_connection.info.backend_pid}:
        return True  # a pooler announces an ID of its own
    with connection.engine.connect() as other:
        own_ids |= read_backend_ids(connection, _POOLER_PROBE_COUNT)
        other_ids = read_backend_ids(other, _POOLER_PROBE_COUNT)
    return len(own_ids) == len(other_ids) == 1 and own_ids != other_ids
