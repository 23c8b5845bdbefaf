"""One worker's exclusive access to a request: its lock, its rows, and each row that the worker appends."""

import json
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from ..config.policy import Policy
from ..errors import LedgerError
from ..model.keys import is_damaged_key
from ..model.shell import quote_command
from ..storage.database import BUSY_TIMEOUT_S
from ..storage.locks import Lock, list_lock_names
from ..storage.rows import find_open_attempt, format_time, get_lease_end, remove_retracted
from ..storage.sessions import JournalRow
from .context import JournalContext
from .errors import SendBlockedError
from .request import Request
from .results import DONE, KEY_CONFLICT, NEW, RUNNING, Outcome, Status
from .steps import Append, Evaluate, Steps

_RECONNECT_INTERVAL_S = 0.2
_ABANDONED = {"error": "worker ended without a result", "error_class": "transient", "applied": "unknown"}
# Repeated on every row of an attempt.
_ATTEMPT_COLUMNS = ("run_id", "request_key", "attempts", "max_attempts", "base_wait_s", "workflow", "payload_hash")


class Claim:
    """Reads and appends the rows of `request` under `lock`. Without a lock it only reads."""

    def __init__(self, context: JournalContext, request: Request, *, can_verify: bool, max_wait_s: float) -> None:
        self.context, self.request = context, request
        self.can_send, self.can_verify, self.max_wait_s = True, can_verify, max_wait_s
        self.lock: Lock | None = None
        self.rows: list[JournalRow] = []  # of this key, without retractions
        self.result: JournalRow = {}  # of the last send
        self.cause: BaseException | None = None  # what the last send or verification raised
        self.unstored_value: object = None  # an `Applied.value` that has no JSON form
        self._related_rows: list[JournalRow] = []

    def halt(self) -> None:
        """Make the retry loop end at its next decision. The result of a started attempt is still stored."""
        self.can_send, self.can_verify, self.max_wait_s = False, False, -1

    def try_lock(self) -> bool:
        """Take the lock, and return False if another worker holds it."""
        self.lock = self.context.sessions.try_lock(list_lock_names(self.request.key, self.request.normalized_key))
        return self.lock is not None

    def release(self) -> None:
        """Release the lock, if it is held."""
        lock, self.lock = self.lock, None
        if lock:
            lock.release()

    @property
    def workflow(self) -> str | None:
        return self.request.workflow or self.get_last_value("workflow")

    def get_policy(self) -> Policy:
        """Return the request's policy. It keeps the proof settings that its rows were written under."""
        hashes = frozenset(row["policy_hash"] for row in self.rows if row.get("policy_hash"))
        return self.context.get_policy(self.workflow, hashes)

    def get_last_value(self, column: str) -> str | None:
        """Return the request's latest non-null value in `column`, or None."""
        for row in reversed(self.rows):
            if value := row.get(column):
                return str(value)
        return None

    def get_time(self) -> float:
        """Return the journal's time."""
        if self.context.clock:
            return self.context.clock()
        return (self.lock.session if self.lock else self.context.sessions.get_session()).get_time()

    def get_value(self) -> Any:
        """Return the value of a request that is done, or else its result ID."""
        if self.unstored_value is not None:
            return self.unstored_value
        return json.loads(text) if (text := self.get_last_value("value")) else self.get_last_value("result_id")

    def create_outcome(self, status: Status) -> Outcome:
        """Return `status` in its public form."""
        if status.verdict == "done":
            return Outcome(self.request.key, status.verdict, status.reason_code, self.get_value())
        next_run_at = datetime.fromtimestamp(status.next_run_at, UTC) if status.next_run_at else None
        last_error = None if status.reason_code == "running" else self.get_last_value("error")
        return Outcome(self.request.key, status.verdict, status.reason_code, None, next_run_at, last_error)

    def create_blocked_error(self, status: Status) -> SendBlockedError:
        """Return the exception that reports `status`."""
        outcome = self.create_outcome(status)
        error = SendBlockedError(
            outcome.key,
            outcome.verdict,
            outcome.reason_code,
            outcome.next_run_at,
            self.get_last_value("result_id") if status.verdict == "done" else None,
            outcome.last_error,
            quote_command(["ledger-audit", "record", self.context.database.name, outcome.key]),
            "reconcile" if status.needs_verification else status.verdict,
        )
        error.__cause__ = self.cause
        return error

    def read_status(self) -> Steps[Status]:
        """Return the request's status without a lock and without writing."""
        self._read_rows()
        return self._find_shortcut() or (yield self._create_evaluation())

    def start_if_due(self) -> Steps[Status]:
        """Return the request's status. If it is due and `can_send`, a new attempt's start row is durable on return."""
        while True:
            try:
                self._read_rows()
                status = yield from self._decide()
                if status.is_due and not self.can_send:
                    return status._replace(is_due=False)
                if status.is_due:
                    yield from self._append_row(self._create_start_row())
                return status
            except LedgerError as error:
                if error.code != "journal_conflict":  # `record` appended a row since the read
                    raise

    def append_result(self, cells: JournalRow) -> Steps[None]:
        """Append the result of the started attempt. It has been sent, so this waits for a database that restarts."""
        self.result, start_row, timeout_at = cells, self.rows[-1], time.monotonic() + BUSY_TIMEOUT_S
        row, cause = None, ""
        while time.monotonic() < timeout_at:
            try:
                if not self.lock:
                    if not self.try_lock():
                        time.sleep(_RECONNECT_INTERVAL_S)
                        continue
                    self._read_rows()
                    # A commit can succeed although its reply was lost.
                    if row and any(row.items() <= stored.items() for stored in self.rows):
                        return
                row = row or self._create_result_row(start_row, cells)
                yield from self._append_row(row)
                return
            except LedgerError as error:
                cause = str(error)
                if not self.context.database.is_postgres and error.code != "journal_conflict":
                    break
                if not self.lock:
                    time.sleep(_RECONNECT_INTERVAL_S)
                self.release()
        raise LedgerError("journal_result_lost", key=self.request.key, cause=cause)

    def append_verification(self, cells: JournalRow, checked_at: float) -> Steps[None]:
        """Append `cells` for the last attempt, unless a recording has changed the request since it was read."""
        last_attempt = next(row for row in reversed(self._get_ordered_rows()) if row["attempts"] != "0")
        try:
            yield from self._append_row(_extend_attempt(last_attempt, {**cells, "checked_at": format_time(checked_at)}))
        except LedgerError as error:
            if error.code != "journal_conflict":
                raise

    def _decide(self) -> Steps[Status]:
        request = self.request
        if self.rows:
            if self.lock and (start_row := find_open_attempt(self.rows)):
                if self.get_time() < (lease_end := get_lease_end(start_row)):
                    return RUNNING._replace(next_run_at=lease_end)
                yield from self._append_row(self._create_result_row(start_row, _ABANDONED))
            if (proposal := self._propose_change()) and (yield self._create_evaluation(proposal)) == KEY_CONFLICT:
                return KEY_CONFLICT
        shortcut = self._find_shortcut()
        if not self.lock:
            return DONE if shortcut is DONE else RUNNING
        if shortcut:
            return shortcut

        own_deadlines = [row["deadline"] for row in self.rows if row.get("deadline") and not row.get("recorded_by")]
        if self.rows and request.deadline and [request.deadline] != own_deadlines[-1:]:
            yield from self._append_row(_extend_attempt(self._get_ordered_rows()[-1], {"deadline": request.deadline}))
        status: Status = yield self._create_evaluation()
        if status.schedule:
            yield from self._append_row(_extend_attempt(self._get_ordered_rows()[-1], status.schedule))
        return status

    def _find_shortcut(self) -> Status | None:
        """Return the engine's status for a key that is new or done, or None if the engine must decide."""
        key, deadline, rows = self.request.key, self.request.deadline, self._related_rows
        if not rows:
            return None if is_damaged_key(key) or (deadline and deadline <= format_time(self.get_time())) else NEW
        is_own = all(row["request_key"] == key and not row.get("recorded_by") for row in rows)
        return DONE if is_own and rows[-1].get("applied") == "yes" else None

    def _propose_change(self) -> JournalRow | None:
        """Return the attempt that the call would add, if it has another workflow or payload than the stored ones."""
        values = {"workflow": self.request.workflow, "payload_hash": self.request.payload_hash}
        if all(value is None or self.get_last_value(column) in (None, value) for column, value in values.items()):
            return None
        return self._create_result_row(self._create_start_row(), _ABANDONED)

    def _create_evaluation(self, proposal: JournalRow | None = None) -> Evaluate:
        rows = remove_retracted(self._related_rows)
        if proposal or not self.rows:
            rows.append(proposal or self._create_unsent_row())
        return Evaluate(self.request.key, rows, self.get_policy(), self.get_time())

    def _create_unsent_row(self) -> JournalRow:
        request, policy = self.request, self.context.get_policy(self.request.workflow)
        return {
            "run_id": request.key,
            "request_key": request.key,
            "attempts": "0",
            "deadline": request.deadline,
            "max_attempts": f"{policy.max_attempts:.15g}",
            "base_wait_s": f"{policy.backoff.base_s:.15g}",
        }

    def _create_start_row(self) -> dict[str, Any]:
        request = self.request
        previous = self._get_ordered_rows()[-1] if self.rows else self._create_unsent_row()
        cells = {
            "attempts": str(int(previous["attempts"]) + 1),
            "state": "running",
            "first_sent_at": format_time(self.get_time()),
            "timeout_s": request.timeout_s,
            "deadline": None if self.rows else request.deadline,
            "workflow": self.workflow,
            "payload_hash": request.payload_hash or self.get_last_value("payload_hash"),
        }
        return _extend_attempt(previous, cells)

    def _create_result_row(self, start_row: JournalRow, cells: JournalRow) -> dict[str, Any]:
        # A clock that was set back must not date a result before its start.
        result_at = max(format_time(self.get_time()), str(start_row["first_sent_at"]))
        row = _extend_attempt(start_row, cells)
        row["result_at"] = result_at
        return row

    def _get_ordered_rows(self) -> Sequence[JournalRow]:
        """Return the rows by run and attempt, so that the last one is on the request's current attempt."""
        run_ids = list(dict.fromkeys(row["run_id"] for row in self.rows))
        return sorted(self.rows, key=lambda row: (run_ids.index(row["run_id"]), int(row["attempts"])))

    def _read_rows(self) -> None:
        key, session = self.request.key, self.lock.session if self.lock else self.context.sessions.get_session()
        self._related_rows = rows = session.read_related_rows(key, self.request.normalized_key)
        self.rows = [row for row in remove_retracted(rows) if row["request_key"] == key] if rows else []

    def _append_row(self, row: dict[str, Any]) -> Steps[None]:
        assert self.lock
        row["normalized_key"] = self.request.normalized_key
        row["sequence"] = [stored["request_key"] for stored in self._related_rows].count(self.request.key)
        row["policy_hash"] = self.context.store_policy(self.workflow)
        if error := (yield Append(self.lock.session, row)):
            raise error
        self._related_rows.append(row)
        self.rows.append(row)


def _extend_attempt(row: JournalRow, cells: JournalRow) -> dict[str, Any]:
    """Return a new row with `cells` for the attempt that `row` belongs to."""
    extension = {column: row.get(column) for column in _ATTEMPT_COLUMNS}
    extension.update(cells)
    return extension
