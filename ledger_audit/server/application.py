"""Assemble the Flask application, and run it on waitress."""

import base64
import hashlib
import logging
import os
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from flask import Flask, request
from markupsafe import Markup
from waitress import wasyncore
from waitress.server import create_server
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.wrappers import Response

from ..config.options import CHOICES, AuditOptions
from ..errors import LedgerError
from . import assets, changes, receipts, record, review, setup, shifts, start, trends
from .guards import LOOPBACK_ADDRESS, SECURITY_HEADERS, RequestGuard
from .redirects import redirect_to_referrer, register_post_redirects
from .screens import MAX_UPLOAD_MB, redirect_to, render_screen
from .workspace import Workspace


class RunningApp(NamedTuple):
    url: str
    workspace: Workspace
    quit_event: threading.Event
    guard: RequestGuard

    def wait_until_quit(self, idle_timeout_s: float) -> None:
        """Block until the user quits, or until no request has arrived for `idle_timeout_s`."""
        # A finite timeout keeps Ctrl+C working on Windows.
        while not self.quit_event.wait(0.5) and time.monotonic() - self.guard.last_request_at < idle_timeout_s:
            pass


class Dispatcher(DispatcherMiddleware):
    """Mounts one application per opened ledger, so that each browser tab acts on the ledger that it shows."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.quit_event = workspace, threading.Event()
        self._prefix_by_path: dict[Path, str] = {}
        super().__init__(create_application(workspace, self))

    def mount_ledger(self, path: Path, lang: str | None) -> str:
        """Return the URL prefix of the ledger file `path`, mounting an application for it if there is none."""
        prefix = self._prefix_by_path.setdefault(path, f"/ledger-{len(self._prefix_by_path) + 1}")
        if prefix not in self.mounts:
            options = replace(self.workspace.options, sources=[path], lang=lang)
            self.mounts[prefix] = create_application(
                replace(self.workspace, options=options, uploads=[], changes=[]), self
            )
        return prefix


def create_application(workspace: Workspace, dispatcher: Dispatcher) -> Flask:
    """Return the application of one workspace, without its `RequestGuard`. Only POST handlers change state."""
    application = Flask(__package__, static_folder=None)
    application.extensions |= {"workspace": workspace, "dispatcher": dispatcher}
    application.config.update(
        MAX_CONTENT_LENGTH=MAX_UPLOAD_MB * 1_000_000, MAX_FORM_MEMORY_SIZE=MAX_UPLOAD_MB * 1_000_000
    )
    for module in (assets, review, record, changes, receipts, setup, shifts, start, trends):
        application.register_blueprint(module.blueprint)

    @application.post("/options")
    def set_options() -> Response:
        """Set the language, the date order or the decimal mark. `AuditOptions` validates the value."""
        choices: dict[str, Any] = {name: request.form[name] for name in CHOICES if name in request.form}
        workspace.options = replace(workspace.options, **choices)
        workspace.expire_audit()
        return redirect_to_referrer()

    @application.get("/quit")
    def confirm_quit() -> Response:
        return render_screen("quit")

    @application.post("/quit")
    def quit_application() -> Response:
        # The server stops before the browser could request a style sheet.
        style = "".join(assets.ASSET_PATHS[name].read_text(encoding="utf-8") for name in ("page.css", "app.css"))
        response = render_screen("stopped", inline_style=Markup(style))
        digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
        policy = SECURITY_HEADERS["Content-Security-Policy"]
        response.headers["Content-Security-Policy"] = policy.replace("style-src 'self'", f"style-src 'sha256-{digest}'")
        response.call_on_close(dispatcher.quit_event.set)
        return response

    @application.before_request
    def require_ledger() -> Response | None:
        needs_ledger = request.blueprint not in (None, "assets", "start") and not workspace.options.sources
        return redirect_to("start.show_start") if needs_ledger else None

    @application.after_request
    def add_security_headers(response: Response) -> Response:
        own_policy = response.headers.get("Content-Security-Policy")
        response.headers.update(SECURITY_HEADERS | ({"Content-Security-Policy": own_policy} if own_policy else {}))
        return response

    register_post_redirects(application)  # `after_request` handlers run in reverse order

    @application.errorhandler(Exception)
    def show_error(error: Exception) -> Response:
        if isinstance(error, LedgerError):
            return render_screen("failure", error)
        if isinstance(error, HTTPException):
            is_too_large = isinstance(error, RequestEntityTooLarge)
            cause = LedgerError("upload_too_large" if is_too_large else "bad_request", limit=MAX_UPLOAD_MB)
        else:
            if os.environ.get("LEDGER_AUDIT_DEBUG"):
                application.logger.exception(error)
            cause = LedgerError("crash", cause=f"{type(error).__name__}: {error}"[:300])
        response = render_screen("failure", cause)
        response.status_code = (error.code if isinstance(error, HTTPException) else None) or 500
        return response

    return application


@contextmanager
def start_app(options: AuditOptions, port: int = 0, in_place: bool = False) -> Iterator[RunningApp]:
    """Serve the review app on `port` of the loopback address (0: any free port) until the context exits."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory(prefix="ledger-audit-") as upload_directory:
        workspace = Workspace(options, Path.cwd(), Path(upload_directory), in_place, bool(options.sources))
        guard = RequestGuard(dispatcher := Dispatcher(workspace))
        try:
            listener = socket.create_server((LOOPBACK_ADDRESS, port))
        except OSError as error:
            raise LedgerError("port_unavailable", port=port, cause=os.strerror(error.errno or 0)) from None
        # One thread serializes the requests, so the workspace needs no lock.
        server: Any = create_server(guard, sockets=[listener], threads=1)
        thread = threading.Thread(target=server.run, daemon=True)
        thread.start()
        try:
            url = f"http://{LOOPBACK_ADDRESS}:{server.effective_port}/{guard.token}/"
            yield RunningApp(url, workspace, dispatcher.quit_event, guard)
        finally:
            server.task_dispatcher.shutdown()
            server.trigger.pull_trigger(lambda: wasyncore.close_all(server._map))
            thread.join()
