"""What `record --receipts` keeps, as later audits see it."""

import hashlib
import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest
from ledgers import ZONE, audit, make_time, save_file, to_csv
from receipts import make_control, make_entry, make_export, make_lost_reply

HEADLINE = "The target applied 1 request more than once."
CHARGE, SECOND_CHARGE = make_entry(amount=500), make_entry(clock="07:00:08", amount=500)
REFUND = make_entry(clock="08:40:00", status="refunded", amount=500)
LATER_ORDER = make_entry("WEB-9", "09:25:00")


@pytest.fixture(autouse=True)
def save_ledger():
    save_file(to_csv(make_control(), make_lost_reply()))


@pytest.fixture
def run(cli):
    def run_command(command, *arguments, clock="10:00:00"):
        return cli(command, "ledger.csv", *arguments, "--now", make_time(f"{clock}+09:00"), "--lang", "en")

    return run_command


def list_options(entries, name="gateway.csv", until="08:30"):
    options = {
        "applied": "paid",
        "reversed": "refunded",
        "until": make_time(until),
        "count": len(entries),
        "delay": "1m",
    }
    arguments = [word for key, value in options.items() for word in (f"--receipts-{key}", value)]
    return ["--receipts", save_file(to_csv(*entries), name), *arguments, "--timezone", ZONE]


def list_later_options(*entries):
    return list_options([*make_export(*entries), LATER_ORDER], "later.csv", "09:30")


def record_export(run, *entries):
    result = run("record", *list_options(make_export(*entries)), clock="09:00:00")
    assert result.status != 2, result.err


def get_reason(run, *options):
    rows = run("check", *options, "--format", "json").json["rows"]
    return next(row["reason_code"] for row in reversed(rows) if row["request_key"] == "OD-2")


def test_duplicate_leads_after_a_restart_a_second_export_and_closing(run, monkeypatch):
    record_export(run, CHARGE, SECOND_CHARGE)
    monkeypatch.setenv("TZ", "America/New_York")
    assert run("check").out.startswith(HEADLINE)
    later = list_options([make_entry("WEB-8", "08:45:00"), LATER_ORDER], "later.csv", "09:30")
    assert run("check", *later).out.startswith(HEADLINE)
    run("record", *later)
    assert run("record", "OD-2", "--close").status != 2
    result = run("check")
    assert (result.out.startswith(HEADLINE), result.status) == (True, 1)
    assert "--duplicate reversed" in result.out
    for name in ("out.md", "out.html", "out.json", "out.xlsx"):
        audit("ledger.csv", timezone=None, now=make_time("10:00:00")).write(name)
        if name.endswith(".xlsx"):
            assert HEADLINE in str(list(openpyxl.load_workbook(name).worksheets[0].values)[:5])
        else:
            expected = '"excess_amount": 500' if name.endswith(".json") else HEADLINE
            assert expected.replace(" ", "") in Path(name).read_text(encoding="utf-8").replace(" ", "")


def test_duplicate_of_an_applied_request_is_kept_although_no_cell_changes(run):
    record_export(run, make_entry("OD-1", "06:00:05"), make_entry(status="failed"))
    assert run("check").out.startswith(HEADLINE)


@pytest.mark.parametrize("resolution", ["reversed", "intended"])
def test_recording_ends_a_duplicate_until_a_further_application(run, resolution):
    record_export(run, CHARGE, SECOND_CHARGE)
    assert run("record", "OD-2", "--duplicate", resolution).status != 2
    assert HEADLINE not in run("check").out
    assert HEADLINE not in run("check", *list_later_options(CHARGE, SECOND_CHARGE)).out
    assert "no open duplicate" in run("record", "OD-2", "--duplicate", resolution).err
    third_charge = make_entry(clock="07:00:09", amount=500)
    assert "500 in excess" in run("check", *list_later_options(CHARGE, SECOND_CHARGE, third_charge)).out


@pytest.mark.parametrize("entries", [[REFUND], [CHARGE, SECOND_CHARGE, REFUND]])
def test_later_export_with_the_reversal_ends_a_duplicate(run, entries):
    record_export(run, CHARGE, SECOND_CHARGE)
    run("record", *list_later_options(*entries))
    assert (HEADLINE in run("check").out, get_reason(run)) == (False, "applied")


def test_same_export_in_another_zone_is_no_duplicate(run):
    record_export(run, CHARGE)
    assert HEADLINE not in run("check", *list_options(make_export(CHARGE)), "--receipts-timezone", "+10:00").out


def test_reversal_of_a_yes_from_receipts_needs_a_person(run):
    record_export(run, CHARGE)
    assert get_reason(run, *list_later_options(CHARGE, REFUND)) == "reversed"
    run("record", *list_later_options(CHARGE, REFUND), clock="09:40:00")
    assert get_reason(run) == "reversed"
    assert run("record", "OD-2", "--applied", "no", "--note", "Checked", clock="09:50:00").status != 2
    assert get_reason(run) == get_reason(run, *list_later_options(CHARGE, REFUND)) == "not_applied"


@pytest.mark.parametrize(
    ("entries", "reason"),
    [
        ([make_entry(status="pending")], "unresolved_receipt"),
        ([CHARGE, REFUND | make_entry(status="refunded")], "reversed"),
    ],
)
def test_stored_entry_blocks_until_a_verification(run, entries, reason):
    save_file(to_csv(make_control(), make_lost_reply(error="429")))
    record_export(run, *entries)
    assert get_reason(run) == get_reason(run, *list_later_options()) == reason
    run("record", "OD-2", "--applied", "no", clock="09:50:00")
    assert get_reason(run) == "not_applied"


@pytest.mark.parametrize(("status", "reason"), [("failed", "not_applied"), ("paid", "applied")])
def test_later_export_shows_how_a_pending_entry_ended(run, status, reason):
    record_export(run, make_entry(status="pending"))
    run("record", *list_later_options(make_entry(status=status)), clock="09:40:00")
    assert get_reason(run) == reason


def test_check_stores_nothing_and_undo_withdraws_the_entries(run):
    run("check", *list_options(make_export(CHARGE, SECOND_CHARGE)))
    assert HEADLINE not in run("check").out
    record_export(run, CHARGE, SECOND_CHARGE)
    run("record", "--undo")
    assert HEADLINE not in run("check").out


def test_choices_are_saved_except_the_window_and_the_count(run):
    record_export(run, CHARGE)
    assert tomllib.loads(Path("ledger.policy.toml").read_text(encoding="utf-8")) == {
        "timezone": ZONE,
        "receipts": {"applied": ["paid"], "reversed": ["refunded"], "delay_s": 60},
    }


def test_journal_has_the_name_and_hash_of_the_export_but_no_secret(run):
    record_export(run, make_entry(status="error password=hunter2hunter2"))
    with closing(sqlite3.connect("ledger.journal.db")) as connection:
        content = "\n".join(connection.iterdump())
    assert "gateway.csv" in content
    assert hashlib.sha256(Path("gateway.csv").read_bytes()).hexdigest() in content
    assert "hunter2" not in content


def test_duplicate_outlives_its_rows(run):
    record_export(run, CHARGE, SECOND_CHARGE)
    save_file(to_csv(make_control()))
    result = run("check")
    assert (result.out.startswith(HEADLINE), result.status) == (True, 1)
    for name in ("out.md", "out.html", "out.json", "out.xlsx", "out.csv"):
        assert run("report", "-o", name).status != 2
    assert "The target applied OD-2 2 times" in Path("out.json").read_text(encoding="utf-8")
    assert run("record", "OD-2", "--duplicate", "reversed").status != 2
    assert HEADLINE not in run("check").out


def test_absence_settles_a_tracked_request(run):
    run("record", "OD-2", "--owner", "Kim", clock="08:00:00")
    run("check", "--timezone", ZONE, clock="08:10:00")
    record_export(run)
    assert get_reason(run) == "not_applied"


def test_absence_never_releases_an_unread_note(run):
    save_file(to_csv(make_control(), make_lost_reply(note="Kim handled this by phone")))
    record_export(run)
    assert get_reason(run) != "not_applied"
    assert get_reason(run, *list_options(make_export())) == "unread_note"


@pytest.mark.parametrize("until", ["07:30", "09:30"])
@pytest.mark.parametrize("key", ["OD2", ""])
def test_later_export_contradicts_a_recorded_absence_until_a_verification(run, key, until):
    save_file(to_csv(make_control(), make_lost_reply(amount=500)))
    record_export(run)
    assert get_reason(run) == "not_applied"
    later = list_options(make_export(make_entry(key, amount=500), LATER_ORDER), "later.csv", until)
    assert get_reason(run, *later) == "unresolved_receipt"
    run("record", *later, clock="09:40:00")
    assert get_reason(run) == "unresolved_receipt"
    assert run("record", "OD-2", "--applied", "no", clock="09:50:00").status != 2
    assert get_reason(run) == get_reason(run, *later) == "not_applied"


@pytest.mark.parametrize("later_entries", [[], [LATER_ORDER]])
@pytest.mark.parametrize(
    ("entry_id", "status", "reason"),
    [("T-1", "failed", "not_applied"), ("T-2", "failed", "unresolved_receipt"), ("T-1", "fee", "unresolved_receipt")],
)
def test_only_the_failure_of_its_id_ends_a_pending_entry(run, entry_id, status, reason, later_entries):
    record_export(run, make_entry(status="pending", transaction_id="T-1"))
    entries = make_export(make_entry(status=status, transaction_id=entry_id), *later_entries)
    later = [*list_options(entries, "later.csv", "09:30"), "--receipts-unrelated", "fee"]
    assert get_reason(run, *later) == reason
    run("record", *later, clock="09:40:00")
    assert get_reason(run) == reason


@pytest.mark.parametrize(("failed_id", "reason"), [("T-2", "not_applied"), ("T-1", "unresolved_receipt")])
def test_only_a_new_failure_ends_a_pending_entry(run, failed_id, reason):
    record_export(
        run, make_entry(status="failed", transaction_id=failed_id), make_entry(status="pending", transaction_id="T-1")
    )
    later = list_options(make_export(make_entry(status="failed", transaction_id="T-1")), "later.csv")
    assert get_reason(run, *later) == reason
