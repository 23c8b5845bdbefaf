"""The grammar of one timestamp, in lower case: the head before its first colon, and the tail after it."""

import re
from contextlib import suppress
from datetime import date
from functools import lru_cache
from math import nan
from typing import NamedTuple

ORDERS = ("ymd", "mdy", "dmy")

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = {name[:length]: number for number, name in enumerate(_MONTHS, 1) for length in (3, 4, 9)}
_HALF_DAY = {"오전": 0, "오후": 12, "am": 0, "pm": 12}
# Only unambiguous abbreviations, so not CST or IST.
_ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "kst": 9, "jst": 9, "cet": 1, "cest": 2}
_ZONE_HOURS |= {"est": -5, "edt": -4, "pst": -8, "pdt": -7, "asia/seoul": 9, "asia/tokyo": 9}

_WEEKDAY = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?|[월화수목금토일]요일|\([월화수목금토일]\)|\(\)")
_HOUR = re.compile(r"(.*?)(?:[\s,t_]|at|(?=오[전후]))+(오전|오후|am|pm)?\s*(\d\d?)", re.ASCII)
_PART = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
_DATE = re.compile(rf"[\s,]*{_PART}[\s./,년-]+{_PART}[\s./,월-]+{_PART}[\s.일,()]*", re.ASCII)
_TAIL = re.compile(
    r"([0-5]?\d)(?::([0-5]?\d|60))?\s*(오전|오후|[ap]\.?m\.?)?\s*"
    rf"\(?({'|'.join(_ZONE_HOURS)})?\s*(?:([+-])([01]?\d)(?::?([0-5]\d))?)?\)?(?: ?\b(\d{{4}}))?(.*)",
    re.ASCII,
)


class Head(NamedTuple):
    date: str
    days: dict[str, int]  # since 1970, for each order in which this is a date
    hour: float
    half_day: float


def parse_head(text: str) -> Head:
    """Parse a date and hour. `text` ends with a colon if minutes follow, and then with a trailing year, if any."""
    text, colon, year = text[:100].partition(":")
    text, hour, half_day = _WEEKDAY.sub(" ", text), 0, nan
    if colon:
        if not (clock := _HOUR.fullmatch(text)) or int(clock[3]) > 23:
            return Head(text, {}, nan, nan)
        text, hour, half_day = clock[1], int(clock[3]), _HALF_DAY.get(clock[2], nan)
    return Head(text.strip(), _parse_date(f"{text} {year}"), hour, half_day)


@lru_cache(maxsize=16_384)  # the sources of one ledger share their tails
def parse_tail(text: str) -> tuple[float, float, float, float]:
    """Return the seconds past the hour, the AM/PM hour offset, the UTC offset in seconds and the year."""
    if not text:
        return 0, nan, nan, nan
    if not (tail := _TAIL.fullmatch(text)):
        return nan, nan, nan, nan
    minutes, seconds, half_day, zone, sign, offset_hours, offset_minutes, year, rest = tail.groups()
    # After an offset, a zone name is redundant: "+09:00[Asia/Seoul]", "GMT+0900 (Korean Standard Time)".
    if rest and not (sign and re.fullmatch(r"\s*[(\[]?[^\d]+", rest)):
        return nan, nan, nan, nan
    offset_s = _ZONE_HOURS.get(zone, nan) * 3600
    if sign:
        offset_s = int(f"{sign}1") * (int(offset_hours) * 3600 + int(offset_minutes or 0) * 60)
    half = _HALF_DAY.get((half_day or "").replace(".", ""), nan)
    return int(minutes) * 60 + int(seconds or 0), half, offset_s, float(year or nan)


def _parse_date(text: str) -> dict[str, int]:
    if not (match := _DATE.fullmatch(re.sub(r"^(\d{4})(\d\d)(\d\d) ", r"\1-\2-\3 ", text))):
        return {}
    parts = match.groups()
    if parts[0].isalpha():
        fixed_order = "mdy"
    elif len(parts[0]) == 4 or "년" in text:
        fixed_order = "ymd"
    else:
        fixed_order = "dmy" if parts[1].isalpha() else ""
    days = {}
    for order in ORDERS:
        part = dict(zip(fixed_order or order, parts, strict=True))
        with suppress(ValueError):
            if len(part["y"]) in (2, 4) and len(part["d"]) <= 2:
                year = int(part["y"]) + 2000 * (len(part["y"]) == 2)
                day = date(year, _MONTH.get(part["m"]) or int(part["m"]), int(part["d"]))
                days[order] = (day - date(1970, 1, 1)).days
    return days
