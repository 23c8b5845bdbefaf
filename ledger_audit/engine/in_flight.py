"""Match each start row (state `running`) with the result row that ends its attempt."""

from collections import Counter, defaultdict

import numpy as np

from ..tables.arrays import Ints, Mask, get_sort_order
from ..tables.cells import Cells

ENDED_IN_COPY = -2


def match_starts(cells: Cells, run: Ints, origin: Ints, is_start: Mask, is_result: Mask) -> Ints:
    """Return for each start row its result row, `ENDED_IN_COPY`, or -1 if it is in flight. Rows are in file order.

    A result ends one start only: after two starts and one result, a worker may still be alive.
    """
    result_row = np.full(len(cells), -1)
    events = np.flatnonzero(is_start | is_result)
    events = events[get_sort_order(run[events], origin[events])]
    starts, results = events[:-1], events[1:]
    is_pair = is_start[starts] & is_result[results] & (run[starts] == run[results])
    is_pair &= _is_later(cells, origin, starts, results)
    result_row[starts[is_pair]] = results[is_pair]

    open_starts = np.flatnonzero(is_start & (result_row == -1))
    is_free = is_result & np.isin(run, run[open_starts])
    is_free[results[is_pair]] = False
    free_results = defaultdict(list)
    for row in _sort_by_attempt(cells, np.flatnonzero(is_free))[::-1].tolist():
        free_results[run[row]].append(row)
    for start in _sort_by_attempt(cells, open_starts[np.isin(run[open_starts], list(free_results))]).tolist():
        candidates = free_results[run[start]]
        while candidates and cells.attempts[candidates[-1]] < cells.attempts[start]:
            candidates.pop()
        for index in reversed(range(len(candidates))):
            if _is_later(cells, origin, start, candidates[index]):
                result_row[start] = candidates.pop(index)
                break
    if origin.min() != origin.max():
        _end_copied_starts(cells, run, origin, np.flatnonzero(is_start & np.isin(run, run[open_starts])), result_row)
    return result_row


def _sort_by_attempt(cells: Cells, rows: Ints) -> Ints:
    return rows[np.lexsort((cells.result_at[rows], cells.attempts[rows]))]


def _is_later(cells: Cells, origin: Ints, start: Ints | int, result: Ints | int) -> Mask:
    """`first_sent_at` can rule a result out, but never shows that it is later."""
    is_below = (origin[result] == origin[start]) & (result > start)
    is_after = cells.result_at[result] > cells.result_at_latest[start]
    is_earlier = cells.result_at_latest[result] < np.fmax(cells.result_at[start], cells.first_sent_at[start])
    return np.asarray((is_below | is_after) & ~is_earlier & (cells.attempts[result] >= cells.attempts[start]))


def _end_copied_starts(cells: Cells, run: Ints, origin: Ints, starts: Ints, result_row: Ints) -> None:
    """A start row that two copies of a ledger share is one attempt, so it ends if it does in either copy."""
    times = np.nan_to_num(np.fmax(cells.result_at[starts], cells.first_sent_at[starts]) // 60)
    occurrences: Counter[tuple[object, ...]] = Counter()
    copies = defaultdict(list)
    for row, *content in zip(starts, run[starts], cells.attempts[starts], times, strict=True):
        occurrences[origin[row], *content] += 1
        copies[occurrences[origin[row], *content], *content].append(row)
    for rows in map(np.array, copies.values()):
        if (result_row[rows] >= 0).any():
            result_row[rows[result_row[rows] == -1]] = ENDED_IN_COPY
