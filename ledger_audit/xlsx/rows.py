"""Columns as the `<row>` elements of a worksheet, in batches.

The fastest library that was measured makes a whole run about half as long again, and takes four times the memory.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..model.columns import get_column_letter
from ..tables.arrays import Floats, Ints
from ..tables.batches import encode_batches
from ..tables.strings import (
    StringColumn,
    Strings,
    get_data_buffer,
    is_empty,
    join_strings,
    match_pattern,
    replace_where,
    to_numpy,
    to_string_array,
)
from .markup import escape_codes, escape_text

_BATCH_BYTES = 8 << 20
_MARKUP_BYTES = 60  # per cell
_HAS_ESCAPES = "[\\x00-\\x08\\x0b-\\x1f\ufffe\uffff]|_x[0-9A-Fa-f]{4}"


class CellColumn(NamedTuple):
    text: StringColumn
    numbers: Floats | None  # one for each of `text.values`; replaces the text unless NaN
    style_id: int
    row_style_ids: dict[int, int]  # the exceptions, by row


def estimate_size(columns: Sequence[CellColumn]) -> int:
    """Return the approximate number of bytes that `encode_rows` yields for all rows."""
    lengths = (column.text.expand_values(to_numpy(pc.binary_length(column.text.values))) for column in columns)
    return sum(int(length.sum()) + _MARKUP_BYTES * len(length) for length in lengths)


def encode_rows(
    columns: Sequence[CellColumn], rows: range, first_number: int, heights: Mapping[int, float]
) -> Iterator[bytes]:
    """Yield `rows` of `columns` as the sheet's rows from `first_number`. `heights` are by row of `columns`."""
    batch_size = max(_BATCH_BYTES * columns[0].text.size // max(estimate_size(columns), 1), 1)
    cached = [_encode_cells(c.text.values, c.numbers) if len(c.text.values) <= batch_size else None for c in columns]
    overrides = [_sort_attributes(column.row_style_ids, '" s="{}"') for column in columns]
    row_overrides = _sort_attributes(heights, '" ht="{}" customHeight="1">')

    def encode_batch(start: int) -> bytes:
        batch = np.arange(start, min(start + batch_size, rows.stop))
        numbers = pa.array(batch - rows.start + first_number).cast(pa.string())
        parts = ['<row r="', numbers, _select_attributes(batch, *row_overrides, '">')]
        for index, (column, cells) in enumerate(zip(columns, cached, strict=True)):
            codes = batch if column.text.codes is None else column.text.codes[batch]
            if cells is None:
                values = None if column.numbers is None else column.numbers[codes]
                contents = _encode_cells(column.text.values.take(codes), values)
            else:
                contents = cells.take(codes)
            style = _select_attributes(batch, *overrides[index], f'" s="{column.style_id}"' if column.style_id else '"')
            parts += [f'<c r="{get_column_letter(index)}', numbers, style, contents]
        return cast("bytes", get_data_buffer(join_strings(*parts, "</row>")))

    return encode_batches(encode_batch, range(rows.start, rows.stop, batch_size))


def _sort_attributes(values: Mapping[int, float], template: str) -> tuple[Ints, Strings]:
    rows = sorted(values)
    return np.array(rows, int), to_string_array([template.format(values[row]) for row in rows])


def _select_attributes(batch: Ints, rows: Ints, attributes: Strings, default: str) -> Strings | str:
    start, stop = np.searchsorted(rows, [batch[0], batch[-1] + 1])
    if start == stop:
        return default
    indices = np.full(len(batch), -1)
    indices[rows[start:stop] - batch[0]] = np.arange(start, stop)
    return attributes.take(pa.array(indices, mask=indices < 0)).fill_null(default)


def _encode_cells(texts: Strings, numbers: Floats | None) -> Strings:
    """Return what follows the style attribute in the `<c>` element of each value."""
    if numbers is not None:
        cells = join_strings("><v>", pa.array(numbers, from_pandas=True).cast(pa.string()), "</v></c>")
        return replace_where(cells, np.isnan(numbers), lambda _: _encode_cells(texts.filter(np.isnan(numbers)), None))
    is_special = match_pattern(texts, rf"[&<>\n]|^\s|\s$|{_HAS_ESCAPES}")
    tags = pc.if_else(is_special, ' t="inlineStr"><is><t xml:space="preserve">', ' t="inlineStr"><is><t>')
    cells = join_strings(tags, replace_where(texts, is_special, _escape_texts), "</t></is></c>")
    return pc.if_else(is_null, "/>", cells) if (is_null := is_empty(texts)).any() else cells


def _escape_texts(texts: Strings) -> Strings:
    for character, entity in (("&", "&amp;"), ("<", "&lt;"), (">", "&gt;")):
        texts = pc.replace_substring(texts, character, entity)

    has_escapes = match_pattern(texts, _HAS_ESCAPES)
    return replace_where(texts, has_escapes, lambda found: to_string_array(list(map(escape_codes, found.to_pylist()))))


def encode_cell(reference: str, value: str | float, style_id: int, prefix: str = "") -> str:
    """Return one `<c>` element, which is empty if `value` is "" or not finite. `prefix` is its namespace prefix."""
    start = f'<{prefix}c r="{reference}"' + f' s="{style_id}"' * bool(style_id)
    if not isinstance(value, str) and np.isfinite(value):
        return f"{start}><{prefix}v>{repr(float(value)).removesuffix('.0')}</{prefix}v></{prefix}c>"
    if not isinstance(value, str) or not value:
        return f"{start}/>"
    text = f'<{prefix}t xml:space="preserve">{escape_text(value)}</{prefix}t>'
    return f'{start} t="inlineStr"><{prefix}is>{text}</{prefix}is></{prefix}c>'
