"""Recording in the review app, checked against the ledger file."""

from pathlib import Path

import pytest
from browser import get_visible_keys
from ledgers import make_request, make_time, save_file, to_csv
from playwright.sync_api import expect
from review_app import (
    apply_preview,
    audit_verdicts,
    click_button,
    make_unknown,
    read_column,
    record_key,
    save_workbook,
    submit_operation,
    wait_until_changed,
)


@pytest.mark.parametrize(
    ("operation", "fields", "header", "expected"),
    [
        ("yes", {"result_id": "TX-9"}, "result_id", "TX-9"),
        ("partial", {}, "applied", "partial"),
        ("close", {}, "state", "closed"),
        ("owner", {"owner": "=Billing"}, "owner", "=Billing"),
        ("note", {"note": "<b>called</b>"}, "note", "<b>called</b>"),
    ],
)
def test_a_change_that_allows_no_send_is_written_at_once(open_app, operation, fields, header, expected):
    page = open_app(make_unknown(1), make_unknown(2))
    record_key(page, "K-1", operation, **fields)
    expect(page.locator(".change table")).to_contain_text(expected)
    first, second = read_column(header)
    assert first == expected != second


def test_not_applied_needs_an_acknowledgement_and_can_be_undone(open_app):
    page = open_app(make_unknown(1))
    record_key(page, "K-1", "no", checked_at=make_time("08:30:00"))
    expect(page.locator(".transition")).to_contain_text("Needs a check → Waiting to resend")
    page.get_by_role("checkbox").press("Enter")  # the default button goes back
    expect(page.locator("[name=checked_at]")).to_have_value(make_time("08:30:00"))
    click_button(page, "Record")
    page.locator("form.stack").evaluate("(form) => (form.noValidate = true)")
    apply_preview(page, is_acknowledged=False)
    assert read_column("applied") == ["unknown"]
    apply_preview(page)
    expect(page.get_by_role("heading", level=1)).to_contain_text("may run now")
    assert (read_column("applied"), audit_verdicts()) == (["no"], {"K-1": "retry"})
    page.get_by_role("link", name="Changes").click()
    click_button(page, "Undo")
    expect(page.get_by_role("heading", level=1)).not_to_contain_text("may run now")
    wait_until_changed(page)
    assert (read_column("applied"), audit_verdicts()) == (["unknown"], {"K-1": "reconcile"})


def test_unknown_blocks_a_due_request(open_app):
    page = open_app(make_request(1))
    record_key(page, "K-1", "unknown")
    wait_until_changed(page)
    assert read_column("applied") == ["unknown"]


def test_an_incident_is_resumed_as_one_selection(open_app):
    page = open_app(*(make_request(n, error="403") for n in range(40)), make_request("other", error="400"))
    expect(get_visible_keys(page)).to_have_count(6)
    click_button(page, "Record for all 40…")
    submit_operation(page, "resume")
    expect(page.get_by_role("alert")).to_have_text("Fill in “Approval”.")
    submit_operation(page, "resume", approval="CHG-101")
    apply_preview(page)
    wait_until_changed(page)
    assert read_column("approval").count("CHG-101") == 40
    assert list(audit_verdicts().values()).count("first_run") == 40


def test_checkboxes_and_filters_select_requests(open_app):
    page = open_app(*(make_unknown(n, owner="AB"[n % 2]) for n in range(8)))
    page.get_by_label("Select all 8").check()
    expect(page.get_by_text("Selected: 8")).to_be_visible()
    click_button(page, "Clear selection")
    for key in ("K-0", "K-1"):
        page.get_by_label(f"Select {key}").check()
    click_button(page, "Record for the selection…")
    submit_operation(page, "yes")
    page.get_by_role("link", name="B 3").click()
    click_button(page, "Record for the 3 matches…")
    submit_operation(page, "close")
    wait_until_changed(page)
    assert list(audit_verdicts().values()) == ["done", "done", *["reconcile", "closed"] * 3]


@pytest.mark.parametrize(
    ("operation", "fields", "verdict"),
    [("succeeded", {}, "done"), ("failed", {"error": "timeout"}, "reconcile"), ("crashed", {}, "reconcile")],
)
def test_a_manual_send_and_its_result(open_app, operation, fields, verdict):
    page = open_app(make_request(1))
    record_key(page, "K-1", "started")
    apply_preview(page)
    wait_until_changed(page)
    assert read_column("state")[-1] == "running"
    record_key(page, "K-1", operation, **fields)
    wait_until_changed(page)
    assert (read_column("attempts")[-1], audit_verdicts()) == (2, {"K-1": verdict})
    assert read_column("error")[-1]


def test_a_cancelled_run_is_cleared(open_app):
    page = open_app(make_request(1, applied="yes", state="retry", next_wait_s=10))
    record_key(page, "K-1", "fix_schedule")
    expect(page.get_by_role("heading", level=1)).to_contain_text("All clear")
    assert read_column("next_wait_s") == [None]


@pytest.mark.parametrize("moment", ["selected", "opened", "incident", "form"])
def test_a_change_is_rejected_if_an_attempt_has_followed(open_app, moment):
    rows = [make_unknown(n) for n in range(4)]
    page = open_app(*rows)
    if moment == "form":
        click_button(page, "Record… K-0")
        page.locator("[name=versions]").wait_for(state="attached")
    else:
        page.locator(".request input" if moment == "selected" else ".request summary").first.click()
    save_workbook(*rows, make_unknown(0, attempts=2, result_at=make_time("08:40:00")))
    if moment != "form":
        expect(page.locator(".scope")).to_contain_text("5 rows")
        expect(page.locator(".request", has_text="K-0")).to_contain_text("attempt 2")
        names = {"selected": "Record for the selection…", "opened": "Record… K-0", "incident": "Record for all 3…"}
        click_button(page, names[moment])
    if moment != "incident":
        submit_operation(page, "no")
    expect(page.get_by_role("alert")).to_contain_text("changed since")
    assert read_column("applied") == ["unknown"] * 5


def test_a_ledger_that_is_open_in_excel_is_not_written(open_app):
    page = open_app(make_unknown(1))
    Path("~$ledger.xlsx").write_bytes(b"\x05owner")
    record_key(page, "K-1", "yes", note="kept")
    expect(page.get_by_role("alert")).to_contain_text("open")
    assert audit_verdicts() == {"K-1": "reconcile"}
    Path("~$ledger.xlsx").unlink()
    click_button(page, "Record")
    wait_until_changed(page)
    assert read_column("note") == ["kept"]


@pytest.mark.parametrize("in_place", [False, True])
def test_a_csv_is_edited_only_on_request(serve, open_url, in_place):
    page = open_url(serve(save_file(to_csv(make_unknown(1)))).url)
    click_button(page, "Record… K-1")
    page.get_by_label("Also edit the CSV file itself").set_checked(in_place)
    submit_operation(page, "yes")
    wait_until_changed(page)
    assert (",yes," in Path("ledger.csv").read_text(), audit_verdicts("ledger.csv")) == (in_place, {"K-1": "done"})


def test_a_broken_line_is_skipped(serve, open_url):
    page = open_url(serve(save_file(to_csv(make_request(1)) + "R-2,K-")).url)
    assert audit_verdicts("ledger.csv")["K-1"] == "invalid"
    click_button(page, "Skip line 3")
    apply_preview(page)
    wait_until_changed(page)
    assert audit_verdicts("ledger.csv")["K-1"] == "retry"


def test_an_invalid_request_opens_with_the_named_cell(open_app):
    page = open_app(make_request(1, attempts="one"))
    click_button(page, "Record… K-1")
    page.get_by_role("radio", name="Correct a cell").check()
    expect(page.locator("[name=column]")).to_have_value("attempts")
    expect(page.locator("[name=value]")).to_have_value("one")
    submit_operation(page, "correct", value="1")
    apply_preview(page)
    wait_until_changed(page)
    assert (read_column("attempts"), audit_verdicts()) == ([1], {"K-1": "retry"})


def test_a_new_failure_is_added_from_an_empty_search(open_app):
    page = open_app(make_request(1, amount=5))
    page.get_by_role("searchbox").fill("K-2")
    page.get_by_role("link", name="Add K-2 as a new request").click()
    page.locator("[name=error]").fill("timeout")
    page.locator("[name=amount]").fill("1200")
    page.locator("[name=key]").fill("K-1")
    click_button(page, "Add")
    expect(page.get_by_role("alert")).to_contain_text("K-1")
    page.locator("[name=key]").fill("K-2")
    click_button(page, "Add")
    wait_until_changed(page)
    assert (read_column("amount"), audit_verdicts()) == ([5, 1200], {"K-1": "retry", "K-2": "reconcile"})


@pytest.mark.parametrize(("button", "attempts"), [("Record “Applied” instead", [1]), ("I did send it again", [1, 2])])
def test_a_success_without_a_start_is_previewed_as_a_further_attempt(open_app, button, attempts):
    page = open_app(make_unknown(1))
    record_key(page, "K-1", "succeeded", result_id="TX-1")
    expect(page.get_by_role("alert")).to_contain_text("adds a further attempt")
    assert read_column("applied") == ["unknown"]
    click_button(page, button)
    wait_until_changed(page)
    assert (read_column("attempts"), read_column("result_id")[-1]) == (attempts, "TX-1")
    expect(page.locator("[data-section=twice]")).to_have_count(len(attempts) - 1)


def test_now_is_accepted_as_the_time_of_a_verification(open_app):
    page = open_app(make_unknown(1))
    record_key(page, "K-1", "no", checked_at="now")
    apply_preview(page)
    wait_until_changed(page)
    assert audit_verdicts() == {"K-1": "retry"}


def test_a_corrected_typing_error_is_retracted_with_a_reason(open_app):
    page = open_app(make_request(1, applied="yes"))
    save_workbook(make_request(1))
    expect(get_visible_keys(page)).to_have_text(["K-1"])
    click_button(page, "Record… K-1")
    submit_operation(page, "retract", retract="applied")
    expect(page.get_by_role("alert")).to_have_text("Fill in “Note”.")
    submit_operation(page, "retract", note="typed in the wrong row")
    apply_preview(page)
    wait_until_changed(page)
    assert audit_verdicts() == {"K-1": "retry"}
