"""The state of one review app: its sources, their current audit, and the changes made through it."""

import hashlib
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..api import Audit
from ..config.options import AuditOptions
from ..errors import LedgerError
from ..evidence.store import read_revision
from ..i18n.translator import Translator, get_system_language
from ..pipeline import get_sidecar_path
from ..pipeline.tracking import import_shift_file, start_tracking
from ..recording import CellChange
from ..reporters.page.listing import Listing
from ..reporters.page.wording import create_app_translator
from ..sources.file import FileSource
from ..storage.policy_file import PolicyEdit

# Waits expire and databases change without a file changing, so an audit is also repeated at this age.
MIN_AUDIT_LIFETIME_S = 15
_LIFETIME_PER_AUDIT_DURATION = 30

type States = dict[Path | str, object]  # the status of each file, and the revision of each journal


@dataclass
class Change:
    """A change made through the app, with what it takes to display and undo it."""

    title: str
    messages: list[str]
    cells: Sequence[CellChange] = ()
    recording_id: int | None = None
    policy_edit: PolicyEdit | None = None
    policy_lines: Sequence[str] = ()
    is_undone: bool = False

    @property
    def is_reversible(self) -> bool:
        return bool(self.recording_id or self.policy_edit)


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

    def __post_init__(self) -> None:
        self._detected_lang = get_system_language()
        self.input_paths: list[Path] = []
        self._journal_locations: list[str] = []
        self._is_tracking_started = False
        self._states: States = {}
        self._expires_at = 0.0
        self._outcome: Listing | LedgerError

    @property
    def translate(self) -> Translator:
        return create_app_translator(self.options.lang or self._detected_lang)

    @property
    def ledger_path(self) -> Path:
        """The path after which downloads are named: the first source that is a file."""
        paths = (*map(Path, map(str, self.options.sources)), *self.input_paths[:1])
        return next((path for path in paths if path.is_file()), self.directory / "ledger").absolute()

    def expire_audit(self) -> None:
        self._expires_at = 0

    def get_listing(self) -> Listing:
        """Return the current audit, repeating it if a file changed or it expired. Raises the audit's `LedgerError`."""
        self._refresh_audit()
        if isinstance(self._outcome, LedgerError):
            raise self._outcome.with_traceback(None)
        return self._outcome

    def get_revision(self) -> str:
        """Return a digest that changes when a watched file, a journal or a decision does."""
        self._refresh_audit()
        digest = hashlib.sha256(repr(sorted(map(repr, self._states.items()))).encode())
        if isinstance(self._outcome, Listing):
            decisions = self._outcome.result.decisions
            for values in (decisions.reason, decisions.is_due, decisions.attempts_used):
                digest.update(values.tobytes())
        return digest.hexdigest()[:16]

    def _refresh_audit(self) -> None:
        states, started_at = self._read_states(), time.monotonic()
        if states == self._states and started_at < self._expires_at:
            return
        try:
            audit = Audit.from_options(self.options)
            if not self._is_tracking_started and self._start_tracking(audit):
                states, audit = self._read_states(), Audit.from_options(self.options)
            self.input_paths, self._detected_lang = list(audit.inputs.paths), audit.summary.translate.code
            self._journal_locations = audit.inputs.journals.locations
            audit.summary.translate.texts = self.translate.texts
            self._outcome = Listing(audit.summary)
        except LedgerError as error:
            self._outcome = error
        # The states from before the read are kept, so that a write during the read triggers another audit.
        self._states = {source: states.get(source, state) for source, state in self._read_states().items()}
        duration_s = time.monotonic() - started_at
        self._expires_at = time.monotonic() + max(MIN_AUDIT_LIFETIME_S, duration_s * _LIFETIME_PER_AUDIT_DURATION)

    def _start_tracking(self, audit: Audit) -> bool:
        """Create the journal and import a shift file. Return whether `audit`, which validated the options, is stale."""
        if self.options.read_only or (location := audit.inputs.journal) is None:
            return False
        revision = _read_revision(location)
        if location not in audit.inputs.journals.locations:
            with suppress(LedgerError):  # a ledger in a read-only directory can still be viewed
                start_tracking(self.options)
        import_shift_file(self.options)
        self._is_tracking_started = True
        return _read_revision(location) != revision

    def _read_states(self) -> States:
        sources = [Path(str(source)).absolute() for source in self.options.sources]
        suffixes = (".policy.toml", ".journal.db")
        sidecars = [get_sidecar_path(path, suffix) for path in sources if path.name for suffix in suffixes]
        states: States = {path: _stat_file(path) for path in (*sources, *sidecars, *self.input_paths)}
        return states | {location: _read_revision(location) for location in self._journal_locations}


def _stat_file(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def _read_revision(location: str) -> object:
    """Return the journal's revision, or None if it cannot be read. The audit then reports the cause."""
    try:
        return read_revision(location)
    except LedgerError:
        return None
