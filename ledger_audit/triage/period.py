"""The figures of the period review. Periods are half-open ranges of epoch seconds; None means that data is missing."""

import math
from collections.abc import Mapping
from datetime import datetime, time, timedelta, tzinfo
from typing import NamedTuple

import numpy as np

from ..engine.receipts.balance import Duplicate
from ..engine.result import AuditResult
from ..model.enums import FINISHED, NULL, Applied, Error, Verdict
from ..tables.arrays import Floats, Ints, Mask, is_filled, is_in
from ..tables.timestamps import DAY_S, get_utc_offsets
from .metrics import Period, get_activity_times, is_in_period

_HOUR_S = 3_600
# No period starts before 1971, so that the one before it has local times on Windows too.
_MIN_START = 365.0 * DAY_S


class Failures(NamedTuple):
    """The failed attempts of one period."""

    request_count: int
    first_day: int  # in local days since 1970
    by_day: Ints
    by_hour: Ints | None  # None if a failure has a date but no time of day
    by_workflow: Ints  # indexed by the workflow's code + 1
    by_cause: Ints  # indexed by `Error`

    @property
    def attempt_count(self) -> int:
        return int(self.by_day.sum())


class Durations(NamedTuple):
    request_count: int
    median_s: float  # NaN without requests
    p90_s: float


class ResolutionTimes(NamedTuple):
    """The time from a request's first failure until it was done or closed."""

    overall: Durations
    by_retry: Durations
    by_person: Durations  # verified as applied, or closed
    untimed_count: int  # finished after a failure, but one of the two times is not recorded


class UnknownOutcomes(NamedTuple):
    """The requests that had an unknown outcome in the period, by what it proved to be."""

    applied: Ints
    not_applied: Ints
    unresolved: Ints  # still unknown, or partly applied


def bound_period(result: AuditResult, period: Period) -> Period:
    """Return `period` in whole seconds, ending by `result.now`. An open start becomes the day of the first result."""
    start, end = period[0], math.ceil(min(period[1], math.floor(result.now) + 1))
    if start == -math.inf:
        first_at = max(min(find_first_result_time(result), end - 1), _MIN_START)
        start = datetime.combine(datetime.fromtimestamp(first_at, result.zone), time(), result.zone).timestamp()
    start = max(math.floor(start), _MIN_START)
    return start, max(start, end)


def find_first_result_time(result: AuditResult) -> float:
    """Return the earliest `result_at` of the ledger, or infinity."""
    return float(np.fmin.reduce(result.history.records.result_at, initial=np.inf))


def get_previous_period(period: Period, zone: tzinfo) -> Period:
    """Return the period before `period`: as many calendar months if it has whole months, else the same length."""
    start, end = (datetime.fromtimestamp(bound, zone) for bound in period)
    if all(bound.day == 1 and bound.time() == time() for bound in (start, end)):
        year, month = divmod(2 * (start.year * 12 + start.month) - (end.year * 12 + end.month) - 1, 12)
        previous = start.replace(year=max(year, 1), month=month + 1)
    else:
        previous = start - min(end - start, timedelta(seconds=period[0]))
    return max(previous.timestamp(), DAY_S), period[0]


def select_failures(result: AuditResult, period: Period) -> Mask:
    """Return per attempt record whether it ended with an error in `period`."""
    records = result.history.records
    return np.asarray((records.error > Error.SUCCESS) & is_in_period(records.result_at, period))


def get_local_hours(times: Floats, zone: tzinfo) -> Ints:
    """Return the local hours since 1970 of `times`."""
    return ((times + get_utc_offsets(times, zone)) // _HOUR_S).astype(np.int64)


def count_failures(result: AuditResult, period: Period) -> Failures:
    """Count the failed attempts in `period` by local day, hour of day, workflow and error class."""
    history, failed = result.history, np.flatnonzero(select_failures(result, period))
    times, requests = history.records.result_at[failed], history.requests.number[failed]
    hours = get_local_hours(times, result.zone)
    first_day, last_day = get_local_hours(np.array([period[0], max(period[0], period[1] - 1)]), result.zone) // 24
    has_time_of_day = not (history.records.result_at_latest[failed] - times > 2 * _HOUR_S).any()
    workflows = history.last.workflow
    return Failures(
        request_count=int(np.count_nonzero(np.bincount(requests))),
        first_day=int(first_day),
        by_day=np.bincount(hours // 24 - first_day, minlength=last_day - first_day + 1),
        by_hour=np.bincount(hours % 24, minlength=24) if has_time_of_day else None,
        by_workflow=np.bincount(workflows[requests].astype(np.int64) + 1, minlength=int(workflows.max(initial=0)) + 2),
        by_cause=np.bincount(history.records.error[failed], minlength=len(Error)),
    )


def count_untimed_failures(result: AuditResult) -> int:
    """Return the number of failed attempts that belong to no period, because they have no `result_at`."""
    records = result.history.records
    return int(np.count_nonzero((records.error > Error.SUCCESS) & ~is_filled(records.result_at)))


def find_first_failure_times(result: AuditResult) -> Floats:
    """Return per request the earliest `result_at` of its failed attempts, or NaN."""
    records = result.history.records
    return result.history.requests.min(np.where(records.error > Error.SUCCESS, records.result_at, np.nan))


def measure_resolution_times(result: AuditResult, period: Period, recorded_at: Mapping[str, float]) -> ResolutionTimes:
    """Measure the requests that were resolved in `period`. `recorded_at` has, by key, the time of a `yes` or close."""
    history, verdict = result.history, result.decisions.verdict
    rows, records, groups = history.cells, history.records, history.requests
    is_yes = rows.applied == Applied.YES
    is_success = (rows.error == Error.SUCCESS) & (is_yes | (rows.applied == NULL))
    succeeded_at = history.reduce_rows(np.fmin, np.where(is_success, rows.result_at, np.nan))
    # A row without an error is dated by its `result_at`. On a failed row, that is the time of the failure.
    stated_at = np.where(is_filled(rows.checked_at) | (rows.error > Error.NONE), rows.checked_at, rows.result_at)
    verified_at = history.reduce_rows(np.fmin, np.where(is_yes & ~is_success, stated_at, np.nan))
    is_result = (records.error <= Error.NONE) & (records.applied == Applied.YES) & ~is_filled(records.checked_at)
    succeeded_at = np.fmin(succeeded_at, groups.min(np.where(is_result, records.result_at, np.nan)))
    resolved_at = np.where(verdict == Verdict.DONE, np.fmin(succeeded_at, verified_at), np.nan)
    if recorded_at:
        requests, times = result.find_requests(list(recorded_at)), np.array(list(recorded_at.values()))
        is_fallback = (requests >= 0) & np.isnan(resolved_at[requests])
        resolved_at[requests[is_fallback]] = times[is_fallback]

    has_unseen_failure = records.attempts[groups.first] > 1
    is_counted = is_in(verdict, FINISHED) & (groups.max(records.error > Error.SUCCESS) | has_unseen_failure)
    counted_at = np.where(is_filled(resolved_at), resolved_at, groups.max(records.result_at))
    is_counted &= is_in_period(counted_at, period)
    durations = resolved_at - find_first_failure_times(result)
    is_timed = is_counted & (durations >= 0) & ~has_unseen_failure & ~history.has_untimed_attempt
    is_timed &= ~groups.max(records.result_at_latest - records.result_at > 2 * _HOUR_S)
    is_by_retry = resolved_at == succeeded_at
    return ResolutionTimes(
        overall=_summarize_durations(durations[is_timed]),
        by_retry=_summarize_durations(durations[is_timed & is_by_retry]),
        by_person=_summarize_durations(durations[is_timed & ~is_by_retry]),
        untimed_count=int(np.count_nonzero(is_counted & ~is_timed)),
    )


def _summarize_durations(durations: Floats) -> Durations:
    if not len(durations):
        return Durations(0, math.nan, math.nan)
    return Durations(
        len(durations), float(np.median(durations)), float(np.quantile(durations, 0.9, method="inverted_cdf"))
    )


def select_applied_attempts(result: AuditResult) -> Mask:
    """Return per attempt record whether it was applied. A receipt that the ledger lacks counts for the last one."""
    groups, is_applied = result.history.requests, result.history.outcomes == Applied.YES
    is_applied[groups.last[(result.decisions.verdict == Verdict.DONE) & ~groups.max(is_applied)]] = True
    return np.asarray(is_applied)


def classify_unknown_outcomes(result: AuditResult, period: Period) -> UnknownOutcomes:
    """Classify the requests that had a failure in `period` which did not prove that nothing was applied."""
    history, decisions, groups = result.history, result.decisions, result.history.requests
    is_unknown = ~history.inferred.is_definite[history.merged_index] | (history.records.applied > Applied.NO)
    is_unknown &= select_failures(result, period)
    had_unknown, is_valid = groups.max(is_unknown), decisions.verdict != Verdict.INVALID
    is_applied = groups.max(is_unknown & select_applied_attempts(result)) & is_valid
    is_settled = (history.unsettled_count == 0) & ~groups.max(history.outcomes == Applied.PARTIAL)
    is_unapplied = (decisions.outcome == Applied.NO) | (decisions.outcome == Applied.YES) & is_settled
    is_unapplied &= had_unknown & is_valid & ~is_applied
    return UnknownOutcomes(*map(np.flatnonzero, (is_applied, is_unapplied, had_unknown & ~is_applied & ~is_unapplied)))


def select_duplicates(result: AuditResult, period: Period) -> list[Duplicate]:
    """Return the duplicates that were last applied in `period`, or failing that time, last attempted in it.

    One with neither time counts in every period.
    """
    active_at, selected = np.append(get_activity_times(result), [np.nan]), []
    for item in result.receipts.found_duplicates.items if result.receipts else ():
        applied_at = max((receipt.time for receipt in item.receipts if receipt.time), default=active_at[item.request])
        if not (applied_at < period[0] or applied_at >= period[1]):
            selected.append(item)
    return selected
