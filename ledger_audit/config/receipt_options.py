"""The `--receipts` options of an audit. It imports no pydantic, so that `--help` stays fast."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import LedgerError

# `--receipts-KEY` overrides the policy's `receipts.KEY`.
RECEIPT_STATUS_KEYS = ("applied", "failed", "reversed", "unrelated", "unresolved")
RECEIPT_DURATION_KEYS = ("lookback", "delay")
RECEIPT_COLUMN_KEYS = ("key", "status", "time", "amount", "id")
REPEATABLE_OPTIONS = ("receipts", *(f"receipts_{key}" for key in (*RECEIPT_STATUS_KEYS, *RECEIPT_COLUMN_KEYS)))


@dataclass(frozen=True, kw_only=True)
class ReceiptOptions:
    receipts: Sequence[Any] = ()
    receipts_applied: Sequence[str] = ()
    receipts_failed: Sequence[str] = ()
    receipts_reversed: Sequence[str] = ()
    receipts_unrelated: Sequence[str] = ()
    receipts_unresolved: Sequence[str] = ()
    receipts_key: Sequence[str] = ()
    receipts_status: Sequence[str] = ()
    receipts_time: Sequence[str] = ()
    receipts_amount: Sequence[str] = ()
    receipts_id: Sequence[str] = ()
    receipts_timezone: str | None = None
    receipts_lookback: str | float | None = None
    receipts_delay: str | float | None = None
    receipts_count: str | int | None = None
    receipts_from: str | None = None
    receipts_until: str | None = None

    def check_receipt_options(self) -> None:
        """Raise `LedgerError` if an option is given without `--receipts`."""
        for name, value in vars(self).items():
            if name.startswith("receipts_") and value and not self.receipts:
                raise LedgerError("option_needs", option=f"--{name.replace('_', '-')}", needed="--receipts")
