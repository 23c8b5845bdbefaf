import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest
import requests


class Webhook(HTTPServer):
    """A loopback server that keeps the JSON that it accepts."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), WebhookHandler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.secret = "Zq7hookSecret"
        self.url = f"json://{self.address}/hooks/{self.secret}"
        self.status, self.bodies, self.before_response = 200, [], lambda: None

    def take_payloads(self):
        bodies, self.bodies = self.bodies, []
        return list(map(json.loads, bodies))

    def take_messages(self):
        return [f"{payload['title']}\n{payload['message']}" for payload in self.take_payloads()]


class WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.before_response()
        if self.server.status is None:
            return
        if self.server.status == 200:
            self.server.bodies.append(body)
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(b"ok" if self.server.status == 200 else self.path.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def webhook(monkeypatch):
    """Yield a `Webhook`, which receives every HTTP request of this process, whatever its host."""
    send_request = requests.Session.request

    def send_to_webhook(session, method, url, **options):
        session.trust_env = False
        loopback_url = urlsplit(url)._replace(scheme="http", netloc=server.address).geturl()
        return send_request(session, method, loopback_url, **options)

    monkeypatch.setattr(requests.Session, "request", send_to_webhook)
    monkeypatch.delenv("LEDGER_AUDIT_NOTIFY", raising=False)
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
