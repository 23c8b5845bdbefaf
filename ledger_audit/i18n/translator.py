"""Messages in each language, from locales/LANG/*.toml."""

import locale
import os
import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from string import Formatter
from typing import Any

LANGUAGES = ("ko", "en")


def get_system_language() -> str:
    """Return "ko" if the locale is Korean, otherwise "en"."""
    setting = next(filter(None, map(os.environ.get, ("LC_ALL", "LC_MESSAGES", "LANG"))), None)
    return "ko" if (setting or locale.getlocale()[0] or "").lower().startswith("ko") else "en"


def _flatten_table(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten_table(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


@cache
def load_catalog(lang: str) -> dict[str, str]:
    """Return every message of `lang` by its dotted key. All languages have the same keys and placeholders."""
    paths = sorted((Path(__file__).parent / "locales" / lang).glob("*.toml"))
    return dict(entry for path in paths for entry in _flatten_table(tomllib.loads(path.read_text(encoding="utf-8"))))


class Translator(Formatter):
    """Call it with a message key. In a template, `{count:row/rows}` picks the singular or the plural."""

    def __init__(self, code: str) -> None:
        self.code = code
        self.texts = load_catalog(code)

    def __call__(self, text_key: str, /, **values: object) -> str:
        return self.format(self.texts[text_key], **values)

    def format_field(self, value: object, format_spec: str) -> str:
        if "/" in format_spec:
            return format_spec.split("/")[value != 1]
        return self(value) if isinstance(value, MessageKey) else format(value, format_spec)


class MessageKey(str):
    """A message key passed as a placeholder value. It is translated with the message that contains it."""
