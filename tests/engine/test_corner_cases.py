"""Requests on which a single condition of the engine decides the verdict. They are audited together, as one ledger."""

import pandas as pd
from ledgers import CASES, audit

CORNERS = CASES / "corners.csv"
POLICY = {
    "workflow": {
        "atomic": {"atomic_attempts": True},
        "safe": {"safe_to_repeat": True},
        "ttl": {"safe_to_repeat": True, "key_ttl_s": 3620},
        "inner": {"inner_attempts": 2},
        "dflt": {"max_attempts": 2, "backoff": {"base_s": 7, "floor_s": 4000}},
    },
    "words": {"state": {"waiting": ["parked"], "stopped": ["final"]}},
}


def audit_cases(cases):
    """`origin` puts a row in today's ledger, in a copy of it, or in one of two earlier audits."""
    oldest, previous, today, copy = (cases[cases.origin == name] for name in ("oldest", "previous", "today", "copy"))
    audit(oldest, policy=POLICY).write("oldest.json", force=True)
    audit(previous, policy=POLICY, since="oldest.json").write("previous.json", force=True)
    rows = audit([today, copy], policy=POLICY, since="previous.json").rows.query("verdict != 'superseded'")
    return {row.request_key: (row.reason_code, "yes" if row.due else "no") for row in rows.itertuples()}


def test_the_corner_cases():
    cases = pd.read_csv(CORNERS, dtype=str, keep_default_na=False)
    expected = cases[cases.expect_reason_code != ""].itertuples()
    assert audit_cases(cases) == {case.request_key: (case.expect_reason_code, case.expect_due) for case in expected}
