"""A started attempt, and the result row that each way of ending it stores."""

import itertools
from typing import Any

from ..redaction import redact_text
from .claim import Claim
from .errors import NotAppliedError

MAX_ERROR_LENGTH = 1000
_event_counter = itertools.count(1)  # orders the starts and ends of this process's attempts


class Attempt:
    """An attempt whose start row is durable. Set `result_id` to store the target's ID for the result."""

    def __init__(self, claim: Claim) -> None:
        self._claim, self._start_row = claim, claim.rows[-1]
        self._start_event = next(_event_counter)
        self.request_key = claim.request.key
        self.number = int(self._start_row["attempts"])
        self.timeout_s = claim.request.timeout_s
        self.result_id: str | None = None

    def __repr__(self) -> str:
        return f"Attempt(request_key={self.request_key!r}, number={self.number})"


class UnknownOutcomeError(Exception):
    """A send ended without proof of its outcome. The message is stored without this type's name."""


def get_lock_descriptor(attempt: Attempt) -> int:
    """Return the descriptor that a child process must inherit to hold the lock of `attempt`."""
    assert attempt._claim.lock
    return attempt._claim.lock.descriptor


def finish_attempt(attempt: Attempt, error: BaseException | None) -> None:
    """Store the result of `attempt`: applied without `error`, not applied with `NotAppliedError`, else unknown."""
    cells: dict[str, Any] = {"result_id": None if attempt.result_id is None else _clean_text(str(attempt.result_id))}
    if error is None:
        cells |= {"applied": "yes", "state": "done"}
    else:
        from .evaluation import describe_failure

        cells |= describe_failure(_format_error(error), attempt._claim.policy)
        # `applied` is always explicit, so the engine never infers the outcome from the text.
        cells["applied"] = "unknown"
        if isinstance(error, NotAppliedError):
            # An error that ended a nested attempt proves nothing about the work that this one did before it.
            if error._end_event < attempt._start_event:
                cells["applied"] = "no"
            error._end_event = next(_event_counter)
            if error.retry_after is not None:
                cells["retry_after"] = f"{error.retry_after:.3f}".rstrip("0").rstrip(".")
    attempt._claim.append_result(attempt._start_row, cells)


def _format_error(error: BaseException) -> str:
    text, type_name = str(error).strip(), type(error).__name__
    if not text or not isinstance(error, NotAppliedError | UnknownOutcomeError):
        text = f"{type_name}: {text}".removesuffix(": ")
    # The first cut bounds the cost of redaction. The second drops any secret that the first one split.
    return redact_text(_clean_text(text[: 20 * MAX_ERROR_LENGTH]))[:MAX_ERROR_LENGTH]


def _clean_text(text: str) -> str:
    """Escape what a database cannot store: NUL and lone surrogates."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
