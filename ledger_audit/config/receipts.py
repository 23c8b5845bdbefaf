"""The policy's `[receipts]` table."""

from .validation import Headers, Seconds, Table, Words, ZoneName


class ReceiptPolicy(Table, frozen=True):
    """How to read the target's export. A column that is None is detected."""

    key: Headers | None = None
    status: Headers | None = None
    time: Headers | None = None
    amount: Headers | None = None
    id: Headers | None = None
    applied: Words = []
    failed: Words = []
    reversed: Words = []
    unrelated: Words = []
    unresolved: Words = []  # overrides a built-in word for failure
    timezone: ZoneName | None = None
    lookback_s: Seconds | None = None
    delay_s: Seconds | None = None
