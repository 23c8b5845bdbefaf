"""Durable sends per second with the journal: journal_loop.py LOCATION KEY_COUNT [STORED_KEY_COUNT].

peers/with_dbos.py is the same loop on DBOS. STORED_KEY_COUNT finished keys are added to a new journal first.
"""

import random
import sys
import time
from itertools import batched

from inputs import create_key
from sqlalchemy import insert, select

from ledger_audit import Journal
from ledger_audit.storage.database import open_database
from ledger_audit.storage.schema import ROWS


def send_request(attempt):
    return f"receipt-{attempt.request_key}"


def store_finished_keys(location, key_count):
    """Copy the two rows of a real request `key_count` times."""
    with open_database(location) as database, database.begin() as connection:
        templates = [row._asdict() for row in connection.execute(select(*list(ROWS.c)[1:]))]
        for keys in batched(map(create_key, range(-key_count, 0)), 10_000, strict=False):
            names = [dict.fromkeys(("run_id", "request_key", "normalized_key"), key) for key in keys]
            connection.execute(insert(ROWS), [template | name for name in names for template in templates])


def main(location, key_count, stored_key_count=0):
    with Journal(location) as journal:
        journal.run("first", send_request, timeout_s=30)
    if stored_key_count:
        store_finished_keys(location, int(stored_key_count))
    keys = [create_key(random.getrandbits(63)) for _ in range(int(key_count))]
    with Journal(location) as journal:
        for label in ("new keys", "finished keys"):
            start_time = time.perf_counter()
            for key in keys:
                journal.run(key, send_request, timeout_s=30)
            print(f"{label}: {len(keys) / (time.perf_counter() - start_time):.0f} per second")


if __name__ == "__main__":
    main(*sys.argv[1:])
