"""Serve the scripts and style sheets."""

from pathlib import Path

from flask import Blueprint, abort, send_file
from werkzeug.wrappers import Response

from ..reporters.page.rendering import ASSET_DIRECTORY
from ..reporters.period.html import STYLE_PATH

_STATIC_DIRECTORY = Path(__file__).parent / "static"
# `mimetypes` reads the Windows registry, which may map .js to text/plain. With `nosniff`, a browser rejects that.
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript"}
ASSET_PATHS = {
    path.name: path
    for directory in (ASSET_DIRECTORY, STYLE_PATH.parent, _STATIC_DIRECTORY)
    for path in directory.iterdir()
    if path.suffix in _MEDIA_TYPES
}

blueprint = Blueprint("assets", __name__)


@blueprint.get("/static/<name>")
def get_asset(name: str) -> Response:
    path = ASSET_PATHS.get(name) or abort(404)
    return send_file(path, _MEDIA_TYPES[path.suffix])
