"""Quote a command line that a user will paste into the platform's shell."""

import re
import shlex
import sys
from collections.abc import Iterable

from .recordings import PLACEHOLDER

_POSIX_BARE = re.compile(r"[\w./:=+-]+")
_POSIX_ACTIVE_IN_DOUBLE_QUOTES = re.compile(r'["“”„$`%!\\]')
_WINDOWS_BARE = re.compile(r"--?[\w-]*|(?!-)[\w./:=+\\-]+")  # PowerShell splits a bare `-a.b` at the dot
# cmd.exe has only double quotes. In them PowerShell interprets these, and no escape is common to both shells.
_WINDOWS_ACTIVE_IN_DOUBLE_QUOTES = re.compile(r'["“”„`]|\$[\w?^$:({]|\\$')


def _quote_for_posix(argument: str) -> str:
    if _POSIX_BARE.fullmatch(argument):
        return argument
    # Double quotes are preferred because a report that was written on a server is often read on Windows.
    return shlex.quote(argument) if _POSIX_ACTIVE_IN_DOUBLE_QUOTES.search(argument) else f'"{argument}"'


def _quote_for_windows(argument: str, command_text: str) -> str:
    if _WINDOWS_BARE.fullmatch(argument):
        return argument
    # cmd.exe expands %NAME% and !NAME! before it parses quotes, so a pair can span two arguments.
    is_expanded = any(delimiter in argument and command_text.count(delimiter) > 1 for delimiter in "%!")
    return PLACEHOLDER if is_expanded or _WINDOWS_ACTIVE_IN_DOUBLE_QUOTES.search(argument) else f'"{argument}"'


def quote_command(arguments: Iterable[str]) -> str:
    """Return `arguments` as one line for a POSIX shell or, on Windows, for both cmd.exe and PowerShell.

    An argument that has a control character, or that no quoting keeps literal, is replaced by `PLACEHOLDER`.
    """
    printable = [argument if argument.isprintable() else PLACEHOLDER for argument in arguments]
    if sys.platform == "win32":
        command_text = "".join(printable)
        return " ".join(_quote_for_windows(argument, command_text) for argument in printable)
    return " ".join(map(_quote_for_posix, printable))
