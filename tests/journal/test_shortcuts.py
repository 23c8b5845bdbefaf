"""Wherever the journal skips the parser or the engine, the audit's own path gives the same decision."""

from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from journals import Clock

from ledger_audit import LedgerError, NotAppliedError, SendBlockedError
from ledger_audit.config.policy import PRESETS
from ledger_audit.journal import evaluation
from ledger_audit.journal.claim import Claim

KEYS = ["inv-7", "INV-7", "inv–7", "518", "00518", "518.0", "1.23457E+17", "a??", "NULL", "-", "2026-09-01", "주문 1"]
KEYS += ["inv-7, inv-8", "Kim,7"]
ERRORS = [NotAppliedError("429", 7), NotAppliedError("403"), NotAppliedError("bad output"), TimeoutError()]
calls = st.fixed_dictionaries(
    {
        "key": st.sampled_from(KEYS) | st.text(min_size=1, max_size=4),
        "workflow": st.sampled_from([None, "charge", "refund"]),
        "payload": st.sampled_from([None, "a", "b"]),
        "deadline": st.sampled_from([None, None, "2026-08-31T23:59:59Z", "2026-09-01T00:00:01Z", "2027-01-01"]),
    }
)
replies = st.lists(st.sampled_from([*ERRORS, ValueError("invalid amount")]), max_size=3)
policies = st.sampled_from(
    [*PRESETS, {"exact_keys": True}, {"max_attempts": 1}, {"workflow": {"refund": {"safe_to_repeat": True}}}]
)


@pytest.mark.slow
@settings(max_examples=20)
@given(policies, st.lists(st.tuples(calls, replies, st.sampled_from(["yes", "no"])), min_size=1, max_size=3))
@example("short-loop", [({"key": key}, [], "no") for key in KEYS])
@example({"safe_to_repeat": True, "key_ttl_s": 5}, [({"key": "a", "payload": "a"}, [TimeoutError()] * 3, "no")])
def test_shortcuts_agree_with_the_audit(policy, history):
    find_shortcut, evaluate_requests = Claim._find_shortcut, evaluation.evaluate_requests

    def find_and_compare(claim):
        if shortcut := find_shortcut(claim):
            assert evaluation._evaluate_with_parser(claim._create_evaluation()) == shortcut
        return shortcut

    def evaluate_and_compare(steps):
        statuses = evaluate_requests(steps)
        assert statuses == list(map(evaluation._evaluate_with_parser, steps))
        return statuses

    with pytest.MonkeyPatch.context() as patch, Clock().open_journal(":memory:", policy) as journal:
        patch.setattr(Claim, "_find_shortcut", find_and_compare)
        patch.setattr(evaluation, "evaluate_requests", evaluate_and_compare)
        patch.setattr(evaluation._random, "uniform", lambda low, high: high)
        for arguments, errors, outcome in history:

            def send_request(attempt, errors=errors):
                if attempt.number <= len(errors):
                    raise errors[attempt.number - 1]

            for _ in range(2):
                with suppress(SendBlockedError, LedgerError):
                    journal.run(send=send_request, verify=lambda key, outcome=outcome: outcome, **arguments)
