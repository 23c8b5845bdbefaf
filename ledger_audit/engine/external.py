"""Evidence from outside a ledger's rows, in columns: the baseline of every request, and the target's receipts."""

from typing import NamedTuple

import numpy as np

from ..evidence.facts import Facts
from ..model.enums import NULL, Applied
from ..tables.arrays import Floats, Ints, Mask
from .history import History
from .resolution import Baseline, resolve_facts
from .settings import RequestSettings


class Baselines(NamedTuple):
    """The fields of `Baseline`, with one element per request."""

    outcome: Ints
    reason: Ints
    verify_after: Floats
    key_start: Floats
    carried: Floats
    reset_from: Floats
    has_all_attempts: Mask
    is_stopped: Mask
    is_closed: Mask
    is_vanished: Mask
    has_unread_note: Mask
    has_read_notes: Mask

    @property
    def evidence(self) -> Evidence:
        requests = np.flatnonzero(self.outcome != Applied.NO)
        return Evidence(requests, self.outcome[requests], self.verify_after[requests], self.reason[requests])


def resolve_baselines(facts: Facts, history: History, settings: RequestSettings, now: float) -> Baselines:
    """Resolve the facts of each request that has any."""
    columns = [np.broadcast_to(default, len(history.last)) for default in Baseline()]
    if facts:
        requests = history.request_index[list(facts)]
        counts = history.requests.get_last(history.attempts_used)[requests].tolist()
        policies = [settings.policies[index] for index in settings.policy_index[requests].tolist()]
        baselines = (resolve_facts(*each, now) for each in zip(facts.values(), counts, policies, strict=True))
        columns = [column.copy() for column in columns]
        for column, values in zip(columns, zip(*baselines, strict=True), strict=True):
            column[requests] = values
    return Baselines(*columns)


class Evidence(NamedTuple):
    """One element per fact.

    `yes` means that the request was applied. `no` is a verification dated `at`. `unknown` and `partial` hold until a
    verification dated after `at`. `reason` is reported when the fact decides the verdict.
    """

    request: Ints
    outcome: Ints
    at: Floats
    reason: Ints


class Resolution(NamedTuple):
    """One element per request: its verification, and the worst fact that the verification does not settle."""

    verified_at: Floats
    outcome: Ints
    reason: Ints  # -1 where no fact is open
    verify_after: Floats  # NaN unless only a dated verification settles the fact


def resolve_evidence(tables: list[Evidence], history: History) -> Resolution:
    """Weigh the facts in `tables` against each other and against the ledger's own verifications."""
    count, verified_at = len(history.last), history.verified_at
    outcome, reason = np.zeros(count, np.int8), np.full(count, NULL, np.int8)
    if not (tables := [table for table in tables if len(table.request)]):
        return Resolution(verified_at, outcome, reason, np.broadcast_to(np.nan, count))

    facts = Evidence(*map(np.concatenate, zip(*tables, strict=True)))
    is_no, verified_at = facts.outcome == Applied.NO, verified_at.copy()
    np.fmax.at(verified_at, facts.request[is_no], facts.at[is_no])
    cells = history.cells
    confirmed_at = history.reduce_rows(np.fmax, np.where(cells.applied == Applied.YES, cells.checked_at, np.nan))
    is_settled = np.fmax(verified_at, confirmed_at)[facts.request] > facts.at
    is_open = np.flatnonzero(~is_no & ((facts.outcome >= Applied.PARTIAL) | ~is_settled))
    # `Reason` is in order of precedence, and the last assignment to an index wins.
    is_open = is_open[np.argsort(-facts.reason[is_open], kind="stable")]
    requests, at = facts.request[is_open], facts.at[is_open]
    reason[requests] = facts.reason[is_open]
    np.maximum.at(outcome, requests, facts.outcome[is_open].astype(np.int8))
    verify_after = np.full(count, np.nan)
    np.fmax.at(verify_after, requests, np.where(facts.outcome[is_open] == Applied.YES, np.nan, np.maximum(at, 0)))
    return Resolution(verified_at, outcome, reason, verify_after)
