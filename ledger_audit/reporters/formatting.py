"""Numbers, times and templates as text, a column at a time."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from enum import IntEnum
from itertools import dropwhile
from string import Formatter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..i18n.translator import Translator
from ..model.enums import get_slug
from ..model.texts import ELLIPSIS, format_amount
from ..tables.arrays import Array, Floats, Ints, is_filled
from ..tables.strings import Strings, get_data_buffer, join_strings, replace_where, to_numpy, to_string_array
from ..tables.timestamps import get_utc_offsets, to_datetime64

type Placeholders = Callable[[str], Strings | str]


def format_numbers(values: Array) -> Strings:
    """Format `values` with at most three decimals, and NaN as an empty string."""
    return pa.array(values.round(3), from_pandas=True).cast(pa.string()).fill_null("")


def format_quantity(translate: Translator, value: float) -> str:
    return translate("metric.unlimited") if value == np.inf else f"{value:,.12g}"


def format_amounts(amounts: Floats) -> Strings:
    distinct, codes = np.unique(amounts, return_inverse=True)
    return select_texts(list(map(format_amount, distinct.tolist())), codes)


def truncate_texts(texts: Strings, length: int) -> Strings:
    too_long = to_numpy(pc.utf8_length(texts)) > length
    return replace_where(
        texts, too_long, lambda long: join_strings(pc.utf8_slice_codeunits(long, 0, length - 1), ELLIPSIS)
    )


def replace_empty_with_null(texts: Strings) -> Any:
    return pc.if_else(pc.equal(texts, ""), None, texts)


def select_texts(choices: Sequence[str], codes: Ints) -> Strings:
    """Return the choice for each code, and an empty string for -1."""
    return to_string_array([*choices, ""]).take(codes % (len(choices) + 1))


def format_slugs(enum: type[IntEnum], codes: Ints) -> Strings:
    return select_texts(list(map(get_slug, enum)), codes)


def format_labels(translate: Translator, group: str, enum: type[IntEnum], codes: Ints) -> Strings:
    return select_texts([translate(f"{group}.{get_slug(member)}") for member in enum], codes)


def join_sentences(*parts: Strings, separator: str = " ") -> Strings:
    """Join the non-empty `parts` of each element."""
    joined = parts[0]
    for part in (part for part in parts[1:] if len(get_data_buffer(part))):
        both = pc.and_(pc.not_equal(joined, ""), pc.not_equal(part, ""))
        joined = join_strings(joined, pc.if_else(both, separator, ""), part)
    return joined


def fill_template(template: str, size: int, placeholders: Placeholders) -> Strings:
    """Return `size` copies of `template`, with each `{name}` replaced by `placeholders(name)`."""
    parts: list[Strings | str] = []
    for literal, name, _, _ in Formatter().parse(template):
        parts += [literal, placeholders(name)] if name else [literal]
    if all(isinstance(part, str) for part in parts):
        return pa.repeat(pa.scalar("".join(parts)), size)
    return join_strings(*parts)


def format_by_case(cases: Ints, format_case: Callable[[int, Ints], Strings]) -> Strings:
    """Call `format_case(case, elements)` once per case and restore the order. Case -1 gives an empty string."""
    if len(cases) and cases[0] >= 0 and (cases == cases[0]).all():
        return format_case(int(cases[0]), np.arange(len(cases)))
    pieces, indices, size = [to_string_array([""])], np.zeros(len(cases), np.intp), 1
    for case in np.flatnonzero(np.bincount(cases[cases >= 0])):
        elements = np.flatnonzero(cases == case)
        pieces.append(format_case(int(case), elements))
        indices[elements] = np.arange(size, size + len(elements))
        size += len(elements)
    return pa.concat_arrays(pieces).take(indices)


def _get_wall_clock(seconds: Floats, zone: tzinfo) -> Floats:
    """Return local times, rounded up to whole seconds so that a next run is never shown early."""
    return np.ceil(seconds.round(3)) + get_utc_offsets(seconds, zone)


def format_wall_clock(seconds: Floats, zone: tzinfo) -> Any:
    """Format times as 2026-09-01 09:00:15, and NaN as null."""
    return _cast_to_text(to_datetime64(_get_wall_clock(seconds, zone), "s"))


def format_clock_times(seconds: Floats, zone: tzinfo) -> Strings:
    """Format times as 2026-09-01 09:00:15 KST."""
    return _append_zone(format_wall_clock(seconds, zone), seconds, zone, lambda timestamp: f" {timestamp.tzname()}")


def format_iso_times(seconds: Floats, zone: tzinfo) -> Strings:
    """Format times as 2026-09-01T09:00:15+09:00."""
    wall_clock = _cast_to_text(to_datetime64(seconds + get_utc_offsets(seconds, zone)))
    wall_clock = pc.replace_substring(pc.replace_substring(wall_clock, " ", "T"), ".000", "")
    return _append_zone(wall_clock, seconds, zone, lambda timestamp: timestamp.strftime("%:z"))


def format_time(format_times: Callable[[Floats, tzinfo], Strings], seconds: float, zone: tzinfo) -> str:
    return str(format_times(np.array([seconds]), zone)[0].as_py())


def format_duration(translate: Translator, seconds: float) -> str:
    """Format `seconds` in its two largest units, as in "3 h 20 min"."""
    days, hours, minutes = int(seconds // 86_400), int(seconds % 86_400 // 3600), int(seconds % 3600 // 60)
    amounts = {"days": days, "hours": hours, "minutes": minutes, "seconds": int(seconds % 60)}
    units = [unit for unit in list(dropwhile(lambda unit: not amounts[unit], amounts))[:2] if amounts[unit]]
    return " ".join(translate(f"duration.{unit}", **amounts) for unit in units or ["seconds"])


def _cast_to_text(times: Array) -> Any:
    return pa.array(times, from_pandas=True).cast(pa.string())


def _append_zone(wall_clock: Any, seconds: Floats, zone: tzinfo, suffix: Callable[[datetime], str]) -> Strings:
    _, first, codes = np.unique(get_utc_offsets(seconds, zone), return_index=True, return_inverse=True)
    epoch = datetime.fromtimestamp(0, UTC)
    timestamps = np.where(is_filled(seconds[first]), np.minimum(seconds[first], 2.5e11), 0)
    names = [suffix((epoch + timedelta(seconds=timestamp)).astimezone(zone)) for timestamp in timestamps]
    return join_strings(wall_clock, select_texts(names, codes)).fill_null("")
