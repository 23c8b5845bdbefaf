"""Build the period review of an audit."""

import math

import numpy as np
import pyarrow.compute as pc

from ...model.enums import Error, get_slug
from ...model.texts import format_amount
from ...parsing.derived_columns import UNKNOWN_COUNT_SUFFIX
from ...tables.arrays import Ints
from ...triage.metrics import Period, get_activity_times, is_in_period
from ...triage.period import (
    bound_period,
    classify_unknown_outcomes,
    get_previous_period,
    measure_resolution_times,
    select_duplicates,
)
from ...triage.period_limits import MAX_ATTEMPT_NUMBER, MIN_SAMPLE_SIZE, Advice, Limit, assess_limits, count_attempts
from ...triage.queue import OPEN, Section
from ..formatting import format_duration
from ..summary import Summary
from .approvals import describe_approvals, find_resolution_times, load_log
from .failures import describe_failures, format_period
from .view import Figure, Question, Rate, Review, Table, Value, truncate_label

MAX_LIMITS = 5
MAX_NOTICES = 3


def build_review(summary: Summary, period: Period) -> Review:
    """Answer the review's five questions for `period`, whose bounds may be infinite."""
    result, translate = summary.result, summary.translate
    period = bound_period(result, period)
    log = load_log(summary)
    if np.isnan(result.history.records.result_at).all():
        questions = {"failures": Question(translate("period.failures.title"), notes=[translate("period.no_times")])}
    else:
        questions = {
            "failures": describe_failures(summary, period, get_previous_period(period, result.zone)),
            "resolution": _describe_resolution(summary, period, find_resolution_times(log or [])),
            "stakes": _describe_stakes(summary, period),
            "limits": _describe_limits(summary, period),
        }
    questions["approvals"] = describe_approvals(summary, period, log)
    title = translate("period.title", period=format_period(summary, period))
    return Review(
        title, f"{truncate_label(summary.file, 60)} · {summary.scope}", summary.notices[:MAX_NOTICES], questions
    )


def _describe_resolution(summary: Summary, period: Period, recorded_at: dict[str, float]) -> Question:
    result, translate = summary.result, summary.translate
    question = Question(translate("period.resolution.title"))
    times = measure_resolution_times(result, period, recorded_at)
    groups = {"overall": times.overall, "by_retry": times.by_retry, "by_person": times.by_person}
    rows: list[list[Value]] = [
        [translate(f"period.resolution.{name}"), count, *(format_duration(translate, value) for value in durations)]
        for name, (count, *durations) in groups.items()
        if count
    ]
    if rows:
        headers = [f"period.resolution.{name}" for name in ("resolved", "requests", "median", "p90")]
        question.tables.append(Table(list(map(translate, headers)), rows, "lrrr"))
        detail = f"{translate('period.resolution.p90')} {rows[0][3]}"
        question.figures.append(Figure(translate("period.resolution.figure"), str(rows[0][2]), detail))
        question.notes.append(translate("period.resolution.definition"))
    elif not times.untimed_count:
        question.notes.append(translate("period.resolution.none"))
    if times.untimed_count:
        question.notes.append(translate("period.resolution.untimed", count=times.untimed_count))

    # A request that has a result but no time may be of any period, so it counts.
    started_at, sections = result.history.first_result_at, summary.triage.queue.section
    was_attempted = (result.decisions.attempts_used >= 1) | (sections != Section.RUN)
    is_open = (sections != Section.FINISHED) & was_attempted & ~(started_at >= period[1])
    rows = []
    for section in OPEN:
        if len(requests := np.flatnonzero(is_open & (sections == section))):
            age_s = result.now - np.fmin.reduce(started_at[requests])
            age = "" if math.isnan(age_s) else format_duration(translate, max(float(age_s), 0))
            rows.append([translate(f"section.{get_slug(section)}"), len(requests), age, summary.sum_amounts(requests)])
    if rows:
        headers = ["period.resolution.open", "period.resolution.requests", "period.resolution.oldest", "head.amount"]
        question.tables.append(_build_amount_table(summary, headers, rows))
    figure = Figure(
        translate("period.resolution.open"), f"{is_open.sum():,}", _describe_total(summary, np.flatnonzero(is_open))
    )
    question.figures.append(figure)
    question.notes.append(translate(f"period.resolution.{'open_definition' if rows else 'none_open'}"))
    return question


def _build_amount_table(summary: Summary, header_keys: list[str], rows: list[list[Value]]) -> Table:
    """Return a table without its last column, the amount, if no row has one."""
    size = len(header_keys) - all(isinstance(row[-1], float) and math.isnan(row[-1]) for row in rows)
    return Table(list(map(summary.translate, header_keys[:size])), [row[:size] for row in rows], "l" + "r" * (size - 1))


def _describe_total(summary: Summary, requests: Ints) -> str:
    total = format_amount(summary.sum_amounts(requests))
    return total and summary.translate("period.total", amount=total)


def _describe_stakes(summary: Summary, period: Period) -> Question:
    result, translate = summary.result, summary.translate
    question = Question(translate("period.stakes.title"))
    outcomes = classify_unknown_outcomes(result, period)
    if result.ledger.has_column("error"):
        rows: list[list[Value]] = [
            [translate(f"period.stakes.{name}"), len(requests), summary.sum_amounts(requests)]
            for name, requests in outcomes._asdict().items()
        ]
        headers = ["period.stakes.unknown", "period.resolution.requests", "head.amount"]
        question.tables.append(_build_amount_table(summary, headers, rows))
        total = _describe_total(summary, outcomes.applied)
        question.figures.append(Figure(translate("period.stakes.figure"), f"{len(outcomes.applied):,}", total))
        question.notes.append(translate("period.stakes.definition"))
    else:
        question.notes.append(translate("period.failures.no_errors"))
    _add_duplicates(summary, question, period)
    if not result.ledger.has_column("amount"):
        question.notes.append(translate("period.stakes.no_amounts"))
    elif count := int(np.isnan(result.history.last.amount[np.concatenate(outcomes)]).sum()):
        question.notes.append(translate("period.stakes.null_amounts", count=count))
    return question


def _add_duplicates(summary: Summary, question: Question, period: Period) -> None:
    result, translate = summary.result, summary.translate
    is_resent = result.decisions.was_resent & is_in_period(get_activity_times(result), period)
    if result.receipts:
        duplicates = result.receipts.found_duplicates
        is_resent[duplicates.request[duplicates.request >= 0]] = False
        found = select_duplicates(result, period)
        groups = {state: [item for item in found if item.state == state] for state in ("reversed", "intended", "open")}
        rows: list[list[Value]] = [
            [translate(f"period.stakes.{name}"), len(items), _sum_known([item.excess_amount for item in items])]
            for name, items in ({"found": found} | groups).items()
            if items or name != "intended"
        ]
        headers = ["period.stakes.duplicates", "period.resolution.requests", "period.stakes.excess"]
        question.tables.append(_build_amount_table(summary, headers, rows))
        question.notes.append(translate("period.stakes.receipts"))
    else:
        question.notes.append(translate("period.stakes.no_receipts"))
    if count := int(is_resent.sum()):
        question.notes.append(translate("period.stakes.resent", count=count))


def _sum_known(amounts: list[float]) -> float:
    return math.nan if np.isnan(amounts).all() else float(np.nansum(amounts))


def _describe_limits(summary: Summary, period: Period) -> Question:
    result, translate = summary.result, summary.translate
    question, counts = Question(translate("period.limits.title")), count_attempts(result, period)
    texts = result.ledger.texts.get("attempts")
    has_counts = texts is not None and not pc.any(pc.ends_with(texts.values, UNKNOWN_COUNT_SUFFIX)).as_py()
    if not (has_counts and len(counts.made)):
        question.notes.append(translate(f"period.limits.{'none' if has_counts else 'no_attempts'}"))
        return question
    rows: list[list[Value]] = [
        [f"{number}{'+' * (number == MAX_ATTEMPT_NUMBER)}", made, succeeded, Rate(succeeded / made)]
        for number, (made, succeeded) in enumerate(zip(counts.made.tolist(), counts.succeeded.tolist(), strict=True), 1)
        if made
    ]
    headers = [translate(f"period.limits.{name}") for name in ("attempt", "made", "succeeded", "rate")]
    question.tables.append(Table(headers, rows, "lrrr", has_bars=True))
    question.notes.append(translate("period.limits.definition"))
    if counts.inferred_count:
        question.notes.append(translate("period.limits.inferred", count=counts.inferred_count))
    limits, limit_count = assess_limits(result, period, MAX_LIMITS)
    if limits:
        headers = [translate(f"period.limits.{name}") for name in ("limit", "reached", "succeeded", "stops", "advice")]
        question.tables.append(Table(headers, [_describe_limit(summary, limit) for limit in limits], "lrrrl"))
    else:
        question.notes.append(translate("period.limits.none_reached"))
    if limit_count > len(limits):
        question.notes.append(translate("period.limits.more", count=limit_count - len(limits)))
    return question


def _describe_limit(summary: Summary, limit: Limit) -> list[Value]:
    translate = summary.translate
    name = translate("period.limits.attempts", count=limit.max_attempts)
    cause = translate(f"error.{get_slug(Error(limit.cluster_code))}") if limit.advice == Advice.CAUSE_CLUSTER else ""
    values = {"count": limit.cluster_size, "hour": limit.cluster_code, "cause": cause, "minimum": MIN_SAMPLE_SIZE}
    advice = translate(f"period.advice.{get_slug(limit.advice)}", **values)
    name = " · ".join(filter(None, (truncate_label(limit.workflow), name)))
    return [name, limit.made, limit.succeeded, limit.stop_count, advice]
