"""The result row of an attempt that raised: its error, its class, and whether it is proven not applied."""

from functools import lru_cache
from typing import Any

from ..config.policy import Policy
from ..model.enums import PERMANENT, RETRYABLE, Error, get_slug
from ..parsing.error_patterns import classify_error
from ..redaction import redact_text
from .attempt import Attempt, HttpCall, event_counter
from .errors import NotAppliedError, NotSentError, UnknownOutcomeError

MAX_ERROR_LENGTH = 1000
# A server sends these instead of doing the work. 408, 409 and 5xx can follow it.
DEFINITE_STATUSES = (400, 401, 402, 403, 404, 405, 410, 412, 413, 415, 422, 429)

type Words = tuple[tuple[str, int], ...]


def describe_failure(attempt: Attempt, error: BaseException, policy: Policy) -> dict[str, Any]:
    """Return the cells that `error` gives `attempt`. `applied` is explicit, so no audit infers it from the text."""
    words, calls = tuple(policy.words.get("error", {}).items()), attempt._calls
    text, is_proven = _format_error(error), _is_proven_unapplied(attempt, error, policy)
    retry_after = error.retry_after if isinstance(error, NotAppliedError) else None
    if calls and calls[-1].retry_after is not None:
        retry_after = max(calls[-1].retry_after, retry_after or 0)

    text, error_class = _describe_text(text, words)
    if calls and is_proven:
        cause = f"HTTP {calls[-1].status}" if calls[-1].has_connected else "unreachable"
        status_class = _describe_text(cause, words)[1]
        # Rate limits also arrive with status 400 or 403.
        if status_class not in PERMANENT or error_class not in (Error.THROTTLED, Error.CAPACITY):
            error_class = status_class
        text = text if text.startswith(cause) else f"{cause}: {text}"[:MAX_ERROR_LENGTH]
    if isinstance(error, NotAppliedError):
        error._end_event = next(event_counter)
        if error.permanent and error_class not in PERMANENT:
            error_class = Error.REJECTED
    return {
        "error": text,
        "error_class": get_slug(error_class),
        "applied": "no" if is_proven else "unknown",
        "retry_after": None if retry_after is None else f"{retry_after:.3f}".rstrip("0").rstrip("."),
    }


def clean_text(text: str) -> str:
    """Escape what a database cannot store: NUL and lone surrogates."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def _is_proven_unapplied(attempt: Attempt, error: BaseException, policy: Policy) -> bool:
    if isinstance(error, NotSentError) and not error._end_event:
        return True
    if not all(map(_is_definite_failure, attempt._calls + attempt._unattributed_calls)):
        return False
    if attempt._calls:  # an interrupt can leave work under way, and an invalid return value may mean success
        return isinstance(error, Exception) and not (isinstance(error, UnknownOutcomeError) or attempt._has_forked)
    # An error that ended a nested attempt proves nothing about the work that this one did before it.
    return isinstance(error, NotAppliedError) and error._end_event < attempt._start_event and policy.inner_attempts == 1


def _is_definite_failure(call: HttpCall) -> bool:
    return not call.may_hide_retries and (not call.has_connected or call.status in DEFINITE_STATUSES)


def _format_error(error: BaseException) -> str:
    try:
        text = str(error).strip()
    except Exception:
        text = ""
    if not text or not isinstance(error, NotAppliedError | UnknownOutcomeError):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    return text[: 20 * MAX_ERROR_LENGTH]  # bounds the cost of redaction


@lru_cache(maxsize=256)
def _describe_text(text: str, words: Words) -> tuple[str, Error]:
    """Return `text` as it is stored, and its class. An error that is not recognised is transient."""
    text = redact_text(clean_text(text))[:MAX_ERROR_LENGTH]  # this cut drops any secret that the earlier one split
    code = classify_error(text, dict(words))
    is_recognised = code in (*RETRYABLE, *PERMANENT)
    # A ledger would read "200", "-" or "#REF!" as a success, as null or as a damaged cell.
    is_misread = text.startswith(("#", "Err:")) or not (is_recognised or code == Error.OTHER)
    return f"failed: {text}" if is_misread else text, Error(code) if is_recognised else Error.TRANSIENT
