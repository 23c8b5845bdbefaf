"""Word why the receipts leave a request unsettled."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..engine.receipts.matching import ReceiptMatch
from ..engine.receipts.requests import ReceiptReason
from ..engine.result import AuditResult
from ..i18n.translator import Translator
from ..model.enums import Verdict, get_slug
from ..model.texts import truncate_text
from ..redaction import redact_text
from ..tables.arrays import Floats, Ints
from ..tables.receipts import EntryStatus, Receipt, ReceiptExport
from ..tables.redaction import redact_column
from ..tables.strings import StringColumn, Strings, to_string_array
from .formatting import (
    fill_template,
    format_by_case,
    format_clock_times,
    format_duration,
    format_numbers,
    format_time,
    truncate_texts,
)

MAX_TEXT_LENGTH = 64
MAX_LISTED_STATUSES = 12
SETTLED_REASONS = (ReceiptReason.NONE, ReceiptReason.ABSENT, ReceiptReason.FOUND)


def shorten_text(text: str) -> str:
    """Return an export's `text`, redacted and cut to `MAX_TEXT_LENGTH`."""
    return truncate_text(redact_text(text), MAX_TEXT_LENGTH)


def describe_receipts(result: AuditResult, translate: Translator, requests: Ints) -> Strings:
    """Return why the receipts leave each request in `reconcile`; empty for the other requests."""
    match, reason_count = result.receipts, len(ReceiptReason)
    if match is None:
        return to_string_array([""] * len(requests))
    reasons = match.reason[requests]
    is_unsettled = (result.decisions.verdict[requests] == Verdict.RECONCILE) & ~np.isin(reasons, SETTLED_REASONS)

    def describe_case(case: int, indices: Ints) -> Strings:
        export_number, reason = divmod(case, reason_count)
        key = f"receipts.reason.{get_slug(ReceiptReason(reason))}"
        if not export_number:
            cited = (match.cited[request] for request in requests[indices].tolist())
            return to_string_array([_describe_cited(translate, key, receipt) for receipt in cited])
        if reason == ReceiptReason.UNNAMED_STATUS and match.receipts.exports[export_number - 1].lacks_status:
            key = "receipts.no_status"
        placeholders = partial(_get_placeholder, result, match, translate, export_number - 1, requests[indices])
        return fill_template(translate.texts[key], len(indices), placeholders)

    cases = (match.export_index[requests] + 1) * reason_count + reasons
    return format_by_case(np.where(is_unsettled, cases, -1), describe_case)


def _describe_cited(translate: Translator, key: str, receipt: Receipt) -> str:
    """Word a reversal, or an entry that a recording keeps."""
    if key.rpartition(".")[2] not in ("reversed", "possible_reversal", "found_earlier"):
        key = "receipts.stored_entry"
    return translate(key, source=receipt.source, row=receipt.row, status=shorten_text(receipt.status))


def list_choices(export: ReceiptExport) -> str:
    """Return the statuses that one name matches, from which the user must choose."""
    texts = dict.fromkeys(status.text for status in export.statuses if status.meaning == EntryStatus.AMBIGUOUS)
    return ", ".join([f'"{shorten_text(text)}"' for text in texts][:MAX_LISTED_STATUSES])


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
        "needed_start": lambda: format_times(match.earliest_sends[export_index][requests]),
        "choices": lambda: list_choices(export),
        "time_column": lambda: shorten_text(" + ".join(export.columns["time"])),
        "needed_end": lambda: format_times(
            spans.last_result_at[requests] + match.matches[export_index].delay_s[requests]
        ),
    }
    return placeholders[name]()
