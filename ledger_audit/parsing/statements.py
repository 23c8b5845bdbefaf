"""Statements in free text: an approval, and a note that forbids a resend. Patterns are for lower-case text."""

import numpy as np
import pyarrow.compute as pc

from ..model.aliases import build_vocabulary
from ..tables.arrays import Mask
from ..tables.strings import Strings, match_pattern, normalize_case
from .words import UNKNOWN_WORD, look_up_words

_LABEL = "(결재|품의|기안|승인|문서|티켓|ticket|ref|change|approval) ?(번호|no)?[ .:#]*"
_REFERENCE = rf"(({_LABEL})?([a-z가-힣][a-z0-9가-힣]*([-_][a-z가-힣]+)*[-_#]|[a-z]+|#)|{_LABEL})\d+([-_./]\d+)*"
_REFERENCE_ALONE = rf"{_REFERENCE}|[1-9]\d{{3,}}(-\d{{3,}})*|https?://\S+\d/?"
_DETAIL = rf"[ ,(]*({_REFERENCE}|\d[\d./ :-]+)\)?"
_ROLE = "((team |tech |ops )?(lead|manager|owner)|supervisor|director|cab|c[eft]o)"
_KOREAN_ROLE = "([가-힣a-z]+팀 ?)?([가-힣]{1,3}|[김이박최정강조윤장임한오서신권황안송홍][가-힣]{2} |[김이박최정] )?"
_KOREAN_ROLE += "([팀부과차실사]장|(본부|센터|파트|그룹)장|책임자?|담당자|관리자|대표|이사|상무|매니저|리더|대리)님?"
# A surname and two syllables that are common in given names. Adverbs such as 조건부 and 한시적 do not fit.
_KOREAN_NAME = (
    "[김이박최정강조윤장임한오서신권황안송홍전유류고문양손배백허남심노하곽성차주우구민진나엄원천방현함변염여추도석]"
    "[가경광규기길나다도동명미민병보상서석선성세소수숙순승시아연영예용우원유윤은인재정종주준지진창채철태하해현형혜호효희]"
    "[경규균근기길남동람린미민범빈서석선섭성솔수숙순식아연열영예완용우욱웅원윤율은인일재정주준지진찬철태하혁현형혜호화환훈희]"
)
_STATEMENT = (
    rf"({_ROLE} )?approved( by( [a-z가-힣][\w가-힣.@]*){{1,2}})?"
    rf"|({_KOREAN_ROLE} ?|{_KOREAN_NAME}( ?님)? |구두 ?)?(승인|(승인|결재|재가) ?(완료됨?|됨|함|받음|받았음|필|득))"
    rf"|{_KOREAN_ROLE} ?결재"
)
_APPROVAL = rf"^({_REFERENCE_ALONE}|({_REFERENCE}[ ,:]*)?({_STATEMENT})({_DETAIL})?( ?:.+|\.)?)$"
# A positive form can still carry a negative answer: "approved: no", "반려-12".
_NEGATIVE = (
    "no|none|nobody|false|null|nan|not yet|pending|waiting|requested|tbd|todo|draft|hold|rejected|denied|declined"
    "|revoked"
    "|아니오|없음|미정|대기|보류|반려|거절|거부|취소|불가|미승인|예정|요청|검토"
)
_NEGATED_APPROVAL = rf"(: ?| by )({_NEGATIVE})[ 중됨함.]*$|\b(but|not)$|(^|[-_ ])({_NEGATIVE})[-_#]?\d|\?$|최우선"

_SEND = "(auto ?-?)?(re ?-?)?(try|tried|send|sent|run|submit|process|execute|issue|charge|pay|queue)"
_COMPLETED = "(handled|processed|done|completed|resolved|(re-?)?sent|paid|refunded|charged|entered|applied|issued"
_COMPLETED += "|wired|transferred|(re-?)?submitted|posted)"
_KOREAN_SEND = "(재 ?(실행|시도|전송|발송|처리|요청|결제|송금|수행)|실행|전송|발송|처리|송금|결제)"
_KOREAN_WORK = "(처리|지급|환불|입금|이체|송금|결제|정산|발송|전송|등록|입력|반영)"
# A CP1252 file can be valid CP949, in which the `’t` of `don’t` is one Hangul syllable.
_FORBIDS_RESEND = (
    rf"\b(do not|don([^\sa-z]?t|[가-힣])|never|must not|should not|no need to)( be)? {_SEND}\b"
    rf"|\bno (retry|retries|re-?send|re-?run)\b"
    rf"|\bdo_not_(retry|resend)|\b(manually|already)( been)? {_COMPLETED}"
    rf"|\b{_COMPLETED}( \w+){{0,3}} (manually|by hand)"
    rf"|{_KOREAN_SEND}[은는을를]? ?(절대 ?)?(금지|불가|불필요|중지|[x×]($|[^a-z])|하지 ?[마말]|하면 ?안|필요 ?없)"
    r"|(보내|돌리)(지 ?[마말]|면 ?안)|(수기|수동|수작업|직접)(으?로)? ?(\S+ ){0,2}\S*(처리|완료|[했함])"
    rf"|((수기|수동)(으?로)?|이미|벌써) ?{_KOREAN_WORK}|(이미|벌써) ?(보[냈냄]|나[갔감]|받[았음]|완료)"
    rf"|(^|[^미]){_KOREAN_WORK}[은는이가을를]? ?(완료|끝|확인 ?(완료|[됨됐함했]|되었))|^완료(됨|함)?\.?$"
    r"|(^|[^미])(지급|환불|입금|이체|송금) ?([됨됐함했]|되었|하였)|(^|\s)기 ?(지급|처리|환불|입금)|고객\S* (받았|수령)"
    rf"|^{_COMPLETED}\.?$|\b(paid|refunded) (by|via|in|on|through)\b"
    r"|\b(payment|refund|transfer|deposit)( was| is| has been)? (received|confirmed|completed?|done)\b"
    rf"|\b{_COMPLETED} twice|\bdouble.?(charged|paid)|(중복|이중) ?{_KOREAN_WORK} ?([됨됐]|되었|발생)"
)
# A denial of completion. It is removed before the search, so the rest of its note still counts.
_KOREAN_DENIAL = r"[은는]? ?((안|못) ?([함됨]|[했됐](음|습니다|어요))|[하되]지 ?않(음|았음|았습니다)|(예정 )?없음|아님)"
_DENIED_COMPLETION = (
    rf"(\bnot|n['’]t)( yet)?( been)? ((manually|already) {_COMPLETED}|{_COMPLETED} (manually|by hand)|paid|refunded)\b"
    r"|\b(no|not) (payment|refund|transfer|deposit) (received|confirmed|done)\b"
    rf"|((수기|수동|수작업|직접)(으?로)? ?({_KOREAN_WORK} ?){{1,2}}(완료)?|완료){_KOREAN_DENIAL}($|[\s.,;)])"
    r"|완료 ?(예정|여부|되면)"
)


def match_approvals(texts: Strings, policy_words: dict[str, int]) -> Mask:
    """Return which texts are a reference or a statement of approval. `policy_words` is `[words.approval]`."""
    codes = look_up_words(texts, build_vocabulary("approval", policy_words))
    texts = normalize_case(texts)
    is_positive = match_pattern(texts, _APPROVAL) & ~match_pattern(texts, _NEGATED_APPROVAL)
    return np.where(codes == UNKNOWN_WORD, is_positive, codes >= 0)


def match_resend_prohibitions(texts: Strings) -> Mask:
    """Return which notes forbid a resend or report that the work was completed."""
    texts = normalize_case(texts)
    is_match = match_pattern(texts, _FORBIDS_RESEND)
    remainders = pc.replace_substring_regex(texts.filter(is_match), _DENIED_COMPLETION, " ; ")
    is_match[is_match] = match_pattern(remainders, _FORBIDS_RESEND)
    return is_match
