"""A simulated automation that sends requests, and the keeper who writes them into the ledger."""

import random
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto

from simulation.target import Reply, Target

SETTLE = timedelta(seconds=60)
BASE_WAIT_S = 10


class RowFormat(Enum):
    APPEND = auto()  # a row per result
    WRITE_AHEAD = auto()  # a start row before each attempt, then its result row
    OVERWRITE = auto()  # one row per request, edited in place


@dataclass
class Request:
    """One request, its ledger rows, and what really happened to it."""

    rng: random.Random
    target: Target
    key: str
    row_format: RowFormat
    is_careless: bool
    max_attempts: int
    amount: int
    rows: list[dict] = field(default_factory=list)
    clock: datetime = datetime.min
    run_count: int = 1
    run_attempt_count: int = 0
    replies: list[Reply] = field(default_factory=list)
    has_unverified_attempt: bool = False  # neither plainly refused nor verified after the target settled
    is_known_applied: bool = False
    is_in_flight: bool = False
    is_irregular: bool = False  # restarted, damaged or mistyped, so that the audit may rightly refuse a send
    has_audited_row: bool = False  # an earlier audit saw the overwritten row as it stands

    @property
    def is_applied(self) -> bool:
        return self.target.count_applications(self.key) > 0

    @property
    def is_stopped(self) -> bool:
        return len(self.replies) >= self.max_attempts or any(reply.is_permanent for reply in self.replies)

    def flip_coin(self, probability: float) -> bool:
        return self.rng.random() < probability

    def makes_mistake(self, probability: float) -> bool:
        return self.is_careless and self.flip_coin(probability)

    def append_row(self, **cells) -> dict:
        row = {
            "run_id": f"run-{self.key}-{self.run_count}",
            "request_key": self.key,
            "attempts": self.run_attempt_count,
            "max_attempts": self.max_attempts,
            "base_wait_s": BASE_WAIT_S,
            "amount": self.amount,
        }
        self.rows.append(row | cells)
        return self.rows[-1]

    def work_shift(self, start: datetime) -> None:
        """Make up to three attempts, beginning at `start`."""
        self.clock = start
        if not self.rows and self.flip_coin(0.4):
            self.append_row()
        for _ in range(self.rng.choice((0, 1, 1, 2, 3))):
            is_finished = self.is_known_applied or self.is_stopped or self.has_unverified_attempt
            if self.is_in_flight or (is_finished and not self.makes_mistake(0.4)):
                break
            if self.replies and self.makes_mistake(0.15):
                self.restart_run()
            self.send_attempt()
        if self.replies and not self.is_in_flight and self.makes_mistake(0.15):
            self.requeue_request()

    def restart_run(self) -> None:
        """Forget the attempt count. An overwritten row would lose attempts that no audit has seen, so it is kept."""
        if self.row_format != RowFormat.OVERWRITE or self.has_audited_row:
            self.run_count, self.run_attempt_count, self.is_irregular = self.run_count + 1, 0, True
            if self.row_format == RowFormat.OVERWRITE:
                self.rows.clear()

    def requeue_request(self) -> None:
        run_count = self.run_count
        self.restart_run()
        if self.run_count > run_count:
            self.append_row(approval=self.rng.choice(("", "", "OPS-1 rejected", "NaN", "승인 안 남")))

    def send_attempt(self) -> None:
        self.clock += timedelta(seconds=BASE_WAIT_S * 2 ** len(self.replies) + self.rng.randint(1, 9))
        sent_at = self.clock
        reply, self.clock = self.target.receive_attempt(self.key, self.amount, sent_at)
        self.replies.append(reply)
        self.has_unverified_attempt |= not reply.is_plain_refusal
        if self.row_format == RowFormat.APPEND and self.makes_mistake(0.08):
            # The worker crashes. Its only trace is a row that does not count the attempt.
            self.append_row(attempts=0, first_sent_at=sent_at)
            self.is_in_flight = True
            return
        self.run_attempt_count += 1
        if self.row_format == RowFormat.WRITE_AHEAD:
            self.append_row(state="running", first_sent_at=sent_at)
            if self.flip_coin(0.08):  # the worker crashes
                self.is_in_flight = True
                return
        self.is_known_applied |= reply.apply_probability == 1
        result_row = self.record_result(reply)
        if 0 < reply.apply_probability < 1 and self.flip_coin(0.5 if self.is_careless else 0.8):
            self.record_verification(result_row)

    def record_result(self, reply: Reply) -> dict:
        cells = {"result_at": self.clock, "error": reply.text}
        if self.row_format == RowFormat.OVERWRITE and self.rows:
            previous = self.rows.pop()
            # An undated `no` is taken on trust, so a stale one is detectable only if an audit has seen it.
            is_detectable = self.has_audited_row or "checked_at" in previous
            if previous.get("applied") == "yes" or (is_detectable and self.makes_mistake(0.5)):
                cells |= {name: previous[name] for name in ("applied", "checked_at") if name in previous}
        self.has_audited_row = False
        return self.append_row(**cells)

    def record_verification(self, result_row: dict) -> None:
        """Query the target and record its answer. A hasty query can precede a late application."""
        is_hasty = self.makes_mistake(0.4)
        self.clock += timedelta(seconds=1) if is_hasty else SETTLE + timedelta(seconds=self.rng.randint(1, 600))
        is_found = self.target.count_applications(self.key, self.clock) > 0
        cells = {"applied": "yes" if is_found else "no", "checked_at": self.clock}
        self.is_known_applied |= is_found
        self.has_unverified_attempt = is_hasty
        if is_hasty and self.flip_coin(0.3):
            cells["checked_at"] = self.rng.choice((self.clock.date(), self.clock + timedelta(days=365)))
            self.is_irregular = True
        if not is_hasty and len(self.replies) == 1 and self.flip_coin(0.3):
            del cells["checked_at"]
            result_row.update(cells)
        elif self.row_format == RowFormat.OVERWRITE or self.flip_coin(0.5):
            result_row.update(cells)
        else:
            self.append_row(**cells)
