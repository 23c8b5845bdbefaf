"""What survives a search, a language switch, Back and a second tab; and how the app starts and stops."""

import mimetypes
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import requests
from browser import get_visible_keys
from ledgers import audit, make_request, save_file, to_csv
from playwright.sync_api import expect
from review_app import (
    apply_preview,
    audit_verdicts,
    click_button,
    make_unknown,
    record_key,
    save_workbook,
    submit_operation,
    wait_until_changed,
)


def test_a_selection_outlasts_a_search_and_a_filter(open_app):
    page = open_app(*(make_unknown(n, owner="AB"[n % 2]) for n in range(4)))
    for key in ("K-0", "K-2"):
        page.get_by_role("searchbox").fill(key)
        expect(get_visible_keys(page)).to_have_text([key])
        page.get_by_label(f"Select {key}").check()
    page.goto(page.url.partition("?")[0] + "?owner=B")
    page.get_by_label("Select K-1").check()
    expect(page.get_by_text("Selected: 3")).to_be_visible()
    click_button(page, "Record for the selection…")
    submit_operation(page, "yes")
    wait_until_changed(page)
    expect(page.locator("#selection-bar")).to_be_hidden()
    assert list(audit_verdicts().values()) == ["done", "done", "done", "reconcile"]


def test_the_filter_and_typed_text_outlast_a_language_switch_and_a_recording(open_app):
    page = open_app(make_unknown(1, owner="A"), make_unknown(2, owner="A"), make_unknown(3, owner="B"))
    page.get_by_role("link", name="A 2").click()
    click_button(page, "Record… K-1")
    page.locator("[value=partial]").check()
    page.locator("[name=result_id]:visible").fill("TX-1")
    page.locator("[name=note]").fill("called them")
    click_button(page, "한국어")
    expect(page.get_by_role("heading", level=1)).to_have_text("K-1 기록")
    expect(page.locator("[name=result_id]:visible")).to_have_value("TX-1")
    expect(page.locator("[name=note]")).to_have_value("called them")
    click_button(page, "기록하기")
    wait_until_changed(page)
    click_button(page, "English")
    expect(page.locator("#filter-names")).to_have_text("Owner: A")
    expect(get_visible_keys(page)).to_have_text(["K-1", "K-2"])


def test_a_filtered_list_names_its_filter_and_the_matches_outside_it(open_app):
    page = open_app(*(make_unknown(n, owner="AB"[n % 2]) for n in (1, 2)))
    page.get_by_role("link", name="A 1").click()
    page.get_by_role("searchbox").fill("K-1")
    page.emulate_media(media="print")
    expect(page.get_by_text("Owner: A · Search: “K-1”")).to_be_visible()
    page.emulate_media(media="screen")
    page.get_by_role("link", name="Matches outside this filter: 1").click()
    expect(get_visible_keys(page)).to_have_text(["K-1"])


def test_back_and_reload_show_a_page_after_a_rejection_and_a_preview(open_app):
    page = open_app(make_unknown(1))
    record_key(page, "K-1", "no", checked_at="teatime", note="kept")
    expect(page.get_by_role("alert")).to_contain_text("“Time of the verification” is “teatime”")
    page.reload()
    expect(page.locator("[name=note]")).to_have_value("kept")
    submit_operation(page, "no", checked_at="")
    apply_preview(page)
    wait_until_changed(page)
    page.go_back()
    expect(page.get_by_text("This is a preview")).to_be_visible()
    page.go_back()
    expect(page.locator("[name=note]")).to_have_value("kept")


def test_two_tabs_act_on_their_own_ledgers(serve, open_url):
    app, pages = serve(), []
    for name in ("first.xlsx", "second.xlsx"):
        save_workbook(make_unknown(1), make_unknown(name), name=name)
        pages.append(open_url(app.url))
        pages[-1].get_by_role("button", name=name).click()
    record_key(pages[0], "K-1", "yes")
    wait_until_changed(pages[0])
    pages[0].get_by_role("link", name="Hand over").click()
    expect(pages[0].locator("#note")).to_contain_text("K-first.xlsx")
    assert [audit_verdicts(name, separate=True)["K-1"] for name in ("first.xlsx", "second.xlsx")] == [
        "done",
        "reconcile",
    ]


def test_the_start_screen_omits_reports(serve):
    result = audit(save_file(to_csv(make_request(1))))
    for name in ("ledger.audit.xlsx", "for-the-manager.xlsx"):
        result.write(name)
    save_file(Path("ledger.audit.xlsx").read_bytes(), "ledger.audit (1).xlsx")
    html = requests.get(serve().url).text
    assert "ledger.csv" in html and ".xlsx" not in html


def test_scripts_keep_their_type_where_the_system_maps_them_to_plain_text(serve, monkeypatch):
    mimetypes.init()
    for suffix in (".js", ".css"):
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    assert mimetypes.guess_type("app.js")[0] == "text/plain"
    url = serve().url
    media_types = [requests.get(f"{url}static/{name}").headers["Content-Type"] for name in ("common.js", "app.css")]
    assert media_types == ["text/javascript; charset=utf-8", "text/css; charset=utf-8"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGHUP")
@pytest.mark.parametrize("signal_name", ["SIGHUP", "SIGTERM"])
def test_a_termination_signal_deletes_the_uploads(monkeypatch, tmp_path, signal_name):
    (temporary_directory := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary_directory))
    command = [sys.executable, "-m", "ledger_audit", "serve", save_file(to_csv(make_unknown(1))), "--no-browser"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
    ) as process:
        try:
            url = process.stdout.readline().strip()
            files = {"files": ("gateway.csv", "order_id\nK-1\n")}
            requests.post(f"{url}receipts-upload", files=files, headers={"Origin": url.rsplit("/", 2)[0]})
            assert len(list(temporary_directory.rglob("gateway.csv"))) == 1
            process.send_signal(getattr(signal, signal_name))
            assert process.wait(30) == 0
        finally:
            process.kill()
    assert list(temporary_directory.iterdir()) == []


def test_the_page_after_quit_is_styled_without_further_requests(serve, open_url):
    page = open_url(serve().url, "quit")
    with page.expect_navigation():
        click_button(page, "Quit")
    expect(page.locator("link[rel=stylesheet], script")).to_have_count(0)
    expect(page.get_by_role("heading", level=1)).to_have_css("font-size", "22px")
