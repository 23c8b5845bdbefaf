"""The `serve` command, and the entry point that starts it without a console."""

import math
import signal
import sys
import webbrowser
from contextlib import suppress
from typing import Any

import click

from ..config.options import AuditOptions
from ..errors import LedgerError
from . import console
from .options import add_audit_options, create_translator, define_command

# Without a console there is no Ctrl+C, so a forgotten app exits by itself. An open browser tab counts as activity.
GUI_IDLE_TIMEOUT_S = 12 * 3600


@define_command("serve")
@click.argument("ledgers", nargs=-1, metavar="[LEDGER]...")
@click.option("--port", type=click.IntRange(0, 65_535), default=0, metavar="PORT")
@click.option("--no-browser", is_flag=True)
@click.option("--in-place", is_flag=True)
@click.option("--create-journal", "may_create_journal", is_flag=True)
@add_audit_options
def command(ledgers: tuple[str, ...], port: int, no_browser: bool, in_place: bool, **audit_options: Any) -> int:
    from ..server.application import start_app

    if "-" in ledgers:
        raise LedgerError("serve_stdin")
    with suppress(KeyboardInterrupt), start_app(AuditOptions(ledgers, **audit_options), port, in_place) as app:
        _interrupt_on_termination()
        click.echo(app.url)
        console.print_text(create_translator(audit_options["lang"])("app.running"))
        if not no_browser:
            webbrowser.open(app.url)
        app.wait_until_quit(math.inf)
    return 0


def _interrupt_on_termination() -> None:
    """Handle a termination signal as Ctrl+C, which finishes the current request and removes the uploads."""
    for number in (member for member in signal.Signals if member.name in ("SIGTERM", "SIGHUP", "SIGBREAK")):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)


def run_gui() -> None:
    """Serve the ledgers in `sys.argv`, writing nothing to the standard streams, which Windows does not provide."""
    from ..server.application import start_app

    with suppress(KeyboardInterrupt), start_app(AuditOptions(sys.argv[1:])) as app:
        _interrupt_on_termination()
        webbrowser.open(app.url)
        app.wait_until_quit(GUI_IDLE_TIMEOUT_S)
