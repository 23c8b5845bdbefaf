"""What was sent for each request, in what order, and what its rows show of the outcome."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..model.enums import NULL, Applied, Error, Verdict
from ..tables.arrays import (
    Floats,
    Groups,
    Ints,
    Mask,
    is_filled,
)
from ..tables.cells import Cells
from .merge import Records
from .outcomes import Outcomes, get_result_times

CLOCK_SKEW_S = 300


class Steps(NamedTuple):
    """Each record that has one before it in its request, beside that one."""

    indices: Ints
    record: Cells
    previous: Cells


@dataclass
class History:
    # Per row
    cells: Cells
    request_index: Ints
    record_index: Ints  # a queued row whose run has attempts belongs to that run's last record
    merged_record_index: Ints
    is_open_start: Mask
    # Every attempt record, in order of run, with those queued rows as records of their own
    merged: Records
    inferred: Outcomes
    # Per record, in order of time within each request
    merged_index: Ints
    records: Cells
    requests: Groups
    attempts_used: Floats
    is_restart: Mask
    is_approved: Mask
    begins_approved_run: Mask
    # Per request
    last: Cells
    spans_origins: Mask

    def flag_requests(self, rows: Ints) -> Mask:
        """Return per request whether it has one of `rows`."""
        has_row = np.zeros(len(self.last), bool)
        has_row[self.request_index[rows]] = True
        return has_row

    def find_last_rows(self, is_match: Mask) -> Ints:
        """Return per request its last row for which `is_match` holds, or -1."""
        rows, last_rows = np.flatnonzero(is_match), np.full(len(self.last), -1)
        last_rows[self.request_index[rows]] = rows
        return last_rows

    def reduce_rows(self, function: np.ufunc, values: Floats) -> Floats:
        """Return per request `np.fmin` or `np.fmax` of its rows' `values`."""
        if len(self.last) == len(values):
            return values
        result, rows = np.full(len(self.last), np.nan), np.flatnonzero(is_filled(values))
        function.at(result, self.request_index[rows], values[rows])
        return result

    def select_current_rows(self, is_match: Mask) -> Mask:
        """Return `is_match` without the rows that precede their request's latest approved run."""
        if not (is_match.any() and self.begins_approved_run.any()):
            return is_match
        approved = self.requests.last_where(self.begins_approved_run)[self.request_index]
        # An update of an earlier run is newer than the approved run if its time is, or if that run's row is in between.
        rows, approved_rows = np.arange(len(is_match)), self.row[approved]
        is_newer = (rows > approved_rows) != (self.merged.result_row[self.merged_record_index] > approved_rows)
        is_newer &= ~self.spans_origins[self.request_index] & ~is_filled(self.cells.error_text)  # not a pasted copy
        is_newer |= self.cells.result_at > self.records.result_at_latest[approved]
        return is_match & ((self.record_index >= approved) | is_newer)

    @cached_property
    def steps(self) -> Steps:
        indices = np.flatnonzero(~self.requests.is_first)
        return Steps(indices, self.records.take(indices), self.records.take(indices - 1))

    # Per record

    @cached_property
    def row(self) -> Ints:
        return self.merged.row[self.merged_index]

    @cached_property
    def error_row(self) -> Ints:
        return self.merged.result_row[self.merged_index]

    @cached_property
    def outcomes(self) -> Ints:
        return self.inferred.outcome[self.merged_index]

    # Per request

    @cached_property
    def _merged_requests(self) -> Groups:
        return Groups(self.merged.request)

    @cached_property
    def verdict_row(self) -> Ints:
        return self.requests.get_last(self.row)

    @cached_property
    def is_closed(self) -> Mask:
        """`closed` on an earlier record only stops the request, since an attempt has followed it."""
        rows = np.flatnonzero(self.cells.state == Verdict.CLOSED)
        return self.flag_requests(rows[self.record_index[rows] == self.requests.last[self.request_index[rows]]])

    @cached_property
    def manual_row(self) -> Ints:
        """The row of a takeover, or -1. A later attempt's `no` may be an unchecked default, and does not end it."""
        is_manual = self.cells.manual == 1
        is_manual[is_manual] = self.merged.cells.manual[self.merged_record_index[is_manual]] == 1
        return (
            np.where(
                self.last.manual == 1,
                self.find_last_rows(is_manual),
                self.find_last_rows(self.select_current_rows(is_manual)),
            )
            if is_manual.any()
            else np.broadcast_to(NULL, len(self.last))
        )

    @cached_property
    def is_running(self) -> Mask:
        return self.flag_requests(np.flatnonzero(self.is_open_start))

    @cached_property
    def has_unread_note(self) -> Mask:
        """A `no` for the last attempt, or an approval of the last run, shows that a person has seen the notes."""
        has_note = self.flag_requests(np.flatnonzero(self.cells.has_unread_note == 1))
        if has_note.any():
            is_verified = (self.last.applied == Applied.NO) | (self.verified_at >= self.settled_at)
            has_note &= ~(is_verified | self.requests.get_last(self.is_approved))
        return has_note | self.flag_requests(np.flatnonzero(self.cells.has_unread_note == 2))

    @cached_property
    def first_sent_at(self) -> Floats:
        return self.reduce_rows(np.fmin, self.cells.first_sent_at)

    @cached_property
    def first_result_at(self) -> Floats:
        return self._merged_requests.min(get_result_times(self.merged, "result_at"))

    @cached_property
    def last_result_at(self) -> Floats:
        """The latest reading of the last result; infinite if a result time is unparseable."""
        return self._merged_requests.max(get_result_times(self.merged, "result_at_latest"))

    @cached_property
    def has_untimed_attempt(self) -> Mask:
        return self.requests.max((self.records.attempts >= 1) & ~is_filled(self.records.result_at_latest))

    @cached_property
    def verified_at(self) -> Floats:
        """The time of the latest dated `no`."""
        return self._merged_requests.max(self.merged.verified_at)

    @cached_property
    def outcome(self) -> Ints:
        """The outcome by the ledger alone."""
        return self.resolve_outcome(self.verified_at)

    def find_unsettled(self, verified_at: Floats) -> Mask:
        """Return per merged record whether its outcome is unknown despite its request's `no` at `verified_at`."""
        is_unknown: Mask = self.inferred.outcome == Applied.UNKNOWN
        if is_filled(verified_at).any():
            is_settled = self._merged_requests.expand_values(verified_at) >= self.inferred.settled_at
            is_unknown &= ~is_settled | (self.merged.cells.error == Error.SUCCESS)
        return is_unknown

    def resolve_outcome(self, verified_at: Floats) -> Ints:
        """Return the worst outcome of each request's records. No verification ends an attempt in flight."""
        outcomes = self.inferred.outcome
        outcomes = np.where(
            (outcomes != Applied.UNKNOWN) | self.find_unsettled(verified_at), outcomes, np.int8(Applied.NO)
        )
        worst = self._merged_requests.max(outcomes)
        return np.where(self.is_running, np.maximum(worst, np.int8(Applied.UNKNOWN)), worst)

    @cached_property
    def unsettled_count(self) -> Ints:
        return np.bincount(self.merged.request[self.find_unsettled(self.verified_at)], minlength=len(self.last))

    @cached_property
    def unknown_record(self) -> Ints:
        """The merged record on which to record a verification: one that only its own answer settles comes first."""
        groups, cells, outcome = self._merged_requests, self.merged.cells, self.inferred.outcome
        if groups.all_single:
            return groups.last
        is_unsettled = self.find_unsettled(self.verified_at)
        needs_own_answer = is_unsettled & (~is_filled(self.inferred.settled_at) | (cells.error == Error.SUCCESS))
        rank = np.select(
            [outcome >= Applied.PARTIAL, needs_own_answer, is_unsettled, cells.attempts >= 1], [4, 3, 2, 1]
        )
        rank = rank * len(rank) + self.record_index[self.merged.row]
        return groups.last_where(rank == groups.expand_values(groups.max(rank)))

    @cached_property
    def unknown_row(self) -> Ints:
        return self.merged.answer_row[self.unknown_record]

    @cached_property
    def settled_at(self) -> Floats:
        """The time from which a dated `no` counts for every attempt that has a time."""
        return self._merged_requests.max(self.inferred.settled_at)

    @cached_property
    def next_result_attempts(self) -> Floats:
        """The `attempts` of the next result row: that of a counted start row, or one more than the last result's."""
        is_counted_start = self.is_running & (self.last.attempts >= 1) & (self.last.error <= Error.NONE)
        return np.fmin(self.last.attempts + ~is_counted_start, np.fmax(self.last.max_attempts, self.last.attempts))
