"""A command and its descendants on Windows: a job object, which ends them even if this process is killed."""

import ctypes
import subprocess
import sys
from collections.abc import Sequence
from ctypes import wintypes
from typing import Any

assert sys.platform == "win32"

_CREATE_SUSPENDED = 0x4
_BASIC_ACCOUNTING_INFORMATION, _EXTENDED_LIMIT_INFORMATION = 1, 9
_LIMIT_KILL_ON_JOB_CLOSE = 0x2000

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.CreateJobObjectW.restype = wintypes.HANDLE


class _Accounting(ctypes.Structure):
    """JOBOBJECT_BASIC_ACCOUNTING_INFORMATION."""

    _fields_ = (
        ("times", ctypes.c_int64 * 4),
        ("page_fault_count", wintypes.DWORD),
        ("total_process_count", wintypes.DWORD),
        ("active_process_count", wintypes.DWORD),
        ("terminated_process_count", wintypes.DWORD),
    )


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION."""

    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set_sizes", ctypes.c_size_t * 2),
        ("active_process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("classes", wintypes.DWORD * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory_limits", ctypes.c_size_t * 4),
    )


class ProcessTree:
    def __init__(self) -> None:
        self._job = wintypes.HANDLE(_check_result(_kernel32.CreateJobObjectW(None, None)))
        self._process: subprocess.Popen[bytes] | None = None
        self._set_limits(_LIMIT_KILL_ON_JOB_CLOSE)

    def start(
        self, command: str | Sequence[str], environment: dict[str, str], descriptors: Sequence[int], options: Any
    ) -> subprocess.Popen[bytes]:
        """Start `command` suspended, so that it is in the job before it can start another process."""
        self._process = process = subprocess.Popen(command, env=environment, creationflags=_CREATE_SUSPENDED, **options)
        handle = wintypes.HANDLE(int(vars(process)["_handle"]))
        _check_result(_kernel32.AssignProcessToJobObject(self._job, handle))
        # `Popen` closes the thread's handle, which ResumeThread would need.
        if status := ctypes.WinDLL("ntdll").NtResumeProcess(handle):
            raise RuntimeError(f"NtResumeProcess failed with status {status & 0xFFFFFFFF:#x}")
        return process

    def is_alive(self) -> bool:
        """Return whether any process of the tree is running."""
        accounting = _Accounting()
        buffer = ctypes.byref(accounting), ctypes.sizeof(accounting)
        _check_result(_kernel32.QueryInformationJobObject(self._job, _BASIC_ACCOUNTING_INFORMATION, *buffer, None))
        return bool(accounting.active_process_count) or bool(self._process and self._process.poll() is None)

    def terminate(self, *, force: bool) -> None:
        """End every process of the tree. Windows has no signal that asks for it, so `force` changes nothing."""
        _check_result(_kernel32.TerminateJobObject(self._job, 1))
        if self._process:
            self._process.kill()

    def detach(self) -> None:
        """Let the remaining processes live on."""
        self._set_limits(0)

    def close(self) -> None:
        _kernel32.CloseHandle(self._job)

    def _set_limits(self, flags: int) -> None:
        limits = _Limits(flags=flags)
        buffer = ctypes.byref(limits), ctypes.sizeof(limits)
        _check_result(_kernel32.SetInformationJobObject(self._job, _EXTENDED_LIMIT_INFORMATION, *buffer))


def _check_result(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result
