"""Parse a target's exports into typed entries that are linked to the ledger's keys."""

import re
from datetime import datetime, tzinfo
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from ...config.options import ReadOptions
from ...config.policy import Policy, find_zone
from ...config.receipts import ReceiptPolicy
from ...errors import LedgerError, add_error_context
from ...model.aliases import normalize_token
from ...tables.arrays import Ints, Mask, find_first_indices, is_filled
from ...tables.headers import split_zone_suffix
from ...tables.keys import match_placeholder_keys
from ...tables.ledger import Ledger
from ...tables.matcher import HeaderMatcher
from ...tables.raw_table import RawTable
from ...tables.receipts import EntryStatus, ReceiptExport, Receipts, Window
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
from ..timestamps import parse_time_column
from .columns import (
    ReceiptsMatcher,
    detect_columns,
    find_damage_indices,
    list_key_candidates,
)
from .keys import LedgerKeys, find_embedded_keys, link_keys

# "refund failed" and "취소실패" are not included: they imply that the charge was applied.
_OPERATION = "(결제|승인|거래|처리|발송|전송|송금|이체|payment|charge|transaction)?"
_FAILURE = re.compile(f"{_OPERATION}(실패|거절|fail|failed|failure|declined)")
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


def create_receipts_matcher(policy: Policy) -> HeaderMatcher:
    """Return the matcher with which the readers find an export's header row."""
    return ReceiptsMatcher(policy)


def parse_receipts(
    tables: list[RawTable],
    ledger: Ledger,
    policy: Policy,
    options: ReadOptions,
    zone: tzinfo,
    is_zone_declared: bool,
    complete_from: str | datetime | None,
    complete_until: str | datetime | None,
    now: float = np.inf,
) -> Receipts:
    """Read each table with each distinct `[receipts]` table of `policy` whose columns it has."""
    bounds = {"--receipts-from": complete_from, "--receipts-until": complete_until}
    times, have_offsets = zip(*(_parse_bound(*bound, zone, options) for bound in bounds.items()), strict=True)
    declared = Window(*times)
    if declared.start > declared.end:
        raise LedgerError("receipts_reversed_window")
    context = _Context(tables, _list_ledger_keys(ledger, policy), options, zone, is_zone_declared, declared, now)

    exports, errors = [], {}
    parsed_names = set()
    for settings in _list_used_settings(ledger, policy):
        parsed = []
        for table in tables:
            try:
                with add_error_context(file=table.name):
                    parsed.append(_parse_export(table, settings, context))
                parsed_names.add(table.name)
            except LedgerError as error:
                if error.code != "receipts_column_absent":
                    raise
                errors[table.name] = error
        # A summary sheet beside the entries has no key column.
        exports += [export for export in parsed if export.columns["key"]] or parsed[:1]
    if unread_names := [name for name in errors if name not in parsed_names]:
        raise errors[unread_names[0]]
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
    time = parse_time_column(to_string_array([str(value).strip()]), zone, options.date_order, option)
    if np.isnan(time.earliest[0]):
        raise LedgerError("receipts_bad_time", option=option, value=value)
    return float(time.earliest[0]), bool(time.has_zone[0])


def _list_ledger_keys(ledger: Ledger, policy: Policy) -> LedgerKeys:
    codes = ledger.cells.request_key
    rows = np.flatnonzero((find_first_indices(codes + 1)[codes + 1] == np.arange(len(codes))) & is_filled(codes))
    has_exact_keys = any(one.exact_keys for one in (policy, *policy.workflows.values()))
    return LedgerKeys(ledger.get_text("request_key").select_rows(rows).take_rows(), rows, has_exact_keys)


def _parse_export(table: RawTable, settings: ReceiptPolicy, context: _Context) -> ReceiptExport:
    indices = detect_columns(table, settings, context.ledger_keys.texts)
    _check_rows_above(table, indices["key"], context.ledger_keys)
    headers = {role: [table.headers[index] for index in role_indices] for role, role_indices in indices.items()}
    texts = {role: _extract_text(table, role, role_indices) for role, role_indices in indices.items()}

    suffix_zone = next(filter(None, (split_zone_suffix(header)[1] for header in headers["time"])), None)
    own_zone = find_zone(settings.timezone) if settings.timezone else suffix_zone
    zone, date_order = own_zone or context.zone, context.options.date_order
    times = parse_time_column(texts["time"].values, zone, date_order, " ".join(headers["time"]))
    earliest, latest, has_offset = map(texts["time"].expand_values, times)
    is_unread = _find_unread_rows(
        table, indices["key"], (latest == np.inf) | ~texts["key"].is_filled(), context.ledger_keys
    )
    rows = _find_entry_rows(texts, headers, is_filled(earliest), is_unread)
    texts = {role: text.select_rows(rows) for role, text in texts.items()}
    earliest, latest, has_offset = earliest[rows], np.where(is_filled(earliest), latest, np.nan)[rows], has_offset[rows]

    decimal = context.options.decimal or detect_decimal_mark([texts["amount"].values], table.delimiter)
    status, keys = _classify_statuses(texts["status"], settings), texts["key"].take_rows()
    links, is_damaged = link_keys(keys, status == EntryStatus.APPLIED, context.ledger_keys)
    lacks_key = is_empty(keys) | match_placeholder_keys(keys)
    is_damaged = np.where(lacks_key, status < EntryStatus.FAILED, is_damaged) | is_unread[rows]

    window = context.declared
    if indices["time"]:
        # Further entries of the first or last minute or day may be on another page. A future time proves nothing.
        first, last = (
            np.fmin.reduce(latest, initial=np.nan),
            np.fmax.reduce(earliest[earliest <= context.now], initial=np.nan),
        )
        window = Window(float(max(first, window.start)), float(min(last, window.end)))
    return ReceiptExport(
        name=_get_export_name(table, context.tables),
        headers=table.headers,
        settings=settings,
        columns=headers,
        texts=texts,
        unused_columns={
            table.headers[index]: table.columns[index].select_rows(rows)
            for index in list_key_candidates(table, indices)
        },
        row_numbers=rows + table.header_row + 1,
        status=status,
        earliest=earliest,
        latest=latest,
        amount=texts["amount"].expand_values(parse_numbers(texts["amount"].values, "amount", decimal)),
        is_damaged=is_damaged & bool(indices["key"]),
        links=links,
        window=window,
        has_next_page=table.has_next_page,
        exported_at=table.mtime or np.nan,
        has_zone=bool(own_zone or context.is_zone_declared or (has_offset | np.isnan(earliest)).all()),
    )


def _get_export_name(table: RawTable, tables: list[RawTable]) -> str:
    """Return the file name, with its directory and sheet only where `tables` need them to be distinct."""
    name = table.path.name if table.path else table.name
    if any(other.path and other.path != table.path and other.path.name == name for other in tables):
        name = table.name
    return f"{name} [{table.sheet}]" if sum(other.name == table.name for other in tables) > 1 and table.sheet else name


def _extract_text(table: RawTable, role: str, indices: list[int]) -> StringColumn:
    parts = [table.columns[index].trim_values() for index in indices]
    if not parts:
        return create_null_column(table.height)
    if role == "time" and len(parts) > 1:
        return StringColumn.from_array(join_strings(*(part.take_rows() for part in parts), separator=" ")).trim_values()
    text = join_parts(parts)
    return StringColumn.encode_array(text.take_rows()) if role == "status" else text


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


def _classify_statuses(text: StringColumn, settings: ReceiptPolicy) -> Ints:
    """`*` covers every status that has no other meaning. A word for failure is then unresolved, not applied."""
    meanings: dict[str, EntryStatus] = {}
    for meaning in (EntryStatus.APPLIED, EntryStatus.FAILED, EntryStatus.UNRELATED):
        for status in getattr(settings, meaning.name.lower()):
            if status != "*" and (other := meanings.setdefault(_normalize_status(status), meaning)) != meaning:
                raise LedgerError(
                    "receipts_status_conflict", status=status, first=other.name.lower(), second=meaning.name.lower()
                )
    failure, other = (
        (EntryStatus.UNNAMED, EntryStatus.APPLIED)
        if "*" in settings.applied
        else (EntryStatus.FAILED, EntryStatus.UNNAMED)
    )
    tokens = map(_normalize_status, text.values.to_pylist())
    codes = [meanings.get(token, failure if _FAILURE.fullmatch(token) else other) for token in tokens]
    return text.expand_values(np.array(codes, np.int8))


def _normalize_status(status: str) -> str:
    return normalize_token(status).replace("|", "")
