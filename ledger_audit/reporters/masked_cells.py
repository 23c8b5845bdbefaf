"""Keep the meaning of cells that an output masks or truncates, so that it audits to the source's verdicts."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow.compute as pc

from ..config.policy import Policy
from ..model.columns import IDS
from ..model.enums import Error, get_slug
from ..parsing.error_classes import parse_errors
from ..parsing.statements import match_approvals, match_resend_prohibitions
from ..redaction import MASK
from ..tables.arrays import Array
from ..tables.strings import StringColumn, Strings, join_strings, to_numpy, to_string_array

# The engine compares these cells with each other, so different texts must stay different.
_IDENTITY_COLUMNS = (*IDS, "workflow", "approval", "result_id", "payload_hash")


def restore_meaning(
    name: str, original: StringColumn, shown: StringColumn, policy: Policy, numbers: dict[str, int]
) -> StringColumn:
    """Return `shown` with each cell that differs from `original` amended until it parses as the original does.

    `name` is the ledger column. `numbers` collects the serial number of each masked identity.
    """
    parse = _get_parser(name, policy)
    if shown.values is original.values or not (parse or name in _IDENTITY_COLUMNS):
        return shown
    is_changed = to_numpy(pc.not_equal(original.take_rows(), shown.take_rows()))
    originals, texts = (column.take_rows(np.flatnonzero(is_changed)) for column in (original, shown))
    originals = pc.utf8_trim_whitespace(originals)
    if name in _IDENTITY_COLUMNS:
        suffixes = [f" #{numbers.setdefault(text, len(numbers) + 1)}" for text in originals.to_pylist()]
        texts = join_strings(texts, to_string_array(suffixes))
    if parse:
        expected = parse(originals)
        is_wrong = parse(texts) != expected
        for candidates in _list_candidates(name, texts):
            if not is_wrong.any():
                break
            is_match = is_wrong & (parse(candidates) == expected)
            texts, is_wrong = pc.if_else(is_match, candidates, texts), is_wrong & ~is_match
    return StringColumn.from_array(pc.replace_with_mask(shown.take_rows(), is_changed, texts))


def _get_parser(name: str, policy: Policy) -> Callable[[Strings], Array] | None:
    words = policy.words.get("error" if name == "error_class" else name, {})

    def parse_class_and_proof(texts: Strings) -> Array:
        classes, proofs = parse_errors(texts, words)
        return np.asarray(classes.astype(int) * 256 + proofs)

    parsers: dict[str, Callable[[Strings], Array]] = {
        "error": parse_class_and_proof,
        "error_class": parse_class_and_proof,
        "approval": partial(match_approvals, policy_words=words),
        "note": match_resend_prohibitions,
    }
    return parsers.get(name)


def _list_candidates(name: str, texts: Strings) -> Iterator[Strings]:
    """Yield replacements for `texts`, those that keep the most of them first."""
    if name == "approval":
        yield from (join_strings("approved: ", texts), join_strings(texts, "?"))
    elif name == "note":
        yield join_strings(texts, " (do not retry)")
    else:
        labels = [f"{get_slug(error)}{suffix}" for suffix in ("", ", partial") for error in Error]
        yield from (join_strings(texts, f" ({label})") for label in labels)
        yield from (to_string_array([f"{label} {MASK}"] * len(texts)) for label in labels)
    yield to_string_array([MASK] * len(texts))
