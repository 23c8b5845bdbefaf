"""Times are seconds since 1970, as floats. These functions convert them to and from a zone's wall clock."""

from datetime import UTC, tzinfo
from typing import TYPE_CHECKING

import numpy as np
import pyarrow.compute as pc

from .arrays import Array, Floats, Mask
from .strings import to_numpy

if TYPE_CHECKING:
    import pandas as pd

DAY_S = 86_400
EXCEL_1970 = 25_569  # the spreadsheet serial number of 1970-01-01
_QUARTER_HOUR_S = 900  # zones change their offset only at multiples of this
MAX_TIMESTAMP = 253_370_000_000  # late in the year 9998, so that a "never" of 9999-12-31 still fits any zone


def is_after(later: Floats | float, earlier: Floats | float) -> Mask:
    """Return `later > earlier` within float precision (0.5 microseconds); False if either is null."""
    return np.asarray(later - earlier > 5e-7)


def to_datetime64(seconds: Floats, unit: str = "ms") -> Array:
    ticks = np.minimum(seconds, MAX_TIMESTAMP) * {"s": 1, "ms": 1000}[unit]
    return ticks.round().astype(f"datetime64[{unit}]")


def convert_to_zone(seconds: Floats, zone: tzinfo) -> pd.DatetimeIndex:
    import pandas as pd

    return pd.DatetimeIndex(to_datetime64(seconds), tz=UTC).tz_convert(zone)


def get_utc_offsets(seconds: Floats, zone: tzinfo) -> Floats:
    """Return the offset of `zone` from UTC, in seconds, at each time."""
    wall = convert_to_zone(seconds, zone).tz_localize(None).to_numpy()
    return np.asarray((wall - to_datetime64(seconds)) / np.timedelta64(1, "s"))


def convert_from_wall_clock(wall: Floats, zone: tzinfo) -> tuple[Floats, Floats]:
    """Convert wall-clock seconds in `zone` to UTC: the earliest and latest reading, which differ in a repeated hour."""
    quarters = pc.dictionary_encode(np.fmax(wall, 0).astype(np.int64) // _QUARTER_HOUR_S)
    indices, starts_s = to_numpy(quarters.indices), to_numpy(quarters.dictionary) * _QUARTER_HOUR_S
    times = starts_s.astype("datetime64[s]").tolist()
    # Around a change of offset, `fold` selects the offset before or after it.
    offsets = [[zone.utcoffset(time), zone.utcoffset(time.replace(fold=1))] for time in times]
    offsets_s = np.array([[offset.total_seconds() if offset else 0 for offset in pair] for pair in offsets]).reshape(
        -1, 2
    )
    earliest = wall - offsets_s.max(axis=1)[indices]
    return earliest, wall - offsets_s.min(axis=1)[indices] if np.diff(offsets_s).any() else earliest
