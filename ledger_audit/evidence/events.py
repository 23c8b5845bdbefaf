"""What people did, as the journal stores it: one JSON document for each recording, undo and handover."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import Any, Literal

from pydantic import TypeAdapter

from ..model.aliases import normalize_token
from ..model.recordings import Recording, RowChange
from .facts import Attempt, Fact, FactKind, get_position
from .versions import RowVersion, list_version_facts


@dataclass
class Undo:
    undone_id: int
    user: str
    recorded_at: float
    note: str = ""
    position: int = 0
    id: int | None = None
    journal: str | None = field(default=None, repr=False)


@dataclass
class Handover:
    user: str
    recorded_at: float
    note: str = ""
    kind: Literal["handover"] = "handover"
    position: int = 0
    id: int | None = None
    journal: str | None = field(default=None, repr=False)


type Event = Recording | Undo | Handover
_ANSWER_KINDS = {
    "yes": FactKind.APPLIED,
    "partial": FactKind.PARTIAL,
    "unknown": FactKind.UNKNOWN,
    "no": FactKind.NOT_APPLIED,
}


_get_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def dump_event(event: Event) -> str:
    """Return the document of `event`."""
    return _get_adapter(type(event)).dump_json(event, exclude={"id", "journal"}).decode()


def parse_event(text: str, event_id: int, journal: str) -> Event:
    """Return the event in the document `text`, which any release may have written."""
    document = json.loads(text)
    event_type = Undo if "undone_id" in document else Handover if "kind" in document else Recording
    document |= {"id": event_id, "journal": journal, "position": document.get("position") or event_id}
    event: Event = _get_adapter(event_type).validate_python(document)
    return event


def list_recordings(events: Sequence[Event]) -> list[Recording]:
    """Return the recordings that were not undone."""
    undone = {(event.journal, event.undone_id) for event in events if isinstance(event, Undo)}
    return [event for event in events if isinstance(event, Recording) and (event.journal, event.id) not in undone]


def is_unobserved(recording: Recording) -> bool:
    """Return whether release 0.2.0 made `recording`, and so stored no observation of its rows."""
    return recording.position == recording.id


class RecordedFacts:
    """The facts that recordings state, by key."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self.by_key: dict[str, list[Fact]] = {}
        for recording in recordings:
            for key, fact in _list_statements(recording):
                self.by_key.setdefault(key, []).append(fact)
        self._verifiers = {each.position: each.user for each in recordings if any(c.fact == "no" for c in each.changes)}

    def list_facts(self, key: str, versions: list[RowVersion], others: Sequence[Fact] = ()) -> list[Fact]:
        """Return all facts of `key` in order: the recorded ones, those of its row `versions`, and `others`."""
        if key in self.by_key:
            versions = [version._replace(user=self._verifiers.get(version.since)) for version in versions]
        return sorted([*others, *self.by_key.get(key, ()), *list_version_facts(versions)], key=get_position)


def _list_statements(recording: Recording) -> Iterator[tuple[str, Fact]]:
    """Yield, with its key, each statement of `recording` that outlives the cells that it wrote."""
    for change in recording.changes:
        if change.journal_row_id is not None:
            continue
        fact, answer = Fact(FactKind.CLOSE, recording.position, user=recording.user), change.snapshot.get("applied")
        if change.fact == "retracted" and "applied" in change.edits:
            yield change.key, fact._replace(kind=FactKind.CORRECTION, text="cells" * bool(change.withdrawn))
        if answer in _ANSWER_KINDS and change.fact not in ("set", "added"):
            if answer != "yes" and recording.note and change.fact == answer:
                yield change.key, fact._replace(kind=FactKind.CORRECTION)
            attempt = _read_attempt(change) if answer == "no" and is_unobserved(recording) else Attempt()
            checked_at = _read_time(change.snapshot.get("checked_at"))
            yield change.key, fact._replace(kind=_ANSWER_KINDS[answer], attempt=attempt, at=checked_at)
        if change.fact == "closed":
            yield change.key, fact
        elif change.fact == "note_read":
            yield change.key, fact._replace(kind=FactKind.NOTE_READ)
        elif change.fact == "resumed":
            yield change.key, fact._replace(kind=FactKind.APPROVAL, text=normalize_token(change.snapshot["approval"]))


def _read_attempt(change: RowChange) -> Attempt:
    result_at = _read_time(change.snapshot.get("result_at"))
    return Attempt(change.snapshot["run_id"], float(change.snapshot["attempts"]), result_at, result_at + 1)


def _read_time(text: str | None) -> float:
    return datetime.fromisoformat(text).timestamp() if text else float("nan")
