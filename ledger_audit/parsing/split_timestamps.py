"""A timestamp that a ledger keeps as a date column and a separate time column."""

from itertools import product

import pyarrow.compute as pc

from ..config.policy import Policy
from ..model.aliases import normalize_token
from ..model.columns import DATE_SUFFIXES, TIME_STEMS, TIME_SUFFIXES
from ..tables.headers import Layout, get_column_indices, split_zone_suffix
from ..tables.raw_table import RawTable
from ..tables.strings import StringColumn, is_empty, join_strings, match_pattern

_SAMPLE_SIZE = 1000
_MIDNIGHT = r"[ T]00?:00(:00(\.0+)?)?$"  # a typed date column has this when converted to text
_DATE = rf"^[^:]*\d[^:]*({_MIDNIGHT}|$)"
_TIME_OF_DAY = r"(?i)^(오[전후]|[ap]m)? ?\d\d?(:\d\d| ?시($|[^간]))|^[0-2]\d[0-5]\d[0-5]\d$"


def pair_split_timestamps(table: RawTable, layout: Layout, policy: Policy) -> Layout:
    """Return `layout` with both parts of each split timestamp. Headers propose a pair, and its cells confirm it."""
    used = get_column_indices(layout, layout)
    unused = {normalize_token(split_zone_suffix(h)[0]): i for i, h in enumerate(table.headers) if i not in used}
    pairs = {}
    for name in TIME_STEMS.keys() - policy.columns.keys():
        own = get_column_indices(layout, [name])
        dates, times = (
            [*own, *(unused[token] for token in map("".join, product(TIME_STEMS[name], suffixes)) if token in unused)]
            for suffixes in (DATE_SUFFIXES, TIME_SUFFIXES)
        )
        for date, time in product(dates, times):
            is_pair = date != time and own <= {date, time}
            if is_pair and _is_mostly(table.columns[time], _TIME_OF_DAY) and _is_mostly(table.columns[date], _DATE):
                pairs[name] = [[date], [time]]
    return layout | pairs


def join_timestamp_parts(parts: list[StringColumn]) -> StringColumn:
    """Join a date and its time of day. A time cell that has its own date stands alone."""
    date = parts[0].map_values(lambda values: pc.replace_substring_regex(values, _MIDNIGHT, "")).take_rows()
    has_date = parts[1].expand_values(match_pattern(parts[1].values, r"^\d+[-./년] ?\d+[-./월] ?\d+\D.*:"))
    joined = join_strings(pc.if_else(has_date, "", date), *(part.take_rows() for part in parts[1:]), separator=" ")
    return StringColumn.from_array(pc.ascii_trim_whitespace(joined))


def _is_mostly(column: StringColumn, pattern: str) -> bool:
    values = pc.utf8_trim_whitespace(column.slice_rows(slice(0, column.size)).values)
    sample = values.filter(~is_empty(values))[:_SAMPLE_SIZE]
    return bool(len(sample) and match_pattern(sample, pattern).mean() >= 0.5)
