"""Resolve the facts about one request: what they establish that its current rows do not show."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..config.policy import Settings
from ..evidence.facts import CURRENT, FIRST_SEEN, Fact, FactKind
from ..model.enums import NULL, Applied, Reason
from .open_outcomes import OpenOutcomes


class Baseline(NamedTuple):
    """The defaults are those of a request without facts."""

    outcome: int = Applied.NO
    reason: int = NULL
    verify_after: float = math.nan  # a dated `no` must be later to settle `outcome`
    key_start: float = math.inf  # of an attempt that may have been applied; 0 if it is not known
    carried: float = 0.0  # attempts that the rows no longer show
    reset_from: float = math.nan  # the count before it fell
    has_all_attempts: bool = False  # the attempts that its rows have overwritten are all on record
    is_stopped: bool = False
    is_closed: bool = False
    is_vanished: bool = False
    has_unread_note: bool = False
    has_read_notes: bool = False  # every note was released


def resolve_facts(facts: Sequence[Fact], shown_count: float, settings: Settings, now: float) -> Baseline:
    """Return the baseline of a request whose rows show `shown_count` attempts. `facts` are in order."""
    outcomes, counts = OpenOutcomes(settings, now), _AttemptCounts()
    applied: list[Fact] = []
    stops: list[Fact] = []
    unread: list[Fact] = []
    seen: set[tuple[FactKind, str]] = set()
    approved_since, is_closed, is_vanished = CURRENT, False, False
    for fact in facts:
        is_repeated = (fact.kind, fact.text) in seen
        seen.add((fact.kind, fact.text))
        is_recorded = fact.user is not None
        is_closed &= not (is_recorded and fact.kind == FactKind.APPROVAL)
        match fact.kind:
            case FactKind.RESULT | FactKind.PENDING:
                outcomes.add_attempt(fact)
                counts.add_attempt(fact)
            case FactKind.START:
                outcomes.add_start(fact)
                counts.add_attempt(fact)
            case FactKind.CARRIED:
                counts.carried = max(counts.carried, fact.attempt.number)
            case FactKind.CORRECTION:  # a retraction of cells leaves what other cells showed
                applied = [each for each in applied if fact.text and each.user is None and each.since >= FIRST_SEEN]
            case FactKind.APPLIED:
                applied.append(fact)
            case FactKind.PARTIAL | FactKind.UNKNOWN:
                item = outcomes.add_outcome(fact, needs_date=not math.isnan(fact.at))
                item.reason = (
                    Reason.PARTIAL if fact.since >= FIRST_SEEN and fact.kind == FactKind.PARTIAL else item.reason
                )
            case FactKind.RESULT_ID:
                outcomes.add_outcome(fact, needs_date=True)
            case FactKind.NOTE if not is_repeated:
                unread.append(fact)
            case FactKind.STOP | FactKind.HOLD | FactKind.TAKEOVER:
                stops.append(fact)
            case FactKind.HANDBACK if fact.replaced:
                stops = [stop for stop in stops if stop.kind != FactKind.TAKEOVER or stop.until > fact.since]
            case FactKind.NOT_APPLIED if outcomes.add_verification(fact):
                unread = [note for note in unread if not (is_recorded or math.isnan(note.at) or fact.at > note.at)]
            case FactKind.NOTE_READ:
                unread.clear()
            case FactKind.APPROVAL if not is_repeated and not fact.is_summary:
                stops = [stop for stop in stops if (stop.since, stop.attempt.run) == (fact.since, fact.attempt.run)]
                approved_since = fact.since
                unread.clear()
                counts.restart(fact)
                if is_recorded:
                    outcomes.restart()
            case FactKind.CLOSE:
                is_closed = True
            case FactKind.VANISHED:
                is_vanished = True

    hidden = outcomes.list_hidden()
    outcome = max((item.outcome for item in hidden), default=Applied.NO)
    reason = min(
        (item.reason for item in hidden), key=lambda each: (each == Reason.UNSEEN_ATTEMPTS, each), default=NULL
    )
    if applied := [fact for fact in applied if fact.until != CURRENT]:
        outcome, reason = Applied.YES, Reason.APPLIED if any(fact.user for fact in applied) else Reason.DONE_EARLIER
    verify_after = max((item.verify_after for item in hidden), default=math.nan)
    carried, reset_from = (0, math.nan) if is_vanished else counts.count_hidden(shown_count)
    return Baseline(
        outcome,
        reason,
        math.nan if applied else max(verify_after, outcomes.verified_at),
        _find_key_start(facts) if hidden else math.inf,
        carried,
        reset_from,
        outcomes.has_all_attempts,
        any(stop.since > approved_since if stop.until == CURRENT else stop.kind != FactKind.HOLD for stop in stops),
        is_closed,
        is_vanished,
        bool(unread),
        not unread,
    )


def _find_key_start(facts: Sequence[Fact]) -> float:
    """Return the earliest time in `facts`, if they reach back to the first attempt, or else 0."""
    times = [fact.at for fact in facts if fact.kind == FactKind.KEY_START]
    results = [fact for fact in facts if fact.attempt.result_at > 0 and not fact.is_summary]
    is_known = times or any(fact.attempt.number == 1 for fact in results)
    return min(times + [fact.attempt.result_at for fact in results]) if is_known else 0


class _AttemptCounts:
    """The attempts since the last approval. Each restart of the count begins a series."""

    def __init__(self) -> None:
        self.series: list[Fact] = []  # the highest attempt of each
        self.carried = 0.0
        self._current: list[Fact] = []

    def add_attempt(self, fact: Fact) -> None:
        attempt, replaced = fact.attempt, fact.replaced
        if not attempt.number >= 1:
            return
        if fact.until == CURRENT:
            self._current.append(fact)
        last = self.series[-1].attempt if self.series else None
        is_edit = replaced is not None and (replaced.run, replaced.number) == (attempt.run, attempt.number)
        if last and (attempt.number > last.number or attempt.is_same(last) or (is_edit and attempt[:2] == last[:2])):
            self.series[-1] = fact
        elif not (is_edit or (last and attempt.result_at <= last.result_at)):
            self.series.append(fact)

    def restart(self, approval: Fact) -> None:
        self.carried = 0
        own_run = (approval.since, approval.attempt.run)
        self.series = [fact for fact in self.series if (fact.since, fact.attempt.run) == own_run]

    def count_hidden(self, shown_count: float) -> tuple[float, float]:
        """Return the number of attempts that no row shows, and the count that fell, or NaN."""

        def is_shown(top: Fact) -> bool:
            if top.until == CURRENT or (top.is_summary and shown_count >= top.attempt.number):
                return True
            return any(fact.attempt.is_same(top.attempt) for fact in self._current)

        hidden = [top.attempt.number for top in self.series if not is_shown(top)]
        has_fallen = hidden and hidden[-1] > shown_count
        return self.carried + sum(hidden), self.carried + sum(hidden) if has_fallen else math.nan
