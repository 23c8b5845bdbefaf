"""The suites that time `record`, `run` and the journal."""

import re
import subprocess
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import mkdtemp

from harness import (
    NOW,
    PEERS,
    build_command,
    build_python_command,
    print_comparison_header,
    print_header,
    print_row,
    start_postgres,
)
from inputs import KEY, STATE
from make_ledger import generate_rows

KEY_COUNT = 1_000
OPENPYXL = "import sys, openpyxl; b = openpyxl.load_workbook(sys.argv[1]); b.active['G2'] = 'yes'; b.save(sys.argv[1])"


def time_recording(benchmark):
    key = next(row[KEY] for row in generate_rows(100_000) if row[STATE] == "결과대조")
    options = (key, "--applied", "no", "--in-place", "--now", NOW, "--timezone", "Asia/Seoul")
    copy_workbook = partial(benchmark.copy_input, 100_000, "clean.xlsx")
    print_comparison_header()
    benchmark.compare_commands(
        "record in a 100,000-row workbook",
        lambda: build_command("record", copy_workbook(), *options),
        {"openpyxl load and save": lambda: build_python_command("-c", OPENPYXL, copy_workbook())},
    )


def measure_rates(program, create_location):
    """Return the new and the finished keys per second that `program` reports."""
    output = subprocess.check_output([*program, create_location(), str(KEY_COUNT)], text=True)
    return list(map(int, re.findall(r"(?m)^(?:new|finished) keys: (\d+) per second", output)))


def time_journal(benchmark):
    def create_path():
        return str(Path(mkdtemp(dir=benchmark.output_directory), "jobs.db"))

    journal = build_python_command(Path(__file__).with_name("journal_loop.py"))
    dbos = [benchmark.dbos_python, PEERS / "with_dbos.py"]
    subprocess.run([*journal, large_path := create_path(), "1", "1000000"], check=True, stdout=subprocess.DEVNULL)
    with start_postgres() as server:
        cases = {
            "Journal, SQLite": (journal, create_path),
            "Journal, SQLite, 1,000,000 keys stored": (journal, lambda: large_path),
            "DBOS, SQLite": (dbos, lambda: f"sqlite:///{create_path()}"),
            "Journal, PostgreSQL": (journal, server.create_database),
            "DBOS, PostgreSQL": (dbos, server.create_database),
        }
        rates = benchmark.compute_medians(*(partial(measure_rates, *case) for case in cases.values()))
    print_header("Store", "New keys per second", "Finished keys per second")
    for label, values in zip(cases, rates, strict=True):
        print_row(label, *(f"{value:,.0f}" for value in values))


def time_run(benchmark):
    journal, numbers = Path(mkdtemp(dir=benchmark.output_directory), "jobs.db"), count()
    print_comparison_header()
    benchmark.compare_commands(
        "run on a new key",
        lambda: build_command("run", "--journal", journal, "--key", f"key-{next(numbers)}", "--", "true"),
        {"true": ["true"]},
    )
