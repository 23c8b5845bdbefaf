"""Standard output and standard error: any console encoding, a closed pipe, progress."""

import codecs
import errno
import io
import os
import platform
import re
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import LedgerError
from ..i18n.translator import Translator, get_system_language
from ..reporters.escaping import escape_control_characters
from ..reporters.formats import get_formatter

if TYPE_CHECKING:
    from ..reporters.summary import Summary
    from ..tables.arrays import Ints

_PLAIN_SYMBOLS = {"→": "->", "›": ">", "·": "|", "×": "x", "…": "...", "“": '"', "”": '"'}


def get_width() -> int:
    return min(shutil.get_terminal_size().columns, 100)


def print_text(text: str, is_escaped: bool = False) -> None:
    with _guard_stdout():
        print(text if is_escaped else _escape_lines(text))


def print_chunks(chunks: Iterator[bytes]) -> None:
    with _guard_stdout():
        _print_bytes(chunks)


def print_error(error: LedgerError, lang: str | None) -> int:
    """Print `error` to standard error and return the exit status."""
    error.lang = lang or error.lang
    _print_stderr(f"ledger-audit: {error}")
    return 2


def print_audit(
    summary: Summary, format: str, rows: Ints | None = None, everything: bool = False, spaced: bool = False
) -> None:
    """Print `summary` as "text" or through the formatter `format`. `rows` limits the listing."""
    if rows is not None or format == "csv":  # a listing has no field for these
        assumptions = [summary.describe_assumptions()] if summary.has_implicit_inputs else []
        for line in (*summary.notices, *assumptions):
            _print_stderr(line)
    with _guard_stdout():
        if format != "text":
            _print_bytes(get_formatter("json-by-file" if format == "json" else format)(summary.filter_rows(rows)))
            return
        from rich.console import Console

        from ..reporters import terminal

        screen = Console(color_system=None if os.environ.get("NO_COLOR") else "auto", highlight=False)
        if rows is None:
            terminal.print_summary(summary, screen, everything)
            print(end="\n" * spaced)
        elif len(rows):
            terminal.print_rows(summary, screen, rows)
        else:
            _print_stderr(summary.translate("terminal.no_rows"))


@contextmanager
def show_progress(lang: str | None, stage: str, name: str) -> Iterator[None]:
    if sys.stderr is None or not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (SpinnerColumn("line"), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        text = Translator(lang or get_system_language())(f"cli.{stage}", name=name)
        display.add_task(escape_control_characters(text), total=None)
        yield


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()


@contextmanager
def _guard_stdout() -> Iterator[None]:
    """Deliver everything that the block prints, or raise `LedgerError`."""
    if sys.stdout is None or sys.stdout.closed:
        raise LedgerError("stdout", cause=os.strerror(errno.EBADF))
    if isinstance(stream := sys.stdout, io.TextIOWrapper):
        if isinstance(stream.buffer, io.FileIO):  # PYTHONUNBUFFERED: a raw stream ignores a short write
            sys.stdout = stream = open(stream.fileno(), "w", encoding=stream.encoding, closefd=False)  # noqa: SIM115
        stream.reconfigure(errors="ledger_audit")
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        with suppress(OSError), Path(os.devnull).open("wb") as null:  # or the flush at exit fails again
            os.dup2(null.fileno(), sys.stdout.fileno())
        # The reader, such as `head`, closed the pipe. Windows reports that as EINVAL.
        if not (isinstance(error, BrokenPipeError) or (error.errno == errno.EINVAL and platform.system() == "Windows")):
            raise LedgerError("stdout", cause=error.strerror) from error


def _replace_unencodable(error: UnicodeError) -> tuple[str, int]:
    """Print a character that the console's encoding lacks as an escape, so that distinct keys stay distinct."""
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    return _PLAIN_SYMBOLS.get(character) or ascii(character)[1:-1], error.start + 1


codecs.register_error("ledger_audit", _replace_unencodable)


def _print_stderr(text: str) -> None:
    with suppress(OSError, ValueError):
        if sys.stderr is not None:
            print(_escape_lines(text), file=sys.stderr)


def _escape_lines(text: str) -> str:
    return re.sub(r"[^\r\n]+|\r(?!\n)", lambda line: escape_control_characters(line[0]), text)


def _print_bytes(chunks: Iterator[bytes]) -> None:
    if not _is_stdout_a_file():  # only a spreadsheet needs the byte order mark
        chunks = chain([next(chunks, b"").removeprefix(codecs.BOM_UTF8)], chunks)
    if sys.stdout.isatty():
        sys.stdout.writelines(map(_escape_lines, codecs.iterdecode(chunks, "utf-8")))
    else:
        sys.stdout.buffer.writelines(chunks)


def _is_stdout_a_file() -> bool:
    with suppress(OSError):
        return stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
    return False
