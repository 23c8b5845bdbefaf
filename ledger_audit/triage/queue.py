"""Sort requests by what a person must do about them, and by how soon."""

from enum import IntEnum, auto
from functools import cached_property

import numpy as np

from ..engine.result import AuditResult
from ..model.enums import SENDS, STOPS, Verdict
from ..tables.arrays import Floats, Ints, is_filled, is_in, select_first_match

_AFTER_ANY_TIME = 1e12


class Section(IntEnum):
    STOP = 0  # scheduled, but must not run
    TWICE = auto()  # already sent again
    VERIFY = auto()
    FIX = auto()
    DECIDE = auto()
    RUN = auto()
    FINISHED = auto()

    @property
    def slug(self) -> str:
        """The name in JSON, links and message keys. `VERIFY` was released as "look"."""
        return "look" if self is Section.VERIFY else self.name.lower()


OPEN = tuple(Section)[:-1]
URGENT = (Section.STOP, Section.TWICE, Section.VERIFY)


class Queue:
    """Arrays have one element per request."""

    def __init__(self, result: AuditResult) -> None:
        self.result = result
        verdict = result.decisions.verdict
        self.section = select_first_match(
            [
                (result.decisions.is_unsafe, Section.STOP),
                (result.decisions.was_resent, Section.TWICE),
                (verdict == Verdict.RECONCILE, Section.VERIFY),
                ((verdict == Verdict.INVALID) | (is_in(verdict, SENDS) & ~result.decisions.is_sendable), Section.FIX),
                (is_in(verdict, STOPS), Section.DECIDE),
                (is_in(verdict, SENDS), Section.RUN),
            ],
            Section.FINISHED,
        )
        self.counts = {section: int(np.count_nonzero(self.section == int(section))) for section in Section}

    @cached_property
    def open_count(self) -> int:
        return sum(self.counts[section] for section in OPEN)

    def list_section(self, section: Section, limit: int | None = None) -> Ints:
        """The section's requests, most urgent first."""
        requests = np.flatnonzero(self.section == int(section))
        urgency = self._get_urgency(section, requests)
        if limit is not None and limit < len(requests):
            soonest = urgency <= np.partition(urgency, limit)[limit]
            requests, urgency = requests[soonest], urgency[soonest]
        return requests[np.argsort(urgency, kind="stable")][:limit]

    def list_open(self, limit: int | None = None) -> Ints:
        return np.concatenate([self.list_section(section, limit) for section in OPEN])[:limit]

    def _get_urgency(self, section: Section, requests: Ints) -> Floats:
        last, now = self.result.history.last, self.result.now
        result_at = np.nan_to_num(last.result_at[requests], nan=now)
        if section == Section.RUN:
            return np.nan_to_num(self.result.decisions.next_run_at[requests], nan=now)
        if section == Section.STOP:
            after_wait = result_at + np.nan_to_num(last.next_wait_s[requests])
            return np.where(is_filled(last.next_run_at[requests]), last.next_run_at[requests], after_wait)
        if section == Section.FINISHED:
            return -result_at
        expiry = self.result.expires_at[requests]
        return np.where(is_filled(expiry), expiry, _AFTER_ANY_TIME + result_at)
