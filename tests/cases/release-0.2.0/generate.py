"""The script that wrote this directory, under release 0.2.0: generate.py OUTPUT_DIRECTORY POSTGRES_URL.

It records how the fixtures were made. Never run it with a later release.
"""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import chdir, suppress
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import Request, urlopen

import openpyxl

import ledger_audit
from ledger_audit.cli import main
from ledger_audit.config.options import AuditOptions
from ledger_audit.server.application import start_app

NOW, ZONE = "2026-09-01 09:00:30", "Asia/Seoul"
START = datetime.fromisoformat("2026-09-01 08:40:00+09:00")
DECISION_COLUMNS = ["verdict", "reason_code", "wait_s", "attempts_used", "due"]
RECEIPT_OPTIONS = "--receipts gateway.csv --receipts-applied paid --receipts-until 2026-09-01T08:30:00"
# Each form of `record`, in order. The users alternate, except that an undo is by the user of the previous recording.
LEDGER_RECORDINGS = [
    "K-16 --applied no",
    f"K-12 K-13 {RECEIPT_OPTIONS}",
    "K-01 --applied yes --result-id PAY-1",
    "K-02 --applied no --checked-at 2026-09-01T08:20:00 --note 조회함",
    "K-03 --applied partial",
    "K-04 --applied unknown",
    "K-05 K-06 --started",
    "K-06 --error 429",
    "K-07 --resume --approval CHG-7 --deadline 2026-09-02T18:00:00",
    "K-08 --close",
    "K-09 --owner Billing",
    "K-10 --note escalated",
    "K-11 --fix-schedule",
    "K-14 --applied yes",
    "--undo",
    "K-15 --error timeout",
    "K-17 --applied yes",
    "K-17 --applied no --note mistaken",
    "K-18 --applied no",
]
SCRIPT_RECORDINGS = [
    "verified-yes --applied yes --result-id PAY-2",
    "verified-no --applied no",
    "resumed --resume --approval CHG-7",
    "closed --close",
    "undone --applied yes",
    "--undo",
    "unknown --owner Billing",
]


def make_row(number, **cells):
    return {
        "run_id": f"R-{number:02}",
        "request_key": f"K-{number:02}",
        "result_at": f"2026-09-01 08:00:{number:02}",
        "attempts": 1,
        "max_attempts": 3,
        "error": "timeout",
        "applied": "",
        "base_wait_s": 10,
        "next_wait_s": "",
        "state": "",
        "amount": 1000 * number,
        "approval": "",
    } | cells


def save_rows(name, rows):
    if name.endswith(".csv"):
        with Path(name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([rows[0], *(row.values() for row in rows)])
    else:
        workbook = openpyxl.Workbook()
        for values in [rows[0], *(row.values() for row in rows)]:
            workbook.active.append([value if value != "" else None for value in values])
        workbook.save(name)
    os.utime(name, ((START - timedelta(minutes=30)).timestamp(),) * 2)


def get_decisions(source, **options):
    rows = ledger_audit.audit(source, now=NOW, timezone=ZONE, **options).rows.query("verdict != 'superseded'")
    return json.loads(rows.set_index("request_key")[DECISION_COLUMNS].to_json(orient="index"))


def record_all(source, commands):
    """Run `commands` a minute apart, the last at 09:00, and return the user and time of each."""
    recordings, user = [], "operator-b"
    for index, command in enumerate(commands):
        if command != "--undo":
            user = "operator-a" if user == "operator-b" else "operator-b"
        os.environ["LOGNAME"] = user
        at = START + timedelta(minutes=21 + index - len(commands))
        arguments = ["record", source, *command.split(), "--now", at.isoformat(), "--timezone", ZONE, "--lang", "en"]
        assert main(arguments) == 0, command
        recordings.append({"command": command, "user": user, "at": at.isoformat()})
    return recordings


def write_ledger_journal(name):
    cells = {
        4: {"error": "503", "applied": "no"},
        5: {"error": "429"},
        6: {"error": "429"},
        7: {"error": "403"},
        8: {"error": "403"},
        11: {"error": "429", "next_wait_s": 99, "state": "limit_stop"},
        15: {"error": "429"},
        16: {"result_at": "2026-09-01"},
        19: {"error": "429"},
    }
    rows = [make_row(number, **cells.get(number, {})) for number in range(1, 20)]
    save_rows(name, rows)
    commands = LEDGER_RECORDINGS
    if name.endswith(".csv"):
        with Path(name).open("a") as file:
            file.write("R-20,K-")
        os.utime(name, ((START - timedelta(minutes=30)).timestamp(),) * 2)
        commands = ["--skip-line 21", *commands]
    entries = [("06:00:00", "WEB-1", 500), ("08:00:11", "K-12", 12000), ("08:29:00", "WEB-2", 500)]
    lines = [f"2026-09-01 {clock},{key},paid,{amount}\n" for clock, key, amount in entries]
    Path("gateway.csv").write_text("".join(["created_at,order_id,status,amount\n", *lines]))
    expected = {"recordings": record_all(name, commands), "decisions": get_decisions(name)}
    Path("gateway.csv").unlink()

    # The next export replaces the file: it has none of the recorded cells, and some requests have a further attempt.
    for number in (1, 2, 3, 8, 13):
        rows[number - 1] |= {"attempts": 2, "result_at": "2026-09-01 09:00:10", "error": "429"}
    next_name = f"next-export{Path(name).suffix}"
    save_rows(next_name, rows)
    with TemporaryDirectory() as directory:
        shutil.copy("ledger.journal.db", directory)
        expected["next_decisions"] = get_decisions(shutil.copy2(next_name, Path(directory, name)))
    return expected


def run_script(location):
    """Send each request, and exit during the last attempt."""
    clock = [START.timestamp()]

    def sleep(seconds):
        clock[0] += seconds

    def run(key, *replies, policy=None, **options):
        def send(attempt):
            sleep(1)
            if (reply := replies[attempt.number - 1]) == "exit":
                os._exit(0)
            if isinstance(reply, Exception):
                raise reply
            return reply

        with suppress(ledger_audit.SendBlockedError):
            journal = ledger_audit.Journal(location, policy, clock=lambda: clock[0], sleep=sleep)
            journal.run(key, send, timeout_s=30, **options)

    throttled, denied = ledger_audit.NotAppliedError("429", retry_after=30), ledger_audit.NotAppliedError("403")
    run("done", throttled, "PAY-1", workflow="charge", payload={"amount": 1200, "고객": "A"})
    run("throttled", throttled, max_wait_s=0)
    run("denied", denied)
    run("resumed", denied)
    run("repeatable", TimeoutError(), policy={"safe_to_repeat": True}, workflow="sync", max_wait_s=0)
    for key in ("unknown", "verified-yes", "verified-no", "closed", "undone"):
        run(key, TimeoutError("timed out"))
    run("in-flight", "exit")


def write_script_journal(location):
    subprocess.run([sys.executable, __file__, location], check=True)
    return {"recordings": record_all(location, SCRIPT_RECORDINGS), "decisions": get_decisions(location)}


def write_reports():
    """Write each output of a ledger whose baseline has evidence that its own rows have lost."""
    no = {"applied": "no"}
    earlier = [
        make_row(1, error="200", applied="yes"),
        make_row(2),
        make_row(3, error="429", attempts=3, **no),
        make_row(4, **no),
        make_row(5, error="403", state="closed"),
        make_row(6, applied="partial"),
        make_row(7),
        make_row(8, error="429"),
    ]
    later = {"result_at": "2026-09-01 08:10:00"}
    rows = [
        make_row(1, **later, **no),
        make_row(2, error="429", **later),
        make_row(3, error="429", **later),
        make_row(4, attempts=2, **later, **no),
        make_row(5, error="429", **later),
        make_row(6, error="429", **later),
        make_row(8, error="429"),
        make_row(9, error="200", applied="yes"),
    ]
    save_rows("earlier.csv", earlier)
    save_rows("ledger.csv", rows)
    expected = {"decisions": get_decisions("ledger.csv", since="earlier.csv"), "copies": {}}
    for lang in ("en", "ko"):
        result = ledger_audit.audit("ledger.csv", now=NOW, timezone=ZONE, since="earlier.csv", lang=lang)
        result.write(f"audit-{lang}.json", *(copies := [f"annotated-{lang}.xlsx", f"annotated-{lang}.csv"]))
        expected["copies"] |= {name: get_decisions(name) for name in copies}
    names = ["audit-en.json", "audit-ko.json", *expected["copies"]]
    expected["baselines"] = {name: get_decisions("ledger.csv", since=name) for name in names}
    Path("earlier.csv").unlink()

    Path("../shift").mkdir()
    with chdir("../shift"):
        save_rows("ledger.csv", earlier)
        with start_app(AuditOptions(["ledger.csv"], now="2026-09-01 08:05:00", timezone=ZONE, lang="en")) as app:
            origin = re.match(r"http://[^/]+", app.url)[0]
            urlopen(Request(f"{app.url}handover", b"", {"Origin": origin})).close()
        for path in list(Path().glob("ledger.shift-*")):  # the name has the real time
            path.rename(f"ledger.shift-20260831-230500Z{path.suffix}")
        save_rows("ledger.csv", rows)
        decisions = get_decisions("ledger.csv", since="ledger.shift-20260831-230500Z.json")
        Path("expected.json").write_text(json.dumps({"decisions": decisions}, indent=1) + "\n")
    return expected


def write_postgres_dump(url):
    expected = write_script_journal(url)
    dump = subprocess.check_output(["pg_dump", "--no-owner", "--no-privileges", "--inserts", url], text=True)
    lines = [line for line in dump.splitlines() if line and not line.startswith(("--", "\\", "SET "))]
    Path("journal.sql").write_text("\n".join(lines) + "\n")
    return expected


if __name__ == "__main__":
    if len(sys.argv) == 2:
        run_script(sys.argv[1])
    for name, write_fixture in {
        "csv": lambda: write_ledger_journal("ledger.csv"),
        "workbook": lambda: write_ledger_journal("ledger.xlsx"),
        "sqlite": lambda: write_script_journal("script.journal.db"),
        "postgres": lambda: write_postgres_dump(sys.argv[2]),
        "reports": write_reports,
    }.items():
        (directory := Path(sys.argv[1], name)).mkdir()
        with chdir(directory):
            Path("expected.json").write_text(json.dumps(write_fixture(), indent=1, ensure_ascii=False) + "\n")
