"""JSON from columns. `DataFrame.to_json` took most of a million-row run, so this joins Arrow strings."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from json.encoder import encode_basestring, encode_basestring_ascii
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..tables.arrays import Ints
from ..tables.batches import encode_batches
from ..tables.strings import Strings, get_data_buffer, join_strings, match_pattern, replace_where, to_string_array
from .tables import Categories, Table

_BATCH_SIZE = 50_000


def encode_json(value: Any, is_ascii: bool) -> bytes:
    """Return `value` as compact JSON."""
    return json.dumps(value, ensure_ascii=is_ascii, separators=(",", ":")).encode(errors="replace")


def encode_records(indices: Ints, build_table: Callable[[Ints], Table], is_ascii: bool) -> Iterator[bytes]:
    """Yield the comma-separated JSON objects of `build_table(indices)`, in batches."""

    def encode_batch(start: int) -> bytes:
        parts: list[Strings | str] = []
        for name, column in build_table(indices[start : start + _BATCH_SIZE]).items():
            parts += _encode_field(f',"{name}":' if parts else f',{{"{name}":', column, is_ascii)
        return cast("bytes", get_data_buffer(join_strings(*parts, "}"))[int(start == 0) :])

    return encode_batches(encode_batch, range(0, len(indices), _BATCH_SIZE))


def _encode_field(prefix: str, column: Any, is_ascii: bool) -> list[Strings | str]:
    if isinstance(column, Categories):
        fields = [prefix.encode() + encode_json(value, is_ascii) for value in column.values]
        return [pa.array(fields, pa.string()).take(column.codes)]
    values = pa.array(column, from_pandas=True)
    if not pa.types.is_string(values.type):
        if pa.types.is_floating(values.type):  # waits and counts have few distinct values
            values = pc.dictionary_encode(values, null_encoding="encode")
            return [join_strings(prefix, values.dictionary.cast(pa.string()).fill_null("null")).take(values.indices)]
        return [prefix, values.cast(pa.string()).fill_null("null")]
    data = np.frombuffer(get_data_buffer(values), np.int8 if is_ascii else np.uint8)  # as int8, non-ASCII is negative
    if ((data < ord(" ")) | (data == ord('"')) | (data == ord("\\"))).any():
        needs_escapes = match_pattern(values.fill_null(""), r'["\\]|[^ -~]' if is_ascii else r'["\\\x00-\x1f]')
        values = replace_where(values, needs_escapes, partial(_escape_texts, is_ascii))
    if values.null_count:
        return [prefix, join_strings('"', values, '"').fill_null("null")]
    return [prefix + '"', values, '"']


def _escape_texts(is_ascii: bool, texts: Strings) -> Strings:
    distinct, escape = pc.dictionary_encode(texts), encode_basestring_ascii if is_ascii else encode_basestring
    return to_string_array([escape(text)[1:-1] for text in distinct.dictionary.to_pylist()]).take(distinct.indices)
