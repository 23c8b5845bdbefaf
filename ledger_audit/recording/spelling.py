"""Spell recorded values as the ledger does: its words, its language and its time format."""

import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from functools import cache
from itertools import product
from operator import itemgetter

import numpy as np

from ..i18n.translator import Translator
from ..model.enums import Applied, ExportState, Verdict, get_slug
from ..tables.arrays import Ints
from ..tables.headers import detect_language, split_zone_suffix
from ..tables.ledger import Ledger

type Word = Applied | Verdict | ExportState

_ISO_PATTERN = "{t:%Y-%m-%d} {t:%H:%M}"
_DATE_PATTERNS = (
    *("{t:%Y-%m-%d} ", "{t:%Y-%m-%d}T", "{t:%Y/%m/%d} ", "{t:%Y.%m.%d} ", "{t:%Y.%m.%d}. ", "{t:%Y. %m. %d}. "),
    *("{t.year}. {t.month}. {t.day} ", "{t.year}. {t.month}. {t.day}. ", "{t.year}/{t.month}/{t.day} "),
    *("{t.year}년 {t.month}월 {t.day}일 ", "{t.month}/{t.day}/{t.year} ", "{t:%m/%d/%Y} ", "{t:%d/%m/%Y} "),
    "{t:%d.%m.%Y} ",
)
# The text before the seconds, the text after them, and the zones to try. None is the column's zone.
_CLOCK_PATTERNS: tuple[tuple[str, str, tuple[tzinfo | None, ...]], ...] = (
    ("{t:%H:%M}", "", (None,)),
    ("{t.hour}:{t:%M}", "", (None,)),
    ("{hour}:{t:%M}", " {half}", (None,)),
    ("{korean_half} {hour}:{t:%M}", "", (None,)),
    *(("{t:%H:%M}", suffix, (None, UTC)) for suffix in ("{t:%:z}", "{t:%z}", " {t:%z}")),
    *(("{t:%H:%M}", suffix, (UTC,)) for suffix in ("Z", " UTC")),
)
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[+-]\d\d:\d\d")
_SAMPLE_COUNT = 8


def format_iso_time(timestamp: float, zone: tzinfo) -> str:
    """Return `timestamp` with its offset, which every source parses alike."""
    return datetime.fromtimestamp(timestamp, zone).isoformat(" ")


def _format_time(pattern: str, time: datetime) -> str:
    is_pm = time.hour >= 12
    half, korean_half = ("PM", "오후") if is_pm else ("AM", "오전")
    return pattern.format(t=time, hour=time.hour % 12 or 12, half=half, korean_half=korean_half)


def format_clock_time(timestamp: float, zone: tzinfo) -> str:
    """Return the wall clock time of the first whole second at or after `timestamp`, for a message."""
    return f"{datetime.fromtimestamp(math.ceil(timestamp), zone):%Y-%m-%d %H:%M:%S}"


class Spelling:
    """The conventions of one source of a ledger, inferred from its cells."""

    def __init__(self, ledger: Ledger, source_index: int) -> None:
        self.ledger, self.source = ledger, ledger.sources[source_index]
        self.start, self.end = map(int, ledger.source_starts[source_index : source_index + 2])
        self.lang = detect_language(self.source.table.headers) or "en"
        self.format_word = cache(self._format_word)
        self.find_time_sample = cache(self._find_time_sample)
        self._find_time_pattern = cache(self._infer_time_pattern)

    def _format_word(self, column: str, code: int) -> str:
        """Return the source's first spelling of `code` in `applied` or `state`, or else the standard word."""
        member: Word = Applied(code) if column == "applied" else (Verdict if code < len(Verdict) else ExportState)(code)
        is_equal = getattr(self.ledger.cells, column)[self.start : self.end] == code
        is_equal &= self.ledger.get_text(column).is_filled()[self.start : self.end]  # an answer may be inferred
        # "N" reads as unknown and "cancelled" as closed, but neither is the recorded value.
        if is_equal.any() and member is not Applied.UNKNOWN and member is not Verdict.CLOSED:
            return str(self.ledger.texts[column].take_rows(np.array([self.start + is_equal.argmax()]))[0].as_py())
        return Translator(self.lang)(f"record.word.{get_slug(member)}")

    def format_time(self, column: str, iso_time: str) -> str:
        """Respell a time from `format_iso_time`. It stays as it is if the column's format or zone is not known."""
        pattern = self._find_time_pattern(column) if _ISO_TIME.fullmatch(iso_time) else None
        return (
            _format_time(pattern[0], datetime.fromisoformat(iso_time).astimezone(pattern[1])) if pattern else iso_time
        )

    def _find_time_sample(self, column: str) -> tuple[str, Ints]:
        """Return the column that shows how to write a time in `column`, and some of its rows that have one."""
        for name in (column, "result_at", "first_sent_at"):
            rows = np.flatnonzero(np.isfinite(getattr(self.ledger.cells, name)[self.start : self.end]))
            if len(rows) and name in self.source.layout:
                return name, self.start + rows[np.linspace(0, len(rows) - 1, _SAMPLE_COUNT).astype(int)]
        return column, np.array([], int)

    def _infer_time_pattern(self, column: str) -> tuple[str, tzinfo] | None:
        name, rows = self.find_time_sample(column)
        texts = self.ledger.texts[name].take_rows(rows).to_pylist() if len(rows) else []
        samples = [
            (re.sub(r"(:\d\d:\d\d)\.\d+", r"\1", text), float(timestamp) // 1)
            for text, timestamp in zip(texts, getattr(self.ledger.cells, name)[rows], strict=True)
            if not re.fullmatch(r"\d{4}-\d\d-\d\d", text)
        ]
        zone, sample_zone = self._get_zone(column), self._get_zone(name)
        if not samples:
            return _ISO_PATTERN + ":{t:%S}", zone
        _, pattern, pattern_zone = max(_match_patterns(samples, sample_zone), key=itemgetter(0), default=(0, "", None))
        return (pattern, pattern_zone or zone) if pattern else None

    def _get_zone(self, column: str) -> tzinfo:
        index = self.source.get_column_index(column)
        header_zone = None if index is None else split_zone_suffix(self.source.table.headers[index])[1]
        return header_zone or self.source.zone


def _match_patterns(samples: list[tuple[str, float]], zone: tzinfo) -> Iterator[tuple[int, str, tzinfo | None]]:
    """Yield each pattern that reproduces samples from their parsed times: their number, and the zone that it names."""
    for date, (clock, suffix, zones) in product(_DATE_PATTERNS, _CLOCK_PATTERNS):
        patterns = (date + clock + ":{t:%S}" + suffix, date + clock + suffix)
        for named_zone in zones:
            times = ((text, datetime.fromtimestamp(time, named_zone or zone)) for text, time in samples)
            if count := sum(text in (_format_time(pattern, time) for pattern in patterns) for text, time in times):
                yield count, patterns[0], named_zone
