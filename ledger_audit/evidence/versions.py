"""The facts in the successive versions of a request's rows. A statement that stays in its cell is stated once."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..model.enums import NULL, Applied, Error, ExportState, Verdict
from .facts import BEFORE_TRACKING, CURRENT, Attempt, Fact, FactKind

type _Statement = tuple[FactKind, str]  # with `Fact.text`
_ATTEMPT_KINDS = (FactKind.RESULT, FactKind.PENDING, FactKind.START)
_STANDING_KINDS = (FactKind.NOTE, FactKind.RESULT_ID, FactKind.STOP, FactKind.HOLD, FactKind.TAKEOVER)


class RowVersion(NamedTuple):
    """The typed cells of a row while it was unchanged."""

    since: int
    until: int
    ended_at: float
    attempt: Attempt
    sent_at: float = math.nan
    error: int = NULL
    proof: int = 0
    applied: int = NULL
    checked_at: float = math.nan
    state: int = NULL
    manual: int = NULL
    result_id: str = ""
    approval: str = ""  # normalized
    prohibition: str = ""  # a note that forbids a resend
    notes: Sequence[str] = ()  # those that the audit cannot read
    invalid_columns: int = 0  # a bit for each column
    valid_columns: int = 0
    user: str | None = None  # whose recording wrote it
    is_summary: bool = False  # an earlier audit's account of the whole request
    settled_at: float = 0.0  # by that audit


def list_version_facts(versions: Sequence[RowVersion]) -> list[Fact]:
    """Return the facts of one key. `versions` of one position are in file order."""
    added, removed = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
    for index, version in enumerate(versions):
        added[version.since].append(index)
        removed[version.until].append(index)
    reader = _VersionReader(versions)
    for position in sorted(added.keys() | removed.keys() - {CURRENT}):
        reader.removed += removed[position]
        if indices := added[position]:
            if all(math.isfinite(_get_time(versions[index])) for index in indices):
                indices.sort(key=lambda index: (_get_time(versions[index]), versions[index].attempt.number))
            reader.add_versions(indices)
    reader.drop_removed()
    return reader.facts


class _VersionReader:
    def __init__(self, versions: Sequence[RowVersion]) -> None:
        self.versions = versions
        self.facts: list[Fact] = []
        self.removed: list[int] = []  # since rows were last added, so that deleting and retyping a row is an edit
        self._fact_indices: dict[int, dict[_Statement, int]] = {}  # by version

    def add_versions(self, indices: list[int]) -> None:
        """Read the rows of one position. Each continues a removed row: that of its own attempt, else any."""
        versions, previous = self.versions, {}
        is_after_summary = any(versions[index].is_summary for index in self.removed)
        by_number = defaultdict[float, list[int]](list)
        for index in self.removed:
            by_number[versions[index].attempt.number].append(index)
        for index in indices:
            version = versions[index]
            candidates = by_number[version.attempt.number]
            if matches := [other for other in candidates if version.attempt.is_same(versions[other].attempt)]:
                previous[index] = max(matches, key=lambda other: _count_equal_cells(version, versions[other]))
                candidates.remove(previous[index])
        continued = set(previous.values())
        self.removed = [index for index in self.removed if index not in continued]
        for index in reversed(indices):
            if index not in previous and self.removed:
                previous[index] = self.removed.pop()
        for index in indices:
            self._add_version(index, previous.get(index), is_after_summary)
        self.drop_removed()

    def drop_removed(self) -> None:
        for index in self.removed:
            self._check_correction(self.versions[index], None)
        self.removed = []

    def _add_version(self, index: int, previous_index: int | None, is_after_summary: bool) -> None:
        version = self.versions[index]
        previous = None if previous_index is None else self.versions[previous_index]
        stated = {} if previous_index is None else self._fact_indices[previous_index]
        own = self._fact_indices[index] = {}
        if previous:
            self._check_correction(previous, version)
        for fact in _list_statements(version):
            statement = (fact.kind, fact.text)
            # A version without a count or a time matches any, so it must not link two attempts.
            is_other = (
                fact.kind in _ATTEMPT_KINDS
                and statement in stated
                and not fact.attempt.is_same(self.facts[stated[statement]].attempt)
            )
            if is_other and previous and previous.attempt.is_same(fact.attempt):
                fact = fact._replace(replaced=self.facts[stated[statement]].attempt)
            elif previous and statement in stated and _stays(fact, previous, version):
                own[statement] = fact_index = stated[statement]
                earlier = self.facts[fact_index]
                gains_time = math.isnan(earlier.attempt.result_at) and earlier.attempt.number == fact.attempt.number
                attempt = fact.attempt if gains_time else earlier.attempt
                self.facts[fact_index] = earlier._replace(attempt=attempt, until=fact.until, ended_at=fact.ended_at)
                continue
            if is_after_summary and fact.kind in _STANDING_KINDS:  # that audit may have seen it
                fact = fact._replace(since=BEFORE_TRACKING)
            own[statement] = len(self.facts)
            self.facts.append(fact._replace(replaced=fact.replaced or previous.attempt) if previous else fact)

    def _check_correction(self, version: RowVersion, successor: RowVersion | None) -> None:
        """An invalid cell may have held anything, unless it is corrected."""
        is_reset = successor and version.error > Error.NONE >= successor.error and successor.attempt.number == 0
        remaining = 0 if is_reset or not successor else successor.valid_columns | successor.invalid_columns
        if version.invalid_columns & ~remaining:
            self.facts.append(Fact(FactKind.UNKNOWN, version.until, version.attempt, ended_at=version.ended_at))


def _get_time(version: RowVersion) -> float:
    return version.sent_at if math.isnan(version.attempt.result_at) else version.attempt.result_at


def _count_equal_cells(first: RowVersion, second: RowVersion) -> int:
    return (first.error == second.error) + (first.applied == second.applied) + (first.state == second.state)


def _stays(fact: Fact, previous: RowVersion, version: RowVersion) -> bool:
    """Return whether `fact`, of `version`, only repeats what `previous` stated."""
    is_same_attempt = version.attempt.is_same(previous.attempt)
    if fact.kind == FactKind.NOT_APPLIED:
        return math.isnan(fact.at) or (fact.at == previous.checked_at and is_same_attempt)
    if fact.kind == FactKind.START:
        return is_same_attempt and not version.sent_at > previous.sent_at
    if fact.kind not in _ATTEMPT_KINDS:
        return is_same_attempt or fact.kind in _STANDING_KINDS
    if previous.is_summary:
        return is_same_attempt and (previous.proof > 0 or not fact.proof or fact.is_unknown)
    # Adding a `no` changes no attempt. Removing one, or a further `unknown`, reopens it.
    is_reopened = version.applied != Applied.NO and (
        version.applied != previous.applied or (fact.is_unknown and version.checked_at > previous.checked_at)
    )
    return is_same_attempt and version.proof == previous.proof and not is_reopened


def _list_statements(row: RowVersion) -> Iterator[Fact]:
    attempt, has_error, is_unknown = row.attempt, row.error > Error.NONE, row.applied == Applied.UNKNOWN
    is_running, is_timed = row.state == ExportState.RUNNING, not math.isnan(attempt.result_at)
    settled_at = max(row.settled_at, row.checked_at if is_running and is_unknown else 0)

    def create_fact(kind: FactKind, text: str = "", at: float = math.nan) -> Fact:
        cells = (row.until, row.ended_at, row.proof, has_error, row.applied)
        return Fact(kind, row.since, attempt, at, text, None, *cells, None, row.is_summary, settled_at)

    if has_error:
        yield create_fact(FactKind.RESULT, at=row.checked_at if is_unknown else math.nan)
    elif not is_running and (attempt.number > 0 or is_timed or (is_unknown and row.state != Verdict.FIRST_RUN)):
        yield create_fact(FactKind.PENDING, at=row.checked_at if is_unknown else math.nan)
    is_sent_again = row.sent_at > attempt.result_at_latest or (attempt.number == 0 and row.sent_at > 0)
    if is_running or is_sent_again:
        yield create_fact(FactKind.START, "running" * is_running, row.sent_at)
    if row.sent_at > 0:
        yield create_fact(FactKind.KEY_START, at=row.sent_at)

    if row.applied == Applied.YES or row.error == Error.SUCCESS:
        yield create_fact(FactKind.APPLIED)
    elif row.applied == Applied.PARTIAL:
        yield create_fact(FactKind.PARTIAL, at=row.checked_at)
    elif row.applied == Applied.NO:
        yield create_fact(FactKind.NOT_APPLIED, at=row.checked_at)._replace(user=row.user)
    texts = (
        (FactKind.RESULT_ID, row.result_id),
        (FactKind.RESULT_ID, "done" * (row.state == Verdict.DONE)),
        (FactKind.STOP, row.prohibition),
        (FactKind.STOP, "closed" * (row.state == Verdict.CLOSED)),
        (FactKind.HOLD, "manual_stop" * (row.state == Verdict.MANUAL_STOP)),
        (FactKind.TAKEOVER, "yes" * (row.manual == 1)),
        (FactKind.HANDBACK, "no" * (row.manual == 0)),
        (FactKind.APPROVAL, row.approval),
        *((FactKind.NOTE, note) for note in row.notes),
    )
    yield from (create_fact(kind, text) for kind, text in texts if text)
