"""The workbook's Summary and Receipts sheets."""

from collections.abc import Iterable

import numpy as np

from ...model.enums import Verdict, get_slug
from ...tables.strings import to_string_array
from ...triage.queue import Section
from ...xlsx.sheets import HEADER_STYLE, Chart, Row, Series, Sheet, Style, count_lines
from ..receipts import ReceiptReport
from ..sheet_styles import GREY, LISTED, RED, WRAPPED
from ..summary import Summary

_MAX_LINES = 20
_MAX_DUPLICATES = 1_000
_BODY_STYLE = LISTED | {"align_horizontal": "left", "num_format": "#,##0"}


def build_summary_sheet(summary: Summary) -> Sheet:
    """Return the sheet of counts, causes, owners, metrics and provenance."""
    translate, triage = summary.translate, summary.triage
    sheet = Sheet(translate("sheet.summary"), widths=(56, 66, 76), is_landscape=True)
    sheet.title_rows.append(Row([(summary.headline, {"bold": True, "font_size": 14})], 28))
    sheet.title_rows.append(Row([(f"{summary.file} · {summary.scope}", GREY)]))

    def add_block(title_key: str, unit: str, lines: Iterable[tuple[str, str | int]]) -> None:
        if body := [_build_row(line, (56, 66)) for line in lines]:
            sheet.title_rows += [Row([]), Row([(translate(title_key), HEADER_STYLE), (unit, HEADER_STYLE)]), *body]

    verdicts = [(translate(f"verdict_glossed.{get_slug(v)}"), triage.counts.get(v, 0)) for v in Verdict]
    add_block("label.verdicts", translate("head.rows"), verdicts)
    totals = {section: summary.format_total(triage.queue.section == section) for section in Section}
    amounts = [(translate(f"section.{get_slug(section)}"), total) for section, total in totals.items() if total]
    add_block("label.amounts", translate("head.amount"), amounts)
    findings = [(summary.get_rule_name(rule), count) for rule, count in summary.result.findings.count_by_rule().items()]
    add_block("sheet.findings", summary.finding_totals, findings)
    if changes := triage.changes:
        counts = [(translate(f"change.{get_slug(code)}"), len(change.keys)) for code, change in changes.lists.items()]
        add_block("label.since", changes.name, counts)
    causes = [(summary.describe_cause(cause), cause.size) for cause in triage.causes.largest[:_MAX_LINES]]
    add_block("label.cause", translate("head.requests"), causes)
    owners = [(owner.name or translate("summary.unowned"), owner.size) for owner in triage.owners[:_MAX_LINES]]
    add_block("label.owners", translate("head.open_requests"), owners)
    add_block("label.metrics", "", summary.list_metrics())
    add_block("label.assumed", "", summary.list_provenance().items())

    last_number = 4 + len(Verdict)
    series = Series(translate("head.rows"), f"B5:B{last_number}")
    sheet.charts = [Chart("bar", translate("sheet.chart"), f"A5:A{last_number}", [series], f"C4:C{last_number + 4}")]
    return sheet


def build_receipts_sheet(summary: Summary, receipts: ReceiptReport) -> Sheet:
    """Return the sheet of duplicates, then of what the receipts settled and what they could not."""
    widths, rows, merged = (26, 12, 16, 90), [], []

    def add_text(label: str, text: str, style: Style = _BODY_STYLE) -> None:
        rows.append(_build_row((label, text, "", ""), (widths[0], sum(widths[1:]), 1, 1), style))
        merged.append(f"B{len(rows)}:D{len(rows)}")

    if receipts.duplicates_title:
        rows.append(Row([(receipts.duplicates_title, RED | WRAPPED | {"bold": True, "font_size": 14})], 32))
        merged.append("A1:D1")
        rows.append(_build_row(receipts.duplicate_headers, widths, HEADER_STYLE))
        rows += [*(_build_row(duplicate, widths) for duplicate in receipts.list_duplicates(_MAX_DUPLICATES)), Row([])]
    add_text(receipts.title, "", HEADER_STYLE)
    for label, text in receipts.lines:
        add_text(label, text)
    if receipts.next_step:
        add_text(summary.translate("head.step"), "\n".join(receipts.next_step))
    return Sheet(
        summary.translate("sheet.receipts"), title_rows=rows, widths=widths, merged_ranges=merged, is_landscape=True
    )


def _build_row(values: Iterable[str | int], widths: Iterable[int], style: Style = _BODY_STYLE) -> Row:
    cells: list[tuple[str | float, Style]] = [(value, style) for value in values]
    line_counts = count_lines(to_string_array([str(value) for value, _ in cells]), np.array(list(widths)))
    return Row(cells, min(16 * int(line_counts.max()) + 2, 400))
