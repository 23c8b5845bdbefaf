"""What an audit established about each key, in a form that a later audit can load as its baseline."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from ..errors import LedgerError
from ..model.aliases import normalize_token
from ..model.enums import NULL, Applied, Error, ExportState, Verdict, get_slug
from ..tables.arrays import Array, Ints
from ..tables.cells import ErrorProof
from ..tables.strings import Strings, to_numpy, to_string_array
from .facts import BEFORE_TRACKING, FIRST_SEEN, Attempt, Fact, FactKind
from .versions import RowVersion

FORMAT = 1
# The JSON audit stores these columns under `baseline.requests`, for the keys that its rows do not fully describe.
TIMES = (
    "key_start",  # the earliest time on its rows, if its outcome is unknown
    "result_at",  # of its last attempt
    "verified_at",  # of its latest dated `no`
    "settled_at",  # from when a dated `no` counts
    "verify_after",  # only a `no` dated after this settles the outcome
)
FLAGS = (
    *("has_undated_no", "is_running", "is_in_flight", "is_manual", "has_unread_note"),
    "has_unseen_attempts",  # only its attempts before the last have an unknown outcome
    "is_absent",
)
SCHEMA = pa.schema(
    {
        **dict.fromkeys(("key", "run_id", "verdict", "outcome"), pa.string()),
        "attempts_used": pa.float64(),
        "carried": pa.float64(),  # the part of `attempts_used` that the ledger no longer showed
        **dict.fromkeys(TIMES, pa.float64()),  # seconds since 1970
        **dict.fromkeys(FLAGS, pa.bool_()),
    }
)

_ROW_SCHEMA = pa.schema(
    dict.fromkeys(("request_key", "run_id", "verdict", "outcome", "reason_code"), pa.string())
    | {"attempts_used": pa.float64()}
)
_ROW_BOUNDARY = b'},{"row":'
_CHUNK_BYTES = 1 << 24


@dataclass
class EarlierAudit:
    name: str
    requests: Any  # an Arrow table of `SCHEMA`, with a row per key
    approvals: list[tuple[str, str]]  # key and text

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

    @cached_property
    def _approvals_by_key(self) -> dict[str, list[str]]:
        texts: dict[str, list[str]] = {}
        for key, text in self.approvals:
            texts.setdefault(key, []).append(normalize_token(text))
        return texts

    def convert_requests(self, indices: Ints) -> Iterator[tuple[str, RowVersion, list[Fact]]]:
        """Yield for each of `indices` its key, its last attempt as a row, and its other facts."""
        selected = self.requests.take(indices)
        columns = {name: to_numpy(selected[name]).tolist() for name in SCHEMA.names}
        for values in zip(*columns.values(), strict=True):
            request = dict(zip(columns, values, strict=True))
            yield request["key"], _convert_to_row(request), list(self._list_facts(request))

    def _list_facts(self, request: dict[str, Any]) -> Iterator[Fact]:
        for text in self._approvals_by_key.get(request["key"], ()):
            yield Fact(FactKind.APPROVAL, BEFORE_TRACKING - 1, text=text, is_summary=True)
        key_start = request["key_start"] if request["key_start"] > 0 else 0
        open_kind = FactKind.PARTIAL if request["outcome"] == "partial" else FactKind.UNKNOWN
        conditions = (
            (request["carried"] > 0, Fact(FactKind.CARRIED, BEFORE_TRACKING, Attempt(number=request["carried"]))),
            (request["verify_after"] > -1, Fact(open_kind, BEFORE_TRACKING, at=request["verify_after"])),
            (request["outcome"] in ("unknown", "partial"), Fact(FactKind.KEY_START, BEFORE_TRACKING, at=key_start)),
            (request["has_unread_note"], Fact(FactKind.NOTE, FIRST_SEEN, at=max(0, request["verified_at"]))),
        )
        yield from (fact for applies, fact in conditions if applies)

    @classmethod
    def from_json(cls, name: str, text: bytes) -> Self:
        """Load a JSON audit. Its rows describe the keys that `baseline.requests` does not list."""
        from pydantic_core import from_json

        try:
            text, rows = _extract_rows(text)
            audit = from_json(text)
            if audit["format"] != FORMAT:
                raise LedgerError("newer_format", format=audit["format"])
            if audit.get("filtered"):
                raise LedgerError("filtered_audit")
            baseline = audit["baseline"]
            requests = _read_rows(
                rows or pa.Table.from_pylist(audit["rows"], _ROW_SCHEMA),
                baseline["carried"],
                has_flags="requests" in baseline,
            )
            if "requests" in baseline:
                count = len(baseline["requests"]["key"])  # earlier releases stored fewer columns
                defaults = {"run_id": [""] * count} | dict.fromkeys(
                    ("has_unread_note", "has_unseen_attempts"), [False] * count
                )
                listed = pa.table(defaults | baseline["requests"], SCHEMA)
                requests = pa.concat_tables(
                    [listed, requests.filter(pc.invert(pc.is_in(requests["key"], listed["key"])))]
                )
            for column, enum in (("verdict", Verdict), ("outcome", Applied)):
                if not set(requests[column].unique().to_pylist()) <= set(map(get_slug, enum)):
                    raise ValueError(column)
            return cls(name, requests, [(str(key), str(text)) for key, text in baseline["approvals"]])
        except LookupError, TypeError, ValueError, AttributeError:
            raise LedgerError("damaged_audit") from None


def _convert_to_row(request: dict[str, Any]) -> RowVersion:
    outcome = Applied[request["outcome"].upper()]
    is_in_flight = request["is_in_flight"] and outcome == Applied.UNKNOWN
    number, result_at = request["attempts_used"] - request["carried"], request["result_at"]
    has_no = request["has_undated_no"] or request["verified_at"] > 0
    number = number if number >= 0 else math.nan  # an invalid count may stand for any attempt
    has_unseen_attempts = request["has_unseen_attempts"] and outcome == Applied.UNKNOWN
    has_result = number != 0 and not (is_in_flight and math.isnan(result_at))
    is_running = request["is_running"] or is_in_flight or (outcome == Applied.UNKNOWN and not has_result)
    return RowVersion(
        BEFORE_TRACKING,
        FIRST_SEEN,
        math.nan,
        Attempt(request["run_id"], number, result_at, result_at),
        error=Error.OTHER if has_result else NULL,
        proof=ErrorProof.DEFINITE if outcome == Applied.NO or is_in_flight or has_unseen_attempts else ErrorProof.NONE,
        applied=NULL
        if is_in_flight or (outcome <= Applied.UNKNOWN and not (has_no or has_unseen_attempts))
        else outcome,
        checked_at=request["verified_at"],
        state=Verdict.CLOSED if request["verdict"] == "closed" else ExportState.RUNNING if is_running else NULL,
        manual=1 if request["is_manual"] else NULL,
        is_summary=True,
        # A `no` that stood beside a running attempt says nothing about it.
        settled_at=max(0, request["settled_at"], request["verified_at"] + 1 if is_running else 0),
    )


def _extract_rows(text: bytes) -> tuple[bytes, Any]:
    """Return the document without its rows, and the rows as a table; or `text` and None if it was reformatted.

    Arrow reads only the six fields that are needed. Python objects for a million rows take three times as long.
    """
    first, last = text.find(b',"rows":[{"row":'), text.rfind(b'}],"findings":[')
    if first < 0 or last < first:
        return text, None
    options = pyarrow.json.ParseOptions(explicit_schema=_ROW_SCHEMA, unexpected_field_behavior="ignore")
    tables, start = [], (first := first + len(b',"rows":['))
    while start < last:
        end = end if (end := text.find(_ROW_BOUNDARY, start + _CHUNK_BYTES, last)) >= 0 else last
        lines = text[start : end + 1].replace(_ROW_BOUNDARY, _ROW_BOUNDARY.replace(b",", b"\n"))
        tables.append(pyarrow.json.read_json(pa.BufferReader(lines), parse_options=options))
        start = end + 2
    return text[:first] + text[last + 1 :], pa.concat_tables(tables)


def _read_rows(rows: Any, carried: dict[str, float], has_flags: bool) -> Any:
    rows = rows.filter((pc.field("verdict") != "superseded") & (pc.field("request_key") != "")).combine_chunks()
    columns = {name: rows[name] for name in ("verdict", "outcome", "attempts_used")}
    columns |= {"key": rows["request_key"], "run_id": rows["run_id"].fill_null("")}
    indices = pc.index_in(rows["request_key"], to_string_array(list(carried)))
    columns["carried"] = pa.array(carried.values(), pa.float64()).take(indices).fill_null(0)
    columns |= dict.fromkeys(TIMES, pa.nulls(len(rows), pa.float64())) | dict.fromkeys(
        FLAGS, pa.repeat(False, len(rows))
    )
    if not has_flags:  # release 0.1.0 stored none, so any `no` may have been undated
        reasons, was_sent = to_numpy(rows["reason_code"]), to_numpy(rows["attempts_used"]) > 0
        columns["has_undated_no"] = (to_numpy(rows["outcome"]) == "no") & was_sent
        columns["is_running"], columns["is_manual"] = reasons == "running", reasons == "taken_over"
        columns["is_in_flight"] = (reasons == "in_flight") & ~was_sent
    return pa.table(columns, SCHEMA)
