"""`ledger-audit template`."""

from pathlib import Path

import click

from ..reporters.template import write_templates
from . import console
from .options import create_translator, define_command


@define_command("template")
@click.option("-o", "--output", multiple=True, default=["retry-ledger.csv"], metavar="PATH")
@click.option("--sample", is_flag=True)
@click.option("--full", is_flag=True)
@click.option("--force", is_flag=True)
def command(output: list[str], sample: bool, full: bool, force: bool, lang: str | None) -> int:
    translate = create_translator(lang)
    write_templates(list(map(Path, output)), translate, sample, full, force)
    console.print_text(translate("cli.wrote", files=", ".join(output)))
    return 0
