"""The exceptions that a script raises and catches around a send."""

import math
import time
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

from ..i18n.translator import Translator, get_system_language
from .results import ReasonCode, VerdictName


class NotAppliedError(Exception):
    """Raise it from a send to state that the target applied no part of the attempt.

    The journal takes this as proof, regardless of `error`; the text only decides between retry and stop.
    `retry_after` is the target's Retry-After, as seconds or as the header's value. `permanent` stops the request.
    """

    _end_event = 0  # when the error last ended an attempt

    def __init__(
        self, error: object = "", retry_after: float | str | timedelta | None = None, *, permanent: bool = False
    ) -> None:
        super().__init__(error)
        self.retry_after, self.permanent = parse_retry_after(retry_after), permanent


class NotSentError(NotAppliedError):
    """The send never began, so no retry inside a client can have applied it."""


class UnknownOutcomeError(Exception):
    """A send ended without proof of its outcome. The message is stored without this type's name."""


def parse_retry_after(value: float | str | timedelta | None) -> float | None:
    """Return `value` in seconds, or None if it is null or malformed."""
    try:
        seconds = value.total_seconds() if isinstance(value, timedelta) else float("nan" if value is None else value)
    except ValueError:
        try:
            date = parsedate_to_datetime(str(value))
        except ValueError, OverflowError:
            return None
        seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
    return min(max(seconds, 0), 1e9) if math.isfinite(seconds) else None


class SendBlockedError(Exception):
    """The request cannot be sent now. The message gives the cause and the action that resolves it.

    `verdict` and `reason_code` are the audit's. `next_run_at` is the end of the request's wait, or None if it is
    finished, running or needs a person. `result_id` is that of a request that is `done`.
    """

    def __init__(
        self,
        request_key: str,
        verdict: VerdictName,
        reason_code: ReasonCode,
        next_run_at: datetime | None = None,
        result_id: str | None = None,
        last_error: str | None = None,
        record_command: str = "",
        action_code: str = "",
    ) -> None:
        super().__init__(request_key, verdict, reason_code)
        self.request_key, self.verdict, self.reason_code = request_key, verdict, reason_code
        self.next_run_at, self.result_id, self.last_error = next_run_at, result_id, last_error
        self._record_command, self._action_code = record_command, action_code

    def __str__(self) -> str:
        return self.format_message(Translator(get_system_language()))

    def format_message(self, translate: Translator) -> str:
        """Return the verdict, its cause and the next action, one per line."""
        texts, reason_code = translate.texts, self.reason_code
        reason = texts.get(f"journal.reason.{reason_code}") or texts[f"reason.{reason_code}"]
        lines = [f"{self.request_key}: {translate(f'verdict.{self.verdict}')}. {reason}"]
        if self.last_error:
            lines.append(translate("journal.last_error", error=self.last_error))
        if self.next_run_at:
            lines.append(translate("journal.call_again", time=self.next_run_at.astimezone().isoformat(" ", "seconds")))
        elif keys := [key for name in (reason_code, self._action_code) if (key := f"journal.action.{name}") in texts]:
            lines.append(translate(keys[0], record=self._record_command))
        return "\n".join(lines)
