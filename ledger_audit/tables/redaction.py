"""Find and mask secrets in whole columns."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..model.columns import SURPLUS
from ..redaction import MASK, PATTERNS, REPLACEMENT, get_patterns, is_secret_header
from .arrays import Mask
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

if TYPE_CHECKING:
    from .ledger import Ledger, SourceTable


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


def redact_source(source: SourceTable) -> list[tuple[StringColumn, Mask | None]]:
    """Apply `redact_column` to each column of the source's table."""
    names = {parts[0][0]: name for name, parts in source.layout.items()}
    secret_index, is_shifted = _find_shifted_secrets(source)
    # Arrow compiles the pattern on every call. For many small files, a call per column would double the run time.
    is_small = source.table.height * len(source.table.columns) <= 2_000_000
    is_clean = is_small and not _may_contain_secret(source.table.columns)
    redactions = []
    for index, (header, column) in enumerate(zip(source.table.headers, source.table.columns, strict=True)):
        redacted, has_secret = column, None
        if not is_clean or is_secret_header(header):
            redacted, has_secret = redact_column(column, header, names.get(index, ""))
        redactions.append((_mask_rows(redacted, is_shifted) if index > secret_index else redacted, has_secret))
    return redactions


def redact_ledger_column(ledger: Ledger, name: str) -> StringColumn:
    """Return the ledger column `name` with its secrets masked."""
    column, is_masked = redact_column(ledger.texts[name], name=name)[0], np.zeros(len(ledger), bool)
    for source, start in zip(
        ledger.sources if ledger.has_column(SURPLUS.name) else (), ledger.source_starts, strict=False
    ):
        secret_index, is_shifted = _find_shifted_secrets(source)
        if (source.get_column_index(name) or 0) > secret_index:
            is_masked[start : start + len(source.row_indices)] = is_shifted[source.row_indices]
    return _mask_rows(column, is_masked)


def _may_contain_secret(columns: list[StringColumn]) -> bool:
    buffers = [get_data_buffer(column.values) for column in columns]
    data = buffers[0] if len(buffers) == 1 else b"\n".join(buffers)
    return contains_pattern(data, "|".join(PATTERNS).replace(r"\b", ""))  # a buffer has no cell boundaries


def _find_shifted_secrets(source: SourceTable) -> tuple[int, Mask]:
    """Return the index of the first secret column, and the rows whose cells a surplus delimiter shifted right."""
    headers, surplus_index = source.table.headers, source.get_column_index(SURPLUS.name)
    if surplus_index is None:
        return len(headers), np.zeros(0, bool)
    secret_index = next((index for index, header in enumerate(headers) if is_secret_header(header)), len(headers))
    return secret_index, source.table.columns[surplus_index].is_filled()


def _mask_rows(column: StringColumn, is_masked: Mask) -> StringColumn:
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
