"""The review page in real headless Chromium."""

import re
from pathlib import Path

import pytest
from browser import DESKTOP, PHONE, browser, get_visible_keys, list_layout_faults, open_url, read_clipboard  # noqa: F401
from ledgers import CASES, SAMPLES, audit, audit_rows, make_frame, make_request, make_row, make_time, save_file, to_csv
from playwright.sync_api import expect

from ledger_audit.model.columns import COLUMNS
from ledger_audit.reporters.page import rendering as page_module

URGENT = ["INV-49479", "RFD-49484", "SHP-49490"]


@pytest.fixture
def open_page(open_url):  # noqa: F811
    def load(result=None, fragment="", **settings):
        (result or audit(SAMPLES / "week.csv")).write("page.html")
        return open_url(Path("page.html").absolute().as_uri(), fragment, offline=True, **settings)

    return load


def make_incident(count, **cells):
    return [make_request(n, **{"error": "403", "amount": 1000, "workflow": "billing"} | cells) for n in range(count)]


def test_a_count_filters_and_the_view_can_be_linked(open_page):
    page = open_page()
    page.get_by_role("link", name="3 Stop now").click()
    expect(get_visible_keys(page)).to_have_text(URGENT)
    expect(get_visible_keys(open_page(fragment="#" + page.url.partition("#")[2]))).to_have_text(URGENT)
    page.get_by_role("link", name="Show all", exact=True).click()
    expect(page.locator("#status")).to_be_hidden()
    page.get_by_role("link", name="Show all 23").click()
    expect(get_visible_keys(page)).to_have_count(23)
    page.keyboard.press("Escape")
    page.get_by_role("link", name="Unowned").click()
    expect(get_visible_keys(page)).to_have_count(4)


def test_search_includes_collapsed_requests(open_page):
    page = open_page()
    page.keyboard.press("/")
    page.keyboard.type("r-0001")
    expect(get_visible_keys(page)).to_have_text(["INV-48783"])


def test_sort_by_row(open_page):
    page = open_page(fragment="#section=stop")
    page.get_by_role("combobox").select_option("row")
    expect(get_visible_keys(page)).to_have_text(URGENT[::-1])


def test_a_request_opens_by_keyboard(open_page):
    page = open_page()
    finding = page.get_by_text("A run is scheduled, but the verdict is done")
    expect(finding).to_be_hidden()
    for key in ("j", "j", "Enter"):
        page.keyboard.press(key)
    expect(finding).to_be_visible()


def test_copy_buttons_write_to_the_clipboard(open_page):
    page = open_page(fragment="#section=stop")
    for button, start in (
        ("Copy matching keys", "\n".join(URGENT)),
        ("Copy handover note", "# Handover note\n\n**Canc"),
    ):
        page.get_by_role("button", name=button).click()
        assert read_clipboard(page).startswith(start)


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE])
def test_the_first_screen_without_javascript(open_page, viewport):
    page = open_page(java_script_enabled=False, viewport=viewport)
    expect(page.get_by_role("heading", name="Cancel 3 scheduled runs now")).to_be_in_viewport()
    expect(get_visible_keys(page).first).to_be_in_viewport()
    assert get_visible_keys(page).all_text_contents()[:3] == URGENT
    assert page.locator("body").bounding_box()["width"] <= viewport["width"]
    expect(page.locator("button:visible, input:visible, select:visible")).to_have_count(0)
    for link in page.get_by_role("link").all():
        expect(page.locator(f'[id="{link.get_attribute("href").removeprefix("#")}"]')).to_be_visible()


def test_markup_in_any_cell_stays_text(open_page):
    markup = """</pre></script>"'><img src=x onerror=alert(1)><marquee>"""
    rows = [
        make_request(f"{name}{copy}", **{"applied": "unknown", name: markup}) for name in COLUMNS for copy in (1, 2)
    ]
    page = open_page(audit_rows(*rows, since=make_frame(make_row(request_key=f"{markup}gone"))))
    expect(page.locator("img, marquee")).to_have_count(0)
    assert markup in page.locator(".key").all_text_contents()


def test_ids_with_special_characters(open_page):
    page = open_page(audit(CASES / "as-saved" / "awkward-ids.csv"))
    assert {"K007", "K=1+1", "K<b>x</b>", "K12345678901234567890"} < set(page.locator(".key").all_text_contents())


def test_an_empty_ledger(open_page):
    expect(open_page(audit(make_frame(make_row())[:0])).get_by_role("heading", level=1)).to_have_text(
        "The ledger has no requests yet."
    )


@pytest.mark.parametrize(("lang", "color_scheme", "viewport"), [("ko", "dark", PHONE), ("en", "light", DESKTOP)])
def test_expanded_requests_fit_and_are_accessible(open_page, lang, color_scheme, viewport):
    rows = [make_row(applied="unknown", note="x" * 200, error="E" * 80, state="retry"), *make_incident(4)[1:]]
    page = open_page(audit_rows(*rows, lang=lang), viewport=viewport, color_scheme=color_scheme)
    page.evaluate("document.querySelectorAll('details').forEach((details) => (details.open = true))")
    expect(page.locator(".attempts").first).to_be_visible()
    assert list_layout_faults(page) == []


def test_search_and_copy_name_the_unlisted_requests(open_page, monkeypatch):
    monkeypatch.setattr(page_module, "MAX_REQUESTS", 40)
    page = open_page(audit(save_file(to_csv(*make_incident(100)))), "#q=K-99")
    expect(page.get_by_text("Matching requests: 0.")).to_be_visible()
    expect(page.locator("#unlisted")).to_be_visible()
    expect(page.locator("#unlisted")).to_have_text(re.compile(r"^60 more requests .* ledger-audit serve ledger.csv"))
    assert "workbook" not in page.locator("main").text_content()
    page.get_by_role("searchbox").fill("K-")
    page.get_by_role("button", name="Copy matching keys").click()
    expect(page.locator("#toast")).to_contain_text("Keys copied: 40. 60 more requests are not on this page")


def test_copy_without_the_clipboard_api_selects_the_text(open_page):
    page = open_page(fragment="#section=stop")
    page.evaluate("delete Navigator.prototype.clipboard")
    page.get_by_role("button", name="Copy matching keys").click()
    expect(page.get_by_role("dialog").get_by_role("textbox")).to_be_focused()
    assert page.evaluate("getSelection().toString()") == "\n".join(URGENT)


@pytest.mark.parametrize("owner", ["정산팀 A&B", ""])
def test_an_owner_link_survives_another_audit(open_page, owner):
    rows = [make_request(1, applied="unknown", owner=owner), make_request(2, applied="unknown", owner="Platform")]
    page = open_page(audit_rows(*rows))
    page.get_by_role("link", name=owner or "Unowned").click()
    later = audit_rows(make_request(3, applied="unknown", owner="Added"), *reversed(rows))
    expect(get_visible_keys(open_page(later, "#" + page.url.partition("#")[2]))).to_have_text(["K-1"])


def test_counts_and_totals_match_two_filters(open_page):
    rows = [row | {"owner": "AB"[n % 2]} for n, row in enumerate(make_incident(5))]
    page = open_page(audit_rows(*rows, make_request(9, applied="unknown", owner="A", amount=7)))
    page.get_by_role("link", name="A 4").click()
    page.get_by_role("link", name="3 Needs a decision 3,000").click()
    expect(get_visible_keys(page)).to_have_count(3)
    expect(page.locator(".section h2:visible")).to_have_text("Needs a decision 3 total 3,000")
    expect(page.locator(".incident h3")).to_contain_text("3 requests")
    expect(page.locator("[data-filter=owner]")).to_have_text([re.compile(r"A\s+3"), re.compile(r"B\s+2")])
    page.keyboard.press("Escape")
    expect(page.locator(".incident h3")).to_contain_text("total 5,000")


def test_an_incident_states_its_cause_and_action_once(open_page):
    page = open_page(audit_rows(*make_incident(40)), "#section=decide")
    text = page.locator("#results").inner_text()
    assert [text.count(part) for part in ("a retry will not help", "Remove the cause", "K-", " 40,000")] == [
        1,
        1,
        40,
        2,
    ]
    expect(page.locator(".amount")).to_have_text(["1,000"] * 40)


def test_a_request_that_may_be_sent_shows_its_note_and_display_columns(open_page):
    rows = [
        *make_incident(3, error="503", note="call first"),
        make_request(7, note="VIP", customer="홍길동", phone="555"),
    ]
    page = open_page(audit_rows(*rows, policy={"display": {"columns": ["customer"]}}))
    expect(page.locator(".note:visible")).to_have_text(["call first"] * 3 + ["Note: VIP"])
    expect(page.get_by_text("customer: 홍길동")).to_be_visible()
    assert "phone" not in page.content()


@pytest.mark.parametrize("is_one_incident", [True, False])
def test_forty_requests_print_on_three_pages(open_page, is_one_incident):
    rows = [
        row | {"workflow": "billing" if is_one_incident else f"job-{n}", "applied": "unknown", "error": "timeout"}
        for n, row in enumerate(make_incident(40, deadline=make_time("18:00"), owner="Billing"))
    ]
    page = open_page(audit_rows(*rows))
    page.evaluate("document.querySelectorAll('details').forEach((details) => (details.open = true))")
    page.emulate_media(media="print")
    expect(get_visible_keys(page)).to_have_count(40)
    assert 1 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 3


def test_locations_name_the_source(open_page):
    files = [save_file(to_csv(make_request(n, applied="unknown")), f"{n}.csv") for n in (1, 2)]
    expect(open_page(audit(files)).locator(".id small")).to_have_text([re.compile(rf"{n}\.csv.*2") for n in (1, 2)])


def test_duplicates_from_receipts_come_first(open_page):
    result = audit(SAMPLES / "outage.csv", receipts=[SAMPLES / "outage-gateway.csv"], receipts_applied=["paid"])
    page = open_page(result)
    expect(page.locator("h2").first).to_contain_text("Applied more than once")
    expect(page.locator(".duplicates td").first).to_be_in_viewport()
    expect(page.locator(".receipts")).to_contain_text("--receipts-until")


def test_the_korean_page_has_no_english_sentence(open_page):
    text = open_page(audit(SAMPLES / "week-ko.csv", lang="ko")).locator("body").text_content()
    assert re.findall(r"[a-z]{2,} [a-z]{2,} [a-z]{2,}", text.partition('"use strict"')[0]) == []


def test_filtered_counts_include_the_unlisted_requests(open_page, monkeypatch):
    monkeypatch.setattr(page_module, "MAX_REQUESTS", 40)
    rows = [make_request(n, applied="unknown", owner="A" if n < 30 else "B", amount=10) for n in range(451)]
    page = open_page(audit_rows(*rows, *make_incident(500, owner="C")[451:]), "#owner=B")
    expect(page.locator("#status")).to_contain_text(
        re.compile(r"Owner: B\s+Matching requests: 421.\s+10 of 421 listed")
    )
    expect(page.locator(".tile.tone-look")).to_have_text(re.compile(r"421\s*Look up first\s+4,210"))
    expect(page.locator("[data-section=look] .listed-count")).to_have_text("10 of 421 listed.")
    page.get_by_role("link", name="C 49").click()
    expect(page.locator(".section h2:visible")).to_have_text("Needs a decision 49 total 49,000")


def test_a_filtered_page_names_its_filter_and_the_matches_outside_it(open_page):
    rows = [make_request(n, applied="unknown", owner="AB"[n % 2]) for n in (1, 2, 11)]
    page = open_page(audit_rows(*rows), "#owner=A&section=look&q=K-1")
    page.emulate_media(media="print")
    expect(page.get_by_text("Look up first · Owner: A · Search: “K-1”")).to_be_visible()
    page.emulate_media(media="screen")
    page.get_by_role("link", name="Matches outside this filter: 2").click()
    expect(get_visible_keys(page)).to_have_text(["K-1", "K-11"])


def test_each_of_thirty_owners_has_a_link(open_page):
    page = open_page(audit_rows(*(make_request(n, applied="unknown", owner=f"Team {n:02}") for n in range(30))))
    expect(page.locator("[data-filter=owner]")).to_have_count(30)
    page.get_by_role("link", name="Team 29").click()
    expect(get_visible_keys(page)).to_have_text(["K-29"])


def test_a_request_shows_one_label_one_step_and_its_note(open_page):
    page = open_page(audit_rows(make_request(1, error="403", note="ask Billing"), make_request(2)))
    stopped, retry = page.locator(".request summary").all_inner_texts()
    assert all(text in stopped for text in ("Stopped", "ask Billing", "Remove the cause"))
    assert not re.search("manual_stop|permanent_error|To resume|×", stopped + retry)
    for summary in page.locator(".request summary").all():
        summary.click()
    for text in ("manual_stop · permanent_error", "To resume", "10 s × 2^0"):
        expect(page.get_by_text(text)).to_be_visible()
