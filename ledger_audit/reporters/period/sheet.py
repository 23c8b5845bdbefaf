"""The period review as a sheet with native charts."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from ...model.columns import get_column_letter
from ...tables.strings import to_string_array
from ...xlsx import sheets
from ...xlsx.sheets import HEADER_STYLE, Row, Sheet, Style, count_lines
from ..sheet_styles import AMBER, GREY, LISTED, WRAPPED
from ..summary import Summary
from .review import build_review
from .view import Chart, Rate, Table, Value

_WIDTHS = (26, 15, 20, 20, 14, 16)
_LINE_HEIGHT = 15
_PAGE_HEIGHT = 1_020  # of A4 in points, at the scale that fits `_WIDTHS`
_CHART_ROW_COUNT = 13
_SERIES_COLORS = ("#1A55A5", "#B2B7BD")
_HEADING_STYLE = {"bold": True, "font_size": 13}
_ALIGNMENTS = {"l": "left", "r": "right"}


def build_period_sheet(summary: Summary) -> Sheet:
    """Return the review of the audit's period. The values of its charts follow the last question."""
    review = build_review(summary, summary.triage.period)
    rows: list[Row] = []
    merged_ranges: list[str] = []
    block_starts: list[int] = []

    def add_row(cells: Sequence[tuple[Value, Style]], span_last: bool = False, min_height: int = 0) -> None:
        widths = list(_WIDTHS[: len(cells)])
        if span_last:
            merged_ranges.append(f"{get_column_letter(len(cells) - 1)}{len(rows) + 1}:F{len(rows) + 1}")
            widths[-1] = sum(_WIDTHS[len(cells) - 1 :])
            cells = [*cells, *[("", cells[-1][1])] * (len(_WIDTHS) - len(cells))]
        texts = [value if isinstance(value, str) else "" for value, _ in cells[: len(widths)]]
        line_count = int(count_lines(to_string_array(texts), np.array(widths)).max(initial=1))
        rows.append(Row(list(cells), max(_LINE_HEIGHT * line_count + 1, min_height)))

    add_row([(review.title, {"bold": True, "font_size": 16})], True, 28)
    for text, style in ((review.scope, GREY), *((notice, AMBER) for notice in review.notices)):
        add_row([(text, style | WRAPPED)], True)
    for label, value, detail in review.figures:
        value_style = LISTED | {"bold": True, "align_horizontal": "right"}
        add_row([(label, LISTED), (value, value_style), ("", LISTED), (detail, LISTED | GREY)], True)
    anchored_charts: list[tuple[Chart, str]] = []
    for question in review.questions.values():
        block_starts.append(len(rows))
        add_row([(question.title, _HEADING_STYLE)], True, 32)
        for chart, (left, right) in zip(question.charts, (("A", "C"), ("D", "F")), strict=False):
            anchored_charts.append((chart, f"{left}{len(rows) + 1}:{right}{len(rows) + _CHART_ROW_COUNT}"))
        rows += [Row([], _LINE_HEIGHT)] * (_CHART_ROW_COUNT * bool(question.charts))
        for table in question.tables:
            rows.append(Row([], 6))
            for cells in _build_table_cells(table):
                add_row(cells, span_last=len(cells) == len(_WIDTHS) - 1)
        if question.notes:
            add_row([(" ".join(question.notes), GREY | WRAPPED)], True)

    block_starts.append(len(rows))
    rows.append(Row([], _LINE_HEIGHT))
    charts = [_build_chart(chart, anchor, 3 * i, len(rows) + 2) for i, (chart, anchor) in enumerate(anchored_charts)]
    for parts in zip_longest(
        *(_build_table_cells(_tabulate_chart(chart)) for chart, _ in anchored_charts), fillvalue=[]
    ):
        add_row([cell for part in parts for cell in (*part, *[("", {})] * (3 - len(part)))])
    return Sheet(
        summary.translate("period.sheet"),
        title_rows=rows,
        widths=_WIDTHS,
        merged_ranges=merged_ranges,
        charts=charts,
        page_breaks=_find_page_breaks(rows, block_starts),
    )


def _build_table_cells(table: Table) -> list[list[tuple[Value, Style]]]:
    """Return the header and rows of `table`. Text that follows a number is centred, so that the two do not touch."""
    follows_number = [pair == ("r", "l") for pair in zip(f"l{table.alignments}", table.alignments, strict=False)]
    styles = [
        {"align_horizontal": "center" if is_centered else _ALIGNMENTS[alignment]}
        for alignment, is_centered in zip(table.alignments, follows_number, strict=True)
    ]
    header: list[tuple[Value, Style]] = [
        (text, HEADER_STYLE | WRAPPED | style) for text, style in zip(table.headers, styles, strict=True)
    ]
    body = [
        [
            (value, LISTED | style | {"num_format": _get_number_format(value)})
            for value, style in zip(row, styles, strict=True)
        ]
        for row in table.rows
    ]
    return [header, *body]


def _get_number_format(value: Value) -> str:
    if isinstance(value, Rate):
        return "0.0%"
    return "#,##0.00" if isinstance(value, float) and value % 1 > 0 else "#,##0"


def _tabulate_chart(chart: Chart) -> Table:
    rows: list[list[Value]] = [
        [label, *(each.values[i] for each in chart.series)] for i, label in enumerate(chart.labels)
    ]
    return Table([chart.title, *(series.name for series in chart.series)], rows, "r" * (len(chart.series) + 1))


def _build_chart(chart: Chart, anchor: str, column_index: int, first_row_number: int) -> sheets.Chart:
    """Return a chart of the table whose first label is at `column_index` in row `first_row_number`."""
    last_row_number = first_row_number + len(chart.labels) - 1
    letters = map(get_column_letter, range(column_index, column_index + 3))
    labels, *ranges = (f"{letter}{first_row_number}:{letter}{last_row_number}" for letter in letters)
    series = [sheets.Series(each.name, ranges[i], _SERIES_COLORS[i]) for i, each in enumerate(chart.series)]
    return sheets.Chart("column", chart.title, labels, series, anchor)


def _find_page_breaks(rows: list[Row], block_starts: list[int]) -> list[int]:
    """Return a break before each block of `rows` that does not fit on the rest of its page."""
    page_breaks = [0]
    for start, end in zip(block_starts, [*block_starts[1:], len(rows)], strict=True):
        if sum(row.height or _LINE_HEIGHT for row in rows[page_breaks[-1] : end]) > _PAGE_HEIGHT:
            page_breaks.append(start)
    return page_breaks[1:]
