"""Reading files and decoding them, for ledgers and policies alike."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import LedgerError

MAX_FILE_BYTES = 2_000_000_000
ENCODINGS = ["utf_8", "utf_16", "cp949", "cp1252"]


@contextmanager
def convert_read_errors(name: str | None = None) -> Iterator[None]:
    """Raise an `OSError` in the block as a `LedgerError` about the file `name`."""
    try:
        yield
    except OSError as cause:
        error = LedgerError("no_file" if isinstance(cause, FileNotFoundError) else "unreadable", cause=cause.strerror)
        error.file = name
        raise error from None


def read_bytes(path: Path) -> bytes:
    """Return the content of `path`, or raise `LedgerError`."""
    with convert_read_errors():
        if path.is_dir():
            raise LedgerError("is_directory")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise LedgerError("file_too_large")
        return path.read_bytes()


def to_utf8(data: bytes, encoding: str | None = None) -> tuple[bytes, str]:
    """Return `data` as UTF-8 without a BOM, and the name of its original encoding."""
    from charset_normalizer import from_bytes

    try:
        candidates = [codecs.lookup(encoding).name.removesuffix("-sig")] if encoding else ENCODINGS
    except LookupError:
        raise LedgerError("unknown_encoding", name=encoding) from None
    data = data.removeprefix(codecs.BOM_UTF8)
    # A ledger has too little prose for language statistics. With a minimal sample, validity alone decides.
    match = from_bytes(
        data, steps=1, chunk_size=1, threshold=10, cp_isolation=candidates, preemptive_behaviour=False
    ).best()
    if match is None:
        raise LedgerError("wrong_encoding", name=encoding) if encoding else LedgerError("not_text")
    return data if match.encoding == "utf_8" else str(match).encode(), match.encoding.upper().replace("_", "-")
