"""The journal's fault test: workers on the same keys, an unreliable target, kills, a pause and a database restart.

Workers take turns to use `run`, `map` and `run_async`, whose tasks are also cancelled. The tests run a short form.
The full form: python tests/faults.py sqlite|postgres [--defect claim|start-row]
"""

import argparse
import asyncio
import logging
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from itertools import batched, count
from pathlib import Path
from typing import NamedTuple

from ledger_audit import Journal, LedgerError, NotAppliedError, SendBlockedError
from ledger_audit.journal import claim
from ledger_audit.storage.sessions import Session

SETTLE_S = 0.1
POLICY = {"max_attempts": 1000, "settle_s": SETTLE_S, "backoff": {"base_s": 0.02, "factor": 1, "jitter": [0.5, 1.5]}}
CONCURRENCY = 4
COMMAND_KEY = "orphaned-command"
ORPHAN_SCRIPT = 'touch started; until [ -e released ]; do sleep 0.05; done; echo 0 >> "target/$LEDGER_AUDIT_KEY"'


class Scenario(NamedTuple):
    location: str
    directory: Path
    key_count: int
    worker_count: int
    kill_count: int
    timeout_s: float
    seed: int = 1
    defect: str | None = None

    @property
    def keys(self):
        return [COMMAND_KEY, *(f"key-{index}" for index in range(self.key_count))]


def has_verify(key):
    return not key.endswith("7")


class Target:
    """Applies every request that it accepts, however often. A file per key lists when each becomes visible."""

    def __init__(self, directory, generator):
        self.directory, self.generator = directory / "target", generator

    def apply_request(self, key, delay_s=0.0):
        with (self.directory / key).open("a") as file:
            file.write(f"{time.time() + delay_s}\n")

    def read_times(self, key):
        path = self.directory / key
        return list(map(float, path.read_text().split())) if path.exists() else []

    def send_request(self, attempt):
        key, draw = attempt.request_key, self.generator.random()
        with suppress(FileNotFoundError):
            (self.directory.parent / "pause").rename(self.directory.parent / f"paused-{os.getpid()}")
            os.kill(os.getpid(), signal.SIGSTOP)
            return self.apply_request(key)
        if key == "key-5" and not self.read_times(key):
            draw = 0.25  # every scenario has a worker that dies between the side effect and its result
        if draw < 0.08:
            raise NotAppliedError("503")
        if draw < 0.14:
            raise TimeoutError("the request was dropped")
        time.sleep(5 * SETTLE_S if draw > 0.92 else 0.005)
        self.apply_request(key, delay_s=self.generator.uniform(0, 0.9 * SETTLE_S) if draw < 0.22 else 0)
        if draw < 0.22:
            raise ConnectionError("429")  # the reply was lost, and the text looks like a definite failure
        if draw < 0.27:
            os.kill(os.getpid(), signal.SIGKILL)
        return f"receipt-{key}"

    def verify_request(self, key):
        if not has_verify(key):
            return "unknown"
        return "yes" if any(visible_at <= time.time() for visible_at in self.read_times(key)) else "no"


def inject_defect(defect):
    """Remove one safeguard in this process, to show that the test detects its absence."""
    if defect == "claim":
        claim.list_lock_names = lambda key, normalized_key: [f"{key}-{os.getpid()}"]
    append_rows = Session.append_rows

    def append_unguarded_rows(session, rows):
        kept_rows = [row for row in rows if defect == "claim" or row.get("state") != "running"]
        append_rows(session, [{**row, "sequence": random.getrandbits(31)} for row in kept_rows])

    Session.append_rows = append_unguarded_rows


def is_waiting(result):
    """Return whether an `Outcome` or a `SendBlockedError` is temporary."""
    return bool(result.next_run_at) or result.reason_code == "running" or result.verdict in ("first_run", "retry")


def send_in_turn(journal, target, keys, **options):
    """Return the keys that are done or blocked for good. So do the next two functions."""
    for key in keys:
        try:
            journal.run(key, target.send_request, **options)
        except SendBlockedError as error:
            if is_waiting(error):
                continue
        yield key


def send_as_batch(journal, target, keys, **options):
    outcomes = journal.map(
        lambda attempt, _: target.send_request(attempt), keys, key=str, concurrency=CONCURRENCY, **options
    )
    return [outcome.key for outcome in outcomes if not is_waiting(outcome)]


def send_as_tasks(journal, target, keys, **options):
    async def send_request(attempt):
        await asyncio.sleep(0.002)
        result = target.send_request(attempt)
        await asyncio.sleep(0.002)
        return result

    async def run_request(key, semaphore):
        async with semaphore:
            try:
                async with asyncio.timeout(target.generator.choice([None, None, target.generator.uniform(0, 0.02)])):
                    await journal.run_async(key, send_request, **options)
            except TimeoutError:
                return None
            except SendBlockedError as error:
                return None if is_waiting(error) else key
            return key

    async def run_requests():
        semaphore = asyncio.Semaphore(CONCURRENCY)
        return await asyncio.gather(*(run_request(key, semaphore) for key in keys))

    return filter(None, asyncio.run(run_requests()))


SENDERS = (send_in_turn, send_as_batch, send_as_tasks)


def run_worker(scenario, seed, sender_index, skipped_keys=()):
    """Exit with 0 once every key is done or, without a conclusive `verify`, needs a person."""
    logging.disable()
    if scenario.defect:
        inject_defect(scenario.defect)
    target, journal = Target(scenario.directory, random.Random(seed)), None
    send_keys = SENDERS[0 if scenario.defect else sender_index % len(SENDERS)]
    pending = dict.fromkeys(key for key in scenario.keys if key not in skipped_keys)
    while pending:
        for keys in batched(list(pending), 3 * CONCURRENCY, strict=False):
            options = {"timeout_s": scenario.timeout_s, "max_wait_s": target.generator.choice([0, 0, 2 * SETTLE_S])}
            try:
                journal = journal or Journal(scenario.location, POLICY)
                for key in send_keys(journal, target, keys, verify=target.verify_request, **options):
                    (scenario.directory / "finished" / key).touch()
                    del pending[key]
            except LedgerError as error:
                if error.code != "journal_unavailable" or "://" not in scenario.location:
                    raise
                time.sleep(0.1)
        time.sleep(0.05)


def wait_until(condition, timeout_s=60):
    timeout_at = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < timeout_at, f"{condition} is false after {timeout_s} s"
        time.sleep(0.01)


def start_orphaned_command(scenario):
    """Kill a `run` whose child goes on to apply COMMAND_KEY once the file `released` exists."""
    (scenario.directory / "command.toml").write_text(f"settle_s = {SETTLE_S}")
    options = ["--journal", scenario.location, "--key", COMMAND_KEY, "--timeout", "2", "--policy", "command.toml"]
    command = [sys.executable, "-m", "ledger_audit", "run", *options, "--", "sh", "-c", ORPHAN_SCRIPT]
    with subprocess.Popen(command, cwd=scenario.directory) as process:
        wait_until((scenario.directory / "started").exists)
        process.kill()


def run_scenario(scenario, restart_database=None, timeout_s=120):
    """Return how often the target applied each key, and the number of workers that were killed."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["ledger_audit.journal.evaluation", "ledger_audit.journal.journal", "psycopg"])
    generator, directory = random.Random(scenario.seed), scenario.directory
    (directory / "target").mkdir()
    (directory / "finished").mkdir()
    (directory / "pause").touch()

    worker_numbers = count()

    def start_worker(*, skip_finished=True):
        skipped_keys = {path.name for path in (directory / "finished").iterdir()} if skip_finished else ()
        process = context.Process(
            target=run_worker, args=(scenario, generator.random(), next(worker_numbers), skipped_keys)
        )
        process.start()
        return process

    workers, kill_count, random_kill_count, resume_at = [], 0, 0, None
    timeout_at = time.monotonic() + timeout_s
    try:
        start_orphaned_command(scenario)
        workers += [start_worker() for _ in range(scenario.worker_count)]
        wait_until(lambda: any(directory.glob("paused-*")))
        paused_id = int(next(directory.glob("paused-*")).name.partition("-")[2])
        # The paused worker and the orphan outlast their timeouts, so only their locks protect their keys.
        resume_at = time.monotonic() + max(scenario.timeout_s, 2) + 1
        while not all(worker.exitcode == 0 for worker in workers):
            assert time.monotonic() < timeout_at, f"the workers did not finish in {timeout_s} s"
            time.sleep(generator.uniform(0, 0.05))
            progress = len(list((directory / "target").iterdir())) / scenario.key_count
            if resume_at and time.monotonic() > resume_at:
                os.kill(paused_id, signal.SIGCONT)
                (directory / "released").touch()
                wait_until((directory / "target" / COMMAND_KEY).exists)
                resume_at = None
            elif restart_database and not resume_at and progress > 0.5:
                restart_database()
                restart_database = None
            victim = generator.choice(workers)
            if random_kill_count < min(progress * 1.2, 1) * scenario.kill_count and victim.pid != paused_id:
                victim.kill()
                random_kill_count += 1
            for index, worker in enumerate(workers):
                if worker.exitcode:
                    assert worker.exitcode == -signal.SIGKILL, f"a worker failed with exit code {worker.exitcode}"
                    workers[index], kill_count = start_worker(), kill_count + 1
        workers.append(start_worker(skip_finished=False))  # a last pass over every key must send nothing more
        workers[-1].join(timeout_s)
        assert workers[-1].exitcode == 0 or scenario.defect
    finally:
        (directory / "released").touch()
        for worker in workers:
            worker.kill()
            worker.join()
    assert not restart_database, "the workers finished before the database restart"
    target = Target(directory, generator)
    return {key: len(target.read_times(key)) for key in scenario.keys}, kill_count


def find_violations(apply_counts):
    """Return the keys that were applied twice, or never although they could be verified."""
    return {key: total for key, total in apply_counts.items() if total > 1 or (total == 0 and has_verify(key))}


def main():
    from postgres import PostgresServer, find_binary_directory

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", choices=["sqlite", "postgres"])
    parser.add_argument("--defect", choices=["claim", "start-row"])
    parser.add_argument("--keys", type=int, default=2000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryDirectory() as server_directory:
        server = (
            PostgresServer(find_binary_directory(), Path(server_directory)) if options.database == "postgres" else None
        )
        location = server.url if server else f"{name}/faults.journal.db"
        scenario = Scenario(location, Path(name), options.keys, 8, options.keys // 10, 5, defect=options.defect)
        if server:
            server.start()
        try:
            apply_counts, kill_count = run_scenario(scenario, server and (lambda: server.restart("immediate")), 3600)
            check = subprocess.run([sys.executable, "-m", "ledger_audit", "check", location], check=False)
        finally:
            if server:
                server.stop("immediate")
    violations = find_violations(apply_counts)
    print(f"{kill_count} kills; apply counts: {dict(Counter(apply_counts.values()))}; {len(violations)} violations")
    return int(bool(violations or check.returncode))


if __name__ == "__main__":
    sys.exit(main())
