"""Find damaged input: evidence that may belong to a request but cannot be read as part of it."""

import re
from collections.abc import Iterator
from concurrent.futures import Executor

import numpy as np
import pyarrow.compute as pc

from ...model.columns import BROKEN
from ...tables.arrays import find_latest_indices, is_filled
from ...tables.cells import Cells
from ...tables.headers import get_column_indices
from ...tables.ledger import SourceTable
from ...tables.strings import find_text_indices, to_numpy, to_string_array
from ...tables.typed import Defect
from ..cells import ParsedCells
from ..fields import Fields
from .keys import find_damaged_keys, find_listed_keys, find_similar_keys
from .shifted_rows import find_shifted_rows
from .swapped_ids import find_swapped_ids
from .unread_columns import find_unread_columns

# Each incomplete key costs a pass over all keys. Past this count, they cover every request.
_MAX_PREFIX_COUNT = 20


def find_defects(fields: Fields, parsed: ParsedCells, pool: Executor) -> list[Defect]:
    """Return the defects of a ledger, those that cover the fewest requests first."""
    defects = [
        *find_damaged_keys(fields),
        *find_similar_keys(fields, parsed),
        *find_listed_keys(fields),
        *_find_unread_identities(fields, parsed.cells),
        *_find_truncated_rows(fields),
        *find_shifted_rows(fields, parsed),
        *find_swapped_ids(fields, parsed, pool),
        *find_unread_columns(fields, parsed.cells),
    ]
    return [defect for defect in defects if len(defect.rows)]


def _find_unread_identities(fields: Fields, cells: Cells) -> Iterator[Defect]:
    """Cells merged downwards are null in a CSV, so a result without a key may belong to the request above it."""
    has_key = is_filled(cells.request_key)
    if has_key.all():
        return
    has_result = is_filled(cells.error) | is_filled(cells.applied) | is_filled(cells.state) | is_filled(cells.result_id)
    has_result |= (cells.forbids_resend == 1) | (cells.manual == 1)
    for source, rows in fields.iterate_sources():
        if source.table.kind == "journal":
            continue
        above = find_latest_indices(has_key[rows])
        unnamed = np.flatnonzero(~has_key[rows] & has_result[rows] & (above >= 0))
        yield Defect("unread_identity", rows.start + above[unnamed], fields.key_column, rows.start + unnamed)


def _find_truncated_rows(fields: Fields) -> Iterator[Defect]:
    """Cover every request that an incomplete line could belong to."""
    prefixes: dict[str, int] = {}  # an incomplete key -> its row
    complete: dict[str, int] = {}
    for source, rows in fields.iterate_sources():
        for row, key, is_complete in _read_truncated_keys(fields, source, rows):
            (complete if is_complete else prefixes).setdefault(key, row)
    if not (prefixes or complete):
        return
    if len(prefixes) > _MAX_PREFIX_COUNT:
        prefixes = {"": min(prefixes.values())}
    keys = fields.texts[fields.key_column].take_rows()
    matches = find_text_indices(keys, to_string_array(list(complete)))
    related = np.array([*complete.values(), -1])[matches]
    for prefix, row in prefixes.items():
        related[to_numpy(pc.starts_with(keys, prefix))] = row
    covered = np.flatnonzero(related >= 0)
    yield Defect("truncated_row", covered, None, related[covered])


def _read_truncated_keys(fields: Fields, source: SourceTable, rows: slice) -> Iterator[tuple[int, str, bool]]:
    """Yield the row of each incomplete line of `source`, as much of its key as is certain, and whether that is all."""
    table, key_indices = source.table, get_column_indices(source.layout, [source.key_column])
    if table.truncated_field_count and source.row_indices[-1:].tolist() == [table.height - 1]:
        key = fields.texts[fields.key_column].take_rows(np.array([rows.stop - 1]))[0].as_py()
        is_complete = bool(key) and max(key_indices) < table.truncated_field_count - 1
        yield rows.stop - 1, key.rstrip("�") if is_complete or len(key_indices) == 1 else "", is_complete
    if BROKEN.name in source.layout:
        lines = fields.texts[BROKEN.name].slice_rows(rows)
        broken = np.flatnonzero(lines.is_filled())
        # Only a line with one flat record shows which key it has.
        field = rf'\{{[^{{]*"{re.escape(table.headers[min(key_indices)])}"\s*:\s*"([^"\\\s�{{]*)("?)[^{{]*'
        for row, line in zip(broken, lines.take_rows(broken).to_pylist(), strict=True):
            match = re.fullmatch(field, line) if len(key_indices) == 1 else None
            yield rows.start + int(row), match[1] if match else "", bool(match and match[1] and match[2])
