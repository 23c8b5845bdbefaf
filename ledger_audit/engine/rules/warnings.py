"""What deserves attention but does not fail a check."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from ...model.aliases import find_closest_match
from ...model.columns import MAIN
from ...model.enums import Applied, Error, Verdict
from ...tables.arrays import is_filled
from ...tables.findings import HEADER, FindingBatch
from ...tables.header_suggestions import format_policy_lines
from ...tables.ledger import Ledger
from ...tables.strings import contains_pattern, get_data_buffer, is_plain, match_pattern, to_numpy
from ..context import RuleContext
from ..history import CLOCK_SKEW_S

BURST = 20

_DATE = (
    r"(?:19|20)\d\d(?:[-./년] ?\d\d?[-./월] ?\d\d?[.일]?|(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]))|\d\d?/\d\d?/\d{4}"
)
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?"
_WEAK_KEYS = {
    "date": rf"^(?:(?:{_DATE})(?:[T _-]?(?:{_CLOCK}|(?:[01]\d|2[0-3])(?:[0-5]\d){{1,2}}Z?))?|{_CLOCK})$",
    "mangled": r"^\d[.,]\d+[Ee]\+\d\d$|^\dE\+\d\d$",
    "title_key": r"[\s\x{a0}\x{3000}]",
}


def check_unconfirmed_outcome(context: RuleContext[Ledger]) -> Iterator[FindingBatch]:
    history, verdict, applied = context.history, context.verdicts.verdict, context.ledger.cells.applied
    requests = np.flatnonzero(verdict == Verdict.RECONCILE)
    rows, unknown_rows = history.verdict_row[requests], history.unknown_row[requests]
    yield FindingBatch("unconfirmed-outcome", rows, "applied", related=np.where(unknown_rows == rows, -1, unknown_rows))
    has_unknown = history.flag_requests(np.flatnonzero((applied == Applied.UNKNOWN) | (applied == Applied.PARTIAL)))
    yield FindingBatch(
        "unconfirmed-outcome", history.verdict_row[has_unknown & (verdict == Verdict.INVALID)], "applied", "invalid"
    )


def check_unknown_error(context: RuleContext[Ledger]) -> Iterator[FindingBatch]:
    yield FindingBatch("unknown-error", np.flatnonzero(context.ledger.cells.error == Error.OTHER), "error")


def check_limit_raised(context: RuleContext[Ledger]) -> Iterator[FindingBatch]:
    history, (indices, record, previous) = context.history, context.history.steps
    values = {"before": previous.max_attempts, "after": record.max_attempts}
    batch = FindingBatch(
        "limit-raised", history.row[indices], "max_attempts", related=history.row[indices - 1], values=values
    )
    yield batch.select((record.max_attempts > previous.max_attempts) & ~history.is_approved[indices])


def check_future_time(context: RuleContext[Ledger]) -> Iterator[FindingBatch]:
    yield FindingBatch(
        "future-time", np.flatnonzero(context.ledger.cells.result_at > context.now + CLOCK_SKEW_S), "result_at"
    )


def check_weak_key(context: RuleContext[Ledger]) -> Iterator[FindingBatch]:
    column = "request_key" if context.ledger.has_column("request_key") else "run_id"
    if any(
        len(source.layout.get(column, ())) > 1 for source in context.ledger.sources
    ):  # the policy joined it from several columns
        return
    keys, rows = context.ledger.get_text(column), context.history.verdict_row
    # A weak key has a space in it or starts with a digit.
    has_spaces = not is_plain(keys.values) and contains_pattern(get_data_buffer(keys.values), _WEAK_KEYS["title_key"])
    is_weak = to_numpy(pc.less(keys.values, ":")) | has_spaces
    is_weak[is_weak] = match_pattern(keys.values.filter(is_weak), "|".join(_WEAK_KEYS.values()))
    rows = rows[(keys.expand_values(is_weak) & is_filled(context.ledger.cells.request_key))[rows]]
    for variant, pattern in _WEAK_KEYS.items():
        is_match = match_pattern(keys.take_rows(rows), pattern)
        yield FindingBatch("weak-key", rows[is_match], column, variant)
        rows = rows[~is_match]


def check_secret_in_cell(context: RuleContext[Ledger]) -> Iterator[FindingBatch]:
    for source, start in zip(context.ledger.sources, context.ledger.source_starts, strict=False):
        for index, (_, has_secret) in enumerate(source.redactions):
            if has_secret is not None:
                rows = start + np.flatnonzero(has_secret[source.row_indices])
                yield FindingBatch("secret-in-cell", rows, index, "id" if index in source.id_indices else "message")


def check_retry_burst(context: RuleContext[Ledger]) -> Iterator[FindingBatch]:
    is_timed_retry = (context.verdicts.verdict == Verdict.RETRY) & is_filled(context.verdicts.next_run_at)
    retries = np.flatnonzero(is_timed_retry & ~context.settings.get_values("backoff.has_jitter"))
    retries = retries[np.argsort(context.history.verdict_row[retries], kind="stable")]
    _, first, counts = np.unique(np.floor(context.verdicts.next_run_at[retries]), return_index=True, return_counts=True)
    batch = FindingBatch(
        "retry-burst", context.history.verdict_row[retries[first]], "result_at", values={"count": counts}
    )
    yield batch.select(counts >= BURST)


def check_missing_column(context: RuleContext[Ledger]) -> Iterator[FindingBatch]:
    for index, source in enumerate(context.ledger.sources):
        if not (source.policy.columns or source.table.kind == "journal"):
            lines, unused = (
                format_policy_lines(source.redacted_table.headers, source.layout),
                source.get_unused_headers(),
            )
            for column in (column for column in MAIN if column.name not in source.layout):
                name = column.name if "".join(unused).isascii() else column.korean
                nearest = find_closest_match(column.name, unused, 0.6) or find_closest_match(name, unused) or ""
                line = lines.get(column.name, "")
                variant = (
                    ("unclear" if "#" in line else "counts_retries") if line else "nearest" if nearest else "message"
                )
                values = {"line": line, "nearest": nearest}
                yield FindingBatch(
                    "missing-column", np.array([HEADER]), column.name, variant, values=values, source=index
                )


def check_unused_workflow(context: RuleContext[Ledger]) -> Iterator[FindingBatch]:
    if context.policy.workflows and len(context.ledger):
        names = set(context.ledger.get_text("workflow").values.to_pylist())
        for name in sorted(context.policy.workflows.keys() - names - {""}):
            yield FindingBatch("unused-workflow", np.array([HEADER]), "workflow", values={"name": name})


WARNINGS = [
    check_unconfirmed_outcome,
    check_unknown_error,
    check_limit_raised,
    check_future_time,
    check_weak_key,
    check_secret_in_cell,
    check_retry_burst,
    check_missing_column,
    check_unused_workflow,
]
