"""Ask every question about one file, and evaluate the policy that the answers give."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..config.options import AuditOptions
from ..config.policy import load_policy, load_policy_text
from ..config.zones import find_zone
from ..engine.result import AuditResult
from ..errors import LedgerError, add_error_context
from ..i18n.translator import Translator
from ..model.enums import SENDS
from ..parsing.numbers import parse_numbers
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
from .sheet import Sheet
from .word_questions import apply_error_answers, ask_errors, ask_status_words

_DEFAULT_LIMIT, _DEFAULT_WAIT_S = 3, 60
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


def plan_setup(sheet: Sheet, options: AuditOptions, answers: Mapping[str, str], translate: Translator) -> SetupPlan:
    """Return the questions about `sheet`, resolved with `answers` by question ID, and the edit that saves them."""
    form, result, error = Questionnaire(sheet, answers, translate), None, None
    columns = ColumnQuestions(form)
    try:
        if not columns.ask_questions():
            raise LedgerError("setup_needs_key")
        sources = _map_tables(form, options)
        ask_status_words(form, sources, proposes_open=not columns.is_described)
        apply_error_answers(form)
        _ask_settings(form, sources, options)
        _apply_journal_answer(form)
        result = _evaluate_policy(form, options)
    except LedgerError as caught:
        error = caught
    ask_errors(form, result, _flag_own_rows(sheet, result) if result else False)
    _ask_journal(form, result)
    questions = sorted(form.questions, key=lambda question: SECTIONS.index(question.section))
    hints = [
        question.hint for question in questions if question.hint and (question.is_open or question.section == "errors")
    ]
    text = _build_policy_text(form)
    if hints and text.strip():
        newline = "\r\n" if "\r\n" in text else "\n"
        text = text.rstrip() + newline * 2 + "".join(_HINT_PREFIX + hint + newline for hint in hints)
    missing = [header for name in columns.missing for header in sheet.policy.columns[name].names]
    return SetupPlan(questions, PolicyEdit(sheet.policy_path, sheet.policy_text, text), result, error, missing)


def plan_initial_setup(sheet: Sheet, options: AuditOptions, translate: Translator) -> SetupPlan:
    """Return the plan that accepts every proposal, except one that would release a request."""
    answers = {"journal": "separate"} if options.separate else {}
    if options.journal and not is_url(options.journal):  # a URL may have a password
        answers["journal"] = _encode_journal(options.journal, sheet)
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
    return plan_setup(sheet, options, answers | cautious, translate) if cautious else plan


def _plan_journal_answer(form: Questionnaire, options: AuditOptions) -> SetupPlan:
    """Return the plan for a ledger that needs no set-up. It is audited only if its directory has a journal."""
    sheet = form.sheet
    _apply_journal_answer(form)
    has_journal = any(sheet.policy_path.parent.glob("*.journal*.db"))
    _ask_journal(form, result := _evaluate_policy(form, options) if has_journal else None)
    text = _build_policy_text(form) if form.values else sheet.policy_text or ""
    return SetupPlan(form.questions, PolicyEdit(sheet.policy_path, sheet.policy_text, text), result, None, [])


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


def _ask_settings(form: Questionnaire, sources: list[SourceTable], options: AuditOptions) -> None:
    """Ask for the limit and the first wait unless each row has its own, and for the time zone."""
    policy = form.sheet.policy

    def ask_number(column: str, proposal: float, minimum: int) -> float | None:
        """Return the answer if it differs from the saved one."""
        saved = policy.defaults.get(column)
        if saved is None and all(_is_always_filled(source, column) for source in sources):
            return None
        question = Question(column, "settings", form.translate(f"setup.{column}"), {})
        question.saved, question.proposal = None if saved is None else f"{saved:.15g}", f"{proposal:.15g}"
        if (answer := form.ask(question).strip()) in ("", question.saved):
            return None
        if not re.fullmatch(r"[0-9]{1,9}", answer) or int(answer) < minimum:
            raise LedgerError("setup_bad_number", name=question.subject, value=answer, minimum=minimum)
        return int(answer)

    if (limit := ask_number("max_attempts", max([_DEFAULT_LIMIT, *map(_find_highest_count, sources)]), 1)) is not None:
        form.values["max_attempts"] = limit
    if (wait_s := ask_number("base_wait_s", _DEFAULT_WAIT_S, 0)) is not None:
        # The team never chose the proposed wait, so its past retries are not checked against it.
        form.values["backoff"] = {"base_s": wait_s, "assumed": wait_s == _DEFAULT_WAIT_S or None}
    question = Question("timezone", "settings", form.translate("setup.timezone"), {}, saved=policy.timezone)
    question.proposal = options.timezone or _find_system_zone_name()
    if (zone := form.ask(question).strip()) and zone != question.saved:
        find_zone(zone)
        form.values["timezone"] = zone


def _find_system_zone_name() -> str | None:
    try:
        return str(find_zone(str(find_zone(None))))
    except LedgerError:
        return None


def _is_always_filled(source: SourceTable, column: str) -> bool:
    index = source.get_column_index(column)
    is_own_column = index is not None and not source.policy.columns
    return is_own_column or (
        index is not None and bool(source.table.columns[index].is_filled()[source.row_indices].all())
    )


def _find_highest_count(source: SourceTable) -> float:
    if (index := source.get_column_index("attempts")) is None:
        keys = source.table.columns[source.layout[source.key_column][-1][0]].take_rows(source.row_indices)
        return float(np.max(keys.filter(~match_nulls(keys)).value_counts().field("counts").to_numpy(), initial=0))
    mapping, texts = source.policy.columns.get("attempts"), source.table.columns[index].take_rows(source.row_indices)
    counts = parse_numbers(texts.unique(), "count", "point")
    return float(np.floor(counts[counts < 1e6]).max(initial=0)) + (mapping.add if mapping else 0)


def _encode_journal(location: str, sheet: Sheet) -> str:
    try:
        return f"journal:{Path(os.path.relpath(location, sheet.policy_path.parent)).as_posix()}"
    except ValueError:  # on another Windows drive
        return f"journal:{Path(location).absolute()}"


def _apply_journal_answer(form: Questionnaire) -> None:
    if (answer := form.answers.get("journal")) is not None:
        name = answer.removeprefix("journal:") if answer.startswith("journal:") else None
        form.values |= {"journal": name, "separate": answer == "separate" or None}


def _ask_journal(form: Questionnaire, result: AuditResult | None) -> None:
    sheet, defects = form.sheet, result.ledger.defects if result else []
    saved = "separate" if sheet.policy.separate else sheet.policy.journal and f"journal:{sheet.policy.journal}"
    answers = [_encode_journal(defect.header, sheet) for defect in defects if defect.reason == "other_journal"]
    if not (answers := list(filter(None, (*answers, saved, form.answers.get("journal"))))):
        return
    names = {answer: answer.removeprefix("journal:") for answer in answers if answer.startswith("journal:")}
    choices = form.label_choices("journal", "", "separate")
    choices |= {answer: form.translate("setup.journal.same", name=name) for answer, name in names.items()}
    question = Question(
        "journal", "journal", form.translate("setup.journal.question"), choices, [*names.values()], saved
    )
    question.hint = form.translate(
        "setup.hint.journal", name=json.dumps(next(iter(names.values()), ""), ensure_ascii=False)
    )
    form.ask(question)
