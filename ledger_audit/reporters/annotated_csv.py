"""The annotated ledger as one CSV table."""

import codecs
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ..model.aliases import normalize_token
from ..model.columns import IDS, NAMES
from ..tables.ledger import SourceTable
from ..tables.strings import StringColumn, to_string_array
from .annotated import AnnotatedTable, annotate_sources
from .csv_writer import encode_rows, escape_formulas
from .formatting import format_iso_times
from .summary import Summary

_BATCH_CELLS = 2_000_000

type ColumnKey = tuple[str, int]  # a ledger column or a header, and its occurrence in one table


def render_csv(summary: Summary) -> Iterator[bytes]:
    """Yield a byte order mark and the rows of all sources, under the union of their columns."""
    result, ledger, rows = summary.result, summary.result.ledger, summary.selected_rows
    messages = summary.wording.describe_findings(np.arange(len(result.findings)))
    next_run_at = format_iso_times(result.decisions.next_run_at, result.zone)
    tables = list(annotate_sources(summary, next_run_at, messages, is_one_table=True))
    keys = [_identify_columns(ledger.sources[table.source_index], table) for table in tables]
    headers: dict[ColumnKey, str] = {}
    for table, table_keys in zip(tables, keys, strict=True):
        headers |= {key: header for key, header in zip(table_keys, table.headers, strict=True) if key not in headers}
    yield codecs.BOM_UTF8 + encode_rows([escape_formulas(to_string_array([header])) for header in headers.values()])

    batch_size = _BATCH_CELLS // len(headers)
    for table, table_keys in zip(tables, keys, strict=True):
        start, stop = ledger.source_starts[table.source_index : table.source_index + 2]
        indices = ledger.sources[table.source_index].row_indices[rows[slice(*rows.searchsorted([start, stop]))] - start]
        escaped = (column.map_values(escape_formulas) for column in table.columns)
        columns: dict[ColumnKey, StringColumn | None] = dict(zip(table_keys, escaped, strict=True))
        for name, other in (IDS, IDS[::-1]):  # where a source has one ID column, it serves as both
            columns.setdefault((name, 1), columns.get((other, 1)))
        for offset in range(0, len(indices), batch_size):
            batch = indices[offset : offset + batch_size]
            nulls = pa.nulls(len(batch), pa.string())
            yield encode_rows([column.take_rows(batch) if (column := columns.get(key)) else nulls for key in headers])


def _identify_columns(source: SourceTable, table: AnnotatedTable) -> list[ColumnKey]:
    """Headers that name one ledger column, in any language, get the same key."""
    used = {index for parts in source.layout.values() for part in parts for index in part}
    counts, keys = Counter[str](), []
    for index, token in enumerate(map(normalize_token, table.headers)):
        is_read = index in used or index >= len(source.table.headers)
        name = NAMES[token] if is_read and token in NAMES else f"header {token}"
        counts[name] += 1
        keys.append((name, counts[name]))
    return keys
