"""Escape users' text for display."""

import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def escape_control_characters(text: str) -> str:
    """Return `text` on one line, with escapes for the characters that could move the cursor or reorder text."""
    return _CONTROL.sub(lambda code: " " if code[0] in "\t\r\n" else ascii(code[0])[1:-1], text)
