"""The fixtures that release 0.2.0 wrote."""

import json
import shutil
from pathlib import Path

from ledgers import CASES, audit

RELEASE_2 = CASES / "release-0.2.0"
DECISION_COLUMNS = ["verdict", "reason_code", "wait_s", "attempts_used", "due"]


def copy_fixture(name):
    """Copy a fixture to the working directory, since an audit may upgrade it, and return its expected results."""
    shutil.copytree(RELEASE_2 / name, ".", dirs_exist_ok=True)
    return json.loads(Path("expected.json").read_bytes())


def load_postgres_dump(url):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute((RELEASE_2 / "postgres" / "journal.sql").read_bytes())


def get_decisions(source, **options):
    """Return the decision of each key, in the form that `expected.json` has."""
    rows = audit(source, **options).rows.query("verdict != 'superseded'")
    return json.loads(rows.set_index("request_key")[DECISION_COLUMNS].to_json(orient="index"))
