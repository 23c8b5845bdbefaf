"""The index that finds the stored keys which may stand for another key: lists of keys, and damaged keys.

It only retrieves candidates, so it errs towards too many. The audit's rules decide which of them block a request.
"""

import re
from collections.abc import Iterable

from sqlalchemy import Connection, insert

from ..model.keys import KEY_SEPARATOR, SCIENTIFIC_NOTATION, UNDECODABLE, is_damaged_key, split_key_list
from .schema import KEY_ALIASES

_ROUNDED_NUMBER = "\tnumber"  # a normalized key has no tab


def list_stored_aliases(key: str) -> list[str]:
    """Return the aliases under which `key` is indexed. An ordinary key has none."""
    aliases = split_key_list(key)
    if is_damaged_key(key):
        aliases.append(_mask_undecodable(key))
        if re.search(SCIENTIFIC_NOTATION, key):
            aliases.append(_ROUNDED_NUMBER)
    return aliases


def list_search_aliases(key: str, normalized_key: str) -> tuple[str, str, str]:
    """Return the aliases of a list that has `key`, of `key` after a decoding error, and of `key` after rounding."""
    has_number = any(map(str.isdecimal, key.split(KEY_SEPARATOR)))
    return normalized_key, _mask_undecodable(key), _ROUNDED_NUMBER if has_number else normalized_key


def insert_aliases(connection: Connection, keys: Iterable[str]) -> None:
    """Index `keys`, which are new in the journal."""
    if rows := [{"alias": alias, "request_key": key} for key in keys for alias in list_stored_aliases(key)]:
        connection.execute(insert(KEY_ALIASES), rows)


def _mask_undecodable(key: str) -> str:
    return "\t" + re.sub(UNDECODABLE, "?", key)
