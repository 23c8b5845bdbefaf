"""Requests grouped by cause, incident and owner, and failures grouped by time."""

from typing import NamedTuple

import numpy as np

from ..engine.result import AuditResult
from ..model.enums import NULL, STOPS, Error, Reason, Verdict
from ..tables.arrays import Ints, Mask, is_filled, is_in
from ..tables.timestamps import get_utc_offsets
from .queue import OPEN, Queue, Section

MAX_GROUPS = 200
MIN_INCIDENT_SIZE = 3
_MAX_BUCKETS = 60
_STEPS_S = (1, 10, 60, 300, 900, 1800, 3600, 3 * 3600, 6 * 3600, 86_400, 7 * 86_400, 30 * 86_400)


class Cause(NamedTuple):
    verdict: Verdict
    error: Error
    text: str  # the error text, if all requests share it
    workflow: str
    size: int
    of: int  # requests with this verdict


class Causes(NamedTuple):
    largest: list[Cause]  # each is shared by several requests


class Incidents(NamedTuple):
    of_request: Ints  # an index into the other arrays, or -1
    sample_request: Ints
    has_error_text: Mask  # false if its requests share only the error class


class Owner(NamedTuple):
    code: int
    name: str  # empty for unowned requests
    sections: dict[Section, int]

    @property
    def size(self) -> int:
        return sum(self.sections.values())


class Timeline(NamedTuple):
    start: float
    step_s: int
    failures: dict[Error, list[int]]


def _encode_causes(result: AuditResult, requests: Ints, categories: Ints) -> tuple[Ints, Ints, Ints, Mask]:
    """Group `requests` by category, error and workflow.

    Returns the group of each request and, per group, one of its requests, its size and whether they share a text.
    """
    last = result.history.last
    groups, texts = categories.astype(np.int64), last.error_text[requests]
    # A text that occurs once (e.g. it contains a request ID) is grouped by its error class.
    texts = np.where(np.bincount(texts + 1)[texts + 1] > 1, texts, NULL)
    groups = (groups * (len(Error) + 2) + last.error[requests] + 2) * (texts.max(initial=0) + 2) + texts + 1
    workflows = last.workflow[requests].astype(np.int64) + 1
    groups = np.unique(groups, return_inverse=True)[1] * (workflows.max(initial=0) + 1) + workflows
    _, first, groups, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    return groups, requests[first], sizes, texts[first] != NULL


def group_causes(result: AuditResult, totals: dict[Verdict, int]) -> Causes:
    """Group reconcile and stop verdicts by verdict, error and workflow, largest group first."""
    last, verdicts = result.history.last, result.decisions.verdict
    blocked = np.flatnonzero(is_in(verdicts, (Verdict.RECONCILE, *STOPS)) & (last.error > Error.SUCCESS))
    _, samples, sizes, has_text = _encode_causes(result, blocked, verdicts[blocked])
    largest = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes > 1), MAX_GROUPS)]
    samples = samples[largest]
    texts = np.where(has_text[largest], result.get_errors(samples).to_pylist(), "").tolist()
    workflows = result.ledger.get_labels("workflow", last.workflow[samples]).to_pylist()
    return Causes(
        [
            Cause(Verdict(verdicts[i]), Error(last.error[i]), text, workflow, int(size), totals[verdicts[i]])
            for i, size, text, workflow in zip(samples, sizes[largest], texts, workflows, strict=True)
        ]
    )


def group_incidents(result: AuditResult, queue: Queue) -> Incidents:
    """Group open requests that share a section, a decision, an error and a workflow, and so need one action."""
    decisions = result.decisions
    # Each request with invalid evidence needs its own correction.
    requests = np.flatnonzero((queue.section != Section.FINISHED) & (decisions.reason != Reason.BAD_EVIDENCE))
    categories = decisions.blockers[requests].astype(np.int64) * 2 + decisions.is_due[requests]
    categories = (categories * len(Section) + queue.section[requests]) * len(Reason) + decisions.reason[requests]
    groups, samples, sizes, has_text = _encode_causes(result, requests, categories)
    is_incident = sizes >= MIN_INCIDENT_SIZE
    of_request = np.full(len(queue.section), NULL)
    of_request[requests] = np.where(is_incident, np.cumsum(is_incident) - 1, NULL)[groups]
    return Incidents(of_request, samples[is_incident], has_text[is_incident])


def group_owners(result: AuditResult, queue: Queue) -> list[Owner]:
    """Return the owners of open requests: unowned first, then by descending urgency."""
    is_open = queue.section != Section.FINISHED
    owner = result.history.last.owner[is_open].astype(np.int64) + 1
    size = (owner.max(initial=0) + 1) * len(OPEN)
    table = np.bincount(owner * len(OPEN) + queue.section[is_open], minlength=size).reshape(-1, len(OPEN))
    codes = np.flatnonzero(table.any(axis=1))
    codes = codes[np.lexsort((*-table[codes].T[::-1], codes > 0))]
    names = result.ledger.get_labels("owner", codes - 1).to_pylist()
    return [
        Owner(code - 1, name, {section: count for section, count in zip(OPEN, counts, strict=True) if count})
        for code, name, counts in zip(codes.tolist(), names, table[codes].tolist(), strict=True)
    ]


def build_timeline(result: AuditResult) -> Timeline | None:
    """Count failed attempts per error class and time bucket; None if no failure has a time."""
    records = result.history.records
    failed = (records.error > Error.SUCCESS) & is_filled(records.result_at)
    if not failed.any():
        return None
    times, errors = records.result_at[failed], records.error[failed]
    span = times.max() - times.min()
    step = next(
        (step for step in _STEPS_S if span / step < _MAX_BUCKETS), int(span / _MAX_BUCKETS / 86_400 + 1) * 86_400
    )
    offset = get_utc_offsets(times.min(keepdims=True), result.zone)[0]
    start = (times.min() + offset) // step * step - offset
    buckets = ((times - start) // step).astype(int)
    failures = {
        Error(error): np.bincount(buckets[errors == error], minlength=buckets.max() + 1).tolist()
        for error in np.unique(errors).tolist()
    }
    return Timeline(start, step, failures)
