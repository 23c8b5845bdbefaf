"""SQLite and PostgreSQL as sources: typed columns, read-only transactions, errors and passwords."""

import sqlite3
import sys
import traceback
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from ledgers import AS_OF, audit, get_column, get_error_message, get_verdicts, save_file
from postgres import PASSWORD
from sqlalchemy import NullPool, create_engine

from ledger_audit import LedgerError

SCHEMA = [
    """CREATE TABLE jobs (request_key bigint, attempts int, max_attempts numeric, result_at timestamptz, error text,
       applied boolean, base_wait_s real, payload text)""",
    """INSERT INTO jobs VALUES (9007199254740993, 1, 3, '2026-08-31 23:00:01+00', '429', NULL, 10, '한글, "50%"\n:x'),
       (2, 1, 3, '2026-08-31 23:00:01.5+00', NULL, true, 10, NULL)""",
    "CREATE TABLE users (name text)",
]


def execute_sql(url, *statements):
    """Return the rows of the last statement."""
    with create_engine(url, poolclass=NullPool).execution_options(no_parameters=True).begin() as connection:
        result = [connection.exec_driver_sql(statement) for statement in statements][-1]
        return result.all() if result.returns_rows else None


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request):
    url = "sqlite:///jobs.db" if request.param == "sqlite" else request.getfixturevalue("postgres_url")
    execute_sql(url, *SCHEMA)
    return url


@pytest.mark.parametrize(
    "query",
    [
        None,
        "SELECT * FROM jobs;",
        "SELECT * FROM jobs WHERE payload LIKE '%:x' OR applied -- every row",
        "-- first\nWITH j AS (SELECT * FROM jobs) SELECT * FROM j;\n-- last\n",
    ],
)
def test_typed_columns(url, query):
    result = audit(url, query=query)
    assert get_verdicts(result) == ["retry", "done"]
    assert get_column(result.rows, "request_key") == ["9007199254740993", "2"]
    assert result.rows.next_run_at[0].isoformat() == "2026-09-01T08:00:11+09:00"


def test_the_query_of_a_policy(url):
    assert get_verdicts(audit(url, policy={"query": "SELECT * FROM jobs WHERE applied"})) == ["done"]


def test_an_empty_result(url):
    assert get_verdicts(audit(url, query="SELECT * FROM jobs WHERE attempts > 9")) == []


@pytest.mark.parametrize(
    "query", ["DELETE FROM jobs RETURNING *", "DROP TABLE jobs", "SELECT * FROM jobs; COMMIT; DELETE FROM jobs"]
)
def test_a_query_cannot_write(url, query):
    assert "The query failed" in get_error_message(url, query=query)
    assert execute_sql(url, "SELECT count(*) FROM jobs") == [(2,)]


def test_a_bad_query_exits_with_its_cause(url, cli):
    run = cli("check", url, "--query", "SELECT absent_column FROM jobs")
    assert (run.status, "absent_column" in run.err, PASSWORD in run.err) == (2, True, False)


def test_a_database_without_a_ledger_lists_its_tables(url):
    execute_sql(url, "DROP TABLE jobs")
    assert "The tables are: users." in get_error_message(url)


@pytest.mark.parametrize("name", ["jobs.db", "jobs", "작업 #1?.data"])
def test_a_sqlite_file_is_not_modified(name):
    with closing(sqlite3.connect(name)) as connection:
        connection.executescript(";".join(SCHEMA))
    content = Path(name).read_bytes()
    assert get_verdicts(audit(name)) == ["retry", "done"]
    assert (Path(name).read_bytes(), list(Path().iterdir())) == (content, [Path(name)])


@pytest.mark.parametrize("location", ["absent.db", "sqlite:///absent.db"])
def test_a_missing_sqlite_file_is_not_created(location):
    assert "no such file" in get_error_message(location)
    assert not Path("absent.db").exists()


def test_a_corrupt_sqlite_file():
    execute_sql("sqlite:///jobs.db", *SCHEMA)
    assert "malformed" in get_error_message(save_file(Path("jobs.db").read_bytes()[:5000], "cut.db"))


def test_no_output_contains_the_password(postgres_url, cli):
    execute_sql(postgres_url, *SCHEMA)
    names = [f"out.{extension}" for extension in ("xlsx", "html", "md", "csv", "json")]
    runs = [cli("report", postgres_url, *AS_OF, *(f"-o{name}" for name in names)), cli("report", postgres_url, *AS_OF)]
    runs += [cli("check", postgres_url, "--format", name) for name in ("text", "json", "prometheus", "markdown")]
    assert {run.status for run in runs} <= {0, 1}
    with zipfile.ZipFile("out.xlsx") as archive:
        texts = [archive.read(member).decode() for member in archive.namelist()]
    texts += [path.name + path.read_text(errors="ignore") for path in Path().iterdir()]
    assert PASSWORD not in "".join([*texts, *(run.out + run.err for run in runs), repr(audit(postgres_url))])


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("postgres://tester:hunter2@{address}/postgres", "password authentication failed"),
        ("postgresql://tester@{address}/postgres?password=hunter2", "password authentication failed"),
        ("postgresql://tester@{address}/postgres?password=hunter2@{address}/hunter2", "URL is invalid"),
        ("postgresql://tester:a@hunter2@{address}/postgres", "URL is invalid"),
        ("postgresql://tester:hunter2/postgres", "URL is invalid"),
        ("unknown://tester:hunter2@{address}/postgres", "No database driver for “unknown”"),
    ],
)
def test_no_error_contains_the_password(postgres_server, template, cause):
    location = template.format(address=f"127.0.0.1:{postgres_server.port}")
    with pytest.raises(LedgerError) as caught:
        audit(location)
    assert cause in str(caught.value)
    assert "ter2" not in "".join(traceback.format_exception(caught.value))


def test_an_unreachable_server(postgres_server, cli):
    postgres_server.stop()
    try:
        run = cli("check", postgres_server.url, "--query", "SELECT 1")
    finally:
        postgres_server.start()
    assert (run.status, "Cannot connect" in run.err, PASSWORD in run.err) == (2, True, False)


def test_a_missing_driver(postgres_url, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "pip install" in get_error_message(postgres_url)
