"""The ordered patterns that classify an error message. They are valid in both `re` and RE2, and need no Arrow."""

import re
import unicodedata

from ..model.aliases import build_vocabulary, normalize_token
from ..model.enums import Error
from .error_words import CLASS_PHRASES, STATUSES, WEAK_TRANSIENT_PHRASES

_WHOLE_SUCCESS = r"^(http(/[\d.]+)?|status|code)?[ :=_]*(200|201|204)(\.0)?[ :(-]*(ok|created|no content|성공)?\)?$"
_BEFORE_STATUS = (
    r"(?:^[\[(]?|(?:\bhttp(?:/[\d.]+)?|status|code|코드|(?:http|client|server) ?error|error occurred|too many)"
    r"""[\s:=_"'(\[-]*)"""
)
# "404 rows written" starts with a number, but not with a status.
_QUANTITY = (
    r"^\d+(?:[.,]\d*[1-9]\d*|\s*(?:(?:ms|s|secs?|seconds?|rows?|items?|records?|bytes?|of)\b|[초건개행]|[/-]\d))"
)
IRRELEVANT = rf"{_QUANTITY}|[a-z]+://\S+|url: \S+|exit(ed with)? (code|status) \d+"
IRRELEVANT_REPLACEMENT = "_ "


def list_class_patterns(policy_words: dict[str, int]) -> list[tuple[str, int]]:
    """Return (pattern, `Error` code) pairs for lower-case text without `IRRELEVANT` parts. The first match wins."""
    pairs: list[tuple[str, int]] = [(_WHOLE_SUCCESS, Error.SUCCESS)]
    for error, phrases in CLASS_PHRASES.items():
        patterns = [expand_spaces(phrases)]
        if error in STATUSES:
            patterns.append(_build_status_pattern(STATUSES[error]))
        patterns += [_build_word_pattern(word) for word, code in policy_words.items() if code == error and word.strip()]
        pairs.append(("|".join(patterns), error))
        if error == Error.CAPACITY:  # "Out of host capacity" arrives with status 500
            internal = expand_spaces("internal (server )?(error|failure)|서버 (오류|에러)")
            pairs.append((f"{_build_status_pattern('500')}|{internal}", Error.TRANSIENT))
    return [*pairs, (expand_spaces(WEAK_TRANSIENT_PHRASES), Error.TRANSIENT)]


def classify_error(text: str, policy_words: dict[str, int]) -> int:
    """Return the `Error` code that `parse_errors` gives to `text`, or `NULL`.

    Wildcards in `policy_words` and spreadsheet errors such as #REF! are not recognized.
    """
    if (code := build_vocabulary("error", policy_words).get(normalize_token(text))) is not None:
        return code
    text = re.sub(IRRELEVANT, IRRELEVANT_REPLACEMENT, unicodedata.normalize("NFKC", text).lower(), flags=re.ASCII)
    matches = (error for pattern, error in list_class_patterns(policy_words) if re.search(pattern, text, re.ASCII))
    return next(matches, Error.OTHER)


def expand_spaces(phrases: str) -> str:
    return phrases.replace(" ", r"[\s_-]*")


def _build_status_pattern(statuses: str) -> str:
    return rf"{_BEFORE_STATUS}(?:{statuses})\b"


def _build_word_pattern(word: str) -> str:
    word = word.strip().lower()
    if word.isdigit() and len(word) == 3:
        return _build_status_pattern(word)
    letters = r"[\s_-]*".join(re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", part) for part in re.split(r"[\s_-]+", word))
    return rf"(?:^|[^a-z0-9]){letters}(?:$|[^a-z0-9])"
