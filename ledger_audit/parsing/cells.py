"""Convert text columns to typed columns. Null, unparseable and zero stay distinct."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from ..config.options import ReadOptions
from ..model.aliases import normalize_token
from ..model.columns import COLUMNS, DAMAGE, IDS
from ..model.enums import NULL, UNPARSEABLE, Applied, Error, Verdict, get_slug
from ..model.recordings import MARKS
from ..tables.arrays import Array, Floats, Ints, Mask, select_first_match
from ..tables.cells import Cells, ErrorProof
from ..tables.keys import find_first_equal_and_similar, match_placeholder_keys
from ..tables.ledger import SourceTable, flag_source_rows
from ..tables.strings import StringColumn, Strings, find_first_equal, is_empty, to_numpy, to_string_array
from .error_classes import override_errors, parse_errors
from .fields import Fields, RowSettings, name_source_in_errors
from .notes import match_forbidding_lines, match_unread_notes, remove_own_lines
from .numbers import detect_decimal_mark, parse_numbers
from .statements import match_approvals, match_resend_prohibitions
from .time_columns import parse_time_columns
from .words import find_unparseable, match_cell_errors, match_nulls, parse_words

_LABELS = ("owner", "workflow")  # free text, in which a cell error is only a label


class ParsedCells(NamedTuple):
    cells: Cells
    unparseable: dict[str, Mask]
    similar_keys: Ints | None  # per row, equal for keys with one normalized form; None if no two keys are similar

    @property
    def is_send_candidate(self) -> Mask:
        """Per row: False if the row alone rules out a send, so that no costly search for a defect needs to cover it."""
        is_candidate: Mask = (self.cells.applied != Applied.YES) & (self.cells.attempts >= 0)
        for name in self.unparseable.keys() & ("applied", "max_attempts"):
            is_candidate &= ~self.unparseable[name]
        return is_candidate

    def select_first_rows(self, count: int) -> ParsedCells:
        if count == len(self.cells):
            return self
        unparseable = {name: mask[:count] for name, mask in self.unparseable.items()}
        similar_keys = None if self.similar_keys is None else self.similar_keys[:count]
        return ParsedCells(self.cells.take(np.arange(count)), unparseable, similar_keys)


def parse_cells(fields: Fields, options: ReadOptions, pool: Executor) -> ParsedCells:
    """Return the typed columns of `fields`, each row parsed with the policy of its source and workflow."""
    texts = fields.texts
    kinds = {name: COLUMNS[name].kind for name in texts if name in COLUMNS}
    # Hashing IDs is the slowest step, so it starts first.
    key_future = pool.submit(_encode_keys, texts[fields.key_column])
    text_columns = (n for n in kinds if kinds[n] in ("id", "text") and n not in (fields.key_column, "note"))
    futures = {name: pool.submit(_encode_texts, fields, name) for name in text_columns}

    columns: dict[str, Array] = {}
    unparseable: dict[str, Mask] = {}
    numeric = [name for name, kind in kinds.items() if kind in ("count", "seconds", "amount")]
    decimals = _detect_decimal_marks(fields, numeric, options)
    for name in numeric:
        kind = "limit" if name == "max_attempts" else kinds[name]
        columns[name], unparseable[name] = _parse_rows(texts[name], decimals, partial(_parse_numbers, kind))
        if name in fields.added:
            columns[name] = columns[name] + fields.added[name]
    parse_time_columns(fields, options.date_order, columns, unparseable)

    for name in kinds.keys() & ("applied", "state", "manual"):
        (columns[name],) = _parse_rows(texts[name], fields.get_words(name), partial(_parse_words, name))
    if "error" in texts:
        columns |= _parse_error_columns(fields)
    unparseable |= {name: columns[name] == UNPARSEABLE for name in kinds if kinds[name] == "word" and name in columns}
    columns |= _parse_notes(fields)
    _infer_answers(fields, columns)

    for name, future in futures.items():
        columns[name], unparseable[name] = future.result()
    columns[fields.key_column], unparseable[fields.key_column], similar_keys = key_future.result()
    for name in IDS:
        columns.setdefault(name, columns[fields.key_column])
    cells = Cells.from_columns(fields.row_count, **columns)
    return ParsedCells(cells, {n: unparseable[n] for n in kinds if n in unparseable}, similar_keys)


def clear_damaged_rows(fields: Fields, parsed: ParsedCells) -> dict[str, Mask]:
    """Make every cell of a damaged row null, except its IDs. Return those rows by `DAMAGE` column."""
    damaged = {column.name: fields.texts[column.name].is_filled() for column in DAMAGE if column.name in fields.texts}
    for is_damaged in damaged.values():
        for name, values in vars(parsed.cells).items():
            if name not in IDS and values.flags.writeable:  # an absent column is a read-only null
                values[is_damaged] = np.nan if values.dtype.kind == "f" else NULL
        for mask in parsed.unparseable.values():
            mask[is_damaged] = False
    return damaged


def _parse_rows[T](
    text: StringColumn, settings: RowSettings[T], parse: Callable[[Strings, T], Iterable[Array]]
) -> list[Array]:
    """Call `parse` once per distinct setting, and return each of its results by row."""
    results = list(map(text.expand_values, parse(text.values, settings.values[0])))
    for code, setting in enumerate(settings.values[1:], 1):
        others = map(text.expand_values, parse(text.values, setting))
        results = [np.where(settings.codes == code, new, old) for new, old in zip(others, results, strict=True)]
    return results


def _detect_decimal_marks(fields: Fields, names: list[str], options: ReadOptions) -> RowSettings[str]:
    marks = RowSettings[str](fields.row_count)
    has_marks = any(pc.any(pc.match_substring(fields.texts[n].values, mark)).as_py() for n in names for mark in ".,")
    for source, rows in fields.iterate_sources():
        with name_source_in_errors(source.table, len(fields.sources) > 1):
            columns = (fields.texts[name].slice_rows(rows).values for name in names)
            mark = (source.options or options).decimal or (
                detect_decimal_mark(columns, source.table.delimiter) if has_marks else "point"
            )
        marks.assign(rows, mark)
    return marks


def _parse_numbers(kind: str, texts: Strings, decimal: str) -> tuple[Floats, Mask]:
    numbers = parse_numbers(texts, kind, decimal)
    return numbers, find_unparseable(texts, np.isnan(numbers))


def _parse_words(column: str, texts: Strings, policy_words: dict[str, int]) -> list[Ints]:
    return [parse_words(texts, column, policy_words)]


def _parse_error_columns(fields: Fields) -> dict[str, Ints]:
    text, words = fields.texts["error"], fields.get_words("error")
    classes, proofs = _parse_rows(text, words, parse_errors)
    if "error_class" in fields.texts:
        (overrides,) = _parse_rows(fields.texts["error_class"], words, _parse_overrides)
        classes, proofs = override_errors(classes, proofs, overrides)
    messages = pc.utf8_lower(text.values)
    for mark in " _-":
        messages = pc.replace_substring(messages, mark, "")
    codes = np.where(classes < 0, np.int32(NULL), text.expand_values(find_first_equal(messages)))
    return {"error": classes, "error_proof": proofs, "error_text": codes}


def _parse_notes(fields: Fields) -> dict[str, Ints]:
    flags = {}
    if note := fields.texts.get("note"):
        flags["forbids_resend"] = note.expand_values(match_resend_prohibitions(remove_own_lines(note.values)))
        (is_unread,) = _parse_rows(note, fields.get_words("note"), lambda t, words: [match_unread_notes(t, words)])
        flags["has_unread_note"] = is_unread & ~flag_source_rows(fields.sources, is_script_journal)
    if marks := fields.texts.get(MARKS):
        flags["has_unread_note"] = flags.get("has_unread_note", False) | marks.is_filled()
    columns: dict[str, Ints] = {name: np.where(is_set, np.int8(1), np.int8(NULL)) for name, is_set in flags.items()}
    if note:
        columns["has_unread_note"][note.expand_values(match_forbidding_lines(note.values))] = 2
    return columns


def is_script_journal(source: SourceTable) -> bool:
    """Return whether `source` has a worker's rows, as opposed to rows that a ledger's journal supplies."""
    return source.table.kind == "journal" and not source.table.is_recorded


def _infer_answers(fields: Fields, columns: dict[str, Array]) -> None:
    """Where a source has no `applied` column, its state is the team's only statement of the outcome."""
    if (
        "state" in columns
        and (lacks_answer := flag_source_rows(fields.sources, lambda s: "applied" not in s.layout)).any()
    ):
        applied = columns.get("applied", np.int8(NULL))
        states = np.where(lacks_answer & (applied == NULL), columns["state"], NULL)
        is_done = (states == Verdict.DONE) & (columns["attempts"] != 0)
        is_checking = (states == Verdict.RECONCILE) & flag_source_rows(
            fields.sources, lambda s: "state" in s.policy.words
        )
        columns["applied"] = select_first_match([(is_done, Applied.YES), (is_checking, Applied.UNKNOWN)], applied)
    if "error_proof" in columns:
        # Attempts may be hidden where the count is a lower bound, and a worker states each outcome itself.
        is_unproven = fields.has_unknown_count()
        is_unproven |= flag_source_rows(fields.sources, is_script_journal) & (
            columns.get("applied", NULL) == Applied.UNKNOWN
        )
        if is_unproven.any():
            columns["error_proof"] = np.where(is_unproven, np.int8(ErrorProof.NONE), columns["error_proof"])


def _parse_overrides(texts: Strings, policy_words: dict[str, int]) -> list[Ints]:
    """Some exports keep an exception name in `error_class`, so text without a class overrides nothing."""
    classes = parse_errors(texts, policy_words)[0]
    is_unclassified = (classes == Error.OTHER) & ~to_numpy(pc.equal(pc.utf8_lower(texts), get_slug(Error.OTHER)))
    return [np.where(is_unclassified | (classes == Error.NONE), np.int8(NULL), classes)]


def _encode_keys(text: StringColumn) -> tuple[Ints, Mask, Ints | None]:
    equal, similar = find_first_equal_and_similar(text.values)
    is_error, is_null = match_cell_errors(text.values), is_empty(text.values) | match_placeholder_keys(text.values)
    codes = text.expand_values(np.where(is_error | is_null, np.int32(NULL), equal))
    return codes, text.expand_values(is_error), None if similar is equal else text.expand_values(similar)


def _encode_texts(fields: Fields, name: str) -> tuple[Ints, Mask]:
    """Return, for each row, the index of the first equal text in the column's values; and the cell errors."""
    text = fields.texts[name]
    is_error = match_cell_errors(text.values) & (name not in _LABELS)
    is_null = is_empty(text.values) if name in IDS else match_nulls(text.values)
    codes = text.expand_values(np.where(is_error | is_null, np.int32(NULL), find_first_equal(text.values)))
    if name == "approval":
        (is_approved,) = _parse_rows(text, fields.get_words(name), lambda t, words: [match_approvals(t, words)])
        # Approvals that differ only in case or spacing are the same approval.
        tokens = to_string_array(list(map(normalize_token, text.values.to_pylist())))
        codes = np.where(is_approved & (codes >= 0), text.expand_values(find_first_equal(tokens)), np.int32(NULL))
    return codes, text.expand_values(is_error)
