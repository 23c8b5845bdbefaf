"""Validate a parsed ledger, decide its requests, and add the warnings."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from datetime import tzinfo
from functools import partial

from ..config.policy import Policy
from ..engine.decide import decide
from ..engine.receipts.matching import match_receipts
from ..engine.result import AuditResult
from ..engine.rules import drop_closed_findings
from ..engine.rules.warnings import WARNINGS
from ..engine.snapshot import Snapshot
from ..tables.ledger import Ledger
from ..tables.receipts import Receipts


def evaluate_ledger(
    ledger: Ledger,
    policy: Policy,
    now: float,
    zone: tzinfo,
    snapshot: Snapshot | None = None,
    receipts: Receipts | None = None,
) -> AuditResult:
    """Return the decisions and findings for `ledger` as of `now`."""
    with ThreadPoolExecutor(1) as pool:  # only a warning needs the search for secrets, so it runs beside the decision
        pool.submit(lambda sources: [source.redactions for source in sources], ledger.sources)
        from ..parsing.schema import validate_cells  # deferred, so that the command can import pandera on a thread

        ledger = validate_cells(ledger)
        match = None if receipts is None else partial(match_receipts, receipts, ledger)
        evaluation = decide(ledger, (), policy, now, match, snapshot)
    values = {field.name: getattr(evaluation, field.name) for field in fields(evaluation)}
    result = AuditResult(**values, zone=zone, earlier=snapshot)
    result.batches += drop_closed_findings(result, (batch for check in WARNINGS for batch in check(result)))
    return result
