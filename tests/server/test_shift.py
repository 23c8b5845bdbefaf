"""Teaching, receipts and the handover, and a whole shift through all three."""

import re
import shutil
import tomllib
from collections import Counter
from pathlib import Path

import pytest
from browser import DESKTOP, PHONE, list_layout_faults, read_clipboard
from ledgers import SAMPLES, audit, make_request, make_time, save_file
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

from ledger_audit.i18n.translator import Translator, load_catalog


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
    check_screen(translate("app.teach.unrecognised"))
    select_answer(page, "Ref", translate("app.column.request_key"))
    select_answer(page, "Go", translate("app.column.attempts"))
    page.get_by_label(translate("app.field.timezone")).fill("Asia/Seoul")
    click_button(page, translate("app.preview.show"))
    apply_preview(page, is_acknowledged=page.get_by_role("checkbox").count())
    check_screen(translate("section.look"))
    unknown_count = Counter(audit_verdicts().values())["reconcile"]

    upload_export(page, SAMPLES / f"outage-gateway{suffix}.csv")
    select_answer(page, {"en": "paid", "ko": "결제완료"}[lang], translate("app.receipts.meaning.applied"))
    page.locator("[name=receipts_until]").fill(make_time("08:30"))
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
    )
    assert audit_verdicts() == expected
    assert read_column(headers[6]).count(translate("applied.yes")) == Counter(expected.values())["done"]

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
    [note_path] = Path().glob("ledger.shift-*.md")
    assert "`Billing`" in read_clipboard(page) == note_path.read_text(encoding="utf-8")


def test_a_handover_is_the_next_baseline(open_app, serve, open_url):
    page = open_app(make_request(1, applied="yes"), make_request(2, applied="unknown"))
    page.get_by_role("link", name="Hand over").click()
    click_button(page, "Hand over")
    expect(page.get_by_role("status").first).to_contain_text("ledger.shift-")
    save_workbook(make_request(1))
    page = open_url(serve("ledger.xlsx").url)
    expect(page.locator(".vanished code")).to_have_text(["K-2"])
    expect(page.locator("[data-section=look] .key")).to_have_text(["K-1"])


def test_the_reports_download(open_app):
    page = open_app(make_request(1, applied="unknown"))
    page.get_by_role("link", name="Hand over").click()
    for extension in ("md", "html", "xlsx"):
        with page.expect_download() as download:
            page.get_by_role("link", name=f"(.{extension})").click()
        download.value.save_as(download.value.suggested_filename)
    assert all("K-1" in Path(f"ledger.audit.{extension}").read_text(encoding="utf-8") for extension in ("md", "html"))
    assert "Actions" in load_workbook("ledger.audit.xlsx").sheetnames


def test_words_are_taught_with_a_preview_and_can_be_undone(open_app):
    policy = Path(save_file("# team settings\nsettle_s = 30\n", "ledger.policy.toml"))
    page = open_app(make_request(1, error="E17", client="ACME"), make_request(2, state="zzz", applied="unknown"))
    page.locator(".notice").get_by_role("link", name="Teach").click()
    click_button(page, "Preview")
    expect(page.get_by_role("alert")).to_contain_text("Nothing is assigned yet")
    select_answer(page, "E17", "Temporary failure: verify before a retry")
    select_answer(page, "zzz", "Closed")
    select_answer(page, "client", "Only show it beside each request")
    click_button(page, "Preview")
    expect(page.locator(".transition span:first-of-type:not(.tag)")).to_have_text(
        ["reconcile → closed", "manual_stop → retry"]
    )
    assert "words" not in policy.read_text()
    apply_preview(page)
    expect(page.get_by_text("client: ACME")).to_be_visible()
    assert policy.read_text().startswith("# team settings\nsettle_s = 30\n")
    assert audit_verdicts() == {"K-1": "retry", "K-2": "closed"}
    click_button(page, "Undo")
    expect(page.get_by_text("client: ACME")).to_have_count(0)
    assert policy.read_text() == "# team settings\nsettle_s = 30\n"


def test_a_file_with_no_known_header_is_taught_its_columns_and_limit(serve, open_url):
    page = open_url(serve(save_file("Ref,Again,Why\nA-1,0,429\nA-2,2,429\n")).url)
    select_answer(page, "Ref", "Request key (same for every retry)")
    select_answer(page, "Again", "Retries, the first attempt not included")
    select_answer(page, "Why", "Request key (same for every retry)")
    page.get_by_label("Attempts allowed").fill("3")
    page.get_by_label("First wait").fill("10")
    click_button(page, "Preview")
    expect(page.get_by_role("alert")).to_contain_text("Two headers are assigned")
    select_answer(page, "Why", "Error")
    click_button(page, "Preview")
    apply_preview(page)
    wait_until_changed(page)
    assert tomllib.loads(Path("ledger.policy.toml").read_text())["columns"]["attempts"] == {"from": "Again", "add": 1}
    assert audit_verdicts("ledger.csv") == {"A-1": "retry", "A-2": "reconcile"}


def test_a_known_export_is_offered_its_policy(serve, open_url):
    page = open_url(serve(shutil.copy(SAMPLES / "exports" / "airflow.csv", "tasks.csv")).url)
    click_button(page, "Read it that way")
    page.locator("[name=revision]").wait_for(state="attached")
    apply_preview(page, is_acknowledged=page.get_by_role("checkbox").count())
    wait_until_changed(page)
    assert audit("tasks.csv").counts == audit(SAMPLES / "exports" / "airflow.csv", policy="airflow").counts


def test_receipts_are_read_with_a_chosen_column_and_previewed_again_after_a_save(open_app):
    rows = [make_request(n, error="timeout", applied="unknown") for n in (1, 2)]
    page = open_app(*rows)
    upload_export(page, save_file(f"time,order_id,stage\n{make_time('08:00:00')},K-1,settled\n", "gateway.csv"))
    page.locator("[name=receipts_status]").select_option(label="stage")
    select_answer(page, "settled", "Applied")
    page.locator("[name=receipts_until]").fill("yesterday")
    click_button(page, "Preview")
    expect(page.get_by_role("alert")).to_contain_text("“Complete until” is “yesterday”")
    page.locator("[name=receipts_until]").fill("")
    click_button(page, "Preview")
    expect(page.locator(".receipts")).to_contain_text("proves nothing until “Complete until”")
    save_workbook(*rows, make_request(3))
    apply_preview(page, is_acknowledged=False)
    expect(page.get_by_role("alert")).to_contain_text("The ledger changed")
    apply_preview(page, is_acknowledged=False)
    wait_until_changed(page)
    assert read_column("applied") == ["yes", "unknown", "no"]
    click_button(page, "Undo")
    expect(page.locator(".receipts")).to_have_count(0)
    wait_until_changed(page)
    assert read_column("applied") == ["unknown", "unknown", "no"]


@pytest.mark.parametrize("lang", ["en", "ko"])
def test_each_override_replaces_a_message_and_adds_no_placeholder(lang):
    catalog = load_catalog(lang)
    overrides = {key.removeprefix("app_override."): text for key, text in catalog.items() if "app_override." in key}
    assert [
        key for key, text in overrides.items() if not all(n in catalog[key] for n in re.findall("{.*?}", text))
    ] == []
