"""A SQLite file or a SQLAlchemy URL, read in a read-only transaction."""

import io
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
from sqlalchemy import URL, Connection, NullPool, create_engine, inspect
from sqlalchemy.exc import NoSuchModuleError, SQLAlchemyError

from ..config.options import ReadOptions
from ..errors import LedgerError, add_error_context
from ..files import MAX_FILE_BYTES
from ..model.texts import join_truncated
from ..storage.database import is_journal, parse_url
from ..storage.urls import get_sqlite_uri, redact_location
from ..tables.matcher import HeaderMatcher
from ..tables.raw_table import RawTable, check_size, format_column
from ..tables.strings import StringColumn
from .base import Source
from .delimited import MAX_ROW_BYTES
from .journal import read_journal

CONNECT_TIMEOUT_S = 10
_BATCH_ROWS = 10_000


def is_sqlite_file(path: Path) -> bool:
    """Return whether SQLite recognizes the file at `path`, even if it is locked or corrupt."""
    if is_journal(path):  # a read-only connection would leave a journal's -wal and -shm files behind
        return True
    try:
        with closing(_connect_sqlite(path)) as connection:
            return bool(connection.execute("PRAGMA page_count").fetchone()[0])
    except sqlite3.Error as error:
        return error.sqlite_errorname != "SQLITE_NOTADB"


def _connect_sqlite(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(get_sqlite_uri(path, "ro"), timeout=CONNECT_TIMEOUT_S, uri=True)


class DatabaseSource(Source):
    """The result of `options.query`. Without a query: a journal, or each table whose columns are a ledger's."""

    def __init__(self, location: str | Path) -> None:
        self.location, self.name = location, redact_location(location)
        url = URL.create("sqlite", database=str(location)) if isinstance(location, Path) else parse_url(location)
        if url is None:
            with add_error_context(file=self.name):
                raise LedgerError("bad_url")
        self.url = url
        if self.url.get_backend_name() == "sqlite":
            self.path = Path(self.url.database or "")

    def read_tables(self, matcher: HeaderMatcher, options: ReadOptions) -> list[RawTable]:
        if self.path and not self.path.is_file():
            raise LedgerError("no_file")
        if self.path and is_journal(self.path):
            return [read_journal(self.path)]
        with self._begin_read_only() as connection:
            if options.query:
                return [_run_query(connection, re.sub(r";(\s|--[^\n']*+)*+$", "", options.query))]
            if not self.path and is_journal(self.location):
                return [read_journal(self.location)]
            inspector = inspect(connection)
            names = sorted(inspector.get_table_names())
            tables = []
            for name in names:
                if matcher.score_header([column["name"] for column in inspector.get_columns(name)]).is_ledger:
                    identifier = connection.dialect.identifier_preparer.quote_identifier(name)
                    tables.append(_run_query(connection, f"SELECT * FROM {identifier}"))
                    tables[-1].sheet = name
            if not tables:
                raise LedgerError("no_query", names=join_truncated(names, 20) or "-")
            return tables

    @contextmanager
    def _begin_read_only(self) -> Iterator[Connection]:
        """Yield a connection whose transaction cannot write and is never committed."""
        arguments: dict[str, Any] = {}
        if path := self.path:
            arguments["creator"] = lambda: _connect_sqlite(path)
        elif self.url.get_backend_name() == "postgresql" and "connect_timeout" not in self.url.query:
            arguments["connect_args"] = {"connect_timeout": CONNECT_TIMEOUT_S}
        try:
            engine = create_engine(self.url, poolclass=NullPool, **arguments)
        except ImportError, NoSuchModuleError:
            raise LedgerError("no_driver", name=self.url.drivername) from None
        code = "database_unreachable"
        try:
            with engine.connect() as connection:
                code = "query_failed"
                connection.exec_driver_sql("BEGIN" if self.path else "SET TRANSACTION READ ONLY")
                yield connection
        except (SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
            cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
            for password in filter(None, (self.url.password, *self.url.normalized_query.get("password", ()))):
                cause = cause.replace(password, "***")
            raise LedgerError(code, cause=cause) from None


def _run_query(connection: Connection, query: str) -> RawTable:
    headers, arrays = (_copy_rows if connection.dialect.driver == "psycopg" else _fetch_rows)(connection, query)
    return RawTable(headers, list(map(StringColumn.from_array, arrays)), is_grid=False, kind="database")


def _fetch_rows(connection: Connection, query: str) -> tuple[list[str], list[Any]]:
    result = connection.execution_options(no_parameters=True).exec_driver_sql(query)
    headers, chunks, row_count = list(result.keys()), [], 0
    for rows in result.partitions(_BATCH_ROWS):
        check_size(row_count := row_count + len(rows), len(headers))
        chunks.append(list(map(format_column, zip(*rows, strict=True))))
    return headers, [pa.chunked_array([chunk[index] for chunk in chunks], pa.string()) for index in range(len(headers))]


def _copy_rows(connection: Connection, query: str) -> tuple[list[str], list[Any]]:
    """Stream the result as CSV into Arrow, which creates no Python object per cell."""
    buffer = io.BytesIO()
    with closing(connection.connection.cursor()) as cursor:
        cursor.execute(
            "SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres; SET LOCAL client_encoding = UTF8"
        )
        with cursor.copy(f"COPY ({query}\n) TO STDOUT (FORMAT csv, HEADER)") as copy:
            for row in copy:
                if buffer.write(row) > MAX_ROW_BYTES:
                    raise LedgerError("row_too_long")
                if buffer.tell() > MAX_FILE_BYTES:
                    raise LedgerError("file_too_large")
    table = pyarrow.csv.read_csv(
        pa.BufferReader(buffer.getbuffer()),
        pyarrow.csv.ReadOptions(block_size=MAX_ROW_BYTES),
        pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(default_column_type=pa.string()),
    )
    check_size(*table.shape)
    return table.column_names, table.columns
