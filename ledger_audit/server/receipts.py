"""Upload the target's export, confirm how to read it, preview what it resolves, and record that."""

import json
import re
import tempfile
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from flask import Blueprint, request
from werkzeug.wrappers import Response

from ..config.receipt_options import RECEIPT_COLUMN_KEYS, RECEIPT_STATUS_KEYS
from ..errors import LedgerError
from ..model.enums import get_slug
from ..pipeline import run_audit
from ..recording import Instruction, record_instruction
from ..redaction import redact_text
from ..reporters.formatting import format_clock_times, format_time
from ..reporters.receipts import ReceiptReport
from ..sources.file import FileSource
from .preview import compare_results, is_confirmed, render_preview
from .record import create_change, has_editable_csv
from .screens import finish_change, get_workspace, parse_json, redirect_to, render_screen

MAX_STATUSES = 40
_TEXT_OPTIONS = ("receipts_until", "receipts_from", "receipts_lookback", "receipts_timezone", "timezone")

blueprint = Blueprint("receipts", __name__)


@blueprint.post("/receipts-upload")
def upload_exports() -> Response:
    """Store each file in its own temporary directory, under a safe form of its name, which findings quote."""
    workspace = get_workspace()
    workspace.uploads = []
    for upload in filter(None, request.files.getlist("files")):
        name = re.sub(r"[^\w. ()-]", "_", PureWindowsPath(upload.filename or "").name)[-60:].strip(". ") or "receipts"
        upload.save(path := Path(tempfile.mkdtemp(dir=workspace.upload_directory), name))
        workspace.uploads.append(FileSource(path))
        workspace.uploads[-1].name = name
    return redirect_to("receipts.show_form")


def _parse_options() -> dict[str, Any]:
    """Return the `AuditOptions` fields that the form sets."""
    options: dict[str, Any] = {"receipts": get_workspace().uploads}
    options |= {name: text for name in _TEXT_OPTIONS if (text := request.values.get(name, "").strip())}
    for role in RECEIPT_COLUMN_KEYS:
        if headers := request.values.get(f"receipts_{role}"):
            options[f"receipts_{role}"] = parse_json(headers, list)
    statuses = [parse_json(value, list) for value in request.values.getlist("status") if value]
    for meaning in RECEIPT_STATUS_KEYS:
        options[f"receipts_{meaning}"] = [status for name, status in statuses if name == meaning]
    return options


@blueprint.get("/receipts")
def show_form(error: LedgerError | None = None) -> Response:
    workspace = get_workspace()
    listing = workspace.get_listing()
    if not workspace.uploads:
        return render_screen("receipts", error, export=None)
    options = {name: value for name, value in _parse_options().items() if name not in _TEXT_OPTIONS}
    try:
        match = run_audit(replace(workspace.get_options(with_receipts=False), **options)).receipts
    except LedgerError as read_error:
        headers = [
            read_error.values[name] for name in ("first", "second") if read_error.code == "receipts_ambiguous_key"
        ]
        return render_screen("receipts", read_error, export=None, key_choices=[(json.dumps([h]), h) for h in headers])
    assert match is not None
    exports = match.receipts.exports
    statuses: dict[str, tuple[int, str]] = {}
    for status, count, meaning, _ in (entry for export in exports for entry in export.list_statuses(MAX_STATUSES)):
        statuses[status] = (statuses.get(status, (0,))[0] + count, get_slug(meaning))
    zone, times = listing.result.zone, np.concatenate([export.earliest for export in exports])
    span = [float(reduce(times, initial=np.nan)) for reduce in (np.fmin.reduce, np.fmax.reduce)]
    return render_screen(
        "receipts",
        error,
        export=exports[0],
        entry_count=len(times),
        span=None if np.isnan(span[0]) else [format_time(format_clock_times, time, zone) for time in span],
        # Only a status that contains no secret can be offered, since the form contains it.
        statuses={status: entry for status, entry in statuses.items() if redact_text(status) == status},
        zone=str(zone),
        offers_in_place=has_editable_csv(listing),
    )


@blueprint.post("/receipts")
def apply_receipts() -> Response:
    if "back" in request.form:
        return show_form()
    workspace = get_workspace()
    translate, receipts_options = workspace.translate, _parse_options()
    workspace.in_place = "in_place" in request.form
    instruction = Instruction(from_receipts=True, in_place=workspace.in_place)
    title = translate("app.receipts.change_title", names=", ".join(upload.name for upload in workspace.uploads))
    try:
        options = replace(workspace.get_options(with_receipts=False), **receipts_options)
        plan = record_instruction(options, instruction, dry_run=True)
        preview = compare_results(workspace.get_listing().result, plan.after)
        if not is_confirmed(needs_acknowledgement=preview.sendable_count > 0):
            report, count = ReceiptReport(plan.receipts_result or plan.before, translate), preview.sendable_count
            return render_preview(
                title,
                preview,
                translate("app.acknowledge.receipts", count=count) if count else None,
                cells=plan.cells,
                report=report,
            )
        change = create_change(title, record_instruction(options, instruction))
    except LedgerError as error:
        return show_form(error)
    change.receipts_options, workspace.uploads = receipts_options, []
    return finish_change(change)
