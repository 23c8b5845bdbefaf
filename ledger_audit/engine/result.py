"""Everything that the engine computes for a ledger."""

from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property

import numpy as np

from ..evidence.audits import EarlierAudit
from ..evidence.observations import NO_ROWS, Observation, Rows
from ..model.columns import BROKEN, COLUMNS
from ..model.enums import Verdict
from ..model.rules import RULES
from ..tables.arrays import Floats, Ints
from ..tables.findings import FindingBatch
from ..tables.header_suggestions import find_similar_headers
from ..tables.ledger import Ledger
from ..tables.strings import Strings, find_text_indices, to_string_array
from .actions import ActionBatch, plan_actions
from .decide import Evaluation
from .receipts.matching import ReceiptMatch
from .verdicts import get_key_start


@dataclass
class AuditResult(Evaluation[Ledger]):
    """An evaluation with its warnings, its actions, and the texts that outputs need."""

    receipts: ReceiptMatch | None
    zone: tzinfo
    earlier: EarlierAudit | None = None  # of `--since`
    observations: dict[str, Observation] = field(default_factory=dict)  # of the ledger's changes, by journal
    position: int = 0  # of this audit in the journals' history
    removed_rows: Rows = field(default_factory=lambda: NO_ROWS)  # the earlier row versions that count

    @cached_property
    def earlier_index(self) -> Ints:
        """Per request, its index in `earlier`, or -1."""
        assert self.earlier
        return find_text_indices(self.get_keys(np.arange(len(self.history.last))), self.earlier.keys)

    @property
    def ignored(self) -> list[FindingBatch]:
        return [batch for batch in self.batches if batch.rule in self.policy.ignore]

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

    @cached_property
    def row_verdicts(self) -> Ints:
        verdicts = np.full(len(self.ledger), Verdict.SUPERSEDED, np.int8)
        verdicts[self.history.verdict_row] = self.decisions.verdict
        return verdicts

    @cached_property
    def expires_at(self) -> Floats:
        """Per request, its deadline or the end of its key's life, whichever is sooner; NaN if it has neither."""
        ttl_s, deadline = self.settings.get_values("key_ttl_s"), self.history.last.deadline
        if not np.isfinite(ttl_s).any():
            return deadline
        return np.asarray(np.fmin(deadline, get_key_start(self.history) + np.where(np.isfinite(ttl_s), ttl_s, np.nan)))

    def find_requests(self, keys: list[str]) -> Ints:
        """Return the request of each key, or -1."""
        known = self.get_keys(np.arange(len(self.history.last)))
        return find_text_indices(to_string_array(keys), known)

    def get_actions(self, requests: Ints) -> list[ActionBatch]:
        return plan_actions(self, requests)

    @property
    def not_checked(self) -> list[str]:
        """The rules that lack a column, the history that they compare, or the real backoff."""
        known = self.ledger.texts.keys() | {name for policy in self.settings.policies for name in policy.defaults}
        lacks_history = 0 < len(self.ledger) == len(self.history.last)
        return [
            rule.slug
            for rule in RULES.values()
            if any(known.isdisjoint(need.split("|")) for need in rule.needs)
            or (
                lacks_history
                and rule.group == "history"
                and not (rule.slug == "counter-reset" and (self.earlier or len(self.removed_rows)))
            )
            or (self.policy.backoff.assumed and rule.slug in ("wrong-wait", "sent-too-early"))
        ]

    def get_keys(self, requests: Ints) -> Strings:
        return self.ledger.get_text("request_key").take_rows(self.history.verdict_row[requests])

    def get_errors(self, requests: Ints) -> Strings:
        """Each request's last error, as written."""
        return self.ledger.get_text("error").take_rows(self.history.error_row[self.history.requests.last[requests]])
