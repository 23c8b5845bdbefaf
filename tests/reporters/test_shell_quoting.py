"""A printed command passes each argument to the program as literal text."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

from ledger_audit.model import shell
from ledger_audit.model.shell import quote_command

PORTABLE_ARGUMENTS = [
    "주문 1",
    "a;b",
    "a&b|c>d",
    "(x)^y",
    "it's",
    "50% off",
    "hi!",
    r"\\host\c$\a b.csv",
    "-a.b",
    "a,b",
]
POSIX_ONLY_ARGUMENTS = ["$(x)", "$HOME", "`y`", 'say "so"', "“so”", "%PATH%", "!PATH!", "a b\\"]


@pytest.fixture
def windows_platform(monkeypatch):
    monkeypatch.setattr(shell, "sys", SimpleNamespace(platform="win32"))


def test_the_shell_passes_each_argument_unchanged():
    arguments = PORTABLE_ARGUMENTS + POSIX_ONLY_ARGUMENTS * (sys.platform != "win32")
    command = quote_command([sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))", *arguments])
    assert json.loads(subprocess.run(command, shell=True, capture_output=True, check=True).stdout) == arguments


@pytest.mark.parametrize("argument", PORTABLE_ARGUMENTS)
def test_windows_uses_double_quotes(windows_platform, argument):
    assert quote_command(["record", r"C:\a.csv", argument, "--close"]) == rf'record C:\a.csv "{argument}" --close'


@pytest.mark.parametrize("argument", POSIX_ONLY_ARGUMENTS)
def test_windows_omits_an_argument_that_either_shell_would_interpret(windows_platform, argument):
    assert quote_command(["record", argument]) == "record ..."


def test_windows_omits_a_variable_reference_that_spans_arguments(windows_platform):
    assert quote_command(["record", "a%", "%b"]) == "record ... ..."


@pytest.mark.parametrize("argument", ["a\nb", "a\x1b[2J", "a\u202eb"])
def test_control_characters_are_never_printed(argument):
    assert quote_command(["record", argument]) == "record ..."
