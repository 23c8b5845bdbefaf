"""The same evidence gives the same decision on every route, and a copy is never laxer than its source."""

import random
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest
from app_client import open_app
from journals import Clock
from ledgers import NOW, ZONE, audit, make_request, save_file
from tracked import SENDS, index_requests, save_rows

from ledger_audit import NotAppliedError, SendBlockedError

POLICIES = {
    "default": "",
    "repeatable": "safe_to_repeat = true\n",
    "expiring-keys": f'safe_to_repeat = true\nkey_ttl_s = 7200\ntimezone = "{ZONE}"\n',
}
VERDICTS = (*SENDS, "reconcile", "invalid", "manual_stop", "deadline_stop", "limit_stop", "done", "closed")
OPTIONS = ("--now", NOW, "--timezone", ZONE, "--lang", "en")


def generate_row(rng, number, hour):
    cells = {
        "attempts": rng.choice((1, 1, 1, 2, 3)),
        "result_at": f"2026-09-01 {hour:02}:{rng.randrange(30):02}:{rng.randrange(1, 60):02}",
        "error": rng.choice(("429", "429", "429", "timeout", "timeout", "503", "403", "200")),
        "applied": rng.choice(("", "", "", "", "no", "no", "unknown", "yes", "partial")),
    }
    if rng.random() < 0.15:
        cells = {"attempts": 0, "result_at": "", "error": "", "applied": ""}
    optional_cells = {
        "checked_at": f"2026-09-01 {hour:02}:45:10" if cells["applied"] else "",
        "result_id": f"PAY-{number}",
        "state": rng.choice(("closed", "manual_stop", "running", "done")),
        "note": rng.choice(("do not resend", "called the customer")),
        "approval": f"CHG-{rng.randrange(2)}",
        "run_id": f"R-{number}-{hour}",
        "request_key": rng.choice((f"k-{number}", f"K-{number}, K-{number + 1}")),
    }
    usual_cells = dict.fromkeys(("checked_at", "result_id", "note", "approval"), "")
    chosen_cells = {name: value for name, value in optional_cells.items() if rng.random() < 0.06}
    return make_request(number, **cells | usual_cells | chosen_cells)


def generate_versions(seed, request_count=150):
    """Return three versions of a ledger. Between them, rows are kept, overwritten, appended and deleted."""
    rng, requests, versions = random.Random(seed), {}, []
    for hour in (2, 5, 8):
        for number in range(request_count):
            rows, row = requests.get(number, []), generate_row(rng, number, hour)
            requests[number] = rng.choice((rows, rows, [row], [row], [row], [*rows, row], []))
        versions.append([row for rows in requests.values() for row in rows])
    return versions


def prepare_ledger(cli, seed, policy, history):
    """Save the last version as ledger.csv, and return the options of `audit()` that supply its `history`."""
    *earlier_versions, rows = generate_versions(seed)
    save_file(POLICIES[policy], "ledger.policy.toml")
    if history == "journal":
        save_rows("ledger.csv", *earlier_versions[0])
        assert cli("init", "ledger.csv", *OPTIONS).status == 0
        for version in earlier_versions:
            audit(save_rows("ledger.csv", *version))
    save_rows("ledger.csv", *rows)
    return {"since": save_rows("earlier.csv", *earlier_versions[-1])} if history == "since" else {}


def get_decisions(result):
    rows = result.rows.query("verdict != 'superseded'")
    return {row.request_key: (row.verdict, row.reason_code, row.due) for row in rows.itertuples()}


@pytest.mark.parametrize("history", ["none", "since", "journal"])
@pytest.mark.parametrize(("seed", "policy"), list(enumerate(POLICIES)))
def test_check_record_the_app_and_audit_agree(cli, seed, policy, history):
    options = prepare_ledger(cli, seed, policy, history)
    arguments = [*OPTIONS, *(["--since", options["since"]] if options else [])]
    # The first audit of this version observes it, and the later ones read it from the journal.
    requests = index_requests(cli("check", "ledger.csv", "--format", "json", *arguments).json)
    decisions = {key: (row["verdict"], row["reason_code"], row["due"]) for key, row in requests.items()}
    assert get_decisions(audit("ledger.csv", **options)) == decisions

    due_keys = [key for key, row in requests.items() if row["due"]]
    assert len(due_keys) >= 3
    run = cli("record", "ledger.csv", *due_keys, "--started", "--dry-run", *arguments)
    assert run.status == 0, run.err
    for key in {row["reason_code"]: key for key, row in requests.items() if not row["due"]}.values():
        assert cli("record", "ledger.csv", key, "--started", "--dry-run", *arguments).status == 2, requests[key]

    with open_app("ledger.csv", **options) as app:
        verdicts = {key: verdict for verdict in VERDICTS for key in app.list_keys(verdict=verdict)}
    assert verdicts == {key: row["verdict"] for key, row in requests.items()}


@pytest.mark.parametrize("history", ["none", "since", "journal"])
@pytest.mark.parametrize(("seed", "policy"), list(enumerate(POLICIES, 10)))
def test_a_copy_is_never_laxer_than_its_source(cli, seed, policy, history):
    source = audit("ledger.csv", **prepare_ledger(cli, seed, policy, history))
    decisions = get_decisions(source)
    Path("copies").mkdir()
    source.write("copies/annotated.csv", "copies/workbook.xlsx", "copies/audit.json")
    plain_copy = save_file(Path("ledger.csv").read_bytes(), "copies/plain.csv")
    copies = {
        "annotated CSV": audit("copies/annotated.csv", policy="ledger.policy.toml"),
        "annotated workbook": audit("copies/workbook.xlsx", policy="ledger.policy.toml"),
        "JSON audit": audit(plain_copy, policy="ledger.policy.toml", since="copies/audit.json"),
    }
    for name, copy in copies.items():
        sendable = {key: decision for key, decision in get_decisions(copy).items() if decision[0] in SENDS}
        assert sendable, name
        laxer = {
            key: (decisions[key], decision)
            for key, decision in sendable.items()
            if decisions[key][0] not in SENDS or decision[2] > decisions[key][2]
        }
        assert not laxer, name


@pytest.mark.parametrize(("seed", "policy"), [(0, None), (1, None), (2, {"safe_to_repeat": True})])
def test_the_journal_sends_exactly_what_its_audit_calls_due(cli, seed, policy):
    rng, clock, location = random.Random(seed), Clock(), Path("script.journal.db").resolve()
    journal = clock.open_journal(location, policy)
    keys = [f"INV-{number}" for number in range(24)]
    related_keys = [
        rng.choice((key.lower(), f"{key}, INV-90", f"INV-91, {key}", f"{key} (retry)")) for key in keys[::2]
    ]

    def make_attempt(key, error=None):
        with suppress(NotAppliedError, TimeoutError), journal.attempt(key, timeout_s=30):
            if error:
                raise error

    for key in [*keys, *rng.sample(keys, 8), *related_keys]:
        clock.sleep(100)
        errors = (None, None, TimeoutError()) if key in related_keys else (None, TimeoutError(), NotAppliedError("403"))
        with suppress(SendBlockedError):
            make_attempt(key, NotAppliedError("429") if key in keys and rng.random() < 0.6 else rng.choice(errors))
        if rng.random() < 0.3:  # a rejected recording changes nothing
            form = rng.choice(("--applied no", "--applied no", "--close", "--resume --approval CHG-1"))
            clock.sleep(100)
            cli("record", location, key, *form.split(), "--now", datetime.fromtimestamp(clock.now, UTC))
    clock.sleep(3600)

    for key in keys:
        verdict, reason_code, is_due = get_decisions(clock.audit_journal(location)).get(key, ("", "", None))
        try:
            make_attempt(key, NotAppliedError("429"))
        except SendBlockedError as blocked:
            assert is_due is None or (blocked.verdict, blocked.reason_code, False) == (verdict, reason_code, is_due)
        else:
            assert is_due in (True, None), (key, verdict, reason_code)
