"""The suite that times the review app in Chromium."""

import os
import shutil
import statistics
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

from harness import build_command, print_header, print_row, time_process
from inputs import KEY
from make_ledger import generate_rows

OPTIONS = ["--now", "2026-09-10 00:00:00", "--timezone", "Asia/Seoul", "--lang", "en"]


@contextmanager
def measure_time(samples):
    start_time = time.perf_counter()
    yield
    samples.append(time.perf_counter() - start_time)


@contextmanager
def open_ledger(page, path):
    """Start `serve` on `path` and wait for its first screen."""
    with subprocess.Popen(build_command("serve", path, "--no-browser", *OPTIONS), stdout=subprocess.PIPE) as process:
        try:
            page.goto(process.stdout.readline().decode().strip())
            wait_until_painted(page, "document.querySelector('.request')")
            yield
            page.goto("about:blank")
        finally:
            process.terminate()


def wait_until_painted(page, condition):
    page.wait_for_function(f"() => {condition}", polling="raf")


def time_changes(page, path, samples, run_count):
    with open_ledger(page, path):
        for _ in range(run_count):
            page.locator("[data-section=look] .record").first.click()
            page.locator("[value=yes]").check()
            with measure_time(samples[f"10,000 rows, {Path(path).suffix}: Record to the changed list"]):
                page.locator(".submit .primary").dispatch_event("click")
                wait_until_painted(page, "document.querySelector('.change') && document.querySelector('#appendix')")


def time_browsing(page, path, keys, samples):
    for _ in keys:
        samples["100,000 rows: check"].append(time_process(build_command("check", path, *OPTIONS)).seconds)
        start_time = time.perf_counter()
        with open_ledger(page, path):
            samples["100,000 rows: serve to the first page"].append(time.perf_counter() - start_time)
    with open_ledger(page, path):
        url = page.url
        for key in keys:
            with measure_time(samples["100,000 rows: last keystroke to the search result"]):
                page.evaluate("(key) => { search.value = key; search.dispatchEvent(new Event('input')) }", key)
                wait_until_painted(page, f"document.querySelector('.key').textContent === '{key}'")
        page.goto(f"{url}?section=run")
        for number in range(2, len(keys) + 2):
            with measure_time(samples["100,000 rows: Next to the next page"]):
                page.evaluate("document.querySelector('[rel=next]').click()")
                wait_until_painted(page, f"document.querySelector('.paging')?.textContent.includes('Page {number} ')")


def time_review_app(benchmark):
    from playwright.sync_api import sync_playwright

    samples, keys = defaultdict(list), [row[KEY] for row in generate_rows(100_000)][-benchmark.run_count :]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium"))
        page = browser.new_page()
        for name in ("clean.csv", "clean.xlsx"):
            time_changes(page, benchmark.copy_input(10_000, name), samples, benchmark.run_count)
        time_browsing(page, benchmark.create_input(100_000), keys, samples)
    print_header("Work", "Median", "Slowest")
    for label, seconds in samples.items():
        print_row(label, f"{statistics.median(seconds):.2f} s", f"{max(seconds):.2f} s")
