"""Parse the time columns of a ledger. The date order and the time zone belong to each source."""

from contextlib import suppress
from datetime import tzinfo

import numpy as np
import pyarrow.compute as pc

from ..config.options import ReadOptions
from ..config.policy import find_zone
from ..errors import LedgerError
from ..model.columns import COLUMNS
from ..tables.arrays import Array, Mask, is_filled
from ..tables.headers import get_column_indices, split_zone_suffix
from ..tables.ledger import SourceTable
from ..tables.strings import StringColumn, Strings, to_string_array
from ..tables.timestamps import DAY_S
from .fields import Fields, name_source_in_errors
from .timestamps import detect_date_order, parse_timestamps, resolve_timestamps
from .words import find_unparseable

_INTERVAL_COLUMNS = ("result_at", "first_sent_at", "checked_at")


def parse_time_columns(
    fields: Fields, date_order: str | None, columns: dict[str, Array], unparseable: dict[str, Mask]
) -> None:
    """Add the time fields of `Cells` to `columns`, which already has the numbers, and update `unparseable`."""
    texts = {name: text for name, text in fields.texts.items() if name in COLUMNS and COLUMNS[name].kind == "time"}
    if "retry_after" in unparseable and (is_date := unparseable["retry_after"]).any():
        texts["retry_after"] = StringColumn.from_array(pc.if_else(is_date, fields.texts["retry_after"].take_rows(), ""))
    parts = []
    for source, rows in fields.iterate_sources():
        with name_source_in_errors(source.table, len(fields.sources) > 1):
            parts.append(
                _parse_source(source, {name: text.slice_rows(rows) for name, text in texts.items()}, date_order)
            )
    for index, arrays in enumerate((columns, unparseable)):
        for name, values in parts[0][index].items():
            arrays[name] = np.concatenate([part[index][name] for part in parts]) if len(parts) > 1 else values


def _parse_source(
    source: SourceTable, texts: dict[str, StringColumn], date_order: str | None
) -> tuple[dict[str, Array], dict[str, Mask]]:
    columns: dict[str, Array] = {}
    unparseable = {}
    lacks_zone = np.zeros(len(source.row_indices), bool)
    parsed = {name: parse_timestamps(text.values) for name, text in texts.items()}
    for name, timestamps in parsed.items():
        text, index = texts[name], source.get_column_index(name)
        header = name if index is None else source.table.headers[index]
        order = (
            (source.options and source.options.date_order)
            or date_order
            or detect_date_order(timestamps, parsed.values(), header)
        )
        column_zone = get_column_zone(source, name)
        earliest, latest, has_zone = resolve_timestamps(timestamps, order, column_zone or source.zone)
        if is_zone_assumed := getattr(source.policy.columns.get(name), "assumed", False):  # settle from the later one
            latest = np.fmax(latest, resolve_timestamps(timestamps, order, source.zone).latest)
        is_unparseable = find_unparseable(text.values, np.isnan(earliest))
        unparseable[name] = text.expand_values(is_unparseable)
        if name == "deadline":  # a bare date means the end of that day
            earliest = np.where(timestamps.precision_s == DAY_S, latest, earliest)
        columns["retry_after_at" if name == "retry_after" else name] = text.expand_values(earliest)
        if name in _INTERVAL_COLUMNS:
            # A workbook stores a time that was typed without seconds as second 0.
            if source.table.sheet is not None and not (earliest % 60 > 0).any():
                latest = np.maximum(latest, earliest + 59.999)
            latest = np.where(is_unparseable, np.inf, latest) if is_unparseable.any() else latest
            if name != "checked_at":  # a verification counts from its earliest reading
                columns[f"{name}_latest"] = columns[name] if latest is earliest else text.expand_values(latest)
            if is_zone_assumed or not (column_zone or source.is_zone_declared):
                lacks_zone |= text.expand_values(is_filled(earliest) & ~has_zone)
    return columns | {"has_zone": (~lacks_zone).view(np.int8)}, unparseable


def infer_date_order(texts: Strings, source: SourceTable, options: ReadOptions) -> str:
    """Return the date order of stored `texts`, which may be too few to show it, from the source that they came from."""
    if options.date_order:
        return options.date_order
    times = parse_timestamps(texts)
    with suppress(LedgerError):
        return detect_date_order(times, [], "")
    indices = get_column_indices(source.layout, _INTERVAL_COLUMNS)
    with suppress(LedgerError):
        return detect_date_order(times, [parse_timestamps(source.table.columns[i].values) for i in indices], "")
    return "ymd"  # an ambiguous date then has no reading, or one that matches no row


def parse_time_texts(texts: list[str], source: SourceTable, options: ReadOptions) -> dict[str, tuple[float, float]]:
    """Return the earliest and the latest reading of each of `texts` that is a time in `source`."""
    array, zone = to_string_array(texts), get_column_zone(source, "result_at") or source.zone
    earliest, latest, _ = resolve_timestamps(parse_timestamps(array), infer_date_order(array, source, options), zone)
    readings = zip(earliest.tolist(), latest.tolist(), strict=True)
    return {text: reading for text, reading in zip(texts, readings, strict=True) if reading[0] > 0}


def get_column_zone(source: SourceTable, name: str) -> tzinfo | None:
    """Return the zone that the policy's mapping or the header's suffix gives to column `name`."""
    if (mapping := source.policy.columns.get(name)) and mapping.timezone:
        return find_zone(mapping.timezone)
    headers = (source.table.headers[index] for index in get_column_indices(source.layout, [name]))
    return next(filter(None, (split_zone_suffix(header)[1] for header in headers)), None)
