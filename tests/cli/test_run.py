import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the commands are POSIX shell scripts")
KEY = "invoice-1042"


@pytest.fixture
def run_script(cli):
    """Runs a shell script as the send. The file `sent` gets the number of each attempt."""
    Path("fast.toml").write_text("settle_s = 0\n[backoff]\nbase_s = 0.01\n")

    def run(script, *options, key=KEY):
        script = f'echo $LEDGER_AUDIT_ATTEMPT >> sent; out="$LEDGER_AUDIT_OUTPUT"; {script}'
        return cli(
            "run", "--journal", "a.db", "--key", key, "--policy", "fast.toml", *options, "--", "sh", "-c", script
        )

    return run


def read_attempts():
    return Path("sent").read_text().split()


def test_exit_0_means_done_now_or_earlier(run_script):
    for _ in range(2):
        assert run_script('echo "result_id=$LEDGER_AUDIT_KEY=1" > $out') == (
            0,
            "",
            f"{KEY}: done (result ID {KEY}=1)\n",
        )
    assert read_attempts() == ["1"]


def test_a_definite_failure_is_retried_with_the_same_payload(run_script):
    Path("body").write_text("amount=1\n")
    script = r"cat >> bodies; [ $LEDGER_AUDIT_ATTEMPT = 2 ] || { printf 'applied=no\r\nerror=429\r\n' > $out; exit 1; }"
    result = run_script(script, "--payload", "body")
    assert (result.status, Path("bodies").read_text()) == (0, "amount=1\n" * 2)


def test_the_command_gets_the_environment_of_the_caller():
    environment = {"PATH": os.environ["PATH"], "PANDERA_VALIDATION_DEPTH": "invalid"}
    arguments = ["run", "--journal", "a.db", "--key", KEY, "--", "env"]
    output = subprocess.check_output([sys.executable, "-m", "ledger_audit", *arguments], env=environment, text=True)
    variables = dict(line.split("=", 1) for line in output.splitlines() if not line.startswith(("LEDGER_", "LC_")))
    assert variables == environment


def test_a_placeholder_key_is_not_sent(run_script):
    for _ in range(2):
        result = run_script("true", key="None")
        assert (result.status, Path("sent").exists()) == (3, False), result.err
    assert run_script("true").status == 0


def test_max_wait_reports_the_retry_after(run_script):
    result = run_script(r"printf 'applied=no\nretry_after=600\n' > $out; exit 1", "--max-wait", 5)
    assert result.status == 3
    assert "Try again from" in result.err


@pytest.mark.parametrize(
    ("script", "expected_error"),
    [
        ("exit 1", "exit code 1"),
        (r"printf 'applied=yes\napplied=no\n' > $out; exit 1", "exit code 1"),
        (r"printf 'applied=no\napplied=yes\n' > $out", "exit code 0 with applied=no,yes"),
        (r"printf 'result_id=PAY-1\napplied=no\n' > $out; exit 1", "exit code 1"),
        ("echo error=429 > $out; exit 1", "429"),
        ("echo applied=no > $out", "exit code 0 with applied=no"),
        ("echo applied=no > $out; kill -9 $$", "killed by signal 9"),
        ("echo applied=no > $out; exit 137", "killed by signal 9"),
        ("echo applied=no > $out; sleep 60; true", "timeout after 1 s"),
    ],
)
def test_an_unknown_outcome_exits_3_with_the_action(script, expected_error, run_script):
    result = run_script(script, "--timeout", 1)
    assert result.status == 3
    assert f"Last error: {expected_error}\n" in result.err
    assert f"ledger-audit record a.db {KEY} --applied yes|no" in result.err
    assert (run_script("true").status, read_attempts()) == (3, ["1"])


@pytest.mark.parametrize(
    ("verify", "expected"),
    [
        ("echo yes", (0, ["1"])),
        ("echo no", (0, ["1", "2"])),
        ("echo no; exit 1", (3, ["1"])),
        ("echo no rows", (3, ["1"])),
    ],
)
def test_verify_resolves_an_unknown_outcome(verify, expected, run_script):
    result = run_script("[ $LEDGER_AUDIT_ATTEMPT = 2 ]", "--verify", verify)
    assert (result.status, read_attempts()) == expected
    assert ("expected yes, no or partial" in result.err) == (result.status == 3)


def test_verification_waits_for_the_descendants_of_a_failed_command(run_script):
    verify = "[ -e applied ] && echo yes || echo no"
    assert run_script("(sleep 1; touch applied) & exit 1", "--verify", verify).status == 0
    assert read_attempts() == ["1"]


def test_the_key_stays_text(run_script):
    key = "a; touch injected $(touch injected)"
    result = run_script("exit 1", "--verify", 'echo "$LEDGER_AUDIT_KEY" > key', key=key)
    assert (Path("key").read_text(), Path("injected").exists()) == (f"{key}\n", False)
    assert f"'{key}'" in result.err


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [(["--key", KEY, "--", "./missing.sh"], "was not found"), (["--", "true"], "needs a journal, a key and a command")],
)
def test_a_usage_error_creates_no_journal(arguments, expected, cli):
    result = cli("run", "--journal", "a.db", *arguments)
    assert (result.status, expected in result.err, Path("a.db").exists()) == (2, True, False)


def test_record_resolves_what_run_cannot(run_script, cli):
    assert run_script("echo error=401 > $out; exit 1").status == 3
    time.sleep(1)  # `record` dates a verification to the second
    assert cli("record", "a.db", KEY, "--applied", "no").status == 0
    printed_command = run_script("true").err.rpartition("ledger-audit ")[2]
    assert "--resume" in printed_command
    assert cli(*shlex.split(printed_command)).status == 2  # its placeholder is no approval
    assert cli("record", "a.db", KEY, "--resume", "--approval", "approved: token renewed").status == 0
    assert (run_script("true").status, read_attempts()) == (0, ["1", "1"])
    assert cli("check", "a.db", "--strict").status == 0


def test_a_new_key_imports_no_data_library():
    command = [sys.executable, "-X", "importtime", "-m", "ledger_audit", "run", "--key", KEY, "--", "true"]
    environment = os.environ | {"LEDGER_AUDIT_JOURNAL": "a.db"}
    stderr = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in stderr.splitlines()}
    assert "sqlalchemy" in modules
    assert modules.isdisjoint({"pandas", "numpy", "pyarrow"})
    assert [path.name for path in Path().iterdir()] == ["a.db"]
