"""Error text -> class and proof. The libraries build the exceptions, so their wording is the real one."""

import csv
import errno
import http.client
import json
import os
import socket
import urllib.error

import botocore.exceptions
import httpx
import pyarrow as pa
import pytest
import requests
import urllib3.exceptions
from ledgers import CASES, audit_rows, get_verdicts, make_request, make_row

from ledger_audit.model.enums import Error
from ledger_audit.parsing.error_classes import parse_errors
from ledger_audit.parsing.error_patterns import classify_error

URL = "https://example.com/v1/items/404?code=403"


def get_error_class(text):
    result = audit_rows(make_row(error=text, applied=""))
    return "success" if get_verdicts(result) == ["done"] else next(iter(result.metrics["errors_by_class"]), "none")


def get_error_verdicts(texts, applied="", **options):
    """Return the verdict of a first attempt that ended with each of `texts`."""
    rows = (make_request(number, error=text, applied=applied) for number, text in enumerate(texts))
    return dict(zip(texts, get_verdicts(audit_rows(*rows, **options)), strict=True))


def capture_exception(call):
    with pytest.raises(Exception) as caught:
        call()
    return caught.value


def make_requests_error(status):
    response = requests.Response()
    response.status_code, response.reason, response.url = status, http.HTTPStatus(status).phrase, URL
    return capture_exception(response.raise_for_status)


def make_httpx_error(status):
    return capture_exception(httpx.Response(status, request=httpx.Request("POST", URL)).raise_for_status)


def make_urllib_error(status):
    with urllib.error.HTTPError(URL, status, http.HTTPStatus(status).phrase, {}, None) as error:
        return error


def make_aws_error(code, message="Something happened"):
    return botocore.exceptions.ClientError({"Error": {"Code": code, "Message": message}}, "PutItem")


def make_os_error(number):
    return OSError(number, os.strerror(number))


@pytest.mark.parametrize(
    ("expected", "texts"),
    {
        "none": ["", "없음", "None", "-", "미실행"],
        "success": ["성공", "ok", "200", "201", "204", "200 OK", "HTTP 200"],
        "timeout": ["시간 초과", "408", "504", "DEADLINE_EXCEEDED", "ETIMEDOUT", "timeout after 401 ms", "429 timeout"],
        "transient": ["연결오류", "일시", "연결", "reset", "500", "HTTP 502", "UNAVAILABLE", "ECONNRESET", "503 403"],
        "unreachable": ["connection refused", "ECONNREFUSED", "DNS failure", "연결 거부"],
        "throttled": [
            "요청제한",
            "429",
            "rate limit",
            "ThrottlingException",
            "status=429",
            "Rate limit reached: Limit 500",
            "429: you have sent too many requests (attempt 1 of 3)",
        ],
        "capacity": ["용량부족", "500 InternalError: Out of host capacity"],
        "bad_output": ["YamlParseError", "품질미달", "응답형식오류"],
        "denied": ["권한", "인증오류", "401", "HTTP 403", "PERMISSION_DENIED", "UNAUTHENTICATED"],
        "rejected": ["입력오류", "필수값누락", "대상없음", "400", "404", "422", "LimitExceeded", "INVALID_ARGUMENT"],
        "other": ["202", "409", "501", "not success", "404 rows written", "order 403"],
    }.items(),
)
def test_words(expected, texts):
    assert {text: get_error_class(text) for text in texts} == dict.fromkeys(texts, expected)


@pytest.mark.parametrize(
    ("expected", "texts"),
    {
        "timeout": ["응답이 없습니다", "은행 응답 지연", "Exceeded maximum execution time"],
        "transient": ["점검시간", "네트워크 끊김", "서버 점검 중", "통신 장애", "잠시 후 다시 시도하세요", "crashed"],
        "unreachable": ["서버에 연결할 수 없습니다", "접속 불가"],
        "throttled": [
            "403 Forbidden: API rate limit exceeded for user",
            "403 Quota exceeded",
            "LimitExceededException",
            "HTTP 400 ThrottlingException",
            "일일 호출 한도 초과",
        ],
        "denied": ["인증서 만료", "토큰이 만료되었습니다", "로그인 실패", "certificate has expired"],
        "rejected": ["형식 오류", "잔액 부족", "존재하지 않는 계좌", "잘못된 요청입니다", "card_declined"],
        "other": ["이미 처리된 결제", "400 duplicate order", "KeyError: 'x-ratelimit-remaining'"],
    }.items(),
)
def test_everyday_messages(expected, texts):
    assert {text: get_error_class(text) for text in texts} == dict.fromkeys(texts, expected)


def test_real_messages_are_classified_and_never_wrongly_definite():
    with (CASES / "errors.csv").open(encoding="utf-8") as file:
        cases = list(csv.DictReader(file))
    result = audit_rows(*(make_request(n, error=case["text"], applied="") for n, case in enumerate(cases)))
    verdicts = zip(cases, get_verdicts(result), strict=True)
    assert {verdict for case, verdict in verdicts if case["may_have_applied"] == "yes"} == {"reconcile"}
    assert result.metrics["errors_by_class"]["other"]["count"] <= len(cases) / 3


@pytest.mark.parametrize(
    ("expected", "texts"),
    {
        "retry": ["429", "429.0", "HTTP 429", "HTTP/1.1 429 Too Many Requests", "429 (Too Many Requests)", "요청 제한"],
        "manual_stop": ["403", "HTTP 403 Forbidden", "422 Unprocessable Entity", "권한오류", "PERMISSION_DENIED"],
        "reconcile": ["429 Forbidden", "RateLimitError", "ThrottlingException", "PermissionDenied", "응답형식오류"],
    }.items(),
)
def test_only_a_status_or_a_ledger_word_is_definite(expected, texts):
    assert get_error_verdicts(texts) == dict.fromkeys(texts, expected)


def test_one_text_gets_the_same_class_as_in_a_column():
    with (CASES / "errors.csv").open(encoding="utf-8") as file:
        texts = [case["text"] for case in csv.DictReader(file)]
    texts += ["", "없음", "200 OK", "402", "４２９", "404 rows written", "E42 on page 2", "HTTP 409", "점검 중"]
    words = {"E42": Error.THROTTLED, "409": Error.TRANSIENT}
    assert [classify_error(text, words) for text in texts] == parse_errors(pa.array(texts), words)[0].tolist()


def test_a_policy_word_is_definite_only_as_the_whole_cell():
    policy = {"words": {"error": {"throttled": ["E42", 409]}}}
    expected = {"e42": "retry", "HTTP 409 Conflict": "retry", "E42 on page 2": "reconcile"}
    assert get_error_verdicts(list(expected), policy=policy) == expected


def test_atomic_attempts_make_a_message_definite():
    texts = ["RateLimitError: Rate limit reached", "connect ECONNREFUSED 127.0.0.1:80", "403 usage limits exceeded"]
    texts += ["Rate limit reached, retry after 20s", "호출 한도를 초과했습니다", "요청이 너무 많습니다"]
    assert get_error_verdicts(texts) == dict.fromkeys(texts, "reconcile")
    assert get_error_verdicts(texts, policy={"atomic_attempts": True}) == dict.fromkeys(texts, "retry")


@pytest.mark.parametrize("status", [402, 405, 410, 412, 413, 415])
def test_a_client_error_that_a_retry_cannot_fix_is_permanent(status):
    texts = [str(status), f"HTTP {status} {http.HTTPStatus(status).phrase}"]
    assert get_error_verdicts(texts) == dict.fromkeys(texts, "manual_stop")
    messages = [str(make_error(status)) for make_error in (make_requests_error, make_httpx_error, make_urllib_error)]
    assert set(map(get_error_class, texts + messages)) == {"rejected"}


@pytest.mark.parametrize(("retry_count", "expected"), [(0, "retry"), (1, "reconcile"), (4, "reconcile")])
def test_a_botocore_error_is_definite_only_without_inner_retries(retry_count, expected):
    metadata = {"MaxAttemptsReached": True, "RetryAttempts": retry_count}
    response = {"Error": {"Code": "ThrottlingException", "Message": "Rate exceeded"}, "ResponseMetadata": metadata}
    text = str(botocore.exceptions.ClientError(response, "PutItem"))
    assert get_error_verdicts([text], policy={"atomic_attempts": True}) == {text: expected}


def test_an_inner_retry_or_an_oversized_reply_is_not_definite_under_atomic_attempts():
    texts = [
        "operation error SQS: SendMessage, exceeded maximum number of attempts, 3, ThrottlingException",
        "Rate exceeded (Service: Sqs, Status Code: 400) (SDK Attempt Count: 4)",
        "RetryError[<Future at 0x7f state=finished raised RateLimitError>]",
        "429 Too Many Requests, retried twice",
        "rate limit: retries exhausted",
        "429 Received message larger than max (5242880 vs. 4194304)",
        "429 grpc: trying to send message larger than max (5242880 vs. 4194304)",
        "429 gRPC message exceeds maximum size 4194304: 5242880",
        "429 received metadata size exceeds soft limit",
        "OutOfRange: decoded message length too large",
    ]
    assert get_error_verdicts(texts, policy={"atomic_attempts": True}) == dict.fromkeys(texts, "reconcile")


def test_success_a_part_or_a_duplicate_is_not_definite_under_atomic_attempts():
    texts = [
        "HTTP 요청 제한 시간을 초과했습니다",
        "일부 성공, 나머지 요청제한",
        "권한 부여 완료",
        "PartialFailure: ThrottlingException",
        "Order created but notification failed: connection refused",
        "Lost connection to MySQL server during query; connection refused",
        "400 Bad Request: duplicate order",
        "KeyError: 'x-ratelimit-remaining'",
        "429 -> 500",
        "429-1234 order failed",
        "exit code 429",
        "429 on chunk 2/3",
        "throttled after 50 of 100 rows",
        "rate limit, 120/300 done",
        "요청제한 (300건 중 120건 전송)",
        "429 but payment captured",
        "committed, webhook connection refused",
        "sent; YamlParseError",
        "429 emails sent",
        "메일 발송됨, 용량부족",
        "결제 승인 후 요청제한",
        "rate limit while polling job status",
        "Connection refused after sending request",
        "결제 응답 형식 오류",
        "Invalid JSON in response",
        "HTTP 400 TransactionInProgressException",
        "요청제한(결제는 됨)",
        "요청제한 - 앞 2건은 나감",
        "요청제한인데 돈은 빠짐",
        "429 after redirect",
        "429 but money moved",
        "429 while fetching receipt",
        "429 on callback",
    ]
    assert get_error_verdicts(texts, policy={"atomic_attempts": True}) == dict.fromkeys(texts, "reconcile")


@pytest.mark.parametrize(
    ("error", "error_class", "applied", "expected"),
    [
        ("E-7731", "transient", "no", "retry"),
        ("503", "권한오류", "no", "manual_stop"),
        ("E-7731", "throttled", "", "reconcile"),
        ("timeout", "throttled", "", "reconcile"),
        ("429", "timeout", "", "reconcile"),
        ("", "throttled", "", "retry"),
        ("503", "Billing::Oops", "no", "retry"),
        ("503", "other", "no", "manual_stop"),
        ("OK", "throttled", "", "done"),
    ],
)
def test_error_class_overrides_the_class_but_proves_nothing(error, error_class, applied, expected):
    assert get_verdicts(audit_rows(make_row(error=error, error_class=error_class, applied=applied))) == [expected]


@pytest.mark.parametrize("library", [make_requests_error, make_httpx_error, make_urllib_error])
def test_http_statuses(library):
    expected = {400: "rejected", 403: "denied", 409: "other", 429: "throttled", 500: "transient", 504: "timeout"}
    assert {status: get_error_class(str(library(status))) for status in expected} == expected


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (TimeoutError("timed out"), "timeout"),
        (make_os_error(errno.ECONNREFUSED), "unreachable"),
        (make_os_error(errno.ECONNRESET), "transient"),
        (make_os_error(errno.EPIPE), "transient"),
        (make_os_error(errno.EACCES), "other"),
        (socket.gaierror(-2, "Name or service not known"), "unreachable"),
        (http.client.RemoteDisconnected("Remote end closed connection without response"), "transient"),
        (http.client.IncompleteRead(b"ab", 404), "transient"),
        (capture_exception(lambda: json.loads("")), "other"),
        (requests.ReadTimeout("Read timed out. (read timeout=403)"), "timeout"),
        (requests.ConnectionError("Connection aborted.", ConnectionResetError()), "transient"),
        (requests.exceptions.ChunkedEncodingError(), "transient"),
        (httpx.ReadTimeout(""), "timeout"),
        (httpx.ReadError(""), "transient"),
        (httpx.RemoteProtocolError("Server disconnected without sending a response."), "transient"),
        (urllib3.exceptions.ReadTimeoutError(None, URL, "Read timed out."), "timeout"),
        (urllib3.exceptions.ProtocolError("Connection aborted."), "transient"),
        (urllib3.exceptions.NameResolutionError("example.com", None, socket.gaierror(-2, "x")), "unreachable"),
        (botocore.exceptions.ReadTimeoutError(endpoint_url=URL), "timeout"),
        (botocore.exceptions.ConnectionClosedError(endpoint_url=URL), "transient"),
        (botocore.exceptions.NoCredentialsError(), "denied"),
        (make_aws_error("ThrottlingException"), "throttled"),
        (make_aws_error("ProvisionedThroughputExceededException"), "throttled"),
        (make_aws_error("AccessDenied"), "denied"),
        (make_aws_error("InsufficientInstanceCapacity"), "capacity"),
        (make_aws_error("InternalError"), "transient"),
        (make_aws_error("ConditionalCheckFailedException"), "other"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_exceptions(error, expected):
    assert get_error_class(f"{type(error).__name__}: {error}") == expected
