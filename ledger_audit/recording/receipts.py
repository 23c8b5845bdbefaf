"""What `record` keeps of receipts: the entries that matter, the resolution of a duplicate, and the choices made."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from ..engine.receipts.matching import ReceiptMatch
from ..engine.receipts.requests import ReceiptReason
from ..engine.result import AuditResult
from ..errors import LedgerError
from ..evidence.receipts import DuplicateDocument, ExportDocument
from ..model.enums import Applied
from ..pipeline import AuditInputs
from ..pipeline.receipts import list_receipt_choices
from ..pipeline.sidecars import POLICY_SUFFIX, get_sidecar_path
from ..redaction import redact_text
from ..storage.policy_file import PolicyEdit, apply_policy_edit, plan_policy_edit
from ..tables.arrays import Mask
from ..tables.receipts import Receipt


def collect_receipts(result: AuditResult, inputs: AuditInputs) -> list[dict[str, Any]]:
    """Return the documents for the duplicates, reversals, unresolved and settling entries in `result`'s exports."""
    if (match := result.receipts) is None:
        return []
    is_open = ~match.requests.is_applied & ~match.requests.is_closed
    is_selected = is_open & (match.reason >= ReceiptReason.UNNAMED_STATUS)
    for balance in match.balances:
        if balance.request >= 0 and (balance.stored.readings or len(balance.applications) > 1):
            is_selected[balance.request] = True
    is_cleared = is_open & (match.reason == ReceiptReason.ABSENT) & (result.decisions.outcome == Applied.NO)
    is_cleared &= (result.history.outcome != Applied.NO) | (result.baseline.outcome != Applied.NO)
    is_settled = is_open & (match.reason == ReceiptReason.FOUND)
    return _create_export_documents(result, match, is_selected, is_settled, is_cleared)


def collect_duplicate(
    result: AuditResult, keys: Iterable[str], resolution: Literal["reversed", "intended"]
) -> list[dict[str, Any]]:
    """Return the documents that end the duplicate of each of `keys`. Raise `LedgerError` if one has none open."""
    match = result.receipts
    duplicates = {item.key: item for item in match.duplicates.items} if match else {}
    is_selected, documents = np.zeros(len(result.history.last), bool), []
    for key in dict.fromkeys(keys):
        if (duplicate := duplicates.get(key)) is None:
            raise LedgerError("receipts_no_duplicate", key=key)
        if duplicate.request >= 0:
            is_selected[duplicate.request] = True
        document = DuplicateDocument(key=key, resolution=resolution, application_count=len(duplicate.receipts))
        documents.append(document.model_dump(mode="json"))
    is_settled = np.zeros_like(is_selected)
    exports = _create_export_documents(result, match, is_selected, is_settled, is_settled) if match else []
    return exports + documents


def save_receipt_policy(inputs: AuditInputs) -> PolicyEdit | None:
    """Write the receipts options, except the window and the count, to NAME.policy.toml. Return the edit, if any."""
    values: dict[str, Any] = {"receipts": list_receipt_choices(inputs.options)}
    if inputs.options.timezone:
        values["timezone"] = inputs.options.timezone
    path = next((source.table.path for source in inputs.tables if source.table.path), None)
    if path is None or not any(values.values()):
        return None
    edit = plan_policy_edit(get_sidecar_path(path, POLICY_SUFFIX), values)
    if edit.new_text == edit.old_text:
        return None
    apply_policy_edit(edit)
    return edit


def _create_export_documents(
    result: AuditResult, match: ReceiptMatch, is_selected: Mask, is_settled: Mask, is_cleared: Mask
) -> list[dict[str, Any]]:
    stored = {one.key: one.readings for one in match.receipts.stored}
    documents = []
    exports = zip(match.receipts.exports, match.read_receipts(is_selected), strict=True)
    for index, (export, readings) in enumerate(exports):
        entries, settled_keys = {}, []
        keys = result.get_keys(np.array(list(readings), int)).to_pylist()
        for key, (request, reading) in zip(keys, readings.items(), strict=True):
            reading = list(map(_redact_receipt, reading))
            if is_settled[request]:
                settled_keys.append(key)
            if is_settled[request] or reading not in stored.get(key, ()):
                entries[key] = reading
        times = np.unique(match.evidence_at[is_cleared & (match.export_index == index)].astype(np.int64))
        absence_times = np.setdiff1d(times, match.receipts.absence_times).tolist()
        if entries or absence_times:
            document = ExportDocument(
                name=export.name,
                sha256=export.sha256,
                read_at=result.now,
                entries=entries,
                settled_keys=settled_keys,
                absence_times=absence_times,
            )
            documents.append(document.model_dump(mode="json"))
    return documents


def _redact_receipt(receipt: Receipt) -> Receipt:
    texts = {name: redact_text(getattr(receipt, name)) for name in ("entry_key", "status", "id", "time_text")}
    return replace(receipt, **texts)  # type: ignore[arg-type]
