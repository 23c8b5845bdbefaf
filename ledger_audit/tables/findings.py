"""Findings are data: a rule, rows, a column and numbers. Sentences are made only for those that are shown."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..model.rules import RULES
from .arrays import Array, Ints, Mask, get_sort_order

HEADER = -1  # the row of a finding that is about the header


@dataclass
class FindingBatch:
    """Findings of one rule that share a column and a message."""

    rule: str
    rows: Ints
    column: str | int | None  # a ledger column, or the index of any column of the table
    variant: str = "message"
    related: Ints | None = None
    values: Mapping[str, Array | str] = field(default_factory=dict)
    source: int = 0  # for a finding about a header

    def select(self, keep: Mask) -> FindingBatch:
        values = {name: value if isinstance(value, str) else value[keep] for name, value in self.values.items()}
        related = None if self.related is None else self.related[keep]
        return FindingBatch(self.rule, self.rows[keep], self.column, self.variant, related, values, self.source)


class Findings:
    """All batches as one list in row order, errors first within a row. Each array has an element per finding."""

    def __init__(self, batches: Iterable[FindingBatch]) -> None:
        rank = {rule: index for index, rule in enumerate(RULES)}
        self.batches = sorted((batch for batch in batches if len(batch.rows)), key=lambda batch: rank[batch.rule])
        sizes = [len(batch.rows) for batch in self.batches]
        rows = _concatenate(batch.rows for batch in self.batches)
        order = get_sort_order(rows)
        self.row = rows[order]
        self.batch_index = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)[order]
        self.offset = _concatenate(map(np.arange, sizes))[order]  # within its batch
        self.is_error = self.expand_batch_values(
            [RULES[batch.rule].severity == "error" for batch in self.batches], bool
        )

    def __len__(self) -> int:
        return len(self.row)

    def expand_batch_values(self, values: list[Any], dtype: type = object) -> Array:
        return np.array(values, dtype)[self.batch_index]

    def has_rule(self, *rules: str) -> Mask:
        return self.expand_batch_values([batch.rule in rules for batch in self.batches], bool)

    @cached_property
    def related(self) -> Ints:
        """The other row of each finding, or -1."""
        related = np.full(len(self), -1)
        for number, batch in enumerate(self.batches):
            if batch.related is not None:
                related[self.batch_index == number] = batch.related[self.offset[self.batch_index == number]]
        return related

    def count_by_rule(self) -> dict[str, int]:
        return count_by_rule(self.batches)


def count_by_rule(batches: Iterable[FindingBatch]) -> dict[str, int]:
    counts: dict[str, int] = {}
    for batch in batches:
        if len(batch.rows):
            counts[batch.rule] = counts.get(batch.rule, 0) + len(batch.rows)
    return counts


def get_finding_rows(batches: Iterable[FindingBatch]) -> Ints:
    rows = _concatenate(batch.rows for batch in batches)
    return rows[rows != HEADER]


def _concatenate(arrays: Iterable[Ints]) -> Ints:
    return np.concatenate([np.zeros(0, np.intp), *arrays])
