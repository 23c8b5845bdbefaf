"""A simulated outage, and the ways in which the target's export of it can be incomplete."""

import random
from datetime import datetime, timedelta
from typing import NamedTuple

from simulation.target import MAX_PROCESSING_S, Entry

START = datetime(2026, 9, 1)
OUTAGE_START, OUTAGE_END, EXPORTED_AT = (START + timedelta(hours=hours) for hours in (6, 7, 8.5))
BACKLOG = timedelta(hours=3)


class Export(NamedTuple):
    entries: list[Entry]
    screen_count: int  # what the target's own screen shows for the same search
    delay_s: float | None = None  # the true delay, where the export needs one


class Outage:
    """Requests succeed before and after the outage. During it they time out, and about half are applied."""

    def __init__(self, seed: int, request_count: int = 90, has_backlog: bool = False) -> None:
        self.rng = rng = random.Random(seed)
        self.rows, self.applied_keys = [], set()
        times = (START + timedelta(minutes=10 * number, seconds=rng.randint(1, 50)) for number in range(51))
        self.entries = [Entry(at, f"WEB-{n}", "paid", rng.randint(1, 90) * 1000) for n, at in enumerate(times)]
        self.entries.append(Entry(EXPORTED_AT - timedelta(minutes=5), "WEB-99", "pending", 1000))
        for number in range(request_count):
            key, amount = f"OD-{1000 + number}", rng.randint(1, 90) * 1000
            result_at = START + timedelta(hours=5.5, seconds=rng.randrange(2 * 3600))
            is_lost = OUTAGE_START <= result_at < OUTAGE_END
            row = {"request_key": key, "result_at": result_at, "attempts": 1, "max_attempts": 3, "base_wait_s": 10}
            self.rows.append(row | {"amount": amount, "error": "timeout" if is_lost else "OK"})
            status = rng.choice(("paid", "paid", "paid", "pending", "failed", None, None)) if is_lost else "paid"
            delay_s = BACKLOG.total_seconds() if has_backlog else MAX_PROCESSING_S
            listed_at = result_at + timedelta(seconds=rng.randrange(int(delay_s)) if is_lost else -1)
            if status in ("paid", "pending"):  # a pending entry completes within `BACKLOG`
                self.applied_keys.add(key)
            if status and listed_at <= EXPORTED_AT:
                self.entries.append(Entry(listed_at, key, status, amount))
        self.entries.sort()

    def list_rows(self, has_successes: bool) -> list[dict]:
        return [row for row in self.rows if has_successes or row["error"] != "OK"]


def export_complete(outage: Outage) -> Export:
    return Export(outage.entries, len(outage.entries))


def export_capped(outage: Outage) -> Export:
    return Export(outage.entries[: len(outage.entries) * 2 // 3], len(outage.entries))


def export_without_a_page(outage: Outage) -> Export:
    start = next(index for index, entry in enumerate(outage.entries) if entry.at > OUTAGE_START + timedelta(minutes=10))
    return Export(outage.entries[:start] + outage.entries[start + 10 :], len(outage.entries))


def export_sorted_and_capped(outage: Outage) -> Export:
    return Export(sorted(outage.entries, key=lambda entry: entry.amount)[:-15], len(outage.entries))


def export_applied_only(outage: Outage) -> Export:
    entries = [entry for entry in outage.entries if entry.status == "paid"]
    return Export(entries, len(entries), BACKLOG.total_seconds())


def add_affix(outage: Outage, template: str) -> Export:
    entries = [
        entry._replace(key=template.format(key=entry.key, bare=entry.key.replace("-", "")))
        if OUTAGE_START < entry.at < OUTAGE_END and outage.rng.random() < 0.4
        else entry
        for entry in outage.entries
    ]
    return Export(entries, len(entries))


def export_with_prefixes(outage: Outage) -> Export:
    return add_affix(outage, outage.rng.choice(("주문{key}", "REF{bare}", "9{key}")))


def export_with_suffixes(outage: Outage) -> Export:
    return add_affix(outage, outage.rng.choice(("{key}01", "{bare}R", "{key}재결제")))
