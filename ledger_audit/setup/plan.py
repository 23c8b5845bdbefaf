"""Ask every question about one file, and evaluate the policy that the answers give."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..config.options import AuditOptions
from ..config.policy import load_policy, load_policy_text
from ..config.zones import find_zone
from ..engine.result import AuditResult
from ..errors import LedgerError, add_error_context
from ..i18n.translator import Translator
from ..model.enums import SENDS
from ..parsing.rows import find_ledger_rows
from ..parsing.words import match_nulls
from ..pipeline import evaluate_inputs, load_inputs
from ..storage.policy_file import PolicyEdit, update_policy_text
from ..storage.urls import is_url
from ..tables.arrays import Mask
from ..tables.headers import build_layout
from ..tables.ledger import SourceTable
from ..tables.strings import StringColumn, concatenate_columns, create_null_column
from .column_questions import BLANK_QUESTION, KEY_QUESTION, ColumnQuestions, flag_shared_references, is_described
from .questions import SECTIONS, Question, Questionnaire
from .setting_questions import apply_journal_answer, ask_journal, ask_settings, encode_journal
from .sheet import Sheet
from .word_questions import apply_error_answers, ask_errors, ask_status_words

_HINT_PREFIX = "#? "


@dataclass
class SetupPlan:
    questions: list[Question]
    edit: PolicyEdit
    result: AuditResult | None  # the audit under the edited policy
    error: LedgerError | None  # why there is no `result`
    missing_headers: list[str]  # that the saved policy names, and the file no longer has

    @property
    def has_changes(self) -> bool:
        return self.edit.new_text != (self.edit.old_text or "")


def plan_setup(
    sheet: Sheet,
    options: AuditOptions,
    answers: Mapping[str, str],
    translate: Translator,
    result: AuditResult | None = None,
) -> SetupPlan:
    """Return the questions about `sheet`, resolved with `answers` by question ID, and the edit that saves them.

    `result` replaces the audit under the edited policy, from which the questions about errors and journals come.
    """
    form, error = Questionnaire(sheet, answers, translate), None
    columns = ColumnQuestions(form)
    try:
        if not columns.ask_questions():
            raise LedgerError("setup_needs_key")
        sources = _map_tables(form, options)
        ask_status_words(form, sources, proposes_open=not columns.is_described)
        apply_error_answers(form)
        ask_settings(form, sources, options)
        apply_journal_answer(form)
        result = result or _evaluate_policy(form, options)
    except LedgerError as caught:
        error = caught
    ask_errors(form, result, _flag_own_rows(sheet, result) if result else False)
    ask_journal(form, result)
    questions = sorted(form.questions, key=lambda question: SECTIONS.index(question.section))
    missing = [header for name in columns.missing for header in sheet.policy.columns[name].names]
    return SetupPlan(questions, _create_edit(form), result, error, missing)


def plan_initial_setup(sheet: Sheet, options: AuditOptions, translate: Translator) -> SetupPlan:
    """Return the plan that accepts every proposal, except one that would release a request."""
    answers = {"journal": "separate"} if options.separate else {}
    if options.journal and not is_url(options.journal):  # a URL may have a password
        answers["journal"] = encode_journal(options.journal, sheet)
    if sheet.preset and not is_described(sheet):
        raise LedgerError("looks_like_export", name=sheet.preset)
    if is_described(sheet):
        return _plan_journal_answer(Questionnaire(sheet, answers, translate), options)
    plan = plan_setup(sheet, options, answers, translate)
    proposed = {question.id: question for question in plan.questions if question.may_release and not question.saved}
    if not (plan.result and proposed):
        return plan
    is_send = np.isin(plan.result.decisions.verdict, SENDS)[plan.result.history.request_index]
    cautious = {}
    if KEY_QUESTION in proposed:
        workflows, references = (_read_source_column(plan.result, "request_key", index) for index in (0, -1))
        if (is_send & flag_shared_references(references, workflows)).any():
            cautious[KEY_QUESTION] = json.dumps(json.loads(proposed[KEY_QUESTION].answer)[-1:], ensure_ascii=False)
    if BLANK_QUESTION in proposed:
        counts = _read_source_column(plan.result, "attempts", 0)
        if (is_send & counts.expand_values(match_nulls(counts.values))).any():
            cautious[BLANK_QUESTION] = "unknown"
    return plan_setup(sheet, options, answers | cautious, translate, plan.result) if cautious else plan


def _plan_journal_answer(form: Questionnaire, options: AuditOptions) -> SetupPlan:
    """Return the plan for a ledger that needs no set-up. It is audited only if its directory has a journal."""
    sheet = form.sheet
    apply_journal_answer(form)
    has_journal = any(sheet.policy_path.parent.glob("*.journal*.db"))
    ask_journal(form, result := _evaluate_policy(form, options) if has_journal else None)
    return SetupPlan(form.questions, _create_edit(form), result, None, [])


def plan_preset(sheet: Sheet, options: AuditOptions, preset: dict[str, Any], translate: Translator) -> SetupPlan:
    """Return the plan that copies the keys of `preset` into the policy."""
    form = Questionnaire(sheet, {}, translate)
    form.values = preset
    return SetupPlan([], _create_edit(form), _evaluate_policy(form, options), None, [])


def _create_edit(form: Questionnaire) -> PolicyEdit:
    """Return the edit that saves the answers, and a comment for each open question."""
    text = _build_policy_text(form)
    if hints := [question.hint for question in form.questions if question.hint and question.is_open]:
        newline = "\r\n" if "\r\n" in text else "\n"
        text = (text.rstrip() + newline * 2).lstrip() + "".join(_HINT_PREFIX + hint + newline for hint in hints)
    return PolicyEdit(form.sheet.policy_path, form.sheet.policy_text, text)


def _read_source_column(result: AuditResult, name: str, part_index: int) -> StringColumn:
    """Return one part of the ledger column `name` for each row, as its source has it."""
    return concatenate_columns(
        [
            source.table.columns[source.layout[name][part_index][0]].select_rows(source.row_indices).trim_values()
            if name in source.layout
            else create_null_column(len(source.row_indices))
            for source in result.ledger.sources
        ]
    )


def _flag_own_rows(sheet: Sheet, result: AuditResult) -> Mask:
    is_own = [source.table.path == sheet.tables[0].path for source in result.ledger.sources]
    return np.repeat(is_own, np.diff(result.ledger.source_starts))


def _build_policy_text(form: Questionnaire) -> str:
    """Return the policy with the answers so far, and without the hints of an earlier set-up."""
    text = re.sub(rf"(?m)(^\r?\n)?^{re.escape(_HINT_PREFIX)}.*\n?", "", form.sheet.policy_text or "")
    return update_policy_text(text, form.values)


def _map_tables(form: Questionnaire, options: AuditOptions) -> list[SourceTable]:
    """Return the tables of the file with the layout that the answers so far give."""
    own_policy = load_policy_text(_build_policy_text(form), str(form.sheet.policy_path))
    policy, sources = load_policy([own_policy, *options.policy]), []
    for table in form.sheet.tables:
        with add_error_context(file=table.name):
            layout = build_layout(table.headers, policy)
            rows = find_ledger_rows(table, layout, policy) if table.columns else None
        if rows is not None:
            sources.append(SourceTable(table, layout, rows, policy, find_zone("UTC"), False))
    return sources


def _evaluate_policy(form: Questionnaire, options: AuditOptions) -> AuditResult:
    """Audit all sources, or only this file while another one cannot be read."""
    texts, options = {form.sheet.policy_path: _build_policy_text(form)}, replace(options, read_only=True)
    try:
        return evaluate_inputs(load_inputs(options, sidecar_texts=texts))
    except LedgerError as error:
        if not error.file or error.file.startswith(form.sheet.tables[0].name) or options.sources == [form.sheet.path]:
            raise
    return evaluate_inputs(load_inputs(replace(options, sources=[form.sheet.path]), sidecar_texts=texts))
