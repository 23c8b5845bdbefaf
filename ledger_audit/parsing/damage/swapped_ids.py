"""Find the rows whose run ID and key may be in each other's columns."""

from collections.abc import Iterator
from concurrent.futures import Executor

import numpy as np
import pyarrow.compute as pc

from ...model.columns import IDS
from ...tables.arrays import Ints
from ...tables.resemblance import match_same_series
from ...tables.strings import StringColumn, find_text_indices, is_empty, to_numpy
from ...tables.typed import Defect
from ..cells import ParsedCells
from ..fields import Fields


def find_swapped_ids(fields: Fields, parsed: ParsedCells, pool: Executor) -> Iterator[Defect]:
    """Cover each request whose key is the run ID of another request, or whose run ID is the key of one.

    IDs of one series, such as 17 and 4120, coincide by chance. A pair of rows is therefore exempt if the two IDs of
    either row are of one series, unless the rows mirror each other or the key is a run ID that stands in for one.
    """
    if not fields.texts.keys() >= set(IDS):
        return
    runs, keys = fields.texts["run_id"], fields.texts["request_key"]
    if _get_lengths(runs).isdisjoint(_get_lengths(keys)):
        return
    candidates = np.flatnonzero(parsed.is_send_candidate & ~fields.has_exact_keys())
    joins = [pool.submit(_join_rows, own, candidates, other) for own, other in ((keys, runs), (runs, keys))]
    for side, join in enumerate(joins):
        rows, related = join.result()
        is_other = parsed.cells.request_key[rows] != parsed.cells.request_key[related]
        rows, related = rows[is_other], related[is_other]
        own_runs, own_keys = runs.take_rows(rows), keys.take_rows(rows)
        other_runs, other_keys = runs.take_rows(related), keys.take_rows(related)
        is_swapped = ~match_same_series(own_runs, own_keys) & ~match_same_series(other_runs, other_keys)
        is_swapped |= to_numpy(pc.and_(pc.equal(own_runs, other_keys), pc.equal(own_keys, other_runs)))
        is_swapped |= fields.lacks_key()[(rows, related)[side]]
        yield Defect("swapped_ids", rows[is_swapped], "request_key", related[is_swapped])


def _get_lengths(column: StringColumn) -> set[int]:
    return set(pc.binary_length(column.values).unique().to_pylist()) - {0}


def _join_rows(column: StringColumn, rows: Ints, other: StringColumn) -> tuple[Ints, Ints]:
    """Pair each filled row of `other` with the first of `rows` that has the same text in `column`."""
    matches = find_text_indices(other.values, column.take_rows(rows))
    matches = other.expand_values(np.where(is_empty(other.values), -1, matches))
    return rows[matches[matches >= 0]], np.flatnonzero(matches >= 0)
