"""The row versions that have left a tracked ledger, typed with today's policy."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..config.options import ReadOptions
from ..evidence.events import Event, is_unobserved, list_recordings
from ..evidence.observations import (
    KEY,
    KEY_ABOVE,
    NO_ROWS,
    RowEvent,
    Rows,
    concatenate_rows,
    flag_damaged_rows,
    get_texts,
)
from ..evidence.retractions import apply_retractions
from ..evidence.versions import RowVersion
from ..model.columns import COLUMNS, DAMAGE
from ..model.enums import Applied, Error
from ..parsing.fields import Fields
from ..parsing.ledger import join_fields
from ..parsing.stored_rows import TypedRows, restore_rows
from ..tables.arrays import Floats, Ints, Mask
from ..tables.ledger import SourceTable
from ..tables.strings import Strings, find_text_indices, join_strings, to_numpy, to_string_array


class RemovedRows:
    """`rows` are grouped by the source that they came from, and otherwise in the order in which they were added."""

    def __init__(self, rows: Rows, sources: Sequence[SourceTable], name: str, options: ReadOptions) -> None:
        self._sources, self._name, self._options = sources, name, options
        source_indices = self._find_sources(rows)
        self.rows = rows.take(np.lexsort((to_numpy(rows["id"]), source_indices)))
        self.keys = get_texts(self.rows, KEY)
        self.since, self.until, self.ended_at = (to_numpy(self.rows[name]) for name in ("since", "position", "at"))

    @cached_property
    def typed(self) -> TypedRows:
        return TypedRows.from_fields(self.restore_fields(self.rows))

    @property
    def is_applied(self) -> Mask:
        return np.asarray((self.typed.cells.applied == Applied.YES) | (self.typed.cells.error == Error.SUCCESS))

    def restore_fields(self, rows: Rows) -> Fields:
        """Return some of `self.rows`, in their order, as fields."""
        indices = self._find_sources(rows)
        parts = ((rows.filter(indices == index), self._sources[index]) for index in np.unique(indices).tolist())
        return join_fields([restore_rows(part, source, self._name, self._options) for part, source in parts])

    def group_versions(self, rows: Ints) -> defaultdict[str, list[RowVersion]]:
        """Return the versions of `rows` by key."""
        versions = defaultdict(list)
        if len(rows):
            converted = self.typed.convert_rows(rows, self.since[rows], self.until[rows], self.ended_at[rows])
            for key, version in zip(self.keys.take(rows).to_pylist(), converted, strict=True):
                versions[key].append(version)
        return versions

    def list_unrepaired_rows(self, changes: Rows) -> tuple[list[str], Floats]:
        """Return the text and the time of removal of each damaged row that no row of `changes` replaced."""
        if not len(self.rows):
            return [], self.ended_at
        invalid_counts = np.sum(self.typed.flag_invalid_cells(np.arange(len(self.rows))), axis=0)
        rows = self.rows.filter(flag_damaged_rows(self.rows) | (invalid_counts > 1))
        added = changes.filter(pc.equal(changes["change"], RowEvent.ADDED)) if len(rows) else NO_ROWS
        for columns in ([KEY], ["attempts", "result_at", "error"]):
            old, new = (_join_cells(each, columns) for each in (rows, added))
            rows = rows.filter(find_text_indices(old, new) < 0)
        names = [KEY_ABOVE, *(name for name in COLUMNS if name != "request_key"), *(column.name for column in DAMAGE)]
        texts = join_strings(*(get_texts(rows, name) for name in names), separator="\t")
        return texts.to_pylist(), to_numpy(rows["at"])

    def _find_sources(self, rows: Rows) -> Ints:
        """A version whose file or sheet is no longer read takes the first source."""
        tables = [source.table for source in self._sources]
        names = to_string_array([f"{table.path.name if table.path else ''}\0{table.sheet or ''}" for table in tables])
        stored = join_strings(get_texts(rows, "source"), get_texts(rows, "sheet"), separator="\0")
        return find_text_indices(stored, names).clip(0)


def select_removed_rows(changes: Rows, events: Sequence[Event], present_keys: Collection[str]) -> Rows:
    """Return the removed versions in `changes` that still count."""
    removed = changes.filter(pc.equal(changes["change"], RowEvent.REMOVED))
    unobserved = list(_list_unobserved_rows(events, present_keys, get_texts(removed, KEY)))
    if unobserved:
        columns = dict.fromkeys(name for row in unobserved for name in row)
        table = pa.table({name: [row.get(name) for row in unobserved] for name in columns})
        removed = concatenate_rows([table, removed])
    return apply_retractions(removed, events)


def _list_unobserved_rows(
    events: Sequence[Event], present: Collection[str], observed: Strings
) -> Iterator[dict[str, object]]:
    """Yield the rows that release 0.2.0 recorded for keys that left the ledger before its first observation."""
    recordings = list(filter(is_unobserved, list_recordings(events)))
    observed_keys = set(observed.to_pylist()) if recordings else set()
    for recording in recordings:
        for change in recording.changes:
            if change.journal_row_id is None and change.key not in present and change.key not in observed_keys:
                cells = {name: text for name, text in change.snapshot.items() if name != "request_key"}
                period = {
                    "since": recording.position,
                    "position": recordings[-1].position + 1,
                    "at": recording.recorded_at,
                }
                yield {**cells, **period, KEY: change.key, "id": -1}


def _join_cells(rows: Rows, columns: list[str]) -> Strings:
    positions = rows["position"].combine_chunks().cast(pa.string())
    return join_strings(positions, *(get_texts(rows, name) for name in columns), separator="\0")
