"""The policy that applies to each request: its workflow's, or the ledger's."""

from operator import attrgetter

import numpy as np

from ..config.policy import Policy
from ..tables.arrays import Array, Floats, Ints, is_filled
from ..tables.typed import TypedLedger
from .backoff import Wait, compute_backoff


class RequestSettings:
    """`policy_index` has one element per request: an index into `policies`."""

    def __init__(self, policy: Policy, ledger: TypedLedger, request_index: Ints) -> None:
        self.policies = [policy, *policy.workflows.values()]
        self.policy_index = np.zeros(request_index.max(initial=-1) + 1, np.int32)
        if policy.workflows and ledger.has_column("workflow"):
            rows = np.flatnonzero(is_filled(ledger.cells.workflow))
            self.policy_index[request_index[rows]] = ledger.find_workflows(list(policy.workflows))[rows] + 1

    def get_values(self, key: str, requests: Ints | None = None) -> Array:
        """Return the value of a dotted policy `key` for `requests`, or for every request."""
        values = np.array(list(map(attrgetter(key), self.policies)))
        if len(values) == 1:
            return np.broadcast_to(values[0], len(self.policy_index if requests is None else requests))
        return values[self.policy_index if requests is None else self.policy_index[requests]]

    def compute_backoff(self, requests: Ints, attempts: Floats, base_s: Floats, retry_after_s: Floats) -> Wait:
        """Return the wait for each element under the backoff of its request."""
        wait = compute_backoff(attempts, base_s, self.policies[0].backoff, retry_after_s)
        for index, policy in enumerate(self.policies[1:], 1):
            applies = self.policy_index[requests] == index
            own_wait = compute_backoff(attempts[applies], base_s[applies], policy.backoff, retry_after_s[applies])
            for values, own_values in zip(wait, own_wait, strict=True):
                values[applies] = own_values
        return wait
