"""Exports as gateways write them and as users save them."""

import json
from datetime import datetime, timedelta

import openpyxl
import pytest
from ledgers import make_frame, make_grid, make_time, save_file, to_csv
from receipts import get_result, make_control, make_entry, make_export, make_lost_reply, reconcile

from ledger_audit import LedgerError

ROWS = [make_control(), make_lost_reply(), make_lost_reply("OD-3")]
ENTRIES = make_export(make_entry("OD-3"))
TEXT = to_csv(*ENTRIES)


def get_results(entries=None, **options):
    document = reconcile(ROWS, entries, **{"receipts_count": len(ENTRIES)} | options)
    return [get_result(document, key) for key in ("OD-2", "OD-3")]


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-16"),
        to_csv(*ENTRIES, delimiter=";"),
        to_csv(*reversed(ENTRIES), delimiter="\t"),
        "거래내역\n거래상태,전체\n조회기간,2026-09-01\n\n" + TEXT + "\n합계,,\n",
        TEXT + "Total,,\n,Total,\n",
        TEXT + TEXT.splitlines()[0] + "\n",
        TEXT.replace("created_at,order_id,status", "거래일시,상점 주문번호,결제 상태").encode("cp949"),
        TEXT.replace("order_id", "our reference"),
        TEXT.replace("OD-3", '"=""OD-3"""').replace("OD-1", " OD-1 "),
        TEXT.replace("created_at", "거래일자,거래시간").replace("2026-09-01 ", "2026.09.01,"),
        TEXT.replace("created_at", "거래일자,거래시간").replace("2026-09-01 ", "20260901,").replace(":", ""),
        TEXT.replace("2026-09-01 0", "2026. 9. 1 오전 "),
        to_csv(*(entry | {"알림상태": "실패"} for entry in ENTRIES)),
        json.dumps([{"at": e["created_at"], "meta": {"order": e["order_id"]}, "status": "paid"} for e in ENTRIES]),
    ],
    ids=range(14),
)
def test_saved_forms_give_the_same_result(content):
    assert get_results(content) == ["retry", "done"]


def test_frame_records_and_workbook():
    workbook = openpyxl.Workbook()
    workbook.active.append(["Summary", 4])
    sheet = workbook.create_sheet("Payments")
    for row in make_grid(*ENTRIES):
        sheet.append(row)
    workbook.save("gateway.xlsx")
    for source in (make_frame(*ENTRIES), ENTRIES, "gateway.xlsx"):
        assert get_results(receipts=source) == ["retry", "done"]


def test_zone_suffix_of_the_time_header():
    entries = TEXT.replace("created_at", "Created (UTC)").replace("09-01 00", "08-31 15")
    for local_hour, utc_hour in (("06", "21"), ("07", "22"), ("08", "23")):
        entries = entries.replace(f"09-01 {local_hour}", f"08-31 {utc_hour}")
    assert get_results(entries) == ["retry", "done"]


@pytest.mark.parametrize("content", ["created_at,order_id,status\n", "name,city\nKim,Seoul\n"])
def test_empty_or_foreign_export_settles_nothing(content):
    assert get_results(content) == ["no_match", "no_match"]


def test_operation_column_joins_the_status_where_refunds_are_listed_too():
    entries = make_export(make_entry("OD-2", type="charge"), make_entry("OD-3", type="refund"), type="refund")
    assert get_results(entries) == ["ambiguous_status", "ambiguous_status"]
    assert get_results(entries, receipts_applied=["refund|paid"]) == ["unnamed_status", "done"]


def test_row_counter_is_not_taken_for_numeric_keys():
    entries = [{"No.": number, "job": key, "status": "paid"} for number, key in enumerate((3, 70, 80), 1)]
    document = reconcile([make_lost_reply(str(key)) for key in (1, 2, 3)], entries)
    assert [get_result(document, key) == "done" for key in "123"] == [False, False, True]


def test_composite_key():
    rows = [row | {"line": 1} for row in ROWS]
    policy = {"columns": {"request_key": ["request_key", "line"]}, "receipts": {"key": ["order_id", "item"]}}
    document = reconcile(rows, [entry | {"item": 1} for entry in ENTRIES], policy=policy)
    assert [get_result(document, key) for key in ("OD-2|1", "OD-3|1")] == ["retry", "done"]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("OD-2\nOD-1\nOD-3\n", {}, "gateway.csv: Row 1 has a request key"),
        (make_time("07:00:05,OD-2,paid\n") + TEXT, {}, "Row 1 has a request key"),
        (json.dumps({"cards": ENTRIES, "transfers": [make_entry()]}), {}, "cards, transfers"),
        ("a,b\nOD-1,OD-2\nOD-2,OD-3\n", {}, "Both “a” and “b”"),
        (TEXT, {"policy": {"receipts": {"key": "order"}}}, "no column “order” for key"),
        (TEXT, {"policy": {"receipts": {"failed": ["Paid"]}}}, "both applied and failed"),
        (TEXT, {"receipts_until": "08:30"}, "--receipts-until is “08:30”"),
        (TEXT, {"receipts_from": make_time("08:40")}, "later than --receipts-until"),
    ],
    ids=range(8),
)
def test_bad_input_names_its_cause(content, options, expected):
    with pytest.raises(LedgerError, match=expected):
        reconcile(ROWS, content, **options)


def test_each_workflow_reads_the_export_that_has_its_columns():
    rows = [*ROWS, make_lost_reply("mail-1", workflow="mail")]
    log = save_file("sent_at,message,event\n2026-09-01 07:00:09,mail-1,delivered\n", "mail.csv")
    policy = {"workflow": {"mail": {"receipts": {"key": "message", "applied": ["delivered"]}}}}
    document = reconcile(rows, ENTRIES, receipts=["gateway.csv", log], policy=policy, receipts_count=5)
    assert [get_result(document, key) for key in ("OD-2", "OD-3", "mail-1")] == ["retry", "done", "done"]


def add_columns(**cells):
    return [entry | cells for entry in ENTRIES]


@pytest.mark.parametrize(
    ("content", "time"),
    [
        (TEXT.replace("created_at", "when"), "when"),
        ([{"settled_at": "2026-09-03 00:00:01"} | e for e in ENTRIES], "created_at"),
        (
            to_csv(*add_columns(timestamp="", 정산일시="2026-09-03 00:00:01")).replace("created_at", "접수시점"),
            "접수시점",
        ),
        (
            TEXT.replace("created_at", "Date,Time,Zone")
            .replace("01 0", "01,0")
            .replace(",OD", ",KST,OD")
            .replace(",WEB", ",Asia/Seoul,WEB"),
            "Date|Time|Zone",
        ),
    ],
    ids=range(4),
)
def test_time_column_is_found_by_its_values(content, time):
    document = reconcile(ROWS, content, receipts_count=4)
    assert (get_result(document), document["receipts"]["columns"]["time"]) == ("retry", time)


@pytest.mark.parametrize(("zone", "expected"), [("UTC", ["retry", "done"]), ("XYZ", ["no_zone", "early_entry"])])
def test_zone_column(zone, expected):
    times = (datetime.fromisoformat(entry["created_at"]) - timedelta(hours=9) for entry in ENTRIES)
    entries = [
        {"created_at": "", "TimeZone": zone} | e | {"created_at": t} for e, t in zip(ENTRIES, times, strict=True)
    ]
    assert get_results(entries) == expected


@pytest.mark.parametrize(
    "content",
    [
        [entry | {"order_id": f"Example Shop - Order #{entry['order_id']}."} for entry in ENTRIES],
        json.dumps([entry | {"order_id": [entry["order_id"]]} for entry in ENTRIES]),
        json.dumps({"limit": 20, "list": {f"M{number}": entry for number, entry in enumerate(ENTRIES)}}),
        json.dumps({e["order_id"]: {"created_at": e["created_at"], "status": "paid"} for e in ENTRIES}),
        json.dumps({"data": {"edges": [{"node": entry | {"customer": {"id": 7}}} for entry in ENTRIES]}}),
    ],
    ids=range(5),
)
def test_keys_in_descriptions_lists_and_nested_records(content):
    assert get_results(content) == ["retry", "done"]


@pytest.mark.parametrize(
    ("count", "last_amount", "expected"), [(5, 1250, "done"), (4, 1250, "other_amount"), (6, 125, "other_amount")]
)
def test_amounts_in_minor_units(count, last_amount, expected):
    keys = [f"OD-{number}" for number in range(2, 2 + count)]
    entries = [make_entry(key, amount=last_amount if key == keys[-1] else 1250) for key in keys]
    document = reconcile([make_lost_reply(key, amount=12.5) for key in keys], entries)
    assert get_result(document) == expected
    assert document["receipts"]["exports"][0]["amount_scale"] == (100 if expected == "done" else 1)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("OFXHEADER:100\nDATA:OFXSGML\n\n<OFX>\n", {}, "OFX format"),
        ('<?xml version="1.0"?>\n<?OFX OFXHEADER="200"?>\n<OFX></OFX>', {}, "OFX format"),
        ("{1:F01BANK}{4:\r\n:20:X\r\n:25:1\r\n:28C:1\r\n:60F:C260831EUR9,00\r\n", {}, "MT940 format"),
        (TEXT, {"receipts": ["ledger.csv"]}, "cannot confirm itself"),
        (to_csv(*reversed(ROWS)), {}, "cannot confirm itself"),
        (TEXT, {"receipts_count": "many"}, "--receipts-count is “many”"),
        (TEXT, {"receipts_delay": "soon"}, "--receipts-delay"),
        ("{}", {}, "no entries"),
    ],
    ids=range(8),
)
def test_input_that_is_not_an_export_is_rejected(content, options, expected):
    with pytest.raises(LedgerError, match=expected):
        reconcile(ROWS, content, **options)
