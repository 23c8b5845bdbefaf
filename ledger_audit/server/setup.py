"""Assign unknown headers and words from a list, preview the verdicts, and save the answers in the policy."""

import tomllib
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from flask import Blueprint, abort, request
from werkzeug.wrappers import Response

from ..config.policy import PRESETS
from ..engine.result import AuditResult
from ..errors import LedgerError
from ..model.aliases import normalize_token
from ..model.columns import NAMES
from ..pipeline import evaluate_inputs, get_sidecar_path, load_inputs
from ..tables.headers import Layout, build_layout, find_export_preset
from ..tables.ledger import TableInput
from .policy_edits import apply_policy_edit, plan_policy_edit
from .policy_questions import HEADER_ERRORS, list_header_questions, list_word_questions
from .preview import compare_results, is_confirmed, render_preview
from .screens import finish_change, get_workspace, parse_json, render_screen
from .workspace import Change

_ANSWER_KEYS = {"columns", "words", "display"}

blueprint = Blueprint("teach", __name__)


def _get_result() -> AuditResult | None:
    """Return the current audit, or None if a source's headers are not recognised."""
    try:
        return get_workspace().get_listing().result
    except LedgerError as error:
        if error.code not in HEADER_ERRORS:
            raise
    return None


def _find_layout(source: TableInput) -> Layout | None:
    with suppress(LedgerError):
        return build_layout(source.table.headers, source.policy)
    return None


def _load_sources() -> tuple[list[TableInput], int]:
    """Return the sources that can have a policy file, and the index of the one that the form is for."""
    tables = load_inputs(get_workspace().get_options(with_receipts=False)).tables
    if not (sources := [source for source in tables if source.table.path and source.table.kind != "journal"]):
        raise LedgerError("teach_needs_file")
    default = next((index for index, source in enumerate(sources) if _find_layout(source) is None), 0)
    index = request.values.get("source", default, int)
    return sources, index if 0 <= index < len(sources) else abort(400)


def _get_policy_path(source: TableInput) -> Path:
    return get_sidecar_path(Path(source.table.path or "").absolute(), ".policy.toml")


@blueprint.get("/teach")
def show_questions(error: LedgerError | None = None) -> Response:
    translate, result, (sources, index) = get_workspace().translate, _get_result(), _load_sources()
    source, layout, word_questions = sources[index], _find_layout(sources[index]), []
    if result:
        is_same_file = np.array([other.table.path == source.table.path for other in result.ledger.sources])
        is_in_scope = np.repeat(is_same_file, np.diff(result.ledger.source_starts))
        word_questions = list(list_word_questions(result, is_in_scope, translate))
    known = {*(layout or map(NAMES.get, map(normalize_token, source.table.headers))), *source.policy.defaults}
    settings = [name for name in ("max_attempts", "base_wait_s") if name not in known]
    return render_screen(
        "teach",
        error,
        is_recognised=layout is not None,
        source_names=[" › ".join(filter(None, (Path(one.table.name).name, one.table.sheet))) for one in sources],
        source_index=index,
        policy_name=_get_policy_path(source).name,
        preset=None if layout else find_export_preset(source.table.headers),
        question_lists={"headers": list(list_header_questions(source, layout, translate)), "words": word_questions},
        settings=settings + ["timezone"] * (not source.is_zone_declared),
    )


def _parse_answers() -> list[dict[str, Any]]:
    """Return the policy keys that the form sets."""
    if preset := request.form.get("preset"):
        return [tomllib.loads((PRESETS.get(preset) or abort(400)).read_text(encoding="utf-8"))]
    answers = [parse_json(value, dict) for value in request.form.getlist("answer") if value]
    if any(answer.keys() - _ANSWER_KEYS for answer in answers):
        abort(400)
    for column, count in Counter(column for answer in answers for column in answer.get("columns", ())).items():
        if count > 1:
            raise LedgerError("column_assigned_twice", column=get_workspace().translate(f"app.column.{column}"))
    if (limit := request.form.get("max_attempts", type=int)) is not None:
        answers.append({"max_attempts": limit})
    if (base_s := request.form.get("base_wait_s", type=int)) is not None:
        answers.append({"backoff": {"base_s": base_s}})
    if zone := request.form.get("timezone", "").strip():
        answers.append({"timezone": zone})
    if not answers:
        raise LedgerError("nothing_answered")
    return answers


@blueprint.post("/teach")
def save_answers() -> Response:
    if "back" in request.form:
        return show_questions()
    workspace, (sources, index) = get_workspace(), _load_sources()
    translate, path = workspace.translate, _get_policy_path(sources[index])
    title = translate("app.teach.change_title", name=path.name)
    try:
        edit = plan_policy_edit(path, _parse_answers())
        inputs = load_inputs(workspace.get_options(), sidecar_texts={path: edit.new_text})
        # Other sources may still be unrecognised. They are taught one after the other.
        tables = [one for one in inputs.tables if one.table.path == sources[index].table.path or _find_layout(one)]
        preview = compare_results(_get_result(), evaluate_inputs(replace(inputs, tables=tables)))
        old_lines = (edit.old_text or "").splitlines()
        lines = [line for line in edit.new_text.splitlines() if line.strip() and line not in old_lines]
        if not is_confirmed(needs_acknowledgement=preview.sendable_count > 0):
            count = preview.sendable_count
            acknowledgement = translate("app.acknowledge.teach", count=count) if count else None
            return render_preview(title, preview, acknowledgement, policy_lines=lines)
        apply_policy_edit(edit)
    except LedgerError as error:
        return show_questions(error)
    return finish_change(Change(title, [translate("app.teach.saved")], policy_edit=edit, policy_lines=lines))
