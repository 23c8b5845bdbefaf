import sys

import pytest
from faults import Scenario, find_violations, run_scenario

import ledger_audit

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGSTOP")]


def test_no_key_is_applied_twice(location, tmp_path, request):
    server = request.getfixturevalue("postgres_server") if "://" in location else None
    restart_database = server and (lambda: server.restart("immediate"))
    scenario = Scenario(location, tmp_path, key_count=40, worker_count=4, kill_count=8, timeout_s=2)

    apply_counts, kill_count = run_scenario(scenario, restart_database)

    assert find_violations(apply_counts) == {}
    assert kill_count >= 6
    assert set(ledger_audit.audit(location).findings.rule) <= {"unconfirmed-outcome"}
    assert not list(tmp_path.glob("*.lock"))


@pytest.mark.parametrize("defect", ["claim", "start-row"])
def test_a_removed_safeguard_causes_duplicates(defect, tmp_path):
    def count_most_applications(index):
        (directory := tmp_path / str(index)).mkdir()
        options = {"key_count": 24, "worker_count": 2, "kill_count": 0, "timeout_s": 2, "defect": defect}
        return max(run_scenario(Scenario(str(directory / "a.journal.db"), directory, **options))[0].values())

    # A duplicate depends on how the workers are scheduled, so a single scenario can miss it.
    assert any(count_most_applications(index) > 1 for index in range(4))
