"""Launch one cloud instance as soon as there is capacity, which can take days.

    python launch_instance.py https://cloud.example build-server

The script can be restarted at any time, and a second copy adds no request: the next attempt's time is in the journal.
The service has `POST /instances`, which ignores a repeated retry token for 24 hours, and `GET /instances?name=NAME`.
It reports a lack of capacity with status 500, which `observe` would not take as proof, so the script states it.
"""

import hashlib
import json
import logging
import os
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from ledger_audit import Applied, Journal, NotAppliedError, SendBlockedError

TIMEOUT_S = 60
# After a lost reply, this policy repeats the request while its token is under 23 hours old, and verifies after that.
POLICY = "oci-capacity"


def launch_instance(journal, service_url, name):
    """Wait until the instance `name` exists. Return its ID."""
    body = json.dumps({"name": name, "shape": "VM.Standard.A1.Flex"}).encode()

    def send_launch(attempt):
        token = hashlib.sha256(attempt.request_key.encode()).hexdigest()
        headers = {"Content-Type": "application/json", "opc-retry-token": token}
        try:
            with urlopen(Request(f"{service_url}/instances", body, headers), timeout=TIMEOUT_S) as response:
                return json.load(response)["id"]
        except HTTPError as error:
            with error:
                is_out_of_capacity = b"Out of host capacity" in error.read()
            if is_out_of_capacity:
                raise NotAppliedError("Out of host capacity") from error
            if error.code in (400, 401, 404, 429):
                raise NotAppliedError(f"HTTP {error.code}", retry_after=error.headers["Retry-After"]) from error
            raise

    def find_instance(key):
        with urlopen(f"{service_url}/instances?{urlencode({'name': name})}", timeout=TIMEOUT_S) as response:
            instances = json.load(response)
        return Applied(result_id=instances[0]["id"]) if instances else "no"

    return journal.run(f"launch-{name}", send_launch, verify=find_instance, workflow="launch", payload=body)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")  # shows each wait
    location = os.environ.get("LEDGER_AUDIT_JOURNAL", Path.home() / "launch.journal.db")
    try:
        instance_id = launch_instance(Journal(location, POLICY), sys.argv[1], sys.argv[2])
    except SendBlockedError as error:
        sys.exit(str(error))
    print("Launched", instance_id or "(confirmed by a person)")
