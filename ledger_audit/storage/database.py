"""Connections to a journal in SQLite or PostgreSQL, its schema version, and its errors."""

import glob
import os
import re
import sqlite3
import time
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Self

from sqlalchemy import URL, Connection, Engine, create_engine, delete, event, insert, inspect, make_url, select
from sqlalchemy.exc import SQLAlchemyError

from ..errors import LedgerError
from .schema import METADATA, READABLE_VERSIONS, SCHEMA_VERSION, SETTINGS
from .urls import get_sqlite_uri, is_url, redact_location

type Location = str | os.PathLike[str]

BUSY_TIMEOUT_S = 30.0
_STALE_AGE_S = 600
# The server must notice a dead host, since only the end of its session releases that host's locks.
_SESSION_SETTINGS = (
    "SET synchronous_commit = on; SET idle_session_timeout = 0;"
    "SET tcp_keepalives_idle = 60; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 6"
)
_ERROR_CODES = {
    **dict.fromkeys(("SQLITE_BUSY", "SQLITE_LOCKED", "55P03"), "journal_locked"),
    **dict.fromkeys(("SQLITE_FULL", "53100"), "journal_full"),
    **dict.fromkeys(("SQLITE_CORRUPT", "SQLITE_NOTADB", "XX001", "XX002"), "journal_corrupt"),
    **dict.fromkeys(("SQLITE_CONSTRAINT", "23505"), "journal_conflict"),
}


def is_journal(location: Location) -> bool:
    """Return whether `location` holds a journal's tables.

    Call it before reading the bytes of a file: closing any descriptor of a SQLite file releases the POSIX locks of
    every connection that this process has to it.
    """
    if is_url(location):
        if not os.fspath(location).startswith("postgres"):
            return False
        with Database(location) as database, database.connect() as connection:
            return inspect(connection).has_table(SETTINGS.name)
    if not (path := Path(location)).is_file():
        return False
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(get_sqlite_uri(path, "rw"), timeout=BUSY_TIMEOUT_S, uri=True)) as reader,
    ):
        return bool(reader.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [SETTINGS.name]).fetchone())
    return False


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


class Database:
    """A pool of autocommit connections to a journal. `open_database` also checks or creates the schema."""

    def __init__(self, location: Location) -> None:
        self.name = redact_location(location)
        self.path = None if is_url(location) else Path(location).resolve()
        self._process_id = os.getpid()
        with self.translate_errors():
            self._engine = _create_sqlite_engine(self.path) if self.path else _create_postgres_engine(str(location))
        weakref.finalize(self, _dispose_engine, self._engine, self._process_id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the idle connections. The last connection to a SQLite file merges the write-ahead log into it."""
        _dispose_engine(self._engine, self._process_id)

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Raise database and file system errors as `LedgerError`."""
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error, OSError) as error:
            cause = getattr(error, "orig", None) or getattr(error, "strerror", None) or error
            sqlite_code = "_".join(getattr(cause, "sqlite_errorname", "").split("_")[:2])
            code = _ERROR_CODES.get(getattr(cause, "sqlstate", None) or sqlite_code, "journal_unavailable")
            raise LedgerError(code, name=self.name, cause=str(cause).partition("\n")[0]) from None

    def create_connection(self) -> Connection:
        """Take a connection from the pool. The caller closes it and translates its errors."""
        if self._process_id != os.getpid():  # a forked child must not use its parent's connections
            self._engine.dispose(close=False)
            self._process_id = os.getpid()
        return self._engine.connect()

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """Yield a connection that commits and syncs each statement."""
        with self.translate_errors(), self.create_connection() as connection:
            yield connection

    @contextmanager
    def begin(self) -> Iterator[Connection]:
        """Yield a connection in a write transaction that excludes every other `begin`. An exception rolls it back."""
        with self.connect() as connection:
            connection.exec_driver_sql(
                "BEGIN IMMEDIATE" if self.path else "BEGIN; SELECT pg_advisory_xact_lock(76, 65)"
            )
            try:
                yield connection
                connection.exec_driver_sql("COMMIT")
            except BaseException:
                connection.invalidate()
                raise


def open_database(location: Location, *, create: bool = False, mode: int = 0o600, use_wal: bool = False) -> Database:
    """Open the journal at `location` and check its schema version.

    With `create`, a missing journal is created and one of version 1 is upgraded.
    `mode` and `use_wal` apply only to a new SQLite file; write-ahead
    logging is faster but does not work on a network file system.
    """
    database = Database(location)
    try:
        if create and database.path and not database.path.exists():
            with database.translate_errors():
                _create_file(database.path, mode, use_wal)
        with database.connect() as connection:
            version = _read_version(connection)
        if create and version in (None, "1"):
            version = _create_schema(database)
        if version is None:
            raise LedgerError("journal_missing", name=database.name)
        if version not in READABLE_VERSIONS:
            raise LedgerError("journal_version", name=database.name, version=version, supported=SCHEMA_VERSION)
    except BaseException:
        database.close()
        raise
    return database


def _read_version(connection: Connection) -> str | None:
    if not inspect(connection).has_table(SETTINGS.name):
        return None
    version: str | None = connection.scalar(select(SETTINGS.c.value).where(SETTINGS.c.name == "schema_version"))
    return version


def _create_schema(database: Database) -> str:
    """Create the missing tables and set the version, in one transaction."""
    with database.begin() as connection:
        if (version := _read_version(connection)) in (None, "1"):
            METADATA.create_all(connection)
            connection.execute(delete(SETTINGS).where(SETTINGS.c.name == "schema_version"))
            connection.execute(insert(SETTINGS).values(name="schema_version", value=(version := str(SCHEMA_VERSION))))
        return str(version)


def _create_file(path: Path, mode: int, use_wal: bool) -> None:
    """Create an empty journal atomically, unless another process does so first."""
    for stale_path in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 12}.tmp*"):  # of a killed process
        with suppress(OSError):
            if stale_path.stat().st_mtime < time.time() - _STALE_AGE_S:
                stale_path.unlink()
    temporary_path = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    temporary_path.touch(mode, exist_ok=False)
    try:
        with suppress(OSError):  # some network file systems have no modes
            temporary_path.chmod(mode)
        with Database(temporary_path) as database:
            database.name = str(path)
            _create_schema(database)
            with database.connect() as connection:
                connection.exec_driver_sql(f"PRAGMA journal_mode = {'WAL' if use_wal else 'DELETE'}").close()
        with suppress(FileExistsError):
            try:
                path.hardlink_to(temporary_path)
            except OSError:  # without hard links, the caller creates the schema in place
                path.touch(mode, exist_ok=False)
    finally:
        temporary_path.unlink()


def _dispose_engine(engine: Engine, owner_process_id: int) -> None:
    engine.dispose(close=owner_process_id == os.getpid())


def _create_sqlite_engine(path: Path) -> Engine:
    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            get_sqlite_uri(path, "rw"), timeout=BUSY_TIMEOUT_S, uri=True, check_same_thread=False
        )
        try:
            connection.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    url = URL.create("sqlite", database=str(path))
    return create_engine(url, creator=connect, isolation_level="AUTOCOMMIT", max_overflow=-1)


def _create_postgres_engine(location: str) -> Engine:
    if not (url := parse_url(location)) or url.get_backend_name() != "postgresql":
        raise LedgerError("journal_url", name=redact_location(location))
    url = url.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **url.query})
    try:
        engine = create_engine(url, isolation_level="AUTOCOMMIT", max_overflow=-1)
    except ImportError:
        raise LedgerError("journal_driver") from None
    statement = f"{_SESSION_SETTINGS}; SET lock_timeout = {BUSY_TIMEOUT_S * 1000:.0f}"
    event.listen(engine, "connect", lambda connection, _: connection.execute(statement))
    return engine
