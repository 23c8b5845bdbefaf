"""The retry loop of one request, as a generator of steps. Every way of calling the journal drives it."""

import logging
import os
import time
from typing import Any

from pydantic_core import to_json

from ..redaction import redact_text
from ..storage.locks import POLL_INTERVAL_S
from .attempt import Attempt
from .claim import Claim
from .errors import UnknownOutcomeError
from .failures import clean_text, describe_failure
from .results import DONE, RUNNING, Applied, Status
from .steps import Reply, Send, Steps, Verify, Wait

MAX_POLL_INTERVAL_S = 0.5
logger = logging.getLogger("ledger_audit.journal")


def run_request(claim: Claim, *, is_single_attempt: bool = False) -> Steps[Status]:
    """Send and verify until the request is done or cannot go on within `claim.max_wait_s`, and return its status."""
    has_verified = False  # since the last send; a second answer would be the same
    while True:
        try:
            if not claim.try_lock():
                yield from _poll_for_lock(claim)
            status = yield from claim.start_if_due()
            if status.is_due:
                if (yield from _send_attempt(claim)):
                    return DONE
                if is_single_attempt:
                    return RUNNING
                wait_s, has_verified = None, False
            elif status.needs_verification and (has_verified or not claim.can_verify):
                return _log_stop(claim, status._replace(next_run_at=None))
            elif status.next_run_at is None:
                return _log_stop(claim, status)
            # A verification is dated at its start, which is the earliest time that it can describe.
            elif (wait_s := status.next_run_at - (now := claim.get_time())) <= 0 and status.needs_verification:
                if not (yield from _verify_outcome(claim, now)):
                    return _log_stop(claim, status._replace(next_run_at=None))
                wait_s, has_verified = None, True
            elif max(wait_s, 0) > claim.max_wait_s:
                return _log_stop(claim, status)
        finally:
            claim.release()
        if wait_s is not None:
            step, last_error = "verify" if status.needs_verification else status.verdict, claim.get_last_value("error")
            wait_s = max(wait_s, 0)
            _log_event(claim, "wait", "{step} in {wait_s:.1f} s", step=step, wait_s=wait_s, last_error=last_error)
        yield Wait(wait_s or 0)


def _poll_for_lock(claim: Claim) -> Steps[None]:
    started_at = time.monotonic()
    while (waited_s := time.monotonic() - started_at) < claim.max_wait_s:
        yield Wait(min(POLL_INTERVAL_S + waited_s / 10, MAX_POLL_INTERVAL_S), is_poll=True)
        if claim.try_lock():
            return


def _send_attempt(claim: Claim) -> Steps[bool]:
    """Have the started attempt sent, store its result, and return whether it was applied."""
    assert claim.lock
    number, process_id = int(claim.rows[-1]["attempts"]), os.getpid()
    attempt = Attempt(claim.request.key, number, claim.request.timeout_s, claim.lock.descriptor)
    _log_event(claim, "start", "attempt {attempt} started", attempt=number)
    reply: Reply = yield Send(attempt)
    result, error = reply
    if os.getpid() != process_id:  # only the process that started an attempt ends it
        raise error or RuntimeError(f"a forked child returned from the send of {attempt!r}; it must exit instead")

    if isinstance(result, str):
        result = Applied(result_id=result)
    elif not (result is None or result is True or isinstance(result, Applied)):
        error = UnknownOutcomeError(f"send returned {type(result).__name__}; expected Applied, str, True or None")
    if error is None:
        cells = _describe_success(claim, result if isinstance(result, Applied) else Applied(), attempt.result_id)
    else:
        cells = describe_failure(attempt, error, claim.get_policy()) | {"result_id": _format_id(attempt.result_id)}
    claim.cause = error
    yield from claim.append_result(cells)
    applied = cells["applied"]
    message = "attempt {attempt} ended, applied={applied}"
    _log_event(claim, "result", message, attempt=number, applied=applied, last_error=cells.get("error"))
    if error and not isinstance(error, Exception):
        raise error
    return error is None


def _verify_outcome(claim: Claim, checked_at: float) -> Steps[bool]:
    """Have the unknown outcome verified, store the answer, and return whether it was conclusive."""
    reply: Reply = yield Verify(claim.request.key)
    answer, error = reply
    if error and not isinstance(error, Exception):
        raise error
    if isinstance(answer, Applied) or (isinstance(answer, str) and answer == "yes"):
        cells = _describe_success(claim, answer if isinstance(answer, Applied) else Applied(), None)
    elif isinstance(answer, str) and answer in ("no", "partial"):
        cells = {"applied": answer}
    else:
        claim.cause = error or claim.cause
        text = redact_text(f"{type(error).__name__}: {error}" if error else repr(answer))[:200]
        fields = {"event": "inconclusive", "request_key": claim.request.key, "step": "inconclusive", "answer": text}
        logger.warning("%s: verify gave %s; expected 'yes', 'no' or 'partial'", claim.request.key, text, extra=fields)
        return False
    yield from claim.append_verification(cells, checked_at)
    _log_event(claim, "verification", "verified, applied={applied}", applied=cells["applied"])
    return True


def _describe_success(claim: Claim, applied: Applied[Any], default_id: object) -> dict[str, Any]:
    result_id = default_id if applied.result_id is None else applied.result_id
    cells = {"applied": "yes", "state": "done", "result_id": _format_id(result_id)}
    if applied.value is not None:
        try:
            cells["value"] = to_json(applied.value, by_alias=False, round_trip=True).decode()
        except Exception as error:
            claim.unstored_value, key, cause = applied.value, claim.request.key, type(error).__name__
            fields = {"event": "unstored_value", "request_key": key}
            logger.warning("%s: the value has no JSON form (%s), so later calls lack it", key, cause, extra=fields)
    return cells


def _format_id(result_id: object) -> str | None:
    return None if result_id is None else clean_text(str(result_id))


def _log_stop(claim: Claim, status: Status) -> Status:
    if status.verdict != "done":
        verdict, reason_code = status.verdict, status.reason_code
        _log_event(claim, "stop", "stopped, {verdict} ({reason_code})", verdict=verdict, reason_code=reason_code)
    return status


def _log_event(claim: Claim, event: str, message: str, **fields: object) -> None:
    if logger.isEnabledFor(logging.INFO):
        fields |= {"event": event, "request_key": claim.request.key, "workflow": claim.workflow}
        logger.info("%s: %s", claim.request.key, message.format_map(fields), extra=fields)
