"""Carry out an instruction: read, plan and stage it, then commit it under the journal's recording lock."""

import getpass
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from ..config.options import AuditOptions
from ..errors import LedgerError, add_error_context
from ..i18n.translator import MessageKey
from ..model.columns import COLUMNS
from ..model.locations import SourceLocation
from ..model.recordings import CellEdit, Recording
from ..pipeline import AuditInputs, evaluate_inputs, load_inputs
from ..redaction import redact_text
from ..storage.database import open_database
from ..storage.locks import acquire_recording_lock
from ..storage.recordings import load_recordings
from ..storage.rows import read_time
from ..storage.urls import is_url, redact_location
from ..tables.cell_writes import NotEditableError
from ..tables.headers import detect_language
from .commit import check_closed, commit_plan, open_journal
from .instruction import Instruction
from .plan import CellChange, Plan, RowWrite
from .planner import add_recording, get_request_versions, plan_recording
from .staging import StagedFile, read_unchanged, stage_file
from .undo import find_undo_target, plan_undo, remove_recording

# Recording receipts is planned again when a worker writes to one of their keys meanwhile.
_MAX_PLAN_COUNT = 5
_FREE_TEXT_COLUMNS = ("note", "owner")


def record_instruction(options: AuditOptions, instruction: Instruction, *, dry_run: bool = False) -> Plan:
    """Carry out `instruction` on the ledger of `options`, wholly or not at all. Raises `LedgerError`."""
    with add_error_context(options.lang):
        instruction.validate_options()
        inputs = _load_inputs(options)
    with add_error_context(inputs.lang):
        if inputs.journals.is_named_missing and not options.may_create_journal:
            raise LedgerError("record_journal_missing", journal=redact_location(str(options.journal)))
        plan, files = _prepare_plan(inputs, instruction)
        if dry_run or plan.is_empty:
            plan.is_dry_run = dry_run
            return plan
        for file in files:
            check_closed(file)
        if instruction.keys and not instruction.from_receipts:  # a second plan must be for the same attempts
            versions = get_request_versions(plan.before, plan.before.find_requests(plan.keys))
            instruction = replace(instruction, expected_versions=dict(zip(plan.keys, versions, strict=True)))
        journal = str(plan.recording.journal)
        with open_journal(journal, inputs) as database, acquire_recording_lock(database):
            is_current = _is_current(inputs, journal, files)
            for remaining in reversed(range(_MAX_PLAN_COUNT)):
                if not is_current:
                    plan, files = _prepare_plan(inputs := _load_inputs(options), instruction)
                if plan.recording.journal != journal and not plan.is_empty:
                    raise LedgerError("journal_conflict", name=database.name)
                try:
                    if not plan.is_empty:
                        commit_plan(database, inputs, plan, files, instruction)
                    break
                except LedgerError as error:
                    is_conflict = error.code in ("journal_conflict", "journal_live_attempt")
                    if not (is_conflict and instruction.from_receipts and remaining):
                        raise
                    is_current = False
        return plan


def _load_inputs(options: AuditOptions) -> AuditInputs:
    inputs = load_inputs(replace(options, may_create_journal=True))
    if inputs.journal is None:
        raise LedgerError("record_no_journal")
    if options.now is None and (url := next(filter(is_url, inputs.journals.locations), None)):
        with open_database(url) as database, database.connect() as connection:
            inputs = replace(inputs, now=read_time(connection))  # the clock of its workers
    return inputs


def _is_current(inputs: AuditInputs, journal: str, files: list[StagedFile]) -> bool:
    """Return whether the journal's recordings and the files to edit are as they were read."""
    try:
        for file in files:
            read_unchanged(file.tables[0][0])
    except LedgerError:
        return False
    read_ids = [recording.id for recording in inputs.recordings if recording.journal == journal]
    return read_ids == [recording.id for recording in load_recordings(journal)]


def _get_user() -> str:
    try:
        return getpass.getuser()
    except OSError:  # a container's user ID may have no name
        return "unknown"


def _prepare_plan(inputs: AuditInputs, instruction: Instruction) -> tuple[Plan, list[StagedFile]]:
    before = evaluate_inputs(inputs)
    if instruction.is_undo:
        recording = find_undo_target(inputs, _get_user(), instruction.undo_id)
        plan = Plan(recording, before, before, inputs, *plan_undo(before, recording), is_undo=True)
    else:
        recording = Recording(_get_user(), inputs.now, redact_text(instruction.note or ""))
        plan = plan_recording(inputs, before, instruction, recording)
    writes = plan.writes
    if plan.is_empty:
        return plan, []

    files = _stage_files(plan, instruction)
    tables = {id(old): new for file in files for old, new in file.tables}
    inputs = replace(inputs, tables=[g._replace(table=tables.get(id(g.table), g.table)) for g in inputs.tables])
    if plan.is_undo:
        plan.inputs = remove_recording(inputs, recording)
    else:
        recording.added_columns = [column for file in files for column in file.added_columns]
        _finalize_changes(recording, writes)
        plan.inputs = add_recording(inputs, recording)
    plan.after = evaluate_inputs(plan.inputs)
    plan.cells = list(_list_cells(plan))
    return plan, files


def _finalize_changes(recording: Recording, writes: list[RowWrite]) -> None:
    """Set what each edit wrote to the file, and mask the secrets that the changes copied from the ledger."""
    redact_cell = cache(redact_text)
    for change, write in zip(recording.changes, writes, strict=True):
        for column, (old, new, *_) in change.edits.items():
            written, masked = write.written.get(column), old and redact_cell(old, column)
            if column in _FREE_TEXT_COLUMNS:
                new, written = redact_cell(new), written and redact_cell(written)
            change.edits[column] = CellEdit(masked, new, written, masked != old)
        change.snapshot |= {c: redact_cell(text) for c, text in change.snapshot.items() if c in _FREE_TEXT_COLUMNS}


def _stage_files(plan: Plan, instruction: Instruction) -> list[StagedFile]:
    ledger = plan.before.ledger
    by_file: dict[str, dict[int, list[RowWrite]]] = defaultdict(lambda: defaultdict(list))
    source_indices = ledger.get_source_indices(np.array([write.index for write in plan.writes], int)).tolist()
    for write, index in zip(plan.writes, source_indices, strict=True):
        if (table := ledger.sources[index].table).kind != "journal" and write.new.keys() - write.unwritten:
            by_file[table.name][index].append(write)
    files = []
    options, in_place = plan.inputs.options.read_options, instruction.in_place or plan.is_undo
    for name, writes in by_file.items():
        try:
            files.append(stage_file(ledger, writes, options, in_place, plan.recording.added_columns))
            plan.edited_files.append(name)
        except NotEditableError as error:
            if plan.is_undo:  # the journal alone cannot take back a cell of the file
                cause = MessageKey(f"record.journal_only.{error.cause}")
                raise LedgerError("record_undo_not_editable", name=name, cause=cause) from error
            plan.unedited_files[name] = error.cause
        except OSError as error:
            raise LedgerError("record_scratch_failed", cause=error.strerror or str(error)) from error
    return files


def _list_cells(plan: Plan) -> Iterator[CellChange]:
    ledger, redact_cell = plan.before.ledger, cache(redact_text)

    @cache
    def get_header(source_index: int, column: str) -> str:
        source = ledger.sources[source_index]
        if (index := source.get_column_index(column)) is None or column in source.policy.columns:
            return COLUMNS[column].get_header(detect_language(source.table.headers) or "en")
        return source.table.headers[index]

    rows = np.array([write.index for write in plan.writes], int)
    locations = zip(ledger.get_source_indices(rows).tolist(), ledger.get_row_numbers(rows).tolist(), strict=True)
    for write, (source_index, row_number) in zip(plan.writes, locations, strict=True):
        table = ledger.sources[source_index].table
        is_in_file = write.row_number is not None or not (write.is_append or table.kind == "journal")
        location = SourceLocation(table.name, table.sheet, write.row_number or row_number) if is_in_file else None
        for column, text in write.new.items():
            if (old := write.old[column]) != (new := write.written.get(column, text)):
                old, new = redact_cell(old, column), redact_cell(new, column)
                yield CellChange(
                    write.key, location, column, get_header(source_index, column), old, new, write.is_append
                )
