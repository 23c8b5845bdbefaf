"""Start tracking a ledger: create its journal, and import the last shift file of release 0.2.0."""

import glob
import os
import sys
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from operator import and_
from pathlib import Path

from ..config.options import AuditOptions
from ..errors import LedgerError, add_error_context
from ..evidence.audits import EarlierAudit
from ..evidence.observations import Tracking
from ..evidence.store import import_audit
from ..files import read_bytes, to_utf8
from ..storage.database import Database, open_database
from ..storage.settings import read_setting
from ..storage.urls import is_url
from . import load_inputs
from .inputs import AuditInputs
from .observing import observe_inputs
from .sidecars import JOURNAL_SUFFIX, get_sibling_path, get_sidecar_path


def start_tracking(options: AuditOptions) -> str:
    """Give each file of the ledger a journal with a first observation, and return the location of the first."""
    options = replace(options, may_create_journal=True, read_only=False)
    inputs = load_inputs(options)
    if inputs.journal is None:
        raise LedgerError("record_no_journal")
    locations = filter(None, dict.fromkeys(inputs.get_journal(given.table) for given in inputs.tables))
    if missing := [location for location in locations if location not in inputs.journals.locations]:
        for location in missing:
            open_journal(location, inputs).close()
            inputs.journals.locations.append(location)
            inputs.journals.trackings[location] = Tracking()
    if not all(tracking.state.position for tracking in inputs.journals.trackings.values()):
        observe_inputs(inputs)
    return inputs.journal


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


def import_shift_file(options: AuditOptions) -> None:
    """Store the latest NAME.shift-*.json beside the ledger in its journal, unless one is stored already."""
    source = next(iter(options.sources), None)
    if not isinstance(source, str | os.PathLike) or is_url(source):
        return
    prefix = get_sidecar_path(Path(source), ".shift-")
    if paths := sorted(prefix.parent.glob(f"{glob.escape(prefix.name)}*.json")):
        with open_database(start_tracking(options), create=True) as database, database.begin() as connection:
            if read_setting(connection, "imported_audit") is None:
                with add_error_context(file=str(paths[-1])):
                    import_audit(connection, EarlierAudit.from_json(paths[-1].name, to_utf8(read_bytes(paths[-1]))[0]))
