"""The words of error messages, as RE2 patterns for lower-case text.

A space matches any spacing, `_` or `-`, or none: "timed out" finds TimedOut.
"""

from ..model.enums import Error

# The first class that matches wins. A class only decides between retry and stop, so these can be generous.
CLASS_PHRASES = {
    Error.TIMEOUT: (
        r"time out|timed out|(deadline|time limit|execution time) exceeded|exceeded maximum execution time|no response"
        r"|시간[이을]? 초과|제한 시간|타임 아웃|응답이? 없|무응답|응답 (시간 )?지연"
    ),
    Error.TRANSIENT: (
        r"connect(ion)? (closed )?error|connection (unexpectedly |was )?(reset|abort|closed|lost|broken|fail|dropped)"
        r"|\breset\b|unavailable|lost connection|closed the connection|disconnect|gone away|remote end closed"
        r"|\beof\b|eof error|end of file|(read|write) econnrefused|bad gateway|broken pipe|incomplete read"
        r"|(protocol|chunked encoding|response streaming|network|socket) (error|exception)|socket hang up"
        r"|\b(read|write|close)error|\be(connreset|connaborted|pipe|netreset|netdown|netunreach|hostunreach)\b"
        r"|no route to host|network is unreachable|temporary error|transient|resource exhausted"
        r"|일시적|crash|killed|비정상 종료|강제 종료"
        r"|statuscode\.(internal|aborted)"
        r"|(연결|네트워크|통신|접속|회선)[이가]? (오류|에러|실패|장애|불안정|끊|단절|재설정)"
    ),
    # A duplicate, or an error on the caller's side, perhaps after the target did the work.
    Error.OTHER: (
        r"\b(permission|key|attribute|type|index|name|assertion|integrity)error|errno 13\b|\beacces\b"
        r"|decod(e|ing) error"
        r"|out of memory|unimplemented|data loss|cancell?ed|already|duplicat|idempoten|이미([^지]|$)|중복"
    ),
    Error.CAPACITY: r"out of (host )?capacity|insufficient (instance |host )?capacity|(용량|자원|리소스)[이가]? 부족",
    # Before `denied` and `rejected`, since rate limits also arrive with status 403 or 400.
    Error.THROTTLED: (
        r"rate limit|throttl|too many (requests|connections|times|calls)|(throughput|rate|quota) exceeded|\bslow down\b"
        r"|(request|usage|daily|concurrency) limits? (exceeded|reached)|limit exceeded exception|exceeded .*quota"
        r"|(요청|호출|속도|트래픽) (횟수 |수 |량 )?(제한|한도|초과|과다)|할당량|쿼터|너무 많"
    ),
    Error.UNREACHABLE: (
        r"connection refused|econnrefused|actively refused|\bdns (lookup |resolution |조회 )?(fail|error|실패|오류)"
        r"|gaierror|name resolution|name or service not known|nodename nor servname|getaddrinfo|unknown host"
        r"|(could not|couldn't|failed to|unable to) (resolve host|connect)|new connection error|no listener"
        r"|\b(enotfound|eai_again|eai_noname|nxdomain)\b|(연결|접속)이? (거부|불가)|(연결|접속)할 수 없"
    ),
    Error.BAD_OUTPUT: r"yaml (parse )?error|품질 미달|(응답|출력) (형식|파싱) (오류|에러|실패)",
    Error.DENIED: (
        r"(permission|access) denied|(un|not )(authori[sz]ed|authenticated|permitted)|forbidden|restricted"
        r"|auth(entication|ori[sz]ation)? (error|fail|required)|login fail|credentials|password"
        r"|insufficient (privilege|permission|scope)"
        r"|(expired|invalid|revoked) (client |access |api )?(token|api key|auth|certificate)|certificate verify fail"
        r"|(token|api key|certificate|session) (has |is )?(expired|revoked|not valid)"
        r"|권한|(인증|로그인) (오류|에러|실패)|(인증서?|토큰|세션|키)[이가]? (만료|오류)|비밀번호"
        r"|접근이? (거부|불가|차단)|계정 (잠|정지)"
    ),
    Error.REJECTED: (
        r"\blimit exceeded|bad request|unprocessable|invalid|validation|malformed|not found|not be found|no such"
        r"|does not exist|failed precondition|out of range|too (large|long)|missing required|is required|unsupported"
        r"|payment required|method not allowed|precondition failed"
        r"|declined|insufficient (funds|balance)|(입력|형식|양식|검증|파라미터|번호|주소) 값? (오류|에러|실패|불일치)"
        r"|누락|필수"
        r"|잘못된|(유효|존재|올바르|일치)하?지 않|찾을 수 없|(대상|계좌|파일|주문) 없음|없는 (계좌|번호|주소)"
        r"|(잔액|잔고|재고)[이가]? 부족"
        r"|한도 초과|수신 (거부|차단)|(카드|유효 기간) (만료|정지)|거절"
    ),
}
# These give `transient` only to text with no other class.
WEAK_TRANSIENT_PHRASES = (
    r"temporar|try again|retry later|overload|\bbusy\b|maintenance|deadlock|lock wait|concurrent"
    r"|serializ(e access|ation)"
    r"|connection|network|socket|\b(ssl|tls)|handshake|server error|\bpeer\b"
    r"|일시|잠시 후|다시 시도|점검|장애|과부하|연결|접속|네트워크|통신|(서버|시스템) (다운|오류|에러)|교착"
    r"|(서비스|거래|이용) 시간"
)
STATUSES = {
    Error.TIMEOUT: "408|504|52[24]",
    Error.TRANSIENT: "502|503|52[0139]",
    Error.OTHER: r"[123]\d\d",
    Error.THROTTLED: "429",
    Error.DENIED: "401|403",
    Error.REJECTED: "40[0245]|41[0235]|422",
}

# The ledger's own words. As a whole cell, each proves that the attempt was not applied.
DEFINITE_WORDS = (
    "unreachable|connection refused|econnrefused|dns failure|연결 거부|접속 거부"
    "|throttled|rate limit|요청 제한|호출 제한|속도 제한"
    "|capacity|out of host capacity|용량 부족"
    "|bad output|yamlparseerror|품질 미달"
    "|denied|permission denied|unauthenticated|권한|권한 오류|권한 없음|인증 오류|인증 실패"
    "|rejected|limitexceeded|limit exceeded|invalid argument|not found|failed precondition|out of range"
    "|입력 오류|필수 값 누락|대상 없음"
)
# Even under `atomic_attempts`, a text is not definite if it reports success, a part of the work or a duplicate, or if
# the failure may have come after the reply or after a retry inside the client.
ATOMIC_EXCLUSIONS = (
    r"\bsucce|\b(created|applied|processed|captured|committed|charged|delivered|done|written|inserted|uploaded|saved"
    r"|posted|ok|accepted)\b|(^|\b(was|were|emails?|messages?|requests?)\s)sent\b|성공|완료|(^|[^미])반영|(처리|발송|전송|결제|승인"
    r"|저장|등록) [된됨됐후뒤]"
    r"|partial|unprocessed|chunk|batch|failed record|\bpolling\b|\bafter (send|commit|submit|writ|charg)|\d (of|/) \d"
    r"|일부|부분|건 중|already|duplicat|conflict|이미([^지]|$)|중복|in progress|처리 중"
    r"|response|\breply|응답|validation error|file not found|\b\d{3} ([,;/→]|[-=]?>|then|후) [2-5]\d\d\b"
    r"|redirect|callback|webhook|\b(item|record|page|step|part) #?\d|\d+ (건|번째)"
    # botocore, the AWS SDKs for Go and Java, tenacity and others. requests says "Max retries exceeded" without a retry.
    r"|(retries|retry attempts|retry count)\W* [1-9]|(attempts|attempt count)\W* ([2-9]|1\d)|\b([2-9]|\d\d+) attempts"
    r"|[1-9]\d* retr(y|ies)|\bretried|\bretry error|(retry|retries|attempts) (limit |count )?exhausted"
    r"|exhausted (all )?retr|g(ave|iving) up"
    # gRPC reports a reply that is too large or undecodable with the status of a quota or of a bad request.
    r"|larger than max|(message|metadata|header list|frame) (size |length )?(exceeds|too (large|big))"
    r"|deseriali[sz]|unmarshal"
)
# A second clause describes another event of the attempt, whatever its words are. "Retry after" is only advice.
SECOND_CLAUSE = r"\b(after(wards?)?|but|then|while|during|although|though|however|except|following|earlier|previous)\b"
RETRY_ADVICE = r"(retry|try again|resets?) after"
# A Korean text is a single error only if it consists of class phrases and these words, with these endings.
KOREAN_ERROR_WORDS = (
    "요청|호출|횟수|한도|제한|초과|오류|에러|실패|발생|거부|거절|만료|부족|없음|없|않|코드|상태|서버|접근|일일|분당|초당"
    "|필수|값|항목|입력|형식|파라미터|계좌|번호|주소|카드|토큰|잠시 후|다시 시도|해 주세요|하세요"
)
KOREAN_ENDINGS = "[이가을를음됨함]|입니다|(되었|했|하였)?습니다"
