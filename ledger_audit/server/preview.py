"""The verdicts that a change would alter, and the confirmation that a change needs if it allows a send."""

from typing import Any, NamedTuple

import numpy as np
from flask import request
from werkzeug.wrappers import Response

from ..engine.result import AuditResult
from ..model.enums import NULL, Verdict, get_slug
from ..reporters.page.requests import truncate_to_list
from ..tables.strings import find_text_indices
from .screens import get_workspace, render_screen

MAX_KEYS = 8


class Transition(NamedTuple):
    old_verdict: str  # empty for requests that the audit did not have
    new_verdict: str
    request_count: int
    keys: list[str]


class Preview(NamedTuple):
    transitions: list[Transition]
    sendable_count: int  # requests that the change makes sendable


def compare_results(before: AuditResult | None, after: AuditResult) -> Preview:
    """Return how the verdicts of `after` differ from those of `before`, matching requests by key."""
    new = after.decisions
    keys, old_verdicts = after.get_keys(np.arange(len(new.verdict))), np.full(len(new.verdict), NULL)
    was_sendable = np.zeros(len(new.verdict), bool)
    if before:
        old = before.decisions
        indices = find_text_indices(keys, before.get_keys(np.arange(len(old.verdict))))
        old_verdicts = np.append(old.verdict, [NULL])[indices]
        was_sendable = np.append(old.is_sendable, [False])[indices]
    pairs = np.where(old_verdicts == new.verdict, NULL, (old_verdicts + 1) * len(Verdict) + new.verdict)
    transitions = []
    for pair in np.unique(pairs[pairs != NULL]).tolist():
        requests, (old_code, new_code) = np.flatnonzero(pairs == pair), divmod(pair, len(Verdict))
        verdicts = get_slug(Verdict(old_code - 1)) if old_code else "", get_slug(Verdict(new_code))
        transitions.append(Transition(*verdicts, len(requests), truncate_to_list(keys.take(requests[:MAX_KEYS]))))
    return Preview(transitions, int(np.count_nonzero(new.is_sendable & ~was_sendable)))


def is_confirmed(needs_acknowledgement: bool) -> bool:
    """Return whether the form confirms a preview of the current revision, with its checkbox if one is needed."""
    is_current = request.form.get("revision") == get_workspace().get_revision()
    return is_current and ("acknowledged" in request.form or not needs_acknowledgement)


def render_preview(title: str, preview: Preview, acknowledgement: str | None, **variables: Any) -> Response:
    """Render the screen that posts the current form again, confirmed."""
    revision = get_workspace().get_revision()
    return render_screen(
        "preview",
        title=title,
        preview=preview,
        acknowledgement=acknowledgement,
        revision=revision,
        is_outdated=request.form.get("revision", revision) != revision,
        fields=[field for field in request.form.items(multi=True) if field[0] not in ("revision", "acknowledged")],
        **variables,
    )
