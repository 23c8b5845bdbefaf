"""What the gate knows about one request, and the two cases in which it knows that without the engine."""

from collections.abc import Sequence
from typing import NamedTuple

from ..model.keys import is_damaged_key
from ..storage.rows import Row, format_time
from .request import Request


class Status(NamedTuple):
    """A request's verdict, and the time from which it can be sent or, if `needs_verification`, verified."""

    verdict: str
    reason_code: str
    is_due: bool = False
    next_run_at: float | None = None
    needs_verification: bool = False
    # The recorded decision that the journal lacks: a drawn due time, or the end of a schedule that no longer holds.
    schedule: Row | None = None


def find_shortcut(request: Request, similar_rows: Sequence[Row], now: float) -> Status | None:
    """Return the engine's status for a key that is new or done, or None if the engine must decide."""
    if not similar_rows:
        is_expired = request.deadline is not None and request.deadline <= format_time(now)
        return None if is_expired or is_damaged_key(request.key) else Status("first_run", "not_sent", is_due=True)
    is_own = all(row["request_key"] == request.key and not row.get("recorded_by") for row in similar_rows)
    return Status("done", "applied") if is_own and similar_rows[-1].get("applied") == "yes" else None
