"""Build commands, time them as whole processes, and print Markdown tables."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import NamedTuple

from inputs import write_input

PEERS = Path(__file__).parent / "peers"
NOW = "2027-06-01 00:00:00"  # after the last row of every input


class Measurement(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


@dataclass
class Benchmark:
    """The options of `run.py`, which every suite receives."""

    input_directory: Path
    output_directory: Path  # deleted after the suite
    run_count: int
    scale: float  # multiplies the row count of every input
    datacompy_python: str
    dbos_python: str

    def create_input(self, row_count, name="clean.csv"):
        """Return the path of an input, and generate the file unless it exists."""
        row_count = max(round(row_count * self.scale), min(row_count, 100))
        path = self.input_directory / f"{row_count}-{name}"
        if not path.exists():
            with ProcessPoolExecutor(1) as pool:  # a timed process inherits this one's peak memory
                pool.submit(write_input, path, row_count, name).result()
        return path

    def copy_input(self, row_count, name):
        """Return a copy of an input in a new directory, so that it can be edited and has no journal."""
        return shutil.copy(self.create_input(row_count, name), mkdtemp(dir=self.output_directory))

    def build_report_command(self, path, output_name):
        return build_command("report", path, "--now", NOW, "--force", "-o", self.output_directory / output_name)

    def compute_medians(self, *functions):
        """Return the median of each value of each function. Calls alternate, so that load affects all functions."""
        rounds = [[function() for function in functions] for _ in range(self.run_count)]
        samples = zip(*rounds, strict=True)
        return [list(map(statistics.median, zip(*values, strict=True))) for values in samples]

    def measure_commands(self, *commands):
        """Return a `Measurement` for each command. A function in place of a command returns the next one to run."""
        functions = (lambda each=each: time_process(each() if callable(each) else each) for each in commands)
        return [Measurement(*medians) for medians in self.compute_medians(*functions)]

    def compare_commands(self, label, command, peers):
        """Print a row for each of `peers`, a mapping of names to commands, with its time over that of `command`."""
        own, *others = self.measure_commands(command, *peers.values())
        for name, other in zip(peers, others, strict=True):
            print_row(label, own, name, other, f"{other.seconds / own.seconds:.2f}")


def time_process(command):
    start_time = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        stderr = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start_time
    if os.waitstatus_to_exitcode(status) not in (0, 1) or b"Traceback" in stderr:
        sys.exit(f"{command} failed:\n{stderr.decode()}")
    return Measurement(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)


@contextmanager
def start_postgres():
    """Yield the test suite's `PostgresServer`, running in a temporary directory."""
    sys.path.append(str(Path(__file__).parent.parent))
    from postgres import PostgresServer, find_binary_directory

    with TemporaryDirectory() as directory:
        server = PostgresServer(find_binary_directory(), Path(directory))
        server.start()
        try:
            yield server
        finally:
            server.stop()


def build_python_command(*arguments):
    return [sys.executable, *arguments]


def build_command(*arguments):
    return build_python_command("-m", "ledger_audit", *arguments)


def build_check_command(source, *options):
    return build_command("check", source, "--now", NOW, *options)


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*headers):
    print()
    print_row(*headers)
    print("|---" * len(headers) + "|")


def print_comparison_header():
    print_header("Work", "ledger-audit", "Compared with", "Its time and memory", "Its time ÷ ours")
