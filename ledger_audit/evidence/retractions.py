"""Take back earlier values: those that `record --retract` names, and those that an undone recording wrote."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..model.recordings import Recording, RowChange
from .events import Event, Undo, list_recordings
from .observations import KEY, Rows, concatenate_rows

type _Version = dict[str, Any]


def apply_retractions(removed: Rows, events: Sequence[Event]) -> Rows:
    """Return the `removed` row versions as they count after `events`. The stored versions do not change."""
    by_id = {(event.journal, event.id): event for event in events if isinstance(event, Recording)}
    undos = [(by_id[event.journal, event.undone_id], event.position) for event in events if isinstance(event, Undo)]
    retractions = [(c, r.position) for r in list_recordings(events) for c in r.changes if c.fact == "retracted"]
    if not (len(removed) and (undos or retractions)):
        return removed
    removed = removed.filter(
        ~pc.field("since").isin(pa.array([recording.position for recording, _ in undos], pa.int64()))
    )
    keys = {change.key for change, _ in retractions} | {c.key for recording, _ in undos for c in recording.changes}
    is_affected = pc.is_in(removed[KEY], pa.array(keys, pa.string()))
    versions: dict[str, list[_Version]] = {key: [] for key in keys}
    for version in removed.filter(is_affected).to_pylist():
        versions[version[KEY]].append(version)
    undo_positions = {position for _, position in undos}
    for recording, position in undos:
        for change in recording.changes:
            # What the undo of a later recording restored is this recording's too.
            restored = {each for each in undo_positions if recording.position < each < position}
            versions[change.key] = [version for version in versions[change.key] if version["since"] not in restored]
            for version in versions[change.key]:
                if recording.position < version["since"] < position:
                    _restore_cells(version, change)
    for change, position in retractions:
        ((column, edit),) = change.edits.items()
        if column == "request_key":
            versions[change.key] = [version for version in versions[change.key] if version["position"] > position]
        for version in versions[change.key]:
            if version["position"] <= position and version.get(column) in change.withdrawn:
                version[column] = edit.new
    kept = pa.Table.from_pylist([version for each in versions.values() for version in each], removed.schema)
    return concatenate_rows([removed.filter(pc.invert(is_affected)), kept])


def _restore_cells(version: _Version, change: RowChange) -> None:
    for column, edit in () if change.is_append else change.edits.items():
        if column in version and (version[column] or "") in (edit.new, edit.written):
            version[column] = edit.old
