"""Propose the meaning of a team's status word, from word lists and endings."""

import re

from ..model.aliases import MEANINGS, build_vocabulary, normalize_token
from ..model.enums import NULL, SENDS

_KOREAN_WORK = (
    "(재?(처리|조치|발송|전송|이체|지급|발행|송금|결제|출고|등록|환불|입금|정산|청구|수행|실행|시도|작업)|해결|완료)"
)
_ENGLISH_WORK = "(re)?(try|send|submit|run|process|pay|issue|play|do)"
_ENGLISH_DONE = (
    "(re)?(sent|submitted|processed|paid|issued|played|delivered|posted|run|ran|imported|entered|keyed|booked|synced)"
    "|done|completed?|finished|resolved|fixed|refunded|settled|handled|recovered|shipped|fulfilled|applied|credited"
    "|transferred|sorted|cleared|succeeded|success(ful)?|ok"
)
# Patterns for whole normalized words. The first match wins. `open` can lead to a send, so it has no wildcard.
_PATTERNS = {
    "open": (
        rf"미{_KOREAN_WORK}(건|상태)?|미결|신규|{_KOREAN_WORK}?(대기중?|예정|필요|요망|대상|실패|오류|에러|안됨|전)"
        rf"|open|new|pending|outstanding|backlog|fail(ed|ure)?|error(ed)?|(to|tobe|needs?|needsto|will|readyto){_ENGLISH_WORK}"
        rf"|{_ENGLISH_WORK}(needed|required|pending|later)|(not|notyet|un)({_ENGLISH_DONE}|started)|actionrequired"
    ),
    "waiting": "waiting|wait|delayed|queued|scheduled|prioritized|waitingchildren",
    "running": "active|processing|inprogress|running",
    # The work continues on another row.
    "stopped": "retried|이월|carriedover|carriedforward",
    "manual_stop": (
        r".*(보류|정지|중단|중지|금지|대기중?|예정|불가)|.*(hold|paused|blocked|parked|suspended|deferred|escalated).*"
        r"|(a?waiting|donot|don['’]t).+"
    ),
    "reconcile": (
        r".*(부분|일부|미확인|불명).*|.+중|.*(문의|조회|확인(필요|요청|요망))|with[a-z]+"
        r"|.*(partial|investigat|checking|review|query|queried|unknown|unconfirmed|verify|chas(ed|ing)).*"
        r"|abandoned|crashed|stalled"
    ),
    # A negation, or the completion of a step that is not the work.
    "": (
        r".*(미완|미처리|실패|오류|[안못]됨|못함|요청|필요|\?)(?<!불필요)|.*(확인|검토|접수|요청|문의|승인|수정|충전|분석|전달|보고)완료"
        r"|(not|un|to|needs?|will)(?!needed|required).*|.*(failed|pending|requested)"
    ),
    "closed": (
        r".*(취소|철회|종결|포기|폐기|불필요|제외|삭제|무시|안함|하지않음)(됨|함|처리|완료)?|중복(건)?|해당없음"
        r"|closed.*|.*(cancell?ed|void(ed)?|withdrawn|dropped|deleted|discarded|ignored|skipped|writtenoff)|won['’]?t.+"
        r"|duplicate|not(needed|required)|noaction.*|nolonger.+|givenup|gaveup"
    ),
    "done": (
        rf".*(완료|완결|성공)(됨|함|건)?|.*{_KOREAN_WORK}(완|됨|함|했음|끝)|.*(수기|수동|대체).*|기{_KOREAN_WORK}"
        rf"|정상({_KOREAN_WORK}|종료)?|해결|(입금|지급|수신|수령)확인|(manually|already)?({_ENGLISH_DONE})"
        r"(ok|manually|successfully|(by|via|on|in).+)?"
    ),
}


def propose_state_meaning(word: str) -> str:
    """Return the key of `[words.state]` that `word` probably belongs under, or "" if it is unknown."""
    token = normalize_token(word[:100])
    if (code := build_vocabulary("state", {}).get(token)) is not None:
        return "open" if code in (NULL, *SENDS) else get_meaning("state", code)
    token = re.sub(r"^\W+|^\d\W|[^\w?]+$", "", token)  # "✅ Done", "3. 완료"
    return next((meaning for meaning, pattern in _PATTERNS.items() if re.fullmatch(pattern, token)), "")


def get_meaning(column: str, code: int) -> str:
    """Return the key of `[words.COLUMN]` for `code`."""
    return {value: meaning for meaning, value in MEANINGS[column].items()}[code]
