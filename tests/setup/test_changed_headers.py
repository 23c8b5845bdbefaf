"""A sheet whose headers change after `init`."""

from pathlib import Path

import pytest
from ledgers import AS_OF, audit

SHEET = """\
Date,Order no,Tries,Error,Status,Note
2026-08-03 10:00,A-1,1,429,Open,
2026-08-03 10:05,A-2,1,429,Paid,
2026-08-03 10:06,A-3,1,429,Open,
"""


@pytest.fixture(autouse=True)
def initialize_sheet(cli):
    Path("log.csv").write_text(SHEET)
    cli("init", "log.csv", *AS_OF)


@pytest.mark.parametrize("header", ["Status", "Note"])
def test_renaming_a_header_that_stops_sends_is_an_error(cli, header):
    Path("log.csv").write_text(SHEET.replace(header, "Progress"))
    result = cli("check", "log.csv", *AS_OF, "--lang", "en")
    assert result.status == 2
    assert header in result.err


@pytest.mark.parametrize("header", ["Notes 2", "Comments", "비고2"])
def test_text_in_a_new_note_column_stops_its_row(header):
    cells = (header, "paid by hand", "", "")
    lines = (f"{line},{cell}\n" for line, cell in zip(SHEET.splitlines(), cells, strict=True))
    Path("log.csv").write_text("".join(lines), encoding="utf-8")
    assert audit("log.csv").rows.verdict.tolist() == ["invalid", "done", "retry"]
