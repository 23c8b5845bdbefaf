"""A review app on a free loopback port, and the steps that its tests share."""

from contextlib import ExitStack

import pytest
from ledgers import NOW, ZONE, audit, get_column, make_grid, make_request
from openpyxl import Workbook, load_workbook
from playwright.sync_api import expect

from ledger_audit.config.options import AuditOptions
from ledger_audit.server.application import start_app


@pytest.fixture
def serve():
    """Return a function that starts the app on its arguments and returns the `RunningApp`."""
    with ExitStack() as apps:
        yield lambda *sources, **options: apps.enter_context(
            start_app(AuditOptions(sources, **{"now": NOW, "timezone": ZONE, "lang": "en"} | options))
        )


@pytest.fixture
def open_app(serve, open_url):
    """Return a function that saves its rows as ledger.xlsx, serves that file and opens the first screen."""
    return lambda *rows, **options: open_url(serve(save_workbook(*rows), **options).url)


def make_unknown(number, **cells):
    return make_request(number, **{"error": "timeout", "applied": "unknown"} | cells)


def save_workbook(*rows, name="ledger.xlsx"):
    workbook = Workbook()
    for cells in make_grid(*rows):
        workbook.active.append([cell if cell != "" else None for cell in cells])
    workbook.save(name)
    return name


def read_column(header, name="ledger.xlsx"):
    headers, *rows = load_workbook(name).active.values
    return [row[headers.index(header)] for row in rows]


def audit_verdicts(name="ledger.xlsx", **options):
    """Return the verdict of each key, from a fresh audit of the file and its sidecars."""
    rows = audit(name, **options).rows
    verdicts = zip(get_column(rows, "request_key"), get_column(rows, "verdict"), strict=True)
    return {key: verdict for key, verdict in verdicts if verdict != "superseded"}


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def submit_operation(page, operation, **fields):
    """Choose `operation` on the record screen, fill in `fields` and submit."""
    radio = page.locator(f"[name=operation][value={operation}]")
    radio.wait_for(state="attached")
    if not radio.is_visible():
        page.locator("summary.link").click()
    radio.check()
    for name, text in fields.items():
        field = page.locator(f"[name={name}]:visible")
        field.select_option(text) if name in ("column", "retract") else field.fill(text)
    page.locator("form.stack .primary").click()


def record_key(page, key, operation, **fields):
    click_button(page, f"Record… {key}")
    submit_operation(page, operation, **fields)


def apply_preview(page, is_acknowledged=True):
    page.locator("[name=revision]").wait_for(state="attached")
    if is_acknowledged:
        page.locator("[name=acknowledged]").check()
    page.locator("form.stack button:not([name=back])").click()


def wait_until_changed(page):
    expect(page.locator(".change")).to_be_visible()
