"""Receipts: the typed entries of a target's own exports, linked to the ledger rows that have their keys."""

from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import Any, Literal, NamedTuple

import numpy as np

from ..config.receipts import ReceiptPolicy
from .arrays import Array, Floats, Ints, Mask
from .raw_table import RawTable
from .strings import StringColumn, Strings


@dataclass
class PagedTable(RawTable):
    """The records of an API response, with what the rest of the response says about its query."""

    stated_total: int | None = None
    other_arrays: list[list[Any]] = field(default_factory=list)  # that were not read as records


class EntryStatus(IntEnum):
    """The meaning of an entry's status. Entries from `FAILED` up count as absent."""

    APPLIED = 0
    UNNAMED = auto()
    AMBIGUOUS = auto()  # its name also matches another operation or direction
    NOT_FINAL = auto()  # failed, but another cell says that it will be retried or is a duplicate
    REVERSED = auto()
    FAILED = auto()
    UNRELATED = auto()


class Status(NamedTuple):
    """One combination of direction, operation and status in an export."""

    text: str
    meaning: EntryStatus
    direction: int  # the sign of the amount; 0 if it has none, or if the status says that no money moved
    variant: str | None  # if set, `APPLIED` holds only for the variant that the controls have
    has_reversal_word: bool
    is_self_reversed: bool  # the row is an application and its full refund
    is_unfinished: bool
    is_other_operation: bool


class StatusCount(NamedTuple):
    text: str
    entry_count: int
    meaning: EntryStatus
    example: int  # an entry


class Completeness(IntEnum):
    """How an export's entry count compares with the target's."""

    COMPLETE = 0
    NO_COUNT = auto()
    COUNT_MISMATCH = auto()
    NEXT_PAGE = auto()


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
    sha256: str | None
    headers: list[str]
    settings: ReceiptPolicy
    columns: dict[str, list[str]]  # key, status, time, amount, id -> the headers that were used
    texts: dict[str, StringColumn]  # by the same roles; null where the export has no such column
    unused_columns: list[tuple[str, StringColumn]]  # with their headers, which may repeat
    other_texts: Strings  # the values in a JSON document's other arrays
    row_numbers: Ints
    statuses: list[Status]  # one per value of `texts["status"]`
    status: Ints
    earliest: Floats  # both readings of the entry's time, or NaN
    latest: Floats
    amount: Floats
    is_damaged: Mask  # the row or its key could not be read
    is_keyless: Mask  # it may be the ledger's work, and its key is null
    links: Links
    window: Window
    exported_at: float  # dates the entries that have no time; NaN if not known
    has_zone: bool
    completeness: Completeness
    amount_scale: float = 1  # the export's amounts were divided by this

    def __len__(self) -> int:
        return len(self.status)

    @property
    def lacks_status(self) -> bool:
        return not (self.columns["status"] or any(status.text for status in self.statuses))

    @property
    def needs_delay(self) -> bool:
        """An export without an unfinished entry may hide what is pending, unless its delay is declared."""
        return self.settings.delay_s is None and not any(status.is_unfinished for status in self.statuses)

    @property
    def status_codes(self) -> Ints:
        """Per entry, the index into `statuses`."""
        return self.texts["status"].expand_values(np.arange(len(self.statuses), dtype=np.int32))

    def get_status_values(self, name: str, entries: Ints) -> Array:
        """Return the `Status` field `name` of each of `entries`."""
        return np.array([getattr(status, name) for status in self.statuses], np.int8)[self.status_codes[entries]]

    def list_statuses(self, limit: int) -> list[StatusCount]:
        """Return the `limit` most frequent status texts."""
        codes = self.status_codes
        counts, examples = np.bincount(codes, minlength=len(self.statuses)), np.zeros(len(self.statuses), int)
        examples[codes[::-1]] = np.arange(len(codes))[::-1]
        linked = self.links.entry[::-1]
        examples[codes[linked]] = linked
        by_text: dict[str, StatusCount] = {}
        for status, count, example in zip(self.statuses, counts.tolist(), examples.tolist(), strict=True):
            first = by_text.get(status.text, StatusCount(status.text, 0, status.meaning, example))
            by_text[status.text] = first._replace(entry_count=first.entry_count + count)
        return sorted(by_text.values(), key=lambda status: -status.entry_count)[:limit]


@dataclass(frozen=True, slots=True)
class Receipt:
    """One entry of one request, independent of its export. The journal stores these fields by name."""

    source: str
    row: int
    entry_key: str
    status: str
    meaning: Literal["applied", "unresolved", "reversed", "absent"]
    reason: str  # the slug of a `ReceiptReason`
    id: str
    time_text: str
    time: float | None
    amount: float | None  # unsigned, in the ledger's unit
    direction: int
    has_reversal_word: bool
    is_self_reversed: bool
    listed_at: float  # only a later verification accounts for it


@dataclass
class StoredRequest:
    """What recordings keep of one request's receipts."""

    key: str
    ledger_row: int = -1  # -1 if the ledger no longer has the key
    readings: list[list[Receipt]] = field(default_factory=list)  # one per export, oldest first
    settled_at: float | None = None  # when receipts made the request `yes`
    accepted_count: int = 1  # the applications that `record --duplicate` accounted for
    resolution: Literal["reversed", "intended"] | None = None


class StoredExportName(NamedTuple):
    name: str
    user: str
    recorded_at: float


@dataclass
class Receipts:
    """All exports of one audit, and the period for which the user declares them complete (NaN if not given)."""

    exports: list[ReceiptExport] = field(default_factory=list)
    complete_from: float = np.nan
    complete_until: float = np.nan
    is_zone_declared: bool = True  # for `complete_from` and `complete_until`
    stored: list[StoredRequest] = field(default_factory=list)
    absence_times: list[int] = field(default_factory=list)  # the `checked_at` of each recorded absence
    stored_exports: list[StoredExportName] = field(default_factory=list)
