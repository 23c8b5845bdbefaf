"""The report as a workbook: any period review, Actions, Receipts, each source, Findings, Summary and Changes."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...i18n.translator import Translator
from ...model.columns import get_column_letter
from ...model.enums import Verdict, get_slug
from ...tables.arrays import Ints
from ...tables.findings import HEADER
from ...tables.strings import Strings, is_empty, to_string_array
from ...triage.changes import ChangeKind, Changes
from ...triage.metrics import ALL_TIME
from ...triage.queue import OPEN, Section
from ...xlsx.sheets import Column, Row, Sheet, Style, count_lines
from ...xlsx.writer import build_workbook
from ..formatting import format_labels, join_sentences, select_texts
from ..sheet_styles import AMBER, BLUE, GREEN, GREY, PURPLE, RED, WRAPPED, build_number_column, build_text_column
from ..summary import Summary
from .ledger_sheets import build_ledger_sheets, build_links
from .summary_sheet import build_receipts_sheet, build_summary_sheet

# The ledger sheets have the verdict of every other request.
MAX_ACTIONS = 50_000

_SECTION_STYLES = dict(zip(Section, (RED, RED, AMBER, PURPLE, BLUE, GREEN, GREEN), strict=True))


def render_workbook(summary: Summary) -> Iterator[bytes]:
    """Yield the workbook."""
    messages = summary.wording.describe_findings(np.arange(len(summary.result.findings)))
    ledger_sheets = build_ledger_sheets(summary, messages)
    sheets = [_build_actions(summary, ledger_sheets)]
    if summary.triage.period != ALL_TIME:
        from ..period.sheet import build_period_sheet

        sheets.insert(0, build_period_sheet(summary))
    if summary.receipts:
        sheets.append(build_receipts_sheet(summary, summary.receipts))
    sheets += [*ledger_sheets.values(), _build_findings(summary, ledger_sheets, messages), build_summary_sheet(summary)]
    if summary.triage.changes:
        sheets.append(_build_changes(summary.translate, summary.triage.changes))
    yield build_workbook(sheets, summary.translate)


def _build_actions(summary: Summary, ledger_sheets: dict[int, Sheet]) -> Sheet:
    result, translate, wording, queue = summary.result, summary.translate, summary.wording, summary.triage.queue
    requests = queue.list_open(MAX_ACTIONS)
    rows = result.history.verdict_row[requests]
    styles = {translate(f"section.{get_slug(section)}"): _SECTION_STYLES[section] for section in OPEN}
    sections = format_labels(translate, "section", Section, queue.section[requests])
    columns = [
        build_text_column(translate("head.action"), sections, highlights=styles),
        *_build_location_columns(summary, wording.get_source_indices(rows), wording.get_row_numbers(rows)),
    ]
    links = build_links(summary, ledger_sheets, rows, len(columns) - 1)

    def add_column(key: str, texts: Strings, max_width: int = 26) -> None:
        if not len(texts) or not is_empty(texts).all():
            columns.append(build_text_column(translate(f"head.{key}"), texts, max_width))

    add_column("key", result.get_keys(requests))
    add_column("verdict", format_labels(translate, "verdict", Verdict, result.decisions.verdict[requests]))
    if result.ledger.has_column("amount"):
        columns.append(build_number_column(translate("head.amount"), result.history.last.amount[requests], True))
    columns += [build_text_column(h, column.take_rows(rows)) for h, column in summary.get_display_columns().items()]
    if changes := summary.triage.changes:
        add_column("change", format_labels(translate, "change", ChangeKind, changes.of_request[requests]))
    if result.ledger.has_column("owner"):
        owners = result.ledger.get_labels("owner", result.history.last.owner[requests])
        add_column("owner", pc.if_else(is_empty(owners), translate("summary.unowned"), owners), 14)
    add_column(
        "why", join_sentences(wording.describe_reasons(requests), wording.describe_facts(requests), separator="\n"), 36
    )
    add_column("step", wording.describe_actions(requests), 50)
    if len(requests):
        add_column("note", summary.get_notes(requests))
    printed_count = len(columns)  # the commands would halve the printed size of the rest
    if len(requests):
        add_column("command", summary.get_commands(requests), 120)

    banner = _build_banner(summary, len(requests), sum(column.width for column in columns[:printed_count]))
    merged = [f"A{n}:{get_column_letter(printed_count - 1)}{n}" for n in range(1, len(banner) + 1)]
    return Sheet(
        translate("sheet.actions"),
        columns,
        banner,
        links=links,
        merged_ranges=merged,
        printed_column_count=printed_count,
    )


def _build_banner(summary: Summary, listed_count: int, width: float) -> list[Row]:
    translate, queue = summary.translate, summary.triage.queue
    counts = [summary.describe_section(section) for section in OPEN if queue.counts[section]]
    if listed_count < queue.open_count:
        counts.append(translate("sheet.most_urgent", count=listed_count))
    lines: list[tuple[str, Style]] = [
        (summary.receipts.duplicates_title if summary.receipts else "", RED | {"bold": True}),
        (f"{summary.file} · {summary.scope} · {summary.finding_totals}", GREY),
        (translate("sheet.report_only", file=summary.file), GREY),
        *((notice, AMBER) for notice in summary.notices),
        ("  ·  ".join(counts), {"bold": True}),
    ]
    heights = 16 * count_lines(to_string_array([text for text, _ in lines]), width) + 4
    headline_style = _SECTION_STYLES[summary.most_urgent] | WRAPPED | {"bold": True, "font_size": 14}
    rows = [Row([(text, style | WRAPPED)], h) for (text, style), h in zip(lines, heights.tolist(), strict=True) if text]
    return [Row([(summary.headline, headline_style)], 32), *rows]


def _build_location_columns(summary: Summary, source_indices: Ints, row_numbers: Ints) -> list[Column]:
    """Return the source, if there are several, and the row number."""
    translate, wording = summary.translate, summary.wording
    numbers = build_number_column(translate("head.row"), np.where(row_numbers > 0, row_numbers, np.nan))
    if not wording.has_many_sources:
        return [numbers]
    return [build_text_column(translate("head.source"), select_texts(wording.source_labels, source_indices)), numbers]


def _build_findings(summary: Summary, ledger_sheets: dict[int, Sheet], messages: Strings) -> Sheet:
    result, translate, wording, findings = summary.result, summary.translate, summary.wording, summary.result.findings
    order = np.argsort(~findings.is_error, kind="stable")
    rows, related = findings.row[order], findings.related[order]
    keys = result.ledger.get_text("request_key").take_rows().take(pa.array(rows, mask=rows == HEADER)).fill_null("")
    styles = {translate("severity.warning"): AMBER, translate("severity.error"): RED}
    severities = select_texts(list(styles), findings.is_error[order].astype(int))
    rules = select_texts([summary.get_rule_name(batch.rule) for batch in findings.batches], findings.batch_index[order])
    columns = [
        build_text_column(translate("head.severity"), severities, highlights=styles),
        build_text_column(translate("head.rule"), rules, 44),
        *_build_location_columns(summary, *wording.locate_findings(order)),
    ]
    links = build_links(summary, ledger_sheets, rows, len(columns) - 1)
    headers = select_texts(*wording.map_finding_columns(order, lambda index, column: wording.get_header(column, index)))
    related_numbers = np.where(related < 0, np.nan, wording.get_row_numbers(related))
    columns += [
        build_text_column(translate("head.cell"), wording.get_addresses(order)),
        build_text_column(translate("head.column"), headers),
        build_text_column(translate("head.key"), keys),
        build_text_column(translate("head.message"), messages.take(order), 70),
        build_text_column(translate("head.related"), pc.if_else(related < 0, "", wording.describe_locations(related)))
        if wording.has_many_sources
        else build_number_column(translate("head.related"), related_numbers),
    ]
    return Sheet(translate("sheet.findings"), columns, links=links)


def _build_changes(translate: Translator, changes: Changes) -> Sheet:
    keys, earlier, current = zip(*changes.lists.values(), strict=True)
    labels = format_labels(translate, "change", ChangeKind, np.repeat(list(changes.lists), list(map(len, keys))))
    columns = [
        build_text_column(translate("head.change"), labels, highlights={translate("change.vanished"): RED}),
        build_text_column(translate("head.key"), pa.concat_arrays(keys)),
        build_text_column(translate("head.then"), format_labels(translate, "verdict", Verdict, np.hstack(earlier))),
        build_text_column(translate("head.now"), format_labels(translate, "verdict", Verdict, np.hstack(current))),
    ]
    return Sheet(translate("sheet.changes"), columns)
