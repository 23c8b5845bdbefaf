"""The interface that every kind of source implements."""

from abc import ABC, abstractmethod
from pathlib import Path

from ..config.options import ReadOptions
from ..tables.matcher import HeaderMatcher
from ..tables.raw_table import RawTable


class Source(ABC):
    """A file, database or frame."""

    name: str  # for messages and outputs; never contains a password
    path: Path | None = None
    is_discovered = False  # found in a directory or by a glob, so it need not be a ledger

    @abstractmethod
    def read_tables(self, matcher: HeaderMatcher, options: ReadOptions) -> list[RawTable]:
        """Return at least one table. A table whose header `matcher` rejects may have no columns."""


class SourceSkippedError(Exception):
    """A discovered source is not a ledger. The argument is a key of the catalog's `skip_cause` table."""
