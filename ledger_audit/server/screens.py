"""What every screen shares: the workspace, the templates and error messages."""

import json
from pathlib import Path
from typing import Any, cast

from flask import abort, current_app, redirect, request, url_for
from jinja2 import Environment
from werkzeug.wrappers import Response

from ..errors import LedgerError
from ..redaction import redact_text
from ..reporters.page.rendering import create_environment
from .wording import replace_option_names
from .workspace import Change, Workspace

MAX_UPLOAD_MB = 200
_TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"


def get_workspace() -> Workspace:
    return cast(Workspace, current_app.extensions["workspace"])


def get_environment() -> Environment:
    return create_environment(get_workspace().translate.code, _TEMPLATE_DIRECTORY)


def describe_error(error: LedgerError) -> str:
    """Return the message of `error` in the app's language."""
    translate = get_workspace().translate
    option = replace_option_names(str(error.values.get("option")), translate.code)
    message = translate(f"errors.{error.code}", **error.values | {"option": option})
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
            form=None if name == "failure" else request.values,  # an oversized form cannot be parsed
            error=error and describe_error(error),
        )
    )
    return Response(html, 422 if error else 200, mimetype="text/html")


def redirect_to(endpoint: str, **parameters: Any) -> Response:
    return redirect(url_for(endpoint, **parameters), 303)


def finish_change(change: Change) -> Response:
    """Store `change`, and redirect to the list, which shows it."""
    workspace = get_workspace()
    workspace.changes.append(change)
    workspace.expire_audit()
    return redirect_to("review.show_review", changed=len(workspace.changes) - 1)
