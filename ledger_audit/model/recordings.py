"""A recording: the changes that one `record` call made, bound to the attempts that it was made for."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

# The recorded decision, which is derived from the evidence.
DECISION_COLUMNS = ("next_wait_s", "next_run_at", "state")
# These identify the attempt that a row describes.
BINDING_COLUMNS = ("run_id", "attempts", "result_at", "error")
# These can stop a request without a further attempt.
STOP_COLUMNS = ("state", "manual", "note")
# Stands for a value that the user supplies in a suggested command. `record` rejects it.
PLACEHOLDER = "..."
NOTE_SEPARATOR = " / "
# A text column with what a row says outside its ledger cells: a struck-through key, a comment, a completion date.
MARKS = "marks"
STRUCK_MARK = "(strikethrough)"

type RowTexts = dict[str, str]  # cell text by ledger column
type Form = Literal[
    "",
    "yes",
    "no",
    "partial",
    "unknown",
    "started",
    "result",
    "resumed",
    "closed",
    "added",
    "set",
    "retracted",
    "note_read",
    "marked",
]


class CellEdit(NamedTuple):
    """One cell's text before and after. A time in `new` is ISO 8601 with an offset."""

    old: str
    new: str
    written: str | None = None  # `new` as the source file spells it; None if only the journal has it
    is_redacted: bool = False  # `old` contained a secret, which is masked


@dataclass
class RowChange:
    """Edits to one existing row, or the cells of one appended row."""

    key: str
    fact: Form  # decides what remains of the change when the source changes
    binding: RowTexts  # the `BINDING_COLUMNS` of the edited row, or of the row that an appended row follows
    row_count: int  # of the request, before the recording
    edits: dict[str, CellEdit]
    snapshot: RowTexts  # the row after the change, in a spelling that needs no policy
    is_append: bool = False
    result_bound: float | None = None  # the latest time that an imprecise `result_at` can stand for
    journal_row_id: int | None = None  # set if the change is a row of a script's journal, and so is never replayed
    match_count: int = 1  # of the rows that had `binding`, before the recording
    stop_texts: list[str] = field(default_factory=list)  # for `resumed`: the texts in `STOP_COLUMNS` that it overrides
    file_cells: dict[str, tuple[str, str]] = field(default_factory=dict)  # of a team's sheet: old and new, by header
    withdrawn: list[str] = field(default_factory=list)  # for `retracted`: earlier values of the column in `edits`


@dataclass
class Recording:
    """One entry of the journal's recordings table."""

    user: str
    recorded_at: float
    note: str = ""
    changes: list[RowChange] = field(default_factory=list)
    skipped_lines: list[str] = field(default_factory=list)  # digests of acknowledged lines
    added_columns: list[str] = field(default_factory=list)  # to the source file
    receipts: list[dict[str, Any]] = field(default_factory=list)  # documents of `evidence.receipts`
    position: int = 0  # in the journal's history, shared with the observation of its cells; its ID in release 0.2.0
    # Set when it is stored or loaded.
    id: int | None = None
    journal: str | None = field(default=None, repr=False)  # its location, which may contain a password
