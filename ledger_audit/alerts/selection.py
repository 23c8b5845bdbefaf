"""The requests that need an alert."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..engine.result import AuditResult
from ..model.enums import NULL
from ..tables.arrays import Ints
from ..triage.metrics import find_waiting_requests

DEFAULT_CONDITIONS = ("reconcile",)
DEFAULT_MIN_AGE_S = 30 * 60


class Alert(NamedTuple):
    kind: str  # "unsafe", "duplicate" or a `--fail-on` condition
    key: str
    version: float  # the number of attempts or applications: one more makes a new alert
    amount: float  # of a duplicate in receipts, the excess; NaN if not known
    owner: str

    @property
    def digest(self) -> str:
        return hashlib.blake2b(ascii((self.kind, self.key, self.version)).encode(), digest_size=8).hexdigest()


def list_alerts(result: AuditResult, conditions: Sequence[str], min_age_s: float) -> list[Alert]:
    """Return the unsafe scheduled runs, the open duplicates and the matches of `conditions`, most urgent first."""
    alerts = _create_alerts(result, "unsafe", np.flatnonzero(result.decisions.is_unsafe))
    resent = np.flatnonzero(result.decisions.was_resent)
    if result.receipts:
        duplicates = result.receipts.duplicates
        # A request of -1, whose key the ledger no longer has, selects the appended null.
        owner_codes = np.append(result.history.last.owner, [NULL])[duplicates.request]
        for item, owner in zip(
            duplicates.items, result.ledger.get_labels("owner", owner_codes).to_pylist(), strict=True
        ):
            alerts.append(Alert("duplicate", item.key, item.application_count, item.excess_amount, owner))
        resent = np.setdiff1d(resent, result.receipts.found_duplicates.request)
    alerts += _create_alerts(result, "duplicate", resent)
    for condition, matches in find_waiting_requests(result).items():
        if condition in conditions:
            alerts += _create_alerts(result, condition, matches.select_older(min_age_s))
    return alerts


def _create_alerts(result: AuditResult, kind: str, requests: Ints) -> list[Alert]:
    """Return an alert for each of `requests`, by descending amount."""
    last = result.history.last
    requests = requests[np.argsort(-last.amount[requests], kind="stable")]
    keys, owners = result.get_keys(requests), result.ledger.get_labels("owner", last.owner[requests])
    columns = (keys, result.decisions.attempts_used[requests], last.amount[requests], owners)
    return [Alert(kind, *values) for values in zip(*(column.tolist() for column in columns), strict=True)]
