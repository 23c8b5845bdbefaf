"""The audit on one screen."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from ..model.enums import Verdict, get_slug
from ..model.rules import RULES
from ..model.texts import join_truncated
from ..tables.arrays import Ints
from ..triage.changes import ChangeKind
from ..triage.queue import OPEN, URGENT, Section
from .escaping import escape_control_characters
from .formatting import format_amounts, format_labels, truncate_texts
from .summary import Summary

_STYLES = dict(zip(Section, ("red", "red", "yellow", "magenta", "cyan", "green", "green"), strict=True))
_PIPED_HEIGHT = 50


class Limits(NamedTuple):
    """The maximum length of each list. None is unlimited."""

    first: int | None = None  # requests in the first section
    urgent: int | None = None  # requests in each other urgent section
    requests: int | None = None  # requests in each remaining section
    actions: int | None = None  # leading sections that show their requests' actions
    commands: int | None = None  # requests in each of those sections that also show their commands
    findings: int | None = None
    groups: int | None = None


# In order of decreasing length.
_LIMITS = [
    Limits(5, 5, 5, 6, 5, 3, 3),
    Limits(5, 5, 3, 6, 1, 3, 3),
    Limits(5, 5, 3, 3, 1, 2, 2),
    Limits(5, 3, 2, 3, 1, 2, 2),
    Limits(3, 3, 1, 3, 1, 1, 1),
    Limits(3, 3, 1, 1, 1, 1, 1),
    Limits(3, 3, 1, 1, 1, 0, 1),
    Limits(3, 3, 0, 1, 1, 0, 1),
    Limits(3, 3, 0, 1, 0, 0, 1),
    Limits(3, 3, 0, 0, 0, 0, 1),
    Limits(3, 1, 0, 0, 0, 0, 0),
    Limits(1, 0, 0, 0, 0, 0, 0),
]


class Line(NamedTuple):
    text: Text
    indent: int = 0
    is_command: bool = False  # never wrapped, so that it can be copied


def print_summary(summary: Summary, console: Console, show_all: bool = False) -> None:
    """Print the most detailed summary that fits the screen."""
    height = max(console.height - 2, 22) if console.is_terminal else _PIPED_HEIGHT
    screen = _Screen(summary, show_all, console.width if console.is_terminal else 10_000)
    for limits in [Limits()] if show_all else _LIMITS:
        lines = [piece for line in screen.render_lines(limits) for piece in _wrap_line(line, console)]
        if sum(max(-(-line.cell_len // screen.width), 1) for line in lines) <= height:
            break
    if console.is_terminal:
        console.print(Text("\n").join(lines), soft_wrap=True)
    else:
        console.file.writelines(f"{line.plain.rstrip()}\n" for line in lines)


def print_rows(summary: Summary, console: Console, rows: Ints) -> None:
    """Print one line for each of `rows`."""
    result, wording = summary.result, summary.wording
    requests = result.history.request_index[rows]
    is_last = (result.row_verdicts[rows] != Verdict.SUPERSEDED).tolist()
    actions, reasons = wording.describe_actions(requests).to_pylist(), wording.describe_reasons(requests).to_pylist()
    notes = _format_notes(summary, requests)
    for prefix, has_text, action, reason, note in zip(
        _format_row_prefixes(summary, rows), is_last, actions, reasons, notes, strict=True
    ):
        text = escape_control_characters(f"{action or reason}  {note}") * has_text
        console.file.write(f"{prefix}  {text}".rstrip() + "\n")


def _wrap_line(line: Line, console: Console) -> Iterator[Text]:
    if not console.is_terminal or line.is_command or line.text.cell_len + line.indent <= console.width:
        yield Text(" " * line.indent) + line.text if line.indent else line.text
        return
    for number, piece in enumerate(line.text.wrap(console, max(console.width - line.indent - 2, 20))):
        piece.rstrip()
        yield Text(" " * (line.indent + (2 if number else 0))) + piece


def _format_locations(summary: Summary, source_indices: Ints, row_numbers: Ints) -> list[str]:
    labels, locations = summary.wording.source_labels, zip(source_indices.tolist(), row_numbers.tolist(), strict=True)
    return [f"{labels[index]}:{number}" if number else labels[index] for index, number in locations]


def _format_notes(summary: Summary, requests: Ints) -> list[str]:
    notes = truncate_texts(summary.get_notes(requests), 200).to_pylist()
    return [note and summary.translate("summary.note", note=note) for note in notes]


def _format_row_prefixes(summary: Summary, rows: Ints, max_id_length: int = 10_000) -> list[str]:
    """Return the location, IDs, verdict and amount of each row, in aligned columns."""
    ledger = summary.result.ledger
    ids = [name for name in ("run_id", "request_key") if ledger.has_column(name)]
    columns = [
        _format_locations(summary, summary.wording.get_source_indices(rows), ledger.get_row_numbers(rows)),
        *(truncate_texts(ledger.get_text(name).take_rows(rows), max_id_length).to_pylist() for name in ids),
        format_labels(summary.translate, "verdict", Verdict, summary.result.row_verdicts[rows]).to_pylist(),
    ]
    if ledger.has_column("amount"):
        amounts = format_amounts(summary.result.history.last.amount[summary.result.history.request_index[rows]])
        columns.append(pc.utf8_lpad(amounts, pc.max(pc.utf8_length(amounts)).as_py() or 0).to_pylist())
    padded = []
    for column in columns:
        texts = [escape_control_characters(text) or "-" for text in column]
        widths = [len(text) if text.isascii() else cell_len(text) for text in texts]
        max_width = min(max(widths, default=0), 80)
        padded.append([text + " " * (max_width - width) for text, width in zip(texts, widths, strict=True)])
    return list(map("  ".join, zip(*padded, strict=True)))


def _truncate_details(facts: str, width: int) -> str:
    """Drop leading facts, which are the least important, until the rest fit in `width`."""
    while facts and cell_len(facts) > width:
        facts = facts.partition(" · ")[2]
    return facts


def _build_text(*parts: str | tuple[str, str]) -> Text:
    styled = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(*((escape_control_characters(text), style) for text, style in styled))


class _Screen:
    def __init__(self, summary: Summary, show_all: bool, width: int) -> None:
        self.summary, self.translate, self.triage, self.width = summary, summary.translate, summary.triage, width
        result, wording, limits = summary.result, summary.wording, Limits() if show_all else _LIMITS[0]

        queued = {section: self.triage.queue.list_section(section, limits.requests) for section in OPEN}
        requests = np.concatenate(list(queued.values()))
        texts = (describe(requests).to_pylist() for describe in (wording.describe_facts, wording.describe_actions))
        entries = zip(
            _format_row_prefixes(summary, result.history.verdict_row[requests], 64),
            *texts,
            _format_notes(summary, requests),
            summary.get_commands(requests).to_pylist(),
            strict=True,
        )
        self.requests = {section: [next(entries) for _ in shown] for section, shown in queued.items() if len(shown)}

        self.titles = {section: summary.describe_section(section) for section in self.requests}

        self.counts = result.findings.count_by_rule()
        first = {rule: np.flatnonzero(result.findings.has_rule(rule))[: limits.findings] for rule in self.counts}
        findings = np.concatenate([np.zeros(0, int), *first.values()])
        locations = _format_locations(summary, *wording.locate_findings(findings))
        texts = (
            format_texts(findings).to_pylist() for format_texts in (wording.get_addresses, wording.describe_findings)
        )
        entries = zip(locations, *texts, strict=True)
        self.findings = {rule: [next(entries) for _ in shown] for rule, shown in first.items()}

    def render_lines(self, limits: Limits) -> Iterator[Line]:
        summary = self.summary
        yield Line(_build_text((summary.headline, f"bold {_STYLES[summary.most_urgent]}")))
        yield Line(_build_text((f"{summary.source_name} · {summary.scope}", "dim")))
        for notice in summary.notices:
            yield Line(_build_text(("! ", "bold yellow"), notice))
        for block in (
            self._render_duplicates(limits),
            self._render_receipts(),
            self._render_queue(limits),
            self._render_overview(limits),
            self._render_findings(limits),
            self._render_assumptions(limits),
        ):
            if lines := list(block):
                yield from (Line(Text()), *lines)

    def _render_duplicates(self, limits: Limits) -> Iterator[Line]:
        if (receipts := self.summary.receipts) and receipts.duplicates_title:
            yield Line(_build_text((receipts.duplicates_title, "bold red")))
            duplicates = receipts.list_duplicates(limits.first)
            for key, count, amount, entries in duplicates:
                excess = self.translate("terminal.excess", amount=amount) if amount else ""
                yield Line(
                    _build_text("  ".join(filter(None, (key, f"×{count}", excess, ""))), "  ", (entries, "dim")), 2
                )
            if len(duplicates) < len(receipts.duplicates.request):
                yield Line(_build_text((f"… {self.translate('terminal.all')}", "dim")), 2)

    def _render_receipts(self) -> Iterator[Line]:
        if receipts := self.summary.receipts:
            yield Line(_build_text((receipts.title, "bold")))
            yield from (Line(_build_text((f"{label}: ", "dim"), text), 2) for label, text in receipts.lines)
            for index, text in enumerate(receipts.next_step):
                yield Line(_build_text((("  " if index else "→ ") + text, "cyan")), 2)

    def _render_queue(self, limits: Limits) -> Iterator[Line]:
        counts, unlisted = self.triage.queue.counts, []
        for number, (section, entries) in enumerate(self.requests.items()):
            shown = entries[: limits.first if number == 0 else limits.urgent if section in URGENT else limits.requests]
            more = f"  {self.translate('terminal.shown', count=len(shown))}" if 0 < len(shown) < counts[section] else ""
            heading = _build_text((self.titles[section], f"bold {_STYLES[section]}"), (more, "dim"))
            if not shown:
                unlisted.append(heading)
                continue
            yield Line(heading)
            for index, (prefix, facts, action, note, commands) in enumerate(shown):
                has_action = limits.actions is None or number < limits.actions
                yield Line(
                    _build_text(prefix, "  ", (_truncate_details(facts, self.width - cell_len(prefix) - 4), "dim")), 2
                )
                if note:
                    yield Line(_build_text((note, "yellow")), 4)
                if has_action:
                    yield Line(_build_text("→ ", action), 4)
                if has_action and commands and (limits.commands is None or index < limits.commands):
                    yield from (Line(_build_text((f"$ {command}", "dim")), 6, True) for command in commands.split("\n"))
        if unlisted:
            yield Line(Text(" · ").join(unlisted))

    def _render_overview(self, limits: Limits) -> Iterator[Line]:
        summary, translate, triage = self.summary, self.translate, self.triage
        counts = [f"{translate(f'verdict.{get_slug(verdict)}')} {count:,}" for verdict, count in triage.counts.items()]
        yield from self._render_labelled("verdicts", " · ".join(counts))
        for cause in triage.causes.largest[: limits.groups]:
            yield from self._render_labelled("cause", summary.describe_cause(cause))
        if summary.result.ledger.has_column("owner"):
            names = [f"{owner.name[:30] or translate('summary.unowned')} {owner.size:,}" for owner in triage.owners]
            yield from self._render_labelled(
                "owners", join_truncated(names, None if limits.groups is None else 6, " · ")
            )
        if triage.changes:
            yield from self._render_labelled("since", " · ".join(summary.describe_changes().values()))
            keys = triage.changes.lists[ChangeKind.VANISHED].keys
            max_count = len(keys) if limits.groups is None else 5
            shown = truncate_texts(keys[: max_count + 1], 64).to_pylist()
            yield from self._render_labelled("vanished", join_truncated(shown, max_count))

    def _render_findings(self, limits: Limits) -> Iterator[Line]:
        summary = self.summary
        is_truncated = limits.findings is not None and any(count > limits.findings for count in self.counts.values())
        is_truncated |= limits.requests is not None and any(self.triage.queue.counts[s] > limits.requests for s in OPEN)
        yield Line(
            _build_text((summary.finding_totals, "bold"), (f"  {self.translate('terminal.all')}" * is_truncated, "dim"))
        )
        titles = {rule: f"{summary.get_rule_name(rule)} ×{count:,}" for rule, count in self.counts.items()}
        if limits.findings == 0 and titles:
            yield Line(_build_text(" · ".join(titles.values())), 2)
            return
        for rule, title in titles.items():
            severity = RULES[rule].severity
            color = "red" if severity == "error" else "yellow"
            yield Line(_build_text((self.translate(f"severity.{severity}"), color), " ", title), 2)
            for location, address, message in self.findings[rule][: limits.findings]:
                yield Line(_build_text((f"{location} {address}".rstrip(), "dim"), "  ", message), 4)

    def _render_assumptions(self, limits: Limits) -> Iterator[Line]:
        if hint := self.summary.tracking_hint:
            yield Line(_build_text((hint, "dim")))
        yield from self._render_labelled("not_checked", self.summary.not_checked, "dim")
        yield Line(_build_text((self.summary.describe_assumptions(None if limits.groups is None else 10), "dim")))

    def _render_labelled(self, key: str, text: str, style: str = "") -> Iterator[Line]:
        if text:
            yield Line(_build_text((f"{self.translate(f'label.{key}')}: ", style or "bold"), (text, style)))
