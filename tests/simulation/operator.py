"""An operator who follows the actions of a JSON audit, and answers each one truthfully."""

from simulation.automation import BASE_WAIT_S, Request
from simulation.world import World


def follow_actions(world: World, rows: list[dict], decision: dict) -> None:
    """Apply the actions of `decision`, a JSON row, to the ledger. `rows` are the ledger rows that were audited."""
    request = world.request_by_spelling[decision["request_key"]]
    codes = [action["code"] for action in decision["actions"]]
    for action in decision["actions"]:
        row = rows[(action["location"] or decision)["row"] - 2]
        match action["kind"], action["code"]:
            case "wait", "wait_to_verify":
                return
            case "verify", code:
                is_found = world.target.count_applications(request.key, world.now) > 0
                row["applied"] = "yes" if is_found else "no"
                if code != "verify":
                    row["checked_at"] = world.now
                if is_found:
                    row["attempts"] = max(row["attempts"], 1)
            case "append_row", "record_crash":
                world.rows.append(copy_identity(row) | {"result_at": world.now, "error": action["value"]})
            case "append_row", "resume":
                new_run = {"run_id": f"resume-{len(world.rows)}", "attempts": 0, "approval": f"CHG-{len(world.rows)}"}
                world.rows.append(copy_identity(row) | new_run)
            case "set_cell", "give_up" if {"resume", "approve"}.intersection(codes):
                pass  # Resuming is the choice that can lead to a duplicate.
            case "set_cell", "close_if_absent" if request.is_applied:
                pass
            case "set_cell", _:
                correct_cell(request, row, action["column"], action["value"])
            case "record", "retract":
                pass  # No value in this ledger is a typing error.
            case kind, _:
                assert kind in ("investigate", "wait", "send", "set_policy", "cancel_run"), action


def copy_identity(row: dict) -> dict:
    return {name: row[name] for name in ("run_id", "request_key", "attempts", "max_attempts", "base_wait_s")}


def correct_cell(request: Request, row: dict, column: str, value: str | None) -> None:
    """Write `value`, or the true value where the action leaves it to the operator."""
    if value is not None:
        row[column] = value
    elif column in ("attempts", "max_attempts"):
        row["max_attempts"] = max(row["attempts"], row["max_attempts"])  # the automation exceeded its limit
    else:
        answers = {
            "approval": f"CHG-{request.rng.randrange(10**6)}",
            "error_class": "transient",
            "base_wait_s": BASE_WAIT_S,
        }
        row[column] = (row.get("undamaged", row) | answers).get(column, "")
