"""Everything that a rule may read."""

from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property

from ..config.policy import Policy
from ..model.columns import BROKEN, COLUMNS
from ..model.enums import FINISHED, SENDS, ExportState
from ..tables.arrays import Mask, is_filled, is_in
from ..tables.header_suggestions import find_similar_headers
from ..tables.ledger import Ledger
from .baseline import Baseline
from .evidence import Resolution
from .history import History
from .settings import Settings
from .verdicts import Verdicts

SCHEDULED_STATES = (*SENDS, ExportState.WAITING)


@dataclass
class RuleContext:
    ledger: Ledger
    history: History
    settings: Settings
    baseline: Baseline
    external: Resolution
    verdicts: Verdicts
    policy: Policy
    now: float
    zone: tzinfo

    @cached_property
    def has_wait(self) -> Mask:
        """Per request. People type a wait of 0 on finished rows to mean "none"."""
        last = self.history.last
        return is_filled(last.next_wait_s) & ~((last.next_wait_s == 0) & is_in(last.state, FINISHED))

    @cached_property
    def is_scheduled(self) -> Mask:
        return (
            self.has_wait | is_filled(self.history.last.next_run_at) | is_in(self.history.last.state, SCHEDULED_STATES)
        )

    @property
    def broken_lines(self) -> int:
        return int(self.ledger.damaged[BROKEN.name].sum()) if BROKEN.name in self.ledger.damaged else 0

    @cached_property
    def unread_headers(self) -> dict[str, str]:
        """Header -> the ledger column that it seems to be."""
        return {
            header: name
            for source in self.ledger.sources
            for header, name in find_similar_headers(source.get_unused_headers(), source.layout).items()
            if name in COLUMNS and name not in source.policy.columns
        }
