"""The period review as a page, in print and as a sheet."""

import re
from datetime import timedelta
from pathlib import Path

import openpyxl
import pytest
from browser import PHONE, browser, list_layout_faults, open_url  # noqa: F401
from generated_month import AUGUST, PREVIOUS_START
from ledgers import AS_OF, SAMPLES, ZONE, make_request, save_file, to_csv
from reviews import ReviewPage, make_august_row

from ledger_audit.reporters.period.view import Rate, format_value

ERRORS = ("timeout", "503", "429", "403", "400", "connection refused", "out of capacity", "invalid json", "other")


def test_only_a_period_turns_the_page_into_the_review(cli):
    assert "Period review" in ReviewPage(cli, SAMPLES / "month.csv").text
    assert "Period review" not in ReviewPage(cli, SAMPLES / "month.csv", period=()).text


def test_cell_text_stays_text_and_nothing_is_loaded(cli):
    page = ReviewPage(cli, save_file(to_csv(make_august_row(1, workflow="<img src=x>"))))
    assert list(page.get_table("Workflow")) == ["<img src=x>"]
    assert page.root.xpath("//script | //img | //body//*[@style or @href or @src]") == []


def test_the_first_sheet_has_the_figures_of_the_page(cli):
    page = ReviewPage(cli, SAMPLES / "month.csv", "-o", "review.xlsx")
    sheet = openpyxl.load_workbook("review.xlsx").worksheets[0]
    rows = [
        [
            format_value(Rate(cell.value) if "%" in cell.number_format else cell.value)
            for cell in row
            if cell.value is not None
        ]
        for row in sheet.iter_rows()
    ]
    for header in ("Workflow", "Cause", "Resolved", "Still open", "Unknown outcomes", "Attempt", "Limit"):
        assert [row for row in page.list_rows(header) if row not in rows] == []
    for chart, title in zip(sheet._charts, ("By day", "By hour of day"), strict=True):
        labels, values = (
            sheet[each.f.partition("!")[2]] for each in (chart.series[0].cat.strRef, chart.series[0].val.numRef)
        )
        bars = {label.value: value.value for (label,), (value,) in zip(labels, values, strict=True) if value.value}
        assert bars == page.get_bars(title)


def save_largest_review(cli, monkeypatch):
    """Save a ledger and a log that fill every table of the review with the widest texts."""
    rows = [
        make_request(
            index,
            request_key=f"{index}{'주문' * 40}",
            workflow=f"{index % 12}{'정산' * 40}",
            result_at=PREVIOUS_START + timedelta(index % 62, 50_401 + index),
            attempts=12 - index % 12 if index < 36 else 12,
            max_attempts=12,
            error=ERRORS[index % 9],
            applied="unknown" if index % 9 == 0 else "no",
            amount=9_876_543_210.55,
            state="closed" if index % 50 == 1 else "",
        )
        for index in range(1_200)
    ]
    ledger = save_file(to_csv(*rows), f"{'기록표' * 20}.csv")
    options = ("--resume", "--approval", f"승인: {'사유' * 80}", "--now", "2026-08-31 20:00", "--timezone", ZONE)
    for index in range(7):
        monkeypatch.setattr("getpass.getuser", lambda index=index: f"{index}{'담당' * 20}")
        keys = [rows[index * 36 + offset]["request_key"] for offset in (4, 22)]
        assert cli("record", ledger, *keys, *options).status == 0
    return ledger


@pytest.mark.slow
@pytest.mark.parametrize("lang", ["en", "ko"])
def test_the_largest_review_prints_on_three_pages(cli, open_url, monkeypatch, lang):  # noqa: F811
    cli("report", save_largest_review(cli, monkeypatch), *AUGUST, *AS_OF, "--lang", lang, "-o", "review.html")
    page = open_url(Path("review.html").absolute().as_uri())
    assert page.locator("#period-approvals td:first-child").count() == 6 + 12
    assert list_layout_faults(page) == []
    assert 1 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 3
    page.set_viewport_size(PHONE)
    assert list_layout_faults(page) == []
