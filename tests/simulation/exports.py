"""The target's own export, whole and in the ways that users get it wrong."""

import random
from datetime import timedelta

from simulation.target import Entry
from simulation.world import START, World

type Export = list[Entry]


def export_whole(world: World) -> Export:
    """Return every entry in time order, among other customers' orders from two days before the first shift."""
    times = (world.now - timedelta(minutes=20 * number) for number in range(216))
    other_orders = [Entry(at, f"web-{number}", "paid", 1000) for number, at in enumerate(times)]
    assert other_orders[-1].at < START - timedelta(days=1)
    entries = [entry for entries in world.target.entries.values() for entry in entries if entry.at <= world.now]
    return sorted(entries + other_orders)


def export_first_page(world: World) -> Export:
    entries = export_whole(world)
    return entries[: len(entries) * 2 // 3]


def export_newest_page(world: World) -> Export:
    entries = export_whole(world)[::-1]
    return entries[: len(entries) // 2]


def export_filtered(world: World) -> Export:
    return [entry for entry in export_whole(world) if entry.amount < 60_000]


def export_other_target(world: World) -> Export:
    return [entry._replace(key=f"shop-{number}") for number, entry in enumerate(export_whole(world))]


def shift_times(entries: Export, hours: int) -> Export:
    return [entry._replace(at=entry.at + timedelta(hours=hours)) for entry in entries]


def export_in_earlier_zone(world: World) -> Export:
    return shift_times(export_newest_page(world), -9)


def export_in_later_zone(world: World) -> Export:
    return shift_times(export_first_page(world), 3)


def export_without_leading_zeros(world: World) -> Export:
    return [entry._replace(key=entry.key.lstrip("0")) for entry in export_whole(world)]


def export_in_scientific_notation(world: World) -> Export:
    return [
        entry._replace(key=f"{int(entry.key):.2E}") if entry.key.isdigit() else entry for entry in export_whole(world)
    ]


def export_charges_and_refunds(world: World) -> Export:
    """The ledger's requests are refunds, and each order also has its charge, some within minutes of the refund."""
    rng = random.Random(0)
    refunds = [entry._replace(status=f"refund {entry.status}") for entry in export_whole(world)]
    charges = [
        Entry(max(request.clock, START) - timedelta(minutes=rng.choice((20, 2000))), key, "paid", request.amount)
        for key, request in world.requests.items()
    ]
    return sorted(refunds + charges)
