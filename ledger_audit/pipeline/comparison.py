"""Find the requests for which an earlier audit may know more than their rows show."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from ..evidence.audits import EarlierAudit
from ..model.enums import Applied, ExportState, Verdict
from ..tables.arrays import Array, Ints, Mask, is_filled
from ..tables.cells import ErrorProof
from ..tables.ledger import Ledger
from ..tables.strings import find_text_indices, to_numpy


class Comparison(NamedTuple):
    indices: Ints  # per ledger row, its request in the audit, or -1
    is_changed: Mask  # per ledger row; False only if the row alone shows all that the audit does
    absent: Any  # the audit's requests that the ledger lacks


def compare_audit(audit: EarlierAudit, ledger: Ledger) -> Comparison:
    """Compare in columns, so that facts are made only for the requests that have changed."""
    column, cells = ledger.get_text("request_key"), ledger.cells
    indices = column.expand_values(find_text_indices(column.values, audit.keys))
    row_counts = np.bincount(indices + 1, minlength=len(audit.requests) + 1)[1:]
    rows = np.flatnonzero((indices >= 0) & (cells.applied != Applied.YES))
    then, now = audit.requests.take(indices[rows]), cells.take(rows)

    def get_values(name: str) -> Array:
        return to_numpy(then[name])

    outcome = audit.get_codes("outcome", Applied)[indices[rows]]
    is_running, result_at = now.state == ExportState.RUNNING, get_values("result_at")
    is_same = (
        (row_counts[indices[rows]] == 1) & (get_values("attempts_used") == now.attempts) & (get_values("carried") == 0)
    )
    is_same &= ~is_filled(result_at) | (np.abs(result_at - now.result_at_latest) < 1)
    is_same &= ~(get_values("key_start") < np.fmin(now.result_at, now.first_sent_at)) & ~is_filled(
        get_values("verify_after")
    )
    is_same &= ~(get_values("is_manual") | get_values("has_unread_note")) & (get_values("is_running") == is_running)
    is_same &= to_numpy(pc.equal(then["verdict"], "closed")) <= (now.state == Verdict.CLOSED)
    is_unknown = (now.applied == Applied.UNKNOWN) | (now.applied != Applied.NO) & (now.error_proof <= ErrorProof.NONE)
    is_same &= (outcome == Applied.NO) | (outcome == Applied.UNKNOWN) & is_unknown & (now.attempts >= 1)
    is_same |= (outcome == Applied.PARTIAL) & (now.applied == Applied.PARTIAL)
    is_changed = np.zeros(len(ledger), bool)
    is_changed[rows[~is_same]] = True
    return Comparison(indices, is_changed, audit.requests.filter(row_counts == 0))
