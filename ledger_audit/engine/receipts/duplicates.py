"""Find the keys that a target applied more than once."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...tables.arrays import Floats, Groups, Ints, get_sort_order, is_filled
from ...tables.keys import match_damaged_keys
from ...tables.receipts import ReceiptExport
from ...tables.strings import StringColumn, is_empty


class AppliedEntries(NamedTuple):
    """The entries of one export that have an applied status, and the request of each."""

    export: ReceiptExport
    entry: Ints
    request: Ints


class Duplicates(NamedTuple):
    """One element per duplicated request, by descending excess amount."""

    request: Ints
    count: Ints  # type: ignore[assignment]
    excess_amount: Floats  # of every application but the first; NaN if not known
    first: Ints  # the request's `count` entries start at this index of the next two arrays
    export_index: Ints
    entry: Ints


def find_duplicates(applied: list[AppliedEntries], ledger_amounts: Floats) -> Duplicates:
    """Count each request's distinct applications. Overlapping exports and repeated IDs list one several times."""
    counts = np.bincount(np.concatenate([part.request for part in applied]), minlength=len(ledger_amounts))
    parts = [(part.export, part.entry[counts[part.request] > 1]) for part in applied]
    request = np.concatenate([part.request[counts[part.request] > 1] for part in applied])
    entry = np.concatenate([entries for _, entries in parts])
    export_index = np.repeat(np.arange(len(parts)), [len(entries) for _, entries in parts])
    time = np.concatenate([export.earliest[entries] for export, entries in parts])
    amount = np.concatenate([export.amount[entries] for export, entries in parts])
    ids = StringColumn.encode_array(pa.concat_arrays([export.texts["id"].take_rows(e) for export, e in parts]))
    id_code = ids.expand_values(
        np.where(is_empty(ids.values) | match_damaged_keys(ids.values), -1, np.arange(len(ids.values)))
    )

    # A negative amount beside a positive one is its reversal.
    is_counted = ~((amount < 0) & np.isin(request, request[amount > 0]))
    moment = np.where(is_filled(time), time, id_code)
    order = get_sort_order(request, moment, export_index)
    same_moment = Groups(request[order], moment[order])
    is_counted[order] &= export_index[order] == same_moment.expand_values(same_moment.min(export_index[order]))
    order = get_sort_order(request, id_code, ~is_counted, time)
    is_counted[order] &= Groups(request[order], id_code[order]).is_first | (id_code[order] < 0)

    order = get_sort_order(request, time)
    order = order[is_counted[order]]
    groups = Groups(request[order])
    amount = np.abs(np.where(is_filled(amount), amount, ledger_amounts[request]))[order]
    count = np.bincount(groups.number)
    excess = np.bincount(groups.number, np.where(groups.is_first, 0, amount)).astype(float)
    repeated = np.flatnonzero(count > 1)
    repeated = repeated[np.argsort(-excess[repeated], kind="stable")]
    first = groups.first[repeated]
    return Duplicates(
        request[order][first], count[repeated], excess[repeated], first, export_index[order], entry[order]
    )
