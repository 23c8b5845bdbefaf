import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from journals import Clock


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    """An empty journal location in each database."""
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else str(tmp_path / "a.journal.db")


class GatewayHandler(BaseHTTPRequestHandler):
    """Answers each POST with the next of `server.replies`, and never deduplicates.

    A status is sent without applying. "drop", "redirect" and "crash" apply the request first, as does the default "ok".
    """

    def do_GET(self):
        if self.path == "/throttled":
            return self.send_json(429, {})
        return self.send_json(200, [{"id": "PO-1", "amount": 1200}] * self.server.apply_count)

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        reply = self.server.replies.pop(0) if self.server.replies else "ok"
        reply, headers = reply if isinstance(reply, tuple) else (reply, {})
        self.server.apply_count += isinstance(reply, str)
        if reply == "redirect":
            self.send_json(303, {}, {"Location": "/throttled"})
        elif reply == "ok":
            self.send_json(200, {"id": "PO-1", "amount": 1200})
        elif reply != "drop":
            self.send_json(500 if reply == "crash" else reply, {"error": {"message": "no"}}, headers)

    def send_json(self, status, document, headers=()):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def gateway(monkeypatch):
    """A target on loopback. Connections to its `closed_url` are refused."""
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), GatewayHandler) as server, socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))  # bound but not listening
        server.url, server.closed_url = (
            f"http://127.0.0.1:{each.getsockname()[1]}" for each in (server.socket, reserved)
        )
        server.replies, server.apply_count = [], 0
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
