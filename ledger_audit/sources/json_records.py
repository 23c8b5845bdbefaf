"""JSON, JSON Lines and lists of dicts: records with named fields."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, chain, repeat
from typing import Any

import pyarrow as pa
import pyarrow.json
from pydantic_core import from_json

from ..errors import LedgerError
from ..model.aliases import normalize_token
from ..model.columns import BROKEN, NAMES
from ..tables.headers import find_export_preset
from ..tables.matcher import HeaderMatcher
from ..tables.raw_table import RawTable, check_size, format_array, format_cell, format_column
from ..tables.receipts import PagedTable
from ..tables.strings import StringColumn, Strings, to_string_array

type Record = dict[str, Any]

_MAX_DEPTH = 20
# Past these, an object is a map with ever-changing keys. It stays one column, apart from the keys that are referenced.
_MAX_OBJECT_KEYS = 50
_MAX_NESTED_KEYS = 300
_BLOCK_BYTES = 8_000_000
_NEXT_PAGE_KEY = re.compile(
    r"(@?odata\.)?(has(more|next)(pages?|data|items|results)?|more(data)?|(is)?truncated|continuationtoken"
    "|next(page|cursor|link|url|key|offset|marker|records)?(token|uri|url)?|lastevaluatedkey)(yn)?"
)
_TOTAL_KEY = re.compile("total(count|cnt|elements|items|results|records|rows|entries|size)?|recordstotal|(전체|총)건수")
_PAGE_COUNT_KEY = re.compile("totalpages?|pagecount|lastpage")
_ARROW_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


def read_json(data: bytes, matcher: HeaderMatcher) -> RawTable:
    """Read a JSON document or JSON Lines."""
    try:
        table = _read_document(from_json(data), matcher)
    except ValueError as error:
        table = _read_lines(data, matcher)
        # A truncated document is not JSON Lines, even if some of its lines parse.
        if table.headers == [BROKEN.name] or re.match(rb"\s*(\[\s*\{|\{\s*\n)", data):
            raise LedgerError("bad_json", cause=error) from None
    table.kind = "json"
    return table


def read_records(records: Iterable[Any], matcher: HeaderMatcher) -> RawTable:
    """Return a table with one row per record. Nested fields have dotted names."""
    builder = _TableBuilder(matcher)
    builder.add_records(map(_to_record, records))
    return builder.build_table()


def _read_document(document: Any, matcher: HeaderMatcher) -> RawTable:
    if isinstance(document, list):
        return read_records(document, matcher)
    if records := _list_keyed_records(document):
        return read_records(records, matcher)
    arrays = dict(_find_arrays(document))
    tables = {key: read_records(array, matcher) for key, array in arrays.items() if dict in map(type, array)}
    # Reading only one array would discard the evidence in the others.
    ledger_paths = [key for key, table in tables.items() if matcher.score_header(table.headers).has_id]
    score = matcher.score_header([key for key in document if key not in arrays])
    if ledger_paths and score.is_ledger and score.has_id:
        ledger_paths.append("{…}")
    if len(ledger_paths) > 1:
        raise LedgerError("several_arrays", names=", ".join(ledger_paths))
    best = max(
        [read_records([_drop_keyed_records(document)], matcher), *tables.values()],
        key=lambda table: (matcher.score_header(table.headers)[:2], bool(find_export_preset(table.headers))),
    )
    is_empty = list(arrays.values()) == [[]] and not matcher.score_header(best.headers).known
    table = read_records([], matcher) if is_empty else best
    other_arrays = [array for key, array in arrays.items() if tables.get(key) is not table]
    return _add_paging(table, document, other_arrays) if table.columns else table


def _add_paging(table: RawTable, document: Record, other_arrays: list[list[Any]]) -> RawTable:
    """Return `table` with what the fields around its records say about further pages."""
    fields = list(_list_scalars(document))
    numbers = [(key, int(value)) for key, value in fields if re.fullmatch("[0-9]{1,15}", str(value))]
    table.has_next_page = (
        any(value and value not in ("N", "n", "false") and _NEXT_PAGE_KEY.fullmatch(key) for key, value in fields)
        or any(type(link) is dict and link.get("rel") == "next" for link in chain.from_iterable(other_arrays))
        or any(key in ("last", "islast", "done") and value is False for key, value in fields)
        or any(number > 1 and _PAGE_COUNT_KEY.fullmatch(key) for key, number in numbers)
        # `count` may be the length of the page, so it shows only that records are missing.
        or any(number > table.height and key == "count" for key, number in numbers)
    )
    total = max((number for key, number in numbers if _TOTAL_KEY.fullmatch(key)), default=None)
    return PagedTable(**vars(table), stated_total=total, other_arrays=other_arrays)


def _list_scalars(document: Record) -> Iterator[tuple[str, Any]]:
    for key, value in _drop_keyed_records(document).items():
        yield normalize_token(key), value if not isinstance(value, list | dict) else bool(value)
        if isinstance(value, dict):
            yield from _list_scalars(value)


def _list_keyed_records(value: Any) -> list[Record]:
    """Return the values of an object that maps IDs to records; for any other `value`, none."""
    if type(value) is dict and all(type(record) is dict and re.search(r"\d", key) for key, record in value.items()):
        return [record | {"object_key": key} for key, record in value.items()]
    return []


def _drop_keyed_records(document: Record) -> Record:
    return {
        key: _drop_keyed_records(value) if type(value) is dict else value
        for key, value in document.items()
        if not _list_keyed_records(value)
    }


def _find_arrays(document: Record, prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, value in document.items():
        if isinstance(value, list):
            yield prefix + key, value
        elif records := _list_keyed_records(value):
            yield prefix + key, records
        elif isinstance(value, dict):
            yield from _find_arrays(value, f"{prefix}{key}.")


def _read_lines(data: bytes, matcher: HeaderMatcher) -> RawTable:
    """Parse blocks with Arrow, which halves the time of a run, once Python has seen their fields and types."""
    builder, start = _TableBuilder(matcher), 0
    check_size(data.count(b"\n"), 1)
    while start < len(data):
        end = data.find(b"\n", start + min(_BLOCK_BYTES, 50_000 + 4 * start)) + 1 or len(data)
        block, start = data[start:end], end
        if not builder.try_add_block(block):
            builder.add_records(map(_parse_line, io.BytesIO(block)))
    return builder.build_table()


def _parse_line(line: bytes) -> Record:
    try:
        return _to_record(from_json(line, cache_strings="keys"))
    except ValueError:
        return {BROKEN.name: line.decode().strip()} if line.strip() else {}


def _to_record(value: Any) -> Record:
    return value if type(value) is dict else {BROKEN.name: format_cell(value) or "null"}


class _TableBuilder:
    """Collects batches of records as chunks of text columns."""

    def __init__(self, matcher: HeaderMatcher) -> None:
        self.matcher = matcher
        self.chunks: dict[str, list[Strings]] = {}
        self.row_count = 0
        self.nested_keys: dict[str, set[str]] = {}  # by the path of their object
        self.value_types: dict[str, set[type]] = {}  # of each top-level field

    def add_records(self, records: Iterable[Record]) -> None:
        for batch in batched(records, 2_000, strict=False):
            keys = dict.fromkeys(chain.from_iterable(batch))
            check_size(len(batch), len(keys))
            self._add_columns({name: format_column(v) for name, v in self._flatten_fields(batch, keys)}, len(batch))

    def try_add_block(self, block: bytes) -> bool:
        """Add JSON Lines that have only known, flat fields of one type each. Return False for any other `block`."""
        types = {name: {float} if found == {int, float} else found for name, found in self.value_types.items()}
        if not types or any(len(found) > 1 or not found <= _ARROW_TYPES.keys() for found in types.values()):
            return False
        schema = pa.schema({name: _ARROW_TYPES[next(iter(found), str)] for name, found in types.items()})
        options = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
        line_count = block.count(b"\n")
        # Arrow skips empty lines and accepts a record that spans or shares lines, which would shift row numbers.
        if block[:1] != b"{" or block[-1:] != b"\n" or block.count(b"\n{") != line_count - 1:
            return False
        try:
            table = pyarrow.json.read_json(pa.BufferReader(block), parse_options=options)
        except pa.ArrowException:
            return False
        if table.num_rows == line_count:
            self._add_columns(dict(zip(table.column_names, map(format_array, table.columns), strict=True)), line_count)
        return bool(table.num_rows == line_count)

    def build_table(self) -> RawTable:
        chunks = self.chunks or {name: [to_string_array([])] for name in self.matcher.get_default_headers()}
        arrays = (pa.chunked_array(chunk) for chunk in chunks.values())
        if self.row_count and not self.chunks:  # only empty records
            return RawTable([], [], is_grid=False)
        return RawTable(list(chunks), list(map(StringColumn.from_array, arrays)), is_grid=False)

    def _add_columns(self, columns: dict[str, Strings], row_count: int) -> None:
        check_size(self.row_count + row_count, len(self.chunks.keys() | columns.keys()))
        self.chunks |= {name: [pa.nulls(self.row_count, pa.string())] for name in columns if name not in self.chunks}
        for name, chunk in self.chunks.items():
            array = columns[name] if name in columns else pa.nulls(row_count, pa.string())
            chunk += getattr(array, "chunks", [array])
        self.row_count += row_count

    def _flatten_fields(
        self, records: Sequence[Record], keys: Iterable[str], prefix: str = "", depth: int = 0
    ) -> Iterator[tuple[str, list[Any]]]:
        """Yield the values of each of `keys`, with nested objects under dotted paths."""
        for key in keys:
            path, values = f"{prefix}{key}", list(map(dict.get, records, repeat(key)))
            value_types = set(map(type, values)) - {type(None)}
            if not depth:
                self.value_types.setdefault(key, set()).update(value_types)
            if depth < _MAX_DEPTH and dict in value_types:
                objects = [value if type(value) is dict else {} for value in values]
                all_keys = list(dict.fromkeys(chain.from_iterable(objects)))
                nested_keys = self._select_nested_keys(path, all_keys)
                yield from self._flatten_fields(objects, nested_keys, f"{path}.", depth + 1)
                # Under a ledger column's own name the object stays: `"error": {"code": 500}` is not a null error.
                if len(nested_keys) == len(all_keys) and normalize_token(path) not in NAMES:
                    values = [None if type(value) is dict else value for value in values]
                    if values.count(None) == len(values):
                        continue
            yield path, values

    def _select_nested_keys(self, path: str, keys: list[str]) -> list[str]:
        """Return those of `keys` in the object at `path` that get a column of their own."""
        known = self.nested_keys.setdefault(path, set())
        new_count = len(set(keys) - known)
        total_count = sum(map(len, self.nested_keys.values()))
        if len(known) + new_count <= _MAX_OBJECT_KEYS and total_count + new_count <= _MAX_NESTED_KEYS:
            known.update(keys)
        return [key for key in keys if key in known or self.matcher.is_referenced(f"{path}.{key}")]
