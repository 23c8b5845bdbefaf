"""The `record` command that carries out each action, quoted so that it can be pasted into a shell."""

import os
import re
from collections.abc import Sequence

import numpy as np

from ..config.options import AuditOptions
from ..engine.result import AuditResult
from ..model.actions import Action, ActionKind
from ..model.enums import Applied, Reason
from ..model.recordings import PLACEHOLDER
from ..model.shell import quote_command
from ..storage.urls import redact_location
from ..tables.arrays import Ints, Mask, is_filled
from ..tables.exports import is_export
from ..tables.ledger import Ledger

_REPEATED_OPTIONS = ("policy", "sheet", "encoding", "date_order", "decimal", "query", "timezone", "since", "journal")
_RESUME = ["--resume", "--approval", PLACEHOLDER]
_OPTIONS_BY_CODE = {
    "read_note": ["--note-read"],
    "add_again": ["--add"],
    "record_crash": ["--error", "crash"],
    "fix_first": ["--fix-schedule"],
    "cancel": ["--fix-schedule"],
    **dict.fromkeys(("resume", "resume_without_run_id", "approve", "held", "taken_over"), _RESUME),
    "no_time_left": [*_RESUME, "--deadline", PLACEHOLDER],
}


def get_ledger_arguments(options: AuditOptions) -> list[str]:
    """Return the arguments with which `record` reads the inputs of `options`; none if a command cannot name them."""
    inputs = [*options.sources, *options.policy, *options.receipts]
    if not options.sources or not all(isinstance(value, str | os.PathLike) and value != "-" for value in inputs):
        return []
    first, *others = map(redact_location, options.sources)
    arguments = [f"./{first}" if first.startswith("-") else first, *["--separate"] * options.separate]
    names = [*_REPEATED_OPTIONS, *(name for name in vars(options) if name.startswith("receipts"))]
    for name, values in [("source", others), *((name, getattr(options, name)) for name in names)]:
        for value in values if isinstance(values, list | tuple) else [values]:
            if isinstance(value, str | float | int | os.PathLike):
                arguments += [f"--{name.replace('_', '-')}", redact_location(str(value))]
    return arguments


def flag_export_sources(ledger: Ledger) -> Mask:
    """Return per source whether it is a database or a scheduler's export, whose cells only that system can change."""
    return np.array([is_export(source) for source in ledger.sources])


def _list_option_sets(action: Action) -> list[list[str]]:
    if action.kind == ActionKind.VERIFY:
        return [["--applied", "yes"], ["--applied", "no"]]
    if action.kind == ActionKind.SEND:
        return [["--started"]]
    if action.code == "retract":
        return [["--retract", str(action.column), "--note", PLACEHOLDER]]
    if action.code == "resolve_duplicate":
        return [["--duplicate", "reversed"], ["--duplicate", "intended"]]
    if (action.column, action.value) == ("state", "closed"):
        return [["--close"]]
    if action.code in _OPTIONS_BY_CODE:
        return [_OPTIONS_BY_CODE[action.code]]
    value = PLACEHOLDER if action.value is None else action.value
    return [["--set", f"{action.column}={value}"]] if action.kind == ActionKind.SET_CELL else []


def format_record_commands(result: AuditResult, requests: Ints, ledger_arguments: Sequence[str]) -> list[list[str]]:
    """Return the commands for the actions of each of `requests`. `ledger_arguments` is from `get_ledger_arguments`."""
    commands: list[list[str]] = [[] for _ in requests]
    sources = result.ledger.sources
    url = next((s.table.name for s in sources if s.table.kind == "database" and s.table.path is None), None)
    if url and ledger_arguments and "--journal" not in ledger_arguments:  # a server has no directory for a journal
        name = re.sub(r"\W+", "-", url.rpartition("/")[2])
        journal_arguments = ["--journal", f"{name}.journal.db", "--create-journal"]
        ledger_arguments = [ledger_arguments[0], *journal_arguments, *ledger_arguments[1:]]
    if not ledger_arguments:
        return commands
    split = ledger_arguments.index("--receipts") if "--receipts" in ledger_arguments else len(ledger_arguments)
    ledger_name, *ledger_options = ledger_arguments[:split]
    receipt_options = list(ledger_arguments[split:])
    keys, decisions, last = result.get_keys(requests).to_pylist(), result.decisions, result.history.last
    has_key = is_filled(last.request_key[requests])

    def add_commands(indices: Ints, options: list[str]) -> None:
        for index in indices[has_key[indices]].tolist():
            key, words = keys[index], [*options, *ledger_options]
            words = [*words, "--", key] if key.startswith("-") else [key, *words]
            commands[index].append(quote_command(["ledger-audit", "record", ledger_name, *words]))

    # What the receipts prove is recorded first. That corrects the schedule, and later commands need no receipts.
    outcome, recorded = decisions.outcome[requests], result.history.outcome[requests]
    is_proven = (outcome != recorded) & np.isin(outcome, (Applied.YES, Applied.NO)) & bool(receipt_options)
    is_proven &= ~np.isin(decisions.reason[requests], (Reason.CLOSED, Reason.DONE_EARLIER, Reason.MISSING_RECEIPT))
    add_commands(np.flatnonzero(is_proven), receipt_options)
    is_expired = last.deadline[requests] < result.now
    is_export_source = flag_export_sources(result.ledger)
    is_contradicted = np.isin(decisions.reason[requests], (Reason.SUCCESS_NOT_SEEN, Reason.DONE_EARLIER))
    for action, indices, rows in result.get_actions(requests):
        for options in _list_option_sets(action):
            if options is _RESUME:
                add_commands(indices[~is_expired[indices]], options)
                add_commands(indices[is_expired[indices]], _OPTIONS_BY_CODE["no_time_left"])
            elif action.kind == ActionKind.SEND:
                add_commands(indices[decisions.is_sendable[requests[indices]]], options)
            elif options == ["--applied", "no"]:  # it cannot settle a request that returned success
                add_commands(indices[~is_contradicted[indices]], options)
            elif options == ["--fix-schedule"]:
                is_external = is_export_source[result.ledger.get_source_indices(rows)] & (action.code == "cancel")
                add_commands(indices[(outcome[indices] == recorded[indices]) & ~is_external], options)
            else:
                add_commands(indices, options)
    return [list(dict.fromkeys(lines)) for lines in commands]
