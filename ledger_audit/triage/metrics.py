"""Metrics with their denominators. None means that the ledger lacks the data."""

from typing import Any, NamedTuple

import numpy as np

from ..engine.result import AuditResult
from ..model.enums import STOPS, Error, Verdict
from ..tables.arrays import Floats, Ints, Mask, is_filled, is_in

type Period = tuple[float, float]

ALL_TIME = (-np.inf, np.inf)


class Ratio(NamedTuple):
    part: int
    of: int


class Ages(NamedTuple):
    timed: Ratio
    median_s: float | None
    longest_s: float | None


class Success(NamedTuple):
    workflow: str
    at: float | None


class Metrics(NamedTuple):
    period: Period
    success_rate: Ratio
    first_try_success_rate: Ratio
    errors_by_class: dict[Error, Ratio] | None
    duplicates_blocked: Ratio | None
    duplicates_sent: Ratio | None
    waiting_for_a_person: Ages
    last_success: float | None
    last_success_by_workflow: list[Success]  # oldest first
    overdue_retries: Ages
    worst_case_calls: float | None


class WaitingRequests(NamedTuple):
    requests: Ints
    ages: Floats  # in seconds; NaN if the request has no time

    def select_older(self, min_age_s: float) -> Ints:
        """Return the requests that have waited at least `min_age_s`. One of unknown age may have."""
        return self.requests[~(self.ages < min_age_s)]


def find_waiting_requests(result: AuditResult) -> dict[str, WaitingRequests]:
    """Return the requests of each `--fail-on` condition, with the time since their last activity or due time."""
    verdict, due_at, active_at = result.decisions.verdict, result.decisions.next_run_at, get_activity_times(result)
    # An assumed backoff is no schedule that a retry could miss.
    has_schedule = is_filled(result.history.last.next_run_at) | ~result.settings.get_values("backoff.assumed")
    conditions = {
        "reconcile": (verdict == Verdict.RECONCILE, active_at),
        "stopped": (is_in(verdict, STOPS), active_at),
        "overdue": ((verdict == Verdict.RETRY) & has_schedule & (due_at < result.now), due_at),
    }
    return {
        condition: WaitingRequests(np.flatnonzero(is_match), np.maximum(result.now - times[is_match], 0))
        for condition, (is_match, times) in conditions.items()
    }


def compute_metrics(result: AuditResult, period: Period = ALL_TIME) -> Metrics:
    """Return the metrics of the requests whose last activity is in `period`, and of the errors that are."""
    ledger, history, decisions = result.ledger, result.history, result.decisions
    verdict, last = decisions.verdict, history.last
    is_counted = is_in_period(get_activity_times(result), period)
    is_done = is_counted & (verdict == Verdict.DONE)
    was_attempted = is_done | is_counted & (verdict != Verdict.INVALID) & (decisions.attempts_used >= 1)
    is_first_try = is_done & (decisions.attempts_used == 1) & ~history.requests.max(history.is_restart)
    is_scheduled = is_counted & decisions.is_scheduled
    unsafe_ratio = _compute_ratio(is_scheduled & is_in(verdict, (Verdict.DONE, Verdict.RECONCILE)), is_scheduled)
    resent_ratio = _compute_ratio(is_counted & decisions.was_resent, was_attempted)
    ages = {name: ages[is_counted[requests]] for name, (requests, ages) in find_waiting_requests(result).items()}
    waiting_ages = np.concatenate([ages["reconcile"], ages["stopped"]])
    calls = (last.max_attempts * result.settings.get_values("inner_attempts"))[is_counted]
    return Metrics(
        period=period,
        success_rate=_compute_ratio(is_done, was_attempted),
        first_try_success_rate=_compute_ratio(is_first_try, was_attempted),
        errors_by_class=_count_errors(result, period) if ledger.has_column("error") else None,
        duplicates_blocked=None if "unsafe-retry" in result.not_checked else unsafe_ratio,
        # Only a row per attempt, or the receipts, can show a duplicate.
        duplicates_sent=None if history.requests.all_single and not result.receipts else resent_ratio,
        waiting_for_a_person=_summarize_ages(waiting_ages[is_filled(waiting_ages)], len(waiting_ages)),
        last_success=_convert_nan_to_none(np.fmax.reduce(last.result_at[is_done], initial=np.nan)),
        last_success_by_workflow=_find_last_successes(result, is_done),
        overdue_retries=_summarize_ages(ages["overdue"], int(np.sum(is_counted & (verdict == Verdict.RETRY)))),
        worst_case_calls=_convert_nan_to_none(np.fmax.reduce(calls, initial=np.nan)),
    )


def get_activity_times(result: AuditResult) -> Floats:
    """Return the time of each request's latest result or start."""
    cells = result.ledger.cells
    return result.history.reduce_rows(np.fmax, np.fmax(cells.result_at, cells.first_sent_at))


def is_in_period(times: Floats, period: Period) -> Mask:
    return np.ones(len(times), bool) if period == ALL_TIME else (period[0] <= times) & (times < period[1])


def _count_errors(result: AuditResult, period: Period) -> dict[Error, Ratio]:
    records = result.history.records  # a start row, its result and its verifications count once
    errors = records.error[is_in_period(records.result_at, period)]
    counts = np.bincount(np.maximum(errors, Error.NONE), minlength=len(Error))
    return {error: Ratio(int(counts[error]), len(errors)) for error in Error if error > Error.SUCCESS and counts[error]}


def _compute_ratio(numerator: Mask, denominator: Mask) -> Ratio:
    return Ratio(int(np.count_nonzero(numerator)), int(np.count_nonzero(denominator)))


def _convert_nan_to_none(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)


def _summarize_ages(ages: Floats, total_count: int) -> Ages:
    if not len(ages):
        return Ages(Ratio(0, total_count), None, None)
    return Ages(Ratio(len(ages), total_count), round(float(np.median(ages)), 3), round(float(ages.max()), 3))


def _find_last_successes(result: AuditResult, done: Mask) -> list[Success]:
    """Return each workflow with the latest result time among its `done` requests, oldest first."""
    workflow, times = result.history.last.workflow, result.history.last.result_at
    workflow_codes = np.unique(workflow[is_filled(workflow)])
    latest = np.full(workflow_codes.max(initial=0) + 1, np.nan)
    np.fmax.at(latest, workflow[done & is_filled(workflow)], times[done & is_filled(workflow)])
    workflow_codes = workflow_codes[np.argsort(np.nan_to_num(latest[workflow_codes]), kind="stable")]
    names = result.ledger.get_labels("workflow", workflow_codes).to_pylist()
    return [Success(name, _convert_nan_to_none(at)) for name, at in zip(names, latest[workflow_codes], strict=True)]
