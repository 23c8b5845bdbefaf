"""The metrics as labelled text."""

from math import isfinite

from ..engine.result import AuditResult
from ..i18n.translator import Translator
from ..model.enums import get_slug
from ..triage import Triage
from ..triage.metrics import Ages, Ratio
from .formatting import format_clock_times, format_duration, format_quantity, format_time

MAX_WORKFLOWS = 20


def list_metrics(triage: Triage, translate: Translator) -> list[tuple[str, str]]:
    """Return a label and a formatted value for each metric."""
    metrics, result = triage.metrics, triage.result
    waiting, overdue, calls = metrics.waiting_for_a_person, metrics.overdue_retries, metrics.worst_case_calls
    ratios = ("success_rate", "first_try_success_rate", "duplicates_blocked", "duplicates_sent")
    values = {name: _format_ratio(translate, getattr(metrics, name)) for name in ratios} | {
        "waiting": _format_ages(translate, waiting, waiting.timed.of),
        "overdue": _format_ages(translate, overdue, overdue.timed.part),
        "worst_case_calls": None if calls is None else format_quantity(translate, calls),
        "last_success": _format_time_and_age(translate, result, metrics.last_success),
    }
    rows = [(translate(f"metric.{name}"), value) for name, value in values.items()]
    if any(map(isfinite, metrics.period)):
        bounds = (
            format_time(format_clock_times, time, result.zone) if isfinite(time) else "" for time in metrics.period
        )
        rows.insert(0, (translate("metric.period"), " ~ ".join(bounds).strip()))
    for workflow, time in metrics.last_success_by_workflow[:MAX_WORKFLOWS]:
        rows.append(
            (translate("metric.last_success_of", workflow=workflow[:60]), _format_time_and_age(translate, result, time))
        )
    if metrics.errors_by_class is None:
        rows.append((translate("metric.errors_by_class"), None))
    for error, ratio in (metrics.errors_by_class or {}).items():
        label = translate("metric.errors_of", error=translate(f"error.{get_slug(error)}"))
        rows.append((label, _format_ratio(translate, ratio)))
    return [(label, value or translate("metric.not_recorded")) for label, value in rows]


def _format_ratio(translate: Translator, ratio: Ratio | None) -> str | None:
    counts = ratio and translate("metric.share", count=ratio.part, of=ratio.of)
    return f"{ratio.part / ratio.of:.1%} ({counts})" if ratio and ratio.of else counts


def _format_ages(translate: Translator, ages: Ages, request_count: int) -> str | None:
    if ages.median_s is None or ages.longest_s is None:
        return None if request_count else translate("metric.none")
    median, longest = (format_duration(translate, age_s) for age_s in (ages.median_s, ages.longest_s))
    share = translate("metric.share", count=ages.timed.part, of=ages.timed.of)
    return translate("metric.ages", median=median, longest=longest, share=share)


def _format_time_and_age(translate: Translator, result: AuditResult, time: float | None) -> str | None:
    if time is None:
        return None
    age = format_duration(translate, max(result.now - time, 0))
    return translate("metric.ago", time=format_time(format_clock_times, time, result.zone), age=age)
