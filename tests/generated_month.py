"""Two months of invented requests, with the truth about each. Running this module writes samples/month.csv."""

import random
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from ledgers import SAMPLES, to_csv

START, END, PREVIOUS_START = datetime(2026, 8, 1), datetime(2026, 9, 1), datetime(2026, 7, 1)
AUGUST = ("--from", "2026-08-01", "--until", "2026-08-31")
LIMITS = {"billing": 3, "refunds": 3, "shipping": 4, "notices": 2}
CAUSES = {"timeout": "timeout", "HTTP 503": "transient", "HTTP 429": "throttled", "HTTP 403": "denied"}


@dataclass
class Attempt:
    number: int
    at: datetime
    error: str  # "OK" for a success
    was_applied: bool
    checked_at: datetime | None = None

    @property
    def is_unknown(self):
        return self.error in ("timeout", "HTTP 503")

    @property
    def is_unverified(self):
        return self.is_unknown and not self.checked_at


@dataclass
class Request:
    key: str
    workflow: str
    amount: int
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def is_done(self):
        return self.attempts[-1].was_applied and not self.attempts[-1].is_unverified


def generate_requests(count, seed=0):
    """Return `count` requests of July and August. One in eight is in an outage of `billing` on 18 August."""
    generator, requests = random.Random(seed), []
    for index in range(count):
        is_outage = index % 8 == 0
        workflow = "billing" if is_outage else generator.choices(list(LIMITS), (4, 2, 3, 2))[0]
        at = PREVIOUS_START + timedelta(generator.randrange(62), generator.triangular(0, 86_399, 40_000) // 1)
        if is_outage:
            at = datetime(2026, 8, 18, 14) + timedelta(seconds=generator.randrange(3_000))
        request = Request(f"{workflow[:3].upper()}-{10_000 + index}", workflow, generator.randrange(10, 900) * 100)
        failure_rate = 0.85 if is_outage else 0.45
        for number in range(1, LIMITS[workflow] + 1):
            error = generator.choices(list(CAUSES), (6, 6, 12, 1))[0] if generator.random() < failure_rate else "OK"
            attempt = Attempt(number, at, error, error == "OK")
            request.attempts.append(attempt)
            if attempt.is_unknown:
                attempt.was_applied = generator.random() < 0.3
                if generator.random() < 0.97:
                    attempt.checked_at = at + timedelta(seconds=generator.randrange(600, 1_200 if is_outage else 9_000))
            if attempt.was_applied or error == "HTTP 403" or attempt.is_unverified:
                break
            at = (attempt.checked_at or at) + timedelta(seconds=30 * 2 ** (number - 1) + generator.randrange(1, 20))
        requests.append(request)
    return requests


def format_ledger(requests):
    rows = [
        {
            "run_id": f"R-{request.key[4:]}",
            "request_key": request.key,
            "result_at": attempt.at,
            "attempts": attempt.number,
            "max_attempts": LIMITS[request.workflow],
            "error": attempt.error,
            "applied": "unknown" if attempt.is_unverified else "yes" if attempt.was_applied else "no",
            "base_wait_s": 30,
            "checked_at": attempt.checked_at or "",
            "workflow": request.workflow,
            "amount": request.amount,
        }
        for request in requests
        for attempt in request.attempts
    ]
    return to_csv(*sorted(rows, key=lambda row: row["result_at"]))


if __name__ == "__main__":
    (SAMPLES / "month.csv").write_bytes(format_ledger(generate_requests(400)).encode())
