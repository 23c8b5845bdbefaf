"""Find the requests that may be ones which a baseline or a recording knows under a key that has left the ledger."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..model.enums import Applied, Error
from ..model.recordings import Recording, Row, RowChange
from ..tables.arrays import Floats, Ints
from ..tables.keys import match_damaged_keys, match_same_series, normalize_keys, split_keys
from ..tables.ledger import Defect, Ledger
from ..tables.strings import Strings, find_text_indices, to_numpy, to_string_array
from .damage.keys import group_by_trailing_parts, match_possible_keys, split_key_lists
from .error_classes import parse_errors
from .fields import Fields
from .recordings import has_time_of_day, is_same_time


class AbsentRequests(NamedTuple):
    """Requests that must not be sent, and whose keys the ledger lacks. `find_defects` compares those that it has."""

    keys: Strings
    runs: Strings
    # In descending order, so that the first of several matches is the hardest to settle.
    verify_from: Floats  # a `no` dated then or later settles the request; infinite if none does


def find_baseline_defects(ledger: Ledger, requests: Any, now: float) -> Iterator[Defect]:
    """Cover what may be a baseline request that must not be sent. `requests` is the snapshot's Arrow table."""
    is_stopped = to_numpy(pc.or_(pc.equal(requests["verdict"], "closed"), requests["is_manual"]))
    is_no, is_unknown = (to_numpy(pc.equal(requests["outcome"], outcome)) for outcome in ("no", "unknown"))
    verify_from = np.fmax(to_numpy(requests["settled_at"]), to_numpy(requests["verify_after"]))
    verify_from = np.where(is_unknown & ~is_stopped & ~to_numpy(requests["is_running"]), verify_from, np.inf)
    is_absent = ~to_numpy(pc.is_in(requests["key"], ledger.get_text("request_key").values)) & (~is_no | is_stopped)
    indices, verify_from = np.flatnonzero(is_absent), np.fmax(verify_from, 0)
    indices = indices[np.argsort(-verify_from[indices], kind="stable")]
    keys, runs = (requests[name].take(indices).combine_chunks() for name in ("key", "run_id"))
    yield from _cover_requests(ledger, AbsentRequests(keys, runs, verify_from[indices]), now)


def find_recording_defects(
    ledger: Ledger, recordings: Sequence[Recording], settle_s: float, now: float
) -> Iterator[Defect]:
    """Cover what may be a request whose recordings forbid a send, and whose key has changed since."""
    recorded_keys = to_string_array(list({change.key for recording in recordings for change in recording.changes}))
    if not len(recorded_keys):
        return
    is_present = pc.is_in(recorded_keys, ledger.get_text("request_key").values)
    absent_keys = set(recorded_keys.filter(pc.invert(is_present)).to_pylist())
    histories: dict[str, list[tuple[RowChange, float]]] = {key: [] for key in sorted(absent_keys)}
    for recording in recordings:
        for change in recording.changes:
            if change.key in histories and change.journal_row_id is None:
                histories[change.key].append((change, recording.recorded_at))
    times = {key: _compute_verify_from(history, settle_s) for key, history in histories.items()}
    if keys := sorted((key for key in times if times[key] > -np.inf), key=times.__getitem__, reverse=True):
        bindings = [[change.binding for change, _ in histories[key]] for key in keys]
        runs = to_string_array([each[-1]["run_id"] for each in bindings])
        absent = AbsentRequests(to_string_array(keys), runs, np.array([times[key] for key in keys]))
        yield from _cover_requests(ledger, absent, now)
        yield from _create_defects(ledger, absent, "swapped_ids", _match_recorded_rows(ledger, bindings), now)


def _compute_verify_from(history: list[tuple[RowChange, float]], settle_s: float) -> float:
    """Return `verify_from` after one key's changes, each with its time, or -inf if they do not forbid a send."""
    verify_from, is_running = -np.inf, False
    for change, recorded_at in history:
        is_success = change.snapshot.get("state") == "done" or _is_success(change.snapshot.get("error", ""))
        if is_success or change.fact == "closed" or change.snapshot.get("applied") in ("yes", "partial"):
            return np.inf
        if change.fact in ("started", "result"):
            verify_from, is_running = recorded_at + settle_s, change.fact == "started"
        elif change.fact in ("unknown", "no"):
            verify_from = recorded_at if change.fact == "unknown" else -np.inf
    return np.inf if is_running else verify_from


@lru_cache
def _is_success(error: str) -> bool:
    return bool(parse_errors(to_string_array([error]), {})[0][0] == Error.SUCCESS)


def _cover_requests(ledger: Ledger, absent: AbsentRequests, now: float) -> Iterator[Defect]:
    if not (count := len(absent.keys)):
        return
    keys, runs = (ledger.get_text(name).take_rows() for name in ("request_key", "run_id"))
    damaged = match_possible_keys(
        pa.concat_arrays([absent.keys, keys]), np.flatnonzero(match_damaged_keys(absent.keys))
    )
    yield from _create_defects(ledger, absent, "damaged_key", damaged[count:], now)
    for matches in _match_similar_keys(ledger, normalize_keys(keys), absent.keys):
        yield from _create_defects(ledger, absent, "similar_key", matches, now)

    # Where a key equals its run ID, one ID served as both, and is no member of a series of keys.
    if len(rows := np.flatnonzero((matches := find_text_indices(runs, absent.keys).copy()) >= 0)):
        had_both_ids = to_numpy(pc.not_equal(absent.keys, absent.runs))[matches[rows]]
        matches[rows[had_both_ids & match_same_series(runs.take(rows), keys.take(rows))]] = -1
        yield from _create_defects(ledger, absent, "swapped_ids", matches, now)
    if (lacks_key := Fields(ledger.sources, ledger.texts, {}).lacks_key()).any():
        matches = np.where(lacks_key, find_text_indices(keys, absent.runs), -1)
        yield from _create_defects(ledger, absent, "swapped_ids", matches, now)


def _match_similar_keys(ledger: Ledger, normalized_keys: Strings, absent_keys: Strings) -> Iterator[Ints]:
    """Yield, for each kind of resemblance, the index of the absent key that each key resembles, or -1."""
    normalized_absent = normalize_keys(absent_keys)
    yield find_text_indices(normalized_keys, normalized_absent)
    items, owners = split_key_lists(absent_keys)
    if len(items):
        yield np.append(owners, -1)[find_text_indices(normalized_keys, items)]
    if any(source.has_composite_key for source in ledger.sources):
        parts, rows = split_keys(normalized_keys)  # a part may have been the whole key
        part_matches = find_text_indices(parts, normalized_absent)
        matches = np.full(len(normalized_keys), len(absent_keys))
        np.minimum.at(matches, rows[part_matches >= 0], part_matches[part_matches >= 0])
        yield np.where(matches < len(absent_keys), matches, -1)
        for groups in group_by_trailing_parts(pa.concat_arrays([normalized_absent, normalized_keys])):
            yield np.where(groups < len(absent_keys), groups, -1)[len(absent_keys) :]


def _match_recorded_rows(ledger: Ledger, bindings: list[list[Row]]) -> Ints:
    """Return, for each row, the index of a list in `bindings` that has its run ID and its result time, or -1."""
    matches, runs = np.full(len(ledger), -1), ledger.get_text("run_id").take_rows()
    times_by_run: dict[str, list[tuple[str, int]]] = {}
    for index, binding in ((index, binding) for index, each in enumerate(bindings) for binding in each):
        if has_time_of_day(binding["result_at"]):
            times_by_run.setdefault(binding["run_id"], []).append((binding["result_at"], index))
    rows = np.flatnonzero(find_text_indices(runs, to_string_array(list(times_by_run))) >= 0)
    times = ledger.get_text("result_at").take_rows(rows).to_pylist()
    for row, run, time in zip(rows.tolist(), runs.take(rows).to_pylist(), times, strict=True):
        matches[row] = next((index for other, index in times_by_run[run] if is_same_time(time, other)), -1)
    return matches


def _create_defects(ledger: Ledger, absent: AbsentRequests, reason: str, matches: Ints, now: float) -> Iterator[Defect]:
    """Cover each row that has an index into `absent` in `matches`, unless its request has a verification since."""
    fields, cells = Fields(ledger.sources, ledger.texts, {}), ledger.cells
    rows = np.flatnonzero(matches >= 0)
    if len(rows) and reason != "damaged_key":
        rows = rows[~fields.has_exact_keys()[rows]]
    if len(rows):
        verifications = np.flatnonzero((cells.applied == Applied.NO) & (cells.checked_at <= now))
        verified_at = np.full(cells.request_key.max() + 2, np.nan)  # by key; the last is for null keys
        np.fmax.at(verified_at, cells.request_key[verifications], cells.checked_at[verifications])
        rows = rows[~(verified_at[cells.request_key[rows]] >= absent.verify_from[matches[rows]])]
        yield Defect(reason, rows, fields.key_column, absent_keys=to_numpy(absent.keys.take(matches[rows])))
