"""Gather the facts about each key: from earlier row versions, recordings, earlier audits and `audit_earlier` cells."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ..engine.resolution import resolve_facts
from ..evidence.baseline_cells import read_baseline_cell
from ..evidence.events import list_recorded_facts
from ..evidence.facts import CURRENT, FIRST_SEEN, Fact, FactKind, Facts, get_position
from ..evidence.observations import KEY, Observation, concatenate_rows, get_texts, match_rows, select_current_rows
from ..evidence.versions import RowVersion, list_version_facts
from ..model.columns import BASELINE
from ..model.enums import Applied, ExportState, Verdict
from ..model.recordings import DECISION_COLUMNS
from ..parsing.damage.earlier_keys import AbsentRequests, cover_absent_requests, cover_named_keys, list_absent_requests
from ..parsing.fields import Fields
from ..parsing.stored_rows import TypedRows, store_rows
from ..tables.arrays import Ints, Mask, is_filled
from ..tables.ledger import Defect, Ledger
from ..tables.strings import Strings, find_text_indices, is_empty, to_numpy, to_string_array
from .comparison import compare_audit
from .inputs import AuditInputs
from .removed_rows import RemovedRows, select_removed_rows

# What an earlier audit adds to a key that the journal has a history of. The order of the two is not known.
_FORBIDDING_KINDS = (FactKind.APPLIED, FactKind.STOP, FactKind.TAKEOVER)


class FactCollector:
    """Takes the ledger's text first, since the requests that have vanished become rows of the ledger."""

    def __init__(self, inputs: AuditInputs, fields: Fields, observations: dict[str, Observation]) -> None:
        self._inputs = inputs
        stored = [tracking.changes for tracking in inputs.journals.trackings.values()]
        self._changes = concatenate_rows([*stored, *(observation.changes for observation in observations.values())])
        self._current_changes = concatenate_rows(
            [
                select_current_rows(concatenate_rows([tracking.changes, *(o.changes for o in own)]))
                for location, tracking in inputs.journals.trackings.items()
                for own in [[observations[location]] if location in observations else []]
            ]
        )
        self._recorded = defaultdict[str, list[Fact]](list)
        for recording in inputs.recordings:
            for key, fact in list_recorded_facts(recording):
                self._recorded[key].append(fact)
        self._users = {
            recording.position: recording.user
            for recording in inputs.recordings
            if any(c.fact == "no" for c in recording.changes)
        }

        recorded_keys = to_string_array([change.key for each in inputs.recordings for change in each.changes])
        self._keys = pa.concat_arrays([get_texts(self._changes, KEY), recorded_keys]).unique()
        is_present = np.zeros(len(self._keys) + 1, bool)
        if len(self._keys):
            unread_keys = (observation.unread_keys for observation in observations.values())
            column = fields.texts[fields.key_column]
            used = np.zeros(len(column.values), bool)
            used[slice(None) if column.codes is None else column.codes] = True
            is_present[find_text_indices(column.values, self._keys)[used]] = True
            for keys in unread_keys:
                is_present[find_text_indices(keys, self._keys)] = True
        self._present_keys = self._keys.filter(is_present[:-1])
        present = set(self._present_keys.to_pylist()) if inputs.recordings else set()
        removed = select_removed_rows(self._changes, inputs.journals.events, present)
        sources = [source for source in fields.sources if source.table.kind != "journal"] or fields.sources
        self.removed = RemovedRows(removed, sources, inputs.journal_name or "", inputs.options.read_options)
        self._vanished_facts: dict[str, list[Fact]] = {}
        self.vanished: Fields | None = None
        self._absent: AbsentRequests | None = None
        is_absent = (find_text_indices(self.removed.keys, self._present_keys) < 0) & ~is_empty(self.removed.keys)
        if is_absent.any():
            self._resolve_absent_keys(np.flatnonzero(is_absent))

    def _resolve_absent_keys(self, rows: Ints) -> None:
        """Find what each key without rows forbids, and which of them left with an unknown outcome."""
        removed, now = self.removed, self._inputs.now
        keys = removed.keys.take(rows)
        groups = find_text_indices(keys, keys)
        last_until = np.zeros(len(rows), np.int64)
        np.maximum.at(last_until, groups, removed.until[rows])
        is_last = removed.until[rows] == last_until[groups]
        is_recorded = find_text_indices(keys, to_string_array(list(self._recorded))) >= 0
        is_open = is_recorded | ~np.isin(groups, groups[removed.is_applied[rows]])

        verify_from = dict[str, float]()
        workflows = dict(
            zip(keys.filter(is_open).to_pylist(), removed.typed.get_texts("workflow", rows[is_open]), strict=True)
        )
        policies = self._inputs.policy.workflows
        for key, versions in removed.group_versions(rows[is_open]).items():
            policy, until = policies.get(workflows[key], self._inputs.policy), max(v.until for v in versions)
            facts = self._list_facts(key, versions)
            then = baseline = resolve_facts([fact for fact in facts if fact.since <= until], 0, policy, now)
            if facts and facts[-1].since > until:
                baseline = resolve_facts(facts, 0, policy, now)
            is_closed = then.is_closed or any(v.until == until and v.state == Verdict.CLOSED for v in versions)
            if then.outcome in (Applied.UNKNOWN, Applied.PARTIAL) and not is_closed:
                self._vanished_facts[key] = [*facts, Fact(FactKind.VANISHED, CURRENT)]
            last = max((v for v in versions if v.until == until), key=lambda v: (v.attempt.number, v.error))
            is_running = last.state == ExportState.RUNNING
            is_final = baseline.outcome >= Applied.PARTIAL or baseline.is_stopped or baseline.is_closed
            is_final |= is_running and baseline.outcome != Applied.NO
            verify_from[key] = math.inf if is_final else baseline.verify_after

        times = np.full(len(rows), np.inf)
        times[is_open] = [verify_from[key] for key in keys.filter(is_open).to_pylist()]
        cells, forbidding = removed.typed.cells, rows[is_last & is_filled(times)]
        is_precise = cells.result_at_latest[forbidding] - cells.result_at[forbidding] <= 60
        self._absent = AbsentRequests(
            removed.keys.take(forbidding),
            removed.typed.fields.texts["run_id"].take_rows(forbidding),
            np.where(is_precise, cells.result_at[forbidding], np.nan),
            times[is_last & is_filled(times)],
            removed.ended_at[forbidding],
        )
        if self._vanished_facts:
            is_vanished = find_text_indices(keys, to_string_array(list(self._vanished_facts))) >= 0
            last_rows = removed.rows.take(rows[is_last & is_vanished])
            names = [name for name in last_rows.column_names if name not in (*DECISION_COLUMNS, BASELINE.name)]
            self.vanished = removed.restore_fields(last_rows.select(names))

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
            row: self._list_facts(key, versions[key], extras.get(key, [])) for key, row in first_rows.items()
        }
        for row, key in enumerate(
            column.take_rows(np.arange(fields.row_count, len(ledger))).to_pylist(), fields.row_count
        ):
            facts_by_row[row] = self._vanished_facts[key]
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

    def _list_facts(self, key: str, versions: list[RowVersion], others: list[Fact] | None = None) -> list[Fact]:
        if key in self._recorded:
            versions = [version._replace(user=self._users.get(version.since)) for version in versions]
        return sorted([*(others or ()), *self._recorded.get(key, ()), *list_version_facts(versions)], key=get_position)

    def _list_baseline_cells(self, ledger: Ledger, rows: Ints) -> Iterator[tuple[str, str]]:
        sources: list[tuple[Strings, Strings]] = [(self.removed.keys, get_texts(self.removed.rows, BASELINE.name))]
        sources.append((ledger.get_text("request_key").take_rows(rows), ledger.get_text(BASELINE.name).take_rows(rows)))
        for keys, texts in sources:
            is_set = ~is_empty(texts)
            yield from zip(keys.filter(is_set).to_pylist(), texts.filter(is_set).to_pylist(), strict=True)

    def _find_defects(self, ledger: Ledger, absent: list[AbsentRequests]) -> Iterator[Defect]:
        for each in (*filter(None, [self._absent]), *absent):
            yield from cover_absent_requests(ledger, each, self._inputs.now)
        yield from cover_named_keys(ledger, *self.removed.list_unrepaired_rows(self._changes), self._inputs.now)


def _list_forbidding_facts(summary: RowVersion) -> Iterator[Fact]:
    yield from (fact for fact in list_version_facts([summary]) if fact.kind in _FORBIDDING_KINDS)
    if not summary.proof and summary.applied != Applied.YES:
        yield Fact(FactKind.UNKNOWN, summary.since, summary.attempt, at=0)
