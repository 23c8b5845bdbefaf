"""What the terminal, workbook and JSON say about sources, amounts, notes, commands and receipts."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from ledgers import AS_OF, SAMPLES, audit, audit_rows, make_request, make_row, make_unsent_row, save_file, to_csv
from openpyxl import Workbook, load_workbook

from ledger_audit.reporters import json_writer
from ledger_audit.reporters.formats import get_default_paths

RECEIPTS = ("--receipts", SAMPLES / "outage-gateway.csv", "--receipts-applied", "paid")


def read_cells(sheet):
    return [cell for row in sheet.values for cell in row if cell is not None]


def read_actions(path):
    rows = [row for row in load_workbook(path)["Actions"].values if row[1] is not None]
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


@pytest.fixture
def two_files():
    save_file(to_csv(make_row(applied="yes", error="")), "august.csv")
    save_file(
        "attempts,applied,error,request_key,max_attempts\n0,,,K-1,3\n1,,timeout,K-2,3\n-1,,,K-3,3\n", "september.csv"
    )
    return "august.csv", "september.csv"


def test_locations_name_their_source(cli, two_files):
    printed = cli("report", *two_files, "-o", "out.xlsx", "--all", *AS_OF).out
    assert "september.csv:3" in printed
    assert "B3 (applied) in september.csv" in printed
    assert "september.csv:4 A4" in printed
    book = load_workbook("out.xlsx")
    assert book.sheetnames == ["Actions", "Ledger 1 august csv", "Ledger 2 september csv", "Findings", "Summary"]
    assert [(row["Source"], row["Row"]) for row in read_actions("out.xlsx")] == [("september.csv", n) for n in (3, 4)]
    assert book["Actions"]["C6"].hyperlink.location == "'Ledger 2 september csv'!A3"
    assert "-1" in book["Ledger 2 september csv"]["A4"].comment.text
    assert {"SHA-256 (august.csv)", "SHA-256 (september.csv)"} < set(read_cells(book["Summary"]))


def test_locations_name_their_sheet(cli):
    book = Workbook()
    for title, number in (("8월", 1), ("9월", 2)):
        sheet, row = book.create_sheet(title), make_request(number)
        sheet.append(list(row))
        sheet.append(list(row.values()))
    book.save("team.xlsx")
    assert "team.xlsx › 9월:2" in cli("check", "team.xlsx", *AS_OF).out
    assert [row["sheet"] for row in cli("check", "team.xlsx", "--format", "json").json["rows"]] == ["8월", "9월"]


def test_json_has_a_document_per_file_and_each_is_a_baseline(cli, two_files):
    lines = cli("check", *two_files, "--format", "json", *AS_OF).out.splitlines()
    august, september = map(json.loads, lines)
    assert [(d["file"], len(d["rows"])) for d in (august, september)] == [("august.csv", 1), ("september.csv", 3)]
    assert 4 in [finding["row"] for finding in september["findings"]]
    assert {finding["source"] for finding in september["findings"]} == {"september.csv"}
    assert [source["name"] for source in august["assumed"]["sources"]] == list(two_files)
    today = save_file(to_csv(make_unsent_row()), "today.csv")
    for line in lines:
        assert not audit(today, since=save_file(line, "earlier.json")).rows.due.any()


def test_json_is_the_same_in_any_batch_size(cli, monkeypatch):
    arguments = "check", SAMPLES / "week.csv", "--format", "json", *AS_OF
    expected = cli(*arguments).json
    monkeypatch.setattr(json_writer, "_BATCH_SIZE", 40)
    assert cli(*arguments).json == expected


def test_outputs_name_the_policy_journal_and_skipped_files(cli):
    Path("logs").mkdir()
    save_file(to_csv(make_row()), "logs/a.csv")
    save_file("settle_s = 5\n", "logs/a.policy.toml")
    save_file("name,phone\nx,1\n", "logs/contacts.csv")
    assert cli("record", "logs/a.csv", "K-1", "--owner", "kim", *AS_OF).status == 0
    printed = cli("report", "logs", "-o", "out.xlsx", "-o", "out.json", *AS_OF).out
    summary = " ".join(map(str, read_cells(load_workbook("out.xlsx")["Summary"])))
    assumed = json.dumps(json.loads(Path("out.json").read_bytes())["assumed"])
    listing = cli("check", "logs", "--format", "csv", *AS_OF)
    for text in (printed, summary, assumed, listing.err):
        assert [name for name in ("a.policy.toml", "a.journal.db", "contacts.csv") if name not in text] == []


def test_amounts_notes_and_display_columns(cli):
    rows = [
        make_request(1, amount="1,200", note="call the customer first", customer="Ann pwd=hunter2"),
        make_request(2, amount="800.5"),
        make_request(3, amount="50000", error="timeout", applied="", note="not sendable"),
    ]
    policy = save_file('[display]\ncolumns = ["customer"]\n', "p.toml")
    printed = cli("report", save_file(to_csv(*rows)), "--policy", policy, "-o", "o.xlsx", "-o", "o.json", *AS_OF).out
    assert "Look up first (1 · amount 50,000)" in printed
    assert "May run (2 · amount 2,000.50)" in printed
    assert ("Note: call the customer first" in printed, "not sendable" in printed) == (True, False)
    assert "Note: call the customer first" in cli("check", "ledger.csv", "--due", *AS_OF).out
    assert [(row["Amount"], row["customer"], row["Note"]) for row in read_actions("o.xlsx")[:2]] == [
        (50_000, None, None),
        (1_200, "Ann pwd=***", "call the customer first"),
    ]
    document = json.loads(Path("o.json").read_bytes())
    assert document["amounts"] == {"look": 50_000, "run": 2_000.5}
    assert (document["rows"][0]["amount"], document["rows"][0]["note"]) == (1_200, "call the customer first")


def test_the_command_beside_an_action_resolves_it(cli):
    ledger = save_file(to_csv(make_row(request_key="order 7", error="timeout", applied="")))
    printed = cli("report", ledger, "-o", "out.xlsx", *AS_OF).out
    command = read_actions("out.xlsx")[0]["Command"].splitlines()[0]
    assert f"$ {command}\n" in printed
    assert cli(*shlex.split(command)[1:], *AS_OF[:2]).status == 0
    assert audit(ledger).counts == {"done": 1}


def test_an_action_on_another_row_has_its_location():
    rows = audit_rows(make_row(error="timeout", applied=""), make_row(attempts=2, error="429", applied="")).rows
    (verification,) = (action for action in rows.actions[1] if action["kind"] == "verify")
    assert (rows.actions[0], rows.blockers[1], verification["location"]["row"]) == ([], [], 2)


def test_duplicates_lead_with_their_amounts(cli):
    shutil.copy(SAMPLES / "outage.csv", ".")
    lines = cli("report", "outage.csv", *RECEIPTS, "-o", "o.xlsx", "-o", "o.json", *AS_OF).out.splitlines()
    assert lines[0] == "The target applied 1 request more than once. Reverse the excess."
    assert lines[4].startswith("  OD-2031  ×2  89,000 in excess")
    assert any("--receipts-until" in line for line in lines)
    book = load_workbook("o.xlsx")
    assert "89,000" in book["Actions"]["A2"].value
    assert [cell.value for cell in book["Receipts"][3][:3]] == ["OD-2031", 2, "89,000"]
    duplicates = json.loads(Path("o.json").read_bytes())["receipts"]["duplicates"]
    assert duplicates == [{"request_key": "OD-2031", "count": 2, "excess_amount": 89_000}]


def test_ignore_does_not_turn_errors_into_all_clear():
    row = make_row(applied="yes", error="", attempts=4)
    shown, hidden = audit_rows(row), audit_rows(row, policy={"ignore": ["over-limit"]})
    assert (shown.ok, hidden.ok) == (False, True)
    assert hidden.summary.headline == shown.summary.headline


def test_the_workbook_says_that_the_source_stays_the_ledger(cli):
    cli("report", save_file(to_csv(make_row())))
    assert "Make corrections in ledger.csv" in load_workbook("ledger.audit.xlsx")["Actions"]["A3"].value
    assert cli("report", "ledger.audit.xlsx").status == 0
    assert sorted(path.name for path in Path().glob("*.xlsx")) == ["ledger.audit-2.xlsx", "ledger.audit.xlsx"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("logs/a.csv.gz", "a.audit"),
        ("a.audit-2.xlsx", "a.audit-3"),
        ("logs/*.csv", "ledger.audit"),
        ("postgresql://app:secret@db/jobs", "ledger.audit"),
        ("-", "stdin.audit"),
    ],
)
def test_default_output_names(source, expected):
    assert get_default_paths(source) == [f"{expected}.xlsx", f"{expected}.html"]
