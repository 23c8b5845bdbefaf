"""The annotated ledger: each source's own columns, then the audit's. Used by the CSV and the workbook."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..model.columns import BASELINE, KNOWN, ORIGIN, SURPLUS
from ..model.enums import Applied, Reason, Verdict
from ..tables.arrays import Ints, is_in
from ..tables.findings import HEADER
from ..tables.headers import get_column_indices
from ..tables.ledger import SourceTable, flag_source_rows
from ..tables.strings import StringColumn, Strings, create_null_column, join_strings, to_string_array
from ..triage.changes import ChangeKind
from .baseline import format_baseline_cells
from .formatting import format_labels, format_numbers, select_texts
from .masked_cells import restore_meaning
from .summary import Summary


class AnnotatedTable(NamedTuple):
    """`columns` have every row of the source's table, and each of its cells keeps its address."""

    source_index: int
    headers: list[str]
    columns: list[StringColumn]
    added: dict[str, int]  # the indices of the columns that the audit wrote


def annotate_sources(
    summary: Summary,
    next_run_at: Strings,
    messages: Strings,
    truncate_cells: Callable[[Strings], Strings] = lambda texts: texts,
    is_one_table: bool = False,
) -> Iterator[AnnotatedTable]:
    """Yield the table of each source that has rows. `next_run_at` is by request and `messages` by finding."""
    ledger, lang = summary.result.ledger, summary.translate.code
    annotations = _build_annotations(summary, next_run_at, messages, is_one_table)
    overrides = {name: (rows, ledger.get_text(name).take_rows(rows)) for name, rows in ledger.recorded_rows.items()}
    if ledger.has_column("applied"):  # in a copy that has the column, the state alone no longer gives the outcome
        answers = ledger.get_text("applied")
        inferred = np.flatnonzero((ledger.cells.applied >= Applied.UNKNOWN) & ~answers.is_filled())
        words = format_labels(summary.translate, "record.word", Applied, ledger.cells.applied[inferred])
        written = np.union1d(inferred, ledger.recorded_rows.get("applied", inferred)).astype(np.intp)
        overrides["applied"] = (written, _replace_cells(answers, inferred, words).take_rows(written))
    overrides[SURPLUS.name] = _describe_lost_defects(summary, is_one_table)
    numbers: dict[str, int] = {}
    for source_index in summary.wording.used_sources:
        source, (start, stop) = ledger.sources[source_index], ledger.source_starts[source_index : source_index + 2]
        headers, added = list(source.redacted_table.headers), {}
        columns = [column.map_values(truncate_cells) for column in source.redacted_table.columns]
        originals = list(source.table.columns)

        for name, (rows, texts) in overrides.items():
            if (is_own := (start <= rows) & (rows < stop)).any():
                index = source.get_column_index(name)
                if index is None:
                    index = len(headers)
                    headers.append(KNOWN[name].get_header(lang))
                    for table_columns in (columns, originals):
                        table_columns.append(create_null_column(source.table.height))
                for table_columns in (columns, originals):
                    table_rows = source.row_indices[rows[is_own] - start]
                    table_columns[index] = _replace_cells(table_columns[index], table_rows, texts.filter(is_own))
        for name in source.layout:
            for index in get_column_indices(source.layout, [name]):
                columns[index] = restore_meaning(name, originals[index], columns[index], source.policy, numbers)
        for name, column in annotations.items():
            index = added[name] = source.layout.get(name, [[len(headers)]])[0][0]  # replaces an earlier audit's
            headers[index : index + 1] = [KNOWN[name].get_header(lang)]
            columns[index : index + 1] = [_spread_rows(source, column, start, stop)]
        yield AnnotatedTable(source_index, headers, columns, added)


def _build_annotations(
    summary: Summary, next_run_at: Strings, messages: Strings, is_one_table: bool
) -> dict[str, StringColumn]:
    """Return the audit's columns by ledger row."""
    result, translate, changes = summary.result, summary.translate, summary.triage.changes
    ledger, verdict_rows = result.ledger, result.history.verdict_row
    nulls, source_columns = create_null_column(len(ledger)), {name for s in ledger.sources for name in s.layout}
    verdicts = format_labels(translate, "verdict", Verdict, np.arange(len(Verdict)))
    columns = {
        "audit_verdict": StringColumn(verdicts, result.row_verdicts),
        "audit_wait_s": _replace_cells(nulls, verdict_rows, format_numbers(result.decisions.wait_s)),
        "audit_next_run_at": _replace_cells(nulls, verdict_rows, next_run_at),
        "audit_messages": _replace_cells(nulls, *_group_messages_by_row(summary, messages)),
    }
    if changes or "audit_change" in source_columns:
        codes = changes.of_request if changes else np.full(len(verdict_rows), -1)
        columns["audit_change"] = _replace_cells(
            nulls, verdict_rows, format_labels(translate, "change", ChangeKind, codes)
        )
    rows, cells = _build_baseline_cells(summary, is_one_table)
    if len(rows) or BASELINE.name in source_columns:
        columns[BASELINE.name] = _replace_cells(nulls, rows, cells)
    if summary.wording.has_many_sources:
        # The engine orders rows only within one origin. A sheet is one, unless the journal continues its rows.
        _, first_rows, codes = np.unique(ledger.origins, return_index=True, return_inverse=True)
        first_sources = ledger.get_source_indices(first_rows)
        if is_one_table or len(set(first_sources)) < len(summary.wording.used_sources):
            labels = [summary.wording.source_labels[index] for index in first_sources]
            if len(set(labels)) < len(labels):
                labels = [f"{label} #{number}" for number, label in enumerate(labels, 1)]
            columns[ORIGIN.name] = StringColumn(to_string_array(labels), codes)
    return columns


def _build_baseline_cells(summary: Summary, is_one_table: bool) -> tuple[Ints, Strings]:
    """Return the `audit_earlier` cells and their rows.

    A policy that maps an export's columns cannot read the journal's rows in the same table, so the export's own row
    carries the outcome that they show.
    """
    result, sources, rows = summary.result, summary.result.ledger.sources, summary.result.history.verdict_row
    is_mapped = flag_source_rows(sources, lambda source: source.policy.columns)
    if is_one_table and is_mapped.any() and not is_mapped.all():
        mapped_rows = result.history.find_last_rows(is_mapped)
        is_split = (mapped_rows >= 0) & (result.history.find_last_rows(~is_mapped) >= 0)
        outcome = np.where(is_split, result.decisions.outcome, result.external.outcome)
        result = replace(result, external=result.external._replace(outcome=outcome))
        rows = np.where(is_split, mapped_rows, rows)
    requests, cells = format_baseline_cells(result, summary.translate)
    return rows[requests], cells


def _describe_lost_defects(summary: Summary, is_one_table: bool) -> tuple[Ints, Strings]:
    """Return a row and a text for each request that is invalid for a cause that a copy of its cells would not show."""
    result = summary.result
    tables = [source.table for source in result.ledger.sources]
    baseline_defects = {defect.reason for defect in result.ledger.defects if defect.absent_keys is not None}
    lacks_key = any("request_key" not in source.layout for source in result.ledger.sources)
    is_lost = {
        Reason.SIMILAR_KEY: "similar_key" in baseline_defects,
        Reason.TRUNCATED_ROW: any(table.is_last_row_truncated for table in tables),
        Reason.DAMAGED_KEY: "damaged_key" in baseline_defects or any(table.unreliable_ids for table in tables),
        Reason.AMBIGUOUS_HEADER: is_one_table and summary.wording.has_many_sources,
        Reason.SWAPPED_IDS: "swapped_ids" in baseline_defects or (is_one_table and lacks_key),
        Reason.UNREAD_IDENTITY: "unread_identity" in baseline_defects,
        Reason.OTHER_JOURNAL: True,
    }
    requests = np.flatnonzero(is_in(result.decisions.reason, (reason for reason in is_lost if is_lost[reason])))
    return result.history.verdict_row[requests], summary.wording.describe_reasons(requests)


def _replace_cells(column: StringColumn, rows: Ints, texts: Strings) -> StringColumn:
    cells = StringColumn.from_array(texts)
    codes = np.arange(column.size, dtype=np.int32) if column.codes is None else column.codes.astype(np.int32)
    codes[rows] = len(column.values) + (np.arange(len(rows)) if cells.codes is None else cells.codes)
    return StringColumn(pa.concat_arrays([column.values, cells.values]), codes)


def _spread_rows(source: SourceTable, column: StringColumn, start: int, stop: int) -> StringColumn:
    """Return the ledger rows `start:stop` of `column` at their rows in the source's table."""
    if stop - start == column.size == source.table.height:
        return column
    texts = column.take_rows(np.arange(start, stop))
    return _replace_cells(create_null_column(source.table.height), source.row_indices, texts)


def _group_messages_by_row(summary: Summary, messages: Strings) -> tuple[Ints, Strings]:
    findings = summary.result.findings
    titles = [f"[{summary.get_rule_title(batch.rule)}] " for batch in findings.batches]
    has_row = findings.row != HEADER
    lines = join_strings(select_texts(titles, findings.batch_index), messages).filter(has_row)
    rows, starts = np.unique(findings.row[has_row], return_index=True)
    return rows, pc.binary_join(pa.ListArray.from_arrays(np.append(starts, len(lines)).astype(np.int32), lines), " ")
