"""Word what the receipts settled, what they could not and why, and the options that are still needed."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ..engine.receipts.absence import ReceiptReason
from ..engine.receipts.matching import ReceiptMatch
from ..engine.result import AuditResult
from ..i18n.translator import Translator
from ..model.enums import Applied, Verdict, get_slug
from ..redaction import redact_text
from ..tables.arrays import Floats, Ints
from ..tables.receipts import EntryStatus, ReceiptExport
from ..tables.redaction import redact_column
from ..tables.strings import StringColumn, Strings, to_string_array
from .formatting import (
    fill_template,
    format_amount,
    format_by_case,
    format_clock_times,
    format_duration,
    format_iso_times,
    format_numbers,
    format_time,
    truncate_texts,
)

MAX_TEXT_LENGTH = 64
MAX_LISTED_STATUSES = 12
MAX_LISTED_ENTRIES = 5
_SETTLED = (ReceiptReason.NONE, ReceiptReason.ABSENT, ReceiptReason.FOUND)


class Duplicate(NamedTuple):
    """One request that the target applied more than once."""

    key: str
    count: int  # type: ignore[assignment]
    amount: str  # the excess; empty if not known
    entries: str


def _shorten_text(text: str) -> str:
    return str(truncate_texts(to_string_array([redact_text(text)]), MAX_TEXT_LENGTH)[0])


def describe_receipts(result: AuditResult, translate: Translator, requests: Ints) -> Strings:
    """Return why the receipts leave each request in `reconcile`; empty for the other requests."""
    match, reason_count = result.receipts, len(ReceiptReason)
    if match is None:
        return to_string_array([""] * len(requests))
    reasons = match.reason[requests]
    is_unsettled = (result.decisions.verdict[requests] == Verdict.RECONCILE) & ~np.isin(reasons, _SETTLED)

    def describe_case(case: int, indices: Ints) -> Strings:
        export_index, reason = divmod(case, reason_count)
        placeholders = partial(_get_placeholder, result, match, translate, export_index, requests[indices])
        lacks_status = (
            reason == ReceiptReason.UNNAMED_STATUS and not match.receipts.exports[export_index].columns["status"]
        )
        template = translate.texts[
            "receipts.no_status" if lacks_status else f"receipts.reason.{get_slug(ReceiptReason(reason))}"
        ]
        return fill_template(template, len(indices), placeholders)

    cases = match.export_index[requests] * reason_count + reasons
    return format_by_case(np.where(is_unsettled, cases, -1), describe_case)


def _get_placeholder(
    result: AuditResult, match: ReceiptMatch, translate: Translator, export_index: int, requests: Ints, name: str
) -> Strings | str:
    export, detail, spans = match.receipts.exports[export_index], match.detail[requests], match.requests
    offset_s = match.matches[export_index].clock_offset_s

    def quote_entries(role: str) -> Strings:
        texts = StringColumn(export.texts[role].take_rows(detail), None)
        return truncate_texts((texts if role == "key" else redact_column(texts)[0]).take_rows(), MAX_TEXT_LENGTH)

    def format_times(seconds: Floats) -> Strings:
        return format_clock_times(seconds, result.zone)

    placeholders: dict[str, Callable[[], Strings | str]] = {
        "source": lambda: export.name,
        "row": lambda: format_numbers(export.row_numbers[detail]),
        "damaged_row": lambda: str(export.row_numbers[export.is_damaged.argmax()]),
        "status": lambda: quote_entries("status"),
        "entry_key": lambda: quote_entries("key"),
        "entry_amount": lambda: quote_entries("amount"),
        "entry_time": lambda: format_times(export.earliest[detail]),
        "control": lambda: truncate_texts(result.get_keys(detail), MAX_TEXT_LENGTH),
        "offset": lambda: format_duration(translate, abs(offset_s)),
        "start": lambda: format_time(format_clock_times, export.window.start, result.zone),
        "end": lambda: format_time(format_clock_times, export.window.end, result.zone),
        "needed_start": lambda: format_times(spans.get_earliest_send(export.settings.lookback_s)[requests]),
        "needed_end": lambda: format_times(spans.last_result_at[requests] + spans.settle_s[requests]),
    }
    return placeholders[name]()


class ReceiptReport:
    """The receipts section of every output, as plain redacted text."""

    def __init__(self, result: AuditResult, translate: Translator) -> None:
        assert result.receipts is not None
        self.result, self.match, self.translate = result, result.receipts, translate
        self.exports, self.duplicates = self.match.receipts.exports, self.match.duplicates
        self.title = translate("receipts.title")
        self.duplicate_headers = [translate(f"receipts.duplicate.{name}") for name in Duplicate._fields]

    @property
    def duplicates_title(self) -> str:
        """The count and excess amount of the duplicated requests; empty if there are none."""
        excess = self.duplicates.excess_amount
        key = "receipts.duplicate.title" if np.isnan(excess).all() else "receipts.duplicate.title_with_amount"
        return self.translate(key, count=len(excess), amount=format_amount(np.nansum(excess))) if len(excess) else ""

    def list_duplicates(self, limit: int | None = None) -> list[Duplicate]:
        """Return the duplicated requests, by descending excess amount."""
        keys = self._get_keys(self.duplicates.request[:limit])
        _, counts, amounts, starts, *_ = self.duplicates
        return [
            Duplicate(key, int(count), format_amount(amount), self._describe_entries(start, count))
            for key, count, amount, start in zip(keys, counts, amounts, starts, strict=False)
        ]

    @cached_property
    def lines(self) -> list[tuple[str, str]]:
        """(label, text) for each export's columns, window and statuses, then for the settled and unsettled requests."""
        return [(self.translate(f"receipts.label.{label}"), text) for label, text in self._list_lines()]

    @cached_property
    def next_step(self) -> list[str]:
        """The lines that name the options still needed, or else the command that records the result."""
        translate, receipts = self.translate, self.match.receipts
        options = []
        if not all(export.settings.applied for export in self.exports):
            options.append("applied" if all(export.columns["status"] for export in self.exports) else "every_entry")
        if np.isnan(receipts.complete_until):
            options.append("until")
        if np.isnan(receipts.complete_from) and not all(export.columns["time"] for export in self.exports):
            options.append("from")
        if options or ReceiptReason.NO_ZONE in self._unsettled:
            has_zones = self.match.requests.has_zone.all() and all(export.has_zone for export in self.exports)
            options += [] if has_zones and receipts.is_zone_declared else ["timezone"]
        if ReceiptReason.NO_LOOKBACK in self._unsettled:
            options.append("lookback")
        if options:
            lines = (translate(f"receipts.option.{option}", zone=self.result.zone) for option in options)
            return [translate("receipts.next.add_options"), *(f"  {line}" for line in lines)]
        return [translate("receipts.next.record")] if any(self._settled_counts.values()) else []

    def serialize(self) -> dict[str, Any]:
        """Return the `receipts` block of the JSON audit."""
        exports = list(map(self._serialize_export, self.exports))
        duplicates = self.duplicates
        amounts = [None if np.isnan(amount) else amount for amount in duplicates.excess_amount.tolist()]
        duplicate_rows = zip(self._get_keys(duplicates.request), duplicates.count.tolist(), amounts, strict=True)
        return {
            "columns": exports[0]["columns"],
            "window": exports[0]["window"],
            **self._count_entries(),
            "absent": int(np.count_nonzero(self.match.reason == ReceiptReason.ABSENT)),
            "duplicates": [
                {"request_key": key, "count": count, "excess_amount": amount} for key, count, amount in duplicate_rows
            ],
            "settled": self._settled_counts,
            "unsettled": {get_slug(reason): self._get_keys(requests) for reason, requests in self._unsettled.items()},
            "exports": exports,
            "next_step": [line.strip() for line in self.next_step],
        }

    def _get_keys(self, requests: Ints) -> list[str]:
        return list(self.result.get_keys(requests).to_pylist())

    def _describe_entries(self, start: int, count: int) -> str:
        indices = range(start, start + min(count, MAX_LISTED_ENTRIES))
        descriptions = []
        for export_index, entry in zip(
            self.duplicates.export_index[indices], self.duplicates.entry[indices], strict=True
        ):
            export = self.exports[export_index]
            time, receipt_id = (str(export.texts[role].take_rows(np.array([entry]))[0]) for role in ("time", "id"))
            details = _shorten_text(", ".join(filter(None, (time, receipt_id))))
            descriptions.append(f"{export.name}:{export.row_numbers[entry]}" + f" ({details})" * bool(details))
        return " · ".join(descriptions + ["…"] * (int(count) > len(indices)))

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
        return {reason: requests[reasons == reason] for reason in present if reason not in _SETTLED}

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
        counts = np.bincount(np.concatenate(list(ranks.values())), minlength=len(names))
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
            "statuses": [
                {"status": redact_text(status), "count": count, "meaning": get_slug(meaning)}
                for status, count, meaning in export.list_statuses(100)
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
            yield "source", translate("receipts.source", name=export.name, count=len(export), window=window)
            columns = [
                translate(f"receipts.column.{role}", header=_shorten_text("|".join(headers)))
                for role, headers in export.columns.items()
                if headers
            ]
            yield "columns", " · ".join([translate("receipts.no_key")] * (not export.columns["key"]) + columns)
            if export.columns["status"] and len(export):
                statuses = [
                    translate(f"receipts.status.{get_slug(meaning)}", status=_shorten_text(status) or '""', count=count)
                    for status, count, meaning in export.list_statuses(MAX_LISTED_STATUSES + 1)
                ]
                yield (
                    "statuses",
                    " · ".join(statuses[:MAX_LISTED_STATUSES] + ["…"] * (len(statuses) > MAX_LISTED_STATUSES)),
                )
        if not any(export.settings.applied for export in self.exports):
            return
        if any(self._settled_counts.values()):
            yield "settled", translate("receipts.settled", **self._settled_counts)
        for requests in self._unsettled.values():
            key = _shorten_text(self._get_keys(requests[:1])[0])
            cause = describe_receipts(self.result, translate, requests[:1])[0]
            template = "receipts.unsettled_many" if len(requests) > 1 else "receipts.unsettled_one"
            yield "unsettled", translate(template, key=key, more=len(requests) - 1, cause=cause)
