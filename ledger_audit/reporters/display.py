"""Cells that outputs show beside a request for context: its note and the policy's `display.columns`."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..engine.result import AuditResult
from ..model.aliases import normalize_token
from ..model.columns import NAMES
from ..tables.arrays import Ints, Mask
from ..tables.ledger import Ledger, SourceTable
from ..tables.strings import StringColumn, Strings, create_null_column


def find_notes(result: AuditResult, requests: Ints, is_shown: Mask) -> Strings:
    """Return the last non-empty note of each request, or an empty string where `is_shown` is false."""
    notes = result.ledger.get_text("note")
    rows = result.history.find_last_rows(notes.is_filled())[requests]
    return pc.if_else(is_shown & (rows >= 0), notes.take_rows(np.maximum(rows, 0)), "")


def build_display_columns(ledger: Ledger, headers: Iterable[str]) -> dict[str, StringColumn]:
    """Return the redacted cells under each of `headers` that some source has, by ledger row."""
    columns = {}
    for header in headers:
        parts = [_find_column(source, header) for source in ledger.sources]
        if any(part is not None for part in parts):
            chunks = [
                (create_null_column(source.table.height) if part is None else part).take_rows(source.row_indices)
                for source, part in zip(ledger.sources, parts, strict=True)
            ]
            columns[header] = StringColumn.from_array(pa.chunked_array(chunks))
    return columns


def _find_column(source: SourceTable, header: str) -> StringColumn | None:
    token, tokens = normalize_token(header), list(map(normalize_token, source.table.headers))
    index = tokens.index(token) if token in tokens else source.get_column_index(NAMES.get(token, ""))
    return None if index is None else source.redacted_table.columns[index]
