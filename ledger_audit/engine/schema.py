"""The row rules, as a pandera schema. Each check is named after its rule, and its title selects the message."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..model.columns import COLUMNS, IDS
from ..model.enums import NULL, Applied, Error, ExportState, Verdict, get_slug
from ..tables.arrays import Ints, Mask, is_filled, is_increasing
from ..tables.findings import FindingBatch
from ..tables.ledger import Ledger
from ..tables.raw_table import MERGED, UNSAVED_FORMULA
from ..tables.strings import is_empty, match_pattern
from .history import History

# Importing pandera sets these. The first makes Arrow misread aware datetimes in the caller's process and its children.
_unset_variables = {"PYARROW_IGNORE_TIMEZONE", "SPARK_LOCAL_IP"} - os.environ.keys()
import pandera.pandas as pa  # noqa: E402

for _name in _unset_variables:
    os.environ.pop(_name, None)

_MIN_OFF_BY_ONE_ROWS = 3


def _check_whole(title: str) -> pa.Check:
    return pa.Check(lambda counts: np.floor(counts) == counts, name="bad-value", title=title)


def _declare_optional(dtype: Any, *checks: pa.Check) -> pa.Column:
    return pa.Column(dtype, list(checks), nullable=True, required=False)


def _has_error(rows: pd.DataFrame) -> Any:
    return rows.error.notna() & (rows.error != "none")


_SECONDS = pa.Check.ge(0, name="bad-value", title="seconds")
SCHEMA = pa.DataFrameSchema(
    {
        **{name: pa.Column(str) for name in IDS},
        "attempts": pa.Column(float, [_check_whole("count"), pa.Check.ge(0, name="negative-attempts")]),
        "max_attempts": pa.Column(float, [_check_whole("limit"), pa.Check.ge(1, name="bad-value", title="limit")]),
        "error": pa.Column(str, nullable=True),
        "applied": pa.Column(str, pa.Check.isin(list(map(get_slug, Applied))), nullable=True),
        "state": _declare_optional(str, pa.Check.isin(list(map(get_slug, (*Verdict, *ExportState))))),
        "result_at": _declare_optional("datetime64[us]"),
        **{name: _declare_optional(float, _SECONDS) for name in ("base_wait_s", "next_wait_s", "retry_after")},
    },
    checks=[
        pa.Check(lambda rows: ~(rows.attempts > rows.max_attempts), name="over-limit", title="attempts"),
        pa.Check(lambda rows: (rows.attempts != 0) | ~_has_error(rows), name="result-without-attempt", title="error"),
        pa.Check(
            lambda rows: (
                (rows.attempts != 0) | _has_error(rows) | ((rows.applied != "yes") & (rows.applied != "partial"))
            ),
            name="result-without-attempt",
            title="applied",
        ),
    ],
    coerce=True,
    name="retry ledger",
)


def validate_cells(ledger: Ledger) -> tuple[Ledger, list[FindingBatch]]:
    """Apply the column checks. Return a copy of `ledger` in which each bad value is unparseable, and the findings."""
    batches = [FindingBatch("bad-value", np.flatnonzero(mask), name, name) for name, mask in ledger.damaged.items()]
    for name in filter(ledger.unparseable.__contains__, COLUMNS):
        batches += _group_by_cause(ledger, np.flatnonzero(ledger.unparseable[name]), name)
    numbers: dict[str, Any] = {}
    unparseable = dict(ledger.unparseable)
    for name, column in SCHEMA.columns.items():
        for check in column.checks if ledger.has_column(name) and COLUMNS[name].kind != "word" else ():
            values = numbers.get(name, getattr(ledger.cells, name))
            rows = _find_failures(check, pd.Series(values, copy=False))
            batches.append(FindingBatch(check.name, rows, name, check.title or "message"))
            if check.name == "bad-value" and len(rows):
                numbers[name], unparseable[name] = values.copy(), unparseable[name].copy()
                numbers[name][rows], unparseable[name][rows] = np.nan, True
    return replace(ledger, cells=replace(ledger.cells, **numbers), unparseable=unparseable), batches


def validate_rows(ledger: Ledger, history: History) -> Iterator[FindingBatch]:
    """Apply the checks for null cells, and those that compare cells or rows."""
    cells = ledger.cells
    # An update row, or a null cell that the policy fills, takes the limit of its record.
    limit = cells.max_attempts
    if not is_filled(limit).all():
        limit = np.where(
            _is_null(ledger, "max_attempts"), history.merged.cells.max_attempts[history.merged_record_index], limit
        )
    for name, column in SCHEMA.columns.items():
        if not column.nullable and (ledger.has_column(name) or name not in IDS):
            is_missing = _is_null(ledger, name) & (name != "max_attempts" or ~is_filled(limit))
            variant = "message" if ledger.has_column(name) else "no_limit"
            batch = FindingBatch("missing-value", np.flatnonzero(is_missing), name, variant)
            if name in IDS:
                has_text = ~is_empty(ledger.texts[name].take_rows(batch.rows))
                yield replace(batch.select(has_text), variant="placeholder")
                batch = batch.select(~has_text)
            yield batch

    words = {
        name: pd.Categorical.from_codes(np.maximum(getattr(cells, name), -1), pd.Index(map(get_slug, enum)))
        for name, enum in (("error", Error), ("applied", Applied))
    }
    frame = pd.DataFrame({"attempts": cells.attempts, "max_attempts": limit, **words}, copy=False)
    for check in SCHEMA.checks:
        rows = _find_failures(check, frame)
        batch = FindingBatch(
            check.name, rows, check.title, values={"count": cells.attempts[rows], "allowed": limit[rows]}
        )
        is_off_by_one = cells.attempts[rows] == limit[rows] + 1
        if is_off_by_one.sum() >= _MIN_OFF_BY_ONE_ROWS and is_off_by_one.mean() > 0.5:
            yield from (batch.select(~is_off_by_one), replace(batch.select(is_off_by_one), variant="counts_retries"))
        else:
            yield batch
    yield _find_changed_keys(ledger)
    indices, record, previous = history.steps
    differs = (record.payload_hash != previous.payload_hash) & is_filled(
        np.minimum(record.payload_hash, previous.payload_hash)
    )
    indices = indices[differs & (previous.error != Error.BAD_OUTPUT) & ~history.begins_approved_run[indices]]
    yield FindingBatch("payload-changed", history.row[indices], "payload_hash", related=history.row[indices - 1])


def _find_failures(check: pa.Check, data: Any) -> Ints:
    """Call `check` directly: PANDERA_* environment variables can disable `SCHEMA.validate`."""
    passed = check(data).check_output
    return np.asarray(passed.index[~passed.to_numpy()])


def _is_null(ledger: Ledger, name: str) -> Mask:
    is_null = ~is_filled(getattr(ledger.cells, name))
    for has_other_cause in (ledger.unparseable.get(name, np.False_), *ledger.damaged.values()):
        is_null &= ~has_other_cause
    return is_null


def _group_by_cause(ledger: Ledger, rows: Ints, name: str) -> Iterator[FindingBatch]:
    expected = name if COLUMNS[name].kind == "word" else COLUMNS[name].kind
    for variant, pattern in {
        "formula": UNSAVED_FORMULA,
        "merged": MERGED,
        "cell_error": "#|Err:",
        expected: "",
    }.items():
        has_cause = match_pattern(ledger.texts[name].take_rows(rows), f"^(?:{pattern})")
        yield FindingBatch("bad-value", rows[has_cause], name, variant)
        rows = rows[~has_cause]


def _find_changed_keys(ledger: Ledger) -> FindingBatch:
    """Relate each row to one with the same run ID and another key."""
    run, key = ledger.cells.run_id, ledger.cells.request_key
    if is_increasing(run):
        return FindingBatch("key-changed", run[:0], "request_key")
    if ledger.origins.min() != ledger.origins.max():  # monthly tabs restart their run IDs
        run = np.where(is_filled(run), pd.factorize(run + ledger.origins * np.int64(len(run)))[0], NULL)
    rows = np.flatnonzero(is_filled(run) & (np.bincount(run + 1)[run + 1] > 1))
    for is_damaged in ledger.damaged.values():
        rows = rows[~is_damaged[rows]]
    first_row, differing_row = np.full((2, run[rows].max(initial=-1) + 1), -1)
    first_row[run[rows[::-1]]] = rows[::-1]
    differs = key[rows] != key[first_row[run[rows]]]
    differing_row[run[rows[differs][::-1]]] = rows[differs][::-1]
    related = np.where(differs, first_row[run[rows]], differing_row[run[rows]])
    return FindingBatch("key-changed", rows, "request_key", related=related).select(related >= 0)
