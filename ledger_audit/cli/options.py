"""The command class with translated help, and the options that commands share."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import click

from ..config.options import CHOICES
from ..i18n.translator import LANGUAGES, Translator, get_system_language
from .receipt_options import create_receipt_options

type Callback = Callable[..., int]

# The options that `--help` lists first, in this order. A command that is absent has one list.
COMMON_OPTIONS = {
    "init": "timezone sheet",
    "serve": "no-browser port in-place timezone",
    "check": "due all format policy timezone receipts",
    "report": "output from until policy timezone receipts",
    "record": "applied started error resume approval close note-read note undo dry-run in-place receipts",
    "log": "from until format",
    "run": "journal key verify timeout policy",
}
_FILE_OPTIONS = ("sheet", "encoding", "date-order", "decimal", "query")
_HELP_SECTIONS = ("common", "options", "more", "receipts", "reading")


@dataclass
class Invocation:
    """The context object."""

    lang: str | None = None  # the value of `--lang`
    environment: dict[str, str] = field(default_factory=os.environ.copy)  # for a child process: before any change


class TranslatedCommand(click.Command):
    """Takes `--lang`, and its help from the catalog keys `help.COMMAND` and `help.COMMAND_OPTION` or `help.OPTION`."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.params.append(click.Option(["--lang"], type=click.Choice(LANGUAGES)))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # `--help` and usage errors end the real parse early, so a lenient parse determines their language first.
        lenient = click.Context(self, ctx, resilient_parsing=True, ignore_unknown_options=True)
        if (lang := self.make_parser(lenient).parse_args(args.copy())[0].get("lang")) in LANGUAGES:
            ctx.obj.lang = lang
        ctx.default_map = {"lang": ctx.obj.lang}
        return super().parse_args(ctx, args)

    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        translate = create_translator(ctx.obj.lang)
        self.help = translate(f"help.{self.name}")
        super().format_help(ctx, formatter)

    def format_usage(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        heading = create_translator(ctx.obj.lang)("help.usage_heading")
        formatter.write_usage(ctx.command_path, " ".join(self.collect_usage_pieces(ctx)), f"{heading}: ")

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        translate, common_names = create_translator(ctx.obj.lang), COMMON_OPTIONS.get(self.name or "", "").split()
        options = {
            max(option.opts, key=len).removeprefix("--"): option
            for option in self.get_params(ctx)
            if isinstance(option, click.Option)
        }
        sections: dict[str, list[tuple[str, str]]] = {section: [] for section in _HELP_SECTIONS}
        for name in dict.fromkeys([*common_names, *options]):
            options[name].help = translate.texts.get(f"help.{self.name}_{name}") or translate(f"help.{name}")
            sections[_select_help_section(name, common_names)] += filter(None, [options[name].get_help_record(ctx)])
        for section, records in sections.items():
            if records:
                with formatter.section(translate(f"help.{section}_heading")):
                    formatter.write_dl(records)


def _select_help_section(name: str, common_names: list[str]) -> str:
    """Return the section of `--help` for the option `name`."""
    if not common_names:
        return "options"
    if name in common_names:
        return "common"
    return "receipts" if name.startswith("receipts") else "reading" if name in _FILE_OPTIONS else "more"


def create_translator(lang: str | None) -> Translator:
    """Return the translator for `--lang`, or for the system language."""
    return Translator(lang or get_system_language())


def define_command(name: str, **settings: Any) -> Callable[[Callback], click.Command]:
    """Decorate a function that returns the exit code of the command `name`."""
    return click.command(name, cls=TranslatedCommand, **settings)


def add_audit_options(callback: Callback) -> Callback:
    """Add the options that `AuditOptions` takes as keywords."""
    for add_option in reversed([click.option("--since", metavar="FILE"), *create_receipt_options()]):
        callback = add_option(callback)
    return add_read_options(callback)


def add_read_options(callback: Callback) -> Callback:
    """Add the options that say how to read a ledger and its journal."""
    options = [
        click.option("--policy", multiple=True, metavar="FILE|NAME"),
        click.option("--journal", metavar="FILE|URL"),
        click.option("--separate", is_flag=True),
        click.option("--read-only", is_flag=True),
        click.option("--now", metavar="TIME"),
        click.option("--timezone", metavar="ZONE"),
        click.option("--from", "metrics_from", metavar="TIME"),
        click.option("--until", "metrics_until", metavar="TIME"),
        click.option("--query", metavar="SQL"),
        click.option("--sheet", metavar="NAME"),
        click.option("--encoding", metavar="NAME"),
        click.option("--date-order", type=click.Choice(CHOICES["date_order"])),
        click.option("--decimal", type=click.Choice(CHOICES["decimal"])),
    ]
    for add_option in reversed(options):
        callback = add_option(callback)
    return callback
