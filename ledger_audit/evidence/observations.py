"""Observations: the rows of a tracked ledger that are new, changed or gone since the last one.

Row versions are Arrow tables with the columns of `_METADATA` and a text column for each ledger column that was read.
They form two streams. `first_rows` has the rows with which each key first appeared, and is read only to compare a file
that has changed. `changes` has every later version, and a copy of each row that was removed.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..model.columns import BROKEN, SURPLUS
from ..tables.arrays import Groups, Ints, Mask
from ..tables.strings import Strings, find_first_equal, find_text_indices, is_empty, join_strings, to_numpy
from .facts import FIRST_SEEN

type Rows = Any  # an Arrow table

KEY = "key"
KEY_ABOVE = "key_above"  # of a row without a key, which may continue the row above it
_METADATA = {
    "id": pa.int64(),
    "position": pa.int64(),  # of its observation
    "at": pa.float64(),  # the time of its observation
    "since": pa.int64(),  # the position from which it counts
    "change": pa.int8(),
}
# These do not distinguish two versions.
_CONTEXT_COLUMNS = (*_METADATA, "source", "sheet", KEY_ABOVE)
NO_ROWS = pa.schema({**_METADATA, KEY: pa.string()}).empty_table()


class RowEvent(IntEnum):
    ADDED = 0
    REMOVED = auto()
    # After a change to the policy's mapping, a row is withdrawn and stored again.
    UNMAPPED = auto()
    REMAPPED = auto()


@dataclass(frozen=True)
class TrackingState:
    """Describes the last observation."""

    position: int = 0
    next_id: int = 0
    digest: str = ""  # of its inputs, so that an unchanged file is not compared
    mapping: dict[str, str] = field(default_factory=dict)  # a digest of the policy's mapping for each column


@dataclass(frozen=True)
class Observation:
    previous: TrackingState
    state: TrackingState
    first_rows: Rows
    changes: Rows
    unread_keys: Strings  # of the sheets that were left out

    @property
    def is_empty(self) -> bool:
        return not (len(self.first_rows) or len(self.changes))

    def select_keys(self, keys: Strings) -> Observation:
        """Return the observation of `keys` alone."""
        first_rows, changes = (rows.filter(pc.is_in(rows[KEY], keys)) for rows in (self.first_rows, self.changes))
        return replace(self, state=replace(self.state, digest=""), first_rows=first_rows, changes=changes)


@dataclass(frozen=True)
class Tracking:
    """The observations of one journal."""

    state: TrackingState = field(default_factory=TrackingState)
    changes: Rows = field(default_factory=lambda: NO_ROWS)
    read_first_rows: Callable[[], Rows] = lambda: NO_ROWS

    def add_observation(self, observation: Observation) -> Tracking:
        read_first_rows = cache(lambda: concatenate_rows([self.read_first_rows(), observation.first_rows]))
        return Tracking(observation.state, concatenate_rows([self.changes, observation.changes]), read_first_rows)

    def observe_rows(
        self, rows: Rows, state: TrackingState, at: float, sheets: Collection[str] | None, is_recorded: bool
    ) -> Observation:
        """Compare `rows` with the last observation. With `sheets`, the rows of other sheets are not gone.

        A row that `is_recorded` counts from its recording even if its key is new, so that an undo can withdraw it.
        """
        old = select_current_rows(concatenate_rows([self.read_first_rows(), self.changes]))
        names = {name for name in (*old.column_names, *rows.column_names) if name not in _CONTEXT_COLUMNS}
        is_new, is_gone = _compare_rows(rows, old, names)
        unread_keys = get_texts(NO_ROWS, KEY)
        if sheets is not None:
            is_unread = is_gone & ~to_numpy(pc.is_in(get_texts(old, "sheet"), pa.array(sheets, pa.string())))
            is_gone, unread_keys = is_gone & ~is_unread, get_texts(old, KEY).filter(is_unread)
        added, removed = rows if is_new.all() else rows.filter(is_new), old.filter(is_gone)

        previous = np.full(len(added), -1)
        if remapped := _find_remapped_columns(self.state.mapping, state.mapping):
            previous = match_rows(added, removed, names - remapped)
        is_unmapped = np.isin(np.arange(len(removed)), previous)
        since = np.where(self._flag_known_keys(added, removed, old) | is_recorded, state.position, FIRST_SEEN)
        since[previous >= 0] = to_numpy(removed["since"])[previous[previous >= 0]]

        observed = {"position": state.position, "at": at}
        ids = self.state.next_id + np.arange(len(added))
        change = np.where(previous >= 0, RowEvent.REMAPPED, RowEvent.ADDED)
        added = _set_metadata(added, **observed, id=ids, since=since, change=change)
        removed = _set_metadata(removed, **observed, change=np.where(is_unmapped, RowEvent.UNMAPPED, RowEvent.REMOVED))
        is_first, was_first = since == FIRST_SEEN, is_unmapped & (to_numpy(removed["since"]) == FIRST_SEEN)
        first_rows = [
            removed.filter(was_first).select(NO_ROWS.column_names),
            added if is_first.all() else added.filter(is_first),
        ]
        changes = [removed.filter(~was_first), added.filter(~is_first)]
        state = replace(state, next_id=self.state.next_id + len(added))
        return Observation(self.state, state, concatenate_rows(first_rows), concatenate_rows(changes), unread_keys)

    def _flag_known_keys(self, added: Rows, removed: Rows, old: Rows) -> Mask:
        """Return which `added` rows continue a history. Any may be the repair of a damaged row."""
        if not (len(old) or len(self.changes)):
            return np.zeros(len(added), bool)
        if flag_damaged_rows(removed).any():
            return np.ones(len(added), bool)
        keys = get_texts(added, KEY)
        is_known = np.zeros(len(keys) + 1, bool)
        for rows in (old, self.changes):
            is_known[find_text_indices(get_texts(rows, KEY), keys)] = True
        return is_known[find_first_equal(keys)]


def get_texts(rows: Rows, column: str) -> Strings:
    """Return `column`, which is empty in the versions that were stored without it."""
    if column not in rows.column_names:
        return pa.repeat("", len(rows))
    return rows[column].combine_chunks().fill_null("")


def concatenate_rows(tables: Sequence[Rows]) -> Rows:
    return pa.concat_tables([rows for rows in tables if len(rows)] or [NO_ROWS], promote_options="default")


def flag_damaged_rows(rows: Rows) -> Mask:
    """Return which `rows` have no key, or cells that cannot be assigned to columns."""
    return (
        is_empty(get_texts(rows, KEY))
        | ~is_empty(get_texts(rows, SURPLUS.name))
        | ~is_empty(get_texts(rows, BROKEN.name))
    )


def select_current_rows(rows: Rows) -> Rows:
    """Return the versions among `rows` that have not ended."""
    ids, is_end = to_numpy(rows["id"]), np.isin(to_numpy(rows["change"]), (RowEvent.REMOVED, RowEvent.UNMAPPED))
    return rows.filter(~np.isin(ids, ids[is_end])) if is_end.any() else rows


def match_rows(rows: Rows, others: Rows, columns: Collection[str] | None = None) -> Ints:
    """Return for each of `rows` a distinct row of `others` that is equal in `columns`, or -1."""
    if not (len(rows) and len(others)):
        return np.full(len(rows), -1)
    if columns is None:
        columns = {*rows.column_names, *others.column_names} - {*_CONTEXT_COLUMNS}
    texts = [join_strings(*(get_texts(each, name) for name in columns), separator="\0") for each in (rows, others)]
    codes = find_first_equal(pa.concat_arrays(texts)).astype(np.int64)
    # Equal rows pair up in order.
    own, other = (part * len(codes) + _count_occurrences(part) for part in np.split(codes, [len(rows)]))
    return to_numpy(pc.index_in(own, pa.array(other)).fill_null(-1))


def _count_occurrences(codes: Ints) -> Ints:
    order, counts = np.argsort(codes, kind="stable"), np.empty_like(codes)
    groups = Groups(codes[order])
    counts[order] = np.arange(len(codes)) - groups.expand_values(groups.first)
    return counts


def _compare_rows(rows: Rows, old: Rows, columns: Collection[str]) -> tuple[Mask, Mask]:
    """Return which `rows` are not in `old`, and which of `old` are not in `rows`."""
    is_new, is_gone = np.ones(len(rows), bool), np.ones(len(old), bool)
    if len(rows) and len(old):
        # Most rows equal the first old row of their key. Finding those first halves the time for a million rows.
        matches = find_text_indices(get_texts(rows, KEY), get_texts(old, KEY))
        is_equal, indices = matches >= 0, pa.array(matches.clip(0))
        for name in columns:
            is_equal &= to_numpy(pc.equal(get_texts(rows, name), get_texts(old, name).take(indices)))
        owners = np.full(len(old), -1)
        owners[matches[is_equal][::-1]] = np.flatnonzero(is_equal)[::-1]
        is_gone, is_new[owners[owners >= 0]] = owners < 0, False
        matches = match_rows(rows.filter(is_new), old.filter(is_gone), columns)
        is_gone[np.flatnonzero(is_gone)[matches[matches >= 0]]] = False
        is_new[is_new] = matches < 0
    return is_new, is_gone


def _find_remapped_columns(old: Mapping[str, str], new: Mapping[str, str]) -> set[str]:
    return {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}


def _set_metadata(rows: Rows, **columns: Any) -> Rows:
    rows = rows.drop_columns([name for name in columns if name in rows.column_names])
    for name, values in columns.items():
        rows = rows.append_column(name, pa.array(np.broadcast_to(values, len(rows)), _METADATA[name]))
    return rows
