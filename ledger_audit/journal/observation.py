"""`observe`: record the status of each HTTP call of an attempt, below redirects and an SDK's retries."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .attempt import HttpCall, register_call
from .errors import parse_retry_after

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_MARKER = "_is_observed_by_ledger_audit"

# Completes a call from its response, or from its transport and the exception.
type Inspector = Callable[[HttpCall, Any, Exception | None], None]


def observe[Client](client: Client) -> Client:
    """Record the calls of `client` during attempts, and return it.

    `client` is a `requests.Session`, or a `Client` or `AsyncClient` of httpx or httpx2. By using it you declare that
    an attempt has no other side effect: one that raises was not applied if each changing call failed definitely.
    """
    # A client's library is imported already, so none of them is a dependency.
    if (requests := sys.modules.get("requests")) and isinstance(client, requests.Session):
        _observe_transports(client, "get_adapter", "send", requests.adapters.HTTPAdapter, _inspect_requests_call)
        return client
    for httpx in filter(None, map(sys.modules.get, ("httpx", "httpx2"))):
        for client_type, method_name, transport_type in (
            (httpx.Client, "handle_request", httpx.HTTPTransport),
            (httpx.AsyncClient, "handle_async_request", httpx.AsyncHTTPTransport),
        ):
            if isinstance(client, client_type):
                inspect_call = _create_httpx_inspector(httpx)
                _observe_transports(client, "_transport_for_url", method_name, transport_type, inspect_call)
                return client
    raise TypeError(f"client must be a requests.Session or a client of httpx or httpx2, got {type(client).__name__}")


def _observe_transports(
    client: object, getter_name: str, method_name: str, standard_type: type, inspect_call: Inspector
) -> None:
    """Wrap each transport as `client` selects it, which covers those that are mounted later."""
    get_transport = getattr(client, getter_name)

    def get_observed_transport(url: object) -> object:
        transport = get_transport(url)
        if not hasattr(send := getattr(transport, method_name), _MARKER):
            is_standard = getattr(send, "__func__", None) is getattr(standard_type, method_name)
            setattr(transport, method_name, _wrap_send(send, transport, is_standard, inspect_call))
        return transport

    setattr(client, getter_name, get_observed_transport)


def _wrap_send(send: Any, transport: object, is_standard: bool, inspect_call: Inspector) -> object:
    @contextmanager
    def record_call(request: Any) -> Iterator[Callable[[Any], Any]]:
        if request.method.upper() in _SAFE_METHODS:
            yield lambda response: response
            return
        call = register_call()
        call.may_hide_retries = not is_standard

        def record_response(response: Any) -> Any:
            inspect_call(call, response, None)
            call.retry_after, call.status = parse_retry_after(response.headers.get("Retry-After")), response.status_code
            return response

        try:
            yield record_response
        except Exception as error:
            inspect_call(call, transport, error)
            raise

    def send_observed(request: Any, *arguments: Any, **options: Any) -> Any:
        with record_call(request) as record_response:
            return record_response(send(request, *arguments, **options))

    async def send_observed_async(request: Any) -> Any:
        with record_call(request) as record_response:
            return record_response(await send(request))

    wrapper = send_observed_async if inspect.iscoroutinefunction(send) else send_observed
    setattr(wrapper, _MARKER, True)
    return wrapper


def _create_httpx_inspector(httpx: Any) -> Inspector:
    def inspect_call(call: HttpCall, _: object, error: Exception | None) -> None:
        call.has_connected = not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout)

    return inspect_call


def _inspect_requests_call(call: HttpCall, source: Any, error: Exception | None) -> None:
    """`source` is the response, or the adapter if there is an `error`."""
    if call.may_hide_retries:
        return
    if error is None:
        call.may_hide_retries = bool(source.raw.retries.history)
        return
    # With urllib3's `Retry`, a connection can fail after an earlier call was received.
    call.may_hide_retries = source.max_retries.total not in (0, False)
    reason = getattr(error.args[0], "reason", None) if error.args else None
    # `NewConnectionError` is a subclass.
    call.has_connected = not isinstance(reason, sys.modules["urllib3"].exceptions.ConnectTimeoutError)
