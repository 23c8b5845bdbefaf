"""The inputs of an audit as they would be read after a recording or an undo."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..engine.result import AuditResult
from ..evidence.events import Event, Undo
from ..model.recordings import Recording, RowChange
from ..pipeline import AuditInputs
from ..storage.urls import redact_location
from ..tables.raw_table import RawTable
from ..tables.strings import StringColumn, to_string_array


def _is_table_of(table: RawTable, recording: Recording) -> bool:
    return table.kind == "journal" and table.name == redact_location(recording.journal or "")


def list_row_changes(recording: Recording) -> list[RowChange]:
    """Return the changes of `recording` that are rows of a script's journal."""
    return [change for change in recording.changes if change.journal_row_id is not None]


def count_journal_rows(inputs: AuditInputs, recording: Recording) -> dict[str, int]:
    """Return the number of rows that each key of `list_row_changes` had in the journal when `inputs` were read."""
    if not (changes := list_row_changes(recording)):
        return {}
    table = next(given.table for given in inputs.tables if _is_table_of(given.table, recording))
    counts = Counter(table.columns[table.headers.index("request_key")].take_rows().to_pylist())
    return {change.key: counts[change.key] for change in changes}


def advance_inputs(inputs: AuditInputs, result: AuditResult) -> AuditInputs:
    """Return `inputs` with the observations of `result`, their audit, and at the next position."""
    trackings = dict(inputs.journals.trackings)
    for location, observation in result.observations.items():
        trackings[location] = trackings[location].add_observation(observation)
    return replace(inputs, journals=replace(inputs.journals, trackings=trackings), position=inputs.position + 1)


def add_recording(inputs: AuditInputs, recording: Recording) -> AuditInputs:
    return _append_journal_rows(_add_event(inputs, recording), recording)


def add_undo(inputs: AuditInputs, recording: Recording, undo: Undo) -> AuditInputs:
    return _remove_journal_rows(_add_event(inputs, undo), recording)


def _add_event(inputs: AuditInputs, event: Event) -> AuditInputs:
    return replace(inputs, journals=replace(inputs.journals, events=[*inputs.journals.events, event]))


def _append_journal_rows(inputs: AuditInputs, recording: Recording) -> AuditInputs:
    """Return `inputs` with the rows of `recording` at the end of the journal's table."""
    rows = [change.snapshot for change in list_row_changes(recording)]

    def extend_table(table: RawTable) -> list[StringColumn]:
        added = (to_string_array([row.get(header) for row in rows]) for header in table.headers)
        pairs = zip(table.columns, added, strict=True)
        return [StringColumn.from_array(pa.concat_arrays([column.take_rows(), more])) for column, more in pairs]

    return _replace_columns(inputs, recording, extend_table) if rows else inputs


def _remove_journal_rows(inputs: AuditInputs, recording: Recording) -> AuditInputs:
    """Return `inputs` without the rows of `recording`, which are the last rows of their keys."""
    counts = Counter(change.key for change in list_row_changes(recording))

    def filter_table(table: RawTable) -> list[StringColumn]:
        keys = table.columns[table.headers.index("request_key")].take_rows().to_pylist()
        is_kept = np.ones(len(keys), bool)
        for index in reversed(range(len(keys))):
            if counts[keys[index]] > 0:
                is_kept[index] = False
                counts[keys[index]] -= 1
        return [column.select_rows(np.flatnonzero(is_kept)) for column in table.columns]

    return _replace_columns(inputs, recording, filter_table) if counts else inputs


def _replace_columns(
    inputs: AuditInputs, recording: Recording, get_columns: Callable[[RawTable], list[StringColumn]]
) -> AuditInputs:
    tables = [
        given._replace(table=replace(given.table, columns=get_columns(given.table)))
        if _is_table_of(given.table, recording)
        else given
        for given in inputs.tables
    ]
    return replace(inputs, tables=tables)
