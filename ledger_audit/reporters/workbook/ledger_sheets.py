"""The workbook's annotated copy of each source."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...model.columns import KNOWN
from ...model.enums import Verdict, get_slug
from ...redaction import MASK, is_secret_header, redact_text
from ...tables.arrays import Floats, Ints
from ...tables.findings import HEADER
from ...tables.raw_table import RawTable
from ...tables.strings import StringColumn, Strings, is_empty, match_pattern, to_numpy
from ...tables.timestamps import DAY_S, EXCEL_1970
from ...xlsx.markup import NOTE_AUTHOR
from ...xlsx.sheets import CellIndex, Column, Comment, Row, Sheet, locate_row, truncate_cells
from ..annotated import AnnotatedTable, annotate_sources
from ..formatting import format_wall_clock
from ..locations import get_column_index
from ..sheet_styles import AMBER, BLUE, GREEN, GREY, PURPLE, RED, estimate_width
from ..summary import Summary

# Excel slows down with many of these. The most urgent get them, and the Findings sheet is always complete.
MAX_LINKS = 5_000
MAX_NOTES = 2_000
MAX_FILLS = 20_000

_VERDICT_STYLES = dict(zip(Verdict, (AMBER, PURPLE, BLUE, BLUE, BLUE, GREEN, GREEN, GREY, GREY, GREY), strict=True))
_MAX_NAME_LENGTH = 31
# Only spellings that read back as the same text become numbers and dates.
_NUMBER = r"^(0|-?[1-9]\d{0,10}|-?[1-9]\d{0,7}\.\d{0,6}[1-9]|-?0\.0{0,3}([1-9]\d{0,9})?[1-9])$"
_DATE = r"^(19[7-9]|2\d\d)\d-\d\d-\d\d$"
_TIME = r"^(19[7-9]|2\d\d)\d-\d\d-\d\d \d\d:\d\d:\d\d$"


def build_ledger_sheets(summary: Summary, messages: Strings) -> dict[int, Sheet]:
    """Return a sheet by source index, with the cells of findings marked. `messages` has one text per finding."""
    result, ledger, findings = summary.result, summary.result.ledger, summary.result.findings
    next_run_at = format_wall_clock(result.decisions.next_run_at, result.zone).fill_null("")
    tables = annotate_sources(summary, next_run_at, messages, partial(truncate_cells, translate=summary.translate))
    sheets = {table.source_index: _build_sheet(summary, table, number) for number, table in enumerate(tables, 1)}

    marked = np.argsort(~findings.is_error, kind="stable")
    marked = marked[findings.row[marked] != HEADER][:MAX_FILLS]
    indices, codes = summary.wording.map_finding_columns(marked, lambda i, c: get_column_index(ledger.sources[i], c))
    notes = iter(messages.take(marked[:MAX_NOTES]).to_pylist())
    for (source_index, row), code, is_error in zip(
        _locate_rows(summary, findings.row[marked]), codes.tolist(), findings.is_error[marked].tolist(), strict=True
    ):
        sheet, note = sheets[source_index], next(notes, None)
        if (index := indices[code]) is not None:
            sheet.fills.setdefault((row, index), RED if is_error else AMBER)
            if note:
                previous = sheet.notes.get((row, index), Comment("")).text
                sheet.notes[row, index] = Comment(f"{previous}\n{note}".lstrip(), NOTE_AUTHOR)
    for source_index, sheet in sheets.items():
        _copy_annotations(ledger.sources[source_index].table, sheet)
    return sheets


def _copy_annotations(table: RawTable, sheet: Sheet) -> None:
    """Strikethrough and comments can block a request, so the copy needs them to give the same verdicts."""
    last_index = len(sheet.columns) - 1
    for row, index in table.struck_cells:
        if index <= last_index:
            sheet.fills[row, index] = sheet.fills.get((row, index), {}) | {"strike": True}
    for (row, index), text in table.comments.items():
        text = MASK if is_secret_header(table.headers[index]) else redact_text(text)
        sheet.notes[row, min(index, last_index)] = Comment(text, Path(table.name).name)


def build_links(summary: Summary, sheets: dict[int, Sheet], rows: Ints, column_index: int) -> dict[CellIndex, str]:
    """Return the links from one column of a list to the ledger `rows` in `sheets`."""
    indices, links = np.flatnonzero(rows[:MAX_LINKS] != HEADER), {}
    for index, (source_index, row) in zip(indices.tolist(), _locate_rows(summary, rows[indices]), strict=True):
        sheet = sheets[source_index]
        page, number = locate_row(summary.translate, sheet.name, len(sheet.title_rows), row)
        links[index, column_index] = f"'{page}'!A{number}"
    return links


def _locate_rows(summary: Summary, rows: Ints) -> list[tuple[int, int]]:
    """Return the source index and table row of each ledger row."""
    ledger, source_indices = summary.result.ledger, summary.wording.get_source_indices(rows)
    table_rows = np.concatenate([source.row_indices for source in ledger.sources])[rows]
    return list(zip(source_indices.tolist(), table_rows.tolist(), strict=True))


def _build_sheet(summary: Summary, table: AnnotatedTable, number: int) -> Sheet:
    translate, source = summary.translate, summary.result.ledger.sources[table.source_index]
    kinds: dict[int, str] = {parts[0][0]: KNOWN[name].kind for name, parts in source.layout.items()}
    kinds |= dict.fromkeys(source.id_indices, "id") | {index: KNOWN[name].kind for name, index in table.added.items()}
    columns = [_build_typed_column(table.headers[i], text, kinds.get(i)) for i, text in enumerate(table.columns)]
    for index in table.added.values():
        columns[index].header_style = {"bg_color": "#1D4ED8"}
    styles = {translate(f"verdict.{get_slug(verdict)}"): style for verdict, style in _VERDICT_STYLES.items()}
    columns[table.added["audit_verdict"]].highlights, columns[table.added["audit_messages"]].width = styles, 90

    name = translate("sheet.ledger")
    if summary.wording.has_many_sources:
        label = re.sub(r"[\W_]+", " ", summary.wording.source_labels[table.source_index].rpartition(" › ")[2])
        reserved = len(translate("sheet.continued", name="", number=99)) * (source.table.height >= 1_000_000)
        name = f"{name} {number} {re.sub('[^\0-\uffff]', '', label)}"[: _MAX_NAME_LENGTH - reserved].strip()
    title_rows = [Row([(cell, {"bold": True}) for cell in cells]) for cells in source.redacted_table.above]
    for row in title_rows:  # an empty cell would stop a long title from overflowing into it
        while row.cells and not row.cells[-1][0]:
            row.cells.pop()
    return Sheet(name, columns, title_rows, frozen_columns=int(kinds.get(0) == "id"))


def _build_typed_column(header: str, text: StringColumn, kind: str | None) -> Column:
    column = Column(header, text, estimate_width(header, text))
    if kind == "id":
        column.style = {"num_format": "@"}
    if kind in ("id", "text", "word"):
        return column
    conversions = [(_NUMBER, "General"), (_TIME, "yyyy-mm-dd hh:mm:ss"), (_DATE, "yyyy-mm-dd")]
    for pattern, number_format in conversions[1:] if kind == "time" else conversions:
        # A column that the audit does not read is converted whole or not at all.
        if not kind and not match_pattern(text.values[:100], f"^$|{pattern}").all():
            continue
        is_match = match_pattern(text.values, pattern)
        if is_match.any() and (kind or (is_match | is_empty(text.values)).all()):
            if kind == "time" and pattern == _TIME:  # a workbook cannot tell midnight from a bare date
                is_match &= ~to_numpy(pc.ends_with(text.values, " 00:00:00"))
            column.numbers = np.full(len(is_match), np.nan)
            column.numbers[is_match] = _parse_values(text.values.filter(is_match), pattern)
            column.style = {"num_format": number_format, "align_horizontal": "center"}
            break
    return column


def _parse_values(texts: Strings, pattern: str) -> Floats:
    if pattern == _NUMBER:
        return to_numpy(texts.cast(pa.float64()))
    try:
        return np.asarray(to_numpy(texts.cast(pa.timestamp("s"))).astype(float) / DAY_S + EXCEL_1970)
    except pa.ArrowInvalid:  # 30 February: the column stays text
        return np.full(len(texts), np.nan)
