"""Changes to a script's journal. They are appended as rows of its own, so that its workers see them."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..engine.result import AuditResult
from ..errors import LedgerError
from ..model.recordings import Recording, RowChange
from ..pipeline import AuditInputs
from ..storage.urls import redact_location
from ..tables.raw_table import RawTable
from ..tables.strings import StringColumn, to_string_array


def _is_table_of(table: RawTable, recording: Recording) -> bool:
    return table.kind == "journal" and table.name == redact_location(recording.journal or "")


def choose_journal(
    inputs: AuditInputs, result: AuditResult, requests: Collection[int]
) -> tuple[str | None, int | None]:
    """Return the journal to record `requests` in and, if it has rows of theirs, its source index."""
    ledger, tables = result.ledger, [given.table for given in inputs.tables]
    rows = np.flatnonzero(np.isin(result.history.request_index, list(requests)))
    indices = [index for index in np.unique(ledger.get_source_indices(rows)).tolist() if index < len(tables)]
    journal_indices = [index for index in indices if tables[index].kind == "journal"]
    if len(journal_indices) > 1:  # one transaction cannot cover two journals
        raise LedgerError("record_other_journal", name=tables[journal_indices[1]].name)
    locations = (inputs.get_journal(tables[index]) for index in journal_indices + indices)
    return next(filter(None, locations), inputs.journal), next(iter(journal_indices), None)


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


def append_journal_rows(inputs: AuditInputs, recording: Recording) -> AuditInputs:
    """Return `inputs` with the rows of `recording` at the end of the journal's table."""
    rows = [change.snapshot for change in list_row_changes(recording)]

    def extend_table(table: RawTable) -> list[StringColumn]:
        added = (to_string_array([row.get(header) for row in rows]) for header in table.headers)
        pairs = zip(table.columns, added, strict=True)
        return [StringColumn.from_array(pa.concat_arrays([column.take_rows(), more])) for column, more in pairs]

    return _replace_columns(inputs, recording, extend_table) if rows else inputs


def remove_journal_rows(inputs: AuditInputs, recording: Recording) -> AuditInputs:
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
