"""Record on a selection of requests, list the changes, and undo them."""

import json
from typing import Any, NamedTuple

import numpy as np
from flask import Blueprint, abort, request
from werkzeug.wrappers import Response

from ..errors import LedgerError
from ..i18n.translator import MessageKey
from ..model.enums import Verdict
from ..recording import Instruction, Plan, get_request_versions, record_instruction
from ..reporters.page.listing import Listing
from ..reporters.page.requests import build_request_views
from ..storage.policy_file import revert_policy_edit
from ..tables.arrays import Ints
from ..triage.queue import Section
from .preview import compare_results, is_confirmed, render_preview
from .screens import finish_change, get_workspace, parse_json, redirect_to, render_screen
from .selection import resolve_selection
from .workspace import Change

MAX_LISTED_REQUESTS = 100


class Operation(NamedTuple):
    arguments: dict[str, Any]  # of `Instruction`
    fields: tuple[str, ...] = ()  # further arguments, from the form
    required_field: str = ""
    can_allow_send: bool = True


OPERATIONS = {
    "yes": Operation({"applied": "yes"}, ("result_id",), can_allow_send=False),
    "partial": Operation({"applied": "partial"}, ("result_id",), can_allow_send=False),
    "unknown": Operation({"applied": "unknown"}),
    "no": Operation({"applied": "no"}, ("checked_at",)),
    "succeeded": Operation({"applied": "yes", "error": "OK"}, ("result_id",), can_allow_send=False),
    "failed": Operation({}, ("error",), "error"),
    "crashed": Operation({"error": "crashed"}),
    "fix_schedule": Operation({"fix_schedule": True}),
    "close": Operation({"close": True}, can_allow_send=False),
    "resume": Operation({"resume": True}, ("approval", "deadline"), "approval"),
    "owner": Operation({}, ("owner",), "owner", can_allow_send=False),
    "note": Operation({}, (), "note", can_allow_send=False),
    "started": Operation({"started": True}),
}
# Within a group, the operation that can lead to a send is last.
GROUPS = {
    "schedule": ("fix_schedule",),
    "result": ("succeeded", "crashed", "failed"),
    "verify": ("yes", "partial", "unknown", "no"),
    "decide": ("close", "resume"),
    "annotate": ("owner", "note"),
    "send": ("started",),
}

blueprint = Blueprint("record", __name__)


def _suggest_groups(listing: Listing, requests: Ints) -> list[str]:
    decisions, sections = listing.result.decisions, listing.queue.section[requests]
    is_running = listing.result.history.is_running[requests]
    duplicates = listing.result.receipts.duplicates.request if listing.result.receipts else requests[:0]
    conditions = {
        "schedule": decisions.is_unsafe[requests] | (decisions.blockers[requests] != 0),
        "result": is_running,
        "verify": (decisions.verdict[requests] == Verdict.RECONCILE) & ~is_running,
        "decide": np.isin(sections, (Section.TWICE, Section.DECIDE)) | np.isin(requests, duplicates),
        "annotate": sections != Section.FINISHED,
        "send": decisions.is_due[requests].all(keepdims=True),
    }
    return [group for group, applies in conditions.items() if applies.any()]


def has_editable_csv(listing: Listing) -> bool:
    """Return whether a source is a CSV file, which is edited only on request."""
    sources = listing.result.ledger.sources
    return any(source.table.kind == "csv" and not source.policy.edit_in_place for source in sources)


def _find_requests(keys: list[str]) -> Ints:
    requests = get_workspace().get_listing().result.find_requests(keys)
    if (requests < 0).any():
        raise LedgerError("selection_changed")
    return requests


def _render_form(versions: dict[str, str], error: LedgerError | None = None) -> Response:
    listing, requests = get_workspace().get_listing(), _find_requests(list(versions))
    return render_screen(
        "record",
        error,
        requests=build_request_views(listing, requests[:MAX_LISTED_REQUESTS]),
        count=len(requests),
        total=listing.summary.format_total(requests),
        has_owners=listing.result.ledger.has_column("owner"),
        versions=json.dumps(versions),
        operations=OPERATIONS,
        groups=GROUPS,
        suggested_groups=_suggest_groups(listing, requests),
        offers_in_place=has_editable_csv(listing),
    )


@blueprint.get("/record")
def show_form() -> Response:
    return _render_form(resolve_selection(get_workspace().get_listing(), request.args))


@blueprint.post("/record")
def record_selection() -> Response:
    workspace, name = get_workspace(), request.form["operation"]
    operation, versions = OPERATIONS.get(name) or abort(400), parse_json(request.form["versions"], dict) or abort(400)
    if "back" in request.form:
        return _render_form(versions)
    values: dict[str, Any] = {
        field: text for field in (*operation.fields, "note") if (text := request.form.get(field, "").strip())
    }
    workspace.in_place = "in_place" in request.form
    instruction = Instruction(
        list(versions), expected_versions=versions, in_place=workspace.in_place, **operation.arguments | values
    )
    subject = (
        next(iter(versions)) if len(versions) == 1 else workspace.translate("page.request_count", count=len(versions))
    )
    title = f"{subject}: {workspace.translate(f'app.operation.{name}')}"
    try:
        if operation.required_field and operation.required_field not in values:
            raise LedgerError("field_required", field=MessageKey(f"app.field.{operation.required_field}"))
        if operation.can_allow_send and (preview := preview_instruction(instruction, title)):
            return preview
        return finish_change(create_change(title, record_instruction(workspace.get_options(), instruction)))
    except LedgerError as error:
        if error.code == "record_stale":  # the form now displays the current state
            workspace.expire_audit()
            result = workspace.get_listing().result
            versions = dict(zip(versions, get_request_versions(result, _find_requests(list(versions))), strict=True))
        return _render_form(versions, error)


def preview_instruction(instruction: Instruction, title: str) -> Response | None:
    """Return the preview screen if `instruction` allows or starts a send and the user has not yet confirmed that."""
    if "back" in request.form:
        return redirect_to("review.show_review")
    if is_confirmed(needs_acknowledgement=True):
        return None
    workspace = get_workspace()
    plan = record_instruction(workspace.get_options(), instruction, dry_run=True)
    preview, acknowledgement = compare_results(plan.before, plan.after), None
    if count := len(plan.keys) if instruction.started else preview.sendable_count:
        case = "started" if instruction.started else "no" if instruction.applied == "no" else "default"
        acknowledgement = workspace.translate(f"app.acknowledge.{case}", count=count)
    # The cells of a recording from before the app started have not been displayed yet.
    elif not (instruction.undo and instruction.undo_id is None) or is_confirmed(needs_acknowledgement=False):
        return None
    return render_preview(title, preview, acknowledgement, cells=plan.cells)


def create_change(title: str, plan: Plan) -> Change:
    """Return the `Change` that displays and undoes the completed `plan`."""
    recording_id = None if plan.is_empty or plan.is_undo else plan.recording.id
    return Change(title, plan.describe_outcome(get_workspace().translate), plan.cells, recording_id)


@blueprint.post("/skip-line")
def skip_line() -> Response:
    workspace, line = get_workspace(), request.form.get("line", type=int) or abort(400)
    instruction, title = Instruction(skip_line=line), workspace.translate("app.list.skip_line", line=line)
    return preview_instruction(instruction, title) or finish_change(
        create_change(title, record_instruction(workspace.get_options(), instruction))
    )


@blueprint.get("/changes")
def show_changes() -> Response:
    return render_screen("changes")


@blueprint.post("/undo")
def undo_change() -> Response:
    """Undo the change with the index `change`, or else the user's last recording in the journal."""
    workspace, change = get_workspace(), Change("", [])
    if "change" in request.form:
        change = dict(enumerate(workspace.changes)).get(request.form.get("change", -1, int)) or abort(400)
    if change.is_undone:
        raise LedgerError("already_undone")
    title = " · ".join(filter(None, (workspace.translate("app.changes.undo_title"), change.title)))
    reversal = Change(title, [])
    if change.policy_edit:
        revert_policy_edit(change.policy_edit)
    elif change.recording_id or not change.title:
        instruction = Instruction(undo=True, undo_id=change.recording_id)
        if preview := preview_instruction(instruction, title):
            return preview
        reversal = create_change(title, record_instruction(workspace.get_options(), instruction))
    change.is_undone = True
    return finish_change(reversal)
