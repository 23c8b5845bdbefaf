"""The handover note."""

import re
from pathlib import Path

import pytest
from ledgers import SAMPLES, audit, audit_rows, drop_columns, make_request, make_time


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
    assert re.findall(r"`(\d+-x+|K-other)`", note) == [*keys, "K-other"]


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


@pytest.mark.parametrize("lang", ["en", "ko"])
@pytest.mark.parametrize(("stop_count", "unknown_count"), [(0, 46), (0, 900), (150, 46), (205, 46), (3, 3)])
def test_urgent_keys_precede_less_urgent_ones_within_the_limit(lang, stop_count, unknown_count):
    groups = {
        "STOP": (stop_count, {"applied": "yes", "state": "retry"}),
        "LOOK": (unknown_count, {"applied": "unknown"}),
        "SEND": (60, {}),
    }
    rows = [
        make_request(f"{name}-{n:08}", workflow=f"job-{n}", **cells)
        for name, (count, cells) in groups.items()
        for n in range(count)
    ]
    note = write_note(audit_rows(*rows, lang=lang))
    listed = {name: len(set(re.findall(rf"K-{name}-\d+", note))) for name in groups}
    assert len(note) <= 3_900
    assert listed["STOP"] == stop_count
    assert listed["LOOK"] == unknown_count or (listed["SEND"] == 0 and len(note) > 3_800)
    if stop_count < 200:  # otherwise the keys leave no space for a heading
        omitted_counts = [int(count) for count in re.findall(r"(?:and |외 )(\d+)(?: more|건)", note)]
        assert sum(listed.values()) + sum(omitted_counts) == len(rows)


def test_the_note_names_no_option_policy_key_or_cell():
    rows = [
        drop_columns(make_request(f"{error}-{n}", error=error, base_wait_s=base_wait_s), "applied")
        for error, base_wait_s in (("timeout", 10), ("429", ""), ("503", 10))
        for n in range(3)
    ]
    assert not re.findall(r"--\w+|safe_to_repeat|atomic_attempts|\[\w+\]|\b[A-Z]\d+ \(", write_note(audit_rows(*rows)))
