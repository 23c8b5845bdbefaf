"""Evidence in a shifted row, an unread column, a baseline key or a skipped file keeps its request from being sent."""

from pathlib import Path

import pytest
from ledgers import audit, audit_rows, drop_columns, make_request, make_row, make_time, save_file, to_csv

HEADER = "run_id,request_key,result_at,attempts,max_attempts,error,applied,base_wait_s\n"
FAILURE = f"{make_time('08:00:00')},1,3,429,,10"
SUCCESS = f"{make_time('08:30:00')},2,3,200,yes,10"


def get_reasons(result):
    return dict(zip(result.rows.request_key, result.rows.reason_code, strict=True))


def get_reason(row, **options):
    return audit_rows(row, **options).rows.reason_code[0]


def get_sendable_keys(result):
    return set(result.rows.request_key[result.rows.verdict.isin(["retry", "first_run"])])


@pytest.mark.parametrize("key", ["K1", "주문 7", "4120"])
@pytest.mark.parametrize(
    "line",
    [
        f"KEY,{SUCCESS}",
        f"3,R1,KEY,{SUCCESS}",
        f"R1,KEY,{SUCCESS}".replace(",", "\t"),
        f"R1,KEY,{SUCCESS}".replace(",", ";"),
        f"R3,K3,{FAILURE}R1,KEY,{SUCCESS}",
        f"R3,K3,2026-0R1,KEY,{SUCCESS}",
    ],
)
def test_a_shifted_row_covers_the_key_in_it(line, key):
    text = f"{HEADER}R1,{key},{FAILURE}\nR2,K12,{FAILURE}\n{line.replace('KEY', key)}\n"
    result = audit(save_file(text))
    assert (get_reasons(result)[key], get_sendable_keys(result)) == ("unread_identity", {"K12"})
    result.write("copy.csv")
    assert get_sendable_keys(audit("copy.csv")) == {"K12"}


def test_a_key_in_the_first_column_is_found_at_the_end_of_another_cell():
    text = f"{HEADER.removeprefix('run_id,')}K1,{FAILURE}\nK2,{FAILURE}\nK3,{FAILURE}K1,{SUCCESS}\n"
    assert get_sendable_keys(audit(save_file(text))) == {"K2"}


def test_a_shifted_row_covers_a_composite_key():
    text = f"{HEADER.replace('run_id,request_key', 'shop,order')}A,X,{FAILURE}\nA,Y,{FAILURE}\n0,A,X,{SUCCESS}\n"
    assert get_sendable_keys(audit(save_file(text), policy={"columns": {"request_key": ["shop", "order"]}})) == {"A|Y"}


@pytest.mark.parametrize(
    ("run_id", "other_run_id", "key"),
    [("R1", "R2", "K1"), ("7", "8", "주문 7"), ("job-7", "job-8", "4120"), ("5f0c-a1", "77be-c2", "9d41-e3")],
)
@pytest.mark.parametrize("is_same_run", [True, False])
@pytest.mark.parametrize("results", [(FAILURE, SUCCESS), (SUCCESS, FAILURE), (FAILURE, FAILURE)])
def test_swapped_ids_cover_both_requests(results, is_same_run, run_id, other_run_id, key):
    swapped_key = run_id if is_same_run else other_run_id
    text = f"{HEADER}{run_id},{key},{results[0]}\n{key},{swapped_key},{results[1]}\nR9,K9,{FAILURE}\n"
    result = audit(save_file(text))
    assert list(result.rows.reason_code) == [
        *("applied" if cells == SUCCESS else "swapped_ids" for cells in results),
        "not_applied",
    ]
    result.write("copy.csv")
    assert get_sendable_keys(audit("copy.csv")) == {"K9"}


@pytest.mark.parametrize("results", [(FAILURE, SUCCESS), (SUCCESS, FAILURE)])
def test_a_run_that_only_one_source_has_a_key_for_is_not_sent(results):
    keyed = save_file(f"{HEADER}R1,K1,{results[0]}\nR2,K2,{FAILURE}\n", "keyed.csv")
    keyless = save_file(f"{HEADER.replace('request_key,', '')}R1,{results[1]}\nR3,{FAILURE}\n", "keyless.csv")
    result = audit([keyed, keyless])
    assert get_sendable_keys(result) == {"K2", "R3"}
    for name in ("copy.csv", "copy.xlsx"):
        result.write(name)
        assert get_sendable_keys(audit(name)) == {"K2", "R3"}


@pytest.mark.parametrize(
    ("ids", "policy"),
    [
        (["1,2", "2,3", "3,4120"], {}),
        (["1,A-7", "2,1"], {}),
        (["J-1,J-2", "J-2,J-3"], {}),
        (["a,a", "b,b"], {}),
        (["1.r2,2", "2,3"], {}),
        (["2026-08-31,2026-08-30", "2026-09-01,2026-08-31"], {}),
        (["R1,K1", "K1,R2"], {"exact_keys": True}),
    ],
)
def test_ids_that_coincide_are_not_swapped(ids, policy):
    result = audit(save_file(HEADER + "".join(f"{pair},{FAILURE}\n" for pair in ids)), policy=policy)
    assert set(result.rows.verdict) == {"retry"}


def test_mirrored_numbers_are_swapped():
    assert not get_sendable_keys(audit(save_file(f"{HEADER}2001,1001,{SUCCESS}\n1001,2001,{FAILURE}\n")))


@pytest.mark.parametrize("header", ["key", "token", "고객참조"])
def test_an_unread_column_with_the_keys_of_another_source(header):
    earlier = save_file(f"{HEADER.replace('request_key', header)}R1,K1,{SUCCESS}\n", "earlier.csv")
    result = audit([earlier, save_file(f"{HEADER}R2,K1,{FAILURE}\n")])
    assert get_reasons(result)["K1"] == "ambiguous_header"
    assert header in result.rows.next_step[1]


@pytest.mark.parametrize("header", ["key", "ref", "req_key", "txn_id"])
def test_a_header_that_may_be_the_absent_key(header):
    text = f"{HEADER.replace('request_key', header)}R1,K1,{SUCCESS}\nR2,K1,{FAILURE}\n"
    assert get_reasons(audit(save_file(text)))["R2"] == "ambiguous_header"


@pytest.mark.parametrize("suffix", ["csv", "json"])
@pytest.mark.parametrize(
    ("earlier", "key", "expected"),
    [
        (make_row(run_id="K-1", request_key="R-1", applied="yes"), "K-1", "swapped_ids"),
        (drop_columns(make_row(applied="yes"), "request_key"), "K-1", "swapped_ids"),
        (make_row(request_key="K-1, K-3", applied="yes"), "K-1", "similar_key"),
        (make_row(applied="yes"), "K-1|refund", "not_applied"),
        (make_row(request_key="00518", state="closed"), "518", "similar_key"),
        (make_row(request_key="00518", manual="yes"), "518", "similar_key"),
        (make_row(request_key="K-0", applied="yes"), "K-1", "not_applied"),
    ],
)
def test_a_baseline_request_under_another_key(earlier, key, expected, suffix):
    audit(save_file(to_csv(earlier), "before.csv")).write(since := f"baseline.{suffix}")
    result = audit_rows(make_row(request_key=key), make_request(2), since=since)
    assert get_reasons(result) == {key: expected, "K-2": "not_applied"}
    result.write("copy.csv")
    assert get_sendable_keys(audit("copy.csv")) == get_sendable_keys(result)


@pytest.mark.parametrize("suffix", ["csv", "json"])
@pytest.mark.parametrize("has_key_today", [True, False])
def test_a_baseline_with_or_without_the_key_column(has_key_today, suffix):
    keyed = make_row(run_id=17, request_key=4120)
    before, today = (drop_columns(keyed, "request_key"), keyed)[:: 1 if has_key_today else -1]
    for applied, expected in (("yes", "swapped_ids"), ("unknown", "not_applied")):
        audit(save_file(to_csv(before | {"applied": applied}), "before.csv")).write(since := f"{applied}.{suffix}")
        assert get_reason(today, since=since) == "swapped_ids"
        assert get_reason(today | {"checked_at": make_time("08:30:00")}, since=since) == expected


@pytest.mark.parametrize(("earlier_key", "shop"), [("K-1", "a"), ("a|K-1", ""), ("|K-1", "a")])
def test_a_baseline_key_in_a_composite_key(earlier_key, shop):
    audit_rows(make_row(request_key=earlier_key, applied="yes")).write("baseline.json")
    policy = {"columns": {"request_key": ["shop", "request_key"]}}
    assert get_reason(make_row(shop=shop), since="baseline.json", policy=policy) == "similar_key"


def test_a_verification_does_not_settle_an_applied_spelling():
    earlier = make_row(request_key="0518", applied="unknown"), make_request(2, request_key="00518", applied="yes")
    row = make_row(request_key="518", checked_at=make_time("08:30:00"))
    assert get_reason(row, since=save_file(to_csv(*earlier))) == "similar_key"
    assert get_reason(row, since=save_file(to_csv(earlier[0]))) == "not_applied"


def test_a_small_number_is_not_the_key_of_another_source():
    keyed = save_file(f"{HEADER}R1,1001,{SUCCESS}\n", "keyed.csv")
    keyless = save_file(f"{HEADER.replace('request_key', 'duration_ms')}J1,1001,{FAILURE}\n")
    assert get_sendable_keys(audit([keyed, keyless])) == {"J1"}


def test_declaring_the_key_absent_keeps_that_of_another_source():
    keyed = save_file(f"{HEADER}R1,K1,{SUCCESS}\nR2,K1,{FAILURE}\n", "keyed.csv")
    keyless = save_file(f"{HEADER.replace('request_key', 'ref')}J1,7,{FAILURE}\n")
    assert get_sendable_keys(audit([keyed, keyless], policy={"columns": {"request_key": []}})) == {"J1"}


def test_one_invalid_value_does_not_cover_keys_that_equal_its_other_cells():
    rows = [make_request(n, request_key=n) for n in (1, 3, 10)] + [make_request(4, base_wait_s="soon")]
    assert get_sendable_keys(audit_rows(*rows)) == {"1", "3", "10"}


@pytest.mark.parametrize(
    ("earlier_key", "key", "reason"),
    [
        ("00518", "518", "similar_key"),
        ("Inv-9", "INV-9", "similar_key"),
        ("1.23457E+17", "123456789012345678", "damaged_key"),
        ("??-1", "주문-1", "damaged_key"),
    ],
)
def test_a_baseline_key_covers_its_other_spellings(earlier_key, key, reason):
    rows = make_row(request_key=key), make_request(2)
    for applied, expected in (("yes", reason), ("unknown", reason), ("no", "not_applied")):
        since = save_file(to_csv(make_row(request_key=earlier_key, applied=applied)))
        result = audit_rows(*rows, since=since)
        assert get_reasons(result) == {key: expected, "K-2": "not_applied"}
        assert (earlier_key in result.rows.next_step[0]) == (expected == reason)


def test_exact_keys_apply_to_the_baseline():
    since = save_file(to_csv(make_row(request_key="k-1", applied="yes")))
    assert get_reason(make_row(), since=since, policy={"exact_keys": True}) == "not_applied"


STALE = make_row(error="timeout", checked_at=make_time("07:00:00"))


@pytest.mark.parametrize(
    ("column", "headers", "expected"),
    [
        ("checked_at", "조회시각 확인일 check_time last_checked lookup_time", "stale_look"),
        ("result_at", "finished_at 처리일시 실패시각", "stale_look"),
        ("checked_at", "checked 대조일시 verification_date", "ambiguous_header"),
        ("result_at", "updated_at time 시각", "ambiguous_header"),
    ],
)
def test_a_time_under_another_header(column, headers, expected):
    for header in headers.split():
        row = drop_columns(STALE, column) | {header: STALE[column]}
        assert get_reason(row) == expected, header
        assert get_reason(row, policy={"columns": {column: header}}) == "stale_look"


@pytest.mark.parametrize(
    ("header", "evidence", "other_value"),
    [
        ("반영확인", "반영", "미반영"),
        ("처리결과", "성공", "실패"),
        ("메모", "재실행 금지", "야간 배치"),
        ("Status", "SUCCESS", "429"),
        ("error_message", "chunk 2 of 3 failed", "Too Many Requests"),
    ],
)
def test_a_second_column_covers_the_rows_where_it_has_evidence(header, evidence, other_value):
    cells = {"error": "429", "applied": "", "note": ""}
    result = audit_rows(*(make_request(n, **cells, **{header: v}) for n, v in enumerate([evidence, other_value])))
    assert (get_reasons(result)["K-0"], get_sendable_keys(result)) == ("ambiguous_header", {"K-1"})
    assert header in result.rows.next_step[0]


@pytest.mark.parametrize(
    ("header", "unrelated_value", "possible_value"),
    [("annual", "1200", "yes"), ("실행기간", "3일", "2026-08-31"), ("checked", "Kim", "2026-08-31")],
)
def test_a_similar_header_is_ambiguous_only_if_its_values_fit(header, unrelated_value, possible_value):
    assert get_reason(make_row(**{header: unrelated_value})) == "not_applied"
    assert get_reason(make_row(**{header: possible_value})) == "ambiguous_header"


def save_directory(content):
    Path("logs").mkdir()
    save_file(f"{HEADER}R1,K1,,0,3,,,10\n", "logs/a.csv")
    save_file(content, "logs/b.csv")
    return "logs"


@pytest.mark.parametrize(
    "content",
    [
        "request_key,applied\nK1,yes\n",
        "요청키,상태\nK1,완료\n",
        "idempotency_key,applied,amount\nK1,yes,5\n",
        f"R1,K1,{SUCCESS}\n",
        f"0,yes,10\nR1,K1,{SUCCESS}\n",
    ],
)
def test_a_part_of_a_ledger_in_a_directory_is_an_error(cli, content):
    run = cli("check", save_directory(content))
    assert (run.status, "b.csv" in run.err) == (2, True)


@pytest.mark.parametrize(
    "content",
    [
        "idempotency_key,status,created\nK1,succeeded,2026-09-01\n",
        "요청키,거래상태,금액\nK1,승인,5000\n",
        "job_id,title\n7,Engineer\n",
        "a,b,c,d,e,f,g,h\ntea,green,2026-09-01,1,3,x,y,10\n",
        "tea,green,large,1,3,x,y,10\n",
    ],
)
def test_an_unrelated_file_in_a_directory_is_skipped(content):
    assert get_sendable_keys(audit(save_directory(content))) == {"K1"}
