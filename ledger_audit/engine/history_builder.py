"""Build the `History` of a ledger: merge its rows, then order and count the attempts of each request."""

from dataclasses import replace

import numpy as np

from ..tables.arrays import (
    Array,
    Floats,
    Groups,
    Ints,
    Mask,
    find_first_indices,
    find_latest_indices,
    get_sort_order,
    is_filled,
)
from ..tables.cells import Cells
from ..tables.typed import TypedLedger
from .history import CLOCK_SKEW_S, History
from .identity import find_spanning_requests, identify_runs, rank_runs
from .merge import Records, merge_rows
from .outcomes import infer_outcomes
from .settings import RequestSettings

_DEFAULT_KEYS = {"max_attempts": "max_attempts", "base_wait_s": "backoff.base_s"}


def build_history(ledger: TypedLedger, request_index: Ints, settings: RequestSettings, now: float) -> History:
    """Merge the rows of `ledger` into attempt records, and order and count those of each request."""
    checked_at = ledger.cells.checked_at
    if ledger.has_column("checked_at"):  # clock skew is tolerated, but adds nothing to the time since a result
        checked_at = np.where(checked_at <= now + CLOCK_SKEW_S, np.minimum(checked_at, now), checked_at)
    cells = replace(ledger.cells, run_id=identify_runs(ledger, request_index), checked_at=checked_at)
    spans_origins = find_spanning_requests(ledger, request_index)
    if spans_origins.any():
        approval, payload_hash = ledger.rank_texts("approval"), ledger.rank_texts("payload_hash")
        cells = replace(cells, approval=approval, payload_hash=payload_hash)
    merged, merged_record_index, is_open_start = merge_rows(cells, request_index, ledger.origins, now)
    record_index = merged_record_index
    merged = merged._replace(cells=_fill_defaults(merged, record_index, ledger, settings))
    runs = Groups(merged.run)
    is_queued = (merged.cells.attempts == 0) & runs.expand_values(runs.max(merged.cells.attempts >= 1))
    order = _order_records(merged, record_index, ledger, spans_origins)
    order = order[~is_queued[order]] if is_queued.any() else order
    records, requests = merged.cells.take(order), Groups(merged.request[order])
    run = merged.run[order]
    run_starts = find_first_indices(run)

    def get_last_filled(name: str) -> Array:
        """A queued row's cell counts as if it stood just before its run's first record."""
        values, all_values = getattr(records, name), getattr(merged.cells, name)
        if len(queued := np.flatnonzero(is_queued & is_filled(all_values))):
            inherited = values.copy()
            inherited[run_starts[merged.run[queued]]] = all_values[queued]
            values = np.where(is_filled(values), values, inherited)
        return requests.last_filled(values)

    inherited = {name: get_last_filled(name) for name in ("deadline", "manual", "owner", "workflow", "amount")}
    is_approved = _find_approved_runs(merged, run_starts)[run]
    begins_approved_run = np.zeros(len(order), bool)
    begins_approved_run[run_starts] = is_approved[run_starts]
    is_restart, attempts_used = _count_attempts(records.attempts, requests, begins_approved_run)
    if not requests.all_single or len(order) < len(merged.run):
        ordered_index = (len(order) - 1 - find_first_indices(run[::-1]))[merged.run]
        ordered_index[order] = np.arange(len(order))
        record_index = ordered_index[record_index]
    return History(
        cells=cells,
        request_index=request_index,
        record_index=record_index,
        merged_record_index=merged_record_index,
        spans_origins=spans_origins,
        is_open_start=is_open_start,
        merged=merged,
        inferred=infer_outcomes(merged, settings, now),
        merged_index=order,
        records=records,
        requests=requests,
        attempts_used=attempts_used,
        is_restart=is_restart,
        is_approved=is_approved,
        begins_approved_run=begins_approved_run,
        last=replace(records.take(requests.last), **inherited),
    )


def _fill_defaults(merged: Records, record_index: Ints, ledger: TypedLedger, settings: RequestSettings) -> Cells:
    """The policy fills a null cell, but not an unparseable one."""
    filled = {}
    for name, key in _DEFAULT_KEYS.items():
        values, defaults = getattr(merged.cells, name), settings.get_values(key, merged.request)
        if is_filled(defaults).any():
            has_value = is_filled(values)
            has_value[record_index[ledger.unparseable.get(name, [])]] = True
            filled[name] = np.where(has_value, values, defaults)
    return replace(merged.cells, **filled)


def _order_records(merged: Records, record_index: Ints, ledger: TypedLedger, spans_origins: Mask) -> Ints:
    """By `result_at` if every attempt has one, else by run and `attempts`. 0-attempt records come last."""
    requests, cells = Groups(merged.request), merged.cells
    if requests.all_single:
        return requests.first
    is_unsent = cells.attempts == 0
    is_untimed = requests.expand_values(requests.max(~is_unsent & ~is_filled(cells.result_at)))
    positions = rank_runs(ledger, merged.request[record_index], merged.run[record_index])[merged.run]
    # The order of sources must not matter, so runs that no source orders go by their IDs.
    id_ranks = ledger.rank_texts("run_id")[merged.row] if spans_origins.any() else merged.run
    time = np.where(is_untimed | is_unsent, 0, cells.result_at)
    return get_sort_order(merged.request, is_unsent, time, positions, id_ranks)


def _find_approved_runs(merged: Records, run_starts: Ints) -> Mask:
    """Return per run whether it is the first of its request to hold one of its approval texts."""
    request, run, approval = merged.request, merged.run, merged.cells.approval
    indices = np.flatnonzero(is_filled(approval))
    indices = indices[get_sort_order(request[indices], approval[indices], run_starts[run[indices]])]
    is_approved = np.zeros(len(run_starts), bool)
    is_approved[run[indices[Groups(request[indices], approval[indices]).first]]] = True
    return is_approved


def _count_attempts(attempts: Floats, requests: Groups, begins_approved_run: Mask) -> tuple[Mask, Floats]:
    """A count that does not rise is a restart. The attempts before it still count, unless its run is approved."""
    if requests.all_single:
        return ~requests.is_first, attempts
    previous = np.roll(attempts, 1)
    is_restart = ~requests.is_first & (attempts <= previous) & (previous >= 1)
    # Integers, because a running float total would round once another request's count is huge.
    carried = np.cumsum(np.where(is_restart, previous, 0).astype(np.int64))
    start = find_latest_indices(requests.is_first | begins_approved_run & (attempts <= previous))
    return is_restart, attempts + (carried - carried[start])
