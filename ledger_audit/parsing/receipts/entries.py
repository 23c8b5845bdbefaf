"""Parse a target's exports into typed entries that are linked to the ledger's keys."""

import re
from datetime import datetime, tzinfo
from functools import reduce
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from ...config.options import ReadOptions
from ...config.policy import Policy, find_zone
from ...config.receipts import ReceiptPolicy
from ...errors import LedgerError, add_error_context
from ...tables.arrays import Floats, Ints, Mask, find_first_indices, is_filled
from ...tables.headers import split_zone_suffix
from ...tables.keys import match_placeholder_keys
from ...tables.ledger import Ledger
from ...tables.raw_table import RawTable
from ...tables.receipts import Completeness, EntryStatus, ReceiptExport, Receipts, Window
from ...tables.strings import (
    StringColumn,
    create_null_column,
    is_empty,
    join_strings,
    match_pattern,
    to_numpy,
    to_string_array,
)
from ..fields import join_parts
from ..numbers import detect_decimal_mark, parse_numbers
from ..option_times import parse_option_time
from ..timestamps import Interval
from .columns import (
    detect_columns,
    find_damage_indices,
    find_refunded_index,
    is_operation_header,
    list_key_candidates,
)
from .keys import LedgerKeys, find_embedded_keys, find_key_indices, link_keys
from .statuses import REVERSAL_WORD, StatusParts, classify_statuses, find_provisional_failures, flag_reversal_cells
from .times import is_zone_header, parse_entry_times
from .totals import (
    MAX_CAPTION_CELLS,
    MAX_CAPTION_ROWS,
    check_own_total,
    count_entries,
    is_caption,
    list_other_texts,
    read_lines,
)

_TOTAL = r"(?i)^\W*(합 ?계|총 ?계|소 ?계|총 ?합계?|(grand |sub)?totals?|sum)(\W|$)"


class _Context(NamedTuple):
    """What the exports of one audit share."""

    tables: list[RawTable]
    ledger_keys: LedgerKeys
    options: ReadOptions
    zone: tzinfo
    is_zone_declared: bool
    declared: Window
    now: float


def parse_receipts(
    tables: list[RawTable],
    ledger: Ledger,
    ledger_keys: LedgerKeys,
    policy: Policy,
    options: ReadOptions,
    zone: tzinfo,
    is_zone_declared: bool,
    complete_from: str | datetime | None,
    complete_until: str | datetime | None,
    expected_count: int | None,
    now: float,
) -> Receipts:
    """Read each table with each distinct `[receipts]` table of `policy` whose columns it has."""
    bounds = {"--receipts-from": complete_from, "--receipts-until": complete_until}
    times, have_offsets = zip(*(_parse_bound(*bound, zone, options) for bound in bounds.items()), strict=True)
    declared = Window(*times)
    if declared.start > declared.end:
        raise LedgerError("receipts_reversed_window")
    context = _Context(tables, ledger_keys, options, zone, is_zone_declared, declared, now)

    exports: list[ReceiptExport] = []
    errors, entry_counts = {}, {}
    parsed_names = set()
    for settings in _list_used_settings(ledger, policy):
        parsed = []
        for table in tables:
            try:
                with add_error_context(file=table.name):
                    export, entry_count = _parse_export(table, settings, context)
                parsed.append(export)
                if export.columns["key"] and table.kind != "database":  # a copy of a page adds no entries
                    entry_counts[table.sha256 or id(table), table.sheet] = entry_count
                parsed_names.add(table.name)
            except LedgerError as error:
                if error.code != "receipts_column_absent":
                    raise
                errors[table.name] = error
        # A summary sheet beside the entries has no key column.
        exports += [export for export in parsed if export.columns["key"]] or parsed[:1]
    if unread_names := [name for name in errors if name not in parsed_names]:
        raise errors[unread_names[0]]
    for export in exports if expected_count is not None and entry_counts else ():
        if export.completeness != Completeness.NEXT_PAGE:
            is_equal = sum(entry_counts.values()) == expected_count
            export.completeness = Completeness.COMPLETE if is_equal else Completeness.COUNT_MISMATCH
    return Receipts(exports, *declared, is_zone_declared or all(have_offsets))


def _list_used_settings(ledger: Ledger, policy: Policy) -> list[ReceiptPolicy]:
    """Return the distinct `[receipts]` tables of the ledger's workflows."""
    names = (
        pc.unique(ledger.texts["workflow"].values).to_pylist()
        if policy.workflows and ledger.has_column("workflow")
        else []
    )
    settings = [policy.get_workflow(name).receipts for name in names or [""]]
    return [one for index, one in enumerate(settings) if settings.index(one) == index]


def _parse_bound(option: str, value: str | datetime | None, zone: tzinfo, options: ReadOptions) -> tuple[float, bool]:
    if value is None:
        return np.nan, True
    earliest, _, has_zone = parse_option_time(option, value, zone, options.date_order)
    return earliest, has_zone


def list_ledger_keys(ledger: Ledger, policy: Policy) -> LedgerKeys:
    """Return the distinct keys of `ledger`."""
    codes = ledger.cells.request_key
    rows = np.flatnonzero((find_first_indices(codes + 1)[codes + 1] == np.arange(len(codes))) & is_filled(codes))
    has_exact_keys = any(one.exact_keys for one in (policy, *policy.workflows.values()))
    return LedgerKeys(ledger.get_text("request_key").select_rows(rows).take_rows(), rows, has_exact_keys)


def _parse_export(table: RawTable, settings: ReceiptPolicy, context: _Context) -> tuple[ReceiptExport, int]:
    """Return the typed entries of `table`, and how many of them are distinct."""
    if not table.columns:
        raise LedgerError("receipts_empty")
    ledger_keys = context.ledger_keys
    indices = detect_columns(table, settings, ledger_keys.texts)
    _check_rows_above(table, indices["key"], ledger_keys)
    headers = {role: [table.headers[index] for index in role_indices] for role, role_indices in indices.items()}
    texts = {role: _extract_text(table, role, role_indices) for role, role_indices in indices.items()}

    (earliest, latest, has_offset), has_zone = _parse_times(table, indices["time"], texts["time"], settings, context)
    is_unread = _find_unread_rows(table, indices["key"], (latest == np.inf) | ~texts["key"].is_filled(), ledger_keys)
    captions = _find_captions(table, is_filled(earliest))
    rows = _find_entry_rows(texts, headers, is_filled(earliest), is_unread)
    if captions:  # a row with a ledger key is an entry, whatever its memo says
        caption_rows = np.array(list(captions))
        is_linked = find_key_indices(texts["key"].take_rows(caption_rows), ledger_keys)[0] >= 0
        rows = rows[~np.isin(rows, caption_rows[~is_linked])]
    texts = {role: text.select_rows(rows) for role, text in texts.items()}
    earliest, latest = earliest[rows], np.where(is_filled(earliest), latest, np.nan)[rows]
    unused_columns = [
        (table.headers[i], table.columns[i].select_rows(rows)) for i in list_key_candidates(table, indices)
    ]

    keys = texts["key"].take_rows()
    key_index, described = find_key_indices(keys, ledger_keys)
    amount, is_refunded = _parse_amounts(table, indices["amount"], rows, context.options.decimal)
    has_reversal_text = np.zeros(len(rows), bool)
    has_reversal_text[described] = match_pattern(keys.take(described), f"(?i){REVERSAL_WORD}")
    # A word that every linked entry has describes the ledger's own work.
    has_reversal_text &= not has_reversal_text[key_index >= 0].all()
    has_reversal_text |= flag_reversal_cells(table, [*chain(*indices.values())])[rows]
    parts = StatusParts(
        operation=_extract_text(table, "status", indices["status"][:-1]).select_rows(rows),
        status=texts["status"] if len(indices["status"]) < 2 else _extract_last_text(table, indices["status"], rows),
        is_status_an_operation=any(map(is_operation_header, headers["status"][-1:])),
        direction=(amount > 0).astype(np.int8) - (amount < 0),
        direction_names=headers["amount"] if len(indices["amount"]) == 2 else ("negative", "positive"),
        is_refunded=is_refunded,
        has_reversal_text=has_reversal_text,
    )
    texts["status"], statuses = classify_statuses(parts, settings)
    status = texts["status"].expand_values(np.array([one.meaning for one in statuses], np.int8))
    status[find_provisional_failures(status, unused_columns)] = EntryStatus.NOT_FINAL

    is_reversal = texts["status"].expand_values(np.array([one.has_reversal_word for one in statuses], bool))
    links, is_damaged = link_keys(keys, key_index, status == EntryStatus.APPLIED, is_reversal, ledger_keys)
    lacks_key = is_empty(keys) | match_placeholder_keys(keys)
    is_other_operation = texts["status"].expand_values(np.array([one.is_other_operation for one in statuses], bool))
    export = ReceiptExport(
        name=_get_export_name(table, context.tables),
        sha256=table.sha256,
        headers=table.headers,
        settings=settings,
        columns=headers,
        texts=texts,
        unused_columns=unused_columns,
        other_texts=list_other_texts(table),
        row_numbers=rows + table.header_row + 1,
        statuses=statuses,
        status=status,
        earliest=earliest,
        latest=latest,
        amount=np.abs(amount),
        is_damaged=((is_damaged & ~lacks_key) | is_unread[rows]) & bool(indices["key"]),
        is_keyless=lacks_key & (status < EntryStatus.FAILED) & ~is_other_operation,
        links=links,
        window=_get_window(earliest, latest, context) if indices["time"] else context.declared,
        exported_at=table.mtime or np.nan,
        has_zone=has_zone or bool((has_offset[rows] | np.isnan(earliest)).all()),
        completeness=Completeness.NO_COUNT,
    )
    entry_count = count_entries(export)
    export.completeness = check_own_total(table, list(captions.values()), entry_count)
    return export, entry_count


def _parse_times(
    table: RawTable, indices: list[int], text: StringColumn, settings: ReceiptPolicy, context: _Context
) -> tuple[Interval, bool]:
    """Return each row's time, and whether the zone of those without an offset is known."""
    headers = [table.headers[index] for index in indices]
    suffix_zone = next(filter(None, (split_zone_suffix(header)[1] for header in headers)), None)
    own_zone = find_zone(settings.timezone) if settings.timezone else suffix_zone
    zones = next((table.columns[i].trim_values() for i in indices if is_zone_header(table.headers[i])), None)
    zone, order = own_zone or context.zone, context.options.date_order
    times, is_understood = parse_entry_times(text, zones, zone, order, " ".join(headers))
    return times, bool(own_zone or (context.is_zone_declared and is_understood))


def _get_window(earliest: Floats, latest: Floats, context: _Context) -> Window:
    """Further entries of the first or last minute or day may be on another page. A future time proves nothing."""
    first = np.fmin.reduce(latest, initial=np.nan)
    last = np.fmax.reduce(earliest[earliest <= context.now], initial=np.nan)
    return Window(float(max(first, context.declared.start)), float(min(last, context.declared.end)))


def _parse_amounts(table: RawTable, indices: list[int], rows: Ints, decimal: str | None) -> tuple[Floats, Mask]:
    """Return the signed amounts of `rows`, and which were refunded in full. Two `indices` are a debit and a credit."""

    def parse_column(index: int) -> Floats:
        column = table.columns[index].trim_values().select_rows(rows)
        mark = decimal or detect_decimal_mark([column.values], table.delimiter)
        return column.expand_values(parse_numbers(column.values, "amount", mark))

    amount = parse_column(indices[0]) if indices else np.full(len(rows), np.nan)
    if len(indices) == 2:
        credit = parse_column(indices[1])
        debit = np.where((amount < 0).sum() > (amount > 0).sum(), -amount, amount)  # some banks sign their debits
        amount = np.where(np.isnan(debit), credit, np.nan_to_num(credit) - debit)
    if (refunded_index := find_refunded_index(table, indices)) is None:
        return amount, np.zeros(len(rows), bool)
    return amount, (amount > 0) & (np.abs(parse_column(refunded_index)) >= amount)


def _find_captions(table: RawTable, has_time: Mask) -> dict[int, str]:
    """Return, by row, the lines among the entries that state a page number, a total or a limit."""
    rows = np.flatnonzero(~has_time)[-MAX_CAPTION_ROWS:]
    cell_counts = np.sum([~is_empty(column.take_rows(rows)) for column in table.columns], axis=0)
    rows = rows[cell_counts <= MAX_CAPTION_CELLS]
    return {row: line for row, line in zip(rows.tolist(), read_lines(table, rows), strict=True) if is_caption(line)}


def _get_export_name(table: RawTable, tables: list[RawTable]) -> str:
    """Return the file name, with its directory and sheet only where `tables` need them to be distinct."""
    name = table.path.name if table.path else table.name
    if any(other.path and other.path != table.path and other.path.name == name for other in tables):
        name = table.name
    return f"{name} [{table.sheet}]" if sum(other.name == table.name for other in tables) > 1 and table.sheet else name


def _extract_text(table: RawTable, role: str, indices: list[int]) -> StringColumn:
    is_read = [role != "time" or not is_zone_header(table.headers[index]) for index in indices]
    parts = [table.columns[index].trim_values() for index in compress(indices, is_read)]
    if not parts:
        return create_null_column(table.height)
    if role in ("time", "amount") and len(parts) > 1:
        return StringColumn.from_array(join_strings(*(part.take_rows() for part in parts), separator=" ")).trim_values()
    text = join_parts(parts)
    return StringColumn.encode_array(text.take_rows()) if role == "status" else text


def _extract_last_text(table: RawTable, indices: list[int], rows: Ints) -> StringColumn:
    return _extract_text(table, "status", indices[-1:]).select_rows(rows)


def _check_rows_above(table: RawTable, key_indices: list[int], ledger_keys: LedgerKeys) -> None:
    """Reject an export without a header, or with entries sorted above it: those entries would count as absent."""
    for row_number, row in enumerate([*table.above, table.headers], 1):
        cells = to_string_array([row[index].strip() for index in key_indices if index < len(row)])
        if (table.above or re.search(r"\d", "".join(row))) and pc.any(pc.is_in(ledger_keys.texts, cells)).as_py():
            raise LedgerError("receipts_no_header", row=row_number)


def _find_unread_rows(table: RawTable, key_indices: list[int], is_irregular: Mask, ledger_keys: LedgerKeys) -> Mask:
    """An irregular row with a ledger key in another column has another layout or delimiter than the header."""
    is_unread = np.zeros(table.height, bool)
    is_unread[-1:] = table.is_last_row_truncated
    rows = np.flatnonzero(is_irregular)
    for index, column in enumerate(table.columns if key_indices and len(rows) else ()):
        if index not in key_indices:
            is_unread[rows[find_embedded_keys(column.take_rows(rows), ledger_keys)]] = True
    for index in find_damage_indices(table):
        is_unread |= table.columns[index].is_filled()
    for index in key_indices:
        is_unread[table.unreliable_ids.get(index, [])] = True
    return is_unread


def _find_entry_rows(
    texts: dict[str, StringColumn], headers: dict[str, list[str]], has_time: Mask, is_unread: Mask
) -> Ints:
    """Return the table rows that are not empty, a total or a repeated header."""
    is_entry, untimed = has_time | is_unread, np.flatnonzero(~has_time & ~is_unread)
    key, status, receipt_id = cells = [texts[role].take_rows(untimed) for role in ("key", "status", "id")]
    is_header = to_numpy(pc.equal(key, "|".join(headers["key"]).strip())) & ~is_empty(key)
    is_total = reduce(np.logical_or, (match_pattern(text, _TOTAL) for text in cells)) & ~match_pattern(key, r"\d")
    is_entry[untimed] = ~(is_empty(key) & is_empty(status) & is_empty(receipt_id)) & ~is_header & ~is_total
    return np.flatnonzero(is_entry)
