"""The engine's input, built straight from rows that workers wrote. Their cells have one spelling, so none is parsed."""

import math
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from ..model.aliases import MEANINGS
from ..model.enums import NULL
from ..storage.sessions import JournalRow
from ..tables.arrays import Array
from ..tables.cells import Cells, ErrorProof
from ..tables.typed import TypedLedger

_NUMBERS = ("attempts", "max_attempts", "base_wait_s", "retry_after")
_TIMES = ("result_at", "first_sent_at", "checked_at", "next_run_at", "deadline")
# By field of `Cells`, the column that it comes from.
_TEXTS = {name: name for name in ("run_id", "request_key", "workflow", "result_id", "payload_hash")}
_TEXTS["error_text"] = "error"
_WORDS = {"applied": "applied", "state": "state", "error": "error_class"}


def build_typed_ledger(rows: Sequence[JournalRow]) -> TypedLedger:
    """Return `rows` as the parser would type them. A column without values is absent, which the engine skips."""
    columns: dict[str, Array] = {"has_zone": np.ones(len(rows), np.int8)}
    workflows: list[str] = []
    for name in (*_NUMBERS, *_TIMES, *_TEXTS, *_WORDS):
        if not any(values := [row.get(_TEXTS.get(name) or _WORDS.get(name, name)) for row in rows]):
            continue
        if name in _NUMBERS:
            columns[name] = np.array([float(value) if value else math.nan for value in values])
        elif name in _TIMES:
            times = [datetime.fromisoformat(value).timestamp() if value else math.nan for value in values]
            columns[name] = np.array(times)
        elif name in _WORDS:
            columns[name] = np.array([MEANINGS[name][value] if value else NULL for value in values], np.int8)
        else:
            codes = {value: code for code, value in enumerate(dict.fromkeys(filter(None, values)))}
            columns[name] = np.array([codes.get(value, NULL) for value in values], np.int32)
            workflows = list(codes) if name == "workflow" else workflows
    for name in columns.keys() & ("result_at", "first_sent_at"):
        columns[f"{name}_latest"] = columns[name]
    if "error" in columns:  # a worker states `applied`, so the text of its error proves nothing
        columns["error_proof"] = np.where(columns["error"] == NULL, np.int8(NULL), np.int8(ErrorProof.NONE))
    return TypedLedger(Cells.from_columns(len(rows), **columns), workflows=workflows)
