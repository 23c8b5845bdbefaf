"""The questions about the limit, the wait, the time zone and another journal."""

import json
import os
import re
from pathlib import Path

import numpy as np

from ..config.options import AuditOptions
from ..config.zones import find_zone
from ..engine.result import AuditResult
from ..errors import LedgerError
from ..parsing.numbers import parse_numbers
from ..parsing.words import match_nulls
from ..tables.ledger import SourceTable
from .questions import Question, Questionnaire
from .sheet import Sheet

_DEFAULT_LIMIT, _DEFAULT_WAIT_S = 3, 60


def ask_settings(form: Questionnaire, sources: list[SourceTable], options: AuditOptions) -> None:
    """Ask for the limit and the first wait unless each row has its own, and for the time zone."""
    policy, questions = form.sheet.policy, dict[str, tuple[str | None, str | None]]()  # saved answers and proposals
    limit = max([_DEFAULT_LIMIT, *map(_find_highest_count, sources)])
    for column, proposal in (("max_attempts", limit), ("base_wait_s", _DEFAULT_WAIT_S)):
        if column in policy.defaults or not all(_is_always_filled(source, column) for source in sources):
            saved = f"{policy.defaults[column]:.15g}" if column in policy.defaults else None
            questions[column] = saved, f"{proposal:.15g}"
    changed = {}
    questions["timezone"] = policy.timezone, options.timezone or _find_system_zone_name()
    for name, (saved, default) in questions.items():
        question = Question(name, "settings", form.translate(f"setup.{name}"), {}, saved=saved, proposal=default)
        if (answer := form.ask(question).strip()) not in ("", saved):
            changed[name] = answer

    def parse_number(name: str, minimum: int) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", changed[name]) or int(changed[name]) < minimum:
            label = form.translate(f"setup.{name}")
            raise LedgerError("setup_bad_number", name=label, value=changed[name], minimum=minimum)
        return int(changed[name])

    if "max_attempts" in changed:
        form.values["max_attempts"] = parse_number("max_attempts", 1)
    if "base_wait_s" in changed:
        wait_s = parse_number("base_wait_s", 0)
        # The team never chose the proposed wait, so its past retries are not checked against it.
        form.values["backoff"] = {"base_s": wait_s, "assumed": wait_s == _DEFAULT_WAIT_S or None}
    if "timezone" in changed:
        find_zone(changed["timezone"])
        form.values["timezone"] = changed["timezone"]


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


def encode_journal(location: str, sheet: Sheet) -> str:
    try:
        return f"journal:{Path(os.path.relpath(location, sheet.policy_path.parent)).as_posix()}"
    except ValueError:  # on another Windows drive
        return f"journal:{Path(location).absolute()}"


def apply_journal_answer(form: Questionnaire) -> None:
    if (answer := form.answers.get("journal")) is not None:
        name = answer.removeprefix("journal:") if answer.startswith("journal:") else None
        form.values |= {"journal": name, "separate": answer == "separate" or None}


def ask_journal(form: Questionnaire, result: AuditResult | None) -> None:
    sheet, defects = form.sheet, result.ledger.defects if result else []
    saved = "separate" if sheet.policy.separate else sheet.policy.journal and f"journal:{sheet.policy.journal}"
    answers = [encode_journal(defect.header, sheet) for defect in defects if defect.reason == "other_journal"]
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
