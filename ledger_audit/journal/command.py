"""A child process as the `send` or the `verify` of a request."""

import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from .attempt import Attempt, UnknownOutcomeError, get_lock_descriptor
from .errors import NotAppliedError

_IS_POSIX = sys.platform != "win32"
# A shell reports a child that a signal killed as 128 plus the signal's number.
_SIGNAL_EXIT_CODES = range(129, 193)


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
        lines = output_path.read_text("utf-8-sig", "replace").splitlines() if output_path.exists() else []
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


def _run_child(arguments: Sequence[str], payload: bytes, environment: dict[str, str], attempt: Attempt) -> int | None:
    """Return the exit code, or None after `attempt.timeout_s`."""
    with ExitStack() as stack:
        standard_input = stack.enter_context(tempfile.TemporaryFile())
        standard_input.write(payload)
        standard_input.seek(0)
        # Descendants inherit the pipe as they do the lock, so its end of file shows that all of them have exited.
        read_descriptor, write_descriptor = os.pipe()
        stack.callback(os.close, read_descriptor)
        try:
            process = subprocess.Popen(
                arguments,
                stdin=standard_input,
                env=environment,
                pass_fds=(get_lock_descriptor(attempt), write_descriptor) if _IS_POSIX else (),
                process_group=0 if _IS_POSIX and attempt.timeout_s else None,
            )
        except OSError as error:
            raise NotAppliedError(f"cannot start {arguments[0]}: {error.strerror}") from error
        finally:
            os.close(write_descriptor)

        timeout_at = time.monotonic() + (attempt.timeout_s or 0)
        try:
            exit_code = process.wait(attempt.timeout_s)
            remaining_s = max(timeout_at - time.monotonic(), 0) if attempt.timeout_s else None
            if exit_code == 0 or not _IS_POSIX or select.select([read_descriptor], [], [], remaining_s)[0]:
                return exit_code
        except subprocess.TimeoutExpired:
            pass
        except BaseException:
            _kill_child(process, has_group=bool(attempt.timeout_s))
            raise
        _kill_child(process, has_group=True)
        if _IS_POSIX:
            select.select([read_descriptor], [], [])
        return None


def _kill_child(process: subprocess.Popen[bytes], *, has_group: bool) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True, check=False)
    elif has_group:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()


def verify_with_command(command_line: str, timeout_s: float | None, environment: dict[str, str], key: str) -> str:
    """Run `command_line` in the shell and return the outcome that it prints. The key is only in the environment."""
    completed = subprocess.run(
        command_line,
        shell=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        env=environment | {"LEDGER_AUDIT_KEY": key},
        timeout=timeout_s,
        check=False,
    )
    if completed.returncode:
        raise ChildProcessError(f"exit code {completed.returncode}")
    return completed.stdout.decode(errors="replace").strip().lower()
