"""Extend the ranges that cover a ledger when it gains rows or columns."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ..tables.cell_writes import NotEditableError
from .markup import CellRange, build_element, compile_element, get_attribute, get_prefix, set_attribute
from .worksheet import Worksheet

# A string literal, or a range that is on the formula's own sheet.
_FORMULA_RANGE = re.compile(
    rb"""("[^"]*"|&quot;.*?&quot;|'[^']*')|(?<![\w!$:.])(\$?[A-Z]{1,3}\$?(\d+):\$?[A-Z]{1,3}\$?)(\d+)(?![\w(:])"""
)
_SQREF = re.compile(rb"""(\ssqref=["']|<\w+:sqref>)([^"'<]*)""")


class Growth(NamedTuple):
    """The ledger's rectangle, header included, before and after an edit."""

    old: CellRange
    new: CellRange

    def extend_rows(self, cells: CellRange) -> CellRange:
        """Return `cells` with the new rows, if it reaches the ledger's previous last row."""
        if cells.top <= self.old.bottom <= cells.bottom < self.new.bottom:
            return cells._replace(bottom=self.new.bottom)
        return cells

    def extend_filter(self, cells: CellRange) -> CellRange:
        """Return the filter range `cells` with the new rows and columns, so that a sort keeps each row whole."""
        if not cells.overlaps_range(self.old):
            return cells
        right = max(cells.right, self.new.right) if self.new.right > self.old.right else cells.right
        return self.extend_rows(cells)._replace(right=right)


def extend_sheet_ranges(sheet: Worksheet, growth: Growth) -> None:
    """Extend the used range, filter, dropdowns, conditional formats and totals of `sheet`."""

    def extend_dimension(cells: CellRange) -> CellRange:
        return cells._replace(bottom=max(cells.bottom, growth.new.bottom), right=max(cells.right, growth.new.right))

    sheet.head = _map_references(sheet.head, "dimension", extend_dimension)
    for tag in ("autoFilter", "sortState"):
        sheet.tail = _map_references(sheet.tail, tag, growth.extend_filter)
    if growth.old.top < growth.old.bottom < growth.new.bottom:
        sheet.tail = _extend_rules(sheet.tail, "dataValidation", growth, allows_overlap=False)
        sheet.tail = _extend_rules(sheet.tail, "conditionalFormatting", growth, allows_overlap=True)
        _extend_totals(sheet, growth)


def _map_references(xml: bytes, tag: str, transform: Callable[[CellRange], CellRange]) -> bytes:
    """Apply `transform` to the `ref` attribute of each `tag` element in `xml`."""

    def replace_reference(start_tag: re.Match[bytes]) -> bytes:
        if not (reference := get_attribute(start_tag[0], "ref")):
            return start_tag[0]
        new = transform(old := CellRange.parse_reference(reference))
        return start_tag[0] if new == old else set_attribute(start_tag[0], "ref", new.format_reference())

    return re.sub(rb"<(?:\w+:)?%b\s[^>]*>" % tag.encode(), replace_reference, xml)


def _extend_rules(xml: bytes, tag: str, growth: Growth, allows_overlap: bool) -> bytes:
    """Extend the ranges of each `tag` element to the new rows. Unless `allows_overlap`, stop above another's cells."""
    pattern = compile_element(tag)
    references = (cells for rule in pattern.findall(xml) for _, text in _SQREF.findall(rule) for cells in text.split())
    ranges = [] if allows_overlap else [CellRange.parse_reference(reference.decode()) for reference in references]

    def extend_reference(reference: re.Match[bytes]) -> bytes:
        new = growth.extend_rows(old := CellRange.parse_reference(reference[0].decode()))
        if new == old:
            return reference[0]
        added = new._replace(top=old.bottom + 1)
        limits = (max(other.top - 1, old.bottom) for other in ranges if other.overlaps_range(added))
        ranges.append(new := new._replace(bottom=min(limits, default=new.bottom)))
        return new.format_reference().encode()

    def extend_references(sqref: re.Match[bytes]) -> bytes:
        return sqref[1] + re.sub(rb"\S+", extend_reference, sqref[2])

    return pattern.sub(lambda rule: _SQREF.sub(extend_references, rule[0]), xml)


def _extend_totals(sheet: Worksheet, growth: Growth) -> None:
    """In formulas above and below the ledger, extend each range that covered all of its rows."""
    old, new = growth

    def extend_range(match: re.Match[bytes]) -> bytes:
        is_total = not match[1] and int(match[3]) <= old.top + 1 and old.bottom <= int(match[4]) < new.bottom
        return match[2] + b"%d" % new.bottom if is_total else match[0]

    def extend_formula(formula: re.Match[bytes]) -> bytes:
        start_tag, separator, text = formula[0].partition(b">")
        return start_tag + separator + _FORMULA_RANGE.sub(extend_range, text)

    for number in [number for number in sheet.rows if not new.top <= number <= new.bottom]:
        sheet.rows[number] = compile_element("f").sub(extend_formula, sheet.rows[number])


def get_table_range(table: bytes) -> CellRange:
    """Return the cells of the table part `table`, with its header and totals row."""
    return CellRange.parse_reference(get_attribute(compile_element("table").findall(table)[0], "ref") or "")


def extend_table(table: bytes, growth: Growth, headers: Mapping[int, str]) -> bytes:
    """Return the table part `table` with the new rows, and with a column named by each of `headers`, by index.

    Raises `NotEditableError` if a new row would overwrite its totals row, or a header is empty or not unique.
    """
    cells, pattern = get_table_range(table), compile_element("tableColumn")
    totals_row_count = int(get_attribute(compile_element("table").findall(table)[0], "totalsRowCount") or 0)
    if totals_row_count and growth.old.bottom < cells.bottom <= growth.new.bottom:
        raise NotEditableError("totals_row")
    columns = list(pattern.finditer(table))
    elements = dict(enumerate((column[0] for column in columns), cells.left))
    next_id = max(int(get_attribute(element, "id") or 0) for element in elements.values()) + 1
    tag = get_prefix(table, b"table").decode() + "tableColumn"
    for identifier, (index, header) in enumerate(sorted(headers.items()), next_id):
        element = elements.get(index) or build_element(tag, id=identifier).encode()
        elements[index] = set_attribute(element, "name", header)
    names = {(get_attribute(element, "name") or "").lower() for element in elements.values()}
    if "" in names or len(names) < len(elements):
        raise NotEditableError("table_column")
    if headers:
        table = table[: columns[0].start()] + b"".join(elements.values()) + table[columns[-1].end() :]
        table = compile_element("tableColumns").sub(lambda m: set_attribute(m[0], "count", len(elements)), table)

    def extend_range(old: CellRange) -> CellRange:
        return (old if totals_row_count else growth.extend_rows(old))._replace(right=max(elements))

    for tag in ("table", "autoFilter", "sortState"):
        table = _map_references(table, tag, extend_range)
    return table


def extend_filter_name(workbook: bytes, sheet_index: int, growth: Growth) -> bytes:
    """Return the workbook part with the hidden name of the filter on the sheet at `sheet_index` extended."""

    def extend_reference(reference: re.Match[bytes]) -> bytes:
        new = growth.extend_filter(old := CellRange.parse_reference(reference[0].decode()))
        return reference[0] if new == old else new.format_reference(is_absolute=True).encode()

    def extend_name(name: re.Match[bytes]) -> bytes:
        identity = get_attribute(name[0], "name"), get_attribute(name[0], "localSheetId")
        is_filter = identity == ("_xlnm._FilterDatabase", str(sheet_index))
        return re.sub(rb"(?<=!)[$A-Z\d:]+(?=<)", extend_reference, name[0]) if is_filter else name[0]

    return compile_element("definedName").sub(extend_name, workbook)
