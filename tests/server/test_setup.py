"""The Set-up screen."""

import shutil
import tomllib
from pathlib import Path

import pytest
from browser import DESKTOP, PHONE, list_layout_faults
from ledgers import CASES
from own_sheets import FINISHED, SENDS, audit_rows, copy_sheet, get_now, group_verdicts
from playwright.sync_api import expect
from review_app import apply_preview, wait_until_changed

HOMETAX = "홈택스 시스템 점검 중입니다 (<n>~<n>)"


def get_answer(page, question_id):
    return page.locator(f'[name="answer:{question_id}"]')


def show_preview(page):
    page.locator("form.setup button.primary").click()


def save_answers(page):
    show_preview(page)
    page.locator("[name=revision]").wait_for(state="attached")
    apply_preview(page, is_acknowledged=page.get_by_role("checkbox").count())
    wait_until_changed(page)


def read_policy(path):
    return tomllib.loads(Path(path).with_suffix(".policy.toml").read_text("utf-8"))


@pytest.mark.parametrize(
    ("name", "lang", "viewport"),
    [
        ("ko-operations.xlsx", "ko", DESKTOP),
        ("ko-payroll.xlsx", "ko", PHONE),
        ("en-payouts.xlsx", "en", PHONE),
        ("en-webhooks.csv", "en", DESKTOP),
    ],
)
def test_accepting_the_proposals_gives_correct_verdicts(serve, open_url, name, lang, viewport):
    path, truths = copy_sheet(name)
    content = path.read_bytes()
    page = open_url(serve(path, lang=lang, now=get_now(name)).url, viewport=viewport)
    expect(page.locator("form.setup")).to_be_visible()
    assert list_layout_faults(page) == []
    save_answers(page)
    verdicts = group_verdicts(path, truths)
    assert set(verdicts["finished"]) <= FINISHED
    assert set(verdicts["retryable"]) == {"retry"}
    assert SENDS.isdisjoint(verdicts["blocked"])
    assert path.read_bytes() == content


def test_an_error_is_declared_definite_and_the_answer_is_changed_after_a_restart(serve, open_url):
    path, _ = copy_sheet("ko-operations.xlsx")
    Path("ko-operations.policy.toml").write_text("[words.note]\nblank = ['1/10 마감']  # routine\n", "utf-8")
    page = open_url(serve(path, lang="ko", now=get_now(path)).url)
    expect(get_answer(page, f"error:{HOMETAX}")).to_have_value("unknown_wait")
    get_answer(page, f"error:{HOMETAX}").select_option("definite_wait")
    show_preview(page)
    expect(page.locator(".notice.choice")).to_contain_text("세금계산서|20270108-0000101")
    apply_preview(page)
    wait_until_changed(page)
    assert audit_rows(path)["27년 1월", 17] == "retry"

    page = open_url(serve(path, lang="ko", now=get_now(path)).url, "setup")
    expect(get_answer(page, f"error:{HOMETAX}")).to_have_value("definite_wait")
    get_answer(page, f"error:{HOMETAX}").select_option("unknown_wait")
    save_answers(page)
    assert audit_rows(path)["27년 1월", 17] == "reconcile"
    assert "error" not in read_policy(path)["words"]
    assert "# routine" in Path("ko-operations.policy.toml").read_text("utf-8")


def test_the_words_of_another_status_column_are_shown_before_they_are_saved(serve, open_url):
    Path("log.csv").write_text("Order no,Retries,Error,Lane\nA-1,0,429,green\nA-2,0,429,red\n")
    page = open_url(serve("log.csv").url)
    get_answer(page, "column:Lane").select_option("state")
    show_preview(page)
    expect(page.get_by_role("alert")).to_contain_text("further questions")
    get_answer(page, "state:green").select_option("done")
    save_answers(page)
    assert list(audit_rows("log.csv").values()) == ["done", "reconcile"]
    expect(page.get_by_text("1 set-up question needs an answer")).to_be_visible()


def test_a_header_that_has_gone_is_asked_again(serve, open_url):
    Path("log.csv").write_text("Order no,Retries,Error,Scribble\nA-1,0,429,do not resend\n")
    Path("log.policy.toml").write_text('[columns]\nrequest_key = "Order"\nnote = "Remarks 2"\n')
    page = open_url(serve("log.csv").url)
    expect(page.get_by_role("alert")).to_contain_text("Order, Remarks 2")
    save_answers(page)
    columns = read_policy("log.csv")["columns"]
    assert (columns["request_key"], columns["note"]) == ("Order no", "Scribble")


def test_a_bad_answer_keeps_the_form_and_saves_nothing(serve, open_url):
    Path("log.csv").write_text("Order no,Retries,Error\nA-1,0,<b>portal closed</b>\n")
    page = open_url(serve("log.csv").url)
    get_answer(page, "error:<b>portal closed</b>").select_option("definite_stop")
    get_answer(page, "max_attempts").fill("0")
    show_preview(page)
    expect(page.get_by_role("alert")).to_contain_text("whole number of 1 or more")
    expect(get_answer(page, "error:<b>portal closed</b>")).to_have_value("definite_stop")
    expect(get_answer(page, "timezone")).to_have_value("Asia/Seoul")
    assert not Path("log.policy.toml").exists()


def test_a_known_export_takes_its_preset(serve, open_url):
    path = shutil.copy(CASES / "exports" / "procrastinate.csv", "jobs.csv")
    page = open_url(serve(path).url)
    page.get_by_role("button", name="Read it that way").click()
    page.locator("[name=revision]").wait_for(state="attached")
    apply_preview(page, is_acknowledged=page.get_by_role("checkbox").count())
    wait_until_changed(page)
    assert "done" in audit_rows(path).values()
