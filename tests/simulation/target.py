"""A simulated target: the only source of truth about what was applied."""

import random
from collections import defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple

MAX_PROCESSING_S = 50  # below the default settle_s


class Reply(NamedTuple):
    """The text that the client logs, and how the target behaved."""

    text: str
    apply_probability: float
    is_plain_refusal: bool = False  # the target refused the whole attempt and the client logged only that
    is_permanent: bool = False


SUCCESS = Reply("200", 1)
REPLIES = [
    SUCCESS,
    Reply("OK", 1),
    *(Reply(text, 0.4) for text in ("timeout", "시간초과", "HTTP 503", "connection reset", "502 Bad Gateway")),
    # These resemble a refusal, but describe only the last of several calls.
    *(Reply(text, 0.5) for text in ("429 on chunk 2/3", "RateLimitError", "429 while reading back", "응답형식오류")),
    *(Reply(text, 0, True) for text in ("429", "HTTP 429 Too Many Requests", "요청제한", "ECONNREFUSED", "throttled")),
    Reply("403", 0, True, True),
    Reply("403 on page 2", 0.5, False, True),
]


class Entry(NamedTuple):
    """One line of the target's own log."""

    at: datetime
    key: str
    status: str
    amount: int


class Target:
    """It has no idempotency of its own: every accepted attempt is applied again."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.entries: dict[str, list[Entry]] = defaultdict(list)

    def receive_attempt(self, key: str, amount: int, sent_at: datetime) -> tuple[Reply, datetime]:
        """Process one attempt and return its reply and result time. After an error it may be applied late."""
        reply = self.rng.choice(REPLIES)
        result_at = sent_at + timedelta(seconds=self.rng.randint(1, 9))
        if self.rng.random() < reply.apply_probability:
            is_late = reply.apply_probability < 1 and self.rng.random() < 0.5
            delay = timedelta(seconds=self.rng.randint(2, MAX_PROCESSING_S))
            self.add_entry(Entry(result_at + delay if is_late else sent_at, key, "paid", amount))
        elif reply.apply_probability and self.rng.random() < 0.2:
            self.add_entry(Entry(sent_at, key, "failed", amount))
        return reply, result_at

    def add_entry(self, entry: Entry) -> None:
        self.entries[entry.key].append(entry)

    def count_applications(self, key: str, until: datetime = datetime.max) -> int:
        """Count the applications of `key` up to `until`; by default also those still being processed."""
        return sum(entry.status == "paid" and entry.at <= until for entry in self.entries[key])
