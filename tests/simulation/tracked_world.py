"""A tracked ledger whose rows are edited in place, and which is audited after every step."""

import json
import random
from collections import defaultdict
from datetime import timedelta

from ledgers import ZONE, to_csv
from simulation.keeper import KeptRequest
from simulation.target import Target
from simulation.world import START
from tracked import SENDS, index_requests, save_rows

STEP = timedelta(minutes=20)  # longer than `settle_s` and than every backoff


class TrackedWorld:
    def __init__(self, cli, seed: int, request_count: int = 200) -> None:
        self.cli, self.now = cli, START
        self.rng = rng = random.Random(seed)
        self.target = Target(rng)
        keys = [f"inv-{number:04}" for number in range(request_count)]
        self.requests = {key: KeptRequest(rng, self.target, key, rng.random() < 0.5, rng.randint(3, 6)) for key in keys}
        self.events = defaultdict(list)  # by key, for a failure message
        self.save_ledger()
        assert self.run_command("init", "ledger.csv").status == 0
        self.decisions = self.check_ledger()

    def run_command(self, *arguments):
        return self.cli(*arguments, "--now", self.now, "--timezone", ZONE, "--lang", "en")

    def save_ledger(self, name: str = "ledger.csv") -> str:
        """Write the rows in a new random order."""
        rows = [request.row for request in self.requests.values() if request.row]
        return save_rows(name, *self.rng.sample(rows, len(rows)))

    def check_ledger(self, name: str = "ledger.csv", *options) -> dict[str, dict]:
        run = self.run_command("check", name, "--format", "json", *options)
        assert run.status in (0, 1), run.err
        return index_requests(run.json)

    def record_all(self, keys_by_options: dict[tuple, list[str]]) -> None:
        for options, keys in keys_by_options.items():
            for key in keys:
                self.events[key].append(f"{self.now} record {' '.join(options)}")
            run = self.run_command("record", "ledger.csv", *keys, *options)
            assert run.status == 0, run.err + self.describe_requests([key for key in keys if key in run.err])

    def take_step(self) -> None:
        """Change some rows, make the recordings, and audit."""
        keys_by_options = defaultdict(list)
        for key, request in self.requests.items():
            previous_row = request.row and dict(request.row)
            if options := request.take_step(self.now, self.decisions.get(key, {}).get("due", False)):
                keys_by_options[tuple(options)].append(key)
            if request.row != previous_row:
                self.events[key].append(f"{self.now} {to_csv(request.row).splitlines()[1] if request.row else 'gone'}")
        self.save_ledger()
        self.now += STEP / 2
        self.record_all(keys_by_options)
        self.now += STEP / 2
        self.decisions = self.check_ledger()

    def describe_requests(self, keys) -> str:
        """Return the shortest histories among `keys`, for a failure message."""
        descriptions = []
        for key in keys:
            decision = [self.decisions.get(key, {}).get(name) for name in ("verdict", "reason_code", "next_step")]
            lines = [*self.events[key], json.dumps(decision, ensure_ascii=False), f"target: {self.target.entries[key]}"]
            descriptions.append("\n".join(lines))
        return f"\n{len(descriptions)} requests\n" + "\n\n".join(sorted(descriptions, key=len)[:3])


def get_sendable_keys(decisions: dict[str, dict]) -> set[str]:
    return {key for key, decision in decisions.items() if decision["verdict"] in SENDS}
