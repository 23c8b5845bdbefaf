"""`ledger-audit report`."""

from typing import Any

import click

from ..config.options import AuditOptions
from ..errors import LedgerError
from ..reporters.formats import get_default_paths
from . import console
from .audits import run_audits, split_options
from .options import add_audit_options, define_command


@define_command("report")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option("-o", "--output", multiple=True, metavar="PATH")
@click.option("--force", is_flag=True)
@click.option("--all", "show_all", is_flag=True)
@add_audit_options
def command(sources: list[str], output: list[str], force: bool, show_all: bool, **audit_options: Any) -> int:
    from ..sources.reader import get_source_name

    audits = split_options(AuditOptions(sources, **audit_options))
    if len(audits) > 1 and output:
        raise LedgerError("one_output", option="--output")
    exit_code, written_paths = 0, set[str]()
    for audit in run_audits(audits):
        if audit is None:
            exit_code = 2
            continue
        paths = output or get_default_paths(get_source_name(audit.inputs.options.sources[0]))
        if not written_paths.isdisjoint(paths):
            raise LedgerError("same_report_name", name=paths[0])
        written_paths.update(paths)
        with console.show_progress(audit.inputs.lang, "writing", ", ".join(paths)):
            audit.write(*paths, force=force)
        console.print_audit(audit.summary, "text", None, show_all)
        console.print_text(audit.summary.translate("cli.wrote", files=", ".join(paths)))
    return exit_code
