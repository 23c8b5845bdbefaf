"""The period review as HTML. It has no script and no `style` attribute, so a strict CSP allows it."""

import math
from collections.abc import Iterator
from pathlib import Path

from markupsafe import Markup

from ...triage.metrics import Period
from ..page.rendering import ASSET_DIRECTORY, create_environment
from ..summary import Summary
from .review import build_review
from .view import Review, format_value

STYLE_PATH = Path(__file__).parent / "period.css"


def render_period_html(summary: Summary, period: Period) -> Markup:
    """Return the review of `period` as an element that page.css and `STYLE_PATH` style."""
    return Markup(_render_template("period.html", summary, build_review(summary, period)))


def render_period_page(summary: Summary) -> Iterator[bytes]:
    """Render the review of the audit's period as one file with no external resources."""
    style = "".join(path.read_text(encoding="utf-8") for path in (ASSET_DIRECTORY / "page.css", STYLE_PATH))
    review = build_review(summary, summary.triage.period)
    yield _render_template("period_page.html", summary, review, style=Markup(style)).encode()


def _render_template(name: str, summary: Summary, review: Review, **variables: object) -> str:
    template = create_environment(summary.translate, STYLE_PATH.parent).get_template(name)
    return template.render(variables, review=review, format_value=format_value, get_axis_maximum=_get_axis_maximum)


def _get_axis_maximum(peak: int) -> int:
    """Return a round, even number that is at least `peak`."""
    unit: int = 10 ** int(math.log10(max(peak, 1)))
    return next(unit * factor for factor in (1, 2, 3, 4, 6, 8, 10) if unit * factor >= peak and unit * factor % 2 == 0)
