"""Receipts: the typed entries of a target's own exports, linked to the ledger rows that have their keys."""

from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from ..config.receipts import ReceiptPolicy
from .arrays import Floats, Ints, Mask
from .strings import StringColumn


class EntryStatus(IntEnum):
    """The meaning of an entry's status. `FAILED` and `UNRELATED` entries count as absent."""

    APPLIED = 0
    UNNAMED = auto()
    FAILED = auto()
    UNRELATED = auto()


class Links(NamedTuple):
    """Parallel arrays with one element per pair of an entry and a ledger key that it equals or resembles."""

    entry: Ints
    ledger_row: Ints
    is_exact: Mask


class Window(NamedTuple):
    """The period that an export covers, in seconds since 1970. A bound that is not known is NaN."""

    start: float
    end: float


@dataclass
class ReceiptExport:
    """One file, sheet or frame, read with one `[receipts]` table. Arrays have one element per entry."""

    name: str
    headers: list[str]
    settings: ReceiptPolicy
    columns: dict[str, list[str]]  # key, status, time, amount, id -> the headers that were used
    texts: dict[str, StringColumn]  # by the same roles; null where the export has no such column
    unused_columns: dict[str, StringColumn]  # by header
    row_numbers: Ints
    status: Ints
    earliest: Floats  # both readings of the entry's time, or NaN
    latest: Floats
    amount: Floats
    is_damaged: Mask  # the row or its key could not be read
    links: Links
    window: Window
    exported_at: float  # dates the entries that have no time; NaN if not known
    has_zone: bool
    has_next_page: bool

    def __len__(self) -> int:
        return len(self.status)

    def list_statuses(self, limit: int) -> list[tuple[str, int, EntryStatus]]:
        """Return the `limit` most frequent status texts, each with its entry count and meaning."""
        text = self.texts["status"]
        codes = text.expand_values(np.arange(len(text.values)))
        counts, meanings = np.bincount(codes, minlength=len(text.values)), np.zeros(len(text.values), np.int8)
        meanings[codes] = self.status
        order = np.argsort(-counts, kind="stable")[:limit]
        return [(str(text.values[i]), int(counts[i]), EntryStatus(int(meanings[i]))) for i in order if counts[i]]


@dataclass
class Receipts:
    """All exports of one audit, and the period for which the user declares them complete (NaN if not given)."""

    exports: list[ReceiptExport]
    complete_from: float
    complete_until: float
    is_zone_declared: bool  # for `complete_from` and `complete_until`
