"""Send each alert once, and a reminder each day, by comparing an audit with what the journal has as sent."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import PurePath

from pydantic import BaseModel, ValidationError

from ..config.options import AuditOptions
from ..engine.result import AuditResult
from ..errors import LedgerError
from ..i18n.translator import Translator, get_system_language
from ..pipeline import AuditInputs
from ..pipeline.sidecars import JOURNAL_SUFFIX, get_sidecar_path
from ..pipeline.tracking import start_tracking
from ..sources.reader import get_source_name, list_sources
from ..storage.database import is_journal, open_database
from ..storage.locks import SessionPool
from ..storage.settings import read_setting, write_setting
from ..tables.timestamps import DAY_S
from .delivery import Destination
from .message import estimate_length, format_alerts, neutralize_text
from .selection import DEFAULT_CONDITIONS, DEFAULT_MIN_AGE_S, list_alerts


class SentAlerts(BaseModel):
    """What one destination has received. It is stored as JSON among the journal's settings."""

    digests: list[str] = []  # of the alerts that were open at the last audit, sorted
    listed_at: float | None = None  # when a message last covered every open alert; None before the first
    unreadable_at: float | None = None  # when a message last said that the ledger is unreadable, if it still is


class Notifier:
    """Sends the alerts of one `check` to one URL. Its methods raise `LedgerError` if delivery fails."""

    def __init__(self, url: str, conditions: Sequence[str], min_age_s: float | None) -> None:
        self._destination = Destination(url)
        self._conditions = sorted(set(conditions or DEFAULT_CONDITIONS))
        self._min_age_s = float((0 if conditions else DEFAULT_MIN_AGE_S) if min_age_s is None else min_age_s)

    def send_alerts(self, inputs: AuditInputs, result: AuditResult) -> None:
        """Send the alerts of `result` that are new, or all of them if a day has passed."""
        alerts, translate = list_alerts(result, self._conditions, self._min_age_s), Translator(inputs.lang)
        is_tracked = all(inputs.get_journal(given.table) in inputs.journals.locations for given in inputs.tables)
        location = inputs.journal if inputs.journal and is_tracked else start_tracking(inputs.options)
        with self._update_sent_alerts(location, inputs.options) as sent:
            if sent is None:
                return
            known_digests = set(sent.digests)
            new_alerts = [alert for alert in alerts if alert.digest not in known_digests]
            listed = alerts if _has_day_passed(sent.listed_at, result.now) else new_alerts
            name = _format_name(inputs.options)
            if listed:
                footer = [translate("alert.earlier", count=len(alerts) - len(listed))] * (len(listed) < len(alerts))
                title_key = "alert.new_title" if len(listed) == len(new_alerts) else "alert.reminder_title"
                title = translate(title_key, name=name, count=len(listed))
                max_length = self._destination.max_length - sum(map(estimate_length, [title, *footer]))
                self._destination.send_message(title, format_alerts(listed, translate, max_length) + footer, True)
            elif sent.listed_at is None:
                self._destination.send_message(
                    translate("alert.test_title", name=name), [translate("alert.test")], False
                )
            if sent.listed_at is None or 0 < len(listed) == len(alerts):
                sent.listed_at = result.now
            sent.digests, sent.unreadable_at = sorted(alert.digest for alert in alerts), None

    def send_error(self, options: AuditOptions, error: LedgerError) -> None:
        """Say once a day that the ledger cannot be audited. Without a usable journal, say so in every run."""
        translate = Translator(options.lang or error.lang or get_system_language())
        title = translate("alert.unreadable_title", name=_format_name(options))
        lines = [neutralize_text(str(error), self._destination.max_length // 4), translate("alert.unreadable")]
        with ExitStack() as stack:
            sent: SentAlerts | None = SentAlerts()
            is_remembered = False
            with suppress(LedgerError):
                if location := _find_journal(options):
                    sent, is_remembered = stack.enter_context(self._update_sent_alerts(location, options)), True
            lines += [translate("alert.not_remembered")] * (not is_remembered)
            if sent and _has_day_passed(sent.unreadable_at, time.time()):
                self._destination.send_message(title, lines, True)
                sent.unreadable_at = time.time()

    @contextmanager
    def _update_sent_alerts(self, location: str, options: AuditOptions) -> Iterator[SentAlerts | None]:
        """Yield the stored state, and store its changes unless the block raises. None means that another run has it.

        A lock spans the delivery, not a transaction, which would block every writer for as long as the service takes.
        """
        # Checks that share a journal and a URL, but not their conditions or ledger, must not erase each other's state.
        scope = (self._destination.digest, self._conditions, self._min_age_s, options.journal and _list_names(options))
        name = f"alerts:{hashlib.sha256(ascii(scope).encode()).hexdigest()[:24]}"
        with open_database(location, create=True) as database, closing(SessionPool(database)) as sessions:
            if not (lock := sessions.try_lock([name])):
                yield None
                return
            with lock:
                with database.connect() as connection:
                    stored = SentAlerts()
                    with suppress(ValidationError):  # the alerts are then sent again
                        stored = SentAlerts.model_validate_json(read_setting(connection, name) or "{}")
                yield (sent := stored.model_copy())
                if sent != stored:
                    with database.begin() as connection:
                        write_setting(connection, name, sent.model_dump_json())


def _has_day_passed(since: float | None, now: float) -> bool:
    return since is None or abs(now - since) >= DAY_S  # a time in the future must not suspend the reminders


def _find_journal(options: AuditOptions) -> str | None:
    """Return the journal of a ledger that cannot be read, if it has one."""
    paths = (get_sidecar_path(source.path, JOURNAL_SUFFIX) for source in list_sources(options.sources) if source.path)
    return next(filter(is_journal, [options.journal] if options.journal else map(str, paths)), None)


def _list_names(options: AuditOptions) -> list[str]:
    return [PurePath(name).name or name for name in map(get_source_name, options.sources)]


def _format_name(options: AuditOptions) -> str:
    return neutralize_text(", ".join(_list_names(options)), 60)
