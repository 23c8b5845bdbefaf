"""What the retry loop asks its driver to do. A driver can batch these steps, await them or run them in turn."""

from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

from ..config.policy import Policy
from ..storage.sessions import JournalRow, Session
from .attempt import Attempt


class Evaluate(NamedTuple):
    """Decide `key`, given the `rows` that bear on it. The reply is a `Status`."""

    key: str
    rows: Sequence[JournalRow]
    policy: Policy
    now: float


class Append(NamedTuple):
    """Commit `row`. The reply is the `LedgerError` that prevented it, or None."""

    session: Session
    row: JournalRow


class Send(NamedTuple):
    """Call the caller's `send`. The reply is a `Reply`."""

    attempt: Attempt


class Verify(NamedTuple):
    """Call the caller's `verify`. The reply is a `Reply`."""

    key: str


class Wait(NamedTuple):
    """Pause with no lock held. A poll for another worker's lock takes real time, even with a replaced clock."""

    seconds: float
    is_poll: bool = False


class Reply(NamedTuple):
    value: object = None
    error: BaseException | None = None


type Step = Evaluate | Append | Send | Verify | Wait
type Steps[T] = Generator[Step, Any, T]
