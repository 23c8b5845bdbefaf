"""Read the `--since` source."""

from pathlib import Path

from ..config.options import AuditOptions
from ..config.policy import Policy
from ..engine.summary import summarize_audit
from ..errors import LedgerError, add_error_context
from ..evidence.audits import EarlierAudit
from ..files import to_utf8
from ..sources.file import FileSource, is_json_audit
from ..sources.reader import list_sources, list_specs, read_sources
from .evaluation import evaluate_inputs
from .inputs import AuditInputs
from .policies import PolicyResolver


def load_earlier_audit(
    options: AuditOptions, resolver: PolicyResolver, ledger_path: Path | None, policy: Policy, now: float
) -> tuple[EarlierAudit | None, list[Path]]:
    """Return the baseline in a JSON audit or an earlier ledger, and the files that were read.

    An earlier ledger without a policy sidecar is read with that of `ledger_path`.
    """
    if options.since is None:
        return None, []
    sources = list_sources(specs := list_specs(options.since))
    name = ", ".join(source.path.name if source.path else source.name for source in sources)
    # SQLite alone may open a database file, since closing another descriptor releases this process's locks on it.
    if len(sources) == 1 and isinstance(source := sources[0], FileSource) and not name.endswith(".db"):
        with add_error_context(file=source.name):
            if is_json_audit(data := source.read_bytes()):
                return EarlierAudit.from_json(name, to_utf8(data)[0]), [source.path or Path("/dev/stdin")]
    resolver = resolver.with_default_sidecar(ledger_path)
    try:
        earlier = read_sources(sources or specs, resolver.create_matcher, resolver.get_read_options)
    except LedgerError:
        # --sheet names a sheet of the current ledger, which the earlier file need not have.
        earlier = read_sources(
            sources or specs, resolver.create_matcher, lambda path: resolver.get_read_options(path)._replace(sheet=None)
        )
    inputs = AuditInputs(
        options, resolver.create_inputs(earlier.tables, policy), policy, resolver.find_zone(policy), now
    )
    return summarize_audit(evaluate_inputs(inputs), name), earlier.paths
