"""Print the journal's keys per second on SQLite beside its peers', with every commit synced."""

import argparse
import re
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import PEERS, print_header, print_row

KEY_COUNT = 3_000
# The title, the journal's case, the peer and the peer's case.
COMPARISONS = (
    ("New keys, one at a time", "new keys", "exactly-once", "new keys"),
    ("New keys through `map`, 64 at a time", "batched new keys", "exactly-once", "new keys"),
    ("One 429 and then success, one at a time", "retried keys", "DBOS", "retried keys"),
    ("The same through `map`", "batched retried keys", "DBOS", "retried keys"),
)


def measure_rates(peer_python, run_count, directory):
    """Return the median rate by program and case. The programs alternate, so that load affects all of them."""
    samples = defaultdict(list)
    for _ in range(run_count):
        with TemporaryDirectory(dir=directory) as name:
            path = Path(name).absolute()
            commands = {
                "journal": [sys.executable, Path(__file__).with_name("journal_loop.py"), path / "a.db", KEY_COUNT],
                "exactly-once": [peer_python, PEERS / "with_exactly_once.py", path / "b.db", KEY_COUNT],
                "DBOS": [peer_python, PEERS / "with_dbos_retry.py", f"sqlite:///{path / 'c.db'}", KEY_COUNT // 10],
            }
            for program, command in commands.items():
                output = subprocess.check_output(list(map(str, command)), text=True)
                for case, rate in re.findall(r"(?m)^(.*): (\d+) per second", output):
                    samples[program, case].append(int(rate))
    return {key: statistics.median(rates) for key, rates in samples.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer_python", help="an interpreter that has the packages dbos and exactly-once")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--directory", help="on the disk to measure; default: the temporary directory")
    options = parser.parse_args()
    rates = measure_rates(options.peer_python, options.runs, options.directory)
    print_header("Work", "Journal, keys per second", "Peer", "Ours ÷ its")
    for title, case, peer, peer_case in COMPARISONS:
        own_rate, peer_rate = rates["journal", case], rates[peer, peer_case]
        print_row(title, f"{own_rate:,.0f}", f"{peer} {peer_rate:,.0f}", f"{own_rate / peer_rate:.2f}")
