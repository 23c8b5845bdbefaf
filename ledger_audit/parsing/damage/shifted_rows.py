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
from ...tables.ledger import SourceTable
from ...tables.resemblance import find_variant_owners
from ...tables.strings import (
    StringColumn,
    Strings,
    flatten_lists,
    get_data_buffer,
    is_plain,
    join_strings,
    match_pattern,
    split_texts,
    to_numpy,
)
from ...tables.typed import Defect
from ..cells import ParsedCells
from ..fields import Fields

_DELIMITERS = "\t\r\n,;|"
_DELIMITER = f"""["']?[{_DELIMITERS}]["']?"""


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

    lengths = np.setdiff1d(pc.binary_length(keys).take(candidates).unique(), [0])
    parts = []
    for source, rows in fields.iterate_sources():
        invalid_cells = {name: mask[rows] for name, mask in parsed.unparseable.items()}
        for texts, indices in (
            *_list_cell_texts(source, error_counts[rows], invalid_cells, lengths),
            *_list_joined_keys(source, error_counts[rows] > 1),
            *_list_suffixes(source, has_surplus[rows], keys),
        ):
            texts, indices = _select_possible_keys(texts, rows.start + indices, lengths)
            is_other = to_numpy(pc.not_equal(texts, keys.take(indices)))
            parts.append((texts.filter(is_other), indices[is_other]))
    if parts:
        texts, text_rows = zip(*parts, strict=True)
        related = find_variant_owners(keys.take(candidates), pa.concat_arrays(list(texts)), np.concatenate(text_rows))
        yield Defect("unread_identity", candidates[related >= 0], fields.key_column, related[related >= 0])


def _select_possible_keys(texts: Strings, rows: Ints, lengths: Ints) -> tuple[Strings, Ints]:
    """Return the normalized `texts` whose byte count is one of `lengths`, and their `rows`."""
    texts = normalize_keys(texts)
    is_possible = np.isin(to_numpy(pc.binary_length(texts)), lengths)
    return texts.filter(is_possible), rows[is_possible]


def _list_cell_texts(
    source: SourceTable, error_counts: Ints, invalid_cells: dict[str, Mask], lengths: Ints
) -> Iterator[tuple[Strings, Ints]]:
    """Yield the searched cells, their delimited fields and their words, each with its row in `source`."""
    searched = dict.fromkeys(_list_data_columns(source), error_counts > 1)
    for name, mask in (invalid_cells | dict.fromkeys(IDS, error_counts > 0)).items():
        for index in get_column_indices(source.layout, [name]):
            searched[index] = searched[index] | mask
    for index, mask in searched.items():
        column, rows = source.table.columns[index], np.flatnonzero(mask)
        if len(column.values) < len(rows):
            rows = rows[_match_possible_cells(column, lengths)[source.row_indices[rows]]]
        if len(rows):
            yield from _list_variants(column.take_rows(source.row_indices[rows]), rows)


def _match_possible_cells(column: StringColumn, lengths: Ints) -> Mask:
    """Return the rows that have a variant of one of `lengths`. Each distinct value is split once."""
    is_possible = np.zeros(len(column.values), bool)
    for texts, indices in _list_variants(column.values, np.arange(len(column.values))):
        is_possible[_select_possible_keys(texts, indices, lengths)[1]] = True
    return column.expand_values(is_possible)


def _list_variants(texts: Strings, rows: Ints) -> Iterator[tuple[Strings, Ints]]:
    """Yield `texts`, their delimited fields and the words of those, each with its element of `rows`."""
    yield texts, rows
    data = bytes(get_data_buffer(texts))
    if any(character in data for character in _DELIMITERS.encode()):
        is_compound = match_pattern(texts, _DELIMITER)
        parts, owners = split_texts(texts.filter(is_compound), _DELIMITER)
        yield parts, rows[is_compound][owners]
        yield from _list_words(parts, rows[is_compound][owners])
        texts, rows = texts.filter(~is_compound), rows[~is_compound]
    yield from _list_words(texts, rows)


def _list_words(texts: Strings, rows: Ints) -> Iterator[tuple[Strings, Ints]]:
    if not is_plain(texts):
        words, owners = flatten_lists(pc.ascii_split_whitespace(texts))
        yield words, rows[owners]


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
    parts, owners = split_texts(join_strings(*cells, separator="\t"), _DELIMITER)
    return parts, np.flatnonzero(is_selected)[owners]
