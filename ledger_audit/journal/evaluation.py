"""The gate's calls into the engine. Importing this module loads pandas."""

import math
import random
from collections.abc import Sequence

from ..config.policy import Policy
from ..model.enums import PERMANENT, RETRYABLE, Applied, Error, Reason, Verdict, get_slug
from ..parsing.error_classes import parse_errors
from ..pipeline import evaluate_tables
from ..sources.journal import convert_rows
from ..storage.rows import Row, format_time
from ..tables.strings import to_string_array
from .status import Status

# Stored times are rounded, so a wait ends slightly after the time that the engine compares with.
_MARGIN_S = 0.001
_VERIFIABLE_VERDICTS = (Verdict.RECONCILE, Verdict.MANUAL_STOP)
_random = random.SystemRandom()  # a script's own seed must not align the waits of its workers


def describe_failure(text: str, policy: Policy) -> Row:
    """Return the `error` and `error_class` cells of a failed attempt. An error that is not recognised is transient."""
    (code,), _ = parse_errors(to_string_array([text]), policy.words.get("error", {}))
    is_recognised = code in (*RETRYABLE, *PERMANENT)
    # A ledger would read "200", "-" or "#REF!" as a success, as null or as a damaged cell.
    is_misread = text.startswith("#") or not (is_recognised or code == Error.OTHER)
    error_class = get_slug(Error(code) if is_recognised else Error.TRANSIENT)
    return {"error": f"failed: {text}" if is_misread else text, "error_class": error_class}


def evaluate_request(key: str, similar_rows: Sequence[Row], policy: Policy, now: float) -> Status:
    """Return the engine's decision for `key`. `policy` is that of the request's workflow."""
    result = evaluate_tables([convert_rows(similar_rows, "journal")], policy, now)
    row_index = next(index for index, row in enumerate(similar_rows) if row["request_key"] == key)
    index = int(result.history.request_index[row_index])
    decisions = result.decisions
    verdict, reason = Verdict(decisions.verdict[index]), Reason(decisions.reason[index])
    status = Status(get_slug(verdict), get_slug(reason), bool(decisions.is_due[index]))
    is_scheduled = bool(decisions.is_scheduled[index])

    if verdict == Verdict.RETRY and (not is_scheduled or decisions.blockers[index]):
        min_s, max_s = decisions.wait_min_s[index], decisions.wait_max_s[index]
        if math.isinf(max_s):  # a Retry-After has no upper bound, so the jitter is added to it
            min_s = decisions.wait_s[index]
            max_s = min_s * max(policy.backoff.jitter[1], 1) + policy.backoff.jitter_add_s
        next_run_at = float(result.history.last_result_at[index] + _random.uniform(min_s, max_s))
        schedule = {"state": "retry", "next_run_at": format_time(next_run_at)}
        return status._replace(is_due=False, next_run_at=next_run_at + _MARGIN_S, schedule=schedule)
    if verdict in (Verdict.RETRY, Verdict.FIRST_RUN):
        next_run_at = float(decisions.next_run_at[index])
        return status._replace(next_run_at=next_run_at + _MARGIN_S if next_run_at > now else None)
    if is_scheduled:
        status = status._replace(schedule={"state": status.verdict})
    # A verification cannot end an attempt that a person started.
    if decisions.outcome[index] in (Applied.UNKNOWN, Applied.PARTIAL) and verdict in _VERIFIABLE_VERDICTS:
        verify_at = float(result.get_verify_from(index)) + _MARGIN_S
        if not result.history.is_running[index] and math.isfinite(verify_at):
            return status._replace(next_run_at=verify_at, needs_verification=True)
    return status
