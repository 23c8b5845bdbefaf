"""Results go back into a team's own sheet, in its columns and its words."""

import csv
import random
import shutil
import subprocess
from pathlib import Path

import pytest
from ledgers import CASES, ZONE, audit, save_file
from openpyxl import load_workbook

SHEET = """\
Date,Time,Job,Order no,Amount,Error,Retries,Status,Done on,Comments
2026-09-01,08:00:00,refund,OD-1,10,429,0,Refunded,2026-09-01,
2026-09-01,08:01:00,message,OD-1,0,429,0,Delivered,2026-09-01,
2026-09-01,08:02:00,refund,OD-2,20,429,0,Open,,
2026-09-01,08:03:00,refund,OD-3,30,timeout,0,Open,,
2026-09-01,08:04:00,message,OD-4,0,403,0,Open,,
2026-09-01,08:05:00,message,OD-5,0,429,0,Dropped,,
"""
POLICY = """\
max_attempts = 4
timezone = "Asia/Seoul"
edit_in_place = true
backoff.base_s = 10
[columns]
request_key = ["Job", "Order no"]
workflow = "Job"
result_at = ["Date", "Time"]
attempts = { from = "Retries", add = 1, blank = 0 }
completed = "Done on"
[words.state]
done = ["Refunded", "Delivered"]
closed = ["Dropped"]
open = ["Open"]
"""
ROW_COUNT_MAPPING = """\
[columns]
request_key = "Order no"
result_at = "Date"
attempts = { count_rows = true }
[words.state]
open = ["Open"]
"""
SENDS = ("retry", "first_run")


@pytest.fixture
def record(cli):
    save_file(SHEET, "log.csv")
    save_file(POLICY, "log.policy.toml")

    def record_at(clock, *arguments, status=0):
        run = cli("record", "log.csv", *arguments, "--now", f"2026-09-01 {clock}", "--lang", "en")
        assert status is None or run.status == status, run.err
        return run.out + run.err

    return record_at


def read_rows(name="log.csv"):
    with Path(name).open(encoding="utf-8") as file:
        return {f"{row['Job']}|{row['Order no']}": row for row in csv.DictReader(file)}


def get_verdicts(name="log.csv", now="2026-09-01 23:00:00"):
    rows = audit(name, now=now).rows
    return dict(rows.loc[rows.verdict != "superseded", ["request_key", "verdict"]].values)


def get_copy_verdicts():
    Path("copy").mkdir(exist_ok=True)
    for name in ("log.csv", "log.policy.toml"):
        shutil.copy(name, "copy")
    return get_verdicts("copy/log.csv")


def test_a_manual_send_updates_the_row_in_the_words_of_its_workflow(record):
    record("09:00:00", "refund|OD-2", "--started")
    assert get_copy_verdicts()["refund|OD-2"] == "reconcile"
    record("09:00:10", "refund|OD-2", "--error", "429 Too Many Requests")
    assert get_verdicts()["refund|OD-2"] == "retry"
    record("09:05:00", "refund|OD-2", "--started")
    output = record("09:05:10", "refund|OD-2", "--applied", "yes")
    row = read_rows()["refund|OD-2"]
    assert [row[name] for name in ("Time", "Retries", "Status", "Done on")] == [
        "09:05:10",
        "2",
        "Refunded",
        "2026-09-01",
    ]
    assert Path("log.csv").read_text(encoding="utf-8").count("\n") == SHEET.count("\n")
    assert list(row) == SHEET.partition("\n")[0].split(",")
    assert "Open → Refunded" in output
    assert get_verdicts()["refund|OD-2"] == get_copy_verdicts()["refund|OD-2"] == "done"
    assert audit("log.csv", now="2026-09-01 23:00:00").ok


def test_a_no_has_no_cell_and_leaves_the_state(record):
    assert "no cell for applied" in record("09:00:00", "refund|OD-3", "--applied", "no")
    assert read_rows()["refund|OD-3"]["Status"] == "Open"
    assert read_rows()["refund|OD-3"]["Comments"].startswith("[2026-09-01 09:00 ledger-audit] not applied")
    assert (get_verdicts()["refund|OD-3"], get_copy_verdicts()["refund|OD-3"]) == ("retry", "reconcile")


@pytest.mark.parametrize("edit", [(".\n", ". ask Finance\n"), ("not applied", "applied")], ids=["added", "edited"])
def test_text_that_a_person_adds_to_our_line_is_unread(record, edit):
    record("09:00:00", "refund|OD-3", "--applied", "no")
    save_file(Path("log.csv").read_text(encoding="utf-8").replace(*edit), "log.csv")
    assert get_verdicts()["refund|OD-3"] == "reconcile"


def test_an_approved_run_ends_in_the_same_row(record):
    record("09:00:00", "message|OD-4", "--resume", "--approval", "CHG-1")
    record("09:01:00", "message|OD-4", "--started")
    record("09:01:10", "message|OD-4", "--error", "429")
    assert get_verdicts()["message|OD-4"] == "retry"
    record("09:10:00", "message|OD-4", "--started")
    record("09:10:10", "message|OD-4", "--applied", "yes")
    assert read_rows()["message|OD-4"]["Status"] == "Delivered"
    assert audit("log.csv", now="2026-09-01 23:00:00").ok


@pytest.mark.parametrize("form", ["--set result_id=TX1", "--set manual=yes", "--started", "--applied partial"])
@pytest.mark.parametrize("notes", ["", "note = []\n"], ids=["read", "routine"])
def test_a_fact_without_a_cell_blocks_the_copy(record, form, notes):
    save_file(POLICY.replace("[words.state]", f"{notes}[words.state]"), "log.policy.toml")
    record("09:00:00", "refund|OD-2", *form.split())
    assert get_copy_verdicts()["refund|OD-2"] == "reconcile"
    record("09:00:01", "--undo")
    assert get_verdicts()["refund|OD-2"] == get_copy_verdicts()["refund|OD-2"] == "retry"


def test_two_undos_restore_the_verdict(record):
    for arguments in (["refund|OD-2", "--started"], ["refund|OD-2", "--error", "timeout"], ["--undo"], ["--undo"]):
        record("09:00:00", *arguments)
    assert get_verdicts()["refund|OD-2"] == "retry"


def test_a_key_that_left_as_applied_is_not_added_again(record):
    record("09:00:00", "refund|OD-2", "--owner", "Billing")
    save_file(SHEET.replace(SHEET.splitlines(True)[1], ""), "log.csv")
    assert "applied" in record("09:10:00", "refund|OD-1", "--add", "--error", "429", status=2)


def test_set_takes_a_word_of_the_team(record):
    record("09:00:00", "message|OD-5", "--set", "Status=Open")
    assert read_rows()["message|OD-5"]["Status"] == "Open"


def test_words_beside_the_table_are_an_unread_note(record):
    save_file(SHEET.replace("Comments", "Comments,").replace("429,0,Open,,", "429,0,Open,,,by hand"), "log.csv")
    assert get_verdicts()["refund|OD-2"] == "reconcile"


def test_closing_uses_the_word_of_the_team(record):
    record("09:00:00", "refund|OD-2", "--close")
    assert read_rows()["refund|OD-2"]["Status"] == "Dropped"


def test_a_new_request_fills_the_mapped_columns(record):
    record("09:00:00", "refund|OD-9", "--add", "--error", "timeout", "--set", "Amount=90")
    expected = ["2026-09-01", "09:00:00", "refund", "OD-9", "90", "timeout", "0", "Open", "", ""]
    assert list(read_rows()["refund|OD-9"].values()) == expected
    assert get_verdicts()["refund|OD-9"] == "reconcile"


def test_a_total_row_leaves_a_new_request_in_the_journal(record):
    save_file(SHEET + "Total,,,,60,,,,,\n", "log.csv")
    assert "total row" in record("09:00:00", "refund|OD-9", "--add", "--error", "timeout")
    assert "refund|OD-9" not in read_rows()
    assert get_verdicts()["refund|OD-9"] == "reconcile"


@pytest.mark.parametrize("form", ["--started", "--applied yes", "--error timeout", "--close", "--set Amount=21"])
def test_an_undo_restores_every_cell(record, form):
    record("09:00:00", "refund|OD-2", *form.split())
    assert read_rows()["refund|OD-2"] != read_rows(save_file(SHEET, "original.txt"))["refund|OD-2"]
    record("09:00:05", "--undo")
    assert Path("log.csv").read_text(encoding="utf-8") == SHEET
    assert get_verdicts()["refund|OD-2"] == "retry"


def test_a_row_that_only_the_journal_blocks_gets_a_warning(record):
    record("09:00:00", "message|OD-4", "--close")
    save_file(Path("log.csv").read_text(encoding="utf-8").replace("30,timeout", "30,429"), "log.csv")
    assert get_copy_verdicts()["refund|OD-3"] == "retry"
    assert "refund|OD-3" in record("09:10:00", "refund|OD-2", "--applied", "yes")
    assert get_copy_verdicts()["refund|OD-3"] == "reconcile"
    record("09:20:00", "refund|OD-3", "--applied", "no")
    assert get_verdicts()["refund|OD-3"] == "retry"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_copy_without_the_journal_offers_no_send_that_the_original_forbids(record, seed):
    generator = random.Random(seed)
    forms = ["--started", "--error 429", "--error timeout", "--close", "--note-read", "--note pending"]
    forms += [f"--applied {answer} --note checked" for answer in ("no", "no", "unknown", "partial", "yes")]
    forms += [f"--resume --approval CHG-{number}" for number in (1, 2)]
    for hour in range(9, 22):
        key = generator.choice(["refund|OD-2", "refund|OD-3", "message|OD-4", "message|OD-5"])
        arguments = ["--undo"] if generator.random() < 0.1 else [key, *generator.choice(forms).split()]
        record(f"{hour:02}:00:00", *arguments, status=None)
        original = get_verdicts()
        assert [
            key for key, verdict in get_copy_verdicts().items() if verdict in SENDS and original[key] not in SENDS
        ] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ko-operations.xlsx", {"완료", "처리완료", "발행완료", "재발송완료", "SMS 대체발송"}),
        ("ko-payroll.xlsx", None),
        ("en-payouts.xlsx", None),
        ("en-webhooks.csv", None),
    ],
)
def test_a_spreadsheet_shows_the_finished_word_in_the_same_row(cli, name, words):
    if not shutil.which("soffice"):
        pytest.skip("needs LibreOffice")
    shutil.copyfile(CASES / "own-sheets" / name, name)

    def run(clock, *arguments):
        result = cli(*arguments, "--now", f"2027-01-09 {clock}", "--timezone", ZONE)
        assert result.status == 0, result.err
        return result.out

    def describe_structure():
        sheets = load_workbook(name) if name.endswith(".xlsx") else []
        formulas = [cell.value for sheet in sheets for row in sheet for cell in row if cell.data_type == "f"]
        return formulas, [str(rule.sqref) for sheet in sheets for rule in sheet.data_validations.dataValidation]

    structure = describe_structure()
    run("09:00:00", "init", name)
    before = audit(name, now="2027-01-09 09:00:00").rows
    request = before[before.reason_code.isin(["not_applied", "unconfirmed", "unproven_failure"])].iloc[0]
    for clock, form in (
        ("09:00:00", "--applied no"),
        ("09:01:00", "--resume --approval CHG-1"),
        ("10:00:00", "--started"),
    ):
        cli(
            "record",
            name,
            request.request_key,
            *form.split(),
            "--in-place",
            "--now",
            f"2027-01-09 {clock}",
            "--timezone",
            ZONE,
        )
    output = run("10:00:10", "record", name, request.request_key, "--applied", "yes", "--in-place", "--lang", "en")
    assert "is not edited" not in output
    assert describe_structure() == structure

    profile = f"-env:UserInstallation={Path('profile').absolute().as_uri()}"
    options = ["--infilter=CSV:44,34,76"] * name.endswith(".csv")
    subprocess.run(
        ["soffice", profile, "--headless", *options, "--convert-to", "xlsx", "--outdir", "saved", name],
        check=True,
        capture_output=True,
    )
    stem = Path(name).stem
    shutil.copy(f"{stem}.policy.toml", "saved")
    saved = audit(f"saved/{stem}.xlsx", now="2027-01-09 11:00:00")
    (row,) = saved.rows[
        (saved.rows.request_key == request.request_key) & (saved.rows.verdict != "superseded")
    ].itertuples()
    assert row.verdict == "done"
    assert row.row == request.row or len(saved.rows) > len(before)  # a sheet with a row per attempt gains one
    if words:
        assert saved.result.ledger.get_text("state").take_rows()[row.Index].as_py() in words


@pytest.mark.parametrize(
    "entries",
    [["08:02:00,pending,20"], ["08:02:00,paid,19"], ["08:02:00,paid,20", "08:10:00,void,20"]],
    ids=["pending", "other_amount", "reversed"],
)
def test_a_stored_receipt_blocks_the_copy_until_a_verification(record, entries):
    lines = "".join(f"refund|OD-2,2026-09-01 {entry}\n" for entry in entries)
    export = save_file(f"order_id,created_at,status,amount\n{lines}", "gateway.csv")
    options = ("--receipts", export, "--receipts-applied", "paid", "--receipts-reversed", "void")
    record("09:00:00", *options)
    assert get_verdicts()["refund|OD-2"] == get_copy_verdicts()["refund|OD-2"] == "reconcile"
    record("09:00:01", "--undo")
    assert get_verdicts()["refund|OD-2"] == "retry"
    record("09:05:00", *options)
    record("09:06:00", *options)
    assert read_rows()["refund|OD-2"]["Comments"].count("ledger-audit") == 1
    record("09:10:00", "refund|OD-2", "--applied", "no")
    assert get_verdicts()["refund|OD-2"] == get_copy_verdicts()["refund|OD-2"] == "retry"


def test_an_approved_run_counts_from_one_on_a_sheet_with_a_row_per_attempt(record):
    save_file(
        "Date,Order no,Error,Status,Comments\n"
        + "".join(f"2026-08-28 1{hour}:00,OD-1,429,Open,\n" for hour in range(3)),
        "log.csv",
    )
    save_file(
        POLICY.replace("max_attempts = 4", "max_attempts = 3").partition("[columns]")[0] + ROW_COUNT_MAPPING,
        "log.policy.toml",
    )
    record("08:10", "OD-1", "--resume", "--approval", "CHG-1")
    record("08:20", "OD-1", "--started")
    record("08:21", "OD-1", "--error", "429")
    rows = audit("log.csv").rows.query("verdict != 'superseded'")
    assert (rows.verdict.tolist(), rows.attempts_used.tolist()) == (["retry"], [1])
    record("08:30", "OD-1", "--started")
    record("08:31", "OD-1", "--applied", "yes")
    assert audit("log.csv").rows.query("verdict != 'superseded'").verdict.tolist() == ["done"]
