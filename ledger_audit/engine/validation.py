"""The evidence rules that compare cells or rows. A request that breaks one is `invalid`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..model.enums import NULL, Applied, Error
from ..tables.arrays import is_filled, is_increasing
from ..tables.findings import FindingBatch
from ..tables.row_checks import ROW_CHECKS, RowValues
from ..tables.typed import TypedLedger
from .history import History

_MIN_OFF_BY_ONE_ROWS = 3


def validate_rows(ledger: TypedLedger, history: History) -> Iterator[FindingBatch]:
    """Yield the findings of the rules that no single cell shows."""
    cells, limit = ledger.cells, ledger.cells.max_attempts
    if not is_filled(limit).all():  # an update row, or a null cell that the policy fills, takes its record's limit
        is_null = ledger.is_null("max_attempts")
        limit = np.where(is_null, history.merged.cells.max_attempts[history.merged_record_index], limit)
        variant = "message" if ledger.has_column("max_attempts") else "no_limit"
        yield FindingBatch("missing-value", np.flatnonzero(is_null & ~is_filled(limit)), "max_attempts", variant)

    values = RowValues(cells.attempts, limit, cells.error > Error.NONE, cells.applied >= Applied.PARTIAL)
    for (rule, column), is_broken in ROW_CHECKS.items():
        rows = np.flatnonzero(is_broken(values))
        batch = FindingBatch(rule, rows, column, values={"count": cells.attempts[rows], "allowed": limit[rows]})
        is_off_by_one = cells.attempts[rows] == limit[rows] + 1
        if is_off_by_one.sum() >= _MIN_OFF_BY_ONE_ROWS and is_off_by_one.mean() > 0.5:
            yield from (batch.select(~is_off_by_one), replace(batch.select(is_off_by_one), variant="counts_retries"))
        else:
            yield batch
    yield _find_changed_keys(ledger)
    yield _find_changed_payloads(history)
    yield from _find_key_conflicts(ledger, history)


def _find_changed_payloads(history: History) -> FindingBatch:
    indices, record, previous = history.steps
    has_hashes = is_filled(np.minimum(record.payload_hash, previous.payload_hash))
    is_regenerated = (previous.error == Error.BAD_OUTPUT) & (history.outcomes[indices - 1] == Applied.NO)
    may_change = is_regenerated | history.begins_approved_run[indices]
    indices = indices[has_hashes & (record.payload_hash != previous.payload_hash) & ~may_change]
    return FindingBatch("payload-changed", history.row[indices], "payload_hash", related=history.row[indices - 1])


def _find_changed_keys(ledger: TypedLedger) -> FindingBatch:
    """Relate each row to one with the same run ID and another key."""
    run, key = ledger.cells.run_id, ledger.cells.request_key
    if is_increasing(run):
        return FindingBatch("key-changed", run[:0], "request_key")
    if ledger.origins.min() != ledger.origins.max():  # monthly tabs restart their run IDs
        run = np.where(is_filled(run), np.unique_inverse(run + ledger.origins * np.int64(len(run)))[1], NULL)
    rows = np.flatnonzero(is_filled(run) & (np.bincount(run + 1)[run + 1] > 1))
    for is_damaged in ledger.damaged.values():
        rows = rows[~is_damaged[rows]]
    first_row, differing_row = np.full((2, run[rows].max(initial=-1) + 1), -1)
    first_row[run[rows[::-1]]] = rows[::-1]
    differs = key[rows] != key[first_row[run[rows]]]
    differing_row[run[rows[differs][::-1]]] = rows[differs][::-1]
    related = np.where(differs, first_row[run[rows]], differing_row[run[rows]])
    return FindingBatch("key-changed", rows, "request_key", related=related).select(related >= 0)


def _find_key_conflicts(ledger: TypedLedger, history: History) -> Iterator[FindingBatch]:
    """One key with two workflows or two amounts covers two operations, and one must not answer for the other."""
    for column in ("workflow", "amount"):
        values = getattr(ledger.cells, column)
        if ledger.has_column(column) and len(history.last) < len(ledger):
            rows = np.flatnonzero(is_filled(values))
            first_rows = np.full(len(history.last), NULL)
            first_rows[history.request_index[rows[::-1]]] = rows[::-1]
            related = first_rows[history.request_index[rows]]
            yield FindingBatch("key-conflict", rows, column, related=related).select(values[rows] != values[related])
