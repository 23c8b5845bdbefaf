"""Delimited text as users save it: encodings, shapes and limits."""

import gzip
import io
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ledgers import (
    AS_OF,
    CASES,
    EIGHT,
    audit,
    get_column,
    get_error_message,
    get_findings,
    get_verdicts,
    get_waits,
    make_request,
    make_row,
    save_file,
    to_csv,
)

from ledger_audit import LedgerError

KOREAN = (CASES / "eight-rows.csv").read_text(encoding="utf-8-sig")
HEADER, *LINES = KOREAN.splitlines()


def save_lines(*parts):
    return save_file("\n".join(parts))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp949"])
@pytest.mark.parametrize(("delimiter", "line_end"), [(",", "\r\n"), (";", "\n"), ("\t", "\r"), ("|", "\n")])
def test_encodings_delimiters_and_line_ends(encoding, delimiter, line_end):
    text = KOREAN.replace(",", delimiter).replace("\n", line_end)
    assert get_waits(audit(save_file(text.encode(encoding), "export.xls"))) == EIGHT


@pytest.mark.parametrize(
    ("key", "encoding"),
    [("Müller–é", "cp1252"), ("café", "cp1252"), ("김", "cp949"), ("똠", "cp949"), ("é", "utf-8"), ("책", "utf-8")],
)
def test_a_single_non_ascii_cell(key, encoding):
    result = audit(save_file(to_csv(make_row(request_key=key)).encode(encoding)))
    assert get_column(result.rows, "request_key") == [key]


def test_standard_input(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(KOREAN.encode("cp949"))))
    assert cli("check", "-", "--format", "json", *AS_OF).json["counts"]["retry"] == 2


def test_title_offset_empty_rows_and_a_pasted_header():
    shifted = [f",{line},," for line in (HEADER, *LINES[:4], HEADER, *LINES[4:])]
    result = audit(save_lines("9월 기록표", "", *shifted[:3], ",,,", *shifted[3:]))
    assert get_waits(result) == EIGHT
    assert get_column(result.rows, "row") == [4, 5, 7, 8, 10, 11, 12, 13]
    assert get_column(result.findings, "cell") == ["H10", "E12"]


def test_a_quoted_line_break_is_not_a_row():
    result = audit(save_file(to_csv(make_row(note='one,\n"two"'), make_request(2, attempts=-1))))
    assert get_findings(result) == [(3, "attempts", "negative-attempts")]


def test_short_rows():
    assert get_waits(audit(save_lines(HEADER, "R-1,K-1,,0,3", ""))) == [("first_run", 0)]


def test_a_surplus_field_makes_only_its_row_invalid_even_after_a_round_trip():
    result = audit(save_lines(HEADER, LINES[0].replace("연결오류", "연결오류, 재접속"), LINES[1]))
    result.write("again.csv", "again.xlsx")
    for each in (result, audit("again.csv"), audit("again.xlsx")):
        assert (get_verdicts(each), list(each.findings.rule)) == (["invalid", "retry"], ["bad-value"])


def test_trailing_commas_do_not_hide_a_shifted_row():
    header, cells = "run_id,attempts,max_attempts,error,base_wait_s,,", "1,3,429"
    assert get_verdicts(audit(save_lines(header, f"A,{cells},1,200,,", f"B,{cells},10,,,"))) == ["invalid", "retry"]


@pytest.mark.parametrize("header", ["실행기한(예정)", "dealine", "수동전환여부", "반영여부"])
def test_an_unread_header_similar_to_a_known_one_is_reported(cli, header):
    assert f"“{header}” was not read" in cli("check", save_file(to_csv(make_row(**{header: "x"})))).out


def test_a_header_alone_is_an_empty_ledger():
    result = audit(save_lines(HEADER))
    assert (result.ok, len(result.rows)) == (True, 0)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "The file is empty"),
        (b"\xef\xbb\xbf\r\n", "The file is empty"),
        (b"name,price\ntea,3\n", "not a retry ledger"),
        (b"%PDF-1.7\n", "neither a workbook nor text"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF\0\1\x81\x8d\0", "neither a workbook nor text"),
        (b"<html><table>", "web page"),
        (b"<## NASCA DRM FILE - VER1.00 ##>", "company DRM"),
        (b"\x9b DRMONE  This Document is encrypted", "company DRM"),
        (b"PK\3\4 cut short", "damaged"),
        ("run_id,max_attempts\nR,3\n", "no attempts column"),
        ("run_id,attempt,시도수\nR,1,1\n", '"attempt" (B) and "시도수" (C)'),
        ("run_id,retries\nR,1\n", 'attempts = { from = "retries", add = 1 }'),
        ("\n".join([HEADER, LINES[0], '"' + LINES[1], LINES[2]]), "quote opened on row 3"),
        ("\n".join([HEADER, '"' + LINES[0], LINES[1], '"' + LINES[2]]), "quote opened on row 2"),
        ("\n".join([HEADER, LINES[0] + ',"see', LINES[1].removesuffix(",재시도대기"), LINES[2] + ',27"']), "on row 2"),
        ("\n".join([LINES[0], HEADER, LINES[1]]), "above the header"),
        ("run_id,attempts\nA,1\nattempts,run_id\n1,B\n", "Row 3 is a second header"),
        ("run_id,attempts" + ",x" * 1000 + "\nA,1\n", "1,000 columns"),
        ("run_id,attempts\nA,1" + "," * 1000 + "x\n", "1,000 columns"),
        ("run_id,attempts\nA,1\nB," + "x" * 9_000_000 + "\nC,1\n", "limit of 4 MB"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_errors_name_the_cause(content, cause):
    assert cause in get_error_message(save_file(content))


def test_the_main_name_takes_precedence_over_an_alias():
    assert get_verdicts(audit(save_file(to_csv(make_row(status="garbage", timestamp="x"))))) == ["retry"]


def test_too_many_rows_are_rejected_before_parsing():
    assert "20,000,000 rows" in get_error_message(save_file("run_id,attempts\n" + "\n" * 20_000_200))


FRAGMENTS = [HEADER.encode(), *(line.encode() for line in LINES), b"\n", b'"', b",", b"\0", b"{", b"[", b"sep=;\n"]


@settings(max_examples=300)
@given(st.lists(st.binary(max_size=12) | st.sampled_from(FRAGMENTS), max_size=12), st.booleans())
def test_any_bytes_give_an_audit_or_a_ledger_error(fragments, has_header):
    try:
        result = audit(save_file((HEADER.encode() + b"\n") * has_header + b"".join(fragments)))
    except LedgerError as error:
        assert str(error).startswith("ledger.csv: ")
    else:
        assert sum(result.counts.values()) == len(result.rows)


def test_a_note_of_several_lines_in_the_first_column():
    rows = [
        {"note": "Called them, no answer\nTry again"} | make_row(),
        {"note": ""} | make_row(run_id="R-2", request_key="K-2"),
    ]
    assert get_verdicts(audit(save_file(to_csv(*rows)))) == ["retry", "retry"]


def test_stray_quotes_in_the_first_column_of_two_rows():
    text = to_csv(make_row(attempts="1회"), make_row(run_id="R-2", request_key="K-2"))
    assert "quote opened on row 2" in get_error_message(save_file(text.replace("R-1", '"R-1').replace("R-2", 'R-2"')))


@pytest.mark.parametrize("name", ["html-table.xls", "multi-line-note-on-the-left.csv", "quoted-cells.csv"])
def test_files_as_other_systems_export_them(name):
    routine = {"words": {"note": {"blank": ["전화함", "응답 없음"]}}}
    assert get_waits(audit(CASES / "as-exported" / name, policy=routine)) == EIGHT


@pytest.mark.parametrize("note", ["a\nb", "one, two\nthree", "a\r\n\r\nb, 3\n1", "x\n1,2,3"])
@pytest.mark.parametrize("index", range(11))
def test_a_multi_line_cell_in_any_column(index, note):
    rows = [list(make_request(number).items()) for number in (1, 2)]
    text = to_csv(*(dict([*cells[:index], ("note", note), *cells[index:]]) for cells in rows))
    assert get_verdicts(audit(save_file(text))) == ["retry", "retry"]


@pytest.mark.parametrize("closing_index", range(10))
@pytest.mark.parametrize("opening_index", [0, 1, 5, 9])
def test_two_stray_quotes_never_hide_a_row(opening_index, closing_index):
    first, second = LINES[0].split(","), LINES[5].split(",")
    first[opening_index], second[closing_index] = '"' + first[opening_index], second[closing_index] + '"'
    assert "quote opened on row 2" in get_error_message(save_lines(HEADER, ",".join(first), ",".join(second)))


@pytest.mark.parametrize(
    ("cell", "key"),
    [('="007"', "007"), ('"=""a""""b"""', 'a"b'), ('"=""a""&""b"""', '="a"&"b"'), ("=A1", "=A1")],
)
def test_formula_quotes_are_removed_from_cells_and_headers(cell, key):
    result = audit(save_lines('="request_key",="attempts",max_attempts', f'{cell},="0",3', ""))
    assert (get_column(result.rows, "request_key"), get_verdicts(result)) == ([key], ["first_run"])


@pytest.mark.parametrize(
    ("last_line", "verdict"),
    [("R-1,K-1,,0,3,,,10", "invalid"), ("R-1,K-1,,0,3,,,10\n", "first_run"), ("R-1,K-1,,0,3,,,10,,", "first_run")],
)
def test_a_short_last_line_without_a_line_end_is_truncated(last_line, verdict):
    assert get_verdicts(audit(save_lines(HEADER + ",,", last_line))) == [verdict]


@pytest.mark.parametrize(
    ("key", "encodings", "lines"),
    [
        ("주문-1", ("utf-8", "cp949"), (2, 3)),
        ("주문-1", ("cp949", "utf-8"), (3, 2)),
        ("김-1", ("utf-8", "cp949"), (2, 3)),
        ("Müller", ("cp1252", "utf-8"), (3, 2)),
    ],
)
def test_a_file_with_two_encodings_is_rejected(key, encodings, lines):
    rows = (f"{key},1,yes\n".encode(encodings[0]), f"{key},0,\n".encode(encodings[1]))
    message = get_error_message(save_file(b"".join([b"request_key,attempts,applied\n", *rows])))
    assert "mixes two encodings: line {} is UTF-8, but line {} is not".format(*lines) in message


def test_gzip_on_standard_input(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(KOREAN.encode("cp949")))))
    assert cli("check", "-", "--format", "json", *AS_OF).json["counts"]["retry"] == 2


def test_incomplete_gzip():
    assert "damaged or incomplete" in get_error_message(save_file(gzip.compress(KOREAN.encode())[:-9], "a.csv.gz"))


def test_the_size_limit_applies_after_decompression(monkeypatch):
    monkeypatch.setattr("ledger_audit.sources.file.MAX_FILE_BYTES", 10_000)
    data = gzip.compress(KOREAN.encode() * 100)
    assert len(data) < 10_000
    assert "after decompression" in get_error_message(save_file(data, "a.csv.gz"))
