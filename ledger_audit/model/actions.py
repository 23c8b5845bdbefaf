"""What resolves a request, as data. Reporters word an action, and `recording` applies it."""

from enum import StrEnum, auto
from typing import NamedTuple


class ActionKind(StrEnum):
    VERIFY = auto()  # query the target, then write the answer in `column`
    SET_CELL = auto()
    APPEND_ROW = auto()
    SET_POLICY = auto()
    CANCEL_RUN = auto()
    INVESTIGATE = auto()
    WAIT = auto()
    SEND = auto()
    RECORD = auto()  # a statement that has no cell


class Action(NamedTuple):
    code: str  # also names its message, under [step] in the catalogs
    kind: ActionKind
    column: str | None = None
    value: str | None = None  # None where the user supplies it
