"""The rows of a few requests as text, and which of them a recorded change was made for."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..config.options import ReadOptions
from ..model.columns import COLUMNS
from ..model.recordings import STOP_COLUMNS, CellEdit, RowChange, RowTexts
from ..redaction import MASK, redact_text
from ..tables.strings import find_text_indices, to_string_array
from .fields import Fields
from .notes import drop_own_lines
from .time_columns import parse_time_texts

_TIME_COLUMNS = [name for name, column in COLUMNS.items() if column.kind == "time"]
type _Times = Mapping[str, tuple[float, float]]  # the earliest and the latest reading of each text


@dataclass(eq=False)
class LedgerRow:
    """The cells of one row. If only the journal has it, `index` is that of the row that it follows, or -1."""

    index: int
    cells: RowTexts
    times: _Times
    is_appended: bool = False
    edited_columns: set[str] = field(default_factory=set)

    def get_cell(self, column: str) -> str:
        return self.cells.get(column, "")

    def set_cell(self, column: str, text: str) -> None:
        self.cells[column] = text
        self.edited_columns.add(column)

    def get_precision_s(self, time_text: str) -> float:
        earliest, latest = self.times.get(time_text, (0, math.inf))
        return latest - earliest

    def has_value(self, column: str, text: str) -> bool:
        """Return whether the cell is `text`, allowing for a masked secret, and for a time that lost its seconds."""
        own = redact_text(self.get_cell(column), column) if MASK in text else self.get_cell(column)
        if own == text or column not in _TIME_COLUMNS or own not in self.times or text not in self.times:
            return own == text
        first, second = self.times[own], self.times[text]
        return math.floor(first[0]) <= second[1] and math.floor(second[0]) <= first[1]

    def has_edit(self, column: str, edit: CellEdit) -> bool:
        return self.has_value(column, edit.new) or (edit.written is not None and self.has_value(column, edit.written))

    def has_binding(self, binding: RowTexts) -> bool:
        return all(self.has_value(column, binding[column]) for column in ("run_id", "attempts", "result_at"))


class RequestRows(dict[str, list[LedgerRow]]):
    """Rows by key, in ledger order."""

    def __init__(self) -> None:
        super().__init__()
        self.times: _Times = {}  # for the rows that only the journal has


def read_request_rows(
    fields: Fields, keys: Iterable[str], changes: Sequence[RowChange], options: ReadOptions
) -> RequestRows:
    """Return the rows of each of `keys` that the ledger has, ready to be compared with `changes`."""
    key_column = fields.texts[fields.key_column]
    indices = np.flatnonzero(
        key_column.expand_values(find_text_indices(key_column.values, to_string_array(list(keys))) >= 0)
    )
    columns = {name: text.take_rows(indices).to_pylist() for name, text in fields.texts.items() if name in COLUMNS}
    for name, other in (("run_id", "request_key"), ("request_key", "run_id")):
        if name not in columns:
            columns[name] = columns[other]
    texts = {text for name in _TIME_COLUMNS for text in columns.get(name, ())}
    for change in changes:
        edits = (change.edits[name] for name in _TIME_COLUMNS if name in change.edits)
        texts.update([change.binding["result_at"]], *((edit.old, edit.new, edit.written or "") for edit in edits))
    requests = RequestRows()
    for number, (source, rows) in enumerate(fields.iterate_sources()):
        own = np.flatnonzero((rows.start <= indices) & (indices < rows.stop)).tolist()
        times = parse_time_texts(sorted(texts - {""}), source, options) if changes and (own or not number) else {}
        requests.times = requests.times or times
        for offset in own:
            cells = {name: values[offset] for name, values in columns.items()}
            requests.setdefault(cells["request_key"], []).append(LedgerRow(int(indices[offset]), cells, times))
    return requests


def find_changed_rows(change: RowChange, rows: Iterable[LedgerRow]) -> list[LedgerRow]:
    """Return the rows that `change` edited, or that are the row that it appended."""
    if not change.is_append:
        edited = change.binding | {name: edit.new for name, edit in change.edits.items() if name in change.binding}
        bound = [row for row in rows if row.has_binding(change.binding) or row.has_binding(edited)]
        if change.fact != "set":
            return bound
        return [row for row in bound if any(row.has_value("error", each["error"]) for each in (change.binding, edited))]
    time_column = "first_sent_at" if change.fact == "started" else "result_at"
    columns = ("approval",) if change.fact == "resumed" else ("run_id", "attempts", time_column)
    return [row for row in rows if all(row.has_edit(name, change.edits[name]) for name in columns)]


def count_bound_rows(rows: Iterable[LedgerRow], binding: RowTexts) -> int:
    """Return the number of `rows` that have all cells of `binding`."""
    return sum(row.has_binding(binding) and row.has_value("error", binding["error"]) for row in rows)


def list_stop_texts(rows: Iterable[LedgerRow]) -> set[str]:
    """Return the redacted texts that `rows` have in `STOP_COLUMNS`."""
    texts = (drop_own_lines(row.get_cell(column)) for row in rows for column in STOP_COLUMNS)
    return {redact_text(text) for text in texts if text}
