"""`ledger-audit record`."""

import sys
from collections.abc import Iterator
from dataclasses import fields, replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..config.options import AuditOptions
from ..errors import LedgerError, add_error_context
from ..files import read_bytes, to_utf8
from ..i18n.translator import Translator
from ..model.aliases import UNCLEAR_NO, build_vocabulary, normalize_token
from ..model.enums import Applied, Reason, Verdict, get_slug
from ..reporters.escaping import escape_control_characters
from . import console
from .options import add_audit_options, define_command

if TYPE_CHECKING:
    from ..recording import CellChange, Plan


@define_command("record")
@click.argument("ledger")
@click.argument("keys", nargs=-1, metavar="[KEY]...")
@click.option("--applied", metavar="yes|no|partial|unknown")
@click.option("--result-id", metavar="ID")
@click.option("--checked-at", metavar="TIME")
@click.option("--started", is_flag=True)
@click.option("--error", metavar="TEXT")
@click.option("--resume", is_flag=True)
@click.option("--approval", metavar="TEXT")
@click.option("--deadline", metavar="TIME")
@click.option("--close", is_flag=True)
@click.option("--owner", metavar="NAME")
@click.option("--fix-schedule", is_flag=True)
@click.option("--skip-line", type=int, metavar="N")
@click.option("--set", "assignments", multiple=True, metavar="COLUMN=VALUE")
@click.option("--add", is_flag=True)
@click.option("--retract", metavar="COLUMN")
@click.option("--note-read", is_flag=True)
@click.option("--duplicate", type=click.Choice(["reversed", "intended"]))
@click.option("--undo", is_flag=True)
@click.option("--note", metavar="TEXT")
@click.option("--keys-from", metavar="FILE")
@click.option("--in-place", is_flag=True)
@click.option("--create-journal", "may_create_journal", is_flag=True)
@click.option("--dry-run", is_flag=True)
@click.option("--source", "other_sources", multiple=True, metavar="SOURCE")
@add_audit_options
def command(
    ledger: str, other_sources: list[str], assignments: list[str], keys_from: str | None, dry_run: bool, **values: Any
) -> int:
    from ..recording import Instruction, record_instruction

    if malformed := [text for text in assignments if "=" not in text]:
        raise LedgerError("record_bad_assignment", value=malformed[0])
    values["cells"] = dict(text.split("=", 1) for text in assignments)
    instruction = Instruction(**{f.name: values.pop(f.name) for f in fields(Instruction) if f.name in values})
    options = AuditOptions([ledger, *other_sources], **values)
    keys = [*instruction.keys, *(_read_keys(keys_from) if keys_from is not None else ())]
    if keys_from is not None and not keys:  # with --receipts, no keys would mean every key
        raise LedgerError("record_no_keys")
    has_no_form = not instruction.list_forms() and instruction.owner is None
    instruction = replace(
        instruction,
        keys=keys,
        applied=instruction.applied and _normalize_answer(instruction.applied),
        from_receipts=bool(options.receipts) and has_no_form,
    )
    with console.show_progress(options.lang, "auditing", ledger if "://" not in ledger else ""):
        plan = record_instruction(options, instruction, dry_run=dry_run)
    translate = Translator(plan.inputs.lang)
    sections = [_describe_requests(plan, translate), plan.describe_outcome(translate)]
    if instruction.from_receipts:
        sections.insert(1, _describe_receipts(plan, translate))
    blocks = ("\n".join(map(escape_control_characters, lines)) for lines in sections)
    console.print_text("\n\n".join(filter(None, blocks)))
    return 0


def _read_keys(source: str) -> list[str]:
    with add_error_context(file=source):
        data = sys.stdin.buffer.read() if source == "-" else read_bytes(Path(source))
        return [line.strip() for line in to_utf8(data)[0].decode().splitlines() if line.strip()]


def _normalize_answer(word: str) -> str:
    """Accept the ledger's own words, such as 반영, except those that may also mean "not checked"."""
    code = build_vocabulary("applied", {}).get(normalize_token(word), -1)
    return word if code < 0 or word.lower() in UNCLEAR_NO.lower().split() else get_slug(Applied(code))


def _describe_requests(plan: Plan, translate: Translator) -> Iterator[str]:
    from ..recording.spelling import format_clock_time

    cells_by_key = {key: list(cells) for key, cells in groupby(plan.cells, lambda cell: cell.key)}
    before, after = plan.before.decisions, plan.after.decisions
    requests = zip(
        plan.keys, plan.before.find_requests(plan.keys), plan.after.find_requests(plan.keys_after), strict=True
    )
    for key, old, new in requests:
        verdicts = dict.fromkeys(Verdict(each.verdict[i]) for each, i in ((before, old), (after, new)) if i >= 0)
        if new < 0:
            detail = translate("record.no_rows")
        elif after.is_due[new]:
            detail = translate("record.due")
        elif after.is_sendable[new] and after.next_run_at[new] > plan.after.now:
            detail = translate("record.due_at", time=format_clock_time(after.next_run_at[new], plan.after.zone))
        else:
            is_open = after.verdict[new] < Verdict.DONE
            detail = translate(f"reason.{get_slug(Reason(after.reason[new]))}") if is_open else ""
        transition = " → ".join(translate(f"verdict.{get_slug(verdict)}") for verdict in verdicts)
        yield f"{key}  {transition}" + f"  ({detail.rstrip('.')})" * bool(detail)
        yield from _describe_cells(cells_by_key.get(key, []), translate, len(plan.inputs.tables) > 1)


def _describe_cells(cells: list[CellChange], translate: Translator, names_source: bool) -> Iterator[str]:
    from rich.cells import cell_len

    width, null = max((cell_len(cell.header) for cell in cells), default=0), translate("record.null")
    for (location, is_new), row_cells in groupby(cells, lambda cell: (cell.location, cell.is_new_row)):
        key = "record." + "new_" * is_new + ("row" if location else "journal_row")
        source = " ".join(filter(None, location[:2])) + " " if location and names_source else ""
        yield f"  {source}{translate(key, row=location.row if location else None)}"
        for cell in row_cells:
            change = cell.new if is_new else f"{cell.old or null} → {cell.new or null}"
            yield f"    {cell.header}{' ' * (width - cell_len(cell.header))}  {change}"


def _describe_receipts(plan: Plan, translate: Translator) -> list[str]:
    from ..reporters.receipts import ReceiptReport

    report = ReceiptReport(plan.receipts_result or plan.after, translate)
    duplicates = [f"  {duplicate.key}  {duplicate.entries}" for duplicate in report.list_duplicates()]
    lines = [f"  {label}: {text}" for label, text in report.lines]
    missing_options = report.next_step if len(report.next_step) > 1 else []  # one line only suggests this command
    return [*filter(None, [report.duplicates_title]), *duplicates, report.title, *lines, *missing_options]
