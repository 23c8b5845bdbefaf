"""The review's question of who approved what, answered from the journal's log."""

import math
from collections import Counter
from typing import TYPE_CHECKING

from ...triage.metrics import Period
from ..summary import Summary
from .view import Question, Table, Value, truncate_label

if TYPE_CHECKING:
    from ...pipeline.log import LogEntry

MAX_USERS = 6
MAX_ENTRIES = 12
_CATEGORIES = ("approval", "retraction", "edit")


def load_log(summary: Summary, start: float) -> list[LogEntry] | None:
    """Return the log from `start` on, or None if the ledger has no journal."""
    if not (summary.inputs and summary.inputs.journals.locations):
        return None
    from ...pipeline.log import list_log_entries  # SQLAlchemy takes 0.2 s to import

    return list_log_entries(summary.inputs, period=(start, math.inf), has_new_keys=False)


def find_resolution_times(log: list[LogEntry]) -> dict[str, float]:
    """Return, by key, the time of the latest recording that verified the request as applied or closed it."""
    return {entry.key: entry.at for entry in log if entry.form in ("yes", "closed") and not entry.is_undone}


def describe_approvals(summary: Summary, period: Period, log: list[LogEntry] | None) -> Question:
    """Count the approvals, retractions and edits to finished rows by user, and list the latest."""
    translate = summary.translate
    question = Question(translate("period.approvals.title"))
    # The cells that one recording or one observation changed in a request count once.
    events: dict[tuple[str, float, int | None, str], LogEntry] = {}
    for entry in log or ():
        if entry.at < period[1] and (category := _classify_entry(entry)):
            identity = (category, entry.at, entry.recording_id, entry.key)
            if identity not in events or entry.column == "approval":
                events[identity] = entry
    if not events:
        question.notes.append(translate(f"period.approvals.{'no_journal' if log is None else 'none'}"))
        return question

    def get_user_label(user: str | None) -> str:
        return translate("period.approvals.no_user") if user is None else truncate_label(user, 20)

    counts = Counter((entry.user, category) for (category, *_), entry in events.items())
    users = [user for user, _ in Counter(entry.user for entry in events.values()).most_common()]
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
        for (category, *_), entry in list(events.items())[-MAX_ENTRIES:]
    ]
    headers = [translate(f"period.approvals.{name}") for name in ("time", "user", "kind", "key", "change")]
    question.tables.append(Table(headers, rows, "lllll"))
    if len(events) > len(rows):
        question.notes.append(translate("period.approvals.more", count=len(rows), of=len(events)))
    question.notes.append(translate("period.approvals.definition"))
    return question


def _classify_entry(entry: LogEntry) -> str | None:
    if entry.kind == "undo" or entry.form == "retracted":
        return "retraction"
    if entry.form == "resumed" or (entry.column == "approval" and entry.new and entry.kind != "removed"):
        return "approval"
    return "edit" if entry.was_finished else None


def _describe_change(summary: Summary, entry: LogEntry) -> str:
    translate = summary.translate
    if entry.kind == "removed":
        change = translate("period.approvals.removed")
    elif entry.column == "approval" and not entry.old:
        change = truncate_label(entry.new)
    elif entry.column:
        old, new = (truncate_label(text, 20) or "∅" for text in (entry.old, entry.new))
        change = f"{truncate_label(summary.wording.get_header(entry.column), 20)}: {old} → {new}"
    else:
        change = ""
    undone = translate("period.approvals.undone") * entry.is_undone
    return truncate_label(" · ".join(filter(None, (undone, change, entry.note))), 64)
