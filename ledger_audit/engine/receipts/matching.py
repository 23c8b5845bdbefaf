"""Match receipts to requests, and turn the result into evidence and findings."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ...model.actions import Action, ActionKind
from ...model.enums import Applied, Reason, get_slug
from ...tables.arrays import Array, Floats, Ints, Mask, is_filled, select_first_match
from ...tables.findings import HEADER, FindingBatch
from ...tables.ledger import Ledger
from ...tables.receipts import Receipt, Receipts, StoredRequest
from ..actions import ActionBatch
from ..external import Evidence
from ..history import History
from ..settings import RequestSettings
from .absence import check_absence
from .balance import UNFINISHED_REASONS, Balance, Duplicates, Remainder, merge_readings
from .entries import EntryMatch, match_entries
from .requests import ReceiptReason, Requests, describe_requests


@dataclass
class ReceiptMatch:
    """What the receipts establish. Arrays have one element per request."""

    receipts: Receipts
    history: History
    requests: Requests
    now: float
    reason: Ints
    export_index: Ints  # the export that `reason` comes from; -1 if it comes from `cited`
    detail: Ints  # by reason: the entry, or the missing control's request
    evidence_at: Floats
    matches: list[EntryMatch] = field(default_factory=list)  # one per export
    earliest_sends: list[Floats] = field(default_factory=list)  # one per export
    balances: list[Balance] = field(default_factory=list)  # of the requests with several entries, or stored ones
    cited: dict[int, Receipt] = field(default_factory=dict)  # by request
    partial_reversals: dict[int, Remainder] = field(default_factory=dict)  # by request

    @cached_property
    def evidence(self) -> Evidence:
        reason = self.reason
        is_reversed = (reason == ReceiptReason.REVERSED) | (
            (reason == ReceiptReason.POSSIBLE_REVERSAL) & self.requests.is_applied
        )
        kinds = [
            (reason == ReceiptReason.FOUND, Applied.YES, Reason.RECEIPT_FOUND),
            (is_reversed, Applied.UNKNOWN, Reason.REVERSED),
            (reason >= ReceiptReason.UNNAMED_STATUS, Applied.UNKNOWN, Reason.UNRESOLVED_RECEIPT),
            (reason == ReceiptReason.MISSING, Applied.UNKNOWN, Reason.MISSING_RECEIPT),
            (reason == ReceiptReason.ABSENT, Applied.NO, Reason.NOT_APPLIED),
        ]
        outcomes = select_first_match([(applies, outcome) for applies, outcome, _ in kinds], -1)
        reasons = select_first_match([(applies, code) for applies, _, code in kinds], -1)
        requests = np.flatnonzero(outcomes >= 0)
        return Evidence(requests, outcomes[requests], self.evidence_at[requests], reasons[requests])

    @cached_property
    def found_duplicates(self) -> Duplicates:
        """Every request that the target applied more than once, with those that were reversed or intended."""
        return Duplicates.from_items(list(filter(None, (balance.find_duplicate() for balance in self.balances))))

    @cached_property
    def duplicates(self) -> Duplicates:
        """The open duplicates. Closing a request does not end one."""
        return Duplicates.from_items([item for item in self.found_duplicates.items if item.state == "open"])

    @property
    def findings(self) -> list[FindingBatch]:
        return list(self._list_findings())

    def _list_findings(self) -> Iterator[FindingBatch]:
        rows, is_open = self.history.verdict_row, ~self.requests.is_closed
        duplicates = Duplicates.from_items([item for item in self.duplicates.items if item.request >= 0])
        values = {"count": duplicates.count, "excess_amount": duplicates.excess_amount}
        may_be_reversed = np.array([item.possible_reversal is not None for item in duplicates.items], bool)
        variants = np.select([may_be_reversed, is_filled(duplicates.excess_amount)], ["reversal", "amount"], "message")
        for variant in ("reversal", "amount", "message"):
            batch = FindingBatch("duplicate-receipt", rows[duplicates.request], "request_key", variant, None, values)
            yield batch.select(variants == variant)
        for item in self.duplicates.items:
            if item.request < 0:
                texts = {"key": item.key, "count": str(item.application_count)}
                yield FindingBatch("duplicate-receipt", np.array([HEADER]), None, "no_row", None, texts)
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

    def read_receipts(self, is_selected: Mask) -> list[dict[int, list[Receipt]]]:
        """Return, for each export, the entries of each request that `is_selected`."""
        return [match.read_receipts(is_selected, self.history, self.receipts, self.now) for match in self.matches]

    def flag_unreached(self) -> Mask:
        """Return the requests in some export's scope whose last attempt no export reaches."""
        is_in_scope, is_reached = np.zeros((2, len(self.reason)), bool)
        last_result_at = self.requests.last_result_at
        for match in self.matches:
            start, end = match.export.window
            is_in_scope |= match.is_in_scope
            is_reached |= match.is_in_scope & (start < last_result_at) & (last_result_at + match.delay_s <= end)
        return is_in_scope & ~is_reached & self.requests.is_sent


def match_receipts(
    receipts: Receipts,
    ledger: Ledger,
    history: History,
    settings: RequestSettings,
    now: float,
    has_earlier_attempts: Mask,
) -> ReceiptMatch:
    """Match each export to the requests whose workflow has its settings. Absence is judged per export."""
    requests = describe_requests(ledger, history, settings.get_values("settle_s"), has_earlier_attempts)
    size = len(history.last)
    arrays = np.zeros(size, np.int8), np.zeros(size, np.int32), np.zeros(size, np.int32), np.full(size, np.nan)
    result, unresolved_at = ReceiptMatch(replace(receipts), history, requests, now, *arrays), np.full(size, np.nan)
    for index, export in enumerate(receipts.exports):
        is_in_scope = np.array([one.receipts == export.settings for one in settings.policies])[settings.policy_index]
        match = match_entries(export, history, requests, is_in_scope)
        entry_reason = np.zeros(size, np.int8)
        np.maximum.at(entry_reason, match.request, match.reason)
        reason, detail, earliest_send = check_absence(match, entry_reason, receipts, requests, ledger, history, now)
        unlinked = np.flatnonzero(reason >= ReceiptReason.UNNAMED_STATUS)
        match.add_unresolved_links(detail[unlinked], unlinked, reason[unlinked])
        reason = np.maximum(reason, entry_reason)
        is_decisive = match.reason == reason[match.request]
        detail[match.request[is_decisive][::-1]] = match.entry[is_decisive][::-1]

        unresolved = np.flatnonzero(match.reason != ReceiptReason.FOUND)
        listed_at = match.get_blocking_times(unresolved, history, receipts, now)
        np.fmax.at(unresolved_at, match.request[unresolved], listed_at)
        # A slow export shows the target as it was that much earlier.
        verified_at = export.window.end - (match.delay_s - requests.settle_s)
        evidence_at = np.where(reason == ReceiptReason.ABSENT, verified_at, export.window.end)
        evidence_at[match.request] = match.get_entry_times(match.entry, receipts, now)

        prevails = reason > result.reason
        updates = (result.reason, reason), (result.export_index, index), (result.detail, detail)
        for values, new_values in (*updates, (result.evidence_at, evidence_at)):
            np.copyto(values, new_values, where=prevails)
        result.matches.append(match)
        result.earliest_sends.append(earliest_send)
    result.receipts.exports = [match.export for match in result.matches]
    is_unresolved = is_filled(unresolved_at) & (result.reason != ReceiptReason.FOUND)
    np.copyto(result.evidence_at, unresolved_at, where=is_unresolved)
    # The reversal of work that the ledger records as applied is an ordinary refund.
    result.reason[(result.reason == ReceiptReason.REVERSED) & requests.is_applied] = ReceiptReason.NONE
    result.balances = _build_balances(result, ledger)
    for balance in result.balances:
        if balance.request >= 0 and (not requests.is_applied[balance.request] or balance.stored.settled_at):
            _apply_balance(result, balance)
    return result


def _build_balances(result: ReceiptMatch, ledger: Ledger) -> list[Balance]:
    """Return a balance for each request that has several applications, a reversal, or stored entries."""
    history, size = result.history, len(result.reason)
    stored = {int(history.request_index[one.ledger_row]): one for one in result.receipts.stored if one.ledger_row >= 0}
    application_counts, is_selected = np.zeros(size, np.int64), np.zeros(size, bool)
    for match in result.matches:
        application_counts += np.bincount(match.request[match.is_applied], minlength=size)
        is_selected[match.find_reversal_candidates(size)] = True
    is_selected = (is_selected & ~result.requests.is_applied) | (application_counts > 1)
    is_selected[list(stored)] = True
    selected, readings = np.flatnonzero(is_selected), result.read_receipts(is_selected)
    keys = ledger.get_text("request_key").take_rows(history.verdict_row[selected]).to_pylist()
    balances = []
    for request, key, amount in zip(selected.tolist(), keys, history.last.amount[selected].tolist(), strict=True):
        own = stored.get(request) or StoredRequest(key)
        current = [by_request[request] for by_request in readings if request in by_request]
        balances.append(Balance(request, own, merge_readings(own.readings + current), amount))
    orphans = (one for one in result.receipts.stored if one.ledger_row < 0)
    return balances + [Balance(-1, one, merge_readings(one.readings), np.nan) for one in orphans]


def _apply_balance(result: ReceiptMatch, balance: Balance) -> None:
    """Replace the request's reason if a reversal, or a stored entry, outranks what the exports show one by one."""
    request = balance.request
    is_applied, current = result.requests.is_applied[request], result.reason[request]
    found = [receipt for receipt in balance.applications if receipt.reason == "found"]
    reversals, possible = balance.list_reversals(found), balance.list_possible_reversals(found)
    remainder = balance.subtract_reversals(found, reversals)
    if not found:
        reversals = [receipt for receipt in balance.receipts if receipt.meaning == "reversed"]
    if reversals and not remainder.application_count:
        reason, receipts = ReceiptReason.REVERSED, reversals
        # Another entry, such as a pending attempt, needs a verification of its own.
        receipts = [*receipts, *(one for one in balance.receipts if one.meaning == "unresolved" and not is_applied)]
    elif possible and not (is_applied and balance.subtract_reversals(found, reversals + possible).application_count):
        reason, receipts = ReceiptReason.POSSIBLE_REVERSAL, possible
    else:
        if reversals and len(found) == 1:
            result.partial_reversals[request] = remainder
        receipts = found + [receipt for receipt in balance.receipts if receipt.meaning != "absent"]
        if is_applied or not receipts or (current >= ReceiptReason.UNNAMED_STATUS and not found):
            return
        if current == ReceiptReason.FOUND or _has_failed_since(result, balance, receipts):
            return
        reason = ReceiptReason.FOUND_EARLIER if found else ReceiptReason[receipts[0].reason.upper()]

    listed_at = max(receipt.listed_at for receipt in receipts)
    if is_applied and balance.stored.settled_at:
        listed_at = max(listed_at, balance.stored.settled_at + 1)  # the `yes` from receipts is no verification of it
    if current < ReceiptReason.UNNAMED_STATUS and result.history.verified_at[request] > listed_at:
        return
    if reason != ReceiptReason.REVERSED and ReceiptReason.UNNAMED_STATUS <= current < ReceiptReason.FOUND:
        listed_at = max(listed_at, result.evidence_at[request])
    result.reason[request], result.export_index[request], result.evidence_at[request] = reason, -1, listed_at
    result.cited[request] = receipts[0]


def _has_failed_since(result: ReceiptMatch, balance: Balance, stored: list[Receipt]) -> bool:
    """Return whether a later export proves absence, and shows how each of the unfinished `stored` entries ended."""
    listed_at = max(receipt.listed_at for receipt in stored)
    failed_ids = {one.id for one in balance.receipts if one.reason == "absent" and one.listed_at > listed_at}
    return bool(
        result.reason[balance.request] == ReceiptReason.ABSENT
        and result.evidence_at[balance.request] > listed_at
        and all(receipt.reason in UNFINISHED_REASONS for receipt in stored)
        and failed_ids
        and all(not receipt.id or failed_ids & {receipt.id, ""} for receipt in stored)
    )
