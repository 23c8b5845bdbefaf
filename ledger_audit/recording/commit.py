"""Commit a plan to the journal and the source files.

The journal is committed first and the file replaced second, so after a kill between the two the journal supplies the
cells. An undo takes the opposite order, so after a kill it can be repeated.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from ..errors import LedgerError
from ..evidence.events import Undo
from ..evidence.store import insert_event, insert_observation
from ..pipeline import AuditInputs
from ..pipeline.observing import is_observed
from ..storage.atomic_write import is_open_in_spreadsheet, write_file_atomically
from ..storage.database import Database
from ..storage.rows import append_rows_if_unchanged
from ..storage.schema import LEDGER_COLUMNS
from ..tables.strings import to_string_array
from .plan import Plan
from .previews import count_journal_rows, list_row_changes
from .staging import StagedFile, read_unchanged


def commit_plan(database: Database, inputs: AuditInputs, plan: Plan, files: list[StagedFile]) -> None:
    """Store `plan`, which was made from `inputs`, and replace `files`. The caller holds the recording lock."""
    recording = plan.recording
    for file in files:
        _check_replaceable(file)
    if plan.undo:
        for file in files:
            _replace_file(file, lambda: None)
        _store_undo(database, inputs, plan, plan.undo)
        return
    store = partial(_store_recording, database, inputs, plan)
    if not files:
        store()
        return
    try:
        _replace_file(files[0], store)
    except LedgerError:
        if recording.id is not None:  # stored, but the rename failed
            undo = Undo(recording.id, recording.user, inputs.now, position=recording.position + 1)
            _store_undo(database, plan.inputs, plan, undo)
        raise
    for file in files[1:]:
        try:
            _replace_file(file, lambda: None)
        except LedgerError:  # the journal has the recording and supplies these cells
            plan.edited_files.remove(name := file.tables[0][0].name)
            plan.unedited_files[name] = "unwritable"


def check_closed(file: StagedFile) -> None:
    """Raise `LedgerError` if a spreadsheet program has the file open."""
    if is_open_in_spreadsheet(file.path):
        raise LedgerError("record_file_open", name=file.tables[0][0].name)


def _check_replaceable(file: StagedFile) -> None:
    check_closed(file)
    read_unchanged(file.tables[0][0])


def _replace_file(file: StagedFile, store: Callable[[], None]) -> None:
    def prepare_rename() -> None:
        _check_replaceable(file)
        store()
        _check_replaceable(file)  # the commit can wait for other writers

    write_file_atomically(Path(file.path), [file.data], seal=False, before_replace=prepare_rename)


def _store_recording(database: Database, inputs: AuditInputs, plan: Plan) -> None:
    recording = plan.recording
    changes = list_row_changes(recording)
    rows = [
        {name: text for name, text in change.snapshot.items() if text and name in LEDGER_COLUMNS}
        | {"recorded_by": recording.user}
        for change in changes
    ]
    row_counts = count_journal_rows(inputs, recording)
    with database.begin() as connection:
        row_ids = append_rows_if_unchanged(database, connection, rows, row_counts)
        for change, row_id in zip(changes, row_ids, strict=True):
            change.journal_row_id = row_id
        _insert_observations(database, connection, plan)
        recording_id = insert_event(connection, recording)
    recording.id = recording_id


def _store_undo(database: Database, inputs: AuditInputs, plan: Plan, undo: Undo) -> None:
    changes = list_row_changes(plan.recording)
    rows = [{"request_key": c.key, "recorded_by": undo.user, "retracted_id": c.journal_row_id} for c in changes]
    row_counts = count_journal_rows(inputs, plan.recording)
    with database.begin() as connection:
        append_rows_if_unchanged(database, connection, rows, row_counts)
        if plan.is_undo:
            _insert_observations(database, connection, plan)
        insert_event(connection, undo)


def _insert_observations(database: Database, connection: Connection, plan: Plan) -> None:
    """Store the rows before and after the change. Of a source that audits do not observe, only the keys concerned."""
    location = str(plan.recording.journal)
    for result in (plan.before, plan.after):
        if observation := result.observations.get(location):
            if not is_observed(plan.inputs, location):
                observation = observation.select_keys(to_string_array([*plan.keys, *plan.keys_after]))
            insert_observation(connection, observation, database.name)
