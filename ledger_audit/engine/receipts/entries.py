"""Decide what each entry of one export proves about the request that it is linked to."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from ...model.enums import get_slug
from ...tables.arrays import Floats, Ints, Mask, is_filled, select_first_match
from ...tables.keys import match_damaged_keys
from ...tables.receipts import EntryStatus, Receipt, ReceiptExport, Receipts
from ..history import CLOCK_SKEW_S, History
from .balance import AMOUNT_TOLERANCE
from .requests import ReceiptReason, Requests

MAX_EARLY_ENTRY_S = 600  # before the earliest result, where nothing dates the first send
MAX_EARLY_OFFSET_S = 1500  # less than the usual half-hour step between time zones
MIN_SCALED_AMOUNTS = 5
_MEANINGS = {
    EntryStatus.UNNAMED: ReceiptReason.UNNAMED_STATUS,
    EntryStatus.AMBIGUOUS: ReceiptReason.AMBIGUOUS_STATUS,
    EntryStatus.NOT_FINAL: ReceiptReason.NOT_FINAL,
    EntryStatus.REVERSED: ReceiptReason.REVERSED,
}


@dataclass
class EntryMatch:
    """The links of one export to requests in its scope, without failed and unrelated entries."""

    export: ReceiptExport  # with the direction and the unit of its amounts resolved
    is_in_scope: Mask  # per request: the export was read with the settings of its workflow
    delay_s: Floats  # per request: the longest time from its result until it is in the export
    entry: Ints
    request: Ints
    reason: Ints  # FOUND, or why the entry is unresolved
    is_applied: Mask  # the exact key with an applied status, whatever its time and amount
    has_other_amount: Mask
    clock_offset_s: float

    def add_unresolved_links(self, entries: Ints, requests: Ints, reasons: Ints) -> None:
        """Link each of `entries` to the one of `requests` that it may be, although their keys differ."""
        self.entry, self.request = np.append(self.entry, entries), np.append(self.request, requests)
        self.reason = np.append(self.reason, reasons)
        self.is_applied = np.pad(self.is_applied, (0, len(entries)))
        self.has_other_amount = np.pad(self.has_other_amount, (0, len(entries)))

    def get_entry_times(self, entries: Ints, receipts: Receipts, now: float) -> Floats:
        """Return each entry's latest time. One that is null or on a mismatched clock precedes the export's creation."""
        bounds = (receipts.complete_until, self.export.exported_at, self.export.window.end)
        exported_at = next((bound for bound in bounds if bound <= now), now)
        times = self.export.latest[entries]
        return np.where(np.isfinite(times) & (self.clock_offset_s == 0), times, exported_at)

    def get_listing_times(self, entries: Ints, receipts: Receipts, now: float) -> Floats:
        """The export shows that each entry was still there at its end, so an earlier `no` overlooked it."""
        listed_until = np.fmin(self.export.window.end, now) if self.export.settings.applied else now
        return np.fmax(self.get_entry_times(entries, receipts, now), listed_until)

    def get_blocking_times(self, links: Ints, history: History, receipts: Receipts, now: float) -> Floats:
        """Return the listing time of each of `links`. Absence from another export never accounts for an entry."""
        verified_at = history.verified_at[self.request[links]]
        absent_at = np.where(np.isin(np.floor(verified_at), receipts.absence_times), verified_at, np.nan)
        return np.fmax(self.get_listing_times(self.entry[links], receipts, now), absent_at)

    def read_receipts(
        self, is_selected: Mask, history: History, receipts: Receipts, now: float
    ) -> dict[int, list[Receipt]]:
        """Return the entries of each request that `is_selected`, with the failed and unrelated ones."""
        export, links, is_read = self.export, self.export.links, is_selected[self.request]
        absent = np.flatnonzero(links.is_exact & (export.status[links.entry] >= EntryStatus.FAILED))
        owners = history.request_index[links.ledger_row[absent]]
        is_absent_read = is_selected[owners] & self.is_in_scope[owners]
        entries = np.append(self.entry[is_read], links.entry[absent[is_absent_read]])
        requests = np.append(self.request[is_read], owners[is_absent_read])
        reasons = np.append(self.reason[is_read], np.zeros(is_absent_read.sum(), np.int8))
        is_applied = np.append(self.is_applied[is_read], np.zeros(is_absent_read.sum(), bool))
        meanings = np.select(
            [is_applied, reasons == ReceiptReason.REVERSED, reasons > 0],
            ["applied", "reversed", "unresolved"],
            "absent",
        )
        keys, ids, time_texts = (export.texts[role].take_rows(entries) for role in ("key", "id", "time"))
        slugs = {reason.value: get_slug(reason) for reason in ReceiptReason}
        reasons[export.status[entries] == EntryStatus.FAILED] = ReceiptReason.ABSENT  # an unrelated entry has `NONE`
        listing_times = np.append(
            self.get_blocking_times(np.flatnonzero(is_read), history, receipts, now),
            self.get_listing_times(links.entry[absent[is_absent_read]], receipts, now),
        )
        columns = (
            *(requests, export.row_numbers[entries], export.status_codes[entries], meanings, reasons),
            *(export.earliest[entries], export.amount[entries], listing_times),
            match_damaged_keys(ids),
        )
        rows = zip(*(one.tolist() for one in (*columns, keys, ids, time_texts)), strict=True)
        readings = defaultdict(list)
        for request, row, code, meaning, reason, time, amount, listed_at, has_bad_id, key, entry_id, time_text in rows:
            status = export.statuses[code]
            receipt = Receipt(
                source=export.name,
                row=row,
                entry_key=key,
                status=status.text,
                meaning=meaning,
                reason=slugs[reason],
                id="" if has_bad_id else entry_id,
                time_text=time_text,
                time=None if math.isnan(time) else time,
                amount=None if math.isnan(amount) else amount,
                direction=status.direction,
                has_reversal_word=status.has_reversal_word,
                is_self_reversed=status.is_self_reversed,
                listed_at=listed_at,
            )
            readings[request].append(receipt)
        return readings

    def find_reversal_candidates(self, request_count: int) -> Ints:
        """Return the requests that have a reversal, or an unresolved entry that may be one."""
        others, export = np.flatnonzero(~self.is_applied), self.export
        directions = np.zeros(request_count, np.int8)
        if len(others):
            applied = self.is_applied
            directions[self.request[applied]] = export.get_status_values("direction", self.entry[applied])
        entries, requests = self.entry[others], self.request[others]
        is_candidate = export.get_status_values("direction", entries) * directions[requests] < 0
        is_candidate |= export.get_status_values("has_reversal_word", entries) > 0
        return requests[is_candidate | (self.reason[others] == ReceiptReason.REVERSED)]


def match_entries(export: ReceiptExport, history: History, requests: Requests, is_in_scope: Mask) -> EntryMatch:
    """Match the entries of `export` to the requests that are `is_in_scope`."""
    links = export.links
    request = history.request_index[links.ledger_row]
    is_relevant = is_in_scope[request] & (export.status[links.entry] < EntryStatus.FAILED)
    entry, request, is_exact = links.entry[is_relevant], request[is_relevant], links.is_exact[is_relevant]
    is_intact = is_exact & ~export.is_damaged[entry]
    export = _select_variant(export, entry, request, is_intact, requests)
    status = export.status[entry]
    is_applied = is_intact & (status == EntryStatus.APPLIED)

    ledger_amounts = np.abs(history.last.amount[request])  # a refund is often written as a negative amount
    has_other_amount = is_applied & (np.abs(export.amount[entry] - ledger_amounts) > AMOUNT_TOLERANCE)
    if has_other_amount.any() and (
        scale := _detect_scale(export.amount[entry][is_applied], ledger_amounts[is_applied])
    ):
        export = replace(export, amount=export.amount / scale, amount_scale=scale)
        has_other_amount[:] = False

    lookback_s = export.settings.lookback_s
    earliest_entry = requests.get_earliest_send(lookback_s) - CLOCK_SKEW_S
    if lookback_s is None:
        is_dated = is_filled(requests.first_sent_at)
        earliest_entry = np.where(is_dated, earliest_entry, requests.first_seen_at - MAX_EARLY_ENTRY_S)
    cases = [
        (export.is_damaged[entry], ReceiptReason.DAMAGED_ENTRY),
        (~is_exact, ReceiptReason.SIMILAR_KEY),
        *((status == meaning, reason) for meaning, reason in _MEANINGS.items()),
        (has_other_amount, ReceiptReason.OTHER_AMOUNT),
        (export.latest[entry] < earliest_entry[request], ReceiptReason.EARLY_ENTRY),
    ]
    delay_s = np.maximum(requests.settle_s, export.settings.delay_s) if export.settings.delay_s else requests.settle_s
    has_result = is_applied & ~requests.is_in_flight[request]
    offset_s = _measure_clock_offset(export, entry[has_result], requests, request[has_result], delay_s)
    reason = select_first_match(cases, ReceiptReason.FOUND)
    return EntryMatch(export, is_in_scope, delay_s, entry, request, reason, is_applied, has_other_amount, offset_s)


def _select_variant(
    export: ReceiptExport, entry: Ints, request: Ints, is_intact: Mask, requests: Requests
) -> ReceiptExport:
    """Where one name covers several directions or operations, keep it for the one that every control has."""
    variants = list(dict.fromkeys(status.variant for status in export.statuses if status.variant))
    if len(variants) < 2:
        return export
    indices = {variant: index for index, variant in enumerate(variants)}
    variant = np.array([indices.get(status.variant or "", -1) for status in export.statuses])[export.status_codes]
    is_link = is_intact & (variant[entry] >= 0)
    is_control = is_link & requests.is_applied[request]
    pairs = np.unique(request[is_control].astype(np.int64) * len(variants) + variant[entry[is_control]])
    controls = np.unique(pairs // len(variants))
    common = np.flatnonzero(np.bincount(pairs % len(variants)) == len(controls))
    # One workflow's controls say nothing of another's direction.
    is_known = len(common) == 1 and np.isin(requests.workflow[request[is_link]], requests.workflow[controls]).all()
    chosen, meaning = (common[0], EntryStatus.UNNAMED) if is_known else (-1, EntryStatus.AMBIGUOUS)
    statuses = [
        status._replace(meaning=meaning) if status.variant and indices[status.variant] != chosen else status
        for status in export.statuses
    ]
    status = np.where((variant >= 0) & (variant != chosen), np.int8(meaning), export.status)
    return replace(export, statuses=statuses, status=status)


def _detect_scale(entry_amounts: Floats, ledger_amounts: Floats) -> float | None:
    """Return the power of ten by which all of `entry_amounts` differ from `ledger_amounts`, if enough are known."""
    is_known = (entry_amounts > 0) & (ledger_amounts > 0)
    if np.count_nonzero(is_known) < MIN_SCALED_AMOUNTS:
        return None
    scale = 10.0 ** round(math.log10(entry_amounts[is_known][0] / ledger_amounts[is_known][0]))
    return None if (np.abs(entry_amounts / scale - ledger_amounts) > AMOUNT_TOLERANCE).any() else scale


def _measure_clock_offset(
    export: ReceiptExport, entries: Ints, requests: Requests, owners: Ints, delay_s: Floats
) -> float:
    """Return the median distance in seconds of `entries` from their requests' attempts; 0 if most are near them.

    An export in another time zone, or a target slower than `delay_s`, gives a window that cannot be relied on.
    """
    lateness = export.earliest[entries] - requests.last_result_at[owners]
    earliness = requests.first_seen_at[owners] - export.latest[entries]
    is_late, is_early = lateness > delay_s[owners], earliness > MAX_EARLY_OFFSET_S
    if 2 * np.count_nonzero(is_late | is_early) <= np.count_nonzero(np.isfinite(lateness)):
        return 0.0
    return float(np.median(lateness[is_late]) if is_late.sum() >= is_early.sum() else -np.median(earliness[is_early]))
