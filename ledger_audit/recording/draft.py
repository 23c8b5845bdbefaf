"""Collect cell changes by row, and bind them to their attempts."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from ..config.options import ReadOptions
from ..engine.result import AuditResult
from ..model.columns import COLUMNS
from ..model.enums import Applied, ExportState, Verdict, get_slug
from ..model.recordings import BINDING_COLUMNS, DECISION_COLUMNS, CellEdit, Form, RowChange, RowTexts
from ..parsing.fields import Fields
from ..parsing.request_rows import LedgerRow, count_bound_rows, list_stop_texts, read_request_rows
from ..redaction import redact_text
from ..tables.exports import is_team_sheet
from .spelling import Spelling, Word, format_iso_time
from .team_sheets import TeamSheet

type Value = str | Word

# A new row of a request repeats these from the request's last row.
_INHERITED_TEXTS = ("run_id", "request_key", "workflow", "amount", "payload_hash", "owner")
# These count even if no cell changes.
_STATEMENTS = ("note_read", "no")
_INHERITED_NUMBERS = ("max_attempts", "base_wait_s")


def format_number(value: float) -> str:
    return f"{round(value, 3):.12g}"


@dataclass
class DraftRow:
    """New values for the ledger row `index`, or for a row to append after it."""

    key: str
    index: int
    is_append: bool = False
    fact: Form = ""
    values: dict[str, Value] = field(default_factory=dict)
    result_bound: float | None = None


@dataclass
class DraftRequest:
    """One request as the audit saw it, and its pending changes."""

    key: str
    index: int  # of the request in the audit
    rows: dict[int, LedgerRow]  # by ledger row
    verdict_row: int
    is_in_journal: bool  # a script's journal has its rows, so every change is an appended row
    edited: dict[int, DraftRow] = field(default_factory=dict)
    appended: DraftRow | None = None  # the row of a new attempt or run, which in a team's sheet may be an update
    team_sheet: TeamSheet | None = None
    sheet_row: int = -1  # its last row in `team_sheet`

    def edit_row(self, index: int, fact: Form = "", **values: Value) -> DraftRow:
        row = self.edited.setdefault(index, DraftRow(self.key, index))
        row.fact = fact or row.fact
        row.values |= values
        return row

    def append_row(self, fact: Form, template: int, **values: Value) -> DraftRow:
        self.appended = DraftRow(self.key, template, True, fact, values)
        return self.appended

    def get_decision_row(self) -> DraftRow:
        """Return the row that carries the verdict after the change."""
        return self.appended or self.edit_row(self.verdict_row)

    def list_rows(self) -> list[DraftRow]:
        return [*self.edited.values(), *filter(None, [self.appended])]


class Draft:
    """The pending changes to the requests of one audit."""

    def __init__(self, result: AuditResult, requests: dict[str, int], journal_source: int | None) -> None:
        self.result, self.ledger, self.cells = result, result.ledger, result.ledger.cells
        self.get_spelling = cache(lambda source_index: Spelling(self.ledger, source_index))
        self.has_journal_rows = journal_source is not None
        self._redact_text = cache(redact_text)
        self._journal_source = journal_source
        self.get_team_sheet = cache(self._create_team_sheet)
        self.requests = self.create_requests(requests)

    def create_requests(self, requests: dict[str, int]) -> list[DraftRequest]:
        rows = read_request_rows(Fields(self.ledger.sources, self.ledger.texts, {}), requests, (), ReadOptions())
        return [self._create_request(key, index, rows[key]) for key, index in requests.items()]

    def _create_request(self, key: str, index: int, rows: list[LedgerRow]) -> DraftRequest:
        sources = {row.index: self.get_source_index(row.index) for row in rows}
        verdict_row, is_in_journal = (
            int(self.result.history.verdict_row[index]),
            self._journal_source in sources.values(),
        )
        request = DraftRequest(key, index, {row.index: row for row in rows}, verdict_row, is_in_journal)
        if sheet_rows := [row for row, source in sources.items() if self.get_team_sheet(source) and not is_in_journal]:
            request.sheet_row = verdict_row if verdict_row in sheet_rows else sheet_rows[-1]
            request.team_sheet = self.get_team_sheet(sources[request.sheet_row])
        return request

    def _create_team_sheet(self, source_index: int) -> TeamSheet | None:
        return TeamSheet(self.get_spelling(source_index)) if is_team_sheet(self.ledger.sources[source_index]) else None

    @cached_property
    def run_ids(self) -> set[str]:
        return set(self.ledger.get_text("run_id").values.to_pylist())

    def get_source_index(self, row: int) -> int:
        return int(self.ledger.source_starts.searchsorted(row, side="right")) - 1

    def round_time(self, timestamp: float, rounding: Callable[[float], int]) -> float:
        """Round to seconds, except for a script's journal, whose times have microseconds."""
        return timestamp if self.has_journal_rows else rounding(timestamp)

    def format_time(self, timestamp: float, rounding: Callable[[float], int] = math.floor) -> str:
        return format_iso_time(self.round_time(timestamp, rounding), self.result.zone)

    def build_changes(self) -> list[tuple[DraftRequest, DraftRow, RowChange]]:
        """Return a `RowChange` for each row that changes."""
        changes = ((r, row, self._build_change(r, row)) for r in self.requests for row in r.list_rows())
        return [
            entry
            for entry in changes
            if entry[2].edits or entry[2].result_bound is not None or entry[1].fact in _STATEMENTS
        ]

    def _build_change(self, request: DraftRequest, row: DraftRow) -> RowChange:
        current = request.rows[row.index]
        spelling = self.get_spelling(self.get_source_index(row.index))
        standard = {name: value if isinstance(value, str) else get_slug(value) for name, value in row.values.items()}
        spelled = {
            name: value if isinstance(value, str) else spelling.format_word(name, int(value))
            for name, value in row.values.items()
        }
        inherited = self._get_inherited_cells(current)
        if row.is_append:
            snapshot = {"attempts": "0", "result_at": ""} | inherited | standard
            edits = {name: CellEdit("", (snapshot | spelled)[name]) for name in COLUMNS if name in snapshot}
        else:
            edits = {
                name: CellEdit(current.get_cell(name), text)
                for name, text in spelled.items()
                if text != current.get_cell(name) and not self._has_word(row.index, name, row.values[name])
            }
            if edits and "applied" in spelled:  # an answer that the cell already has must also outlive the cell
                edits.setdefault("applied", CellEdit(current.get_cell("applied"), current.get_cell("applied")))
            snapshot = inherited | self._get_attempt_cells(request, current) | standard
            if "attempts" in edits and row.fact not in (
                "set",
                "result",
            ):  # the count in the cell may differ from the ledger's by the policy's `add`
                snapshot["attempts"] = "1"
        binding = {name: current.get_cell(name) for name in BINDING_COLUMNS}
        binding["error"] = self._redact_text(binding["error"])
        change = RowChange(
            request.key, row.fact, binding, len(request.rows), edits, snapshot, row.is_append, row.result_bound
        )
        change.match_count = count_bound_rows(request.rows.values(), binding)
        if row.fact == "resumed":
            superseded = spelling.format_word("state", Verdict.SUPERSEDED)
            change.stop_texts = sorted({superseded, *list_stop_texts(request.rows.values())})
        return change

    def _has_word(self, index: int, column: str, value: Value) -> bool:
        return isinstance(value, Applied | Verdict | ExportState) and getattr(self.cells, column)[index] == value

    def _get_inherited_cells(self, row: LedgerRow) -> RowTexts:
        numbers = {name: float(getattr(self.cells, name)[row.index]) for name in _INHERITED_NUMBERS}
        cells = {name: row.get_cell(name) for name in _INHERITED_TEXTS if row.get_cell(name)}
        run_id = {"run_id": row.get_cell("run_id")}
        return run_id | cells | {name: format_number(value) for name, value in numbers.items() if not math.isnan(value)}

    def _get_attempt_cells(self, request: DraftRequest, row: LedgerRow) -> RowTexts:
        index = row.index
        cells = {"attempts": format_number(np.nan_to_num(self.cells.attempts[index]))}
        if request.is_in_journal:  # an update row has no result of its own, and replaces the whole recorded decision
            is_start_row = self.cells.state[index] == ExportState.RUNNING
            return cells | {name: row.get_cell(name) for name in DECISION_COLUMNS if not is_start_row}
        result_at = self.cells.result_at[index]
        cells["result_at"] = self.format_time(result_at) if np.isfinite(result_at) else ""
        return cells | {"error": self._redact_text(row.get_cell("error"))}

    def select_rows(self, request: DraftRequest, column: str, codes: Iterable[int]) -> list[int]:
        """Return the rows of `request` whose typed `column` is one of `codes`."""
        values, codes = getattr(self.cells, column), set(codes)
        return [index for index in request.rows if values[index] in codes]
