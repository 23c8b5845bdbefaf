"""Extract the text of the ledger's columns from each source, according to its layout and policy."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import reduce
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from ..config.policy import Policy
from ..errors import LedgerError, add_error_context
from ..model.aliases import find_closest_match, normalize_token
from ..model.columns import ANNOTATION_NAMES, COMPLETED, IDS, KNOWN, RETRY_OF
from ..model.keys import KEY_SEPARATOR
from ..tables.arrays import Ints, Mask, find_latest_indices
from ..tables.headers import detect_language, find_source_indices
from ..tables.ledger import SourceTable
from ..tables.raw_table import RawTable
from ..tables.strings import (
    StringColumn,
    Strings,
    concatenate_columns,
    create_null_column,
    is_empty,
    join_strings,
    to_numpy,
    to_string_array,
)
from .derived_columns import UNKNOWN_COUNT_SUFFIX, derive_attempts, derive_root_keys, derive_state
from .split_timestamps import join_timestamp_parts
from .words import match_nulls

_DITTOS = ("〃", "″", "”", '"', "상동", "동상", "동일")


class RowSettings[T]:
    """A setting that differs between rows: row i has `values[codes[i]]`."""

    def __init__(self, row_count: int) -> None:
        self.values: list[T] = []
        self.codes = np.zeros(row_count, np.int16)

    def assign(self, rows: slice | Ints, value: T) -> None:
        if value not in self.values:
            self.values.append(value)
        if len(self.values) > 1:
            self.codes[rows] = self.values.index(value)


class Fields(NamedTuple):
    """The untyped ledger. The rows of each source are contiguous, in the order of `sources`."""

    sources: list[SourceTable]
    texts: dict[str, StringColumn]  # trimmed, for the columns that any source has
    added: dict[str, Ints]  # offsets to add to a count column

    @property
    def row_count(self) -> int:
        return self.texts["attempts"].size

    @property
    def key_column(self) -> str:
        return "request_key" if "request_key" in self.texts else "run_id"

    def iterate_sources(self) -> Iterator[tuple[SourceTable, slice]]:
        """Yield each source with its rows."""
        start = 0
        for source in self.sources:
            yield source, slice(start, start := start + len(source.row_indices))

    def get_settings[T](self, get_setting: Callable[[Policy], T]) -> RowSettings[T]:
        """Return a setting for each row, from the policy of its source and of its `workflow` cell."""
        settings = RowSettings[T](self.row_count)
        for source, rows in self.iterate_sources():
            settings.assign(rows, default := get_setting(source.policy))
            for name, policy in source.policy.workflows.items():
                if get_setting(policy) != default and "workflow" in self.texts:
                    workflows = self.texts["workflow"].slice_rows(rows)
                    is_match = workflows.expand_values(to_numpy(pc.equal(workflows.values, name)))
                    settings.assign(rows.start + np.flatnonzero(is_match), get_setting(policy))
        return settings

    def has_exact_keys(self) -> Mask:
        """Return the policy's `exact_keys` for each row."""
        is_exact = self.get_settings(lambda policy: policy.exact_keys)
        return np.array(is_exact.values)[is_exact.codes]

    def has_unknown_count(self) -> Mask:
        """Return for each row whether `attempts` is only a lower bound, written "2+"."""
        text = self.texts["attempts"]
        return text.expand_values(to_numpy(pc.ends_with(text.values, UNKNOWN_COUNT_SUFFIX)))

    def lacks_key(self) -> Mask:
        """Return for each row whether its source has no key column."""
        row_counts = [len(source.row_indices) for source in self.sources]
        return np.repeat([source.key_column != "request_key" for source in self.sources], row_counts)

    def get_words(self, column: str) -> RowSettings[dict[str, int]]:
        """Return the policy's `[words.COLUMN]` for each row."""
        return self.get_settings(lambda policy: policy.words.get(column, {}))


def name_source_in_errors(table: RawTable, has_other_sources: bool) -> AbstractContextManager[None]:
    """Give a `LedgerError` the language and name of `table`, and its sheet if the ledger has other sources."""
    name = f"{table.name} [{table.sheet}]" if table.sheet and has_other_sources else table.name
    return add_error_context(detect_language(table.headers), name or None)


def extract_fields(source: SourceTable) -> Fields:
    """Return the text of each ledger column of `source`, with its policy's adjustments applied."""
    table, policy, rows = source.table, source.policy, source.row_indices

    def read_part(part: list[int]) -> StringColumn:
        return reduce(_coalesce_columns, (table.columns[index].select_rows(rows).trim_values() for index in part))

    def match_condition(header: str, words: list[str]) -> Mask | bool:
        if not (part := find_source_indices(tokens, header)) and table.height and not header.endswith("?"):
            nearest = find_closest_match(header, table.headers)
            raise LedgerError("mapped_column_absent", column="where", source=header, nearest=nearest)
        return _match_words(read_part(part), words) if part else "" in words

    def read_column(name: str) -> StringColumn:
        parts = list(map(read_part, source.layout[name]))
        if name in IDS:
            parts = list(map(_expand_dittos, parts))
        if len(parts) == 1:
            return parts[0]
        if KNOWN[name].kind == "time":
            return join_timestamp_parts(parts)
        if name in ("note", "error"):
            joined = join_strings(*(part.take_rows() for part in parts), separator=" ")
            return StringColumn.from_array(pc.ascii_trim_whitespace(joined))
        headers = [header for header in policy.columns[name].names if find_source_indices(tokens, header)]
        key = join_parts(parts, len(list(takewhile(lambda header: header.endswith("?"), reversed(headers)))))
        if source.layout[name][:-1] == source.layout.get("workflow") and not (has_key := parts[-1].is_filled()).all():
            return StringColumn.from_array(pc.if_else(has_key, key.take_rows(), ""))  # a workflow alone is no key
        return key

    tokens = list(map(normalize_token, table.headers))
    texts = {name: read_column(name) for name in source.layout if name not in ANNOTATION_NAMES}
    added: dict[str, Ints] = {name: np.full(len(rows), m.add) for name, m in policy.columns.items() if m.add}
    if RETRY_OF.name in texts:
        texts[source.key_column] = derive_root_keys(texts[source.key_column], texts[RETRY_OF.name])
    if "attempts" in policy.columns:
        if "attempts" not in texts:
            added.pop("attempts", None)
        texts["attempts"] = derive_attempts(texts, source.key_column, policy.columns["attempts"])
    if COMPLETED.name in texts:
        texts["state"] = derive_state(texts, policy.words.get("state", {}))
    for adjustment in policy.adjust:
        where = np.ones(len(rows), bool)
        for condition in adjustment.where.items():
            where &= match_condition(*condition)
        for condition in adjustment.unless.items():
            where &= np.logical_not(match_condition(*condition))
        for name, amount in adjustment.add.items():
            added[name] = added.get(name, 0) + amount * where
        for name, value in adjustment.set.items():
            previous = texts[name].take_rows() if name in texts else ""
            texts[name] = StringColumn.from_array(pc.if_else(where, value, previous))
    if "error_class" in texts:  # it is the error of a row that has no other
        error = texts.get("error", create_null_column(len(rows)))
        error = error.map_values(lambda values: pc.if_else(match_nulls(values), "", values))
        texts["error"] = _coalesce_columns(error, texts["error_class"])
    return Fields([source], texts, added)


def concatenate_fields(parts: Sequence[Fields]) -> Fields:
    """Append the rows of `parts`. Where a part lacks one ID column, its other serves as both."""
    if len(parts) == 1:
        return parts[0]

    def get_text(part: Fields, name: str) -> StringColumn:
        default = part.texts[part.key_column] if name in IDS else create_null_column(part.row_count)
        return part.texts.get(name, default)

    names = [name for name in KNOWN if any(name in part.texts for part in parts)]
    texts = {name: concatenate_columns([get_text(part, name) for part in parts]) for name in names}
    added = {
        name: np.concatenate([part.added.get(name, np.zeros(part.row_count, int)) for part in parts])
        for name in {name for part in parts for name in part.added}
    }
    return Fields([source for part in parts for source in part.sources], texts, added)


def _coalesce_columns(first: StringColumn, second: StringColumn) -> StringColumn:
    return StringColumn.from_array(pc.if_else(is_empty(first.take_rows()), second.take_rows(), first.take_rows()))


def _expand_dittos(text: StringColumn) -> StringColumn:
    """Replace each ditto mark with the ID above it."""
    is_ditto = to_numpy(pc.binary_length(text.values)) <= max(len(ditto.encode()) for ditto in _DITTOS)
    is_ditto[is_ditto] = to_numpy(pc.is_in(text.values.filter(is_ditto), to_string_array(_DITTOS)))
    if not is_ditto.any():
        return text
    return StringColumn.from_array(text.take_rows(find_latest_indices(~text.expand_values(is_ditto)).clip(0)))


def join_parts(parts: list[StringColumn], optional_count: int = 0) -> StringColumn:
    """Join the columns of a composite key. The last `optional_count` parts are omitted where they end it as nulls."""
    if len(parts) == 1:
        return parts[0]

    def escape_separators(values: Strings) -> Strings:  # so that (a|b, c) and (a, b|c) stay two keys
        return pc.replace_substring(pc.replace_substring(values, "\\", "\\\\"), KEY_SEPARATOR, "\\" + KEY_SEPARATOR)

    texts = [part.map_values(escape_separators).take_rows() for part in parts]
    is_omitted = np.ones(parts[0].size, bool)
    for index in reversed(range(max(len(parts) - optional_count, 1), len(parts))):
        is_omitted = is_omitted & is_empty(texts[index])
        texts[index] = pc.if_else(is_omitted, None, texts[index])
    joined = pc.binary_join_element_wise(*texts, KEY_SEPARATOR, null_handling="skip")
    return StringColumn.from_array(
        pc.if_else(reduce(np.logical_and, (~part.is_filled() for part in parts)), "", joined)
    )


def _match_words(text: StringColumn, words: list[str]) -> Mask:
    allowed = to_string_array([word.lower() for word in words])
    is_listed = to_numpy(pc.is_in(pc.utf8_lower(text.values), allowed))
    return text.expand_values(is_listed | (~is_empty(text.values) & ("*" in words)))
