"""Add keys to a ledger's policy file, keeping its comments and layout."""

from collections.abc import Iterable, Mapping, MutableMapping
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from ..errors import LedgerError
from ..files import read_bytes, to_utf8
from ..storage.atomic_write import write_file_atomically


class PolicyEdit(NamedTuple):
    path: Path
    old_text: str | None  # None: the file does not exist
    new_text: str


def plan_policy_edit(path: Path, additions: Iterable[Mapping[str, Any]]) -> PolicyEdit:
    """Return the edit that merges `additions` into the policy at `path`."""
    old_text = _read_policy(path)
    document = tomlkit.parse(old_text or "")
    for addition in additions:
        merge_tables(document, addition)
    return PolicyEdit(path, old_text, tomlkit.dumps(document))


def merge_tables(table: MutableMapping[str, Any], addition: Mapping[str, Any], is_mapping: bool = False) -> None:
    """Merge `addition` into `table`. Lists are extended, except that a column's mapping is replaced whole."""
    for key, value in addition.items():
        if is_mapping and isinstance(value, Mapping):
            table[key] = tomlkit.inline_table()
            table[key].update(value)
        elif is_mapping or (key not in table and not isinstance(value, Mapping)):
            table[key] = value
        elif isinstance(value, Mapping):
            if key not in table:
                table[key] = tomlkit.table(is_super_table=key == "words")
            merge_tables(table[key], value, key == "columns")
        elif isinstance(value, list):
            table[key].extend(item for item in value if item not in table[key])
        else:
            table[key] = value


def apply_policy_edit(edit: PolicyEdit) -> None:
    _replace_policy(edit.path, edit.old_text, edit.new_text)


def revert_policy_edit(edit: PolicyEdit) -> None:
    _replace_policy(edit.path, edit.new_text, edit.old_text)


def _read_policy(path: Path) -> str | None:
    return bytes(to_utf8(read_bytes(path))[0]).decode() if path.exists() else None


def _replace_policy(path: Path, expected_text: str | None, text: str | None) -> None:
    if _read_policy(path) != expected_text:
        raise LedgerError("policy_changed", name=path.name)
    if text is None:
        path.unlink()
    else:
        write_file_atomically(path, [text.encode()], seal=False)
