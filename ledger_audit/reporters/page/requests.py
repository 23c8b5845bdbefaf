"""The texts that the review page shows for each listed request."""

from typing import Any

import numpy as np

from ...model.enums import SENDS, Reason, Verdict, get_slug
from ...model.rules import RULES
from ...tables.arrays import Ints
from ...tables.strings import Strings
from ...triage.changes import ChangeKind
from ...triage.queue import Section
from ..display import find_notes
from ..formatting import format_amounts, format_clock_times, format_slugs, truncate_texts
from ..summary import Summary
from .listing import MAX_TEXT_LENGTH, Listing
from .wording import StepWording

MAX_ATTEMPTS = 12
MAX_FINDINGS = 6
ATTEMPT_COLUMNS = {
    "run": "run_id",
    "attempt": "attempts",
    "error": "error",
    "applied": "applied",
    "state": "state",
    "note": "note",
}


def build_request_views(listing: Listing, requests: Ints, with_commands: bool = False) -> list[dict[str, Any]]:
    """Return the template variables of each of `requests`."""
    summary, result = listing.summary, listing.result
    wording = StepWording(summary.triage, summary.translate)
    ledger, last, decisions, changes = result.ledger, result.history.last, result.decisions, summary.triage.changes
    rows = result.history.verdict_row[requests]
    display_columns = {
        header: truncate_to_list(column.take_rows(rows)) for header, column in summary.get_display_columns().items()
    }
    due_times = np.where(decisions.is_sendable[requests], decisions.next_run_at[requests], np.nan)
    rule_masks = {rule: listing.match_filter("rule", rule) for rule in result.findings.count_by_rule()}
    columns = {
        "index": requests.tolist(),
        "row": rows.tolist(),
        "location": wording.describe_locations(rows).to_pylist(),
        "key": result.get_keys(requests).to_pylist(),
        "verdict": format_slugs(Verdict, decisions.verdict[requests]).to_pylist(),
        "reason": wording.describe_reasons(requests).to_pylist(),
        "reason_code": format_slugs(Reason, decisions.reason[requests]).to_pylist(),
        "label": _list_labels(listing, requests),
        "steps": wording.list_steps(requests),
        "backoff": wording.describe_backoff(requests).to_pylist(),
        "commands": summary.get_commands(requests).to_pylist() if with_commands else [""] * len(requests),
        "facts": wording.describe_facts(requests).to_pylist(),
        "owner": truncate_to_list(ledger.get_labels("owner", last.owner[requests])),
        "workflow": truncate_to_list(ledger.get_labels("workflow", last.workflow[requests])),
        "amount": format_amounts(last.amount[requests]).to_pylist(),
        "note": truncate_to_list(find_notes(result, requests, listing.queue.section[requests] != Section.FINISHED)),
        "display": [{header: texts[i] for header, texts in display_columns.items()} for i in range(len(requests))],
        "change": format_slugs(ChangeKind, changes.of_request[requests]).to_pylist()
        if changes
        else [""] * len(requests),
        "is_due": decisions.is_due[requests].tolist(),
        "next_run_at": format_clock_times(due_times, result.zone).to_pylist(),
        "result_at": np.nan_to_num(last.result_at[requests]).astype(int).tolist(),
        "rules": [[rule for rule, mask in rule_masks.items() if mask[request]] for request in requests.tolist()],
        "attempts": _list_attempts(summary, requests),
        "findings": _list_findings(summary, requests),
    }
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _list_labels(listing: Listing, requests: Ints) -> list[str]:
    """Return the key under `[page.label]` of each request: its verdict, unless that would misstate what to do."""
    decisions = listing.result.decisions
    verdicts = decisions.verdict[requests]
    conditions = {
        "duplicate": listing.queue.section[requests] == Section.TWICE,
        "running": decisions.reason[requests] == Reason.RUNNING,
        "invalid": np.isin(verdicts, SENDS) & ~decisions.is_sendable[requests],
    }
    slugs = np.array(list(map(get_slug, Verdict)))[verdicts]
    return list(np.select(list(conditions.values()), list(conditions), slugs).tolist())


def truncate_to_list(texts: Strings) -> list[str]:
    """Return `texts` as a list, each cut to `MAX_TEXT_LENGTH`."""
    return list(truncate_texts(texts, MAX_TEXT_LENGTH).to_pylist())


def _select_last_per_request(summary: Summary, requests: Ints, rows: Ints, keys: Any, limit: int) -> tuple[Ints, Ints]:
    """Return the indices into `rows` of each request's `limit` rows with the largest `keys`, and its row count."""
    ranks = np.full(len(summary.result.history.last), -1)
    ranks[requests] = np.arange(len(requests))
    row_ranks = np.where(rows >= 0, ranks[summary.result.history.request_index[rows]], -1)
    indices = np.flatnonzero(row_ranks >= 0)
    indices = indices[np.lexsort((keys[indices], row_ranks[indices]))]
    counts = np.bincount(row_ranks[indices], minlength=len(requests))
    return indices[np.cumsum(counts)[row_ranks[indices]] - np.arange(len(indices)) <= limit], counts


def _split_by_request(columns: list[list[Any]], counts: Ints, limit: int) -> list[dict[str, Any]]:
    lines = zip(*columns, strict=True)
    return [{"shown": [next(lines) for _ in range(min(n, limit))], "more": max(n - limit, 0)} for n in counts.tolist()]


def _list_attempts(summary: Summary, requests: Ints) -> list[dict[str, Any]]:
    ledger, times = summary.result.ledger, summary.result.ledger.cells.result_at
    rows, counts = _select_last_per_request(summary, requests, np.arange(len(ledger)), times, MAX_ATTEMPTS)
    texts = [
        summary.wording.describe_locations(rows),
        format_clock_times(np.floor(times[rows]), summary.result.zone),
        *(ledger.get_text(name).take_rows(rows) for name in ATTEMPT_COLUMNS.values()),
    ]
    return _split_by_request(list(map(truncate_to_list, texts)), counts, MAX_ATTEMPTS)


def _list_findings(summary: Summary, requests: Ints) -> list[dict[str, Any]]:
    findings, wording = summary.result.findings, summary.wording
    selected, counts = _select_last_per_request(summary, requests, findings.row, findings.is_error, MAX_FINDINGS)
    rules = [findings.batches[index].rule for index in findings.batch_index[selected]]
    texts = [
        wording.describe_locations(findings.row[selected]),
        wording.get_addresses(selected),
        wording.describe_findings(selected),
    ]
    severities = [RULES[rule].severity for rule in rules]
    return _split_by_request([rules, severities, *(text.to_pylist() for text in texts)], counts, MAX_FINDINGS)
