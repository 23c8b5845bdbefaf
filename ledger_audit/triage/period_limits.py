"""How often each attempt number succeeded in a period, and what that suggests for each `max_attempts`."""

import math
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from ..engine.result import AuditResult
from ..model.enums import RETRYABLE, Error, Verdict
from ..tables.arrays import Groups, Ints, Mask, get_sort_order, is_in
from .metrics import Period, is_in_period
from .period import get_local_hours, select_applied_attempts

MAX_ATTEMPT_NUMBER = 8  # later attempts are counted with this one
MIN_SAMPLE_SIZE = 30
_MIN_RATE_TO_RAISE = 0.2
_MAX_RATE_TO_LOWER = 0.1
_HOUR_CLUSTER_SHARE = 1 / 2
_CAUSE_CLUSTER_SHARE = 2 / 3
_Z_95 = 1.96


class AttemptCounts(NamedTuple):
    """Index 0 is the first attempt."""

    made: Ints
    succeeded: Ints
    inferred_count: int  # of the attempts that have no row, but that a later row's `attempts` counts


class Advice(IntEnum):
    SMALL_SAMPLE = 0
    HOUR_CLUSTER = auto()
    CAUSE_CLUSTER = auto()
    RAISE = auto()
    LOWER = auto()
    KEEP = auto()


class Limit(NamedTuple):
    """The attempts of one workflow whose number equals their `max_attempts`."""

    workflow: str
    max_attempts: int
    made: int
    succeeded: int
    stop_count: int  # failed with an error that would otherwise be retried
    advice: Advice
    cluster_size: int = 0  # of the stops in the hour or with the cause that `advice` names
    cluster_code: int = 0  # that hour of day, or that `Error`


def _select_attempts(result: AuditResult, period: Period) -> Mask:
    records, is_valid = result.history.records, result.decisions.verdict != Verdict.INVALID
    is_attempt = (records.attempts >= 1) & result.history.requests.expand_values(is_valid)
    return np.asarray(is_attempt & is_in_period(records.result_at, period))


def count_attempts(result: AuditResult, period: Period) -> AttemptCounts:
    """Count the attempts in `period` by number. An attempt without a row counts as failed, at the next row's time."""
    history, selected = result.history, np.flatnonzero(_select_attempts(result, period))
    numbers = history.records.attempts[selected]
    previous = np.where(history.requests.is_first[selected], 0, history.records.attempts[selected - 1])
    first_numbers = np.where(previous < numbers, previous + 1, numbers)
    made: list[float] = [int(((first_numbers <= n) & (n <= numbers)).sum()) for n in range(1, MAX_ATTEMPT_NUMBER)]
    made.append(np.maximum(numbers - np.maximum(first_numbers, MAX_ATTEMPT_NUMBER) + 1, 0).sum())
    indices = np.minimum(numbers, MAX_ATTEMPT_NUMBER).astype(int) - 1
    size = indices.max(initial=-1) + 1
    succeeded = np.bincount(indices[select_applied_attempts(result)[selected]], minlength=size)
    return AttemptCounts(np.array(made[:size], np.int64), succeeded, int((numbers - first_numbers).sum()))


def assess_limits(result: AuditResult, period: Period, max_count: int) -> tuple[list[Limit], int]:
    """Return the `max_count` limits that were reached most often in `period`, and the number of all that were."""
    history, records = result.history, result.history.records
    is_last_allowed = (records.attempts == records.max_attempts) & (records.attempts > 1)
    selected = np.flatnonzero(_select_attempts(result, period) & is_last_allowed)
    workflows = history.last.workflow[history.requests.number[selected]]
    order = get_sort_order(workflows, records.attempts[selected])
    selected, workflows = selected[order], workflows[order]
    groups, is_applied = Groups(workflows, records.attempts[selected]), select_applied_attempts(result)
    limits = []
    for group in np.argsort(groups.first - groups.last, kind="stable")[:max_count]:
        members = selected[groups.first[group] : groups.last[group] + 1]
        stops = members[~is_applied[members] & is_in(records.error[members], RETRYABLE)]
        name = result.ledger.get_labels("workflow", workflows[groups.first[[group]]])[0].as_py()
        made, succeeded = len(members), int(is_applied[members].sum())
        advice = _choose_advice(result, made, succeeded, stops)
        limits.append(Limit(name, int(records.attempts[members[0]]), made, succeeded, len(stops), *advice))
    return limits, len(groups.first)


def _choose_advice(result: AuditResult, made: int, succeeded: int, stops: Ints) -> tuple[Advice, int, int]:
    """Return the advice, with the size and code of the cluster of `stops` that it names."""
    if made < MIN_SAMPLE_SIZE:
        return Advice.SMALL_SAMPLE, 0, 0
    records = result.history.records
    by_hour = np.bincount(get_local_hours(records.result_at[stops], result.zone) % 24, minlength=24)
    by_cause = np.bincount(records.error[stops], minlength=len(Error))
    low_rate, high_rate = _compute_wilson_interval(succeeded, made)
    if len(stops) > 1 and by_hour.max() >= _HOUR_CLUSTER_SHARE * len(stops):
        return Advice.HOUR_CLUSTER, int(by_hour.max()), int(by_hour.argmax())
    if high_rate < _MAX_RATE_TO_LOWER:
        return Advice.LOWER, 0, 0
    if len(stops) <= 1 or low_rate < _MIN_RATE_TO_RAISE:
        return Advice.KEEP, 0, 0
    if by_cause.max() >= _CAUSE_CLUSTER_SHARE * len(stops):
        return Advice.CAUSE_CLUSTER, int(by_cause.max()), int(by_cause.argmax())
    return Advice.RAISE, 0, 0


def _compute_wilson_interval(success_count: int, count: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval of a success rate."""
    center = success_count + _Z_95**2 / 2
    margin = _Z_95 * math.sqrt(success_count * (count - success_count) / count + _Z_95**2 / 4)
    return (center - margin) / (count + _Z_95**2), (center + margin) / (count + _Z_95**2)
