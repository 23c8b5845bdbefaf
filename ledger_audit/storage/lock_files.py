"""Lock files beside a SQLite journal. Unlike a byte-range lock, one survives the closing of other descriptors."""

import os
import sys

from filelock import lock_descriptor

IS_WINDOWS = sys.platform == "win32"


def try_lock_file(path: str, mode: int) -> int | None:
    """Lock the file `path`, which is created with `mode`. Return its descriptor, or None if it is locked."""
    while (descriptor := _open_file(path, mode)) is not None:
        is_held = False
        try:
            if not lock_descriptor(descriptor, blocking=False):
                return None
            if is_held := os.path.samestat(os.fstat(descriptor), os.stat(path)):  # noqa: PTH116
                return descriptor
        except FileNotFoundError:
            pass  # the previous holder has unlinked the file since it was opened
        finally:
            if not is_held:
                os.close(descriptor)
    return None


def unlock_file(path: str, descriptor: int) -> None:
    """Release and remove a lock file."""
    # POSIX must unlink before it unlocks. Windows can only unlink a file that no process has open.
    if IS_WINDOWS:
        os.close(descriptor)
    try:  # noqa: SIM105 (`suppress` and `Path` would add a twentieth to the time of a new key)
        os.unlink(path)  # noqa: PTH108
    except OSError:
        pass
    if not IS_WINDOWS:
        os.close(descriptor)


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
