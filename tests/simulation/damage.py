"""What spreadsheets and copy-and-paste do to a ledger's rows."""

import random
from datetime import datetime

from simulation.automation import Request, RowFormat


def create_key(rng: random.Random, number: int) -> str:
    """Return a unique key in one of the forms that spreadsheets treat differently."""
    return rng.choice((f"inv-{number}", f"inv-{number}", f"{number + 1000:07d}", f"{number + 200_000}"))


def respell_key(rng: random.Random, key: str) -> str:
    if key.isdigit():
        return rng.choice((f"{int(key)}.0", f"{int(key):,}", f"'{key}", f"{int(key):09d}"))
    return rng.choice((key.upper(), key.replace("-", "–"), key.replace("-", "-\u200b"), key.replace("-", " - ")))


def drop_seconds(row: dict) -> dict:
    return {name: f"{value:%Y-%m-%d %H:%M}" if isinstance(value, datetime) else value for name, value in row.items()}


def damage_rows(rng: random.Random, request: Request) -> tuple[list[dict], str | None]:
    """Return damaged copies of the request's rows, and the other spelling of its key if one was introduced."""
    rows = [row | {"undamaged": row} for row in request.rows]
    other_key = None
    match rng.randrange(6):
        case 0:
            rows = list(map(drop_seconds, rows))
        case 1:
            other_key = respell_key(rng, request.key)
            queued = {name: rows[0][name] for name in ("max_attempts", "base_wait_s", "amount")}
            rows.append(queued | {"run_id": f"again-{request.key}", "request_key": other_key, "attempts": 0})
        case 2:
            rows += rng.choices(rows, k=2)
        case 3:
            rng.shuffle(rows)
        case 4 if timed_rows := [row for row in rows if "result_at" in row]:
            rng.choice(timed_rows)["result_at"] = rng.choice(("59:05.3", "########"))
        case 5 if request.row_format != RowFormat.OVERWRITE:
            for row in rows:
                if "result_at" in row:
                    row["result_at"] = row["result_at"].date()
    return rows, other_key
