"""Distinguish another system's export from a team's own ledger."""

from ..config.policy import PRESETS, load_policy
from .ledger import SourceTable


def is_export(source: SourceTable) -> bool:
    """Return whether `source` is read as another system's export, whose cells only that system can change."""
    policy = source.policy
    has_export_policy = any(name in PRESETS and load_policy([name]).columns for name in policy.names)
    return has_export_policy or bool(policy.adjust) or source.table.kind == "database"
