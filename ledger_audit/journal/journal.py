"""`Journal`: the retry loop and the single attempt that scripts call."""

import asyncio
import inspect
import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from types import TracebackType
from typing import Self

from sqlalchemy import select

from ..config.policy import Policy, PolicySource, load_policy
from ..errors import LedgerError
from ..redaction import redact_text
from ..storage.database import Database, Location, open_database
from ..storage.locks import POLL_INTERVAL_S, try_lock_key
from ..storage.schema import RECORDINGS, ROWS
from .attempt import Attempt, UnknownOutcomeError, finish_attempt
from .claim import Claim, JournalContext
from .errors import NotAppliedError
from .request import Deadline, Request, create_request
from .status import Status

type Verify = Callable[[str], object]

DEFAULT_POLICY = "short-loop"
MAX_POLL_INTERVAL_S = 0.5
logger = logging.getLogger("ledger_audit.journal")


class Journal:
    """A ledger that a script keeps in SQLite (a path) or PostgreSQL (a URL). Threads and processes can share it.

    `policy` is a built-in name, a TOML file, a dict or a list of these; `short-loop` supplies a missing limit or base
    wait. `clock` and `sleep` replace the journal's time and `time.sleep`, for tests.
    """

    def __init__(
        self,
        location: Location,
        policy: PolicySource | Sequence[PolicySource] | None = None,
        *,
        clock: Callable[[], float] | None = None,
        sleep: Callable[[float], object] = time.sleep,
    ) -> None:
        loaded_policy = _load_policy(policy)
        self._context = JournalContext(_open_journal(location), loaded_policy, clock, {})
        self._sleep = sleep

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections. This also happens when the program exits."""
        self._context.database.close()

    def run(
        self,
        key: str,
        send: Callable[[Attempt], object],
        *,
        verify: Verify | None = None,
        workflow: str | None = None,
        deadline: Deadline | None = None,
        timeout_s: float | None = None,
        payload: object = None,
        max_wait_s: float = math.inf,
    ) -> str | None:
        """Call `send(attempt)` until the request is applied, and return its result ID, also if it was done earlier.

        `send` returns None, True or the result ID, or raises `NotAppliedError`; anything else is an unknown outcome.
        `verify(key)` resolves an unknown outcome by returning "yes", "no" or "partial". Raises `SendBlockedError` if
        the request cannot go on, or if it would have to wait longer than `max_wait_s` for its next step.
        """
        _check_function("send", send)
        request = self._create_request(key, verify, workflow, deadline, timeout_s, payload)
        send_error: Exception | None = None
        while True:
            with self._wait_for_claim(request, max_wait_s) as claim:
                status, verify_error = _advance_request(claim, verify)
                if status.is_due and (send_error := _call_send(send, Attempt(claim))) is not None:
                    continue
                if status.is_due or status.verdict == "done":
                    return claim.get_last_value("result_id")
                if status.next_run_at is None or (wait_s := status.next_run_at - claim.get_time()) > max_wait_s:
                    raise claim.create_blocked_error(status) from verify_error or send_error
            step = "verify" if status.needs_verification else status.verdict
            context = {"step": step, "wait_s": wait_s, "last_error": claim.get_last_value("error")}
            logger.info("%s: %s in %.1f s", key, step, wait_s, extra=context)
            self._sleep(max(wait_s, 0))

    def attempt(
        self,
        key: str,
        *,
        verify: Verify | None = None,
        workflow: str | None = None,
        deadline: Deadline | None = None,
        timeout_s: float | None = None,
        payload: object = None,
    ) -> AttemptContext:
        """Return a context manager for one attempt, for `with` or `async with`. It never waits.

        Entering it raises `SendBlockedError` unless the request is due. Leaving it normally stores the attempt as
        applied; `NotAppliedError` stores it as not applied, and any other exception as unknown. Both propagate.
        """
        request = self._create_request(key, verify, workflow, deadline, timeout_s, payload)
        return AttemptContext(self._context, request, verify)

    def _create_request(
        self,
        key: str,
        verify: Verify | None,
        workflow: str | None,
        deadline: Deadline | None,
        timeout_s: float | None,
        payload: object,
    ) -> Request:
        if verify is not None:
            _check_function("verify", verify)
        if timeout_s is None and not self._context.database.path:
            raise LedgerError("journal_timeout_required")
        return create_request(self._context.policy, key, workflow, deadline, timeout_s, payload)

    def _wait_for_claim(self, request: Request, max_wait_s: float) -> Claim:
        started_at = time.monotonic()
        while not (lock := try_lock_key(self._context.database, request.key)):
            if (waited_s := time.monotonic() - started_at) >= max_wait_s:
                break
            time.sleep(min(POLL_INTERVAL_S + waited_s / 10, MAX_POLL_INTERVAL_S))
        return Claim(self._context, request, lock)


class AttemptContext:
    """The context manager that `Journal.attempt` returns."""

    def __init__(self, context: JournalContext, request: Request, verify: Verify | None) -> None:
        self._context, self._request, self._verify = context, request, verify

    def __enter__(self) -> Attempt:
        claim = Claim(self._context, self._request, try_lock_key(self._context.database, self._request.key))
        try:
            status, verify_error = _advance_request(claim, self._verify)
            if not status.is_due:
                raise claim.create_blocked_error(status) from verify_error
        except BaseException:
            claim.release()
            raise
        self._claim, self._attempt = claim, Attempt(claim)
        return self._attempt

    def __exit__(self, error_type: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        with self._claim:
            finish_attempt(self._attempt, error)

    async def __aenter__(self) -> Attempt:
        entering = asyncio.get_running_loop().run_in_executor(None, self.__enter__)
        try:
            return await asyncio.shield(entering)
        except asyncio.CancelledError:
            # The thread cannot be interrupted, and may still start the attempt.
            await asyncio.wait([entering])
            if not entering.exception():
                await self.__aexit__(None, NotAppliedError("cancelled before the send"), None)
            raise

    async def __aexit__(self, error_type: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, self.__exit__, error_type, error, None))


def _load_policy(policy: PolicySource | Sequence[PolicySource] | None) -> Policy:
    sources = [policy] if isinstance(policy, str | PathLike | Mapping) else list(policy or ())
    loaded = load_policy(sources)
    if math.isnan(loaded.max_attempts) or math.isnan(loaded.backoff.base_s):
        return load_policy([DEFAULT_POLICY, *sources])
    return loaded


def _open_journal(location: Location) -> Database:
    database = open_database(location, create=True, use_wal=True)
    with database.connect() as connection:
        # Such a journal belongs to a ledger file, whose requests the gate cannot see.
        if connection.scalar(select(RECORDINGS.c.id).limit(1)) and not connection.scalar(select(ROWS.c.id).limit(1)):
            raise LedgerError("journal_of_ledger", name=database.name)
    return database


def _check_function(parameter: str, function: object) -> None:
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise TypeError(f"{parameter} must be a synchronous function, got {function!r}; async code uses attempt()")


def _advance_request(claim: Claim, verify: Verify | None) -> tuple[Status, Exception | None]:
    """Verify an outcome that has settled, and start an attempt if one is due. Also return what `verify` raised."""
    status, error = claim.start_if_due(), None
    if verify and status.needs_verification:
        # A verification is dated at its start, which is the earliest time that it can describe.
        if (checked_at := claim.get_time()) < (status.next_run_at or 0):
            return status, None
        try:
            outcome = verify(claim.request.key)
        except Exception as raised:
            outcome, error = None, raised
        if isinstance(outcome, str) and outcome in ("yes", "no", "partial"):
            claim.append_verification(outcome, checked_at)
            status = claim.start_if_due()
        else:
            answer = redact_text(f"{type(error).__name__}: {error}" if error else repr(outcome))[:200]
            logger.warning(
                "%s: verify gave %s; expected 'yes', 'no' or 'partial'",
                claim.request.key,
                answer,
                extra={"step": "inconclusive", "answer": answer},
            )
    return status._replace(next_run_at=None) if status.needs_verification else status, error


def _call_send(send: Callable[[Attempt], object], attempt: Attempt) -> Exception | None:
    """Run one attempt and store its result. Return the error unless it was applied."""
    try:
        result = send(attempt)
        if isinstance(result, str):
            attempt.result_id = result
        elif result is not None and result is not True:
            raise UnknownOutcomeError(f"send returned {type(result).__name__}; expected None, True or str")
    except BaseException as error:
        finish_attempt(attempt, error)
        if not isinstance(error, Exception):
            raise
        return error
    finish_attempt(attempt, None)
    return None
