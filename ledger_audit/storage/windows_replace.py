"""Replace a file on Windows and keep its ACL. A renamed file would have the ACL that it inherited when created."""

import sys
from contextlib import suppress
from pathlib import Path

assert sys.platform == "win32"

import ctypes  # noqa: E402
from ctypes.wintypes import DWORD, LPCWSTR, LPDWORD, LPVOID  # noqa: E402

_REPLACEFILE_IGNORE_ACL_ERRORS = 4
_DACL_SECURITY_INFORMATION = 4
_DESCRIPTOR_HEADER_BYTES = 20
_MAX_ACL_BYTES = 65_536

_replace_file = ctypes.WinDLL("kernel32", use_last_error=True).ReplaceFileW
_replace_file.argtypes = [LPCWSTR, LPCWSTR, LPCWSTR, DWORD, LPVOID, LPVOID]
_get_file_security = ctypes.WinDLL("advapi32").GetFileSecurityW
_get_file_security.argtypes = [LPCWSTR, DWORD, LPVOID, DWORD, LPDWORD]


def replace_keeping_acl(replacement: Path, target: Path) -> None:
    """Give `replacement` the name, ACL, encryption and named streams of `target`. On `OSError`, `target` is intact."""
    # Without a backup name, errors 1176 and 1177 lose `target`.
    backup = replacement.with_suffix(".bak")
    # Copying an ACL needs WRITE_DAC, which a user of a network share may lack. An equal ACL needs no copy.
    acl = _read_acl(target)
    flags = _REPLACEFILE_IGNORE_ACL_ERRORS if acl is not None and acl == _read_acl(replacement) else 0
    if not _replace_file(str(target), str(replacement), str(backup), flags, None, None):
        error = ctypes.WinError(ctypes.get_last_error())
        if backup.exists() and not target.exists():
            backup.rename(target)
        raise error
    with suppress(OSError):  # the replacement has succeeded
        backup.unlink()


def _read_acl(path: Path) -> bytes | None:
    """Return the discretionary ACL of `path`, or None if it cannot be read."""
    descriptor, size = ctypes.create_string_buffer(_DESCRIPTOR_HEADER_BYTES + _MAX_ACL_BYTES), DWORD()
    is_read = _get_file_security(str(path), _DACL_SECURITY_INFORMATION, descriptor, len(descriptor), ctypes.byref(size))
    return descriptor.raw[_DESCRIPTOR_HEADER_BYTES:] if is_read else None
