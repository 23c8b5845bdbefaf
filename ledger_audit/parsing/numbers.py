"""Parse counts, durations and amounts: 3.0, 3회, 3+, 10초, 10s, 1,200, 10,5 and ₩12,000."""

import re
from collections.abc import Iterable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import LedgerError
from ..tables.arrays import Floats
from ..tables.strings import StringColumn, Strings, match_pattern, normalize_case, replace_where, to_numpy

_UNITS = {
    "count": {r"|\+|회|번|차|회차|x|times?|attempts?|tries": 1.0},
    "seconds": {
        "|초|s|secs?|seconds?": 1.0,
        "분|m|mins?|minutes?": 60.0,
        "시간|h|hrs?|hours?": 3600.0,
        "일|d|days?": 86_400.0,
        "ms|밀리초": 0.001,
    },
    "amount": {"": 1.0, "천": 1e3, "만": 1e4, "억": 1e8},
}
_UNITS["limit"] = {units.replace(r"|\+", ""): scale for units, scale in _UNITS["count"].items()}
_UNLIMITED = "^(inf|infinity|∞|unlimited|무제한)$"
_CURRENCY = r"(?i) ?([₩￦$€£¥\\]|원|달러|엔|krw|usd|eur|gbp|jpy|cny) ?"
_MAX_MAGNITUDE = 1e15
_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?$"
_END = r"\s*[^\d.,:\s]*$"
_AMBIGUOUS = rf"^[+-]?[1-9]\d?\d?[.,]\d{{3}}{_END}"
_DECIMAL = {"comma": rf"^[+-]?[\d.]*,\d+{_END}", "point": rf"^[+-]?[\d,]*\.\d+{_END}"}


def detect_decimal_mark(columns: Iterable[Strings], delimiter: str | None) -> str:
    """Return "point" or "comma", inferred from the unambiguous numbers in `columns`, else from `delimiter`."""
    marked = pa.concat_arrays([texts.filter(match_pattern(texts, "[.,]")) for texts in columns])
    marked = pc.replace_substring_regex(marked, _CURRENCY, "")
    is_ambiguous = match_pattern(marked, _AMBIGUOUS)
    marks = [mark for mark, pattern in _DECIMAL.items() if (match_pattern(marked, pattern) & ~is_ambiguous).any()]
    if len(marks) == 1:
        return marks[0]
    if is_ambiguous.any() and (marks or delimiter == ";"):
        raise LedgerError("ambiguous_number", value=marked.filter(is_ambiguous)[0].as_py())
    return "point"


def parse_numbers(texts: Strings, kind: str, decimal: str) -> Floats:
    """Parse `texts` as `kind` ("count", "limit", "seconds" or "amount"); NaN where null or unparseable."""
    texts = pc.replace_substring(normalize_case(texts), "−", "-")
    if kind == "amount":  # accounting formats write a negative amount in brackets
        has_symbols = ~to_numpy(pc.ascii_is_decimal(texts))
        for pattern, replacement in ((_CURRENCY, ""), (r"^\((.+)\)$", r"-\1")):
            remove_symbols = partial(pc.replace_substring_regex, pattern=pattern, replacement=replacement)
            texts = replace_where(texts, has_symbols, remove_symbols)
        is_grouped = match_pattern(texts, r"^-?[1-9]\d?\d?(,\d{3})+(\.\d+)?$") & (decimal == "point")
        texts = replace_where(texts, is_grouped, lambda grouped: pc.replace_substring(grouped, ",", ""))
    numbers = np.full(len(texts), np.nan)
    is_plain = match_pattern(texts, _PLAIN) & ~(match_pattern(texts, _AMBIGUOUS) & (decimal == "comma"))
    numbers[is_plain] = to_numpy(texts.filter(is_plain).cast(pa.float64()))
    is_formatted = ~is_plain & match_pattern(texts, r"^[+-]?[\d.,][\d.,: ]{0,30}[a-z가-힣+]{0,8}\.?$")
    distinct = StringColumn.encode_array(texts.filter(is_formatted))
    formatted = [_parse_formatted(text, kind, decimal) for text in distinct.values.to_pylist()]
    numbers[is_formatted] = distinct.expand_values(np.array(formatted))
    numbers[np.abs(numbers) >= _MAX_MAGNITUDE] = np.nan
    numbers[numbers == 0] = 0  # not -0
    if kind == "limit":
        numbers[match_pattern(texts, _UNLIMITED)] = np.inf
    return numbers


def _parse_formatted(text: str, kind: str, decimal: str) -> float:
    if kind == "seconds" and (clock := re.fullmatch(r"(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)", text)):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3])
    group, mark = (r"[. ]", ",") if decimal == "comma" else ("[, ]", r"\.")
    for units, scale in _UNITS[kind].items():
        end = rf" *(?:{units})\.?"
        if grouped := re.fullmatch(rf"([+-]?[1-9]\d?\d?(?:{group}\d{{3}})+)(?:{mark}(\d+))?{end}", text):
            return float(f"{re.sub(group, '', grouped[1])}.{grouped[2] or 0}") * scale
        if simple := re.fullmatch(rf"([+-]?\d+(?:[.,]\d+)?){end}", text):
            return float(simple[1].replace(",", ".")) * scale
    return np.nan
