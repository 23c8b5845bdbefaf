"""Real HTTP clients against a flaky server on loopback. The server counts what it applied."""

import json
import socket
import threading
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import botocore.config
import botocore.exceptions
import botocore.session
import httpx
import pytest
import requests
import tenacity
import urllib3
from ledgers import audit, audit_rows, get_verdicts, make_request

BASE_S = 0.01
DROPPED_REPLY = "lost"  # the work is applied, and the connection drops before the reply
REDIRECT = 303  # the work is applied, and the reply points to its result
REFUSING_REDIRECT = "refusing_redirect"  # the same, but nothing listens there


class Target(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status = self.server.script.pop(0)
        if status in (200, DROPPED_REPLY, REDIRECT, REFUSING_REDIRECT):
            self.server.applied[self.headers["Idempotency-Key"]] += 1
        if status == DROPPED_REPLY:
            return
        headers, body = {}, b'{"__type": "ThrottlingException", "message": "Rate exceeded"}' * (status == 400)
        if isinstance(status, tuple):
            status, headers["Retry-After"] = status
        if status in (REDIRECT, REFUSING_REDIRECT):
            status, headers["Location"] = REDIRECT, self.server.url if status == REDIRECT else self.server.refusing_url
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Target) as http_server, socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))  # bound but not listening, so it refuses connections
        http_server.refusing_url = f"http://127.0.0.1:{reserved.getsockname()[1]}/"
        http_server.applied, http_server.url = Counter(), f"http://127.0.0.1:{http_server.server_port}/"
        threading.Thread(target=http_server.serve_forever, args=(0.01,)).start()
        yield http_server
        http_server.shutdown()


class Log(list):
    def add_attempt(self, key, response=None, error=None):
        self.append(
            {
                "run_id": "run",
                "request_key": key,
                "timestamp": datetime.now(UTC).isoformat(),
                "attempt": len(self) + 1,
                "error_type": f"{type(error).__name__}: {error}" if error else response.status,
                "retry_after": response and response.headers.get("Retry-After"),
            }
        )

    def run_audit(self):
        Path("log.jsonl").write_text("".join(json.dumps(line) + "\n" for line in self))
        result = audit("log.jsonl", now=None, policy={"max_attempts": 4, "backoff": {"base_s": BASE_S}})
        return result.rows.verdict.iloc[-1], set(result.findings.rule[result.findings.severity == "error"])


def send_with_tenacity(url, statuses=(429,), respects_retry_after=True, resends=False, new_keys=False):
    log, backoff = Log(), tenacity.wait_exponential(multiplier=BASE_S)

    def send_request():
        key = f"key-{len(log) * new_keys}"
        try:
            response = urllib3.request("POST", url, headers={"Idempotency-Key": key}, retries=False)
        except urllib3.exceptions.HTTPError as error:
            log.add_attempt(key, error=error)
            return resends
        log.add_attempt(key, response)
        return response.status in statuses

    def compute_wait(state):
        return max(backoff(state), int(log[-1]["retry_after"] or 0) * respects_retry_after)

    tenacity.Retrying(wait=compute_wait, stop=tenacity.stop_after_attempt(4), retry=tenacity.retry_if_result(bool))(
        send_request
    )
    return log


def send_with_urllib3(url, statuses=(429,), respects_retry_after=True, resends=False):
    log = Log()

    class LoggingRetry(urllib3.Retry):
        def increment(self, method=None, url=None, response=None, error=None, *args, **kwargs):
            log.add_attempt("key-0", response, error)
            return super().increment(method, url, response, error, *args, **kwargs)

    retries = LoggingRetry(
        total=3,
        read=None if resends else 0,
        allowed_methods=None,
        status_forcelist=statuses,
        backoff_factor=BASE_S,
        respect_retry_after_header=respects_retry_after,
    )
    try:
        log.add_attempt("key-0", urllib3.request("POST", url, headers={"Idempotency-Key": "key-0"}, retries=retries))
    except urllib3.exceptions.MaxRetryError:
        assert log
    return log


@pytest.mark.parametrize("client", [send_with_tenacity, send_with_urllib3])
@pytest.mark.parametrize(
    ("script", "client_options", "verdict", "errors", "applied_count"),
    [
        ([429, (429, 2), 200], {}, "done", set(), 1),
        ([429, 403], {}, "manual_stop", set(), 0),
        ([429, DROPPED_REPLY], {}, "reconcile", set(), 1),
        ([403, 200], {"statuses": (403,)}, "done", {"sent-after-stop"}, 1),
        ([(429, 30), 200], {"respects_retry_after": False}, "done", {"sent-too-early"}, 1),
        ([DROPPED_REPLY, 200], {"resends": True}, "done", {"sent-unconfirmed"}, 2),
    ],
)
def test_client(server, client, script, client_options, verdict, errors, applied_count):
    server.script = list(script)
    assert client(server.url, **client_options).run_audit() == (verdict, errors)
    assert (server.script, server.applied.total()) == ([], applied_count)


def test_a_client_that_changes_its_key(server):
    server.script = [DROPPED_REPLY, 200]
    assert send_with_tenacity(server.url, resends=True, new_keys=True).run_audit() == ("invalid", {"key-changed"})
    assert server.applied == {"key-0": 1, "key-1": 1}


def post_with_requests(url):
    with requests.Session() as session:
        retries = urllib3.Retry(total=1, allowed_methods=None, raise_on_status=False)
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retries))
        session.post(url, timeout=5).raise_for_status()


def post_with_httpx(url):
    httpx.post(url, follow_redirects=True, trust_env=False).raise_for_status()


def post_with_urllib3(url):
    retries = urllib3.Retry(total=1, allowed_methods=None, status_forcelist=(400, 403, 429))
    with urllib3.PoolManager() as pool:
        pool.request("POST", url, retries=retries, timeout=5)


def post_with_botocore(url):
    # Everything is explicit, so that botocore consults neither a profile nor an instance's metadata service.
    config = botocore.config.Config(retries={"total_max_attempts": 2}, proxies={}, defaults_mode="legacy")
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    client = botocore.session.Session().create_client("dynamodb", "us-east-1", endpoint_url=url, config=config, **keys)
    with closing(client):
        client.put_item(TableName="orders", Item={"id": {"S": "1"}})


@pytest.mark.parametrize("post", [post_with_requests, post_with_httpx, post_with_urllib3, post_with_botocore])
def test_no_message_after_applied_work_is_read_as_not_applied(server, post, monkeypatch):
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, "absent")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    client_errors = (requests.RequestException, httpx.HTTPError, urllib3.exceptions.HTTPError)
    client_errors += (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError)
    scripts = [[first, then] for first in (DROPPED_REPLY, REDIRECT) for then in (400, 403, 429)]
    scripts.append([DROPPED_REPLY, DROPPED_REPLY])
    if post is not post_with_botocore:  # a redirect to another port raises TypeError inside it and leaks the socket
        scripts.append([REFUSING_REDIRECT])
    messages = []
    for script in scripts:
        server.script = list(script)
        server.applied.clear()
        with pytest.raises(client_errors) as caught:
            post(server.url)
        assert server.applied.total() >= 1
        messages += [str(caught.value), repr(caught.value), caught.typename, f"{caught.typename}: {caught.value}"]
    result = audit_rows(*(make_request(number, error=text, applied="") for number, text in enumerate(messages)))
    assert dict(zip(messages, get_verdicts(result), strict=True)) == dict.fromkeys(messages, "reconcile")
    # The messages do read as failures of a class that can be definite.
    assert result.metrics["errors_by_class"].keys() & {"throttled", "denied", "unreachable"}
