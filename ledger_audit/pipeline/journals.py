"""The journals that belong to a ledger, and the other journals in its directory."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from ..config.options import AuditOptions
from ..errors import LedgerError
from ..model.recordings import Recording
from ..sources.base import Source
from ..storage.urls import is_url
from ..tables.keys import normalize_keys
from ..tables.ledger import Defect, Ledger
from ..tables.raw_table import RawTable
from ..tables.strings import to_numpy, to_string_array
from .sidecars import JOURNAL_SUFFIX, get_sidecar_path


@dataclass
class Journals:
    locations: list[str] = field(default_factory=list)  # of the journals that were read
    tables: list[RawTable] = field(default_factory=list)  # of those that have rows and are not sources already
    recordings: list[Recording] = field(default_factory=list)
    other_keys: dict[str, list[str]] = field(default_factory=dict)  # by the path of a journal that was not read
    is_named_missing: bool = False  # `--journal` names one that does not exist yet

    @property
    def paths(self) -> list[Path]:
        return [Path(location) for location in (*self.locations, *self.other_keys) if not is_url(location)]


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
    other_paths = sorted(
        str(path)
        for directory in directories
        for path in directory.glob(f"[!.]*{JOURNAL_SUFFIX}")
        if _identify_location(str(path)) not in locations
    )
    journals = Journals()
    if not locations and not other_paths:
        return journals

    # SQLAlchemy takes 0.2 s to import.
    from ..sources.journal import read_journal, read_journal_keys
    from ..storage.database import is_journal
    from ..storage.recordings import load_recordings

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
        journals.recordings += load_recordings(location)
    if len(journals.locations) > 1:
        journals.recordings.sort(key=lambda recording: recording.recorded_at)
    for path in other_paths:
        try:
            journals.other_keys[path] = read_journal_keys(path)
        except LedgerError as error:
            raise LedgerError("other_journal_unreadable", cause=error) from None
    return journals


def find_journal_defects(ledger: Ledger, journals: Journals) -> Iterator[Defect]:
    """Yield the rows whose key is in a journal that was not read."""
    if not any(journals.other_keys.values()):
        return
    column = ledger.get_text("request_key")
    ledger_keys = normalize_keys(column.values)
    for path, keys in journals.other_keys.items():
        is_shared = column.expand_values(to_numpy(pc.is_in(ledger_keys, normalize_keys(to_string_array(keys)))))
        if is_shared.any():
            yield Defect("other_journal", np.flatnonzero(is_shared), None, None, path)


def _identify_location(location: str) -> str:
    return location if is_url(location) else os.path.realpath(location)
