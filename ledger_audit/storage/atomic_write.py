"""Write files atomically, and never over an input or an edited file."""

import errno
import os
import stat
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import IO

from ..errors import LedgerError

_TEMPORARY_SUFFIX = ".ledger-audit.tmp"


def check_output_path(path: Path, inputs: Iterable[Path] = (), force: bool = False, replace_own: bool = True) -> None:
    """Raise `LedgerError` unless `path` is new, an unmodified output (if `replace_own`), or `force` is set."""
    with _convert_os_errors(path):
        if not path.resolve().parent.is_dir():
            raise LedgerError("no_directory")
        if not path.exists():
            return
        if not path.is_file():
            raise LedgerError("not_a_file")
        if any(source.exists() and path.samefile(source) for source in inputs):
            raise LedgerError("is_input")
        if force:
            return
        if is_open_in_spreadsheet(path):
            raise LedgerError("file_open")
        if not (replace_own and is_sealed(path)):
            raise LedgerError("not_own_output" if replace_own else "exists")


def is_open_in_spreadsheet(path: Path) -> bool:
    """Return whether Excel or LibreOffice has put its owner file beside `path`."""
    return any(path.with_name(name).exists() for name in (f"~${path.name}", f".~lock.{path.name}#"))


def is_sealed(path: Path) -> bool:
    """Return whether `path` is an output that has not been modified since it was written."""
    microseconds, remainder = divmod(path.stat().st_mtime_ns % 10**9, 1000)
    if remainder or not microseconds:
        return False
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            checksum = zlib.crc32(chunk, checksum)
    return microseconds == _compute_seal(checksum)


def write_file_atomically(
    path: Path,
    chunks: Iterable[bytes],
    seal: bool = True,
    before_replace: Callable[[], object] = lambda: None,
    sources: Sequence[Path] = (),
) -> None:
    """Write `chunks` to a temporary file, call `before_replace`, and rename the file to `path`.

    `seal` marks it as an unmodified output. It keeps the permissions of the file that it replaces. Except on Windows,
    it also keeps the owner, and grants no access that one of `sources` denies.
    """
    with _convert_os_errors(path):
        target, chunks = path.resolve(), iter(chunks)
        chunks = chain([next(chunks, b"")], chunks)
        _remove_orphans(target.parent)
        temporary = target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}{_TEMPORARY_SUFFIX}")
        try:
            checksum = 0
            with temporary.open("xb") as file:
                with suppress(OSError):  # some file systems have no locks
                    _lock_file(file)
                _set_permissions(temporary, target, sources)
                for chunk in chunks:
                    file.write(chunk)
                    checksum = zlib.crc32(chunk, checksum)
                file.flush()
                os.fsync(file.fileno())
                before_replace()
            if seal:
                with suppress(OSError):  # an unsealed file only needs --force next time
                    os.utime(temporary, ns=(time.time_ns(), int(time.time()) * 10**9 + _compute_seal(checksum) * 1000))
            try:
                _replace_file(temporary, target)
            except PermissionError:
                raise LedgerError("file_open") from None
        finally:
            temporary.unlink(missing_ok=True)


def _replace_file(temporary: Path, target: Path) -> None:
    if sys.platform == "win32" and target.exists():
        from .windows_replace import replace_keeping_acl

        replace_keeping_acl(temporary, target)
    else:
        temporary.replace(target)


def _lock_file(file: IO[bytes]) -> None:
    """Raise `OSError` if another writer has locked `file`. On Windows, an open file cannot be deleted anyway."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _remove_orphans(directory: Path) -> None:
    """Delete the temporary files that killed processes left in `directory`."""
    for path in directory.glob(f".*{_TEMPORARY_SUFFIX}"):
        with suppress(OSError):
            with path.open("rb") as file:
                _lock_file(file)
            if path.stat().st_size or time.time() - path.stat().st_mtime > 60:  # a new file is not locked yet
                path.unlink()


def _set_permissions(temporary: Path, target: Path, sources: Sequence[Path]) -> None:
    if sys.platform == "win32":
        return
    limits = [source.stat() for source in sources if source.is_file()]
    status = (target if target.exists() else temporary).stat()
    group = limits[0].st_gid if limits and not target.exists() else status.st_gid
    for owner in (-1, status.st_uid):  # only root may change the owner
        with suppress(OSError):
            os.chown(temporary, owner, group)
    mode, group = stat.S_IMODE(status.st_mode), temporary.stat().st_gid
    for limit in limits:
        other_bits = limit.st_mode & 0o007
        mode &= 0o700 | other_bits | (limit.st_mode & 0o070 if limit.st_gid == group else other_bits << 3)
    if mode != stat.S_IMODE(temporary.stat().st_mode):
        temporary.chmod(mode)


def _compute_seal(checksum: int) -> int:
    """Return the microseconds of an output's modification time, derived from its content.

    Saving the file breaks that match. It works for every format, and a CSV has no metadata field.
    """
    return checksum % 999_999 + 1


@contextmanager
def _convert_os_errors(path: Path) -> Iterator[None]:
    try:
        try:
            yield
        except OSError as error:
            code = "disk_full" if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else "unwritable"
            raise LedgerError(code, cause=error.strerror) from error
    except LedgerError as error:
        error.file = str(path)
        raise
