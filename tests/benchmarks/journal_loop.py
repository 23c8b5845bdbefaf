"""Durable sends per second with the journal: journal_loop.py LOCATION KEY_COUNT [STORED_KEY_COUNT].

journal_speed.py runs it beside its peers. STORED_KEY_COUNT finished keys are added to a new journal first.
"""

import os
import sys
import time
from itertools import batched

from inputs import create_key
from sqlalchemy import insert, select

from ledger_audit import Journal, NotAppliedError
from ledger_audit.storage.database import open_database
from ledger_audit.storage.schema import ROWS

POLICY = {"backoff": {"base_s": 0.001}}  # the interval of peers/with_dbos_retry.py


def send_request(attempt):
    return f"receipt-{attempt.request_key}"


def send_after_429(attempt):
    if attempt.number == 1:
        raise NotAppliedError("429")
    return send_request(attempt)


def run_in_turn(journal, send, keys):
    for key in keys:
        journal.run(key, send, timeout_s=30)


def run_as_batch(journal, send, keys):
    outcomes = journal.map(lambda attempt, _: send(attempt), keys, key=str, concurrency=64, timeout_s=30)
    assert all(outcome.verdict == "done" for outcome in outcomes)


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
    keys = [
        [f"{prefix}-{index}" for index in range(int(key_count))] for prefix in (os.urandom(4).hex() for _ in range(4))
    ]
    with Journal(location, POLICY) as journal:
        run_in_turn(journal, send_after_429, [os.urandom(4).hex()])  # imports the engine, as a peer does at its start
        for label, run_keys, send, case_keys in (
            ("new keys", run_in_turn, send_request, keys[0]),
            ("finished keys", run_in_turn, send_request, keys[0]),
            ("batched new keys", run_as_batch, send_request, keys[1]),
            ("retried keys", run_in_turn, send_after_429, keys[2][: len(keys[2]) // 10]),
            ("batched retried keys", run_as_batch, send_after_429, keys[3]),
        ):
            start_time = time.perf_counter()
            run_keys(journal, send, case_keys)
            print(f"{label}: {len(case_keys) / (time.perf_counter() - start_time):.0f} per second")


if __name__ == "__main__":
    main(*sys.argv[1:])
