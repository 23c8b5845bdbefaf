"""Headless Chromium for the tests of the review page and the review app."""

import os
import shutil
from contextlib import ExitStack

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
DESKTOP = {"width": 1366, "height": 768}
PHONE = {"width": 390, "height": 844}


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not installed; put it on PATH or in $CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def open_url(browser):
    """Return a page loader. A script error, a CSP violation, a dialog or a request outside `url` fails the test."""
    problems = []

    def load(url, suffix="", **settings):
        context = browser.new_context(permissions=["clipboard-read", "clipboard-write"], **settings)
        page = contexts.enter_context(context).new_page()
        page.set_default_timeout(15_000)
        for event in ("pageerror", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        page.on("console", lambda message: "Failed to load resource" in message.text or problems.append(message))
        page.on("request", lambda request: request.url.startswith(url) or problems.append(request.url))
        page.goto(url + suffix)
        return page

    with ExitStack() as contexts:
        yield load
    assert problems == []


def get_visible_keys(page):
    return page.locator(".section:not(details:not([open])) .key:visible")


def read_clipboard(page):
    return page.evaluate("navigator.clipboard.readText()")


def list_layout_faults(page):
    """Return each axe-core violation, and each visible element that extends past the viewport or overflows."""
    violations = Axe().run(page).response["violations"]
    return [(violation["id"], violation["nodes"][0]["html"]) for violation in violations] + page.evaluate(
        """[...document.querySelectorAll("body, table, .history, .card, .request, button, select, input")]
        .filter((element) => element.checkVisibility() && (element.getBoundingClientRect().right > innerWidth
          || !element.matches("select, input") && element.scrollWidth > element.clientWidth + 1))
        .map((element) => element.outerHTML.slice(0, 120))"""
    )
