"""Gather the facts about each key: from earlier row versions, recordings, earlier audits and `audit_earlier` cells."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from ..evidence.baseline_cells import read_baseline_cell
from ..evidence.events import RecordedFacts
from ..evidence.facts import CURRENT, FIRST_SEEN, Fact, FactKind, Facts
from ..evidence.observations import KEY, Observation, concatenate_rows, get_texts, match_rows, select_current_rows
from ..evidence.versions import RowVersion, list_version_facts
from ..model.columns import BASELINE
from ..model.enums import Applied
from ..parsing.damage.earlier_keys import AbsentRequests, cover_absent_requests, cover_named_keys, list_absent_requests
from ..parsing.fields import Fields
from ..parsing.stored_rows import TypedRows, store_rows
from ..tables.arrays import Ints, Mask
from ..tables.ledger import Ledger
from ..tables.strings import Strings, find_text_indices, is_empty, to_numpy, to_string_array
from ..tables.typed import Defect
from .absent_requests import resolve_absent_keys
from .comparison import compare_audit
from .inputs import AuditInputs
from .removed_rows import RemovedRows, select_removed_rows

# What an earlier audit adds to a key that the journal has a history of. The order of the two is not known.
_FORBIDDING_KINDS = (FactKind.APPLIED, FactKind.STOP, FactKind.TAKEOVER)


class FactCollector:
    """Takes the ledger's text first, since the requests that have vanished become rows of the ledger."""

    def __init__(self, inputs: AuditInputs, fields: Fields, observations: dict[str, Observation]) -> None:
        self._inputs, self._recorded = inputs, RecordedFacts(inputs.recordings)
        streams = [
            (tracking.add_observation(observations[location]) if location in observations else tracking).changes
            for location, tracking in inputs.journals.trackings.items()
        ]
        self._changes = concatenate_rows(streams)
        self._current_changes = concatenate_rows(list(map(select_current_rows, streams)))
        recorded_keys = to_string_array([change.key for each in inputs.recordings for change in each.changes])
        self._keys = pa.concat_arrays([get_texts(self._changes, KEY), recorded_keys]).unique()
        self._present_keys = _select_present_keys(self._keys, fields, observations.values())

        present = set(self._present_keys.to_pylist()) if inputs.recordings else set()
        removed = select_removed_rows(self._changes, inputs.journals.events, present)
        sources = [source for source in fields.sources if source.table.kind != "journal"] or fields.sources
        self.removed = RemovedRows(removed, sources, inputs.journal_name or "", inputs.options.read_options)
        is_absent = (find_text_indices(self.removed.keys, self._present_keys) < 0) & ~is_empty(self.removed.keys)
        self.absent = resolve_absent_keys(self.removed, np.flatnonzero(is_absent), self._recorded, inputs)

    def collect_facts(self, ledger: Ledger, fields: Fields) -> Facts:
        """Return the facts about the keys of `ledger`, whose first rows are `fields`, and add its further defects."""
        inputs, cells, column = self._inputs, ledger.cells, ledger.get_text("request_key")
        audits = [*inputs.journals.audits, *filter(None, [inputs.earlier])]
        if not (len(self._keys) or audits or ledger.has_column(BASELINE.name)):
            return {}
        is_listed = column.expand_values(find_text_indices(column.values, self._present_keys) >= 0)
        has_history = is_listed.copy()
        if ledger.has_column(BASELINE.name):
            is_listed |= ledger.texts[BASELINE.name].is_filled()
        comparisons = [compare_audit(audit, ledger) for audit in audits]
        for comparison in comparisons:
            is_listed |= comparison.is_changed
        ledger.defects += self._find_defects(ledger, [list_absent_requests(each.absent) for each in comparisons])

        # No history changes the verdict of a request that its rows show as applied.
        states = np.zeros(cells.request_key.max(initial=0) + 2, np.int8)
        states[cells.request_key[is_listed]] = 1
        states[cells.request_key[(cells.applied == Applied.YES)[: fields.row_count].nonzero()[0]]] = states[-1] = 0
        rows = np.flatnonzero(states[cells.request_key[: fields.row_count]])
        versions, first_rows = self._group_versions(ledger, fields, rows, has_history[rows])
        extras = defaultdict[str, list[Fact]](list)
        for key, cell in self._list_baseline_cells(ledger, rows):
            extras[key] += read_baseline_cell(cell)
        for audit, comparison in zip(audits, comparisons, strict=True):
            indices = np.unique(comparison.indices[rows])
            for key, summary, facts in audit.convert_requests(indices[indices >= 0]):
                if audit is inputs.earlier and (has_history[first_rows[key]] or len(audits) > 1):
                    facts += _list_forbidding_facts(summary)
                else:
                    versions[key].insert(0, summary)
                extras[key] += facts
        facts_by_row = {
            row: self._recorded.list_facts(key, versions[key], extras.get(key, [])) for key, row in first_rows.items()
        }
        for row, key in enumerate(
            column.take_rows(np.arange(fields.row_count, len(ledger))).to_pylist(), fields.row_count
        ):
            facts_by_row[row] = self.absent.vanished_facts[key]
        return facts_by_row

    def _group_versions(
        self, ledger: Ledger, fields: Fields, rows: Ints, has_history: Mask
    ) -> tuple[defaultdict[str, list[RowVersion]], dict[str, int]]:
        """Return the earlier and the current versions of the keys of `rows`, and a ledger row of each key."""
        keys, since = ledger.get_text("request_key").take_rows(rows), np.full(len(rows), FIRST_SEEN)
        if len(self._current_changes) and has_history.any():
            matches = match_rows(store_rows(fields, rows[has_history]), self._current_changes)
            since[has_history] = np.append(to_numpy(self._current_changes["since"]), FIRST_SEEN)[matches]
        versions = self.removed.group_versions(np.flatnonzero(find_text_indices(self.removed.keys, keys) >= 0))
        typed = TypedRows(Fields(ledger.sources, ledger.texts, {}), ledger.cells, ledger.unparseable, ledger.damaged)
        current = typed.convert_rows(rows, since, np.full(len(rows), CURRENT), np.full(len(rows), np.nan))
        for key, version in zip(keys.to_pylist(), current, strict=True):
            versions[key].append(version)
        return versions, dict(zip(keys.to_pylist(), rows.tolist(), strict=True))

    def _list_baseline_cells(self, ledger: Ledger, rows: Ints) -> Iterator[tuple[str, str]]:
        sources: list[tuple[Strings, Strings]] = [(self.removed.keys, get_texts(self.removed.rows, BASELINE.name))]
        sources.append((ledger.get_text("request_key").take_rows(rows), ledger.get_text(BASELINE.name).take_rows(rows)))
        for keys, texts in sources:
            is_set = ~is_empty(texts)
            yield from zip(keys.filter(is_set).to_pylist(), texts.filter(is_set).to_pylist(), strict=True)

    def _find_defects(self, ledger: Ledger, absent: list[AbsentRequests]) -> Iterator[Defect]:
        for each in (*filter(None, [self.absent.requests]), *absent):
            yield from cover_absent_requests(ledger, each, self._inputs.now)
        yield from cover_named_keys(ledger, *self.removed.list_unrepaired_rows(self._changes), self._inputs.now)


def _select_present_keys(keys: Strings, fields: Fields, observations: Iterable[Observation]) -> Strings:
    """Return those of `keys` that a row has, in `fields` or on a sheet that was left out."""
    if not len(keys):
        return keys
    column, is_present = fields.texts[fields.key_column], np.zeros(len(keys) + 1, bool)
    is_present[column.expand_values(find_text_indices(column.values, keys))] = True
    for observation in observations:
        is_present[find_text_indices(observation.unread_keys, keys)] = True
    return keys.filter(is_present[:-1])


def _list_forbidding_facts(summary: RowVersion) -> Iterator[Fact]:
    yield from (fact for fact in list_version_facts([summary]) if fact.kind in _FORBIDDING_KINDS)
    if not summary.proof and summary.applied != Applied.YES:
        yield Fact(FactKind.UNKNOWN, summary.since, summary.attempt, at=0)
