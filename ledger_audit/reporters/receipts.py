"""Word what the receipts settled, what they could not and why, and the options that are still needed."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..engine.receipts.balance import Duplicate as FoundDuplicate
from ..engine.receipts.requests import ReceiptReason
from ..engine.result import AuditResult
from ..i18n.translator import Translator
from ..model.enums import Applied, Verdict, get_slug
from ..model.texts import format_amount, join_truncated
from ..redaction import redact_text
from ..tables.arrays import Ints
from ..tables.receipts import Completeness, EntryStatus, ReceiptExport
from .formatting import (
    format_clock_times,
    format_iso_times,
    format_time,
)
from .receipt_reasons import MAX_LISTED_STATUSES, SETTLED_REASONS, describe_receipts, list_choices, shorten_text

MAX_LISTED_ENTRIES = 5


class Duplicate(NamedTuple):
    """One request that the target applied more than once."""

    key: str
    count: int  # type: ignore[assignment]
    amount: str  # the excess; empty if not known
    entries: str


def _to_json(amount: float) -> float | None:
    return None if np.isnan(amount) else amount


class ReceiptReport:
    """The receipts section of every output, as plain redacted text."""

    def __init__(self, result: AuditResult, translate: Translator) -> None:
        assert result.receipts is not None
        self.result, self.match, self.translate = result, result.receipts, translate
        self.exports, self.duplicates = self.match.receipts.exports, self.match.duplicates
        self.title = translate("receipts.title")
        self.duplicate_headers = [translate(f"receipts.duplicate.{name}") for name in Duplicate._fields]

    @property
    def headline(self) -> str:
        """The first line of every output while a duplicate is open; otherwise empty."""
        items = self.duplicates.items
        may_be_reversed = any(item.possible_reversal for item in items)
        key = "receipts.duplicate.check_headline" if may_be_reversed else "headline.duplicates"
        return self.translate(key, count=len(items)) if items else ""

    @property
    def duplicates_title(self) -> str:
        """The count and excess amount of the duplicated requests; empty if there are none."""
        excess = self.duplicates.excess_amount
        key = "receipts.duplicate.title" if np.isnan(excess).all() else "receipts.duplicate.title_with_amount"
        return self.translate(key, count=len(excess), amount=format_amount(np.nansum(excess))) if len(excess) else ""

    def list_duplicates(self, limit: int | None = None) -> list[Duplicate]:
        """Return the duplicated requests, by descending excess amount."""
        return [
            Duplicate(item.key, item.application_count, format_amount(item.excess_amount), self._describe_entries(item))
            for item in self.duplicates.items[:limit]
        ]

    @cached_property
    def lines(self) -> list[tuple[str, str]]:
        """(label, text) for each export's columns, window and statuses, then for the settled and unsettled requests."""
        return [(self.translate(f"receipts.label.{label}"), text) for label, text in self._list_lines()]

    @cached_property
    def next_step(self) -> list[str]:
        """The lines that name the options still needed, or else the command that records the result."""
        translate, receipts = self.translate, self.match.receipts
        if not self.exports:
            return [translate("receipts.next.duplicate")] if self.duplicates.items else []
        options, choices = [], ", ".join(filter(None, map(list_choices, self.exports)))
        if not all(export.settings.applied for export in self.exports):
            options.append("every_entry" if any(export.lacks_status for export in self.exports) else "applied")
        elif choices:
            options.append("operation")
        if np.isnan(receipts.complete_until):
            options.append("until")
        if np.isnan(receipts.complete_from) and not all(export.columns["time"] for export in self.exports):
            options.append("from")
        if any(export.completeness in (Completeness.NO_COUNT, Completeness.COUNT_MISMATCH) for export in self.exports):
            options += ["count"] if options or self._unsettled else []
        if any(export.needs_delay for export in self.exports):
            options += ["delay"] if options or self._unsettled else []
        if ReceiptReason.POSSIBLE_REVERSAL in self._unsettled or any(
            d.possible_reversal for d in self.duplicates.items
        ):
            options.append("reversed")
        if options or ReceiptReason.NO_ZONE in self._unsettled:
            has_zones = self.match.requests.has_zone.all() and all(export.has_zone for export in self.exports)
            options += [] if has_zones and receipts.is_zone_declared else ["timezone"]
        if ReceiptReason.NO_LOOKBACK in self._unsettled:
            options.append("lookback")
        if options:
            lines = (
                translate(f"receipts.option.{option}", zone=self.result.zone, choices=choices) for option in options
            )
            return [translate("receipts.next.add_options"), *(f"  {line}" for line in lines)]
        return (
            [translate("receipts.next.record")] if any(self._settled_counts.values()) or self.duplicates.items else []
        )

    def serialize(self) -> dict[str, Any]:
        """Return the `receipts` block of the JSON audit."""
        exports = list(map(self._serialize_export, self.exports))
        return {
            "columns": exports[0]["columns"] if exports else None,
            "window": exports[0]["window"] if exports else None,
            **self._count_entries(),
            "absent": int(np.count_nonzero(self.match.reason == ReceiptReason.ABSENT)),
            "duplicates": [
                {
                    "request_key": item.key,
                    "count": item.application_count,
                    "excess_amount": _to_json(item.excess_amount),
                }
                for item in self.duplicates.items
            ],
            "partial_reversals": [
                {"request_key": key, "reversed_amount": _to_json(amount)} for key, amount in self._partial_reversals
            ],
            "not_checked": self._get_keys(self._unchecked),
            "settled": self._settled_counts,
            "unsettled": {get_slug(reason): self._get_keys(requests) for reason, requests in self._unsettled.items()},
            "exports": exports,
            "next_step": [line.strip() for line in self.next_step],
        }

    def _get_keys(self, requests: Ints) -> list[str]:
        return list(self.result.get_keys(requests).to_pylist())

    def _describe_entries(self, duplicate: FoundDuplicate) -> str:
        descriptions = []
        for receipt in duplicate.receipts[:MAX_LISTED_ENTRIES]:
            details = shorten_text(", ".join(filter(None, (receipt.time_text, receipt.id))))
            descriptions.append(f"{receipt.source}:{receipt.row}" + f" ({details})" * bool(details))
        descriptions += ["…"] * (len(duplicate.receipts) > MAX_LISTED_ENTRIES)
        if reversal := duplicate.possible_reversal:
            values = {"source": reversal.source, "row": reversal.row, "status": shorten_text(reversal.status)}
            descriptions.append(self.translate("receipts.duplicate.possible_reversal", **values))
        return " · ".join(descriptions)

    @cached_property
    def _partial_reversals(self) -> list[tuple[str, float]]:
        remainders = self.match.partial_reversals
        keys = self._get_keys(np.array(list(remainders), int))
        return [(key, one.reversed_amount) for key, one in zip(keys, remainders.values(), strict=True)]

    @cached_property
    def _unchecked(self) -> Ints:
        """The due requests whose last attempt no export reaches."""
        return np.flatnonzero(self.result.decisions.is_due & self.match.flag_unreached())

    @cached_property
    def _settled_counts(self) -> dict[str, int]:
        """The requests whose outcome in the ledger the receipts change."""
        reason, outcome = self.match.reason, self.result.history.outcome
        is_cleared = (outcome == Applied.UNKNOWN) & (self.result.decisions.outcome == Applied.NO)
        return {
            "applied": int(np.count_nonzero((reason == ReceiptReason.FOUND) & (outcome != Applied.YES))),
            "not_applied": int(np.count_nonzero((reason == ReceiptReason.ABSENT) & is_cleared)),
        }

    @cached_property
    def _unsettled(self) -> dict[ReceiptReason, Ints]:
        requests = np.flatnonzero(self.result.decisions.verdict == Verdict.RECONCILE)
        reasons = self.match.reason[requests]
        present = map(ReceiptReason, np.unique(reasons).tolist()[::-1])
        return {reason: requests[reasons == reason] for reason in present if reason not in SETTLED_REASONS}

    def _count_entries(self) -> dict[str, int]:
        """Count each entry once, also where several workflows read its source with different settings."""
        names = ("unmatched", "unrelated", "failed", "unresolved", "matched")
        ranks: dict[tuple[str, int], Ints] = {}
        for export, match in zip(self.exports, self.match.matches, strict=True):
            rank = np.zeros(len(export), np.int8)
            linked = export.links.entry
            rank[linked] = np.where(export.status[linked] == EntryStatus.FAILED, 2, 1)
            rank[match.entry] = 3
            rank[match.entry[match.reason == ReceiptReason.FOUND]] = 4
            ranks[export.name, len(rank)] = np.maximum(rank, ranks.get((export.name, len(rank)), 0))
        counts = np.bincount(np.concatenate([np.zeros(0, np.int8), *ranks.values()]), minlength=len(names))
        return dict(reversed(list(zip(names, counts.tolist(), strict=True))))

    def _serialize_export(self, export: ReceiptExport) -> dict[str, Any]:
        start, end = (
            None if np.isnan(at) else format_time(format_iso_times, at, self.result.zone) for at in export.window
        )
        return {
            "source": export.name,
            "entries": len(export),
            "columns": {role: redact_text("|".join(headers)) or None for role, headers in export.columns.items()},
            "window": {"from": start, "until": end},
            "completeness": get_slug(export.completeness),
            "amount_scale": export.amount_scale,
            "statuses": [
                {"status": redact_text(status), "count": count, "meaning": get_slug(meaning)}
                for status, count, meaning, _ in export.list_statuses(100)
            ],
        }

    def _list_lines(self) -> Iterator[tuple[str, str]]:
        translate = self.translate
        for export in self.exports:
            start, end = export.window
            window = translate("receipts.no_window")
            if start <= end:
                start_text, end_text = (format_time(format_clock_times, at, self.result.zone) for at in (start, end))
                window = translate("receipts.window", start=start_text, end=end_text)
            # The count must come from the target's screen, so the export's own is not offered for copying.
            is_counted = export.completeness == Completeness.COMPLETE or not len(export)
            template = "receipts.source" if is_counted else "receipts.uncounted_source"
            yield "source", translate(template, name=export.name, count=len(export), window=window)
            columns = [
                translate(f"receipts.column.{role}", header=shorten_text("|".join(headers)))
                for role, headers in export.columns.items()
                if headers
            ]
            yield "columns", " · ".join([translate("receipts.no_key")] * (not export.columns["key"]) + columns)
            if export.amount_scale != 1:
                yield "amounts", translate("receipts.scale", scale=f"{export.amount_scale:,.10g}")
            if not export.lacks_status and len(export):
                statuses = [
                    translate(f"receipts.status.{get_slug(meaning)}", status=shorten_text(status) or '""', count=count)
                    for status, count, meaning, _ in export.list_statuses(MAX_LISTED_STATUSES + 1)
                ]
                yield "statuses", join_truncated(statuses, MAX_LISTED_STATUSES, " · ")
        if stored := self.match.receipts.stored_exports:
            name, user, recorded_at = stored[-1]
            time = format_time(format_clock_times, recorded_at, self.result.zone)
            yield "stored", translate("receipts.stored", name=name, user=user, time=time) + " …" * (len(stored) > 1)
        if self.exports and not any(export.settings.applied for export in self.exports):
            return
        if any(self._settled_counts.values()):
            yield "settled", translate("receipts.settled", **self._settled_counts)
        if reversals := self._partial_reversals:
            texts = [
                f"{shorten_text(key)} {format_amount(amount)}" for key, amount in reversals[: MAX_LISTED_ENTRIES + 1]
            ]
            yield "partial", join_truncated(texts, MAX_LISTED_ENTRIES, " · ")
        if len(unchecked := self._unchecked):
            keys = [*map(shorten_text, self._get_keys(unchecked[: MAX_LISTED_ENTRIES + 1]))]
            yield (
                "unchecked",
                translate("receipts.unchecked", keys=join_truncated(keys, MAX_LISTED_ENTRIES), count=len(unchecked)),
            )
        for requests in self._unsettled.values():
            key = shorten_text(self._get_keys(requests[:1])[0])
            cause = describe_receipts(self.result, translate, requests[:1])[0]
            template = "receipts.unsettled_many" if len(requests) > 1 else "receipts.unsettled_one"
            yield "unsettled", translate(template, key=key, more=len(requests) - 1, cause=cause)
