"""Post/Redirect/Get for every POST that renders a page, so that Back and Reload neither fail nor post again."""

import secrets
from urllib.parse import parse_qsl, urlencode, urlsplit

from flask import Flask, current_app, redirect, request
from werkzeug.wrappers import Response

MAX_STORED_RESPONSES = 20
_PARAMETER = "response"


def register_post_redirects(application: Flask) -> None:
    """Store each page that a POST renders, and redirect to the same URL with the page's ID."""
    responses: dict[str, tuple[bytes, int]] = {}

    @application.before_request
    def get_stored_response() -> Response | None:
        stored = responses.get(request.args.get(_PARAMETER, "")) if request.method == "GET" else None
        return Response(*stored, mimetype="text/html") if stored else None

    @application.after_request
    def store_response(response: Response) -> Response:
        # After Quit there is no server to follow a redirect to.
        if request.method != "POST" or response.location or request.endpoint == "quit_application":
            return response
        response_id = secrets.token_urlsafe(6)
        responses[response_id] = (response.get_data(), response.status_code)
        if len(responses) > MAX_STORED_RESPONSES:
            del responses[next(iter(responses))]
        return redirect(f"{request.base_url}?{_format_query(request.url, response_id)}", 303)


def redirect_to_referrer() -> Response:
    """Redirect to a fresh rendering of the page that posted, or to the list if GET cannot render that page."""
    url = request.referrer or ""
    path = urlsplit(url).path.removeprefix(request.script_root)
    if url.startswith(request.url_root) and current_app.url_map.bind("").test(path, "GET"):
        return redirect(f"{request.script_root}{path}?{_format_query(url)}".removesuffix("?"), 303)
    return redirect(f"{request.script_root}/", 303)


def _format_query(url: str, response_id: str | None = None) -> str:
    """Return the query of `url` with its response ID replaced by `response_id`, or removed."""
    parameters = [pair for pair in parse_qsl(urlsplit(url).query, keep_blank_values=True) if pair[0] != _PARAMETER]
    return urlencode(parameters + ([(_PARAMETER, response_id)] if response_id else []))
