"""The vocabulary of an audit. Arrays hold these as small integers; outputs show their slugs."""

from enum import IntEnum, auto
from typing import Self

NULL = -1
UNPARSEABLE = -2


def get_slug(member: IntEnum) -> str:
    return getattr(member, "slug", member.name.lower())


class Verdict(IntEnum):
    """Most urgent first."""

    RECONCILE = 0
    INVALID = auto()
    MANUAL_STOP = auto()
    DEADLINE_STOP = auto()
    LIMIT_STOP = auto()
    RETRY = auto()
    FIRST_RUN = auto()
    DONE = auto()
    CLOSED = auto()
    SUPERSEDED = auto()


class ExportState(IntEnum):
    """What a `state` cell may hold besides a verdict."""

    RUNNING = len(Verdict)  # started, with no result
    STOPPED = auto()  # its engine will not run it again
    WAITING = auto()  # its engine will start it later


STOPS = (Verdict.MANUAL_STOP, Verdict.DEADLINE_STOP, Verdict.LIMIT_STOP)
SENDS = (Verdict.RETRY, Verdict.FIRST_RUN)
FINISHED = (Verdict.DONE, Verdict.CLOSED)


class Applied(IntEnum):
    """Ordered so that the largest is the one that most forbids a resend."""

    NO = 0
    UNKNOWN = auto()
    PARTIAL = auto()
    YES = auto()


class Error(IntEnum):
    NONE = 0
    SUCCESS = auto()
    TIMEOUT = auto()
    TRANSIENT = auto()
    UNREACHABLE = auto()
    THROTTLED = auto()
    CAPACITY = auto()
    BAD_OUTPUT = auto()
    DENIED = auto()
    REJECTED = auto()
    OTHER = auto()


PERMANENT = (Error.DENIED, Error.REJECTED)
DEFINITE_CLASSES = (Error.UNREACHABLE, Error.THROTTLED, Error.CAPACITY, Error.BAD_OUTPUT, *PERMANENT)
RETRYABLE = (Error.TIMEOUT, Error.TRANSIENT, Error.UNREACHABLE, Error.THROTTLED, Error.CAPACITY, Error.BAD_OUTPUT)


class Reason(IntEnum):
    """The reason codes in order of precedence, each with its verdict."""

    verdict: Verdict

    def __new__(cls, verdict: Verdict) -> Self:
        member = int.__new__(cls, len(cls.__members__))
        member._value_, member.verdict = int(member), verdict
        return member

    CLOSED = Verdict.CLOSED
    BAD_EVIDENCE = Verdict.INVALID
    KEY_CONFLICT = Verdict.INVALID
    MISSING_RECEIPT = Verdict.RECONCILE
    APPLIED = Verdict.DONE
    RECEIPT_FOUND = Verdict.DONE
    DONE_EARLIER = Verdict.RECONCILE
    VANISHED = Verdict.RECONCILE
    PARTIAL = Verdict.RECONCILE
    RUNNING = Verdict.RECONCILE
    REVERSED = Verdict.RECONCILE
    UNRESOLVED_RECEIPT = Verdict.RECONCILE
    KEY_EXPIRED = Verdict.RECONCILE
    IN_FLIGHT = Verdict.RECONCILE
    SUCCESS_NOT_SEEN = Verdict.RECONCILE
    STALE_LOOK = Verdict.RECONCILE
    UNSEEN_ATTEMPTS = Verdict.RECONCILE
    UNPROVEN_FAILURE = Verdict.RECONCILE
    UNCONFIRMED = Verdict.RECONCILE
    UNCONFIRMED_EARLIER = Verdict.RECONCILE
    PERMANENT_ERROR = Verdict.MANUAL_STOP
    TAKEN_OVER = Verdict.MANUAL_STOP
    PAST_DEADLINE = Verdict.DEADLINE_STOP
    AT_LIMIT = Verdict.LIMIT_STOP
    RECEIPT = Verdict.RECONCILE
    MARKED_DONE = Verdict.RECONCILE
    UNREADABLE_STATE = Verdict.RECONCILE
    HELD = Verdict.MANUAL_STOP
    FORBIDDEN_BY_NOTE = Verdict.MANUAL_STOP
    STOPPED_EARLIER = Verdict.MANUAL_STOP
    UNAPPROVED_RESTART = Verdict.MANUAL_STOP
    UNKNOWN_CAUSE = Verdict.MANUAL_STOP
    NO_BASE_WAIT = Verdict.INVALID
    WAIT_TOO_LONG = Verdict.MANUAL_STOP
    NO_TIME_LEFT = Verdict.DEADLINE_STOP
    TRUNCATED_ROW = Verdict.INVALID
    AMBIGUOUS_HEADER = Verdict.INVALID
    UNREAD_IDENTITY = Verdict.INVALID
    DAMAGED_KEY = Verdict.INVALID
    SIMILAR_KEY = Verdict.INVALID
    SWAPPED_IDS = Verdict.INVALID
    OTHER_JOURNAL = Verdict.INVALID
    UNREAD_NOTE = Verdict.RECONCILE
    NOT_SENT = Verdict.FIRST_RUN
    NOT_APPLIED = Verdict.RETRY
    SAFE_TO_REPEAT = Verdict.RETRY
