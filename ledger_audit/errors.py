"""The exception type of the public API."""

from collections.abc import Iterator
from contextlib import contextmanager

from .i18n.translator import Translator, get_system_language
from .redaction import redact_text


class LedgerError(Exception):
    """The ledger could not be audited, or an output could not be written. The message names the cause and the fix."""

    def __init__(self, code: str, /, **values: object) -> None:
        super().__init__(code)
        self.code = code
        self.values = values
        self.lang: str | None = None
        self.file: str | None = None

    def __str__(self) -> str:
        message = Translator(self.lang or get_system_language())(f"errors.{self.code}", **self.values)
        return redact_text(f"{self.file}: {message}" if self.file else message)


@contextmanager
def add_error_context(lang: str | None = None, file: str | None = None) -> Iterator[None]:
    """Set `lang` on a `LedgerError` raised in the block, and `file` unless it already names one."""
    try:
        yield
    except LedgerError as error:
        error.lang, error.file = lang or error.lang, error.file or file
        raise
