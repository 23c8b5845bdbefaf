"""Requests whose rows cannot be trusted: a broken evidence rule, a key conflict, or damaged input."""

from collections.abc import Iterator

import numpy as np

from ..model.enums import NULL, Reason
from ..model.rules import RULES
from ..tables.arrays import Array, Ints
from ..tables.findings import FindingBatch, get_finding_rows
from ..tables.typed import TypedLedger
from .history import History

_KEY_CONFLICT = "key-conflict"
# A bad value in these columns is an error, but the verdict does not rest on it.
_NOT_EVIDENCE = ("result_at", "next_wait_s", "next_run_at", "state", "amount")


def is_invalidating(batch: FindingBatch) -> bool:
    """Return whether the findings in `batch` make the evidence of their requests unusable."""
    is_evidence = RULES[batch.rule].group == "evidence" and batch.column not in _NOT_EVIDENCE
    return is_evidence or batch.rule in (_KEY_CONFLICT, "damaged-input")


def find_damage(ledger: TypedLedger, history: History, batches: list[FindingBatch]) -> Ints:
    """Return per request the `Reason` for which its rows cannot be trusted, or -1."""
    causes = [(Reason[defect.reason.upper()], defect.rows) for defect in ledger.defects]
    for batch in filter(is_invalidating, batches):
        causes.append(
            (Reason.KEY_CONFLICT if batch.rule == _KEY_CONFLICT else Reason.BAD_EVIDENCE, get_finding_rows([batch]))
        )
    damage = np.full(len(history.last), NULL, np.int8)
    for reason, rows in sorted(causes, key=lambda cause: -cause[0]):
        damage[history.request_index[rows]] = reason
    return damage


def report_defects(ledger: TypedLedger, history: History, reasons: Ints) -> Iterator[FindingBatch]:
    """Yield one finding for each request that a defect keeps from being sent."""
    is_reported = np.zeros(len(reasons), bool)
    for defect in ledger.defects:
        requests = history.request_index[defect.rows]
        indices = np.flatnonzero((reasons[requests] == Reason[defect.reason.upper()]) & ~is_reported[requests])
        indices = indices[np.unique(requests[indices], return_index=True)[1]]
        is_reported[requests] |= reasons[requests] == Reason[defect.reason.upper()]
        related = None if defect.related is None else defect.related[indices]
        variant = defect.reason + ("" if related is None else "_related")
        values: dict[str, Array | str] = {"header": defect.header}
        if defect.absent_keys is not None:
            variant, values = f"{defect.reason}_earlier", {"absent_key": defect.absent_keys[indices]}
        yield FindingBatch("damaged-input", defect.rows[indices], defect.column, variant, related, values)
