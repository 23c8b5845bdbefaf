"""Notes and other marks that the audit cannot read, and so must not ignore."""

import re
import zlib
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..model.aliases import NULL_TOKENS, normalize_token
from ..model.columns import ANNOTATION_NAMES, NAMES
from ..model.enums import NULL
from ..model.recordings import NOTE_SEPARATOR, STRUCK_MARK
from ..redaction import is_secret_header
from ..tables.arrays import Mask
from ..tables.header_suggestions import is_completion_header
from ..tables.headers import get_column_indices
from ..tables.ledger import SourceTable
from ..tables.strings import StringColumn, Strings, join_strings, match_pattern, replace_where, to_string_array
from .words import UNKNOWN_WORD, look_up_words, parse_completions

# A line that `record` writes where a sheet has no cell for a fact: "[2026-09-01 09:00 ledger-audit] TEXT #1a2." Its
# check code tells it from a line that a person has edited or imitated. After "!", the request must not be sent, and a
# copy of the sheet without its journal treats the line as unread.
_HEAD = r"\[\d{4}-\d\d-\d\d \d\d:\d\d ledger-audit(?P<forbids>!?)\]"
_OWN_LINE = re.compile(rf"(?:{NOTE_SEPARATOR})?(?P<line>{_HEAD}[^.#]*) #(?P<code>\w{{3}})\.")
_MARKER = " ledger-audit"
_SEPARATOR = re.compile(rf"{NOTE_SEPARATOR}|[\r\n]+")
_NO_STATEMENT = (*NULL_TOKENS, "없음", "none", ".")


def format_own_line(time: str, text: str, forbids_send: bool) -> str:
    """Return the product's own line in a note."""
    line = f"[{time} ledger-audit{'!' * forbids_send}] {re.sub(r'[./#\s]+', ' ', text).strip()}"
    return f"{line} #{_compute_code(line)}."


def _compute_code(line: str) -> str:
    return f"{zlib.crc32(line.encode()) % 4096:03x}"


def _find_own_lines(note: str) -> list[re.Match[str]]:
    return [match for match in _OWN_LINE.finditer(note) if match["code"] == _compute_code(match["line"])]


def drop_own_lines(note: str) -> str:
    for match in reversed(_find_own_lines(note)):
        note = note[: match.start()] + note[match.end() :]
    return note


def remove_forbidding_line(note: str) -> str:
    """Return `note` without a last part that is an own line against a send."""
    ends = (match.start() for match in _find_own_lines(note) if match["forbids"] and match.end() == len(note))
    return note[: next(ends, None)]


def list_unread_parts(note: str, routine: Mapping[str, int]) -> list[str]:
    """Return the parts of `note` that a person wrote and that `routine` does not list."""
    routine_tokens = {*_NO_STATEMENT, *map(normalize_token, routine)}
    if normalize_token(note := drop_own_lines(note)) in routine_tokens:
        return []
    return [part for part in map(normalize_token, _SEPARATOR.split(note)) if part not in routine_tokens]


def match_unread_notes(notes: Strings, routine: Mapping[str, int]) -> Mask:
    """Return for each of `notes` whether it has unread parts."""
    tokens = dict.fromkeys([*_NO_STATEMENT, *map(normalize_token, routine)], NULL)
    is_unread: Mask = look_up_words(notes, tokens) == UNKNOWN_WORD
    is_compound = is_unread & match_pattern(notes, f"{_MARKER}|{_SEPARATOR.pattern}" if routine else _MARKER)
    is_unread[is_compound] = [bool(list_unread_parts(note, routine)) for note in notes.filter(is_compound).to_pylist()]
    return is_unread


def match_forbidding_lines(notes: Strings) -> Mask:
    """Return for each of `notes` whether the last of the product's own lines forbids a send."""
    is_match = match_pattern(notes, f"{_MARKER}!")
    last_lines = (_find_own_lines(note)[-1:] for note in notes.filter(is_match).to_pylist())
    is_match[is_match] = [any(line["forbids"] for line in lines) for lines in last_lines]
    return is_match


def remove_own_lines(notes: Strings) -> Strings:
    is_marked = match_pattern(notes, _MARKER)
    return replace_where(notes, is_marked, lambda texts: to_string_array(list(map(drop_own_lines, texts.to_pylist()))))


def find_routine_column(source: SourceTable) -> int | None:
    """Return the column of notes that `note = []` declares routine. The product's own lines still go there."""
    tokens = map(
        normalize_token, source.table.headers if "note" in source.policy.columns and "note" not in source.layout else ()
    )
    return next((index for index, token in enumerate(tokens) if NAMES.get(token) == "note"), None)


def read_own_lines(source: SourceTable) -> StringColumn | None:
    """Return the product's own lines in a routine column of notes, if it has any."""
    if (index := find_routine_column(source)) is None:
        return None
    column = source.table.columns[index].select_rows(source.row_indices)
    if not (is_marked := match_pattern(column.values, _MARKER)).any():
        return None
    notes = column.values.filter(is_marked).to_pylist()
    lines = ["".join(line[0] for line in _find_own_lines(note)).removeprefix(NOTE_SEPARATOR) for note in notes]
    return StringColumn(
        pc.replace_with_mask(pa.repeat("", len(is_marked)), is_marked, to_string_array(lines)), column.codes
    )


def read_marks(source: SourceTable) -> StringColumn | None:
    """Return for each row its struck-through key, its comments and its unmapped completion cells, if any."""
    table, rows, parts = source.table, source.row_indices, []
    used = get_column_indices(source.layout, source.layout)
    for index, header in enumerate(table.headers):
        is_candidate = index not in used and "completed" not in source.policy.columns and not is_secret_header(header)
        if is_candidate and is_completion_header(header):
            column = table.columns[index].select_rows(rows).trim_values()
            is_marked = parse_completions(column.values) != NULL
            parts.append(
                StringColumn(pc.if_else(is_marked, join_strings(f"{header}: ", column.values), ""), column.codes)
            )
    for index, header in enumerate(table.headers):  # words beside the table, under no header
        if not header.strip() and index > max(used):
            column = table.columns[index].select_rows(rows).trim_values()
            parts.append(
                StringColumn(pc.if_else(match_pattern(column.values, r"\pL"), column.values, ""), column.codes)
            )
    key_indices = get_column_indices(source.layout, [source.key_column])
    texts = {row: STRUCK_MARK for row, index in table.struck_cells if index in key_indices}
    for (row, _), comment in sorted(table.comments.items()) if ANNOTATION_NAMES.isdisjoint(source.layout) else ():
        texts[row] = f"{texts.get(row, '')} {' '.join(comment.split())}".strip()
    if texts:
        codes = np.zeros(table.height, np.int32)
        codes[list(texts)] = np.arange(1, len(texts) + 1)
        parts.append(StringColumn(to_string_array(["", *texts.values()]), codes[rows]))
    if len(parts) > 1:
        joined = join_strings(*(part.take_rows() for part in parts), separator=" ")
        return StringColumn.from_array(pc.ascii_trim_whitespace(joined))
    return next(iter(parts), None)
