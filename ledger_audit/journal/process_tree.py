"""Run a command so that neither it nor a process that it started outlives a failure."""

import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any

if sys.platform == "win32":
    from .windows_tree import ProcessTree
else:
    from .posix_tree import ProcessTree

_POLL_INTERVAL_S = 0.05
_GRACE_PERIOD_S = 2


class StartError(Exception):
    """The command could not be started, so none of it has run."""


def run_process_tree(
    command: str | Sequence[str],
    environment: dict[str, str],
    timeout_s: float | None,
    inherited_descriptors: Sequence[int],
    **popen_options: Any,
) -> int | None:
    """Return the exit code of `command`, or None after `timeout_s`.

    Unless the code is 0, every descendant has ended when this returns or raises, even one that cannot be killed.
    """
    timeout_at = None if timeout_s is None else time.monotonic() + timeout_s
    with closing(ProcessTree()) as tree:
        try:
            try:
                process = tree.start(command, environment, inherited_descriptors, popen_options)
            except OSError as error:
                raise StartError(error.strerror) from error
            try:
                if (exit_code := process.wait(timeout_s)) == 0:
                    tree.detach()
                    return 0
                if _wait_for_tree(tree, timeout_at):
                    return exit_code
            except subprocess.TimeoutExpired:
                pass
            _end_tree(tree)
            return None
        except BaseException:
            _end_tree(tree)
            raise


def _wait_for_tree(tree: ProcessTree, timeout_at: float | None) -> bool:
    while tree.is_alive():
        if timeout_at is not None and time.monotonic() >= timeout_at:
            return False
        time.sleep(_POLL_INTERVAL_S)
    return True


def _end_tree(tree: ProcessTree) -> None:
    tree.terminate(force=False)
    while not _wait_for_tree(tree, time.monotonic() + _GRACE_PERIOD_S):
        tree.terminate(force=True)
