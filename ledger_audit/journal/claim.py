"""One worker's exclusive access to a request: its lock, its rows, and each row that the gate appends."""

import shlex
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

from ..config.policy import Policy
from ..errors import LedgerError
from ..storage.database import BUSY_TIMEOUT_S, Database
from ..storage.locks import Lock, try_lock_key
from ..storage.policies import read_policies, store_policy, tighten_policy
from ..storage.rows import (
    Row,
    find_open_attempt,
    format_time,
    get_lease_end,
    insert_row,
    read_similar_rows,
    remove_retracted,
)
from .errors import SendBlockedError
from .request import Request
from .status import Status, find_shortcut

_RECONNECT_INTERVAL_S = 0.2
_ABANDONED = {"error": "worker ended without a result", "error_class": "transient", "applied": "unknown"}
# Repeated on every row of an attempt.
_ATTEMPT_COLUMNS = ("run_id", "request_key", "attempts", "max_attempts", "base_wait_s", "workflow", "payload_hash")


class JournalContext(NamedTuple):
    """What the claims of one `Journal` share. `policy_hashes` caches the hash of each workflow's stored policy."""

    database: Database
    policy: Policy
    clock: Callable[[], float] | None
    policy_hashes: dict[str | None, str]


class Claim:
    """Reads and appends the rows of `request` under `lock`. Without a lock it only reads."""

    def __init__(self, context: JournalContext, request: Request, lock: Lock | None) -> None:
        self.request, self.lock = request, lock
        self._context, self._database = context, context.database
        self._stored_rows: list[Row] = []
        self.rows: list[Row] = []  # of this key, without retractions

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def release(self) -> None:
        """Release the lock, if it is held."""
        lock, self.lock = self.lock, None
        if lock:
            lock.release()

    @property
    def workflow(self) -> str | None:
        return self.request.workflow or self.get_last_value("workflow")

    @property
    def policy(self) -> Policy:
        return self._context.policy.get_workflow(self.workflow)

    def get_last_value(self, column: str) -> str | None:
        """Return the request's latest non-null value in `column`, or None."""
        return next((row[column] for row in reversed(self.rows) if row.get(column)), None)

    def get_time(self) -> float:
        """Return the journal's time."""
        if self._context.clock:
            return self._context.clock()
        assert self.lock
        with self._database.translate_errors():
            return self.lock.get_time()

    def start_if_due(self) -> Status:
        """Return the request's status. If it is due, the start row of a new attempt is durable on return."""
        while True:
            try:
                self._read_rows()
                if (status := self._decide()).is_due:
                    self._append_start_row()
                return status
            except LedgerError as error:
                if error.code != "journal_conflict":  # `record` appended a row since the read
                    raise

    def append_result(self, start_row: Row, cells: Row) -> None:
        """Append the result of an attempt. The send has happened, so this waits for a database that is restarting."""
        timeout_at = time.monotonic() + BUSY_TIMEOUT_S
        row, cause = None, ""
        while time.monotonic() < timeout_at:
            try:
                if not self.lock:
                    time.sleep(_RECONNECT_INTERVAL_S)
                    self.lock = try_lock_key(self._database, self.request.key)
                    if not self.lock:
                        continue
                    self._read_rows()
                row = row or _extend_attempt(start_row, cells) | {"result_at": self._format_result_time(start_row)}
                # A commit can succeed although its reply was lost.
                if not any(row.items() <= stored.items() for stored in self.rows):
                    self._append_row(row)
                return
            except LedgerError as error:
                cause = str(error)
                if self._database.path and error.code != "journal_conflict":
                    break
                self.release()
        raise LedgerError("journal_result_lost", key=self.request.key, cause=cause)

    def append_verification(self, outcome: str, checked_at: float) -> None:
        """Append `outcome` for the last attempt, unless a recording has changed the request since it was read."""
        cells = {
            "applied": outcome,
            "checked_at": format_time(checked_at),
            "state": "done" if outcome == "yes" else None,
        }
        last_attempt = next(row for row in reversed(self._get_ordered_rows()) if row["attempts"] != "0")
        try:
            self._append_row(_extend_attempt(last_attempt, cells))
        except LedgerError as error:
            if error.code != "journal_conflict":
                raise

    def create_blocked_error(self, status: Status) -> SendBlockedError:
        """Return the exception that reports `status`."""
        is_done = status.verdict == "done"
        return SendBlockedError(
            self.request.key,
            status.verdict,
            status.reason_code,
            datetime.fromtimestamp(status.next_run_at, UTC) if status.next_run_at else None,
            self.get_last_value("result_id") if is_done else None,
            None if is_done or status.reason_code == "running" else self.get_last_value("error"),
            shlex.join(["ledger-audit", "record", self._database.name, self.request.key]),
            "reconcile" if status.needs_verification else status.verdict,
        )

    def _decide(self) -> Status:
        request = self.request
        if self._has_conflict():
            return Status("invalid", "key_conflict")
        if not self.lock:
            shortcut = find_shortcut(request, self._stored_rows, 0) if self.rows else None
            return shortcut or Status("reconcile", "running")
        now = self.get_time()
        if shortcut := find_shortcut(request, self._stored_rows, now):
            return shortcut

        if start_row := find_open_attempt(self.rows):
            if now < (lease_end := get_lease_end(self._database, start_row)):
                return Status("reconcile", "running", next_run_at=lease_end)
            self._append_row(
                _extend_attempt(start_row, _ABANDONED | {"result_at": self._format_result_time(start_row)})
            )
        own_deadlines = [row["deadline"] for row in self.rows if row.get("deadline") and not row.get("recorded_by")]
        if self.rows and request.deadline and [request.deadline] != own_deadlines[-1:]:
            self._append_row(_extend_attempt(self._get_ordered_rows()[-1], {"deadline": request.deadline}))
        if (status := self._evaluate()).schedule:
            self._append_row(_extend_attempt(self._get_ordered_rows()[-1], status.schedule))
            if status.next_run_at and status.next_run_at <= self.get_time():
                status = self._evaluate()
        return status

    def _evaluate(self) -> Status:
        from .evaluation import evaluate_request

        rows = remove_retracted(self._stored_rows) + ([] if self.rows else [self._create_unsent_row()])
        policy = self.policy
        hashes = {row["policy_hash"] for row in self.rows if row.get("policy_hash")}
        if hashes := hashes - {self._context.policy_hashes.get(self.workflow)}:
            with self._database.connect() as connection:
                policy = tighten_policy(policy, read_policies(connection, hashes).values())
            # `exact_keys` is the only way out of `similar_key`, so the caller's value stands.
            policy = policy.model_copy(update={"exact_keys": self.policy.exact_keys})
        return evaluate_request(self.request.key, rows, policy, self.get_time())

    def _has_conflict(self) -> bool:
        """Return whether the key is stored with another workflow, or with a payload that may not change."""
        request = self.request
        if request.workflow and self.get_last_value("workflow") not in (None, request.workflow):
            return True
        if not request.payload_hash or self.get_last_value("payload_hash") in (None, request.payload_hash):
            return False
        # As in the rule `payload-changed`, a resumed run and a regenerated output may have new content.
        last_row = self._get_ordered_rows()[-1]
        last_result = (self.get_last_value("error_class"), self.get_last_value("applied"))
        is_regenerated = last_result == ("bad_output", "no") and not find_open_attempt(self.rows)
        return self.get_last_value("applied") == "yes" or not (last_row["attempts"] == "0" or is_regenerated)

    def _create_unsent_row(self) -> Row:
        request, policy = self.request, self.policy
        return {
            "run_id": request.key,
            "request_key": request.key,
            "attempts": "0",
            "deadline": request.deadline,
            "max_attempts": f"{policy.max_attempts:.15g}",
            "base_wait_s": f"{policy.backoff.base_s:.15g}",
        }

    def _get_ordered_rows(self) -> list[Row]:
        """Return the rows by run and attempt, so that the last one is on the request's current attempt."""
        run_ids = list(dict.fromkeys(row["run_id"] for row in self.rows))
        return sorted(self.rows, key=lambda row: (run_ids.index(row["run_id"]), int(row["attempts"])))

    def _append_start_row(self) -> None:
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
        self._append_row(_extend_attempt(previous, cells))

    def _format_result_time(self, start_row: Row) -> str:
        # A clock that was set back must not date a result before its start.
        return max(format_time(self.get_time()), str(start_row["first_sent_at"]))

    def _read_rows(self) -> None:
        if self.lock:
            with self._database.translate_errors():
                self._set_rows(read_similar_rows(self.lock.connection, self.request.key))
        else:
            with self._database.connect() as connection:
                self._set_rows(read_similar_rows(connection, self.request.key))

    def _set_rows(self, stored_rows: Sequence[Row]) -> None:
        self._stored_rows = list(stored_rows)
        self.rows = [row for row in remove_retracted(stored_rows) if row["request_key"] == self.request.key]

    def _store_policy(self) -> str:
        if (workflow := self.workflow) not in self._context.policy_hashes:
            self._context.policy_hashes[workflow] = store_policy(self._database, self.policy)
        return self._context.policy_hashes[workflow]

    def _append_row(self, row: Row) -> None:
        assert self.lock
        row = {**row, "policy_hash": self._store_policy()}
        sequence = sum(stored["request_key"] == self.request.key for stored in self._stored_rows)
        with self._database.translate_errors():
            insert_row(self.lock.connection, row, sequence)
        self._stored_rows.append(row)
        self.rows.append(row)


def _extend_attempt(row: Row, cells: Row) -> dict[str, Any]:
    """Return a new row with `cells` for the attempt that `row` belongs to."""
    return {**{column: row.get(column) for column in _ATTEMPT_COLUMNS}, **cells}
