"""What each attempt record proves about the target, and from when a verification settles it."""

from typing import NamedTuple

import numpy as np

from ..model.enums import NULL, Applied, Error, ExportState, Verdict
from ..tables.arrays import Floats, Groups, Ints, Mask, is_filled, select_first_match
from ..tables.cells import ErrorProof
from .merge import Records
from .settings import RequestSettings


class Outcomes(NamedTuple):
    """One element per attempt record."""

    outcome: Ints  # by the record alone
    is_definite: Mask  # its error proves that this one attempt was not applied
    is_proven_unapplied: Mask  # definite, and the attempt before it is on record or there is none
    may_be_sent: Mask  # it shows a send that no result accounts for
    settled_at: Floats  # a `no` dated then or later settles an unknown outcome; NaN if the attempt has no time


def infer_outcomes(
    records: Records, settings: RequestSettings, now: float, has_all_attempts: Mask | None = None
) -> Outcomes:
    """Return each record's outcome. Anything short of proof is `unknown`. `has_all_attempts` is by request."""
    cells, request = records.cells, records.request
    applied, is_unsent, is_no = cells.applied, cells.attempts == 0, cells.applied == Applied.NO
    is_atomic = settings.get_values("atomic_attempts", request)
    is_definite = (cells.error_proof == ErrorProof.DEFINITE) | (cells.error_proof == ErrorProof.IF_ATOMIC) & is_atomic
    is_definite &= settings.get_values("inner_attempts", request) == 1
    follows_attempt = _has_previous_attempt(records) | (has_all_attempts is not None and has_all_attempts[request])
    is_proven_unapplied = is_definite & ((cells.attempts == 1) | follows_attempt)

    unsent = np.flatnonzero(is_unsent)
    may_be_sent, ended_at = np.zeros(len(cells), bool), cells.result_at_latest.copy()
    if is_filled(cells.first_sent_at).any():  # a script that stamps each send may have sent again
        runs = Groups(records.run)
        may_be_sent = cells.first_sent_at > runs.expand_values(runs.max(get_result_times(records, "result_at_latest")))
        ended_at[may_be_sent] = cells.first_sent_at_latest[may_be_sent]
    may_be_sent[unsent], ended_at[unsent] = _inspect_unsent(records, unsent)
    settled_at = ended_at + settings.get_values("settle_s", request)
    is_dated = is_filled(cells.checked_at)
    is_verified = is_no & ~is_dated & ~may_be_sent  # the one statement that is taken on trust
    if is_dated.any():
        is_past = cells.checked_at <= now
        is_verified |= is_no & is_past & ~(cells.checked_at < settled_at) & ~_predates_attempt(records)
        is_reopened = (applied == Applied.UNKNOWN) & (cells.checked_at > settled_at)
        settled_at[is_reopened] = cells.checked_at[is_reopened]

    outcome = select_first_match(
        [
            (applied >= Applied.PARTIAL, applied),
            ((cells.error == Error.SUCCESS) & (applied == NULL), Applied.YES),
            (cells.error == Error.SUCCESS, Applied.UNKNOWN),
            (is_verified | is_unsent & ~may_be_sent, Applied.NO),
            (is_proven_unapplied & ~may_be_sent & (applied != Applied.UNKNOWN), Applied.NO),
        ],
        Applied.UNKNOWN,
    )
    return Outcomes(outcome, is_definite, is_proven_unapplied, may_be_sent, settled_at)


def get_result_times(records: Records, column: str) -> Floats:
    """Return `column` for the records that hold the result of an attempt, and NaN for the others."""
    cells = records.cells
    is_pending = (cells.attempts == 0) | (cells.state == ExportState.RUNNING) & (cells.error <= Error.NONE)
    times: Floats = getattr(cells, column)
    return np.where(is_pending, np.nan, times)


def _predates_attempt(records: Records) -> Mask:
    """Return whether an attempt without a result time is known to have been sent after its `checked_at`."""
    cells = records.cells
    previous = np.where(Groups(records.run).is_first, np.nan, np.roll(np.fmax(cells.result_at, cells.checked_at), 1))
    is_untimed = (cells.attempts >= 1) & ~is_filled(cells.result_at_latest)
    return np.asarray(is_untimed & (cells.checked_at <= np.fmax(previous, cells.first_sent_at)))


def _has_previous_attempt(records: Records) -> Mask:
    attempts, follows = records.cells.attempts, ~Groups(records.run).is_first
    if follows.any():
        follows &= attempts == np.roll(attempts, 1) + 1
        alike = Groups(records.run, attempts)
        return alike.expand_values(alike.max(follows))
    return follows


def _inspect_unsent(records: Records, unsent: Ints) -> tuple[Mask, Floats]:
    """Return whether each 0-attempt record may have been sent all the same, and the latest time of that."""
    cells = records.cells
    sent_at, result_at = cells.first_sent_at_latest[unsent], cells.result_at_latest[unsent]
    is_uncertain = (cells.applied[unsent] == Applied.UNKNOWN) & (cells.state[unsent] != Verdict.FIRST_RUN)
    may_be_sent, ended_at = is_uncertain | is_filled(result_at), np.fmax(sent_at, result_at)
    if may_be_sent.any() or is_filled(sent_at).any():
        requests, runs, times = Groups(records.request), Groups(records.run), get_result_times(records, "result_at")
        request, run = records.request[unsent], records.run[unsent]
        # `first_sent_at` is accounted for by a later result of its own run, or by repeating the key's first send.
        may_be_sent |= is_filled(sent_at) & ~(sent_at <= np.fmax(runs.max(times)[run], requests.min(times)[request]))
        ended_at = np.fmax(ended_at, requests.max(get_result_times(records, "result_at_latest"))[request])
    return may_be_sent, np.nan_to_num(ended_at, nan=-np.inf, posinf=np.inf)
