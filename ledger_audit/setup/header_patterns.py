"""The headers that teams give each ledger column, as patterns for whole normalized headers, the likeliest first."""

import re
from functools import lru_cache

from ..model.aliases import normalize_token
from ..model.columns import NAMES
from ..tables.header_suggestions import is_completion_header
from ..tables.headers import split_zone_suffix

_MAX_HEADER_LENGTH = 80
_ID = r"(id|no\.?|#|num|number|key|ref\.?|reference|code|번호|키|코드|아이디)"
# These number a row, or identify a party or a cause. None identifies a request.
_NOT_A_REQUEST = (
    r"(?!.*(customer|client|user|member|account|employee|supplier|vendor|phone|workflow|worker|robot|parent|error"
    r"|status|retry|attempt|row|line|sort|post|zip|고객|회원|계좌|카드|전화|수신|휴대|사업자|사원|우편|오류|에러|실패"
    r"|응답|결과|일련))"
)
_RETRY = r"(retry|retrie[sd]|resen[dt]|rerun|reissue|resubmi|replay|redeliver|재[가-힣]{1,3})"
_FAILURE = r"(error|exception|fail|reject|decline|오류|에러|실패|장애|예외|거절|불능)"

_PATTERNS = {
    "request_key": (
        rf"{_NOT_A_REQUEST}(.*(order|invoice|주문|청구서?|인보이스|전표){_ID}|po{_ID}|order|invoice"
        r"|(our|your|payment)?ref(\.|erence)?(no\.?|number|id)?|참조번호|관리번호)",
        rf"{_NOT_A_REQUEST}.*(request|payment|payout|refund|transfer|transaction|txn|event|message|document|요청|이체"
        rf"|결제|거래|송금|접수|메시지|문서){_ID}",
        rf"{_NOT_A_REQUEST}(.+{_ID}|ticket|case)",
        "id|key|uuid|키",
    ),
    "retry_of": ("retryof(id)?",),
    "max_attempts": (
        r"opts\.attempts|.*(max|limit|최대|한도).*(attempt|tr[yi]|시도|횟수).*|.*(attempt|retry|시도).*(limit|한도)",
    ),
    "attempts": (
        "attempts?started",
        rf"(?!.*(after|delay|wait|interval|간격|대기|of$|id$)).*({_RETRY}|attempt|tries|시도|횟수|회수|회차|차수).*|try(no\.?|#)?|count"
        "|submissions|sends|runs",
    ),
    "state": (
        r"(?!.*(http|code|코드)).*(status|state|상태)",
        r".*(outcome|result|resolution|stage|progress|disposition|결과|현황|구분|진행|여부)",
    ),
    "error": (
        rf"(?!.*(stack|trace|count|횟수))[^.]*{_FAILURE}[^.]*|.*error\.(message|description|(http)?code)",
        r"[^.]*(reason|cause|response|wrong|problem|issue|사유|원인|응답|증상)[^.]*|(http)?(status|result)code|httpstatus"
        "|결과(코드|메시지)|상태코드",
        r"[^.]*(message|메시지|메세지)|result|결과",
    ),
    "workflow": (
        r"workflow(data\.)?(name|id)?|(job|task|process|queue|flow|bot)(name|type)?|operation|integration"
        "|(업무|작업|과제|프로세스|배치)(명|구분|유형|종류)?",
        r"(?!.*(error|exception|fail|customer|오류|에러|실패|고객|은행))([^.]*(type|category|구분|유형|종류))",
    ),
    "result_at": (
        r".*(last|finish|stopped|ended|end(time|date)|마지막|최종|종료).*",
        r"(?!.*(first|최초)).*(fail|error|attempt|발생|실패|오류|시도).*",
        r"(?!.*(first|creat|start|timestamp|최초|생성|시작|due|until|till|next|postpone|defer|기한|마감|예정|다음)).*",
        r".*(first|creat|start|timestamp|최초|생성|시작).*",
    ),
    "amount": (r"[^.]*(amount|금액|가액|지급액|이체액|환불액)[^.]*|value|price|total|billed|data\.amount",),
    "owner": (r"owner|assignee|assignedto|handledby|who|pic|담당.{0,3}|(처리|조치)자",),
    "note": (
        r"[^.]*(notes?|comments?|remarks?|memo|followup|actiontaken|nextsteps?|비고|메모|코멘트|특이사항|참고사항"
        r"|(조치|처리|대응|진행)(내용|사항|내역|방법)|후속조치)[^.]*|조치",
    ),
}
RETRY_COUNT = re.compile(rf".*{_RETRY}.*|횟수|회수|count")  # a bare count may exclude the first attempt
MESSAGE_FAILURE = re.compile(rf"(sms|text|e?mail|notification|reminder|push|문자|알림톡?|메일|푸시).*{_FAILURE}.*")
START_TIME = re.compile("(processed|started)(on|at)?")
END_TIME = re.compile("(finished|stopped|ended)(on|at)?")
# The target issues such an ID when it applies a request.
RESULT_ID = re.compile(
    rf"(transaction|txn|bank|confirmation|receipt|auth(ori[sz]ation)?|tracking|승인|거래|영수증|운?송장){_ID}(no\.?)?"
)
PAYMENT_COMPLETION = re.compile("(입금|지급|이체|송금|수납|납부|환불)(일|일자|일시|날짜|여부|유무)")
# Such a header may also be the time of the result.
WEAK_COMPLETION = re.compile("(재?처리|조치)(일시|시각|시간)")


@lru_cache(maxsize=4096)
def rank_header(header: str) -> dict[str, int]:
    """Return each ledger column that `header` may name, with the rank of the match. 0 is one of the column's names."""
    if not (token := normalize_token(header)) or len(header) > _MAX_HEADER_LENGTH:
        return {}
    ranks = {
        name: rank
        for name, patterns in _PATTERNS.items()
        for rank, pattern in reversed(list(enumerate(patterns, 1)))
        if re.fullmatch(pattern, token)
    }
    if is_completion_header(header):
        ranks["completed"] = 1
    # A job queue's `timestamp` is when the job was created.
    if (name := NAMES.get(normalize_token(split_zone_suffix(header)[0]))) and token != "timestamp":
        ranks[name] = 0
    return ranks
