"""What a worksheet part holds besides its values. Positions are zero-based (row, column) pairs.

These are pattern searches: a second pass with openpyxl takes 12 times as long as reading the values.
"""

import html
import re
from collections.abc import Collection, Iterator
from xml.etree.ElementTree import Element

from ..model.columns import get_column_letter
from ..tables.strings import contains_pattern
from .cell_formats import is_struck
from .markup import (
    CellRange,
    compile_element,
    find_merged_ranges,
    get_attribute,
    get_column_index,
    get_prefix,
    get_rich_text,
    parse_fragment,
)
from .package import Package
from .sheets import Comment
from .worksheet import find_cells, find_row_offsets

type Position = tuple[int, int]

# Past column Z or row 1,099,999.
_DISTANT_CELL = r'c r="[A-Z](?:[A-Z]+\d+|(?:1[1-9]|[2-9]\d|\d{3,})\d{5})"[^>/]*>'
_VALUE = re.compile(rb"<(?:\w+:)?[vt](?:\s[^>]*)?>([^<]+)")
_MAX_ALTERNATIVES = 200


class SheetScanner:
    """Searches the worksheet `sheet_name` of the workbook `data`."""

    def __init__(self, data: bytes, sheet_name: str) -> None:
        self.package = Package(data)
        self.part = self.package.find_sheet(sheet_name)[1]
        self.xml = self.package.read_part(self.part)
        # An element's literal name, with the document's namespace prefix, lets `re` skip to each occurrence.
        self.prefix = get_prefix(self.xml[:10_000], b"worksheet")

    def measure_distant_cells(self) -> tuple[int, int]:
        """Return the sheet's row count and column count, or zeros if no value is past column Z or row 1,099,999."""
        if not contains_pattern(self.xml, _DISTANT_CELL):
            return 0, 0
        cells = re.findall(rb'c r="([A-Z]{1,3})(\d+)"[^>/]*>', self.xml)
        last_index = max((get_column_index(name.decode()) for name in {letters for letters, _ in cells}), default=-1)
        return max((int(number) for _, number in cells), default=0), last_index + 1

    def find_merged_ranges(self) -> list[tuple[Position, Position]]:
        return [((top - 1, left), (bottom - 1, right)) for top, left, bottom, right in find_merged_ranges(self.xml)]

    def find_unsaved_formulas(self) -> Iterator[tuple[int, int, str]]:
        """Yield the row, column and text of each formula that has no saved result."""
        # Libraries that cannot calculate set fullCalcOnLoad, and save 0 as the result of every formula.
        result = rb"<[\w:]+\s*/>|<[\w:]+></[\w:]+>" + rb"|<[\w:]+>0</[\w:]+>" * self.package.has_flag("fullCalcOnLoad")
        tag = self.prefix + b"f"
        pattern = rb"<%b(?:\s[^>]*)?(?:/>|>([^<]*)</%b>)\s*(?:%b)?\s*</[\w:]*c>" % (tag, tag, result)
        for match in re.finditer(pattern, self.xml) if contains_pattern(self.xml, pattern.decode()) else ():
            cell = self.xml[self.xml.rfind(b"<", 0, match.start()) : match.start()]
            if get_attribute(cell, "t") in (None, "n"):  # an empty result is valid in a cell of type text
                yield *_parse_position(get_attribute(cell, "r") or ""), "=" + html.unescape((match[1] or b"").decode())

    def has_readable_formats(self) -> bool:
        """Return whether each cell's address precedes its style, as spreadsheets and libraries write them."""
        return not contains_pattern(self.xml, r'[<:]c(?: t="\w+")? s="[1-9]')

    def find_number_formats(self, column: int, pattern: re.Pattern[str]) -> dict[int, str]:
        """Return, by row, the number formats in `column` that match `pattern`."""
        formats = self.package.cell_formats
        codes = {
            b"%d" % key: item.number_format for key, item in formats.items() if pattern.fullmatch(item.number_format)
        }
        if not codes:
            return {}
        cells = rb' r="%b(\d+)"[^>]*? s="(%b)"' % (get_column_letter(column).encode(), b"|".join(codes))
        return {int(number) - 1: codes[style_id] for number, style_id in re.findall(cells, self.xml)}

    def find_struck_cells(self) -> Iterator[Position]:
        """Yield the cells with a value that is struck through: by the cell's font, its row's, or that of every run."""
        styles = {str(key) for key, item in self.package.cell_formats.items() if item.is_struck}
        strings = self._find_struck_strings()
        markers = [rf"""\ss=["'](?:{"|".join(styles)})["']"""] * bool(styles)
        markers += [rf"""t=["']s["'][^>]*>\s*<{self.prefix.decode()}v>(?:{"|".join(strings)})<"""] * bool(strings)
        markers += ["strike"] * (b"strike" in self.xml)
        if not markers:
            return
        # Many struck strings would make the pattern slower than parsing every row.
        marker = re.compile("|".join(markers).encode() if len(strings) <= _MAX_ALTERNATIVES else b"<")
        for number, start, end in find_row_offsets(self.xml, self.prefix):
            if marker.search(self.xml, start, end):
                row = self.xml[start:end]
                yield from ((number - 1, index) for index in _find_struck_columns(row, styles, strings))

    def _find_struck_strings(self) -> set[str]:
        xml = self.package.read_shared_strings()
        if b"strike" not in xml:
            return set()
        strings = enumerate(compile_element("si").findall(xml))
        return {
            str(index) for index, string in strings if b"strike" in string and _is_wholly_struck(parse_fragment(string))
        }

    def read_comments(self) -> dict[Position, Comment]:
        """Return each note and each comment thread."""
        comments: dict[Position, Comment] = {}
        for root in map(self.package.parse_part, self.package.find_parts(self.part, "comments").values()):
            authors = {str(index): name.text or "" for index, name in enumerate(root.iterfind("{*}authors/*"))}
            for note in root.iterfind("{*}commentList/*"):
                text, author = "".join(map(get_rich_text, note)), authors.get(note.get("authorId", ""), "")
                comments[_parse_position(note.attrib["ref"])] = Comment(text, author)
        threads: dict[Position, list[str]] = {}
        for root in map(self.package.parse_part, self.package.find_parts(self.part, "threadedComment").values()):
            for reply in root.iterfind("{*}threadedComment[@ref]"):
                threads.setdefault(_parse_position(reply.attrib["ref"]), []).append(reply.findtext("{*}text", ""))
        # Each thread also has a note, which only tells older versions of Excel about it.
        return comments | {position: Comment("\n".join(replies)) for position, replies in threads.items()}


def _parse_position(reference: str) -> Position:
    cell = CellRange.parse_reference(reference)
    return cell.top - 1, cell.left


def _find_struck_columns(row: bytes, styles: Collection[str], strings: Collection[str]) -> Iterator[int]:
    row_style = get_attribute(row, "s")
    for index, match in find_cells(row).items():
        if not (value := _VALUE.search(cell := match[0])):
            continue
        style = get_attribute(cell, "s") or "0"
        if (
            style in styles
            or (style == "0" and row_style in styles)
            or (strings and get_attribute(cell, "t") == "s" and value[1].decode() in strings)
            or (b"strike" in cell and any(map(_is_wholly_struck, parse_fragment(cell).iterfind("is"))))
        ):
            yield index


def _is_wholly_struck(string: Element) -> bool:
    runs = [run for run in string.iterfind("r") if run.findtext("t", "").strip()]
    return bool(runs) and not string.findtext("t", "").strip() and all(map(is_struck, runs))
