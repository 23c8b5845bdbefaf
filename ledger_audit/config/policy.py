"""The keys of a policy, and loading it from TOML files, presets and dicts."""

import json
import math
import os
import tomllib
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidateAs, ValidationError, field_serializer, field_validator, model_validator

from ..errors import LedgerError, add_error_context
from ..files import read_bytes, to_utf8
from ..i18n.translator import MessageKey
from ..model.aliases import MEANINGS, find_closest_match, normalize_token
from ..model.columns import COLUMNS, KNOWN, MAIN_NAMES, MAPPING_ONLY
from ..model.rules import RULES
from .receipts import ReceiptPolicy
from .validation import (
    BlankCount,
    Count,
    Factor,
    Headers,
    Jitter,
    Limit,
    Offset,
    OptionalSeconds,
    Seconds,
    Span,
    Switch,
    Table,
    Text,
    Words,
    ZoneName,
    check_keys,
    convert_error,
)
from .zones import find_zone as find_zone

type PolicySource = str | os.PathLike[str] | Mapping[str, Any]

PRESETS = {path.stem: path for path in sorted((Path(__file__).parent / "presets").glob("*.toml"))}
# These keys apply only to the sources that their policy describes, and never to a journal.
MAPPING_KEYS = ("columns", "words", "adjust", "timezone", "query")


class Backoff(Table, frozen=True):
    base_s: OptionalSeconds = math.nan
    factor: Factor = 2
    cap_s: Span = math.inf
    floor_s: Seconds = 0
    jitter: Jitter = (1, 1)
    jitter_add_s: Seconds = 0
    cap_after_jitter: Switch = True
    first_wait_zero: Switch = False
    assumed: Switch = False  # true: recorded waits are not checked against these values

    @model_validator(mode="before")
    @classmethod
    def _clear_assumed(cls, table: Any) -> Any:
        """A policy that states `base_s` replaces the backoff that an earlier one assumed."""
        return {"assumed": False} | table if isinstance(table, dict) and "base_s" in table else table

    @property
    def has_jitter(self) -> bool:
        return self.jitter[0] != self.jitter[1] or self.jitter_add_s > 0


class ColumnMapping(Table, frozen=True):
    """The source of one ledger column. Several `names` are joined; an empty list declares the column absent."""

    names: Headers = Field(alias="from")
    add: Offset = 0
    timezone: ZoneName | None = None
    assumed: Switch = False  # true: a time without an offset may also be in the ledger's zone
    # Of `attempts`: the value of an empty cell, before `add`. "unknown" is at least one attempt.
    blank: BlankCount | None = None
    count_rows: Switch = False  # of `attempts` without a source: each attempt has its own row

    @property
    def is_optional(self) -> bool:
        """Whether a table may lack every source."""
        return all(name.endswith("?") for name in self.names)


def _normalize_column_keys(table: Any, columns: Collection[str]) -> Any:
    if isinstance(table, dict):
        table = {MAIN_NAMES.get(normalize_token(key), key): value for key, value in table.items()}
    return check_keys(table, columns)


def _index_words(tables: dict[str, dict[str, list[str]]]) -> dict[str, dict[str, int]]:
    return {
        column: {
            word: MEANINGS[column][meaning]
            for meaning, words in check_keys(table, MEANINGS[column], column).items()
            for word in words
        }
        for column, table in _normalize_column_keys(tables, MEANINGS).items()
    }


class Adjustment(Table, frozen=True):
    """On rows whose source cells match all of `where` and none of `unless`, `set` or `add` to ledger columns."""

    where: dict[str, Words] = {}
    unless: dict[str, Words] = {}
    set: dict[str, Text] = {}
    add: dict[str, Offset] = {}

    _check_set = field_validator("set")(lambda table: _normalize_column_keys(table, COLUMNS))
    _check_add = field_validator("add")(lambda table: _normalize_column_keys(table, ("attempts", "max_attempts")))


class Display(Table, frozen=True):
    columns: Headers = []


class Settings(Table, frozen=True):
    """The keys that affect verdicts. Each can also be set under `[workflow.NAME]`."""

    max_attempts: Limit = math.nan
    safe_to_repeat: Switch = False
    key_ttl_s: Span = math.inf
    inner_attempts: Count = 1
    settle_s: Seconds = 60
    atomic_attempts: Switch = False
    exact_keys: Switch = False
    backoff: Backoff = Backoff()
    receipts: ReceiptPolicy = ReceiptPolicy()
    words: Annotated[dict[str, dict[str, int]], ValidateAs(dict[str, dict[str, Words]], _index_words)] = {}

    @field_serializer("words")
    def _group_words(self, words: dict[str, dict[str, int]]) -> Any:
        return {
            column: {
                meaning: [word for word in codes if codes[word] == code]
                for meaning, code in MEANINGS[column].items()
                if meaning != "open"  # a synonym of `blank`
            }
            for column, codes in words.items()
        }

    @property
    def defaults(self) -> dict[str, float]:
        """The values that replace null cells, by column."""
        values = {"max_attempts": self.max_attempts, "base_wait_s": self.backoff.base_s}
        return {column: value for column, value in values.items() if not math.isnan(value)}


class Policy(Settings, frozen=True):
    """The settings of an audit. `names` lists the sources that they were loaded from."""

    names: tuple[str, ...] = Field(default=(), exclude=True)
    timezone: ZoneName | None = None
    ignore: Words = []
    edit_in_place: Switch = False
    query: Text | None = None
    journal: Text | None = None  # the journal of the same ledger under another name, relative to the policy file
    separate: Switch = False  # the other journals in the directory belong to other ledgers
    display: Display = Display()
    columns: dict[str, ColumnMapping] = {}
    adjust: tuple[Adjustment, ...] = ()
    workflow: dict[str, Settings] = {}

    @field_validator("columns", mode="before")
    @classmethod
    def _expand_columns(cls, table: Any) -> Any:
        table = _normalize_column_keys(table, COLUMNS | MAPPING_ONLY)
        for name, value in table.items() if isinstance(table, dict) else ():
            extra_keys = {"count": ["add"], "time": ["timezone", "assumed"]}.get(KNOWN[name].kind, [])
            extra_keys += ["blank", "count_rows"] if name == "attempts" else []
            mapping = {"from": value}
            if isinstance(value, dict):
                mapping = {"from": [] if "count_rows" in value else name} | value
            table[name] = check_keys(mapping, ["from", *extra_keys], name)
        return table

    @property
    def workflows(self) -> dict[str, Policy]:
        """The resolved policy of each workflow that has a table."""
        return {name: self.get_workflow(name) for name in self.workflow}

    def get_workflow(self, name: str | None) -> Policy:
        """Return the policy for the requests of workflow `name`."""
        if name not in self.workflow:
            return self
        return merge_policies(self.model_copy(update={"workflow": {}}), self.workflow[name])

    def with_workflows(self, policies: Mapping[str, Policy]) -> Policy:
        """Return this policy with `policies` as its workflows. They inherit none of its settings."""
        defaults = _drop_keys(_reset_values(self), Policy.model_fields.keys() - Settings.model_fields.keys())
        return self.model_copy(
            update={"workflow": {name: _merge_values(defaults, own) for name, own in policies.items()}}
        )

    def without_mapping(self) -> Policy:
        """Return this policy without the keys that describe a source's layout."""
        workflow = {name: _drop_keys(settings, {"words"}) for name, settings in self.workflow.items()}
        return _drop_keys(self, MAPPING_KEYS).model_copy(update={"workflow": workflow})


def _drop_keys[T: Settings](table: T, keys: Collection[str]) -> T:
    return type(table)().model_copy(update={key: getattr(table, key) for key in table.model_fields_set - {*keys}})


def _reset_values[T: Table](table: T) -> T:
    """Return a table that sets each key of `table` to its default."""
    defaults, values = type(table)(), {key: getattr(table, key) for key in table.model_fields_set}
    return defaults.model_copy(
        update={
            key: _reset_values(value) if isinstance(value, Table) else getattr(defaults, key)
            for key, value in values.items()
        }
    )


def merge_policies(base: Policy, layer: Settings) -> Policy:
    """Return `base` with the keys that `layer` sets."""
    merged: Policy = _merge_values(base, layer)
    return merged


def load_policy(sources: Iterable[PolicySource | Policy], base: Policy | None = None) -> Policy:
    """Return the policy that results from merging `sources` into `base`; a later value replaces an earlier one."""
    policy = base or Policy()
    for source in sources:
        layer = source if isinstance(source, Policy) else _load_layer(source)
        policy = merge_policies(policy, layer)
        for backoff in (each.backoff for each in (policy, *policy.workflows.values())):
            if backoff.floor_s > backoff.cap_s:
                with add_error_context(file=", ".join(layer.names)):
                    allowed = MessageKey("allowed.floor")
                    raise LedgerError("policy_value", key="backoff.floor_s", value=backoff.floor_s, allowed=allowed)
    return policy


def dump_policy(policy: Policy) -> str:
    """Return `policy` as JSON, for `parse_policy`."""
    document = policy.model_dump(by_alias=True, exclude_unset=True)
    return json.dumps({"names": policy.names, "policy": document}, ensure_ascii=False, sort_keys=True)


def parse_policy(text: str) -> Policy:
    """Return the policy that `dump_policy` serialized as `text`."""
    stored = json.loads(text)
    return _validate_layer(stored["policy"], *stored["names"])


def load_policy_text(text: str, name: str) -> Policy:
    """Return the policy in the TOML `text` of the file `name`."""
    with add_error_context(file=name):
        try:
            return _validate_layer(tomllib.loads(text), Path(name).name)
        except tomllib.TOMLDecodeError as error:
            raise LedgerError("policy_syntax", line=error.lineno, column=error.colno, cause=error.msg) from None


def _load_layer(source: PolicySource) -> Policy:
    name = "dict" if isinstance(source, Mapping) else os.fspath(source)
    with add_error_context(file=name):
        if isinstance(source, Mapping):
            return _validate_layer(dict(source), name)
        if name in PRESETS:
            return _load_preset(name)
        if not (path := Path(name)).suffix and not path.exists():
            raise LedgerError("unknown_policy", nearest=find_closest_match(name, PRESETS), names=", ".join(PRESETS))
        return load_policy_text(to_utf8(read_bytes(path))[0].decode(), name)


@cache
def _load_preset(name: str) -> Policy:
    return load_policy_text(PRESETS[name].read_text(encoding="utf-8"), name)


def _validate_layer(document: dict[str, Any], *names: str) -> Policy:
    try:
        layer = Policy.model_validate(document)
    except ValidationError as error:
        codes = dict.fromkeys(Backoff.model_fields, "policy_backoff_key")
        raise convert_error(
            error, codes | dict.fromkeys(Policy.model_fields.keys() - {"names"}, "policy_top_key")
        ) from None
    if unknown_rules := [rule for rule in layer.ignore if rule not in RULES]:
        raise LedgerError("policy_rule", rule=unknown_rules[0], nearest=find_closest_match(unknown_rules[0], RULES))
    return layer.model_copy(update={"names": names})


def _merge_values(base: Any, layer: Any, key: str = "") -> Any:
    """Merge tables key by key, concatenate `names` and `adjust`, and replace every other value."""
    if isinstance(layer, Table) and not isinstance(layer, ColumnMapping):
        keys = layer.model_fields_set
        return base.model_copy(
            update={key: _merge_values(getattr(base, key), getattr(layer, key), key) for key in keys}
        )
    if isinstance(layer, dict):
        return base | {
            name: _merge_values(base[name], value) if name in base else value for name, value in layer.items()
        }
    if key == "names":
        return tuple(dict.fromkeys(base + layer))
    return base + layer if key == "adjust" else layer
