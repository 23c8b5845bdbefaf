"""Choose the actions that resolve each open request. None deletes evidence or changes a key that was sent."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from ..model.actions import Action, ActionKind
from ..model.aliases import UNCLEAR_NO
from ..model.columns import COLUMNS, IDS
from ..model.enums import STOPS, UNPARSEABLE, Applied, ExportState, Reason, Verdict
from ..tables.arrays import Ints, Mask, is_filled, is_in
from ..tables.cells import ErrorProof
from ..tables.findings import FindingBatch, get_finding_rows
from ..tables.ledger import Ledger
from ..tables.strings import to_numpy, to_string_array
from .decide import Evaluation
from .history import CLOCK_SKEW_S
from .verdicts import STOP_STATES

VERIFY, SET_CELL, APPEND_ROW, SET_POLICY, CANCEL_RUN, INVESTIGATE, WAIT, SEND, RECORD = ActionKind
# Only a dated `no` settles these.
_DATED_REASONS = (
    Reason.IN_FLIGHT,
    Reason.STALE_LOOK,
    Reason.KEY_EXPIRED,
    Reason.RECEIPT,
    Reason.UNRESOLVED_RECEIPT,
    Reason.REVERSED,
    Reason.MISSING_RECEIPT,
)
_UNDATED_REASONS = (Reason.UNCONFIRMED, Reason.UNSEEN_ATTEMPTS, Reason.UNPROVEN_FAILURE, Reason.UNCONFIRMED_EARLIER)
_NO_RESUME_REASONS = (Reason.HELD, Reason.TAKEN_OVER, Reason.WAIT_TOO_LONG, Reason.NO_TIME_LEFT)
# One action on the row that carries the verdict.
_REASON_ACTIONS = {
    Reason.PERMANENT_ERROR: Action("permanent_error", INVESTIGATE),
    Reason.PAST_DEADLINE: Action("past_deadline", INVESTIGATE),
    Reason.AT_LIMIT: Action("at_limit", INVESTIGATE),
    Reason.UNAPPROVED_RESTART: Action("unapproved_restart", INVESTIGATE),
    Reason.FORBIDDEN_BY_NOTE: Action("forbidden_by_note", INVESTIGATE),
    Reason.STOPPED_EARLIER: Action("stopped_earlier", INVESTIGATE),
    Reason.NO_BASE_WAIT: Action("no_base_wait", SET_CELL, "base_wait_s"),
    Reason.WAIT_TOO_LONG: Action("wait_too_long", SET_CELL, "base_wait_s"),
    Reason.NO_TIME_LEFT: Action("no_time_left", SET_CELL, "deadline"),
}
# By rule or defect: the actions for an `invalid` request, where correcting the cell of the finding is not the one.
_FINDING_ACTIONS = {
    "result-without-attempt": [Action("count_attempt", SET_CELL, "attempts")],
    "key-changed": [Action("verify_both_keys", INVESTIGATE), Action("declare_batch", SET_POLICY, "run_id")],
    "payload-changed": [Action("verify_payload", INVESTIGATE)],
    "key-conflict": [Action("key_conflict", INVESTIGATE)],
    "similar_key": [Action("similar_key", INVESTIGATE), Action("declare_exact_keys", SET_POLICY)],
    "damaged_key": [Action("damaged_key", INVESTIGATE)],
    "truncated_row": [Action("truncated_row", INVESTIGATE)],
    "ambiguous_header": [Action("ambiguous_header", SET_POLICY)],
    "unread_identity": [Action("unread_identity", INVESTIGATE)],
    "swapped_ids": [Action("swapped_ids", INVESTIGATE), Action("declare_exact_keys", SET_POLICY)],
    "other_journal": [Action("other_journal", INVESTIGATE)],
}
_MAY_CLOSE = ("key-changed", "payload-changed", "key-conflict", "similar_key", "swapped_ids", "damaged_key")

type ActionSpec = tuple[Action, Mask, Ints]  # the mask and the rows have one element per request that was asked for


class ActionBatch(NamedTuple):
    """One action for several requests."""

    action: Action
    indices: Ints  # into the requests that were asked for
    rows: Ints  # the ledger row that the action applies to


def plan_actions(result: Evaluation[Ledger], requests: Ints) -> list[ActionBatch]:
    """Return the actions of `requests`, in the order in which to take them."""
    planners = (_plan_urgent, _plan_corrections, _plan_verifications, _plan_statements, _plan_stops, _plan_sends)
    return [
        ActionBatch(action, indices, rows[indices])
        for plan in planners
        for action, applies, rows in plan(result, requests)
        if len(indices := np.flatnonzero(applies))
    ]


def _plan_urgent(result: Evaluation[Ledger], requests: Ints) -> Iterator[ActionSpec]:
    decisions, rows = result.decisions, result.history.verdict_row[requests]
    yield Action("cancel", CANCEL_RUN), decisions.is_unsafe[requests], rows
    has_receipts = result.history.flag_requests(
        get_finding_rows(b for b in result.batches if b.rule == "duplicate-receipt")
    )
    yield Action("resolve_duplicate", RECORD), has_receipts[requests], rows
    is_duplicate = (decisions.was_resent & ~has_receipts)[requests] & (decisions.verdict[requests] == Verdict.DONE)
    yield Action("undo_duplicate", INVESTIGATE, "state", "closed"), is_duplicate, rows


def _plan_corrections(result: Evaluation[Ledger], requests: Ints) -> Iterator[ActionSpec]:
    decisions, findings, verdict_rows = result.decisions, result.findings, result.history.verdict_row[requests]
    is_invalid = (decisions.verdict[requests] == Verdict.INVALID) & (decisions.reason[requests] != Reason.NO_BASE_WAIT)
    finding = np.where(is_invalid | (decisions.blockers[requests] > 0), result.first_error[requests], -1)
    yield Action("hidden_fault", SET_POLICY), is_invalid & (finding < 0), verdict_rows
    if (finding >= 0).any():
        batch_index, rows = np.where(finding < 0, -1, findings.batch_index[finding]), findings.row[finding]
        for index in np.unique(batch_index[finding >= 0]):
            batch = findings.batches[index]
            cause = (
                batch.variant.removesuffix("_related").removesuffix("_earlier")
                if batch.rule == "damaged-input"
                else batch.rule
            )
            for action in _FINDING_ACTIONS.get(cause) or [_correct_cell(result, batch)]:
                yield action, batch_index == index, rows
            if batch.variant.endswith("_earlier"):  # the row that covers it is gone, and cannot be corrected
                yield Action("verify_dated", VERIFY, "applied"), batch_index == index, verdict_rows
                yield Action("retract", RECORD, "request_key"), batch_index == index, verdict_rows
            yield (
                Action("give_up", SET_CELL, "state", "closed"),
                (batch_index == index) & (cause in _MAY_CLOSE),
                verdict_rows,
            )


def _correct_cell(result: Evaluation[Ledger], batch: FindingBatch) -> Action:
    if batch.column not in COLUMNS or not result.ledger.has_column(str(batch.column)):
        return Action("bare_fault", INVESTIGATE)
    is_blocker = batch.column in ("next_wait_s", "next_run_at", "state")
    return Action("fix_first" if is_blocker else "bad_evidence", SET_CELL, str(batch.column))


def _plan_verifications(result: Evaluation[Ledger], requests: Ints) -> Iterator[ActionSpec]:
    decisions, history, cells = result.decisions, result.history, result.ledger.cells
    reason, is_reconcile = decisions.reason[requests], decisions.verdict[requests] == Verdict.RECONCILE
    is_stopped = (reason == Reason.PERMANENT_ERROR) & (decisions.outcome[requests] != Applied.NO)
    if not (is_reconcile | is_stopped).any():
        return
    rows = history.unknown_row[requests]
    if (is_running := reason == Reason.RUNNING).any():
        start_rows = history.find_last_rows(history.is_open_start)[requests]
        yield Action("running", WAIT), is_running, start_rows
        yield Action("record_crash", APPEND_ROW, "error", "crash"), is_running, start_rows

    is_in_flight = (reason == Reason.IN_FLIGHT) & (cells.attempts[rows] == 0)
    is_undated = is_in(reason, _UNDATED_REASONS) | is_stopped
    is_dated = is_filled(cells.checked_at[rows]) | (history.unsettled_count[requests] > 1) | (cells.attempts[rows] == 0)
    is_dated |= is_filled(result.external.verify_after[requests]) | history.spans_origins[requests]
    is_dated = is_in(reason, _DATED_REASONS) & ~is_in_flight | is_undated & is_dated
    needs_no = is_in_flight | is_undated | is_dated
    verify_from = result.get_verify_from(requests)
    is_vague = verify_from > result.now + result.settings.get_values("settle_s", requests) + CLOCK_SKEW_S
    lacks_time = (reason == Reason.RECEIPT) & history.has_untimed_attempt[requests]
    if (needs_time := needs_no & is_vague & (history.settled_at[requests] >= verify_from) | lacks_time).any():
        time_rows = _find_latest_time_rows(result)[requests]
        is_send_time = cells.first_sent_at_latest[time_rows] > np.nan_to_num(
            cells.result_at_latest[time_rows], posinf=np.inf
        )
        is_send_time &= ~lacks_time
        yield Action("fix_time", SET_CELL, "result_at"), needs_time & ~is_send_time, time_rows
        yield Action("fix_time", SET_CELL, "first_sent_at"), needs_time & is_send_time, time_rows
    yield Action("wait_to_verify", WAIT), needs_no & ~needs_time & (verify_from > result.now), rows
    yield Action("verify", VERIFY, "applied"), is_undated & ~is_dated, rows
    yield Action("verify_dated", VERIFY, "applied"), is_dated, rows
    yield Action("verify_in_flight", VERIFY, "applied"), is_in_flight, rows
    yield Action("partial", VERIFY, "applied"), reason == Reason.PARTIAL, rows
    yield from _plan_contradictions(result, requests, rows)
    yield from _plan_declarations(result, requests, rows)


def _plan_statements(result: Evaluation[Ledger], requests: Ints) -> Iterator[ActionSpec]:
    """Resolve what only a person's statement can: an unread note, a vanished request and a mistyped earlier value."""
    decisions, baseline, rows = result.decisions, result.baseline, result.history.verdict_row[requests]
    reason, is_unapplied = decisions.reason[requests], decisions.outcome[requests] == Applied.NO
    is_unread, is_vanished = reason == Reason.UNREAD_NOTE, reason == Reason.VANISHED
    yield Action("confirm_note", VERIFY, "applied"), is_unread, rows
    yield Action("read_note", RECORD), is_unread, rows
    yield Action("verify_vanished", VERIFY, "applied"), is_vanished & ~is_unapplied, rows
    yield Action("add_again", RECORD), is_vanished & is_unapplied, rows
    yield Action("give_up", SET_CELL, "state", "closed"), is_unread | is_vanished & is_unapplied, rows
    yield Action("retract", RECORD, "applied"), reason == Reason.DONE_EARLIER, rows
    is_over_count = is_filled(baseline.reset_from[requests]) & (reason == Reason.AT_LIMIT)
    yield Action("retract", RECORD, "attempts"), is_over_count, rows


def _plan_contradictions(result: Evaluation[Ledger], requests: Ints, rows: Ints) -> Iterator[ActionSpec]:
    """Resolve a state, an earlier audit or a receipt that disagrees with the outcome on `rows`."""
    decisions, history, cells = result.decisions, result.history, result.ledger.cells
    reason, is_reconcile = decisions.reason[requests], decisions.verdict[requests] == Verdict.RECONCILE
    is_contradicted = is_in(reason, (Reason.SUCCESS_NOT_SEEN, Reason.DONE_EARLIER))
    yield Action("confirm", VERIFY, "applied"), is_contradicted | (reason == Reason.MARKED_DONE), rows
    verdict_rows = history.verdict_row[requests]
    yield Action("close_if_absent", SET_CELL, "state", "closed"), is_contradicted, verdict_rows
    for code, member, state in (
        ("unmark_done", Reason.MARKED_DONE, Verdict.DONE),
        ("unreadable_state", Reason.UNREADABLE_STATE, UNPARSEABLE),
    ):
        if (reason == member).any():
            yield (
                Action(code, SET_CELL, "state", ""),
                reason == member,
                history.find_last_rows(cells.state == state)[requests],
            )
    is_outdated = (
        is_reconcile
        & ~is_contradicted
        & (reason != Reason.VANISHED)
        & (history.last.state[requests] == Verdict.RECONCILE)
    )
    yield Action("clear_state", SET_CELL, "state", ""), is_outdated, verdict_rows
    for batch in result.receipts.get_actions(requests) if result.receipts else ():
        yield batch.action, is_reconcile & np.isin(np.arange(len(requests)), batch.indices), verdict_rows
    yield Action("count_copies", INVESTIGATE), decisions.was_resent[requests] & is_reconcile, verdict_rows


def _plan_declarations(result: Evaluation[Ledger], requests: Ints, rows: Ints) -> Iterator[ActionSpec]:
    """Offer the policy keys under which `rows` would need no verification."""
    decisions, history, cells = result.decisions, result.history, result.ledger.cells
    reason, is_reconcile = decisions.reason[requests], decisions.verdict[requests] == Verdict.RECONCILE
    record = history.unknown_record[requests]
    is_single_call = result.settings.get_values("inner_attempts", requests) == 1
    needs_atomic = (history.merged.cells.error_proof[record] == ErrorProof.IF_ATOMIC) & is_single_call
    yield Action("declare_atomic", SET_POLICY), (reason == Reason.UNPROVEN_FAILURE) & needs_atomic, rows
    yield Action("declare_timezone", SET_POLICY), (reason == Reason.KEY_EXPIRED) & (cells.has_zone[rows] == 0), rows
    is_unclear = is_reconcile & (cells.applied[rows] == Applied.UNKNOWN)
    answers = pc.utf8_lower(result.ledger.get_text("applied").take_rows(rows[is_unclear]))
    is_unclear[is_unclear] = to_numpy(pc.is_in(answers, to_string_array(UNCLEAR_NO.lower().split())))
    yield Action("unclear_no", SET_POLICY), is_unclear, rows


def _find_latest_time_rows(result: Evaluation[Ledger]) -> Ints:
    """Return per request the row of an attempt without a time, or else the row whose time may be the latest."""
    records = result.history.merged
    cells, rows = records.cells, np.zeros(len(result.history.last), int)
    sent_at = np.nan_to_num(np.fmax(cells.result_at_latest, cells.first_sent_at_latest), nan=-np.inf)
    order = np.argsort(
        np.where(result.history.inferred.may_be_sent | (cells.attempts == 0), sent_at, cells.result_at_latest),
        kind="stable",
    )  # NaN is last
    rows[records.request[order]] = records.result_row[order]
    return rows


def _plan_stops(result: Evaluation[Ledger], requests: Ints) -> Iterator[ActionSpec]:
    history, cells, last = result.history, result.ledger.cells, result.history.last
    reason, rows = result.decisions.reason[requests], history.verdict_row[requests]
    for member, action in _REASON_ACTIONS.items():
        yield action, reason == member, rows
    yield Action("taken_over", SET_CELL, "manual", "no"), reason == Reason.TAKEN_OVER, history.manual_row[requests]
    error_rows = history.error_row[history.requests.last[requests]]
    yield Action("unknown_cause", SET_CELL, "error_class"), reason == Reason.UNKNOWN_CAUSE, error_rows
    if (reason == Reason.HELD).any():
        held_rows = history.find_last_rows(history.select_current_rows(is_in(cells.state, STOP_STATES)))[requests]
        yield Action("held", SET_CELL, "state", ""), reason == Reason.HELD, np.where(held_rows < 0, rows, held_rows)

    is_stop = is_in(result.decisions.verdict[requests], STOPS)
    may_resume = is_stop & ~is_in(reason, _NO_RESUME_REASONS)
    # A queued run takes the approval itself, unless the stop is on that run's own row.
    takes_approval = (last.attempts[requests] == 0) & (reason != Reason.FORBIDDEN_BY_NOTE)
    code = "resume" if all(map(result.ledger.has_column, IDS)) else "resume_without_run_id"
    yield Action(code, APPEND_ROW, "approval"), may_resume & ~takes_approval, rows
    yield Action("approve", SET_CELL, "approval"), may_resume & takes_approval, rows
    yield Action("give_up", SET_CELL, "state", "closed"), is_stop, rows


def _plan_sends(result: Evaluation[Ledger], requests: Ints) -> Iterator[ActionSpec]:
    decisions, history = result.decisions, result.history
    verdict, rows = decisions.verdict[requests], history.verdict_row[requests]
    is_waiting = history.last.state[requests] == ExportState.WAITING
    is_retry, is_first_run = ((verdict == member) & ~is_waiting for member in (Verdict.RETRY, Verdict.FIRST_RUN))
    is_timed, is_later = is_filled(history.last.result_at[requests]), decisions.next_run_at[requests] > result.now
    is_immediate = ~is_timed & ~is_later & (decisions.wait_s[requests] == 0)
    yield Action("waiting", WAIT), is_waiting & is_filled(decisions.wait_s[requests]), rows
    yield Action("send_now", SEND), is_first_run & ~is_later | is_retry & is_immediate, rows
    yield Action("send_later", SEND), (is_first_run | is_retry & ~is_timed) & is_later, rows
    yield Action("retry", SEND), is_retry & is_timed, rows
    result_rows = history.error_row[history.requests.last[requests]]
    yield Action("untimed_retry", SET_CELL, "result_at"), is_retry & ~is_timed & ~is_later & ~is_immediate, result_rows
