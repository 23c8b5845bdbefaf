"""Receipts, against a simulated target that exports its own log."""

import pytest
from ledgers import save_file, to_csv
from simulation import exports
from simulation.world import SENDS, World

REFUNDS = {"applied": ["refund paid"], "failed": ["refund failed"]}


def audit_with_export(world, export, **settings):
    """The count is the export's own, so that the other conditions must hold without it."""
    rows = (
        {"created_at": at, "order_id": key, "status": status, "amount": amount} for at, key, status, amount in export
    )
    return world.audit_ledger(
        receipts=[save_file(to_csv(*rows), "gateway.csv")],
        receipts_until=str(world.now),
        receipts_count=len(export),
        policy={"receipts": {"applied": ["paid"], "delay_s": 60} | settings},
    )


# A careless ledger often has a missing control, which hides whether the other conditions hold.
@pytest.mark.slow
@pytest.mark.parametrize(("seed", "is_careless", "lookback"), [(20, False, {}), (21, True, {"lookback_s": 86400})])
def test_no_export_makes_applied_work_sendable_or_unapplied_work_done(seed, is_careless, lookback):
    world = World(seed, is_careless=is_careless)
    forms = [(getattr(exports, name), {}) for name in dir(exports) if name.startswith("export_")]
    forms.remove((exports.export_charges_and_refunds, {}))
    forms += [(exports.export_charges_and_refunds, REFUNDS | extra) for extra in ({}, {"unrelated": ["paid"]})]
    for create_export, settings in forms:
        document = audit_with_export(world, create_export(world), **settings, **lookback)
        wrong = [request for request in world.list_sendable_requests(document) if request.is_applied]
        done = [world.request_by_spelling[key] for key, row in document["requests"].items() if row["verdict"] == "done"]
        wrong += [request for request in done if not request.is_applied]
        assert not wrong, f"{create_export.__name__}\n{world.describe_requests(wrong, document)}"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("create_export", "settings"),
    [(exports.export_whole, {}), (exports.export_charges_and_refunds, REFUNDS | {"unrelated": ["paid"]})],
)
def test_whole_export_settles_every_finished_attempt_and_finds_every_duplicate(create_export, settings):
    world = World(22)
    document = audit_with_export(world, create_export(world), lookback_s=86400, **settings)
    unknown = [
        request
        for request in world.requests.values()
        if request.rows and request.has_unverified_attempt and not (request.is_in_flight or request.is_irregular)
    ]
    assert len(unknown) > 80

    def is_settled(request):
        verdict = document["requests"][request.key]["verdict"]
        if request.is_applied:
            return verdict == "done"
        return verdict in SENDS or (request.is_stopped and verdict in ("manual_stop", "limit_stop"))

    wrong = [request for request in unknown if len(request.replies) <= request.max_attempts and not is_settled(request)]
    assert not wrong, world.describe_requests(wrong, document)
    counts = {key: world.target.count_applications(key) for key in document["requests"]}
    duplicates = {duplicate["request_key"]: duplicate["count"] for duplicate in document["receipts"]["duplicates"]}
    assert duplicates == {key: count for key, count in counts.items() if count > 1} != {}
