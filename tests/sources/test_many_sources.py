"""Several sources as one ledger: every kind gives the same verdicts, and directories select their files."""

import csv
import gzip
import html
import json
import shutil
import tempfile
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from ledgers import (
    AS_OF,
    CASES,
    audit,
    get_error_message,
    get_verdicts,
    make_frame,
    make_grid,
    make_request,
    make_row,
    make_unsent_row,
    save_file,
    to_csv,
)
from openpyxl import Workbook
from sqlalchemy import NullPool, create_engine

import ledger_audit

DONE, QUEUED = to_csv(make_row(applied="yes")), to_csv(make_unsent_row(run_id="R-2"))


def load_case_rows(name):
    with (CASES / name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save_sheets(stem, *parts):
    book = Workbook()
    for rows in parts:
        sheet = book.create_sheet()
        for cells in make_grid(*rows):
            sheet.append([cell or None for cell in cells])
    book.save(f"{stem}.xlsx")
    return f"{stem}.xlsx"


def save_html(stem, rows):
    lines = ("<tr>" + "".join(f"<td>{html.escape(cell)}" for cell in cells) for cells in make_grid(*rows))
    return save_file("<table>" + "".join(lines), f"{stem}.xls")


def save_table(url, rows):
    make_frame(*rows).to_sql("jobs", create_engine(url, poolclass=NullPool), index=False)
    return url


WRITERS = {
    "csv": lambda stem, rows: save_file(to_csv(*rows), f"{stem}.csv"),
    "utf-16 tabs": lambda stem, rows: save_file(to_csv(*rows, delimiter="\t").encode("utf-16"), f"{stem}.txt"),
    "gzip": lambda stem, rows: save_file(gzip.compress(to_csv(*rows).encode()), f"{stem}.csv.1.gz"),
    "json lines": lambda stem, rows: save_file("\n".join(map(json.dumps, rows)), f"{stem}.jsonl"),
    "html": save_html,
    "xlsx": save_sheets,
    "sqlite": lambda stem, rows: save_table(f"sqlite:///{stem}.db", rows).removeprefix("sqlite:///"),
    "pandas": lambda stem, rows: make_frame(*rows),
    "polars": lambda stem, rows: pl.DataFrame(rows),
    "arrow": lambda stem, rows: pa.Table.from_pylist(rows),
    "dicts": lambda stem, rows: rows,
}
HISTORIES = load_case_rows("histories.csv")


def get_decisions(result):
    """Return each request's verdict, wait and due flag, in the order of their keys."""
    rows = result.rows[result.rows.verdict != "superseded"]
    return sorted(set(map(str, zip(rows.request_key, rows.verdict, rows.wait_s, rows.due, strict=True))))


def group_runs(rows):
    """Return the rows of each run, in file order."""
    get_run = itemgetter("run_id")
    return [list(run) for _, run in groupby(sorted(rows, key=get_run), get_run)]


@pytest.mark.parametrize("kind", WRITERS)
def test_every_kind_of_source_gives_the_same_verdicts(kind):
    assert get_decisions(audit(WRITERS[kind]("ledger", HISTORIES))) == get_decisions(audit(CASES / "histories.csv"))


def test_postgresql_gives_the_same_verdicts(postgres_url):
    result = audit(save_table(postgres_url, HISTORIES), query="SELECT * FROM jobs")
    assert get_decisions(result) == get_decisions(audit(CASES / "histories.csv"))


def test_several_sheets_give_the_same_verdicts():
    runs = group_runs(HISTORIES)
    path = save_sheets("ledger", *([row for run in runs[start::3] for row in run] for start in range(3)))
    assert get_decisions(audit(path)) == get_decisions(audit(CASES / "histories.csv"))


@pytest.mark.parametrize("name", ["histories.csv", "proof.csv"])
@settings(max_examples=10, phases=[Phase.generate])
@given(st.randoms(use_true_random=True), st.lists(st.sampled_from(list(WRITERS)), min_size=2, max_size=5))
def test_a_ledger_split_at_random_keeps_its_verdicts(name, random, kinds):
    rows = load_case_rows(name)
    runs = group_runs(rows)
    # A row stays in file order within its source. One run in five is also copied to a second source.
    owners = [{random.randrange(len(kinds)) for _ in range(1 + (random.random() < 0.2))} for _ in runs]
    owners_by_row = {id(row): indices for run, indices in zip(runs, owners, strict=True) for row in run}
    parts = [[row for row in rows if index in owners_by_row[id(row)]] for index in range(len(kinds))]
    directory = tempfile.mkdtemp(dir=".")
    sources = [WRITERS[kinds[index]](f"{directory}/{index}", part) for index, part in enumerate(parts) if part]
    assert get_decisions(audit(sources)) == get_decisions(audit(CASES / name))


@pytest.fixture
def directory():
    Path("logs").mkdir()
    save_file(DONE, "logs/august.csv")
    save_file(gzip.compress(QUEUED.encode()), "logs/september.csv.gz")
    return Path("logs")


@pytest.mark.parametrize(
    "source", ["logs", "logs/*", "**/*.csv*", ["logs/september.csv.gz", "logs/august.csv"], ["logs", "logs/august.csv"]]
)
def test_a_key_that_is_done_in_one_file_is_not_due_in_another(directory, source):
    assert sorted(get_verdicts(audit(source))) == ["done", "superseded"]


def test_a_file_name_that_resembles_a_glob():
    save_file(QUEUED, "a.csv")
    assert get_verdicts(audit(save_file(DONE, "[a].csv"))) == ["done"]


def test_a_directory_lists_the_files_that_it_skips(directory, cli):
    other_files = {
        "logo.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\x81\x8d",
        "notes.txt": b'He said "retry\ntomorrow',
        "prices.csv": b"name,price\ntea,3\n",
        "empty.csv": b"",
        "~$september.xlsx": b"lock",
        "minutes.docx": b"PK\3\4",
    }
    for name, content in other_files.items():
        save_file(content, directory / name)
    (directory / "archive").mkdir()
    assert len(audit(directory).rows) == 2
    output = cli("check", directory, "--all", *AS_OF).out
    assert [name for name in [*other_files, "archive"] if name not in output] == []


def test_a_directory_skips_unmodified_reports_and_reads_an_edited_one(directory):
    paths = [directory / f"old.audit.{extension}" for extension in ("csv", "xlsx", "html", "md", "json")]
    audit([make_request(9)]).write(*paths)
    for path in paths[2:]:
        shutil.copyfile(path, path.with_stem("copy"))
    assert len(audit(directory).rows) == 2
    paths[0].write_bytes(paths[0].read_bytes().replace(b'"no"', b'"yes"'))
    assert get_verdicts(audit(directory)).count("done") == 2


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("july.xlsx", b"PK\3\4 cut short", "damaged"),
        ("july.xlsx", b"<## NASCA DRM FILE", "company DRM"),
        ("july.csv.gz", gzip.compress(DONE.encode())[:-9], "incomplete"),
        ("july.csv", DONE.replace(",attempts", ",tally"), "no attempts column"),
        ("july.csv", "request_key,retries\nK-1,1\n", "retries"),
        ("july.log", DONE + '"R-3,K-3\nR-4', "quote opened"),
        ("july.log", DONE.encode() + "R,주문\n".encode() + "R,주문\n".encode("cp949"), "two encodings"),
    ],
    ids=lambda value: repr(value[:16]),
)
def test_an_unreadable_ledger_in_a_directory_is_an_error(directory, cli, name, content, cause):
    save_file(content, directory / name)
    run = cli("check", directory, "--lang", "en")
    assert (run.status, name in run.err, cause in " ".join(run.err.split())) == (2, True, True)


def test_a_directory_without_a_ledger():
    Path("logs").mkdir()
    assert get_error_message("logs").startswith("logs: No ledger was found")
    save_file("name,price\n", "logs/prices.csv")
    assert "Skipped: prices.csv" in get_error_message("logs")


def test_a_glob_without_a_match(directory):
    assert "logs/*.xlsx: There is no such file" in get_error_message([directory, "logs/*.xlsx"])


@pytest.mark.parametrize("name", ["posts.db", "posts.journal.db", "august.journal.db"])
def test_a_journal_in_a_directory_counts_once(directory, name):
    save_file(to_csv(make_unsent_row(run_id="R-7", request_key="K-7")), directory / "queue.csv")
    with ledger_audit.Journal(directory.absolute() / name) as journal:
        journal.run("K-7", lambda attempt: "receipt-1")
        rows = audit(directory).rows
    assert sorted(rows.verdict[rows.request_key == "K-7"]) == ["done", "superseded", "superseded"]
