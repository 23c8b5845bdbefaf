"""Write sheets as a new xlsx file."""

import io
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from zipfile import ZIP64_LIMIT, ZIP_DEFLATED, ZipFile

import numpy as np

from ..i18n.translator import Translator
from ..model.columns import get_column_letter
from ..tables.cell_writes import CellAddress
from ..tables.strings import to_string_array
from .drawings import SHAPES_PER_BLOCK, build_chart, build_drawing, build_note_shapes, build_notes
from .markup import (
    DECLARATION,
    MAIN_NAMESPACE,
    RELATIONSHIPS_NAMESPACE,
    SCHEMAS,
    CellRange,
    build_element,
    escape_text,
    quote_sheet_name,
)
from .rows import CellColumn, encode_cell, encode_rows, estimate_size
from .sheets import HEADER_STYLE, CellIndex, Row, Sheet, count_lines, split_sheet_rows, truncate_cells
from .stylesheet import Stylesheet

_LINK_STYLE = {"underline": True, "font_color": "#1D4ED8"}
_MAX_FITTED_ROWS = 5_000
_A4 = 9
_ROOT_ATTRIBUTES = f'xmlns="{MAIN_NAMESPACE}" xmlns:r="{RELATIONSHIPS_NAMESPACE}"'
_WORKBOOK_PART = "xl/workbook.xml"
# By relationship type: the part's name, where {} is its number, and the end of its content type.
_PART_TYPES = {
    "officeDocument": (_WORKBOOK_PART, "spreadsheetml.sheet.main+xml"),
    "styles": ("xl/styles.xml", "spreadsheetml.styles+xml"),
    "worksheet": ("xl/worksheets/sheet{}.xml", "spreadsheetml.worksheet+xml"),
    "comments": ("xl/comments{}.xml", "spreadsheetml.comments+xml"),
    "vmlDrawing": ("xl/drawings/vmlDrawing{}.vml", "vmlDrawing"),
    "drawing": ("xl/drawings/drawing{}.xml", "drawing+xml"),
    "chart": ("xl/charts/chart{}.xml", "drawingml.chart+xml"),
}


def build_workbook(sheets: list[Sheet], translate: Translator) -> bytes:
    """Return `sheets` as an xlsx file. Rows beyond Excel's limit continue on further worksheets."""
    output = io.BytesIO()
    with ZipFile(output, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        package, entries, names = _Package(archive), list[str](), list[str]()
        package.add_part("", "officeDocument")
        for index, worksheet in enumerate(_split_sheets(sheets, package, translate)):
            part, relationship_id = package.add_part(_WORKBOOK_PART, "worksheet")
            worksheet.write_parts(part, is_selected=not index)
            entries.append(build_element("sheet", name=worksheet.sheet.name, sheetId=index + 1, r__id=relationship_id))
            names += worksheet.build_defined_names(index)
        package.write_part(package.add_part(_WORKBOOK_PART, "styles")[0], package.styles.serialize())
        content = "<bookViews><workbookView/></bookViews>" + build_element("sheets", *entries)
        content += _build_list("definedNames", names)
        package.write_part(_WORKBOOK_PART, f"<workbook {_ROOT_ATTRIBUTES}>{content}</workbook>")
        package.write_manifests()
    return output.getvalue()


def _split_sheets(sheets: list[Sheet], package: _Package, translate: Translator) -> Iterator[_Worksheet]:
    for sheet in sheets:
        for name, rows in split_sheet_rows(sheet, translate):
            continued = replace(sheet, name=name, title_rows=[], merged_ranges=(), charts=(), page_breaks=())
            yield _Worksheet(continued if rows.start else sheet, rows, package, translate)


def _build_list(tag: str, children: Iterable[str], **attributes: object) -> str:
    """Return "" for no `children`, since Excel rejects an empty list element."""
    return build_element(tag, content, **attributes) if (content := "".join(children)) else ""


class _Package:
    """The parts written so far, their relationships and their shared styles."""

    def __init__(self, archive: ZipFile) -> None:
        self.archive, self.styles = archive, Stylesheet()
        self.next_shape_block = 1
        self._part_counts = Counter[str]()
        self._content_types: list[str] = []
        self._relationships = defaultdict[str, list[str]](list)

    def add_part(self, parent: str, part_type: str) -> tuple[str, str]:
        """Declare a part that `parent` refers to. Return its name and the ID of the relationship."""
        template, suffix = _PART_TYPES[part_type]
        self._part_counts[part_type] += 1
        name, siblings = template.format(self._part_counts[part_type]), self._relationships[parent]
        content_type = f"application/vnd.openxmlformats-officedocument.{suffix}"
        self._content_types.append(build_element("Override", PartName=f"/{name}", ContentType=content_type))
        target = ("../" * (parent.count("/") - 1) + name.removeprefix("xl/")) if parent else name
        identifier, type_uri = f"rId{len(siblings) + 1}", f"{RELATIONSHIPS_NAMESPACE}/{part_type}"
        siblings.append(build_element("Relationship", Id=identifier, Type=type_uri, Target=target))
        return name, identifier

    def write_part(self, name: str, xml: str) -> None:
        with self.archive.open(name, "w") as file:
            file.write((xml if name.endswith(".vml") else DECLARATION + xml).encode())

    def write_manifests(self) -> None:
        namespace = f"{SCHEMAS}/package/2006"
        for parent, relationships in self._relationships.items():
            directory, separator, name = parent.rpartition("/")
            xml = build_element("Relationships", *relationships, xmlns=f"{namespace}/relationships")
            self.write_part(f"{directory}{separator}_rels/{name}.rels", xml)
        defaults = {"rels": "application/vnd.openxmlformats-package.relationships+xml", "xml": "application/xml"}
        types = [build_element("Default", Extension=key, ContentType=value) for key, value in defaults.items()]
        xml = build_element("Types", *types, *self._content_types, xmlns=f"{namespace}/content-types")
        self.write_part("[Content_Types].xml", xml)


class _Worksheet:
    """The title rows and header of `sheet`, followed by `rows` of its columns."""

    def __init__(self, sheet: Sheet, rows: range, package: _Package, translate: Translator) -> None:
        self.sheet, self.rows, self.package = sheet, rows, package
        self.truncate_cells = partial(truncate_cells, translate=translate)
        header_number = len(sheet.title_rows) + 1
        self.table = CellRange(header_number, 0, header_number + len(rows), len(sheet.columns) - 1)

    def write_parts(self, part: str, is_selected: bool) -> None:
        """Write the worksheet as `part`, and the parts of its charts and notes."""
        head = self._build_head(is_selected) + "<sheetData>" + "".join(self._encode_title_rows())
        tail = "</sheetData>" + self._build_tail() + self._write_charts(part) + self._write_notes(part)
        columns = self._build_columns()
        with self.package.archive.open(part, "w", force_zip64=estimate_size(columns) > 0.8 * ZIP64_LIMIT) as file:
            file.write(f"{DECLARATION}<worksheet {_ROOT_ATTRIBUTES}>{head}".encode())
            if self.rows:
                file.writelines(encode_rows(columns, self.rows, self.table.top + 1, _estimate_heights(self.sheet)))
            file.write(f"{tail}</worksheet>".encode())

    def build_defined_names(self, index: int) -> list[str]:
        """Return the filter's range, the print area and the repeated header row of the sheet at `index`."""
        if not self.sheet.columns:
            return []
        prefix, top = escape_text(quote_sheet_name(self.sheet.name)) + "!", self.table.top
        build_name = partial(build_element, "definedName", localSheetId=index)
        last_letter = get_column_letter((self.sheet.printed_column_count or len(self.sheet.columns)) - 1)
        return [
            build_name(prefix + self.table.format_reference(True), name="_xlnm._FilterDatabase", hidden=True),
            build_name(f"{prefix}$A$1:${last_letter}${self.table.bottom}", name="_xlnm.Print_Area"),
            build_name(f"{prefix}${top}:${top}", name="_xlnm.Print_Titles"),
        ]

    def _build_head(self, is_selected: bool) -> str:
        sheet, pane = self.sheet, ""
        if sheet.columns:
            pane = build_element(
                "pane",
                xSplit=sheet.frozen_columns or None,
                ySplit=self.table.top,
                topLeftCell=f"{get_column_letter(sheet.frozen_columns)}{self.table.top + 1}",
                activePane="bottomRight" if sheet.frozen_columns else "bottomLeft",
                state="frozen",
            )
        view = build_element("sheetView", pane, showGridLines=bool(pane), tabSelected=is_selected, workbookViewId=0)
        column_count = max(1, len(sheet.columns), *(len(row.cells) for row in sheet.title_rows))
        columns = (
            build_element("col", min=number, max=number, width=width + 0.7, customWidth=True)  # 0.7 is the padding
            for number, width in enumerate([column.width for column in sheet.columns] or sheet.widths, 1)
        )
        return (
            '<sheetPr><pageSetUpPr fitToPage="1"/></sheetPr>'
            f'<dimension ref="{CellRange(1, 0, self.table.bottom, column_count - 1).format_reference()}"/>'
            f'<sheetViews>{view}</sheetViews><sheetFormatPr defaultRowHeight="15"/>{_build_list("cols", columns)}'
        )

    def _encode_title_rows(self) -> Iterator[str]:
        header = Row([])
        for column in self.sheet.columns:
            alignment = {key: value for key, value in column.style.items() if key == "align_horizontal"}
            header.cells.append((column.header, HEADER_STYLE | alignment | column.header_style))
        for number, row in enumerate([*self.sheet.title_rows, header], 1):
            texts = self.truncate_cells(to_string_array([str(value) for value, _ in row.cells])).to_pylist()
            cells = (
                encode_cell(
                    f"{get_column_letter(index)}{number}",
                    texts[index] if isinstance(value, str) else value,
                    self.package.styles.register_style(style),
                )
                for index, (value, style) in enumerate(row.cells)
            )
            yield build_element("row", *cells, r=number, ht=row.height, customHeight=True if row.height else None)

    def _build_columns(self) -> list[CellColumn]:
        sheet, register_style = self.sheet, self.package.styles.register_style
        columns = [
            CellColumn(column.text.map_values(self.truncate_cells), column.numbers, register_style(column.style), {})
            for column in sheet.columns
        ]
        for (row, index), style in (sheet.fills | dict.fromkeys(sheet.links, _LINK_STYLE)).items():
            columns[index].row_style_ids[row] = register_style(sheet.columns[index].style | style)
        return columns

    def _build_tail(self) -> str:
        """Return the elements that follow the rows, in the order that the schema requires."""
        sheet, breaks = self.sheet, self.sheet.page_breaks
        links = (
            f'<hyperlink ref="{get_column_letter(index)}{number}" location="{escape_text(target)}"/>'
            for (number, index), target in self._locate_cells(sheet.links).items()
        )
        orientation = "landscape" if sheet.is_landscape or sheet.columns else "portrait"
        page_breaks = (build_element("brk", id=number, max=16383, man=True) for number in breaks)
        elements = [
            build_element("autoFilter", ref=self.table.format_reference()) if sheet.columns else "",
            _build_list("mergeCells", (build_element("mergeCell", ref=cells) for cells in sheet.merged_ranges)),
            *self._build_highlights(),
            _build_list("hyperlinks", links),
            '<pageMargins left="0.5" right="0.5" top="0.6" bottom="0.6" header="0.3" footer="0.3"/>',
            build_element("pageSetup", paperSize=_A4, fitToWidth=1, fitToHeight=0, orientation=orientation),
            "<headerFooter><oddFooter>&amp;L&amp;A&amp;R&amp;P / &amp;N</oddFooter></headerFooter>",
            _build_list("rowBreaks", page_breaks, count=len(breaks), manualBreakCount=len(breaks)),
        ]
        return "".join(elements)

    def _build_highlights(self) -> Iterator[str]:
        priority = 0
        for index, column in enumerate(self.sheet.columns if self.rows else ()):
            rules = [
                build_element(
                    "cfRule",
                    build_element("formula", escape_text('"' + text.replace('"', '""') + '"')),
                    type="cellIs",
                    dxfId=self.package.styles.register_highlight(style),
                    priority=priority + offset,
                    operator="equal",
                )
                for offset, (text, style) in enumerate(column.highlights.items(), 1)
            ]
            priority += len(rules)
            cells = CellRange(self.table.top + 1, index, self.table.bottom, index)
            yield _build_list("conditionalFormatting", rules, sqref=cells.format_reference())

    def _write_charts(self, part: str) -> str:
        if not (charts := self.sheet.charts):
            return ""
        drawing, drawing_id = self.package.add_part(part, "drawing")
        chart_parts = dict(self.package.add_part(drawing, "chart") for _ in charts)
        for name, chart in zip(chart_parts, charts, strict=True):
            self.package.write_part(name, build_chart(chart, self.sheet))
        self.package.write_part(drawing, build_drawing(charts, list(chart_parts.values())))
        return build_element("drawing", r__id=drawing_id)

    def _write_notes(self, part: str) -> str:
        if not (notes := self._locate_cells(self.sheet.notes)):
            return ""
        package = self.package
        blocks = range(package.next_shape_block, package.next_shape_block + len(notes) // SHAPES_PER_BLOCK + 1)
        package.next_shape_block = blocks.stop
        shapes, shapes_id = package.add_part(part, "vmlDrawing")
        package.write_part(shapes, build_note_shapes(notes, blocks))
        package.write_part(package.add_part(part, "comments")[0], build_notes(notes))
        return build_element("legacyDrawing", r__id=shapes_id)

    def _locate_cells[T](self, values: dict[CellIndex, T]) -> dict[CellAddress, T]:
        offset = self.table.top + 1 - self.rows.start
        return {(row + offset, index): value for (row, index), value in values.items() if row in self.rows}


def _estimate_heights(sheet: Sheet) -> dict[int, float]:
    """Excel fits a row to its wrapped text on opening. LibreOffice does not, so the first rows get an estimate."""
    if not (wrapped := [column for column in sheet.columns if column.style.get("wrap_text")]):
        return {}
    rows = np.arange(min(wrapped[0].text.size, _MAX_FITTED_ROWS))
    lines = np.max([count_lines(column.text.take_rows(rows), column.width) for column in wrapped], axis=0)
    return dict(enumerate((16 * lines.clip(1, 16) + 4).tolist()))
