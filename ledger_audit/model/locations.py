"""Where a ledger row came from."""

from typing import NamedTuple


class SourceLocation(NamedTuple):
    source: str
    sheet: str | None
    row: int  # as a spreadsheet shows it
