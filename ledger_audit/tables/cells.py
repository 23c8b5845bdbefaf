"""The typed columns of a ledger."""

from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Self

import numpy as np

from ..model.enums import NULL
from .arrays import Array, Floats, Ints, is_filled, is_increasing


class ErrorProof(IntEnum):
    """Whether an error proves that its attempt was not applied."""

    NONE = 0
    IF_ATOMIC = 1  # only under `atomic_attempts`
    DEFINITE = 2


@dataclass
class Cells:
    """One array per column. Numbers and times are floats; words are enum codes; equal texts have equal codes.

    A timestamp is an interval: `result_at` is its earliest reading and `result_at_latest` its latest, which is
    infinite if the cell is unparseable.
    """

    run_id: Ints
    request_key: Ints
    result_at: Floats
    result_at_latest: Floats
    attempts: Floats
    max_attempts: Floats
    error: Ints
    error_text: Ints
    error_proof: Ints
    applied: Ints
    base_wait_s: Floats
    next_wait_s: Floats
    state: Ints
    owner: Ints
    workflow: Ints
    deadline: Floats
    retry_after: Floats
    retry_after_at: Floats
    first_sent_at: Floats
    first_sent_at_latest: Floats
    checked_at: Floats
    next_run_at: Floats
    result_id: Ints
    payload_hash: Ints
    approval: Ints  # null unless the text has a positive form
    manual: Ints
    amount: Floats
    forbids_resend: Ints  # 1 if the note does, else null
    has_unread_note: Ints  # 1 for a note or a mark that the audit cannot read; 2 for our own line against a send
    has_zone: Ints  # 0 if an interval column has a time with neither an offset nor a declared zone, else 1

    @classmethod
    def from_columns(cls, row_count: int, **columns: Array) -> Self:
        """Return cells that are null in every column that is not given."""
        nulls = {f.name: np.broadcast_to(np.nan if f.type is Floats else np.int8(NULL), row_count) for f in fields(cls)}
        return cls(**nulls | columns)

    def __len__(self) -> int:
        return len(self.attempts)

    def take(self, indices: Ints) -> Self:
        """Return the rows at `indices`."""
        if len(indices) == len(self) and is_increasing(indices):
            return self
        return type(self)(**{name: values[indices] for name, values in vars(self).items()})

    def retry_after_s(self, now: float) -> Floats:
        """Return Retry-After in seconds. A date counts from `result_at`, or from `now` where that is null."""
        remaining_s = np.maximum(self.retry_after_at - np.where(is_filled(self.result_at), self.result_at, now), 0)
        return np.fmax(self.retry_after, remaining_s)
