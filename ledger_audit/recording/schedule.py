"""Draft the recorded decision that agrees with a request's new verdict."""

import math

from ..engine.result import AuditResult
from ..model.enums import FINISHED, NULL, SENDS, ExportState, Verdict
from .draft import Draft, DraftRequest, Value, format_number

# The other states are evidence: running, done, closed, manual_stop, an engine's own, and unparseable text.
_DERIVED_STATES = {NULL, *Verdict} - {*FINISHED, Verdict.MANUAL_STOP}


def draft_schedule(draft: Draft, request: DraftRequest, result: AuditResult, index: int) -> None:
    """Refresh the state and wait of `request`, which is request `index` of `result`, the audit with its changes."""
    decisions, last = result.decisions, result.history.last
    row, verdict = request.get_decision_row(), Verdict(decisions.verdict[index])
    layout = draft.ledger.sources[draft.get_source_index(row.index)].layout
    if row.values.get("state") is ExportState.RUNNING:
        return
    values: dict[str, Value] = {}
    has_wait, has_time = (not math.isnan(column[index]) for column in (last.next_wait_s, last.next_run_at))
    if verdict not in SENDS:
        values |= {"next_wait_s": "", "next_run_at": ""}
    elif decisions.blockers[index] or not (has_wait or has_time or request.is_in_journal):
        values["next_wait_s"] = format_number(decisions.wait_s[index])
        if not has_wait and (has_time or "next_wait_s" not in layout):
            due_at = decisions.next_run_at[index]
            values["next_run_at"] = "" if math.isnan(due_at) else draft.format_time(due_at, math.ceil)
    state = last.state[index]
    # A script's journal keeps no state on its result rows, and could never clear one.
    if (state in _DERIVED_STATES or verdict in FINISHED) and not (request.is_in_journal and state == NULL):
        values["state"] = "" if verdict == Verdict.INVALID else verdict
    if request.team_sheet:  # its state column takes only the team's words
        is_derived = values.pop("state", None) is not None and state not in (NULL, Verdict.RETRY)
        if verdict in FINISHED or (is_derived and verdict in SENDS):
            sheet_row = row if row.index == request.sheet_row else request.edit_row(request.sheet_row)
            sheet_row.values["state"] = verdict if verdict in FINISHED else ""
    row.values |= {name: value for name, value in values.items() if name in layout}
