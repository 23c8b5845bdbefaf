"""Database URLs. This module does not import SQLAlchemy, which takes 0.2 s."""

import os
import re
from pathlib import Path
from urllib.parse import quote


def is_url(location: str | os.PathLike[str]) -> bool:
    """Return whether `location` is a database URL rather than a path."""
    return bool(re.match(r"[\w+]{2,}://", os.fspath(location)))


def is_connection_string(location: str | os.PathLike[str]) -> bool:
    """Return whether `location` has the keyword form of libpq or ODBC, such as "host=db password=secret"."""
    pattern = r"(?i)(^|[\s;])(host|hostaddr|server|service|dbname|user|password|pwd)\s*="
    return not is_url(location) and bool(re.search(pattern, os.fspath(location)))


def redact_location(location: str | os.PathLike[str]) -> str:
    """Return `location` without a URL's password, even if it is not percent-encoded.

    Of the query parameters, only `host` and `port` stay, since they identify the server.
    """
    text = os.fspath(location)
    if not is_url(text):
        return re.sub(r"(?s)=.*", "=...", text) if is_connection_string(text) else text
    address = "&".join(re.findall(r"[?&]((?:host|port)=[\w./%:,-]+)(?=&[^@]*$|$)", text))
    text = re.sub(r"(?is)[?&]\w*(password|passwd|pwd)=.*", "", text)
    text = re.sub(r"(?s)(://[^:/]*):.*@", r"\1@", text).partition("?")[0]
    text = re.sub(r"(://[^:/@\[]*):(?!\d*(/|$))[^@]*$", r"\1", text)  # a password whose @HOST is missing
    return f"{text}?{address}" if address else text


def get_sqlite_uri(path: Path, mode: str) -> str:
    """Return the URI that opens `path` in the SQLite `mode` "ro" or "rw". Neither creates the file."""
    text = quote(os.fsencode(path.resolve().as_posix()), safe="/:")
    # An empty authority keeps a Windows UNC path valid.
    return f"file://{text if text.startswith('/') else '/' + text}?mode={mode}"
