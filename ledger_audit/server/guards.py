"""Reject every request that does not come from the review app's own pages."""

import secrets
import time
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.wrappers import Response

from ..i18n.translator import LANGUAGES, Translator

LOOPBACK_ADDRESS = "127.0.0.1"
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    # The URL contains the token. `no-referrer` would also turn the `Origin` of a form into `null`.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class RequestGuard:
    """WSGI middleware that mounts `application` at `/TOKEN/` and checks `Host` and `Origin`.

    The token is in the path because a cookie would be sent to every other port of the loopback address.
    """

    def __init__(self, application: WSGIApplication) -> None:
        self.application, self.token = application, secrets.token_urlsafe(24)
        self.last_request_at = time.monotonic()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        token, separator, path = environ["PATH_INFO"].removeprefix("/").partition("/")
        if not (secrets.compare_digest(token.encode(), self.token.encode()) and _is_same_origin(environ)):
            message = "\n".join(Translator(lang)("app.forbidden") for lang in LANGUAGES)
            return Response(message, 403, SECURITY_HEADERS, "text/plain")(environ, start_response)
        self.last_request_at = time.monotonic()
        return self.application(environ | {"SCRIPT_NAME": f"/{token}", "PATH_INFO": separator + path}, start_response)


def _is_same_origin(environ: WSGIEnvironment) -> bool:
    host, origin, port = environ.get("HTTP_HOST", ""), environ.get("HTTP_ORIGIN"), environ["SERVER_PORT"]
    if (host if ":" in host else f"{host}:80") not in (f"{LOOPBACK_ADDRESS}:{port}", f"localhost:{port}"):
        return False
    return origin == f"http://{host}" or (origin is None and environ["REQUEST_METHOD"] in ("GET", "HEAD"))
