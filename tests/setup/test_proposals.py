import pytest

from ledger_audit.setup.status_words import propose_state_meaning
from ledger_audit.setup.word_questions import generalize_error


@pytest.mark.parametrize(
    ("expected", "words"),
    {
        "done": [
            "발행완료",
            "재이체 완료",
            "수기처리",
            "SMS 대체발송",
            "기지급",
            "✅ Done",
            "Paid manually",
            "Re-sent",
        ],
        "closed": ["지급취소", "처리 불필요", "발행 안 함", "Cancelled", "Won't fix", "Not needed", "Written off"],
        "manual_stop": [
            "보류",
            "승인 대기",
            "수기처리 예정",
            "재발송 금지",
            "On hold",
            "Awaiting customer",
            "Do not pay",
        ],
        "reconcile": ["확인중", "원인 파악중", "부분완료", "미확인", "With bank", "Investigating", "Partially paid"],
        "open": [
            "미완료",
            "미처리",
            "재시도 예정",
            "발송실패",
            "처리 안됨",
            "Open",
            "To resend",
            "Not paid",
            "Unresolved",
        ],
        "": [
            "확인완료",
            "접수완료",
            "취소 실패",
            "취소요청",
            "완료?",
            "Not done by us",
            "To cancel",
            "Zebra",
            "Ticket raised",
            "Customer emailed",
            "Reversed",
            "Paid - on hold",
            "Open (paid)",
            "재발송",
            "Rerun",
            "Sent to be checked",
            "!",
            "Paid?",
        ],
    }.items(),
)
def test_status_words(expected, words):
    assert {word: propose_state_meaning(word) for word in words} == dict.fromkeys(words, expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("홈택스 점검 중 (00:00~06:00)", "홈택스 점검 중 (<n>~<n>)"),
        ("주문 20270108-0000101의 잔액 12,000원 부족", "주문 <n>의 잔액 <n>원 부족"),
        ("Invoice INV-40718 locked until 2026-09-01 08:00", "Invoice <n> locked until <n>"),
        ("No reply for evt_7k2m9q4xd1 after 30s", "No reply for <n> after <n>s"),
        ("Job 550e8400-e29b-41d4-a716-446655440000 lost at 10.0.0.7:443", "Job <n> lost at <n>"),
    ],
)
def test_ids_times_and_amounts_are_generalized(text, expected):
    assert generalize_error(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "HTTP 504",
        "[9999] 응답 지연",
        "ORA-12170",
        "오류코드 1002345",
        "failed: 0x80004005",
        "0 of 3 rows written",
        "4001234",
    ],
)
def test_codes_and_counts_are_kept(text):
    assert generalize_error(text) == text


@pytest.mark.parametrize(
    "status",
    [
        "Ticket raised",
        "Customer emailed",
        "Address corrected",
        "Address fixed",
        "Token renewed",
        "Reversed",
        "Paid - on hold",
        "Rerun",
        "Next run",
        "OK to resend",
        "Sent to finance",
        "Submitted for approval",
        "!",
        "재발송",
        "비정상 종료",
        "계좌 등록",
        "수동 전환",
        "미확정",
    ],
)
def test_a_step_or_a_plan_is_neither_finished_nor_open(status):
    assert propose_state_meaning(status) not in ("done", "closed", "open")


@pytest.mark.parametrize(
    "statuses",
    [
        "완료 예정|입금 예정|입금 대기|완료 아님|완료X|미취소|취소 안 함|불완료|완료 추정",
        "완료 여부 확인|처리 완료 전 확인",
        "수동|수기 처리 요망|수동 처리할 것|수동 재처리 대상|확인 후 처리|확인 후 취소|내일 발송|반려 처리",
        "임시 처리|준비 완료",
        "완료(미반영)|발송완료(반송)|완료 후 재발송|취소 후 재발송 예정|확인 후 일부 지급 완료|재시도 후 미처리됨",
        "to be refunded|Being processed|Almost done|Half paid|Nothing sent|Sent (not confirmed)|Paid but returned",
        "Resend manually|Pay by hand|Checked manually|Already failed|Sent in error|Sent back",
        "Probably paid|Sent then bounced",
        "Denied|Refused|Aborted|Halted|Throttled|Quarantined|Rescheduled|Received|Request sent",
        "To be cancelled|Checks done|Card activated",
    ],
)
def test_a_status_that_may_be_unfinished_is_neither_finished_nor_open(statuses):
    meanings = {status: propose_state_meaning(status) for status in statuses.split("|")}
    assert {status: meaning for status, meaning in meanings.items() if meaning in ("done", "closed", "open")} == {}


@pytest.mark.parametrize("status", ["미완료", "미 완료", "not sent", "Not yet refunded", "Unpaid", "완료 안됨"])
def test_a_negated_status_is_open(status):
    assert propose_state_meaning(status) == "open"


@pytest.mark.parametrize(
    "status",
    [
        "실패 후 재발송 완료",
        "이미 지급",
        "직접 입력",
        "Failed then resent",
        "Fixed and reloaded",
        "Manually adjusted",
        "Retry OK",
    ],
)
def test_a_qualified_report_of_the_work_is_finished(status):
    assert propose_state_meaning(status) == "done"


def test_a_bare_noun_is_finished_only_beside_its_negation():
    assert propose_state_meaning("발급", {"발급", "미발급"}) == "done"
    assert propose_state_meaning("발급", {"발급", "보류"}) == ""
    assert propose_state_meaning("확인", {"확인", "미확인"}) == ""
