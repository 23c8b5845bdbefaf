"""Propose the meaning of a team's status, from word lists and endings."""

import re
from collections.abc import Collection

from ..model.aliases import MEANINGS, build_vocabulary, normalize_token
from ..model.enums import NULL, SENDS
from ..parsing.words import UNFINISHED_PATTERN

_KOREAN_OWN_WORK = (
    "처리|조치|발송|전송|송신|이체|지급|발행|발급|송금|결제|출고|배송|등록|입력|생성|환불|환급|출금|적립|충전|정산|청구"
    "|반영|적용|연동|연계|동기화|적재|업로드|게시|배포|출력|교부|발주|전기|기표|차감|부여|신고|제출|수행|실행|시도|작업"
)
# Another party may do these, so "입금 예정" does not ask for a send.
_KOREAN_RESULT = "입금|수납|납부|해결|완료"
_KOREAN_WORK = f"(재?({_KOREAN_OWN_WORK}|{_KOREAN_RESULT}))"
# Steps that precede the work. Finishing one does not finish the request.
_KOREAN_STEP = (
    "(확인|검토|접수|요청|문의|조회|승인|결재|수정|보완|충전|분석|전달|이관|보고|안내|통보|연락|배정|예약|전환|준비|점검|조사"
    "|파악|공유|상신|의뢰|신청|통화|테스트)"
)
_ENGLISH_WORK = "(re ?)?(try|send|submit|run|process|pay|issue|play|do)"
# These report the work after any subject: "Refund issued".
_ENGLISH_DONE = (
    "(re ?)?(sent|submitted|processed|paid|issued|played|delivered|posted|ran|imported|entered|keyed|synced)"
    "|done|completed?|finished|resolved|refunded|settled|handled|mailed|shipped"
    "|succeeded|success(ful(ly)?)?|ok|went through"
)
# These report the work only without a subject: "Activated", but not "Card activated". An unlisted verb is unknown.
_ENGLISH_PARTICIPLE = (
    "(re ?)?(accepted|actioned|activated|applied|archived|awarded|billed|captured|charged|cleared|collected|credited"
    "|debited|deployed|deposited|disbursed|dispatched|despatched|driven|enrolled|executed|exported|faxed|filed"
    "|finali[sz]ed|fixed|fulfilled|generated|granted|ingested|installed|invoiced|loaded|migrated|onboarded|placed"
    "|printed|provisioned|published|pushed|reconciled|recovered|redeemed|registered|reimbursed|remitted|restored"
    "|solved|sorted|synchroni[sz]ed|transmitted|uploaded|wired|backfilled|booked|remediated|rectified)"
)
_ENGLISH_EDIT = "(re ?)?(added|adjusted|created|corrected|updated|transferred|run)"
_ENGLISH_MANNER = "(manually|by hand|already|successfully|automatically|auto|fully|now|all|ok)"
# A step on the way to the work, or a word that qualifies a finished verb into something else.
_ENGLISH_STEP = (
    r".*\b(ticket|query|chaser|request|link|form|approval|investigation|analysis|triage|test|step)\b.*"
    r"|.*\bcheck(s|ed)? (done|completed?|ok)"
    rf"|(.* )?(to (be )?{_ENGLISH_WORK}|(sent|submitted) (to|for|back)|again)\b.*"
    rf"|to .*|{_ENGLISH_WORK} (?!{_ENGLISH_DONE}).*"
)
_CANCELLATION = "(취소|철회|취하|종결|포기|폐기|제외|삭제|무시|해지|탈퇴|소멸|대손|상각|면제)"
# Patterns for a whole status: Korean without spaces, English as lower-case words. The first match wins.
# `open` can lead to a send, so it has no wildcard.
_UNFINISHED = "unfinished"  # has no proposal, and contradicts a finished clause
_PATTERNS = {
    "open": (
        rf"미{_KOREAN_WORK}(건|상태)?|미결|미납|신규|{_KOREAN_WORK}?(필요|요망|대상|실패|오류|에러|안됨|전)"
        rf"|(재({_KOREAN_OWN_WORK})|처리|조치)?(대기중?|예정)"
        r"|open|new|pending|outstanding|backlog|fail(ed|ure)?|error(ed)?|action required"
        rf"|(to|to be|needs?|needs to|will|ready to) ?{_ENGLISH_WORK}|{_ENGLISH_WORK} (needed|required|pending|later)"
        rf"|(not |not yet |un)({_ENGLISH_DONE}|started)"
    ),
    "waiting": "waiting|wait|delayed|queued|scheduled|prioritized|waiting children|(전송|발송|송신|실행)(대기중?|예정)",
    "running": "active|processing|in progress|running",
    # The work continues on another row.
    "stopped": "retried|이월|(carried|rolled) (over|forward)",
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
        rf"(?!.*((?<!이)미{_CANCELLATION}|{_CANCELLATION}(처리)?(안함|하지않음)|후{_CANCELLATION}$))"
        rf".*({_CANCELLATION}|불필요|불요|필요없음|대상(아님|외)|안함|하지않음)(됨|함|처리|처리완료|완료)?|중복건?|비대상"
        r"|won't .+|not (needed|required|applicable)|no (further )?(action|longer) ?.*"
        rf"|(?!.*({UNFINISHED_PATTERN})|(.* )?to )(closed.*|duplicate|(given|gave) up|obsolete|uncollectible|waived"
        r"|.*\b(cancell?ed|void(ed)?|withdrawn|dropped|deleted|discarded|ignored|skipped|written off|suppressed))"
    ),
    _UNFINISHED: rf".*({UNFINISHED_PATTERN}|(?<!이)미{_KOREAN_WORK}).*|.*[가-힣]((?<!충)전|후|시|x)|{_ENGLISH_STEP}",
    "": rf"(?!.*({_KOREAN_WORK}|수신|수령)확인|(정상|기)(접수|승인)).*{_KOREAN_STEP}(완료|됨|함|처리)?",
    "done": (
        rf".*(완료|완결|완납|성공|확정|합산|상계)(됨|함|건|처리)?|.*{_KOREAN_WORK}(완|됨|함|했음|되었음|끝)|정상(종료)?|해결"
        rf"|(정상|기|이미)({_KOREAN_WORK}|접수|승인)(됨|건)?|.*(수기|수동|직접|대체|정상){_KOREAN_WORK}|.+대체"
        # A bare "재발송" may be a plan, but "유선 처리" says how the work was done.
        rf"|.{{2,}}(?<![재후])(처리|결제|지급|발송|입금|이체|송금|수납|납부)"
        rf"|.*({_KOREAN_WORK}|수신|수령|성공|기접수)확인(됨|함|완료)?"
        rf"|.*\b({_ENGLISH_DONE})\b.*"
        rf"|(.+ and )?({_ENGLISH_MANNER} )?{_ENGLISH_PARTICIPLE}( {_ENGLISH_MANNER}| (in|on|by|via|at|after|from) .+)?"
        rf"|.*\b(manually ({_ENGLISH_EDIT}|{_ENGLISH_PARTICIPLE})"
        rf"|({_ENGLISH_EDIT}|{_ENGLISH_PARTICIPLE}) (manually|by hand))"
        r"|(\w+ )?confirmed (received|receipt)|receipt confirmed|already (there|exists|received|in \w+)"
    ),
}
_ACTION = re.compile(rf"\w{{0,4}}{_KOREAN_WORK}(?<!시도)")
_CONTACT = re.compile("contacted|notified|informed|reminded|reached|emailed|texted|(안내|통보|통지|연락)")
# In "실패 후 재발송 완료" and "failed then resent", the last event is the status.
_EARLIER_EVENTS = re.compile(rf".+후(?=.*{_KOREAN_WORK}(완료|성공|됨|함)$)|.+ then (?=\w+(ed|sent|paid)\b)")


def propose_state_meaning(word: str, column_words: Collection[str] = ()) -> str:
    """Return the key of `[words.state]` that `word` probably belongs under, or "" if it is unknown.

    `column_words` are the normalized statuses of the same column: a bare "발급" is finished if "미발급" is among them.
    """
    token = normalize_token(word)
    if (code := build_vocabulary("state", {}).get(token)) is not None:
        return "open" if code in (NULL, *SENDS) else get_meaning("state", code)
    if "?" in word or len(word) > 60:
        return ""
    if f"미{token}" in column_words and re.fullmatch(f"(?!재|시도){_KOREAN_WORK}", token):
        return "done"
    # In "지급완료(계좌변경)" the first clause is the status. The remark can only withdraw the proposal.
    status, *remarks = [*filter(None, map(_normalize_status, re.split(r"[(\[,:;/]| [-–] ", word)))] or [""]
    meaning = _match_status(status)
    is_contradicted = any(_match_status(remark) not in ("", "done", "closed") for remark in remarks)
    if meaning == _UNFINISHED or (remarks and (meaning == "open" or is_contradicted)):
        return ""
    return meaning


def names_finished_work(header: str, is_message_log: bool) -> bool:
    """Return whether a yes under `header` says that the work is done: "Label printed?", "재적립 여부".

    Contacting someone is the work only if `is_message_log`.
    """
    stem = _remove_type_suffix(header)
    last_word = stem.rpartition(" ")[2]
    return not names_unfinished_work(header) and (
        bool(_ACTION.fullmatch(normalize_token(stem)))
        or propose_state_meaning(last_word) == "done"
        or (is_message_log and bool(_CONTACT.fullmatch(last_word.casefold())))
    )


def names_unfinished_work(header: str) -> bool:
    """Return whether a yes under `header` may say that the work is not done: "Not sent", "미처리 여부"."""
    status = _normalize_status(_remove_type_suffix(header))
    return _match_status(status) not in ("", "done", "closed") or bool(re.search(r"\b(error|failure)\b", status))


def get_meaning(column: str, code: int) -> str:
    """Return the key of `[words.COLUMN]` for `code`."""
    return {value: meaning for meaning, value in MEANINGS[column].items()}[code]


def _remove_type_suffix(header: str) -> str:
    return re.sub(r"(?i)(\s*(\?|\(?y/?n\)?|여부|유무|일[자시]?|\b(on|at|date)))+$", "", header)


def _normalize_status(text: str) -> str:
    """Return `text` in lower case, without its numbering and symbols: "3. 완료", "✅ Done"."""
    words = re.findall(r"[^\W_]+(?:'t)?", re.sub(r"^\s*\d\W|(?<=\bre)-", "", text.casefold().replace("’", "'")))
    return ("" if re.search("[가-힣]", text) else " ").join(words)


def _match_status(status: str) -> str:
    if earlier_events := _EARLIER_EVENTS.match(status):
        return "done" if _match_status(status[earlier_events.end() :]) == "done" else _UNFINISHED
    return next((meaning for meaning, pattern in _PATTERNS.items() if re.fullmatch(pattern, status)), "")
