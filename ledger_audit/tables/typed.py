"""The engine's input: typed columns with no text, so that deciding needs only NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .arrays import Array, Ints, Mask, is_filled
from .cells import Cells
from .findings import FindingBatch


class Defect(NamedTuple):
    """Damaged input. A request that has one of `rows` must not be sent."""

    reason: str  # a reason code
    rows: Ints
    column: str | None
    related: Ints | None = None  # for each of `rows`, the row with the damage or with the similar key
    header: str = ""  # the unread header of `ambiguous_header`, or the path of `other_journal`
    absent_keys: Array | None = None  # for each of `rows`, the key under which a baseline or a recording may have it


@dataclass
class TypedLedger:
    """Arrays have one element per row. The defaults describe the valid rows of one source."""

    cells: Cells
    workflows: Sequence[str] = ()  # the name for each code in `cells.workflow`
    defects: list[Defect] = field(default_factory=list)
    unparseable: dict[str, Mask] = field(default_factory=dict)
    damaged: dict[str, Mask] = field(default_factory=dict)  # by DAMAGE column: no cell of such a row can be trusted
    cell_findings: list[FindingBatch] = field(default_factory=list)  # of the schema's column checks

    def __len__(self) -> int:
        return len(self.cells)

    def has_column(self, column: str) -> bool:
        return hasattr(self.cells, column)

    def is_null(self, column: str) -> Mask:
        """Return which cells of `column` are empty, as opposed to unparseable or damaged."""
        is_null = ~is_filled(getattr(self.cells, column))
        for has_other_cause in (self.unparseable.get(column, np.False_), *self.damaged.values()):
            is_null &= ~has_other_cause
        return is_null

    @cached_property
    def origins(self) -> Ints:
        """Per row, a code for the source that it first came from."""
        return np.zeros(len(self), np.int32)

    def find_workflows(self, names: Sequence[str]) -> Ints:
        """Return per row the index of its workflow in `names`, or -1."""
        indices = [names.index(name) if name in names else -1 for name in self.workflows]
        return np.array([*indices, -1])[self.cells.workflow]

    def find_rows_without_run_id(self) -> Ints:
        """Return the rows whose source has one ID column, which serves as both."""
        return np.zeros(0, np.intp)

    def rank_texts(self, column: str) -> Ints:
        """Return codes for `column` that do not depend on the order of the sources."""
        return np.asarray(getattr(self.cells, column))

    def get_tolerance_s(self, *columns: str) -> int:
        """Return the tolerance for comparing these time columns. Excel drops the seconds when it saves CSV."""
        times = [values[is_filled(values)] for values in (getattr(self.cells, column) for column in columns)]
        has_no_seconds = (len(values) and not (values[:100] % 60).any() and not (values % 60).any() for values in times)
        return 60 if any(has_no_seconds) else 1
