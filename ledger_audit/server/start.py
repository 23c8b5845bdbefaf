"""The start screen: open a ledger of the current directory, a new one or the sample."""

import itertools
import os
import re
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

from flask import Blueprint, abort, current_app, redirect, request
from werkzeug.wrappers import Response

from ..reporters.template import write_templates
from ..sources.file import LEDGER_SUFFIXES
from ..storage.atomic_write import is_sealed
from .screens import get_workspace, render_screen

_GENERATED_NAME = re.compile(r"^[.~]|\.shift-\d{8}-\d{6}Z\.|\.journal\b.*\.db$|\.audit\b[^.]*\.\w+$")

blueprint = Blueprint("start", __name__)


@blueprint.before_request
def reject_with_fixed_sources() -> None:
    """An app that was started with sources opens no others."""
    if get_workspace().has_fixed_sources:
        abort(404)


def _list_ledgers(directory: Path) -> list[Path]:
    """Return the files that the start screen offers, most recently modified first. Reports are not among them."""
    paths = [
        path
        for path in directory.iterdir()
        if path.suffix.lower() in LEDGER_SUFFIXES and not _GENERATED_NAME.search(path.name)
        if path.is_file() and not path.is_symlink() and os.access(path, os.R_OK) and not is_sealed(path)
    ]
    return sorted(paths, key=lambda path: -path.stat().st_mtime)


@blueprint.get("/start")
def show_start() -> Response:
    ledgers = [
        (path.name, quote(os.fsencode(path.name)), f"{datetime.fromtimestamp(path.stat().st_mtime):%Y-%m-%d %H:%M}")
        for path in _list_ledgers(get_workspace().directory)
    ]
    return render_screen("start", ledgers=[(name.encode(errors="replace").decode(), *rest) for name, *rest in ledgers])


@blueprint.post("/open")
def open_ledger() -> Response:
    workspace = get_workspace()
    offered = {quote(os.fsencode(path.name)): path for path in _list_ledgers(workspace.directory)}
    return _redirect_to_ledger(offered.get(request.form["name"]) or abort(404))


@blueprint.post("/create")
def create_ledger() -> Response:
    workspace, is_sample = get_workspace(), "sample" in request.form
    stem = workspace.translate("app.start.sample_name" if is_sample else "app.start.new_name")
    paths = (workspace.directory / f"{stem}{f'-{number}' if number > 1 else ''}.xlsx" for number in itertools.count(1))
    path = next(path for path in paths if not path.exists(follow_symlinks=False))
    write_templates([path], workspace.translate, is_sample, True, False)
    return _redirect_to_ledger(path)


def _redirect_to_ledger(path: Path) -> Response:
    prefix = current_app.extensions["dispatcher"].mount_ledger(Path(path.name), get_workspace().options.lang)
    token = request.script_root.split("/")[1]
    return redirect(f"/{token}{prefix}/", 303)
