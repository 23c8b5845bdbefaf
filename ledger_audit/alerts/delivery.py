"""Delivery through Apprise. A URL is a secret, so no error, log record or `repr` may contain it."""

import hashlib
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..errors import LedgerError

# The limit of a Slack section. At 12 bytes of JSON per character, Apprise's 1,000 for Teams stay below its 28 KB.
MAX_BODY_LENGTH = 3_000


class Destination:
    """The service that one Apprise URL names."""

    def __init__(self, url: str) -> None:
        try:
            from apprise import Apprise, AppriseAsset, NotifyFormat
        except ImportError:
            raise LedgerError("notify_extra") from None
        # Without image URLs, a chat client fetches nothing to show a message.
        self._client = Apprise(asset=AppriseAsset(app_id="ledger-audit", image_url_mask="", image_url_logo=""))
        with _suppress_diagnostics():
            self._client.add(url.strip())
        if len(self._client) != 1:
            raise LedgerError("notify_url")
        service = next(self._client.find())
        self.name = str(service.service_name)
        self.max_length = min(service.body_maxlen, MAX_BODY_LENGTH)
        # Markdown, as in a Teams card, joins lines that no blank line separates.
        self.line_separator = "\n\n" if service.notify_format == NotifyFormat.MARKDOWN else "\n"
        # A slow hash, because the URL may contain a weak password and other people read the journal.
        self.digest = hashlib.scrypt(
            url.strip().encode(errors="replace"), salt=b"ledger-audit", n=2**14, r=8, p=1
        ).hex()

    def send_message(self, title: str, lines: list[str], is_warning: bool) -> None:
        """Send plain text, or raise `LedgerError`."""
        is_sent, body = False, self.line_separator.join(lines)
        with _suppress_diagnostics():
            is_sent = bool(self._client.notify(body, title, "warning" if is_warning else "info", body_format="text"))
        if not is_sent:
            raise LedgerError("notify_failed", service=self.name)


@contextmanager
def _suppress_diagnostics() -> Iterator[None]:
    """Discard the log records, warnings and exceptions of Apprise and its HTTP client, which quote the URL."""
    disabled_level = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), suppress(Exception):
            yield
    finally:
        logging.disable(disabled_level)
