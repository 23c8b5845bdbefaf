"""`Fact`: one dated piece of evidence about a key, from whatever source."""

import math
from collections.abc import Mapping, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from ..model.enums import NULL, Applied

# Positions in a request's history. Every entry of a journal is between the last two.
BEFORE_TRACKING = -1  # of an earlier audit
FIRST_SEEN = 0  # of the rows with which a key first appeared
CURRENT = 1 << 62  # the `until` of what a row still says


class Attempt(NamedTuple):
    """Identifies an attempt. An unknown count or time is NaN."""

    run: str = ""
    number: float = math.nan
    result_at: float = math.nan
    result_at_latest: float = math.nan

    def is_later(self, other: Attempt) -> bool:
        """Return whether the result time has risen since `other`. Adding the time of day to a date is no rise."""
        is_vague = other.result_at_latest - other.result_at > 60
        return self.result_at >= (other.result_at_latest if is_vague else other.result_at + 1)

    def is_earlier(self, other: Attempt) -> bool:
        """Return whether the result precedes that of `other` by more than a spreadsheet's rounding."""
        return self.result_at_latest <= other.result_at - 1

    def is_same(self, other: Attempt) -> bool:
        """Return whether both can be one attempt. A corrected run ID needs an equal result time."""
        return (
            (self.run == other.run or self.result_at == other.result_at)
            and not abs(self.number - other.number) > 0
            and not (self.is_later(other) or self.is_earlier(other))
        )


class FactKind(IntEnum):
    """Among facts of one position, those from `NOT_APPLIED` on take effect last."""

    RESULT = auto()  # the attempt ended with an error
    PENDING = auto()  # the attempt is counted or sent, and has no result
    START = auto()
    APPLIED = auto()
    CORRECTION = auto()  # a person replaced a `yes`, and gave the reason
    PARTIAL = auto()
    UNKNOWN = auto()  # until a verification dated after `at`, or any verification if `at` is NaN
    RESULT_ID = auto()  # or the state `done`, without a `yes`
    NOTE = auto()  # that the audit cannot read
    STOP = auto()  # the state `closed`, or a note that forbids a resend
    HOLD = auto()  # the state `manual_stop`, which ends when it is cleared
    TAKEOVER = auto()
    HANDBACK = auto()
    CARRIED = auto()  # `attempt.number` attempts that no row shows
    KEY_START = auto()  # the target first saw the key at `at`
    VANISHED = auto()
    NOT_APPLIED = auto()  # a verification, dated `at` or undated
    NOTE_READ = auto()
    APPROVAL = auto()
    CLOSE = auto()


class Fact(NamedTuple):
    """What was stated about one attempt of a key, from when until when, and by whom."""

    kind: FactKind
    since: int  # its position in the history
    attempt: Attempt = Attempt()
    at: float = math.nan  # the time that it states: of a verification or of a send
    text: str = ""  # of a note, a result ID or an approval
    user: str | None = None  # None unless it was recorded: an observed edit has no known author
    until: int = BEFORE_TRACKING  # the position at which its row stopped saying so
    ended_at: float = math.nan  # the time of `until`
    proof: int = 0  # the `ErrorProof` of its row's error
    has_error: bool = False
    applied: int = NULL  # what its row says
    replaced: Attempt | None = None  # the attempt whose row it overwrote
    is_summary: bool = False  # from an earlier audit, so `attempt.number` counts all runs
    settled_at: float = 0.0  # no earlier `no` covers it, whatever the time of its attempt

    @property
    def is_unknown(self) -> bool:
        return self.applied == Applied.UNKNOWN


# By a ledger row of each key. The facts of a key are in order of `get_position`.
type Facts = Mapping[int, Sequence[Fact]]


def get_position(fact: Fact) -> tuple[int, int, bool]:
    """Return the sort key of `fact`. A recording precedes the cells that it wrote."""
    return fact.since, max(fact.kind, FactKind.NOT_APPLIED - 1), fact.user is None
