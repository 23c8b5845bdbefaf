"""Find the requests whose key is in another request's row, because that row is shifted or has two lines in it."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...model.columns import ANNOTATION_NAMES, BASELINE, BROKEN, IDS, SURPLUS
from ...model.keys import KEY_SEPARATOR
from ...tables.arrays import Ints, Mask, is_filled
from ...tables.headers import get_column_indices
from ...tables.keys import normalize_keys
from ...tables.ledger import Defect, SourceTable
from ...tables.strings import Strings, find_text_indices, is_empty, join_strings, to_numpy
from ..cells import ParsedCells
from ..fields import Fields

_DELIMITER = r"""["']?[\t\r\n,;|]["']?"""


def find_shifted_rows(fields: Fields, parsed: ParsedCells) -> Iterator[Defect]:
    """Cover each key that occurs in a damaged row of another request.

    A row with surplus fields or several invalid values is searched entirely. One invalid value is more often a typo,
    so only that cell and the IDs are searched.
    """
    cells = parsed.cells
    masks = [~is_filled(cells.attempts), ~is_filled(cells.request_key), cells.attempts > cells.max_attempts]
    masks = [mask for mask in (*masks, *parsed.unparseable.values()) if mask.any()]
    if not masks or not len(candidates := np.flatnonzero(parsed.is_send_candidate)):
        return
    error_counts = np.sum(masks, axis=0, dtype=np.int8)
    has_surplus, is_broken = (
        fields.texts[column.name].is_filled() if column.name in fields.texts else np.zeros(fields.row_count, bool)
        for column in (SURPLUS, BROKEN)
    )
    error_counts[has_surplus] = 2
    error_counts[is_broken] = 0  # `truncated_row` covers these
    keys = normalize_keys(fields.texts[fields.key_column].take_rows())

    parts = []
    for source, rows in fields.iterate_sources():
        invalid_cells = {name: mask[rows] for name, mask in parsed.unparseable.items()}
        for texts, indices in (
            *_list_cell_texts(source, error_counts[rows], invalid_cells),
            *_list_joined_keys(source, error_counts[rows] > 1),
            *_list_suffixes(source, has_surplus[rows], keys),
        ):
            texts = normalize_keys(texts)
            is_other = to_numpy(pc.not_equal(texts, keys.take(rows.start + indices))) & ~is_empty(texts)
            parts.append((texts.filter(is_other), rows.start + indices[is_other]))
    if parts:
        texts, text_rows = zip(*parts, strict=True)
        matches = find_text_indices(keys.take(candidates), pa.concat_arrays(list(texts)))
        related = np.concatenate(text_rows)[matches[matches >= 0]]
        yield Defect("unread_identity", candidates[matches >= 0], fields.key_column, related)


def _list_cell_texts(
    source: SourceTable, error_counts: Ints, invalid_cells: dict[str, Mask]
) -> Iterator[tuple[Strings, Ints]]:
    """Yield the searched cells, their delimited fields and their words, each with its row in `source`."""
    searched = dict.fromkeys(_list_data_columns(source), error_counts > 1)
    for name, mask in (invalid_cells | dict.fromkeys(IDS, error_counts > 0)).items():
        for index in get_column_indices(source.layout, [name]):
            searched[index] = searched[index] | mask
    for index, mask in searched.items():
        if len(rows := np.flatnonzero(mask)):
            texts = source.table.columns[index].take_rows(source.row_indices[rows])
            yield texts, rows
            for pattern in (_DELIMITER, rf"{_DELIMITER}|\s"):
                is_compound = to_numpy(pc.match_substring_regex(texts, pattern))
                yield _split_texts(texts.filter(is_compound), rows[is_compound], pattern)


def _list_joined_keys(source: SourceTable, is_searched: Mask) -> Iterator[tuple[Strings, Ints]]:
    """Yield the composite key that each shift of a row would give."""
    offsets = np.array([part[0] for part in source.layout.get("request_key", ())])
    if len(offsets) > 1 and is_searched.any():
        texts, rows = _split_rows(source, is_searched)
        starts = np.arange(max(len(texts) - int(np.ptp(offsets)), 0))
        parts = (texts.take(starts + offset) for offset in offsets - offsets.min())
        yield join_strings(*parts, separator=KEY_SEPARATOR), rows[starts]


def _list_suffixes(source: SourceTable, has_surplus: Mask, keys: Strings) -> Iterator[tuple[Strings, Ints]]:
    """A missing line end joins two cells, so a key in the first column becomes the end of another cell."""
    if has_surplus.any() and source.get_column_index(source.key_column) == 0:
        texts, rows = _split_rows(source, has_surplus)
        texts = normalize_keys(texts)
        for length in filter(None, pc.utf8_length(keys).unique().to_pylist()):
            is_longer = to_numpy(pc.utf8_length(texts)) > length
            yield pc.utf8_slice_codeunits(texts.filter(is_longer), -length), rows[is_longer]


def _list_data_columns(source: SourceTable) -> list[int]:
    """Return the table's column indices, except those of an audit's messages, which name other keys."""
    generated = get_column_indices(source.layout, [*ANNOTATION_NAMES, BASELINE.name])
    return [index for index in range(len(source.table.columns)) if index not in generated]


def _split_rows(source: SourceTable, is_selected: Mask) -> tuple[Strings, Ints]:
    cells = (source.table.columns[i].take_rows(source.row_indices[is_selected]) for i in _list_data_columns(source))
    return _split_texts(join_strings(*cells, separator="\t"), np.flatnonzero(is_selected), _DELIMITER)


def _split_texts(texts: Strings, rows: Ints, pattern: str) -> tuple[Strings, Ints]:
    lists = pc.split_pattern_regex(texts, pattern)
    return pc.list_flatten(lists), rows[to_numpy(pc.list_parent_indices(lists))]
