"""The suites that time `init`, `log` and the audits of a tracked ledger."""

import shutil
from pathlib import Path
from tempfile import mkdtemp

from audits import MILLION, print_relative_times
from harness import (
    NOW,
    build_check_command,
    build_command,
    build_python_command,
    print_header,
    print_row,
    time_process,
)
from inputs import KEY
from make_ledger import generate_rows

OBSERVATION_COUNT = 2_000
# Audit the ledger sys.argv[1] sys.argv[2] times, and verify one more of its requests before each audit.
OBSERVE = """
import sys, pathlib, ledger_audit
path = pathlib.Path(sys.argv[1])
for _ in range(int(sys.argv[2])):
    path.write_bytes(path.read_bytes().replace(",미반영,".encode(), ",반영,".encode(), 1))
    ledger_audit.audit(path, now=sys.argv[3])
"""


def copy_ledger(benchmark, source, tracked_ledger=None):
    """Return a copy of `source` in a new directory, with the journal and the policy of `tracked_ledger`."""
    ledger = Path(mkdtemp(dir=benchmark.output_directory), "ledger.csv")
    if tracked_ledger:
        shutil.copytree(tracked_ledger.parent, ledger.parent, dirs_exist_ok=True)
    return shutil.copyfile(source, ledger)


def build_init_command(ledger):
    return build_command("init", ledger, "--now", NOW)


def create_tracked_ledger(benchmark, source):
    time_process(build_init_command(ledger := copy_ledger(benchmark, source)))
    time_process(build_check_command(ledger))
    return ledger


def time_tracking(benchmark):
    clean, edited = (benchmark.create_input(MILLION, name) for name in ("clean.csv", "edited.csv"))
    tracked = create_tracked_ledger(benchmark, clean)
    small_tracked = create_tracked_ledger(benchmark, benchmark.create_input(8))
    time_process(build_check_command(changed := copy_ledger(benchmark, edited, tracked)))
    commands = {
        "check, untracked": build_check_command(clean),
        "check, unchanged": build_check_command(tracked),
        "check, first observation": lambda: build_check_command(copy_ledger(benchmark, clean, small_tracked)),
        "check, 1% of rows edited": lambda: build_check_command(copy_ledger(benchmark, edited, tracked)),
        "check, unchanged since that edit": build_check_command(changed),
        "init": lambda: build_init_command(copy_ledger(benchmark, clean)),
        "log": build_command("log", changed),
        "log KEY": build_command("log", changed, next(generate_rows(1))[KEY]),
    }
    print_relative_times(benchmark, commands)
    print_header("Journal", "Size", "Size ÷ the CSV's")
    for label, ledger in (("After the first observation", tracked), ("After 1% of rows are edited", changed)):
        size = ledger.with_suffix(".journal.db").stat().st_size
        print_row(label, f"{size / 1e6:,.1f} MB", f"{size / ledger.stat().st_size:.2f}")


def time_observations(benchmark):
    """Compare the same changes, stored as one observation and as one observation each."""
    source, count = benchmark.create_input(10_000), round(OBSERVATION_COUNT * benchmark.scale)
    many, one = (create_tracked_ledger(benchmark, source) for _ in range(2))
    time_process(build_python_command("-c", OBSERVE, many, str(count), NOW))
    time_process(build_check_command(shutil.copyfile(many, one)))
    commands = {"check after 1 observation": one, f"check after {count:,} observations": many}
    print_relative_times(benchmark, {label: build_check_command(ledger) for label, ledger in commands.items()})
