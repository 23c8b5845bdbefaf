"""`ledger-audit explain`."""

import click

from ..reporters.explain import render_explanation, render_index
from . import console
from .options import create_translator, define_command


@define_command("explain")
@click.argument("name", required=False)
def command(name: str | None, lang: str | None) -> int:
    translate, width = create_translator(lang), console.get_width()
    console.print_text(render_explanation(translate, name, width) if name else render_index(translate, width))
    return 0
