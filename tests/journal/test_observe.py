"""`observe` with real clients and SDKs, against a target that applies and then drops, redirects or fails."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from contextvars import copy_context
from importlib import import_module

import httpx
import pytest
import requests
from journals import Replies
from urllib3 import Retry

from ledger_audit import NotAppliedError, SendBlockedError, observe

KEY = "payout-1"


def create_requests_call(stack, url, retry=None):
    session = observe(stack.enter_context(requests.Session()))
    if retry:
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
    return lambda: session.post(url, json={}).raise_for_status()


def create_httpx_call(stack, url, library):
    client = observe(stack.enter_context(import_module(library).Client(follow_redirects=True, verify=False)))
    return lambda: client.post(url, json={}).raise_for_status()


def create_async_call(stack, url, library):
    async def post():
        async with observe(import_module(library).AsyncClient(follow_redirects=True, verify=False)) as client:
            (await client.post(url, json={})).raise_for_status()

    return lambda: asyncio.run(post())


def create_stripe_call(stack, url):
    import stripe

    http_client = stripe.RequestsClient(session=observe(stack.enter_context(requests.Session())))
    http_client._sleep_time_seconds = lambda *arguments: 0
    client = stripe.StripeClient(
        "sk_test_1", base_addresses={"api": url}, http_client=http_client, max_network_retries=1
    )
    return lambda: client.v1.payouts.create({"amount": 1200, "currency": "usd"})


def create_openai_call(stack, url):
    import openai

    http_client = observe(openai.DefaultHttpxClient(verify=False))
    client = stack.enter_context(openai.OpenAI(api_key="test", base_url=url, http_client=http_client, max_retries=1))
    client._calculate_retry_timeout = lambda *arguments, **options: 0
    return lambda: client.batches.create(completion_window="24h", endpoint="/v1/responses", input_file_id="file-1")


CLIENTS = {
    "requests": create_requests_call,
    "requests with Retry": lambda stack, url: create_requests_call(stack, url, Retry(1, allowed_methods=None)),
    "httpx": lambda stack, url: create_httpx_call(stack, url, "httpx"),
    "httpx2": lambda stack, url: create_httpx_call(stack, url, "httpx2"),
    "httpx async": lambda stack, url: create_async_call(stack, url, "httpx"),
    "httpx2 async": lambda stack, url: create_async_call(stack, url, "httpx2"),
    "stripe": create_stripe_call,
    "openai": create_openai_call,
}


@pytest.fixture(
    params=[pytest.param(name, marks=[pytest.mark.slow] * (name in ("stripe", "openai"))) for name in CLIENTS]
)
def client_name(request):
    return request.param


@pytest.fixture
def create_call(client_name):
    with ExitStack() as stack:
        yield lambda url: CLIENTS[client_name](stack, url)


@pytest.fixture
def client(gateway):
    with observe(httpx.Client(base_url=gateway.url, verify=False)) as observed:
        yield observed


def run_request(clock, call, policy=None, **options):
    """Return the outcome of a send that makes `call`."""
    with clock.open_journal(":memory:", policy) as journal:
        with suppress(SendBlockedError):
            journal.run(KEY, lambda attempt: call() and None, **options)
        return journal.get_status(KEY)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows has no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_429_is_no_proof_after_a_fork(client, gateway, clock):
    gateway.replies = [429] * 9

    def fork_and_post():
        if not (child_id := os.fork()):
            os._exit(0)
        os.waitpid(child_id, 0)
        client.post("", json={}).raise_for_status()

    outcome = run_request(clock, fork_and_post)
    assert (outcome.verdict, len(gateway.replies)) == ("reconcile", 8)


def test_a_plain_429_is_retried(create_call, gateway, clock):
    gateway.replies = [429] * 3
    outcome = run_request(clock, create_call(gateway.url), {"inner_attempts": 2})
    assert (outcome.verdict, gateway.apply_count) == ("done", 1)


def test_a_refused_connection_is_retried_unless_urllib3_hides_the_calls(create_call, client_name, gateway, clock):
    outcome = run_request(clock, create_call(gateway.closed_url), max_wait_s=0)
    assert outcome.verdict == ("reconcile" if client_name == "requests with Retry" else "retry")


@pytest.mark.parametrize("status", [401, 402, 422])
def test_a_refusal_stops_at_once(status, create_call, gateway, clock):
    gateway.replies = [status]
    outcome = run_request(clock, create_call(gateway.url))
    assert (outcome.reason_code, gateway.apply_count) == ("permanent_error", 0)
    assert outcome.last_error.startswith(f"HTTP {status}: ")


@pytest.mark.parametrize("first_reply", ["drop", "redirect", "crash"])
def test_a_429_after_applied_work_is_no_proof_whatever_the_code_says(first_reply, create_call, gateway, clock):
    gateway.replies, call = [first_reply, 429, 429], create_call(gateway.url)

    def call_and_classify():
        try:
            call()
        except Exception as error:
            raise NotAppliedError("429") from error

    outcome = run_request(clock, call_and_classify)
    assert (outcome.verdict, gateway.apply_count) == ("reconcile", 1)


def test_retry_after_is_taken_from_the_wire(client, gateway, clock):
    gateway.replies = [(429, {"Retry-After": "90"})]
    assert run_request(clock, lambda: client.post("/").raise_for_status()).verdict == "done"
    assert clock.waits == pytest.approx([90], abs=0.01)


def test_a_rate_limit_with_status_403_is_retried(client, gateway, clock):
    def call():
        if client.post("/").is_error:
            raise RuntimeError("API rate limit exceeded")

    gateway.replies = [403]
    assert run_request(clock, call).verdict == "done"


def test_a_refused_get_proves_nothing(client, clock):
    assert run_request(clock, lambda: client.get("/throttled").raise_for_status()).verdict == "reconcile"


def test_a_refusal_after_a_successful_call_is_unknown(client, gateway, clock):
    gateway.replies = ["ok", 429]
    assert run_request(clock, lambda: [client.post("/").raise_for_status() for _ in range(2)]).verdict == "reconcile"


def test_a_custom_transport_proves_nothing(gateway, clock):
    class RetryingTransport(httpx.HTTPTransport):
        def handle_request(self, request):
            with suppress(httpx.TransportError):
                return super().handle_request(request)
            return super().handle_request(request)

    gateway.replies = ["drop", 429]
    with observe(httpx.Client(transport=RetryingTransport(verify=False))) as client:
        assert run_request(clock, lambda: client.post(gateway.url).raise_for_status()).verdict == "reconcile"


def test_a_call_from_another_thread_may_belong_to_the_attempt(client, gateway, clock):
    def call():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(client.post, "/").result()
        client.post("/").raise_for_status()

    gateway.replies = ["ok", 429]
    assert run_request(clock, call).verdict == "reconcile"


def test_concurrent_attempts_keep_their_own_calls(client, gateway, clock):
    barrier = threading.Barrier(2)

    def send(attempt, key):
        barrier.wait(30)
        response = client.post("/")
        barrier.wait(30)
        response.raise_for_status()

    gateway.replies = [429, "crash"]
    outcomes = clock.open_journal().map(send, ["a", "b"], key=str, max_wait_s=0)
    assert {outcome.verdict for outcome in outcomes} == {"retry", "reconcile"}


def test_a_nested_attempt_counts_for_the_outer_one(client, gateway, clock):
    def call():
        clock.open_journal().run("mail-1", lambda attempt: client.post("/") and None)
        client.post("/").raise_for_status()

    gateway.replies = ["ok", 429]
    assert run_request(clock, call).verdict == "reconcile"


def test_a_task_that_outlives_its_failed_attempt_cannot_send(client, gateway, clock):
    contexts, gateway.replies = [], [429]
    run_request(clock, lambda: contexts.append(copy_context()) or client.post("/").raise_for_status(), max_wait_s=0)
    with pytest.raises(RuntimeError, match="has ended"):
        contexts[0].run(client.post, "/")
    assert gateway.apply_count == 0


def test_inner_attempts_need_a_verification_without_an_observed_client(clock):
    journal = clock.open_journal(policy={"inner_attempts": 3})
    verify = Replies("no")
    assert journal.run(KEY, Replies(NotAppliedError("429"), "PAY-1"), verify=verify) == "PAY-1"
    assert verify.calls == [KEY]


def test_another_client_is_rejected():
    with pytest.raises(TypeError, match="httpx"):
        observe(requests)
