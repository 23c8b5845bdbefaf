"""Read and append all that a journal knows of a ledger: events, observations and an imported audit."""

from dataclasses import dataclass
from functools import cache

import pyarrow.compute as pc
from pydantic import TypeAdapter
from sqlalchemy import Connection, func, insert, select

from ..errors import LedgerError
from ..storage.database import open_database
from ..storage.schema import RECORDINGS, ROWS
from ..storage.settings import read_setting, write_setting
from .audits import EarlierAudit
from .events import Event, dump_event, parse_event
from .events import Handover as Handover
from .observations import NO_ROWS, Observation, Rows, Tracking, TrackingState, concatenate_rows
from .segments import append_segment, read_segments


@dataclass
class _ImportedAudit:
    name: str
    approvals: list[tuple[str, str]]


_STATE = TypeAdapter(TrackingState)


def read_revision(location: str) -> str:
    """Return a token that changes with every event, observation and worker's row in the journal at `location`."""
    with open_database(location) as database, database.connect() as connection:
        ids = (connection.scalar(select(func.max(table.c.id))) for table in (RECORDINGS, ROWS))
        return ":".join(map(str, (*ids, _read_state(connection).position)))


def read_last_event_id(location: str) -> int:
    with open_database(location) as database, database.connect() as connection:
        return connection.scalar(select(func.max(RECORDINGS.c.id))) or 0


def read_evidence(location: str) -> tuple[Tracking, list[Event], EarlierAudit | None]:
    """Return the observations, the events and the imported audit of the journal at `location`."""
    with open_database(location) as database, database.connect() as connection:
        state = _read_state(connection)
        changes = _read_stream(connection, "changes", state)
        rows = connection.execute(select(RECORDINGS).order_by(RECORDINGS.c.id))
        events = [parse_event(document, event_id, location) for event_id, document in rows]
        audit = None
        if text := read_setting(connection, "imported_audit"):
            imported = TypeAdapter(_ImportedAudit).validate_json(text)
            if requests := read_segments(connection, "imported_audit"):
                audit = EarlierAudit(imported.name, requests[0], imported.approvals)

    def read_first_rows() -> Rows:
        with open_database(location) as database, database.connect() as connection:
            return _read_stream(connection, "first_rows", state)

    return Tracking(state, changes, cache(read_first_rows)), events, audit


def insert_event(connection: Connection, event: Event) -> int:
    """Append `event` in the transaction of `connection`, and return its ID."""
    statement = insert(RECORDINGS).values(document=dump_event(event)).returning(RECORDINGS.c.id)
    return int(connection.execute(statement).scalar_one())


def append_event(location: str, event: Handover) -> None:
    """Append `event`, which changes no row, to the journal at `location`."""
    with open_database(location, create=True) as database, database.begin() as connection:
        event.position = _read_state(connection).position + 1
        insert_event(connection, event)


def insert_observation(connection: Connection, observation: Observation, journal_name: str) -> None:
    """Append `observation` in the transaction of `connection`. Raise `LedgerError` if another came first."""
    if _read_state(connection).position != observation.previous.position:
        raise LedgerError("journal_conflict", name=journal_name)
    append_segment(connection, "first_rows", observation.first_rows)
    append_segment(connection, "changes", observation.changes)
    write_setting(connection, "tracking", _STATE.dump_json(observation.state).decode())


def import_audit(connection: Connection, audit: EarlierAudit) -> None:
    """Store `audit` as what preceded the first observation, unless the journal has such an audit."""
    if read_setting(connection, "imported_audit") is None:
        append_segment(connection, "imported_audit", audit.requests)
        document = TypeAdapter(_ImportedAudit).dump_json(_ImportedAudit(audit.name, audit.approvals))
        write_setting(connection, "imported_audit", document.decode())


def _read_state(connection: Connection) -> TrackingState:
    return _STATE.validate_json(read_setting(connection, "tracking") or "{}")


def _read_stream(connection: Connection, stream: str, state: TrackingState) -> Rows:
    """Return the rows up to `state`, although another process may have appended more since."""
    rows = concatenate_rows(read_segments(connection, stream)) if state.position else NO_ROWS
    is_known = pc.less_equal(rows["position"], state.position)
    return rows if pc.all(is_known).as_py() else rows.filter(is_known)
