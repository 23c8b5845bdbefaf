"""The conditions under which a key's absence from an export proves that the request was not applied."""

import math
from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ...model.enums import Applied
from ...tables.arrays import Floats, Ints, Mask, is_filled, select_first_match
from ...tables.ledger import Ledger
from ...tables.receipts import Completeness, ReceiptExport, Receipts
from ..history import CLOCK_SKEW_S, History
from .entries import EntryMatch
from .requests import ReceiptReason, Requests
from .resemblance import find_resembling_entries, flag_mentioned_keys


class Absence(NamedTuple):
    """Per request, what one export proves if it has no entry for it."""

    reason: Ints  # the kind of entry that may be the request, else the first condition that failed, or `ABSENT`
    detail: Ints  # by reason: the entry, or the missing control's request
    earliest_send: Floats


def check_absence(
    match: EntryMatch,
    entry_reason: Ints,
    receipts: Receipts,
    requests: Requests,
    ledger: Ledger,
    history: History,
    now: float,
) -> Absence:
    """Check each condition. `entry_reason` has the largest reason among each request's entries, or 0."""
    export, size = match.export, len(entry_reason)
    start, end = export.window
    listed_by = requests.last_result_at + match.delay_s
    is_control = requests.is_applied & ~requests.is_closed & match.is_in_scope
    is_control &= (requests.first_seen_at - requests.settle_s >= start) & (listed_by <= end)
    is_missing = is_control & (entry_reason == 0)
    is_matched = requests.flag_workflows(entry_reason == ReceiptReason.FOUND)
    is_damaged, has_times = bool(export.is_damaged.any()), bool(export.columns["time"])

    entry, owner = match.entry[match.is_applied], match.request[match.is_applied]
    is_late = (export.earliest[entry] > listed_by[owner]) & ~(requests.is_in_flight | requests.has_untimed_attempt)[
        owner
    ]
    earliest_send, is_early = _find_early_entries(export, entry, owner, requests)
    missing = np.flatnonzero(is_missing)
    details = {
        ReceiptReason.MISSING_CONTROL: _spread_over_workflows(requests, missing, missing),
        ReceiptReason.BACKLOG: _spread_over_workflows(requests, owner[is_late], entry[is_late]),
        ReceiptReason.OTHER_EVENT: _spread_over_workflows(requests, owner[is_early], entry[is_early]),
    }
    conditions: dict[ReceiptReason, Mask | np.bool | bool] = {
        ReceiptReason.NONE: ~match.is_in_scope | ~requests.is_sent | requests.is_applied,
        ReceiptReason.NO_APPLIED_STATUS: not export.settings.applied,
        ReceiptReason.NOT_COMPLETE: np.isnan(receipts.complete_until),
        ReceiptReason.FUTURE_UNTIL: receipts.complete_until > now,
        ReceiptReason.NO_ZONE: ~requests.has_zone | (not (export.has_zone and receipts.is_zone_declared)),
        ReceiptReason.DAMAGED_EXPORT: is_damaged,
        ReceiptReason.NEXT_PAGE: export.completeness == Completeness.NEXT_PAGE,
        ReceiptReason.CLOCK_MISMATCH: match.clock_offset_s != 0,
        ReceiptReason.NO_MATCH: ~is_matched,
        ReceiptReason.COUNT_MISMATCH: export.completeness == Completeness.COUNT_MISMATCH,
        ReceiptReason.NO_COUNT: export.completeness == Completeness.NO_COUNT,
        ReceiptReason.NO_DELAY: export.needs_delay,
        ReceiptReason.NO_WINDOW: np.isnan(end - start),
        ReceiptReason.NO_CONTROL: not has_times and ~requests.flag_workflows(is_control),
        **{reason: detail >= 0 for reason, detail in details.items()},
        ReceiptReason.IN_FLIGHT: requests.is_in_flight,
        ReceiptReason.HAS_RESULT_ID: requests.has_result_id,
        ReceiptReason.NO_RESULT_TIME: requests.has_untimed_attempt,
        ReceiptReason.ENDS_EARLY: ~(listed_by <= end),
        ReceiptReason.NO_LOOKBACK: np.isnan(earliest_send),
        ReceiptReason.STARTS_LATE: ~(start < earliest_send),
    }
    cases = [(np.broadcast_to(fails, size), reason) for reason, fails in conditions.items()]
    reason, detail = select_first_match(cases, ReceiptReason.ABSENT), np.full(size, -1, np.int32)
    for code, values in details.items():
        np.copyto(detail, values, where=reason == code)

    # An entry that may be the request also contradicts a definite failure, and an earlier verification.
    is_unlisted = match.is_in_scope & ~requests.is_applied & (entry_reason == 0)
    sent = np.flatnonzero(is_unlisted & requests.is_sent & bool(export.columns["key"]))
    periods = np.fmax(earliest_send[sent] - CLOCK_SKEW_S, -np.inf), np.fmin(listed_by[sent] + CLOCK_SKEW_S, np.inf)
    entries = _find_keyless_entries(export, *periods, history.last.amount[sent])
    sent, entries = sent[entries >= 0], entries[entries >= 0]
    # Against a definite failure, a null time or amount does not count as a match.
    is_unresolved = (history.outcome[sent] != Applied.NO) | is_filled(history.verified_at[sent])
    is_unresolved |= is_filled(export.earliest[entries] + export.amount[entries] + history.last.amount[sent])
    reason[sent], detail[sent] = np.where(is_unresolved, ReceiptReason.KEYLESS_ENTRY, ReceiptReason.NONE), entries

    unlisted, key_column = np.flatnonzero(is_unlisted), ledger.get_text("request_key")
    keys = key_column.take_rows(history.verdict_row[unlisted])
    mentioned = unlisted[flag_mentioned_keys(export.other_texts, keys)]
    reason[mentioned] = np.maximum(reason[mentioned], ReceiptReason.OTHER_LIST)
    entries = find_resembling_entries(export, keys, key_column.values)
    resembled, entries = unlisted[entries >= 0], entries[entries >= 0]
    codes = np.where(export.is_damaged[entries], ReceiptReason.DAMAGED_ENTRY, ReceiptReason.RESEMBLING_ENTRY)
    reason[resembled], detail[resembled] = codes, entries
    # An export that is known to be incomplete says nothing against the ledger.
    if not is_damaged and export.completeness <= Completeness.NO_COUNT and match.clock_offset_s == 0:
        missing = missing[is_matched[missing]]
        periods = earliest_send[missing] - CLOCK_SKEW_S, listed_by[missing] + CLOCK_SKEW_S
        reason[missing[_find_keyless_entries(export, *periods, history.last.amount[missing]) < 0]] = (
            ReceiptReason.MISSING
        )
    return Absence(reason, detail, earliest_send)


def _find_early_entries(export: ReceiptExport, entry: Ints, owner: Ints, requests: Requests) -> tuple[Floats, Mask]:
    """Return the earliest time that each request's entry can have, and which of `entry` precede theirs."""
    lookback_s = export.settings.lookback_s
    earliest_send, times = requests.get_earliest_send(lookback_s), export.latest[entry] + CLOCK_SKEW_S
    is_early = times < earliest_send[owner]
    if lookback_s is not None and is_early.any():
        # The column dates an earlier event than the send, so only the lookback bounds it.
        is_affected = _spread_over_workflows(requests, owner[is_early], entry[is_early]) >= 0
        earliest_send = np.where(
            is_affected, np.fmin(earliest_send, requests.first_result_at - lookback_s), earliest_send
        )
        is_early = times < earliest_send[owner]
    return earliest_send, is_early


def _spread_over_workflows(requests: Requests, owners: Ints, values: Ints) -> Ints:
    """Per request, return the first of `values` whose owner is in its workflow, or -1."""
    if not len(owners):
        return np.broadcast_to(np.int32(-1), len(requests.workflow))
    by_workflow = np.full(requests.workflow.max() + 1, -1, np.int32)
    by_workflow[requests.workflow[owners][::-1]] = values[::-1]
    return by_workflow[requests.workflow]


def _find_keyless_entries(export: ReceiptExport, starts: Floats, ends: Floats, amounts: Floats) -> Ints:
    """For each period and amount of a request, return an entry without a key that could fit them, or -1."""
    found, keyless = np.full(len(starts), -1), np.flatnonzero(export.is_keyless & ~export.is_damaged)
    if not len(keyless):
        return found
    precision_s = np.fmax.reduce(export.latest[keyless] - export.earliest[keyless], initial=0)
    times = np.where(is_filled(export.earliest[keyless]), export.earliest[keyless], np.inf)
    groups: dict[float | str, list[tuple[float, int]]] = defaultdict(list)
    for time, amount, entry in sorted(
        zip(times.tolist(), export.amount[keyless].tolist(), keyless.tolist(), strict=True)
    ):
        for group in ("all", "null" if math.isnan(amount) else round(amount, 6)):
            groups[group].append((time, entry))
    for index, (start, end, amount) in enumerate(zip(starts.tolist(), ends.tolist(), amounts.tolist(), strict=True)):
        names: list[float | str] = ["all"] if math.isnan(amount) else ["null", round(abs(amount), 6)]
        for entries in filter(None, map(groups.get, names)):
            first = bisect_left(entries, (start - precision_s, -1))
            if first < len(entries) and entries[first][0] <= end:
                found[index] = entries[first][1]
            elif entries[-1][0] == math.inf:
                found[index] = entries[-1][1]
    return found
