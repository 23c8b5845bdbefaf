"""A command and its descendants on POSIX. They stay in this process group, so they can prompt on the terminal."""

import os
import select
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import psutil

assert sys.platform != "win32"


class ProcessTree:
    """A descendant is known by its parent, by a variable in its environment, or by a pipe that it has inherited."""

    def __init__(self) -> None:
        self._variable = f"LEDGER_AUDIT_TREE_{os.urandom(8).hex()}"
        self._process: subprocess.Popen[bytes] | None = None
        self._members: set[psutil.Process] = set()
        self._read_descriptor: int | None = None

    def start(
        self, command: str | Sequence[str], environment: dict[str, str], descriptors: Sequence[int], options: Any
    ) -> subprocess.Popen[bytes]:
        """Start `command`, which inherits `descriptors`."""
        self._read_descriptor, write_descriptor = os.pipe()
        try:
            environment = environment | {self._variable: "1"}
            self._process = subprocess.Popen(
                command, env=environment, pass_fds=(*descriptors, write_descriptor), **options
            )
        finally:
            os.close(write_descriptor)
        return self._process

    def is_alive(self) -> bool:
        """Return whether any process of the tree is running."""
        if self._find_members():
            return True
        if self._process:
            self._process.wait()
        return self._read_descriptor is not None and not select.select([self._read_descriptor], [], [], 0)[0]

    def terminate(self, *, force: bool) -> None:
        """Send SIGTERM, or SIGKILL with `force`, to every process of the tree."""
        for process in self._find_members():
            with suppress(psutil.Error):
                process.send_signal(signal.SIGKILL if force else signal.SIGTERM)

    def detach(self) -> None:
        """Let the remaining processes live on, as they do by default."""

    def close(self) -> None:
        if self._read_descriptor is not None:
            os.close(self._read_descriptor)

    def _find_members(self) -> set[psutil.Process]:
        if self._process and self._process.poll() is None:
            self._members.add(psutil.Process(self._process.pid))
        for process_id in psutil.pids():
            with suppress(psutil.Error, OSError):
                if self._variable in (process := psutil.Process(process_id)).environ():
                    self._members.add(process)
        for process in list(self._members):
            with suppress(psutil.Error):
                self._members.update(process.children(recursive=True))
        self._members = set(filter(_is_running, self._members))
        return self._members


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
