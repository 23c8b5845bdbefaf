"""`Journal`: the calls that application code makes."""

import math
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import Any, Literal, Self

from ..config.policy import PolicySource
from ..errors import LedgerError
from ..storage.database import Location
from ..storage.rows import read_unapplied_keys, read_workflows
from .attempt import Attempt
from .attempt_context import AttemptContext
from .batch import Coordinator, Task
from .claim import Claim
from .context import JournalContext
from .drivers import SendFunction, advance_steps, check_synchronous, drive_steps, drive_steps_async
from .loop import run_request
from .once import OnceDecorator
from .request import Deadline, create_request
from .results import Applied, Outcome, SendResult, Status
from .steps import Send

type Answer = Applied[Any] | Literal["yes", "no", "partial", "unknown"] | str | None
type SyncVerify = Callable[[str], Answer]
type AsyncVerify = Callable[[str], Awaitable[Answer] | Answer]


class Journal:
    """A ledger that a script keeps in SQLite (a path) or PostgreSQL (a URL). Threads and processes can share it.

    A missing journal is created only at an absolute path or a URL; ":memory:" is a private one, for tests. `policy` is
    a built-in name, a TOML file, a dict or a list of these; `short-loop` supplies a missing limit or base wait.
    `clock` and `sleep` replace the journal's time and `time.sleep`, for tests.
    """

    def __init__(
        self,
        location: Location,
        policy: PolicySource | Sequence[PolicySource] | None = None,
        *,
        clock: Callable[[], float] | None = None,
        sleep: Callable[[float], object] = time.sleep,
    ) -> None:
        self._context, self._sleep = JournalContext(location, policy, clock), sleep

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections. This also happens when the program exits."""
        self._context.sessions.close()

    def run(
        self,
        key: str,
        send: Callable[[Attempt], SendResult],
        *,
        verify: SyncVerify | None = None,
        workflow: str | None = None,
        deadline: Deadline | None = None,
        timeout_s: float | None = None,
        payload: object = None,
        max_wait_s: float = math.inf,
    ) -> Any:
        """Call `send(attempt)` until the request is applied. Return its value as JSON data, or else its result ID.

        `send` returns `Applied`, the result ID, True or None, or raises `NotAppliedError`; anything else is an unknown
        outcome. `verify(key)` resolves one by returning `Applied`, "yes", "no" or "partial". Raises `SendBlockedError`
        if the request cannot go on, or if it would have to wait longer than `max_wait_s` for its next step.
        """
        check_synchronous(send=send, verify=verify)
        claim = self._create_claim(key, verify, workflow, deadline, timeout_s, payload, max_wait_s)
        self._run_claim(claim, send, verify)
        return self._get_value(claim)

    async def run_async(
        self,
        key: str,
        send: Callable[[Attempt], Awaitable[SendResult]],
        *,
        verify: AsyncVerify | None = None,
        workflow: str | None = None,
        deadline: Deadline | None = None,
        timeout_s: float | None = None,
        payload: object = None,
        max_wait_s: float = math.inf,
    ) -> Any:
        """Like `run`, for a coroutine function. A cancellation during `send` is stored as an unknown outcome."""
        if not callable(send):
            raise TypeError(f"send must be a coroutine function, got {send!r}")
        claim = self._create_claim(key, verify, workflow, deadline, timeout_s, payload, max_wait_s)
        await self._run_claim_async(claim, send, verify)
        return self._get_value(claim)

    def once(
        self,
        *,
        key: Callable[..., str],
        verify: AsyncVerify | None = None,
        workflow: str | None = None,
        deadline: Deadline | Callable[..., Deadline | None] | None = None,
        timeout_s: float | None = None,
        payload: Callable[..., object] | None = None,
        max_wait_s: float = math.inf,
    ) -> OnceDecorator:
        """Return `run` as a decorator for a plain or async function. Its value is restored to the annotated type.

        `key`, `payload` and a callable `deadline` get the arguments of each call.
        """

        def create_claim(*arguments: Any, **options: Any) -> Claim:
            due = deadline(*arguments, **options) if callable(deadline) else deadline
            content = payload(*arguments, **options) if payload else None
            return self._create_claim(key(*arguments, **options), verify, workflow, due, timeout_s, content, max_wait_s)

        run, run_async = partial(self._run_claim, verify=verify), partial(self._run_claim_async, verify=verify)
        return OnceDecorator(create_claim, run, run_async, partial(check_synchronous, verify=verify))

    def map[Item](
        self,
        send: Callable[[Attempt, Item], SendResult],
        items: Iterable[Item],
        *,
        key: Callable[[Item], str],
        concurrency: int = 8,
        max_failures: int | None = 20,
        on_outcome: Callable[[Outcome], object] | None = None,
        verify: SyncVerify | None = None,
        workflow: str | None = None,
        deadline: Deadline | None = None,
        timeout_s: float | None = None,
        payload: Callable[[Item], object] | None = None,
        max_wait_s: float = math.inf,
    ) -> list[Outcome]:
        """Run `send(attempt, item)` for each of `items` on `concurrency` threads, and return the outcomes in order.

        A Retry-After pauses the whole batch. After `max_failures` consecutive results that are unknown, denied or
        unreachable, nothing more is started. `on_outcome` gets each outcome as it becomes final.
        """
        check_synchronous(send=send, verify=verify)
        tasks = []
        for index, item in enumerate(items):
            content = payload(item) if payload else None
            claim = self._create_claim(key(item), verify, workflow, deadline, timeout_s, content, max_wait_s)
            tasks.append(Task(index, claim, partial(_send_item, send, item)))
        return self._run_tasks(tasks, verify, concurrency, max_failures, max_wait_s, on_outcome)

    def attempt(
        self,
        key: str,
        *,
        verify: AsyncVerify | None = None,
        workflow: str | None = None,
        deadline: Deadline | None = None,
        timeout_s: float | None = None,
        payload: object = None,
    ) -> AttemptContext:
        """Return a context manager for one attempt, for `with` or `async with`. It never waits.

        Entering it raises `SendBlockedError` unless the request is due. Leaving it normally stores the attempt as
        applied; an exception is stored as `run` stores it, and propagates.
        """
        return AttemptContext(self._create_claim(key, verify, workflow, deadline, timeout_s, payload, 0), verify)

    def get_status(self, key: str) -> Outcome:
        """Return the current verdict of `key`. It takes no lock, writes nothing and sends nothing."""
        claim = self._create_reading_claim(key, can_verify=False)
        status = advance_steps(claim.read_status())
        assert isinstance(status, Status)
        if status.verdict == "retry" and status.schedule:  # no worker has drawn its due time yet
            status = status._replace(next_run_at=None)
        return claim.create_outcome(status)

    def reconcile(self, verify: SyncVerify, *, workflow: str | None = None, concurrency: int = 8) -> list[Outcome]:
        """Verify each unknown outcome that has settled, and return the outcomes of those keys. It sends nothing.

        If the journal has several workflows, `workflow` must name the one that `verify` answers for; "" is none.
        """
        if verify is None:
            raise TypeError("verify must be a function, got None")
        check_synchronous(verify=verify)
        with self._context.database.connect() as connection:
            keys = read_unapplied_keys(connection)
            if workflow is None and len(names := read_workflows(connection)) > 1:
                raise LedgerError("journal_workflows", workflows=", ".join(map(repr, names)))
        verified_keys = set()

        def verify_key(key: str) -> Answer:
            verified_keys.add(key)
            return verify(key)

        keys_in_scope = (key for key, name in keys.items() if workflow in (None, name))
        claims = (self._create_reading_claim(key, can_verify=True) for key in keys_in_scope)
        tasks = [Task(index, claim, str) for index, claim in enumerate(claims)]
        outcomes = self._run_tasks(tasks, verify_key, concurrency, None, 0, None)
        return [outcome for outcome in outcomes if outcome.key in verified_keys]

    def _create_claim(
        self,
        key: str,
        verify: object,
        workflow: str | None,
        deadline: Deadline | None,
        timeout_s: float | None,
        payload: object,
        max_wait_s: float,
    ) -> Claim:
        if verify is not None and not callable(verify):
            raise TypeError(f"verify must be a function, got {verify!r}")
        if timeout_s is None and self._context.database.is_postgres:
            raise LedgerError("journal_timeout_required")
        request = create_request(self._context.policy, key, workflow, deadline, timeout_s, payload)
        return Claim(self._context, request, can_verify=verify is not None, max_wait_s=max(max_wait_s, 0))

    def _create_reading_claim(self, key: str, *, can_verify: bool) -> Claim:
        request = create_request(self._context.policy, key, None, None, None, None)
        claim = Claim(self._context, request, can_verify=can_verify, max_wait_s=0)
        claim.can_send = False
        return claim

    def _get_value(self, claim: Claim) -> Any:
        return claim.get_value()

    def _run_claim(self, claim: Claim, send: SendFunction, verify: AsyncVerify | None) -> None:
        _check_done(claim, drive_steps(run_request(claim), send, verify, self._sleep))

    async def _run_claim_async(self, claim: Claim, send: SendFunction, verify: AsyncVerify | None) -> None:
        _check_done(claim, await drive_steps_async(claim, run_request(claim), send, verify, self._sleep))

    def _run_tasks(
        self,
        tasks: list[Task],
        verify: SyncVerify | None,
        concurrency: int,
        max_failures: int | None,
        max_wait_s: float,
        on_outcome: Callable[[Outcome], object] | None,
    ) -> list[Outcome]:
        for parameter, value in {"concurrency": concurrency, "max_failures": max_failures}.items():
            if not (isinstance(value, int) and value >= 1) and (parameter, value) != ("max_failures", None):
                raise LedgerError("journal_count", parameter=parameter, value=value)
        outcomes: dict[int, Outcome] = {}

        def store_outcome(task: Task, status: Status) -> None:
            outcomes[task.index] = outcome = task.claim.create_outcome(status)
            if on_outcome:
                on_outcome(outcome)

        Coordinator(
            verify,
            store_outcome,
            concurrency=concurrency,
            max_failures=max_failures or math.inf,
            max_wait_s=max_wait_s,
            clock=self._context.clock or time.monotonic,
            sleep=self._sleep,
        ).run_tasks(tasks)
        return [outcomes[index] for index in range(len(outcomes))]


def _send_item[Item](send: Callable[[Attempt, Item], SendResult], item: Item, attempt: Attempt) -> SendResult:
    return send(attempt, item)


def _check_done(claim: Claim, status: Status | Send) -> None:
    assert isinstance(status, Status)
    if status.verdict != "done":
        raise claim.create_blocked_error(status)
