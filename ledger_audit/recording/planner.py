"""Turn an instruction into a recording, and validate it by auditing the result in memory."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ..engine.result import AuditResult
from ..errors import LedgerError
from ..model.aliases import find_closest_match
from ..model.columns import IDS
from ..model.enums import Applied, Verdict
from ..model.recordings import DECISION_COLUMNS, NOTE_SEPARATOR, Recording
from ..parsing.incomplete_lines import compute_line_digest, find_incomplete_rows
from ..parsing.option_times import parse_option_time
from ..pipeline import AuditInputs, evaluate_inputs
from ..redaction import redact_text
from ..tables.exports import is_export
from ..tables.headers import get_column_indices
from ..tables.raw_table import RawTable
from ..tables.strings import StringColumn, to_string_array
from ..tables.timestamps import DAY_S
from .attempts import draft_result, draft_resume, draft_start
from .corrections import draft_cells, list_retractions, parse_cells, plan_addition
from .draft import Draft, DraftRequest
from .instruction import MAX_TEXT_LENGTH, Instruction
from .note_lines import draft_note_line, draft_warnings
from .plan import Plan, RowWrite
from .previews import add_recording
from .receipts import collect_duplicate, collect_receipts
from .rejections import create_rejection, validate_cells, validate_result
from .schedule import draft_schedule
from .staging import find_obstacle
from .verification import (
    bound_result_times,
    clear_done_states,
    draft_receipts,
    draft_verification,
    find_verification_rows,
    reject_outdated_answer,
    select_receipt_requests,
)
from .versions import check_versions

MAX_SUGGESTION_KEYS = 20_000


def plan_recording(inputs: AuditInputs, result: AuditResult, instruction: Instruction, recording: Recording) -> Plan:
    """Fill in `recording` from `instruction`. `result` is the audit of `inputs`."""
    plan = Plan(recording, result, result, inputs, skipped_line=instruction.skip_line)
    if instruction.skip_line is not None:
        table, digest = _find_incomplete_line(result, instruction.skip_line)
        recording.journal, recording.skipped_lines = inputs.get_journal(table), [digest]
        return plan
    keys = list(dict.fromkeys(StringColumn(to_string_array(instruction.keys), None).trim_values().values.to_pylist()))
    replaced_columns = [*instruction.cells, *["owner"] * (instruction.owner is not None)]
    expected = {key: version for key, version in instruction.expected_versions.items() if key in keys}
    check_versions(inputs, result, expected, replaced_columns)
    requests = _find_requests(result, keys, instruction)
    if instruction.from_receipts:
        recording.receipts = collect_receipts(result, inputs)
        inputs = replace(inputs, receipt_tables=[])
        plan.receipts_result, plan.before = result, replace(evaluate_inputs(inputs), observations=result.observations)
        requests = select_receipt_requests(plan.before, result, requests.values())
    recording.journal, journal_source = _choose_journal(inputs, result, requests.values())
    draft = Draft(plan.before, requests, journal_source)
    plan.keys = keys if instruction.add else list(requests)
    if instruction.duplicate is not None:
        recording.receipts = collect_duplicate(result, keys, instruction.duplicate)
    elif instruction.retract is not None:
        recording.changes = list(list_retractions(draft, instruction.retract, [k for k in keys if k not in requests]))
    elif instruction.add:
        additions = (plan_addition(draft, key, instruction, inputs.recordings) for key in keys)
        recording.changes, plan.writes = map(list, zip(*additions, strict=True))
        after = evaluate_inputs(add_recording(inputs, recording))
        for key, index in zip(keys, after.find_requests(keys).tolist(), strict=True):
            validate_cells(parse_cells(draft, instruction.cells), key, after, index)
            if after.baseline.outcome[index] == Applied.YES or after.baseline.is_stopped[index]:
                raise create_rejection("no_effect", key, after, index)
    else:
        _plan_edits(plan, inputs, draft, instruction)
    return plan


def _plan_edits(plan: Plan, inputs: AuditInputs, draft: Draft, instruction: Instruction) -> None:
    recording, cells = plan.recording, parse_cells(draft, instruction.cells)
    checked_at = draft.round_time(_parse_checked_at(instruction, inputs), math.floor)
    if plan.receipts_result:
        draft_receipts(draft, plan.receipts_result)
    else:
        _draft_form(draft, instruction, checked_at, _parse_deadline(instruction, inputs))
    if cells:
        draft_cells(draft, cells)
    for request in draft.requests:
        _draft_annotations(request, instruction)

    plan.keys = [request.key for request in draft.requests]
    plan.writes = _collect_changes(draft, recording)
    plan.is_note_inert = draft.has_journal_rows and instruction.note is not None and not instruction.list_forms()
    if instruction.list_forms() and draft.requests:
        result = evaluate_inputs(add_recording(inputs, recording)) if recording.changes else draft.result
        exports = {index for index, source in enumerate(draft.ledger.sources) if is_export(source)}
        for request, index in zip(draft.requests, result.find_requests(plan.keys_after).tolist(), strict=True):
            if index < 0:
                raise LedgerError("record_bad_text", option="--set", limit=MAX_TEXT_LENGTH)
            validate_cells(cells, request.key, result, index)
            validate_result(instruction, checked_at, request.key, result, index)
            is_own_sheet = draft.get_source_index(request.verdict_row) not in exports
            if instruction.fix_schedule or (is_own_sheet and cells.keys().isdisjoint((*DECISION_COLUMNS, *IDS))):
                draft_schedule(draft, request, result, index)
            if request.team_sheet and not find_obstacle(request.team_sheet.source, instruction.in_place):
                draft_note_line(draft, request, result, index, recording.user)
    sheets = [request.team_sheet for request in draft.requests]
    if recording.receipts:  # a stored entry blocks its request without changing a cell
        sheets += map(draft.get_team_sheet, range(len(inputs.tables)))
    if any(sheet and not find_obstacle(sheet.source, instruction.in_place) for sheet in sheets):
        decided_keys = plan.keys if instruction.list_forms() else ()
        draft_warnings(draft, inputs, plan.receipts_result or draft.result, decided_keys)
    plan.writes = _collect_changes(draft, recording)


def _choose_journal(
    inputs: AuditInputs, result: AuditResult, requests: Collection[int]
) -> tuple[str | None, int | None]:
    """Return the journal to record `requests` in and, if it has rows of theirs, its source index."""
    ledger, tables = result.ledger, [given.table for given in inputs.tables]
    rows = np.flatnonzero(np.isin(result.history.request_index, list(requests)))
    indices = [index for index in np.unique(ledger.get_source_indices(rows)).tolist() if index < len(tables)]
    journal_indices = [index for index in indices if tables[index].kind == "journal"]
    if len(journal_indices) > 1:  # one transaction cannot cover two journals
        raise LedgerError("record_other_journal", name=tables[journal_indices[1]].name)
    locations = (inputs.get_journal(tables[index]) for index in journal_indices + indices)
    return next(filter(None, locations), inputs.journal), next(iter(journal_indices), None)


def _collect_changes(draft: Draft, recording: Recording) -> list[RowWrite]:
    recording.changes, writes = [], []
    for request, row, change in draft.build_changes():
        if request.is_in_journal:
            change.journal_row_id = 0
        edits = change.edits.items()
        old, new = {name: edit.old for name, edit in edits}, {name: edit.new for name, edit in edits}
        # A row in the file would stand above the request's rows in the journal, and so precede them.
        follows_journal = row.is_append and any(
            draft.ledger.sources[draft.get_source_index(index)].table.kind == "journal" for index in request.rows
        )
        if request.team_sheet:  # it has no row for a start or an approval
            follows_journal = row.is_append and row.fact != "result"
        recording.changes.append(change)
        required = {"state"} if row.fact in ("started", "closed") else set(new) if row.fact == "set" else set()
        unwritten = {name for name in new if request.is_in_journal or follows_journal or new[name] == old[name] != ""}
        writes.append(
            RowWrite(
                request.key,
                draft.get_source_index(row.index),
                row.index,
                row.is_append,
                old,
                new,
                unwritten,
                required,
                row.fact == "set",
            )
        )
    return writes


def _find_requests(result: AuditResult, keys: list[str], instruction: Instruction) -> dict[str, int]:
    """Return the request of each key. Only a form that does not need its rows accepts a key that has none."""
    requests = {
        key: index for key, index in zip(keys, result.find_requests(keys).tolist(), strict=True) if key and index >= 0
    }
    needs_no_rows = instruction.add or instruction.duplicate or instruction.retract == "request_key"
    if unknown := [key for key in keys if not (key in requests or (key and needs_no_rows))]:
        known = result.ledger.get_text("request_key").values[:MAX_SUGGESTION_KEYS].to_pylist()
        nearest = find_closest_match(unknown[0], known, 0.8)
        code = "record_unknown_key_near" if nearest else "record_unknown_key"
        raise LedgerError(code, key=unknown[0], count=len(unknown), nearest=nearest)
    return requests


def _parse_time(text: str, option: str, inputs: AuditInputs) -> tuple[float, float]:
    """Return the earliest and the latest reading of `text`."""
    return parse_option_time(option, text, inputs.zone, inputs.options.date_order)[:2]


def _parse_checked_at(instruction: Instruction, inputs: AuditInputs) -> float:
    text = instruction.checked_at
    checked_at = (
        inputs.now
        if text is None or text.strip().lower() in ("now", "지금")
        else _parse_time(text, "--checked-at", inputs)[0]
    )
    if checked_at > inputs.now:
        raise LedgerError("record_future_time", value=text)
    return checked_at


def _parse_deadline(instruction: Instruction, inputs: AuditInputs) -> float | None:
    if instruction.deadline is None:
        return None
    earliest, latest = _parse_time(instruction.deadline, "--deadline", inputs)
    return math.ceil(latest) - 1 if latest - earliest > DAY_S / 2 else earliest  # a date stands for its end


def _draft_form(draft: Draft, instruction: Instruction, checked_at: float, deadline: float | None) -> None:
    result = draft.result
    answer = None if instruction.applied is None else Applied[instruction.applied.upper()]
    result_id = redact_text(instruction.result_id or "", "result_id").strip()
    verification_rows = find_verification_rows(draft) if answer is not None else {}
    settle_s = np.broadcast_to(result.settings.get_values("settle_s"), len(result.decisions.verdict))

    for request in draft.requests:
        is_running = result.history.is_running[request.index]
        if is_running and instruction.error is None and (instruction.close or answer == Applied.NO):
            raise LedgerError("record_running", key=request.key)
        if result.baseline.is_vanished[request.index] and (
            instruction.resume or instruction.error or instruction.cells
        ):
            raise create_rejection("add_outcome", request.key, result, request.index)
        if instruction.note_read:
            request.edit_row(request.verdict_row, "note_read")
        elif instruction.started:
            draft_start(draft, request)
        elif instruction.resume:
            draft_resume(draft, request, redact_text(str(instruction.approval), "approval").strip(), deadline)
        elif instruction.close:
            request.edit_row(request.verdict_row, "closed", state=Verdict.CLOSED)
        elif instruction.error is not None or (is_running and answer == Applied.YES):
            draft_result(draft, request, redact_text(instruction.error or "").strip())
        if answer is None:
            continue
        if answer != Applied.YES and not request.appended:
            if instruction.checked_at is not None:
                reject_outdated_answer(draft, request, answer, checked_at)
            if result.decisions.outcome[request.index] == Applied.YES and instruction.note is None:
                raise LedgerError("record_note_needed", key=request.key)
            clear_done_states(draft, request)
        if answer == Applied.NO:
            bound_result_times(draft, request, checked_at - settle_s[request.index])
        row = verification_rows.get(request.index, request.verdict_row)
        draft_verification(draft, request, row, answer, checked_at, result_id)


def _draft_annotations(request: DraftRequest, instruction: Instruction) -> None:
    if instruction.owner is not None:
        request.get_decision_row().values["owner"] = redact_text(instruction.owner).strip()
    if instruction.note is not None:
        row, note = request.get_decision_row(), redact_text(instruction.note).strip()
        earlier = "" if row.is_append else request.rows[row.index].get_cell("note")
        row.values["note"] = earlier if earlier.endswith(note) else NOTE_SEPARATOR.join(filter(None, (earlier, note)))


def _find_incomplete_line(result: AuditResult, row_number: int) -> tuple[RawTable, str]:
    lines = [(source, index) for source in result.ledger.sources for index in find_incomplete_rows(source.table)]
    named = [(source, index) for source, index in lines if source.table.header_row + 1 + index == row_number]
    if len(named) != 1:
        raise LedgerError("record_line_ambiguous" if named else "record_line_complete", row=row_number)
    source, index = named[0]
    # With its key complete, the line is evidence about that one request.
    key_indices = get_column_indices(source.layout, ["request_key" if "request_key" in source.layout else "run_id"])
    if max(key_indices) + 1 < (source.table.truncated_field_count or 0):
        raise LedgerError("record_line_has_key", row=row_number)
    return source.table, compute_line_digest(source.table, index)
