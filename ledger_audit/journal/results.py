"""What a send returns to the journal, and what the journal returns about a request."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from ..storage.sessions import JournalRow

# The slugs of `model.enums.Verdict` and `Reason`, for type checkers.
type VerdictName = Literal[
    "reconcile", "invalid", "manual_stop", "deadline_stop", "limit_stop", "retry", "first_run", "done", "closed",
]  # fmt: skip
type ReasonCode = Literal[
    "closed", "bad_evidence", "key_conflict", "missing_receipt", "applied", "receipt_found", "done_earlier", "partial",
    "running", "reversed", "unresolved_receipt", "key_expired", "in_flight", "success_not_seen", "stale_look",
    "unseen_attempts", "unproven_failure", "unconfirmed", "unconfirmed_earlier", "permanent_error", "taken_over",
    "past_deadline", "at_limit", "receipt", "marked_done", "unreadable_state", "held", "forbidden_by_note",
    "stopped_earlier", "unapproved_restart", "unknown_cause", "no_base_wait", "wait_too_long", "no_time_left",
    "truncated_row", "ambiguous_header", "unread_identity", "damaged_key", "similar_key", "swapped_ids",
    "other_journal", "vanished", "unread_note", "not_sent", "not_applied", "safe_to_repeat",
]  # fmt: skip


class Applied[T = None]:
    """Return it from `send` or `verify` to state that the request was applied.

    `value` is stored as JSON, unmasked, and returned by this call and every later one. No audit shows it.
    `result_id` is the target's ID for the result.
    """

    def __init__(self, value: T = None, result_id: str | int | None = None) -> None:  # type: ignore[assignment]
        self._value, self.result_id = value, result_id

    @property
    def value(self) -> T:
        return self._value

    def __repr__(self) -> str:
        return f"Applied(<{type(self._value).__name__}>, result_id={self.result_id!r})"


type SendResult = Applied[Any] | str | Literal[True] | None


@dataclass(frozen=True, slots=True)
class Outcome:
    """A request's verdict. `value` is what `Journal.run` returns for a request that is `done`.

    `next_run_at` is the time from which it can be sent or verified, or None if it is not waiting.
    """

    key: str
    verdict: VerdictName
    reason_code: ReasonCode
    value: Any = None
    next_run_at: datetime | None = None
    last_error: str | None = None


class Status(NamedTuple):
    """A request's verdict, and the time from which it can be sent or, if `needs_verification`, verified."""

    verdict: VerdictName
    reason_code: ReasonCode
    is_due: bool = False
    next_run_at: float | None = None
    needs_verification: bool = False
    # The recorded decision that the journal lacks: a drawn due time, or the end of a schedule that no longer holds.
    schedule: JournalRow | None = None


DONE = Status("done", "applied")
NEW = Status("first_run", "not_sent", is_due=True)
RUNNING = Status("reconcile", "running")
KEY_CONFLICT = Status("invalid", "key_conflict")
