"""The time in a command's option."""

import math
from datetime import tzinfo

from ..errors import LedgerError
from ..tables.strings import to_string_array
from .timestamps import parse_time_column


def parse_option_time(option: str, value: object, zone: tzinfo, date_order: str | None) -> tuple[float, float, bool]:
    """Return the earliest and the latest reading of `value`, and whether it has an offset. Raises `LedgerError`."""
    earliest, latest, has_zone = parse_time_column(to_string_array([str(value).strip()]), zone, date_order, option)
    if not math.isfinite(earliest[0]):
        raise LedgerError("bad_time", option=option, value=value)
    return float(earliest[0]), float(latest[0]), bool(has_zone[0])
