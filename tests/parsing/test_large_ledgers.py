"""Shortcuts that apply only to thousands of rows give the same result as the general path."""

import pytest
from ledgers import audit_rows, get_verdicts, make_row, make_unsent_row

KEY_FORMATS = {
    "sorted": lambda index: f"order-{index:08}",
    "unsorted": lambda index: f"order-{index * 7919 % 10_007}-{'x' * (index % 9)}",
    "short": lambda index: f"k{index * 7919 % 10_007}",
    "equal fingerprints": lambda index: f"{'a' * 8}{index * 7919 % 10_007:05}{'z' * 40}",
}


@pytest.mark.parametrize("name", KEY_FORMATS)
def test_one_repeated_key_after_many_distinct_keys_is_not_sent(name):
    keys = list(map(KEY_FORMATS[name], range(5_000)))
    rows = [make_unsent_row(run_id=f"R-{index:05}", request_key=key) for index, key in enumerate(keys)]
    assert audit_rows(*rows).counts["first_run"] == 5_000

    applied = make_row(run_id="R-99999", request_key=keys[-1], error="none", applied="yes")
    verdicts = get_verdicts(audit_rows(*rows, applied))
    assert verdicts.count("first_run") == 4_999
    assert "first_run" not in verdicts[-2:]
