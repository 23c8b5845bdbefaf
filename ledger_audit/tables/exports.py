"""Distinguish another system's export from a team's own ledger."""

from ..config.policy import PRESETS, load_policy
from .ledger import SourceTable


def is_export(source: SourceTable) -> bool:
    """Return whether `source` is read as another system's export, whose cells only that system can change."""
    policy = source.policy
    has_export_policy = any(name in PRESETS and load_policy([name]).columns for name in policy.names)
    return has_export_policy or bool(policy.adjust) or source.table.kind == "database"


def is_team_sheet(source: SourceTable) -> bool:
    """Return whether `source` has the team's columns or words, so that `record` must add none of ours."""
    has_own_words = "state" in source.policy.words or ("state" in source.layout and "applied" not in source.layout)
    return source.table.kind != "journal" and not is_export(source) and bool(source.policy.columns or has_own_words)
