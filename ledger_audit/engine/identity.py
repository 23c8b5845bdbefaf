"""Assign each row to a request and a run."""

import numpy as np

from ..model.enums import NULL
from ..tables.arrays import (
    Groups,
    Ints,
    Mask,
    find_first_indices,
    find_latest_indices,
    get_sort_order,
    is_filled,
    is_increasing,
)
from ..tables.typed import TypedLedger


def index_requests(keys: Ints) -> Ints:
    """Number the requests by their first row. A row with a null key is a request by itself."""
    rows = np.arange(len(keys))
    if is_increasing(keys):
        return rows
    first_rows = np.where(keys == NULL, rows, find_first_indices(keys + 1)[keys + 1])
    return np.asarray((np.cumsum(first_rows == rows) - 1)[first_rows])


def identify_runs(ledger: TypedLedger, request_index: Ints) -> Ints:
    """Return a run code per row. In a source without run IDs, a 0-attempt row with an approval starts a run."""
    cells = ledger.cells
    if not (is_filled(cells.approval).any() and len(rows := ledger.find_rows_without_run_id())):
        return cells.run_id
    rows = rows[get_sort_order(request_index[rows], ledger.origins[rows])]
    starts_run = ((cells.attempts == 0) & is_filled(cells.approval))[rows]
    start = find_latest_indices(starts_run | Groups(request_index[rows], ledger.origins[rows]).is_first)
    runs = cells.run_id.astype(np.int64)
    runs[rows] = np.where(starts_run[start], runs.max(initial=0) + 1 + cells.approval[rows[start]], runs[rows])
    return runs


def find_spanning_requests(ledger: TypedLedger, request_index: Ints) -> Mask:
    """Return per request whether several sources or copies hold its rows."""
    spans_origins = np.zeros(request_index.max(initial=-1) + 1, bool)
    if ledger.origins.any():
        first_origins = ledger.origins[find_first_indices(request_index)]
        spans_origins[request_index[ledger.origins != first_origins[request_index]]] = True
    return spans_origins


def rank_runs(ledger: TypedLedger, request_index: Ints, run: Ints) -> Ints:
    """Return per run how many runs of its request appear above it, in the source that has the most."""
    ranks, origins = np.zeros(run.max() + 1, np.intp), ledger.origins
    if len(ranks) > request_index.max() + 1:
        order = get_sort_order(run, origins)
        rows = order[Groups(run[order], origins[order]).first]
        rows = rows[get_sort_order(request_index[rows], origins[rows], rows)]
        groups = Groups(request_index[rows], origins[rows])
        np.maximum.at(ranks, run[rows], np.arange(len(rows)) - groups.expand_values(groups.first))
    return ranks
