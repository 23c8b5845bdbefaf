"""Read a file whose headers no policy explains yet, and describe the values of its columns."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..config.options import AuditOptions
from ..config.policy import Policy, load_policy
from ..errors import LedgerError, add_error_context
from ..i18n.translator import get_system_language
from ..model.aliases import normalize_token
from ..model.columns import COLUMNS, IDS, NAMES
from ..pipeline.policies import PolicyResolver
from ..pipeline.sidecars import POLICY_SUFFIX, get_sidecar_path
from ..sources.reader import read_sources
from ..storage.policy_file import read_policy_text
from ..tables.headers import HeaderScore, Layout, collapse_whitespace, find_export_preset
from ..tables.matcher import HeaderMatcher
from ..tables.raw_table import MERGED, RawTable
from ..tables.redaction import redact_column
from ..tables.strings import StringColumn, create_null_column, to_string_array
from .header_patterns import rank_header

_SAMPLE_ROWS = 1000  # from each end of a table
_DATA_CELL = re.compile(r"\d{4}[-./]\d\d?[-./]\d.*|\d+")


class _HeaderFinder(HeaderMatcher):
    """Also accepts a header whose names only resemble those of a ledger's columns."""

    def score_header(self, row: Sequence[str]) -> HeaderScore:
        score = super().score_header(row)
        names = {name for cell in row for name in rank_header(cell)} - {"result_at"}  # which any header can be
        if any(_DATA_CELL.fullmatch(cell) for cell in row) and not score.is_ledger:
            names = set()
        has_id = score.has_id or not names.isdisjoint(IDS)
        has_result = not names.isdisjoint(("error", "attempts", "state", "completed"))
        is_ledger = score.is_ledger or (has_id and has_result and len(set(filter(None, row))) >= 3)
        return HeaderScore(is_ledger, len(names), score.filled, has_id)

    def build_layout(self, headers: Sequence[str]) -> Layout:
        return {}


@dataclass
class SampledColumn:
    header: str
    column: StringColumn  # every row of the table
    cells: list[str]  # of the sampled rows, trimmed

    @cached_property
    def values(self) -> list[str]:
        """The sampled cells that are filled."""
        return [cell for cell in self.cells if cell not in ("", "-", MERGED)]

    @property
    def fill_ratio(self) -> float:
        return len(self.values) / max(len(self.cells), 1)

    @property
    def distinct_ratio(self) -> float:
        return len(set(self.values)) / max(len(self.values), 1)

    def get_match_ratio(self, pattern: str) -> float:
        """Return the share of `values` that match all of `pattern`."""
        matches = {value for value in set(self.values) if re.fullmatch(pattern, value[:200], re.I | re.S)}
        return sum(value in matches for value in self.values) / max(len(self.values), 1)

    def list_examples(self) -> list[str]:
        """Return three distinct values, with their secrets masked."""
        examples = StringColumn(to_string_array(list(dict.fromkeys(self.values))[:3]), None)
        texts = redact_column(examples, self.header)[0].values.to_pylist()
        return [collapse_whitespace(text.removesuffix(" 00:00:00"))[:60] for text in texts]


@dataclass
class Sheet:
    """The ledger tables of one file, and the policy that it has so far."""

    path: Path
    tables: list[RawTable]
    policy_path: Path
    policy_text: str | None  # None: the file does not exist
    policy: Policy  # with the layers of `--policy`

    @cached_property
    def document(self) -> dict[str, Any]:
        """The keys of the policy file, as written."""
        return tomllib.loads(self.policy_text or "")

    @cached_property
    def samples(self) -> list[list[SampledColumn]]:
        """The named columns of each table."""
        return list(map(_sample_columns, self.tables))

    @property
    def preset(self) -> str | None:
        """The preset that describes the file, unless its policy already maps columns."""
        return None if self.policy.columns else find_export_preset(self.tables[0].headers)

    @property
    def lang(self) -> str:
        return "ko" if re.search("[가-힣]", "".join(self.tables[0].headers)) else get_system_language()


def read_sheet(path: Path, options: AuditOptions) -> Sheet:
    """Read the tables of the file at `path` that resemble a ledger."""
    policy_path = get_sidecar_path(path.absolute(), POLICY_SUFFIX)
    with add_error_context(options.lang):
        read_options = PolicyResolver(options, {}).get_read_options(path)
        policy_text = read_policy_text(policy_path)
        policy = load_policy([*[policy_path] * (policy_text is not None), *options.policy])
        tables = read_sources([path], _HeaderFinder(policy), read_options).tables
        if not tables[0].path or tables[0].kind == "journal":
            raise LedgerError("setup_needs_file")
    # A list of orders beside the failure log has a key and a status too.
    logs = [table for table in tables if any(rank_header(h).keys() & {"error", "attempts"} for h in table.headers)]
    return Sheet(path, logs or tables, policy_path, policy_text, policy)


def _sample_columns(table: RawTable) -> list[SampledColumn]:
    if not table.columns:
        return [
            SampledColumn(collapse_whitespace(header), create_null_column(0), [])
            for header in filter(_is_own_header, table.headers)
        ]
    rows = np.flatnonzero(np.sum([column.is_filled() for column in table.columns], axis=0, dtype=np.int16) >= 2)
    rows = np.union1d(rows[:_SAMPLE_ROWS], rows[-_SAMPLE_ROWS:])
    return [
        SampledColumn(
            collapse_whitespace(header), column, [cell.strip() for cell in column.take_rows(rows).to_pylist()]
        )
        for header, column in zip(table.headers, table.columns, strict=True)
        if _is_own_header(header)
    ]


def _is_own_header(header: str) -> bool:
    """Return False for an empty header, and for a column that a reader or a report added."""
    token = normalize_token(header)
    return bool(token) and (token not in NAMES or NAMES[token] in COLUMNS)
