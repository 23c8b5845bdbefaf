"""Build one `Ledger` from the tables of one or more sources."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ..config.options import ReadOptions
from ..model.recordings import MARKS, Recording
from ..tables.cells import ErrorProof
from ..tables.headers import build_layout
from ..tables.ledger import Ledger, SourceTable, TableInput
from ..tables.strings import concatenate_columns, create_null_column
from .cells import clear_damaged_rows, parse_cells
from .damage.defects import find_defects
from .fields import Fields, concatenate_fields, extract_fields, name_source_in_errors
from .incomplete_lines import find_skipped_rows
from .notes import read_marks, read_own_lines
from .projection import Projection, project_recordings
from .rows import find_ledger_rows
from .split_timestamps import pair_split_timestamps


def parse_ledger(inputs: Sequence[TableInput], options: ReadOptions) -> Ledger:
    """Extract the ledger columns of all `inputs` and type them together. A column that a source lacks is null there."""
    return type_ledger(*extract_ledger(inputs, options), options)


def extract_ledger(
    inputs: Sequence[TableInput], options: ReadOptions, recordings: Sequence[Recording] = ()
) -> tuple[Fields, Projection]:
    """Return the text of the ledger columns of all `inputs`, with the cells and rows that only `recordings` have."""
    fields = join_fields([_extract_input(table_input, len(inputs) > 1, recordings) for table_input in inputs])
    projection = project_recordings(fields, recordings, options)
    fields = fields._replace(texts=projection.texts)
    if projection.appended:
        policy = inputs[0].policy.model_copy(update={"columns": {}, "adjust": ()})
        appended = inputs[0]._replace(table=projection.appended, policy=policy)
        fields = join_fields([fields, _extract_input(appended, True, ())])
    return fields, projection


def join_fields(parts: Sequence[Fields]) -> Fields:
    """Append the rows of `parts`, with their marks."""
    fields = concatenate_fields(parts)
    if len(parts) > 1 and any(MARKS in part.texts for part in parts):
        fields.texts[MARKS] = concatenate_columns([p.texts.get(MARKS, create_null_column(p.row_count)) for p in parts])
    return fields


def type_ledger(read: Fields, projection: Projection, options: ReadOptions, vanished: Fields | None = None) -> Ledger:
    """Type the rows that were `read`, followed by the last rows of the requests that have `vanished`."""
    fields = join_fields([read, vanished]) if vanished else read
    with ThreadPoolExecutor(2) as pool:
        parsed = parse_cells(fields, options, pool)
        damaged = clear_damaged_rows(fields, parsed)
        if projection.result_bounds and "result_at" in fields.texts:
            parsed.cells.result_at_latest = latest = parsed.cells.result_at_latest.copy()
            np.minimum.at(latest, list(projection.result_bounds), list(projection.result_bounds.values()))
        if unproven := projection.unproven_rows:
            parsed.cells.error_proof = proofs = parsed.cells.error_proof.copy()
            proofs[unproven] = np.minimum(proofs[unproven], ErrorProof.NONE)
        defects = find_defects(read, parsed.select_first_rows(read.row_count), pool)
    return Ledger(
        parsed.cells,
        defects=defects,
        unparseable=parsed.unparseable,
        damaged=damaged,
        sources=fields.sources,
        texts=fields.texts,
        recorded_rows=projection.edited_rows,
        anchor_rows=np.append(projection.anchor_rows, np.arange(read.row_count, fields.row_count)),
    )


def _extract_input(table_input: TableInput, has_other_sources: bool, recordings: Sequence[Recording]) -> Fields:
    table, policy, zone, is_zone_declared = table_input
    with name_source_in_errors(table, has_other_sources):
        layout = pair_split_timestamps(table, build_layout(table.headers, policy), policy)
        rows = find_ledger_rows(table, layout, policy)
        if len(skipped_rows := find_skipped_rows(table, recordings)):
            rows = rows[~np.isin(rows, skipped_rows)]
        fields = extract_fields(source := SourceTable(table, layout, rows, policy, zone, is_zone_declared))
    if own_lines := read_own_lines(source):
        fields.texts["note"] = own_lines
    if marks := read_marks(source):
        fields.texts[MARKS] = marks
    return fields
