"""Comma-, semicolon-, tab- or pipe-separated text."""

import csv
import io
import re
from itertools import count, islice, zip_longest
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..errors import LedgerError
from ..model.columns import SURPLUS
from ..tables import strings
from ..tables.headers import HeaderScore, detect_language
from ..tables.matcher import HeaderMatcher
from ..tables.raw_table import (
    FORMULA_PREFIX,
    HEADER_SEARCH_ROWS,
    MAX_COLUMNS,
    RawTable,
    check_size,
    remove_formula_quotes,
)
from ..tables.strings import StringColumn, Strings

MAX_ROW_BYTES = 4_000_000
_SAMPLE_BYTES = 1_000_000
_LINE_END = re.compile(r"\r\n?|\n")

type Rows = list[list[str]]


def read_delimited(data: bytes, matcher: HeaderMatcher) -> RawTable:
    """Read UTF-8 `data` with the delimiter that gives the best header."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))
    delimiters = ",;\t|"
    # Excel obeys this line and does not display it, so it has no row number.
    if directive := re.match(rb'"?sep=([\t!#-~])"?[,;\t]*(?:\r\n?|\n|$)', data, re.IGNORECASE):
        delimiters, data = directive[1].decode(), data[directive.end() :]
    if is_unterminated := not data.endswith((b"\n", b"\r")):
        data += b"\n"

    delimiter, sample, score, header_index = _detect_delimiter(data, delimiters, matcher)
    header_rows, body_sample = sample[: header_index + 1], sample[header_index + 1 :]
    width = len(header_rows[-1])
    # The cells under a rejected header serve only as examples, when the user maps the columns.
    if not score.is_ledger and (len(data) > _SAMPLE_BYTES or not 0 < width <= MAX_COLUMNS):
        *above, headers = _unescape_rows(header_rows)
        return RawTable(headers, [], above, kind="csv")

    try:
        arrays = _parse_rows(data, delimiter, width, body_sample)[len(header_rows) :].columns
    except pa.ArrowInvalid:
        _check_quotes(data, delimiter, _unescape_rows(header_rows)[-1], matcher)
        raise LedgerError("row_too_long") from None
    # After the parse: Arrow's first conversion of a list waits for the import of pandas, which the parse overlaps.
    *above, headers = _unescape_rows(header_rows)
    columns = list(map(StringColumn.from_array, arrays))
    buffers = (strings.get_data_buffer(column.values) for column in columns)
    has_quotes = b'"' in data
    if score.is_ledger and has_quotes and any(strings.contains_pattern(buffer, r"[\r\n]") for buffer in buffers):
        _check_quotes(data, delimiter, headers, matcher)
    table = RawTable(headers, columns[:width], above, kind="csv")
    if has_quotes or b"'" in data:
        table.columns = [column.map_values(_unescape) for column in table.columns]
    table.delimiter = delimiter
    named_count = max((index + 1 for index, header in enumerate(headers) if header.strip()), default=0)
    if is_unterminated and table.height:
        last_row = [array[-1].as_py() for array in arrays if array[-1].is_valid]
        if len(last_row) < named_count and "".join(last_row).strip() not in ("", "```", "~~~"):
            table.truncated_field_count = len(last_row)
    if len(columns) > len(headers):
        # Trailing commas on the header do not make room for the shifted cells of a longer row.
        joined = strings.join_strings(*(column.take_rows() for column in columns[named_count:]), separator=delimiter)
        surplus = pc.if_else(arrays[len(headers)].is_null(), "", pc.utf8_rtrim(joined, delimiter + " "))
        if (surplus := StringColumn.from_array(surplus)).is_filled().any():
            table.headers.append(SURPLUS.get_header(detect_language(headers) or "en"))
            table.columns.append(surplus)
    return table


def _detect_delimiter(data: bytes, delimiters: str, matcher: HeaderMatcher) -> tuple[str, Rows, HeaderScore, int]:
    """Return the best delimiter, the first rows as it splits them, and the score and index of their header."""
    results = []
    for delimiter in delimiters:
        lines = io.TextIOWrapper(io.BytesIO(data[:_SAMPLE_BYTES]), "utf-8", "ignore", newline="")
        rows = list(islice(csv.reader(lines, delimiter=delimiter), HEADER_SEARCH_ROWS))
        score, header_index = matcher.find_header(rows)
        results.append((delimiter, rows, score, header_index))
        if score.is_ledger and score.known >= 4:
            break
    return max(results, key=lambda result: result[2])


def _parse_rows(data: bytes, delimiter: str, width: int, sample: Rows) -> Any:
    """Return every row as an Arrow table, padded with nulls to the widest row."""
    dictionary = pa.dictionary(pa.int32(), pa.string())
    types = {str(i): dictionary for i, cells in enumerate(zip_longest(*sample)) if strings.has_repeats(cells)}
    row_count = data.count(b"\n") or data.count(b"\r")
    while True:
        check_size(row_count, width)
        widths: set[int] = set()
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=list(map(str, range(width))), block_size=MAX_ROW_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=b'"' in data,  # slow when enabled
                ignore_empty_lines=False,
                pad_short_rows=True,
                invalid_row_handler=lambda row, widths=widths: widths.add(row.actual_columns) or "skip",
            ),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=types, default_column_type=pa.string()),
        )
        if not widths:
            return table
        width, row_count = max(widths), table.num_rows


def _check_quotes(data: bytes, delimiter: str, headers: list[str], matcher: HeaderMatcher) -> None:
    """Arrow reads the rows after an unclosed quote as one cell. The standard library's strict reader detects that."""
    reader = csv.reader(io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""), delimiter=delimiter, strict=True)
    is_row = matcher.create_row_predicate(headers)
    for row in count(1):
        start = reader.line_num
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if reader.line_num > start + 1 or "end of data" in str(error):
                raise LedgerError("unclosed_quote", row=row) from None
            continue
        if reader.line_num > start + 1:
            # Two stray quotes close each other, and the rows between them become lines of one cell. Unlike free text,
            # those lines account for about a row's worth of delimiters.
            extra_count = abs(len(cells) - len(headers)) + sum(c.count(delimiter) for c in cells if _LINE_END.search(c))
            lines = _LINE_END.split(delimiter.join(cells))[1:]
            if 2 * extra_count >= len(headers) and any(is_row(line.split(delimiter)) for line in lines):
                raise LedgerError("unclosed_quote", row=row)


def _unescape_rows(rows: Rows) -> Rows:
    return [_unescape(strings.to_string_array(row)).to_pylist() for row in rows]


def _unescape(texts: Strings) -> Strings:
    """Remove ="…" quoting, and the apostrophe that the CSV writer puts before a formula character."""
    texts = remove_formula_quotes(texts)
    is_escaped = strings.to_numpy(pc.starts_with(texts, "'"))
    return strings.replace_where(
        texts, is_escaped, lambda escaped: pc.replace_substring_regex(escaped, f"^'({FORMULA_PREFIX})", r"\1")
    )
