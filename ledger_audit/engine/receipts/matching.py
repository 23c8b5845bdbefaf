"""Match receipts to requests, and turn the result into evidence and findings."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...model.actions import Action, ActionKind
from ...model.enums import Applied, Reason, get_slug
from ...tables.arrays import Array, Floats, Ints, Mask, is_filled, select_first_match
from ...tables.findings import FindingBatch
from ...tables.ledger import Ledger
from ...tables.receipts import EntryStatus, ReceiptExport, Receipts
from ..actions import ActionBatch
from ..evidence import Evidence
from ..history import CLOCK_SKEW_S, History
from ..settings import Settings
from .absence import (
    Presence,
    ReceiptReason,
    Requests,
    check_absence,
    describe_requests,
    measure_clock_offset,
)
from .duplicates import AppliedEntries, Duplicates, find_duplicates
from .resemblance import find_resembling_entries

AMOUNT_TOLERANCE = 1e-6


class EntryMatch(NamedTuple):
    """The links of one export to requests in its scope, without failed and unrelated entries."""

    entry: Ints
    request: Ints
    reason: Ints  # FOUND, or why the entry is unresolved
    is_applied: Mask  # the exact key with an applied status, whatever its time and amount
    has_other_amount: Mask
    clock_offset_s: float


@dataclass
class ReceiptMatch:
    """What the receipts establish. Arrays have one element per request."""

    receipts: Receipts
    history: History
    requests: Requests
    matches: list[EntryMatch]  # one per export
    reason: Ints
    export_index: Ints  # the export that `reason` comes from
    detail: Ints  # by reason: the entry, or the missing control's request
    evidence_at: Floats

    @cached_property
    def evidence(self) -> Evidence:
        reason = self.reason
        kinds = [
            (reason == ReceiptReason.FOUND, Applied.YES, Reason.RECEIPT_FOUND),
            (reason >= ReceiptReason.UNNAMED_STATUS, Applied.UNKNOWN, Reason.UNRESOLVED_RECEIPT),
            (reason == ReceiptReason.MISSING, Applied.UNKNOWN, Reason.MISSING_RECEIPT),
            (reason == ReceiptReason.ABSENT, Applied.NO, Reason.NOT_APPLIED),
        ]
        outcomes = select_first_match([(applies, outcome) for applies, outcome, _ in kinds], -1)
        reasons = select_first_match([(applies, code) for applies, _, code in kinds], -1)
        requests = np.flatnonzero(outcomes >= 0)
        return Evidence(requests, outcomes[requests], self.evidence_at[requests], reasons[requests])

    @cached_property
    def duplicates(self) -> Duplicates:
        """The requests that the target applied more than once. Closing a request acknowledges its duplicate."""
        applied = [
            AppliedEntries(export, match.entry[is_open], match.request[is_open])
            for export, match in zip(self.receipts.exports, self.matches, strict=True)
            for is_open in [match.is_applied & ~self.requests.is_closed[match.request]]
        ]
        return find_duplicates(applied, self.history.last.amount)

    @property
    def findings(self) -> list[FindingBatch]:
        return list(self._list_findings())

    def _list_findings(self) -> Iterator[FindingBatch]:
        rows, is_open, duplicates = self.history.verdict_row, ~self.requests.is_closed, self.duplicates
        values = {"count": duplicates.count, "excess_amount": duplicates.excess_amount}
        for variant, applies in (
            ("amount", is_filled(values["excess_amount"])),
            ("message", np.isnan(values["excess_amount"])),
        ):
            batch = FindingBatch("duplicate-receipt", rows[duplicates.request], "request_key", variant, None, values)
            yield batch.select(applies)
        is_contradicted = (self.reason == ReceiptReason.FOUND) & (self.history.outcome == Applied.NO) & is_open
        for index, (export, match) in enumerate(zip(self.receipts.exports, self.matches, strict=True)):
            requests: Ints = np.flatnonzero(is_contradicted & (self.export_index == index))
            location: dict[str, Array | str] = {
                "source": export.name,
                "entry_row": export.row_numbers[self.detail[requests]],
            }
            yield FindingBatch("contradicted-outcome", rows[requests], "applied", values=location)
            requests = np.flatnonzero((self.reason == ReceiptReason.MISSING) & (self.export_index == index))
            yield FindingBatch("missing-receipt", rows[requests], "applied", values={"source": export.name})
            links = np.flatnonzero(match.has_other_amount & is_open[match.request])
            requests, entries = match.request[links], match.entry[links]
            amounts = {"ledger_amount": self.history.last.amount[requests], "entry_amount": export.amount[entries]}
            location = {"source": export.name, "entry_row": export.row_numbers[entries]}
            yield FindingBatch("amount-mismatch", rows[requests], "amount", values=location | amounts)

    def get_actions(self, requests: Ints) -> list[ActionBatch]:
        """Return an action that names the failed condition or unresolved entry of each of `requests`."""
        reasons, rows = self.reason[requests], self.history.verdict_row[requests]
        return [
            ActionBatch(Action(f"receipts_{get_slug(reason)}", ActionKind.INVESTIGATE), indices, rows[indices])
            for reason in ReceiptReason
            if reason not in (ReceiptReason.NONE, ReceiptReason.ABSENT, ReceiptReason.FOUND)
            and len(indices := np.flatnonzero(reasons == reason))
        ]

    def get_receipt_ids(self, requests: Ints) -> list[str]:
        """Return the ID of the entry that proves each request applied, or an empty string."""
        ids = np.full(len(requests), "", object)
        for index, export in enumerate(self.receipts.exports):
            is_found = (self.reason[requests] == ReceiptReason.FOUND) & (self.export_index[requests] == index)
            ids[is_found] = export.texts["id"].take_rows(self.detail[requests[is_found]]).to_pylist()
        return list(ids)


def match_receipts(
    receipts: Receipts, ledger: Ledger, history: History, settings: Settings, now: float, has_earlier_attempts: Mask
) -> ReceiptMatch:
    """Match each export to the requests whose workflow has its settings. Absence is judged per export."""
    requests = describe_requests(ledger, history, settings.get_values("settle_s"), has_earlier_attempts)
    size = len(history.last)
    indices = np.zeros((2, size), np.int32)
    result = ReceiptMatch(
        receipts, history, requests, [], np.zeros(size, np.int8), indices[0], indices[1], np.full(size, np.nan)
    )
    unresolved_at = np.full(size, np.nan)
    for index, export in enumerate(receipts.exports):
        is_in_scope = np.array([one.receipts == export.settings for one in settings.policies])[settings.policy_index]
        match = _match_entries(export, history, requests, is_in_scope)
        entry_reason = np.zeros(size, np.int8)
        np.maximum.at(entry_reason, match.request, match.reason)
        presence = Presence(is_in_scope, entry_reason == ReceiptReason.FOUND, entry_reason > 0, match.clock_offset_s)
        reason, is_missing = check_absence(export, receipts, requests, presence, now)

        detail = _find_missing_controls(requests, is_missing)
        absent = np.flatnonzero((reason == ReceiptReason.ABSENT) & ~presence.is_listed)
        detail[absent] = find_resembling_entries(
            export, ledger.get_text("request_key").take_rows(history.verdict_row[absent])
        )
        reason[absent[detail[absent] >= 0]] = ReceiptReason.RESEMBLING_ENTRY
        reason[is_missing] = ReceiptReason.MISSING
        reason = np.maximum(reason, entry_reason)
        is_decisive = match.reason == reason[match.request]
        detail[match.request[is_decisive][::-1]] = match.entry[is_decisive][::-1]

        is_unresolved = match.reason != ReceiptReason.FOUND
        entry_times = _get_entry_times(export, match, receipts, now)
        # The export shows that the entry was still there at its end, so an earlier `no` overlooked it.
        listed_until = export.window.end if export.settings.applied else now
        np.fmax.at(
            unresolved_at, match.request[is_unresolved], np.fmax(entry_times[is_unresolved], np.fmin(listed_until, now))
        )
        evidence_at = np.full(size, export.window.end)
        evidence_at[match.request] = entry_times

        prevails = reason > result.reason
        updates = (result.reason, reason), (result.export_index, index), (result.detail, detail)
        for values, new_values in (*updates, (result.evidence_at, evidence_at)):
            np.copyto(values, new_values, where=prevails)
        result.matches.append(match)
    np.copyto(
        result.evidence_at, unresolved_at, where=is_filled(unresolved_at) & (result.reason != ReceiptReason.FOUND)
    )
    return result


def _match_entries(export: ReceiptExport, history: History, requests: Requests, is_in_scope: Mask) -> EntryMatch:
    links = export.links
    request = history.request_index[links.ledger_row]
    is_relevant = is_in_scope[request] & (export.status[links.entry] < EntryStatus.FAILED)
    entry, request, is_exact = links.entry[is_relevant], request[is_relevant], links.is_exact[is_relevant]
    is_applied = is_exact & (export.status[entry] == EntryStatus.APPLIED) & ~export.is_damaged[entry]
    # A refund is often exported as a negative amount.
    has_other_amount = np.abs(np.abs(export.amount[entry]) - np.abs(history.last.amount[request])) > AMOUNT_TOLERANCE
    earliest_send = requests.get_earliest_send(export.settings.lookback_s)[request]
    cases = [
        (export.is_damaged[entry], ReceiptReason.DAMAGED_ENTRY),
        (~is_exact, ReceiptReason.SIMILAR_KEY),
        (~is_applied, ReceiptReason.UNNAMED_STATUS),
        (has_other_amount, ReceiptReason.OTHER_AMOUNT),
        (export.latest[entry] + CLOCK_SKEW_S < earliest_send, ReceiptReason.EARLY_ENTRY),
    ]
    has_result = is_applied & ~requests.is_in_flight[request]
    offset_s = measure_clock_offset(export, entry[has_result], requests, request[has_result])
    reason = select_first_match(cases, ReceiptReason.FOUND)
    return EntryMatch(entry, request, reason, is_applied, has_other_amount & is_applied, offset_s)


def _get_entry_times(export: ReceiptExport, match: EntryMatch, receipts: Receipts, now: float) -> Floats:
    """Return each entry's latest time. One that is null or on a mismatched clock precedes the export's creation."""
    bounds = (receipts.complete_until, export.exported_at, export.window.end)
    exported_at = next((bound for bound in bounds if bound <= now), now)
    times = export.latest[match.entry]
    return np.where(np.isfinite(times) & (match.clock_offset_s == 0), times, exported_at)


def _find_missing_controls(requests: Requests, is_missing: Mask) -> Ints:
    """Per request, return a missing control of its workflow, or -1."""
    controls = np.full(requests.workflow.max(initial=0) + 1, -1, np.int32)
    controls[requests.workflow[is_missing][::-1]] = np.flatnonzero(is_missing)[::-1]
    return controls[requests.workflow]
