"""What changed since an earlier copy of the ledger. Each request is in one list at most."""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from ..engine.result import AuditResult
from ..evidence.audits import EarlierAudit
from ..model.enums import FINISHED, NULL
from ..tables.arrays import Ints, is_filled, is_in, select_first_match
from ..tables.strings import Strings


class ChangeKind(IntEnum):
    VANISHED = 0  # open then, gone now
    NEW = auto()
    CHANGED = auto()
    STILL_OPEN = auto()
    RESOLVED = auto()


class ChangeSet(NamedTuple):
    keys: Strings
    then: Ints  # verdicts, or -1 where the request was not in that file
    now: Ints


class Changes(NamedTuple):
    name: str
    of_request: Ints  # -1 for a request that was finished and still is, or has no key
    lists: dict[ChangeKind, ChangeSet]


def find_changes(result: AuditResult, earlier: EarlierAudit) -> Changes:
    index, now = result.earlier_index, result.decisions.verdict
    then = np.append(earlier.verdict, [NULL])[index]
    was_open, is_open = ~is_in(then, FINISHED), ~is_in(now, FINISHED)
    of_request = select_first_match(
        [
            (~is_filled(result.history.last.request_key), NULL),
            (index == NULL, ChangeKind.NEW),
            (was_open & ~is_open, ChangeKind.RESOLVED),
            (then != now, ChangeKind.CHANGED),
            (is_open, ChangeKind.STILL_OPEN),
        ],
        NULL,
    )
    has_vanished = ~is_in(earlier.verdict, FINISHED) & ~earlier.get_values("is_absent")
    has_vanished[index[index != NULL]] = False
    lists = {
        ChangeKind.VANISHED: ChangeSet(
            earlier.keys.filter(has_vanished), earlier.verdict[has_vanished], np.full(has_vanished.sum(), NULL)
        )
    }
    for change in tuple(ChangeKind)[1:]:
        requests = np.flatnonzero(of_request == change)
        lists[change] = ChangeSet(result.get_keys(requests), then[requests], now[requests])
    return Changes(earlier.name, of_request, lists)
