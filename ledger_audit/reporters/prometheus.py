"""Gauges in the Prometheus text format, for node_exporter's textfile collector."""

from collections.abc import Iterator

import numpy as np
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from ..model.enums import Verdict, get_slug
from ..triage.metrics import find_waiting_requests
from .summary import Summary


def render_prometheus(summary: Summary) -> Iterator[bytes]:
    """Yield gauges for every request. A series is present even at 0, so that an alert on it can resolve."""
    result, decisions, registry = summary.result, summary.result.decisions, CollectorRegistry()

    def create_gauge(name: str, description: str, *labels: str) -> Gauge:
        return Gauge(name, description, labels, namespace="ledger_audit", registry=registry)

    requests = create_gauge("requests", "Requests by verdict.", "workflow", "verdict")
    due = create_gauge("due_requests", "Requests that may be sent now.", "workflow")
    unsafe = create_gauge("unsafe_scheduled_requests", "Scheduled runs that must be cancelled.", "workflow")
    ages = create_gauge("oldest_age_seconds", "The longest wait of a request in a condition.", "workflow", "condition")
    successes = create_gauge("last_success_timestamp_seconds", "The latest result of a done request.", "workflow")
    findings = create_gauge("findings", "Findings by severity.", "severity")
    create_gauge("timestamp_seconds", "The time of the audit.").set(result.now)

    # Redaction can give two workflows one name, so requests are grouped by name.
    codes, code_indices = np.unique(result.history.last.workflow, return_inverse=True)
    names, name_indices = np.unique(
        result.ledger.get_labels("workflow", codes).to_pylist() or [""], return_inverse=True
    )
    workflows = name_indices[code_indices]

    def count_requests(is_match: np.ndarray) -> Iterator[tuple[str, int]]:
        return zip(names, np.bincount(workflows[is_match], minlength=len(names)), strict=True)

    for verdict in Verdict:
        for name, count in count_requests(decisions.verdict == verdict) if verdict != Verdict.SUPERSEDED else ():
            requests.labels(name, get_slug(verdict)).set(count)
    for gauge, is_match in ((due, decisions.is_due), (unsafe, decisions.is_unsafe)):
        for name, count in count_requests(is_match):
            gauge.labels(name).set(count)
    for condition, waiting in find_waiting_requests(result).items():
        oldest = np.zeros(len(names))
        np.fmax.at(oldest, workflows[waiting.requests], waiting.ages)
        for name, age in zip(names, oldest, strict=True):
            ages.labels(name, condition).set(round(age, 3))
    is_done, latest = decisions.verdict == Verdict.DONE, np.full(len(names), np.nan)
    np.fmax.at(latest, workflows[is_done], result.history.last.result_at[is_done])
    for name, time in zip(names[~np.isnan(latest)], latest[~np.isnan(latest)], strict=True):
        successes.labels(name).set(time)
    findings.labels("error").set(summary.error_count)
    findings.labels("warning").set(len(result.findings) - summary.error_count)
    yield generate_latest(registry)
