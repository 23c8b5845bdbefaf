"""The handover note: Markdown that lists the most urgent work first and fits in a chat message."""

import re
from collections.abc import Iterator

import numpy as np

from ..model.enums import get_slug
from ..tables.arrays import Ints
from ..triage.changes import Change
from ..triage.queue import OPEN, URGENT, Section
from .commands import get_ledger_arguments, quote_argument
from .escaping import escape_control_characters
from .formatting import format_amounts, format_clock_times
from .page.listing import Item, Listing
from .summary import Summary

MAX_CHARACTERS = 3_900
# Stop now is never cut. However long it is, the sections after it get this many characters.
MIN_BODY_CHARACTERS = 2_000
MAX_DETAILED_REQUESTS = 10
_LIMITS = (40, 20, 12, 8, 5, 3, 2, 1, 0)


def render_handover(summary: Summary) -> Iterator[bytes]:
    """Render the handover note as UTF-8 Markdown."""
    yield build_handover_note(summary, Listing(summary)).encode()


def build_handover_note(summary: Summary, listing: Listing) -> str:
    """Return every Stop now key, then the most detailed list of other work that fits in `MAX_CHARACTERS`."""
    head = "\n".join(_generate_head(summary, listing))
    every_request = listing.match_filters({})
    requests = {section: listing.list_requests(section, every_request) for section in OPEN[1:]}
    for limit in _LIMITS:
        body = "\n".join(_generate_body(summary, listing, requests, limit))
        if len(body) <= max(MAX_CHARACTERS - len(head), MIN_BODY_CHARACTERS):
            break
    return f"{head}\n{body}\n"


def format_serve_command(summary: Summary) -> str:
    """Return the command that lists every request of `summary` in the review app."""
    arguments = get_ledger_arguments(summary.inputs.options) if summary.inputs else []
    # `serve` takes every source as an argument.
    words = [quote_argument(argument) or "LEDGER" for argument in arguments if argument != "--source"]
    return " ".join(["ledger-audit serve", *(words or ["LEDGER"])])


def _quote_code(text: str, max_length: int | None = 80) -> str:
    """Return `text` as a code span, in which it cannot become a link, an image or a mention."""
    text = escape_control_characters(text) or "-"
    if max_length and len(text) > max_length:
        text = text[: max_length - 1] + "…"
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _generate_head(summary: Summary, listing: Listing) -> Iterator[str]:
    yield f"# {summary.translate('handover.title')}\n\n**{summary.headline}**"
    if summary.receipts and summary.receipts.duplicates_title:
        yield f"\n## {summary.receipts.duplicates_title}"
        for duplicate in summary.receipts.list_duplicates(MAX_DETAILED_REQUESTS):
            yield f"- {_quote_code(duplicate.key)} ×{duplicate.count} {duplicate.amount}".rstrip()
    if len(requests := listing.queue.list_section(Section.STOP)):
        yield _format_heading(summary, Section.STOP, requests)
        if len(requests) <= MAX_DETAILED_REQUESTS:
            yield from _generate_request_lines(summary, requests, max_key_length=None)
        else:
            yield ", ".join(_quote_code(key, None) for key in summary.result.get_keys(requests).to_pylist())


def _generate_body(summary: Summary, listing: Listing, requests: dict[Section, Ints], limit: int) -> Iterator[str]:
    translate, triage = summary.translate, summary.triage
    yield f"\n{_quote_code(summary.file)} · {summary.scope}"
    yield from (f"\n> {_escape_markdown(notice)}" for notice in summary.notices)
    for section, members in requests.items():
        if len(members):
            yield _format_heading(summary, section, members)
            section_limit = limit if section in URGENT else limit // 2
            items = listing.split_items(members, section_limit)
            for item in items:
                yield from _generate_item_lines(listing, item, section_limit)
            yield from _describe_omitted(summary, len(members) - sum(len(item.requests) for item in items))

    if summary.receipts:
        yield f"\n## {summary.receipts.title}"
        yield from (f"- {_escape_markdown(f'{label}: {text}')}" for label, text in summary.receipts.lines)
    if triage.owners:
        yield f"\n## {translate('handover.by_owner')}"
    owners = triage.owners[: max(limit, 3)]
    for owner in owners:
        counts = (f"{translate(f'section.{get_slug(section)}')} {count:,}" for section, count in owner.sections.items())
        name = _quote_code(owner.name, 30) if owner.name else translate("summary.unowned")
        yield f"- **{name}** {' · '.join(counts)}"
    yield from _describe_omitted(summary, len(triage.owners) - len(owners))

    if triage.changes:
        yield f"\n## {translate('label.since')}\n{' · '.join(summary.describe_changes().values())}"
        keys = triage.changes.lists[Change.VANISHED].keys
        yield from (f"- {translate('change.vanished')}: {_quote_code(key)}" for key in keys[:limit].to_pylist())
        yield from _describe_omitted(summary, len(keys) - limit)
    yield f"\n{summary.finding_totals}"
    if summary.not_checked:
        yield f"\n{translate('label.not_checked')}: {summary.not_checked}"
    assumptions = (f"{name} {_quote_code(value, 120)}" for name, value in summary.list_assumptions().items())
    yield f"\n{translate('label.assumed')}: {' · '.join(assumptions)}"


def _escape_markdown(text: str) -> str:
    """Escape a sentence that quotes cell text, so that no part of it becomes a link, an image or a mention."""
    text = re.sub(r"[\\`*\[\]<]", r"\\\g<0>", escape_control_characters(text))
    return re.sub(r"@|:(?=//)", "\\g<0>\u200b", text)


def _format_heading(summary: Summary, section: Section, requests: Ints) -> str:
    name, total = get_slug(section), summary.format_total(requests)
    heading = f"\n## {summary.translate(f'section.{name}')} ({len(requests):,})"
    heading += f" · {summary.translate('page.total')} {total}" if total else ""
    return f"{heading}\n{summary.translate(f'section_help.{name}')}"


def _generate_item_lines(listing: Listing, item: Item, limit: int) -> Iterator[str]:
    summary = listing.summary
    if item.incident < 0:
        yield from _generate_request_lines(summary, item.requests)
        return
    causes = (texts[item.incident].as_py() for texts in (listing.incident_errors, listing.incident_workflows))
    parts = [
        f"**{summary.translate('page.request_count', count=len(item.requests))}**",
        *map(_quote_code, filter(None, causes)),
        f"{summary.translate('page.total')} {total}" if (total := summary.format_total(item.requests)) else "",
    ]
    yield f"- {' · '.join(filter(None, parts))}: {summary.wording.describe_reasons(item.requests[:1])[0].as_py()}"
    yield f"  → {_escape_markdown(listing.describe_shared_action(item.requests))}"
    requests = item.requests[:limit]
    keys, conditions = summary.result.get_keys(requests).to_pylist(), _describe_send_conditions(summary, requests)
    labels = [_quote_code(key) + condition for key, condition in zip(keys, conditions, strict=True)]
    omitted = [summary.translate("handover.more", count=len(item.requests) - limit)] * (len(item.requests) > limit)
    yield f"  {', '.join(labels + omitted)}"


def _generate_request_lines(summary: Summary, requests: Ints, max_key_length: int | None = 80) -> Iterator[str]:
    result, last = summary.result, summary.result.history.last
    texts = (
        result.get_keys(requests),
        summary.wording.describe_locations(result.history.verdict_row[requests]),
        result.ledger.get_labels("owner", last.owner[requests]),
        format_amounts(last.amount[requests]),
        summary.wording.describe_reasons(requests),
    )
    columns = (*(text.to_pylist() for text in texts), _describe_send_conditions(summary, requests))
    for key, location, owner, amount, reason, condition in zip(*columns, strict=True):
        details = " · ".join(filter(None, (_escape_markdown(location), owner and _quote_code(owner, 30), amount)))
        yield f"- {_quote_code(key, max_key_length)} ({details}) {reason}{condition}"


def _describe_send_conditions(summary: Summary, requests: Ints) -> Iterator[str]:
    """Yield, for each request that may be sent, its note and the time from which it is due."""
    decisions, translate = summary.result.decisions, summary.translate
    due_times = np.where((decisions.is_sendable & ~decisions.is_due)[requests], decisions.next_run_at[requests], np.nan)
    times = format_clock_times(due_times, summary.result.zone).to_pylist()
    for time, note in zip(times, summary.get_notes(requests).to_pylist(), strict=True):
        parts = (
            time and translate("page.due_at", time=time),
            note and f"{translate('head.note')}: {_quote_code(note, 120)}",
        )
        yield "".join(f" ({part})" for part in parts if part)


def _describe_omitted(summary: Summary, count: int | np.integer) -> Iterator[str]:
    if count > 0:
        yield f"- {summary.translate('handover.more', count=count)}"
