"""`ledger-audit init`."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..config.options import CHOICES, AuditOptions
from ..errors import LedgerError, add_error_context
from ..i18n.translator import Translator
from ..model.shell import quote_command
from ..storage.urls import is_url, redact_location
from . import console
from .options import create_translator, define_command

if TYPE_CHECKING:
    from ..setup import Question, SetupPlan

_MAX_SUBJECT_WIDTH = 44
_UNSAVED_OPTIONS = ("sheet", "encoding", "date_order", "decimal")


@define_command("init")
@click.argument("ledger")
@click.option("--policy", multiple=True, metavar="FILE|NAME")
@click.option("--journal", metavar="FILE|URL")
@click.option("--separate", is_flag=True)
@click.option("--now", metavar="TIME")
@click.option("--timezone", metavar="ZONE")
@click.option("--sheet", metavar="NAME")
@click.option("--encoding", metavar="NAME")
@click.option("--date-order", type=click.Choice(CHOICES["date_order"]))
@click.option("--decimal", type=click.Choice(CHOICES["decimal"]))
def command(ledger: str, **settings: Any) -> int:
    from ..pipeline.sidecars import JOURNAL_SUFFIX

    if is_url(ledger) or ledger.lower().endswith(JOURNAL_SUFFIX):
        _create_journal(ledger, create_translator(settings["lang"]))
    else:
        _set_up_ledger(Path(ledger), AuditOptions([Path(ledger)], **settings))
    return 0


def _create_journal(location: str, translate: Translator) -> None:
    from ..storage.database import is_journal, open_database

    with add_error_context(translate.code):
        exists = is_journal(location) if is_url(location) else os.path.lexists(location)
        open_database(location, create=not exists, use_wal=True).close()
    console.print_text(translate("init.journal_exists" if exists else "init.created", name=redact_location(location)))


def _set_up_ledger(path: Path, options: AuditOptions) -> None:
    from ..pipeline.tracking import start_tracking
    from ..setup import plan_initial_setup, read_sheet
    from ..storage.policy_file import apply_policy_edit

    if path.is_dir() or str(path) == "-":
        raise LedgerError("setup_needs_file")
    sheet = read_sheet(path, options)
    translate = Translator(options.lang or sheet.lang)
    with add_error_context(translate.code, str(path)):
        plan = plan_initial_setup(sheet, options, translate)
        if plan.error:
            raise plan.error
        if plan.has_changes:
            apply_policy_edit(plan.edit)
        journal = start_tracking(replace(options, lang=translate.code))
    console.print_text("\n".join(_describe_plan(plan, journal, path, options, translate)))


def _describe_plan(
    plan: SetupPlan, journal: str, path: Path, options: AuditOptions, translate: Translator
) -> Iterator[str]:
    if plan.missing_headers:
        yield translate("setup.missing_headers", headers=", ".join(plan.missing_headers)) + "\n"
    for section, questions in groupby(plan.questions, lambda question: question.section):
        yield translate(f"setup.section.{section}")
        yield from _format_questions(list(questions), translate)
        yield ""
    if plan.has_changes or plan.edit.old_text is not None:
        yield translate("init.saved" if plan.has_changes else "init.unchanged", name=plan.edit.path.name)
    elif not plan.questions:
        yield translate("init.no_policy")
    yield translate("init.tracked", name=redact_location(journal) if is_url(journal) else Path(journal).name)
    if open_count := sum(question.is_open for question in plan.questions):
        yield translate("init.open", count=open_count)
    arguments = [
        argument
        for name in _UNSAVED_OPTIONS
        if (value := getattr(options, name))
        for argument in (f"--{name.replace('_', '-')}", value)
    ]
    if arguments:
        yield translate("init.not_saved", options=quote_command(arguments))
    for name in ("check", "serve")[: 1 + bool(plan.questions)]:
        yield translate(f"init.{name}", command=quote_command(["ledger-audit", name, str(path), *arguments]))


def _format_questions(questions: list[Question], translate: Translator) -> Iterator[str]:
    """Yield a line for each question with its answer and, where they fit, its examples. "?" marks an open one."""
    from rich.cells import cell_len, set_cell_size

    def pad_text(text: str, width: int) -> str:
        return set_cell_size(text, width) if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"

    subjects = [" ".join(question.subject.split()) for question in questions]
    is_sentence = questions[0].section in ("count", "journal")
    subject_width = min(max(map(cell_len, subjects)), _MAX_SUBJECT_WIDTH)
    label_width = max(cell_len(question.label) for question in questions)
    for question, subject in zip(questions, subjects, strict=True):
        marker = "? " if question.is_open else "  "
        line = f"{marker}{subject}\n    " if is_sentence else f"{marker}{pad_text(subject, subject_width)}  "
        line += pad_text(question.label, label_width)
        if (width := console.get_width() - cell_len(line.rpartition("\n")[2]) - 3) >= 8:
            line += "  " + pad_text(", ".join(question.examples), width)
        yield line.rstrip()
        if question.is_open and question.proposal:
            yield "    " + translate("setup.not_accepted", label=question.choices[question.proposal])
