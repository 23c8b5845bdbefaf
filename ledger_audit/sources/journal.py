"""A journal as a table of ledger rows, with the policy that its workers stored."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, select

from ..config.policy import Policy, dump_policy
from ..storage.database import Location, open_database
from ..storage.policies import read_policies, tighten_policy
from ..storage.schema import LEDGER_COLUMNS, ROWS
from ..storage.sessions import JournalRow
from ..tables.raw_table import RawTable, check_size
from ..tables.strings import StringColumn, to_string_array

_RETRACTED_IDS = select(ROWS.c.retracted_id).where(ROWS.c.retracted_id.is_not(None)).correlate(None)
_IS_LEDGER_ROW = ROWS.c.retracted_id.is_(None) & ROWS.c.id.not_in(_RETRACTED_IDS)


def read_journal(location: Location) -> RawTable:
    """Return a consistent snapshot of the journal at `location`. Workers can write meanwhile."""
    names = (*LEDGER_COLUMNS, "policy_hash")
    with open_database(location) as database, database.connect() as connection:
        statement = select(*ROWS.c[names]).where(_IS_LEDGER_ROW).order_by(ROWS.c.id)
        rows = connection.execute(statement).all()
        check_size(len(rows), len(LEDGER_COLUMNS))
        columns = dict(zip(names, list(zip(*rows, strict=True)) or [()] * len(names), strict=True))
        policy = _combine_policies(connection, columns)
    table = _create_table({name: columns[name] for name in LEDGER_COLUMNS}, database.name)
    table.policy = dump_policy(policy) if policy else None
    return table


def _combine_policies(connection: Connection, columns: Mapping[str, Sequence[Any]]) -> Policy | None:
    """Give each workflow the policy of its latest row, tightened by the policies of its open requests."""
    keys = columns["request_key"]
    outcomes = zip(keys, columns["applied"], columns["state"], strict=True)
    finished_keys = {key for key, applied, state in outcomes if applied == "yes" or state == "closed"}
    workflows = {key: workflow for key, workflow in zip(keys, columns["workflow"], strict=True) if workflow}
    latest_hashes, open_hashes = {}, defaultdict(set)
    for key, policy_hash in zip(keys, columns["policy_hash"], strict=True):
        if policy_hash:
            latest_hashes[workflow := workflows.get(key, "")] = policy_hash
            if key not in finished_keys:
                open_hashes[workflow].add(policy_hash)
    if not latest_hashes:
        return None
    stored = read_policies(connection, set(latest_hashes.values()).union(*open_hashes.values()))
    policies = {
        workflow: tighten_policy(stored[policy_hash], [stored[other] for other in open_hashes[workflow]])
        for workflow, policy_hash in sorted(latest_hashes.items())
    }
    names = tuple(dict.fromkeys(name for policy in policies.values() for name in policy.names))
    return policies.pop("", Policy()).with_workflows(policies).model_copy(update={"names": names})


def read_journal_keys(location: Location) -> list[str]:
    """Return the keys that have a worker's rows in the journal at `location`."""
    with open_database(location) as database, database.connect() as connection:
        return list(connection.scalars(select(ROWS.c.request_key).where(_IS_LEDGER_ROW).distinct()))


def convert_rows(rows: Sequence[JournalRow], name: str) -> RawTable:
    """Return `rows` as `read_journal` would, but without null columns: a small audit costs per column."""
    columns = {column: [row.get(column) for row in rows] for column in LEDGER_COLUMNS}
    return _create_table({column: values for column, values in columns.items() if any(values)}, name)


def _create_table(columns: Mapping[str, Sequence[str | None]], name: str) -> RawTable:
    texts = [StringColumn.from_array(to_string_array(values)) for values in columns.values()]
    return RawTable(list(columns), texts, is_grid=False, name=name, kind="journal")
