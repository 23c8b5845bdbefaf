"""Everything that a rule may read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..config.policy import Policy
from ..model.enums import FINISHED, SENDS, ExportState
from ..tables.arrays import Mask, is_filled, is_in
from ..tables.typed import TypedLedger
from .external import Baselines, Resolution
from .history import History
from .settings import RequestSettings
from .verdicts import Verdicts

SCHEDULED_STATES = (*SENDS, ExportState.WAITING)


@dataclass
class RuleContext[L: TypedLedger]:
    ledger: L
    history: History
    settings: RequestSettings
    baseline: Baselines
    external: Resolution
    verdicts: Verdicts
    policy: Policy
    now: float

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


type AnyContext = RuleContext[Any]
