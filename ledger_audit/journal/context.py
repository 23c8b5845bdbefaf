"""What the requests of one `Journal` share: its database, its clock and its policies."""

import math
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from sqlalchemy import select

from ..config.policy import Policy, PolicySource, load_policy
from ..errors import LedgerError
from ..model.shell import quote_command
from ..storage.database import MEMORY, Database, Location, open_database
from ..storage.locks import SessionPool
from ..storage.policies import read_policies, store_policy, tighten_policy
from ..storage.schema import RECORDINGS, ROWS, SEGMENTS
from ..storage.urls import is_connection_string, is_url

DEFAULT_POLICY = "short-loop"


class JournalContext:
    def __init__(
        self,
        location: Location,
        policy: PolicySource | Sequence[PolicySource] | None,
        clock: Callable[[], float] | None,
    ) -> None:
        self.policy, self.clock = _load_policy(policy), clock
        self.database = _open_journal(location)
        self.sessions = SessionPool(self.database)
        self.sessions.get_session()  # an open file's inode cannot be reused by a file that replaces it
        self._policies: dict[tuple[str | None, frozenset[str]], Policy] = {}
        self._policy_hashes: dict[str | None, str] = {}
        self._mutex = threading.Lock()  # many threads that start together must not each open a connection

    def get_policy(self, workflow: str | None, stored_hashes: frozenset[str] = frozenset()) -> Policy:
        """Return the policy of `workflow`, with the strictest proof settings of the policies `stored_hashes`."""
        if (key := (workflow, stored_hashes)) not in self._policies:
            policy = self.policy.get_workflow(workflow)
            if stored_hashes - {self._policy_hashes.get(workflow)}:
                with self._mutex:
                    others = self._read_policies(stored_hashes)
                # `exact_keys` is the only way out of `similar_key`, so the caller's value stands.
                policy = tighten_policy(policy, others).model_copy(update={"exact_keys": policy.exact_keys})
            self._policies[key] = policy
        return self._policies[key]

    def store_policy(self, workflow: str | None) -> str:
        """Store the policy of `workflow` on its first use, and return its hash."""
        if workflow not in self._policy_hashes:
            with self._mutex:
                self._policy_hashes[workflow] = store_policy(self.database, self.get_policy(workflow))
        return self._policy_hashes[workflow]

    def _read_policies(self, hashes: frozenset[str]) -> list[Policy]:
        with self.database.connect() as connection:
            return list(read_policies(connection, hashes).values())


def _load_policy(policy: PolicySource | Sequence[PolicySource] | None) -> Policy:
    sources = [policy] if isinstance(policy, str | os.PathLike | Mapping) else list(policy or ())
    loaded = load_policy(sources)
    if math.isnan(loaded.max_attempts) or math.isnan(loaded.backoff.base_s):
        return load_policy([DEFAULT_POLICY, *sources])
    return loaded


def _open_journal(location: Location) -> Database:
    if (name := os.fspath(location)) == MEMORY:
        return open_database(None, create=True)
    if not (is_url(name) or is_connection_string(name) or (path := Path(name)).is_absolute() or path.exists()):
        command = quote_command(
            ["ledger-audit", "init", f"{name.removesuffix('.db').removesuffix('.journal')}.journal.db"]
        )
        raise LedgerError("journal_relative", name=name, absolute=path.expanduser().absolute(), command=command)
    database = open_database(location, create=True, use_wal=True)
    with database.connect() as connection:
        has_recordings, has_segments, has_rows = (
            connection.scalar(select(table.c.id).limit(1)) is not None for table in (RECORDINGS, SEGMENTS, ROWS)
        )
    if (has_recordings or has_segments) and not has_rows:  # the requests of that ledger file are not in `ROWS`
        database.close()
        raise LedgerError("journal_of_ledger", name=database.name)
    return database
