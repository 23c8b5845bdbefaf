"""The column forms of `model.keys`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..model.keys import DAMAGED_KEY, KEY_SEPARATOR, PLACEHOLDER_KEYS, normalize_key
from .arrays import Ints, Mask
from .strings import (
    Strings,
    find_first_equal,
    flatten_lists,
    get_data_buffer,
    match_pattern,
    replace_where,
    to_numpy,
    to_string_array,
)

_IRREGULAR_PART = r"""[^!-~가-힣]|['"]|\)$|^\d+[.,][\d.,]*$"""


def normalize_keys(keys: Strings) -> Strings:
    """Return `normalize_key` of each key. Python handles only the keys that need more than Arrow's ASCII kernels."""
    keys = pc.ascii_lower(keys)
    data = bytes(get_data_buffer(keys))
    if KEY_SEPARATOR.encode() not in data:
        return _normalize_parts(keys, _is_simple(data))
    lists = pc.split_pattern(keys, KEY_SEPARATOR)
    parts = _normalize_parts(lists.values, _is_simple(data))
    return pc.binary_join(pa.ListArray.from_arrays(lists.offsets, parts), KEY_SEPARATOR)


def split_keys(keys: Strings) -> tuple[Strings, Ints]:
    """Return the parts of all `keys`, and for each part the index of its key."""
    return flatten_lists(pc.split_pattern(keys, KEY_SEPARATOR))


def strip_leading_zeros(numbers: Strings) -> Strings:
    """Return "7" for "007", and "0" for "000"."""
    return pc.ascii_lpad(pc.ascii_ltrim(numbers, "0"), 1, "0")


def match_placeholder_keys(keys: Strings) -> Mask:
    """Return which `keys` stand for a missing key."""
    is_short = to_numpy(pc.binary_length(keys)) <= max(len(key.encode()) for key in PLACEHOLDER_KEYS)
    is_short[is_short] = to_numpy(pc.is_in(keys.filter(is_short), to_string_array(PLACEHOLDER_KEYS)))
    return is_short


def match_damaged_keys(keys: Strings) -> Mask:
    """Return `is_damaged_key` of each key."""
    is_damaged = match_placeholder_keys(keys)
    if not _is_simple(bytes(get_data_buffer(keys))):
        is_damaged |= match_pattern(keys, DAMAGED_KEY)
    return is_damaged


def find_first_equal_and_similar(keys: Strings) -> tuple[Ints, Ints]:
    """Return, for each key, the index of the first equal key and of the first key with the same normalized form.

    Equal keys are also similar, so one hash table over the normalized keys gives both for all but a few.
    """
    similar = find_first_equal(normalize_keys(keys))
    repeats = np.flatnonzero(similar != np.arange(len(keys), dtype=similar.dtype))
    variants = repeats[to_numpy(pc.not_equal(keys.take(repeats), keys.take(similar[repeats])))]
    if not len(variants):
        return similar, similar
    equal = similar.copy()
    equal[variants] = variants[find_first_equal(keys.take(variants))]
    return equal, similar


def _normalize_parts(parts: Strings, is_simple: bool) -> Strings:
    if not is_simple:
        parts = pc.replace_substring(parts, " ", "")
        is_irregular = match_pattern(parts, _IRREGULAR_PART)
        parts = replace_where(parts, is_irregular, lambda t: to_string_array(list(map(normalize_key, t.to_pylist()))))
    is_padded = to_numpy(pc.starts_with(parts, "0"))
    is_padded[is_padded] = to_numpy(pc.ascii_is_decimal(parts.filter(is_padded)))
    return replace_where(parts, is_padded, strip_leading_zeros)


def _is_simple(data: bytes) -> bool:
    """Return whether all bytes are ASCII from "-" up, except "." and "?". It costs a tenth of a pattern match."""
    return bool(np.frombuffer(data, np.int8).min(initial=127) >= ord("-") and b"." not in data and b"?" not in data)
