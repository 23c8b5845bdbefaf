"""`explain`: descriptions of the verdicts, reason codes, rules, columns and built-in policies."""

import math
from collections.abc import Iterator

from rich.cells import set_cell_size
from rich.console import Console
from rich.text import Text

from ..config.policy import PRESETS, load_policy
from ..errors import LedgerError
from ..i18n.translator import LANGUAGES, Translator
from ..model.aliases import find_closest_match, normalize_token
from ..model.columns import COLUMNS, NAMES
from ..model.enums import Reason, Verdict, get_slug
from ..model.rules import RULES

_VERDICTS = list(map(get_slug, Verdict))
_REASONS = {get_slug(reason): get_slug(reason.verdict) for reason in Reason}
_UNLIMITED_WAIT_COUNT = 10


def render_index(translate: Translator, width: int) -> str:
    """List every topic with the first sentence of its description."""
    groups = {
        "verdicts": {_get_title(translate, slug, f"verdict.{slug}"): f"verdict_help.{slug}" for slug in _VERDICTS},
        "reasons": {slug: f"reason.{slug}" for slug in _REASONS},
        "rules": {rule: f"rule.{rule}.what" for rule in RULES},
        "columns": {column.get_header(translate.code): f"column.{name}" for name, column in COLUMNS.items()},
        "policies": {name: f"policy.{name}" for name in PRESETS},
    }
    lines = []
    for group, keys in groups.items():
        lines += ["", translate(f"explain.{group}")]
        for name, key in keys.items():
            text = _wrap_text(translate(key).split(". ")[0].removesuffix("."), width, " " * 26)
            lines.append(f"  {set_cell_size(name, 24)}{text.lstrip()}")
    return "\n".join([*lines[1:], "", translate("explain.more")])


def render_explanation(translate: Translator, name: str, width: int) -> str:
    """Describe the topic `name`, which may be given in any language."""
    topics = {normalize_token(topic): topic for topic in (*RULES, *_VERDICTS, *PRESETS)} | NAMES
    for other in map(Translator, LANGUAGES) if not name.isascii() else ():
        topics |= {normalize_token(other(f"verdict.{slug}")): slug for slug in _VERDICTS}
        topics |= {normalize_token(other(f"rule.{rule}.title")): rule for rule in RULES}
    token = normalize_token(name)
    topic = topics.get(token, "")
    reason_lines = [
        line for slug in _REASONS if normalize_token(slug) == token for line in _describe_reason(translate, slug)
    ]
    if topic in PRESETS:
        comments = "\n".join(_wrap_text(line, width, "# ") for line in _describe_policy(translate, topic))
        return f"{comments}\n\n{PRESETS[topic].read_text(encoding='utf-8')}".rstrip()
    if topic in RULES:
        title = (
            f"{_get_title(translate, topic, f'rule.{topic}.title')} ({translate(f'severity.{RULES[topic].severity}')})"
        )
        lines = [title, "", translate(f"rule.{topic}.what"), ""]
        for part in ("why", "example", "fix"):
            lines.append(f"{translate(f'explain.{part}')}: {translate(f'rule.{topic}.{part}')}")
    elif column := COLUMNS.get(topic):
        lines = [f"{column.name} / {column.korean}", "", translate(f"column.{topic}")]
        lines += ["", translate("explain.aliases", names=", ".join(column.aliases.split()))] * bool(column.aliases)
    elif topic in _VERDICTS:
        lines = [_get_title(translate, topic, f"verdict.{topic}"), "", translate(f"verdict_help.{topic}")]
    elif reason_lines:
        lines = []
    else:
        names = [*RULES, *_VERDICTS, *_REASONS, *COLUMNS, *PRESETS, *(column.korean for column in COLUMNS.values())]
        raise LedgerError("unknown_topic", name=name, nearest=find_closest_match(name, names))
    # A reason code such as `applied` or `key_conflict` also names a column, a verdict or a rule.
    return _wrap_text("\n\n".join("\n".join(part) for part in (lines, reason_lines) if part), width)


def _describe_reason(translate: Translator, slug: str) -> list[str]:
    verdict = _REASONS[slug]
    verdict_help = f"{_get_title(translate, verdict, f'verdict.{verdict}')}: {translate(f'verdict_help.{verdict}')}"
    return [translate("explain.reason_title", code=slug), "", translate(f"reason.{slug}"), "", verdict_help]


def _get_title(translate: Translator, slug: str, key: str) -> str:
    return " ".join(dict.fromkeys([slug, translate(key)]))


def _describe_policy(translate: Translator, name: str) -> Iterator[str]:
    import numpy as np

    from ..engine.backoff import compute_backoff

    def format_range(*bounds_s: float) -> str:
        return translate("explain.seconds", seconds="–".join(dict.fromkeys(f"{round(s, 3):,g}" for s in bounds_s)))

    policy = load_policy([name])
    limit, base_s = policy.max_attempts, policy.defaults.get("base_wait_s", 1)
    wait_count = int(limit) - 1 if math.isfinite(limit) else _UNLIMITED_WAIT_COUNT
    wait = compute_backoff(np.arange(1.0, wait_count + 1), np.full(wait_count, float(base_s)), policy.backoff)
    yield from (f"{name}: {translate(f'policy.{name}')}", "")
    yield translate("explain.schedule" if "base_wait_s" in policy.defaults else "explain.example_schedule")
    for attempt, bounds_s in enumerate(zip(wait.min_s, wait.max_s, strict=True), 1):
        yield translate("explain.wait", attempt=attempt, wait=format_range(*bounds_s))
    yield translate("explain.total", attempts=wait_count + 1, wait=format_range(wait.min_s.sum(), wait.max_s.sum()))
    if math.isfinite(limit):
        yield translate("explain.calls", calls=int(limit) * policy.inner_attempts)
    else:
        yield translate("explain.unlimited_calls" if limit == math.inf else "explain.calls_from_file")


def _wrap_text(text: str, width: int, prefix: str = "") -> str:
    lines = Text(text).wrap(Console(), max(width - len(prefix), 20))
    return "\n".join((prefix + line.plain).rstrip() for line in lines)
