"""What every formatter receives: the triaged result, and the texts that several outputs share."""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from ..model.enums import SENDS, get_slug
from ..model.rules import RULES
from ..model.shell import quote_command
from ..model.texts import format_amount
from ..pipeline.observing import is_user_file
from ..tables.arrays import Ints, Mask, is_in
from ..tables.findings import count_by_rule
from ..tables.strings import StringColumn, Strings, to_string_array
from ..triage.changes import ChangeKind
from ..triage.groups import Cause
from ..triage.queue import OPEN, Section
from .commands import format_record_commands, get_ledger_arguments
from .display import build_display_columns, find_notes
from .formatting import format_clock_times, format_time
from .metric_texts import list_metrics
from .provenance import Provenance
from .receipts import ReceiptReport

MAX_COMMANDS = 5_000


class Summary(Provenance):
    """An audit in one language."""

    row_filter: Ints | None = None

    def filter_rows(self, rows: Ints | None) -> Self:
        """Return a copy whose listings contain only `rows`."""
        filtered = copy(self)
        filtered.row_filter = rows
        return filtered

    @property
    def selected_rows(self) -> Ints:
        return np.arange(len(self.result.ledger)) if self.row_filter is None else self.row_filter

    @cached_property
    def receipts(self) -> ReceiptReport | None:
        return None if self.result.receipts is None else ReceiptReport(self.result, self.translate)

    def sum_amounts(self, requests: Ints | Mask) -> float:
        """Return the total amount of `requests`, or NaN if none has an amount."""
        if not self.result.ledger.has_column("amount"):
            return np.nan
        amounts = self.result.history.last.amount[requests]
        return np.nan if np.isnan(amounts).all() else round(float(np.nansum(amounts)), 6)

    def format_total(self, requests: Ints | Mask) -> str:
        return format_amount(self.sum_amounts(requests))

    def describe_section(self, section: Section) -> str:
        """Return the title of `section` with its request count and total amount."""
        queue, title = self.triage.queue, self.translate(f"section.{get_slug(section)}")
        total = self.format_total(queue.section == section)
        key = "summary.section_with_amount" if total else "summary.section"
        return self.translate(key, title=title, count=queue.counts[section], amount=total)

    def get_notes(self, requests: Ints) -> Strings:
        """Return the latest note of each request that may be sent, and an empty string for the others."""
        return find_notes(self.result, requests, is_in(self.result.decisions.verdict[requests], SENDS))

    def get_display_columns(self) -> dict[str, StringColumn]:
        """Return the policy's `display.columns` by header, with one element per ledger row."""
        return build_display_columns(self.result.ledger, self.result.policy.display.columns)

    def get_commands(self, requests: Ints) -> Strings:
        """Return the `record` commands of each request, one a line. Only the first `MAX_COMMANDS` requests get any."""
        arguments = get_ledger_arguments(self.inputs.options) if self.inputs else []
        commands = format_record_commands(self.result, requests[:MAX_COMMANDS], arguments)
        return to_string_array(["\n".join(lines) for lines in commands] + [""] * (len(requests) - len(commands)))

    def format_time(self, seconds: float) -> str:
        return format_time(format_clock_times, seconds, self.result.zone)

    @cached_property
    def most_urgent(self) -> Section:
        return next((section for section in OPEN if self.triage.queue.counts[section]), Section.FINISHED)

    @cached_property
    def error_count(self) -> int:
        return int(self.result.findings.is_error.sum())

    @property
    def headline(self) -> str:
        section, translate = self.most_urgent, self.translate
        if self.receipts and self.receipts.headline:
            return self.receipts.headline
        if self.result.broken_lines and section > Section.TWICE:
            return translate("headline.broken", count=self.result.broken_lines)
        if section == Section.RUN:
            due = int(self.result.decisions.is_due.sum())
            return translate("headline.run" if due else "headline.wait", count=due or self.triage.queue.counts[section])
        if section != Section.FINISHED:
            return translate(f"headline.{get_slug(section)}", count=self.triage.queue.counts[section])
        ignored = count_by_rule(self.result.ignored)
        if count := self.error_count + sum(ignored[rule] for rule in ignored if RULES[rule].severity == "error"):
            return translate("headline.only_errors", count=count)
        if self.vanished_count:
            return translate("headline.vanished", count=self.vanished_count)
        return translate("headline.finished" if len(self.result.ledger) else "headline.empty")

    @property
    def vanished_count(self) -> int:
        return len(self.triage.changes.lists[ChangeKind.VANISHED].keys) if self.triage.changes else 0

    @property
    def scope(self) -> str:
        rows, requests = len(self.result.ledger), len(self.result.history.last)
        return self.translate(
            "summary.scope", rows=rows, requests=requests, now=self.format_time(np.floor(self.result.now))
        )

    @property
    def notices(self) -> list[str]:
        """Warnings that qualify the whole audit."""
        result, notices = self.result, []
        if result.broken_lines:
            notices.append(self.translate("notice.broken", count=result.broken_lines))
        if self.vanished_count:
            notices.append(self.translate("notice.vanished", count=self.vanished_count))
        for header, name in list(result.unread_headers.items())[:3]:
            notices.append(self.translate("notice.unread", header=header[:60], column=self.wording.get_header(name)))
        for error in self.inputs.journals.unwritten.values() if self.inputs else ():
            error.lang = self.translate.code
            notices.append(self.translate("notice.not_updated", cause=error))
        return notices

    @property
    def tracking_hint(self) -> str:
        """The line that names `init`, if a file without a journal has a request that may be sent."""
        inputs = self.inputs
        if not inputs or inputs.journals.locations or not is_in(self.result.decisions.verdict, SENDS).any():
            return ""
        table = next((given.table for given in inputs.tables if is_user_file(given.table)), None)
        return (
            self.translate("notice.untracked", command=quote_command(["ledger-audit", "init", table.name]))
            if table
            else ""
        )

    @property
    def finding_totals(self) -> str:
        return self.translate(
            "summary.findings", errors=self.error_count, warnings=len(self.result.findings) - self.error_count
        )

    def describe_changes(self) -> dict[ChangeKind, str]:
        lists = self.triage.changes.lists if self.triage.changes else {}
        return {
            change: f"{self.translate(f'change.{get_slug(change)}')} {len(change_set.keys):,}"
            for change, change_set in lists.items()
        }

    def describe_cause(self, cause: Cause, quote: Callable[[str], str] = str) -> str:
        error_class = self.translate("cause.class", error=self.translate(f"error.{get_slug(cause.error)}"))
        return self.translate(
            "cause.in_workflow" if cause.workflow else "cause.plain",
            count=cause.size,
            of=cause.of,
            verdicts=self.translate(f"verdicts.{get_slug(cause.verdict)}"),
            error=quote(cause.text[:60]) if cause.text else error_class,
            workflow=quote(cause.workflow[:60]),
        )

    def list_metrics(self) -> list[tuple[str, str]]:
        return list_metrics(self.triage, self.translate)
