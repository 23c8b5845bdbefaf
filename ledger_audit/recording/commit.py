"""Commit a plan to the journal and the source files.

The journal is committed first and the file replaced second, so after a kill between the two the journal supplies the
cells. An undo takes the opposite order, so after a kill it can be repeated.
"""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from operator import and_
from pathlib import Path

from ..errors import LedgerError
from ..model.recordings import Recording
from ..pipeline import AuditInputs
from ..pipeline.sidecars import JOURNAL_SUFFIX, get_sibling_path, get_sidecar_path
from ..redaction import redact_text
from ..storage.atomic_write import is_open_in_spreadsheet, write_file_atomically
from ..storage.database import Database, open_database
from ..storage.recordings import append_recording, append_undo
from ..storage.rows import append_rows_if_unchanged
from ..storage.schema import LEDGER_COLUMNS
from ..storage.urls import is_url
from .instruction import Instruction
from .journal_rows import count_journal_rows, list_row_changes
from .plan import Plan
from .staging import StagedFile, read_unchanged


def open_journal(location: str, inputs: AuditInputs) -> Database:
    """Open the journal at `location`. A new file takes the permissions and the group of the ledger's files."""
    statuses = [given.table.path.stat() for given in inputs.tables if given.table.path]
    is_new = not (is_url(location) or Path(location).exists())
    mode = reduce(and_, (status.st_mode for status in statuses), 0o666) | 0o600 if statuses else 0o600
    database = open_database(location, create=True, mode=mode)
    if is_new and statuses and sys.platform != "win32":
        with suppress(OSError):
            os.chown(location, -1, statuses[0].st_gid)
    # A ledger that is a symbolic link keeps this journal when the link is pointed at the next export.
    for path in filter(None, (given.table.path for given in inputs.tables)):
        if path.is_symlink() and str(get_sidecar_path(path, JOURNAL_SUFFIX)) == location:
            with suppress(OSError):
                link = get_sibling_path(path, JOURNAL_SUFFIX)
                link.symlink_to(os.path.relpath(location, link.parent.resolve()))
    return database


def commit_plan(
    database: Database, inputs: AuditInputs, plan: Plan, files: list[StagedFile], instruction: Instruction
) -> None:
    """Store `plan`, which was made from `inputs`, and replace `files`. The caller holds the recording lock."""
    recording = plan.recording
    store_undo = partial(_store_undo, database, inputs, recording, redact_text(instruction.note or ""))
    for file in files:
        _check_replaceable(file)
    if plan.is_undo:
        for file in files:
            _replace_file(file, lambda: None)
        store_undo()
        return
    store = partial(_store_recording, database, inputs, recording)
    if not files:
        store()
        return
    try:
        _replace_file(files[0], store)
    except LedgerError:
        if recording.id is not None:  # stored, but the rename failed
            _store_undo(database, plan.inputs, recording, "")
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


def _store_recording(database: Database, inputs: AuditInputs, recording: Recording) -> None:
    changes = list_row_changes(recording)
    rows = [
        {name: text for name, text in change.snapshot.items() if text and name in LEDGER_COLUMNS}
        | {"recorded_by": recording.user}
        for change in changes
    ]
    row_counts = count_journal_rows(inputs, recording)
    with database.begin() as connection:
        for change, row_id in zip(
            changes, append_rows_if_unchanged(database, connection, rows, row_counts), strict=True
        ):
            change.journal_row_id = row_id
        recording_id = append_recording(connection, recording)
    recording.id = recording_id


def _store_undo(database: Database, inputs: AuditInputs, recording: Recording, note: str) -> None:
    changes = list_row_changes(recording)
    rows = [{"request_key": c.key, "recorded_by": recording.user, "retracted_id": c.journal_row_id} for c in changes]
    row_counts = count_journal_rows(inputs, recording)
    with database.begin() as connection:
        append_rows_if_unchanged(database, connection, rows, row_counts)
        append_undo(connection, recording.id or 0, recording.user, inputs.now, note)
