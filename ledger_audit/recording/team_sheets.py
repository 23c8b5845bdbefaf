"""A team's own sheet: its words, and the cells that the inverse of its mapping gives for a ledger column."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from itertools import takewhile
from typing import Literal, NamedTuple

import numpy as np

from ..i18n.translator import Translator
from ..model.columns import COLUMNS, COMPLETED, IDS
from ..model.enums import NULL, ExportState, Verdict
from ..model.keys import KEY_SEPARATOR
from ..model.recordings import NOTE_SEPARATOR
from ..parsing.notes import find_routine_column
from ..parsing.words import parse_completions, parse_words
from ..tables.strings import Strings, to_string_array
from .spelling import Spelling

_CLOCK = re.compile(r"(.*?)[ T]*((?:오[전후] )?\d\d?:\d\d.*)")


class SheetCell(NamedTuple):
    column_index: int
    text: str
    value_type: Literal["text", "number", "time"] = "text"


def get_value_type(column: str) -> Literal["text", "number", "time"]:
    kind = COLUMNS[column].kind
    return "time" if kind == "time" else "number" if kind in ("count", "seconds", "amount") else "text"


class TeamSheet:
    def __init__(self, spelling: Spelling) -> None:
        self.spelling, self.ledger, self.source = spelling, spelling.ledger, spelling.source
        self.layout, self._count_mapping = self.source.layout, self.source.policy.columns.get("attempts")
        self.counts_rows = bool(self._count_mapping and self._count_mapping.count_rows)

    @cached_property
    def has_row_per_request(self) -> bool:
        keys = self.ledger.cells.request_key[self.spelling.start : self.spelling.end]
        return not self.counts_rows and len(np.unique(keys[keys >= 0])) == (keys >= 0).sum()

    def format_count(self, number: float, current: str = "") -> str:
        """Return the text that reads as `number` attempts. A count that is only a lower bound stays one."""
        offset = self._count_mapping.add if self._count_mapping and "attempts" in self.layout else 0
        return f"{number - offset:.0f}" + "+" * current.endswith("+")

    def get_cell(self, row: int, column_index: int) -> str:
        """Return the text in the sheet for ledger row `row`, or an empty string for a new row."""
        if not self.spelling.start <= row < self.spelling.end or column_index >= len(self.source.table.columns):
            return ""
        table_row = self.source.row_indices[[row - self.spelling.start]]
        return str(self.source.table.columns[column_index].take_rows(table_row)[0].as_py())

    def find_state_word(self, code: int, row: int) -> str | None:
        """Return the word for `code` that the workflow of `row` uses most, else the sheet, else the policy."""
        if "state" not in self.layout:
            return None
        words = self.source.policy.words.get("state", {})
        column = (
            self.source.table.columns[self.layout["state"][0][0]].select_rows(self.source.row_indices).trim_values()
        )
        codes = parse_words(column.values, "state", words)
        is_match = column.expand_values((codes == code) | (codes == Verdict.RETRY) & (code == NULL))
        workflows = self.ledger.cells.workflow
        is_own = is_match & (workflows[self.spelling.start : self.spelling.end] == workflows[row])
        used = Counter(column.take_rows(np.flatnonzero(is_own if is_own.any() else is_match)).to_pylist())
        default = (
            Translator(self.spelling.lang)("record.word.done") if code == Verdict.DONE else "" if code == NULL else None
        )
        return next(
            iter([*(word for word, _ in used.most_common(1)), *(w for w in words if words[w] == code != NULL)]), default
        )

    def map_cells(self, column: str, old: str, new: str, row: int, is_literal: bool, now: float) -> list[SheetCell]:
        """Return the cells that make `column` of `row` read as `new`; none if the sheet cannot say that."""
        indices = [part[0] for part in self.layout.get(column, ())]
        if column == "note" and (routine_index := find_routine_column(self.source)) is not None:
            indices = [routine_index]
        if column == "state" and not is_literal:
            return list(self._map_state(new, row, now))
        if not indices or (column == "attempts" and new.endswith("+")):
            return []
        if column == "note" and not is_literal:  # of several joined cells, the end of the last one changes
            index = next((index for index in reversed(indices) if self.get_cell(row, index).strip()), indices[0])
            length = len(list(takewhile(bool, map(str.__eq__, old, new, strict=False))))
            kept = self.get_cell(row, index).strip().removesuffix(old[length:])
            return [SheetCell(index, kept + NOTE_SEPARATOR * bool(kept and new and not old) + new[length:])]
        value_type = get_value_type(column)
        texts = [self.spelling.format_time(column, new) if value_type == "time" else new]
        if len(indices) > 1 and column in IDS:
            texts = new.split(KEY_SEPARATOR, len(indices) - 1)
        elif len(indices) > 1 and value_type == "time" and (match := _CLOCK.fullmatch(texts[0])):
            texts = list(match.groups())
        texts += [""] * (len(indices) - len(texts))
        return [SheetCell(index, text, value_type) for index, text in zip(indices, texts, strict=True)]

    def _map_state(self, text: str, row: int, now: float) -> Iterator[SheetCell]:
        code = int(parse_words(to_string_array([text]), "state", self.source.policy.words.get("state", {}))[0])
        if (
            code in (NULL, Verdict.DONE, Verdict.CLOSED, ExportState.RUNNING)
            and (word := self.find_state_word(code, row)) is not None
        ):
            yield SheetCell(self.layout["state"][0][0], word)
        if COMPLETED.name in self.layout and code in (NULL, Verdict.DONE):
            index = self.layout[COMPLETED.name][0][0]
            if code == NULL:
                yield from [SheetCell(index, "")] * bool(self._list_marks(to_string_array([self.get_cell(row, index)])))
                return
            marks = self._list_marks(self.source.table.columns[index].take_rows(self.source.row_indices))
            flags = Counter(mark for mark in marks if not re.search(r"\d", mark)).most_common(1)
            if flags and 2 * flags[0][1] > len(marks):
                yield SheetCell(index, flags[0][0])
            else:
                yield SheetCell(index, f"{datetime.fromtimestamp(now, self.source.zone):%Y-%m-%d}", "time")

    @staticmethod
    def _list_marks(texts: Strings) -> list[str]:
        return list(texts.filter(parse_completions(texts) == 1).to_pylist())
