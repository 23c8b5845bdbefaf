"""The audit as two tables, rows and findings. JSON and the Python API both serve these."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ..model.decisions import Blocker
from ..model.enums import Applied, Reason, Verdict, get_slug
from ..model.rules import RULES
from ..tables.arrays import Array, Floats, Ints
from ..tables.strings import Strings
from .formatting import replace_empty_with_null
from .locations import ColumnReference
from .summary import Summary


class Categories(NamedTuple):
    """A column of a few distinct JSON values."""

    values: list[Any]
    codes: Ints


class Table(dict[str, Any]):
    """Columns by name: each is `Categories`, or an Arrow or NumPy array."""

    def to_pandas(self) -> pd.DataFrame:
        return pd.DataFrame({name: _convert_to_series(column) for name, column in self.items()}, copy=False)


def build_row_table(summary: Summary, rows: Ints, format_times: Callable[[Floats], Any]) -> Table:
    """Return the decision for each of `rows`."""
    result, wording, decisions = summary.result, summary.wording, summary.result.decisions
    is_last = result.row_verdicts[rows] != Verdict.SUPERSEDED
    row_requests = result.history.request_index[rows]
    requests, indices = row_requests[is_last], np.cumsum(is_last) - 1

    def expand_texts(texts: Strings) -> Any:
        return texts if is_last.all() else texts.take(pa.array(indices, mask=~is_last))

    def expand_numbers(values: Array) -> Floats:
        return np.where(is_last & np.isfinite(values[row_requests]), values[row_requests], np.nan)

    def expand_codes(values: list[Any], codes: Ints, superseded: Any) -> Categories:
        return Categories(
            [*values, superseded], np.where(is_last, np.append(codes, np.zeros(1, codes.dtype))[indices], len(values))
        )

    flags, blockers = np.unique(decisions.blockers[requests], return_inverse=True)
    table = Table(
        row=result.ledger.get_row_numbers(rows),
        run_id=replace_empty_with_null(result.ledger.get_text("run_id").take_rows(rows)),
        request_key=replace_empty_with_null(result.ledger.get_text("request_key").take_rows(rows)),
        verdict=Categories(_list_slugs(Verdict), result.row_verdicts[rows]),
        reason=expand_texts(wording.describe_reasons(requests)).fill_null(summary.translate("reason.superseded")),
        reason_code=expand_codes(_list_slugs(Reason), decisions.reason[requests], "superseded"),
        next_step=replace_empty_with_null(expand_texts(wording.describe_actions(requests))),
        **{name: expand_numbers(getattr(decisions, name)) for name in ("wait_s", "wait_min_s", "wait_max_s")},
        next_run_at=format_times(expand_numbers(decisions.next_run_at)),
        due=decisions.is_due[row_requests] & is_last,
        attempts_used=expand_numbers(decisions.attempts_used),
        outcome=expand_codes([None, *_list_slugs(Applied)], decisions.outcome[requests] + 1, None),
        blockers=expand_codes([Blocker(flag).list_slugs() for flag in flags.tolist()], blockers, []),
        actions=expand_codes(*_group_actions(summary, requests), []),
    )
    if result.ledger.has_column("amount"):
        table["amount"] = expand_numbers(result.history.last.amount)
    if result.ledger.has_column("note"):
        table["note"] = replace_empty_with_null(expand_texts(summary.get_notes(requests)))
    table.update(_build_source_columns(summary, wording.get_source_indices(rows)))
    return table


def build_finding_table(summary: Summary, findings: Ints) -> Table:
    """Return the location and message of each of `findings`."""
    all_findings, wording = summary.result.findings, summary.wording
    batches, codes, related = all_findings.batches, all_findings.batch_index[findings], all_findings.related[findings]
    source_indices, numbers = wording.locate_findings(findings)

    def get_column_name(source_index: int, column: ColumnReference) -> str:
        layout = summary.result.ledger.sources[source_index].layout
        names = (name for name, parts in layout.items() if parts[0][0] == column)
        return column if isinstance(column, str) else next(names, None) or wording.get_header(column, source_index)

    table = Table(
        rule=Categories([batch.rule for batch in batches], codes),
        severity=Categories([RULES[batch.rule].severity for batch in batches], codes),
        row=pa.array(numbers, mask=numbers == 0),
        column=Categories(*wording.map_finding_columns(findings, get_column_name)),
        cell=replace_empty_with_null(wording.get_addresses(findings)),
        related_row=pa.array(wording.get_row_numbers(related), mask=related < 0),
        message=wording.describe_findings(findings),
    )
    table.update(_build_source_columns(summary, source_indices))
    table.update(
        _build_source_columns(summary, np.where(related < 0, -1, wording.get_source_indices(related)), "related_")
    )
    return table


def _build_source_columns(summary: Summary, source_indices: Ints, prefix: str = "") -> dict[str, Categories]:
    """Return the columns that name each row's source, if there are several. Index -1 is null."""
    if not summary.wording.has_many_sources:
        return {}
    tables = [source.table for source in summary.result.ledger.sources]
    return {
        f"{prefix}source": Categories([None, *(table.name for table in tables)], source_indices + 1),
        f"{prefix}sheet": Categories([None, *(table.sheet for table in tables)], source_indices + 1),
    }


def _list_slugs(enum: type[IntEnum]) -> list[str]:
    return list(map(get_slug, enum))


def _group_actions(summary: Summary, requests: Ints) -> Categories:
    """Return the distinct lists of actions, and the index of each request's list."""
    result, lists, codes = summary.result, [list[dict[str, Any]]()], np.zeros(len(requests), np.intp)
    verdict_rows, stride = result.history.verdict_row[requests], len(result.ledger) + 1
    for action, indices, rows in result.get_actions(requests):
        other_rows = np.where(rows == verdict_rows[indices], -1, rows)
        pairs, inverse = np.unique(codes[indices] * stride + other_rows + 1, return_inverse=True)
        codes[indices] = len(lists) + inverse
        for prefix, row in zip((pairs // stride).tolist(), (pairs % stride - 1).tolist(), strict=True):
            location = None if row < 0 else result.ledger.get_location(row)._asdict()
            lists.append([*lists[prefix], action._asdict() | {"location": location}])
    return Categories(lists, codes)


def _convert_to_series(column: Any) -> Any:
    if not isinstance(column, Categories):
        return column.to_pandas() if isinstance(column, pa.Array) else column
    if any(isinstance(value, list) for value in column.values):
        return np.fromiter(column.values, object)[column.codes]
    return pa.array(column.values, pa.string()).take(column.codes).to_pandas()
