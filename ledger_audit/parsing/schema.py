"""The row rules, as a pandera schema. Each check is named after its rule, and its title selects the message."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..model.columns import COLUMNS, IDS
from ..model.enums import Applied, ExportState, Verdict, get_slug
from ..tables.arrays import Ints
from ..tables.findings import FindingBatch
from ..tables.ledger import Ledger
from ..tables.raw_table import MERGED, UNSAVED_FORMULA
from ..tables.row_checks import ROW_CHECKS, RowValues
from ..tables.strings import is_empty, match_pattern

# Importing pandera sets these. The first makes Arrow misread aware datetimes in the caller's process and its children.
_unset_variables = {"PYARROW_IGNORE_TIMEZONE", "SPARK_LOCAL_IP"} - os.environ.keys()
import pandera.pandas as pa  # noqa: E402

for _name in _unset_variables:
    os.environ.pop(_name, None)


def _check_whole(title: str) -> pa.Check:
    return pa.Check(lambda counts: np.floor(counts) == counts, name="bad-value", title=title)


def _declare_optional(dtype: Any, *checks: pa.Check) -> pa.Column:
    return pa.Column(dtype, list(checks), nullable=True, required=False)


def _check_rows(rule: str, column: str) -> pa.Check:
    def is_valid(rows: pd.DataFrame) -> Any:
        has_error, is_applied = rows.error.notna() & (rows.error != "none"), rows.applied.isin(["yes", "partial"])
        return ~ROW_CHECKS[rule, column](RowValues(rows.attempts, rows.max_attempts, has_error, is_applied))

    return pa.Check(is_valid, name=rule, title=column)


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
    checks=[_check_rows(*check) for check in ROW_CHECKS],
    coerce=True,
    name="retry ledger",
)


def validate_cells(ledger: Ledger) -> Ledger:
    """Apply the column checks. Return a copy of `ledger` with their findings, and each bad value unparseable."""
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
    ledger = replace(ledger, cells=replace(ledger.cells, **numbers), unparseable=unparseable, cell_findings=batches)
    batches += _find_missing_values(ledger)
    return ledger


def _find_missing_values(ledger: Ledger) -> Iterator[FindingBatch]:
    """The engine reports a missing limit, since another row of the attempt or the policy may supply it."""
    for name in filter(ledger.has_column, (*IDS, "attempts")):
        batch = FindingBatch("missing-value", np.flatnonzero(ledger.is_null(name)), name)
        if name in IDS:
            has_text = ~is_empty(ledger.texts[name].take_rows(batch.rows))
            yield replace(batch.select(has_text), variant="placeholder")
            batch = batch.select(~has_text)
        yield batch


def _find_failures(check: pa.Check, data: Any) -> Ints:
    """Call `check` directly: PANDERA_* environment variables can disable `SCHEMA.validate`."""
    passed = check(data).check_output
    return np.asarray(passed.index[~passed.to_numpy()])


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
