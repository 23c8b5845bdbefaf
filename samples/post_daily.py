"""Generate a post on a topic and publish it, at most once a day however often the script runs.

    SERVICE_TOKEN=... python post_daily.py https://blog.example "release notes"
    ledger-audit report posts.journal.db

The service has `POST /drafts` (generates text), `POST /posts` (publishes) and `GET /posts?key=KEY` (lists posts).
"""

import json
import os
import re
import sys
from datetime import date
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from ledger_audit import Journal, NotAppliedError, SendBlockedError

TIMEOUT_S = 20
POLICY = {
    "max_attempts": 6,
    "settle_s": 60,
    "backoff": {"base_s": 2, "cap_s": 60, "jitter": [0.5, 1.5]},
    "words": {"error": {"bad_output": ["unparseable draft"]}},
}


def call_service(url, body=None):
    headers = {"Authorization": f"Bearer {os.environ['SERVICE_TOKEN']}", "Content-Type": "application/json"}
    data = None if body is None else json.dumps(body).encode()
    try:
        with urlopen(Request(url, data, headers), timeout=TIMEOUT_S) as response:
            return response.read()
    except HTTPError as error:
        error.close()
        # The service sends these two before it does any work. After a redirect they would prove nothing.
        if error.code in (401, 429) and error.url == url:
            raise NotAppliedError(f"HTTP {error.code}", retry_after=error.headers["Retry-After"]) from error
        raise


def generate_draft(service_url, topic):
    """Return a new draft. Nothing is published yet, so every failure here is `NotAppliedError`."""
    try:
        draft = json.loads(call_service(f"{service_url}/drafts", {"topic": topic}))
        return {"title": draft["title"], "body": draft["body"]}
    except (ValueError, KeyError, TypeError) as error:
        raise NotAppliedError("unparseable draft") from error
    except OSError as error:
        raise NotAppliedError(error) from error


def publish_post(journal, service_url, topic, day):
    """Publish the post for `topic` and `day` unless that was done before, and return its ID."""

    def send_post(attempt):
        post = generate_draft(service_url, topic) | {"key": attempt.request_key}
        return str(json.loads(call_service(f"{service_url}/posts", post))["id"])

    def find_post(key):
        posts = json.loads(call_service(f"{service_url}/posts?{urlencode({'key': key})}"))
        return "yes" if posts else "no"

    # The key comes from what the post is for. The generated text differs on every attempt.
    key = f"post-{re.sub(r'\s+', '-', topic.strip().lower())}-{day}"
    return journal.run(key, send_post, verify=find_post, workflow="daily-post", timeout_s=3 * TIMEOUT_S)


if __name__ == "__main__":
    if len(sys.argv) != 3 or "SERVICE_TOKEN" not in os.environ:
        sys.exit(__doc__)
    location = os.environ.get("LEDGER_AUDIT_JOURNAL", "posts.journal.db")
    try:
        post_id = publish_post(Journal(location, POLICY), sys.argv[1], sys.argv[2], date.today())
    except SendBlockedError as error:
        sys.exit(str(error))
    print("Published", post_id or "(confirmed by a search)")
