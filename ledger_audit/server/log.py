"""The journal's log as the app displays it: one event per recording, observation or handover."""

import re
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from ..model.columns import KNOWN
from ..pipeline.log import LogEntry, list_log_entries
from .screens import get_workspace

MAX_EVENT_ENTRIES = 200
MAX_TIMELINE_EVENTS = 30
_OBSERVED_KINDS = ("added", "changed", "removed")


class Event(NamedTuple):
    """The log entries of one write to the journal."""

    entries: list[LogEntry]

    @property
    def kind(self) -> str:
        return "observation" if self.entries[0].kind in _OBSERVED_KINDS else str(self.entries[0].kind)


def list_events(keys: list[str] | None = None) -> list[Event]:
    """Return the events of the open ledger, or those of `keys`, oldest first."""
    inputs = get_workspace().get_listing().summary.inputs
    assert inputs is not None

    return [
        Event(list(entries)) for _, entries in groupby(list_log_entries(inputs, keys), attrgetter("position", "at"))
    ]


def build_event_views(events: Iterable[Event]) -> list[dict[str, Any]]:
    """Return the template variables of each of `events`."""
    summary = get_workspace().get_listing().summary

    def get_header(column: str) -> str:
        return summary.wording.get_header(column) if column in KNOWN else ""

    def describe_row(text: str) -> str:
        """Replace the column names in a row's description with the ledger's headers, and omit its key."""
        cells = re.findall(rf"(\w+)=(.*?)(?:; (?=(?:{'|'.join(KNOWN)})=)|\Z)", text, re.DOTALL)
        return " · ".join(f"{get_header(name)} {value}".strip() for name, value in cells if name != "request_key")

    def build_entry_view(entry: LogEntry) -> dict[str, str]:
        if entry.kind in ("added", "removed"):
            label, row = summary.translate(f"app.log.{entry.kind}"), describe_row(entry.new or entry.old)
            return {"key": entry.key, "label": label, "old": "", "new": row, "is_row": "yes"}
        label = get_header(entry.column) or summary.translate.texts.get(f"app.log.form.{entry.form}", "")
        new = summary.translate(f"app.operation.{entry.new}") if entry.form == "duplicate" and entry.new else entry.new
        return {"key": entry.key, "label": label, "old": entry.old, "new": new, "is_row": ""}

    def build_view(event: Event) -> dict[str, Any]:
        first, entries = event.entries[0], [entry for entry in event.entries if entry.key]
        return {
            "kind": event.kind,
            "time": summary.format_time(int(first.at)),
            "user": first.user,
            "note": first.note or summary.translate.texts.get(f"app.log.form.{first.form}", "") * (not entries),
            "key_count": len({entry.key for entry in entries}),
            "is_undone": first.is_undone,
            "undo_id": None if first.is_undone or event.kind == "undo" else first.recording_id,
            "entry_count": len(entries),
            "entries": list(map(build_entry_view, entries[:MAX_EVENT_ENTRIES])),
        }

    return list(map(build_view, events))


def build_timeline(key: str) -> dict[str, Any]:
    """Return the template variables of the latest `MAX_TIMELINE_EVENTS` events of the request `key`."""
    events = list_events([key])
    return {"events": build_event_views(events[-MAX_TIMELINE_EVENTS:]), "more": len(events[:-MAX_TIMELINE_EVENTS])}
