"""The keys whose rows have all left a tracked ledger: what each forbids, and which vanished with an unknown outcome."""

import math
from typing import NamedTuple

import numpy as np

from ..config.policy import Policy
from ..engine.resolution import resolve_facts
from ..evidence.events import RecordedFacts
from ..evidence.facts import CURRENT, Fact, FactKind
from ..evidence.versions import RowVersion
from ..model.columns import BASELINE
from ..model.enums import Applied, ExportState, Verdict
from ..model.recordings import DECISION_COLUMNS
from ..parsing.damage.earlier_keys import AbsentRequests
from ..parsing.fields import Fields
from ..tables.arrays import Floats, Ints, is_filled
from ..tables.strings import find_text_indices, to_string_array
from .inputs import AuditInputs
from .removed_rows import RemovedRows


class AbsentKeys(NamedTuple):
    requests: AbsentRequests | None  # those that must not be sent, under any key
    vanished_rows: Fields | None  # the last rows of each vanished request, without their recorded decision
    vanished_facts: dict[str, list[Fact]]


def resolve_absent_keys(removed: RemovedRows, rows: Ints, recorded: RecordedFacts, inputs: AuditInputs) -> AbsentKeys:
    """Resolve the keys of `rows`, the versions in `removed` whose key no current row has."""
    if not len(rows):
        return AbsentKeys(None, None, {})
    keys = removed.keys.take(rows)
    groups, last_until = find_text_indices(keys, keys), np.zeros(len(rows), np.int64)
    np.maximum.at(last_until, groups, removed.until[rows])
    is_last = removed.until[rows] == last_until[groups]
    is_recorded = find_text_indices(keys, to_string_array(list(recorded.by_key))) >= 0
    is_open = is_recorded | ~np.isin(groups, groups[removed.is_applied[rows]])

    open_keys, policies = keys.filter(is_open).to_pylist(), inputs.policy.workflows
    workflows = dict(zip(open_keys, removed.typed.get_texts("workflow", rows[is_open]), strict=True))
    verify_from, vanished_facts = dict[str, float](), dict[str, list[Fact]]()
    for key, versions in removed.group_versions(rows[is_open]).items():
        facts, policy = recorded.list_facts(key, versions), policies.get(workflows[key], inputs.policy)
        verify_from[key], is_vanished = _resolve_key(facts, versions, policy, inputs.now)
        if is_vanished:
            vanished_facts[key] = [*facts, Fact(FactKind.VANISHED, CURRENT)]

    times = np.full(len(rows), np.inf)
    times[is_open] = [verify_from[key] for key in open_keys]
    is_forbidding = is_last & is_filled(times)
    requests = _describe_requests(removed, rows[is_forbidding], times[is_forbidding])
    if not vanished_facts:
        return AbsentKeys(requests, None, {})
    last_rows = removed.rows.take(rows[is_last & (find_text_indices(keys, to_string_array(list(vanished_facts))) >= 0)])
    names = [name for name in last_rows.column_names if name not in (*DECISION_COLUMNS, BASELINE.name)]
    return AbsentKeys(requests, removed.restore_fields(last_rows.select(names)), vanished_facts)


def _resolve_key(facts: list[Fact], versions: list[RowVersion], policy: Policy, now: float) -> tuple[float, bool]:
    """Return from when a `no` settles the key (NaN if it forbids nothing), and whether its outcome was left open."""
    until = max(version.until for version in versions)
    last_rows = [version for version in versions if version.until == until]
    at_removal = baseline = resolve_facts([fact for fact in facts if fact.since <= until], 0, policy, now)
    if facts and facts[-1].since > until:
        baseline = resolve_facts(facts, 0, policy, now)
    is_closed = at_removal.is_closed or any(row.state == Verdict.CLOSED for row in last_rows)
    is_running = max(last_rows, key=lambda row: (row.attempt.number, row.error)).state == ExportState.RUNNING
    is_final = baseline.outcome >= Applied.PARTIAL or baseline.is_stopped or baseline.is_closed
    is_final |= is_running and baseline.outcome != Applied.NO
    is_vanished = at_removal.outcome in (Applied.UNKNOWN, Applied.PARTIAL) and not is_closed
    return math.inf if is_final else baseline.verify_after, is_vanished


def _describe_requests(removed: RemovedRows, rows: Ints, verify_from: Floats) -> AbsentRequests:
    cells, runs = removed.typed.cells, removed.typed.fields.texts["run_id"].take_rows(rows)
    result_at = np.where(cells.result_at_latest[rows] - cells.result_at[rows] <= 60, cells.result_at[rows], np.nan)
    return AbsentRequests(removed.keys.take(rows), runs, result_at, verify_from, removed.ended_at[rows])
