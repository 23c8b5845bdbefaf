"""What the user asks to record."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..errors import LedgerError
from ..model.recordings import PLACEHOLDER

MAX_TEXT_LENGTH = 2000
_TEXT_FIELDS = ("result_id", "error", "approval", "owner", "note")
# What the suggested commands and the actions print where the user's own text belongs.
_PLACEHOLDER = re.compile(rf"(?i)(?:(?:approved|승인)\s*:\s*)?(?:{re.escape(PLACEHOLDER)}|…|reason|사유|TEXT)")
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Instruction:
    """The options of `record`. `error` may accompany `applied`; `owner` and `note` may accompany any form."""

    keys: Sequence[str] = ()
    applied: str | None = None
    result_id: str | None = None
    checked_at: str | None = None
    started: bool = False
    error: str | None = None
    resume: bool = False
    approval: str | None = None
    deadline: str | None = None
    close: bool = False
    owner: str | None = None
    fix_schedule: bool = False
    from_receipts: bool = False
    skip_line: int | None = None
    cells: Mapping[str, str] = field(default_factory=dict)  # of `--set`, by column
    add: bool = False
    retract: str | None = None  # a column
    note_read: bool = False
    duplicate: Literal["reversed", "intended"] | None = None
    undo: bool = False
    undo_id: int | None = None  # the recording to undo, of any user; by default the caller's last
    note: str | None = None
    in_place: bool = False
    # By key, from `get_request_versions`. The instruction is rejected if the request has changed since.
    expected_versions: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_undo(self) -> bool:
        return self.undo or self.undo_id is not None

    def list_forms(self) -> list[str]:
        """Return the options in use that exclude each other."""
        has_error = self.error is not None and not self.add
        forms = {
            "--error" if has_error else "--applied": has_error or self.applied is not None,
            "--add" if self.add else "--set": self.add or bool(self.cells),
            "--retract": self.retract is not None,
            "--note-read": self.note_read,
            "--duplicate": self.duplicate is not None,
            "--started": self.started,
            "--resume": self.resume,
            "--close": self.close,
            "--fix-schedule": self.fix_schedule,
            "--receipts": self.from_receipts,
            "--skip-line": self.skip_line is not None,
            "--undo": self.is_undo,
        }
        return [option for option, is_used in forms.items() if is_used]

    def validate_options(self) -> None:
        """Raise `LedgerError` unless the options make exactly one recording."""
        forms = self.list_forms()
        takes_no_keys = self.is_undo or self.skip_line is not None
        if takes_no_keys:
            forms += ["KEY"] * bool(self.keys) + ["--owner"] * (self.owner is not None)
        if len(forms) > 1:
            raise LedgerError("record_two_forms", first=forms[0], second=forms[1])
        requirements = (
            (self.result_id is not None and self.applied not in ("yes", "partial"), "--result-id", "--applied yes"),
            (self.checked_at is not None and self.applied is None, "--checked-at", "--applied"),
            (self.retract is not None and self.note is None, "--retract", "--note"),
            (self.resume and self.approval is None, "--resume", "--approval"),
            (self.approval is not None and not self.resume, "--approval", "--resume"),
            (self.deadline is not None and not self.resume, "--deadline", "--resume"),
        )
        for is_unmet, option, required in requirements:
            if is_unmet:
                raise LedgerError("record_option_needed", option=option, required=required)
        if not forms and self.owner is None and self.note is None:
            raise LedgerError("record_no_form")
        if not self.keys and not takes_no_keys and not self.from_receipts:
            raise LedgerError("record_no_keys")
        if self.applied not in (None, "yes", "no", "partial", "unknown"):
            raise LedgerError("bad_choice", option="--applied", value=self.applied, choices="yes, no, partial, unknown")
        if self.result_id is not None and len(set(self.keys)) > 1:
            raise LedgerError("record_shared_result_id")
        for text in (*self.cells.values(), *(self.keys if self.add else ())):
            if _PLACEHOLDER.fullmatch(text.strip()):
                raise LedgerError("record_placeholder", option="--set", value=text.strip())
            if len(text) > MAX_TEXT_LENGTH or _CONTROL_CHARACTERS.search(text):
                raise LedgerError("record_bad_text", option="--set", limit=MAX_TEXT_LENGTH)
        for name in (*_TEXT_FIELDS, "deadline"):
            text, option = getattr(self, name), f"--{name.replace('_', '-')}"
            if text is None:
                continue
            if _PLACEHOLDER.fullmatch(text.strip()):
                raise LedgerError("record_placeholder", option=option, value=text.strip())
            if name in _TEXT_FIELDS and (
                not text.strip() or len(text) > MAX_TEXT_LENGTH or _CONTROL_CHARACTERS.search(text)
            ):
                raise LedgerError("record_bad_text", option=option, limit=MAX_TEXT_LENGTH)
