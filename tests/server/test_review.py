"""The review app's list, start screen and command."""

import re
import subprocess
import sys
import webbrowser
from pathlib import Path

import requests
from browser import get_visible_keys, read_clipboard
from ledgers import make_request, save_file, to_csv
from playwright.sync_api import expect
from review_app import audit_verdicts, click_button, save_workbook

from ledger_audit.cli import serve as serve_command
from ledger_audit.model.columns import COLUMNS


def test_search_paging_and_copy_cover_every_request(serve, open_url):
    rows = [make_request(f"{n:04}", applied="unknown", note="Späti" * (n == 4321)) for n in range(5000)]
    page = open_url(serve(save_file(to_csv(*rows))).url)
    page.get_by_role("link", name="Show all 5,000").first.click()
    page.get_by_role("link", name="Next").click()
    expect(get_visible_keys(page).first).to_have_text("K-0100")
    page.get_by_role("link", name="Previous").click()
    expect(page.get_by_text("Page 1 of 50")).to_be_visible()
    click_button(page, "Copy matching keys")
    expect(page.locator("#toast")).to_have_text("Keys copied: 5,000.")
    assert read_clipboard(page).split() == [row["request_key"] for row in rows]
    page.keyboard.press("/")
    page.keyboard.type("k-4 SPÄ")
    expect(get_visible_keys(page)).to_have_text(["K-4321"])
    page.keyboard.press("Escape")
    expect(get_visible_keys(page)).to_have_count(5)


def test_sort_and_two_filters(open_app):
    rows = [make_request(n, error=f"40{n}", owner="AB"[n == 1], amount=n) for n in (3, 1, 0)]
    page = open_app(*rows, make_request(9, applied="unknown", owner="A"))
    page.get_by_role("link", name="A 3").click()
    page.get_by_role("link", name="2 Needs a decision 3").click()
    expect(page.locator("[data-filter=owner]")).to_have_text([re.compile(r"A\s+2"), re.compile(r"B\s+1")])
    expect(get_visible_keys(page)).to_have_text(["K-3", "K-0"])
    page.get_by_role("combobox").select_option("key")
    expect(get_visible_keys(page)).to_have_text(["K-0", "K-3"])


def test_the_view_follows_the_file_through_an_unreadable_save(open_app):
    page = open_app(make_request(1, applied="unknown"))
    Path("ledger.xlsx").write_bytes(b"PK\3\4 cut off")
    expect(page.get_by_role("heading", level=1)).to_have_text("The ledger cannot be read")
    expect(page.get_by_role("alert")).to_contain_text("ledger.xlsx")
    save_workbook(make_request(2, applied="unknown"))
    expect(get_visible_keys(page)).to_have_text(["K-2", "K-1"])  # K-1 has vanished with an unknown outcome


def test_the_page_says_when_the_app_does_not_respond(open_app):
    page = open_app(make_request(1))
    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("Do not send from it")


def test_cell_text_is_never_markup(open_app):
    markup = """</pre></script>"'><img src=x onerror=alert(1)><marquee>{{7*7}}"""
    rows = [make_request(f"{name}", **{"applied": "unknown", name: markup, markup: markup}) for name in COLUMNS]
    page = open_app(*rows, policy=[{"display": {"columns": [markup]}}])
    url = page.url
    for path in ("?q=img", f"?q={markup}", "setup", "handover", "?q=R-request_key"):
        page.goto(url + path)
        expect(page.locator("img, marquee")).to_have_count(0)
    click_button(page, f"Record… {markup}")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Record for {markup}")


def test_the_start_screen_opens_and_creates_ledgers(serve, open_url):
    save_file(to_csv(make_request(1)), "팀 기록.csv")
    save_file("", "~$open.xlsx")
    page = open_url(serve().url)
    expect(page.locator("[name=name] b")).to_have_text(["팀 기록.csv"])
    page.get_by_role("button", name="팀 기록.csv").click()
    expect(get_visible_keys(page)).to_have_text(["K-1"])
    for name, headline in (("Sample ledger", "request"), ("Sample ledger", "request"), ("New ledger", "no requests")):
        page.get_by_role("link", name="Other ledger").click()
        page.get_by_role("button", name=name).click()
        expect(page.get_by_role("heading", level=1)).to_contain_text(headline)
    counts = [len(audit_verdicts(f"{name}.xlsx")) for name in ("sample-ledger", "sample-ledger-2", "retry-ledger")]
    assert counts == [8, 8, 0]


def test_the_language_switches_and_the_app_quits(serve, open_url):
    app = serve(save_workbook(make_request(1)))
    page = open_url(app.url)
    click_button(page, "한국어")
    page.get_by_role("link", name="종료").click()
    assert not app.quit_event.is_set()
    click_button(page, "종료")
    expect(page.get_by_role("heading", level=1)).to_have_text("종료했습니다")
    assert app.quit_event.wait(10)


def test_the_command_prints_its_url_first_and_exits_on_quit(cli):
    command = [sys.executable, "-m", "ledger_audit", "serve", save_file(to_csv(make_request(1))), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            origin, port = re.fullmatch(r"(http://127\.0\.0\.1:(\d+))/[\w-]{32}/", url).groups()
            assert "K-1" in requests.get(url).text
            assert f"Port {port} cannot be used" in cli("serve", "--port", port).err
            assert "The app has stopped" in requests.post(f"{url}quit", headers={"Origin": origin}).text
            assert process.wait(10) == 0
        finally:
            process.kill()


def test_the_gui_entry_point_needs_no_standard_streams(monkeypatch):
    pages = []

    def open_in_browser(url):
        pages.append(requests.get(url).text)
        requests.post(f"{url}quit", headers={"Origin": url.rsplit("/", 2)[0]})

    monkeypatch.setattr(webbrowser, "open", open_in_browser)
    monkeypatch.setattr(sys, "argv", ["ledger-audit-app", save_file(to_csv(make_request(1)))])
    for stream in ("stdin", "stdout", "stderr"):
        monkeypatch.setattr(sys, stream, None)
    serve_command.run_gui()
    assert "K-1" in pages[0]


def test_an_ambiguous_date_order_is_chosen_on_the_page(serve, open_url):
    page = open_url(serve(save_file(to_csv(make_request(1, result_at="01/02/2026 08:00:00")))).url)
    click_button(page, "Day, month, year")
    expect(page.locator(".step")).to_contain_text("2026-02-01")
