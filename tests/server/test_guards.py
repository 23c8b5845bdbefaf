"""The review app rejects requests that its own pages would not make."""

import json
from pathlib import Path

import pytest
import requests
from ledgers import make_request, save_file, to_csv

from ledger_audit.server import application


@pytest.fixture
def url(serve):
    return serve(save_file(to_csv(make_request(1, applied="unknown")))).url


def get_origin(url):
    return url.rsplit("/", 2)[0]


def post_form(url, path, **arguments):
    return requests.post(url + path, headers={"Origin": get_origin(url)}, **arguments)


def list_files():
    return sorted(path.name for path in Path().iterdir())


def read_files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def test_the_token_is_required(url):
    paths = ("/", "/keys", "/static/app.js", f"/{'x' * 32}/", "/토큰/", url.removeprefix(get_origin(url))[:-2] + "/")
    assert {requests.get(get_origin(url) + path).status_code for path in paths} == {403}
    assert requests.get(url + "keys").json() == ["K-1"]


def test_another_host_or_origin_is_rejected(url):
    port = get_origin(url).rpartition(":")[2]
    for headers in ({"Host": f"example.test:{port}"}, {"Host": "localhost"}, {"Origin": "http://example.test"}):
        assert requests.get(url, headers=headers).status_code == 403
    for origin in (None, "null", "http://example.test", "http://127.0.0.1", get_origin(url) + ".example.test"):
        assert requests.post(url + "handover", headers={"Origin": origin}).status_code == 403
    assert list_files() == ["ledger.csv"]


def test_get_changes_nothing(url):
    requests.get(url)  # starts tracking
    files = read_files()
    parameters = {"operation": "yes", "versions": json.dumps({"K-1": ""}), "sample": 1, "max_attempts": 5, "line": 2}
    for path in (
        "add",
        "record",
        "undo",
        "skip-line",
        "receipts",
        "setup",
        "handover",
        "create",
        "options",
        "download/xlsx",
    ):
        assert requests.get(url + path, parameters).status_code < 500
    assert read_files() == files


def test_every_response_has_a_strict_policy(url):
    for response in (requests.get(url), requests.get(url + "absent"), requests.get(get_origin(url))):
        assert response.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self'; ")
        assert response.headers["Cache-Control"] == "no-store"


def test_only_offered_files_are_opened(serve, url, tmp_path):
    Path("inner").mkdir()
    Path("link.csv").symlink_to(Path(save_file(to_csv(make_request(2)), "inner/other.csv")).absolute())
    start_url = serve().url
    for name in ("inner/other.csv", str(tmp_path / "ledger.csv"), f"../{tmp_path.name}/ledger.csv", "link.csv"):
        assert post_form(start_url, "open", data={"name": name}).status_code == 404
    assert post_form(start_url, "open", data={"name": "ledger.csv"}).status_code == 200
    assert post_form(url, "open", data={"name": "ledger.csv"}).status_code == 404
    for path in ("ledger.csv", "static/..%2fguards.py", "download/..%2fledger.csv"):
        assert requests.get(url + path).status_code == 404


def test_an_upload_stays_in_its_temporary_directory(serve):
    app = serve(save_file(to_csv(make_request(1))))
    post_form(app.url, "receipts-upload", files={"files": ("../../ledger.csv", "order_id\nK-1\n")})
    assert [upload.path.resolve().parent.parent for upload in app.workspace.uploads] == [
        app.workspace.upload_directory.resolve()
    ]


def test_a_wrong_or_oversized_upload_gets_a_message(serve, monkeypatch):
    monkeypatch.setattr(application, "MAX_UPLOAD_MB", 1)
    url = serve(save_file(to_csv(make_request(1)))).url
    response = post_form(url, "receipts-upload", files={"files": ("big.csv", b"x" * 1_100_000)})
    assert (response.status_code, "The upload exceeds 1 MB" in response.text) == (413, True)
    response = post_form(url, "receipts-upload", files={"files": ("scan.pdf", b"%PDF-1.7\n\0\1")})
    assert (response.status_code, 'role="alert">scan.pdf: ' in response.text) == (422, True)


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("record", {"operation": "send", "versions": "{}"}),
        ("record", {"operation": "yes", "versions": "[1]"}),
        ("undo", {"change": "7"}),
        ("setup", {"preset": "../policy"}),
    ],
)
def test_a_malformed_form_is_rejected(url, path, fields):
    requests.get(url)  # starts tracking
    files = read_files()
    assert post_form(url, path, data=fields).status_code == 400
    assert read_files() == files


def test_a_mistyped_journal_is_not_created(serve):
    page = requests.get(serve(save_file(to_csv(make_request(1))), journal="taem.db").url)
    assert "taem.db" in page.text and "K-1" not in page.text
    assert list_files() == ["ledger.csv"]
