"""Many simulated requests in one ledger, audited after each shift with the previous audit as the baseline."""

import json
import random
from datetime import datetime, timedelta
from pathlib import Path

from ledgers import audit, drop_columns, save_file, to_csv
from simulation.automation import Request, RowFormat
from simulation.damage import create_key, damage_rows
from simulation.target import Target

START = datetime(2026, 8, 30)
SHIFT = timedelta(hours=8)
SHIFT_COUNT = 3
SENDS = ("retry", "first_run")


def format_ledger(rows: list[dict]) -> str:
    return to_csv(*(drop_columns(row, "undamaged") for row in rows))


class World:
    """After construction, `rows` is the ledger at the end of the last shift."""

    def __init__(self, seed: int, request_count: int = 600, is_careless: bool = True) -> None:
        self.rng = rng = random.Random(seed)
        self.target = Target(rng)
        self.requests = {
            key: Request(
                rng,
                self.target,
                key,
                row_format=rng.choice(list(RowFormat)),
                is_careless=is_careless and rng.random() < 0.7,
                max_attempts=rng.randint(2, 6),
                amount=rng.randint(1, 90) * 1000,
            )
            for key in (create_key(rng, number) for number in range(request_count))
        }
        self.request_by_spelling = dict(self.requests)
        self.baseline: str | None = None
        self.now = START
        self.rows: list[dict] = []
        for shift in range(SHIFT_COUNT):
            if shift:
                self.hand_over_shift()
            self.work_shift(is_last=shift == SHIFT_COUNT - 1)

    def work_shift(self, is_last: bool) -> None:
        self.rows = []
        for request in self.requests.values():
            if self.rng.random() < 0.7:
                request.work_shift(self.now + timedelta(seconds=self.rng.randrange(5 * 3600)))
            rows = request.rows
            if is_last and rows and request.makes_mistake(0.3):
                rows, other_key = damage_rows(self.rng, request)
                self.request_by_spelling[other_key or request.key] = request
                request.is_irregular = True
            self.rows += rows
        self.now += SHIFT

    def hand_over_shift(self) -> None:
        """Save the audit as the next baseline. A careless keeper then deletes some rows, as if to archive them."""
        self.audit_ledger()
        self.baseline = Path("audit.json").replace("baseline.json").name
        for request in self.requests.values():
            request.has_audited_row = bool(request.rows)
            if request.replies and not request.is_in_flight and request.makes_mistake(0.1):
                request.restart_run()
                request.rows.clear()

    def audit_ledger(self, **options) -> dict:
        """Return the JSON audit of `rows`, with `requests`: the row that carries each key's verdict."""
        options = {"now": str(self.now), "since": self.baseline} | options
        audit(save_file(format_ledger(self.rows)), **options).write("audit.json", force=True)
        document = json.loads(Path("audit.json").read_text(encoding="utf-8"))
        return document | {
            "requests": {row["request_key"]: row for row in document["rows"] if row["verdict"] != "superseded"}
        }

    def list_sendable_requests(self, document: dict) -> list[Request]:
        return [self.request_by_spelling[key] for key, row in document["requests"].items() if row["verdict"] in SENDS]

    def describe_requests(self, requests: list[Request], document: dict) -> str:
        """Return the shortest ledgers among `requests`, for a failure message; empty if there are none."""
        descriptions = []
        for request in requests:
            rows = [row for row in self.rows if self.request_by_spelling.get(row["request_key"]) is request]
            decision = document["requests"].get(request.key, {})
            facts = [decision.get(name) for name in ("verdict", "reason_code", "actions")]
            descriptions.append(f"{format_ledger(rows)}{facts}\ntarget: {self.target.entries[request.key]}\n")
        return "\n".join(sorted(descriptions, key=len)[:3])
