"""Run the audits of `check` and `report`."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING

from ..config.options import AuditOptions
from ..errors import LedgerError
from ..model.texts import join_truncated
from . import console

if TYPE_CHECKING:
    from ..api import Audit


def split_options(options: AuditOptions) -> list[AuditOptions]:
    """Return the options of each audit: one for all sources, or with `--separate` one per file."""
    from ..pipeline.sidecars import JOURNAL_SUFFIX, get_sidecar_path
    from ..sources.reader import list_sources

    sources = list_sources(options.sources) if options.separate else []
    paths = [source.path for source in sources if source.path and not source.name.endswith((JOURNAL_SUFFIX, ".toml"))]
    sidecars = {get_sidecar_path(path, JOURNAL_SUFFIX) for path in paths}
    ledgers = [source for source in sources if not (source.is_discovered and source.path in sidecars)]
    return [replace(options, sources=[source]) for source in ledgers] or [options]


def run_audits(
    audits: list[AuditOptions], on_error: Callable[[AuditOptions, LedgerError], None] | None = None
) -> Iterator[Audit | None]:
    """Yield each audit, or print its error and yield None. A file in a directory that is no ledger is only listed."""
    from ..sources.reader import get_source_name

    skipped_count = 0
    for options in audits:
        names = list(map(get_source_name, options.sources))
        try:
            with console.show_progress(options.lang, "auditing", join_truncated(names, 3)):
                audit = _run_audit(options)
        except LedgerError as error:
            console.print_error(error, options.lang)
            skipped_count += error.code == "no_sources"
            if error.code != "no_sources" or skipped_count == len(audits):
                if on_error:
                    on_error(options, error)
                yield None
        else:
            yield audit


def _run_audit(options: AuditOptions) -> Audit:
    """Import pandas, pandera and rich while native code reads the source: a tenth of a million-row `check`."""
    from ..pipeline import load_inputs

    with ThreadPoolExecutor(1) as pool:
        for name in ("..parsing.schema", "..api", "..reporters.terminal"):
            pool.submit(import_module, name, __package__)
        inputs = load_inputs(options)
    from ..api import Audit

    return Audit(inputs)
