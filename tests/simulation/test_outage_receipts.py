"""Incomplete exports of an outage, beside a full ledger and a ledger of failures."""

import pytest
from ledgers import audit, get_column, save_file, to_csv
from simulation import outage
from simulation.outage import EXPORTED_AT, Outage

SEEDS = range(4)
VARIANTS = [getattr(outage, name) for name in dir(outage) if name.startswith("export_")]


def list_retried_keys(simulation, export, has_successes, **options):
    entries = ({"created_at": at, "order_id": k, "status": s, "amount": amount} for at, k, s, amount in export.entries)
    rows = audit(
        save_file(to_csv(*simulation.list_rows(has_successes))),
        receipts=save_file(to_csv(*entries), "gateway.csv"),
        **{"receipts_applied": "paid", "receipts_until": str(EXPORTED_AT), "receipts_count": export.screen_count}
        | options,
    ).rows
    verdicts = zip(get_column(rows, "request_key"), get_column(rows, "verdict"), strict=True)
    return {key for key, verdict in verdicts if verdict == "retry"}


@pytest.mark.parametrize("has_successes", [True, False])
@pytest.mark.parametrize("has_backlog", [False, True])
@pytest.mark.parametrize("create_export", VARIANTS)
def test_no_export_gives_a_false_send(create_export, has_backlog, has_successes):
    for seed in SEEDS:
        simulation = Outage(seed, has_backlog=has_backlog)
        export = create_export(simulation)
        options = [{}, {"receipts_count": None}, {"receipts_delay": export.delay_s}][seed % 3]
        assert not list_retried_keys(simulation, export, has_successes, **options) & simulation.applied_keys, seed


@pytest.mark.parametrize("has_successes", [True, False])
@pytest.mark.parametrize("seed", SEEDS)
def test_complete_export_with_its_count_clears_every_unapplied_request(seed, has_successes):
    simulation = Outage(seed)
    expected = {row["request_key"] for row in simulation.rows} - simulation.applied_keys
    assert list_retried_keys(simulation, outage.export_complete(simulation), has_successes) == expected != set()
