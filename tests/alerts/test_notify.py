"""When `check --notify` sends a message, and what it lists."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ledgers import AS_OF, ROOT, SAMPLES, ZONE, make_request, make_time, save_file, to_csv

DONE = make_request(0, error="OK", applied="yes")


def make_unknown(number, **cells):
    return make_request(number, **{"error": "timeout", "applied": "unknown"} | cells)


@pytest.fixture
def check(cli, webhook):
    """Return a function that runs `check --notify`, and returns its exit code and the keys of each message."""

    def run_check(*options, now="2026-09-01 09:00:30", source="ledger.csv"):
        run = cli("check", source, "--notify", webhook.url, "--now", now, "--timezone", ZONE, *options)
        run_check.messages, run_check.err = webhook.take_messages(), run.err
        return run.status, [re.findall(r"K-\d+", message) for message in run_check.messages]

    return run_check


def test_ten_runs_send_one_message_and_a_new_unknown_outcome_one_more(check):
    first = make_unknown(1, amount=12_500, owner="Billing")
    save_file(to_csv(DONE, first))
    assert check() == (0, [["K-1"]])
    assert check.messages[0].splitlines() == [
        "ledger.csv: 1 new alert",
        "Look up 1 unknown outcome at the target before any resend. Total 12,500.",
        "• K-1 · 12,500 · Billing",
    ]
    assert Path("ledger.journal.db").exists()
    assert [check(now=make_time(f"09:0{minute}:30")) for minute in range(1, 10)] == [(0, [])] * 9
    save_file(to_csv(make_unknown(2), DONE, first))
    assert check(now=make_time("09:11:00")) == (0, [["K-2"]])
    assert "1 earlier alert is still open" in check.messages[0]
    assert check(now=make_time("09:12:00")) == (0, [])


@pytest.mark.parametrize("status", [500, 404, None])
def test_a_failed_delivery_is_sent_by_the_next_run(check, webhook, status):
    save_file(to_csv(make_unknown(1)))
    webhook.status = status
    assert check() == (2, [])
    assert "was not delivered" in check.err
    webhook.status = 200
    assert [check(), check()] == [(0, [["K-1"]]), (0, [])]


def test_the_first_use_of_each_url_sends_a_test_message(check, webhook):
    save_file(to_csv(DONE))
    assert check() == (0, [[]])
    assert "This is a test" in check.messages[0]
    assert check(now="2026-09-05") == (0, [])
    assert check("--notify", f"{webhook.url}2") == (0, [[]])


def test_open_alerts_are_repeated_once_a_day(check):
    save_file(to_csv(make_unknown(1), make_unknown(2, result_at=make_time("20:00:01"))))
    times = ("01 09:00", "01 21:00", "02 08:59", "02 09:00", "02 21:01", "03 09:00")
    both = [["K-1", "K-2"]]
    assert [check(now=f"2026-09-{time}:30")[1] for time in times] == [[["K-1"]], [["K-2"]], [], both, [], both]
    assert "2 alerts are still open" in check.messages[0]


def test_a_further_unknown_attempt_of_a_request_is_new(check):
    save_file(to_csv(make_unknown(1)))
    check()
    verified = make_unknown(1, applied="no", checked_at=make_time("09:05:01"))
    save_file(to_csv(verified, make_unknown(1, attempts=2, result_at=make_time("09:10:01"))))
    assert check(now=make_time("10:00:00")) == (0, [["K-1"]])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", (0, [["K-1"]])),
        ("--older-than 10m", (0, [["K-1", "K-2"]])),
        ("--fail-on reconcile", (1, [["K-1", "K-2"]])),
        ("--fail-on stopped --fail-on overdue", (1, [["K-3", "K-4"]])),
        ("--only done --from 2026-09-02", (0, [["K-1"]])),
    ],
)
def test_fail_on_selects_the_requests(check, options, expected):
    recent = make_unknown(2, result_at=make_time("08:45:01"))
    save_file(to_csv(make_unknown(1), recent, make_request(3, error="403"), make_request(4)))
    assert check(*options.split()) == expected


def test_checks_with_different_conditions_keep_their_own_state(check):
    save_file(to_csv(make_unknown(1), make_request(2, error="403")))
    keys = [check(*options)[1] for options in ((), ("--fail-on", "stopped")) * 2]
    assert keys == [[["K-1"]], [["K-2"]], [], []]


def test_unsafe_scheduled_runs_and_resends_are_sent_at_once(check):
    scheduled = make_unknown(1, result_at=make_time("09:00:25"), state="retry", next_wait_s=10)
    save_file(to_csv(scheduled, DONE, DONE | {"attempts": 2, "result_at": make_time("09:00:01")}))
    assert check() == (1, [["K-1", "K-0"]])
    assert re.search(r"(?s)Cancel 1 scheduled run.*applied twice", check.messages[0])


def test_a_duplicate_in_receipts_is_an_alert(check):
    save_file(to_csv(make_unknown(1, amount=500)))
    entries = [{"request_key": "K-1", "status": "paid", "id": n, "time": make_time(f"08:00:0{n}")} for n in (1, 2)]
    receipts = save_file(to_csv(*entries), "gateway.csv")
    assert check("--receipts", receipts, "--receipts-applied", "paid") == (1, [["K-1"]])
    assert "applied twice" in check.messages[0]


@pytest.mark.parametrize("content", [None, b"", b"PK\x03\x04 truncated"])
def test_an_unreadable_ledger_is_one_alert(check, content):
    save_file(to_csv(make_unknown(1)))
    check()
    for _ in range(2):
        Path("ledger.csv").unlink(missing_ok=True) if content is None else save_file(content)
        assert check() == (2, [[]])
        assert "ledger.csv cannot be audited" in check.messages[0]
        assert check() == (2, [])
        save_file(to_csv(make_unknown(1)))
        assert check() == (0, [])


def test_an_unreachable_directory_is_an_alert_in_every_run(check):
    assert [check(source="share/ledger.csv") for _ in range(2)] == [(2, [[]])] * 2
    assert "every run repeats this message" in check.messages[0]


def test_a_corrupt_journal_is_an_alert(check):
    save_file(to_csv(DONE))
    save_file(b"x" * 4096, "ledger.journal.db")
    assert check() == (2, [[]])


def test_a_directory_is_one_ledger_or_one_per_file(check):
    for directory in ("joint", "separate"):
        Path(directory).mkdir()
        save_file("Contacts\n", f"{directory}/README.txt")
        for number in (1, 2):
            save_file(to_csv(make_unknown(number)), f"{directory}/{number}.csv")
    assert [check(source="joint")[1] for _ in range(2)] == [[["K-1", "K-2"]], []]
    assert [check("--separate", source="separate")[1] for _ in range(2)] == [[["K-1"], ["K-2"]], []]
    save_file(b"PK\x03\x04 truncated", "joint/3.xlsx")
    assert [check(source="joint") for _ in range(2)] == [(2, [[]]), (2, [])]


def test_a_run_that_overlaps_a_delivery_sends_nothing(check, cli, webhook):
    save_file(to_csv(make_unknown(1)))
    statuses = []

    def run_second_check():
        webhook.before_response = lambda: None
        statuses.append(cli("check", "ledger.csv", "--notify", webhook.url, *AS_OF).status)

    webhook.before_response = run_second_check
    assert (check(), statuses) == ((0, [["K-1"]]), [0])


def test_the_url_may_come_from_the_environment_but_not_from_a_policy(cli, webhook, monkeypatch):
    shutil.copy(SAMPLES / "eight-rows-ko.csv", "ledger.csv")
    run = cli("check", "ledger.csv", "--policy", save_file(f'notify = "{webhook.url}"', "policy.toml"))
    assert (run.status, webhook.take_messages()) == (2, [])
    assert webhook.secret not in run.err
    monkeypatch.setenv("LEDGER_AUDIT_NOTIFY", f"{webhook.url}\r\n")
    cli("check", "ledger.csv", "--older-than", "0", *AS_OF)
    assert "결과를 모르는 1건" in webhook.take_messages()[0]


def test_read_only_is_rejected(check):
    save_file(to_csv(DONE))
    assert check("--read-only") == (2, [])
    assert not Path("ledger.journal.db").exists()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("sh"), reason="needs a POSIX shell")
def test_the_documented_cron_line(webhook):
    page = (ROOT / "docs" / "monitoring.md").read_text(encoding="utf-8")
    line = re.search(r"(?m)^\* \* \* \* \* (LEDGER_AUDIT_NOTIFY.*)$", page)[1]
    line = line.replace("/srv/ledgers", save_file(to_csv(make_unknown(1))))
    save_file(f"{webhook.url}\n", ".ledger-notify")
    script = line.replace("ledger-audit check", f"'{sys.executable}' -m ledger_audit check")
    environment = os.environ | {"HOME": str(Path.cwd()), "no_proxy": "*"}
    process = subprocess.run(["sh", "-c", script], env=environment, capture_output=True, check=True)
    assert process.stderr == b""
    assert ["K-1" in message for message in webhook.take_messages()] == [True]
