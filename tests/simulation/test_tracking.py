"""The four properties on a tracked ledger that is overwritten, reset, sorted, half edited, mistyped and corrected."""

from collections import defaultdict
from datetime import timedelta
from pathlib import Path

from app_client import open_app
from ledgers import audit
from simulation.tracked_world import TrackedWorld, get_sendable_keys
from tracked import SENDS

STEP_COUNT = 12


def assert_safe(world):
    unsafe_keys = [key for key in get_sendable_keys(world.decisions) if world.requests[key].is_applied]
    assert not unsafe_keys, world.describe_requests(unsafe_keys)


def get_proven_keys(world):
    return {key for key, request in world.requests.items() if request.must_be_sendable}


def assert_useful(world):
    withheld_keys = get_proven_keys(world) - get_sendable_keys(world.decisions)
    assert not withheld_keys, world.describe_requests(withheld_keys)


def assert_better_than_untracked(world):
    Path("untracked").mkdir()
    untracked_keys = get_sendable_keys(world.check_ledger(world.save_ledger("untracked/ledger.csv")))
    assert any(world.requests[key].is_applied for key in untracked_keys)
    # Among requests with no recording, the whole gain is due to the observations.
    typed_keys = {key for key in get_proven_keys(world) if not any(" record " in each for each in world.events[key])}
    assert len(typed_keys & get_sendable_keys(world.decisions)) > len(typed_keys & untracked_keys)


def assert_one_answer(world):
    sendable_keys, result = get_sendable_keys(world.decisions), audit("ledger.csv", now=str(world.now))
    for row in result.rows.query("verdict != 'superseded'").itertuples():
        assert (row.reason_code, row.due) == tuple(map(world.decisions[row.request_key].get, ("reason_code", "due")))
    with open_app("ledger.csv", now=str(world.now)) as app:
        assert {key for verdict in SENDS for key in app.list_keys(verdict=verdict)} == sendable_keys
    due_keys = [key for key, decision in world.decisions.items() if decision["due"]]
    assert world.run_command("record", "ledger.csv", *due_keys, "--started", "--dry-run").status == 0

    Path("copies").mkdir()
    result.write("copies/annotated.csv", "copies/workbook.xlsx", "copies/audit.json")
    plain_copy = [world.save_ledger("copies/plain.csv"), "--since", "copies/audit.json"]
    for arguments in (["copies/annotated.csv"], ["copies/workbook.xlsx"], plain_copy):
        laxer_keys = get_sendable_keys(world.check_ledger(*arguments)) - sendable_keys
        assert not laxer_keys, arguments[0] + world.describe_requests(laxer_keys)


def choose_recording(request, decision, approval):
    """Return the options of `record` for the first action of `decision` that it can do, answered truthfully."""
    true_cells = (request.row or {}) | request.pending_cells | {"error_class": "transient"}
    for action in decision["actions"]:
        match action["kind"], action["code"], action["column"], action["value"]:
            case "verify", *_:
                return "--applied", "yes" if request.is_applied else "no", "--note", "verified"
            case _, "record_crash", _, error:
                return "--error", error
            case _, "resume" | "approve", *_:
                return "--resume", "--approval", approval
            case "append_row", *_:
                return "--add", "--error", "crash"
            case "set_cell", _, "state", "closed":
                return ("--close",)
            case "set_cell", "fix_first" | "cancel", *_:
                return ("--fix-schedule",)
            case "set_cell", _, column, value:
                return "--set", f"{column}={true_cells.get(column, '') if value is None else value}"
    return None


def assert_way_out(world):
    """Recording the actions ends in done, closed or due, and never in a duplicate."""
    open_counts = []
    for index in range(8):
        assert_safe(world)
        decisions = {key: row for key, row in world.decisions.items() if row["verdict"] not in ("done", "closed")}
        open_keys = [key for key, decision in decisions.items() if not decision["due"]]
        open_counts.append(len(open_keys))
        if not open_keys:
            break
        keys_by_options = defaultdict(list)
        for key in open_keys:
            if options := choose_recording(world.requests[key], decisions[key], f"CHG-{index}"):
                keys_by_options[options].append(key)
        world.record_all(keys_by_options)
        world.now += timedelta(hours=1)
        world.decisions = world.check_ledger()
    assert open_counts[0] > 40
    assert not open_keys, world.describe_requests(open_keys)


def test_the_four_properties_hold_and_history_proves_more(cli):
    world = TrackedWorld(cli, seed=0, request_count=300)
    for _ in range(STEP_COUNT):
        world.take_step()
        assert_safe(world)
        assert_useful(world)
    assert_better_than_untracked(world)
    assert_one_answer(world)
    assert_way_out(world)
