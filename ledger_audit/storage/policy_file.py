"""Edit a policy file, keeping its comments and layout."""

from collections.abc import Mapping, MutableMapping
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit

from ..errors import LedgerError
from ..files import read_bytes, to_utf8
from .atomic_write import write_file_atomically


class PolicyEdit(NamedTuple):
    path: Path
    old_text: str | None  # None: the file does not exist
    new_text: str


def update_policy_text(text: str, values: Mapping[str, Any]) -> str:
    """Return the TOML `text` with the nested `values` merged in.

    Tables are merged key by key. A list, a scalar and an entry of `[columns]` are replaced whole. None removes a key.
    """
    document = tomlkit.parse(text)
    _merge_table(document, values)
    return tomlkit.dumps(document)


def _merge_table(table: MutableMapping[str, Any], values: Mapping[str, Any], is_columns: bool = False) -> None:
    for key, value in values.items():
        if value is None:
            table.pop(key, None)
        elif isinstance(value, Mapping) and not is_columns:
            child = table[key] if isinstance(table.get(key), Mapping) else tomlkit.table()
            _merge_table(child, value, key == "columns")
            if not child:
                table.pop(key, None)
            elif not isinstance(table.get(key), Mapping):
                table[key] = child.unwrap() if isinstance(table, tomlkit.items.InlineTable) else child
        elif table.get(key) != value:
            table[key] = _create_inline_table(value) if isinstance(value, Mapping) else value


def _create_inline_table(values: Mapping[str, Any]) -> tomlkit.items.InlineTable:
    table = tomlkit.inline_table()
    table.update(values)
    return table


def read_policy_text(path: Path) -> str | None:
    """Return the text of the policy at `path`, or None if the file does not exist."""
    return bytes(to_utf8(read_bytes(path))[0]).decode() if path.exists() else None


def plan_policy_edit(path: Path, values: Mapping[str, Any]) -> PolicyEdit:
    """Return the edit that merges `values` into the policy at `path`."""
    old_text = read_policy_text(path)
    return PolicyEdit(path, old_text, update_policy_text(old_text or "", values))


def apply_policy_edit(edit: PolicyEdit) -> None:
    """Write `edit.new_text`. Raise `LedgerError` if the file no longer has `edit.old_text`."""
    _replace_policy(edit.path, edit.old_text, edit.new_text)


def revert_policy_edit(edit: PolicyEdit) -> None:
    """Restore `edit.old_text`. Raise `LedgerError` if the file no longer has `edit.new_text`."""
    _replace_policy(edit.path, edit.new_text, edit.old_text)


def _replace_policy(path: Path, expected_text: str | None, text: str | None) -> None:
    if read_policy_text(path) != expected_text:
        raise LedgerError("policy_changed", name=path.name)
    if text is None:
        path.unlink()
    else:
        write_file_atomically(path, [text.encode()], seal=False)
