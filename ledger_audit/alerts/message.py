"""The text of an alert."""

import math
import re
from itertools import groupby
from operator import attrgetter

from ..i18n.translator import Translator
from ..model.texts import format_amount, truncate_text
from .selection import Alert

MAX_LISTED_REQUESTS = 20
# What chat clients and mail readers turn into a mention or a link. No file extension here is a top-level domain.
_ACTIVE_CHARACTERS = re.compile(
    r"(?i)@|:(?=//)|(?<=\w)[.。](?!(?:[ct]sv|xls[xm]?|jsonl?|toml|db|gz)\b)(?=[^\W\d_]{2}|\d+\.\d+\.\d)"
)


def neutralize_text(text: str, max_length: int) -> str:
    """Return users' `text` on one line, in a form that is no mention and no link.

    Every change is visible. A key that was copied with an invisible character would not be found at the target, and
    that would pass for proof that it was not applied.
    """
    text = truncate_text(" ".join(text.split()), max_length)
    text = "".join(character if character.isprintable() else "�" for character in text)
    text = _ACTIVE_CHARACTERS.sub(r"(\g<0>)", text)
    return text.replace("<", "‹").replace(">", "›").replace("](", "] (").replace("{{", "{ {")


def format_alerts(alerts: list[Alert], translate: Translator, max_length: int) -> list[str]:
    """Return a heading for each kind of `alerts`, with as many of its requests as fit in `max_length` characters."""
    groups = [list(group) for _, group in groupby(alerts, attrgetter("kind"))]
    headings = [_format_heading(group, translate) for group in groups]
    reserved_lines = [*headings, *(translate("alert.more", count=len(group)) for group in groups)]
    remaining_length, lines = max_length - sum(map(estimate_length, reserved_lines)), []
    for heading, group in zip(headings, groups, strict=True):
        listed = []
        for line in map(_format_alert, group[:MAX_LISTED_REQUESTS]):
            if estimate_length(line) > remaining_length:
                break
            remaining_length -= estimate_length(line)
            listed.append(line)
        lines += [heading, *listed]
        if 0 < len(listed) < len(group):
            lines.append(translate("alert.more", count=len(group) - len(listed)))
    return lines


def estimate_length(line: str) -> int:
    """Return the UTF-16 length of `line` with its separator and the escapes that Apprise may add."""
    return len(line.encode("utf-16-le")) // 2 + 2 + len(re.findall(r"[!-/:-@\[-`{-~]", line)) + 4 * line.count("&")


def _format_heading(alerts: list[Alert], translate: Translator) -> str:
    heading = translate(f"alert.{alerts[0].kind}", count=len(alerts))
    amounts = [alert.amount for alert in alerts if not math.isnan(alert.amount)]
    return f"{heading} {translate('alert.total', amount=format_amount(sum(amounts)))}" if amounts else heading


def _format_alert(alert: Alert) -> str:
    parts = (neutralize_text(alert.key, 100), format_amount(alert.amount), neutralize_text(alert.owner, 30))
    return f"• {' · '.join(filter(None, parts))}"
