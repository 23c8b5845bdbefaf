"""Search texts for many keys at once, ignoring case and separators: as tokens, as substrings, or truncated."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import Ints, Mask
from .keys import strip_leading_zeros
from .strings import (
    Strings,
    contains_pattern,
    find_text_indices,
    get_data_buffer,
    is_empty,
    join_strings,
    match_pattern,
    normalize_case,
    replace_where,
    to_numpy,
    to_string_array,
)

type TokenLists = Any  # a pyarrow list array of strings

# 1 for a digit, 2 for a letter or a byte of a non-ASCII character, 0 for a separator.
_BYTE_CLASSES = np.array(
    [2 if byte > 127 or chr(byte).isalpha() else chr(byte).isdigit() for byte in range(256)], np.int8
)
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_BLOCK_BYTES = 1 << 18


def _remove_separators(texts: Strings) -> Strings:
    return pc.binary_join(split_tokens(texts), "")


def find_substrings(needles: Strings, cells: Strings) -> tuple[Ints, Ints]:
    """Return index pairs of a needle and a cell that contains it once the cell's separators are removed."""
    # This skips most columns: a needle with a letter cannot be in a column of numbers.
    has_letters = contains_pattern(get_data_buffer(cells), rb"[^ -$&-@]")
    possible = np.flatnonzero(~is_empty(needles) if has_letters else to_numpy(pc.ascii_is_decimal(needles)))
    if not (len(possible) and len(cells)):
        return np.zeros(0, int), np.zeros(0, int)
    data, cell_ends = _concatenate_texts(join_strings(_remove_separators(cells), " "))
    is_found, ends = _find_suffixes(data, needles.take(possible))
    indices_by_needle = defaultdict(list)
    for index, needle in zip(possible[is_found].tolist(), needles.take(possible[is_found]).to_pylist(), strict=True):
        indices_by_needle[needle.encode()].append(index)
    lengths = sorted(set(map(len, indices_by_needle)))
    pairs = [
        (index, end)
        for end in ends.tolist()
        for length in lengths
        for index in indices_by_needle.get(data[max(end + 8 - length, 0) : end + 8], ())
    ]
    needle_indices, offsets = np.array(pairs, int).reshape(-1, 2).T
    return needle_indices, np.searchsorted(cell_ends, offsets)


def _concatenate_texts(texts: Strings) -> tuple[bytes, Ints]:
    """Return 8 null bytes followed by all `texts`, and the end of each text without that padding."""
    ends = np.cumsum(to_numpy(pc.binary_length(texts)))
    return bytes(8) + bytes(get_data_buffer(texts))[: ends[-1]], ends


def _find_suffixes(data: bytes, needles: Strings) -> tuple[Mask, Ints]:
    """Return which `needles` have their last 8 bytes in `data`, and the offsets at which those end."""
    needle_data, needle_ends = _concatenate_texts(needles)
    windows, needle_windows = (np.ndarray(len(one) - 7, "<u8", one, strides=(1,)) for one in (data, needle_data))
    widths = np.minimum(np.diff(needle_ends, prepend=0), 8)
    is_found, ends = np.zeros(len(needles), bool), []
    for width in np.unique(widths).tolist():
        shift, table = 64 - 8 * width, np.zeros(1 << 22, bool)
        suffixes = needle_windows[needle_ends[widths == width]] >> shift
        table[suffixes * _HASH_FACTOR >> 42] = True
        blocks = [
            start + np.flatnonzero(table[(windows[start : start + _BLOCK_BYTES] >> shift) * _HASH_FACTOR >> 42])
            for start in range(0, len(windows), _BLOCK_BYTES)
        ]
        candidates = np.concatenate(blocks)
        values = windows[candidates] >> shift
        is_found[widths == width] = is_present = to_numpy(pc.is_in(suffixes, pa.array(values)))
        ends.append(candidates[to_numpy(pc.is_in(values, pa.array(suffixes[is_present])))])
    return is_found, np.unique(np.concatenate(ends))


def find_truncations(needles: Strings, texts: Strings, min_length: int) -> tuple[Ints, Ints]:
    """Return index pairs of a needle and a text that, or whose last word, is the needle's start or end."""
    owners = np.tile(np.arange(len(texts)), 2)
    is_text = to_numpy(pc.match_substring(texts, " "))
    last_words = replace_where(texts, is_text, lambda each: pc.replace_substring_regex(each, r"(?s)^.* ", ""))
    parts = pa.concat_arrays([texts, last_words])
    is_part = to_numpy(pc.utf8_length(parts)) >= min_length
    is_part[len(texts) :] &= is_text
    owners, parts = owners[is_part], _remove_separators(parts.filter(is_part))
    is_part = match_pattern(parts, r"\d")
    owners, parts, found = owners[is_part], parts.filter(is_part), np.full(len(needles), -1)
    lengths, max_length = to_numpy(pc.utf8_length(parts)), pc.max(pc.utf8_length(needles)).as_py() or 0
    for length in np.unique(lengths[lengths < max_length]).tolist():
        is_length = lengths == length
        for cut in (pc.utf8_slice_codeunits(needles, 0, length), pc.utf8_slice_codeunits(needles, -length)):
            indices = find_text_indices(cut, parts.filter(is_length))
            found[indices >= 0] = owners[is_length][indices[indices >= 0]]
    return np.flatnonzero(found >= 0), found[found >= 0]


def split_tokens(texts: Strings) -> TokenLists:
    """Return each text's runs of letters and of digits. With a regular expression, this adds a third to a large run."""
    is_encoded = to_numpy(pc.match_substring(texts, "%"))
    texts = normalize_case(replace_where(texts, is_encoded, lambda t: to_string_array([*map(unquote, t.to_pylist())])))
    is_unicode = ~to_numpy(pc.string_is_ascii(texts))
    texts = replace_where(texts, is_unicode, lambda t: pc.replace_substring_regex(t, r"[^\pL\d]", " "))
    texts = join_strings(texts, " ")
    ends = np.cumsum(to_numpy(pc.binary_length(texts)))
    data = np.frombuffer(get_data_buffer(texts), np.uint8)[: ends.max(initial=0)]
    classes = _BYTE_CLASSES[data]
    is_kept = classes > 0
    is_start = is_kept & (classes != np.roll(classes, 1))
    offsets = np.flatnonzero(np.append(is_start[is_kept], [True])).astype(np.int32)
    tokens = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data[is_kept]))
    return pa.ListArray.from_arrays(
        np.searchsorted(np.flatnonzero(is_start), np.append([0], ends)).astype(np.int32), tokens
    )


def find_containing(parts: TokenLists, wholes: TokenLists) -> Ints:
    """Return for each of `parts` one of `wholes` that has its tokens consecutively, or -1."""
    indices = np.full(len(parts), -1)
    for part_index, whole_index in list_containments(parts, wholes, is_exhaustive=False):
        indices[part_index] = whole_index
    return indices


def list_containments(parts: TokenLists, wholes: TokenLists, is_exhaustive: bool) -> Iterator[tuple[int, int]]:
    """Yield index pairs where a part is consecutive tokens of a whole; one per part unless `is_exhaustive`."""
    parts, wholes = (
        pa.ListArray.from_arrays(lists.offsets, strip_leading_zeros(lists.values)) for lists in (parts, wholes)
    )
    # This discards nearly every part: one with a token that no whole has cannot be contained.
    is_possible = np.ones(len(parts), bool)
    is_possible[to_numpy(pc.list_parent_indices(parts))[~to_numpy(pc.is_in(parts.values, wholes.values))]] = False
    parts = parts.filter(is_possible)
    is_shared = pc.is_in(wholes.values, parts.values)
    wholes_by_token = defaultdict(list)
    whole_indices = pc.list_parent_indices(wholes).filter(is_shared).to_pylist()
    for token, index in zip(wholes.values.filter(is_shared).to_pylist(), whole_indices, strict=True):
        wholes_by_token[token].append(index)
    for part_index, part in zip(np.flatnonzero(is_possible).tolist(), parts.to_pylist(), strict=True):
        for whole_index in min((wholes_by_token[token] for token in part), key=len, default=()):
            if f" {' '.join(part)} " in f" {' '.join(wholes[whole_index].as_py())} ":
                yield part_index, whole_index
                if not is_exhaustive:
                    break
