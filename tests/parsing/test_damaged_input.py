"""Damaged input turns a request that would be sent into `invalid`, and leaves the other requests alone."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ledgers import (
    AS_OF,
    CASES,
    audit,
    audit_rows,
    drop_columns,
    get_column,
    make_request,
    make_row,
    save_file,
    to_csv,
)

from ledger_audit.model.keys import is_damaged_key, normalize_key
from ledger_audit.tables.keys import find_first_equal_and_similar, match_damaged_keys, normalize_keys
from ledger_audit.tables.strings import to_string_array

SENDABLE = "not_applied"


def get_reasons(result):
    return get_column(result.rows, "reason_code")


def get_key_reasons(*keys, **options):
    return get_reasons(audit_rows(*(make_request(n, request_key=key) for n, key in enumerate(keys)), **options))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("key-under-another-header.csv", "order_no"),
        ("misspelt-deadline-header.csv", "dealine"),
        ("misspelt-key-header.csv", "reqest_key"),
        ("quoted-key.csv", '"done"'),
        ("sixteen-digit-key.xlsx", "damaged_key"),
        ("truncated-row.csv", "truncated_row"),
        ("two-encodings.csv", "encoding"),
        ("utc-header.csv", "stale_look"),
    ],
)
def test_damaged_files_send_nothing_and_name_the_cause(cli, name, cause):
    run = cli("check", CASES / "damaged" / name, *AS_OF, "--format", "json", "--lang", "en")
    assert cause in run.out + run.err
    assert run.status == 2 or not {"retry", "first_run"} & {row["verdict"] for row in run.json["rows"]}


@pytest.mark.parametrize(
    "keys",
    [
        ("inv-7", "INV-7"),
        ("00518", "518", "518.0", "'518"),
        ("INV-1", '"INV-1"', "'INV-1'", "b'INV-1'", "INV-1 (재시도)", "INV-1 (retry 2)"),
        ("a|00518", "A|518", "a|518.0", "a|'518"),
        ("41207733", "41,207,733", "41 207 733", "41.207.733"),
        ("ord-8", "ord–8", "ord − 8", "ｏｒｄ－８"),
        ("pay-55", "pay-\u200b55", "pay\u00ad-55"),
        ("주문-1", "주문 -1", "주문ㅡ1"),
    ],
)
def test_similar_keys(keys):
    assert get_key_reasons("other", *keys) == [SENDABLE] + ["similar_key"] * len(keys)
    assert set(get_key_reasons(*keys, policy={"exact_keys": True})) == {SENDABLE}


def test_distinct_keys_are_not_similar():
    assert set(get_key_reasons("b-1-23", "b-12-3", "1.5", "15", "150", "0", "INV-007", "INV-7", "1E5")) == {SENDABLE}
    assert set(get_key_reasons("A", "A (refund)", "A (재고)", "NA", "Kim,1042", "1042", "1|23", "12|3")) == {SENDABLE}


@pytest.mark.parametrize(
    ("parts", "other_parts", "expected"),
    [
        (("a", "00518"), ("a", "518"), "similar_key"),
        (("a", "INV-9"), ("", "INV-9"), "similar_key"),
        (("a", "INV-9"), ("〃", "INV-9"), "applied"),
        (("a", "123456789012345678"), ("a", "1.23457E+17"), "damaged_key"),
        (("a", "1.23457E+17"), ("a", "123456789012345678"), "damaged_key"),
        (("a", "?-1"), ("a", "주-1"), "damaged_key"),
        (("a", "INV-9"), ("b", "INV-9"), "not_sent"),
        (("a", "INV-9"), ("", "INV-8"), "not_sent"),
        (("a", ""), ("a", "2"), "not_sent"),
    ],
)
def test_each_part_of_a_composite_key_is_checked(parts, other_parts, expected):
    lines = [
        "shop,order,attempts,max_attempts,error,applied",
        "{},{},1,3,200,yes",
        "{},{},0,3,,",
        "c,7,0,3,,",
        "d,7,0,3,,",
    ]
    text = "\n".join([*lines, ""]).format(*parts, *other_parts)
    result = audit(save_file(text), policy={"columns": {"request_key": ["shop", "order"]}})
    assert expected in get_reasons(result)[:2]
    assert get_reasons(result)[2:] == ["not_sent"] * 2


@pytest.mark.parametrize("placeholder", ["-", "nan", "None", "NULL", "undefined"])
def test_a_placeholder_is_no_key(placeholder):
    assert get_key_reasons("K-1", "K-2", placeholder) == [SENDABLE, "unread_identity", "bad_evidence"]
    rows = make_row(request_key=placeholder, applied="yes"), make_request(2, request_key=placeholder)
    result = audit_rows(*rows)
    assert get_reasons(result) == ["bad_evidence"] * 2
    assert f"“{placeholder}”" in result.rows.next_step[1]


@pytest.mark.parametrize("listed", ["INV-9, INV-10", "inv-10;INV-9", "INV-8\nINV-9\nINV-10"])
def test_a_list_of_keys_covers_each_of_them(listed):
    assert get_key_reasons(listed, "INV-9", "INV-10", "INV-11") == ["unread_identity"] * 3 + [SENDABLE]


@pytest.mark.parametrize("cells", [{"note": "refunded manually"}, {"manual": "yes"}])
def test_a_stop_on_a_row_without_ids_covers_the_request_above(cells):
    result = audit_rows(make_request(1), make_request(2), dict.fromkeys(make_row(), "") | cells)
    assert get_reasons(result)[:2] == [SENDABLE, "unread_identity"]


def test_exact_keys_for_one_workflow():
    keys = {"a": "mail", "A": "mail", "b": "refund", "B": "refund"}
    rows = (make_request(n, request_key=key, workflow=keys[key]) for n, key in enumerate(keys))
    result = audit_rows(*rows, policy={"workflow": {"mail": {"exact_keys": True}}})
    assert get_reasons(result) == [SENDABLE, SENDABLE, "similar_key", "similar_key"]


@given(st.lists(st.text("aAE00019.,+-–' ?_|b\"()\u200b\t가ßÃ©１�", max_size=7), max_size=8))
def test_the_column_forms_equal_the_scalar_forms(keys):
    column, normalized = to_string_array(keys), list(map(normalize_key, keys))
    assert normalize_keys(column).to_pylist() == normalized
    assert match_damaged_keys(column).tolist() == list(map(is_damaged_key, keys))
    equal, similar = find_first_equal_and_similar(column)
    assert (equal.tolist(), similar.tolist()) == (list(map(keys.index, keys)), list(map(normalized.index, normalized)))


@pytest.mark.parametrize(
    ("damaged", "possible", "impossible"),
    [
        ("1.23457E+17", "123456789012345678", "123459789012345678"),
        ("1,23457E+11", "123457400000", "12345740000"),
        ("??-1", "주문-1", "주문-2"),
        ("주�-1", "주문-1", "K-1"),
        ("주문-1".encode().decode("cp1252"), "주문-1", "주문-2"),
        ("주문-1".encode("cp949").decode("cp1252"), "주문-1", "café-2"),
    ],
)
def test_a_damaged_key_covers_the_keys_that_it_could_have_been(damaged, possible, impossible):
    assert get_key_reasons(damaged, possible, impossible) == ["damaged_key", "damaged_key", SENDABLE]


@pytest.mark.parametrize(
    ("last_line", "expected_keys"),
    [("R-9,K-1,2026-09", ["K-1"]), ("R-9,K-1", ["K-1", "K-12"]), ("R-9,", ["K-1", "K-12", "K-2"])],
)
def test_a_truncated_line_covers_the_requests_that_it_could_belong_to(last_line, expected_keys):
    rows = audit(save_file(to_csv(*map(make_request, (1, 12, 2))) + last_line)).rows
    sendable = set(rows.request_key[rows.verdict == "retry"])
    assert sorted({"K-1", "K-12", "K-2"} - sendable) == expected_keys


@pytest.mark.parametrize(
    ("broken_line", "expected"),
    [
        ('{"request_key": "K-1", "attem', ["truncated_row", SENDABLE, SENDABLE]),
        ('{"request_key": "K-1', ["truncated_row", "truncated_row", SENDABLE]),
        ('{"request_key": "K-1", "at{"request_key": "K-2"}', ["truncated_row"] * 3),
        ('{"run_id": "R', ["truncated_row"] * 3),
    ],
)
def test_a_broken_json_line(broken_line, expected):
    lines = [json.dumps(make_request(number)) for number in (1, 12, 2)]
    assert get_reasons(audit(save_file("\n".join([*lines, broken_line]), "log.jsonl")))[:3] == expected


@pytest.mark.parametrize(
    ("header", "column"),
    [
        ("reqest_key", "request_key"),
        ("주문번호", "request_key"),
        ("Invoice No.", "request_key"),
        ("dealine", "deadline"),
        ("실행기힌", "deadline"),
        ("manaul", "manual"),
        ("stauts", "state"),
        ("checked_at (CST)", "checked_at"),
    ],
)
def test_an_ambiguous_header_until_the_policy_settles_it(header, column):
    row = drop_columns(make_row(), column) | {header: "K-1" if column == "request_key" else ""}
    assert get_reasons(audit_rows(row)) == ["ambiguous_header"]
    for source in (header, []):
        assert get_reasons(audit_rows(row, policy={"columns": {column: source}})) == [SENDABLE]


def test_unrelated_headers_are_not_ambiguous():
    headers = ("order_no", "stage", "result", "created_at", "customer", "고객명", "결제수단", "요청자", "deadline_hint")
    assert get_reasons(audit_rows(make_row(deadline="") | dict.fromkeys(headers, "x"))) == [SENDABLE]


@pytest.mark.parametrize("run_id", ["", "R-9"])
def test_a_result_without_a_key_covers_the_request_above(run_id):
    unnamed = make_row(run_id=run_id, request_key="", attempts=2)
    reasons = get_reasons(audit_rows(make_request(1), make_request(2), unnamed, make_request(3)))
    assert reasons == [SENDABLE, "unread_identity", "bad_evidence", SENDABLE]
