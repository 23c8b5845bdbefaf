"""Inputs to a result: extract, observe, parse, gather facts, validate and decide."""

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
from ..errors import add_error_context
from ..evidence.facts import Facts
from ..parsing.ledger import extract_ledger, type_ledger
from ..tables.ledger import Ledger
from ..tables.receipts import Receipts
from .facts import FactCollector
from .inputs import AuditInputs
from .observing import observe_fields, store_observations
from .other_journals import find_journal_defects
from .receipts import link_receipts


def evaluate_inputs(inputs: AuditInputs) -> AuditResult:
    """Decide every request of `inputs`. For inputs from `load_inputs`, append what has changed to their journals."""
    options = inputs.options.read_options
    with add_error_context(inputs.options.lang), ThreadPoolExecutor(1) as pool:
        fields, projection = extract_ledger(inputs.tables, options, inputs.recordings)
        # Comparing with the journal beside parsing uses the second core, since both are mostly Arrow calls.
        comparison = pool.submit(observe_fields, inputs, fields)
        ledger = type_ledger(fields, projection, options)
        collector = FactCollector(inputs, fields, observations := comparison.result())
        if collector.absent.vanished_rows:
            ledger = type_ledger(fields, projection, options, collector.absent.vanished_rows)
    with add_error_context(inputs.lang), ThreadPoolExecutor(1) as pool:
        stored = pool.submit(store_observations, inputs, observations if inputs.stores_observations else {})
        ledger.defects += find_journal_defects(ledger, inputs)
        facts = collector.collect_facts(ledger, fields)
        result = evaluate_ledger(ledger, inputs.policy, inputs.now, inputs.zone, facts, link_receipts(inputs, ledger))
        stored.result()
    result.earlier, result.observations, result.position = inputs.earlier, observations, inputs.position
    result.removed_rows = collector.removed.rows
    return result


def evaluate_ledger(
    ledger: Ledger,
    policy: Policy,
    now: float,
    zone: tzinfo,
    facts: Facts | None = None,
    receipts: Receipts | None = None,
) -> AuditResult:
    """Return the decisions and findings for `ledger` as of `now`."""
    with ThreadPoolExecutor(1) as pool:  # only a warning needs the search for secrets, so it runs beside the decision
        pool.submit(lambda sources: [source.redactions for source in sources], ledger.sources)
        from ..parsing.schema import validate_cells  # deferred, so that the command can import pandera on a thread

        ledger = validate_cells(ledger)
        match = None if receipts is None else partial(match_receipts, receipts, ledger)
        evaluation = decide(ledger, facts or {}, policy, now, match)
    values = {field.name: getattr(evaluation, field.name) for field in fields(evaluation)}
    result = AuditResult(**values, zone=zone)
    result.batches += drop_closed_findings(result, (batch for check in WARNINGS for batch in check(result)))
    return result
