"""Entries that may be a request although their keys differ, against a failure or a verification in the ledger."""

import pytest
from ledgers import make_time
from receipts import get_result, make_control, make_entry, make_export, make_lost_reply, reconcile

KEY = "OD-48213"


def reconcile_entry(entry, cells, **options):
    rows = [make_control(), make_lost_reply(KEY, **{"amount": 500} | cells)]
    return get_result(reconcile(rows, make_export(entry), **options), KEY)


@pytest.mark.parametrize("options", [{}, {"receipts_until": None, "receipts_count": None}])
@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        *((make_entry(key), "resembling_entry") for key in ("OD48213", "48213", "OD-0048213")),
        (make_entry("WEB-3", memo=f"주문{KEY}건"), "resembling_entry"),
        (make_entry("OD48213", status="pending"), "resembling_entry"),
        (make_entry("", amount=500), "keyless_entry"),
        (make_entry("OD48213", status="failed"), "retry"),
        (make_entry("OD-48214"), "retry"),
        (make_entry("", amount=7), "retry"),
        (make_entry(""), "retry"),
        (make_entry("", "03:00:00", amount=500), "retry"),
    ],
)
def test_entry_contradicts_a_definite_failure(entry, expected, options):
    assert reconcile_entry(entry, {"error": "429"}, **options) == expected


@pytest.mark.parametrize(
    ("entry", "expected"), [(make_entry("OD48213"), "resembling_entry"), (make_entry(""), "keyless_entry")]
)
def test_only_a_verification_after_the_export_resolves_the_entry(entry, expected):
    assert reconcile_entry(entry, {"applied": "no", "checked_at": make_time("08:00:00")}) == expected
    assert reconcile_entry(entry, {"applied": "no", "checked_at": make_time("08:40:00")}) == "retry"


def test_resembling_entry_blocks_a_first_run_but_changes_no_applied_request():
    entry = make_entry("OD48213")
    assert reconcile_entry(entry, {"attempts": 0, "error": "", "result_at": ""}) == "resembling_entry"
    assert reconcile_entry(entry, {"error": "OK", "applied": "yes"}, receipts_until=make_time("06:30")) == "done"
