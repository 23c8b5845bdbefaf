"""`ledger-audit check`."""

from collections.abc import Callable
from operator import methodcaller
from typing import TYPE_CHECKING, Any

import click

from ..config.options import AuditOptions
from ..errors import LedgerError
from ..model.aliases import build_vocabulary, normalize_token
from ..model.enums import Verdict, get_slug
from ..model.texts import join_truncated
from . import console
from .audits import run_audits, split_options
from .options import add_audit_options, define_command

if TYPE_CHECKING:
    from ..alerts.notifier import Notifier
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
@click.option("--notify", multiple=True, metavar="URL", envvar="LEDGER_AUDIT_NOTIFY")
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
    notify: list[str],
    **audit_options: Any,
) -> int:
    from ..pipeline.times import parse_duration

    if older_than is not None and not (fail_on or notify):
        raise LedgerError("option_needs", option="--older-than", needed="--fail-on")
    min_age_s = None if older_than is None else parse_duration("--older-than", older_than)
    verdicts = [_parse_verdict(word) for words in only for word in words.split(",")]
    options = AuditOptions(sources, **audit_options)
    notifiers = _create_notifiers(notify, options, fail_on, min_age_s)

    def send_error(failed_options: AuditOptions, error: LedgerError) -> None:
        _deliver_alerts(notifiers, lambda notifier: notifier.send_error(failed_options, error), error.lang)

    try:
        audits = split_options(options)
    except LedgerError as error:
        send_error(options, error)
        raise
    if len(audits) > 1 and output_format in ("csv", "prometheus"):
        raise LedgerError("one_output", option=f"--format {output_format}")
    exit_code = 0
    for audit in run_audits(audits, send_error):
        if audit is None:
            exit_code = 2
            continue
        if not _deliver_alerts(notifiers, methodcaller("send_alerts", audit.inputs, audit.result), audit.inputs.lang):
            exit_code = 2
        rows = audit.select_rows(verdicts, due) if verdicts or due else None
        console.print_audit(audit.summary, output_format, rows, show_all, audit.inputs.options is not audits[-1])
        matches = [_report_matches(audit, condition, min_age_s or 0) for condition in dict.fromkeys(fail_on)]
        if not audit.ok or any(matches) or (strict and len(audit.result.findings)):
            exit_code = max(exit_code, 1)
    return exit_code


def _create_notifiers(
    urls: list[str], options: AuditOptions, conditions: list[str], min_age_s: float | None
) -> list[Notifier]:
    if not urls:
        return []
    if options.read_only:
        raise LedgerError("notify_read_only")
    from ..alerts.notifier import Notifier

    return [Notifier(url, conditions, min_age_s) for url in urls]


def _deliver_alerts(notifiers: list[Notifier], send: Callable[[Notifier], None], lang: str | None) -> bool:
    """Call `send` with every notifier, print the errors, and return whether there was none."""
    is_delivered = True
    for notifier in notifiers:
        try:
            send(notifier)
        except LedgerError as error:
            console.print_error(error, lang)
            is_delivered = False
    return is_delivered


def _parse_verdict(word: str) -> Verdict:
    if (code := build_vocabulary("state", {}).get(normalize_token(word), -1)) not in Verdict:
        raise LedgerError("bad_choice", option="--only", value=word, choices=", ".join(map(get_slug, Verdict)))
    return Verdict(code)


def _report_matches(audit: Audit, condition: str, min_age_s: float) -> bool:
    """Print the keys that match `--fail-on condition` to standard error, and return whether there are any."""
    from ..reporters.escaping import escape_control_characters
    from ..triage.metrics import find_waiting_requests

    requests = find_waiting_requests(audit.result)[condition].select_older(min_age_s)
    if len(requests):
        keys = join_truncated(audit.result.get_keys(requests[: _MAX_LISTED_KEYS + 1]).to_pylist(), _MAX_LISTED_KEYS)
        message = audit.summary.translate("cli.fail_on", condition=condition, count=len(requests), keys=keys)
        click.echo(escape_control_characters(message), err=True)
    return len(requests) > 0
