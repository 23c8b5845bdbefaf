"""What presence in a target's export proves, and the findings."""

import csv

import pytest
from ledgers import AS_OF, CASES, make_time, make_unsent_row, save_file, to_csv
from receipts import get_receipt_rules, get_result, make_control, make_entry, make_export, make_lost_reply, reconcile

RECEIPT_RULES = {"duplicate-receipt", "contradicted-outcome", "missing-receipt", "amount-mismatch"}


def test_labelled_cases(cli):
    ledger, gateway = CASES / "receipts" / "ledger.csv", CASES / "receipts" / "gateway.csv"
    options = ("--receipts", gateway, "--receipts-applied", "결제완료", "--receipts-until", make_time("08:30:00"))
    document = cli("check", ledger, *options, "--receipts-count", 10, *AS_OF, "--format", "json").json
    expected = list(csv.DictReader(ledger.read_text(encoding="utf-8-sig").splitlines()))
    assert [row["verdict"] for row in document["rows"]] == [row["expect_verdict"] for row in expected]
    findings = {
        (finding["row"], finding["rule"]) for finding in document["findings"] if finding["rule"] in RECEIPT_RULES
    }
    assert findings == {(number, row["expect_rules"]) for number, row in enumerate(expected, 2) if row["expect_rules"]}
    block = document["receipts"]
    assert block["columns"] == {
        "key": "주문번호",
        "status": "거래상태",
        "time": "거래일시",
        "amount": "거래금액",
        "id": "승인번호",
    }
    assert block["window"] == {"from": "2026-09-01T00:01:58+09:00", "until": "2026-09-01T08:28:00+09:00"}
    assert [block[name] for name in ("matched", "absent", "unresolved", "unmatched", "failed")] == [5, 2, 2, 2, 1]
    assert block["duplicates"] == [{"request_key": "OD-1005", "count": 2, "excess_amount": 30000}]


@pytest.mark.parametrize(
    ("entry", "options", "expected"),
    [
        (make_entry(), {}, "done"),
        (make_entry(status=" PAID "), {}, "done"),
        (make_entry(), {"receipts_until": None}, "done"),
        (make_entry(), {"receipts_applied": []}, "unnamed_status"),
        (make_entry(status="pending"), {}, "unnamed_status"),
        (make_entry(status="pending"), {"receipts_applied": ["*"]}, "unnamed_status"),
        (make_entry(status="booked"), {"receipts_applied": ["booked", "paid"]}, "done"),
        (make_entry(status="booked"), {"receipts_applied": ["*"]}, "done"),
        (make_entry(status="failed"), {"receipts_unresolved": ["failed"]}, "unnamed_status"),
        (make_entry(clock="06:50:00"), {}, "early_entry"),
        (make_entry(clock="06:50:20"), {}, "done"),
        (make_entry(status="failed"), {"receipts_applied": ["*"]}, "unnamed_status"),
        (make_entry(status=""), {}, "unnamed_status"),
        *((make_entry(status=status), {}, "retry") for status in ("failed", "Declined", "실패", "결제 실패")),
        *((make_entry(status=status), {}, "unnamed_status") for status in ("refund failed", "취소실패", "not failed")),
        (make_entry(status="expired"), {"policy": {"receipts": {"failed": ["expired"]}}}, "retry"),
        (make_entry(clock="05:00:05"), {}, "early_entry"),
        (make_entry(clock="05:00:05"), {"policy": {"receipts": {"lookback_s": 9000}}}, "done"),
        *((make_entry(key), {}, "similar_key") for key in ("od-2", "OD–2", "OD-\u200b2", "OD-2-1", "OD-2_retry1")),
        *((make_entry(key), {}, "similar_key") for key in ("retry_OD-2", "OD-9, OD-2")),
        (make_entry("OD-22"), {}, "retry"),
    ],
)
def test_entry_decides_a_lost_reply(entry, options, expected):
    assert get_result(reconcile(entries=make_export(entry), **options)) == expected


@pytest.mark.parametrize(
    ("amount", "expected"), [("12,000", "done"), ("₩12,000", "done"), ("-12000", "done"), ("1,200", "other_amount")]
)
def test_amounts_are_compared(amount, expected):
    document = reconcile([make_control(), make_lost_reply(amount=12000)], make_export(make_entry(amount=amount)))
    assert get_result(document) == expected
    assert get_receipt_rules(document) == ["amount-mismatch"] * (expected != "done")


@pytest.mark.parametrize("row", [make_lost_reply(applied="no"), make_unsent_row(run_id="R-2", request_key="OD-2")])
def test_presence_outranks_not_applied_and_not_sent(row):
    document = reconcile([make_control(), row], make_export(make_entry()))
    assert (get_result(document), get_receipt_rules(document)) == ("done", ["contradicted-outcome"])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"applied": "no"}, "unnamed_status"),
        ({"error": "429"}, "unnamed_status"),
        ({"applied": "no", "checked_at": make_time("07:05:00")}, "unnamed_status"),
        ({"applied": "no", "checked_at": make_time("07:15:00")}, "unnamed_status"),
        ({"applied": "no", "checked_at": make_time("08:35:00")}, "retry"),
        ({"applied": "yes"}, "done"),
        ({"state": "closed"}, "closed"),
    ],
)
def test_unresolved_entry_holds_until_a_verification_after_the_export(cells, expected):
    entries = make_export(make_entry(clock="07:10:00", status="pending"))
    assert get_result(reconcile([make_control(), make_lost_reply(**cells)], entries)) == expected


@pytest.mark.parametrize(("options", "expected"), [({}, "retry"), ({"receipts_applied": []}, "unnamed_status")])
def test_verification_settles_an_entry_without_a_time_once_the_applied_status_is_named(options, expected):
    rows = [make_control(), make_lost_reply(applied="no", checked_at=make_time("08:35:00"))]
    assert get_result(reconcile(rows, make_export(make_entry(status="pending", created_at="")), **options)) == expected


def test_unresolved_entry_overrides_safe_to_repeat():
    document = reconcile(entries=make_export(make_entry(status="pending")), policy={"safe_to_repeat": True})
    assert get_result(document) == "unnamed_status"


def test_missing_control_is_reconcile_until_it_is_verified():
    rows = [make_control(), make_control("OD-3", "06:30:10")]
    document = reconcile(rows)
    assert (get_result(document, "OD-3"), get_receipt_rules(document)) == ("missing", ["missing-receipt"])
    rows[1]["checked_at"] = make_time("08:50:00")
    assert get_result(reconcile(rows), "OD-3") == "done"


@pytest.mark.parametrize("row", [make_control("OD-3", "08:25:10"), make_control("OD-3", "06:30:10", workflow="mail")])
def test_request_outside_the_window_or_workflow_is_not_missing(row):
    document = reconcile([make_control(), row])
    assert (get_result(document, "OD-3"), get_receipt_rules(document)) == ("done", [])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([{"id": "T1"}, {"id": "T2"}, {"id": "T3"}], [{"request_key": "OD-2", "count": 3, "excess_amount": 1000}]),
        ([{}, {}], [{"request_key": "OD-2", "count": 2, "excess_amount": 500}]),
        ([{"id": "3.1E+17"}, {"id": "3.1E+17"}], [{"request_key": "OD-2", "count": 2, "excess_amount": 500}]),
        ([{"id": "T1"}, {"id": "T1"}], []),
        ([{}, {"status": "failed"}], []),
        ([{}, {"amount": -500}], []),
    ],
)
def test_duplicates(cells, expected):
    document = reconcile(entries=make_export(*(make_entry(**{"amount": 500} | one) for one in cells)))
    assert document["receipts"]["duplicates"] == expected
    assert get_receipt_rules(document) == ["duplicate-receipt"] * len(expected)


def test_closing_a_request_does_not_hide_its_duplicate():
    document = reconcile([make_control(), make_lost_reply(state="closed")], make_export(make_entry(), make_entry()))
    assert get_receipt_rules(document) == ["duplicate-receipt"]


@pytest.mark.parametrize(("clock", "expected"), [("07:00:05", []), ("07:00:35", ["duplicate-receipt"])])
def test_overlapping_exports_list_an_entry_once(clock, expected):
    other = save_file(to_csv(*make_export(make_entry(clock=clock))), "other.csv")
    document = reconcile(entries=make_export(make_entry()), receipts=["gateway.csv", other])
    assert get_receipt_rules(document) == expected


def test_each_workflow_has_its_own_statuses():
    rows = [
        make_control(workflow="charge"),
        make_lost_reply("OD-3", workflow="refund"),
        make_lost_reply("OD-4", workflow="refund"),
    ]
    entries = make_export(make_entry("OD-3"), make_entry("OD-4"), make_entry("OD-4", status="refunded"))
    policy = {"workflow": {"refund": {"receipts": {"applied": ["refunded"], "unrelated": ["paid"]}}}}
    document = reconcile(rows, entries, policy=policy)
    assert [get_result(document, key) for key in ("OD-1", "OD-3", "OD-4")] == ["done", "retry", "done"]
    assert (document["receipts"]["matched"], get_receipt_rules(document)) == (2, [])
