"""`ledger-audit check`."""

from typing import TYPE_CHECKING, Any

import click

from ..config.options import AuditOptions
from ..errors import LedgerError
from ..model.aliases import build_vocabulary, normalize_token
from ..model.enums import Verdict, get_slug
from . import console
from .audits import run_audits, split_options
from .options import add_audit_options, define_command

if TYPE_CHECKING:
    from ..api import Audit

_MAX_LISTED_KEYS = 10


@define_command("check")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option(
    "--format", "output_format", type=click.Choice(["text", "json", "csv", "markdown", "prometheus"]), default="text"
)
@click.option("--only", multiple=True, metavar="VERDICT")
@click.option("--due", is_flag=True)
@click.option("--all", "show_all", is_flag=True)
@click.option("--strict", is_flag=True)
@click.option("--fail-on", multiple=True, type=click.Choice(["reconcile", "stopped", "overdue"]))
@click.option("--older-than", metavar="DURATION")
@add_audit_options
def command(
    sources: list[str],
    output_format: str,
    only: list[str],
    due: bool,
    show_all: bool,
    strict: bool,
    fail_on: list[str],
    older_than: str | None,
    **audit_options: Any,
) -> int:
    from ..pipeline.times import parse_duration

    if older_than is not None and not fail_on:
        raise LedgerError("option_needs", option="--older-than", needed="--fail-on")
    min_age_s = 0 if older_than is None else parse_duration("--older-than", older_than)
    verdicts = [_parse_verdict(word) for words in only for word in words.split(",")]
    audits = split_options(AuditOptions(sources, **audit_options))
    if len(audits) > 1 and output_format in ("csv", "prometheus"):
        raise LedgerError("one_output", option=f"--format {output_format}")
    exit_code = 0
    for audit in run_audits(audits):
        if audit is None:
            exit_code = 2
            continue
        rows = audit.select_rows(verdicts, due) if verdicts or due else None
        console.print_audit(audit.summary, output_format, rows, show_all, audit.inputs.options is not audits[-1])
        matches = [_report_matches(audit, condition, min_age_s) for condition in dict.fromkeys(fail_on)]
        if not audit.ok or any(matches) or (strict and len(audit.result.findings)):
            exit_code = max(exit_code, 1)
    return exit_code


def _parse_verdict(word: str) -> Verdict:
    if (code := build_vocabulary("state", {}).get(normalize_token(word), -1)) not in Verdict:
        raise LedgerError("bad_choice", option="--only", value=word, choices=", ".join(map(get_slug, Verdict)))
    return Verdict(code)


def _report_matches(audit: Audit, condition: str, min_age_s: float) -> bool:
    """Print the keys that match `--fail-on condition` to standard error, and return whether there are any."""
    from ..reporters.escaping import escape_control_characters
    from ..triage.metrics import find_waiting_requests

    requests, ages = find_waiting_requests(audit.result)[condition]
    requests = requests[~(ages < min_age_s)]  # a request of unknown age may be old
    if len(requests):
        keys = audit.result.get_keys(requests[:_MAX_LISTED_KEYS]).to_pylist() + ["…"] * (
            len(requests) > _MAX_LISTED_KEYS
        )
        message = audit.summary.translate("cli.fail_on", condition=condition, count=len(requests), keys=", ".join(keys))
        click.echo(escape_control_characters(message), err=True)
    return len(requests) > 0
