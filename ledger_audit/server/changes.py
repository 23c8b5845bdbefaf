"""List every change to the ledger from its journal, and undo one."""

from flask import Blueprint, abort, request
from werkzeug.wrappers import Response

from ..errors import LedgerError
from ..recording import Instruction, record_instruction
from ..storage.policy_file import revert_policy_edit
from .log import build_event_views, build_timeline, list_events
from .record import create_change, preview_instruction
from .screens import finish_change, get_workspace, redirect_to_list, render_screen
from .workspace import Change

PAGE_SIZE = 50

blueprint = Blueprint("changes", __name__)


@blueprint.get("/changes")
def show_changes() -> Response:
    events = list_events()[::-1]
    page_count = max(-(-len(events) // PAGE_SIZE), 1)
    page = min(max(request.args.get("log_page", 1, int), 1), page_count)
    views = build_event_views(events[(page - 1) * PAGE_SIZE : page * PAGE_SIZE])
    return render_screen("changes", events=views, page=page, page_count=page_count)


@blueprint.get("/timeline")
def show_timeline() -> Response:
    """Return the HTML fragment that an expanded request of the list loads."""
    return render_screen("timeline", timeline=build_timeline(request.args["key"]))


@blueprint.post("/undo")
def undo_change() -> Response:
    """Undo the journal's `recording`, whoever made it, or the `change` with that index in the workspace."""
    if "back" in request.form:
        return redirect_to_list()
    workspace, change = get_workspace(), Change("", [], recording_id=request.form.get("recording", type=int))
    if not change.recording_id:
        change = dict(enumerate(workspace.changes)).get(request.form.get("change", -1, int)) or abort(400)
    if change.is_undone:
        raise LedgerError("already_undone")
    title = " · ".join(filter(None, (workspace.translate("app.changes.undo_title"), change.title)))
    reversal = Change(title, [])
    if change.policy_edit:
        revert_policy_edit(change.policy_edit)
    elif change.recording_id:
        instruction = Instruction(undo=True, undo_id=change.recording_id)
        if preview := preview_instruction(instruction, title):
            return preview
        reversal = create_change(title, record_instruction(workspace.options, instruction))
    for other in workspace.changes:
        other.is_undone |= other is change or bool(change.recording_id and other.recording_id == change.recording_id)
    return finish_change(reversal)
