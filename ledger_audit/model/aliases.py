"""The aliases of cell values, in both languages. They match whole cells, after `normalize_token`."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches

from .enums import NULL, Applied, Error, ExportState, Verdict, get_slug

# A minus before a leading digit is kept: error code -200 is not status 200.
_IGNORED = re.compile(r"[\s_()*\u200b\ufe0f\ufeff–—]|(?!^-\d)-")


def normalize_token(text: str) -> str:
    """Return `text` without its case, spacing, `_`, `-`, brackets or Unicode form."""
    return _IGNORED.sub("", unicodedata.normalize("NFKC", text).casefold())


def find_closest_match(name: str, choices: Iterable[str], cutoff: float = 0.0) -> str | None:
    """Return the choice most similar to `name`, if it reaches `cutoff`. Hangul is compared by jamo."""
    by_token = {unicodedata.normalize("NFD", normalize_token(choice[:100])): choice for choice in choices}
    matches = get_close_matches(unicodedata.normalize("NFD", normalize_token(name)), by_token, n=1, cutoff=cutoff)
    return by_token[matches[0]] if matches else None


# The keys that a policy may use under [words.COLUMN].
MEANINGS: dict[str, dict[str, int]] = {
    "error": {"blank": NULL} | {get_slug(member): member for member in Error},
    "applied": {"blank": NULL} | {get_slug(member): member for member in Applied},
    "state": {"blank": NULL, "open": NULL} | {get_slug(member): member for member in (*Verdict, *ExportState)},
    "manual": {"blank": NULL, "no": 0, "yes": 1},
    "approval": {"blank": NULL, "approved": 1},
    "note": {"blank": NULL},
}

# In a policy's word, this matches any number, time or ID.
WILDCARD = "<n>"
NULL_TOKENS = frozenset({"", "해당없음", "n/a", "null", "[null]", "\\n"})  # the last three come from databases
_NOT_SENT = "미실행 미전송"
# Checkboxes and database booleans.
_CHECKED = "checked on t ✓ ✔ ☑ ✅ ○ [x]"
_UNCHECKED = "unchecked off f ☐ []"
# In `applied` these may mean "not checked" as well as "not applied".
UNCLEAR_NO = f"N false 아니오 아니요 없음 none x 0 {_UNCHECKED}"

_WORDS = {
    "error": {
        "blank": _NOT_SENT,
        "none": "none 없음 오류없음 no_error",
        "success": "success succeeded successful 성공 정상 OK",
        "timeout": "timeout",
        "transient": "transient internal aborted",
        "unreachable": "unreachable",
        "throttled": "throttled",
        "capacity": "capacity",
        "bad_output": "bad_output",
        "denied": "denied",
        "rejected": "rejected not_found invalid_argument failed_precondition out_of_range limit_exceeded",
        "other": "other",
    },
    "applied": {
        "blank": _NOT_SENT,
        "yes": f"yes 반영 반영됨 반영확인 반영완료 확인됨 Y true 예 네 O 1 applied confirmed {_CHECKED}",
        "no": "no 미반영 미반영확인 미반영됨 반영안됨 not_applied",
        "unknown": f"unknown 미확인 확인안됨 확인중 확인필요 확인불가 모름 unconfirmed not_checked ? {UNCLEAR_NO}",
        "partial": "partial 일부반영 부분반영 일부 partially_applied",
    },
    "state": {
        "reconcile": "reconcile 결과대조 반영여부확인필요",
        "invalid": "invalid 기준오류 기록값오류",
        "manual_stop": "manual_stop 수동중단",
        "deadline_stop": "deadline_stop 기한중단",
        "limit_stop": "limit_stop 한도중단",
        "retry": "retry 재시도대기 재시도 재시도가능 재시도검토 재시도예정",
        "first_run": "first_run 최초대기",
        "done": "done 완료 완료됨 처리완료 처리됨 성공 completed complete finished success succeeded",
        "closed": "closed 종결 취소 취소됨 cancelled canceled",
        "superseded": "superseded 이전시도",
        "running": "running in_progress started 실행중 진행중 처리중 전송중",
    },
    "manual": {
        "yes": f"yes Y true 1 O 예 네 수동 전환 수동전환 manual {_CHECKED}",
        "no": f"no N false 0 X 아니오 아니요 없음 none 자동 미전환 {_UNCHECKED}",
    },
}


def build_vocabulary(column: str, added: dict[str, int]) -> dict[str, int]:
    """Map normalized words to codes for `column`. The policy's `added` words take precedence."""
    known = {
        normalize_token(word): MEANINGS[column][meaning]
        for meaning, words in _WORDS.get(column, {}).items()
        for word in words.split()
    }
    return (
        dict.fromkeys(NULL_TOKENS, NULL) | known | {normalize_token(word): meaning for word, meaning in added.items()}
    )
