"""Net one request's applications against their reversals, across exports and recordings."""

import math
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from ...tables.arrays import Floats, Ints
from ...tables.receipts import Receipt, StoredRequest

AMOUNT_TOLERANCE = 1e-6
# A later export that shows the attempt as failed ends these.
UNFINISHED_REASONS = ("unnamed_status", "ambiguous_status", "not_final")


class Remainder(NamedTuple):
    """What is left of some applications after their reversals."""

    application_count: int  # one that is partly reversed counts
    amount: float  # NaN if an amount is not known
    reversed_amount: float


class Duplicate(NamedTuple):
    """A request that the target applied more than once. While it is open, the figures are net of reversals."""

    request: int  # -1 if the ledger no longer has the key
    key: str
    application_count: int
    excess_amount: float  # NaN if not known
    state: Literal["open", "reversed", "intended"]
    receipts: list[Receipt]
    possible_reversal: Receipt | None


class Duplicates(NamedTuple):
    """Several duplicates, by descending excess amount, and their fields as arrays."""

    items: list[Duplicate]
    request: Ints
    count: Ints  # type: ignore[assignment]
    excess_amount: Floats

    @classmethod
    def from_items(cls, items: list[Duplicate]) -> Duplicates:
        items = sorted(items, key=lambda item: -item.excess_amount if item.excess_amount > 0 else 0)
        return cls(
            items,
            np.array([item.request for item in items], int),
            np.array([item.application_count for item in items], int),
            np.array([item.excess_amount for item in items], float),
        )


@dataclass(slots=True)
class Balance:
    """Every known entry of one request, each once."""

    request: int
    stored: StoredRequest
    receipts: list[Receipt]
    ledger_amount: float

    @property
    def applications(self) -> list[Receipt]:
        return [receipt for receipt in self.receipts if receipt.meaning == "applied"]

    def list_reversals(self, applications: list[Receipt]) -> list[Receipt]:
        """Return the entries with a status named as reversed that can reverse one of `applications`."""
        return [receipt for receipt in self._list_later(applications) if receipt.meaning == "reversed"]

    def list_possible_reversals(self, applications: list[Receipt]) -> list[Receipt]:
        """Return the unresolved later entries that have the other direction, or a word for a reversal."""
        directions = {receipt.direction for receipt in applications} - {0}
        return [
            receipt
            for receipt in self._list_later(applications)
            if receipt.meaning == "unresolved" and receipt.reason != "not_final"
            if receipt.has_reversal_word or -receipt.direction in directions
        ]

    def subtract_reversals(self, applications: list[Receipt], reversals: list[Receipt]) -> Remainder:
        """Each of `reversals` takes its amount from the latest `applications`; without amounts, one whole."""
        amounts, reversed_amount = self._get_amounts(applications), sum(self._get_amounts(reversals))
        if math.isnan(sum(amounts) + reversed_amount) or not all(amounts):
            return Remainder(max(len(applications) - len(reversals), 0), math.nan, reversed_amount)
        amount = max(sum(amounts) - reversed_amount, 0)
        starts = np.cumsum([0, *amounts[:-1]]) if reversals else None
        count = len(amounts) if starts is None else int(np.count_nonzero(starts < amount - AMOUNT_TOLERANCE))
        return Remainder(count, amount, reversed_amount)

    def find_duplicate(self) -> Duplicate | None:
        """Return the request's duplicate, open or not."""
        applications, stored = self.applications, self.stored
        if len(applications) < 2:
            return None
        amounts, reversals = self._get_amounts(applications), self.list_reversals(applications)
        remainder = self.subtract_reversals(applications, reversals)
        duplicate = Duplicate(self.request, stored.key, len(amounts), sum(amounts[1:]), "reversed", applications, None)
        if len(applications) <= stored.accepted_count:
            return duplicate._replace(state=stored.resolution or "reversed")
        if remainder.application_count < 2:
            return duplicate
        # A reversal that was recorded by hand may be in a later export too, and must not be subtracted twice.
        excess = min(remainder.amount - amounts[0], sum(amounts[stored.accepted_count :]))
        manual_count = (stored.accepted_count - 1) * (stored.resolution == "reversed")
        return duplicate._replace(
            application_count=min(remainder.application_count, len(amounts) - manual_count),
            excess_amount=round(excess, 6),
            state="open",
            possible_reversal=next(iter(self.list_possible_reversals(applications)), None),
        )

    def _get_amounts(self, receipts: list[Receipt]) -> list[float]:
        return [abs(self.ledger_amount) if receipt.amount is None else receipt.amount for receipt in receipts]

    def _list_later(self, applications: list[Receipt]) -> Iterator[Receipt]:
        start = min((receipt.time or -math.inf for receipt in applications), default=math.inf)
        return (one for one in self.receipts if not one.is_self_reversed and (one.time or math.inf) >= start)


def merge_readings(readings: list[list[Receipt]]) -> list[Receipt]:
    """Return the distinct entries of one request in order of time. `readings` has a list per export, oldest first."""
    if len(readings) == 1 and len(readings[0]) == 1:
        return readings[0]
    merged: list[Receipt] = []
    known_failures: set[tuple[str, str]] = set()
    for reading in readings:
        unpaired: dict[Hashable, deque[int]] = defaultdict(deque)
        for index, receipt in enumerate(merged):
            for identity in _list_identities(receipt):
                unpaired[identity].append(index)
        paired: set[int] = set()
        known_count = len(merged)
        for receipt in _drop_repeats(reading):
            queues = (unpaired[identity] for identity in _list_identities(receipt) if identity in unpaired)
            candidates = (queue.popleft() for queue in queues for _ in range(len(queue)))
            if (match := next((one for one in candidates if one not in paired), None)) is None:
                merged.append(receipt)
            else:
                paired.add(match)
                merged[match] = _select_reading(merged[match], receipt)
        # A failure that no earlier export had ends the unfinished entry with its ID, unless that is listed again.
        failures = {(one.id, one.time_text): one for one in reading if one.id and one.reason == "absent"}
        failed_at = {one.id: one.listed_at for identity, one in failures.items() if identity not in known_failures}
        known_failures.update(failures)
        merged = [
            one
            for index, one in enumerate(merged)
            if index in paired
            or index >= known_count
            or not (one.reason in UNFINISHED_REASONS and one.listed_at <= failed_at.get(one.id, -math.inf))
        ]
    return sorted(merged, key=lambda receipt: receipt.time or math.inf)


def _drop_repeats(reading: list[Receipt]) -> Iterator[Receipt]:
    """An ID is applied once. Several partial refunds can share their charge's ID."""
    seen = set()
    for receipt in reading:
        identity = receipt.id, receipt.meaning, receipt.meaning == "applied" or (receipt.status, receipt.time_text)
        if not (receipt.id and identity in seen):
            seen.add(identity)
            yield receipt


def _list_identities(receipt: Receipt) -> Iterator[Hashable]:
    """Yield the values by which another export lists the same entry, even if it was read in another time zone."""
    is_application = receipt.meaning == "applied" or receipt.is_self_reversed
    if receipt.id and is_application:
        yield receipt.id
    for label in (receipt.status, ("applied" if is_application else receipt.meaning,)):
        if label not in (("unresolved",), ("absent",)):
            yield label, receipt.time_text
            if receipt.time:
                yield label, receipt.time


def _select_reading(earlier: Receipt, later: Receipt) -> Receipt:
    """The later reading of an entry holds, unless it knows less."""
    if earlier.is_self_reversed != later.is_self_reversed:
        return earlier if earlier.is_self_reversed else later
    if later.meaning == "unresolved" and earlier.meaning in ("applied", "reversed"):
        return earlier
    # A verification that accounted for a reversal still does when another export repeats it.
    return replace(later, listed_at=earlier.listed_at) if earlier.meaning == later.meaning == "reversed" else later
