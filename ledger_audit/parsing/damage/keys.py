"""Find the keys that may be another row's key: respelled, incomplete, damaged or listed with others."""

from collections.abc import Iterator
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...model.keys import KEY_SEPARATOR, SCIENTIFIC_NOTATION
from ...tables.arrays import Ints, find_first_indices, find_latest_indices, is_filled
from ...tables.headers import get_column_indices
from ...tables.keys import match_damaged_keys, match_same_series, normalize_keys, split_keys
from ...tables.ledger import Defect
from ...tables.strings import Strings, find_first_equal, find_text_indices, get_data_buffer, match_pattern, to_numpy
from ..cells import ParsedCells
from ..fields import Fields

_LIST_SEPARATOR = r"\s*[,;\r\n]\s*"


def find_similar_keys(fields: Fields, parsed: ParsedCells) -> Iterator[Defect]:
    """Cover each key that differs from another only in spelling, or in leading parts that one of them lacks."""
    groupings = [] if parsed.similar_keys is None else [parsed.similar_keys]
    if any(source.has_composite_key for source in fields.sources):
        groupings += group_by_trailing_parts(fields.texts[fields.key_column].take_rows())
    for groups in groupings:
        yield _cover_groups(fields, parsed, groups)


def group_by_trailing_parts(keys: Strings) -> Iterator[Ints]:
    """Group each composite key whose first parts are empty, as under merged cells, with the keys that it could be.

    Yield, for each number of empty parts, the index of the first key in each key's group.
    """
    empty_counts = to_numpy(pc.utf8_length(keys)) - to_numpy(pc.utf8_length(pc.ascii_ltrim(keys, KEY_SEPARATOR)))
    for count in np.unique(empty_counts[empty_counts > 0]):
        groups = find_first_equal(
            pc.replace_substring_regex(normalize_keys(keys), rf"(?s)^(?:[^|]*\|){{{count}}}(.*)", r"|\1")
        )
        yield np.where(np.isin(groups, groups[empty_counts == count]), groups, np.arange(len(keys)))


def _cover_groups(fields: Fields, parsed: ParsedCells, groups: Ints) -> Defect:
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


def match_possible_keys(keys: Strings, damaged: Ints) -> Ints:
    """Return, for each key, one of the indices `damaged` whose key it could have been, or -1."""
    related = np.full(len(keys), -1)
    if match_pattern(keys.take(damaged), SCIENTIFIC_NOTATION).any():
        parts, owners = split_keys(keys)
        rounded = np.flatnonzero(np.isin(owners, damaged))
        matches = _match_rounded_numbers(parts, rounded[match_pattern(parts.take(rounded), f"^{SCIENTIFIC_NOTATION}$")])
        related[owners[matches >= 0]] = owners[matches[matches >= 0]]
    # Decoding changes only non-ASCII characters, and a number format adds only text and zeros around the digits.
    is_number = match_pattern(keys.take(damaged), r"^\d+$")
    for rows, pattern, replacement in (
        (damaged[~is_number], "[^ ->@-~]+", "?"),
        (damaged[is_number], r"^[^1-9]+|\D+", ""),
    ):
        if len(rows):
            skeletons = pc.replace_substring_regex(keys, pattern, replacement)
            matches = find_text_indices(skeletons, skeletons.take(rows))
            related = np.where(matches >= 0, rows[matches], related)
    return related


def _match_rounded_numbers(keys: Strings, rounded_rows: Ints) -> Ints:
    """Return, for each key, one of `rounded_rows` whose scientific notation it rounds or truncates to, or -1."""
    related = np.full(len(keys), -1)
    if len(rounded_rows):
        rounded = [Decimal(key.replace(",", ".")) for key in keys.take(rounded_rows).to_pylist()]
        values, units = np.array([(value, 10.0 ** int(value.as_tuple().exponent)) for value in rounded], float).T
        order = np.argsort(values - units / 2)
        lower, upper = (values - units / 2)[order], (values + units)[order]
        widest = find_latest_indices(upper == np.maximum.accumulate(upper))
        rows = np.flatnonzero(to_numpy(pc.ascii_is_decimal(keys)))
        numbers = to_numpy(keys.take(rows).cast(pa.float64()))
        candidates = widest[np.searchsorted(lower, numbers, side="right") - 1]
        is_covered = (lower[candidates] <= numbers) & (numbers <= upper[candidates])
        related[rows[is_covered]] = rounded_rows[order[candidates[is_covered]]]
    return related


def find_listed_keys(fields: Fields) -> Iterator[Defect]:
    """Cover each list of keys, such as "INV-3, INV-4", of which one has a row of its own, and cover that row."""
    keys = fields.texts[fields.key_column].take_rows()
    items, owners = split_key_lists(keys)
    if len(items):
        keys, is_checked = normalize_keys(keys), ~fields.has_exact_keys()
        matches = find_text_indices(keys, items)
        rows, list_rows = np.flatnonzero(matches >= 0), owners[to_numpy(pc.is_in(items, keys))]
        rows, related = np.append(rows, list_rows), np.append(owners[matches[rows]], list_rows)
        yield Defect("unread_identity", rows[is_checked[rows]], fields.key_column, related[is_checked[rows]])


def split_key_lists(keys: Strings) -> tuple[Strings, Ints]:
    """Return the normalized items of those `keys` that are lists, and for each item the index of its list."""
    data = bytes(get_data_buffer(keys))
    has_lists = any(separator in data for separator in b",;\r\n")
    indices = np.flatnonzero(match_pattern(keys, _LIST_SEPARATOR) if has_lists else [])
    lists = pc.split_pattern_regex(pc.utf8_lower(keys.take(indices)), _LIST_SEPARATOR)
    items, owners = pc.list_flatten(lists), to_numpy(pc.list_parent_indices(lists))
    # The items of a list have one form, unlike the fields of "Kim,7". Those of "41,207,733" are too short.
    first_items = items.take(find_first_indices(owners)[owners])
    is_alike = to_numpy(pc.equal(*map(pc.utf8_length, (items, first_items)))) | match_same_series(items, first_items)
    is_item = ~np.isin(owners, owners[~is_alike]) & ~match_pattern(items, r"^\d{0,3}$")
    return normalize_keys(items.filter(is_item)), indices[owners[is_item]]
