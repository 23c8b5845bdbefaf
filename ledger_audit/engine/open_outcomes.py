"""The attempts of one request that may have been applied, and the verifications that settle them."""

import math
from dataclasses import dataclass

from ..config.policy import Settings
from ..evidence.facts import CURRENT, Attempt, Fact, FactKind
from ..model.enums import Applied, Reason
from ..tables.cells import ErrorProof
from .history import CLOCK_SKEW_S

_EPSILON_S = 1e-3


@dataclass
class OpenOutcome:
    fact: Fact
    verify_after: float  # a dated `no` must be later
    reason: Reason = Reason.UNCONFIRMED_EARLIER
    needs_date: bool = False
    is_hidden: bool = False  # it counts although its row is current, since the rows alone do not show it
    follows_no: bool = False
    is_half_edit: bool = False  # of a row that has only its count or only its time from the next attempt

    @property
    def outcome(self) -> Applied:
        return Applied.PARTIAL if self.fact.kind == FactKind.PARTIAL else Applied.UNKNOWN


class OpenOutcomes:
    """Takes the facts of one request in order."""

    def __init__(self, settings: Settings, now: float) -> None:
        self.settings, self.now = settings, now
        self.items: list[OpenOutcome] = []
        self.verified_at = -math.inf  # of the latest dated `no`
        self.has_current_no = False
        self.has_all_attempts = True  # each current definite failure follows an attempt that is on record
        self._last_no: Fact | None = None
        self._attempts: dict[tuple[str, float], Fact] = {}
        self._verified: dict[float, Attempt] = {}  # by number
        self._last_result_at = -math.inf

    def add_attempt(self, fact: Fact) -> None:
        """Take a `RESULT` or a `PENDING`."""
        attempt, replaced = fact.attempt, fact.replaced
        known, previous = (self._attempts.get((attempt.run, attempt.number - offset)) for offset in (0, 1))
        if known and not (fact.has_error or fact.is_unknown) and attempt.is_same(known.attempt):
            self._reopen_if_unverified(known, fact)
            return
        is_overwrite = replaced is not None and replaced.run == attempt.run and replaced.number >= 1
        lacks_time = bool(previous and is_overwrite and not attempt.result_at > previous.attempt.result_at_latest)
        if previous and previous.is_summary and math.isnan(previous.attempt.result_at):
            lacks_time = False
        is_unchanged_count = is_overwrite and replaced and replaced.number == attempt.number
        lacks_count = bool(known and is_unchanged_count and attempt.is_later(known.attempt))
        if known and previous and lacks_count and not known.attempt.result_at > previous.attempt.result_at_latest:
            lacks_count = False  # the count rose first
        if not lacks_count and attempt.number >= 1:
            self._attempts[attempt.run, attempt.number] = fact
        if fact.has_error:
            starts = (item.fact for item in self.items if item.fact.kind == FactKind.START)
            fact = fact._replace(settled_at=max([fact.settled_at, *(start.settled_at for start in starts)]))
            self._end_attempts(fact, is_complete=not (lacks_time or lacks_count))
            self._last_result_at = max(self._last_result_at, attempt.result_at_latest)

        is_definite = self._is_definite(fact)
        follows_attempt = attempt.number <= 1 or (previous is not None and not lacks_time)
        if is_definite and fact.until == CURRENT and (not follows_attempt or (previous and previous.is_summary)):
            self.has_all_attempts = False
        is_proven = (follows_attempt and not lacks_count) or fact.is_summary or math.isnan(attempt.number)
        # A count that is lowered beside the same time and the same `no` is still that attempt.
        is_renumbered = replaced and replaced.number > attempt.number and replaced.result_at == attempt.result_at
        if is_renumbered and fact.applied == Applied.NO:
            return
        if not (is_definite and is_proven) or fact.is_unknown:
            item = self.add_outcome(fact, needs_date=(attempt.number == 0 and not fact.has_error) or fact.at > 0)
            item.is_half_edit = (
                (lacks_time or lacks_count) and (is_definite or not fact.has_error) and not fact.is_unknown
            )
            if lacks_count and is_definite:
                item.reason, item.is_hidden = Reason.UNSEEN_ATTEMPTS, True

    def restart(self) -> None:
        """An approved run numbers its attempts from 1 again."""
        self._attempts = {key: fact for key, fact in self._attempts.items() if fact.until == CURRENT}

    def add_start(self, fact: Fact) -> None:
        if fact.text or not fact.at <= self._last_result_at:  # a result accounts for a send that precedes it
            self.add_outcome(fact, needs_date=True)

    def add_outcome(self, fact: Fact, needs_date: bool) -> OpenOutcome:
        """Keep the outcome of `fact` open until it is verified."""
        sent_at = fact.at if fact.kind == FactKind.START else -math.inf
        ended_at = min(max(-math.inf, fact.attempt.result_at_latest, sent_at), math.inf, fact.ended_at)
        # A time that is vague or mistyped must not rule out every verification.
        settled_at = ended_at + self.settings.settle_s if ended_at <= self.now + CLOCK_SKEW_S else 0
        if fact.settled_at <= self.now + self.settings.settle_s + CLOCK_SKEW_S:
            settled_at = max(settled_at, fact.settled_at)
        is_usable = fact.kind == FactKind.UNKNOWN or (
            fact.kind != FactKind.START and fact.at <= self.now + CLOCK_SKEW_S
        )
        stated_at = fact.at if is_usable and fact.at > 0 else 0
        verify_after = max(settled_at - _EPSILON_S, stated_at, 0)
        # An earlier audit describes one row, and may have seen the request's others.
        follows_no = self._last_no is not None and (not self._last_no.is_summary or fact.replaced is not None)
        self.items.append(item := OpenOutcome(fact, verify_after, needs_date=needs_date, follows_no=follows_no))
        return item

    def add_verification(self, fact: Fact) -> bool:
        """Settle what `fact` covers, and return whether it is a new verification."""
        at, attempt = fact.at, fact.attempt
        self.has_current_no |= fact.until == CURRENT
        if at > self.now + CLOCK_SKEW_S:
            return False
        self._last_no = fact if not self._last_no or fact.user or not at <= self.verified_at else self._last_no
        is_new = fact.user is not None or not min(at, self.now) <= self.verified_at
        self.verified_at = max(self.verified_at, min(at, self.now))
        if fact.user is not None and attempt.number >= 1 and not self._is_known(attempt):
            for item in self.items:  # its row was overwritten before tracking began
                item.follows_no = True
            return False
        if is_new:
            self._verified[attempt.number] = attempt
        elif not ((verified := self._verified.get(attempt.number)) and attempt.is_same(verified)):
            return False
        self.items = [item for item in self.items if not self._settles(fact, item, is_new)]
        return is_new

    def list_hidden(self) -> list[OpenOutcome]:
        """Return the open outcomes that the current rows do not show."""
        for item in self.items:
            queried_at = max(item.fact.settled_at, item.fact.at if item.fact.is_unknown else 0)
            follows_no = item.follows_no or queried_at > self.verified_at > 0
            if item.fact.until == CURRENT and follows_no and self.has_current_no and not item.is_hidden:
                item.is_hidden = item.fact.kind != FactKind.START or not item.fact.text
                item.reason = Reason.RECEIPT if item.fact.kind == FactKind.RESULT_ID else Reason.STALE_LOOK
        return [item for item in self.items if item.is_hidden or item.fact.until != CURRENT]

    def _is_known(self, attempt: Attempt) -> bool:
        facts = (*self._attempts.values(), *(item.fact for item in self.items))
        return not facts or any(attempt.is_same(fact.attempt) for fact in facts)

    def _is_definite(self, fact: Fact) -> bool:
        required = ErrorProof.IF_ATOMIC if self.settings.atomic_attempts else ErrorProof.DEFINITE
        return fact.proof >= required and (self.settings.inner_attempts == 1 or fact.is_summary)

    def _reopen_if_unverified(self, known: Fact, fact: Fact) -> None:
        """A row without a result adds nothing to a known attempt, unless it is that attempt's only row."""
        if not known.has_error and fact.replaced:
            self.add_outcome(fact, needs_date=False)

    def _end_attempts(self, result: Fact, is_complete: bool) -> None:
        """Remove what `result` accounts for: its start, its row before the error was typed, and half edits."""
        attempt = result.attempt
        starts = [item.fact for item in self.items if item.fact.kind == FactKind.START and _ends(attempt, item.fact)]

        def is_ended(item: OpenOutcome) -> bool:
            fact, other = item.fact, item.fact.attempt
            if fact.kind == FactKind.START:  # a result ends one send, which several rows may show
                return bool(starts) and (fact is starts[-1] or (fact.at == starts[-1].at and fact in starts))
            if item.is_half_edit and is_complete and other.run == attempt.run:
                has_time = other.number + 1 == attempt.number and other.result_at == attempt.result_at
                return has_time or (other.number == attempt.number and item.reason != Reason.UNSEEN_ATTEMPTS)
            is_same = attempt.is_same(other._replace(number=max(other.number, 1)))
            return fact.kind == FactKind.PENDING and is_same and not (fact.is_unknown and other.number >= 1)

        self.items = [item for item in self.items if not is_ended(item)]

    def _settles(self, verification: Fact, item: OpenOutcome, is_new: bool) -> bool:
        fact, at, attempt = item.fact, verification.at, verification.attempt
        is_same = attempt.is_same(fact.attempt)
        if fact.kind == FactKind.START and fact.text and fact.until > verification.since:
            return False  # its worker may be alive
        if fact.kind == FactKind.PARTIAL and verification.user is None and not is_same:
            return False  # a query about a later attempt does not show that the applied part was undone
        if verification.user is not None:
            at += _EPSILON_S / 2  # its position shows that it follows an answer of the same second
        if not math.isnan(at):
            # `record` has checked its own row's time, and a row may have gained a more precise one.
            is_settled = verification.user is not None or at >= attempt.result_at_latest + self.settings.settle_s
            is_own = is_same and fact.kind != FactKind.START and not at < max(fact.settled_at, fact.at)
            return (is_new or is_same) and (
                at > item.verify_after or (is_own and is_settled and fact.attempt.number > 0)
            )
        # Beside a definite failure, an undated `no` may only repeat that error.
        is_definite = self._is_definite(verification)
        if item.needs_date or not attempt.number >= 1 or (is_definite and not (is_same and self._is_definite(fact))):
            return False
        return not (attempt.number < fact.attempt.number or attempt.is_earlier(fact.attempt))


def _ends(result: Attempt, start: Fact) -> bool:
    other = start.attempt
    if result.run != other.run or result.number < other.number or result.result_at_latest < start.at:
        return False
    if start.is_summary and result.result_at <= other.result_at:
        return False
    return not start.has_error or result.number > other.number or result.is_later(other)
