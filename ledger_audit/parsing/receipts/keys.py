"""Link the keys of a receipts export to the ledger keys that they equal or resemble."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from ...tables.arrays import Ints, Mask
from ...tables.keys import match_damaged_keys
from ...tables.receipts import Links
from ...tables.resemblance import PART_DELIMITERS, join_similar_keys
from ...tables.strings import Strings, find_text_indices, is_empty, match_pattern, split_texts, to_numpy

# A word for null, a cell error, a masked or cut key, and a key that a spreadsheet converted to a date.
_ALTERED_KEY = (
    r"^(?i:-|null|none|nan|n/a|\\N)$|^#[A-Z#/0]+[!?]?$|\*|…|\.\.\.$|^\d\d?-[A-Z][a-z]{2}(-\d\d)?$|^[A-Z][a-z]{2}-\d\d$"
    r"|^\d\d?월 \d\d?일$|^\d{4}-\d\d-\d\d( 00:00:00)?$"
)
# A spreadsheet sets the digits after the 15th to zero.
_ROUNDED_NUMBER, _UNROUNDED_NUMBER = r"^\d{15}0+$", r"^\d{15}0*[1-9]\d*$"
_WORD_DELIMITERS = r"""[.:]*(?:[,;\s"'#()\[\]]+|$)|: """
_DISTINCTIVE_WORD = r"\d\D|\D\d|\d{5}|.{8}"  # not a quantity or a common word


class LedgerKeys(NamedTuple):
    """The distinct request keys, and a ledger row that has each."""

    texts: Strings
    rows: Ints
    may_resemble_each_other: bool  # under `exact_keys`; otherwise such requests are not sent anyway


def split_words(texts: Strings) -> tuple[Ints, Strings]:
    """Return the words of descriptions or JSON lists that may be keys, each with the index of its text."""
    words, indices = split_texts(pc.replace_substring_regex(texts, _WORD_DELIMITERS, " "), " +")
    indices, words = indices[~is_empty(words)], words.filter(~is_empty(words))
    is_kept = (np.bincount(indices)[indices] == 1) | match_pattern(words, _DISTINCTIVE_WORD)
    return indices[is_kept], words.filter(is_kept)


def find_key_indices(keys: Strings, ledger_keys: LedgerKeys) -> tuple[Ints, Ints]:
    """Return for each of `keys` the ledger key that it is or has as a word, or -1; and those that have it as a word."""
    key_index = find_text_indices(keys, ledger_keys.texts).copy()
    unmatched = np.flatnonzero(key_index < 0)
    described = unmatched[match_pattern(keys.take(unmatched), r"""[\s\[(]""")]
    if not len(described):
        return key_index, described
    indices, words = split_words(keys.take(described))
    word_keys = find_text_indices(words, ledger_keys.texts)
    # A text that lists several keys, even those of another ledger, does not say what was applied to each.
    shapes = pc.replace_substring_regex(words, r"\d", "0")
    is_key_like = to_numpy(pc.is_in(shapes, shapes.filter(word_keys >= 0)))
    is_only = (word_keys >= 0) & (np.bincount(indices, is_key_like)[indices] == 1)
    key_index[described[indices[is_only]]] = word_keys[is_only]
    return key_index, described[indices[is_only]]


def link_keys(
    keys: Strings, key_index: Ints, is_applied: Mask, is_reversal: Mask, ledger_keys: LedgerKeys
) -> tuple[Links, Mask]:
    """Return the links between the entries' `keys` and the ledger, and which of `keys` are damaged."""
    is_exact = key_index >= 0
    has_receipt = np.zeros(len(ledger_keys.rows), bool)
    has_receipt[key_index[is_exact & is_applied]] = True
    searches = [(np.flatnonzero(~is_exact | ledger_keys.may_resemble_each_other), ~has_receipt)]
    # A reversal often has its charge's key with an affix.
    searches.append((np.flatnonzero(~is_exact & is_reversal), has_receipt))

    links = [(np.flatnonzero(is_exact), key_index[is_exact])]
    max_length = pc.max(pc.utf8_length(keys)).as_py() or 0
    for entries, is_searched in searches:
        other_keys = np.flatnonzero(is_searched & bool(len(entries)))
        for left, right in join_similar_keys(keys.take(entries), ledger_keys.texts.take(other_keys), max_length):
            is_other = key_index[entries[left]] != other_keys[right]
            links.append((entries[left[is_other]], other_keys[right[is_other]]))
    entry, linked_key = map(np.concatenate, zip(*links, strict=True))
    is_damaged = _find_damaged_keys(keys, np.flatnonzero(~is_exact), ledger_keys.texts)
    return Links(entry, ledger_keys.rows[linked_key], np.arange(len(entry)) < len(links[0][0])), is_damaged


def find_embedded_keys(texts: Strings, ledger_keys: LedgerKeys) -> Ints:
    """Return the indices of the `texts` that have a ledger key among their delimited parts."""
    parts, indices = split_texts(texts, PART_DELIMITERS)
    return indices[to_numpy(pc.is_in(parts, ledger_keys.texts.filter(pc.is_in(ledger_keys.texts, parts))))]


def _find_damaged_keys(keys: Strings, unmatched: Ints, ledger_keys: Strings) -> Mask:
    """A form that the ledger's own keys have is no damage."""
    is_damaged, is_altered = np.zeros(len(keys), bool), match_pattern(keys.take(unmatched), _ALTERED_KEY)
    is_damaged[unmatched] = is_altered & (is_altered.any() and not match_pattern(ledger_keys, _ALTERED_KEY).any())
    is_rounded = match_pattern(keys, _ROUNDED_NUMBER)
    if is_rounded.any() and not match_pattern(keys, _UNROUNDED_NUMBER).any():
        is_damaged |= is_rounded & match_pattern(ledger_keys, _UNROUNDED_NUMBER).any()
    return is_damaged | match_damaged_keys(keys)
