"""The policies that a journal's workers used. Each row that a worker writes names its policy by hash."""

import hashlib
from collections.abc import Iterable

from sqlalchemy import Connection, select

from ..config.policy import Policy, dump_policy, parse_policy
from .database import Database
from .schema import SETTINGS
from .settings import read_setting, write_setting

_PREFIX = "policy:"


def store_policy(database: Database, policy: Policy) -> str:
    """Store the `policy` of one workflow unless it is stored already, and return its hash."""
    value = dump_policy(policy.without_mapping().model_copy(update={"workflow": {}}))
    policy_hash = hashlib.sha256(value.encode()).hexdigest()[:16]
    with database.connect() as connection:
        if read_setting(connection, _PREFIX + policy_hash):
            return policy_hash
    with database.begin() as connection:
        if not read_setting(connection, _PREFIX + policy_hash):
            write_setting(connection, _PREFIX + policy_hash, value)
    return policy_hash


def read_policies(connection: Connection, hashes: Iterable[str]) -> dict[str, Policy]:
    """Return the stored policy of each of `hashes`."""
    statement = select(SETTINGS).where(SETTINGS.c.name.in_([_PREFIX + policy_hash for policy_hash in hashes]))
    return {name.removeprefix(_PREFIX): parse_policy(value) for name, value in connection.execute(statement)}


def tighten_policy(policy: Policy, others: Iterable[Policy]) -> Policy:
    """Return `policy` with the strictest proof settings among it and `others`.

    An open request keeps the proof that it was started with: a later, laxer policy must not make it sendable.
    """
    policies = [policy, *others]
    strictest = {
        **dict.fromkeys(("safe_to_repeat", "atomic_attempts", "exact_keys", "key_ttl_s"), min),
        **dict.fromkeys(("settle_s", "inner_attempts"), max),
    }
    values = {key: select_value(getattr(each, key) for each in policies) for key, select_value in strictest.items()}
    return policy.model_copy(update={key: value for key, value in values.items() if value != getattr(policy, key)})
