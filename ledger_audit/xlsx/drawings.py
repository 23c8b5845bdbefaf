"""The chart, drawing and note parts of a new workbook."""

import math
import re
from collections.abc import Mapping, Sequence

from ..model.columns import get_column_letter
from ..tables.cell_writes import CellAddress
from .markup import (
    MAIN_NAMESPACE,
    RELATIONSHIPS_NAMESPACE,
    SCHEMAS,
    CellRange,
    build_element,
    escape_text,
    quote_sheet_name,
)
from .sheets import Chart, Comment, Series, Sheet

SHAPES_PER_BLOCK = 1024  # VML shape IDs are allocated in blocks, and no two sheets may share one
_MAX_NOTE_LENGTH = 1000
_DRAWING = f"{SCHEMAS}/drawingml/2006"
_NAMESPACES = f'xmlns:a="{_DRAWING}/main" xmlns:c="{_DRAWING}/chart" xmlns:r="{RELATIONSHIPS_NAMESPACE}"'


def build_chart(chart: Chart, sheet: Sheet) -> str:
    """Return the part for `chart`, with a copy of the values that it reads from `sheet`."""
    series = "".join(_build_series(chart, index, item, sheet) for index, item in enumerate(chart.series))
    is_line, is_horizontal = chart.kind == "line", chart.kind == "bar"
    grouping = "stacked" if chart.is_stacked else "standard" if is_line else "clustered"
    plot = build_element(
        "c:lineChart" if is_line else "c:barChart",
        "" if is_line else _build_values(barDir="bar" if is_horizontal else "col"),
        _build_values(grouping=grouping, varyColors=0),
        series,
        _build_values(marker=1) if is_line else _build_values(gapWidth=50, overlap=100 * chart.is_stacked),
        _build_values(axId=1) + _build_values(axId=2),
    )
    ticks = _build_values(majorTickMark="none", minorTickMark="none", tickLblPos="nextTo")
    axis_line = _build_outline("#D1D5DB")
    # Horizontal bars are listed bottom-up unless their axis is reversed, which also moves the value axis to the top.
    category_axis = (
        f"<c:catAx>{_build_axis_start(1, 'maxMin' if is_horizontal else 'minMax', 'l' if is_horizontal else 'b')}"
        f"{ticks}{axis_line}{_build_values(crossAx=2, crosses='autoZero', auto=0)}</c:catAx>"
    )
    value_axis = (
        f"<c:valAx>{_build_axis_start(2, 'minMax', 'b' if is_horizontal else 'l')}"
        f"<c:majorGridlines>{_build_outline('#E5E7EB')}</c:majorGridlines>"
        f"{build_element('c:numFmt', formatCode=chart.number_format, sourceLinked=False)}{ticks}"
        "<c:spPr><a:ln><a:noFill/></a:ln></c:spPr>"
        f"{_build_values(crossAx=1, crosses='max' if is_horizontal else 'autoZero', crossBetween='between')}"
        f"{_build_major_unit(chart, sheet)}</c:valAx>"
    )
    title = f'<a:p><a:r><a:rPr sz="1200" b="1"/><a:t>{escape_text(chart.title)}</a:t></a:r></a:p>'
    legend = build_element("c:legend", _build_values(legendPos="b", overlay=0)) if len(chart.series) > 1 else ""
    return (
        f"<c:chartSpace {_NAMESPACES}>{_build_values(roundedCorners=0)}<c:chart>"
        f"<c:title><c:tx><c:rich><a:bodyPr/>{title}</c:rich></c:tx>{_build_values(overlay=0)}</c:title>"
        f"{_build_values(autoTitleDeleted=0)}<c:plotArea><c:layout/>{plot}{category_axis}{value_axis}</c:plotArea>"
        f"{legend}{_build_values(plotVisOnly=1, dispBlanksAs='gap')}</c:chart>"
        f"<c:spPr>{_build_fill('#FFFFFF')}<a:ln><a:noFill/></a:ln></c:spPr></c:chartSpace>"
    )


def _build_series(chart: Chart, index: int, series: Series, sheet: Sheet) -> str:
    is_line = chart.kind == "line"
    return build_element(
        "c:ser",
        _build_values(idx=index, order=index),
        f"<c:tx><c:v>{escape_text(series.name)}</c:v></c:tx>",
        _build_outline(series.color, 25400) if is_line else f"<c:spPr>{_build_fill(series.color)}</c:spPr>",
        build_element("c:marker", _build_values(symbol="none")) if is_line else _build_values(invertIfNegative=0),
        build_element("c:cat", _build_reference("str", chart.categories, sheet)),
        build_element("c:val", _build_reference("num", series.values, sheet)),
        _build_values(smooth=0) if is_line else "",
    )


def _get_values(reference: str, sheet: Sheet) -> list[str | float]:
    top, left, bottom, right = CellRange.parse_reference(reference)
    rows = sheet.title_rows[top - 1 : bottom]
    return [row.cells[index][0] if index < len(row.cells) else "" for row in rows for index in range(left, right + 1)]


def _is_number(value: str | float) -> bool:
    return not isinstance(value, str) and math.isfinite(value)


def _build_reference(value_type: str, reference: str, sheet: Sheet) -> str:
    values = _get_values(reference, sheet)
    points = (
        f'<c:pt idx="{index}"><c:v>{escape_text(str(value))}</c:v></c:pt>'
        for index, value in enumerate(values)
        if _is_number(value) or (value_type == "str" and isinstance(value, str))
    )
    formula = f"{quote_sheet_name(sheet.name)}!{CellRange.parse_reference(reference).format_reference(True)}"
    cache = build_element(f"c:{value_type}Cache", _build_values(ptCount=len(values)), *points)
    return build_element(f"c:{value_type}Ref", build_element("c:f", escape_text(formula)), cache)


def _build_major_unit(chart: Chart, sheet: Sheet) -> str:
    """An automatic axis over small counts has fractional steps, which an integer format shows as repeated labels."""
    values = [float(v) for series in chart.series for v in _get_values(series.values, sheet) if _is_number(v)]
    return _build_values(majorUnit=1) if chart.number_format == "#,##0" and max(values, default=0) <= 8 else ""


def _build_axis_start(axis_id: int, orientation: str, position: str) -> str:
    scaling = build_element("c:scaling", _build_values(orientation=orientation))
    return _build_values(axId=axis_id) + scaling + _build_values(delete=0, axPos=position)


def _build_values(**values: object) -> str:
    return "".join(build_element(f"c:{tag}", val=value) for tag, value in values.items())


def _build_fill(color: str) -> str:
    return build_element("a:solidFill", build_element("a:srgbClr", val=color.removeprefix("#")))


def _build_outline(color: str, width_emu: int = 9525) -> str:
    return build_element("c:spPr", build_element("a:ln", _build_fill(color), w=width_emu))


def build_drawing(charts: Sequence[Chart], relationship_ids: Sequence[str]) -> str:
    """Return the part that positions `charts` on their sheet."""
    anchors = []
    for number, (chart, relationship_id) in enumerate(zip(charts, relationship_ids, strict=True), 1):
        top, left, bottom, right = CellRange.parse_reference(chart.anchor)
        corners = "".join(
            f"<{tag}><col>{column}</col><colOff>0</colOff><row>{row}</row><rowOff>0</rowOff></{tag}>"
            for tag, column, row in (("from", left, top - 1), ("to", right + 1, bottom))
        )
        properties = build_element("cNvPr", id=number + 1, name=f"Chart {number}", descr=chart.title)
        anchors.append(
            f'<twoCellAnchor>{corners}<graphicFrame macro=""><nvGraphicFramePr>{properties}<cNvGraphicFramePr/>'
            '</nvGraphicFramePr><xfrm><a:off x="0" y="0"/><a:ext cx="0" cy="0"/></xfrm>'
            f'<a:graphic><a:graphicData uri="{_DRAWING}/chart"><c:chart r:id="{relationship_id}"/></a:graphicData>'
            "</a:graphic></graphicFrame><clientData/></twoCellAnchor>"
        )
    return f'<wsDr xmlns="{_DRAWING}/spreadsheetDrawing" {_NAMESPACES}>{"".join(anchors)}</wsDr>'


def build_notes(notes: Mapping[CellAddress, Comment]) -> str:
    """Return the part with the text of `notes`."""
    authors = sorted({note.author for note in notes.values()})
    comments = "".join(
        f'<comment ref="{get_column_letter(index)}{number}" authorId="{authors.index(author)}"><text>'
        '<t xml:space="preserve">'
        f"{escape_text(re.sub(r'[\x00-\x09\x0b-\x1f]', ' ', text[:_MAX_NOTE_LENGTH]))}</t></text></comment>"
        for (number, index), (text, author) in sorted(notes.items())
    )
    names = build_element("authors", *(build_element("author", escape_text(author)) for author in authors))
    return build_element("comments", names, build_element("commentList", comments), xmlns=MAIN_NAMESPACE)


def build_note_shapes(notes: Mapping[CellAddress, Comment], blocks: range) -> str:
    """Return the VML part with a box for each of `notes`, without which Excel shows none."""
    shapes = "".join(
        f'<v:shape id="_x0000_s{shape_id}" type="#_x0000_t202" fillcolor="#ffffe1" o:insetmode="auto" '
        'style="position:absolute;width:240pt;height:90pt;visibility:hidden"><v:fill color2="#ffffe1"/>'
        '<v:textbox/><x:ClientData ObjectType="Note"><x:MoveWithCells/><x:SizeWithCells/>'
        f"<x:Anchor>{index + 1}, 15, {number - 1}, 2, {index + 4}, 15, {number + 5}, 2</x:Anchor>"
        f"<x:AutoFill>False</x:AutoFill><x:Row>{number - 1}</x:Row><x:Column>{index}</x:Column>"
        "</x:ClientData></v:shape>"
        for shape_id, (number, index) in enumerate(sorted(notes), blocks.start * SHAPES_PER_BLOCK + 1)
    )
    return (
        '<xml xmlns:v="urn:schemas-microsoft-com:vml" xmlns:o="urn:schemas-microsoft-com:office:office" '
        'xmlns:x="urn:schemas-microsoft-com:office:excel"><o:shapelayout v:ext="edit">'
        f'<o:idmap v:ext="edit" data="{",".join(map(str, blocks))}"/></o:shapelayout>'
        '<v:shapetype id="_x0000_t202" coordsize="21600,21600" o:spt="202" path="m,l,21600r21600,l21600,xe">'
        f'<v:stroke joinstyle="miter"/><v:path gradientshapeok="t" o:connecttype="rect"/></v:shapetype>{shapes}</xml>'
    )
