"""Hand over a shift, and download the reports."""

from io import BytesIO

from flask import Blueprint, request, send_file
from markupsafe import Markup
from werkzeug.wrappers import Response

from ..errors import LedgerError
from ..evidence.events import Handover
from ..evidence.store import append_event
from ..pipeline import get_sidecar_path
from ..recording import get_user
from ..reporters.formats import FORMAT_BY_EXTENSION, get_formatter
from ..reporters.page.handover import build_handover_note
from ..reporters.summary import Summary
from .screens import get_workspace, redirect_to, render_screen

blueprint = Blueprint("shifts", __name__)


@blueprint.get("/handover")
def show_handover() -> Response:
    listing = get_workspace().get_listing()
    summary = listing.summary
    assert summary.inputs is not None
    handovers = [event for event in summary.inputs.journals.events if isinstance(event, Handover)]
    return render_screen(
        "handover",
        summary=summary,
        note=Markup.escape(build_handover_note(summary)),
        is_saved="saved" in request.args,
        last_handover=max(handovers, key=lambda event: event.recorded_at, default=None),
        unowned_count=int(listing.match_filter("owner", "").sum()),
    )


@blueprint.post("/handover")
def save_handover() -> Response:
    """Log the handover in the journal, after an audit that observes the ledger's current rows."""
    workspace = get_workspace()
    workspace.expire_audit()
    inputs = workspace.get_listing().summary.inputs
    if inputs is None or inputs.journal is None:
        raise LedgerError("record_no_journal")
    append_event(inputs.journal, Handover(user=get_user(), recorded_at=inputs.now))
    workspace.expire_audit()
    return redirect_to("shifts.show_handover", saved=1)


@blueprint.get("/download/<any(md, xlsx, html):extension>")
def download_report(extension: str) -> Response:
    workspace = get_workspace()
    summary = workspace.get_listing().summary
    # A report is read outside the app, so it has the standard wording.
    report_summary = Summary(summary.triage, summary.translate.code, summary.inputs)
    content = b"".join(get_formatter(FORMAT_BY_EXTENSION[f".{extension}"])(report_summary))
    name = get_sidecar_path(workspace.ledger_path, f".audit.{extension}").name
    return send_file(BytesIO(content), as_attachment=True, download_name=name)
