"""The options of an audit."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from ..i18n.errors import LedgerError
from ..i18n.translator import LANGUAGES

if TYPE_CHECKING:
    from .policy import Policy, PolicySource

type Source = Any  # a path, glob or URL; a pandas or Polars frame; an Arrow table; a list of dicts
type Time = str | datetime | float

CHOICES = {"lang": LANGUAGES, "date_order": ("ymd", "mdy", "dmy"), "decimal": ("point", "comma")}
# `--receipts-KEY` overrides the policy's `receipts.KEY`.
RECEIPT_STATUS_KEYS = ("applied", "failed", "unrelated")
RECEIPT_COLUMN_KEYS = ("key", "status", "time", "amount", "id")


class ReadOptions(NamedTuple):
    """Options that resolve a source with more than one possible reading."""

    sheet: str | None = None
    encoding: str | None = None
    date_order: str | None = None
    decimal: str | None = None
    query: str | None = None


@dataclass(frozen=True)
class AuditOptions:
    """The arguments of one audit, named as in the commands and in `audit()`."""

    sources: Sequence[Source]
    policy: Sequence[PolicySource | Policy] = ()
    now: Time | None = None
    timezone: str | None = None
    since: Source | None = None
    sheet: str | None = None
    encoding: str | None = None
    date_order: str | None = None
    decimal: str | None = None
    query: str | None = None
    journal: str | None = None
    separate: bool = False
    lang: str | None = None
    metrics_from: Time | None = None
    metrics_until: Time | None = None
    receipts: Sequence[Source] = ()
    receipts_applied: Sequence[str] = ()
    receipts_failed: Sequence[str] = ()
    receipts_unrelated: Sequence[str] = ()
    receipts_key: Sequence[str] = ()
    receipts_status: Sequence[str] = ()
    receipts_time: Sequence[str] = ()
    receipts_amount: Sequence[str] = ()
    receipts_id: Sequence[str] = ()
    receipts_timezone: str | None = None
    receipts_lookback: str | float | None = None
    receipts_from: str | None = None
    receipts_until: str | None = None
    may_create_journal: bool = False  # the caller records, so `journal` need not exist yet

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise LedgerError("bad_choice", option=name, value=value, choices=", ".join(choices))
        for name, value in vars(self).items():
            if name.startswith("receipts_") and value and not self.receipts:
                raise LedgerError("option_needs", option=f"--{name.replace('_', '-')}", needed="--receipts")

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(self.sheet, self.encoding, self.date_order, self.decimal, self.query)
