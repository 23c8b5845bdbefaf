"""Run the steps of many requests: one coordinator decides and commits in groups, and threads only call the target."""

import heapq
import math
import signal
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue

from ..errors import LedgerError
from ..storage.sessions import JournalRow, Session
from .claim import Claim
from .drivers import SendFunction, Sleep, VerifyFunction, call_send, call_verify
from .errors import NotSentError
from .loop import run_request
from .results import Status
from .steps import Append, Evaluate, Reply, Send, Step, Verify, Wait


class Task:
    """A request in a batch. `index` is its position in the input."""

    def __init__(self, index: int, claim: Claim, send: SendFunction) -> None:
        self.index, self.claim, self.send, self.steps = index, claim, send, run_request(claim)


class Coordinator:
    """At most `concurrency` tasks hold a lock or a thread. `on_status` gets the last status of each."""

    def __init__(
        self,
        verify: VerifyFunction | None,
        on_status: Callable[[Task, Status], None],
        *,
        concurrency: int,
        max_failures: float,
        max_wait_s: float,
        clock: Callable[[], float],
        sleep: Sleep,
    ) -> None:
        self._verify, self._on_status, self._clock, self._sleep = verify, on_status, clock, sleep
        self._concurrency, self._max_failures, self._max_wait_s = concurrency, max_failures, max_wait_s
        self._unbegun: deque[Task] = deque()
        self._tasks: set[Task] = set()  # begun and not ended
        self._waiting: list[tuple[float, int, Task]] = []  # a heap by due time
        self._ready: deque[tuple[Task, object]] = deque()  # each with the reply to its last step
        self._calls: SimpleQueue[tuple[Task, Send | Verify] | None] = SimpleQueue()
        self._replies: SimpleQueue[tuple[Task, Reply]] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._call_count = self._failure_count = 0
        self._paused_until, self._is_halted = -math.inf, False
        self._is_sleeping = False
        self._error: BaseException | None = None

    def run_tasks(self, tasks: Iterable[Task]) -> None:
        """Run `tasks` to their end. An exception is raised once the results of the calls in flight are stored."""
        self._unbegun.extend(tasks)
        try:
            try:
                with self._defer_interrupt():
                    self._run_rounds()
            except BaseException as error:
                self._abort(error)
                self._join_threads()
                self._call_count = self._replies.qsize()  # an interrupt can leave the count wrong
                self._run_rounds()
        finally:
            self._join_threads()  # no lock may be released while its attempt is live
            for task in self._tasks:
                task.steps.close()
        if self._error:
            raise self._error

    @contextmanager
    def _defer_interrupt(self) -> Iterator[None]:
        """Let the first Ctrl+C end the batch between rounds. Raised within one, it would lose results."""

        def handle_interrupt(*_: object) -> None:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            self._error = self._error or KeyboardInterrupt()
            if self._is_sleeping:
                raise self._error

        is_main_thread = threading.current_thread() is threading.main_thread()
        if is_deferred := is_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, handle_interrupt)
        try:
            yield
        finally:
            if is_deferred:
                signal.signal(signal.SIGINT, signal.default_int_handler)

    def _join_threads(self) -> None:
        for _ in self._threads:
            self._calls.put(None)
        for thread in self._threads:
            thread.join()

    def _run_rounds(self) -> None:
        while self._call_count or self._waiting or self._unbegun or self._ready:
            self._collect_replies()
            self._advance_ready_tasks()
            if self._error:
                self._abort(self._error)
            self._admit_tasks()
            self._advance_ready_tasks()

    def _halt(self) -> None:
        """Start nothing more. Each remaining task ends with its current status."""
        self._is_halted = True
        for task in (*self._tasks, *self._unbegun):
            task.claim.halt()

    def _abort(self, error: BaseException) -> None:
        self._error = self._error or error
        self._unbegun.clear()
        self._waiting.clear()
        self._halt()

    def _get_admission_time(self) -> float:
        """Return the time from which another task can take a thread."""
        if self._call_count >= self._concurrency or not (self._unbegun or self._waiting):
            return math.inf
        if self._is_halted:
            return -math.inf
        return max(self._paused_until, -math.inf if self._unbegun else self._waiting[0][0])

    def _admit_tasks(self) -> None:
        now = math.inf if self._is_halted else self._clock()
        for _ in range(self._concurrency - self._call_count if now >= self._paused_until else 0):
            if self._waiting and self._waiting[0][0] <= now:
                self._ready.append((heapq.heappop(self._waiting)[2], None))
            elif self._unbegun:
                self._tasks.add(task := self._unbegun.popleft())
                self._ready.append((task, None))

    def _collect_replies(self) -> None:
        """Wait until a call has ended or a task can be admitted, and take every reply."""
        wait_s = 0 if self._ready else max(self._get_admission_time() - self._clock(), 0)
        if wait_s and not self._call_count:
            self._is_sleeping = True
            if not self._error:
                self._sleep(wait_s)
            self._is_sleeping = False
        with suppress(Empty):
            while self._call_count:
                # Windows delivers Ctrl+C only between waits.
                task, reply = self._replies.get(timeout=min(wait_s, 1))
                self._call_count, wait_s = self._call_count - 1, 0
                self._ready.append((task, reply))

    def _advance_ready_tasks(self) -> None:
        """Resume the ready tasks until each one waits, calls the target or ends."""
        while self._ready:
            evaluations: list[tuple[Task, Evaluate]] = []
            appends: dict[Session, list[tuple[Task, Append]]] = defaultdict(list)
            while self._ready:
                task, reply = self._ready.popleft()
                step = self._resume_task(task, reply)
                if isinstance(step, Append):
                    appends[step.session].append((task, step))
                elif isinstance(step, Evaluate):
                    evaluations.append((task, step))
                elif isinstance(step, Wait):
                    heapq.heappush(self._waiting, (self._clock() + step.seconds, task.index, task))
                elif step:
                    self._dispatch_call(task, step)
            for session, group in appends.items():
                self._commit_group(session, group)
            if evaluations:
                from .evaluation import evaluate_requests

                tasks, steps = zip(*evaluations, strict=True)
                self._ready.extend(zip(tasks, evaluate_requests(steps), strict=True))

    def _resume_task(self, task: Task, reply: object) -> Step | None:
        """Return the next step of `task`, or None if it has ended."""
        previous_result = task.claim.result
        try:
            step = task.steps.send(reply)
        except StopIteration as stop:
            self._tasks.remove(task)
            self._report_status(task, stop.value)
        except BaseException as error:
            self._tasks.remove(task)
            self._abort(error)
        else:
            if task.claim.result is not previous_result:
                self._count_result(task.claim.result)
            return step
        return None

    def _report_status(self, task: Task, status: Status) -> None:
        try:
            if not self._error:
                self._on_status(task, status)
        except BaseException as error:
            self._abort(error)

    def _count_result(self, result: JournalRow) -> None:
        is_outage = result["applied"] == "unknown" or result.get("error_class") in ("denied", "unreachable")
        self._failure_count = self._failure_count + 1 if is_outage else 0
        if retry_after_s := float(result.get("retry_after") or 0):
            self._paused_until = max(self._paused_until, self._clock() + retry_after_s)
        if not self._is_halted and (self._failure_count >= self._max_failures or retry_after_s > self._max_wait_s):
            self._halt()

    def _commit_group(self, session: Session, group: list[tuple[Task, Append]]) -> None:
        error = None
        try:
            session.append_rows([step.row for _, step in group])
        except LedgerError as raised:
            error = raised
        if error and error.code == "journal_conflict" and len(group) > 1:  # only some of the rows conflict
            for member in group:
                self._commit_group(session, [member])
        else:
            self._ready.extend((task, error) for task, _ in group)

    def _dispatch_call(self, task: Task, step: Send | Verify) -> None:
        if self._error:
            error = NotSentError("the batch ended before the send") if isinstance(step, Send) else self._error
            self._ready.append((task, Reply(error=error)))
            return
        if self._call_count == len(self._threads):
            thread = threading.Thread(target=copy_context().run, args=[self._serve_calls], name="ledger-audit-send")
            thread.start()
            self._threads.append(thread)
        self._calls.put((task, step))
        self._call_count += 1

    def _serve_calls(self) -> None:
        for task, step in iter(self._calls.get, None):
            if isinstance(step, Send):
                self._replies.put((task, call_send(task.send, step.attempt)))
            else:
                self._replies.put((task, call_verify(self._verify, step.key)))
