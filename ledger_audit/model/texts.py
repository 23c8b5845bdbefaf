"""The text of amounts, and of labels and lists that have a maximum length."""

import math
from collections.abc import Sequence

ELLIPSIS = "…"


def format_amount(amount: float) -> str:
    """Format `amount` with digit grouping, and NaN as an empty string."""
    return "" if math.isnan(amount) else f"{amount:,.2f}".removesuffix(".00")


def truncate_text(text: str, max_length: int) -> str:
    """Return `text` with at most `max_length` characters, the last of which is an ellipsis if it was cut."""
    return text if len(text) <= max_length else text[: max_length - 1] + ELLIPSIS


def join_truncated(items: Sequence[str], max_count: int | None, separator: str = ", ") -> str:
    """Join the first `max_count` of `items`, and an ellipsis if there are more. None joins all."""
    shown = items[:max_count]
    return separator.join(shown if len(shown) == len(items) else [*shown, ELLIPSIS])
