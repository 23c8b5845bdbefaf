"""The handover note: Markdown that lists the most urgent work first and fits in a chat message."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from ...model.enums import get_slug
from ...model.shell import quote_command
from ...tables.arrays import Ints
from ...triage.changes import ChangeKind
from ...triage.queue import OPEN, URGENT, Section
from ..commands import get_ledger_arguments
from ..escaping import escape_control_characters
from ..formatting import format_amounts, format_clock_times
from ..summary import Summary
from .listing import Item, Listing
from .wording import create_app_summary

MAX_CHARACTERS = 3_900
# If the Stop now keys alone exceed `MAX_CHARACTERS`, the rest of the note gets this many characters.
OVERFLOW_CHARACTERS = 2_000
MAX_DETAILED_ITEMS = 40
MAX_MINOR_KEYS = 20  # of a section that is not urgent
MAX_OWNERS = 10
_MAX_KEYS = MAX_CHARACTERS // len("`K`, ")
# The parts of the note, in the order in which they appear.
_PARTS: tuple[str | Section, ...] = (
    "title",
    "duplicates",
    Section.STOP,
    "scope",
    *OPEN[1:],
    "receipts",
    "owners",
    "changes",
    "footer",
)

type PartName = str | Section


class _Note:
    """The parts of a note that stays within `max_length` characters."""

    def __init__(self, stop_keys: str) -> None:
        self.parts: dict[PartName, str] = dict.fromkeys(_PARTS, "")
        self.parts[Section.STOP] = stop_keys
        length = len(self.join_parts())
        self.max_length = MAX_CHARACTERS if length <= MAX_CHARACTERS else length + OVERFLOW_CHARACTERS

    def join_parts(self) -> str:
        return "\n\n".join(filter(None, self.parts.values())) + "\n"

    def _get_capacity(self, name: PartName) -> int:
        return self.max_length - 1 - sum(len(text) + 2 for other, text in self.parts.items() if text and other != name)

    def set_part(self, name: PartName, lines: Iterable[str]) -> None:
        """Replace the part `name` with `lines`, if they fit."""
        if len(text := "\n".join(lines)) <= self._get_capacity(name):
            self.parts[name] = text

    def fill_part(self, name: PartName, generate_lines: Callable[[int], Iterable[str]], max_count: int) -> bool:
        """Set the part `name` to the longest `generate_lines(count)` that fits. Return whether that is `max_count`."""

        def get_length(count: int) -> int:
            return len("\n".join(generate_lines(count)))

        capacity = self._get_capacity(name)
        # The complete list has no "and N more", so it can be shorter than the one before it.
        is_complete = get_length(max_count) <= capacity
        count = max_count if is_complete else bisect_right(range(max_count), capacity, key=get_length) - 1
        self.set_part(name, generate_lines(max(count, 0)))
        return is_complete


def render_handover(summary: Summary) -> Iterator[bytes]:
    """Render the handover note as UTF-8 Markdown."""
    yield build_handover_note(summary).encode()


def build_handover_note(summary: Summary) -> str:
    """Return every Stop now key, then as much as fits in `MAX_CHARACTERS`, adding parts in order of urgency."""
    summary = create_app_summary(summary)
    listing, translate = Listing(summary), summary.translate
    every_request = listing.match_filters({})
    sections = {s: listing.list_requests(s, every_request) for s in OPEN if listing.queue.counts[s]}
    stop_requests = listing.queue.list_section(Section.STOP)
    note = _Note(", ".join(_quote_code(key, None) for key in summary.result.get_keys(stop_requests).to_pylist()))

    def add_keys(section: Section, max_count: int) -> bool:
        requests = sections.get(section, stop_requests[:0])
        count = min(len(requests), max_count)
        return not count or note.fill_part(section, partial(_generate_key_lines, summary, section, requests), count)

    def add_details(section: Section) -> None:
        if 0 < len(sections.get(section, ())) <= _MAX_KEYS:
            items = listing.split_items(sections[section], MAX_DETAILED_ITEMS + 1)
            if len(items) <= MAX_DETAILED_ITEMS:
                note.set_part(section, _generate_detail_lines(listing, section, items))

    if len(stop_requests):
        note.set_part(Section.STOP, [_format_heading(summary, Section.STOP, stop_requests), note.parts[Section.STOP]])
    note.set_part("title", [f"# {translate('handover.title')}\n\n**{summary.headline}**"])
    for section in OPEN[1:]:
        if section in sections:
            note.set_part(section, _generate_key_lines(summary, section, sections[section], 0))
    notices = (f"\n> {_escape_markdown(notice)}" for notice in summary.notices)
    note.set_part("scope", [f"{_quote_code(summary.file)} · {summary.scope}", *notices])
    note.fill_part("duplicates", partial(_generate_duplicate_lines, summary), _MAX_KEYS)
    if not all(add_keys(section, _MAX_KEYS) for section in URGENT[1:]):
        return note.join_parts()

    note.fill_part("changes", partial(_generate_change_lines, summary), MAX_MINOR_KEYS)
    has_capacity = all(add_keys(section, MAX_MINOR_KEYS) for section in OPEN if section not in URGENT)
    for section in URGENT:
        add_details(section)
    note.fill_part("owners", partial(_generate_owner_lines, summary), MAX_OWNERS)
    for section in OPEN[len(URGENT) :] if has_capacity else ():
        add_details(section)
    if summary.receipts:
        lines = (f"- {_escape_markdown(f'{label}: {text}')}" for label, text in summary.receipts.lines)
        note.set_part("receipts", [f"## {summary.receipts.title}", *lines])
    note.set_part("footer", _generate_footer_lines(summary))
    return note.join_parts()


def format_serve_command(summary: Summary) -> str:
    """Return the command that lists every request of `summary` in the review app."""
    arguments = get_ledger_arguments(summary.inputs.options) if summary.inputs else []
    # `serve` takes every source as an argument.
    return quote_command(["ledger-audit", "serve", *([word for word in arguments if word != "--source"] or ["LEDGER"])])


def _quote_code(text: str, max_length: int | None = 80) -> str:
    """Return `text` as a code span, in which it cannot become a link, an image or a mention."""
    text = escape_control_characters(text) or "-"
    if max_length and len(text) > max_length:
        text = text[: max_length - 1] + "…"
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _generate_duplicate_lines(summary: Summary, count: int) -> Iterator[str]:
    if summary.receipts and summary.receipts.duplicates_title:
        yield f"## {summary.receipts.duplicates_title}"
        for duplicate in summary.receipts.list_duplicates(count):
            yield f"- {_quote_code(duplicate.key)} ×{duplicate.count} {duplicate.amount}".rstrip()
        yield from _describe_omitted(summary, len(summary.receipts.duplicates.request) - count)


def _generate_owner_lines(summary: Summary, count: int) -> Iterator[str]:
    translate, owners = summary.translate, summary.triage.owners
    if not (owners and count):
        return
    yield f"## {translate('handover.by_owner')}"
    for owner in owners[:count]:
        counts = (f"{translate(f'section.{get_slug(section)}')} {size:,}" for section, size in owner.sections.items())
        name = _quote_code(owner.name, 30) if owner.name else translate("summary.unowned")
        yield f"- **{name}** {' · '.join(counts)}"
    yield from _describe_omitted(summary, len(owners) - count)


def _generate_change_lines(summary: Summary, count: int) -> Iterator[str]:
    if changes := summary.triage.changes:
        translate, keys = summary.translate, changes.lists[ChangeKind.VANISHED].keys
        yield f"## {translate('label.since')}\n{' · '.join(summary.describe_changes().values())}"
        yield from (f"- {translate('change.vanished')}: {_quote_code(key)}" for key in keys[:count].to_pylist())
        yield from _describe_omitted(summary, len(keys) - count)


def _generate_footer_lines(summary: Summary) -> Iterator[str]:
    translate = summary.translate
    yield summary.finding_totals
    assumptions = (f"{name} {_quote_code(value, 120)}" for name, value in summary.list_assumptions().items())
    yield f"\n{translate('label.assumed')}: {' · '.join(assumptions)}"
    if summary.not_checked:
        yield f"\n{translate('label.not_checked')}: {summary.not_checked}"


def _escape_markdown(text: str) -> str:
    """Escape a sentence that quotes cell text, so that no part of it becomes a link, an image or a mention."""
    text = re.sub(r"[\\`*\[\]<]", r"\\\g<0>", escape_control_characters(text))
    return re.sub(r"@|:(?=//)", r"(\g<0>)", text)


def _format_heading(summary: Summary, section: Section, requests: Ints) -> str:
    name, total = get_slug(section), summary.format_total(requests)
    heading = f"## {summary.translate(f'section.{name}')} ({len(requests):,})"
    heading += f" · {summary.translate('page.total')} {total}" if total else ""
    return f"{heading}\n{summary.translate(f'section_help.{name}')}"


def _generate_key_lines(summary: Summary, section: Section, requests: Ints, count: int) -> Iterator[str]:
    yield _format_heading(summary, section, requests)
    yield _join_keys(summary, requests, count)


def _generate_detail_lines(listing: Listing, section: Section, items: list[Item]) -> Iterator[str]:
    yield _format_heading(listing.summary, section, np.concatenate([item.requests for item in items]))
    for item in items:
        yield from _generate_item_lines(listing, item, _MAX_KEYS if section in URGENT else MAX_MINOR_KEYS)


def _join_keys(summary: Summary, requests: Ints, count: int) -> str:
    """Return the first `count` keys of `requests` with their send conditions, and the number of the others."""
    keys = summary.result.get_keys(requests[:count]).to_pylist()
    conditions = _describe_send_conditions(summary, requests[:count])
    labels = [_quote_code(key, None) + condition for key, condition in zip(keys, conditions, strict=True)]
    omitted = [summary.translate("handover.more", count=len(requests) - count)] * (len(requests) > count)
    return ", ".join(labels + omitted)


def _generate_item_lines(listing: Listing, item: Item, max_keys: int) -> Iterator[str]:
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
    yield f"  {_join_keys(summary, item.requests, max_keys)}"


def _generate_request_lines(summary: Summary, requests: Ints) -> Iterator[str]:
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
        yield f"- {_quote_code(key, None)} ({details}) {reason}{condition}"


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
