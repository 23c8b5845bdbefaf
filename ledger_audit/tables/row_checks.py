"""The checks that compare the cells of a row. The engine applies them to arrays, and the pandera schema to frames."""

from collections.abc import Callable
from typing import Any, NamedTuple


class RowValues(NamedTuple):
    """Each is a NumPy array or a pandas series."""

    attempts: Any
    max_attempts: Any
    has_error: Any
    is_applied: Any  # wholly or in part


# (rule, column) -> a function that is true for the rows that break the rule
ROW_CHECKS: dict[tuple[str, str], Callable[[RowValues], Any]] = {
    ("over-limit", "attempts"): lambda rows: rows.attempts > rows.max_attempts,
    ("result-without-attempt", "error"): lambda rows: (rows.attempts == 0) & rows.has_error,
    ("result-without-attempt", "applied"): lambda rows: (rows.attempts == 0) & ~rows.has_error & rows.is_applied,
}
