"""Connections to a journal in SQLite or PostgreSQL, its schema version, and its errors."""

import glob
import os
import sqlite3
import time
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from sqlalchemy import Connection, Engine, inspect, select
from sqlalchemy.exc import SQLAlchemyError

from ..errors import LedgerError
from .engines import connect_sqlite, create_postgres_engine, create_sqlite_engine, has_stable_session
from .engines import parse_url as parse_url
from .key_aliases import insert_aliases
from .schema import METADATA, READABLE_VERSIONS, ROWS, SCHEMA_VERSION, SETTINGS
from .settings import read_setting, write_setting
from .urls import get_sqlite_uri, is_connection_string, is_url, redact_location

type Location = str | os.PathLike[str]

BUSY_TIMEOUT_S = 30.0
MEMORY = ":memory:"
_STALE_AGE_S = 600
_ERROR_CODES = {
    **dict.fromkeys(("SQLITE_BUSY", "SQLITE_LOCKED", "55P03"), "journal_locked"),
    **dict.fromkeys(("SQLITE_FULL", "53100"), "journal_full"),
    **dict.fromkeys(("SQLITE_CORRUPT", "SQLITE_NOTADB", "XX001", "XX002"), "journal_corrupt"),
    **dict.fromkeys(("SQLITE_CONSTRAINT", "23505", "40P01"), "journal_conflict"),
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
        closing(connect_sqlite(get_sqlite_uri(path, "rw"), path, BUSY_TIMEOUT_S)) as reader,
    ):
        return bool(reader.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [SETTINGS.name]).fetchone())
    return False


class Database:
    """A pool of autocommit connections to a journal. `open_database` also checks or creates the schema."""

    def __init__(self, location: Location | None) -> None:
        """A `location` of None is a private database in memory, which lasts as long as this object."""
        self.name = MEMORY if location is None else redact_location(location)
        if location is not None and (os.fspath(location) == MEMORY or is_connection_string(location)):
            raise LedgerError("journal_url", name=self.name)
        self.is_postgres = location is not None and is_url(location)
        self.path = None if location is None or self.is_postgres else Path(location).resolve()
        self._process_id = os.getpid()
        with self.translate_errors():
            if self.is_postgres:
                self._engine = create_postgres_engine(str(location), BUSY_TIMEOUT_S)
            elif self.path:
                self._engine = create_sqlite_engine(get_sqlite_uri(self.path, "rw"), self.path, BUSY_TIMEOUT_S)
            else:
                uri = f"file:/{os.urandom(8).hex()}?vfs=memdb"
                self._engine = create_sqlite_engine(uri, None, BUSY_TIMEOUT_S)
                weakref.finalize(self, connect_sqlite(uri, None, BUSY_TIMEOUT_S).close)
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
            raise self.convert_error(error) from None

    def convert_error(self, error: Exception) -> LedgerError:
        """Return the `LedgerError` for an error of SQLAlchemy, a driver or the file system."""
        cause = getattr(error, "orig", None) or getattr(error, "strerror", None) or error
        sqlite_code = "_".join(getattr(cause, "sqlite_errorname", "").split("_")[:2])
        code = _ERROR_CODES.get(getattr(cause, "sqlstate", None) or sqlite_code, "journal_unavailable")
        return LedgerError(code, name=self.name, cause=str(cause).partition("\n")[0])

    def create_driver_connection(self) -> tuple[Any, type[Exception]]:
        """Return a driver's connection that is outside the pool, and the base class of its errors."""
        driver_error = self._engine.dialect.loaded_dbapi.Error
        try:
            pooled = self._get_engine().raw_connection()
        except (driver_error, SQLAlchemyError) as error:
            raise self.convert_error(error) from None
        connection = pooled.driver_connection
        pooled.detach()
        return connection, driver_error

    def _get_engine(self) -> Engine:
        if self._process_id != os.getpid():  # a forked child must not use its parent's connections
            self._engine.dispose(close=not self.is_postgres)
            self._process_id = os.getpid()
        return self._engine

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        """Yield a connection that commits and syncs each statement."""
        with self.translate_errors(), self._get_engine().connect() as connection:
            yield connection

    @contextmanager
    def begin(self) -> Iterator[Connection]:
        """Yield a connection in a write transaction that excludes every other `begin`. An exception rolls it back."""
        with self.connect() as connection:
            connection.exec_driver_sql(
                "BEGIN; SELECT pg_advisory_xact_lock(76, 65)" if self.is_postgres else "BEGIN IMMEDIATE"
            )
            try:
                yield connection
                connection.exec_driver_sql("COMMIT")
            except BaseException:
                connection.invalidate()
                raise


def open_database(
    location: Location | None, *, create: bool = False, mode: int = 0o600, use_wal: bool = False
) -> Database:
    """Open the journal at `location` and check its schema version.

    With `create`, a missing journal is created and one of version 1 is upgraded. `mode` and `use_wal` apply only to a
    new SQLite file; write-ahead logging is faster but does not work on a network file system.
    """
    database = Database(location)
    try:
        if create and database.path and not database.path.exists():
            with database.translate_errors():
                _create_file(database.path, mode, use_wal)
        if create and database.is_postgres:
            with database.connect() as connection:
                if not has_stable_session(connection):
                    raise LedgerError("journal_pooler", name=database.name)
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
    return read_setting(connection, "schema_version") if inspect(connection).has_table(SETTINGS.name) else None


def _create_schema(database: Database) -> str:
    """Create the missing tables and set the version, in one transaction."""
    with database.begin() as connection:
        if (version := _read_version(connection)) in (None, "1"):
            METADATA.create_all(connection)
            insert_aliases(connection, connection.scalars(select(ROWS.c.request_key).distinct()))
            write_setting(connection, "schema_version", version := str(SCHEMA_VERSION))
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
            if use_wal:  # a commit writes whole pages, and a worker's commit adds one small row to each of three
                with database.connect() as connection:
                    connection.exec_driver_sql("PRAGMA page_size = 1024").close()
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
