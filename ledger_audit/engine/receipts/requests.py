"""What matching needs to know of each request, and the results that it can have."""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from ...model.enums import Applied, ExportState
from ...tables.arrays import Floats, Ints, Mask, is_filled
from ...tables.ledger import Ledger
from ..history import History

DEFAULT_LOOKBACK_S = 3600


class ReceiptReason(IntEnum):
    """What the receipts establish about a request. Among several exports, the largest value prevails."""

    NONE = 0
    # A condition for absence failed; ordered from the most general.
    NO_APPLIED_STATUS = auto()
    NOT_COMPLETE = auto()
    FUTURE_UNTIL = auto()
    NO_ZONE = auto()
    NO_MATCH = auto()
    CLOCK_MISMATCH = auto()
    NO_WINDOW = auto()
    NO_CONTROL = auto()
    MISSING_CONTROL = auto()
    IN_FLIGHT = auto()
    HAS_RESULT_ID = auto()
    NO_RESULT_TIME = auto()
    ENDS_EARLY = auto()
    NO_LOOKBACK = auto()
    STARTS_LATE = auto()
    ABSENT = auto()
    # A failed condition in one export that overrides absence from another.
    OTHER_LIST = auto()
    OTHER_EVENT = auto()
    BACKLOG = auto()
    NO_DELAY = auto()
    NO_COUNT = auto()
    COUNT_MISMATCH = auto()
    NEXT_PAGE = auto()
    DAMAGED_EXPORT = auto()
    MISSING = auto()
    # The request has an unresolved entry.
    UNNAMED_STATUS = auto()
    AMBIGUOUS_STATUS = auto()
    NOT_FINAL = auto()
    DAMAGED_ENTRY = auto()
    KEYLESS_ENTRY = auto()
    RESEMBLING_ENTRY = auto()
    SIMILAR_KEY = auto()
    EARLY_ENTRY = auto()
    OTHER_AMOUNT = auto()
    FOUND_EARLIER = auto()
    POSSIBLE_REVERSAL = auto()
    REVERSED = auto()
    FOUND = auto()


class Requests(NamedTuple):
    """What matching needs to know of each request. A time that is not known is NaN."""

    workflow: Ints  # from 0 up
    settle_s: Floats
    first_sent_at: Floats  # only where it dates the first attempt
    first_result_at: Floats
    last_result_at: Floats
    first_seen_at: Floats  # the earliest time on any of its rows
    shows_first_attempt: Mask
    has_untimed_attempt: Mask
    is_in_flight: Mask
    has_result_id: Mask
    has_zone: Mask
    is_sent: Mask
    is_applied: Mask
    is_closed: Mask

    def get_earliest_send(self, lookback_s: float | None) -> Floats:
        """Return the earliest time at which each request can have been sent."""
        lookback = np.where(self.shows_first_attempt, DEFAULT_LOOKBACK_S, np.nan) if lookback_s is None else lookback_s
        return np.where(is_filled(self.first_sent_at), self.first_sent_at, self.first_result_at - lookback)

    def flag_workflows(self, condition: Mask) -> Mask:
        """Per request, return whether any request of its workflow meets `condition`."""
        return (np.bincount(self.workflow[condition], minlength=self.workflow.max(initial=0) + 1) > 0)[self.workflow]


def describe_requests(ledger: Ledger, history: History, settle_s: Floats, has_earlier_attempts: Mask) -> Requests:
    """Derive `Requests` from the history. `has_earlier_attempts` marks attempts that only the baseline knows."""
    cells, records, groups = ledger.cells, history.records, history.requests
    first_sent_at, first_result_at = history.first_sent_at, history.first_result_at
    # A start row's first_sent_at dates its own attempt, which need not be the first.
    later_starts = np.flatnonzero((cells.state == ExportState.RUNNING) & (cells.attempts > 1))
    later_starts = later_starts[cells.first_sent_at[later_starts] <= first_sent_at[history.request_index[later_starts]]]
    has_untimed_attempt = history.has_untimed_attempt | ~(history.last_result_at < np.inf)
    is_first_send = ~(first_sent_at > first_result_at) & ~history.flag_requests(later_starts) & ~has_earlier_attempts
    sends = np.flatnonzero(is_filled(cells.first_sent_at_latest))
    open_sends = sends[~(cells.first_sent_at[sends] <= history.last_result_at[history.request_index[sends]])]
    workflow_rows = history.find_last_rows(is_filled(cells.workflow))
    return Requests(
        workflow=np.where(workflow_rows < 0, 0, cells.workflow[workflow_rows].astype(np.intp) + 1),
        settle_s=settle_s,
        first_sent_at=np.where(is_first_send, first_sent_at, np.nan),
        first_result_at=np.where(has_untimed_attempt, np.nan, first_result_at),
        last_result_at=history.last_result_at,
        first_seen_at=np.fmin(first_sent_at, first_result_at),
        shows_first_attempt=(records.attempts[groups.first] == 1) & ~has_earlier_attempts,
        has_untimed_attempt=has_untimed_attempt,
        is_in_flight=history.is_running | history.flag_requests(open_sends),
        has_result_id=history.flag_requests(np.flatnonzero(is_filled(cells.result_id))),
        has_zone=~history.flag_requests(np.flatnonzero((cells.has_zone == 0) & is_filled(cells.result_at))),
        is_sent=groups.max(records.attempts != 0) | (history.outcome != Applied.NO),
        is_applied=history.outcome == Applied.YES,
        is_closed=history.is_closed,
    )
