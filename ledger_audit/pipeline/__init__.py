"""The one path from sources to a result: `load_inputs` does all reading, and `evaluate_inputs` does none."""

from collections.abc import Mapping
from datetime import UTC
from pathlib import Path

from ..config.options import AuditOptions, ReadOptions
from ..config.policy import Policy
from ..engine.result import AuditResult
from ..errors import LedgerError, add_error_context
from ..i18n.translator import get_system_language
from ..parsing.absent_keys import find_baseline_defects, find_recording_defects
from ..parsing.ledger import parse_ledger
from ..sources.reader import list_sources, read_sources
from ..tables.headers import detect_language
from ..tables.ledger import TableInput
from ..tables.raw_table import RawTable
from .baseline import load_snapshot
from .evaluation import evaluate_ledger
from .inputs import AuditInputs as AuditInputs
from .journals import find_journal_defects, load_journals
from .policies import PolicyResolver
from .receipts import link_receipts, read_receipts
from .sidecars import get_sidecar_path as get_sidecar_path
from .times import parse_now, parse_period


def run_audit(options: AuditOptions) -> AuditResult:
    """Audit `options.sources` as one ledger."""
    return evaluate_inputs(load_inputs(options))


def load_inputs(options: AuditOptions, sidecar_texts: Mapping[Path, str] | None = None) -> AuditInputs:
    """Read everything that `options` names or implies. `sidecar_texts` replaces the content of policy sidecars."""
    with add_error_context(options.lang):
        if not options.sources:
            raise LedgerError("empty_source_list")
        resolver = PolicyResolver(options, sidecar_texts or {})
        sources = list_sources(options.sources)
        if options.separate and len(sources) > 1:
            raise LedgerError("separate_one_source")
        ledger = read_sources(sources or options.sources, resolver.create_matcher, resolver.get_read_options)
    languages = (detect_language(table.headers) for table in ledger.tables if table.kind != "journal")
    lang = options.lang or next(filter(None, languages), None) or get_system_language()
    with add_error_context(lang):
        journals = load_journals(ledger.tables, sources, options)
        policy, tables = resolver.resolve(ledger.tables + journals.tables)
        zone = resolver.find_zone(policy)
        now = parse_now(options, zone)
        snapshot, since_paths = load_snapshot(options, resolver, tables[0].table.path, policy, now)
        receipts = read_receipts(options, policy, ledger)
        paths = [*ledger.paths, *resolver.paths, *journals.paths, *since_paths, *receipts.paths]
        if any(source.name == "stdin" for source in sources):
            paths.append(Path("/dev/stdin"))
        return AuditInputs(
            options=options,
            tables=tables,
            policy=policy,
            zone=zone,
            now=now,
            period=parse_period(options, zone),
            lang=lang,
            journals=journals,
            recordings=journals.recordings,
            receipt_tables=receipts.tables,
            snapshot=snapshot,
            skipped=ledger.skipped + receipts.skipped,
            paths=[path.absolute() for path in paths],
        )


def evaluate_inputs(inputs: AuditInputs) -> AuditResult:
    """Parse `inputs`, and decide every request."""
    options = inputs.options
    with add_error_context(options.lang):
        ledger = parse_ledger(inputs.tables, options.read_options, inputs.recordings)
    ledger.defects.extend(find_journal_defects(ledger, inputs.journals))
    ledger.defects.extend(find_recording_defects(ledger, inputs.recordings, inputs.policy.settle_s, inputs.now))
    if inputs.snapshot:
        ledger.defects.extend(find_baseline_defects(ledger, inputs.snapshot.requests, inputs.now))
    with add_error_context(inputs.lang):
        receipts = link_receipts(inputs, ledger)
        return evaluate_ledger(ledger, inputs.policy, inputs.now, inputs.zone, inputs.snapshot, receipts)


def evaluate_tables(tables: list[RawTable], policy: Policy, now: float) -> AuditResult:
    """Decide the requests in `tables`, whose times are in UTC unless they have offsets."""
    ledger = parse_ledger([TableInput(table, policy, UTC, True) for table in tables], ReadOptions())
    return evaluate_ledger(ledger, policy, now, UTC)
