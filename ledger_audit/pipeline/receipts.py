"""Read and parse the exports that `--receipts` names, and the entries that recordings keep."""

import re
from typing import Any

from ..config.options import AuditOptions
from ..config.policy import Policy, load_policy
from ..config.receipt_options import RECEIPT_COLUMN_KEYS, RECEIPT_DURATION_KEYS, RECEIPT_STATUS_KEYS
from ..errors import LedgerError, add_error_context
from ..parsing.receipts.columns import ReceiptsMatcher
from ..parsing.receipts.entries import list_ledger_keys, parse_receipts
from ..sources.fragments import has_ledger_id
from ..sources.reader import SourceSet, read_sources
from ..tables.ledger import Ledger
from ..tables.raw_table import RawTable
from ..tables.receipts import Receipts, StoredExportName
from ..tables.strings import find_text_indices, to_string_array
from .inputs import AuditInputs
from .times import parse_duration


def list_receipt_choices(options: AuditOptions) -> dict[str, Any]:
    """Return the keys of `[receipts]` that `options` set. An empty string clears a list."""
    choices: dict[str, Any] = {
        key: [value for value in values if value != ""]
        for key in (*RECEIPT_STATUS_KEYS, *RECEIPT_COLUMN_KEYS)
        if (values := getattr(options, f"receipts_{key}"))
    }
    if options.receipts_timezone:
        choices["timezone"] = options.receipts_timezone
    for key in RECEIPT_DURATION_KEYS:
        if (value := getattr(options, f"receipts_{key}")) is not None:
            seconds = parse_duration(f"--receipts-{key}", value)
            choices[f"{key}_s"] = int(seconds) if seconds.is_integer() else seconds
    return choices


def convert_receipt_options(options: AuditOptions) -> Policy:
    receipts = list_receipt_choices(options)
    try:
        return load_policy([{"receipts": receipts}] if receipts else []).model_copy(update={"names": ()})
    except LedgerError as error:
        error.file = None
        raise


def read_receipts(options: AuditOptions, policy: Policy, ledger: SourceSet) -> SourceSet:
    """Return the tables of `options.receipts`. Raise `LedgerError` if one of them is the ledger or a copy of it."""
    if not options.receipts:
        return SourceSet([], [], [])
    matcher = ReceiptsMatcher(policy.without_mapping())
    receipts = read_sources(options.receipts, matcher, options.read_options._replace(sheet=None, query=None))
    # One workbook may have both the ledger and the export.
    tables = [table for table in receipts.tables if not any(_is_copy(table, own) for own in ledger.tables)]
    for table in receipts.tables:
        if all(other.name != table.name for other in tables):
            with add_error_context(file=table.name):
                raise LedgerError("receipts_is_ledger")
    return receipts._replace(tables=tables)


def link_receipts(inputs: AuditInputs, ledger: Ledger) -> Receipts | None:
    """Return the typed entries of `inputs.receipt_tables` and of the recordings, linked to the rows of `ledger`."""
    recordings = [recording for recording in inputs.recordings if recording.receipts]
    if not (inputs.receipt_tables or recordings):
        return None
    options, ledger_keys, receipts = inputs.options, list_ledger_keys(ledger, inputs.policy), Receipts()
    if inputs.receipt_tables:
        arguments = (inputs.policy, options.read_options, inputs.zone, inputs.is_zone_declared)
        declarations = (options.receipts_from, options.receipts_until, _parse_count(options.receipts_count))
        receipts = parse_receipts(inputs.receipt_tables, ledger, ledger_keys, *arguments, *declarations, inputs.now)
    if recordings:
        from ..evidence.receipts import ExportDocument, group_by_request, parse_receipt_documents

        documents = [(one, document) for one in recordings for document in parse_receipt_documents(one.receipts)]
        receipts.stored = group_by_request(document for _, document in documents)
        receipts.stored_exports = [
            StoredExportName(document.name, recording.user, recording.recorded_at)
            for recording, document in documents
            if isinstance(document, ExportDocument)
        ]
        exports = (document for _, document in documents if isinstance(document, ExportDocument))
        receipts.absence_times = [time for export in exports for time in export.absence_times]
        indices = find_text_indices(ledger_keys.texts, to_string_array([one.key for one in receipts.stored]))
        for index, row in zip(indices[indices >= 0].tolist(), ledger_keys.rows[indices >= 0].tolist(), strict=True):
            receipts.stored[index].ledger_row = row
    return receipts


def _is_copy(table: RawTable, ledger: RawTable) -> bool:
    is_same_content = table.sha256 is not None and (table.sha256, table.sheet) == (ledger.sha256, ledger.sheet)
    has_same_columns = set(filter(None, ledger.headers)) <= set(table.headers)
    has_audit_columns = any(header.startswith("audit_") for header in table.headers)
    return is_same_content or (has_same_columns and (has_audit_columns or has_ledger_id(ledger.headers)))


def _parse_count(value: str | int | None) -> int | None:
    if value is None:
        return None
    if not (match := re.fullmatch(r"([0-9]{1,15}|[0-9]{1,3}(?:[,. ][0-9]{3}){1,4}) ?건?", str(value).strip())):
        raise LedgerError("receipts_bad_count", value=value)
    return int(re.sub(r"\D", "", match[1]))
