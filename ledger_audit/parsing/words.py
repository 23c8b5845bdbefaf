"""Match whole cells against a vocabulary."""

import re

import numpy as np
import pyarrow.compute as pc

from ..model.aliases import NULL_TOKENS, WILDCARD, build_vocabulary, normalize_token
from ..model.enums import NULL, UNPARSEABLE, Verdict
from ..tables.arrays import Ints, Mask, select_first_match
from ..tables.raw_table import MERGED, UNSAVED_FORMULA
from ..tables.strings import StringColumn, Strings, match_pattern, normalize_case, to_numpy

UNKNOWN_WORD = -3

_CELL_ERROR = (
    rf"^({UNSAVED_FORMULA}|{MERGED}|Err:5\d\d$|#(REF!|N/A|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|CALC!|ERROR!"
    r"|GETTING_DATA|BLOCKED!|UNKNOWN!|FIELD!|CONNECT!|BUSY!|PYTHON!|##+)$)"
)

_SPACING = r"[\s_()*–—-]*"
_WILDCARD_PATTERN = r"[a-z0-9_#-]*\d[a-z0-9_.:,/+-]*"
_NOT_COMPLETED = r"^(미.{1,4}|not? .*|un\w+|open|pending|대기|실패|failed|0000-.*|1899-12-3.*|1900-01-00.*|[0:]+)$"
_COMPLETION_MARK = r"^[{\[]|\d|^(v|ok|해결됨?|resolved|paid|(re)?sent)$|완료$"
_PLANNED = r"(확인|처리|진행) ?중|재시도$|\b(retry|resend|chase|check)\b[^_-]|\bby\b|\?$|^#|^err:"
_NOT_A_PLAIN_NO = (
    r"미(확|상|정$)|필요|\b(sure|idea|need(ed)?|required|longer|action)\b|known|clear$|certain|confirm|verif"
)
_JSON_VALUE = r'^\[?\s*[{"]'  # a job's return value

# Matches a negation, plan, failure or uncertainty anywhere in lower-case text. Valid in both `re` and RE2.
UNFINISHED_PATTERN = (
    "예정|목표|까지|대기|보류|필요|요망|요청|대상|예상|추정|여부|의심"
    "|아직|아님|아니|않|못|안 ?[됨함돼되됐했]|해야|바람"
    "|[할될] ?[것거]|하기로|내일|익일|익월|차주|다음|추후|임시|일부|부분|실패|오류|에러|반려|반송|거절|거부"
    "|불가|불능|비정상|불완"
    "|(^|[^이])미 ?(완|처리|조치|해결|확|발[송행급]|전송|지급|입금|반영|수신|도착|성공"
    "|취소|해지|철회|삭제|종결)"
    r"|n['’]t\b|\b(not?|non|none|nothing|never|cannot|yet|un[a-z]+ed|unpaid|unsent|unable|unsure|unsuccessful|incomplete"
    r"|to be|be|being|getting|needs?|will|can|could|should|must|may|might|please|ready|pending|a?waiting|hold|due|eta"
    r"|tb[acd]|planned|expected|scheduled|tomorrow|later|next|soon|if|once|when|until|but|except|maybe|probably"
    r"|possibly|likely|assumed|almost|nearly|mostly|half|part|partly|partial(ly)?|fail(ed|s|ing)?|bounced|rejected"
    r"|declined|returned|reversed|wrong(ly)?|in error|twice)\b"
)


def look_up_words(texts: Strings, words: dict[str, int]) -> Ints:
    """Return the code in `words`, whose keys are normalized tokens, of each whole text, or `UNKNOWN_WORD`."""
    codes = np.full(len(texts), UNKNOWN_WORD, np.int8)
    # Only text that could be a word is normalized. Spacing is assumed to at most double a word's length.
    max_length = max((2 * len(word) + 4 for word in words), default=-1)
    max_numeric_length = max((2 * len(word) + 4 for word in words if re.search(r"\d", word)), default=0)
    lengths = to_numpy(pc.utf8_length(texts))
    is_short = lengths <= max_length
    is_short[is_short] = (lengths[is_short] <= max_numeric_length) | ~match_pattern(texts.filter(is_short), r"\d")
    distinct = StringColumn.encode_array(texts.filter(is_short))
    matches = [words.get(normalize_token(text), UNKNOWN_WORD) for text in distinct.values.to_pylist()]
    codes[is_short] = distinct.expand_values(np.array(matches, np.int8))
    if patterns := [word for word in words if WILDCARD in word]:
        lower_case = normalize_case(texts)
        for word in patterns:
            codes[match_pattern(lower_case, _build_wildcard_pattern(word)) & (codes == UNKNOWN_WORD)] = words[word]
    return codes


def _build_wildcard_pattern(token: str) -> str:
    """Return the RE2 pattern of the texts that normalize to `token`, where a wildcard is one word with a digit."""
    elements = re.findall(f"{WILDCARD}|.", token)
    patterns = (_WILDCARD_PATTERN if element == WILDCARD else rf"\x{{{ord(element):x}}}" for element in elements)
    return _SPACING.join(["^", *patterns, "$"])


def parse_completions(texts: Strings) -> Ints:
    """Return 1 for a completion cell that marks its row as finished, `NULL` for one that is null or says no, and
    `UNPARSEABLE` for any other text, such as a planned date.
    """
    lower_case, answers = normalize_case(texts), parse_words(texts, "manual", {})
    is_marked = (answers == 1) | match_pattern(lower_case, _COMPLETION_MARK)
    is_marked |= parse_words(texts, "state", {}) == Verdict.DONE
    is_negative = (answers == NULL) | (answers == 0) | match_pattern(lower_case, _NOT_COMPLETED)
    is_negative &= (answers == NULL) | ~match_pattern(lower_case, _NOT_A_PLAIN_NO)
    is_marked &= ~match_pattern(lower_case, _PLANNED)
    is_marked &= match_pattern(lower_case, _JSON_VALUE) | ~match_pattern(lower_case, UNFINISHED_PATTERN)
    if not match_pattern(lower_case, "^[o○]$").any():  # X is "no" beside O, and otherwise may be a tick
        is_negative &= ~match_pattern(lower_case, "^x$")
    return select_first_match([(is_negative, NULL), (is_marked, 1)], UNPARSEABLE)


def parse_words(texts: Strings, column: str, policy_words: dict[str, int]) -> Ints:
    """Return the code of each text in the vocabulary of `column`, or `UNPARSEABLE`."""
    codes = look_up_words(texts, build_vocabulary(column, policy_words))
    return np.where(codes == UNKNOWN_WORD, np.int8(UNPARSEABLE), codes)


def match_nulls(texts: Strings) -> Mask:
    """Return which texts are empty or a null token such as "n/a"."""
    return np.asarray(look_up_words(texts, dict.fromkeys(NULL_TOKENS, NULL)) == NULL)


def find_unparseable(texts: Strings, has_no_value: Mask) -> Mask:
    """Return which texts gave no value although they are not null."""
    is_unparseable = has_no_value.copy()
    if has_no_value.any():
        is_unparseable[has_no_value] = ~match_nulls(texts.filter(has_no_value))
    return is_unparseable


def match_cell_errors(texts: Strings) -> Mask:
    """Return which texts are spreadsheet errors such as #REF!."""
    is_error = to_numpy(pc.or_(pc.starts_with(texts, "#"), pc.starts_with(texts, "Err:")))
    is_error[is_error] = match_pattern(texts.filter(is_error), _CELL_ERROR)
    return is_error
