"""Find the requests that may be ones whose earlier rows, under another key or a damaged one, have left the ledger."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...model.enums import Applied
from ...tables.arrays import Floats, Ints, is_filled
from ...tables.keys import match_damaged_keys, normalize_keys, split_keys
from ...tables.ledger import Ledger
from ...tables.resemblance import (
    find_variant_owners,
    group_by_trailing_parts,
    match_possible_keys,
    match_same_series,
    split_key_lists,
)
from ...tables.strings import Strings, find_text_indices, to_numpy, to_string_array
from ...tables.typed import Defect
from ..fields import Fields


class AbsentRequests(NamedTuple):
    """Requests that must not be sent, and whose keys the ledger lacks. `find_defects` compares those that it has."""

    keys: Strings
    runs: Strings
    result_at: Floats  # where it has a time of day
    verify_from: Floats  # a `no` dated then or later settles the request; infinite if none does
    removed_at: Floats  # of its rows; infinite if not known


def list_absent_requests(requests: Any) -> AbsentRequests:
    """Return those of an earlier audit's `requests`, an Arrow table, that must not be sent."""
    is_stopped = to_numpy(pc.or_(pc.equal(requests["verdict"], "closed"), requests["is_manual"]))
    is_no, is_unknown = (to_numpy(pc.equal(requests["outcome"], outcome)) for outcome in ("no", "unknown"))
    verify_from = np.fmax(to_numpy(requests["settled_at"]), to_numpy(requests["verify_after"]))
    verify_from = np.where(is_unknown & ~is_stopped & ~to_numpy(requests["is_running"]), verify_from, np.inf)
    indices = np.flatnonzero(~is_no | is_stopped)
    keys, runs = (requests[name].take(indices).combine_chunks() for name in ("key", "run_id"))
    return AbsentRequests(keys, runs, *np.broadcast_arrays(np.nan, np.fmax(verify_from[indices], 0), np.inf))


def cover_named_keys(ledger: Ledger, texts: Sequence[str], removed_at: Floats, now: float) -> Iterator[Defect]:
    """Cover each key that occurs in `texts`, the damaged rows that were deleted instead of repaired."""
    if texts:
        words = [re.findall(r"""[^\s,;|"']+""", text) + text.split("\t") for text in texts]
        keys, times = (
            to_string_array([word for each in words for word in each]),
            removed_at.repeat(list(map(len, words))),
        )
        absent = _sort_requests(AbsentRequests(keys, keys, times, times, times))
        matches = find_text_indices(
            normalize_keys(ledger.get_text("request_key").take_rows()), normalize_keys(absent.keys)
        )
        yield from _create_defects(ledger, absent, "unread_identity", matches, now)


def _sort_requests(absent: AbsentRequests) -> AbsentRequests:
    """The first of several matches is then the hardest to settle."""
    order = np.argsort(-absent.verify_from, kind="stable")
    return AbsentRequests(*(values.take(order) for values in absent))


def cover_absent_requests(ledger: Ledger, absent: AbsentRequests, now: float) -> Iterator[Defect]:
    """Cover each request that may be one of `absent`."""
    if not (count := len(absent.keys)):
        return
    absent = _sort_requests(absent)
    # A resemblance ends with a verification after the removal. The same run and time show the same request.
    resembling = absent._replace(verify_from=np.minimum(absent.verify_from, absent.removed_at))
    keys, runs = (ledger.get_text(name).take_rows() for name in ("request_key", "run_id"))
    damaged = match_possible_keys(
        pa.concat_arrays([absent.keys, keys]), np.flatnonzero(match_damaged_keys(absent.keys))
    )
    yield from _create_defects(ledger, resembling, "damaged_key", damaged[count:], now)
    items, owners = split_key_lists(absent.keys)
    if len(items):
        matches = find_variant_owners(normalize_keys(keys), items, owners)
        yield from _create_defects(ledger, resembling, "similar_key", matches, now)
    for matches in _match_similar_keys(ledger, normalize_keys(keys), absent.keys):
        yield from _create_defects(ledger, resembling, "similar_key", matches, now)

    # Where a key equals its run ID, one ID served as both, and is no member of a series of keys.
    if len(rows := np.flatnonzero((matches := find_text_indices(runs, absent.keys).copy()) >= 0)):
        had_both_ids = to_numpy(pc.not_equal(absent.keys, absent.runs))[matches[rows]]
        matches[rows[had_both_ids & match_same_series(runs.take(rows), keys.take(rows))]] = -1
        yield from _create_defects(ledger, resembling, "swapped_ids", matches, now)
    yield from _create_defects(ledger, absent, "swapped_ids", _match_attempts(ledger, runs, absent), now)
    if (lacks_key := Fields(ledger.sources, ledger.texts, {}).lacks_key()).any():
        matches = np.where(lacks_key, find_text_indices(keys, absent.runs), -1)
        yield from _create_defects(ledger, resembling, "swapped_ids", matches, now)


def _match_similar_keys(ledger: Ledger, normalized_keys: Strings, absent_keys: Strings) -> Iterator[Ints]:
    """Yield, for each kind of resemblance, the index of the absent key that each key resembles, or -1."""
    normalized_absent = normalize_keys(absent_keys)
    yield find_text_indices(normalized_keys, normalized_absent)
    if any(source.has_composite_key for source in ledger.sources):
        parts, rows = split_keys(normalized_keys)  # a part may have been the whole key
        part_matches = find_text_indices(parts, normalized_absent)
        matches = np.full(len(normalized_keys), len(absent_keys))
        np.minimum.at(matches, rows[part_matches >= 0], part_matches[part_matches >= 0])
        yield np.where(matches < len(absent_keys), matches, -1)
        for groups in group_by_trailing_parts(pa.concat_arrays([normalized_absent, normalized_keys])):
            yield np.where(groups < len(absent_keys), groups, -1)[len(absent_keys) :]


def _match_attempts(ledger: Ledger, runs: Strings, absent: AbsentRequests) -> Ints:
    """Return, for each row, the absent request with its run ID and its result time, or -1. Its key was corrected."""
    timed = np.flatnonzero(is_filled(absent.result_at))
    matches = find_variant_owners(runs, absent.runs.take(timed), timed)
    result_at, cells = absent.result_at[matches], ledger.cells
    is_same_time = (cells.result_at - 1 < result_at) & (result_at <= cells.result_at_latest)
    return np.asarray(np.where(is_same_time, matches, -1))


def _create_defects(ledger: Ledger, absent: AbsentRequests, reason: str, matches: Ints, now: float) -> Iterator[Defect]:
    """Cover each row that has an index into `absent` in `matches`, unless its request has a verification since."""
    fields, cells = Fields(ledger.sources, ledger.texts, {}), ledger.cells
    rows = np.flatnonzero(matches >= 0)
    if reason != "unread_identity":  # the row of a vanished request has its key
        rows = rows[
            to_numpy(pc.not_equal(ledger.get_text("request_key").take_rows(rows), absent.keys.take(matches[rows])))
        ]
    if len(rows) and reason != "damaged_key":
        rows = rows[~fields.has_exact_keys()[rows]]
    if len(rows):
        verifications = np.flatnonzero((cells.applied == Applied.NO) & (cells.checked_at <= now))
        verified_at = np.full(cells.request_key.max() + 2, np.nan)  # by key; the last is for null keys
        np.fmax.at(verified_at, cells.request_key[verifications], cells.checked_at[verifications])
        rows = rows[~(verified_at[cells.request_key[rows]] >= absent.verify_from[matches[rows]])]
        yield Defect(reason, rows, fields.key_column, absent_keys=to_numpy(absent.keys.take(matches[rows])))
