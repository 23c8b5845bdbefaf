"""A file or standard input: detect its format from its content, and dispatch to the reader for that format."""

import gzip
import hashlib
import io
import os
import re
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..config.options import ReadOptions
from ..errors import LedgerError
from ..files import MAX_FILE_BYTES, read_bytes, to_utf8
from ..storage.atomic_write import is_sealed
from ..tables.matcher import HeaderMatcher
from ..tables.raw_table import RawTable
from ..tables.strings import contains_pattern
from .base import Source, SourceSkippedError
from .delimited import read_delimited

_DRM_SIGNATURES = (b"<## NASCA DRM FILE", b"\x9b DRMONE", b"SCDSA0")
_WORKBOOK_SIGNATURES = (b"PK\3\4", b"\xd0\xcf\x11\xe0")
_SQLITE_SUFFIXES = (".db", ".sqlite", ".sqlite3", "")
LEDGER_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
# With one of these errors and none of those suffixes, a discovered file is some other document.
_FORMAT_ERRORS = {"not_text", "markup", "drm", "password", "damaged_workbook", "file_too_large", "bank_format"}
_BANK_FORMATS = {
    "camt": rb"(?s)\s*<.*urn:iso:std:iso:20022:tech:xsd:camt",
    "MT940": rb"(?s)(?:.*[\r\n{:])??:20:[^\n]*\n(?:.*\n)?:25:.*\n:(?:60[FM]|34F):",
    "OFX": rb"(?s)\s*(?:OFXHEADER:|<OFX>|<\?xml.*<\?OFX)",
}
# A line whose first non-ASCII text is UTF-8: Hangul or punctuation, or an accented letter within a word.
_UTF8_LINE = (
    rb"(?m)^(?:\xef\xbb\xbf)?[^\n\x80-\xff]*"
    rb"(?:(?:[\xe1-\xed][\x80-\xbf]{2})+|[A-Za-z]\xc3[\x80-\xbf])(?:[^\x80-\xff]|$)"
)


class FileSource(Source):
    """A path, or "-" for standard input."""

    def __init__(self, spec: str | os.PathLike[str], is_discovered: bool = False) -> None:
        self.path = None if spec == "-" else Path(spec)
        self.name = os.fsencode(spec).decode(errors="replace") if self.path else "stdin"
        self.is_discovered = is_discovered
        self._stdin: bytes | None = None

    def _read_stored_bytes(self) -> bytes:
        if self.path:
            return read_bytes(self.path)
        if self._stdin is None:
            self._stdin = sys.stdin.buffer.read(MAX_FILE_BYTES + 1) if sys.stdin else b""
        if len(self._stdin) > MAX_FILE_BYTES:
            raise LedgerError("file_too_large")
        return self._stdin

    def read_bytes(self) -> bytes:
        """Return the decompressed content."""
        return _decompress(self._read_stored_bytes())

    def read_tables(self, matcher: HeaderMatcher, options: ReadOptions) -> list[RawTable]:
        if self.path and self.is_discovered and (cause := _get_skip_cause(self.path)):
            raise SourceSkippedError(cause)
        try:
            return self._read_content(matcher, options)
        except LedgerError as error:
            if self.path and self.is_discovered:
                if error.code in ("empty", "no_query"):
                    raise SourceSkippedError("empty" if error.code == "empty" else "no_header") from None
                if error.code in _FORMAT_ERRORS and LEDGER_SUFFIXES.isdisjoint(map(str.lower, self.path.suffixes)):
                    raise SourceSkippedError("other_format") from None
            raise

    def _read_content(self, matcher: HeaderMatcher, options: ReadOptions) -> list[RawTable]:
        # Only SQLite may open a database file: closing another descriptor releases this process's locks on it.
        if self.path and self.path.suffix.lower() in _SQLITE_SUFFIXES and os.path.isfile(self.path):  # noqa: PTH113
            from .database import DatabaseSource, is_sqlite_file

            if is_sqlite_file(self.path):
                return DatabaseSource(self.path).read_tables(matcher, options)
        stored = self._read_stored_bytes()
        if self.path and stored.startswith(b"SQLite format 3\0"):
            from .database import DatabaseSource

            return DatabaseSource(self.path).read_tables(matcher, options)
        data = _decompress(stored)
        if self.is_discovered and (
            is_json_audit(data) or b'<meta name="generator" content="ledger-audit' in data[:999]
        ):
            raise SourceSkippedError("report")
        with ThreadPoolExecutor(1) as pool:
            digest = pool.submit(hashlib.sha256, stored)
            tables = parse_content(data, matcher, options)
        for table in tables:
            table.sha256, table.kind = digest.result().hexdigest(), table.kind if data is stored else "gzip"
        return tables


def _get_skip_cause(path: Path) -> str | None:
    """Return why the discovered `path` is skipped without parsing it, or None."""
    if path.name.startswith((".", "~$")):
        return "hidden"
    if os.path.isdir(path):  # noqa: PTH112 (never raises)
        return "directory"
    if path.suffix.lower() in (".toml", ".md") or (os.path.exists(path) and not path.is_file()):  # noqa: PTH110
        return "other_format"
    is_report = path.suffix.lower() in (".xlsx", ".csv", ".html") and os.access(path, os.R_OK) and is_sealed(path)
    return "report" if is_report else None


def _decompress(data: bytes) -> bytes:
    if not data.startswith(b"\x1f\x8b"):
        return data
    try:
        with gzip.open(io.BytesIO(data)) as stream:
            output = io.BytesIO()
            while chunk := stream.read(1 << 22):
                if output.write(chunk) and output.tell() > MAX_FILE_BYTES:
                    raise LedgerError("file_too_large")
            return output.getvalue()
    except OSError, EOFError, zlib.error:
        raise LedgerError("damaged_gzip") from None


def is_json_audit(data: bytes) -> bool:
    """Return whether `data` is this product's JSON output. NUL is ignored because PowerShell's `>` writes UTF-16."""
    return bool(re.match(rb'\W*\{\s*"format"\s*:\s*\d+\s*,\s*"file"', data[:200].replace(b"\0", b"")))


def parse_content(data: bytes, matcher: HeaderMatcher, options: ReadOptions) -> list[RawTable]:
    """Return the tables in the file content `data`."""
    if data.startswith(_DRM_SIGNATURES):
        raise LedgerError("drm")
    if data.startswith(_WORKBOOK_SIGNATURES):
        from .workbook import read_workbook

        return read_workbook(data, matcher, options.sheet)
    if data.startswith(b"%PDF"):
        raise LedgerError("not_text")

    if _is_json(data):
        data = data.rstrip(bytes(range(128, 256)))  # a line being written may end inside a character
    encoding = None
    try:
        text, encoding = to_utf8(data, options.encoding)
    finally:
        if encoding != "UTF-8" and not options.encoding:
            _check_single_encoding(data)
    if not text or text.isspace():
        raise LedgerError("empty")
    for name, pattern in _BANK_FORMATS.items():
        if re.match(pattern, text[:1000]):
            raise LedgerError("bank_format", name=name)
    if re.match(rb"(?i)\s*(<(!|\?xml|(html|head|body|meta|style|table|div)\b)|(.+\n){0,9}MIME-Version:)", text[:2000]):
        from .html_table import read_html

        tables = read_html(text, matcher)
    elif _is_json(text):
        from .json_records import read_json

        tables = [read_json(text, matcher)]
    else:
        tables = [read_delimited(text, matcher)]
    if "\0" in "".join(tables[0].headers):
        raise LedgerError("not_text")
    for table in tables:
        table.encoding = encoding
    return tables


def _check_single_encoding(data: bytes) -> None:
    """Reject `data` if only some of its lines are UTF-8. No encoding would read one key alike on all of them."""
    try:
        data.decode()
    except UnicodeDecodeError as error:
        # Without `contains_pattern` first, `re` takes a third of a CP949 `check`.
        if b"\0" not in data[:4096] and contains_pattern(data, _UTF8_LINE) and (match := re.search(_UTF8_LINE, data)):
            utf8_line, other_line = (data.count(b"\n", 0, offset) + 1 for offset in (match.start(), error.start))
            raise LedgerError("mixed_encodings", utf8_line=utf8_line, other_line=other_line) from None


def _is_json(data: bytes) -> bool:
    """A title such as "[ops] September" is not JSON; a log whose first line was cut by rotation is."""
    return bool(re.match(rb'\s*(\[\s*[{\]]|\{\s*["}])|(?:[^\n]{0,9999}\n){1,5}\s*\{\s*"[^"]', data))
