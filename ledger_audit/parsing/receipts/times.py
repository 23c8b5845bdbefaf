"""Choose an export's time columns by their headers and values, and parse them."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo

import numpy as np
import pyarrow.compute as pc

from ...config.zones import find_zone
from ...errors import LedgerError
from ...model.aliases import normalize_token
from ...tables.raw_table import RawTable
from ...tables.strings import StringColumn, Strings, is_empty, match_pattern
from ...tables.timestamps import DAY_S
from ..timestamps import Interval, parse_time_column, parse_timestamps

_SAMPLE_SIZE = 50
_MAX_ZONES = 24
_CLOCK_ONLY = r"^\D{0,4}\d\d?:\d\d"
_ZONE_HEADER = re.compile(r".*(timezone|시간대)|tz|zone")
_TIME_HEADER = re.compile(r"time|date|(?<!v)at$|^ts$|일시|일자|시각|시간|날짜|일$")
_CREATION = re.compile("creat|request|initiat|submit|생성|요청|접수")
_OTHER_EVENT = re.compile(
    "settle|post|book|payout|avail|updat|modif|chang|expir|due|birth|cancel|정산|예정|수정|만료|취소"
)
# The abbreviations that name one offset, in hours. Only a declared zone resolves CST, IST and BST.
_OFFSETS = {"UTC": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "SGT": 8}
_OFFSETS |= {"HKT": 8, "KST": 9, "JST": 9, "AEST": 10, "AEDT": 11, "EST": -5, "EDT": -4, "MST": -7, "MDT": -6}
_OFFSETS |= {"PST": -8, "PDT": -7}


def is_zone_header(header: str) -> bool:
    return bool(_ZONE_HEADER.fullmatch(normalize_token(header[:200])))


def detect_time_columns(table: RawTable, named: list[int], others: list[int]) -> list[int]:
    """Return the column of the entries' times, or a date and a time of day. `named` are in order of preference."""
    ranks, clocks = {}, []
    for order, index in enumerate([*named, *(index for index in others if index not in named)]):
        token, sample = normalize_token(table.headers[index][:200]), _sample_values(table.columns[index])
        if not len(sample):
            continue
        has_time_header = index in named or bool(_TIME_HEADER.search(token))
        is_other_event = bool(_OTHER_EVENT.search(token))
        if match_pattern(sample, _CLOCK_ONLY + r"|^\d{6}$" * (index in named)).mean() > 0.5:
            clocks.append(index)
            continue
        times = parse_timestamps(sample)
        # A bare number is a time only under a header that says so.
        is_time = ~np.isnan(times.seconds) & (has_time_header | match_pattern(sample, r"\d:\d\d|^\d{4}[-./] ?\d+[-./]"))
        if is_time.mean() > 0.5:
            is_date = bool((times.precision_s[is_time] == DAY_S).all())
            ranks[index] = (is_other_event, index not in named and not _CREATION.search(token), is_date, order)
    if not ranks:
        return named[:1]
    best = min(ranks, key=ranks.__getitem__)
    if ranks[best][2] and clocks:
        return [best, min(clocks, key=lambda index: abs(index - best - 0.5))]
    return [best]


def add_zone_column(table: RawTable, indices: list[int]) -> list[int]:
    """Return the time columns `indices` with the zone column that follows them, if there is one."""
    following = range(max(indices) + 1, len(table.headers))[:1] if indices else ()
    zones = [index for index, header in enumerate(table.headers) if is_zone_header(header)]
    # A zone elsewhere in the row may be the customer's.
    return indices if set(zones) & set(indices) else indices + [index for index in following if index in zones]


def parse_entry_times(
    text: StringColumn, zones: StringColumn | None, zone: tzinfo, order: str | None, name: str
) -> tuple[Interval, bool]:
    """Return each entry's time in its own zone, else in `zone`, and whether every name in `zones` was understood."""

    def parse_in_zone(one: tzinfo) -> Interval:
        return Interval(*map(text.expand_values, parse_time_column(text.values, one, order, name)))

    times, is_understood = parse_in_zone(zone), True
    if zones is None:
        return times, True
    zones = StringColumn.encode_array(pc.if_else(np.isnan(times.earliest), "", zones.take_rows()))
    for code, zone_name in enumerate(zones.values.to_pylist()):
        if zone_name and (own_zone := _find_named_zone(zone_name, zone) if code < _MAX_ZONES else None):
            is_own = zones.codes == code
            earliest, latest, _ = parse_in_zone(own_zone)
            times = Interval(
                np.where(is_own, earliest, times.earliest),
                np.where(is_own, latest, times.latest),
                is_own | times.has_zone,
            )
        elif zone_name:
            is_understood = False
    return times, is_understood


def _find_named_zone(name: str, declared: tzinfo) -> tzinfo | None:
    for month in (1, 7):
        moment = datetime.now(UTC).replace(month=month, day=1).astimezone(declared)
        if moment.tzname() == name:
            return timezone(moment.utcoffset() or timedelta())
    if name.upper() in _OFFSETS:
        return timezone(timedelta(hours=_OFFSETS[name.upper()]))
    try:
        return find_zone(name)
    except LedgerError:
        return None


def _sample_values(column: StringColumn) -> Strings:
    values = pc.utf8_trim_whitespace(column.take_rows(np.arange(0, column.size, column.size // _SAMPLE_SIZE + 1)))
    return values.filter(~is_empty(values))
