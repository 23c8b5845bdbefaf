"""The review's question of who approved what, answered from the journal's log."""

import math
import re
from collections import Counter
from itertools import compress
from typing import TYPE_CHECKING

from ...model.enums import FINISHED
from ...parsing.statements import match_approvals
from ...tables.arrays import is_in
from ...tables.strings import to_string_array
from ...triage.metrics import Period
from ..summary import Summary
from .view import Question, Table, Value, truncate_label

if TYPE_CHECKING:
    from ...pipeline.log import LogEntry

MAX_USERS = 6
MAX_ENTRIES = 12
_CATEGORIES = ("approval", "retraction", "edit")


def load_log(summary: Summary) -> list[LogEntry] | None:
    """Return the log without each key's first rows, or None if the ledger has no journal."""
    if not (summary.inputs and summary.inputs.journals.locations):
        return None
    from ...pipeline.log import list_log_entries  # SQLAlchemy takes 0.2 s to import

    return list_log_entries(summary.inputs, has_new_keys=False)


def find_resolution_times(log: list[LogEntry]) -> dict[str, float]:
    """Return, by key, the time of the latest recording that verified the request as applied or closed it."""
    return {entry.key: entry.at for entry in log if entry.form in ("yes", "closed") and not entry.is_undone}


def describe_approvals(summary: Summary, period: Period, log: list[LogEntry] | None) -> Question:
    """Count the approvals, retractions and edits to finished rows by user, and list the latest."""
    translate = summary.translate
    question = Question(translate("period.approvals.title"))
    events = [
        (category, entry) for category, entry in _list_events(summary, log or []) if period[0] <= entry.at < period[1]
    ]
    if not events:
        question.notes.append(translate(f"period.approvals.{'no_journal' if log is None else 'none'}"))
        return question

    def get_user_label(user: str | None) -> str:
        return translate("period.approvals.no_user") if user is None else truncate_label(user, 20)

    counts = Counter((entry.user, category) for category, entry in events)
    users = [user for user, _ in Counter(entry.user for _, entry in events).most_common()]
    groups = [(get_user_label(user), [user]) for user in users[: MAX_USERS - (len(users) > MAX_USERS)]]
    if others := users[len(groups) :]:
        groups.append((translate("period.others", count=len(others)), others))
    rows: list[list[Value]] = [
        [label, *(sum(counts[user, category] for user in members) for category in _CATEGORIES)]
        for label, members in groups
    ]
    headers = [translate(f"period.approvals.{name}") for name in ("user", "approvals", "retractions", "edits")]
    question.tables.append(Table(headers, rows, "lrrr"))
    rows = [
        [
            summary.format_time(math.floor(entry.at))[5:16],
            get_user_label(entry.user),
            translate(f"period.approvals.{'undo' if entry.kind == 'undo' else category}"),
            truncate_label(entry.key),
            _describe_change(summary, entry),
        ]
        for category, entry in events[-MAX_ENTRIES:]
    ]
    headers = [translate(f"period.approvals.{name}") for name in ("time", "user", "kind", "key", "change")]
    question.tables.append(Table(headers, rows, "lllll"))
    if len(events) > len(rows):
        question.notes.append(translate("period.approvals.more", count=len(rows), of=len(events)))
    question.notes.append(translate("period.approvals.definition"))
    return question


def _list_events(summary: Summary, log: list[LogEntry]) -> list[tuple[str, LogEntry]]:
    """Return the category and one entry of each event. The cells that one change made to a request are one event."""
    approvals = [entry.new if entry.column == "approval" else _find_approval(entry) for entry in log]
    is_approval = match_approvals(to_string_array(approvals), summary.result.policy.words.get("approval", {}))
    late_corrections = _find_late_corrections(summary, log)
    events: dict[tuple[object, ...], tuple[str, LogEntry]] = {}
    for entry, approval, is_positive in zip(log, approvals, is_approval.tolist(), strict=True):
        if entry.kind == "undo" or entry.form == "retracted":
            events.setdefault((entry.key, entry.position), ("retraction", entry))
        elif is_positive:
            # Each row of an approved run may repeat its approval.
            identity = (entry.key, "".join(approval.casefold().split()), entry.is_undone and entry.position)
            events.setdefault(identity, ("approval", entry._replace(column="approval", new=approval)))
        elif entry.was_finished or entry in late_corrections:
            events.setdefault((entry.key, entry.position), ("edit", entry))
    return list(events.values())


def _find_approval(entry: LogEntry) -> str:
    """Return the `approval` cell of a row that was added, which the log lists as "column=value; …"."""
    match = entry.kind == "added" and re.search(r"(?s)(?:^|; )approval=(.*?)(?:; [a-z_]+=|$)", entry.new)
    return match[1] if match else ""


def _find_late_corrections(summary: Summary, log: list[LogEntry]) -> set[LogEntry]:
    """Return the `record --set` entries of finished requests that no change of their outcome follows."""
    outcome_positions = {
        entry.key: entry.position
        for entry in log
        if entry.kind == "added"
        or entry.column in ("applied", "error")
        or (entry.column == "state" and entry.form != "set")
    }
    entries = [entry for entry in log if entry.form == "set" and entry.position > outcome_positions.get(entry.key, -1)]
    if not entries:
        return set()
    requests = summary.result.find_requests([entry.key for entry in entries])
    return set(compress(entries, (requests >= 0) & is_in(summary.result.decisions.verdict[requests], FINISHED)))


def _describe_change(summary: Summary, entry: LogEntry) -> str:
    translate = summary.translate
    if entry.kind == "removed":
        change = translate("period.approvals.removed")
    elif entry.kind == "undo":  # the entry is one of several cells, and the log has all
        change = ""
    elif entry.column == "approval" and not entry.old:
        change = truncate_label(entry.new)
    elif entry.column:
        old, new = (truncate_label(text, 20) or "∅" for text in (entry.old, entry.new))
        change = f"{truncate_label(summary.wording.get_header(entry.column), 20)}: {old} → {new}"
    else:
        change = ""
    undone = translate("period.approvals.undone") * entry.is_undone
    return truncate_label(" · ".join(filter(None, (undone, change, entry.note))), 64)
