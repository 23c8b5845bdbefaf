"""Arrow string arrays, and `StringColumn`: a column that is processed once per distinct value."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import Array, Ints, Mask, find_first_indices, is_increasing

type Strings = Any  # a pyarrow string array without nulls

_SPACES = "\0 \t\r\n\v\f\x85\xa0\u2002\u2003\u2007\u2009\u200b\u200e\u200f\u202f\u2060\u3000\ufeff"
_SAMPLE_SIZE = 4096


def to_string_array(texts: Sequence[str | None]) -> Strings:
    return pa.array(texts, pa.string()).fill_null("")


def to_numpy(array: Any) -> Array:
    return np.asarray(array.to_numpy(zero_copy_only=False))


def match_pattern(texts: Strings, pattern: str | bytes) -> Mask:
    return to_numpy(pc.match_substring_regex(texts, pattern))


def contains_pattern(data: Any, pattern: str | bytes) -> bool:
    """Return whether `pattern` occurs in the buffer `data`. Several times faster than `re`, or than matching each cell.

    A `str` pattern requires UTF-8 `data`.
    """
    data_type = pa.large_string() if isinstance(pattern, str) else pa.large_binary()
    buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int64)), pa.py_buffer(data)]
    return bool(match_pattern(pa.Array.from_buffers(data_type, 1, buffers), pattern)[0])


def get_data_buffer(texts: Strings) -> Any:
    """Return the concatenated UTF-8 bytes of `texts`."""
    return texts.buffers()[2] or b""


def is_plain(texts: Strings) -> bool:
    """Return whether `texts` contains only printable ASCII without spaces, as most IDs do."""
    return bool(np.frombuffer(get_data_buffer(texts), np.int8).min(initial=127) > ord(" "))


def is_empty(texts: Strings) -> Mask:
    return to_numpy(pc.binary_length(texts)) == 0


def join_strings(*parts: Strings | str, separator: str = "") -> Strings:
    return pc.binary_join_element_wise(*parts, separator)


def replace_where(texts: Strings, where: Mask, transform: Callable[[Strings], Strings]) -> Strings:
    return pc.replace_with_mask(texts, where, transform(texts.filter(where))) if where.any() else texts


def split_texts(texts: Strings, pattern: str) -> tuple[Strings, Ints]:
    """Split `texts` at the regular expression `pattern`. Return all parts, and for each part the index of its text."""
    return flatten_lists(pc.split_pattern_regex(texts, pattern))


def flatten_lists(lists: Any) -> tuple[Strings, Ints]:
    """Return the items of the Arrow list array `lists`, and for each item the index of its list."""
    return lists.flatten(), to_numpy(pc.list_parent_indices(lists))


def normalize_case(texts: Strings) -> Strings:
    """Return `texts` in NFKC and lower case."""
    return pc.utf8_lower(_normalize_unicode(texts, "NFKC"))


def _normalize_unicode(texts: Strings, form: str) -> Strings:
    """Normalize `texts` to `form`, skipping ASCII and Hangul syllables, which NFC and NFKC do not transform."""
    data, other_characters = get_data_buffer(texts), "[^ -~가-힣]"
    if np.frombuffer(data, np.uint8).max(initial=0) < 128 or not contains_pattern(data, other_characters):
        return texts
    return replace_where(
        texts, match_pattern(texts, other_characters), lambda matches: pc.utf8_normalize(matches, form)
    )


def find_text_indices(texts: Strings, values: Strings) -> Ints:
    """Return, for each text, the index of the first of `values` equal to it, or -1. The result is read-only."""
    return to_numpy(pc.index_in(texts, values).fill_null(-1))


def find_first_equal(texts: Strings) -> Ints:
    """Return, for each text, the index of the first text equal to it."""
    if _is_provably_unique(texts):
        return np.arange(len(texts), dtype=np.int32)
    codes = to_numpy(pc.dictionary_encode(texts).indices)
    first_indices = find_first_indices(codes)
    return codes if len(first_indices) == len(codes) else first_indices.astype(np.int32)[codes]


def _is_provably_unique(texts: Strings) -> bool:
    """Return True only if all `texts` differ. For IDs this replaces hashing, a tenth of a million-row `check`."""
    if texts.type != pa.string() or len(texts[:_SAMPLE_SIZE].unique()) < _SAMPLE_SIZE:
        return False
    if pc.all(pc.less(texts[:-1], texts[1:])).as_py():
        return True
    # Equal texts have equal fingerprints, which mix their first, middle and last 8 bytes.
    offsets = np.frombuffer(texts.buffers()[1], np.int32)[texts.offset : texts.offset + len(texts) + 1]
    if (slack := np.diff(offsets) - 8).min() < 0:
        return False
    data = get_data_buffer(texts)
    windows, fingerprints = np.ndarray(len(data) - 7, np.uint64, data, strides=(1,)), np.zeros(len(texts), np.uint64)
    for shift in (0, slack // 2, slack):
        fingerprints = (fingerprints ^ (fingerprints >> 29) ^ windows[offsets[:-1] + shift]) * 0x9E3779B97F4A7C15
    fingerprints.sort()
    return is_increasing(fingerprints)


def has_repeats(sample: Sequence[Any]) -> bool:
    return len(set(sample)) <= len(sample) // 4 + 1


class StringColumn(NamedTuple):
    """An optionally dictionary-encoded column: results are computed on `values` and expanded to rows by `codes`."""

    values: Strings
    codes: Ints | None  # None: row i is values[i]

    @classmethod
    def from_array(cls, texts: Any) -> Self:
        if pa.types.is_dictionary(texts.type) or has_repeats(texts[:_SAMPLE_SIZE].to_pylist()):
            return cls.encode_array(texts)
        return cls(_combine_chunks(texts).fill_null(""), None)

    @classmethod
    def encode_array(cls, texts: Any) -> Self:
        encoded = _combine_chunks(texts if pa.types.is_dictionary(texts.type) else pc.dictionary_encode(texts))
        values, codes = encoded.dictionary, encoded.indices
        if codes.null_count:
            values, codes = pa.concat_arrays([values, to_string_array([""])]), codes.fill_null(len(values))
        return cls(values, to_numpy(codes))

    @property
    def size(self) -> int:
        return len(self.values if self.codes is None else self.codes)

    def expand_values(self, per_value: Array) -> Array:
        if per_value.dtype == bool and not per_value.any():
            return np.zeros(self.size, bool)
        return per_value if self.codes is None else per_value.take(self.codes)

    def take_rows(self, rows: Ints | None = None) -> Strings:
        indices = self.codes if rows is None else rows if self.codes is None else self.codes[rows]
        return self.values if indices is None else self.values.take(indices)

    def select_rows(self, rows: Ints) -> StringColumn:
        """Return the column restricted to `rows`, which are strictly increasing."""
        if len(rows) == self.size:
            return self
        if self.codes is None:
            return StringColumn(self.values.take(rows), None)
        return StringColumn(self.values, self.codes[rows])

    def slice_rows(self, rows: slice) -> StringColumn:
        """Return the column restricted to consecutive `rows`, without the values that they do not use."""
        if self.codes is None:
            # The copy keeps `get_data_buffer` from covering the other rows.
            return self if rows == slice(0, self.size) else StringColumn(pa.concat_arrays([self.values[rows]]), None)
        codes = self.codes[rows]
        first = codes.min(initial=len(self.values))
        is_used = np.bincount(codes - first) > 0
        values = self.values.take(first + np.flatnonzero(is_used))
        return StringColumn(values, (np.cumsum(is_used, dtype=np.int32) - 1)[codes - first])

    def map_values(self, transform: Callable[[Strings], Strings]) -> StringColumn:
        return StringColumn(transform(self.values), self.codes)

    def trim_values(self) -> StringColumn:
        if is_plain(self.values):
            return self
        values = _normalize_unicode(pc.utf8_trim(self.values, _SPACES), "NFC")
        return self if values.equals(self.values) else StringColumn(values, self.codes)  # shares memory if equal

    def is_filled(self) -> Mask:
        return self.expand_values(~is_empty(pc.utf8_trim(self.values, _SPACES)))


def create_null_column(size: int) -> StringColumn:
    return StringColumn(to_string_array([""]), np.broadcast_to(np.int32(0), size))


def concatenate_columns(columns: Sequence[StringColumn]) -> StringColumn:
    """Append the rows of `columns`."""
    values = pa.concat_arrays([column.values for column in columns])
    if all(column.codes is None for column in columns):
        return StringColumn(values, None)
    starts = np.cumsum([0, *(len(column.values) for column in columns[:-1])], dtype=np.int32)
    codes = (column.expand_values(np.arange(len(column.values), dtype=np.int32)) for column in columns)
    return StringColumn(values, np.concatenate([part + start for part, start in zip(codes, starts, strict=True)]))


def _combine_chunks(texts: Any) -> Any:
    return texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
