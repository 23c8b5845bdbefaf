"""The ways in which two different texts may be one key. Callers choose the ways that apply to their input.

Within a ledger, KEY and KEY-2 are two requests. In a target's export, KEY-2 may be a resend of KEY.
"""

from collections.abc import Iterator
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..model.keys import (
    KEY_SEPARATOR,
    LIST_SEPARATOR,
    SCIENTIFIC_NOTATION,
    SERIAL_CHARACTERS,
    SHORT_NUMBER,
    UNDECODABLE,
)
from .arrays import Ints, Mask, find_first_indices, find_latest_indices
from .keys import normalize_keys, split_keys
from .strings import Strings, find_first_equal, find_text_indices, get_data_buffer, match_pattern, split_texts, to_numpy

# A gateway that rejects a repeated order number is sent KEY-2 or retry_KEY.
_AFFIXES = (r"[-_:#/.][^-_:#/.]+$", r"^[^-_:#/.]+[-_:#/.]")
PART_DELIMITERS = r"[,;|\s]+"


def find_variant_owners(keys: Strings, variants: Strings, owners: Ints) -> Ints:
    """Return, for each of `keys`, the element of `owners` beside the first equal one of `variants`, or -1."""
    return np.asarray(np.append(owners, -1)[find_text_indices(keys, variants)])


def match_same_series(first: Strings, second: Strings) -> Mask:
    """Return which pairs of IDs differ only in a number or a date at their ends, as 17 and 4120 or J-1 and J-2 do."""
    return to_numpy(pc.equal(*(pc.ascii_trim(ids, SERIAL_CHARACTERS) for ids in (first, second))))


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
        (damaged[~is_number], UNDECODABLE, "?"),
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


def split_key_lists(keys: Strings) -> tuple[Strings, Ints]:
    """Return the normalized items of those `keys` that are lists, and for each item the index of its list."""
    data = bytes(get_data_buffer(keys))
    has_lists = any(separator in data for separator in b",;\r\n")
    indices = np.flatnonzero(match_pattern(keys, LIST_SEPARATOR) if has_lists else [])
    items, owners = split_texts(pc.utf8_lower(keys.take(indices)), LIST_SEPARATOR)
    # The items of a list have one form, unlike the fields of "Kim,7". Those of "41,207,733" are too short.
    first_items = items.take(find_first_indices(owners)[owners])
    is_alike = to_numpy(pc.equal(*map(pc.utf8_length, (items, first_items)))) | match_same_series(items, first_items)
    is_item = ~np.isin(owners, owners[~is_alike]) & ~match_pattern(items, SHORT_NUMBER)
    return normalize_keys(items.filter(is_item)), indices[owners[is_item]]


def join_similar_keys(keys: Strings, ledger_keys: Strings, max_length: int) -> Iterator[tuple[Ints, Ints]]:
    """Yield index pairs of keys that are equal but for spelling, an affix, a list, or truncation to `max_length`."""
    if not (len(keys) and len(ledger_keys)):
        return
    indices, lists = np.arange(len(keys)), np.flatnonzero(match_pattern(keys, PART_DELIMITERS))
    parts, list_indices = split_texts(keys.take(lists), PART_DELIMITERS)
    variants = pa.concat_arrays(
        [keys, *(pc.replace_substring_regex(keys, affix, "", max_replacements=1) for affix in _AFFIXES), parts]
    )
    variant_indices = np.concatenate([np.tile(indices, 1 + len(_AFFIXES)), lists[list_indices]])
    forms = [(variant_indices, normalize_keys(variants), normalize_keys(ledger_keys))]
    if pc.max(pc.utf8_length(ledger_keys)).as_py() > max_length > 0:
        forms.append((indices, keys, pc.utf8_slice_codeunits(ledger_keys, 0, max_length)))
    for left_indices, left, right in forms:
        right_indices = np.flatnonzero(to_numpy(pc.is_in(right, left)))
        if len(right_indices):
            right_table = pa.table({"key": right.take(right_indices), "right": right_indices})
            pairs = pa.table({"key": left, "left": left_indices}).join(right_table, "key", join_type="inner")
            pairs = pairs.sort_by("left")
            yield to_numpy(pairs["left"]), to_numpy(pairs["right"])
