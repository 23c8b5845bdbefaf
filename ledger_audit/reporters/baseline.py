"""What a copy of the ledger needs besides its rows: the JSON `baseline`, and `audit_earlier` cells."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ..engine.result import AuditResult
from ..engine.summary import list_approvals, summarize_audit
from ..evidence.audits import FLAGS
from ..evidence.baseline_cells import NOTE_MARK, STOP_MARK, format_baseline_cell
from ..i18n.translator import Translator
from ..model.enums import Applied, Verdict, get_slug
from ..model.recordings import MARKS
from ..tables.arrays import Ints, is_filled
from ..tables.strings import Strings, to_numpy, to_string_array
from ..tables.timestamps import MAX_TIMESTAMP


def serialize_baseline(result: AuditResult, listed_rows: Ints | None = None) -> dict[str, Any]:
    """Return the JSON `baseline`. With `listed_rows`, it also describes the requests that those rows do not."""
    audit = summarize_audit(result)
    is_listed = np.any(
        [
            *(is_filled(audit.get_values(name)) for name in ("verify_after", "verified_at")),
            *map(audit.get_values, FLAGS),
        ],
        axis=0,
    )
    is_listed |= np.isin(audit.get_codes("outcome", Applied), (Applied.UNKNOWN, Applied.PARTIAL))
    if listed_rows is not None:
        rows = listed_rows[result.row_verdicts[listed_rows] != Verdict.SUPERSEDED]
        is_listed |= ~to_numpy(pc.is_in(audit.keys, result.ledger.get_text("request_key").take_rows(rows)))
    carried = audit.requests.filter(audit.get_values("carried") > 0)
    return {
        "approvals": list(dict.fromkeys(audit.approvals)),
        "carried": dict(zip(carried["key"].to_pylist(), carried["carried"].to_pylist(), strict=True)),
        "requests": audit.requests.filter(is_listed).to_pydict(),
    }


def format_baseline_cells(result: AuditResult, translate: Translator) -> tuple[Ints, Strings]:
    """Return the requests whose verdict rests on more than their rows, and the `audit_earlier` cell of each."""
    baseline, external = result.baseline, result.external
    has_mark = result.history.flag_requests(np.flatnonzero(result.ledger.get_text(MARKS).is_filled()))
    has_note = result.decisions.has_unread_note & (baseline.has_unread_note | has_mark)
    is_stopped = baseline.is_stopped | baseline.is_closed & ~result.history.is_closed | baseline.is_vanished
    requests = np.flatnonzero((external.outcome != Applied.NO) | (baseline.carried > 0) | is_stopped | has_note)
    approvals = defaultdict(set)
    for key, text in list_approvals(result):
        approvals[key].add(text)
    words = [translate(f"applied.{get_slug(outcome)}") for outcome in Applied]
    verify_after = np.fmax(external.verify_after, np.where(has_note, result.now, np.nan)).clip(max=MAX_TIMESTAMP)
    columns = (
        values[requests].tolist() for values in (external.outcome, is_stopped, has_note, verify_after, baseline.carried)
    )
    cells = [
        format_baseline_cell(words[outcome], [STOP_MARK] * stop + [NOTE_MARK] * note, time, carried, approvals[key])
        for key, outcome, stop, note, time, carried in zip(result.get_keys(requests).to_pylist(), *columns, strict=True)
    ]
    return requests, to_string_array(cells)
