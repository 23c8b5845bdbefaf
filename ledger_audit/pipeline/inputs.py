"""Everything that an audit reads."""

import math
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property
from pathlib import Path

from ..config.options import AuditOptions
from ..config.policy import Policy
from ..evidence.audits import EarlierAudit
from ..evidence.events import list_recordings
from ..model.recordings import Recording
from ..sources.reader import SkippedSource
from ..storage.urls import redact_location
from ..tables.ledger import TableInput
from ..tables.raw_table import RawTable
from .journals import Journals
from .sidecars import JOURNAL_SUFFIX, get_sidecar_path


@dataclass
class AuditInputs:
    """The result of `load_inputs`. To preview a change, evaluate a copy with other `tables` or `journals`."""

    options: AuditOptions
    tables: list[TableInput]  # each with the policy and time zone of its own source
    policy: Policy  # of all sources together
    zone: tzinfo  # of outputs, and of the times in `options`
    now: float
    period: tuple[float, float] = (-math.inf, math.inf)  # of the metrics
    lang: str = "en"
    journals: Journals = field(default_factory=Journals)
    position: int = 0  # that an observation of these inputs takes in the journals' history
    receipt_tables: list[RawTable] = field(default_factory=list)
    earlier: EarlierAudit | None = None  # of `--since`
    skipped: list[SkippedSource] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)  # of the files that were read; no output may replace them
    stores_observations: bool = field(default=False, init=False)  # a copy that `replace` makes never does

    @cached_property
    def recordings(self) -> list[Recording]:
        """The recordings that were not undone, oldest first."""
        return list_recordings(self.journals.events)

    @property
    def is_zone_declared(self) -> bool:
        return bool(self.options.timezone or self.policy.timezone)

    @property
    def journal(self) -> str | None:
        """`get_journal` for the first source that has one."""
        return next(filter(None, (self.get_journal(source.table) for source in self.tables)), None)

    @property
    def journal_name(self) -> str | None:
        """The journals that were read, without passwords."""
        return ", ".join(map(redact_location, self.journals.locations)) or None

    def get_journal(self, table: RawTable) -> str | None:
        """Return the location of the journal that stores recordings for `table`. It need not exist yet."""
        if table.kind == "journal":
            return next(each for each in self.journals.locations if redact_location(each) == table.name)
        return self.options.journal or (str(get_sidecar_path(table.path, JOURNAL_SUFFIX)) if table.path else None)
