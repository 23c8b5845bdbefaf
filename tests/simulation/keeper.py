"""A person who keeps one row per request and edits it in place, one step between two audits."""

import random
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from simulation.automation import BASE_WAIT_S
from simulation.target import Reply, Target

UNSENT_CELLS = {"attempts": 0, "result_at": "", "error": "", "applied": "", "checked_at": "", "state": ""}
INVALID_VALUES = {"attempts": ("l", -1, 1.5), "max_attempts": ("x", 0), "result_at": ("########",), "applied": ("nno",)}
# The cells of a result that are written first; the rest follow after an audit. An attempt that raises neither the
# count nor the time leaves no trace, and an old error beside both is a false statement.
FIRST_EDITS = (("attempts",), ("attempts", "error"), ("result_at", "error"))


@dataclass
class KeptRequest:
    """One request, its row, and what really happened to it."""

    rng: random.Random
    target: Target
    key: str
    is_careless: bool
    max_attempts: int
    row: dict | None = None
    pending_cells: dict = field(default_factory=dict)  # the edit that the next step makes
    pending_retraction: str | None = None  # the column whose mistyped value the next step withdraws
    replies: list[Reply] = field(default_factory=list)
    run_count: int = 0
    is_proven_unapplied: bool = True  # by what the audits have observed
    is_known_applied: bool = False
    is_restarted: bool = False  # so that the audit may rightly ask for an approval

    def __post_init__(self) -> None:
        self.reset_row()

    @property
    def is_applied(self) -> bool:
        return self.target.count_applications(self.key) > 0

    @property
    def must_be_sendable(self) -> bool:
        is_stopped = len(self.replies) >= self.max_attempts or any(reply.is_permanent for reply in self.replies)
        return self.is_proven_unapplied and not (is_stopped or self.is_restarted or self.pending_cells)

    def makes_mistake(self, probability: float) -> bool:
        return self.is_careless and self.rng.random() < probability

    def reset_row(self) -> None:
        self.run_count += self.row is None or self.rng.random() < 0.5
        identity = {"run_id": f"run-{self.key}-{self.run_count}", "request_key": self.key}
        self.row = identity | {"max_attempts": self.max_attempts, "base_wait_s": BASE_WAIT_S} | UNSENT_CELLS
        self.is_restarted |= bool(self.replies)

    def take_step(self, now: datetime, is_due: bool) -> list[str] | None:
        """Make at most one change at `now`. Return the options of `record`, if the change is a recording."""
        if self.pending_cells:
            self.row |= self.pending_cells
            self.pending_cells, column, self.pending_retraction = {}, self.pending_retraction, None
            return column and ["--retract", column, "--note", "mistyped"]
        if self.row is None:
            if self.rng.random() < 0.15:
                self.reset_row()
        elif self.makes_mistake(0.03):
            self.row, self.is_restarted = None, True
        elif self.replies and self.makes_mistake(0.05):
            self.reset_row()
            if self.rng.random() < 0.5:
                self.send_attempt(now, may_skip_result=False)
        elif self.rng.random() < 0.05:
            self.mistype_cell()
        elif self.row["attempts"] < self.max_attempts and (self.rng.random() < 0.3 * is_due or self.makes_mistake(0.1)):
            self.send_attempt(now)
        elif self.row["attempts"] and not (self.is_proven_unapplied or self.is_known_applied):
            return self.verify_outcome(now) if self.rng.random() < 0.3 else None
        return None

    def mistype_cell(self) -> None:
        if self.row["attempts"] == 1 == len(self.replies) and self.is_proven_unapplied and self.rng.random() < 0.3:
            column, value = self.rng.choice((("applied", "yes"), ("attempts", 11), ("state", "closed")))
            self.pending_retraction = column
        else:
            column = self.rng.choice([name for name in INVALID_VALUES if self.row[name] != ""])
            value = self.rng.choice(INVALID_VALUES[column])
        self.pending_cells, self.row[column] = {column: self.row[column]}, value

    def send_attempt(self, now: datetime, may_skip_result: bool = True) -> None:
        attempt_count = self.row["attempts"] + 1
        # No audit sees this attempt's result. After a reset that no audit saw either, it would leave no trace.
        if may_skip_result and attempt_count < self.max_attempts and self.makes_mistake(0.15):
            self.replies.append(self.target.receive_attempt(self.key, 0, now - timedelta(minutes=2))[0])
            attempt_count, self.is_proven_unapplied = attempt_count + 1, False
        reply, result_at = self.target.receive_attempt(self.key, 0, now)
        self.replies.append(reply)
        self.is_proven_unapplied &= reply.is_plain_refusal
        self.is_known_applied |= reply.apply_probability == 1
        cells = {"attempts": attempt_count, "result_at": result_at, "error": reply.text, "state": ""}
        if not self.makes_mistake(0.5):  # otherwise the previous verification stays on the row
            cells |= {"applied": "", "checked_at": ""}
        first_cells = cells
        if self.rng.random() < 0.15:
            first_cells = UNSENT_CELLS | {"attempts": attempt_count, "state": "running"}
            cells = UNSENT_CELLS | cells
        elif self.rng.random() < 0.25:
            first_cells = {name: cells[name] for name in self.rng.choice(FIRST_EDITS)}
            # Beside the new count, an old error that is not definite reads as a further unknown outcome.
            if "error" not in first_cells and self.row["error"]:
                self.is_proven_unapplied &= self.replies[-2].is_plain_refusal
        self.row |= first_cells
        self.pending_cells = {} if first_cells is cells else cells

    def verify_outcome(self, now: datetime) -> list[str] | None:
        """Query the target, which has settled since the previous step, and type or record its answer."""
        answer = "yes" if self.is_applied else "no"
        self.is_known_applied, self.is_proven_unapplied = self.is_applied, not self.is_applied
        if self.rng.random() < 0.4:
            return ["--applied", answer]
        is_undated = len(self.replies) == 1 and self.rng.random() < 0.6
        self.row |= {"applied": answer, "checked_at": "" if is_undated else now}
        return None
