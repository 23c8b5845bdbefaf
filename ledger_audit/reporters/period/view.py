"""The parts of the period review, which the HTML and the sheet lay out without further logic."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ...model.texts import format_amount, truncate_text
from ..escaping import escape_control_characters

MAX_LABEL_LENGTH = 28


class Rate(float):
    """A fraction that is shown as a percentage."""


type Value = str | int | float  # a float is an amount, unless it is a `Rate`; NaN is an empty cell


class Series(NamedTuple):
    name: str
    values: list[int]


class Chart(NamedTuple):
    """A column chart of the period's series and, where there is one, of the previous period's."""

    title: str
    labels: list[str]
    series: list[Series]


class Table(NamedTuple):
    headers: list[str]
    rows: list[list[Value]]
    alignments: str  # per column, "l" for left or "r" for right
    has_bars: bool = False  # the second column is also drawn as bars


class Figure(NamedTuple):
    label: str
    value: str
    detail: str = ""


@dataclass
class Question:
    title: str
    charts: list[Chart] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # definitions, and the reason for each figure that is left out
    figures: list[Figure] = field(default_factory=list)  # shown at the top of the review


class Review(NamedTuple):
    title: str
    scope: str
    notices: list[str]
    questions: dict[str, Question]

    @property
    def figures(self) -> list[Figure]:
        return [figure for question in self.questions.values() for figure in question.figures]


def format_value(value: Value) -> str:
    if isinstance(value, str):
        return value
    return f"{value:.1%}" if isinstance(value, Rate) else format_amount(value)


def truncate_label(text: str, length: int = MAX_LABEL_LENGTH) -> str:
    """Return users' `text` on one line of at most `length` characters, which bounds the number of printed pages."""
    return truncate_text(escape_control_characters(text), length)
