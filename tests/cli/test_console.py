"""Standard output: any encoding, a closed stream and a short write."""

import errno
import io
import json
import os
import platform
import subprocess
import sys

import pytest
from ledgers import CASES, make_request, make_row, save_file, to_csv

from ledger_audit.cli import console

COMMAND = [sys.executable, "-m", "ledger_audit"]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX descriptors")


def test_no_control_code_reaches_the_terminal(cli):
    ledger = save_file(to_csv(make_row(request_key="a\x1b[2Jb\x07", error="\x1b]0;x\x9b\u202e [red]", owner="\r")))
    printed = cli("check", ledger, "--all").out + cli("check", ledger, "--only", "manual_stop").out
    assert "a\\x1b[2Jb\\x07" in printed
    assert "[red]" in printed
    assert printed.replace("\n", "").isprintable()


def test_a_cp949_console():
    ledger = save_file(to_csv(make_row(request_key="😀")))
    environment = os.environ | {"PYTHONIOENCODING": "cp949"}
    run = subprocess.run([*COMMAND, "check", ledger, "--lang", "ko"], capture_output=True, env=environment)
    assert (run.returncode, run.stderr) == (0, b"")
    assert "재시도대기" in run.stdout.decode("cp949")


def test_a_closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run([*COMMAND, "check", CASES / "eight-rows.csv"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (run.returncode, run.stderr) == (1, b"")


def test_a_closed_pipe_on_windows(cli, monkeypatch):
    def raise_einval(_):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(console, "_print_bytes", raise_einval)
    arguments = "check", save_file(to_csv(make_row())), "--format", "csv"
    assert cli(*arguments).status == 2
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    assert cli(*arguments) == (0, "", "")


def test_keys_stay_distinct_on_a_cp1252_console(cli, monkeypatch):
    ledger = save_file(to_csv(make_request(1, request_key="주문"), make_request(2, request_key="환불")))
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    cli("check", ledger)
    printed = sys.stdout.buffer.getvalue().decode("cp1252")
    assert [text in printed for text in ("->", r"\uc8fc\ubb38", r"\ud658\ubd88", "?")] == [True, True, True, False]


def test_json_on_standard_output_is_ascii(cli):
    key = 'é주문😀"\\\x01'
    printed = cli("check", save_file(to_csv(make_row(request_key=key))), "--format", "json", "--lang", "ko").out
    assert (printed.isascii(), json.loads(printed)["rows"][0]["request_key"]) == (True, key)


@posix_only
def test_a_closed_standard_output():
    run = subprocess.run([*COMMAND, "explain"], stderr=subprocess.PIPE, preexec_fn=lambda: os.close(1))
    assert (run.returncode, len(run.stderr.splitlines())) == (2, 1)
    assert b"could not be written" in run.stderr


@posix_only
def test_a_short_write_to_an_unbuffered_pipe_is_an_error():
    ledger = save_file(to_csv(*map(make_request, range(3_000))))
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    options = {"stdout": writer, "stderr": subprocess.PIPE, "env": os.environ | {"PYTHONUNBUFFERED": "1"}}
    run = subprocess.run([*COMMAND, "check", ledger, "--format", "csv"], **options)
    os.close(reader)
    os.close(writer)
    assert (run.returncode, len(run.stderr.splitlines())) == (2, 1)
