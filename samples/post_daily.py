"""Generate a post on a topic and publish it, at most once a day however often the script runs.

    SERVICE_TOKEN=... python post_daily.py https://blog.example "release notes"
    ledger-audit report ~/posts.journal.db

The service has `POST /drafts` (generates text), `POST /posts` (publishes) and `GET /posts?key=KEY` (lists posts).
It needs httpx.
"""

import os
import re
import sys
from datetime import date
from pathlib import Path

import httpx

from ledger_audit import Applied, Journal, NotAppliedError, SendBlockedError, observe

TIMEOUT_S = 20
POLICY = {
    "max_attempts": 6,
    "settle_s": 60,
    "backoff": {"base_s": 2, "cap_s": 60, "jitter": [0.5, 1.5]},
    "words": {"error": {"bad_output": ["unparseable draft"]}},
}


def create_client(service_url):
    headers = {"Authorization": f"Bearer {os.environ['SERVICE_TOKEN']}"}
    return httpx.Client(base_url=service_url, headers=headers, timeout=TIMEOUT_S)


def generate_draft(service_url, topic):
    """Return a new draft. That publishes nothing, so its client is not observed and every failure is definite."""
    try:
        with create_client(service_url) as client:
            draft = client.post("/drafts", json={"topic": topic}).raise_for_status().json()
        return {"title": draft["title"], "body": draft["body"]}
    except (ValueError, KeyError, TypeError) as error:
        raise NotAppliedError("unparseable draft") from error
    except httpx.HTTPError as error:
        raise NotAppliedError(error) from error


def publish_post(journal, service_url, topic, day):
    """Publish the post for `topic` and `day` unless that was done before, and return its ID."""
    client = observe(create_client(service_url))

    def send_post(attempt):
        post = generate_draft(service_url, topic) | {"key": attempt.request_key}
        return Applied(result_id=client.post("/posts", json=post).raise_for_status().json()["id"])

    def find_post(key):
        posts = client.get("/posts", params={"key": key}).raise_for_status().json()
        return Applied(result_id=posts[0]["id"]) if posts else "no"

    # The key comes from what the post is for. The generated text differs on every attempt.
    key = f"post-{re.sub(r'\s+', '-', topic.strip().lower())}-{day}"
    with client:
        return journal.run(key, send_post, verify=find_post, workflow="daily-post", timeout_s=3 * TIMEOUT_S)


if __name__ == "__main__":
    if len(sys.argv) != 3 or "SERVICE_TOKEN" not in os.environ:
        sys.exit(__doc__)
    location = os.environ.get("LEDGER_AUDIT_JOURNAL", Path.home() / "posts.journal.db")
    try:
        post_id = publish_post(Journal(location, POLICY), sys.argv[1], sys.argv[2], date.today())
    except SendBlockedError as error:
        sys.exit(str(error))
    print("Published", post_id or "(confirmed by a person)")
