"""What every screen shares: the workspace, the templates and error messages."""

import json
from functools import cache
from pathlib import Path
from typing import Any, cast

from flask import abort, current_app, redirect, request, url_for
from jinja2 import Environment
from werkzeug.wrappers import Response

from ..errors import LedgerError
from ..redaction import redact_text
from ..reporters.page.rendering import create_environment
from ..reporters.page.wording import create_app_translator, replace_option_names
from .selection import parse_view
from .workspace import Change, Workspace

MAX_UPLOAD_MB = 200
_OPTION_PLACEHOLDERS = ("option", "required", "first", "second")
_TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"


def get_workspace() -> Workspace:
    return cast(Workspace, current_app.extensions["workspace"])


def get_environment() -> Environment:
    return _create_app_environment(get_workspace().translate.code)


@cache
def _create_app_environment(lang: str) -> Environment:
    return create_environment(create_app_translator(lang), _TEMPLATE_DIRECTORY)


def describe_error(error: LedgerError) -> str:
    """Return the message of `error` in the app's language."""
    translate = get_workspace().translate
    values = {
        name: describe_error(value)
        if isinstance(value, LedgerError)
        else replace_option_names(value, translate.code)
        if name in _OPTION_PLACEHOLDERS and type(value) is str
        else value
        for name, value in error.values.items()
    }
    message = translate(f"errors.{error.code}", **values)
    return redact_text(f"{Path(error.file).name}: {message}" if error.file else message)


def parse_json[T](text: str, expected_type: type[T]) -> T:
    """Return the JSON value of a form field, or respond with status 400 if it is not an `expected_type`."""
    try:
        value = json.loads(text)
    except ValueError:
        abort(400)
    return value if isinstance(value, expected_type) else abort(400)


def render_screen(name: str, error: LedgerError | None = None, /, **variables: Any) -> Response:
    """Render the template `name`. With `error`, its message leads the screen and the status is 422."""
    html = (
        get_environment()
        .get_template(f"{name}.html")
        .render(
            variables,
            screen=name,
            max_upload_mb=MAX_UPLOAD_MB,
            workspace=get_workspace(),
            root=request.script_root,
            list_url=url_for("review.show_review", **parse_view(request.args)),
            form=None if name == "failure" else request.values,  # an oversized form cannot be parsed
            error=error and describe_error(error),
        )
    )
    return Response(html, 422 if error else 200, mimetype="text/html")


def redirect_to(endpoint: str, **parameters: Any) -> Response:
    return redirect(url_for(endpoint, **parameters), 303)


def redirect_to_list(**parameters: Any) -> Response:
    """Redirect to the view of the list that the current URL names."""
    return redirect_to("review.show_review", **parse_view(request.args), **parameters)


def finish_change(change: Change) -> Response:
    """Store `change`, and redirect to the view of the list that the form came from, which shows it."""
    workspace = get_workspace()
    workspace.changes.append(change)
    workspace.expire_audit()
    return redirect_to_list(changed=len(workspace.changes) - 1)
