"""The audit as JSON, one document on one line."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ..evidence.audits import FORMAT
from ..model.enums import Verdict, get_slug
from ..tables.arrays import Floats
from ..tables.findings import count_by_rule
from ..triage.metrics import Ages, Ratio
from ..triage.queue import Section
from .baseline import serialize_baseline
from .formatting import format_iso_times, format_time
from .json_writer import encode_json, encode_records
from .summary import Summary
from .tables import build_finding_table, build_row_table


def render_json(summary: Summary) -> Iterator[bytes]:
    """Yield the audit of all sources as one line of JSON."""
    return _render_document(summary, summary.source_name, list(range(len(summary.result.ledger.sources))), False)


def render_json_by_file(summary: Summary) -> Iterator[bytes]:
    """Yield one line of JSON for each file, in ASCII so that no shell's redirection can garble it."""
    groups: dict[str, list[int]] = {name: [] for name in summary.source_names}
    for index, source in enumerate(summary.result.ledger.sources):
        groups.get(source.table.name, groups[summary.source_names[0]]).append(index)
    for name, source_indices in groups.items():
        yield from _render_document(summary, name, source_indices, True)


def _render_document(summary: Summary, name: str, source_indices: list[int], is_ascii: bool) -> Iterator[bytes]:
    result, queue, starts = summary.result, summary.triage.queue, summary.result.ledger.source_starts
    rows = np.concatenate([np.arange(starts[index], starts[index + 1]) for index in source_indices])
    findings = np.arange(len(result.findings))
    findings = findings[np.isin(summary.wording.locate_findings(findings)[0], source_indices)]
    counts = np.bincount(result.row_verdicts[rows]).tolist()
    head = {
        "format": FORMAT,
        "file": name,
        "now": format_time(format_iso_times, result.now, result.zone),
        "ok": not summary.error_count,
        "headline": summary.headline,
        "notices": summary.notices,
        "filtered": summary.row_filter is not None,
        "counts": {get_slug(Verdict(code)): count for code, count in enumerate(counts) if count},
        "amounts": {
            get_slug(section): total
            for section in Section
            if not np.isnan(total := summary.sum_amounts(queue.section == section))
        },
        "receipts": summary.receipts and summary.receipts.serialize(),
    }
    tail = {
        "ignored": count_by_rule(result.ignored),
        "not_checked": result.not_checked,
        "assumed": summary.serialize_assumptions(source_indices),
        "metrics": serialize_metrics(summary),
        "since": serialize_changes(summary),
        "baseline": serialize_baseline(result, None if len(rows) == len(result.ledger) else rows),
    }

    def format_times(seconds: Floats) -> Any:
        is_set = ~np.isnan(seconds)
        return format_iso_times(seconds[is_set], result.zone).take(pa.array(np.cumsum(is_set) - 1, mask=~is_set))

    if summary.row_filter is not None:
        rows = np.intersect1d(rows, summary.row_filter, assume_unique=True)
    yield encode_json(head, is_ascii)[:-1] + b',"rows":['
    yield from encode_records(rows, partial(build_row_table, summary, format_times=format_times), is_ascii)
    yield b'],"findings":['
    yield from encode_records(findings, partial(build_finding_table, summary), is_ascii)
    yield b"]," + encode_json(tail, is_ascii)[1:] + b"\n"


def serialize_changes(summary: Summary) -> dict[str, Any] | None:
    """Return the request keys by change, or None without a baseline."""
    changes = summary.triage.changes
    return changes and {"file": changes.name} | {get_slug(c): s.keys.to_pylist() for c, s in changes.lists.items()}


def serialize_metrics(summary: Summary) -> dict[str, Any]:
    """Return the metrics as JSON values."""
    metrics, result = summary.triage.metrics, summary.result

    def serialize_success(at: float | None) -> dict[str, Any]:
        return {"at": at and format_time(format_iso_times, at, result.zone), "age_s": at and round(result.now - at, 3)}

    errors, calls = metrics.errors_by_class, metrics.worst_case_calls
    blocked, sent = map(_serialize_ratio, (metrics.duplicates_blocked, metrics.duplicates_sent))
    by_workflow = {workflow: serialize_success(at) for workflow, at in metrics.last_success_by_workflow}
    start, end = (format_time(format_iso_times, at, result.zone) if np.isfinite(at) else None for at in metrics.period)
    return {
        "period": {"from": start, "until": end},
        "success_rate": _serialize_ratio(metrics.success_rate),
        "first_try_success_rate": _serialize_ratio(metrics.first_try_success_rate),
        "errors_by_class": errors and {get_slug(error): _serialize_ratio(ratio) for error, ratio in errors.items()},
        "duplicates": {"blocked": blocked, "already_sent": sent},
        "waiting_for_a_person": _serialize_ages(metrics.waiting_for_a_person),
        "overdue_retries": _serialize_ages(metrics.overdue_retries),
        "last_success": serialize_success(metrics.last_success) | {"by_workflow": by_workflow},
        "worst_case_calls": "unlimited" if calls == np.inf else calls and int(calls),
    }


def _serialize_ratio(ratio: Ratio | None) -> dict[str, int] | None:
    return ratio and {"count": ratio.part, "of": ratio.of}


def _serialize_ages(ages: Ages) -> dict[str, Any]:
    return {"count": ages.timed.part, "of": ages.timed.of, "median_s": ages.median_s, "longest_s": ages.longest_s}
