"""Time ledger-audit and its peers, and print Markdown tables. Needs Linux or macOS."""

import argparse
import os
import platform
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import audits
import review_app
import tracking
import writes
from harness import Benchmark

SUITES = {
    "peers": audits.time_peers,
    "receipts": audits.time_receipts,
    "formats": audits.time_formats,
    "limits": audits.time_limits,
    "tracking": tracking.time_tracking,
    "observations": tracking.time_observations,
    "workbooks": audits.time_workbooks,
    "scale": audits.time_scale,
    "startup": audits.time_startup,
    "record": writes.time_recording,
    "journal": writes.time_journal,
    "run": writes.time_run,
    "postgres": audits.time_postgres,
    "app": review_app.time_review_app,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", choices=SUITES, help="default: all")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiply the row counts; the labels do not change")
    parser.add_argument("--inputs", type=Path, help="a directory that keeps the generated inputs for the next run")
    parser.add_argument("--datacompy-python", default=sys.executable, help="an interpreter that has DataComPy")
    parser.add_argument("--dbos-python", default=sys.executable, help="an interpreter that has DBOS")
    options = parser.parse_args()
    print(f"{platform.machine()}, {os.process_cpu_count()} cores, Python {platform.python_version()}")
    for name in options.suites or SUITES:
        with TemporaryDirectory(dir=options.inputs) as temporary:
            directories = options.inputs or Path(temporary), Path(temporary)
            interpreters = options.datacompy_python, options.dbos_python
            SUITES[name](Benchmark(*directories, options.runs, options.scale, *interpreters))
