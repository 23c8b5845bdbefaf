"""Extracts the examples from a page of the manual, and runs them in the current directory."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

from ledgers import ROOT

from ledger_audit.config.policy import load_policy_text

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]

# A fenced block, with the file name that ends the sentence before it; or a command in running text.
_EXAMPLE = re.compile(
    r"(?:`(?P<file_name>[\w.-]+\.\w+)`:\s+)?```(?P<language>\w*)\n(?P<block>.*?)```|`(?P<inline>ledger-audit\s[^`]+)`",
    re.DOTALL,
)
# Installation, the test suite and the benchmarks cannot run inside a test.
_SETUP_COMMAND = re.compile(r"python3 -m venv \S+|\.venv/bin/(pip|pytest|python tests/)[^&]*")
_PLACEHOLDER = re.compile(r"…|\b[A-Z]{3,}\b")


class Example(NamedTuple):
    language: str
    text: str
    file_name: str | None = None


def read_page(path):
    return path.read_text(encoding="utf-8")


def find_examples(markdown):
    return [
        Example("inline", " ".join(match["inline"].split()))
        if match["inline"]
        else Example(match["language"], dedent(match["block"]), match["file_name"])
        for match in _EXAMPLE.finditer(markdown)
    ]


def split_commands(script):
    """Return the commands of `script`, each with its continuation lines and multi-line quotes."""
    return re.findall(r"""(?:"[^"]*"|'[^']*'|[^\n"'])+""", script.replace("\\\n", ""))


def assert_output_matches(shown_output, output):
    """Assert that `output` has the parts of `shown_output` in order. `…` marks a cut, and whitespace may differ."""
    remainder = " ".join(output.split())
    for part in (" ".join(part.split()) for part in re.split("[…\n]", shown_output)):
        assert part in remainder
        remainder = remainder[remainder.index(part) + len(part) :]


def write_program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n", encoding="utf-8")
    path.chmod(0o755)


class ExampleRunner:
    """Runs the examples of one page in order. `substitutions` maps an example's host or path to a local one."""

    def __init__(self, cli, substitutions, programs):
        self.cli, self.substitutions, self.namespace = cli, substitutions, {}
        self.binary_directory = Path("bin").absolute()
        self.binary_directory.mkdir()
        self.exit_code_log = self.binary_directory / "exit-codes"
        python, log = shlex.quote(sys.executable), shlex.quote(str(self.exit_code_log))
        wrapper = f'{python} -m ledger_audit "$@"; code=$?; echo $code >> {log}; exit $code'
        for name, script in {"python": f'exec {python} "$@"', "ledger-audit": wrapper, **programs}.items():
            write_program(self.binary_directory / name, script)

    def run_example(self, example):
        if example.file_name:
            Path(example.file_name).write_text(example.text, encoding="utf-8")
        match example.language:
            case "console":
                for transcript in re.split(r"(?m)^\$ ", example.text.replace("\\\n", ""))[1:]:
                    command, _, shown_output = transcript.partition("\n")
                    assert_output_matches(shown_output, self.run_command(command))
            case "sh":
                for command in split_commands(example.text):
                    self.run_command(_SETUP_COMMAND.sub("", command).strip(" &").removeprefix(".venv/bin/"))
            case "crontab":
                self.run_command(example.text.split(maxsplit=5)[5].replace(r"\%", "%"))
            case "yaml":
                self.run_command(re.search(r"run: (.*)", example.text)[1])
            case "inline":
                self.run_inline_command(example.text)
            case "python":
                exec(example.text.replace("/var/lib/billing", Path.cwd().as_posix()), self.namespace)
            case "bash":
                write_program(Path(example.file_name), example.text)
            case "toml":
                load_policy_text(example.text, "example.toml")
            case _:
                assert not re.search(r"ledger-audit \w", example.text), f"no test runs a `{example.language}` block"

    def run_inline_command(self, command):
        """Run a complete command. Of a synopsis or a mention, check only that its options exist."""
        _, name, *arguments = command.split()
        if arguments and not arguments[-1].startswith("-") and not _PLACEHOLDER.search(command):
            self.run_command(command)
        else:
            help_text = self.run_command(f"ledger-audit {'' if name.startswith('-') else name} --help")
            assert [option for option in re.findall(r"--[a-z-]+", command) if option not in help_text] == []

    def run_command(self, command):
        """Return the standard output and standard error of `command`, which must not fail with exit code 2."""
        for pattern, get_replacement in self.substitutions.items():
            command = re.sub(pattern, get_replacement, command)
        if command.startswith("ledger-audit ") and not re.search(r"\s[|>]|\$", command):
            exit_code, *streams = self.cli(*shlex.split(command, comments=True)[1:])
            assert exit_code != 2, (command, streams)
            return "".join(streams)
        self.exit_code_log.write_text("")
        environment = os.environ | {"PATH": f"{self.binary_directory}{os.pathsep}{os.environ['PATH']}"}
        process = subprocess.run(["sh", "-c", command], env=environment, capture_output=True, encoding="utf-8")
        exit_codes = set(map(int, self.exit_code_log.read_text().split()))
        assert bool(exit_codes) == ("ledger-audit " in command), (command, process.stderr)
        assert exit_codes <= {0, 1}, (command, process.stderr)
        assert process.returncode in {0, *exit_codes}, (command, process.stderr)
        return process.stdout + process.stderr
