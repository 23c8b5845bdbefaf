"""A child process as the `send` or the `verify` of a request."""

import codecs
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .attempt import Attempt
from .claim import Claim
from .errors import NotAppliedError, NotSentError, UnknownOutcomeError
from .journal import Journal
from .process_tree import StartError, run_process_tree

# A shell reports a child that a signal killed as 128 plus the signal's number.
_SIGNAL_EXIT_CODES = range(129, 193)


class CommandJournal(Journal):
    """A journal whose `run` returns the result ID, since no output may show a stored value."""

    def _get_value(self, claim: Claim) -> str | None:
        return claim.get_last_value("result_id")


def send_with_command(arguments: Sequence[str], payload: bytes, environment: dict[str, str], attempt: Attempt) -> None:
    """Run `arguments` with `payload` as standard input. Return if it was applied, else raise as a `send` does."""
    with tempfile.TemporaryDirectory(prefix="ledger-audit-", ignore_cleanup_errors=True) as directory:
        output_path = Path(directory, "output")
        output_path.touch()
        environment = environment | {
            "LEDGER_AUDIT_KEY": attempt.request_key,
            "LEDGER_AUDIT_ATTEMPT": str(attempt.number),
            "LEDGER_AUDIT_OUTPUT": str(output_path),
        }
        exit_code = _run_child(arguments, payload, environment, attempt)
        lines = _decode_output(output_path.read_bytes()).splitlines() if output_path.exists() else []
    entries = [(name.strip().lower(), value.strip()) for name, _, value in (line.partition("=") for line in lines)]
    output = dict(entries)
    attempt.result_id = output.get("result_id")
    # Contradictory lines join to a value that proves nothing.
    applied = ",".join(sorted({value.lower() for name, value in entries if name == "applied"}))

    if exit_code == 0 and applied in ("", "yes"):
        return
    if exit_code is None:
        raise UnknownOutcomeError(f"timeout after {attempt.timeout_s:g} s")
    if exit_code < 0 or exit_code in _SIGNAL_EXIT_CODES:
        raise UnknownOutcomeError(f"killed by signal {abs(exit_code) % 128}")
    error = output.get("error") or f"exit code {exit_code}"
    if exit_code and applied == "no" and not attempt.result_id:
        raise NotAppliedError(error, output.get("retry_after"))
    raise UnknownOutcomeError(error if exit_code else f"exit code 0 with applied={applied}")


def verify_with_command(command_line: str, timeout_s: float | None, environment: dict[str, str], key: str) -> str:
    """Run `command_line` in the shell and return the outcome that it prints. The key is only in the environment."""
    with tempfile.TemporaryFile() as output:  # reading a pipe would wait for every process that inherited it
        options = {"shell": True, "stdin": subprocess.DEVNULL, "stdout": output}
        exit_code = run_process_tree(command_line, environment | {"LEDGER_AUDIT_KEY": key}, timeout_s, (), **options)
        if exit_code is None:
            raise TimeoutError(f"timeout after {timeout_s:g} s")
        if exit_code:
            raise ChildProcessError(f"exit code {exit_code}")
        output.seek(0)
        return _decode_output(output.read()).strip().lower()


def _run_child(arguments: Sequence[str], payload: bytes, environment: dict[str, str], attempt: Attempt) -> int | None:
    with tempfile.TemporaryFile() as standard_input:
        standard_input.write(payload)
        standard_input.seek(0)
        try:
            descriptors = [attempt._lock_descriptor]
            return run_process_tree(arguments, environment, attempt.timeout_s, descriptors, stdin=standard_input)
        except StartError as error:
            raise NotSentError(f"cannot start {arguments[0]}: {error}") from error


def _decode_output(content: bytes) -> str:
    """Windows PowerShell redirects as UTF-16 with a byte order mark."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_utf16 else "utf-8", "replace").replace("\ufeff", "")
