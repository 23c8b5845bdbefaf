"""The ledger's columns, and their header aliases."""

from typing import Literal, NamedTuple

from .aliases import normalize_token


class Column(NamedTuple):
    name: str
    korean: str
    kind: Literal["id", "time", "count", "seconds", "amount", "word", "text"]
    aliases: str = ""

    def get_header(self, lang: str) -> str:
        return self.korean if lang == "ko" else self.name


MAIN = (
    Column("run_id", "실행ID", "id", "업무ID 기록ID 작업ID execution_id job_id"),
    Column("request_key", "요청키", "id", "대상요청키 멱등키 idempotency_key"),
    Column("result_at", "결과시각", "time", "마지막시도시각 timestamp"),
    Column("attempts", "완료시도수", "count", "시도수 시도횟수 attempt completed_attempts"),
    Column("max_attempts", "총한도", "count", "총시도한도 최대시도수 limit attempt_limit"),
    Column("error", "오류종류", "word", "오류유형 최근오류 error_type"),
    Column("applied", "대상반영확인", "word", "반영여부 target_applied 대상반영여부"),
    Column("base_wait_s", "기본대기초", "seconds", "base_wait base_wait_seconds 기본대기"),
    Column("next_wait_s", "다음대기초", "seconds", "next_wait next_wait_seconds 다음대기"),
    Column("state", "상태", "word", "처리상태 status"),
)
OPTIONAL = (
    Column("owner", "다음담당", "text", "담당 담당자"),
    Column("note", "비고", "text", "메모"),
    Column("workflow", "작업명", "text"),
    Column("deadline", "실행기한", "time", "최종실행가능시각"),
    Column("retry_after", "서버지정대기초", "seconds", "retry_after_s"),
    Column("first_sent_at", "최초요청시각", "time"),
    Column("checked_at", "확인시각", "time"),
    Column("next_run_at", "다음실행시각", "time"),
    Column("result_id", "결과ID", "text"),
    Column("payload_hash", "요청해시", "text"),
    Column("approval", "승인근거", "text"),
    Column("manual", "수동전환", "word"),
    Column("error_class", "오류분류", "word"),
    Column("amount", "금액", "amount"),
)
COLUMNS = {column.name: column for column in (*MAIN, *OPTIONAL)}
IDS = ("run_id", "request_key")

# Readers store unassignable text in these, so a damaged row stays invalid in the annotated ledger.
SURPLUS = Column("audit_surplus", "자동점검 초과칸", "text")
BROKEN = Column("audit_broken_line", "자동점검 깨진줄", "text")
DAMAGE = (SURPLUS, BROKEN)
# Baseline evidence from `--since` that the rows no longer show, kept for audits of the annotated ledger.
BASELINE = Column("audit_earlier", "자동점검 이전기록", "text")

# Only a policy maps these. Extraction derives `state` from the first, and `request_key` from the second.
COMPLETED = Column("completed", "완료표시", "text")
RETRY_OF = Column("retry_of", "원요청키", "text")
MAPPING_ONLY = {column.name: column for column in (COMPLETED, RETRY_OF)}

ORIGIN = Column("audit_source", "자동점검 출처", "text")

# An audit replaces these, so their names must not be ones that a team would choose for its own columns.
ANNOTATIONS = (
    Column("audit_verdict", "자동점검 판정", "word"),
    Column("audit_wait_s", "자동점검 대기초", "seconds"),
    Column("audit_next_run_at", "자동점검 다음실행", "time"),
    Column("audit_messages", "자동점검 내용", "text"),
    Column("audit_change", "자동점검 변동", "word"),
    ORIGIN,
)
ANNOTATION_NAMES = {column.name for column in ANNOTATIONS}

KNOWN = {column.name: column for column in (*COLUMNS.values(), *DAMAGE, BASELINE, *ANNOTATIONS)}
MAIN_NAMES = {normalize_token(header): name for name, column in KNOWN.items() for header in (name, column.korean)}
KNOWN |= MAPPING_ONLY


def _index_headers(**headers: str) -> dict[str, str]:
    return {normalize_token(header): name for name, listed in headers.items() for header in listed.split()}


ALIASES = _index_headers(**{name: column.aliases for name, column in KNOWN.items()})
# Headers that teams choose and that have one meaning. One is read only if no other header names its column.
SYNONYMS = _index_headers(
    run_id="실행번호 run_no run_number",
    request_key="멱등성키 중복방지키 dedup_key deduplication_key",
    result_at="결과일시 결과시간 발생일시 발생시각 최종시도시각 최종시도일시 처리일시 실패일시 실패시각 "
    "result_time last_attempt_at finished_at failed_at",
    attempts="시도회수 실행횟수 attempt_count",
    max_attempts="최대시도횟수 최대실행횟수",
    error="오류 오류내용 오류메시지 오류코드 에러 에러내용 에러메시지 에러코드 실패사유 "
    "error_message error_code last_error",
    applied="반영확인",
    note="특이사항 notes memo remark remarks comment comments",
    workflow="업무구분 업무명 workflow_name job_name",
    first_sent_at="최초요청일시",
    checked_at="확인일시 확인시간 확인일 조회일시 조회시각 verified_at check_time last_checked last_checked_at "
    "lookup_time",
    next_run_at="다음실행일시",
)
NAMES = SYNONYMS | ALIASES | MAIN_NAMES

# These exclude the first attempt, so they are off by one and are never used as aliases.
RETRY_COUNTERS = _index_headers(
    attempts="재시도횟수 재시도수 retries retry_count num_retries",
    max_attempts="최대재시도횟수 최대재시도수 최대재시도 재시도한도 max_retries max_retry_count retry_limit",
)
# These have two meanings: a count may exclude the first attempt, and a wait may be the base or the next one.
AMBIGUOUS_NAMES = _index_headers(
    attempts="횟수 회차 차수 count tries",
    max_attempts="최대횟수 최대회수 제한횟수 한도 max max_count max_tries",
    base_wait_s="대기시간 대기초 대기 재시도간격 wait wait_s wait_time wait_seconds delay retry_delay retry_interval",
)

# A stem with a date suffix and a stem with a time suffix are the two halves of one timestamp.
TIME_STEMS = {
    "result_at": ("", "result", "결과", "발생", "시도", "실행", "처리", "실패"),
    "first_sent_at": ("firstsent", "최초요청"),
    "checked_at": ("check", "checked", "lookup", "확인", "조회"),
    "next_run_at": ("nextrun", "다음실행"),
    "deadline": ("deadline", "기한", "실행기한"),
}
DATE_SUFFIXES = ("date", "일자", "날짜", "일")
TIME_SUFFIXES = ("time", "시각", "시간")


def get_column_letter(index: int) -> str:
    """Return the spreadsheet name of the column at `index`: A for 0, AA for 26."""
    return (get_column_letter(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)
