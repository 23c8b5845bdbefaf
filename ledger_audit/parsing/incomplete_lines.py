"""Lines that a writer has not finished, and those of them that `record --skip-line` has acknowledged."""

import hashlib
from collections.abc import Sequence

import numpy as np

from ..model.columns import BROKEN
from ..model.recordings import Recording
from ..tables.arrays import Ints
from ..tables.raw_table import RawTable


def compute_line_digest(table: RawTable, row_index: int) -> str:
    """Identify a line by its index and content, so that an acknowledgement ends when the line changes."""
    cells = (column.take_rows(np.array([row_index]))[0].as_py() for column in table.columns)
    return hashlib.sha256("\0".join([str(row_index), *filter(None, cells)]).encode()).hexdigest()


def find_incomplete_rows(table: RawTable) -> list[int]:
    """Return the table indices of broken JSON lines and of a truncated last line."""
    indices = {table.height - 1} if table.is_last_row_truncated else set()
    for header, column in zip(table.headers, table.columns, strict=True):
        if header in (BROKEN.name, BROKEN.korean):
            indices.update(np.flatnonzero(column.is_filled()).tolist())
    return sorted(indices)


def find_skipped_rows(table: RawTable, recordings: Sequence[Recording]) -> Ints:
    """Return the table indices of the lines that were acknowledged with `record --skip-line`."""
    digests = {digest for recording in recordings for digest in recording.skipped_lines}
    candidates = find_incomplete_rows(table) if digests else []
    return np.array([index for index in candidates if compute_line_digest(table, index) in digests], np.int64)
