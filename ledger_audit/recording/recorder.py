"""Carry out an instruction: read, plan and stage it, then commit it under the journal's recording lock."""

import getpass
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import chain

import numpy as np

from ..config.options import AuditOptions
from ..errors import LedgerError, add_error_context
from ..evidence.events import Undo
from ..evidence.observations import Tracking
from ..evidence.store import read_last_event_id
from ..i18n.translator import MessageKey
from ..model.columns import COLUMNS
from ..model.locations import SourceLocation
from ..model.recordings import CellEdit, Recording
from ..pipeline import AuditInputs, evaluate_inputs, load_inputs
from ..pipeline.tracking import open_journal
from ..redaction import redact_text
from ..storage.database import open_database
from ..storage.locks import acquire_recording_lock
from ..storage.rows import read_time
from ..storage.urls import is_url, redact_location
from ..tables.cell_writes import NotEditableError
from ..tables.exports import is_team_sheet
from ..tables.headers import detect_language
from .commit import check_closed, commit_plan
from .instruction import Instruction
from .plan import CellChange, Plan, RowWrite
from .planner import plan_recording
from .previews import add_recording, add_undo, advance_inputs
from .receipts import save_receipt_policy
from .staging import StagedFile, read_unchanged, stage_file
from .undo import find_undo_target, plan_undo
from .versions import get_request_versions

# A recording is planned again when an audit or a worker writes to the journal meanwhile.
_MAX_PLAN_COUNT = 5
_FREE_TEXT_COLUMNS = ("note", "owner")


def record_instruction(options: AuditOptions, instruction: Instruction, *, dry_run: bool = False) -> Plan:
    """Carry out `instruction` on the ledger of `options`, wholly or not at all. Raises `LedgerError`."""
    with add_error_context(options.lang):
        instruction.validate_options()
        if options.read_only and not dry_run:
            raise LedgerError("record_read_only")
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
        if instruction.keys and not instruction.from_receipts:  # a second plan must be for the same evidence
            requests = plan.before.find_requests(plan.keys)
            keys = (key for key, request in zip(plan.keys, requests, strict=True) if request >= 0)
            versions = dict(zip(keys, get_request_versions(plan.before, requests[requests >= 0]), strict=True))
            instruction = replace(instruction, expected_versions=versions)
        journal = str(plan.recording.journal)
        with open_journal(journal, inputs) as database, acquire_recording_lock(database):
            for remaining in reversed(range(_MAX_PLAN_COUNT)):
                if remaining < _MAX_PLAN_COUNT - 1 or not _is_current(inputs, journal, files):
                    plan, files = _prepare_plan(inputs := _load_inputs(options), instruction)
                if plan.recording.journal != journal and not plan.is_empty:
                    raise LedgerError("journal_conflict", name=database.name)
                try:
                    if not plan.is_empty:
                        commit_plan(database, inputs, plan, files)
                    break
                except LedgerError as error:
                    is_live = error.code == "journal_live_attempt" and instruction.from_receipts
                    if not (remaining and (is_live or error.code == "journal_conflict")):
                        raise
        if instruction.from_receipts:
            plan.policy_edit = save_receipt_policy(inputs)
        return plan


def _load_inputs(options: AuditOptions) -> AuditInputs:
    inputs = load_inputs(replace(options, may_create_journal=True, read_only=True))
    if inputs.journal is None:
        raise LedgerError("record_no_journal")
    for given in inputs.tables:  # the recording stores the first observation of a ledger that is not tracked yet
        if location := inputs.get_journal(given.table):
            inputs.journals.trackings.setdefault(location, Tracking())
    if options.now is None and (url := next(filter(is_url, inputs.journals.locations), None)):
        with open_database(url) as database, database.connect() as connection:
            inputs = replace(inputs, now=read_time(connection))  # the clock of its workers
    return inputs


def _is_current(inputs: AuditInputs, journal: str, files: list[StagedFile]) -> bool:
    """Return whether the journal's events and the files to edit are as they were read."""
    try:
        for file in files:
            read_unchanged(file.tables[0][0])
    except LedgerError:
        return False
    read_ids = (event.id or 0 for event in inputs.journals.events if event.journal == journal)
    return max(read_ids, default=0) == read_last_event_id(journal)


def get_user() -> str:
    """Return the name that recordings are made under."""
    try:
        return getpass.getuser()
    except OSError:  # a container's user ID may have no name
        return "unknown"


def _prepare_plan(inputs: AuditInputs, instruction: Instruction) -> tuple[Plan, list[StagedFile]]:
    before, note = evaluate_inputs(inputs), redact_text(instruction.note or "")
    inputs = advance_inputs(inputs, before)
    if instruction.is_undo:
        recording = find_undo_target(inputs, get_user(), instruction.undo_id)
        undo = Undo(recording.id or 0, get_user(), inputs.now, note, inputs.position, journal=recording.journal)
        plan = Plan(recording, before, before, inputs, *plan_undo(before, recording, inputs.options.read_options), undo)
    else:
        recording = Recording(get_user(), inputs.now, note, position=inputs.position)
        plan = plan_recording(inputs, before, instruction, recording)
    if plan.is_empty:
        return plan, []

    files = _stage_files(plan, instruction)
    tables = {id(old): new for file in files for old, new in file.tables}
    inputs = replace(inputs, tables=[g._replace(table=tables.get(id(g.table), g.table)) for g in inputs.tables])
    if plan.undo:
        plan.inputs = add_undo(inputs, recording, plan.undo)
    else:
        recording.added_columns = [column for file in files for column in file.added_columns]
        _finalize_changes(recording, plan.writes)
        plan.inputs = add_recording(inputs, recording)
    plan.after = evaluate_inputs(plan.inputs)
    plan.cells = list(_list_cells(plan))
    return plan, files


def _finalize_changes(recording: Recording, writes: list[RowWrite]) -> None:
    """Set what each edit wrote to the file, and mask the secrets that the changes copied from the ledger."""
    redact_cell = cache(redact_text)
    for change, write in zip(recording.changes, writes, strict=bool(writes)):
        for column, (old, new, *_) in change.edits.items():
            written, masked = write.written.get(column), old and redact_cell(old, column)
            if column in _FREE_TEXT_COLUMNS:
                new, written = redact_cell(new), written and redact_cell(written)
            change.edits[column] = CellEdit(masked, new, written, masked != old)
        change.file_cells = {
            header: (redact_cell(old), redact_cell(new)) for header, (old, new) in write.file_cells.items()
        }
        change.snapshot |= {c: redact_cell(text) for c, text in change.snapshot.items() if c in _FREE_TEXT_COLUMNS}


def _stage_files(plan: Plan, instruction: Instruction) -> list[StagedFile]:
    ledger = plan.before.ledger
    by_file: dict[str, dict[int, list[RowWrite]]] = defaultdict(lambda: defaultdict(list))
    for write in plan.writes:
        if (table := ledger.sources[index := write.source_index].table).kind != "journal" and (
            write.file_cells or write.new.keys() - write.unwritten
        ):
            by_file[table.name][index].append(write)
    files = []
    options, in_place = plan.inputs.options.read_options, instruction.in_place or plan.is_undo
    for name, writes in by_file.items():
        try:
            files.append(stage_file(ledger, writes, options, in_place, plan.recording.added_columns, plan.inputs.now))
            plan.edited_files.append(name)
        except NotEditableError as error:
            for write in chain.from_iterable(writes.values()):
                write.file_cells = {}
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

    for write in plan.writes:
        table = ledger.sources[source_index := write.source_index].table
        row_number = 0 if write.is_append else int(ledger.get_row_numbers(np.array(write.index)))
        is_in_file = write.row_number is not None or not (write.is_append or table.kind == "journal")
        location = SourceLocation(table.name, table.sheet, write.row_number or row_number) if is_in_file else None
        if is_team_sheet(ledger.sources[source_index]) and table.name in plan.edited_files:
            for header, (old, new) in write.file_cells.items():
                yield CellChange(write.key, location, "", header, redact_cell(old), redact_cell(new), write.is_append)
            continue
        for column, text in write.new.items():
            if (old := write.old[column]) != (new := write.written.get(column, text)):
                old, new = redact_cell(old, column), redact_cell(new, column)
                yield CellChange(
                    write.key, location, column, get_header(source_index, column), old, new, write.is_append
                )
