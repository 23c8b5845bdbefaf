"""The receipts screen: its questions, and what Apply keeps."""

import tomllib
from pathlib import Path

import pytest
from browser import PHONE, list_layout_faults
from ledgers import make_time, to_csv
from playwright.sync_api import expect
from receipts import make_control, make_entry, make_export, make_lost_reply
from review_app import apply_preview, audit_verdicts, wait_until_changed

pytestmark = pytest.mark.slow

ROWS = [make_control(), make_lost_reply()]
ANSWERS = {"receipts_delay": "10 minutes", "receipts_until": make_time("08:30")}


def upload_export(page, content):
    page.locator("nav a[href*=receipts]").click()
    page.locator("[name=files]").set_input_files({"name": "gateway.csv", "mimeType": "text/csv", "buffer": content})


def answer_questions(page, entries, meanings, covers_all_accounts=True):
    upload_export(page, to_csv(*entries).encode())
    for status, meaning in meanings.items():
        page.locator(".question", has=page.get_by_text(status, exact=True)).locator("select").select_option(
            label=meaning
        )
    for name, text in (ANSWERS | {"receipts_count": str(len(entries))}).items():
        page.locator(f"[name={name}]").fill(text)
    page.locator("[name=all_accounts]").select_option("yes" if covers_all_accounts else "unknown")
    page.locator("form.stack .primary").click()
    page.locator("[name=revision]").wait_for(state="attached")


def test_each_combination_is_listed_once_with_its_count_and_an_example(open_app):
    page = open_app(*ROWS)
    upload_export(page, to_csv(*make_export(make_entry(type="refund", amount=500), type="charge")).encode())
    questions = page.locator(".question:has([name=status]) > span")
    expect(questions).to_have_text(
        [
            "charge · paid 3 entries For example: OD-1 · 2026-09-01 06:00:09",
            "refund · paid 1 entry For example: OD-2 · 2026-09-01 07:00:05 · 500",
        ]
    )
    page.set_viewport_size(PHONE)
    assert list_layout_faults(page) == []


@pytest.mark.parametrize(
    ("meanings", "covers_all_accounts", "is_sendable"),
    [({}, True, True), ({}, False, False), ({"failed": "Not sure"}, True, False)],
)
def test_absence_needs_every_answer(open_app, meanings, covers_all_accounts, is_sendable):
    page = open_app(*ROWS)
    answer_questions(
        page, make_export(make_entry(status="failed")), {"paid": "Applied"} | meanings, covers_all_accounts
    )
    assert page.locator("[name=acknowledged]").count() == is_sendable


def test_export_with_only_a_header_gets_a_message(open_app):
    page = open_app(*ROWS)
    upload_export(page, b"created_at,order_id,status\n")
    expect(page.locator(".notice.error")).to_contain_text("no entries")


def test_apply_keeps_the_duplicate_and_the_choices_across_a_restart(open_app, open_url, serve):
    page = open_app(*ROWS, make_lost_reply("OD-3"))
    answer_questions(page, make_export(make_entry("OD-3"), make_entry("OD-3", "07:00:08")), {"paid": "Applied"})
    apply_preview(page)
    wait_until_changed(page)
    assert tomllib.loads(Path("ledger.policy.toml").read_text(encoding="utf-8")) == {
        "timezone": "Asia/Seoul",
        "receipts": {"applied": ["paid"], "delay_s": 600},
    }
    assert audit_verdicts(timezone=None) == {"OD-1": "done", "OD-2": "retry", "OD-3": "done"}
    page = open_url(serve("ledger.xlsx", timezone=None).url)
    expect(page.get_by_text("The target applied 1 request more than once")).to_be_visible()
