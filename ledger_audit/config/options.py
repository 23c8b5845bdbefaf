"""The options of an audit."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import LedgerError
from ..i18n.translator import LANGUAGES
from .receipt_options import ReceiptOptions

if TYPE_CHECKING:
    from .policy import Policy, PolicySource

type SourceSpec = Any  # a path, glob or URL; a pandas or Polars frame; an Arrow table; a list of dicts
type Time = str | datetime | float

CHOICES = {"lang": LANGUAGES, "date_order": ("ymd", "mdy", "dmy"), "decimal": ("point", "comma")}


class ReadOptions(NamedTuple):
    """Options that resolve a source with more than one possible reading."""

    sheet: str | None = None
    encoding: str | None = None
    date_order: str | None = None
    decimal: str | None = None
    query: str | None = None


@dataclass(frozen=True)
class AuditOptions(ReceiptOptions):
    """The arguments of one audit, named as in the commands and in `audit()`."""

    sources: Sequence[SourceSpec]
    policy: Sequence[PolicySource | Policy] = ()
    now: Time | None = None
    timezone: str | None = None
    since: SourceSpec | None = None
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
    read_only: bool = False
    may_create_journal: bool = False  # the caller records, so `journal` need not exist yet

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise LedgerError("bad_choice", option=name, value=value, choices=", ".join(choices))
        self.check_receipt_options()

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(self.sheet, self.encoding, self.date_order, self.decimal, self.query)
