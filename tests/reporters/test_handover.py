"""The handover note."""

import re
from pathlib import Path

from ledgers import SAMPLES, audit, audit_rows, make_request, make_time


def write_note(result):
    result.write("note.md")
    return Path("note.md").read_text(encoding="utf-8")


def test_unsafe_runs_precede_the_soonest_deadline_and_unowned_work_precedes_owned():
    note = write_note(
        audit_rows(
            make_request(1, applied="unknown", deadline=make_time("18:00"), owner="Billing"),
            make_request(2, applied="unknown", deadline=make_time("10:00"), owner="Billing"),
            make_request(3, applied="yes", state="retry", owner="Billing"),
            make_request(4, error="403"),
        )
    )
    assert re.findall(r"K-\d", note) == ["K-3", "K-2", "K-1", "K-4"]
    assert note.index("Unowned") < note.index("**`Billing`**")


def test_every_stop_now_key_precedes_everything_else():
    keys = [f"{n:03}-{'x' * 100}" for n in range(300)]
    rows = [make_request(n, request_key=key, applied="yes", state="retry") for n, key in enumerate(keys)]
    note = write_note(audit_rows(make_request("other", applied="unknown"), *rows))
    assert re.findall("`(.*?)`", note)[:300] == keys
    assert "`K-other`" in note


def test_an_incident_is_one_item_with_its_total():
    note = write_note(audit_rows(*(make_request(n, error="403", workflow="billing", amount=1500) for n in range(40))))
    assert "- **40 requests** · `403` · `billing` · total 60,000: " in note
    assert note.count("Remove the cause") == 1


def test_each_listed_request_that_may_be_sent_has_its_note():
    rows = [make_request(n, note=f"note {n}", workflow="a" if n else "b") for n in range(4)]
    note = write_note(audit_rows(*rows))
    assert re.findall(r"K-(\d)`.*?\(Note: `note (\d)`\)", note) == [(str(n), str(n)) for n in range(4)]


def test_a_backtick_in_a_key_is_kept_inside_the_code_span():
    assert "`` a`[x](y) ``" in write_note(audit_rows(make_request(1, request_key="a`[x](y)", applied="unknown")))


def test_duplicates_from_receipts_come_first():
    result = audit(SAMPLES / "outage.csv", receipts=[SAMPLES / "outage-gateway.csv"], receipts_applied=["paid"])
    headings = re.findall("^## (.*)", write_note(result), re.MULTILINE)
    assert headings[0].startswith("Applied more than once")
    assert "Receipts" in headings
