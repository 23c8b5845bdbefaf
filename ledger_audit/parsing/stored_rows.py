"""The ledger's text as the row versions that a journal stores, and stored versions as typed rows."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..config.options import ReadOptions
from ..evidence.facts import Attempt
from ..evidence.observations import KEY, KEY_ABOVE, Rows, get_texts
from ..evidence.versions import RowVersion
from ..model.aliases import normalize_token
from ..model.columns import BASELINE, COLUMNS, DAMAGE, IDS, SURPLUS
from ..model.enums import NULL
from ..model.recordings import MARKS
from ..redaction import MASK, is_secret_header
from ..tables.arrays import Floats, Ints, Mask, find_latest_indices, is_filled
from ..tables.cells import Cells
from ..tables.ledger import SourceTable
from ..tables.raw_table import RawTable
from ..tables.redaction import redact_column
from ..tables.strings import StringColumn, is_empty, to_numpy, to_string_array
from .cells import clear_damaged_rows, parse_cells
from .fields import Fields
from .notes import list_unread_parts
from .time_columns import get_column_zone, infer_date_order

_TEXT_COLUMNS = (*COLUMNS, *(column.name for column in DAMAGE), BASELINE.name, MARKS)
_OFFSET_SUFFIX = "_offset"  # of a column with the policy's `add`
# An invalid cell in one of these may have held evidence against a send.
_EVIDENCE_COLUMNS = ("attempts", "error", "applied", "state", "manual", "result_id", "deadline")


def store_rows(fields: Fields, rows: Ints) -> Rows:
    """Return `rows` of `fields` as versions: what their cells say, with secrets masked."""
    texts = {name: fields.texts[name].select_rows(rows) for name in _TEXT_COLUMNS if name in fields.texts}
    columns = {KEY: texts.pop(fields.key_column).take_rows()}
    for name, text in texts.items():
        columns[name] = (text if name in IDS else redact_column(text, name=name)[0]).take_rows()
    if "run_id" in columns:  # it is stored as null where one ID serves as both
        columns["run_id"] = pc.if_else(pc.equal(columns["run_id"], columns[KEY]), "", columns["run_id"])
    if SURPLUS.name in columns and any(is_secret_header(h) for source in fields.sources for h in source.table.headers):
        is_shifted = ~is_empty(columns[SURPLUS.name])
        columns |= {name: pc.if_else(is_shifted, MASK, columns[name]) for name in texts if name not in IDS}
    for name, offsets in fields.added.items():
        columns[name + _OFFSET_SUFFIX] = pc.if_else(offsets[rows] == 0, "", pa.array(offsets[rows]).cast(pa.string()))
    if (lacks_key := is_empty(columns[KEY])).any():
        columns[KEY_ABOVE] = pc.if_else(lacks_key, columns[KEY].take(find_latest_indices(~lacks_key).clip(0)), "")
    source_indices = np.repeat(np.arange(len(fields.sources)), [len(s.row_indices) for s in fields.sources])[rows]
    tables = [source.table for source in fields.sources]
    columns["source"] = to_string_array([table.path.name if table.path else "" for table in tables]).take(
        source_indices
    )
    columns["sheet"] = to_string_array([table.sheet for table in tables]).take(source_indices)
    return pa.table(columns)


def restore_rows(rows: Rows, source: SourceTable, name: str, options: ReadOptions) -> Fields:
    """Return the versions `rows` as the fields of a table `name`, with the words and the zone of `source`."""
    keys, runs = get_texts(rows, KEY), get_texts(rows, "run_id")
    arrays = {"run_id": pc.if_else(is_empty(runs), keys, runs), "request_key": keys}
    for column in _TEXT_COLUMNS:
        values = get_texts(rows, column) if column not in IDS else None
        is_required = column == "attempts" or (column == "applied" and column in source.layout)
        if values is not None and (is_required or not is_empty(values).all()):
            arrays[column] = values
    texts = {column: StringColumn.from_array(values) for column, values in arrays.items()}
    headers = [column for column in texts if column != MARKS]
    table = RawTable(headers, [texts[h] for h in headers], is_grid=False, name=name, kind="journal", is_recorded=True)
    times = pa.concat_arrays([get_texts(rows, column) for column in COLUMNS if COLUMNS[column].kind == "time"]).unique()
    zone = get_column_zone(source, "result_at")
    restored = replace(
        source,
        table=table,
        layout={h: [[index]] for index, h in enumerate(headers) if h != "applied" or h in source.layout},
        row_indices=np.arange(len(rows)),
        policy=source.policy.model_copy(update={"columns": {}, "adjust": ()}),
        zone=zone or source.zone,
        is_zone_declared=source.is_zone_declared or bool(zone),
        options=ReadOptions(date_order=infer_date_order(times, source, options), decimal=options.decimal or "point"),
    )
    offsets = {
        column.removesuffix(_OFFSET_SUFFIX): to_numpy(pc.utf8_rpad(get_texts(rows, column), 1, "0").cast(pa.int64()))
        for column in rows.column_names
        if column.endswith(_OFFSET_SUFFIX)
    }
    return Fields([restored], texts, offsets)


class TypedRows:
    """Parsed rows, current or stored, from which `RowVersion`s are made on demand."""

    def __init__(self, fields: Fields, cells: Cells, unparseable: dict[str, Mask], damaged: dict[str, Mask]) -> None:
        self.fields, self.cells, self._unparseable, self._damaged = fields, cells, unparseable, damaged

    @classmethod
    def from_fields(cls, fields: Fields) -> TypedRows:
        with ThreadPoolExecutor(1) as pool:
            parsed = parse_cells(fields, ReadOptions(), pool)
        return cls(fields, parsed.cells, parsed.unparseable, clear_damaged_rows(fields, parsed))

    def get_texts(self, column: str, rows: Ints) -> list[str]:
        if column not in self.fields.texts and column not in IDS:
            return [""] * len(rows)
        texts = self.fields.texts.get(column, self.fields.texts[self.fields.key_column]).take_rows(rows)
        return list(
            (texts if column in IDS else redact_column(StringColumn(texts, None), name=column)[0].values).to_pylist()
        )

    def flag_invalid_cells(self, rows: Ints) -> list[Mask]:
        """Return a mask of `rows` for each evidence column."""
        cells = self.cells
        is_damaged = np.any([np.zeros(len(rows), bool), *(mask[rows] for mask in self._damaged.values())], axis=0)
        masks = [
            self._unparseable[n][rows] if n in self._unparseable else is_damaged & False for n in _EVIDENCE_COLUMNS
        ]
        masks[0] = is_damaged | ~(cells.attempts[rows] >= 0) | (cells.attempts[rows] % 1 > 0)
        return masks

    def convert_rows(self, rows: Ints, since: Ints, until: Ints, ended_at: Floats) -> Iterator[RowVersion]:
        """Yield the version of each of `rows`."""
        cells, invalid = self.cells.take(rows), self.flag_invalid_cells(rows)
        valid = [is_filled(getattr(cells, name)) & ~mask for name, mask in zip(_EVIDENCE_COLUMNS, invalid, strict=True)]
        bits = 1 << np.arange(len(_EVIDENCE_COLUMNS))

        def select_texts(column: str, is_selected: Mask) -> list[str]:
            if not is_selected.any():
                return [""] * len(rows)
            return [text * flag for text, flag in zip(self.get_texts(column, rows), is_selected.tolist(), strict=True)]

        times = (
            cells.result_at.tolist(),
            np.where(is_filled(cells.result_at), cells.result_at_latest, np.nan).tolist(),
        )
        numbers = np.where(invalid[0], np.nan, cells.attempts).tolist()
        typed = (cells.first_sent_at, cells.error, cells.error_proof.clip(0), cells.applied, cells.checked_at)
        return map(
            RowVersion,
            *(values.tolist() for values in (since, until, ended_at)),
            map(Attempt, self.get_texts("run_id", rows), numbers, *times, strict=True),
            *(values.tolist() for values in (*typed, cells.state, cells.manual)),
            select_texts("result_id", is_filled(cells.result_id)),
            (text and normalize_token(text) for text in select_texts("approval", is_filled(cells.approval))),
            ("note" * (flag == 1) for flag in cells.forbids_resend.tolist()),
            self._list_notes(rows, cells),
            *((bits @ np.array(masks)).tolist() for masks in (invalid, valid)),
            strict=True,
        )

    def _list_notes(self, rows: Ints, cells: Cells) -> Iterator[Sequence[str]]:
        if (cells.has_unread_note == NULL).all():
            return repeat((), len(rows))
        words = self.fields.get_words("note")
        columns = (self.get_texts("note", rows), self.get_texts(MARKS, rows), words.codes[rows].tolist())
        return (
            [*list_unread_parts(note, words.values[code]), *filter(None, [marks])] if flag != NULL else ()
            for note, marks, code, flag in zip(*columns, cells.has_unread_note.tolist(), strict=True)
        )
