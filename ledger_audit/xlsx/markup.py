"""Namespaces, escaping, element construction and cell references."""

import re
from functools import cache
from typing import NamedTuple, Self

from ..model.columns import get_column_letter

DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
SCHEMAS = "http://schemas.openxmlformats.org"
MAIN_NAMESPACE = f"{SCHEMAS}/spreadsheetml/2006/main"
RELATIONSHIPS_NAMESPACE = f"{SCHEMAS}/officeDocument/2006/relationships"
MAX_ROW_NUMBER, MAX_COLUMN_COUNT = 1_048_576, 16_384
NOTE_AUTHOR = "ledger-audit"

# What XML cannot contain, and an underscore that would begin the _xHHHH_ escape for it.
_UNREPRESENTABLE = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_REFERENCE = re.compile(r"\$?([A-Z]*)\$?(\d*)")


def escape_codes(text: str) -> str:
    """Replace each character of `text` that XML cannot contain with its _xHHHH_ escape."""
    return _UNREPRESENTABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def escape_text(text: str) -> str:
    """Return `text` as the content of an element or of a double-quoted attribute."""
    return escape_codes(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace('"', "&quot;")


def build_element(tag: str, /, *children: str, **attributes: object) -> str:
    """Return an element whose `children` are XML. `None` omits an attribute, and `r__id` names `r:id`."""
    start = tag + "".join(
        f' {name.replace("__", ":")}="{int(value) if isinstance(value, bool) else escape_text(str(value))}"'
        for name, value in attributes.items()
        if value is not None
    )
    return f"<{start}>{content}</{tag}>" if (content := "".join(children)) else f"<{start}/>"


def quote_sheet_name(name: str) -> str:
    """Return the sheet `name` as a formula spells it."""
    return "'" + name.replace("'", "''") + "'"


@cache
def get_column_index(letters: str) -> int:
    """Return 0 for A and 26 for AA."""
    return 26 * (get_column_index(letters[:-1]) + 1) + ord(letters[-1]) - ord("A") if letters else -1


class CellRange(NamedTuple):
    """A rectangle with inclusive bounds: one-based row numbers and zero-based column indices."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def parse_reference(cls, reference: str) -> Self:
        """Parse a `reference` such as B2, $A$1:$F$9, G:G or 1:3. Raises `ValueError`."""
        first, _, last = reference.partition(":")
        start, end = _REFERENCE.fullmatch(first), _REFERENCE.fullmatch(last or first)
        if not (reference and start and end):
            raise ValueError(f"reference {reference!r} is not a cell range")
        right = get_column_index(end[1]) if end[1] else MAX_COLUMN_COUNT - 1
        return cls(int(start[2] or 1), max(get_column_index(start[1]), 0), int(end[2] or MAX_ROW_NUMBER), right)

    def format_reference(self, is_absolute: bool = False) -> str:
        mark = "$" * is_absolute
        corners = dict.fromkeys([(self.top, self.left), (self.bottom, self.right)])
        return ":".join(f"{mark}{get_column_letter(index)}{mark}{number}" for number, index in corners)

    def contains_cell(self, row_number: int, column_index: int) -> bool:
        return self.top <= row_number <= self.bottom and self.left <= column_index <= self.right

    def overlaps_range(self, other: CellRange) -> bool:
        has_common_row = self.top <= other.bottom and other.top <= self.bottom
        return has_common_row and self.left <= other.right and other.left <= self.right
