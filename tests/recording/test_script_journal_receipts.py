"""A script does not send a request that recorded receipts leave unresolved."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest
from ledgers import save_file, to_csv

from ledger_audit import Journal, NotAppliedError, SendBlockedError

POLICY = {"settle_s": 0, "max_attempts": 3, "backoff": {"base_s": 0}}


@pytest.mark.parametrize("statuses", [["pending"], ["paid", "refunded"]])
def test_recorded_entry_blocks_the_script(cli, statuses):
    path = Path("jobs.journal.db").absolute()
    with Journal(path, policy=POLICY) as journal:
        with suppress(NotAppliedError), journal.attempt("OD-1", timeout_s=30):
            raise NotAppliedError("429")
        entries = ({"order_id": "OD-1", "status": status, "created_at": datetime.now(UTC)} for status in statuses)
        options = ("--receipts-applied", "paid", "--receipts-reversed", "refunded")
        assert cli("record", path, "--receipts", save_file(to_csv(*entries), "gateway.csv"), *options).status == 0
        with pytest.raises(SendBlockedError), journal.attempt("OD-1", timeout_s=30):
            pass
