"""The journal on screen: Changes, timelines, restarts, and several apps on one ledger."""

import getpass
from pathlib import Path

import pytest
from browser import get_visible_keys
from ledgers import audit, make_request, make_time, save_file, to_csv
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


@pytest.fixture
def set_user(monkeypatch):
    return lambda name: monkeypatch.setattr(getpass, "getuser", lambda: name)


def test_after_a_restart_each_change_has_its_user_and_can_be_undone(open_app, serve, open_url, set_user):
    page = open_app(make_unknown(1), make_unknown(2))
    for user, key in (("first-user", "K-1"), ("second-user", "K-2")):
        set_user(user)
        record_key(page, key, "yes")
        wait_until_changed(page)
    page = open_url(serve("ledger.xlsx").url, "changes")
    expect(page.locator(".change .user")).to_have_text(["second-user", "first-user"])
    page.locator(".change", has_text="first-user").get_by_role("button", name="Undo").click()
    wait_until_changed(page)
    expect(get_visible_keys(page)).to_have_text(["K-1"])
    assert read_column("applied") == ["unknown", "yes"]
    page.get_by_role("link", name="Changes").click()
    expect(page.locator(".change", has_text="first-user")).to_contain_text("undone")
    expect(page.get_by_role("button", name="Undo")).to_have_count(1)


def test_a_request_shows_its_note_and_its_timeline(open_app, set_user):
    set_user("first-user")
    page = open_app(make_unknown(1, note="ask Billing"))
    expect(page.get_by_text("Note: ask Billing")).to_be_visible()
    save_workbook(make_unknown(1, note="ask Billing", error="504"))
    expect(page.locator(".request summary")).to_contain_text("504")
    record_key(page, "K-1", "owner", owner="Platform")
    wait_until_changed(page)
    for control in (".request summary", ".record"):
        page.locator(control).click()
        expect(page.get_by_text("Note: ask Billing")).to_be_visible()
        expect(page.locator(".log li")).to_contain_text(["Seen in the ledger", "timeout → 504", "first-user"])
        expect(page.locator(".log .user")).to_have_count(1)


@pytest.mark.parametrize("backend", ["workbook", "postgresql"])
def test_two_apps_follow_each_other_and_a_stale_form_is_rejected(serve, open_url, set_user, request, backend):
    rows = [make_unknown(1), make_unknown(2)]
    source, options = save_workbook(*rows), {}
    if backend == "postgresql":  # no file changes, so only the journal's revision can report a recording
        source = save_file(to_csv(*rows))
        options = {"journal": request.getfixturevalue("postgres_url"), "may_create_journal": True}
    first, second = (open_url(serve(source, **options).url) for _ in range(2))
    set_user("first-user")
    record_key(first, "K-2", "yes")
    expect(get_visible_keys(second)).to_have_text(["K-1"], timeout=10_000)
    click_button(second, "Record… K-1")
    second.locator("[name=versions]").wait_for(state="attached")
    record_key(first, "K-1", "yes")
    expect(first.get_by_role("heading", level=1)).to_contain_text("All clear")
    set_user("second-user")
    submit_operation(second, "no", note="searched twice")
    expect(second.get_by_role("alert")).to_contain_text("first-user")
    expect(second.get_by_role("alert")).to_contain_text("applied")
    expect(second.locator("[name=note]")).to_have_value("searched twice")
    assert audit_verdicts(source, **{"journal": options["journal"]} if options else {}) == {
        "K-1": "done",
        "K-2": "done",
    }


def test_a_handover_is_logged_and_the_next_shift_keeps_the_evidence(open_app, serve, open_url, set_user):
    set_user("first-user")
    page = open_app(make_request(1, applied="yes"), make_unknown(2))
    page.get_by_role("link", name="Hand over").click()
    click_button(page, "Hand over")
    expect(page.get_by_role("heading", level=1)).to_have_text("The shift is handed over")
    save_workbook(make_request(1))
    page = open_url(serve("ledger.xlsx").url)
    assert sorted(page.locator("[data-section=look] .key").all_text_contents()) == ["K-1", "K-2"]
    page.get_by_role("link", name="Changes").click()
    expect(page.locator(".change h2")).to_contain_text(["Seen in the ledger", "Handed over first-user"])
    assert list(Path().glob("*.shift-*")) == []


def test_a_shift_file_of_an_earlier_release_is_imported_once(serve, open_url):
    audit(save_workbook(make_unknown(1))).write(shift_path := Path("ledger.shift-20260901-000000Z.json"))
    save_workbook(make_request(1, error="429", applied=""))
    assert audit_verdicts() == {"K-1": "retry"}
    expect(open_url(serve("ledger.xlsx").url).locator("[data-section=look] .key")).to_have_text(["K-1"])
    shift_path.unlink()
    assert audit_verdicts() == {"K-1": "reconcile"}


def test_a_restart_after_every_step_gives_the_same_state(serve, open_url, tmp_path, monkeypatch):
    rows = [make_unknown(1), make_request(2, attempts=-1), make_request(3, error="403"), make_unknown(4)]
    steps = [
        ("K-1", "no", {"checked_at": make_time("08:30:00")}),
        ("K-1", "started", {}),
        ("K-1", "succeeded", {}),
        ("K-2", "correct", {"value": "1"}),
        ("K-3", "resume", {"approval": "CHG-101"}),
        ("K-4", "partial", {}),
    ]
    states = []
    for has_restarts in (False, True):
        (directory := tmp_path / str(has_restarts)).mkdir()
        monkeypatch.chdir(directory)
        path = directory / save_workbook(*rows)
        page = open_url(serve(path).url)
        for key, operation, fields in steps:
            record_key(page, key, operation, **fields)
            if operation not in ("succeeded", "partial"):
                apply_preview(page)
            wait_until_changed(page)
            page = open_url(serve(path).url) if has_restarts else page
        texts = [page.locator("#results").inner_text()]
        page.get_by_role("link", name="Changes").click()
        expect(page.get_by_role("button", name="Undo")).to_have_count(len(steps))
        states.append((audit_verdicts(), [*texts, page.locator("main").inner_text()]))
    assert states[0] == states[1]
    assert states[0][0] == {"K-1": "done", "K-2": "retry", "K-3": "first_run", "K-4": "reconcile"}
