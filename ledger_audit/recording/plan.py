"""A planned or completed recording, as the command and the review app show it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..engine.result import AuditResult
from ..evidence.events import Undo
from ..i18n.translator import MessageKey, Translator
from ..model.columns import COLUMNS, IDS
from ..model.enums import SENDS
from ..model.locations import SourceLocation
from ..model.recordings import Recording, RowTexts
from ..pipeline import AuditInputs
from ..pipeline.sidecars import JOURNAL_SUFFIX, get_sidecar_path
from ..storage.policy_file import PolicyEdit
from ..storage.urls import redact_location

_STATED_COLUMNS = ("applied", "checked_at", "state", "error", "approval", "result_id", "owner", "note", "deadline")


class CellChange(NamedTuple):
    """One cell's old and new text, redacted. `location` is None for a row that only the journal has."""

    key: str
    location: SourceLocation | None
    column: str
    header: str
    old: str
    new: str
    is_new_row: bool = False


@dataclass
class RowWrite:
    """Cells for the ledger row `index`, or for a new row after it."""

    key: str
    source_index: int
    index: int  # -1 for a new request
    is_append: bool
    old: RowTexts
    new: RowTexts
    unwritten: set[str] = field(default_factory=set)  # columns that must stay out of the file
    required: set[str] = field(default_factory=set)  # columns of the recorded decision that are evidence
    is_literal: bool = False  # the user typed the values
    # Set when the source file is edited. For an undo, `file_cells` has the cells to write.
    file_cells: dict[str, tuple[str, str]] = field(default_factory=dict)  # of a team's sheet: old and new, by header
    written: RowTexts = field(default_factory=dict)
    row_number: int | None = None


@dataclass
class Plan:
    """What a recording changes. `inputs` and `after` include the change; `before` does not."""

    recording: Recording  # for an undo, the one that is reversed
    before: AuditResult
    after: AuditResult
    inputs: AuditInputs
    writes: list[RowWrite] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    undo: Undo | None = None
    receipts_result: AuditResult | None = None  # when receipts are recorded, `before` is the audit without them
    is_dry_run: bool = False
    skipped_line: int | None = None
    cells: list[CellChange] = field(default_factory=list)
    policy_edit: PolicyEdit | None = None  # the choices that reading the receipts saved
    is_note_inert: bool = False  # a note alone was recorded for a script's worker
    edited_files: list[str] = field(default_factory=list)
    unedited_files: dict[str, str] = field(default_factory=dict)  # name -> key of [record.journal_only]

    @property
    def is_undo(self) -> bool:
        return self.undo is not None

    @property
    def keys_after(self) -> list[str]:
        """`keys` as they are after the change, which may correct one. `find_requests` gives -1 for one without rows."""
        edits = {
            c.key: c.edits[name] for c in self.recording.changes for name in IDS if c.fact == "set" and name in c.edits
        }
        return [
            edit.new if (edit := edits.get(key)) and edit.old == key and not self.is_undo else key for key in self.keys
        ]

    @property
    def is_empty(self) -> bool:
        return not (self.is_undo or self.recording.changes or self.recording.skipped_lines or self.recording.receipts)

    def describe_outcome(self, translate: Translator) -> list[str]:
        """Return sentences that name where the change is stored, and which scheduled runs to cancel."""
        if self.is_empty:
            return [translate("record.nothing_to_change")]
        sentences = [translate("record.skipped_line", row=self.skipped_line)] if self.skipped_line else []
        sentences += [
            translate(
                "record.retracted",
                key=c.key,
                column=COLUMNS[name].get_header(translate.code),
                values=", ".join(c.withdrawn or ["yes"]),
            )
            for c in self.recording.changes
            if c.fact == "retracted" and not self.is_undo
            for name in c.edits
        ]
        sentences += [translate("record.note_inert")] * self.is_note_inert
        if self.is_dry_run:
            sentences.append(translate("record.dry_run"))
        else:
            journal = redact_location(self.recording.journal or "")
            key = ("undone" if self.is_undo else "recorded") + ("_in_file" if self.edited_files else "")
            sentences.append(translate(f"record.{key}", files=", ".join(self.edited_files), journal=journal))
        sentences += [
            translate("record.not_edited", file=name, cause=MessageKey(f"record.journal_only.{cause}"))
            for name, cause in self.unedited_files.items()
        ]
        sentences += self._describe_team_sheet(translate)
        if self._needs_journal_option():
            sentences.append(translate("record.journal_option", journal=redact_location(self.recording.journal or "")))
        if keys := self._find_runs_to_cancel():
            sentences.append(translate("record.cancel_runs", count=len(keys), keys=", ".join(keys)))
        return sentences

    def _describe_team_sheet(self, translate: Translator) -> Iterator[str]:
        """Say what an edited sheet has no cell for, and which other rows got a warning."""
        keys = {write.key for write in self.writes if write.file_cells and not self.is_undo}
        names = (n for w in self.writes if w.key in keys for n, text in w.new.items() if text and n not in w.written)
        if columns := [
            COLUMNS[name].get_header(translate.code) for name in dict.fromkeys(names) if name in _STATED_COLUMNS
        ]:
            yield translate("record.no_cell", columns=", ".join(columns))
        if warned := [
            change.key for change in self.recording.changes if change.fact == "marked" and change.key in keys
        ]:
            yield translate("record.warned", keys=", ".join(warned))

    def _needs_journal_option(self) -> bool:
        """Return whether an audit of the same sources would miss this recording without `--journal`."""
        named = self.inputs.options.journal
        paths = (get_sidecar_path(g.table.path, JOURNAL_SUFFIX) for g in self.inputs.tables if g.table.path)
        is_found = any(path.resolve() == Path(named or "").resolve() for path in paths)
        return self.recording.journal == named and not (is_found or self.is_undo or self.is_dry_run)

    def _find_runs_to_cancel(self) -> list[str]:
        """Clearing a recorded wait does not stop the scheduler that it describes."""
        facts = {change.key: change.fact for change in self.recording.changes}
        keys = [key for key in self.keys if not self.is_undo and facts.get(key) not in ("started", "result")]
        was_scheduled = np.append(self.before.decisions.is_scheduled, False)[self.before.find_requests(keys)]
        is_send = np.append(np.isin(self.after.decisions.verdict, SENDS), True)[self.after.find_requests(keys)]
        return [key for key, must_cancel in zip(keys, was_scheduled & ~is_send, strict=True) if must_cancel]
