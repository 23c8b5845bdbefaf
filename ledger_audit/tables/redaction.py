"""Find and mask secrets in whole columns."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..model.columns import SURPLUS
from ..redaction import MASK, PATTERNS, REPLACEMENT, get_patterns, is_secret_header
from .arrays import Mask
from .headers import Layout
from .raw_table import RawTable
from .strings import (
    StringColumn,
    Strings,
    contains_pattern,
    get_data_buffer,
    is_empty,
    match_pattern,
    replace_where,
    to_numpy,
)


def redact_column(column: StringColumn, header: str = "", name: str = "") -> tuple[StringColumn, Mask | None]:
    """Return `column` with its secrets masked, and the rows that had one (None if no row did).

    `name` is the ledger column that it is read as, if any.
    """
    values, patterns = column.values, get_patterns(name)
    if is_secret_header(header):
        values = _mask_cells(values)
    elif _may_contain_secret([column]):
        values = replace_where(values, match_pattern(values, "|".join(patterns)), partial(_mask_secrets, patterns))
    if values is column.values:
        return column, None
    return StringColumn(values, column.codes), column.expand_values(to_numpy(pc.not_equal(values, column.values)))


def redact_table(table: RawTable, layout: Layout) -> list[tuple[StringColumn, Mask | None]]:
    """Apply `redact_column` to each column of `table`."""
    names = {parts[0][0]: name for name, parts in layout.items()}
    secret_index, is_shifted = find_shifted_secrets(table, layout)
    # Arrow compiles the pattern on every call. For many small files, a call per column would double the run time.
    is_small = table.height * len(table.columns) <= 2_000_000
    is_clean = is_small and not _may_contain_secret(table.columns)
    redactions = []
    for index, (header, column) in enumerate(zip(table.headers, table.columns, strict=True)):
        redacted, has_secret = column, None
        if not is_clean or is_secret_header(header):
            redacted, has_secret = redact_column(column, header, names.get(index, ""))
        redactions.append((mask_rows(redacted, is_shifted) if index > secret_index else redacted, has_secret))
    return redactions


def _may_contain_secret(columns: list[StringColumn]) -> bool:
    buffers = [get_data_buffer(column.values) for column in columns]
    data = buffers[0] if len(buffers) == 1 else b"\n".join(buffers)
    return contains_pattern(data, "|".join(PATTERNS).replace(r"\b", ""))  # a buffer has no cell boundaries


def find_shifted_secrets(table: RawTable, layout: Layout) -> tuple[int, Mask]:
    """Return the index of the first secret column, and the rows whose cells a surplus delimiter shifted right."""
    headers = table.headers
    if SURPLUS.name not in layout:
        return len(headers), np.zeros(0, bool)
    secret_index = next((index for index, header in enumerate(headers) if is_secret_header(header)), len(headers))
    return secret_index, table.columns[layout[SURPLUS.name][0][0]].is_filled()


def mask_rows(column: StringColumn, is_masked: Mask) -> StringColumn:
    """Return `column` with `MASK` in each filled cell of the rows `is_masked`."""
    if not is_masked.any():
        return column
    if column.codes is None:
        return StringColumn(replace_where(column.values, is_masked, _mask_cells), None)
    # Existing codes keep their values, since `Ledger.get_labels` indexes them.
    codes = np.where(is_masked & column.is_filled(), len(column.values), column.codes)
    return StringColumn(pa.concat_arrays([column.values, pa.array([MASK])]), codes)


def _mask_cells(texts: Strings) -> Strings:
    return pc.if_else(is_empty(texts), "", MASK)


def _mask_secrets(patterns: list[str], texts: Strings) -> Strings:
    for pattern in patterns:
        texts = pc.replace_substring_regex(texts, pattern, REPLACEMENT)
    return texts
