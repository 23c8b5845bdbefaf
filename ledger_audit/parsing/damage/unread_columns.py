"""Find unread columns that may contain evidence. A header proposes a ledger column, and the values confirm it."""

import re
from collections.abc import Iterator
from string import digits

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...model.aliases import normalize_token
from ...model.columns import KNOWN, NAMES
from ...model.enums import NULL, SENDS, Applied, Error, Verdict
from ...redaction import redact_text
from ...tables.arrays import Array, Ints, Mask, is_filled, is_in
from ...tables.cells import Cells, ErrorProof
from ...tables.header_suggestions import find_ambiguous_headers
from ...tables.headers import get_column_indices, split_zone_suffix
from ...tables.keys import normalize_keys
from ...tables.ledger import SourceTable
from ...tables.strings import StringColumn, Strings, match_pattern, to_numpy
from ...tables.typed import Defect
from ..error_classes import match_partial_work, parse_errors
from ..fields import Fields
from ..notes import match_unread_notes
from ..statements import match_resend_prohibitions
from ..words import match_nulls, parse_words

_REPEATABLE_COLUMNS = ("note", "applied", "state", "error", "result_at", "checked_at", "first_sent_at", "next_run_at")
_VERIFICATION_HEADER = re.compile("check(?!out|in$)|verif|look(up|ed)|confirm|reconcil|조회|확인|대조|대사|검증|점검")
_OUTCOME_HEADER = re.compile(r"(applied|(대상)?반영\D*)\d*|(처리|실행|조회|확인|전송|발송)?결과|result|outcome")
# A date, a time of day, or a number in the range of compact dates, epoch times or Excel serials.
_TIME = r"\d[-./] ?\d\d?[-./] ?\d|\d/\d|\d ?월|\d:\d\d|\d ?시($|[^간])|[A-Za-z]{3}.*\b20\d\d\b"
_TIME += r"|^(20\d{6}(\d{6})?|1\d{9}(\d{3})*|[45]\d{4})(\.\d+)?$"
_PERIOD = r"\d.*~.*\d"


def find_unread_columns(fields: Fields, cells: Cells) -> Iterator[Defect]:
    """Yield an `ambiguous_header` defect for each unread column that could turn a send into another verdict."""
    for source, rows in fields.iterate_sources():
        used = get_column_indices(source.layout, source.layout)
        similar = find_ambiguous_headers(source.get_unused_headers(), source.layout, source.policy)
        for index, header in enumerate(source.table.headers):
            if index in used:
                continue
            header, token = redact_text(header), normalize_token(split_zone_suffix(header)[0])
            column = source.table.columns[index].select_rows(source.row_indices)
            name = "request_key" if _has_other_keys(fields, source, column) else similar.get(header)
            if name and _could_be_column(source, token, column, name):
                # Rows whose key is unread may belong to a request of any source.
                covered = np.arange(fields.row_count)[slice(None) if name == "request_key" else rows]
                yield Defect("ambiguous_header", covered, name, header=header)
            elif (name := _find_absent_time_column(source, token)) and (is_time := _match_times(column)).any():
                is_time = is_time & (cells.attempts[rows] != 0)
                yield Defect("ambiguous_header", rows.start + np.flatnonzero(is_time), name, header=header)
            elif _is_further_note(source, token):
                is_unread = match_unread_notes(column.values, source.policy.words.get("note", {}))
                covered = rows.start + np.flatnonzero(column.expand_values(is_unread))
                yield Defect("ambiguous_header", covered, "note", covered, header)
            elif name := NAMES.get(token, "applied" if _OUTCOME_HEADER.fullmatch(token) else None):
                covered = rows.start + np.flatnonzero(_match_unread_evidence(source, column, name, cells, rows))
                yield Defect("ambiguous_header", covered, name, covered, header)


def _is_further_note(source: SourceTable, token: str) -> bool:
    """Return whether `token`, such as "notes2", names a note column beside those that the policy maps."""
    return NAMES.get(token.rstrip(digits)) == "note" and "note" in source.policy.columns and "note" in source.layout


def _has_other_keys(fields: Fields, source: SourceTable, column: StringColumn) -> bool:
    """Return whether `source` has no key column, and its unread `column` has a key of another source."""
    if "request_key" in {*source.layout, *source.policy.columns} or "request_key" not in fields.texts:
        return False
    keyed_rows = (rows for other, rows in fields.iterate_sources() if "request_key" in other.layout)
    keys = pa.concat_arrays([fields.texts["request_key"].slice_rows(rows).values for rows in keyed_rows])
    values = normalize_keys(column.trim_values().values)
    is_small_number = match_pattern(values, r"^\d{0,6}$")  # an amount or a duration equals such a key by chance
    return bool((to_numpy(pc.is_in(values, normalize_keys(keys))) & ~is_small_number).any())


def _could_be_column(source: SourceTable, token: str, column: StringColumn, name: str) -> bool:
    """Return False if `token` is only one typo from column `name`, and no value of `column` fits that column."""
    if any(token.startswith(known) for known in NAMES if NAMES[known] == name):
        return True
    column = column.trim_values()
    if name in ("manual", "state"):
        is_valid = column.expand_values(_parse_words(source, column.values, name) >= 0)
    elif KNOWN[name].kind == "time":
        is_valid = _match_times(column)
    elif KNOWN[name].kind in ("count", "seconds"):
        is_valid = column.expand_values(match_pattern(column.values, r"\d"))
    else:
        return True
    return bool(is_valid.any() or column.expand_values(match_nulls(column.values)).all())


def _find_absent_time_column(source: SourceTable, token: str) -> str | None:
    """Return the absent column that an unread timestamp may be. A stale verification shows only if both are read."""
    settled = {*source.layout, *source.policy.columns}
    if _VERIFICATION_HEADER.search(token):
        return None if "checked_at" in settled else "checked_at"
    return "result_at" if "checked_at" in source.layout and "result_at" not in settled else None


def _match_times(column: StringColumn) -> Mask:
    values = column.trim_values().values
    return column.expand_values(match_pattern(values, _TIME) & ~match_pattern(values, _PERIOD))


def _match_unread_evidence(source: SourceTable, column: StringColumn, name: str, cells: Cells, rows: slice) -> Mask:
    """Return the rows where `column`, a second column for `name`, has evidence against a send that `cells` lack."""
    if name not in _REPEATABLE_COLUMNS or name in source.policy.columns:
        return np.zeros(column.size, bool)
    texts = column.trim_values().values
    if name == "note":
        return column.expand_values(match_resend_prohibitions(texts)) & (cells.forbids_resend[rows] != 1)
    values: Array = getattr(cells, name)[rows]
    if KNOWN[name].kind == "time":
        is_missing = ~is_filled(values) & (cells.attempts[rows] != 0)
        return is_missing & _match_times(column) if is_missing.any() else is_missing
    if name == "error":
        classes = parse_errors(texts, source.policy.words.get(name, {}))[0]
        is_uncertain = is_in(classes, (Error.TIMEOUT, Error.TRANSIENT)) | match_partial_work(texts)
        is_contradicted = column.expand_values(is_uncertain) & (cells.error_proof[rows] != ErrorProof.NONE)
        return is_contradicted | column.expand_values(classes == Error.SUCCESS)
    codes = _parse_words(source, texts, name)
    if name == "state":
        codes = np.where(is_in(codes, (*SENDS, Verdict.SUPERSEDED)), NULL, codes)
    else:
        codes = np.where(_parse_words(source, texts, "state") == Verdict.DONE, Applied.YES, codes)
        # An unchecked box or a 0 does not contradict a verification.
        codes = np.where(is_in(codes, (Applied.YES, Applied.PARTIAL)), codes, NULL)
    return np.asarray(column.expand_values(codes >= 0) & (column.expand_values(codes) != values))


def _parse_words(source: SourceTable, texts: Strings, name: str) -> Ints:
    return parse_words(texts, name, source.policy.words.get(name, {}))
