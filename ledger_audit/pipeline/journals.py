"""The journals that belong to a ledger, and the other journals in its directory."""

import os
import time
from dataclasses import dataclass, field
from pathlib import Path

from ..config.options import AuditOptions
from ..errors import LedgerError
from ..evidence.audits import EarlierAudit
from ..evidence.events import Event
from ..evidence.observations import Tracking
from ..sources.base import Source
from ..storage.urls import is_url
from ..tables.raw_table import RawTable
from .sidecars import JOURNAL_SUFFIX, get_sidecar_path


@dataclass
class Journals:
    locations: list[str] = field(default_factory=list)  # of the journals that were read
    tables: list[RawTable] = field(default_factory=list)  # of those that have rows and are not sources already
    events: list[Event] = field(default_factory=list)  # oldest first
    trackings: dict[str, Tracking] = field(default_factory=dict)  # by location
    audits: list[EarlierAudit] = field(default_factory=list)  # imported shift files
    other_paths: list[str] = field(default_factory=list)  # of the journals in the directory that are not the ledger's
    unwritten: dict[str, LedgerError] = field(default_factory=dict)  # why an observation was not stored, by location
    is_named_missing: bool = False  # `--journal` names one that does not exist yet

    @property
    def paths(self) -> list[Path]:
        return [Path(location) for location in (*self.locations, *self.other_paths) if not is_url(location)]

    def get_next_position(self) -> int:
        """Return the clock in microseconds, which orders several journals, unless one is already past it."""
        positions = (*(event.position for event in self.events), *(t.state.position for t in self.trackings.values()))
        return max(time.time_ns() // 1000, max(positions, default=0) + 1)


def load_journals(tables: list[RawTable], sources: list[Source], options: AuditOptions) -> Journals:
    """Read the journals among `tables`, each file's NAME.journal.db and `--journal`."""
    url_by_name = {source.name: str(getattr(source, "location", "")) for source in sources}
    source_tables = {str(t.path or url_by_name[t.name]): t for t in tables if t.kind == "journal"}
    ledger_paths = list(dict.fromkeys(table.path for table in tables if table.path))
    ledger_paths += [path.resolve() for path in ledger_paths if path.is_symlink()]
    sidecars = (get_sidecar_path(path, JOURNAL_SUFFIX) for path in ledger_paths)
    candidates = [*source_tables, *(str(path) for path in sidecars if os.path.lexists(path))]
    if options.journal:
        candidates.append(options.journal)
    locations: dict[str, str] = {}
    for location in candidates:
        locations.setdefault(_identify_location(location), location)
    directories = () if options.separate else dict.fromkeys(path.parent for path in ledger_paths)
    other_paths = sorted(  # with the conflict copies of a sync client
        str(path)
        for directory in directories
        for path in directory.glob("[!.]*.journal*.db")
        if _identify_location(str(path)) not in locations
    )
    journals = Journals(other_paths=other_paths)
    if not locations:
        return journals

    # SQLAlchemy takes 0.2 s to import.
    from ..evidence.store import read_evidence
    from ..sources.journal import read_journal
    from ..storage.database import is_journal

    for location in locations.values():
        is_optional = location == options.journal and options.may_create_journal
        if is_optional and not (is_journal(location) if is_url(location) else os.path.lexists(location)):
            journals.is_named_missing = True
            continue
        journals.locations.append(location)
        if location not in source_tables and (table := read_journal(location)).height:
            if not is_url(location):
                table.path, table.mode = Path(location), Path(location).stat().st_mode & 0o777
            journals.tables.append(table)
        journals.trackings[location], events, audit = read_evidence(location)
        journals.events += events
        journals.audits += filter(None, [audit])
    if len(journals.locations) > 1:
        journals.events.sort(key=lambda event: event.recorded_at)
    return journals


def _identify_location(location: str) -> str:
    return location if is_url(location) else os.path.realpath(location)
