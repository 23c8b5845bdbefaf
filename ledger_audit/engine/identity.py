"""Assign each row to a request and a run."""

import numpy as np
import pyarrow.compute as pc

from ..model.columns import IDS
from ..model.enums import NULL
from ..tables.arrays import (
    Groups,
    Ints,
    Mask,
    find_first_indices,
    find_latest_indices,
    get_sort_order,
    is_constant,
    is_filled,
    is_increasing,
)
from ..tables.ledger import Ledger
from ..tables.strings import to_numpy


def index_requests(keys: Ints) -> Ints:
    """Number the requests by their first row. A row with a null key is a request by itself."""
    rows = np.arange(len(keys))
    if is_increasing(keys):
        return rows
    first_rows = np.where(keys == NULL, rows, find_first_indices(keys + 1)[keys + 1])
    return np.asarray((np.cumsum(first_rows == rows) - 1)[first_rows])


def identify_runs(ledger: Ledger, request_index: Ints) -> Ints:
    """Return a run code per row. In a source without run IDs, a 0-attempt row with an approval starts a run."""
    cells = ledger.cells
    lacks_run_ids = np.array([not source.layout.keys() >= set(IDS) for source in ledger.sources])
    if not (lacks_run_ids.any() and ledger.has_column("approval")):
        return cells.run_id
    rows = np.flatnonzero(np.repeat(lacks_run_ids, np.diff(ledger.source_starts)))
    rows = rows[get_sort_order(request_index[rows], ledger.origins[rows])]
    starts_run = ((cells.attempts == 0) & is_filled(cells.approval))[rows]
    start = find_latest_indices(starts_run | Groups(request_index[rows], ledger.origins[rows]).is_first)
    runs = cells.run_id.astype(np.int64)
    runs[rows] = np.where(starts_run[start], runs.max(initial=0) + 1 + cells.approval[rows[start]], runs[rows])
    return runs


def find_spanning_requests(ledger: Ledger, request_index: Ints) -> Mask:
    """Return per request whether several sources or copies hold its rows."""
    spans_origins = np.zeros(request_index.max(initial=-1) + 1, bool)
    if not is_constant(ledger.origins):
        first_origins = ledger.origins[find_first_indices(request_index)]
        spans_origins[request_index[ledger.origins != first_origins[request_index]]] = True
    return spans_origins


def rank_texts(ledger: Ledger, column: str) -> Ints:
    """Return codes for `column` that do not depend on the order of the sources."""
    codes: Ints = getattr(ledger.cells, column)
    if not ledger.has_column(column):
        return codes
    ranks = to_numpy(pc.rank(ledger.texts[column].values, tiebreaker="dense")).astype(np.int32)
    return np.where(is_filled(codes), ledger.texts[column].expand_values(ranks), NULL)


def rank_runs(ledger: Ledger, request_index: Ints, run: Ints) -> Ints:
    """Return per run how many runs of its request appear above it, in the source that has the most."""
    ranks, origins = np.zeros(run.max() + 1, np.intp), ledger.origins
    if len(ranks) > request_index.max() + 1:
        order = get_sort_order(run, origins)
        rows = order[Groups(run[order], origins[order]).first]
        rows = rows[get_sort_order(request_index[rows], origins[rows], rows)]
        groups = Groups(request_index[rows], origins[rows])
        np.maximum.at(ranks, run[rows], np.arange(len(rows)) - groups.expand_values(groups.first))
    return ranks
