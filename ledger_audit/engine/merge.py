"""Merge rows into attempt records: a row that only adds a verification or a note is not another attempt."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..model.enums import NULL, Applied, Error, ExportState, Verdict
from ..tables.arrays import (
    Floats,
    Groups,
    Ints,
    Mask,
    find_latest_indices,
    get_sort_order,
    is_filled,
    is_in,
)
from ..tables.cells import Cells
from .in_flight import match_starts

_ANSWERS = (Applied.NO, Applied.PARTIAL)
_STANDING_STATES = (Verdict.DONE, Verdict.CLOSED, Verdict.MANUAL_STOP)
# Where copies disagree, the lowest value of these columns is the stricter one, and the highest of any other.
_LOWEST_WINS = ("deadline", "max_attempts")


class Records(NamedTuple):
    """One element per attempt record, in order of request, run and attempts."""

    cells: Cells
    request: Ints
    run: Ints  # numbered from 0 across all requests
    row: Ints  # the last row
    result_row: Ints  # the row that holds `error` and `result_at`
    answer_row: Ints  # the row that holds `applied`, else `row`
    verified_at: Floats  # the latest `no` that is dated, not in the future and not withdrawn


class MergedRows(NamedTuple):
    records: Records
    record_index: Ints  # per row
    is_open_start: Mask  # per row: its attempt is in flight


def merge_rows(cells: Cells, request: Ints, origin: Ints, now: float) -> MergedRows:
    """Merge the rows of each attempt within each origin, then across origins. No `no` after `now` counts."""
    is_start = cells.state == ExportState.RUNNING
    if not len(request) or request[-1] == len(request) - 1:  # one row per request
        verified_at = _get_verification_times(cells, now)
        return MergedRows(Records(cells, request, request, request, request, request, verified_at), request, is_start)

    order, run, record_index = _assign_records(cells, request, origin, is_start)
    is_open_start, is_ended = is_start, np.zeros(len(cells), bool)
    if is_start.any():
        is_result = np.zeros(len(cells), bool)
        is_result[order[Groups(record_index[order]).first]] = True
        is_result = (
            ~is_start
            & (cells.attempts >= 1)
            & (is_result & (cells.error > Error.NONE) | (cells.applied == Applied.YES))
        )
        result_row = match_starts(cells, run, origin, is_start, is_result)
        is_open_start = is_start & (result_row == -1)
        is_ended = is_start & ~is_open_start & (cells.error <= Error.NONE) & (cells.applied < Applied.PARTIAL)
        cells = _clear_starts(cells, is_start & ~is_open_start, is_ended, result_row)
        record_index = np.where(is_ended & (result_row >= 0), record_index[result_row], record_index)
        order = order[get_sort_order(record_index[order], ~is_ended[order])]

    groups = Groups(record_index[order])
    record_index[order] = groups.number
    records = _merge_group_rows(cells.take(order), groups, order, is_ended[order], now)
    records = records._replace(request=request[records.row], run=run[records.row])
    if origin.min() != origin.max():
        records, merged_index = _merge_copies(records, origin[records.row])
        record_index = merged_index[record_index]
    return MergedRows(records, record_index, is_open_start)


def _assign_records(cells: Cells, request: Ints, origin: Ints, is_start: Mask) -> tuple[Ints, Ints, Ints]:
    """Return the rows in record order, and each row's run and record."""
    has_error = is_filled(cells.error_text)
    time = np.where(is_start & ~has_error, np.nan, cells.result_at) if is_start.any() else cells.result_at
    tie_breaker = np.where(has_error, cells.error, np.int8(len(Error)))
    order = get_sort_order(request, cells.run_id, origin, cells.attempts, time, tie_breaker)
    request, run_id, origin, has_error = request[order], cells.run_id[order], origin[order], has_error[order]
    applied, error_text, time = cells.applied[order], cells.error_text[order], time[order]
    is_first = Groups(request, run_id, origin, cells.attempts[order]).is_first

    result_row = np.roll(find_latest_indices(has_error | is_first), 1)
    answer_row = np.roll(find_latest_indices(has_error | is_first | is_filled(applied)), 1)
    is_pasted_copy = time == time[result_row]
    adds_answer = is_in(applied, _ANSWERS) & ~is_in(applied[answer_row], (*_ANSWERS, Applied.YES))
    repeats_error = (error_text == error_text[result_row]) & (is_pasted_copy | adds_answer)
    is_bare = ~has_error & (time > cells.result_at_latest[order[result_row]])
    is_bare[is_bare] = _has_only_time(cells, order[is_bare])
    is_update = ~is_first & (~has_error & ~is_bare | (applied == Applied.YES) | repeats_error)

    run, record_index = np.empty_like(order), np.empty_like(order)
    run[order], record_index[order] = Groups(request, run_id).number, np.cumsum(~is_update) - 1
    return order, run, record_index


def _has_only_time(cells: Cells, indices: Ints) -> Mask:
    """A result time with no statement beside it is a result whose error was left empty, not an update."""
    statements = (cells.applied, cells.checked_at, cells.next_wait_s, cells.next_run_at, cells.approval, cells.manual)
    has_statement = np.any([is_filled(values[indices]) for values in statements], axis=0) | (
        cells.state[indices] != NULL
    )
    return np.asarray(is_filled(cells.result_at[indices]) & ~has_statement)


def _clear_starts(cells: Cells, is_finished: Mask, is_ended: Mask, result_row: Ints) -> Cells:
    """A start row that has ended and has no result of its own is no evidence of the outcome or the schedule."""
    is_dated_no = (cells.applied == Applied.NO) & is_filled(cells.checked_at + cells.result_at[result_row])
    return replace(
        cells,
        state=np.where(is_finished, np.int8(NULL), cells.state),
        applied=np.where(is_ended & ~is_dated_no, np.int8(NULL), cells.applied),
        attempts=np.where(is_ended & (result_row >= 0), cells.attempts[result_row], cells.attempts),
        **{name: np.where(is_ended, np.nan, getattr(cells, name)) for name in ("result_at", "result_at_latest")},
    )


def _get_verification_times(cells: Cells, now: float) -> Floats:
    if not is_filled(cells.checked_at).any():
        return cells.checked_at
    return np.where((cells.applied == Applied.NO) & (cells.checked_at <= now), cells.checked_at, np.nan)


def _merge_group_rows(rows: Cells, groups: Groups, order: Ints, is_ended: Mask, now: float) -> Records:
    """A filled cell replaces an earlier one, with the exceptions named here."""
    indices = np.arange(len(rows))
    head = np.minimum(groups.min(np.where(is_ended, len(rows), indices)), groups.last)
    has_error = is_filled(rows.error_text)
    # `yes` and `partial` stay. So does an `unknown` that is appended below the other answers, or dated after them.
    is_answer = is_filled(rows.applied)
    is_lowest = order == groups.expand_values(groups.max(np.where(is_answer, order, -1)))
    verified_at = groups.max(_get_verification_times(rows, now))
    is_newest = is_lowest & ~has_error | (rows.checked_at > groups.expand_values(verified_at))
    stays = (rows.applied >= Applied.PARTIAL) | (rows.applied == Applied.UNKNOWN) & is_newest
    rank = np.where(stays, rows.applied + 1, is_answer)
    answer = groups.last_where(rank == groups.expand_values(groups.max(rank)))
    applied = rows.applied[answer]

    last_state = rows.state[groups.last_or_first(rows.state != NULL)]
    retry_after = groups.last_or_first(is_filled(rows.retry_after) | is_filled(rows.retry_after_at))
    cells = replace(
        Cells(**{name: groups.last_filled(values) for name, values in vars(rows).items()}),
        result_at=rows.result_at[head],
        result_at_latest=groups.max(
            np.where(has_error | (indices == head[groups.number]), rows.result_at_latest, np.nan)
        ),
        first_sent_at=groups.max(rows.first_sent_at),
        first_sent_at_latest=groups.max(rows.first_sent_at_latest),
        applied=applied,
        checked_at=rows.checked_at[answer],
        next_wait_s=groups.get_last(rows.next_wait_s),
        next_run_at=groups.get_last(rows.next_run_at),
        state=np.where(is_in(last_state, _STANDING_STATES), last_state, groups.get_last(rows.state)).astype(np.int8),
        retry_after=rows.retry_after[retry_after],
        retry_after_at=rows.retry_after_at[retry_after],
    )
    verified_at = np.where(applied == Applied.NO, verified_at, np.nan)
    last, result = order[groups.last], order[np.maximum(groups.last_where(has_error), head)]
    return Records(cells, last, last, last, result, order[answer], verified_at)


def _merge_copies(records: Records, origin: Ints) -> tuple[Records, Ints]:
    """Merge the records that several origins hold of one attempt. The stricter value of each cell wins."""
    cells = records.cells
    has_result = is_filled(cells.error_text)
    # Records that one origin keeps apart stay apart.
    siblings = Groups(records.run, origin, cells.attempts)
    has_result |= ~(siblings.is_first & np.roll(siblings.is_first, -1))
    has_result[~has_result] = _has_only_time(cells, np.flatnonzero(~has_result))
    # Excel drops the seconds when it saves a CSV, so copies are compared by the minute.
    minute = np.nan_to_num(cells.result_at // 60, nan=np.inf)
    identity = (records.run, cells.attempts, ~has_result, minute, cells.error)
    order = get_sort_order(*identity, origin)
    same_origin = Groups(*(values[order] for values in (*identity, origin)))
    occurrence = np.empty_like(order)
    occurrence[order] = np.arange(len(order)) - same_origin.expand_values(same_origin.first)
    order = get_sort_order(*identity, occurrence)
    # A record without a result updates the last result of its attempt.
    is_first = Groups(records.run[order], cells.attempts[order]).is_first
    is_first |= has_result[order] & Groups(*(values[order] for values in (*identity, occurrence))).is_first
    groups, rows, has_result = Groups(np.cumsum(is_first)), cells.take(order), has_result[order]

    # A result with no answer is worse than a `no`, and better than an `unknown`.
    rank = np.where(is_filled(rows.applied), 2 * rows.applied, np.where(has_result, 1, -1))
    answer = groups.last_where(rank == groups.expand_values(groups.max(rank)))
    head = groups.first
    merged = replace(
        Cells(
            **{
                name: (groups.min if name in _LOWEST_WINS else groups.max)(values)
                for name, values in vars(rows).items()
            }
        ),
        applied=rows.applied[answer],
        error_proof=groups.min(np.where(has_result, rows.error_proof, groups.expand_values(rows.error_proof[head]))),
        **{
            name: groups.max(np.where(has_result | groups.is_first, getattr(rows, name), np.nan))
            for name in ("result_at", "result_at_latest")
        },
    )
    merged_index = np.empty_like(order)
    merged_index[order] = groups.number
    last = order[groups.last]
    located = (records.request[last], records.run[last], records.row[last], records.result_row[order[head]])
    return Records(
        merged, *located, records.answer_row[order[answer]], groups.max(records.verified_at[order])
    ), merged_index
