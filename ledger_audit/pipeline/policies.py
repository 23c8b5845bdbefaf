"""Which policy applies to each source, and to all sources together."""

import os
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from datetime import tzinfo
from functools import cache
from pathlib import Path
from typing import Any, Self

from ..config.options import AuditOptions, ReadOptions
from ..config.policy import PRESETS, Policy, Settings, load_policy, load_policy_text, parse_policy
from ..config.zones import find_zone
from ..errors import LedgerError
from ..model.aliases import normalize_token
from ..model.columns import NAMES
from ..storage.urls import is_url
from ..tables.headers import HeaderScore, Layout, find_source_indices, score_header
from ..tables.ledger import TableInput
from ..tables.matcher import HeaderMatcher
from ..tables.raw_table import RawTable
from .receipts import convert_receipt_options
from .sidecars import POLICY_SUFFIX, get_sidecar_path

# These relax the proof that a send needs, so one source's sidecar must not set them for another source.
_DECLARATIONS = ("safe_to_repeat", "atomic_attempts", "exact_keys")


class _MixedMatcher(HeaderMatcher):
    """Also accepts a plain ledger's header, so that an export and a ledger can be sources of one command."""

    def score_header(self, row: Sequence[str]) -> HeaderScore:
        return score_header(row, self._select_policy(row))

    def build_layout(self, headers: Sequence[str]) -> Layout:
        return HeaderMatcher(self._select_policy(headers)).build_layout(headers)

    def _select_policy(self, headers: Sequence[str]) -> Policy:
        return self.policy if _describes_table(self.policy, headers) else Policy()


class PolicyResolver:
    """Layers, for each source: a journal's stored policy, NAME.policy.toml, then `--policy` and the options."""

    def __init__(self, options: AuditOptions, sidecar_texts: Mapping[Path, str]) -> None:
        self._timezone, self._read_options = options.timezone, options.read_options
        self._layers = [load_policy([source]) for source in options.policy] + [convert_receipt_options(options)]
        self._sidecar_texts = {path.absolute(): text for path, text in sidecar_texts.items()}
        self._sidecars: dict[Path, Policy | None] = {}
        self._default_sidecar: Policy | None = None
        self._find_zone = cache(find_zone)
        files = (source for source in options.policy if isinstance(source, str | os.PathLike))
        self.paths = [Path(file) for file in files if file not in PRESETS]  # of the policy files that were read

    def with_default_sidecar(self, path: Path | None) -> Self:
        """Return a resolver that gives the sidecar of `path` to sources without one."""
        resolver = copy(self)
        resolver._default_sidecar = self._load_sidecar(path)
        return resolver

    def create_matcher(self, path: Path | None) -> HeaderMatcher:
        """Return the matcher that finds the header of the source at `path`."""
        policy = self._load_policy(path)
        return _MixedMatcher(policy) if policy.columns else HeaderMatcher(policy)

    def get_read_options(self, path: Path | None) -> ReadOptions:
        """Return the options for the source at `path`. `--query` overrides the query of its policy."""
        return self._read_options._replace(query=self._read_options.query or self._load_policy(path).query)

    def apply_journal_keys(self, tables: list[RawTable], options: AuditOptions) -> AuditOptions:
        """Return `options` with the `journal` and `separate` of a ledger's own policy file."""
        for path in filter(None, (table.path for table in tables)):
            policy = self._load_policy(path)
            journal = policy.journal and (
                policy.journal if is_url(policy.journal) else str(path.parent / policy.journal)
            )
            options = replace(options, journal=options.journal or journal, separate=options.separate or policy.separate)
        return options

    def find_zone(self, policy: Policy) -> tzinfo:
        """Return `--timezone`, else the time zone of `policy`, else the system's."""
        return self._find_zone(self._timezone or policy.timezone)

    def resolve(self, tables: list[RawTable]) -> tuple[Policy, list[TableInput]]:
        """Return the policy of `tables` as one ledger, and each table with its own mapping."""
        own_layers = {table.name: self._list_own_layers(table) for table in tables}
        layers = [layer for name in sorted(own_layers) for layer in own_layers[name]]
        policy = load_policy([*layers, *self._layers])
        if layers and len(own_layers) > 1:
            _check_agreement({name: load_policy([*own, *self._layers]) for name, own in own_layers.items()}, policy)
        return policy, self.create_inputs(tables, policy, must_describe_one=True)

    def create_inputs(
        self, tables: list[RawTable], policy: Policy, must_describe_one: bool = False
    ) -> list[TableInput]:
        """Return each table with the settings of `policy`, and the mapping keys of the layers that describe it."""

        def select_mapping(layer: Policy, table: RawTable) -> Policy:
            if table.kind == "journal":
                return layer.without_mapping()
            if _drops_own_key(layer, table, exports):
                columns = {name: mapping for name, mapping in layer.columns.items() if name != "request_key"}
                layer = layer.model_copy(update={"columns": columns})
            # A mapping that describes no source has a mistake, which parsing will name.
            is_unused = must_describe_one and not any(_describes_table(layer, other.headers) for other in exports)
            return layer if _describes_table(layer, table.headers) or is_unused else layer.without_mapping()

        exports, settings, inputs = [table for table in tables if table.kind != "journal"], policy.without_mapping(), []
        for table in tables:
            stored = [parse_policy(table.policy)] if table.policy else []
            sidecar = self._load_sidecar(table.path)
            layers = [select_mapping(layer, table) for layer in (sidecar, *self._layers) if layer]
            own = load_policy([*stored, *layers], settings)
            inputs.append(TableInput(table, own, self.find_zone(own), bool(self._timezone or own.timezone)))
        return inputs

    def _load_policy(self, path: Path | None) -> Policy:
        return load_policy(layer for layer in (self._load_sidecar(path), *self._layers) if layer)

    def _list_own_layers(self, table: RawTable) -> list[Policy]:
        stored = parse_policy(table.policy).without_mapping() if table.policy else None
        return [layer for layer in (stored, self._load_sidecar(table.path)) if layer]

    def _load_sidecar(self, ledger_path: Path | None) -> Policy | None:
        if ledger_path is None:
            return self._default_sidecar
        path = get_sidecar_path(ledger_path, POLICY_SUFFIX)
        if path not in self._sidecars:
            self._sidecars[path] = None
            if (text := self._sidecar_texts.get(path.absolute())) is not None:
                self._sidecars[path] = load_policy_text(text, str(path))
            elif os.path.lexists(path):
                self._sidecars[path] = load_policy([path])
                self.paths.append(path)
        return self._sidecars[path] or self._default_sidecar


def _describes_table(policy: Policy, headers: Sequence[str]) -> bool:
    """Return False for a plain ledger that lacks a column that `policy` requires, and has none particular to it."""
    tokens = [normalize_token(header[:200]) for header in headers] if policy.columns else []
    sources = [source for mapping in policy.columns.values() for source in mapping.names]
    if all(source.endswith("?") or find_source_indices(tokens, source) for source in sources):
        return True
    has_own_header = any(
        tokens[index] not in NAMES for source in sources for index in find_source_indices(tokens, source)
    )
    return has_own_header or not score_header(headers, Policy()).is_ledger


def _drops_own_key(policy: Policy, table: RawTable, tables: list[RawTable]) -> bool:
    """Return whether `policy` has a `request_key = []` that is meant for other `tables`, which have no key column."""

    def has_key(each: RawTable) -> bool:
        return any(NAMES.get(normalize_token(header[:200])) == "request_key" for header in each.headers)

    is_declared_absent = "request_key" in policy.columns and not policy.columns["request_key"].names
    return is_declared_absent and has_key(table) and not all(map(has_key, tables))


def _check_agreement(policies: dict[str, Policy], joint: Policy) -> None:
    """Raise `LedgerError` if the policies of two sources differ in a key that affects verdicts."""
    first_values: dict[str, tuple[str, Any]] = {}
    for name, policy in policies.items():
        values = dict(
            _flatten_settings(policy.model_dump(exclude_unset=True, include={*Settings.model_fields, "workflow"}))
        )
        values |= {key: getattr(policy, key) for key in _DECLARATIONS}
        if joint.settle_s < policy.settle_s:
            values["settle_s"] = policy.settle_s
        for key, value in values.items():
            first_name, first_value = first_values.setdefault(key, (name, value))
            if value != first_value and repr(value) != repr(first_value):  # NaN equals NaN
                raise LedgerError("policies_disagree", first=first_name, second=name, key=key)


def _flatten_settings(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if not isinstance(value, dict):
            yield prefix + key, value
        elif key != "words":
            yield from _flatten_settings(value, f"{prefix}{key}.")
