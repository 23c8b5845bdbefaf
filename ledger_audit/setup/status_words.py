"""Propose the meaning of a team's status, from word lists and endings."""

import re

from ..model.aliases import MEANINGS, build_vocabulary, normalize_token
from ..model.enums import NULL, SENDS

_KOREAN_WORK = (
    "(재?(처리|조치|발송|전송|이체|지급|발행|발급|송금|결제|출고|배송|등록|입력|생성|환불|입금|출금|적립|충전|정산|청구"
    "|수납|납부|반영|연동|신고|제출|수행|실행|시도|작업)|해결|완료)"
)
# Steps on the way to the work. Finishing one does not finish the request.
_KOREAN_STEP = (
    "(확인|검토|접수|요청|문의|조회|승인|결재|수정|보완|충전|분석|전달|이관|보고|안내|통보|연락|배정|예약|전환)"
)
_ENGLISH_STEP = (
    "fail|error|reject|declin|bounc|return|revers|disput|expir|tim|retri|attempt|tri|rais|logg|report|request|ask"
    "|email|call|correct|renew|repli|respond|contact|notifi|inform|assign|forward|referr|flagg|not|open|reopen|start|creat|submitt|check"
    "|verifi|confirm|acknowledg|approv|triag|identifi|updat|chang|plann|postpon|ne|lock|stopp|miss|affect"
)
_ENGLISH_WORK = "(re ?)?(try|send|submit|run|process|pay|issue|play|do)"
_ENGLISH_DONE = (
    "(re)?(sent|submitted|processed|paid|issued|played|delivered|posted|ran|imported|entered|keyed|booked|synced)"
    "|done|completed?|finished|resolved|refunded|settled|handled|mailed|shipped"
    "|succeeded|success(ful(ly)?)?|ok|went through"
)
_NEGATION = (
    rf".*\b(not?|never|un\w+ed|to be|to {_ENGLISH_WORK}|(sent|submitted) (to|for)|needs?|will|can|should|please|ready"
    r"|pending|tbc|if|maybe|failed|again)\b.*|.*n't.*"
)
# Patterns for a whole status: Korean without spaces, English as lower-case words. The first match wins.
# `open` can lead to a send, so it has no wildcard.
_PATTERNS = {
    "open": (
        rf"미{_KOREAN_WORK}(건|상태)?|미결|신규|{_KOREAN_WORK}?(대기중?|예정|필요|요망|대상|실패|오류|에러|안됨|전)"
        r"|open|new|pending|outstanding|backlog|fail(ed|ure)?|error(ed)?|action required"
        rf"|(to|to be|needs?|needs to|will|ready to) ?{_ENGLISH_WORK}|{_ENGLISH_WORK} (needed|required|pending|later)"
        rf"|(not |not yet |un)({_ENGLISH_DONE}|started)"
    ),
    "waiting": "waiting|wait|delayed|queued|scheduled|prioritized|waiting children",
    "running": "active|processing|in progress|running",
    # The work continues on another row.
    "stopped": "retried|이월|carried over|carried forward",
    "manual_stop": (
        r".*(보류|정지|중단|중지|금지|대기중?|예정|불가)|.*\b(hold|held|paused|blocked|parked|suspended|deferred|escalated)\b.*"
        r"|(a?waiting|do not|don't) .+"
    ),
    "reconcile": (
        r".*(부분|일부|미확인|불명).*|.+중|.*(문의|조회|확인(필요|요청|요망))|with \w+"
        r"|.*\b(part(ial|ly|\b)|investigat|checking|review|quer[yi]|unknown|unconfirmed|verify|chas(ed|ing)).*"
        r"|abandoned|crashed|stalled"
    ),
    "closed": (
        r".*(취소|철회|종결|포기|폐기|불필요|불요|제외|삭제|무시|해지|탈퇴|소멸|안함|하지않음)(됨|함|처리|완료)?|중복건?"
        r"|won't .+|not (needed|required)|no (action|longer) ?.*"
        rf"|(?!{_NEGATION})(closed.*|duplicate|(given|gave) up|obsolete|uncollectible"
        r"|.*\b(cancell?ed|void(ed)?|withdrawn|dropped|deleted|discarded|ignored|skipped|written off|suppressed))"
    ),
    "": (
        rf".*(미{_KOREAN_WORK}|미확정|비정상|실패|오류|[안못][됨함]|않|요청|필요).*|(?!.*({_KOREAN_WORK}|수신|수령)확인).*{_KOREAN_STEP}"
        rf"(완료|됨|함|처리)?|{_NEGATION}|to .*"
    ),
    "done": (
        rf".*(완료|완결|성공|확정|수기|수동|대체|정상|합산|상계).*|.*{_KOREAN_WORK}(완|됨|함|했음|끝)|기{_KOREAN_WORK}|해결"
        # A bare "재발송" may be a plan, but "유선 처리" says how the work was done.
        rf"|.{{2,}}(?<!재)(처리|결제|지급|발송|입금|이체|송금|수납|납부)|.*({_KOREAN_WORK}|수신|수령)확인(됨|함|완료)?"
        rf"|(?!.*\b({_ENGLISH_STEP})ed$).*\b({_ENGLISH_DONE}|manually|by hand|already)\b.*"
        rf"|(re)?submitted|(?!({_ENGLISH_STEP})ed\b)\w{{3,}}ed( (in|on|by|via) .+)?"
    ),
}
_ACTION = re.compile(rf"\w{{0,4}}{_KOREAN_WORK}(?<!시도)")


def propose_state_meaning(word: str) -> str:
    """Return the key of `[words.state]` that `word` probably belongs under, or "" if it is unknown."""
    if (code := build_vocabulary("state", {}).get(normalize_token(word))) is not None:
        return "open" if code in (NULL, *SENDS) else get_meaning("state", code)
    if "?" in word or len(word) > 60:
        return ""
    # In "지급완료(계좌변경)" the first clause is the status. The remark can only withdraw the proposal.
    status, *remarks = [*filter(None, map(_normalize_status, re.split(r"[(\[,:;/]| [-–] ", word)))] or [""]
    meaning = _match_status(status)
    is_contradicted = any(_match_status(remark) not in ("", "done", "closed") for remark in remarks)
    return "" if remarks and (meaning == "open" or is_contradicted) else meaning


def names_finished_work(header: str) -> bool:
    """Return whether a yes under `header` says that the work is done: "Label printed?", "재적립 여부"."""
    stem = re.sub(r"(?i)(\s*(\?|\(?y/?n\)?|여부|유무))+$", "", header)
    return bool(_ACTION.fullmatch(normalize_token(stem))) or propose_state_meaning(stem.rpartition(" ")[2]) == "done"


def get_meaning(column: str, code: int) -> str:
    """Return the key of `[words.COLUMN]` for `code`."""
    return {value: meaning for meaning, value in MEANINGS[column].items()}[code]


def _normalize_status(text: str) -> str:
    """Return `text` in lower case, without its numbering and symbols: "3. 완료", "✅ Done"."""
    words = re.findall(r"[^\W_]+(?:'t)?", re.sub(r"^\s*\d\W|(?<=\bre)-", "", text.casefold().replace("’", "'")))
    return ("" if re.search("[가-힣]", text) else " ").join(words)


def _match_status(status: str) -> str:
    return next((meaning for meaning, pattern in _PATTERNS.items() if re.fullmatch(pattern, status)), "")
