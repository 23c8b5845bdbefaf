"""The log: every observed change and every event of a ledger's journals, oldest first."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..evidence.events import Event, Undo
from ..evidence.observations import KEY, RowEvent, Rows, get_texts
from ..evidence.receipts import DuplicateDocument, parse_receipt_documents
from ..model.columns import COLUMNS, DAMAGE
from ..model.enums import FINISHED, Applied
from ..model.recordings import MARKS, Recording
from ..parsing.words import parse_words
from ..tables.arrays import is_in
from ..tables.strings import (
    Strings,
    find_text_indices,
    is_empty,
    join_strings,
    match_pattern,
    replace_where,
    to_numpy,
    to_string_array,
)
from .inputs import AuditInputs

_CELL_COLUMNS = (*COLUMNS, *(column.name for column in DAMAGE), MARKS)


class LogEntry(NamedTuple):
    position: int
    at: float
    user: str | None  # None for an observed edit, whose author is not known
    kind: str  # added, changed, removed, recording, undo, receipts or handover
    form: str = ""  # of a recording
    key: str = ""
    column: str = ""  # empty for a whole row, whose cells are then listed in `old` or `new`
    old: str = ""
    new: str = ""
    note: str = ""
    recording_id: int | None = None
    is_undone: bool = False
    was_finished: bool = False  # the row that was changed or removed


_TYPES = {"position": pa.int64(), "at": pa.float64(), "recording_id": pa.int64()}
_TYPES |= dict.fromkeys(("is_undone", "was_finished"), pa.bool_())
_SCHEMA = pa.schema({name: _TYPES.get(name, pa.string()) for name in LogEntry._fields})


def list_log_entries(
    inputs: AuditInputs,
    keys: Collection[str] | None = None,
    period: tuple[float, float] = (-math.inf, math.inf),
    has_new_keys: bool = True,
) -> list[LogEntry]:
    """Return the rows of `build_log`."""
    return list(map(LogEntry, *build_log(inputs, keys, period, has_new_keys).to_pydict().values(), strict=True))


def build_log(
    inputs: AuditInputs, keys: Collection[str] | None, period: tuple[float, float], has_new_keys: bool
) -> Any:
    """Return an Arrow table of `LogEntry` fields. `has_new_keys` includes the first rows of each key."""
    events = inputs.journals.events
    recordings = {(event.journal, event.id): event for event in events if isinstance(event, Recording)}
    undone = {(event.journal, event.undone_id) for event in events if isinstance(event, Undo)}
    entries = [entry for event in events for entry in _list_event_entries(event, recordings, undone)]
    # The cells that a recording wrote are listed with it.
    recorded = pa.array([event.position for event in events if isinstance(event, Recording | Undo)], pa.int64())

    def select_rows(rows: Rows) -> Rows:
        is_listed = ~to_numpy(pc.is_in(rows["position"], recorded)) & (to_numpy(rows["change"]) <= RowEvent.REMOVED)
        return rows.filter(is_listed & (True if keys is None else _flag_keys(rows[KEY], keys)))

    tables = []
    for tracking in inputs.journals.trackings.values():
        entries += _list_changes(select_rows(tracking.changes), inputs)
        if has_new_keys:
            tables.append(_build_additions(select_rows(tracking.read_first_rows())))
    columns = dict(zip(LogEntry._fields, zip(*entries, strict=True), strict=False))
    log = pa.concat_tables([*tables, pa.table(columns, _SCHEMA) if entries else _SCHEMA.empty_table()])
    times = to_numpy(log["at"])
    log = log.filter(
        (period[0] <= times) & (times <= period[1]) & (True if keys is None else _flag_keys(log["key"], keys))
    )
    return log.take(np.argsort(to_numpy(log["position"]), kind="stable"))


def _flag_keys(column: Any, keys: Collection[str]) -> Any:
    return find_text_indices(column.combine_chunks(), to_string_array(list(keys))) >= 0


def _list_event_entries(
    event: Event, recordings: dict[tuple[str | None, int | None], Recording], undone: Collection[object]
) -> Iterator[LogEntry]:
    entry = LogEntry(event.position, event.recorded_at, event.user, "handover", note=event.note)
    if isinstance(event, Undo):
        for undone_entry in _list_recording_entries(recordings[event.journal, event.undone_id], entry):
            yield undone_entry._replace(kind="undo", old=undone_entry.new, new=undone_entry.old)
    elif isinstance(event, Recording):
        yield from _list_recording_entries(event, entry._replace(is_undone=(event.journal, event.id) in undone))
    else:
        yield entry


def _list_recording_entries(recording: Recording, entry: LogEntry) -> Iterator[LogEntry]:
    entry = entry._replace(kind="recording", recording_id=recording.id)
    for document in parse_receipt_documents(recording.receipts):
        if isinstance(document, DuplicateDocument):
            yield entry._replace(form="duplicate", key=document.key, new=document.resolution)
            continue
        yield entry._replace(kind="receipts", new=f"{document.name} (SHA-256 {document.sha256})")
        for key, receipts in document.entries.items():
            texts = (" ".join(filter(None, (each.id, each.time_text))) for each in receipts)
            yield entry._replace(kind="receipts", key=key, new=f"{document.name}: {', '.join(texts)}")
    yield from [entry._replace(form="skipped_line")] * bool(recording.skipped_lines)
    for change in recording.changes:
        own = entry._replace(form=change.fact, key=change.key)
        yield from [own] * (not change.edits)
        for column, edit in change.edits.items():
            if change.fact == "retracted":
                yield own._replace(column=column, old=", ".join(change.withdrawn))
            elif edit.old or edit.new:
                yield own._replace(column=column, old=edit.old, new=edit.new)


def _get_cells(rows: Rows, column: str) -> Strings:
    """Return the texts of `column`. A count of retries is shown as the count of attempts that it is read as."""
    texts, offsets = get_texts(rows, column), get_texts(rows, f"{column}_offset")
    is_shifted = ~is_empty(offsets)
    is_shifted[is_shifted] = match_pattern(texts.filter(is_shifted), r"^\d{1,9}$")
    added = offsets.filter(is_shifted).cast(pa.int64())
    return replace_where(texts, is_shifted, lambda counts: pc.add(counts.cast(pa.int64()), added).cast(pa.string()))


def _describe_rows(rows: Rows) -> Strings:
    """Return "run_id=R-1; attempts=1; …" for each row."""
    cells = [
        pc.if_else(is_empty(texts := _get_cells(rows, name)), "", join_strings(f"{name}=", texts, "; "))
        for name in _CELL_COLUMNS
        if name in rows.column_names
    ]
    return pc.utf8_slice_codeunits(join_strings(pa.repeat("", len(rows)), *cells), 0, -2)


def _build_additions(rows: Rows) -> Any:
    values = LogEntry(0, 0, None, "added")._asdict()
    columns = {field.name: pa.repeat(pa.scalar(values[field.name], field.type), len(rows)) for field in _SCHEMA}
    return pa.table(
        columns | {name: rows[name] for name in ("position", "at", "key")} | {"new": _describe_rows(rows)}, _SCHEMA
    )


def _list_changes(rows: Rows, inputs: AuditInputs) -> Iterator[LogEntry]:
    """Pair each removed row with the row that replaced it: that of the same run and count, else any of its key."""
    words = inputs.tables[0].policy.words
    applied, states = (parse_words(get_texts(rows, name), name, words.get(name, {})) for name in ("applied", "state"))
    is_finished, descriptions = (
        ((applied == Applied.YES) | is_in(states, FINISHED)).tolist(),
        _describe_rows(rows).to_pylist(),
    )
    cells = {name: _get_cells(rows, name).to_pylist() for name in _CELL_COLUMNS if name in rows.column_names}
    attempts = join_strings(get_texts(rows, "run_id"), get_texts(rows, "attempts"), separator="\0").to_pylist()
    groups = defaultdict[tuple[int, float, str], tuple[list[int], list[int]]](lambda: ([], []))
    for index, (position, at, key, event) in enumerate(
        zip(*rows.select(["position", "at", KEY, "change"]).to_pydict().values(), strict=True)
    ):
        groups[position, at, key][event].append(index)
    for (position, at, key), (added, removed) in groups.items():
        entry = LogEntry(position, at, None, "changed", key=key)
        added_attempts, removed_attempts = ({attempts[index] for index in indices} for indices in (added, removed))
        added.sort(key=lambda index: (attempts[index] not in removed_attempts, attempts[index]))
        removed.sort(key=lambda index: (attempts[index] not in added_attempts, attempts[index]))
        for old, new in zip(removed, added, strict=False):
            for name, texts in cells.items():
                if texts[old] != texts[new]:
                    yield entry._replace(column=name, old=texts[old], new=texts[new], was_finished=is_finished[old])
        for old in removed[len(added) :]:
            yield entry._replace(kind="removed", old=descriptions[old], was_finished=is_finished[old])
        for new in added[len(removed) :]:
            yield entry._replace(kind="added", new=descriptions[new])
