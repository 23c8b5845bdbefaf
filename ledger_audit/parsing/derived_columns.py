"""Ledger columns that a policy's mapping derives from other cells: the count, the state and the key."""

from contextlib import suppress
from datetime import UTC

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..config.policy import ColumnMapping
from ..errors import LedgerError
from ..model.columns import COMPLETED
from ..model.enums import FINISHED, NULL, SENDS, Verdict, get_slug
from ..tables.arrays import Floats, Groups, get_sort_order, is_in
from ..tables.strings import StringColumn, create_null_column, find_first_equal, find_text_indices, join_strings
from .timestamps import detect_date_order, parse_timestamps, resolve_timestamps
from .words import match_nulls, parse_completions, parse_words

UNKNOWN_COUNT_SUFFIX = "+"
_OPEN_STATES = (NULL, *SENDS)


def derive_attempts(texts: dict[str, StringColumn], key_column: str, mapping: ColumnMapping) -> StringColumn:
    """Return `attempts` with `mapping.blank` in its null cells. Without the column, number the rows of each key."""
    if "attempts" in texts:
        if mapping.blank is None:
            return texts["attempts"]
        blank = f"{1 - mapping.add}{UNKNOWN_COUNT_SUFFIX}" if mapping.blank == "unknown" else str(mapping.blank)
        return texts["attempts"].map_values(lambda values: pc.if_else(match_nulls(values), blank, values))
    key = texts[key_column]
    codes, numbers = key.expand_values(find_first_equal(key.values)), np.zeros(key.size, np.int32)
    rows = np.flatnonzero((np.bincount(codes)[codes] > 1) & key.is_filled())
    if len(rows):
        rows = rows[get_sort_order(codes[rows], _parse_sort_times(texts)[rows])]
        requests = Groups(codes[rows])
        numbers[rows] = np.arange(len(rows)) - requests.expand_values(requests.first)
    counts = pa.array(np.arange(1, numbers.max(initial=0) + 2)).cast(pa.string())
    return StringColumn(counts if mapping.count_rows else join_strings(counts, UNKNOWN_COUNT_SUFFIX), numbers)


def _parse_sort_times(texts: dict[str, StringColumn]) -> Floats:
    """Return `result_at`, infinite where it is null. Without a certain date order, all times are equal."""
    if "result_at" in texts:
        with suppress(LedgerError):
            times = parse_timestamps(texts["result_at"].values)
            earliest = resolve_timestamps(times, detect_date_order(times, (), "result_at"), UTC)[0]
            return texts["result_at"].expand_values(np.nan_to_num(earliest, nan=np.inf))
    return np.zeros(next(iter(texts.values())).size)


def derive_state(texts: dict[str, StringColumn], policy_words: dict[str, int]) -> StringColumn:
    """Return `state` with `done` where the completion cell is marked. Other text in that cell becomes the state."""
    completed = texts[COMPLETED.name]
    state, marks = texts.get("state", create_null_column(completed.size)), parse_completions(completed.values)
    is_open = state.expand_values(~is_in(parse_words(state.values, "state", policy_words), FINISHED))
    # An open word in the completion cell says nothing, and must not replace a hold.
    is_stated = (marks != NULL) & ~is_in(parse_words(completed.values, "state", policy_words), _OPEN_STATES)
    if not (is_replaced := is_open & completed.expand_values(is_stated)).any():
        return state
    derived = completed.map_values(lambda values: pc.if_else(marks == 1, get_slug(Verdict.DONE), values))
    return StringColumn.from_array(pc.if_else(is_replaced, derived.take_rows(), state.take_rows()))


def derive_root_keys(key: StringColumn, retry_of: StringColumn) -> StringColumn:
    """Return for each row the key at the start of its chain of `retry_of` references."""
    keys, parents = key.take_rows(), retry_of.take_rows()
    has_parent = retry_of.expand_values(~match_nulls(retry_of.values))
    parent_rows = find_text_indices(parents, keys)
    roots = np.where(has_parent & (parent_rows >= 0), parent_rows, np.arange(key.size))
    for _ in range(key.size.bit_length()):  # pointer jumping, which also ends on a cycle
        if np.array_equal(roots, roots := roots[roots]):
            break
    return StringColumn.from_array(pc.if_else(has_parent, parents, keys).take(roots))
