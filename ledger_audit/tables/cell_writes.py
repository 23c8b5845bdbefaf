"""What the workbook and CSV editors are asked to write, and how they decline."""

from typing import Literal, NamedTuple

type CellAddress = tuple[int, int]  # row number as a spreadsheet shows it, zero-based column index


class CellWrite(NamedTuple):
    """Set one cell to `text`, which a workbook stores as `value_type` if it can."""

    row_number: int
    column_index: int
    text: str
    value_type: Literal["text", "number", "time"] = "text"
    template: CellAddress | None = None  # a new cell takes this cell's format
    time_sample: CellAddress | None = None  # a time is stored as a date if this cell is one
    is_optional: bool = False  # skip the write if the cell holds a formula

    @property
    def address(self) -> CellAddress:
        return self.row_number, self.column_index


class GridEdit(NamedTuple):
    """Writes to one sheet or CSV file. Cells beyond `last_row` or `column_count` extend the table."""

    sheet: str | None
    header_row: int
    last_row: int
    column_count: int
    writes: list[CellWrite]


class NotEditableError(Exception):
    """The file cannot take an edit, so only the journal does. `cause` is a key of [record.journal_only]."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause
