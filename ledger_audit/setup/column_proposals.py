"""Propose the source of each ledger column. A header suggests a column, and its values confirm it."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..model.aliases import normalize_token
from ..model.columns import COLUMNS
from ..parsing.statements import match_resend_prohibitions
from ..parsing.words import parse_completions
from ..tables.arrays import Mask
from ..tables.strings import to_string_array
from .header_patterns import MESSAGE_FAILURE, PAYMENT_COMPLETION, RESULT_ID, RETRY_COUNT, WEAK_COMPLETION, rank_header
from .sheet import SampledColumn
from .status_words import names_finished_work, names_unfinished_work, propose_state_meaning

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = r"(\d{1,4} ?[-./년] ?\d\d? ?[-./월] ?\d{1,4}|20\d\d[01]\d[0-3]\d(\d{6})?)([ T.일(].*)?"
_DATE += rf"|(\d\d?\W)?{_MONTH}\w*\W.*\d"
_EPOCH = r"1\d{9}(\d{3})?"
_TIME_HEADER = re.compile(".*(on|at|date|time|timestamp|일|일자|날짜|일시|시각|시간)")
_CLOCK = r"(오[전후] ?)?\d\d?(:\d\d(:\d\d(\.\d+)?)?| ?시.*)( ?[ap]m)?"
_COUNT = r"\d\d?(\.0)? ?(회|번|차|회차|x|times?)?"
_AMOUNT = r"\W{0,3}[\d,. ]+ ?(원|\w{3})?\)?"
_BOOLEAN = r"y|n|yes|no|true|false|o|x|예|아니[오요]|[✓✔☑✅☐○]"
_MAX_STATUS_WORDS = 100
_MAX_RESULT_FILL_RATIO = 0.9
_FINISHED = ("done", "closed")


class ColumnSource(NamedTuple):
    """An entry of `[columns]`. Its `parts` are joined, and a part "a|b" is the first of those that is filled."""

    parts: tuple[str, ...]
    add: int = 0


def propose_columns(columns: list[SampledColumn], is_grid: bool) -> dict[str, ColumnSource]:
    """Return the source of each ledger column that one table seems to have. The key is not joined with the workflow."""
    return _Proposer(columns, is_grid).propose_columns()


def merge_proposals(proposals: list[dict[str, ColumnSource]]) -> dict[str, ColumnSource]:
    """Return sources that fit each of several tables, whose headers may differ."""
    merged = {}
    for name in dict.fromkeys(name for proposal in proposals for name in proposal):
        sources, parts = [proposal.get(name, ColumnSource(())) for proposal in proposals], []
        for index in range(max(len(source.parts) for source in sources)):
            headers = [source.parts[index] for source in sources if index < len(source.parts)]
            parts.append("|".join(dict.fromkeys(headers)) + "?" * (len(headers) < len(sources)))
        merged[name] = ColumnSource(tuple(parts), max(source.add for source in sources))
    return merged


class _Proposer:
    """Assigns each of a table's columns to one ledger column at most."""

    def __init__(self, columns: list[SampledColumn], is_grid: bool) -> None:
        self.is_grid = is_grid
        self.chosen: dict[str, list[SampledColumn]] = {}
        self.unused = columns.copy()

    def propose_columns(self) -> dict[str, ColumnSource]:
        named = {name: self._list_candidates(name, max_rank=0) for name in COLUMNS}
        for name in ("run_id", "applied", "deadline", "checked_at", "first_sent_at", "next_run_at", "error_class"):
            self._assign(name, named[name][:1])
        self._assign("max_attempts", self._list_candidates("max_attempts", _is_limit)[:1])
        self._assign("attempts", self._list_candidates("attempts", _is_count)[:1])
        self._assign_state()
        self._assign_completion()
        self._assign_key()
        self._assign_time()
        self._assign_results()
        errors = self._list_candidates("error", lambda column: not _is_time(column) and not _is_boolean(column))
        parts = [column.header for column in errors if rank_header(column.header)["error"] <= 1][:3]
        self._assign("error", [column for column in self.unused if column.header in parts] or errors[:1])
        self._assign("workflow", self._list_candidates("workflow")[:1] or self._list_job_names())
        if "state" not in self.chosen:  # its words are unknown, and an unknown status is never sent
            self._assign("state", self._list_candidates("state", _has_words)[:1])
        self._assign("amount", self._list_candidates("amount", lambda column: _is_mostly(column, _AMOUNT))[:1])
        self._assign("owner", self._list_candidates("owner")[:1])
        self._assign("note", self._list_candidates("note", lambda column: not _is_time(column)))
        self._assign("note", [column for column in self.unused if self.is_grid and self._may_be_note(column)])
        # A dated line is written to the first note column, so one of free text comes first.
        self.chosen.get("note", []).sort(key=lambda column: "note" not in rank_header(column.header))
        return {name: self._create_source(name, columns) for name, columns in self.chosen.items()}

    def _list_candidates(
        self, name: str, is_plausible: Callable[[SampledColumn], bool] = bool, max_rank: int = 9
    ) -> list[SampledColumn]:
        """Return the unused columns that may be `name`, best first. Another column's exact name rules one out."""
        candidates = []
        for column in self.unused:
            ranks = rank_header(column.header)
            if ranks.get(name, 99) <= max_rank and (ranks[name] == 0 or 0 not in ranks.values()):
                candidates.append(column)
        return sorted(filter(is_plausible, candidates), key=lambda column: rank_header(column.header)[name])

    def _assign(self, name: str, columns: list[SampledColumn]) -> None:
        for column in columns:
            self.chosen.setdefault(name, []).append(column)
            self.unused = [other for other in self.unused if other is not column]

    def _assign_state(self) -> None:
        def is_state(column: SampledColumn) -> bool:
            rank = rank_header(column.header).get("state", 3)
            return not _is_boolean(column) and _get_meaning_ratio(column) >= (0, 0, 0.3, 0.7)[rank]

        by_values = [
            column
            for column in self.unused
            if not rank_header(column.header).keys() & {"error", "note"} and _has_finished_word(column)
        ]
        candidates = self._list_candidates("state", is_state) or list(filter(is_state, by_values))
        self._assign("state", sorted(candidates, key=_get_meaning_ratio, reverse=True)[:1])

    def _assign_completion(self) -> None:
        states = self.chosen.get("state", [])
        is_message_log = any(MESSAGE_FAILURE.fullmatch(normalize_token(column.header)) for column in self.unused)

        def is_completion(column: SampledColumn) -> bool:
            """A column that is also filled for open rows, or is the only date of every row, dates the attempt."""
            is_marked = parse_completions(to_string_array(column.cells)) == 1
            if not states and _is_time(column) and is_marked.all() and sum(map(_is_time, self.unused)) == 1:
                return False
            return not self._marks_open_rows(is_marked)

        candidates = self._list_candidates("completed") + [
            column
            for column in self.unused
            if (WEAK_COMPLETION.fullmatch(normalize_token(column.header)) and column.fill_ratio < 0.9)
            or _is_state_flag(column)
            or (_is_boolean(column) and not states and names_finished_work(column.header, is_message_log))
        ]
        # The first filled cell is read, and "N" is filled.
        self._assign("completed", sorted(filter(is_completion, candidates), key=_is_boolean))
        # While unread, a doubtful completion column blocks its rows. Reading it as something else would release them.
        self.unused = [column for column in self.unused if "completed" not in rank_header(column.header)]

    def _assign_results(self) -> None:
        """Assign a payment mark or a result ID that only some rows have. On every row, it describes the attempt."""
        for column in self.unused:
            token = normalize_token(column.header)
            if PAYMENT_COMPLETION.fullmatch(token) and (_is_time(column) or _is_boolean(column)):
                name, is_marked = "completed", parse_completions(to_string_array(column.cells)) == 1
            elif RESULT_ID.fullmatch(token) and column.get_match_ratio(r"\S*\d\S*") == 1:
                name, is_marked = "result_id", np.isin(column.cells, column.values)
            else:
                continue
            if column.values and (_is_boolean(column) or column.fill_ratio < _MAX_RESULT_FILL_RATIO):
                self._assign("note" if name in self.chosen or self._marks_open_rows(is_marked) else name, [column])

    def _marks_open_rows(self, is_marked: Mask) -> bool:
        """Return whether `is_marked` is true for most of the sampled rows whose status is unfinished."""
        states = self.chosen.get("state", [])
        meanings = _propose_meanings(states[0]) if states else {}
        is_open = [meanings.get(cell, "") not in ("", *_FINISHED) for column in states for cell in column.cells]
        return sum(is_open) >= 2 and bool(is_marked[np.array(is_open)].mean() > 0.5)

    def _assign_key(self) -> None:
        def is_key(column: SampledColumn) -> bool:
            is_named = rank_header(column.header).get("request_key") == 0
            return is_named or not column.cells or (column.fill_ratio >= 0.5 and column.distinct_ratio >= 0.25)

        def has_ids(column: SampledColumn) -> bool:
            is_id = column.get_match_ratio(r"(?=.*\d)(?=.*[a-z]|\d[\d-]{5})[\w/#-]{4,}") >= 0.8 and not _is_time(column)
            return (
                is_id and is_key(column) and column.distinct_ratio >= 0.7 and "amount" not in rank_header(column.header)
            )

        candidates = self._list_candidates("request_key", is_key, max_rank=2 if "run_id" in self.chosen else 9)
        if not candidates and "run_id" not in self.chosen:
            candidates = list(filter(has_ids, self.unused))
        self._assign("request_key", candidates[:1])
        # A queue's jobs have a business key only if their payload does.
        if candidates and candidates[0].fill_ratio < 1 and not self.is_grid:
            self._assign("request_key", [column for column in candidates[1:] if column.header == "id"])
        if candidates and normalize_token(candidates[0].header) == "id":
            self._assign("retry_of", self._list_candidates("retry_of")[:1])

    def _assign_time(self) -> None:
        dates = self._list_candidates("result_at", _is_time)[:1]
        if dates and dates[0].get_match_ratio(r"[^:]*( 00:00:00)?") >= 0.8 and not _is_mostly(dates[0], _EPOCH):
            index = [column is dates[0] for column in self.unused].index(True)
            dates += [column for column in self.unused[index:] if column.get_match_ratio(_CLOCK) >= 0.6][:1]
        self._assign("result_at", dates)

    def _list_job_names(self) -> list[SampledColumn]:
        return [column for column in self.unused if column.header == "name" and not self.is_grid]

    def _may_be_note(self, column: SampledColumn) -> bool:
        """Return whether an unassigned column may report that the work was done. A note can only stop a send."""
        ranks = rank_header(column.header)
        if not column.values or 0 in ranks.values():
            return False
        if _is_time(column):
            return column.fill_ratio < _MAX_RESULT_FILL_RATIO and names_finished_work(column.header, False)
        if _is_boolean(column):
            return self.chosen.keys().isdisjoint(("state", "completed", "applied"))
        is_remark = column.fill_ratio < 0.7 and column.get_match_ratio(r"(?=.*[^\W\d]{2})\S+ .{3,}") >= 0.5
        has_outcome = "state" in ranks and _has_finished_word(column)
        return is_remark or has_outcome or bool(match_resend_prohibitions(to_string_array(column.values)).any())

    def _create_source(self, name: str, columns: list[SampledColumn]) -> ColumnSource:
        headers = tuple(column.header for column in columns)
        if name in ("request_key", "completed"):
            return ColumnSource(("|".join(headers),))
        if name not in ("attempts", "max_attempts"):
            return ColumnSource(headers)
        counts_retries = bool(RETRY_COUNT.fullmatch(normalize_token(headers[0])))
        if name == "attempts" and "error" in self.chosen:  # an error needs an attempt, so such a 0 is "no retry"
            counts = [n for n, error in zip(columns[0].cells, self.chosen["error"][0].cells, strict=True) if error]
            counts_retries |= counts.count("0") > len(counts) / 5
        return ColumnSource(headers, int(counts_retries))


def _is_mostly(column: SampledColumn, pattern: str) -> bool:
    """An empty column contradicts no header."""
    return not column.values or column.get_match_ratio(pattern) >= 0.6


def _is_count(column: SampledColumn) -> bool:
    return _is_mostly(column, _COUNT)


def _is_limit(column: SampledColumn) -> bool:
    counts_retries = RETRY_COUNT.fullmatch(normalize_token(column.header))
    return _is_mostly(column, rf"{_COUNT}|\d+|inf") and bool(counts_retries or "0" not in column.values)


def _is_time(column: SampledColumn) -> bool:
    pattern = _DATE + f"|{_EPOCH}" * bool(_TIME_HEADER.fullmatch(normalize_token(column.header)))
    is_named = rank_header(column.header).get("result_at") == 0
    return is_named or (column.get_match_ratio(pattern) >= 0.6 and "request_key" not in rank_header(column.header))


def _is_boolean(column: SampledColumn) -> bool:
    return column.get_match_ratio(_BOOLEAN) >= 0.7


def _has_words(column: SampledColumn) -> bool:
    return column.get_match_ratio(r"[^\d{\[]{1,30}") >= 0.6 and not _is_boolean(column)


def _has_finished_word(column: SampledColumn) -> bool:
    return "done" in _propose_meanings(column).values()


def _is_state_flag(column: SampledColumn) -> bool:
    is_state = rank_header(column.header).get("state", 9) <= 1
    return is_state and _is_boolean(column) and not names_unfinished_work(column.header)


def _propose_meanings(column: SampledColumn) -> dict[str, str]:
    """Return the proposed meaning of each value of `column`, or none if it has too many values to be a status."""
    if len(words := set(column.values)) > _MAX_STATUS_WORDS:
        return {}
    tokens = set(map(normalize_token, words))
    return {word: propose_state_meaning(word, tokens) for word in words}


def _get_meaning_ratio(column: SampledColumn) -> float:
    """Return the share of `column`'s values that are recognized status words."""
    meanings = _propose_meanings(column)
    return sum(bool(meanings.get(value)) for value in column.values) / max(len(column.values), 1)
