"""Compare the rows that were read with each journal's last observation, and append what has changed."""

import hashlib
import os
import re

import numpy as np

from ..config.policy import Policy
from ..errors import LedgerError
from ..evidence.observations import KEY, Observation, TrackingState
from ..model.columns import BROKEN
from ..model.recordings import MARKS
from ..parsing.cells import is_script_journal
from ..parsing.fields import Fields
from ..parsing.ledger import extract_ledger
from ..parsing.stored_rows import store_rows
from ..storage.atomic_write import is_sealed
from ..tables.arrays import Ints
from ..tables.ledger import SourceTable, TableInput
from ..tables.raw_table import RawTable
from .inputs import AuditInputs

# The stored columns that depend on the mapping of another column.
_DERIVED_COLUMNS = {
    **dict.fromkeys(("request_key", "run_id", "retry_of"), (KEY, "run_id")),
    **{name: (name, f"{name}_offset") for name in ("attempts", "max_attempts")},
    "completed": ("state", MARKS),
    "error_class": ("error_class", "error"),
}


def is_user_file(table: RawTable) -> bool:
    """Return whether `table` is from a file of the user's, not a database, a frame, a pipe or one of our reports."""
    if table.path is None or table.kind in ("database", "journal") or not table.path.is_file():
        return False
    return not (re.search(r"(?i)\.audit(-\d+)?\.\w+$", table.path.name) or is_sealed(table.path))


def is_observed(inputs: AuditInputs, location: str) -> bool:
    """Return whether audits append to the journal at `location`. They never change a script's journal."""
    tables = [given.table for given in inputs.tables if inputs.get_journal(given.table) == location]
    return bool(tables) and all(map(is_user_file, tables))


def observe_inputs(inputs: AuditInputs) -> None:
    """Bring the journals of `inputs` up to date without deciding anything. With `--read-only`, only in memory."""
    observations = observe_fields(
        inputs, extract_ledger(inputs.tables, inputs.options.read_options, inputs.recordings)[0]
    )
    store_observations(inputs, observations if inputs.stores_observations else {})
    for location, observation in observations.items():
        if (tracking := inputs.journals.trackings[location]).state is observation.previous and is_observed(
            inputs, location
        ):
            inputs.journals.trackings[location] = tracking.add_observation(observation)


def observe_fields(inputs: AuditInputs, fields: Fields) -> dict[str, Observation]:
    """Return the observation for each journal whose last one is not of these inputs."""
    observations = {}
    for location, tracking in inputs.journals.trackings.items():
        ledgers = [given for given in inputs.tables if given.table.kind != "journal"]
        own = [given for given in ledgers if inputs.get_journal(given.table) == location] or ledgers
        digest = _compute_digest(inputs, own)
        if own and not (digest and digest == tracking.state.digest):
            state = TrackingState(inputs.position, digest=digest, mapping=_describe_mapping(own[0].policy))
            rows = store_rows(fields, _select_rows(fields, own))
            sheets = None if inputs.options.sheet is None else [given.table.sheet or "" for given in own] + [""]
            is_recorded = any(event.position == inputs.position for event in inputs.journals.events[-1:])
            observations[location] = tracking.observe_rows(rows, state, inputs.now, sheets, is_recorded)
    return observations


def store_observations(inputs: AuditInputs, observations: dict[str, Observation]) -> None:
    """Append `observations`, and list the journals that could not be written in `inputs.journals.unwritten`."""
    for location, observation in observations.items():
        is_repeated = observation.is_empty and observation.previous.position
        # A file that was replaced since it was read would be observed after its successor.
        if is_repeated or not is_observed(inputs, location) or not all(_is_unchanged(g.table) for g in inputs.tables):
            continue
        from ..evidence.store import insert_observation
        from ..storage.database import open_database

        try:
            with open_database(location, create=True) as database, database.begin() as connection:
                insert_observation(connection, observation, database.name)
            inputs.journals.trackings[location] = inputs.journals.trackings[location].add_observation(observation)
        except LedgerError as error:
            if error.code != "journal_conflict" and not observation.is_empty:  # a concurrent audit has stored it
                inputs.journals.unwritten[location] = error


def _is_unchanged(table: RawTable) -> bool:
    if table.path is None or table.kind == "journal" or table.mtime is None:
        return True
    return os.path.isfile(table.path) and table.path.stat().st_mtime == table.mtime  # noqa: PTH113 (never raises)


def _select_rows(fields: Fields, own: list[TableInput]) -> Ints:
    """Return the rows of the tables `own` and of recordings, without a last line that is still being written."""
    tables, parts = {id(given.table) for given in own}, [np.zeros(0, np.intp)]
    for source, rows in fields.iterate_sources():
        if id(source.table) in tables or (source.table.kind == "journal" and not is_script_journal(source)):
            parts.append(np.arange(rows.start, rows.stop - _has_incomplete_end(source)))
    return np.concatenate(parts)


def _has_incomplete_end(source: SourceTable) -> bool:
    table, index = source.table, source.get_column_index(BROKEN.name)
    if source.row_indices[-1:].tolist() != [table.height - 1]:
        return False
    return table.is_last_row_truncated or (index is not None and bool(table.columns[index].is_filled()[-1]))


def _compute_digest(inputs: AuditInputs, own: list[TableInput]) -> str:
    """Identify everything that the rows depend on. The result is empty if that is not possible."""
    if inputs.options.sheet is not None or not all(given.table.sha256 for given in own):
        return ""
    sources = [
        (given.table.sha256, _describe_mapping(given.policy), given.policy.words, str(given.zone)) for given in own
    ]
    recordings = [recording.position for recording in inputs.recordings]
    return hashlib.sha256(repr((sources, inputs.options.read_options, recordings)).encode()).hexdigest()


def _describe_mapping(policy: Policy) -> dict[str, str]:
    """Return a digest of how `policy` derives each stored column that it maps."""
    rules = {name: [mapping.model_dump_json(exclude_defaults=True)] for name, mapping in policy.columns.items()}
    for adjustment in policy.adjust:
        for name in (*adjustment.set, *adjustment.add):
            rules.setdefault(name, []).append(adjustment.model_dump_json(exclude_defaults=True))
    digests: dict[str, str] = {}
    for name, texts in sorted(rules.items()):
        for column in _DERIVED_COLUMNS.get(name, (name,)):
            digests[column] = hashlib.sha256(repr((digests.get(column), texts)).encode()).hexdigest()[:16]
    return digests
