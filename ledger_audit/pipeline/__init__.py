"""The one path from sources to a result: `load_inputs` reads the sources, and `evaluate_inputs` decides."""

from collections.abc import Mapping
from pathlib import Path

from ..config.options import AuditOptions
from ..engine.result import AuditResult
from ..errors import LedgerError, add_error_context
from ..i18n.translator import get_system_language
from ..sources.reader import list_sources, read_sources
from ..tables.headers import detect_language
from .baseline import load_earlier_audit
from .evaluation import evaluate_inputs as evaluate_inputs
from .inputs import AuditInputs as AuditInputs
from .journals import load_journals
from .policies import PolicyResolver
from .receipts import read_receipts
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
        options = resolver.apply_journal_keys(ledger.tables, options)
        journals = load_journals(ledger.tables, sources, options)
        policy, tables = resolver.resolve(ledger.tables + journals.tables)
        zone = resolver.find_zone(policy)
        now = parse_now(options, zone)
        earlier, since_paths = load_earlier_audit(options, resolver, tables[0].table.path, policy, now)
        receipts = read_receipts(options, policy, ledger)
        paths = [*ledger.paths, *resolver.paths, *journals.paths, *since_paths, *receipts.paths]
        if any(source.name == "stdin" for source in sources):
            paths.append(Path("/dev/stdin"))
        inputs = AuditInputs(
            options=options,
            tables=tables,
            policy=policy,
            zone=zone,
            now=now,
            period=parse_period(options, zone),
            lang=lang,
            journals=journals,
            position=journals.get_next_position(),
            receipt_tables=receipts.tables,
            earlier=earlier,
            skipped=ledger.skipped + receipts.skipped,
            paths=[path.absolute() for path in paths],
        )
    inputs.stores_observations = not (options.read_only or sidecar_texts)
    return inputs
