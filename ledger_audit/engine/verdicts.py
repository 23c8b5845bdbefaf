"""The decision table: one verdict, with its reason, for each request. A send verdict comes from here alone."""

from dataclasses import dataclass

import numpy as np

from ..model.enums import (
    DEFINITE_CLASSES,
    PERMANENT,
    RETRYABLE,
    SENDS,
    UNPARSEABLE,
    Applied,
    Error,
    ExportState,
    Reason,
    Verdict,
)
from ..tables.arrays import Floats, Ints, Mask, is_filled, is_in, select_first_match
from ..tables.timestamps import is_after
from .external import Baselines, Resolution
from .history import History
from .settings import RequestSettings

MAX_WAIT_S = 365 * 86_400
_VERDICT_OF = np.array([reason.verdict for reason in Reason], np.int8)
STOP_STATES = (Verdict.MANUAL_STOP, Verdict.CLOSED)


@dataclass
class Verdicts:
    """One element per request. The last four are NaN unless the verdict is `retry` or `first_run`."""

    verdict: Ints
    reason: Ints
    outcome: Ints
    attempts_used: Floats
    is_at_limit: Mask
    has_unread_note: Mask
    wait_s: Floats
    wait_min_s: Floats
    wait_max_s: Floats
    next_run_at: Floats


def compute_verdicts(
    history: History, settings: RequestSettings, baseline: Baselines, external: Resolution, damage: Ints, now: float
) -> Verdicts:
    """Apply the table. `damage` is per request the `Reason` for which its rows cannot be trusted, or -1."""
    last, cells = history.last, history.cells
    used = history.requests.get_last(history.attempts_used) + baseline.carried
    was_sent, is_at_limit = used >= 1, used >= last.max_attempts
    own_outcome = history.resolve_outcome(external.verified_at)
    own_outcome[baseline.is_vanished] = Applied.NO  # its last rows are only shown; its facts give the outcome
    outcome = np.maximum(own_outcome, external.outcome)
    pending = np.flatnonzero(own_outcome != Applied.YES)  # most requests are applied, and need no wait
    wait = settings.compute_backoff(pending, used[pending], last.base_wait_s[pending], last.retry_after_s(now)[pending])
    wait_s, min_wait_s, max_wait_s = np.full((3, len(last)), np.nan)
    wait_s[pending], min_wait_s[pending], max_wait_s[pending] = wait.seconds, wait.min_s, wait.max_s
    next_run_at = _schedule_next_run(history, wait_s, min_wait_s, now)
    starts_at = np.fmax(next_run_at, np.where(is_filled(last.result_at), now, now + wait_s))

    def flag_rows(is_match: Mask) -> Mask:
        return history.flag_requests(np.flatnonzero(is_match))

    has_result_id = flag_rows(is_filled(cells.result_id))
    if has_result_id.any():
        seen_at = np.where(is_filled(cells.result_id), np.fmax(cells.result_at, cells.checked_at), np.nan)
        outranked_at = np.fmax(history.settled_at, history.reduce_rows(np.fmax, seen_at))
        has_result_id &= ~(history.verified_at >= outranked_at) | history.has_untimed_attempt
    is_held = flag_rows(history.select_current_rows(is_in(cells.state, STOP_STATES))) | (
        last.state == ExportState.STOPPED
    )

    # What stands between a request that was not applied and its next attempt.
    if_not_applied = select_first_match(
        [
            (is_in(last.error, PERMANENT), Reason.PERMANENT_ERROR),
            (is_filled(history.manual_row), Reason.TAKEN_OVER),
            (last.result_at > last.deadline, Reason.PAST_DEADLINE),
            (is_at_limit, Reason.AT_LIMIT),
            (has_result_id, Reason.RECEIPT),
            (flag_rows(cells.state == Verdict.DONE), Reason.MARKED_DONE),
            (flag_rows(cells.state == UNPARSEABLE), Reason.UNREADABLE_STATE),
            (is_held, Reason.HELD),
            (flag_rows(history.select_current_rows(cells.forbids_resend == 1)), Reason.FORBIDDEN_BY_NOTE),
            (baseline.is_stopped, Reason.STOPPED_EARLIER),
            (was_sent & (last.attempts == 0), Reason.UNAPPROVED_RESTART),
            (was_sent & ~is_in(last.error, RETRYABLE), Reason.UNKNOWN_CAUSE),
            (was_sent & ~is_filled(last.base_wait_s), Reason.NO_BASE_WAIT),
            (wait_s > MAX_WAIT_S, Reason.WAIT_TOO_LONG),
            (is_after(starts_at, last.deadline), Reason.NO_TIME_LEFT),
            (used == 0, Reason.NOT_SENT),
        ],
        Reason.NOT_APPLIED,
    )
    is_unknown = outcome == Applied.UNKNOWN
    may_repeat = is_unknown & (if_not_applied == Reason.NOT_APPLIED) & settings.get_values("safe_to_repeat")
    is_key_live = may_repeat.any() and _is_key_live(history, settings, baseline, starts_at)
    reason = select_first_match(
        [
            (history.is_closed | baseline.is_closed, Reason.CLOSED),
            (is_in(damage, (Reason.BAD_EVIDENCE, Reason.KEY_CONFLICT)) & ~baseline.is_vanished, damage),
            (external.reason == Reason.MISSING_RECEIPT, Reason.MISSING_RECEIPT),
            ((external.reason == Reason.REVERSED) & ~history.is_running, Reason.REVERSED),
            (own_outcome == Applied.YES, Reason.APPLIED),
            (is_in(external.reason, (Reason.APPLIED, Reason.RECEIPT_FOUND, Reason.DONE_EARLIER)), external.reason),
            (baseline.is_vanished, Reason.VANISHED),
            ((own_outcome == Applied.PARTIAL) | (external.reason == Reason.PARTIAL), Reason.PARTIAL),
            (history.is_running, Reason.RUNNING),
            (external.reason == Reason.UNRESOLVED_RECEIPT, Reason.UNRESOLVED_RECEIPT),
            (may_repeat & is_key_live, Reason.SAFE_TO_REPEAT),
            (may_repeat, Reason.KEY_EXPIRED),
            (own_outcome == Applied.UNKNOWN, _explain_unknown(history, own_outcome)),
            (outcome != Applied.NO, external.reason),
        ],
        if_not_applied,
    )
    is_send = is_in(reason, (Reason.NOT_SENT, Reason.NOT_APPLIED, Reason.SAFE_TO_REPEAT))
    has_unread_note = baseline.has_unread_note | history.has_unread_note & ~baseline.has_read_notes
    reason = select_first_match(
        [(is_send & is_filled(damage), damage), (is_send & has_unread_note, Reason.UNREAD_NOTE)], reason
    )

    verdict = _VERDICT_OF[reason]
    waits, blocked = (wait_s, min_wait_s, max_wait_s, next_run_at), np.flatnonzero(~is_in(verdict, SENDS))
    for values in waits:
        values[blocked] = np.nan
    return Verdicts(verdict, reason, outcome, used, is_at_limit, has_unread_note, *waits)


def get_key_start(history: History) -> Floats:
    """Return the earliest time on any row of each request, if its rows reach back to the first attempt."""
    first_attempts = history.requests.number[history.requests.is_first & (history.records.attempts == 1)]
    is_known = is_filled(history.first_sent_at)
    is_known[first_attempts] |= ~history.has_untimed_attempt[first_attempts]
    cells = history.cells
    earliest = history.reduce_rows(np.fmin, np.fmin(np.fmin(cells.first_sent_at, cells.result_at), cells.checked_at))
    return np.where(is_known, earliest, np.nan)


def _is_key_live(history: History, settings: RequestSettings, baseline: Baselines, starts_at: Floats) -> Mask:
    """Return whether the target still remembers each key at `starts_at`."""
    ttl_s = settings.get_values("key_ttl_s")
    has_true_age = ~history.flag_requests(np.flatnonzero(history.cells.has_zone == 0)) & (baseline.carried == 0)
    return np.asarray(
        (ttl_s == np.inf) | has_true_age & (starts_at - np.minimum(get_key_start(history), baseline.key_start) < ttl_s)
    )


def _schedule_next_run(history: History, wait_s: Floats, min_wait_s: Floats, now: float) -> Floats:
    """A recorded `next_run_at` stands if it keeps the minimum wait, and no run precedes one in the future."""
    last = history.last
    next_run_at = last.result_at + wait_s
    if not is_filled(history.cells.next_run_at).any():
        return next_run_at
    keeps_wait = last.next_run_at - last.result_at >= min_wait_s - 1e-3
    next_run_at = np.where(keeps_wait, last.next_run_at, next_run_at)
    latest = history.reduce_rows(np.fmax, history.cells.next_run_at)
    return np.where(latest > now, np.fmax(next_run_at, latest), next_run_at)


def _explain_unknown(history: History, outcome: Ints) -> Ints:
    """Return the reason for each request whose `outcome` is unknown."""
    requests = np.flatnonzero(outcome == Applied.UNKNOWN)
    indices = history.unknown_record[requests]
    record, inferred = history.merged.cells.take(indices), history.inferred
    # A definite permanent error stops the request even under an explicit `unknown`, since nothing will be sent.
    is_only_attempt = (history.unsettled_count[requests] == 1) & (
        history.merged_index[history.requests.last[requests]] == indices
    )
    reasons = np.zeros(len(outcome), np.int8)
    reasons[requests] = select_first_match(
        [
            (
                is_only_attempt
                & ~inferred.may_be_sent[indices]
                & inferred.is_proven_unapplied[indices]
                & is_in(record.error, PERMANENT),
                Reason.PERMANENT_ERROR,
            ),
            (inferred.may_be_sent[indices], Reason.IN_FLIGHT),
            (record.error == Error.SUCCESS, Reason.SUCCESS_NOT_SEEN),
            (record.applied == Applied.NO, Reason.STALE_LOOK),
            (is_filled(record.applied), Reason.UNCONFIRMED),
            (inferred.is_definite[indices], Reason.UNSEEN_ATTEMPTS),
            (is_in(record.error, DEFINITE_CLASSES), Reason.UNPROVEN_FAILURE),
        ],
        Reason.UNCONFIRMED,
    )
    return reasons
