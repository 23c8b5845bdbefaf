"""The version of each request that the user saw, so that a recording never replaces a change unseen."""

import hashlib
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from ..engine.result import AuditResult
from ..errors import LedgerError
from ..i18n.translator import Translator
from ..model.columns import COLUMNS
from ..model.recordings import MARKS
from ..pipeline import AuditInputs
from ..pipeline.log import list_log_entries
from ..tables.arrays import Ints

# A change to one of these matters only to a recording that replaces it.
_CLERICAL_COLUMNS = ("owner", "next_wait_s", "next_run_at")
_MAX_LISTED_CELLS = 4


def get_request_versions(result: AuditResult, requests: Ints) -> list[str]:
    """Return a token for each request: a digest of its evidence, then one of its other cells."""
    request_index, baseline = result.history.request_index, result.baseline
    rows = np.flatnonzero(np.isin(request_index, requests))
    facts = (baseline.outcome, baseline.is_stopped, baseline.is_closed, baseline.is_vanished, baseline.has_unread_note)

    def compute_digests(columns: Iterable[str], extras: Iterable[object]) -> list[str]:
        names = list(filter(result.ledger.has_column, columns))
        texts = (result.ledger.get_text(name).take_rows(rows).to_pylist() for name in names)
        cells: dict[int, list[str]] = {request: [] for request in requests.tolist()}
        for request, *values in zip(request_index[rows].tolist(), *texts, strict=True):
            cells[request].append(repr([cell for cell in zip(names, values, strict=True) if cell[1]]))
        contents = (
            repr((sorted(cells[request]), extra)) for request, extra in zip(requests.tolist(), extras, strict=True)
        )
        return [hashlib.sha256(content.encode()).hexdigest()[:12] for content in contents]

    evidence_columns = (name for name in (*COLUMNS, MARKS) if name not in _CLERICAL_COLUMNS)
    evidence = compute_digests(evidence_columns, zip(*(values[requests].tolist() for values in facts), strict=True))
    clerical = compute_digests(_CLERICAL_COLUMNS, [None] * len(requests))
    return [first + second[:6] for first, second in zip(evidence, clerical, strict=True)]


def check_versions(
    inputs: AuditInputs, result: AuditResult, expected: Mapping[str, str], replaced_columns: Collection[str]
) -> None:
    """Raise `LedgerError`, saying who changed what, unless each key of `expected` still has its version."""
    length = None if set(replaced_columns) & set(_CLERICAL_COLUMNS) else 12
    requests = result.find_requests(keys := list(expected))
    versions = iter(get_request_versions(result, requests[requests >= 0]))
    for key, request in zip(keys, requests, strict=True):
        if (next(versions) if request >= 0 else "")[:length] != expected[key][:length]:
            raise LedgerError("record_stale", key=key, change=_describe_last_change(inputs, key))


def _describe_last_change(inputs: AuditInputs, key: str) -> str:
    translate, entries = Translator(inputs.lang), list_log_entries(inputs, [key], has_new_keys=False)
    if not entries:
        return translate("record.changed_file")
    last, null = entries[-1], translate("record.null")
    cells = [
        f"{COLUMNS[entry.column].get_header(inputs.lang)} {entry.old or null} → {entry.new or null}"
        for entry in entries
        if entry.position == last.position and entry.column in COLUMNS and entry.old != entry.new
    ]
    what = ", ".join(cells[:_MAX_LISTED_CELLS]) or translate(f"log.kind.{last.kind}")
    return translate("record.changed_by" if last.user else "record.changed_in_file", user=last.user, what=what)
