"""Audit a retry ledger: `audit("ledger.csv").rows` has a verdict and a wait for every request."""

from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from .errors import LedgerError

# Where Python bundles a newer libstdc++ than the system's, as conda does, sqlite3 cannot be imported once pyarrow has
# loaded the system's.
with suppress(ImportError):
    import_module("sqlite3")

if TYPE_CHECKING:
    from .api import Audit, audit
    from .journal.attempt import Attempt, get_attempt
    from .journal.errors import NotAppliedError, SendBlockedError
    from .journal.journal import Journal
    from .journal.observation import observe
    from .journal.results import Applied, Outcome
    from .parsing.schema import SCHEMA as schema  # noqa: N811

__all__ = [
    "Applied",
    "Attempt",
    "Audit",
    "Journal",
    "LedgerError",
    "NotAppliedError",
    "Outcome",
    "SendBlockedError",
    "audit",
    "get_attempt",
    "observe",
    "schema",
]

_MODULE_BY_EXPORT = {
    "Applied": ".journal.results",
    "Attempt": ".journal.attempt",
    "Audit": ".api",
    "Journal": ".journal.journal",
    "NotAppliedError": ".journal.errors",
    "Outcome": ".journal.results",
    "SendBlockedError": ".journal.errors",
    "audit": ".api",
    "get_attempt": ".journal.attempt",
    "observe": ".journal.observation",
    "schema": ".parsing.schema",
}


def __getattr__(name: str) -> object:
    """Import an export on first use, so that `--help`, `explain` and a journal start without the data libraries."""
    if name not in _MODULE_BY_EXPORT:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_BY_EXPORT[name], __name__), "SCHEMA" if name == "schema" else name)
