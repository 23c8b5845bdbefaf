"""A simulated clock and scripted sends for the journal's tests."""

from datetime import UTC, datetime
from pathlib import Path

import pytest

import ledger_audit
from ledger_audit import Journal
from ledger_audit.journal.attempt import exit_attempt


def get_absolute(location):
    return location if "://" in str(location) or location == ":memory:" else str(Path(location).absolute())


def abandon_attempt(journal, key, **options):
    """Leave what a killed worker leaves: a start row and a free lock."""
    context = journal.attempt(key, **options)
    exit_attempt(context.__enter__(), None)
    context._claim.release()


class Clock:
    """Time that passes only in `sleep`."""

    def __init__(self):
        self.now, self.waits = datetime(2026, 9, 1, tzinfo=UTC).timestamp(), []

    def get_time(self):
        return self.now

    def sleep(self, seconds):
        self.waits.append(seconds)
        self.now += seconds

    def open_journal(self, location="a.journal.db", policy=None):
        return Journal(get_absolute(location), policy, clock=self.get_time, sleep=self.sleep)

    def audit_journal(self, location="a.journal.db", **options):
        return ledger_audit.audit(location, now=datetime.fromtimestamp(self.now, UTC), **options)


class Replies:
    """A `send` or `verify` that returns or raises each of `replies` in turn, and keeps its arguments in `calls`."""

    def __init__(self, *replies):
        self.replies, self.calls = replies, []

    def __call__(self, argument):
        self.calls.append(argument)
        if len(self.calls) > len(self.replies):
            pytest.fail("unexpected call")  # not an Exception, so the journal does not swallow it
        if isinstance(reply := self.replies[len(self.calls) - 1], BaseException):
            raise reply
        return reply
