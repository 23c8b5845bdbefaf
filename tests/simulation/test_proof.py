"""Safety, usefulness and a way out, against a simulated target that knows what it applied."""

from datetime import timedelta

import pytest
from simulation.automation import RowFormat
from simulation.operator import follow_actions
from simulation.world import SENDS, World


@pytest.mark.parametrize("seed", range(4))
def test_applied_or_in_flight_request_is_never_sendable(seed):
    world = World(seed)
    document = world.audit_ledger()
    sendable = world.list_sendable_requests(document)
    assert len(sendable) > 40
    unsafe = [request for request in sendable if request.is_applied or request.is_in_flight]
    assert not unsafe, world.describe_requests(unsafe, document)


@pytest.mark.parametrize("seed", range(4, 7))
def test_refused_or_verified_request_is_sendable(seed):
    world = World(seed)
    document = world.audit_ledger()
    proven = [
        request
        for request in world.requests.values()
        if request.rows
        and not request.is_in_flight
        and not (request.has_unverified_attempt or request.is_applied or request.is_stopped or request.is_irregular)
        # Overwriting discards the proof of earlier attempts.
        and (request.row_format != RowFormat.OVERWRITE or len(request.replies) <= 1)
    ]
    assert len(proven) > 30
    withheld = [request for request in proven if document["requests"][request.key]["verdict"] not in SENDS]
    assert not withheld, world.describe_requests(withheld, document)


@pytest.mark.parametrize("seed", range(7, 9))
def test_careful_automation_draws_no_error_and_only_applied_work_is_done(seed):
    world = World(seed, is_careless=False)
    document = world.audit_ledger()
    assert [finding for finding in document["findings"] if finding["severity"] == "error"] == []
    done_keys = {key for key, row in document["requests"].items() if row["verdict"] == "done"}
    assert done_keys == {key for key, request in world.requests.items() if request.is_known_applied}


@pytest.mark.parametrize("seed", range(9, 12))
def test_following_the_actions_ends_in_done_closed_or_due_and_never_in_a_duplicate(seed):
    world = World(seed, request_count=400)
    open_counts = []
    for _ in range(8):
        document, rows = world.audit_ledger(), list(world.rows)
        unsafe = [request for request in world.list_sendable_requests(document) if request.is_applied]
        assert not unsafe, world.describe_requests(unsafe, document)
        decisions = [
            row for row in document["requests"].values() if row["verdict"] not in ("done", "closed") and not row["due"]
        ]
        open_counts.append(len(decisions))
        if not decisions:
            break
        for decision in decisions:
            follow_actions(world, rows, decision)
        world.now += timedelta(days=1)
    assert open_counts[0] > 100
    stuck = [world.request_by_spelling[decision["request_key"]] for decision in decisions]
    assert not stuck, world.describe_requests(stuck, document)
