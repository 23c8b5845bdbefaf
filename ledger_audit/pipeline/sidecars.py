"""The names of the files beside a ledger."""

import os
import re
from pathlib import Path

POLICY_SUFFIX = ".policy.toml"
JOURNAL_SUFFIX = ".journal.db"


def get_sidecar_path(path: Path, suffix: str) -> Path:
    """Return NAME + `suffix` for the ledger NAME.xlsx, NAME.csv.gz, NAME.audit.xlsx or NAME.journal.db.

    A symbolic link without a policy or journal of its own shares that of its target.
    """
    own = get_sibling_path(path, suffix)
    if suffix not in (POLICY_SUFFIX, JOURNAL_SUFFIX) or not (path.is_symlink() and path.is_file()):
        return own
    return own if os.path.lexists(own) else get_sibling_path(path.resolve(), suffix)


def get_sibling_path(path: Path, suffix: str) -> Path:
    """Like `get_sidecar_path`, but follow no symbolic link."""
    stem = re.sub(r"(?i)(\.audit(-\d+)?)*(\.journal\.db|\.[^.]+(\.gz)?)$", "", path.name)
    return path.parent / (stem + suffix)
