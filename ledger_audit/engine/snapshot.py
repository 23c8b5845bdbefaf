"""What an audit established about each key, in a form that a later audit can load as its baseline."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import LedgerError
from ..model.enums import Applied, Verdict, get_slug
from ..tables.arrays import Array, Ints, is_filled
from ..tables.ledger import Ledger
from ..tables.strings import Strings, join_strings, to_numpy, to_string_array

FORMAT = 1
# The JSON audit stores these columns under `baseline.requests`, for the keys that its rows do not fully describe.
TIMES = (
    "key_start",  # the earliest time on its rows, if its outcome is unknown
    "result_at",  # of its last attempt
    "verified_at",  # of its latest dated `no`
    "settled_at",  # from when a dated `no` counts
    "verify_after",  # only a `no` dated after this settles the outcome
)
FLAGS = ("has_undated_no", "is_running", "is_in_flight", "is_manual", "is_absent")
SCHEMA = pa.schema(
    {
        **dict.fromkeys(("key", "run_id", "verdict", "outcome"), pa.string()),
        "attempts_used": pa.float64(),
        "carried": pa.float64(),  # the part of `attempts_used` that the ledger no longer showed
        **dict.fromkeys(TIMES, pa.float64()),  # seconds since 1970
        **dict.fromkeys(FLAGS, pa.bool_()),
    }
)


class Approvals(NamedTuple):
    keys: Strings
    texts: Strings

    @classmethod
    def from_rows(cls, ledger: Ledger, rows: Ints) -> Self:
        return cls(*(ledger.get_text(column).take_rows(rows) for column in ("request_key", "approval")))

    def join_pairs(self) -> Strings:
        return join_strings(self.keys, self.texts, separator="\0")


def find_approval_rows(ledger: Ledger) -> Ints:
    return np.flatnonzero(is_filled(ledger.cells.approval) & is_filled(ledger.cells.request_key))


@dataclass
class Snapshot:
    name: str
    requests: Any  # an Arrow table of `SCHEMA`, with a row per key
    approvals: Approvals

    @property
    def keys(self) -> Strings:
        return self.requests["key"].combine_chunks()

    @property
    def verdict(self) -> Ints:
        return self.get_codes("verdict", Verdict)

    def get_codes(self, column: str, enum: type[IntEnum]) -> Ints:
        return to_numpy(pc.index_in(self.requests[column], to_string_array(list(map(get_slug, enum))))).astype(np.int8)

    def get_values(self, column: str) -> Array:
        return to_numpy(self.requests[column])

    @classmethod
    def from_json(cls, name: str, text: bytes) -> Self:
        """Load a JSON audit. Its rows describe the keys that `baseline.requests` does not list."""
        from pydantic_core import from_json

        try:
            audit = from_json(text)
            if audit["format"] != FORMAT:
                raise LedgerError("newer_format", format=audit["format"])
            if audit.get("filtered"):
                raise LedgerError("filtered_audit")
            baseline = audit["baseline"]
            requests = _read_rows(audit["rows"], baseline["carried"], has_flags="requests" in baseline)
            if "requests" in baseline:
                listed = pa.table({"run_id": [""] * len(baseline["requests"]["key"])} | baseline["requests"], SCHEMA)
                requests = pa.concat_tables(
                    [listed, requests.filter(pc.invert(pc.is_in(requests["key"], listed["key"])))]
                )
            for column, enum in (("verdict", Verdict), ("outcome", Applied)):
                if not set(requests[column].unique().to_pylist()) <= set(map(get_slug, enum)):
                    raise ValueError(column)
            pairs = baseline["approvals"]
            return cls(name, requests, Approvals(*(to_string_array([pair[side] for pair in pairs]) for side in (0, 1))))
        except LookupError, TypeError, ValueError, AttributeError:
            raise LedgerError("damaged_audit") from None


def _read_rows(rows: list[dict[str, Any]], carried: dict[str, float], has_flags: bool) -> Any:
    rows = [row for row in rows if row["verdict"] != "superseded" and row["request_key"]]
    columns: dict[str, list[Any]] = {
        name: [row[name] for row in rows] for name in ("verdict", "outcome", "attempts_used")
    }
    columns["key"] = [row["request_key"] for row in rows]
    columns["run_id"] = [row["run_id"] or "" for row in rows]
    columns["carried"] = [carried.get(key, 0) for key in columns["key"]]
    columns |= dict.fromkeys(TIMES, [None] * len(rows)) | dict.fromkeys(FLAGS, [False] * len(rows))
    if not has_flags:  # release 0.1.0 stored none, so any `no` may have been undated
        columns["has_undated_no"] = [row["outcome"] == "no" and bool(row["attempts_used"]) for row in rows]
        columns["is_running"] = [row["reason_code"] == "running" for row in rows]
        columns["is_in_flight"] = [row["reason_code"] == "in_flight" and not row["attempts_used"] for row in rows]
        columns["is_manual"] = [row["reason_code"] == "taken_over" for row in rows]
    return pa.table(columns, SCHEMA)
