"""The times and durations in options."""

import math
import time
from datetime import tzinfo

from ..config.options import AuditOptions, Time
from ..errors import LedgerError
from ..parsing.numbers import parse_numbers
from ..parsing.option_times import parse_option_time
from ..tables.strings import to_string_array


def parse_now(options: AuditOptions, zone: tzinfo) -> float:
    """Return `--now` in epoch seconds, or the current time."""
    return round(time.time(), 3) if options.now is None else _parse_time("--now", options.now, options, zone)[0]


def parse_period(options: AuditOptions, zone: tzinfo) -> tuple[float, float]:
    """Return `--from` and `--until` in epoch seconds. `--until` with a date includes that day."""
    start, end = options.metrics_from, options.metrics_until
    start_s = -math.inf if start is None else _parse_time("--from", start, options, zone)[0]
    end_s = math.inf if end is None else _parse_time("--until", end, options, zone)[1]
    if start_s > end_s:
        raise LedgerError("empty_period")
    return start_s, end_s


def parse_duration(option: str, value: str | float) -> float:
    """Return the seconds in a value such as 90, "30m" or "2시간"."""
    seconds = float(parse_numbers(to_string_array([str(value).strip()]), "seconds", "point")[0])
    if not seconds >= 0:
        raise LedgerError("bad_duration", option=option, value=value)
    return seconds


def _parse_time(option: str, value: Time, options: AuditOptions, zone: tzinfo) -> tuple[float, float]:
    """Return the earliest and the latest reading of `value`."""
    if isinstance(value, float) and math.isfinite(value):
        return value, value
    return parse_option_time(option, value, zone, options.date_order)[:2]
