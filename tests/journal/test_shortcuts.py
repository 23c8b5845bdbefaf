"""Wherever the gate skips the engine, the engine gives the same decision."""

import tempfile
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from journals import Clock

from ledger_audit import LedgerError, NotAppliedError, SendBlockedError
from ledger_audit.config.policy import PRESETS
from ledger_audit.journal import claim
from ledger_audit.journal.status import find_shortcut

KEYS = ["inv-7", "INV-7", "inv–7", "518", "00518", "518.0", "1.23457E+17", "a??", "NULL", "-", "2026-09-01", "주문 1"]
calls = st.fixed_dictionaries(
    {
        "key": st.sampled_from(KEYS) | st.text(min_size=1, max_size=4),
        "workflow": st.sampled_from([None, "charge", "refund"]),
        "payload": st.sampled_from([None, "a", "b"]),
        "deadline": st.sampled_from([None, None, "2026-08-31T23:59:59Z", "2026-09-01T00:00:01Z", "2027-01-01"]),
    }
)
replies = st.lists(st.sampled_from([NotAppliedError("429"), NotAppliedError("403"), TimeoutError()]), max_size=2)
policies = st.sampled_from(
    [*PRESETS, {"exact_keys": True}, {"max_attempts": 1}, {"workflow": {"refund": {"safe_to_repeat": True}}}]
)


@settings(max_examples=20)
@given(policies, st.lists(st.tuples(calls, replies, st.sampled_from(["yes", "no"])), min_size=1, max_size=3))
@example("short-loop", [({"key": key}, [], "no") for key in KEYS])
def test_shortcuts_agree_with_the_engine(policy, history):
    decide = claim.Claim._decide

    def decide_and_compare(self):
        if shortcut := find_shortcut(self.request, self._stored_rows, self.get_time()):
            assert self._evaluate() == shortcut
        return decide(self)

    with tempfile.TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as patch:
        patch.setattr(claim.Claim, "_decide", decide_and_compare)
        with Clock().open_journal(f"{directory}/a.journal.db", policy) as journal:
            for arguments, errors, outcome in history:

                def send_request(attempt, errors=errors):
                    if attempt.number <= len(errors):
                        raise errors[attempt.number - 1]

                for _ in range(2):
                    with suppress(SendBlockedError, LedgerError):
                        journal.run(send=send_request, verify=lambda key, outcome=outcome: outcome, **arguments)
