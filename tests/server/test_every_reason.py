"""From every reason code, the choices that the app suggests lead to done, closed or due."""

from typing import NamedTuple

import pytest
from ledgers import drop_columns, make_row, make_second_attempt, make_time, make_unsent_row, save_file, to_csv
from playwright.sync_api import expect
from review_app import apply_preview, click_button, save_workbook, wait_until_changed

from ledger_audit.model.enums import Reason, get_slug

pytestmark = pytest.mark.slow

UNKNOWN = {"error": "timeout", "applied": "unknown"}
YES, NO, CLOSE = ("yes", {}), ("no", {}), ("close", {})
RESUME = ("resume", {"approval": "CHG-101"})
EXTEND = ("resume", {"approval": "CHG-101", "deadline": "2026-09-02"})
DONE, CLOSED, DUE = "Done", "Closed", "due now"


class Case(NamedTuple):
    rows: list
    steps: list  # of (operation, fields)
    expected: str
    key: str = "K-1"
    earlier_rows: tuple = ()  # the ledger when the app first opens it
    policy: dict | None = None
    receipts: str = ""  # the entries of an export that is complete until 08:30


def correct_cell(value):
    return "correct", {"value": value}


def make_entry(key="K-1", status="paid", clock="08:00:02"):
    return f"{key},{status},{make_time(clock)}\n"


CONTROL = make_row(run_id="R-9", request_key="K-9", applied="yes")
CASES = {
    "closed": Case([make_row(state="closed")], [], CLOSED),
    "bad_evidence": Case([make_row(attempts=-1)], [correct_cell("1")], DUE),
    "key_conflict": Case([make_row(amount=10), make_second_attempt(amount=20)], [CLOSE], CLOSED),
    "missing_receipt": Case(
        [make_row(error="OK", applied="yes"), CONTROL],
        [("no", {"note": "the gateway has no such payment"}), CLOSE],
        CLOSED,
        receipts=make_entry("WEB-1", clock="00:01:05") + make_entry("K-9") + make_entry("WEB-2", clock="08:20:05"),
    ),
    "applied": Case([make_row(applied="yes")], [], DONE),
    "receipt_found": Case([make_row(**UNKNOWN)], [], DONE, receipts=make_entry()),
    "done_earlier": Case([make_row()], [YES], DONE, earlier_rows=[make_row(applied="yes")]),
    "partial": Case([make_row(applied="partial")], [NO], DUE),
    "running": Case([make_unsent_row(state="running", first_sent_at=make_time("08:00:00"))], [("succeeded", {})], DONE),
    "reversed": Case(
        [make_row(**UNKNOWN)], [NO], DUE, receipts=make_entry() + make_entry(status="refunded", clock="08:10:00")
    ),
    "unresolved_receipt": Case([make_row()], [YES], DONE, receipts=make_entry(status="pending")),
    "key_expired": Case(
        [make_row(**UNKNOWN, first_sent_at=make_time("08:00:00"))],
        [NO],
        DUE,
        policy={"safe_to_repeat": True, "key_ttl_s": 60},
    ),
    "in_flight": Case([make_unsent_row(first_sent_at=make_time("08:00:00"))], [NO], DUE),
    "success_not_seen": Case([make_row(error="OK")], [CLOSE], CLOSED),
    "stale_look": Case([make_row(error="timeout", checked_at=make_time("07:00:00"))], [NO], DUE),
    "unseen_attempts": Case([make_row(attempts=2, error="429", applied="")], [NO], DUE),
    "unproven_failure": Case([make_row(error="429", applied="")], [NO], DUE, policy={"inner_attempts": 3}),
    "unconfirmed": Case([make_row(**UNKNOWN)], [NO], DUE),
    "unconfirmed_earlier": Case([make_row(error="429", applied="")], [NO], DUE, earlier_rows=[make_row(**UNKNOWN)]),
    "permanent_error": Case([make_row(error="403")], [RESUME], DUE),
    "taken_over": Case([make_row(manual="yes")], [RESUME], DUE),
    "past_deadline": Case([make_row(deadline=make_time("07:00:00"))], [EXTEND], DUE),
    "at_limit": Case([make_row(attempts=3)], [RESUME], DUE),
    "receipt": Case([make_row(result_id="TX-1")], [YES], DONE),
    "marked_done": Case([make_row(state="done")], [NO], DUE),
    "unreadable_state": Case([make_row(state="zzz")], [correct_cell(""), NO], DUE),
    "held": Case([make_row(state="manual_stop")], [RESUME], DUE),
    "forbidden_by_note": Case([make_row(note="do not retry")], [YES], DONE),
    "stopped_earlier": Case([make_row()], [RESUME], DUE, earlier_rows=[make_row(state="closed")]),
    "unapproved_restart": Case([make_row(error="403"), make_unsent_row(run_id="R-2")], [RESUME], DUE),
    "unknown_cause": Case([make_row(error="E17")], [correct_cell("transient")], DUE),
    "no_base_wait": Case([make_row(base_wait_s="")], [correct_cell("10")], DUE),
    "wait_too_long": Case([make_row(base_wait_s=10**8)], [correct_cell("10")], DUE),
    "no_time_left": Case([make_row(deadline=make_time("08:00:05"))], [EXTEND], DUE),
    "truncated_row": Case([make_row()], [("Skip line 3", None)], DUE),
    "ambiguous_header": Case(
        [drop_columns(row, "request_key") | {"ref": "K-1"} for row in (make_row(), CONTROL)], [CLOSE], CLOSED, key="R-1"
    ),
    "unread_identity": Case([make_row(), make_row(run_id="", request_key="", applied="yes")], [CLOSE], CLOSED),
    "damaged_key": Case([make_row(request_key="1.23457E+17")], [CLOSE], CLOSED, key="1.23457E+17"),
    "similar_key": Case([make_row(), make_row(run_id="R-2", request_key="k-1", applied="yes")], [CLOSE], CLOSED),
    "swapped_ids": Case([make_row(), make_row(run_id="K-1", request_key="R-1", applied="yes")], [CLOSE], CLOSED),
    "other_journal": Case([make_row()], [CLOSE], CLOSED),
    "not_sent": Case([make_unsent_row()], [], DUE),
    "not_applied": Case([make_row()], [], DUE),
    "safe_to_repeat": Case([make_row(**UNKNOWN)], [], DUE, policy={"safe_to_repeat": True}),
    "unread_note": Case([make_row(error="429", applied="", note="asked Billing")], [("note_read", {})], DUE),
    "vanished": Case([CONTROL], [NO, ("add_again", {})], DUE, earlier_rows=[make_row(**UNKNOWN), CONTROL]),
}


def test_every_reason_code_has_a_case():
    assert CASES.keys() == set(map(get_slug, Reason))


def open_case(reason, serve, open_url, cli):
    case, options = CASES[reason], {}
    if case.policy:
        options["policy"] = [case.policy]
    if case.receipts:
        options |= {
            "receipts": [save_file("order_id,status,time\n" + case.receipts, "gateway.csv")],
            "receipts_applied": ["paid"],
            "receipts_reversed": ["refunded"],
            "receipts_until": make_time("08:30:00"),
            "receipts_delay": "1m",
            "receipts_count": case.receipts.count("\n"),
        }
    if reason == "other_journal":
        cli("record", save_file(to_csv(make_row(**UNKNOWN)), "august.csv"), "K-1", "--applied", "yes")
    if reason == "truncated_row":
        return open_url(serve(save_file(to_csv(*case.rows) + "R-2,K-")).url)
    page = open_url(serve(save_workbook(*case.earlier_rows or case.rows), **options).url)
    if case.earlier_rows:
        save_workbook(*case.rows)
    return page


@pytest.mark.parametrize("reason", CASES)
def test_the_suggested_choices_resolve_the_request(serve, open_url, cli, reason):
    case, page = CASES[reason], open_case(reason, serve, open_url, cli)
    page.goto(f"{page.url}?q={case.key[:3]}")
    request = page.locator(".request", has=page.locator(f'.key:text-is("{case.key}")'))
    expect(request.locator(".verdict")).to_contain_text(f"· {reason}")
    for operation, fields in case.steps:
        if fields is None:
            click_button(page, operation)
        else:
            click_button(page, f"Record… {case.key}")
            page.locator(f"form.stack > fieldset [name=operation][value={operation}]").check()
            for name, text in fields.items():
                page.locator(f"[name={name}]:visible").fill(text)
            with page.expect_navigation():
                click_button(page, "Record")
        expect(page.locator(".notice.error:visible")).to_have_count(0)
        page.locator(".change, [name=revision]").wait_for(state="attached")
        if page.locator("[name=revision]").count():
            apply_preview(page)
        wait_until_changed(page)
    expect(request.locator("summary")).to_contain_text(case.expected)
