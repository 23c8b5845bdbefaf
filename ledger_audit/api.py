"""`audit()` and its result."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from .config.options import AuditOptions, SourceSpec, Time
from .config.policy import PolicySource
from .config.receipt_options import REPEATABLE_OPTIONS
from .errors import add_error_context
from .model.enums import Verdict, get_slug
from .pipeline import AuditInputs, evaluate_inputs, load_inputs
from .reporters.formats import write_reports
from .reporters.json_audit import serialize_changes, serialize_metrics
from .reporters.summary import Summary
from .reporters.tables import build_finding_table, build_row_table
from .sources.reader import list_specs
from .tables.arrays import Ints, is_in
from .tables.ledger import SourceTable
from .tables.timestamps import convert_to_zone
from .triage import Triage


class Audit:
    """The result of `audit()`."""

    def __init__(self, inputs: AuditInputs) -> None:
        self.inputs, self.result = inputs, evaluate_inputs(inputs)
        self.summary = Summary(Triage(self.result, inputs.period), inputs.lang, inputs)

    @classmethod
    def from_options(cls, options: AuditOptions) -> Self:
        """Read and audit the sources in `options`."""
        return cls(load_inputs(options))

    def __repr__(self) -> str:
        return f"<Audit {self.summary.file}: {self.summary.headline} {self.summary.finding_totals}>"

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return not self.result.findings.is_error.any()

    @property
    def counts(self) -> dict[str, int]:
        """The row count of each verdict."""
        return {get_slug(verdict): count for verdict, count in self.summary.triage.counts.items()}

    @property
    def not_checked(self) -> list[str]:
        """The rules that were skipped because a column is absent."""
        return self.result.not_checked

    @cached_property
    def rows(self) -> pd.DataFrame:
        """One row per ledger row, in source order. With pandas input, `source_index` is the row's index label."""
        rows, sources = np.arange(len(self.result.ledger)), self.result.ledger.sources
        frame = _to_frame(build_row_table(self.summary, rows, lambda times: convert_to_zone(times, self.result.zone)))
        if any(source.table.source_index is not None for source in sources):
            frame["source_index"] = pd.concat(map(_get_index_labels, sources), ignore_index=True)
        return frame

    @cached_property
    def findings(self) -> pd.DataFrame:
        """One row per finding, in source order."""
        return _to_frame(build_finding_table(self.summary, np.arange(len(self.result.findings))))

    @property
    def metrics(self) -> dict[str, Any]:
        """The `metrics` object of the JSON audit."""
        return serialize_metrics(self.summary)

    @property
    def since(self) -> dict[str, Any] | None:
        """Request keys by type of change, if `audit()` was given `since`."""
        return serialize_changes(self.summary)

    def select_rows(self, verdicts: Iterable[Verdict], due: bool) -> Ints:
        """Return the indices of the rows that `--only` and `--due` list."""
        result = self.result
        is_selected = is_in(result.row_verdicts, verdicts or Verdict)
        if due:
            is_due = result.decisions.is_due[result.history.request_index]
            is_selected &= is_due & (result.row_verdicts != Verdict.SUPERSEDED)
        return np.flatnonzero(is_selected)

    def write(self, *paths: str | os.PathLike[str], force: bool = False) -> None:
        """Write each of `paths` in the format of its extension. If one path is rejected, none is written."""
        with add_error_context(self.summary.translate.code):
            write_reports(self.summary, map(Path, paths), self.inputs.paths, force)


def audit(
    ledger: SourceSpec,
    policy: PolicySource | Iterable[PolicySource] | None = None,
    now: Time | None = None,
    **options: Any,
) -> Audit:
    """Audit `ledger`: a path, a database URL, a frame, an Arrow table, a list of dicts, or a list of these.

    `options` are the fields of `AuditOptions`, which are named after the command's options. A repeatable option takes
    one value or a list. Raises `LedgerError` where the command exits 2.
    """
    policies = [policy] if isinstance(policy, str | os.PathLike | Mapping) else list(policy or ())
    for name in REPEATABLE_OPTIONS:
        value = options.get(name)
        options[name] = [] if value is None or (isinstance(value, list | tuple) and not value) else list_specs(value)
    if options.get("journal") is not None:
        options["journal"] = os.fspath(options["journal"])
    return Audit.from_options(AuditOptions(list_specs(ledger), policies, now, **options))


def _to_frame(table: Any) -> pd.DataFrame:
    frame: pd.DataFrame = table.to_pandas()
    return frame.astype({name: pd.Int64Dtype() for name in ("row", "related_row") if name in frame})


def _get_index_labels(source: SourceTable) -> Any:
    if source.table.source_index is None:
        return pd.Series([None] * len(source.row_indices), dtype=object)
    return pd.Series(source.table.source_index[source.row_indices].to_flat_index())
