"""What a person must do, in what order. Every output takes its order, groups and figures from here."""

from functools import cached_property

import numpy as np

from ..engine.result import AuditResult
from ..model.enums import Verdict
from .changes import Changes, find_changes
from .groups import Causes, Owner, Timeline, build_timeline, group_causes, group_owners
from .metrics import ALL_TIME, Metrics, compute_metrics
from .queue import Queue


class Triage:
    def __init__(self, result: AuditResult, period: tuple[float, float] = ALL_TIME) -> None:
        self.result, self.period = result, period
        self.queue = Queue(result)

    @cached_property
    def counts(self) -> dict[Verdict, int]:
        """Rows by verdict."""
        counts = {verdict: int(np.count_nonzero(self.result.row_verdicts == int(verdict))) for verdict in Verdict}
        return {verdict: count for verdict, count in counts.items() if count}

    @cached_property
    def causes(self) -> Causes:
        return group_causes(self.result, self.counts)

    @cached_property
    def owners(self) -> list[Owner]:
        return group_owners(self.result, self.queue)

    @cached_property
    def timeline(self) -> Timeline | None:
        return build_timeline(self.result)

    @cached_property
    def metrics(self) -> Metrics:
        return compute_metrics(self.result, self.period)

    @cached_property
    def changes(self) -> Changes | None:
        return find_changes(self.result, self.result.earlier) if self.result.earlier else None
