"""Namespaces, escaping, element construction and cell references."""

import re
from functools import cache
from typing import NamedTuple, Self
from xml.etree.ElementTree import Element, fromstring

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


def is_true(value: str | None) -> bool:
    return value in ("1", "true")


def get_prefix(xml: bytes, tag: bytes) -> bytes:
    """Return the namespace prefix, with its colon, of the first `tag` element in `xml`. Usually there is none."""
    return match[1] if (match := re.search(rb"<(\w+:|)%b\b" % tag, xml)) else b""


def get_attribute(element: bytes, name: str) -> str | None:
    """Return the raw value of the attribute `name` in the start tag of `element`."""
    match = _compile_attribute(name).match(element)
    return match[3].decode() if match else None


def set_attribute(element: bytes, name: str, value: object) -> bytes:
    """Return `element` with the attribute `name` set to `value` in its start tag, or removed if `value` is None."""
    attribute = b"" if value is None else f' {name}="{escape_text(str(value))}"'.encode()
    if match := _compile_attribute(name).match(element):
        return match[1] + attribute + element[match.end() :]
    return re.sub(rb"^<[\w:]+", lambda tag: tag[0] + attribute, element)


@cache
def _compile_attribute(name: str) -> re.Pattern[bytes]:
    others = rb"""(?:\s+[\w:.-]+\s*=\s*(?:"[^"]*"|'[^']*'))*?"""
    return re.compile(rb"""(<[\w:]+%b)\s+%b\s*=\s*(["'])(.*?)\2""" % (others, name.encode()))


@cache
def compile_element(tag: str) -> re.Pattern[bytes]:
    """Return a pattern for a whole `tag` element with any namespace prefix. The element must not contain itself."""
    return re.compile(rb"(?s)<(?:\w+:)?%b(?=[\s/>])[^>]*?(?:/>|>.*?</(?:\w+:)?%b>)" % (tag.encode(), tag.encode()))


def parse_fragment(xml: bytes) -> Element:
    """Parse an element that was cut from a part, without its namespace prefixes."""
    return fromstring(re.sub(rb"(</?)\w+:", rb"\1", xml))


def find_merged_ranges(xml: bytes) -> list[CellRange]:
    """Return the merged ranges of the worksheet part `xml`, or of its end."""
    tail = xml[max(0, xml.rfind(b"sheetData>")) :]
    references = re.findall(rb"""mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""", tail)
    return [CellRange.parse_reference(reference.decode()) for reference in references]


def get_rich_text(element: Element) -> str:
    """Return the text of a shared string, inline string or note, without its phonetic guide."""
    text = "".join(part.text or "" for path in ("{*}t", "{*}r/{*}t") for part in element.iterfind(path))
    return re.sub(r"_x((?![dD][89a-fA-F])[0-9A-Fa-f]{4})_", lambda code: chr(int(code[1], 16)), text)
