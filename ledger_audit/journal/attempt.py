"""A started attempt, and the HTTP calls that observed clients make while it is open."""

import itertools
import os
import threading
from contextvars import ContextVar
from dataclasses import dataclass

event_counter = itertools.count(1)  # orders the starts and ends of this process's attempts
_current_attempt: ContextVar[Attempt | None] = ContextVar("ledger_audit_attempt", default=None)
_open_attempts: set[Attempt] = set()
_mutex = threading.Lock()


@dataclass(eq=False)
class HttpCall:
    """A call that can change something. The defaults describe one that is in flight or has lost its reply."""

    status: int | None = None
    retry_after: float | None = None
    has_connected: bool = True
    may_hide_retries: bool = False


class Attempt:
    """An attempt whose start row is durable. Set `result_id` to store the target's ID for the result."""

    def __init__(self, request_key: str, number: int, timeout_s: float | None, lock_descriptor: int) -> None:
        self.request_key, self.number, self.timeout_s = request_key, number, timeout_s
        self.result_id: str | int | None = None
        self._lock_descriptor, self._start_event = lock_descriptor, next(event_counter)
        self._parent: Attempt | None = None
        self._has_failed = self._has_forked = False
        self._calls: list[HttpCall] = []
        self._unattributed_calls: list[HttpCall] = []  # made outside any attempt, perhaps on behalf of this one

    def __repr__(self) -> str:
        return f"Attempt(request_key={self.request_key!r}, number={self.number})"


def get_attempt() -> Attempt:
    """Return the attempt that the calling thread or task is sending. Raises `LookupError` outside a send."""
    if (attempt := _current_attempt.get()) is None:
        raise LookupError("get_attempt() was called outside a send")
    return attempt


def enter_attempt(attempt: Attempt) -> None:
    """Make `attempt` the current one of this thread or task."""
    attempt._parent = _current_attempt.get()
    _current_attempt.set(attempt)
    with _mutex:
        _open_attempts.add(attempt)


def exit_attempt(attempt: Attempt, error: BaseException | None) -> None:
    """Undo `enter_attempt`. `error` is what the send raised."""
    _current_attempt.set(attempt._parent)
    with _mutex:
        _open_attempts.discard(attempt)
        attempt._has_failed = error is not None


def register_call() -> HttpCall:
    """Attribute the next call to the current attempt and those around it, or else to every open attempt."""
    call, attempt, is_attributed = HttpCall(), _current_attempt.get(), False
    with _mutex:
        while attempt:
            if attempt._has_failed:  # a task or thread has outlived its attempt, whose result omits this call
                raise RuntimeError(f"{attempt!r} has ended with an error, so its tasks and threads must not send")
            if attempt in _open_attempts:
                attempt._calls.append(call)
                is_attributed = True
            attempt = attempt._parent
        for attempt in () if is_attributed else _open_attempts:
            attempt._unattributed_calls.append(call)
    return call


def _register_fork() -> None:
    """The calls of a child process are not observed, so those of its parent prove nothing."""
    for attempt in tuple(_open_attempts):
        attempt._has_forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_register_fork)
