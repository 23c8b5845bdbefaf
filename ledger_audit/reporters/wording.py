"""Put findings, reasons and next steps into words, for just the ones asked for."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..engine.actions import ActionBatch
from ..engine.context import SCHEDULED_STATES
from ..model.actions import ActionKind
from ..model.enums import Error, Reason, Verdict
from ..model.recordings import MARKS, STRUCK_MARK
from ..tables.arrays import Ints, Mask, is_filled, is_in, select_first_match
from ..tables.exports import is_team_sheet
from ..tables.findings import FindingBatch
from ..tables.strings import Strings, to_string_array
from .commands import flag_export_sources
from .formatting import (
    fill_template,
    format_amounts,
    format_by_case,
    format_clock_times,
    format_labels,
    format_numbers,
    join_sentences,
    truncate_texts,
)
from .locations import MAX_QUOTED_LENGTH, LocationFormatter
from .receipt_reasons import describe_receipts


class Wording(LocationFormatter):
    """Methods take indices of findings or requests and return one text for each."""

    def describe_findings(self, findings: Ints) -> Strings:
        all_findings = self.result.findings

        def describe_batch(number: int, elements: Ints) -> Strings:
            batch = all_findings.batches[number]
            values = partial(self._get_finding_value, batch, all_findings.offset[findings[elements]])
            return fill_template(self.translate.texts[f"rule.{batch.rule}.{batch.variant}"], len(elements), values)

        return format_by_case(all_findings.batch_index[findings], describe_batch)

    def _get_finding_value(self, batch: FindingBatch, offsets: Ints, name: str) -> Strings | str:
        if name in batch.values:
            value = batch.values[name]
            if not isinstance(value, str) and value.dtype == object:
                return to_string_array(value[offsets].tolist())
            format_values = format_amounts if name.endswith("_amount") else format_numbers
            return value if isinstance(value, str) else format_values(value[offsets])
        rows = batch.rows[offsets]
        match name:
            case "column":
                return self.get_headers(batch.column, rows)
            case "column_name":
                return str(batch.column)
            case "value":
                return truncate_texts(self.ledger.get_text(str(batch.column)).take_rows(rows), MAX_QUOTED_LENGTH)
            case "related" if batch.related is not None:
                return self.describe_row_numbers(batch.related[offsets])
            case "related_value" if batch.related is not None:
                return truncate_texts(
                    self.ledger.get_text(str(batch.column)).take_rows(batch.related[offsets]), MAX_QUOTED_LENGTH
                )
        return self._get_request_value(self.history.request_index[rows], name)

    # Requests

    def describe_reasons(self, requests: Ints) -> Strings:
        decisions = self.decisions
        at_limit = decisions.is_at_limit[requests]
        also = self._describe_where(
            requests, at_limit & (decisions.verdict[requests] == Verdict.RECONCILE), "reason.also_at_limit"
        )
        return join_sentences(format_labels(self.translate, "reason", Reason, decisions.reason[requests]), also)

    def describe_actions(self, requests: Ints) -> Strings:
        """Return each request's actions as one text; empty for a finished request."""
        batches = self.result.get_actions(requests)
        texts = [self._describe_action(batch, requests[batch.indices]) for batch in batches]
        indices = np.concatenate([np.zeros(0, int), *(batch.indices for batch in batches)])
        offsets = np.append(0, np.cumsum(np.bincount(indices, minlength=len(requests)))).astype(np.int32)
        ordered = pa.concat_arrays([to_string_array([]), *texts]).take(np.argsort(indices, kind="stable"))
        return pc.binary_join(pa.ListArray.from_arrays(offsets, ordered), " ")

    def _describe_action(self, batch: ActionBatch, requests: Ints) -> Strings:
        if batch.action.code.startswith("receipts_"):
            return describe_receipts(self.result, self.translate, requests)

        def get_value(indices: Ints, name: str) -> Strings | str:
            if name == "cell" or name.endswith("_cell"):
                column = str(batch.action.column) if name == "cell" else name.removesuffix("_cell")
                return self.describe_cells(column, batch.rows[indices])
            return self._get_request_value(requests[indices], name)

        def describe_case(is_export: int, indices: Ints) -> Strings:
            texts, code = self.translate.texts, batch.action.code
            template = (is_export and texts.get(f"export_step.{code}")) or texts[f"step.{code}"]
            return fill_template(template, len(indices), partial(get_value, indices))

        # Nobody can edit the cells of a database or of a scheduler's export, so their actions name none.
        is_export = flag_export_sources(self.ledger).astype(np.int8)
        if batch.action.kind == ActionKind.VERIFY:  # a team's sheet has no cell for the answer either
            is_export |= [is_team_sheet(source) and "applied" not in source.layout for source in self.ledger.sources]
        if batch.action.code == "give_up":
            is_export |= [is_team_sheet(source) or source.table.is_recorded for source in self.ledger.sources]
        return format_by_case(is_export[self.get_source_indices(batch.rows)], describe_case)

    def describe_backoff(self, requests: Ints) -> Strings:
        """How each retry's wait comes about; empty for other verdicts."""
        decisions, last = self.decisions, self.history.last
        wait, min_s, max_s = (
            values[requests] for values in (decisions.wait_s, decisions.wait_min_s, decisions.wait_max_s)
        )
        is_retry, has_retry_after = decisions.verdict[requests] == Verdict.RETRY, max_s == np.inf
        plain = self.result.settings.compute_backoff(
            requests, decisions.attempts_used[requests], last.base_wait_s[requests], np.full(len(requests), np.nan)
        )
        case = select_first_match([(~is_retry, -1), (has_retry_after, 0), (wait != plain.uncapped, 1)], 2)
        return join_sentences(
            self._describe_cases(requests, case, ["wait.retry_after", "wait.bounded", "wait.plain"]),
            self._describe_where(requests, is_retry & ~has_retry_after & (min_s < max_s), "wait.window"),
            separator=", ",
        )

    def describe_facts(self, requests: Ints) -> Strings:
        """attempt 2 of 3 · HTTP 503 · deadline ..."""
        used, limit = self.decisions.attempts_used[requests], self.history.last.max_attempts[requests]
        case = select_first_match([(~(used >= 1), -1), (limit < np.inf, 0)], 1)
        errors = pc.if_else(
            self.history.last.error[requests] > Error.SUCCESS, self._get_request_value(requests, "error"), ""
        )
        expiry, deadline = self.result.expires_at[requests], self.history.last.deadline[requests]
        is_open = self.decisions.verdict[requests] < Verdict.DONE
        ends = select_first_match([(~is_filled(expiry) | ~is_open, -1), (expiry == deadline, 0)], 1)
        return join_sentences(
            self._describe_cases(requests, case, ["facts.attempts_of", "facts.attempts"]),
            errors,
            self._describe_cases(requests, ends, ["facts.deadline", "facts.key_expires"]),
            separator=" · ",
        )

    def _describe_notes(self, requests: Ints) -> Strings:
        """Return the last unread note and the marks of each request."""
        rows = self.history.find_last_rows(self.ledger.cells.has_unread_note >= 1)[requests]
        note, marks = (self.ledger.get_text(name).take_rows(rows.clip(0)) for name in ("note", MARKS))
        marks = pc.replace_substring(marks, STRUCK_MARK, self.translate("facts.struck"))
        return pc.if_else(rows < 0, self.translate("facts.earlier_note"), join_sentences(note, marks, separator=" · "))

    def _fill_message(self, requests: Ints, key: str) -> Strings:
        return fill_template(self.translate.texts[key], len(requests), partial(self._get_request_value, requests))

    def _describe_cases(self, requests: Ints, cases: Ints, keys: list[str]) -> Strings:
        return format_by_case(cases, lambda case, indices: self._fill_message(requests[indices], keys[case]))

    def _describe_where(self, requests: Ints, condition: Mask, key: str) -> Strings:
        return self._describe_cases(requests, condition.astype(np.int8) - 1, [key])

    def _get_request_value(self, requests: Ints, name: str) -> Strings | str:
        history, decisions, last, zone = self.history, self.decisions, self.history.last, self.result.zone
        rows = history.verdict_row[requests]
        match name.rpartition("_"):
            case ("schedule", _, "cells"):
                scheduling = {
                    "next_wait_s": self.result.has_wait[requests],
                    "next_run_at": is_filled(last.next_run_at[requests]),
                    "state": is_in(last.state[requests], SCHEDULED_STATES),
                }
                named = (
                    pc.if_else(is_set, self.describe_cells(column, rows), "") for column, is_set in scheduling.items()
                )
                return join_sentences(*named, separator=", ")
            case (column, _, "header"):
                return self.get_headers(column, rows)
        values: dict[str, Callable[[], Strings | str]] = {
            "key": lambda: truncate_texts(self.result.get_keys(requests), 200),
            "error": lambda: truncate_texts(self.result.get_errors(requests), MAX_QUOTED_LENGTH),
            "notes": lambda: truncate_texts(self._describe_notes(requests), 200),
            "verdict": lambda: format_labels(self.translate, "verdict", Verdict, decisions.verdict[requests]),
            "reason": lambda: self.describe_reasons(requests),
            "fault": lambda: self.describe_findings(self.result.first_error[requests]),
            "arithmetic": lambda: self.describe_backoff(requests),
            "working": lambda: self._describe_where(
                requests, decisions.verdict[requests] == Verdict.RETRY, "wait.working"
            ),
            "next_run": lambda: format_clock_times(decisions.next_run_at[requests], zone),
            "expiry": lambda: format_clock_times(np.floor(self.result.expires_at[requests]), zone),
            "used": lambda: format_numbers(decisions.attempts_used[requests]),
            "limit": lambda: format_numbers(last.max_attempts[requests]),
            "base": lambda: format_numbers(last.base_wait_s[requests]),
            "factor": lambda: format_numbers(self.result.settings.get_values("backoff.factor", requests).astype(float)),
            "expected_run": lambda: format_clock_times(last.result_at[requests] + decisions.wait_s[requests], zone),
            "verify_from": lambda: format_clock_times(self.result.get_verify_from(requests), zone),
            "result_attempts": lambda: format_numbers(history.next_result_attempts[requests]),
            "exponent": lambda: format_numbers(decisions.attempts_used[requests] - 1),
            "wait": lambda: format_numbers(decisions.wait_s[requests]),
            "least": lambda: format_numbers(decisions.wait_min_s[requests]),
            "most": lambda: format_numbers(decisions.wait_max_s[requests]),
        }
        return values[name]()
