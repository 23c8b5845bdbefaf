"""Find the keys that may be another row's key: respelled, incomplete, damaged or listed with others."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from ...tables.arrays import Ints, find_first_indices, is_filled
from ...tables.headers import get_column_indices
from ...tables.keys import match_damaged_keys, normalize_keys
from ...tables.resemblance import find_variant_owners, group_by_trailing_parts, match_possible_keys, split_key_lists
from ...tables.strings import to_numpy
from ...tables.typed import Defect
from ..cells import ParsedCells
from ..fields import Fields


def find_similar_keys(fields: Fields, parsed: ParsedCells) -> Iterator[Defect]:
    """Cover each key that differs from another only in spelling, or in leading parts that one of them lacks."""
    groupings = [] if parsed.similar_keys is None else [parsed.similar_keys]
    if any(source.has_composite_key for source in fields.sources):
        groupings += group_by_trailing_parts(fields.texts[fields.key_column].take_rows())
    for groups in groupings:
        yield _flag_similar_keys(fields, parsed, groups)


def _flag_similar_keys(fields: Fields, parsed: ParsedCells, groups: Ints) -> Defect:
    """Cover the rows of each of `groups` that has several keys."""
    rows = np.flatnonzero(is_filled(parsed.cells.request_key))
    groups, keys = groups[rows], parsed.cells.request_key[rows]
    first = find_first_indices(groups)[groups]
    is_variant = keys != keys[first]
    variant_rows = np.full(groups.max(initial=-1) + 1, -1)
    variant_rows[groups[is_variant]] = rows[is_variant]
    related = np.where(is_variant, rows[first], variant_rows[groups])
    is_similar = (related >= 0) & ~fields.has_exact_keys()[rows]
    return Defect("similar_key", rows[is_similar], fields.key_column, related[is_similar])


def find_damaged_keys(fields: Fields) -> Iterator[Defect]:
    """Cover each damaged key, and each key that it could have been."""
    text = fields.texts[fields.key_column]
    is_damaged = text.expand_values(match_damaged_keys(text.values))
    for source, source_rows in fields.iterate_sources():
        for index in get_column_indices(source.layout, [source.key_column]) & source.table.unreliable_ids.keys():
            is_damaged[source_rows] |= source.table.unreliable_ids[index][source.row_indices]
    if not len(damaged := np.flatnonzero(is_damaged)):
        return
    yield Defect("damaged_key", damaged, fields.key_column)
    related = match_possible_keys(text.take_rows(), damaged)
    covered = np.flatnonzero((related >= 0) & ~is_damaged)
    yield Defect("damaged_key", covered, fields.key_column, related[covered])


def find_listed_keys(fields: Fields) -> Iterator[Defect]:
    """Cover each list of keys, such as "INV-3, INV-4", of which one has a row of its own, and cover that row."""
    keys = fields.texts[fields.key_column].take_rows()
    items, owners = split_key_lists(keys)
    if len(items):
        keys, is_checked = normalize_keys(keys), ~fields.has_exact_keys()
        matches = find_variant_owners(keys, items, owners)
        rows, list_rows = np.flatnonzero(matches >= 0), owners[to_numpy(pc.is_in(items, keys))]
        rows, related = np.append(rows, list_rows), np.append(matches[rows], list_rows)
        yield Defect("unread_identity", rows[is_checked[rows]], fields.key_column, related[is_checked[rows]])
