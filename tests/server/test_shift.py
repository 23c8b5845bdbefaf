"""A whole shift from set-up to the handover, and the reports."""

import re
from collections import Counter
from pathlib import Path

import pytest
from browser import DESKTOP, PHONE, list_layout_faults, read_clipboard
from ledgers import SAMPLES, make_request, make_time
from openpyxl import load_workbook
from playwright.sync_api import expect
from review_app import (
    apply_preview,
    audit_verdicts,
    click_button,
    read_column,
    save_workbook,
    submit_operation,
    wait_until_changed,
)

from ledger_audit.i18n.translator import Translator


def select_answer(page, subject, label):
    page.locator(".question", has=page.get_by_text(subject, exact=True)).get_by_role("combobox").select_option(
        label=label
    )


def upload_export(page, path):
    page.locator("nav a[href$=receipts]").click()
    page.locator("[type=file]").set_input_files(path)


@pytest.mark.parametrize(
    ("lang", "viewport", "color_scheme"),
    [("ko", PHONE, "light"), ("ko", DESKTOP, "dark"), ("en", PHONE, "light"), ("en", DESKTOP, "dark")],
)
def test_a_shift_from_an_unfamiliar_ledger_to_the_handover(serve, open_url, lang, viewport, color_scheme):
    translate, suffix = Translator(lang), "-ko" * (lang == "ko")
    headers, *rows = (line.split(",") for line in (SAMPLES / f"outage{suffix}.csv").read_text("utf-8-sig").splitlines())
    headers[1], headers[3] = "Ref", "Go"
    save_workbook(*(dict(zip(headers, row, strict=True)) for row in rows))
    page = open_url(serve(lang=lang, timezone=None).url, viewport=viewport, color_scheme=color_scheme)

    def check_screen(heading):
        expect(page.get_by_role("heading", name=heading).first).to_be_visible()
        assert list_layout_faults(page) == []

    check_screen(translate("app.start.title"))
    page.get_by_role("button", name="ledger.xlsx").click()
    check_screen(translate("setup.title"))
    page.locator('[name="answer:column:Go"]').select_option("attempts")
    page.locator('[name="answer:timezone"]').fill("Asia/Seoul")
    click_button(page, translate("app.preview.show"))
    apply_preview(page, is_acknowledged=page.get_by_role("checkbox").count())
    check_screen(translate("section.look"))
    unknown_count = Counter(audit_verdicts().values())["reconcile"]

    upload_export(page, SAMPLES / f"outage-gateway{suffix}.csv")
    select_answer(page, {"en": "paid", "ko": "결제완료"}[lang], translate("app.receipts.meaning.applied"))
    page.locator("[name=receipts_until]").fill(make_time("08:30"))
    page.locator("[name=receipts_count]").fill("37")
    page.locator("[name=receipts_delay]").fill("1m")
    page.locator("[name=all_accounts]").select_option("yes")
    check_screen(translate("app.receipts.title"))
    click_button(page, translate("app.preview.show"))
    check_screen(translate("app.preview.verdicts"))
    assert Counter(audit_verdicts().values())["reconcile"] == unknown_count
    apply_preview(page)
    wait_until_changed(page)
    expect(page.locator(".duplicates")).to_contain_text(f"outage-gateway{suffix}.csv:")
    expected = audit_verdicts(
        SAMPLES / "outage.csv",
        receipts=[SAMPLES / "outage-gateway.csv"],
        receipts_applied=["paid"],
        receipts_until=make_time("08:30"),
        receipts_count=37,
        receipts_delay="1m",
    )
    assert audit_verdicts() == expected
    assert read_column(headers[6]).count(translate("applied.yes")) == Counter(expected.values())["done"]

    while count := (buttons := page.get_by_role("button", name=translate("app.operation.reversed"))).count():
        buttons.first.click()
        expect(buttons).to_have_count(count - 1)
        wait_until_changed(page)
    for screen in ("changes", "trends"):
        page.locator(f"nav a[href$={screen}]").click()
        expect(page).to_have_url(re.compile(screen))
        assert list_layout_faults(page) == []

    page.locator("nav a[href$=handover]").click()
    page.get_by_role("link", name=translate("app.handover.assign")).click()
    page.locator("#status button").click()
    page.locator("summary.link").click()
    assert list_layout_faults(page) == []
    submit_operation(page, "owner", owner="Billing")
    wait_until_changed(page)
    page.locator("nav a[href$=handover]").click()
    click_button(page, translate("app.handover.submit"))
    check_screen(translate("app.handover.saved_title"))
    click_button(page, translate("page.copy_note"))
    assert "`Billing`" in read_clipboard(page) == page.locator("#note").text_content()


def test_trends_shows_the_chosen_period(open_app):
    page = open_app(make_request(1), make_request(2, result_at="2026-08-15 10:00:00", workflow="august-job"))
    page.get_by_role("link", name="Trends").click()
    page.get_by_role("link", name="Last month").click()
    expect(page.locator("[name=until]")).to_have_value("2026-08-31")
    expect(page.locator(".period")).to_contain_text("august-job")
    page.get_by_label("From").fill("2026-09-05")
    click_button(page, "Show")
    expect(page.get_by_role("alert")).to_have_text("“From” is later than “Until”.")


def test_the_reports_download(open_app):
    page = open_app(make_request(1, applied="unknown"))
    page.get_by_role("link", name="Hand over").click()
    for extension in ("md", "html", "xlsx"):
        with page.expect_download() as download:
            page.get_by_role("link", name=f"(.{extension})").click()
        download.value.save_as(download.value.suggested_filename)
    assert all("K-1" in Path(f"ledger.audit.{extension}").read_text(encoding="utf-8") for extension in ("md", "html"))
    assert "Actions" in load_workbook("ledger.audit.xlsx").sheetnames
