"""`ledger-audit run`: a command as the send of one request."""

import logging
import math
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO

import click

from ..errors import LedgerError
from ..i18n.translator import Translator
from ..redaction import redact_text
from ..reporters.escaping import escape_control_characters
from .options import create_translator, define_command

EXIT_BLOCKED = 3


class _ProgressHandler(logging.Handler):
    """Prints the journal's waits and inconclusive verifications."""

    def __init__(self, translate: Translator, key: str) -> None:
        super().__init__()
        self._translate, self._key = translate, key

    def emit(self, record: logging.LogRecord) -> None:
        if vars(record)["event"] not in ("wait", "inconclusive"):
            return
        values = vars(record) | {"key": self._key, "wait_s": math.ceil(vars(record).get("wait_s", 0))}
        step = values["step"] if values["step"] in ("verify", "retry", "inconclusive") else "other"
        _print_status(self._translate(f"journal.progress.{step}", **values))


@contextmanager
def _interrupt_on_termination() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP as Ctrl+C, so that the command ends and its result is stored.

    A second signal ends this process at once, which leaves the attempt running.
    """
    names = ("SIGINT", "SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    handlers = {number: handler for number in numbers if (handler := signal.getsignal(number)) != signal.SIG_IGN}

    def raise_interrupt(*_: object) -> None:
        for number in handlers:
            signal.signal(number, signal.SIG_DFL)
        raise KeyboardInterrupt

    try:
        for number in handlers:
            signal.signal(number, raise_interrupt)
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


@define_command("run", context_settings={"allow_interspersed_args": False})
@click.option("--journal", metavar="FILE|URL", envvar="LEDGER_AUDIT_JOURNAL")
@click.option("--key", metavar="KEY")
@click.option("--verify", metavar="COMMAND")
@click.option("--policy", multiple=True, metavar="FILE|NAME")
@click.option("--workflow", metavar="NAME")
@click.option("--deadline", metavar="TIME")
@click.option("--timeout", type=float, metavar="SECONDS")
@click.option("--max-wait", type=float, default=math.inf, metavar="SECONDS")
@click.option("--payload", type=click.File("rb"), metavar="FILE")
@click.argument("arguments", nargs=-1, metavar="-- COMMAND...")
def command(
    journal: str | None,
    key: str | None,
    verify: str | None,
    policy: tuple[str, ...],
    workflow: str | None,
    deadline: str | None,
    timeout: float | None,
    max_wait: float,
    payload: BinaryIO | None,
    arguments: tuple[str, ...],
    lang: str | None,
) -> int:
    from ..journal.command import CommandJournal, send_with_command, verify_with_command
    from ..journal.errors import SendBlockedError
    from ..journal.loop import logger
    from ..storage.database import MEMORY

    if not journal or key is None or not arguments:
        raise LedgerError("run_usage")
    if journal == MEMORY:  # it would forget the request when the process ends
        raise LedgerError("journal_url", name=journal)
    if not (program := shutil.which(arguments[0])):
        raise LedgerError("run_program", name=arguments[0])
    translate = create_translator(lang)
    content = payload.read() if payload else None
    environment = click.get_current_context().obj.environment
    logger.setLevel(logging.INFO)
    logger.addHandler(handler := _ProgressHandler(translate, key))
    try:
        with CommandJournal(journal, policy) as opened, _interrupt_on_termination():
            result_id = opened.run(
                key,
                partial(send_with_command, [program, *arguments[1:]], content or b"", environment),
                verify=partial(verify_with_command, verify, timeout, environment) if verify else None,
                workflow=workflow,
                deadline=deadline,
                timeout_s=timeout,
                payload=content,
                max_wait_s=max_wait,
            )
    except SendBlockedError as error:
        _print_status(error.format_message(translate))
        return EXIT_BLOCKED
    finally:
        logger.removeHandler(handler)
    _print_status(translate("journal.done_with_id" if result_id else "journal.done", key=key, result_id=result_id))
    return 0


def _print_status(message: str) -> None:
    """Print to standard error, since standard output belongs to the command."""
    click.echo("\n".join(map(escape_control_characters, redact_text(message).split("\n"))), err=True)
