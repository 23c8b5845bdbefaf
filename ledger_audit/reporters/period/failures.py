"""The review's first question: how much failed, where and when."""

import math
from datetime import date, timedelta

import numpy as np

from ...model.enums import Error, get_slug
from ...tables.arrays import Ints
from ...tables.timestamps import DAY_S
from ...triage.metrics import Period
from ...triage.period import Failures, count_failures, count_untimed_failures, find_first_result_time
from ...triage.period_limits import count_attempts
from ..summary import Summary
from .view import Chart, Figure, Question, Series, Table, Value, truncate_label

MAX_BARS = 45
MAX_TABLE_ROWS = 7


def describe_failures(summary: Summary, period: Period, previous_period: Period) -> Question:
    """Return the failed attempts by day, hour, workflow and cause, beside those of `previous_period`."""
    result, translate = summary.result, summary.translate
    question, first_at = Question(translate("period.failures.title")), find_first_result_time(result)
    if not result.ledger.has_column("error"):
        question.notes.append(translate("period.failures.no_errors"))
        return question
    periods = {translate("period.current"): count_failures(result, period)}
    if first_at >= period[0]:
        question.notes.append(translate("period.failures.no_previous"))
    else:
        periods[translate("period.previous")] = count_failures(result, previous_period)
        question.notes.append(translate("period.failures.previous", period=format_period(summary, previous_period)))
        if first_at >= previous_period[0] + DAY_S:
            question.notes.append(
                translate("period.failures.partial_previous", date=summary.format_time(first_at)[:10])
            )
    current, *previous = periods.values()
    detail = "".join(translate("period.failures.before", count=each.attempt_count) for each in previous)
    question.figures.append(Figure(translate("period.failures.figure"), f"{current.attempt_count:,}", detail))
    if any(failures.attempt_count for failures in periods.values()):
        question.notes.insert(0, translate("period.failures.requests", count=current.request_count))
        _add_breakdowns(summary, question, periods)
    else:
        question.notes.insert(0, translate("period.failures.none"))
    if count := count_attempts(result, period).inferred_count:
        question.notes.append(translate("period.failures.overwritten", count=count))
    if count := count_untimed_failures(result):
        question.notes.append(translate("period.failures.untimed", count=count))
    return question


def format_period(summary: Summary, period: Period) -> str:
    """Format `period` as its first and last day, with the time of a bound that is not at midnight."""
    start, end = (summary.format_time(bound)[:16] for bound in period)
    if end.endswith("00:00") and start != end:
        end = summary.format_time(period[1] - 1)[:10]
    return f"{start.removesuffix(' 00:00')} ~ {end}"


def _add_breakdowns(summary: Summary, question: Question, periods: dict[str, Failures]) -> None:
    translate, ledger = summary.translate, summary.result.ledger
    question.charts.append(_build_day_chart(summary, periods))
    hours = [Series(name, each.by_hour.tolist()) for name, each in periods.items() if each.by_hour is not None]
    if len(hours) == len(periods):
        question.charts.append(Chart(translate("period.failures.by_hour"), [f"{h:02}" for h in range(24)], hours))
    else:
        question.notes.append(translate("period.failures.no_hours"))

    def add_table(title: str, names: list[str], counts: Ints, order: Ints) -> None:
        rows: list[list[Value]] = [[name, *counts[:, i].tolist()] for name, i in zip(names, order, strict=False)]
        if len(others := order[len(names) :]):
            rows.append([translate("period.others", count=len(others)), *counts[:, others].sum(axis=1).tolist()])
        question.tables.append(Table([translate(title), *periods], rows, "l" + "r" * len(periods), has_bars=True))

    if ledger.has_column("workflow"):
        counts = np.array([failures.by_workflow for failures in periods.values()])
        order, listed = _rank_categories(counts)
        names = ledger.get_labels("workflow", listed - 1).to_pylist()
        names = [truncate_label(name) or translate("period.no_workflow") for name in names]
        add_table("period.workflow", names, counts, order)
    else:
        question.notes.append(translate("period.failures.no_workflows"))
    counts = np.array([failures.by_cause for failures in periods.values()])
    order, listed = _rank_categories(counts)
    add_table("period.cause", [translate(f"error.{get_slug(Error(code))}") for code in listed], counts, order)


def _rank_categories(counts: Ints) -> tuple[Ints, Ints]:
    """Return the non-zero columns of `counts` in descending order, and those of them that get a table row."""
    order = np.lexsort(-counts[::-1])
    order = order[counts.any(axis=0)[order]]
    return order, order[: MAX_TABLE_ROWS - (len(order) > MAX_TABLE_ROWS)]


def _build_day_chart(summary: Summary, periods: dict[str, Failures]) -> Chart:
    """A long period has a bar for each week, or for several weeks. The previous period is aligned at its first day."""
    current, day_count = next(iter(periods.values())), max(len(failures.by_day) for failures in periods.values())
    step = 1 if day_count <= MAX_BARS else 7 * math.ceil(day_count / 7 / MAX_BARS)
    starts, first_date = np.arange(0, day_count, step), date(1970, 1, 1) + timedelta(current.first_day)
    label_format = "%m/%d" if day_count <= 366 else "%Y/%m/%d"
    labels = [f"{first_date + timedelta(day):{label_format}}" * (day < len(current.by_day)) for day in starts.tolist()]
    series = [
        Series(name, np.add.reduceat(np.pad(each.by_day, (0, day_count - len(each.by_day))), starts).tolist())
        for name, each in periods.items()
    ]
    return Chart(
        summary.translate(f"period.failures.{'by_day' if step == 1 else 'by_days'}", count=step), labels, series
    )
