"""A ledger: typed cells from one or more source tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..config.options import ReadOptions
from ..config.policy import Policy
from ..model.columns import IDS, ORIGIN, SURPLUS
from ..model.enums import NULL
from ..model.locations import SourceLocation
from ..redaction import redact_text
from .arrays import Ints, Mask, is_filled
from .headers import Layout, get_column_indices
from .raw_table import RawTable
from .redaction import find_shifted_secrets, mask_rows, redact_column, redact_table
from .strings import StringColumn, Strings, create_null_column, find_text_indices, to_numpy, to_string_array
from .typed import TypedLedger


class TableInput(NamedTuple):
    """A table to parse, with the policy that describes it and the zone of its times that have no offset."""

    table: RawTable
    policy: Policy
    zone: tzinfo
    is_zone_declared: bool


@dataclass
class SourceTable:
    """One file, sheet, frame or query result, and which of its rows and columns belong to the ledger."""

    table: RawTable
    layout: Layout
    row_indices: Ints  # of the ledger's rows in `table`
    policy: Policy
    zone: tzinfo
    is_zone_declared: bool
    options: ReadOptions | None = None  # for stored rows, which are too few to infer a format from

    @property
    def key_column(self) -> str:
        """The run ID serves as the key of a source without one."""
        return IDS["request_key" in self.layout]

    @property
    def has_composite_key(self) -> bool:
        return len(self.layout[self.key_column]) > 1

    @property
    def id_indices(self) -> set[int]:
        return get_column_indices(self.layout, IDS)

    @property
    def skipped_row_count(self) -> int:
        """The number of titles, empty rows and repeated headers."""
        return len(self.table.above) + self.table.height - len(self.row_indices)

    @cached_property
    def redactions(self) -> list[tuple[StringColumn, Mask | None]]:
        """Per table column: its redacted form, and the table rows that contained a secret."""
        return redact_table(self.table, self.layout)

    @cached_property
    def redacted_table(self) -> RawTable:
        """`table` for output: secrets are redacted, except in IDs."""
        table, id_indices = self.table, self.id_indices
        return replace(
            table,
            headers=list(map(redact_text, table.headers)),
            above=[list(map(redact_text, row)) for row in table.above],
            columns=[table.columns[i] if i in id_indices else column for i, (column, _) in enumerate(self.redactions)],
        )

    def get_column_index(self, column: str) -> int | None:
        return self.layout[column][0][0] if column in self.layout else None

    def get_unused_headers(self) -> list[str]:
        used = get_column_indices(self.layout, self.layout)
        return [redact_text(header) for i, header in enumerate(self.table.headers) if i not in used and header.strip()]


def flag_source_rows(sources: Sequence[SourceTable], predicate: Callable[[SourceTable], object]) -> Mask:
    """Return for each row of `sources` whether its source satisfies `predicate`."""
    flags = np.array([bool(predicate(source)) for source in sources])
    return flags.repeat([len(source.row_indices) for source in sources])


@dataclass(kw_only=True)
class Ledger(TypedLedger):
    """Typed cells with their text. The rows of each source are contiguous, in the order of `sources`."""

    sources: list[SourceTable]
    texts: dict[str, StringColumn]  # true values; outputs use `get_text`
    recorded_rows: dict[str, Ints]  # by column: the rows whose text comes from a recording in the journal
    anchor_rows: Ints  # for each trailing row that only the journal has, the row that it continues, or itself

    def __post_init__(self) -> None:
        self.source_starts = np.cumsum([0, *(len(source.row_indices) for source in self.sources)])
        self._redacted_texts: dict[str, StringColumn] = {}

    def has_column(self, column: str) -> bool:
        return column in self.texts

    def get_source_indices(self, rows: Ints) -> Ints:
        return np.searchsorted(self.source_starts, rows, side="right") - 1

    @cached_property
    def origins(self) -> Ints:
        """Per row, a code for the source that it first came from. An annotated ledger keeps that in `audit_source`."""
        codes: dict[object, int] = {}
        parts = []
        for number, source in enumerate(self.sources):
            if (index := source.get_column_index(ORIGIN.name)) is None:
                parts.append(np.full(len(source.row_indices), codes.setdefault(number, len(codes)), np.int32))
                continue
            names = StringColumn.encode_array(source.table.columns[index].take_rows(source.row_indices))
            own_codes = [codes.setdefault((source.table.name, name), len(codes)) for name in names.values.to_pylist()]
            parts.append(names.expand_values(np.array(own_codes, np.int32)))
        origins = np.concatenate(parts)
        origins[len(origins) - len(self.anchor_rows) :] = origins[self.anchor_rows]
        return origins

    @cached_property
    def _row_numbers(self) -> Ints:
        return np.concatenate([source.row_indices + source.table.header_row + 1 for source in self.sources])

    def get_row_numbers(self, rows: Ints) -> Ints:
        """Return the number that each row has in its own source."""
        return self._row_numbers[rows]

    def get_location(self, row: int) -> SourceLocation:
        table = self.sources[self.get_source_indices(np.array([row]))[0]].table
        return SourceLocation(table.name, table.sheet, int(self._row_numbers[row]))

    def get_text(self, column: str) -> StringColumn:
        """Return `column` as it may be shown: secrets are redacted, except in IDs."""
        if column in IDS:
            return self.texts[column if self.has_column(column) else IDS[column == IDS[0]]]
        if not self.has_column(column):
            return create_null_column(len(self))
        if column not in self._redacted_texts:
            self._redacted_texts[column] = self._redact_column(column)
        return self._redacted_texts[column]

    def _redact_column(self, name: str) -> StringColumn:
        is_masked = np.zeros(len(self), bool)
        for source, start in zip(
            self.sources if self.has_column(SURPLUS.name) else (), self.source_starts, strict=False
        ):
            secret_index, is_shifted = find_shifted_secrets(source.table, source.layout)
            if (source.get_column_index(name) or 0) > secret_index:
                is_masked[start : start + len(source.row_indices)] = is_shifted[source.row_indices]
        return mask_rows(redact_column(self.texts[name], name=name)[0], is_masked)

    def get_labels(self, column: str, codes: Ints) -> Strings:
        """Return the text that each code of `owner` or `workflow` stands for."""
        return self.get_text(column).values.take(pa.array(codes, mask=codes < 0)).fill_null("")

    def find_workflows(self, names: Sequence[str]) -> Ints:
        column = self.texts["workflow"]
        return column.expand_values(find_text_indices(column.values, to_string_array(names)))

    def find_rows_without_run_id(self) -> Ints:
        return np.flatnonzero(flag_source_rows(self.sources, lambda source: not source.layout.keys() >= set(IDS)))

    def rank_texts(self, column: str) -> Ints:
        codes: Ints = getattr(self.cells, column)
        if not self.has_column(column):
            return codes
        ranks = to_numpy(pc.rank(self.texts[column].values, tiebreaker="dense")).astype(np.int32)
        return np.where(is_filled(codes), ranks[codes], NULL)
