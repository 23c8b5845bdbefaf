"""Approvals, and notes that forbid a resend."""

import pytest
from ledgers import audit, audit_rows, get_verdicts, make_request, make_unsent_row, save_file, to_csv

APPROVALS = """CHG-101|INC0012345|#4821|결재 2026-1187|결재번호: 1187|재무팀-2026-118|260830-1000001|ticket 77
https://tickets.example.com/OPS-7|approved|Approved by Kim|approved: token renewed|approved: no duplicates found
CHG-101 approved|manager approved (CHG-101)|승인|팀장 승인|김부장 승인함|재무팀 박과장 승인|결재 완료|승인: 토큰 갱신
승인 완료 2026-09-01|홍길동 팀장님 승인|홍길동 승인|김영미 님 승인함|박지훈 결재 완료"""
NON_APPROVALS = """NaN|<null>|0|1|Y|?|2026-09-01|OPS-1 rejected|OPS-1 pending|rejected-1|TBD-1|wait 30|not approved
unapproved|to be approved|approved?|approved: no|approved by nobody|approved but revoked|needs approval|결재|결재 상신
승인 안 남|승인 대기|승인 요청함|팀장 미승인|팀장 승인 필요|팀장 승인 예정|내일 팀장 승인
승인: 반려|반려-12|승인 취소|조건부 승인|가승인|임시 승인|한시적 승인|조만간 승인|이번주 승인|최우선 승인
김영미승인|홍길동 미승인|홍길동 가승인|홍길동 승인 대기|홍길동 조건부 승인"""
PROHIBITIONS = """do not retry|Don't resend!|DO NOT RE-RUN|must not be sent again|refunded manually|already paid
paid the vendor by hand|재실행 금지|재시도 하지 마세요|다시 보내지 말 것|재전송 X|수기 처리|수기로 환불 완료함
수동 입금|고객에게 직접 송금했음|이미 환불됨|이미 지급|처리완료|계좌이체로 지급 완료|입금 확인됨|환불됐음|기지급 건
고객이 받았다고 함|paid by bank transfer|payment received|수기 처리 예정|수기 처리 안 함, 재실행 금지
수기 처리함, 재실행 안 함|not refunded manually, already paid|must not be refunded manually"""
ORDINARY_NOTES = """야간 배치|called the owner|retry after lunch|see the manual|token renewed|재시도 예정|담당자 확인 중
이미지 업로드|재실행 가능|환불 요청 건|수기 처리 안 함|수동으로 환불하지 않았음|수기 처리 예정 없음|입금 확인 필요
입금 확인 안 됨|처리 완료 안 됨|지급 완료 여부 문의|미지급|not refunded manually|hasn't been manually refunded
not already paid|no payment received"""


def split_texts(texts):
    return texts.replace("\n", "|").split("|")


def get_restart_verdicts(approvals, **options):
    """Return the verdict of a new run after a 403, with each of `approvals`."""
    stopped = [make_request(number, error="403") for number in range(len(approvals))]
    restarts = [make_unsent_row(run_id=f"S-{n}", request_key=f"K-{n}", approval=a) for n, a in enumerate(approvals)]
    return dict(zip(approvals, get_verdicts(audit_rows(*stopped, *restarts, **options))[len(stopped) :], strict=True))


@pytest.mark.parametrize(("texts", "expected"), [(APPROVALS, "first_run"), (NON_APPROVALS, "manual_stop")], ids=len)
def test_an_approval_needs_a_positive_form(texts, expected):
    assert get_restart_verdicts(split_texts(texts)) == dict.fromkeys(split_texts(texts), expected)


def test_a_policy_adds_and_removes_approvals():
    policy = {"words": {"approval": {"approved": ["LGTM"], "blank": ["OPS-0"]}}}
    expected = {"lgtm": "first_run", "not LGTM": "manual_stop", "OPS-0": "manual_stop"}
    assert get_restart_verdicts(list(expected), policy=policy) == expected


@pytest.mark.parametrize(("texts", "expected"), [(PROHIBITIONS, "manual_stop"), (ORDINARY_NOTES, "retry")], ids=len)
def test_a_note_can_forbid_a_resend(texts, expected):
    notes = split_texts(texts)
    result = audit_rows(*(make_request(number, note=note) for number, note in enumerate(notes)))
    assert dict(zip(notes, get_verdicts(result), strict=True)) == dict.fromkeys(notes, expected)


def test_a_note_with_a_cp1252_apostrophe():
    content = to_csv(make_request(1, note="don’t resend")).encode("cp1252")
    assert get_verdicts(audit(save_file(content))) == ["manual_stop"]
