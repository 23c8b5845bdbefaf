"""The engine's entry point."""

from concurrent.futures import ThreadPoolExecutor
from datetime import tzinfo

from ..config.policy import Policy
from ..model.enums import Applied
from ..tables.findings import Findings
from ..tables.ledger import Ledger
from ..tables.receipts import Receipts
from .baseline import load_baseline
from .context import RuleContext
from .damage import find_damage, find_key_conflicts, report_defects
from .decisions import compute_decisions
from .evidence import resolve_evidence
from .history_builder import build_history
from .identity import index_requests
from .receipts.matching import match_receipts
from .result import AuditResult
from .rules import apply_rules
from .settings import Settings
from .snapshot import Snapshot
from .verdicts import compute_verdicts


def evaluate_ledger(
    ledger: Ledger,
    policy: Policy,
    now: float,
    zone: tzinfo,
    snapshot: Snapshot | None = None,
    receipts: Receipts | None = None,
) -> AuditResult:
    """Return the decisions and findings for `ledger` as of `now`."""
    from .schema import (  # deferred, so that the command can import pandera on a thread
        validate_cells,
        validate_rows,
    )

    # Only a rule needs the search for secrets, so it runs beside the verdicts.
    pool = ThreadPoolExecutor(1)
    redactions = pool.submit(lambda sources: [source.redactions for source in sources], ledger.sources)
    pool.shutdown(wait=False)
    ledger, batches = validate_cells(ledger)
    request_index = index_requests(ledger.cells.request_key)
    settings = Settings(policy, ledger, request_index)
    history = build_history(ledger, request_index, settings, now)
    batches += [*validate_rows(ledger, history), *find_key_conflicts(ledger, history)]

    baseline = load_baseline(snapshot, ledger, history)
    evidence, match = list(baseline.evidence), None
    if receipts is not None:
        has_earlier_attempts = (baseline.carried > 0) | (resolve_evidence(evidence, history).outcome != Applied.NO)
        match = match_receipts(receipts, ledger, history, settings, now, has_earlier_attempts)
        evidence.append(match.evidence)
        batches += match.findings
    external = resolve_evidence(evidence, history)
    verdicts = compute_verdicts(history, settings, baseline, external, find_damage(ledger, history, batches), now)
    batches += report_defects(ledger, history, verdicts.reason)

    inputs = (ledger, history, settings, baseline, external, verdicts, policy, now, zone)
    context = RuleContext(*inputs)
    redactions.result()
    batches = list(apply_rules(context, batches))
    findings = Findings(batch for batch in batches if batch.rule not in policy.ignore)
    ignored = [batch for batch in batches if batch.rule in policy.ignore]
    return AuditResult(*inputs, compute_decisions(context, batches), findings, ignored, snapshot, match)
