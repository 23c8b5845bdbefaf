import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from faults import wait_until
from journals import get_absolute

from ledger_audit import Applied, Journal
from ledger_audit.model.shell import quote_command

KEY = "invoice-1042"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no POSIX signals or terminals")
PRELUDE = """
import os, subprocess, sys, time
key, number = os.environ["LEDGER_AUDIT_KEY"], int(os.environ.get("LEDGER_AUDIT_ATTEMPT", 0))
def append(name, text="", encoding="utf-8"):
    with open(name, "a", encoding=encoding, newline="") as file:
        file.write(text)
def report(text, encoding="utf-8"):
    append(os.environ["LEDGER_AUDIT_OUTPUT"], text, encoding)
def start_descendant(code):
    "It inherits no file, and has a session of its own."
    subprocess.Popen([sys.executable, "-S", "-c", code], start_new_session=True)
def start_heartbeat():
    step = "open('heartbeat', 'a').write('.'); time.sleep(0.05)"
    start_descendant(f"import os, time\\nwhile not os.path.exists('released'): {step}")
    while not os.path.exists("heartbeat"):
        time.sleep(0.01)
"""


def build_arguments(script, *options, key=KEY):
    """Return the arguments that run a Python script as the send. The file `sent` gets the number of each attempt."""
    Path("fast.toml").write_text("settle_s = 0\n[backoff]\nbase_s = 0.01\n")
    Path("send.py").write_text(f"{PRELUDE}append('sent', f'{{number}} ')\n{script}", encoding="utf-8")
    options = ["--journal", get_absolute("a.db"), "--key", key, "--policy", "fast.toml", *map(str, options)]
    return ["run", *options, "--", sys.executable, "-S", "send.py"]


def build_verify(script):
    Path("verify.py").write_text(PRELUDE + script, encoding="utf-8")
    return "--verify", quote_command([sys.executable, "-S", "verify.py"])


def start_run(script, *options):
    return subprocess.Popen([sys.executable, "-m", "ledger_audit", *build_arguments(script, *options)])


@pytest.fixture
def run_script(cli):
    yield lambda *arguments, **options: cli(*build_arguments(*arguments, **options))
    Path("released").touch()  # ends the processes that a test has left


def read_attempts():
    return Path("sent").read_text().split()


def has_heartbeat():
    size = Path("heartbeat").stat().st_size
    time.sleep(0.3)
    return Path("heartbeat").stat().st_size > size


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_exit_0_means_done_now_or_earlier(encoding, run_script):
    for _ in range(2):
        result = run_script(f"report(f'result_id={{key}}=결제\\r\\n', {encoding!r})")
        assert result == (0, "", f"{KEY}: done (result ID {KEY}=결제)\n")
    assert read_attempts() == ["1"]


def test_a_stored_value_is_not_printed(run_script):
    with Journal(get_absolute("a.db")) as journal:
        journal.run(KEY, lambda attempt: Applied("card 4242"))
    assert run_script("") == (0, "", f"{KEY}: done\n")


def test_a_definite_failure_is_retried_with_the_same_payload(run_script):
    Path("body").write_text("amount=1\n")
    script = (
        "append('bodies', sys.stdin.read())\nif number == 1: report('applied=no\\r\\nerror=429\\r\\n'); sys.exit(1)"
    )
    result = run_script(script, "--payload", "body")
    assert (result.status, Path("bodies").read_text()) == (0, "amount=1\n" * 2)


def test_the_command_gets_the_environment_of_the_caller(monkeypatch):
    monkeypatch.setenv("PANDERA_VALIDATION_DEPTH", "invalid")
    assert start_run("append('value', os.environ['PANDERA_VALIDATION_DEPTH'])").wait() == 0
    assert Path("value").read_text() == "invalid"


def test_a_placeholder_key_is_not_sent(run_script):
    for _ in range(2):
        result = run_script("", key="None")
        assert (result.status, Path("sent").exists()) == (3, False), result.err
    assert run_script("").status == 0


def test_max_wait_reports_the_retry_after(run_script):
    result = run_script(r"report('applied=no\nretry_after=600\n'); sys.exit(1)", "--max-wait", 5)
    assert result.status == 3
    assert "Try again from" in result.err


@pytest.mark.parametrize(
    ("output", "ending", "expected_error"),
    [
        ("", "sys.exit(1)", "exit code 1"),
        ("applied=yes\napplied=no\n", "sys.exit(1)", "exit code 1"),
        ("applied=no\napplied=yes\n", "", "exit code 0 with applied=no,yes"),
        ("result_id=PAY-1\napplied=no\n", "sys.exit(1)", "exit code 1"),
        ("error=429", "sys.exit(1)", "429"),
        ("error=401", "sys.exit(1)", "401"),
        ("applied=no", "", "exit code 0 with applied=no"),
        pytest.param("applied=no", "os.kill(os.getpid(), 9)", "killed by signal 9", marks=posix_only),
        ("applied=no", "sys.exit(137)", "killed by signal 9"),
    ],
)
def test_an_unknown_outcome_exits_3_with_the_action(output, ending, expected_error, run_script):
    result = run_script(f"report({output!r})\n{ending}")
    assert (result.status, result.err.startswith(f"{KEY}: reconcile.")) == (3, True)
    assert f"Last error: {expected_error}\n" in result.err
    assert f"{quote_command(['ledger-audit', 'record', get_absolute('a.db'), KEY])} --applied yes|no" in result.err
    assert (run_script("").status, read_attempts()) == (3, ["1"])


@pytest.mark.parametrize(
    ("verify", "expected"),
    [
        ("print('yes')", (0, ["1"])),
        ("print('no')", (0, ["1", "2"])),
        ("print('no'); sys.exit(1)", (3, ["1"])),
        ("print('no rows')", (3, ["1"])),
    ],
)
def test_verify_resolves_an_unknown_outcome(verify, expected, run_script):
    result = run_script("sys.exit(number == 1)", *build_verify(verify))
    assert (result.status, read_attempts()) == expected
    assert ("expected yes, no or partial" in result.err) == (result.status == 3)


@pytest.mark.slow
def test_verification_waits_for_the_descendants_of_a_failed_command(run_script):
    script = """start_descendant("import time; time.sleep(1); open('applied', 'w')"); sys.exit(1)"""
    assert run_script(script, *build_verify("print('yes' if os.path.exists('applied') else 'no')")).status == 0
    assert read_attempts() == ["1"]


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["time.sleep(60)", "sys.exit(1)"])
def test_a_timeout_ends_every_descendant(ending, run_script):
    result = run_script(f"report('applied=no'); start_heartbeat(); {ending}", "--timeout", 3)
    assert (result.status, "timeout after 3 s" in result.err, has_heartbeat()) == (3, True, False)


@pytest.mark.slow
def test_a_timeout_ends_a_hung_verification(run_script):
    result = run_script("sys.exit(1)", "--timeout", 3, *build_verify("print('no'); start_heartbeat(); time.sleep(60)"))
    assert (result.status, "timeout after 3 s" in result.err, has_heartbeat()) == (3, True, False)
    assert read_attempts() == ["1"]


@pytest.mark.slow
def test_a_successful_command_can_leave_a_service_running(run_script):
    script = """start_descendant("import time; time.sleep(1); open('alive', 'w')")"""
    assert run_script(script).status == 0
    wait_until(Path("alive").exists)


@pytest.mark.slow
@pytest.mark.parametrize("signal_name", [pytest.param("SIGTERM", marks=posix_only), "kill"])
def test_the_command_does_not_outlive_its_attempt(signal_name, run_script):
    script = "start_heartbeat()\nwhile not os.path.exists('released'): time.sleep(0.02)"
    with start_run(script) as process:
        wait_until(Path("heartbeat").exists, 120)
        process.kill() if signal_name == "kill" else process.terminate()
    if signal_name == "kill" and sys.platform != "win32":  # the command holds the lock
        result = run_script("", "--max-wait", 0, *build_verify("print('no')"))
        assert (result.status, "Wait for its result" in result.err, read_attempts()) == (3, True, ["1"])
    else:
        wait_until(lambda: not has_heartbeat(), 10 if signal_name == "kill" else 0)
        assert "--applied yes|no" in run_script("").err


@posix_only
@pytest.mark.slow
def test_a_command_with_a_timeout_can_prompt_on_the_terminal():
    primary, secondary = os.openpty()
    arguments = build_arguments("append('answer', open('/dev/tty').readline())", "--timeout", 30)
    login = "import os, sys; os.login_tty(os.dup(0)); from ledger_audit.cli import run_process; run_process()"
    with subprocess.Popen([sys.executable, "-c", login, *arguments], stdin=secondary) as process:
        os.write(primary, b"yes\n")
    os.close(primary)
    os.close(secondary)
    assert (process.returncode, Path("answer").read_text()) == (0, "yes\n")


def test_the_key_stays_text(run_script):
    key = "a; mkdir injected & mkdir injected"
    result = run_script("sys.exit(1)", *build_verify("append('key', key)"), key=key)
    assert (Path("key").read_text(), Path("injected").exists()) == (key, False)
    assert f'"{key}"' in result.err


@pytest.mark.parametrize(
    ("journal", "arguments", "expected"),
    [
        ("{}", ["--key", KEY, "--", "./missing.sh"], "was not found"),
        ("{}", ["--", sys.executable], "needs a journal, a key and a command"),
        ("a.db", ["--key", KEY, "--", sys.executable], "ledger-audit init a.journal.db"),
        (":memory:", ["--key", KEY, "--", sys.executable], "not a valid journal location"),
    ],
)
def test_a_usage_error_creates_no_journal(journal, arguments, expected, cli):
    result = cli("run", "--journal", journal.format(get_absolute("a.db")), *arguments)
    assert (result.status, expected in result.err, list(Path().iterdir())) == (2, True, [])


@pytest.mark.slow
def test_record_resolves_what_run_cannot(run_script, cli):
    assert run_script("report('error=401'); sys.exit(1)").status == 3
    time.sleep(1)  # `record` dates a verification to the second
    assert cli("record", "a.db", KEY, "--applied", "no").status == 0
    assert run_script("").err.endswith(f"{KEY} --resume --approval ...\n")
    assert cli("record", "a.db", KEY, "--resume", "--approval", "...").status == 2  # the placeholder is no approval
    assert cli("record", "a.db", KEY, "--resume", "--approval", "approved: token renewed").status == 0
    assert (run_script("").status, read_attempts()) == (0, ["1", "1"])
    assert cli("check", "a.db", "--strict").status == 0


@pytest.mark.slow
def test_a_new_key_imports_no_data_library():
    command = [sys.executable, "-X", "importtime", "-m", "ledger_audit", *build_arguments("")]
    stderr = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in stderr.splitlines()}
    assert "sqlalchemy" in modules
    assert modules.isdisjoint({"pandas", "numpy", "pyarrow"})
    assert [path.name for path in Path().glob("a.db*")] == ["a.db"]
