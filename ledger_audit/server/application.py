"""Assemble the Flask application, and run it on waitress."""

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

from flask import Flask, request, send_from_directory
from waitress import wasyncore
from waitress.server import create_server
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge
from werkzeug.wrappers import Response

from ..config.options import CHOICES, AuditOptions
from ..errors import LedgerError
from ..reporters.page.rendering import ASSET_DIRECTORY
from . import receipts, record, review, setup, shifts, start
from .guards import LOOPBACK_ADDRESS, SECURITY_HEADERS, RequestGuard
from .screens import MAX_UPLOAD_MB, redirect_to, render_screen
from .workspace import Workspace


class RunningApp(NamedTuple):
    url: str
    workspace: Workspace
    quit_event: threading.Event

    def wait_until_quit(self, idle_timeout_s: float) -> None:
        """Block until the user quits, or until no request has arrived for `idle_timeout_s`."""
        # A finite timeout keeps Ctrl+C working on Windows.
        while not self.quit_event.wait(0.5) and time.monotonic() - self.workspace.last_request_at < idle_timeout_s:
            pass


def create_application(workspace: Workspace, quit_event: threading.Event) -> Flask:
    """Return the application without its `RequestGuard`. Only POST handlers change state."""
    application = Flask(__package__)
    application.extensions["workspace"] = workspace
    application.config.update(
        MAX_CONTENT_LENGTH=MAX_UPLOAD_MB * 1_000_000, MAX_FORM_MEMORY_SIZE=MAX_UPLOAD_MB * 1_000_000
    )
    for module in (review, record, receipts, setup, shifts, start):
        application.register_blueprint(module.blueprint)

    @application.get("/<any('page.css', 'common.js'):name>")
    def get_page_asset(name: str) -> Response:
        return send_from_directory(ASSET_DIRECTORY, name)

    @application.post("/options")
    def set_options() -> Response:
        """Set the language, the date order or the decimal mark. `AuditOptions` validates the value."""
        choices: dict[str, Any] = {name: request.form[name] for name in CHOICES if name in request.form}
        workspace.options = replace(workspace.options, **choices)
        workspace.expire_audit()
        return redirect_to("review.show_review")

    @application.get("/quit")
    def confirm_quit() -> Response:
        return render_screen("quit")

    @application.post("/quit")
    def quit_application() -> Response:
        response = render_screen("stopped")
        response.call_on_close(quit_event.set)
        return response

    @application.before_request
    def require_ledger() -> Response | None:
        workspace.last_request_at = time.monotonic()
        needs_ledger = request.blueprint not in (None, "start") and not workspace.options.sources
        return redirect_to("start.show_start") if needs_ledger else None

    @application.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers.update(SECURITY_HEADERS)
        return response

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
        workspace, quit_event = Workspace(options, Path.cwd(), Path(upload_directory), in_place), threading.Event()
        guard = RequestGuard(create_application(workspace, quit_event))
        try:
            listener = socket.create_server((LOOPBACK_ADDRESS, port))
        except OSError as error:
            raise LedgerError("port_unavailable", port=port, cause=os.strerror(error.errno or 0)) from None
        # One thread serializes the requests, so the workspace needs no lock.
        server: Any = create_server(guard, sockets=[listener], threads=1)
        thread = threading.Thread(target=server.run, daemon=True)
        thread.start()
        try:
            yield RunningApp(f"http://{LOOPBACK_ADDRESS}:{server.effective_port}/{guard.token}/", workspace, quit_event)
        finally:
            server.task_dispatcher.shutdown()
            server.trigger.pull_trigger(lambda: wasyncore.close_all(server._map))
            thread.join()
