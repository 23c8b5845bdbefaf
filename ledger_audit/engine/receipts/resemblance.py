"""Search an export for each key in any spelling and any column."""

import numpy as np
import pyarrow.compute as pc

from ...model.keys import SHORT_NUMBER
from ...tables.arrays import Ints, Mask
from ...tables.receipts import EntryStatus, ReceiptExport
from ...tables.strings import (
    StringColumn,
    Strings,
    find_text_indices,
    match_pattern,
    to_numpy,
)
from ...tables.text_search import (
    TokenLists,
    find_containing,
    find_substrings,
    find_truncations,
    list_containments,
    split_tokens,
)

_MIN_SEARCHED_LENGTH = 5


def find_resembling_entries(export: ReceiptExport, keys: Strings, ledger_keys: Strings) -> Ints:
    """For each of `keys`, return an entry that may be its request although the key columns differ, or -1.

    Such an entry has the key in another column. If it matches no ledger key, it is enough that its key has the same
    letters and digits, or that the tokens of one are a part of the other's: OD-0204R for OD-204. A key of five or more
    characters is also found inside a longer text, and cut short. `ledger_keys` are exempt from that search.
    """
    entries = np.full(len(keys), -1)
    if not len(keys):
        return entries

    def assign_entries(indices: Ints, candidates: Ints) -> None:
        entries[indices >= 0] = candidates[indices[indices >= 0]]

    is_candidate = export.status < EntryStatus.FAILED
    listed = np.flatnonzero(is_candidate)
    is_candidate[export.links.entry[export.links.is_exact]] = False
    unmatched, key_tokens = np.flatnonzero(is_candidate), split_tokens(keys)
    distinctive_tokens = _drop_short_numbers(keys, key_tokens)
    other_columns = [export.texts["status"], *(column for _, column in export.unused_columns)]
    compact_keys = pc.binary_join(key_tokens, "")
    # A column of shorter texts has no key in any spelling. Zeros are not counted, since leading ones may be dropped.
    min_length = pc.min(pc.subtract(pc.utf8_length(compact_keys), pc.count_substring(compact_keys, "0"))).as_py()
    other_columns = [one for one in other_columns if (pc.max(pc.binary_length(one.values)).as_py() or 0) >= min_length]
    for column in other_columns:
        has_key = listed[column.expand_values(to_numpy(pc.is_in(column.values, keys)))[listed]]
        assign_entries(find_text_indices(keys, column.take_rows(has_key)), has_key)
        assign_entries(find_containing(distinctive_tokens, split_tokens(column.take_rows(unmatched))), unmatched)

    entry_keys = export.texts["key"].take_rows(unmatched)
    entry_tokens = split_tokens(entry_keys)
    assign_entries(find_containing(key_tokens, entry_tokens), unmatched)
    assign_entries(find_text_indices(compact_keys, pc.binary_join(entry_tokens, "")), unmatched)
    numbered = np.flatnonzero(match_pattern(entry_keys, r"\d"))
    for entry_index, key_index in list_containments(entry_tokens.take(numbered), key_tokens, is_exhaustive=True):
        entries[key_index] = unmatched[numbered[entry_index]]

    long_keys = np.flatnonzero((to_numpy(pc.utf8_length(keys)) >= _MIN_SEARCHED_LENGTH) & (entries < 0))
    needles = compact_keys.take(long_keys)
    columns = [(export.texts["key"], unmatched), *((column, listed) for column in other_columns)]
    for column, candidates in columns:
        rows = _select_distinct_rows(column, candidates)
        cells = column.take_rows(rows)
        key_indices, cell_indices = find_substrings(needles, cells)
        matches = cells.take(cell_indices)
        if len(matches):
            is_other = ~to_numpy(pc.is_in(matches, ledger_keys.filter(pc.is_in(ledger_keys, matches))))
            entries[long_keys[key_indices[is_other]]] = rows[cell_indices[is_other]]
    key_indices, entry_indices = find_truncations(needles, entry_keys, _MIN_SEARCHED_LENGTH)
    entries[long_keys[key_indices]] = unmatched[entry_indices]
    return entries


def flag_mentioned_keys(texts: Strings, keys: Strings) -> Mask:
    """Return which of `keys` occur in `texts`, in any spelling."""
    if not (len(texts) and len(keys)):
        return np.zeros(len(keys), bool)
    key_tokens = split_tokens(keys)
    is_mentioned = to_numpy(pc.is_in(keys, texts)) | (
        find_containing(_drop_short_numbers(keys, key_tokens), split_tokens(texts)) >= 0
    )
    long_keys = np.flatnonzero(to_numpy(pc.utf8_length(keys)) >= _MIN_SEARCHED_LENGTH)
    is_mentioned[long_keys[find_substrings(pc.binary_join(key_tokens, "").take(long_keys), texts)[0]]] = True
    return np.asarray(is_mentioned)


def _drop_short_numbers(keys: Strings, key_tokens: TokenLists) -> TokenLists:
    """As a token, a short number is in most dates, quantities and addresses."""
    is_short = match_pattern(keys, SHORT_NUMBER)
    return split_tokens(pc.if_else(is_short, "", keys)) if is_short.any() else key_tokens


def _select_distinct_rows(column: StringColumn, rows: Ints) -> Ints:
    if column.codes is None:
        return rows
    first_rows = np.full(len(column.values), -1)
    first_rows[column.codes[rows[::-1]]] = rows[::-1]
    return np.asarray(first_rows[first_rows >= 0])
