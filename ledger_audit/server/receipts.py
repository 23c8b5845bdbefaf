"""Upload the target's export, confirm how to read it, preview what it resolves, and record that."""

import json
import re
import tempfile
from dataclasses import replace
from itertools import combinations
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
from flask import Blueprint, abort, request
from werkzeug.wrappers import Response

from ..config.options import AuditOptions
from ..config.receipt_options import RECEIPT_COLUMN_KEYS, RECEIPT_STATUS_KEYS
from ..config.receipts import ReceiptPolicy
from ..errors import LedgerError
from ..model.enums import get_slug
from ..model.texts import format_amount
from ..parsing.receipts.statuses import is_failure_status, normalize_status
from ..pipeline import run_audit
from ..recording import Instruction, record_instruction
from ..redaction import redact_text
from ..reporters.formatting import format_clock_times, format_time
from ..reporters.receipts import ReceiptReport
from ..sources.file import FileSource
from ..tables.receipts import Completeness, ReceiptExport
from .preview import compare_results, is_confirmed, render_preview
from .record import create_change, has_editable_csv
from .screens import finish_change, get_workspace, parse_json, redirect_to, render_screen

MAX_STATUSES = 40
MAX_EXAMPLE_LENGTH = 120
_TEXT_OPTIONS = (
    "timezone",
    *(f"receipts_{key}" for key in ("until", "from", "count", "delay", "lookback", "timezone")),
)
_DURATION_UNITS = {"days": 86400, "hours": 3600, "minutes": 60}

blueprint = Blueprint("receipts", __name__)


class StatusQuestion(NamedTuple):
    status: str  # empty for every entry of an export that has none
    entry_count: int
    answer: str
    example: str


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


def _parse_options(with_texts: bool = True) -> AuditOptions:
    """Return the workspace's options with the uploads and the form's answers."""
    workspace = get_workspace()
    options: dict[str, Any] = {"receipts": workspace.uploads}
    options |= dict.fromkeys(("receipts_until", "receipts_from", "receipts_count"))
    options |= {name: text for name in _TEXT_OPTIONS if with_texts and (text := request.values.get(name, "").strip())}
    if request.values.get("all_accounts") != "yes":
        options["receipts_until"] = None
    for role in RECEIPT_COLUMN_KEYS:
        if headers := request.values.get(f"receipts_{role}"):
            options[f"receipts_{role}"] = parse_json(headers, list)
    if answers := [parse_json(value, list) for value in request.values.getlist("status")]:
        if not all(len(answer) == 2 and all(isinstance(text, str) for text in answer) for answer in answers):
            abort(400)
        options |= _merge_statuses(workspace.get_listing().result.policy.receipts, answers)
    return replace(workspace.options, **options)


def _merge_statuses(saved: ReceiptPolicy, answers: list[list[str]]) -> dict[str, list[str]]:
    """Return each status option: the `answers` (meaning, status), and the `saved` names that match none of them."""
    answered = {
        normalize_status("|".join(parts[start:end]))
        for parts in (status.split("|") for _, status in answers)
        for start, end in combinations(range(len(parts) + 1), 2)
    } | {""}  # also "*"
    options = {}
    for key in RECEIPT_STATUS_KEYS:
        names = [name for name in getattr(saved, key) if normalize_status(name) not in answered]
        names += [s for meaning, s in answers if meaning == key and (key != "unresolved" or is_failure_status(s))]
        if names or getattr(saved, key):
            options[f"receipts_{key}"] = names or [""]
    return options


def _list_statuses(exports: list[ReceiptExport]) -> list[StatusQuestion]:
    """Return each combination of operation and status once, though several workflows may read one export."""
    questions: dict[str, StatusQuestion] = {}
    for export in {export.name: export for export in reversed(exports)}.values():
        for status, count, meaning, example in export.list_statuses(MAX_STATUSES):
            cells = (export.texts[role].take_rows(np.array([example]))[0].as_py() for role in ("key", "time"))
            amount = format_amount(export.amount[example] * export.amount_scale)
            text = redact_text(" · ".join(filter(None, (*cells, amount))))[:MAX_EXAMPLE_LENGTH]
            answer = get_slug(meaning) if get_slug(meaning) in RECEIPT_STATUS_KEYS else "unresolved"
            first = questions.get(status, StatusQuestion(status, 0, answer, text))
            # The form contains the status, so one with a secret cannot be offered.
            if redact_text(status) == status and (status or export.lacks_status):
                questions[status] = first._replace(entry_count=first.entry_count + count)
    return list(questions.values())


@blueprint.get("/receipts")
def show_form(error: LedgerError | None = None) -> Response:
    workspace = get_workspace()
    listing = workspace.get_listing()
    if not workspace.uploads:
        return render_screen("receipts", error, export=None)
    try:
        match = run_audit(_parse_options(with_texts=False)).receipts
    except LedgerError as read_error:
        headers = [
            read_error.values[name] for name in ("first", "second") if read_error.code == "receipts_ambiguous_key"
        ]
        return render_screen("receipts", read_error, export=None, key_choices=[(json.dumps([h]), h) for h in headers])
    assert match is not None
    exports = match.receipts.exports
    zone, times = listing.result.zone, np.concatenate([export.earliest for export in exports])
    if not len(times):
        return render_screen("receipts", LedgerError("receipts_empty"), export=None)
    span = [float(reduce(times, initial=np.nan)) for reduce in (np.fmin.reduce, np.fmax.reduce)]
    delay_s = exports[0].settings.delay_s
    return render_screen(
        "receipts",
        error,
        export=exports[0],
        span=None if np.isnan(span[0]) else [format_time(format_clock_times, time, zone) for time in span],
        statuses=_list_statuses(exports),
        meanings=("unresolved", "applied", "failed", "reversed", "unrelated"),
        needs_count=any(export.completeness != Completeness.COMPLETE for export in exports),
        needs_delay=any(export.needs_delay for export in exports),
        delay="" if delay_s is None else _format_delay(delay_s),
        zone=str(zone),
        offers_in_place=has_editable_csv(listing),
    )


def _format_delay(seconds: float) -> str:
    """Return `seconds` in the largest unit that divides it, as the form accepts it."""
    unit, size = next((unit for unit in _DURATION_UNITS.items() if seconds % unit[1] == 0), ("seconds", 1))
    return get_workspace().translate(f"app.receipts.unit.{unit}", count=f"{seconds / size:.15g}")


@blueprint.post("/receipts")
def apply_receipts() -> Response:
    if "back" in request.form:
        return show_form()
    workspace = get_workspace()
    translate = workspace.translate
    workspace.in_place = "in_place" in request.form
    instruction = Instruction(from_receipts=True, in_place=workspace.in_place)
    title = translate("app.receipts.change_title", names=", ".join(upload.name for upload in workspace.uploads))
    try:
        options = _parse_options()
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
    workspace.uploads = []
    return finish_change(change)
