"""Operations, directions and reversals in an export."""

import pytest
from ledgers import drop_columns, make_time
from receipts import get_receipt_rules, get_result, make_control, make_entry, make_export, make_lost_reply, reconcile

REVERSED = {"receipts_reversed": ["망취소"]}
REVERSAL_CELLS = {"amount_refunded": 500, "refunded": "true", "취소일시": make_time("07:01:00")}
CHARGE, SECOND_CHARGE = make_entry(amount=500), make_entry(clock="07:00:08", amount=500)


def make_reversal(amount=500, clock="07:00:40", status="망취소"):
    return make_entry(clock=clock, status=status, amount=amount)


def list_duplicates(document):
    return [(duplicate["count"], duplicate["excess_amount"]) for duplicate in document["receipts"]["duplicates"]]


def test_authorization_and_capture_are_not_a_duplicate():
    entries = make_export(make_entry(kind="authorization"), make_entry(kind="capture"), kind="capture")
    document = reconcile(entries=entries)
    assert (get_result(document), list_duplicates(document)) == ("ambiguous_status", [])
    assert '"capture|paid", "authorization|paid"' in document["requests"]["OD-2"]["next_step"]
    document = reconcile(entries=entries, receipts_applied=["capture|paid"])
    assert (get_result(document), list_duplicates(document)) == ("done", [])


@pytest.mark.parametrize("options", [{}, {"receipts_status": ["status"]}])
def test_bare_status_selects_its_only_operation(options):
    entries = make_export(make_entry(type="charge"), make_entry("WEB-3", type="payout", status="sent"), type="charge")
    document = reconcile(entries=entries, **options)
    assert (get_result(document), document["receipts"]["columns"]["status"]) == ("done", "type|status")


@pytest.mark.parametrize(("operation", "expected"), [("sale", "retry"), ("refund", "unnamed_status")])
def test_failure_of_another_operation_proves_nothing(operation, expected):
    assert (
        get_result(reconcile(entries=make_export(make_entry(type=operation, status="failed"), type="sale"))) == expected
    )


@pytest.mark.parametrize(
    ("outgoing", "incoming"),
    [
        ({"amount": -500}, {"amount": 500}),
        ({"출금액": 500, "입금액": 0}, {"출금액": 0, "입금액": 500}),
        ({"Debit": -500, "Credit": ""}, {"Debit": "", "Credit": 500}),
        ({"Debit/Credit": "DR"}, {"Debit/Credit": "CR"}),
        ({"거래구분": "출금"}, {"거래구분": "입금"}),
    ],
)
def test_wildcard_covers_the_direction_of_the_controls(outgoing, incoming):
    entries = make_export(make_entry(**incoming), make_entry("OD-3", **outgoing), **outgoing)
    entries, rows = [drop_columns(entry, "status") for entry in entries], [make_lost_reply(), make_lost_reply("OD-3")]
    document = reconcile([make_control(), *rows], entries, receipts_applied=["*"])
    assert [get_result(document, key) for key in ("OD-2", "OD-3")] == ["unnamed_status", "done"]
    document = reconcile(rows, entries, receipts_applied=["*"])
    assert [get_result(document, key) for key in ("OD-2", "OD-3")] == ["ambiguous_status"] * 2
    answer = document["receipts"]["exports"][0]["statuses"][0]["status"]
    assert get_result(reconcile(rows, entries, receipts_applied=[answer]), "OD-3") == "done"


@pytest.mark.parametrize(
    ("entries", "options", "expected", "duplicates"),
    [
        ([CHARGE, make_reversal()], {}, "possible_reversal", []),
        ([CHARGE, make_reversal(-500, status="adjusted")], {}, "possible_reversal", []),
        ([CHARGE, make_reversal(-500, status="paid")], {}, "possible_reversal", []),
        ([CHARGE, make_reversal()], REVERSED, "reversed", []),
        ([CHARGE, make_reversal("")], REVERSED, "reversed", []),
        ([CHARGE, make_reversal(200), make_reversal(300, "07:10:00")], REVERSED, "reversed", []),
        ([make_reversal()], REVERSED, "reversed", []),
        ([CHARGE, make_reversal()], {"receipts_unrelated": ["망취소"]}, "done", []),
        ([CHARGE, make_reversal(status="취소실패")], {}, "done", []),
        ([CHARGE, make_reversal(clock="06:00:00")], REVERSED, "done", []),
        ([CHARGE, SECOND_CHARGE, make_reversal()], REVERSED, "done", []),
        ([CHARGE, SECOND_CHARGE, make_reversal(200)], REVERSED, "done", [(2, 300)]),
        ([CHARGE, SECOND_CHARGE, SECOND_CHARGE, make_reversal()], REVERSED, "done", [(2, 500)]),
        ([CHARGE, SECOND_CHARGE | {"amount_refunded": 500}], {}, "done", []),
        *(([CHARGE | {header: value}], {}, "unnamed_status", []) for header, value in REVERSAL_CELLS.items()),
        ([CHARGE | {"취소여부": "N", "취소금액": "0", "refunded": "false"}], {}, "done", []),
        ([CHARGE, make_reversal(status="paid") | {"취소여부": "Y"}], {}, "possible_reversal", []),
        ([CHARGE, make_reversal() | {"취소금액": 500}], REVERSED, "reversed", []),
        ([CHARGE, make_reversal() | {"order_id": "OD-2-C"}], {}, "possible_reversal", []),
        ([CHARGE, make_reversal(status="paid") | {"order_id": "Refund of OD-2"}], {}, "possible_reversal", []),
        ([CHARGE, make_reversal() | {"amount_refunded": 500}], REVERSED, "done", []),
    ],
)
def test_reversals_are_netted(entries, options, expected, duplicates):
    document = reconcile(entries=make_export(*entries, amount=1), **options)
    assert (get_result(document), list_duplicates(document)) == (expected, duplicates)


@pytest.mark.parametrize(
    ("status", "expected"), [("paid", "reversed"), ("pending", "possible_reversal"), ("failed", "done")]
)
def test_operation_names_its_completed_entries_as_reversals(status, expected):
    entries = make_export(CHARGE | {"type": "sale"}, make_reversal(status=status) | {"type": "망취소"}, type="sale")
    assert get_result(reconcile(entries=entries, receipts_applied=["sale|paid"], **REVERSED)) == expected


def test_duplicate_with_an_unnamed_reversal_is_not_to_be_reversed_yet():
    document = reconcile(entries=make_export(CHARGE, SECOND_CHARGE, make_reversal()))
    messages = [finding["message"] for finding in document["findings"] if finding["rule"] == "duplicate-receipt"]
    assert messages == ["The target applied this key 2 times. A later entry may already reverse the excess."]
    assert any("--receipts-reversed" in line for line in document["receipts"]["next_step"])


def test_partial_reversal_is_shown_with_its_amount():
    document = reconcile(entries=make_export(CHARGE, make_reversal(200)), **REVERSED)
    assert get_result(document) == "done"
    assert document["receipts"]["partial_reversals"] == [{"request_key": "OD-2", "reversed_amount": 200}]


@pytest.mark.parametrize(
    ("cells", "verdict", "reason"),
    [
        ({}, "reconcile", "reversed"),
        ({"applied": "no"}, "reconcile", "reversed"),
        ({"applied": "no", "checked_at": make_time("08:40:00")}, "retry", "not_applied"),
        ({"applied": "yes"}, "done", "applied"),
        ({"state": "closed"}, "closed", "closed"),
    ],
)
def test_reversed_request_waits_for_a_person(cells, verdict, reason):
    document = reconcile([make_control(), make_lost_reply(**cells)], make_export(CHARGE, make_reversal()), **REVERSED)
    row = document["requests"]["OD-2"]
    assert (row["verdict"], row["reason_code"], get_receipt_rules(document)) == (verdict, reason, [])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        *(
            ({"memo": memo}, "not_final")
            for memo in ("already paid", "DUPLICATED_ORDER_ID", "이미 처리된 결제", "기승인 거래")
        ),
        *(
            ({"memo": memo}, "not_final")
            for memo in ("requeued", "soft bounce", "timeout", "order has been paid", "시간 초과")
        ),
        ({"severity": "temporary"}, "not_final"),
        ({"will_retry": "true"}, "not_final"),
        *(
            (cells, "retry")
            for cells in ({"will_retry": "false"}, {"severity": "permanent"}, {"memo": "정기결제 일시불"})
        ),
    ],
)
def test_failed_entry_that_is_not_final(cells, expected):
    assert get_result(reconcile(entries=make_export(make_entry(status="failed", **cells)))) == expected
