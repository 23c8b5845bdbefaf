"""The review page in Firefox. Playwright cannot drive a distribution's build, so these tests use Marionette."""

import shutil
import socket
from pathlib import Path

import pytest
from ledgers import SAMPLES, audit, audit_rows, make_request

from ledger_audit.model.columns import COLUMNS
from ledger_audit.reporters.page import rendering

marionette_driver = pytest.importorskip("marionette_driver")
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not FIREFOX, reason="Firefox is not installed"),
    # The driver leaves its log file and each refused connection open.
    pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"),
]
URGENT = ["INV-49479", "RFD-49484", "SHP-49490"]


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    directory = tmp_path_factory.mktemp("firefox")
    client = marionette_driver.marionette.Marionette(
        bin=FIREFOX, port=port, headless=True, workspace=str(directory), gecko_log=str(directory / "gecko.log")
    )
    client.start_session()
    yield client
    client.quit(in_app=False)
    client.cleanup()


@pytest.fixture
def open_page(firefox):
    def load(result=None, fragment=""):
        (result or audit(SAMPLES / "week.csv")).write("page.html")
        firefox.navigate(Path("page.html").absolute().as_uri() + fragment)

    return load


def find_element(firefox, selector):
    return firefox.find_element("css selector", selector)


def wait_until_texts(firefox, selector, expected):
    """Wait until the visible elements that match `selector` have the texts `expected`."""
    script = """return [...document.querySelectorAll(arguments[0])]
        .filter((node) => node.checkVisibility()).map((node) => node.textContent.trim().replace(/\\s+/g, " "))"""
    marionette_driver.Wait(firefox, timeout=15).until(
        lambda _: firefox.execute_script(script, [selector]) == expected, message=f"{selector} is not {expected}"
    )


def test_filter_sort_and_search(firefox, open_page):
    open_page()
    find_element(firefox, ".tile.tone-stop").click()
    wait_until_texts(firefox, ".key", URGENT)
    find_element(firefox, "option[value=row]").click()
    wait_until_texts(firefox, ".key", URGENT[::-1])
    find_element(firefox, "#search").send_keys("r-0001")
    wait_until_texts(firefox, "#filter-names", ["Stop now · Search: “r-0001”"])
    find_element(firefox, "#outside").click()
    wait_until_texts(firefox, ".key", ["INV-48783"])


def test_a_request_opens_by_keyboard(firefox, open_page):
    open_page(audit_rows(make_request(1, error="403")))
    wait_until_texts(firefox, ".verdict", [])
    firefox.actions.sequence("key", "keyboard").send_keys("j" + marionette_driver.keys.Keys.ENTER).perform()
    wait_until_texts(firefox, ".verdict", ["manual_stop · permanent_error"])


def test_copy_confirms_the_key_count(firefox, open_page):
    open_page(fragment="#section=stop")
    find_element(firefox, "#copy-keys").click()
    wait_until_texts(firefox, "#toast", ["Keys copied: 3."])


def test_filtered_counts_include_the_unlisted_requests(firefox, open_page, monkeypatch):
    monkeypatch.setattr(rendering, "MAX_REQUESTS", 40)
    rows = [make_request(n, applied="unknown", owner="A" if n < 30 else "정산팀 A&B", amount=10) for n in range(451)]
    open_page(audit_rows(*rows))
    find_element(firefox, "[data-filter=owner]").click()
    wait_until_texts(firefox, "#listed-count", ["10 of 421 listed."])
    wait_until_texts(firefox, ".section h2", ["Look up first 421 total 4,210"])


def test_markup_in_any_cell_stays_text(firefox, open_page):
    markup = """</pre></script>"'><img src=x onerror=alert(1)><marquee>"""
    open_page(audit_rows(*(make_request(name, **{"applied": "unknown", name: markup}) for name in COLUMNS)))
    assert firefox.find_elements("css selector", "img, marquee") == []
    assert markup in [key.get_property("textContent") for key in firefox.find_elements("css selector", ".key")]


@pytest.mark.parametrize(("lang", "width"), [("ko", 500), ("en", 1366)])
def test_expanded_requests_fit_the_window(firefox, open_page, lang, width):
    firefox.set_window_rect(width=width, height=800)
    open_page(audit_rows(make_request(1, applied="unknown", note="x" * 200, error="E" * 80), lang=lang))
    find_element(firefox, ".request summary").click()
    assert firefox.execute_script("return document.documentElement.scrollWidth <= window.innerWidth")
