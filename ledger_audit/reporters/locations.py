"""Sources, headers, row numbers and cell addresses as outputs show them."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from ..i18n.translator import Translator
from ..model.columns import KNOWN, get_column_letter
from ..tables.arrays import Ints
from ..tables.findings import HEADER
from ..tables.headers import collapse_whitespace
from ..tables.ledger import SourceTable
from ..tables.strings import Strings, join_strings
from ..triage import Triage
from .formatting import fill_template, format_by_case, format_numbers, select_texts

MAX_QUOTED_LENGTH = 60

type ColumnReference = str | int | None  # a ledger column, or an index into a source's table


def get_short_names(names: Sequence[str]) -> list[str]:
    """Return each name without its directory, unless that would make two different names equal."""
    short = {name: name.replace("\\", "/").rpartition("/")[2] or name for name in names}
    counts = Counter(short.values())
    return [short[name] if counts[short[name]] == 1 else name for name in names]


def get_column_index(source: SourceTable, column: ColumnReference) -> int | None:
    """Return the index of `column` in the table of `source`, if it has that column."""
    index = source.get_column_index(column) if isinstance(column, str) else column
    return index if index is not None and index < len(source.table.headers) else None


class LocationFormatter:
    """Methods take indices of rows or findings and return one value for each."""

    def __init__(self, triage: Triage, translate: Translator) -> None:
        self.triage, self.translate = triage, translate
        self.result = triage.result
        self.ledger, self.history, self.decisions = self.result.ledger, self.result.history, self.result.decisions
        sources = self.ledger.sources
        # A journal that has only recordings, or an empty monthly tab, needs no mention in locations.
        self.used_sources = [index for index, source in enumerate(sources) if len(source.row_indices)] or [0]
        self.has_many_sources = len(self.used_sources) > 1
        names = [source.table.name for source in sources]
        sheet_counts = Counter(names[index] for index in self.used_sources)
        self.source_labels = [
            f"{label} › {source.table.sheet}" if source.table.sheet and sheet_counts[name] > 1 else label
            for source, name, label in zip(sources, names, get_short_names(names), strict=True)
        ]

    def get_source_indices(self, rows: Ints) -> Ints:
        """`HEADER` belongs to the first source."""
        if not self.has_many_sources:
            return np.full(len(rows), self.used_sources[0])
        return self.ledger.get_source_indices(np.maximum(rows, 0))

    def get_row_numbers(self, rows: Ints) -> Ints:
        numbers = np.full(len(rows), self.ledger.sources[self.used_sources[0]].table.header_row)
        numbers[rows != HEADER] = self.ledger.get_row_numbers(rows[rows != HEADER])
        return numbers

    def locate_findings(self, findings: Ints) -> tuple[Ints, Ints]:
        """Return the source index and row number of each finding. The number is 0 for a header without a row."""
        all_findings = self.result.findings
        rows, batches = all_findings.row[findings], all_findings.batch_index[findings]
        sources, numbers = self.get_source_indices(rows), self.get_row_numbers(rows)
        for index in np.flatnonzero(rows == HEADER):
            sources[index] = all_findings.batches[batches[index]].source
            numbers[index] = self.ledger.sources[sources[index]].table.header_row
        return sources, numbers

    def get_header(self, column: ColumnReference, source_index: int | None = None) -> str:
        """Return the header of `column` in that source or the first that has it, or else its standard header."""
        for source in self.ledger.sources if source_index is None else [self.ledger.sources[source_index]]:
            if (index := get_column_index(source, column)) is not None:
                header = collapse_whitespace(source.redacted_table.headers[index])
                return header[:MAX_QUOTED_LENGTH] or get_column_letter(index)
        return KNOWN[column].get_header(self.translate.code) if isinstance(column, str) else ""

    def get_headers(self, column: ColumnReference, rows: Ints) -> Strings | str:
        """Return the header of `column` in each row's own source."""
        if not self.has_many_sources:
            return self.get_header(column, self.used_sources[0])
        headers = [self.get_header(column, index) for index in range(len(self.ledger.sources))]
        return select_texts(headers, self.get_source_indices(rows))

    def describe_row_numbers(self, rows: Ints) -> Strings:
        """Return what a sentence puts in "row {related}": "6", or "6 of sep.csv" if there are several sources."""
        return self._add_source("location.number", format_numbers(self.get_row_numbers(rows)), rows)

    def describe_locations(self, rows: Ints) -> Strings:
        """Return "row 6", or "sep.xlsx › Sheet2 row 6" if there are several sources."""
        numbers = format_numbers(self.get_row_numbers(rows))
        texts = fill_template(self.translate.texts["location.row"], len(rows), lambda _: numbers)
        return self._add_source("location.row_in_source", texts, rows)

    def describe_cells(self, column: str, rows: Ints) -> Strings:
        """Name each cell for use in a sentence, as in "G6 (applied)"."""

        def describe_source_cells(source_index: int, indices: Ints) -> Strings:
            source = self.ledger.sources[source_index]
            index = get_column_index(source, column)
            key = ("absent_" if index is None else "") + ("grid" if source.table.is_grid else "field")
            values = {"column": self.get_header(column, source_index), "letter": get_column_letter(index or 0)}
            values["row"] = format_numbers(self.get_row_numbers(rows[indices]))
            return fill_template(self.translate.texts[f"cell.{key}"], len(indices), values.__getitem__)

        texts = format_by_case(self.get_source_indices(rows), describe_source_cells)
        return self._add_source("location.cell", texts, rows)

    def map_finding_columns[T](
        self, findings: Ints, convert: Callable[[int, ColumnReference], T]
    ) -> tuple[list[T], Ints]:
        """Call `convert(source index, column)` once per distinct pair. Return the results and each finding's index."""
        batches = self.result.findings.batches
        pairs = self.locate_findings(findings)[0] * len(batches) + self.result.findings.batch_index[findings]
        distinct, codes = np.unique(pairs, return_inverse=True)
        return [convert(pair // len(batches), batches[pair % len(batches)].column) for pair in distinct.tolist()], codes

    def get_addresses(self, findings: Ints) -> Strings:
        """Return each finding's cell address, as in "D8", or an empty string if the source has no such cell."""

        def get_letter(source_index: int, column: ColumnReference) -> str | None:
            index = get_column_index(source := self.ledger.sources[source_index], column)
            return get_column_letter(index) if index is not None and source.table.is_grid else None

        letters, codes = self.map_finding_columns(findings, get_letter)
        numbers = format_numbers(self.locate_findings(findings)[1])
        return join_strings(pa.array(letters, pa.string()).take(codes), numbers).fill_null("")

    def _add_source(self, key: str, texts: Strings, rows: Ints) -> Strings:
        if not self.has_many_sources:
            return texts
        values = {"text": texts, "source": select_texts(self.source_labels, self.get_source_indices(rows))}
        return fill_template(self.translate.texts[key], len(rows), values.__getitem__)
