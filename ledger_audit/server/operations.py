"""The choices of the record form, and which of them resolve a selection of requests."""

from typing import Any, NamedTuple

import numpy as np

from ..model.actions import Action, ActionKind
from ..model.columns import COLUMNS
from ..model.enums import Verdict
from ..reporters.page.listing import Listing
from ..tables.arrays import Ints
from ..triage.queue import Section


class Operation(NamedTuple):
    arguments: dict[str, Any]  # of `Instruction`
    fields: tuple[str, ...] = ()  # of the form, besides `note`
    required_fields: tuple[str, ...] = ()
    can_allow_send: bool = True


OPERATIONS = {
    "yes": Operation({"applied": "yes"}, ("result_id",), can_allow_send=False),
    "partial": Operation({"applied": "partial"}, ("result_id",), can_allow_send=False),
    "unknown": Operation({"applied": "unknown"}),
    "no": Operation({"applied": "no"}, ("checked_at",)),
    "succeeded": Operation({"applied": "yes", "error": "OK"}, ("result_id",), can_allow_send=False),
    "failed": Operation({}, ("error",), ("error",)),
    "crashed": Operation({"error": "crashed"}),
    "fix_schedule": Operation({"fix_schedule": True}),
    "correct": Operation({}, ("column", "value"), ("column",)),
    "retract": Operation({}, ("retract",), ("retract", "note")),
    "note_read": Operation({"note_read": True}),
    "add_again": Operation({"add": True}),
    "reversed": Operation({"duplicate": "reversed"}, can_allow_send=False),
    "intended": Operation({"duplicate": "intended"}, can_allow_send=False),
    "close": Operation({"close": True}, can_allow_send=False),
    "resume": Operation({"resume": True}, ("approval", "deadline"), ("approval",)),
    "owner": Operation({}, ("owner",), ("owner",), can_allow_send=False),
    "note": Operation({}, (), ("note",), can_allow_send=False),
    "started": Operation({"started": True}),
}
# Within a group, the operation that can lead to a send is last.
GROUPS = {
    "schedule": ("fix_schedule",),
    "duplicate": ("reversed", "intended"),
    "note_read": ("note_read",),
    "add_again": ("add_again",),
    "correct": ("correct",),
    "result": ("succeeded", "crashed", "failed"),
    "verify": ("yes", "partial", "unknown", "no"),
    "decide": ("close", "resume"),
    "send": ("started",),
    "annotate": ("owner", "note"),
    "retract": ("retract",),
}
# These have no meaning unless an action calls for them.
CONDITIONAL_GROUPS = ("duplicate", "note_read", "add_again")
_GROUP_BY_CODE = {
    "cancel": "schedule",
    "fix_first": "schedule",
    "resolve_duplicate": "duplicate",
    "read_note": "note_read",
    "add_again": "add_again",
    "retract": "retract",
    "record_crash": "result",
    "key_conflict": "correct",
    "similar_key": "correct",
    "damaged_key": "correct",
    "swapped_ids": "correct",
    "bare_fault": "correct",
    **dict.fromkeys(("forbidden_by_note", "taken_over", "stopped_earlier", "unmark_done", "clear_state"), "verify"),
    **dict.fromkeys(("held", "approve", "no_time_left", "give_up", "close_if_absent", "undo_duplicate"), "decide"),
}


class ColumnChoice(NamedTuple):
    """A cell that the form offers to correct."""

    name: str
    header: str
    text: str  # empty if several requests are selected


def _get_group(action: Action) -> str | None:
    group_by_kind = {ActionKind.VERIFY: "verify", ActionKind.SET_CELL: "correct"}
    return _GROUP_BY_CODE.get(action.code) or group_by_kind.get(action.kind)


def suggest_groups(listing: Listing, requests: Ints) -> list[str]:
    """Return the groups that the actions of `requests` call for, in the order of `GROUPS`."""
    result, sections = listing.result, listing.queue.section[requests]
    verdicts, is_running = result.decisions.verdict[requests], result.history.is_running[requests]
    conditions = {
        "result": is_running,
        "verify": (verdicts == Verdict.RECONCILE) & ~is_running,
        "decide": np.isin(sections, (Section.TWICE, Section.DECIDE)) | (verdicts == Verdict.INVALID),
        "send": result.decisions.is_due[requests].all(keepdims=True),
    }
    groups = {_get_group(batch.action) for batch in result.get_actions(requests)}
    return [group for group in GROUPS if group in groups or np.any(conditions.get(group, False))]


def list_column_choices(listing: Listing, requests: Ints) -> tuple[list[ColumnChoice], str]:
    """Return the cells of `requests` that can be corrected, and the column that their first action names."""
    result, wording = listing.result, listing.summary.wording
    rows: dict[str, int] = {}
    for action, _, action_rows in result.get_actions(requests):
        if action.column in COLUMNS and _get_group(action) in ("correct", "retract"):
            rows.setdefault(str(action.column), int(action_rows[0]))
    if (finding := result.first_error[requests[0]]) >= 0:
        column = result.findings.batches[result.findings.batch_index[finding]].column
        if column in COLUMNS:
            rows.setdefault(str(column), int(result.findings.row[finding]))

    def get_cell_text(name: str) -> str:
        row = rows.get(name, result.history.verdict_row[requests[0]])
        return str(result.ledger.get_text(name).take_rows(np.array([row]))[0].as_py()) if len(requests) == 1 else ""

    names = [name for name in COLUMNS if name in rows or result.ledger.has_column(name)]
    return [ColumnChoice(name, wording.get_header(name), get_cell_text(name)) for name in names], next(iter(rows), "")
