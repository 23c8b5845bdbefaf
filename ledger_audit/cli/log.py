"""`ledger-audit log`."""

from typing import Any

import click

from ..config.options import AuditOptions
from ..errors import LedgerError, add_error_context
from ..i18n.translator import Translator
from . import console
from .options import add_read_options, define_command


@define_command("log")
@click.argument("ledger")
@click.argument("keys", nargs=-1, metavar="[KEY]...")
@click.option("--format", "output_format", type=click.Choice(["text", "csv", "json"]), default="text")
@add_read_options
def command(ledger: str, keys: list[str], output_format: str, **audit_options: Any) -> int:
    from ..pipeline import load_inputs
    from ..pipeline.log import build_log
    from ..pipeline.observing import observe_inputs
    from ..reporters.log import render_log

    inputs = load_inputs(AuditOptions([ledger], **audit_options))
    with add_error_context(inputs.lang):
        if not inputs.journals.locations:
            raise LedgerError("log_untracked", name=ledger)
        observe_inputs(inputs)
        log, translate = build_log(inputs, keys or None, inputs.period, True), Translator(inputs.lang)
    if output_format != "text":
        console.print_chunks(render_log(log, output_format, translate, inputs.zone))
    elif not len(log):
        console.print_text(translate("log.empty"))
    else:
        for chunk in render_log(log, output_format, translate, inputs.zone):
            console.print_text(chunk.decode().removesuffix("\n"), is_escaped=True)
    return 0
