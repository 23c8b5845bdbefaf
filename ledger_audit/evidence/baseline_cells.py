"""The `audit_earlier` cell of an annotated ledger: `outcome (marks); carried attempts; approvals`."""

import math
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import cache

from ..model.aliases import build_vocabulary, normalize_token
from ..model.enums import Applied
from .facts import BEFORE_TRACKING, Attempt, Fact, FactKind

STOP_MARK = "manual_stop"
NOTE_MARK = "unread_note"
_OUTCOME_KINDS = {Applied.YES: FactKind.APPLIED, Applied.PARTIAL: FactKind.PARTIAL, Applied.UNKNOWN: FactKind.UNKNOWN}


def format_baseline_cell(
    outcome: str, marks: list[str], verify_after: float, carried: float, approvals: Iterable[str]
) -> str:
    """Return the cell. Only a `no` dated after `verify_after` settles its outcome or its unread note."""
    if not math.isnan(verify_after):
        marks = [*marks, f"{datetime.fromtimestamp(math.ceil(verify_after), UTC):%Y-%m-%dT%H:%M:%SZ}"]
    head = f"{outcome} ({' '.join(marks)})" if marks else outcome
    return "; ".join([head, f"{carried:.0f}", *sorted(text.replace(";", ",") for text in approvals)])


def read_baseline_cell(cell: str) -> Iterator[Fact]:
    """Yield the facts in `cell`. A word that is not known stands for an unknown outcome."""
    head, attempts, *approvals = f"{cell}; ".split("; ")
    word, _, marks = head.partition(" (")
    time = re.search(r"\d{4}-\S+Z", marks)
    at = _parse_time(time[0]) if time else math.nan
    for text in filter(None, approvals):
        yield Fact(FactKind.APPROVAL, BEFORE_TRACKING - 1, text=normalize_token(text), is_summary=True)
    if kind := _OUTCOME_KINDS.get(Applied(max(_get_outcome_words().get(normalize_token(word), Applied.UNKNOWN), 0))):
        yield Fact(kind, BEFORE_TRACKING, at=at)
        yield Fact(FactKind.KEY_START, BEFORE_TRACKING, at=0)
    if attempts.isdecimal():
        yield Fact(FactKind.CARRIED, BEFORE_TRACKING, Attempt(number=float(attempts)))
    if STOP_MARK in marks:
        yield Fact(FactKind.STOP, BEFORE_TRACKING)
    if NOTE_MARK in marks:
        yield Fact(FactKind.NOTE, BEFORE_TRACKING, at=at)


@cache
def _get_outcome_words() -> dict[str, int]:
    return build_vocabulary("applied", {})


def _parse_time(text: str) -> float:
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        return math.inf
