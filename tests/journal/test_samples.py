"""The sample scripts, against a fake service on loopback."""

import json
import runpy
import sys
import threading
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from ledger_audit import SendBlockedError

SAMPLES = Path(__file__).parents[2] / "samples"
DAY = date(2026, 9, 1)
HOUR_S = 3600


class Handler(BaseHTTPRequestHandler):
    """Answers each POST with the next entry of `server.replies`, and keeps what it applied in `server.items`."""

    def do_GET(self):
        query = dict(parse_qsl(urlsplit(self.path).query))
        self.server.search_count += 1
        self.send_json(200, [item for item in self.server.items if query.items() <= item.items()])

    def do_POST(self):
        server, item = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/drafts":
            return self.send_json(200, server.drafts.pop(0) if server.drafts else {"title": "T", "body": "B"})
        token = self.headers["opc-retry-token"]
        server.tokens.append(token)
        reply = server.replies.pop(0) if server.replies else "ok"
        if reply == "capacity":
            return self.send_json(500, {"message": "Out of host capacity."})
        if isinstance(reply, int):
            return self.send_json(reply, {})
        is_repeat = token and any(server.get_time() - other["at"] < 24 * HOUR_S for other in server.items)
        if reply != "drop request" and not is_repeat:
            server.items.append(item | {"at": server.get_time(), "id": f"id-{len(server.items) + 1}"})
        if reply == "timeout":
            self.rfile.read()  # returns when the client gives up
        return self.send_json(200, {"id": f"id-{len(server.items)}"}) if reply == "ok" else None

    def send_json(self, status, document):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def service(clock, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "test-token")
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(replies=[], drafts=[], items=[], tokens=[], search_count=0, get_time=clock.get_time)
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def publish_post(service, clock):
    sample = runpy.run_path(SAMPLES / "post_daily.py")
    sample["publish_post"].__globals__["TIMEOUT_S"] = 1
    journal = clock.open_journal(policy=sample["POLICY"])
    return lambda topic: sample["publish_post"](journal, service.url, topic, DAY)


@pytest.fixture
def launch_instance(service, clock):
    sample = runpy.run_path(SAMPLES / "launch_instance.py")
    return lambda: sample["launch_instance"](clock.open_journal(policy=sample["POLICY"]), service.url, "build")


@pytest.mark.parametrize(("name", "argument"), [("post_daily.py", "news"), ("launch_instance.py", "build")])
def test_a_script_that_runs_twice_applies_once(name, argument, service, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, service.url, argument])
    monkeypatch.setattr("logging.basicConfig", lambda **options: None)
    monkeypatch.setenv("LEDGER_AUDIT_JOURNAL", str(Path("a.journal.db").absolute()))
    for _ in range(2):
        runpy.run_path(SAMPLES / name, run_name="__main__")
        assert capsys.readouterr().out.endswith(" id-1\n")
    assert len(service.tokens) == 1


def test_posting_regenerates_backs_off_and_verifies(publish_post, service, clock, cli):
    service.drafts, service.replies = ["Sure! Here is your post:"], [429, "timeout"]
    for _ in range(2):
        publish_post("Release notes")
        publish_post("tips")

    assert [item["key"] for item in service.items] == ["post-release-notes-2026-09-01", "post-tips-2026-09-01"]
    assert clock.waits == [pytest.approx(2, abs=1.01), pytest.approx(4, abs=2.01), pytest.approx(60, abs=0.01)]
    assert service.search_count == 1
    assert cli("report", "a.journal.db", "-o", "audit.json").status == 0
    metrics = json.loads(Path("audit.json").read_text())["metrics"]
    assert metrics["success_rate"] == {"count": 2, "of": 2}
    assert metrics["first_try_success_rate"] == {"count": 1, "of": 2}
    assert metrics["errors_by_class"] == {
        name: {"count": 1, "of": 4} for name in ("timeout", "throttled", "bad_output")
    }
    assert metrics["duplicates"]["already_sent"] == {"count": 0, "of": 2}
    assert metrics["waiting_for_a_person"]["count"] == 0


def test_posting_stops_on_401(publish_post, service):
    service.replies = [401]
    for _ in range(2):
        with pytest.raises(SendBlockedError, match="--resume"):
            publish_post("tips")
    assert len(service.tokens) == 1


def test_launcher_reuses_a_young_token_after_a_lost_reply(launch_instance, service):
    service.replies = ["capacity", "drop reply"]
    assert launch_instance() == "id-1"
    assert (len(service.tokens), len(set(service.tokens)), len(service.items), service.search_count) == (3, 1, 1, 0)


@pytest.mark.parametrize(("lost", "expected_request_count"), [("drop reply", 4), ("drop request", 5)])
def test_launcher_verifies_once_the_token_is_old(lost, expected_request_count, launch_instance, service, clock):
    service.replies, sleep = [*["capacity"] * 3, lost], clock.sleep
    clock.sleep = lambda seconds: sleep(seconds + 8 * HOUR_S)  # the lost reply comes after a day
    launch_instance()
    assert (len(service.tokens), len(service.items), service.search_count) == (expected_request_count, 1, 1)
    assert clock.audit_journal().findings.empty


def test_launcher_keeps_its_schedule_across_restarts_and_copies(launch_instance, service, clock, monkeypatch):
    service.replies, waits = ["capacity"], []

    def exit_during_wait(seconds):
        waits.append(seconds)
        clock.now += 100
        sys.exit()

    with monkeypatch.context() as patch:
        patch.setattr(clock, "sleep", exit_during_wait)
        for _ in range(2):
            with pytest.raises(SystemExit):
                launch_instance()
    assert waits[1] == pytest.approx(waits[0] - 100)
    assert len(service.tokens) == 1
    assert [launch_instance(), launch_instance()] == ["id-1", "id-1"]
    assert len(service.tokens) == 2
