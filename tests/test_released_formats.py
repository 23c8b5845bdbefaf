"""Files that release 0.1.0 wrote open in every later version. Never regenerate these fixtures."""

import pytest
from ledgers import CASES, audit, get_verdicts

RELEASE = CASES / "release-0.1.0"
EXPECTED_VERDICTS = ["reconcile", "reconcile", "limit_stop", "retry", "done"]
ANNOTATED_FILES = ["annotated-en.xlsx", "annotated-ko.xlsx", "annotated-en.csv", "annotated-ko.csv"]


def test_the_policy_loads():
    result = audit(RELEASE / "ledger.csv", policy=RELEASE / "policy.toml")
    assert get_verdicts(result) == ["retry", "retry", "retry", "retry", "done"]


@pytest.mark.parametrize("name", ANNOTATED_FILES)
def test_an_annotated_ledger_keeps_its_baseline(name):
    assert get_verdicts(audit(RELEASE / name, policy=RELEASE / "policy.toml")) == EXPECTED_VERDICTS


@pytest.mark.parametrize("name", ["audit-en.json", "audit-ko.json", *ANNOTATED_FILES])
def test_an_output_serves_as_a_baseline(name):
    result = audit(RELEASE / "ledger.csv", policy=RELEASE / "policy.toml", since=RELEASE / name)
    assert get_verdicts(result) == EXPECTED_VERDICTS
