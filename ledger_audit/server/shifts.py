"""Hand over a shift, and download the reports."""

from dataclasses import replace
from datetime import UTC, datetime
from io import BytesIO

from flask import Blueprint, request, send_file
from markupsafe import Markup
from werkzeug.wrappers import Response

from ..pipeline import get_sidecar_path
from ..reporters.formats import FORMAT_BY_EXTENSION, get_formatter, write_reports
from ..reporters.handover import build_handover_note
from ..reporters.page.listing import Listing
from ..reporters.summary import Summary
from .screens import get_workspace, redirect_to, render_screen

blueprint = Blueprint("shifts", __name__)


def _create_report_listing() -> Listing:
    """Return the current audit in the standard wording, since reports are read outside the app."""
    summary = get_workspace().get_listing().summary
    return Listing(Summary(summary.triage, summary.translate.code, summary.inputs))


@blueprint.get("/handover")
def show_handover() -> Response:
    workspace = get_workspace()
    listing = _create_report_listing()
    path, note = workspace.saved_handover if "saved" in request.args else (None, "")
    return render_screen(
        "handover",
        summary=listing.summary,
        note=Markup.escape(note or build_handover_note(listing.summary)),
        saved_path=path,
        unowned_count=int(listing.match_filter("owner", "").sum()),
    )


@blueprint.post("/handover")
def save_handover() -> Response:
    """Save the JSON audit and the note beside the ledger. The JSON audit becomes the next baseline."""
    workspace = get_workspace()
    workspace.expire_audit()
    listing = _create_report_listing()
    # UTC names sort in time order, also across a change of time zone.
    path = get_sidecar_path(workspace.ledger_path, f".shift-{datetime.now(UTC):%Y%m%d-%H%M%S}Z.json")
    write_reports(listing.summary, [path, path.with_suffix(".md")], workspace.input_paths)
    workspace.saved_handover = (path, build_handover_note(listing.summary))
    workspace.options = replace(workspace.options, since=None)
    workspace.expire_audit()
    return redirect_to("shifts.show_handover", saved=1)


@blueprint.get("/download/<any(md, xlsx, html):extension>")
def download_report(extension: str) -> Response:
    workspace = get_workspace()
    content = b"".join(get_formatter(FORMAT_BY_EXTENSION[f".{extension}"])(_create_report_listing().summary))
    name = get_sidecar_path(workspace.ledger_path, f".audit.{extension}").name
    return send_file(BytesIO(content), as_attachment=True, download_name=name)
