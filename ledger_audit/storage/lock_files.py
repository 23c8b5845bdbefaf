"""Lock files beside a SQLite journal. Unlike a byte-range lock, one survives the closing of other descriptors."""

import glob
import os
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress

from filelock import lock_descriptor

IS_WINDOWS = sys.platform == "win32"
_LOCK_COUNT_FOR_HOLDER = 20  # a holder file does not pay for a short script


class LockFiles:
    """The lock files of one session, named after the journal's `path`.

    On POSIX, a session that is used repeatedly keeps one locked holder file, and takes a lock by linking to it. To
    other processes the link is an ordinary locked file. Not creating an inode saves a sixth of the time of a new key.
    """

    def __init__(self, path: str, mode: int) -> None:
        self._path, self._mode, self._lock_count = path, mode, 0
        self._holder_path = f"{path}-{os.urandom(8).hex()}.holder"
        self._holder_descriptor: int | None = None
        self.close: Callable[[], object] = lambda: None

    def try_lock(self, name: str) -> int | None:
        """Take the lock `name`, and return the descriptor that holds it, or None if it is held."""
        path, self._lock_count = f"{self._path}-{name}.lock", self._lock_count + 1
        if self._lock_count == _LOCK_COUNT_FOR_HOLDER and not IS_WINDOWS:
            self._create_holder()
        if self._holder_descriptor is not None:
            try:
                os.link(self._holder_path, path)
                return self._holder_descriptor
            except OSError:
                pass  # the lock is held or abandoned, or the file system has no hard links
        return _try_lock_file(path, self._mode)

    def unlock(self, name: str, descriptor: int) -> None:
        """Release the lock `name` and remove its file."""
        if descriptor == self._holder_descriptor:
            _remove_file(f"{self._path}-{name}.lock")
        else:
            _unlock_file(f"{self._path}-{name}.lock", descriptor)

    def _create_holder(self) -> None:
        for path in glob.glob(f"{glob.escape(self._path)}-*.holder"):  # noqa: PTH207
            with suppress(OSError):  # remove those of killed processes
                if (descriptor := _try_lock_file(path, self._mode)) is not None:
                    _unlock_file(path, descriptor)
        if (descriptor := _try_lock_file(self._holder_path, self._mode)) is not None:
            self._holder_descriptor = descriptor
            self.close = weakref.finalize(self, _close_holder, self._holder_path, descriptor, os.getpid())


def _close_holder(path: str, descriptor: int, owner_process_id: int) -> None:
    if owner_process_id == os.getpid():
        _remove_file(path)
    os.close(descriptor)


def _try_lock_file(path: str, mode: int) -> int | None:
    """Lock the file `path`, which is created with `mode`. Return its descriptor, or None if it is locked."""
    while (descriptor := _open_file(path, mode)) is not None:
        is_held = False
        try:
            if not lock_descriptor(descriptor, blocking=False):
                return None
            if not os.path.samestat(os.fstat(descriptor), status := os.stat(path)):  # noqa: PTH116
                continue
            if is_held := status.st_nlink == 1:
                return descriptor
            os.unlink(path)  # noqa: PTH108 (a killed process linked it to other locks, which this one must not hold)
        except FileNotFoundError:
            pass  # the previous holder has unlinked the file since it was opened
        finally:
            if not is_held:
                os.close(descriptor)
    return None


def _unlock_file(path: str, descriptor: int) -> None:
    """Release and remove a lock file."""
    # POSIX must unlink before it unlocks. Windows can only unlink a file that no process has open.
    if IS_WINDOWS:
        os.close(descriptor)
    _remove_file(path)
    if not IS_WINDOWS:
        os.close(descriptor)


def _remove_file(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)  # noqa: PTH108


def _open_file(path: str, mode: int) -> int | None:
    """Return a descriptor of `path`, or None while its holder is deleting it."""
    try:
        return os.open(path, os.O_RDWR | os.O_CREAT, mode)
    except PermissionError:
        pass
    try:
        return os.open(path, os.O_RDONLY)  # another user's file, created under a umask
    except FileNotFoundError:
        pass
    except PermissionError:
        if not IS_WINDOWS:  # Windows denies access to a file whose deletion is pending
            raise
    probe_path = f"{path}.{os.urandom(6).hex()}"
    os.close(os.open(probe_path, os.O_RDWR | os.O_CREAT, mode))  # raises if the directory is read-only
    os.unlink(probe_path)  # noqa: PTH108
    return None
