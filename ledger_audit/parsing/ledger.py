"""Build one `Ledger` from the tables of one or more sources."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ..config.options import ReadOptions
from ..model.columns import DAMAGE, IDS
from ..model.enums import NULL
from ..model.recordings import Recording
from ..tables.arrays import is_constant
from ..tables.cells import ErrorProof
from ..tables.headers import build_layout
from ..tables.ledger import Ledger, SourceTable, TableInput
from .cells import parse_cells
from .damage.defects import find_defects
from .fields import Fields, concatenate_fields, extract_fields, name_source_in_errors
from .recordings import find_skipped_rows, replay_recordings
from .rows import find_ledger_rows
from .split_timestamps import pair_split_timestamps


def parse_ledger(inputs: Sequence[TableInput], options: ReadOptions, recordings: Sequence[Recording] = ()) -> Ledger:
    """Extract the ledger columns of all `inputs` and type them together. A column that a source lacks is null there."""
    fields = concatenate_fields([_extract_input(table_input, len(inputs) > 1, recordings) for table_input in inputs])
    replay = replay_recordings(fields.texts, recordings)
    fields = fields._replace(texts=replay.texts)
    if replay.appended:
        policy = inputs[0].policy.model_copy(update={"columns": {}, "adjust": ()})
        appended = inputs[0]._replace(table=replay.appended, policy=policy)
        fields = concatenate_fields([fields, _extract_input(appended, True, ())])
    with ThreadPoolExecutor(2) as pool:
        parsed = parse_cells(fields, options, pool)
        damaged = {
            column.name: fields.texts[column.name].is_filled() for column in DAMAGE if column.name in fields.texts
        }
        for is_damaged in damaged.values():
            for name, values in vars(parsed.cells).items():
                if name not in IDS and not is_constant(values):
                    values[is_damaged] = np.nan if values.dtype.kind == "f" else NULL
            for mask in parsed.unparseable.values():
                mask[is_damaged] = False
        if replay.result_bounds and "result_at" in fields.texts:
            parsed.cells.result_at_latest = latest = parsed.cells.result_at_latest.copy()
            np.minimum.at(latest, list(replay.result_bounds), list(replay.result_bounds.values()))
        if unproven := replay.unproven_rows:
            parsed.cells.error_proof = proofs = parsed.cells.error_proof.copy()
            proofs[unproven] = np.minimum(proofs[unproven], ErrorProof.NONE)
        defects = find_defects(fields, parsed, pool)
    return Ledger(
        parsed.cells,
        defects=defects,
        unparseable=parsed.unparseable,
        damaged=damaged,
        sources=fields.sources,
        texts=fields.texts,
        recorded_rows=replay.edited_rows,
        anchor_rows=replay.anchor_rows,
    )


def _extract_input(table_input: TableInput, has_other_sources: bool, recordings: Sequence[Recording]) -> Fields:
    table, policy, zone, is_zone_declared = table_input
    with name_source_in_errors(table, has_other_sources):
        layout = pair_split_timestamps(table, build_layout(table.headers, policy), policy)
        rows = find_ledger_rows(table, layout, policy)
        if len(skipped_rows := find_skipped_rows(table, recordings)):
            rows = rows[~np.isin(rows, skipped_rows)]
        return extract_fields(SourceTable(table, layout, rows, policy, zone, is_zone_declared))
