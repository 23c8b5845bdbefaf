"""Record on a selection of requests, add a request, and skip an incomplete line."""

import json
from typing import Any

import numpy as np
from flask import Blueprint, abort, request
from werkzeug.wrappers import Response

from ..errors import LedgerError
from ..i18n.translator import MessageKey
from ..recording import Instruction, Plan, get_request_versions, record_instruction
from ..reporters.page.listing import Listing
from ..reporters.page.requests import build_request_views
from ..tables.arrays import Ints
from .log import build_timeline
from .operations import CONDITIONAL_GROUPS, GROUPS, OPERATIONS, list_column_choices, suggest_groups
from .preview import compare_results, is_confirmed, render_preview
from .screens import finish_change, get_workspace, parse_json, redirect_to_list, render_screen
from .selection import resolve_selection
from .workspace import Change

MAX_LISTED_REQUESTS = 100
# The form for a new request offers each of these that the ledger has.
NEW_REQUEST_COLUMNS = ("workflow", "amount", "attempts", "result_at", "owner")

blueprint = Blueprint("record", __name__)


def has_editable_csv(listing: Listing) -> bool:
    """Return whether a source is a CSV file, which is edited only on request."""
    sources = listing.result.ledger.sources
    return any(source.table.kind == "csv" and not source.policy.edit_in_place for source in sources)


def _find_requests(keys: list[str]) -> Ints:
    requests = get_workspace().get_listing().result.find_requests(keys)
    if (requests < 0).any():
        raise LedgerError("selection_changed")
    return requests


def _read_fields(names: tuple[str, ...], required_names: tuple[str, ...] = ()) -> dict[str, Any]:
    """Return the non-empty form fields among `names`. Raises `LedgerError` if one of `required_names` is empty."""
    values = {name: text for name in names if (text := request.form.get(name, "").strip())}
    if missing := [name for name in required_names if name not in values]:
        raise LedgerError("field_required", field=MessageKey(f"app.field.{missing[0]}"))
    return values


def _render_form(versions: dict[str, str], error: LedgerError | None = None) -> Response:
    listing, requests = get_workspace().get_listing(), _find_requests(list(versions))
    suggested_groups = suggest_groups(listing, requests)
    columns, named_column = list_column_choices(listing, requests)
    return render_screen(
        "record",
        error,
        requests=build_request_views(listing, requests[:MAX_LISTED_REQUESTS]),
        count=len(requests),
        total=listing.summary.format_total(requests),
        has_owners=listing.result.ledger.has_column("owner"),
        timeline=build_timeline(next(iter(versions))) if len(versions) == 1 else None,
        versions=json.dumps(versions),
        operations=OPERATIONS,
        groups=GROUPS,
        suggested_groups=suggested_groups,
        other_groups=[group for group in GROUPS if group not in (*suggested_groups, *CONDITIONAL_GROUPS)],
        chosen_group=next((group for group in GROUPS if request.form.get("operation") in GROUPS[group]), None),
        columns=columns,
        named_column=named_column,
        offers_in_place=has_editable_csv(listing),
    )


@blueprint.get("/record")
def show_form() -> Response:
    return _render_form(resolve_selection(get_workspace().get_listing(), request.args))


@blueprint.post("/record")
def record_selection() -> Response:
    workspace, versions = get_workspace(), parse_json(request.form["versions"], dict) or abort(400)
    name = "yes" if "as_applied" in request.form else request.form["operation"]
    operation, translate = OPERATIONS.get(name) or abort(400), workspace.translate
    if "back" in request.form:
        return _render_form(versions)
    subject = next(iter(versions)) if len(versions) == 1 else translate("page.request_count", count=len(versions))
    workspace.in_place = "in_place" in request.form
    try:
        values = _read_fields((*operation.fields, "note"), operation.required_fields)
        if name == "correct":
            values["cells"] = {values.pop("column"): values.pop("value", "")}
        instruction = Instruction(
            list(versions), expected_versions=versions, in_place=workspace.in_place, **operation.arguments | values
        )
        title = f"{subject}: {translate(f'app.operation.{name}')}"
        return run_instruction(instruction, title, operation.can_allow_send, _count_unstarted(name, list(versions)))
    except LedgerError as error:
        if error.code == "record_stale":  # the form now displays the current state
            workspace.expire_audit()
            requests = _find_requests(list(versions))
            versions = dict(zip(versions, get_request_versions(workspace.get_listing().result, requests), strict=True))
        return _render_form(versions, error)


def _count_unstarted(operation_name: str, keys: list[str]) -> int:
    """Return the number of `keys` for which the operation is the result of an attempt that was never started."""
    if operation_name not in GROUPS["result"]:
        return 0
    return int(np.count_nonzero(~get_workspace().get_listing().result.history.is_running[_find_requests(keys)]))


@blueprint.get("/add")
def show_new_request_form(error: LedgerError | None = None) -> Response:
    listing = get_workspace().get_listing()
    ledger, wording = listing.result.ledger, listing.summary.wording
    headers = {name: wording.get_header(name) for name in NEW_REQUEST_COLUMNS if ledger.has_column(name)}
    return render_screen("add", error, headers=headers, offers_in_place=has_editable_csv(listing))


@blueprint.post("/add")
def add_request() -> Response:
    if "back" in request.form:
        return show_new_request_form()
    workspace = get_workspace()
    workspace.in_place = "in_place" in request.form
    try:
        values = _read_fields(("key", "error", "note"), ("key", "error"))
        key, cells = values.pop("key"), _read_fields(NEW_REQUEST_COLUMNS)
        instruction = Instruction([key], add=True, cells=cells, in_place=workspace.in_place, **values)
        return run_instruction(instruction, f"{key}: {workspace.translate('app.add.title')}")
    except LedgerError as error:
        return show_new_request_form(error)


@blueprint.post("/duplicate")
def resolve_duplicate() -> Response:
    """Resolve the duplicate of one key, which the ledger need not have any more."""
    key, name = request.form["key"], request.form["operation"]
    operation = OPERATIONS[name] if name in GROUPS["duplicate"] else abort(400)
    title = f"{key}: {get_workspace().translate(f'app.operation.{name}')}"
    return run_instruction(Instruction([key], **operation.arguments), title, operation.can_allow_send)


@blueprint.post("/skip-line")
def skip_line() -> Response:
    if "back" in request.form:
        return redirect_to_list()
    line = request.form.get("line", type=int) or abort(400)
    return run_instruction(Instruction(skip_line=line), get_workspace().translate("app.list.skip_line", line=line))


def run_instruction(
    instruction: Instruction, title: str, can_allow_send: bool = True, unstarted_count: int = 0
) -> Response:
    """Record `instruction` and redirect to the list, unless it first needs a preview."""
    if (can_allow_send or unstarted_count) and (preview := preview_instruction(instruction, title, unstarted_count)):
        return preview
    return finish_change(create_change(title, record_instruction(get_workspace().options, instruction)))


def preview_instruction(instruction: Instruction, title: str, unstarted_count: int = 0) -> Response | None:
    """Return the preview, unless it is confirmed, if `instruction` allows or starts a send or adds an attempt."""
    if is_confirmed(needs_acknowledgement=True):
        return None
    workspace = get_workspace()
    plan = record_instruction(workspace.options, instruction, dry_run=True)
    preview, acknowledgement = compare_results(plan.before, plan.after), None
    if count := len(plan.keys) if instruction.started else preview.sendable_count:
        case = "started" if instruction.started else "no" if instruction.applied == "no" else "default"
        acknowledgement = workspace.translate(f"app.acknowledge.{case}", count=count)
    elif not unstarted_count or is_confirmed(needs_acknowledgement=False):
        return None
    return render_preview(
        title,
        preview,
        acknowledgement,
        cells=plan.cells,
        unstarted_count=unstarted_count,
        offers_applied=bool(unstarted_count) and instruction.applied == "yes",
    )


def create_change(title: str, plan: Plan) -> Change:
    """Return the `Change` that displays and undoes the completed `plan`."""
    recording_id = None if plan.is_empty or plan.is_undo else plan.recording.id
    return Change(title, plan.describe_outcome(get_workspace().translate), plan.cells, recording_id)
