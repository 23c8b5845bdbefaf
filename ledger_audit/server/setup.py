"""The Set-up screen: answer the questions about a file, preview the verdicts, and save the answers in its policy."""

import tomllib
from itertools import groupby
from pathlib import Path

import numpy as np
from flask import Blueprint, abort, request
from werkzeug.wrappers import Response

from ..config.options import CHOICES
from ..config.policy import PRESETS
from ..engine.result import AuditResult
from ..errors import LedgerError
from ..model.enums import FINISHED, Reason
from ..setup import SetupPlan, Sheet, plan_preset, plan_setup, read_sheet
from ..sources.file import LEDGER_SUFFIXES
from ..sources.reader import list_sources
from ..storage.policy_file import apply_policy_edit
from ..tables.arrays import is_in
from ..tables.strings import find_text_indices
from .preview import compare_results, is_confirmed, render_preview
from .screens import finish_change, get_workspace, render_screen
from .workspace import Change

# The errors of an audit that an answer on this screen resolves.
HEADER_ERRORS = (
    "no_ledger",
    "no_attempts",
    "no_id",
    "looks_like_export",
    "counts_retries",
    "unclear_headers",
    "two_headers",
    "mapped_column_absent",
)
_FIELD_PREFIX = "answer:"
_MAX_RELEASED_KEYS = 50
_OPTION_BY_ERROR = {"ambiguous_date": "date_order", "ambiguous_number": "decimal"}

blueprint = Blueprint("setup", __name__)


def count_questions(result: AuditResult) -> int:
    """Count the unknown words of open requests, and the other gaps in the policy that block a request."""
    ledger, reasons = result.ledger, result.decisions.reason
    is_open = ~is_in(result.decisions.verdict, FINISHED)[result.history.request_index]
    word_count = sum(
        len(ledger.get_text(name).take_rows(np.flatnonzero(is_open & ledger.unparseable[name])).unique())
        for name in ledger.unparseable.keys() & ("state", "applied", "manual")
    )
    counts = [source.policy.columns.get("attempts") for source in ledger.sources]
    gaps = (
        any(count and not count.names and "count_rows" not in count.model_fields_set for count in counts),
        not ledger.has_column("max_attempts") and "max_attempts" not in result.policy.defaults,
        *(reason in reasons for reason in (Reason.NO_BASE_WAIT, Reason.AMBIGUOUS_HEADER, Reason.OTHER_JOURNAL)),
    )
    return word_count + sum(map(bool, gaps))


def _get_audit() -> AuditResult | LedgerError:
    try:
        return get_workspace().get_listing().result
    except LedgerError as error:
        return error


def _select_file() -> tuple[list[Path], int]:
    """Return the sources that can have a policy file, and the index of the one that the form is for."""
    paths = [
        source.path
        for source in list_sources(get_workspace().options.sources)
        if source.path and not source.name.endswith(".journal.db")
        if not source.is_discovered or source.path.suffix.lower() in LEDGER_SUFFIXES
        if not source.path.name.startswith("~$")
    ]
    if not paths:
        raise LedgerError("setup_needs_file")
    unreadable_name = audit.file or "" if isinstance(audit := _get_audit(), LedgerError) else ""
    default = next((index for index, path in enumerate(paths) if unreadable_name.startswith(str(path))), 0)
    index = request.values.get("source", default, int)
    return paths, index if 0 <= index < len(paths) else abort(400)


def _create_plan() -> tuple[Sheet, SetupPlan]:
    workspace, (paths, index) = get_workspace(), _select_file()
    options = workspace.options
    sheet = read_sheet(paths[index], options)
    if "preset" in request.form and "back" not in request.form:
        preset = PRESETS.get(request.form["preset"]) or abort(400)
        return sheet, plan_preset(sheet, options, tomllib.loads(preset.read_text("utf-8")), workspace.translate)
    # A browser submits each line break of a field's name as CRLF.
    fields = {name.replace("\r\n", "\n"): value for name, value in request.form.items()}
    answers = {name.removeprefix(_FIELD_PREFIX): fields[name] for name in fields if name.startswith(_FIELD_PREFIX)}
    return sheet, plan_setup(sheet, options, answers, workspace.translate)


def _render_questions(sheet: Sheet, plan: SetupPlan, error: LedgerError | None, has_new: bool = False) -> Response:
    paths, index = _select_file()
    read_option = _OPTION_BY_ERROR.get(error.code) if error else None
    return render_screen(
        "setup",
        error,
        source_names=[path.name for path in paths],
        source_index=index,
        policy_name=sheet.policy_path.name,
        preset=sheet.preset,
        sections=[(name, list(group)) for name, group in groupby(plan.questions, lambda question: question.section)],
        field_prefix=_FIELD_PREFIX,
        missing_headers=plan.missing_headers,
        has_new_questions=has_new,
        read_option=read_option,
        read_choices=CHOICES.get(read_option or ""),
    )


@blueprint.get("/setup")
def show_questions() -> Response:
    sheet, plan = _create_plan()
    is_expected = plan.error and (plan.error.code == "setup_needs_key" or sheet.preset)
    return _render_questions(sheet, plan, None if is_expected else plan.error)


@blueprint.post("/setup")
def save_answers() -> Response:
    (sheet, plan), translate = _create_plan(), get_workspace().translate
    if "back" in request.form or not plan.result:
        return _render_questions(sheet, plan, plan.error)
    # Another status column has other words, and their proposals must be seen before they are saved.
    if any(not question.is_submitted and question.section != "errors" for question in plan.questions):
        return _render_questions(sheet, plan, None, has_new=True)
    before = None if isinstance(audit := _get_audit(), LedgerError) else audit
    preview, title = compare_results(before, plan.result), translate("setup.change_title", name=plan.edit.path.name)
    old_lines = (plan.edit.old_text or "").splitlines()
    lines = [line for line in plan.edit.new_text.splitlines() if line.strip() and line not in old_lines]
    if not is_confirmed(needs_acknowledgement=preview.sendable_count > 0):
        keys = _list_released_keys(before, plan.result)
        acknowledgement = translate("setup.acknowledge", count=preview.sendable_count, keys=keys) if keys else None
        return render_preview(title, preview, acknowledgement, policy_lines=lines)
    if not plan.has_changes:
        return finish_change(Change(title, [translate("init.unchanged", name=plan.edit.path.name)]))
    try:
        apply_policy_edit(plan.edit)
    except LedgerError as error:
        return _render_questions(sheet, plan, error)
    return finish_change(Change(title, [translate("setup.saved")], policy_edit=plan.edit, policy_lines=lines))


def _list_released_keys(before: AuditResult | None, after: AuditResult) -> str:
    keys = after.get_keys(np.flatnonzero(after.decisions.is_sendable))
    if before:
        keys = keys.filter(find_text_indices(keys, before.get_keys(np.flatnonzero(before.decisions.is_sendable))) < 0)
    return ", ".join(keys[:_MAX_RELEASED_KEYS].to_pylist() + ["…"] * (len(keys) > _MAX_RELEASED_KEYS))
