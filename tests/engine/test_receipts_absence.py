"""Each condition under which absence from an export proves that a request was not applied."""

import json
import sqlite3
from contextlib import closing

import pytest
from ledgers import audit_rows, drop_columns, make_frame, make_time, save_file, to_csv
from receipts import get_result, make_control, make_entry, make_export, make_lost_reply, reconcile


def reconcile_rows(*rows, **options):
    return get_result(reconcile([make_control(), *rows], **options))


def test_absence_from_a_complete_export_proves_not_applied():
    assert get_result(reconcile()) == "retry"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"receipts_applied": []}, "no_applied_status"),
        ({"receipts_applied": ["payed"]}, "no_match"),
        ({"receipts_until": None}, "not_complete"),
        ({"receipts_until": make_time("09:01")}, "future_until"),
        ({"receipts_until": "2026-09-01"}, "ends_early"),
        ({"receipts_until": make_time("07:01:09")}, "ends_early"),
        ({"receipts_until": make_time("07:01:10")}, "retry"),
        ({"receipts_from": make_time("06:00:10")}, "starts_late"),
        ({"receipts_from": make_time("06:00:09")}, "retry"),
        ({"policy": {"settle_s": 5000}}, "ends_early"),
        ({"policy": {"receipts": {"lookback_s": 86400}}}, "starts_late"),
        ({"timezone": None}, "no_zone"),
        ({"timezone": None, "policy": {"receipts": {"timezone": "Asia/Seoul"}}}, "no_zone"),
        ({"timezone": None, "policy": {"timezone": "Asia/Seoul"}}, "retry"),
    ],
)
def test_declarations(options, expected):
    assert get_result(reconcile(**options)) == expected


def test_offsets_replace_a_declared_zone():
    rows = [row | {"result_at": row["result_at"] + "+09:00"} for row in (make_control(), make_lost_reply())]
    entries = [entry | {"created_at": entry["created_at"] + "+09:00"} for entry in make_export()]
    options = {"timezone": None, "now": make_time("09:00Z")}
    assert get_result(reconcile(rows, entries, receipts_until=make_time("08:30+09:00"), **options)) == "retry"
    assert get_result(reconcile(rows, entries, **options)) == "no_zone"


def test_first_page_proves_nothing_about_later_or_earlier_requests():
    first, control, last = make_export()
    assert get_result(reconcile(entries=[first, control, make_entry("WEB-3", "07:00:50")])) == "ends_early"
    assert get_result(reconcile(entries=[last, make_entry("OD-1", "06:00:15")])) == "starts_late"


def test_entry_dated_in_the_future_does_not_extend_the_window():
    entries = [*make_export()[:2], make_entry("WEB-3", created_at="2026-09-30 00:00:01", status="scheduled")]
    assert get_result(reconcile(entries=entries)) == "ends_early"


def test_page_missing_between_two_files_proves_nothing():
    last_page = save_file(to_csv(make_entry("OD-3", "08:00:05"), make_entry("WEB-2", "08:20:05")), "page-3.csv")
    rows = [make_lost_reply(), make_control("OD-3", "08:00:10")]
    options = {"entries": make_export()[:2], "receipts": ["gateway.csv", last_page]}
    assert reconcile_rows(*rows, **options, receipts_count=4) == "starts_late"
    assert reconcile_rows(*rows, **options, receipts_count=6) == "count_mismatch"


def test_last_minute_of_an_export_without_seconds_is_not_covered():
    entries = [entry | {"created_at": entry["created_at"][:-3]} for entry in make_export()]
    assert reconcile_rows(make_lost_reply(clock="08:19:10"), entries=entries) == "ends_early"
    assert reconcile_rows(make_lost_reply(clock="08:18:50"), entries=entries) == "retry"


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([{"attempts": 2}], "no_lookback"),
        ([{"attempts": 2, "first_sent_at": make_time("06:55:00")}], "retry"),
        ([{"attempts": 2, "first_sent_at": "2026-08-31 06:55:00"}], "starts_late"),
        ([{"attempts": 2, "result_at": make_time("06:59:10")}, {"run_id": "R-9"}], "no_lookback"),
        ([{"result_at": make_time("00:30:10")}, {"attempts": 2}], "starts_late"),
        ([{"result_at": ""}], "no_result_time"),
        ([{"result_at": "59:05.3"}], "no_result_time"),
        ([{"result_at": ""}, {"attempts": 2}], "no_result_time"),
        ([{"result_at": "2026-09-01"}], "ends_early"),
        ([{}, {"attempts": 2, "result_at": "", "error": "", "state": "running"}], "in_flight"),
        ([{}, {"attempts": 0, "result_at": "", "error": "", "first_sent_at": make_time("07:05:00")}], "in_flight"),
        (
            [
                {
                    "attempts": 2,
                    "result_at": "",
                    "error": "",
                    "state": "running",
                    "first_sent_at": make_time("07:00:05"),
                },
                {"attempts": 2},
            ],
            "no_lookback",
        ),
    ],
)
def test_window_must_cover_every_attempt(rows, expected):
    assert reconcile_rows(*(make_lost_reply(**cells) for cells in rows)) == expected


def test_default_lookback_does_not_cover_attempts_that_only_the_baseline_has():
    audit_rows(make_lost_reply(result_at="2026-08-30 07:00:10"), now="2026-08-30 09:00").write("before.json")
    assert reconcile_rows(make_lost_reply(run_id="R-9"), since="before.json") == "no_lookback"


def test_export_must_match_the_workflow_and_have_every_control():
    assert get_result(reconcile([make_lost_reply()])) == "no_match"
    assert reconcile_rows(make_lost_reply(workflow="mail")) == "no_match"
    assert reconcile_rows(make_lost_reply(), make_control("OD-3", "06:30:10")) == "missing_control"
    assert reconcile_rows(make_lost_reply(), make_control("OD-3", "06:30:10", workflow="mail")) == "retry"


def test_export_in_another_zone_is_detected():
    later = [make_entry("WEB-1", "00:01:05"), make_entry("OD-1", "07:00:09"), make_entry("WEB-2", "08:20:05")]
    assert get_result(reconcile(entries=later)) == "clock_mismatch"
    assert (
        get_result(reconcile(entries=later, policy={"receipts": {"timezone": "+10:00", "lookback_s": 60}})) == "retry"
    )


def test_export_without_times_needs_both_bounds_and_a_control():
    entries = [drop_columns(entry, "created_at") for entry in make_export()]
    assert get_result(reconcile(entries=entries)) == "no_window"
    assert get_result(reconcile(entries=entries, receipts_from=make_time("00:00"))) == "retry"
    rows = [make_lost_reply("OD-1"), make_lost_reply()]
    assert get_result(reconcile(rows, entries, receipts_from=make_time("00:00"))) == "no_control"


@pytest.mark.parametrize("key", ["1.23457E+17", "OD-\ufffd", "OD-**", "OD…", "#N/A", "2-Mar", "03월 02일"])
def test_damaged_key_in_the_export(key):
    assert get_result(reconcile(entries=make_export(make_entry(key)))) == "damaged_export"


@pytest.mark.parametrize(
    "line",
    [
        "2026-09-01 08:21:00,OD",
        "2026-09-01 07:00:05;OD-2;paid\n",
        "order_id,status,created_at\nOD-2,paid,2026-09-01 07:00:05\n",
    ],
)
def test_unread_row_in_the_export(line):
    assert get_result(reconcile(entries=to_csv(*make_export()) + line)) == "damaged_export"


def test_shifted_row_with_the_key_is_unresolved():
    content = to_csv(*make_export()) + "2026-09-01 08:21:00,Kim,OD-2,paid\n"
    assert get_result(reconcile(entries=content)) == "damaged_entry"


def test_long_numeric_keys_rounded_by_a_spreadsheet():
    rows = [make_control("20260901060000000"), make_lost_reply("20260901060000017")]
    entries = make_export(make_entry("20260901060000000", "06:00:09"), make_entry("20260901060000000"))
    assert get_result(reconcile(rows, entries), "20260901060000017") == "damaged_export"


@pytest.mark.parametrize(("key", "entry_key"), [("00518", "518"), ("518", "00518"), ("OD-2-2026-0901", "OD-2-2026")])
def test_key_that_the_export_shortened_or_padded(key, entry_key):
    document = reconcile([make_control(), make_lost_reply(key)], make_export(make_entry(entry_key)))
    assert get_result(document, key) == "similar_key"


def test_exact_keys_do_not_trust_the_spelling_of_an_export():
    rows = [make_control(), make_lost_reply("00518"), make_lost_reply("518")]
    document = reconcile(rows, make_export(make_entry("518")), policy={"exact_keys": True})
    assert get_result(document, "00518") == "similar_key"


@pytest.mark.parametrize(
    ("key", "entry_key"),
    [
        ("3f2a-0091-77bc", "3F2A009177BC"),
        *(("OD-204", entry_key) for entry_key in ("od204", "OD_204", "OD 204", "#OD-204", "OD-0204", "OD-204R", "204")),
        ("217", "ORD217"),
        ("refund-OD-213", "OD-213"),
        ("OD-214:1", "OD-214"),
        ("주문-209", "%EC%A3%BC%EB%AC%B8-209"),
    ],
)
def test_key_in_another_spelling_is_not_absent(key, entry_key):
    document = reconcile([make_control(), make_lost_reply(key)], make_export(make_entry(entry_key)))
    assert get_result(document, key) in ("resembling_entry", "similar_key")


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        *(
            (make_entry("WEB-3", memo=memo), "resembling_entry")
            for memo in ("OD-2", "od-2", "manual payment for OD-2.")
        ),
        (make_entry("WEB-3", memo="OD-2", status="failed"), "retry"),
        *((make_entry("WEB-3", memo=memo), "retry") for memo in ("OD-20", "2", "OD-3, 2 items", "!")),
        *((make_entry(key), "retry") for key in ("OD-20", "OD-12", "MOD-2", "OD")),
    ],
)
def test_key_in_another_column_is_not_absent_but_a_neighbouring_key_is(entry, expected):
    assert get_result(reconcile(entries=make_export(entry))) == expected


@pytest.mark.parametrize(("has_more", "expected"), [(True, "next_page"), (False, "retry")])
def test_json_export_that_announces_a_further_page(has_more, expected):
    assert (
        get_result(reconcile(entries=json.dumps({"data": make_export(), "has_more": has_more}), receipts_count=3))
        == expected
    )


def test_request_with_a_result_id_is_not_cleared():
    assert reconcile_rows(make_lost_reply(result_id="T-77")) == "has_result_id"


@pytest.mark.parametrize(
    ("options", "expected", "option"),
    [
        ({"receipts_count": None}, "no_count", "--receipts-count"),
        ({"receipts_count": 2}, "count_mismatch", "--receipts-count"),
        ({"receipts_count": "1,003"}, "count_mismatch", "--receipts-count"),
        ({"receipts_delay": None}, "no_delay", "--receipts-delay"),
        ({"receipts_delay": "2h"}, "ends_early", "--receipts-until"),
    ],
)
def test_refusal_names_the_option_that_settles_it(options, expected, option):
    document = reconcile(**options)
    assert get_result(document) == expected
    assert option in document["requests"]["OD-2"]["next_step"]


def test_repeated_page_does_not_make_up_for_a_missing_one():
    entries = [entry | {"id": f"T{number}"} for number, entry in enumerate(make_export())]
    assert get_result(reconcile(entries=[*entries, entries[0]], receipts_count=4)) == "count_mismatch"
    assert get_result(reconcile(entries=[*entries, entries[0]], receipts_count=3)) == "retry"


def test_incomplete_export_overrides_absence_from_a_complete_one():
    other = save_file(json.dumps({"data": make_export(), "total": 9}), "other.json")
    entries = json.dumps({"data": make_export(), "total": 3})
    assert get_result(reconcile(entries=entries, receipts=["gateway.csv", other])) == "next_page"


def test_database_needs_no_count():
    with closing(sqlite3.connect("gateway.db")) as connection:
        make_frame(*make_export()).to_sql("payments", connection, index=False)
    assert get_result(reconcile(receipts=["gateway.db"], receipts_count=None)) == "retry"


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        *(({"status": status}, "retry") for status in ("pending", "Processing", "입금대기", "WAITING_FOR_DEPOSIT")),
        ({"status": "배송대기"}, "no_delay"),
        ({"status": "pending", "type": "payout"}, "no_delay"),
    ],
)
def test_unfinished_entry_replaces_the_delay(cells, expected):
    entries = make_export(make_entry("WEB-3", **{"type": "sale"} | cells), type="sale")
    assert get_result(reconcile(entries=entries, receipts_delay=None)) == expected


@pytest.mark.parametrize(
    ("clock", "cells", "expected", "options"),
    [
        ("06:50:00", {}, "backlog", {"receipts_delay": "30m"}),
        ("05:00:00", {}, "other_event", {"receipts_lookback": "2h"}),
        ("06:10:00", {"first_sent_at": make_time("06:30:00")}, "other_event", {"receipts_lookback": "2h"}),
    ],
)
def test_one_entry_that_contradicts_the_delay_or_the_lookback(clock, cells, expected, options):
    rows = [make_control(), make_lost_reply(), make_lost_reply("OD-3", "06:30:10", **cells)]
    entries = make_export(make_entry("OD-3", clock))
    document = reconcile(rows, entries)
    assert get_result(document) == expected
    assert all(
        text in document["requests"]["OD-2"]["next_step"] for text in ("OD-3", next(iter(options)).replace("_", "-"))
    )
    assert get_result(reconcile(rows, entries, **options)) == "retry"


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        *(({"key": key}, "keyless_entry") for key in ("", "NULL", "-")),
        ({"amount": ""}, "keyless_entry"),
        ({"created_at": ""}, "keyless_entry"),
        ({"status": "pending"}, "keyless_entry"),
        *((cells, "retry") for cells in ({"amount": 7}, {"clock": "03:00:00"}, {"clock": "08:00:00"})),
        ({"type": "fee", "status": "booked"}, "retry"),
    ],
)
def test_entry_without_a_key_blocks_the_requests_that_it_could_fit(cells, expected):
    entries = make_export(make_entry(**{"key": "", "amount": 500, "type": "sale"} | cells), type="sale")
    assert get_result(reconcile([make_control(), make_lost_reply(amount=500)], entries)) == expected


@pytest.mark.parametrize(
    ("key", "entry", "expected"),
    [
        *(
            ("OD-1003", make_entry(text), "resembling_entry")
            for text in ("주문OD-1003", "OD-100301", "OD-100", "D-1003")
        ),
        ("INV-1003", make_entry("REFINV1003"), "resembling_entry"),
        ("OD-1003", make_entry("OD-1", "06:00:08", memo="withod1003too"), "resembling_entry"),
        ("20260901-1003", make_entry("WEB-3", tid="9920260901100377"), "resembling_entry"),
        ("OD-1003", make_entry("OD-10031"), "retry"),
        ("OD-1003", make_entry("WEB-3", parent="OD-10031"), "retry"),
        ("OD-1003", make_entry("OD-1004"), "retry"),
    ],
)
def test_key_inside_a_longer_text_or_cut_short(key, entry, expected):
    rows = [make_control(), make_lost_reply(key), make_lost_reply("OD-10031")]
    assert get_result(reconcile(rows, make_export(entry, make_entry("WEB-123456789012345"))), key) == expected


def test_key_in_the_status_or_under_a_repeated_header_is_not_absent():
    assert get_result(reconcile(entries=make_export(make_entry("WEB-3", status="paid for OD-2")))) == "resembling_entry"
    content = to_csv(*make_export(make_entry("WEB-3", memo="OD-2", other=""))).replace("other", "memo")
    assert get_result(reconcile(entries=content, receipts_count=4)) == "resembling_entry"


def test_due_request_that_the_export_does_not_reach_is_listed():
    rows = [make_control(), make_lost_reply(error="429"), make_lost_reply("OD-3", "08:45:00", error="429")]
    assert reconcile(rows)["receipts"]["not_checked"] == ["OD-3"]
