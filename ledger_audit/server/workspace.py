"""The state of one review app: its sources, their current audit, and the changes made through it."""

import glob
import hashlib
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..api import Audit
from ..config.options import AuditOptions
from ..errors import LedgerError
from ..i18n.translator import Translator, get_system_language
from ..pipeline import get_sidecar_path
from ..recording import CellChange
from ..reporters.page.listing import Listing
from ..reporters.page.wording import create_app_translator
from ..sources.file import FileSource
from ..storage.policy_file import PolicyEdit

# Waits expire and databases change without a file changing, so an audit is also repeated at this age.
MIN_AUDIT_LIFETIME_S = 15
_LIFETIME_PER_AUDIT_DURATION = 30

type FileStates = dict[Path, tuple[int, int, int] | None]


@dataclass
class Change:
    """A change made through the app, with what it takes to display and undo it."""

    title: str
    messages: list[str]
    cells: Sequence[CellChange] = ()
    recording_id: int | None = None
    policy_edit: PolicyEdit | None = None
    policy_lines: Sequence[str] = ()
    receipts_options: dict[str, Any] | None = None
    is_undone: bool = False

    @property
    def is_reversible(self) -> bool:
        return bool(self.recording_id or self.policy_edit or self.receipts_options)


@dataclass
class Workspace:
    """Not thread-safe: the server handles one request at a time."""

    options: AuditOptions
    directory: Path  # whose ledgers the start screen offers
    upload_directory: Path
    in_place: bool = False
    has_fixed_sources: bool = False  # the app was started with sources, and opens no others
    uploads: list[FileSource] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    saved_handover: tuple[Path | None, str] = (None, "")  # the JSON audit and the note of the last handover

    def __post_init__(self) -> None:
        self._detected_lang = get_system_language()
        self.input_paths: list[Path] = []
        self._file_states: FileStates = {}
        self._expires_at = 0.0
        self._outcome: Listing | LedgerError

    @property
    def translate(self) -> Translator:
        return create_app_translator(self.options.lang or self._detected_lang)

    @property
    def ledger_path(self) -> Path:
        """The path after which handover files are named: the first source that is a file."""
        paths = (*map(Path, map(str, self.options.sources)), *self.input_paths[:1])
        return next((path for path in paths if path.is_file()), self.directory / "ledger").absolute()

    def list_handovers(self) -> list[Path]:
        """Return the JSON audits that handovers saved beside the ledger, oldest first."""
        prefix = get_sidecar_path(self.ledger_path, ".shift-")
        return sorted(prefix.parent.glob(f"{glob.escape(prefix.name)}????????-??????Z.json"))

    def get_options(self, with_receipts: bool = True) -> AuditOptions:
        """Return `options` with the last handover as the default `since`, and the receipts that were last applied."""
        applied = [
            change.receipts_options for change in self.changes if change.receipts_options and not change.is_undone
        ]
        since = self.options.since or next(reversed(self.list_handovers()), None)
        return replace(self.options, since=since, **(applied[-1] if applied and with_receipts else {}))

    def expire_audit(self) -> None:
        self._expires_at = 0

    def get_listing(self) -> Listing:
        """Return the current audit, repeating it if a file changed or it expired. Raises the audit's `LedgerError`."""
        self._refresh_audit()
        if isinstance(self._outcome, LedgerError):
            raise self._outcome.with_traceback(None)
        return self._outcome

    def get_revision(self) -> str:
        """Return a digest that changes when a watched file or a decision does."""
        self._refresh_audit()
        digest = hashlib.sha256(repr(sorted(self._file_states.items())).encode())
        if isinstance(self._outcome, Listing):
            decisions = self._outcome.result.decisions
            for values in (decisions.reason, decisions.is_due, decisions.attempts_used):
                digest.update(values.tobytes())
        return digest.hexdigest()[:16]

    def _refresh_audit(self) -> None:
        file_states, started_at = _stat_files(self._list_watched_paths()), time.monotonic()
        if file_states == self._file_states and started_at < self._expires_at:
            return
        try:
            audit = Audit.from_options(self.get_options())
            self.input_paths, self._detected_lang = list(audit.inputs.paths), audit.summary.translate.code
            audit.summary.translate.texts = self.translate.texts
            self._outcome = Listing(audit.summary)
        except LedgerError as error:
            self._outcome = error
        # The states from before the read are kept, so that a save during the read triggers another audit.
        self._file_states = {
            path: file_states.get(path, state) for path, state in _stat_files(self._list_watched_paths()).items()
        }
        duration_s = time.monotonic() - started_at
        self._expires_at = time.monotonic() + max(MIN_AUDIT_LIFETIME_S, duration_s * _LIFETIME_PER_AUDIT_DURATION)

    def _list_watched_paths(self) -> list[Path]:
        sources = [Path(str(source)).absolute() for source in self.options.sources]
        suffixes = (".policy.toml", ".journal.db")
        sidecars = [get_sidecar_path(path, suffix) for path in sources if path.name for suffix in suffixes]
        return [*sources, *sidecars, *self.input_paths, *self.list_handovers()[-1:]]


def _stat_files(paths: Iterable[Path]) -> FileStates:
    states: FileStates = dict.fromkeys(paths)
    for path in states:
        with suppress(OSError):
            status = path.stat()
            states[path] = (status.st_mtime_ns, status.st_size, status.st_ino)
    return states
