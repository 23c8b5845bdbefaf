"""Policy keys, their merging and their stored form."""

import math

import pytest

from ledger_audit import LedgerError
from ledger_audit.config.policy import PRESETS, dump_policy, load_policy, parse_policy

WORKFLOW_POLICY = {
    "settle_s": 10,
    "backoff": {"base_s": 1, "factor": 3},
    "words": {"error": {"transient": ["ORA-1"]}},
    "workflow": {"refund": {"settle_s": 300, "backoff": {"base_s": 60}, "receipts": {"key": "order"}}},
}


def test_a_workflow_inherits_the_keys_that_it_does_not_set():
    policy = load_policy([WORKFLOW_POLICY, {"max_attempts": 5}])
    refund = policy.get_workflow("refund")
    assert (refund.settle_s, refund.backoff.base_s, refund.backoff.factor, refund.max_attempts) == (300, 60, 3, 5)
    assert (refund.receipts.key, policy.get_workflow("other").settle_s) == (["order"], 10)


@pytest.mark.parametrize("source", [*PRESETS, WORKFLOW_POLICY], ids=lambda source: str(source)[:20])
def test_a_stored_policy_is_restored(source):
    policy = load_policy([source])
    restored = parse_policy(dump_policy(policy))
    assert (restored.names, restored.words, restored.columns) == (policy.names, policy.words, policy.columns)
    assert (restored.adjust, restored.backoff, restored.workflow) == (policy.adjust, policy.backoff, policy.workflow)


def test_independent_workflows_inherit_nothing():
    joint = load_policy(["oci-capacity"]).with_workflows({"refund": load_policy([{"settle_s": 5}])})
    refund = parse_policy(dump_policy(joint)).get_workflow("refund")
    assert (refund.safe_to_repeat, refund.settle_s, refund.backoff.factor) == (False, 5, 2)
    assert math.isnan(refund.backoff.base_s)


def test_without_mapping_keeps_only_the_settings():
    policy = load_policy(["airflow", {"timezone": "UTC", "settle_s": 5}]).without_mapping()
    assert (policy.columns, policy.words, policy.adjust, policy.timezone, policy.settle_s) == ({}, {}, (), None, 5)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"workflow": {"refund": {"setle_s": 1}}}, "Did you mean workflow.refund.settle_s?"),
        ({"workflow": {"refund": {"timezone": "UTC"}}}, "Move it to the top"),
        ({"workflow": {"refund": {"backoff": {"floor_s": 9, "cap_s": 1}}}}, "no more than cap_s"),
        ({"workflow": {"safe_to_repeat": True}}, "workflow.safe_to_repeat is True, but it must be a table"),
        ({"receipts": {"timezone": "Asia/Soul"}}, "Did you mean Asia/Seoul?"),
        ({"settle_s": -1}, "seconds, 0 or more"),
        ({"settle_s": math.nan}, "seconds, 0 or more"),
    ],
)
def test_an_invalid_key_is_named(document, message):
    with pytest.raises(LedgerError) as raised:
        load_policy([document])
    assert message in str(raised.value)
