"""Parse timestamps in common formats to seconds since 1970.

A timestamp is split at its first colon. A million distinct timestamps have few distinct heads ("2026. 9. 1 오후 6")
and tails ("52:09 GMT+9"), and each of those is parsed once.
"""

from collections.abc import Iterable
from datetime import tzinfo
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import LedgerError
from ..tables import strings
from ..tables.arrays import Floats, Mask
from ..tables.strings import StringColumn, Strings, is_empty, join_strings, match_pattern, replace_where, to_numpy
from ..tables.timestamps import DAY_S, EXCEL_1970, MAX_TIMESTAMP, convert_from_wall_clock
from .time_grammar import ORDERS, Head, parse_head, parse_tail
from .words import find_unparseable

# Rewrites that insert the colons of a time of day.
_CLOCKS = (
    (r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)[t _-]?([0-2]\d)([0-5]\d)([0-5]\d)", r"\1-\2-\3 \4:\5:\6"),
    (r"^(20\d\d)(0[1-9]|1[0-2])([0-3]\d)[t _-]?([0-2]\d)([0-5]\d)$", r"\1-\2-\3 \4:\5"),
    (r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)$", r"\1-\2-\3"),
    (r"^(\d+-\w+-\d+ \d\d)\.(\d\d)\.(\d\d)", r"\1:\2:\3"),
    (r"(\d) ?시 ?(\d+) ?분 ?(\d+) ?초", r"\1:\2:\3"),
    (r"(\d) ?시 ?(\d+) ?분", r"\1:\2"),
    (r"(\d) ?시( |$)", r"\1:00\2"),
    (r"^([^:]*\d{4}[^\s:]* [^:]*\b\d\d?) ?([ap]\.?m\.?)$", r"\1:00 \2"),
)
_HOUR_ONLY = r"\d ?시( \D|$)|^[^:]*[^\d.]\d\d? ?[ap]\.?m\.?$"
_ISO_PROBE_SIZE = 100


class Interval(NamedTuple):
    """The earliest and latest reading of each timestamp, in seconds since 1970. Both are NaN where there is none."""

    earliest: Floats
    latest: Floats
    has_zone: Mask


class ParsedTimestamps(NamedTuple):
    """A column's timestamps, parsed except for the date order and the time zone."""

    seconds: Floats  # on the wall clock, or since 1970 where `has_zone`; without the date where `heads` gives it
    has_zone: Mask
    precision_s: Floats  # a day, an hour or a minute; 0 for a time with seconds
    heads: list[Head | None]
    head_column: StringColumn | None

    def get_orders(self) -> set[str]:
        """Return the date orders in which every date of the column is valid."""
        return set(ORDERS).intersection(*(head.days for head in self.heads if head and head.days))


def parse_timestamps(texts: Strings) -> ParsedTimestamps:
    """Parse `texts`: with Arrow if all are ISO 8601, all with an offset or all without, else with the grammar."""
    lengths = to_numpy(pc.binary_length(texts))
    filled = texts if lengths.all() else pc.if_else(lengths == 0, None, texts)
    for zone in (None, "UTC"):
        try:
            filled[:_ISO_PROBE_SIZE].cast(pa.timestamp("us", zone))  # a failing cast still visits every value
            seconds = to_numpy(filled.cast(pa.timestamp("us", zone)).cast(pa.int64())) / 1e6
        except pa.ArrowInvalid:
            continue
        if zone and not pc.all(pc.match_substring_regex(filled, r"^.{13}:\d\d:")).as_py():
            break
        precision_s = np.zeros(len(texts))
        for example, length_s in (("2026-09-01", DAY_S), ("2026-09-01 08", 3600), ("2026-09-01 08:00", 60)):
            precision_s[lengths == len(example)] = length_s
        return ParsedTimestamps(seconds, np.full(len(texts), bool(zone)), precision_s, [], None)
    return _parse_with_grammar(texts)


def detect_date_order(column: ParsedTimestamps, others: Iterable[ParsedTimestamps], name: str) -> str:
    """Infer the date order from `column`, then from `others`. Raise `LedgerError` if it stays ambiguous."""
    orders = column.get_orders()
    orders = orders.intersection(*(other.get_orders() for other in others)) or orders
    for head in filter(None, column.heads):
        if len({head.days.get(order) for order in orders or ORDERS}) > 1:
            raise LedgerError("ambiguous_date" if orders else "mixed_date_orders", column=name, value=head.date)
    return min(orders)


def resolve_timestamps(times: ParsedTimestamps, order: str, zone: tzinfo) -> Interval:
    """Apply the date `order`, and `zone` where a timestamp has no offset."""
    seconds = times.seconds.copy()
    if times.head_column is not None:
        days = [0 if head is None else head.days.get(order, np.nan) for head in times.heads]
        seconds += times.head_column.expand_values(np.array(days, float) * DAY_S)
    seconds[seconds < DAY_S] = np.nan  # the null date of spreadsheets and databases
    np.minimum(seconds, MAX_TIMESTAMP, out=seconds)

    def convert_to_utc(wall: Floats) -> tuple[Floats, Floats]:
        if not times.has_zone.any():
            return convert_from_wall_clock(wall, zone)
        earliest, latest = convert_from_wall_clock(np.where(times.has_zone, np.nan, wall), zone)
        return np.where(times.has_zone, wall, earliest), np.where(times.has_zone, wall, latest)

    earliest, latest = convert_to_utc(seconds)
    if (times.precision_s[~np.isnan(seconds)] > 0).any():
        latest = convert_to_utc(seconds + np.maximum(times.precision_s - 0.001, 0))[1]
    return Interval(earliest, latest, times.has_zone)


def parse_time_column(texts: Strings, zone: tzinfo, order: str | None, name: str) -> Interval:
    """Parse one column on its own. `latest` is infinite where a text is unparseable; `name` is for errors."""
    times = parse_timestamps(texts)
    earliest, latest, has_zone = resolve_timestamps(times, order or detect_date_order(times, [], name), zone)
    return Interval(earliest, np.where(find_unparseable(texts, np.isnan(earliest)), np.inf, latest), has_zone)


def _parse_with_grammar(texts: Strings) -> ParsedTimestamps:
    texts = strings.normalize_case(texts)
    colon_counts = to_numpy(pc.count_substring(texts, ":"))
    no_colon = (colon_counts == 0) & ~is_empty(texts)
    needs_colons = colon_counts < 2  # an offset has one
    needs_colons[needs_colons] = match_pattern(texts.filter(needs_colons), "|".join(pattern for pattern, _ in _CLOCKS))
    is_hour = needs_colons.copy()
    is_hour[needs_colons] = match_pattern(texts.filter(needs_colons), _HOUR_ONLY)
    texts = replace_where(texts, needs_colons, _insert_colons)

    number = np.full(len(texts), np.nan)
    is_number = no_colon.copy()
    is_number[no_colon] = match_pattern(texts.filter(no_colon), r"^\d{5,19}([.,]\d+)?$")
    number[is_number] = to_numpy(pc.replace_substring(texts.filter(is_number), ",", ".").cast(pa.float64()))

    halves = pc.split_pattern(join_strings(pc.if_else(is_number, "", texts), ":"), ":", max_splits=1)
    head_column, tail_column = (StringColumn.encode_array(pc.list_element(halves, half)) for half in (0, 1))
    # Fractions of a second would make every tail distinct.
    fraction = np.zeros(len(tail_column.values))
    has_fraction = match_pattern(tail_column.values, r"^\d+:\d+[.,]\d")
    pieces = pc.extract_regex(tail_column.values.filter(has_fraction), r"(?s)^(?P<a>\d+:\d+)[.,](?P<f>\d+)(?P<b>.*)")
    fraction[has_fraction] = to_numpy(join_strings("0.", pieces.field("f")).cast(pa.float64()))
    rest = StringColumn.encode_array(
        replace_where(tail_column.values, has_fraction, lambda _: join_strings(pieces.field("a"), pieces.field("b")))
    )

    tails = np.array([parse_tail(tail.removesuffix(":")) for tail in rest.values.to_pylist()], float).reshape(-1, 4)
    tail_s, tail_half, offset_s, year = (tail_column.expand_values(rest.expand_values(part)) for part in tails.T)
    has_clock = tail_column.expand_values(~is_empty(tail_column.values))
    # A head's suffix records whether minutes follow, and the year that `date` prints last.
    suffixes = pc.if_else(has_clock, ":", "")
    if (year > 0).any():
        years = pa.array(year, from_pandas=True).cast(pa.int64()).cast(pa.string())
        suffixes = join_strings(suffixes, years.fill_null(""))
    # A date has at least two numbers. Other text is skipped, since all of it could be distinct.
    is_dated = head_column.expand_values(match_pattern(head_column.values, r"\d\D+\d"))
    head_column = StringColumn.encode_array(pc.if_else(is_dated, join_strings(head_column.take_rows(), suffixes), ""))
    heads = [parse_head(head) if head else None for head in head_column.values.to_pylist()]

    hours = np.array([(head.hour, head.half_day) if head else (np.nan, np.nan) for head in heads], float)
    hour, head_half = map(head_column.expand_values, hours.reshape(-1, 2).T)
    half = np.fmax(head_half, tail_half)
    hour = np.where(np.isnan(half), hour, np.where(hour > 12, np.where(half == 12, hour, np.nan), hour % 12 + half))
    seconds = hour * 3600 + tail_s + tail_column.expand_values(fraction) - np.nan_to_num(offset_s)

    is_serial = (number > 20_000) & (number < 100_000)
    seconds[is_serial] = ((number[is_serial] - EXCEL_1970) * DAY_S).round()
    is_epoch = np.zeros(len(texts), bool)
    for per_second in (1, 1e3, 1e6, 1e9):
        in_unit = (number >= 5e8 * per_second) & (number < 1e10 * per_second)
        seconds[in_unit] = number[in_unit] / per_second
        is_epoch |= in_unit
    is_date = np.where(is_number, is_serial & (number % 1 == 0), ~has_clock)
    is_minute = tail_column.expand_values(rest.expand_values(match_pattern(rest.values, r"^\d+([^\d:]|:$)")))
    precision_s = np.select([is_date, is_hour, is_minute], [DAY_S, 3600.0, 60.0])
    return ParsedTimestamps(seconds, ~np.isnan(offset_s) | is_epoch, precision_s, heads, head_column)


def _insert_colons(texts: Strings) -> Strings:
    for pattern, replacement in _CLOCKS:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts
