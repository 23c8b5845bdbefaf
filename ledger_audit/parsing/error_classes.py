"""The two independent properties of an error: its class, and whether it proves that the attempt was not applied."""

import re
from functools import partial
from http import HTTPStatus

import numpy as np
import pyarrow.compute as pc

from ..model.aliases import build_vocabulary, normalize_token
from ..model.enums import DEFINITE_CLASSES, NULL, UNPARSEABLE, Error
from ..tables.arrays import Ints, Mask, is_in, select_first_match
from ..tables.cells import ErrorProof
from ..tables.strings import Strings, match_pattern, normalize_case, replace_where
from .error_patterns import IRRELEVANT, IRRELEVANT_REPLACEMENT, expand_spaces, list_class_patterns
from .error_words import (
    ATOMIC_EXCLUSIONS,
    CLASS_PHRASES,
    DEFINITE_WORDS,
    KOREAN_ENDINGS,
    KOREAN_ERROR_WORDS,
    RETRY_ADVICE,
    SECOND_CLAUSE,
)
from .words import UNKNOWN_WORD, look_up_words, match_cell_errors

_STATUS_PHRASES = [f"{s.value}[ :(-]*{re.escape(s.phrase.lower())}" for s in HTTPStatus if s.is_client_error]
_STATUS_PHRASES += ["413[ :(-]*(payload|request entity) too large", "422[ :(-]*unprocessable entity"]  # before RFC 9110
_WHOLE_STATUS = rf"(http(/[\d.]+)?[ :_-]*)?(\d{{3}}(\.0)?|({'|'.join(_STATUS_PHRASES)})\)?)"
# English words need their separator: "permission denied" is a ledger word, and PermissionDenied an SDK exception.
_WHOLE_WORD = re.sub(r"(?<=[a-z]) ", "[ _-]+", DEFINITE_WORDS)
_DEFINITE = f"^({_WHOLE_STATUS}|{re.sub('(?<=[가-힣]) ', '[ _-]*', _WHOLE_WORD)})$"


def parse_errors(texts: Strings, policy_words: dict[str, int]) -> tuple[Ints, Ints]:
    """Return the `Error` code and the `ErrorProof` of each text. `policy_words` is the policy's `[words.error]`."""
    classes = look_up_words(texts, build_vocabulary("error", policy_words))
    classes[match_cell_errors(texts)] = UNPARSEABLE
    lower_case = normalize_case(texts)
    is_message = classes == UNKNOWN_WORD
    classes[is_message] = _classify_messages(lower_case.filter(is_message), policy_words)

    proofs = np.where(classes < 0, np.int8(NULL), np.int8(ErrorProof.NONE))
    is_candidate = is_in(classes, DEFINITE_CLASSES)
    candidates = lower_case.filter(is_candidate)
    declared = {normalize_token(word): 1 for word in policy_words}
    is_definite = match_pattern(candidates, _DEFINITE) | (look_up_words(candidates, declared) == 1)
    is_excluded = match_partial_work(candidates) | _match_second_clauses(candidates, policy_words)
    cases = [(is_definite, ErrorProof.DEFINITE), (is_excluded, ErrorProof.NONE)]
    proofs[is_candidate] = select_first_match(cases, ErrorProof.IF_ATOMIC)
    return classes, proofs


def match_partial_work(texts: Strings) -> Mask:
    """Return which error texts report success, a part of the work or a duplicate."""
    return match_pattern(pc.utf8_lower(texts), expand_spaces(ATOMIC_EXCLUSIONS))


def _match_second_clauses(texts: Strings, policy_words: dict[str, int]) -> Mask:
    """Return which lower-case texts state more than one error."""
    has_clause = match_pattern(texts, SECOND_CLAUSE)
    without_advice = pc.replace_substring_regex(texts.filter(has_clause), expand_spaces(RETRY_ADVICE), "")
    has_clause[has_clause] = match_pattern(without_advice, SECOND_CLAUSE)
    declared = [word for word in map(str.lower, policy_words) if re.fullmatch("[가-힣][가-힣 ]*", word)]
    words = "|".join([*declared, *(CLASS_PHRASES[error] for error in DEFINITE_CLASSES), KOREAN_ERROR_WORDS])
    is_korean = match_pattern(texts, "[가-힣]")
    is_single = match_pattern(texts.filter(is_korean), expand_spaces(f"^([^가-힣]|({words})({KOREAN_ENDINGS})?)*$"))
    has_clause[is_korean] |= ~is_single
    return has_clause


def override_errors(classes: Ints, proofs: Ints, overrides: Ints) -> tuple[Ints, Ints]:
    """Apply the `error_class` column. It never hides a success or makes a failure definite; -1 is no override."""
    classes = np.where((overrides >= 0) & (classes != UNPARSEABLE) & (classes != Error.SUCCESS), overrides, classes)
    return classes, np.where(is_in(classes, DEFINITE_CLASSES), proofs, np.minimum(proofs, ErrorProof.NONE.value))


def _classify_messages(texts: Strings, policy_words: dict[str, int]) -> Ints:
    remove_noise = partial(pc.replace_substring_regex, pattern=IRRELEVANT, replacement=IRRELEVANT_REPLACEMENT)
    texts = replace_where(texts, match_pattern(texts, IRRELEVANT), remove_noise)
    cases = [(match_pattern(texts, pattern), error) for pattern, error in list_class_patterns(policy_words)]
    return select_first_match(cases, Error.OTHER)
