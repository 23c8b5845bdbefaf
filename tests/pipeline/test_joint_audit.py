"""Several sources as one ledger, and the files beside a ledger."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from ledgers import (
    AS_OF,
    SAMPLES,
    audit,
    drop_columns,
    get_column,
    get_error_message,
    get_findings,
    get_verdicts,
    make_request,
    make_row,
    make_second_attempt,
    make_unsent_row,
    save_file,
    to_csv,
)

from ledger_audit import Journal

UNKNOWN = {"error": "timeout", "applied": ""}


def list_due_keys(cli, *arguments):
    run = cli("check", *arguments, "--due", "--format", "json", *AS_OF)
    assert run.status != 2, run.err
    return [row["request_key"] for line in run.out.splitlines() for row in json.loads(line)["rows"]]


def create_journal(name, key, **options):
    with Journal(Path(name).absolute(), **options) as journal:
        journal.run(key, lambda attempt: "ID-1")
    return name


@pytest.fixture
def two_files():
    return save_file(to_csv(make_row()), "a.csv"), save_file(
        to_csv(make_second_attempt(error="OK", applied="yes")), "b.csv"
    )


def test_a_key_that_is_done_in_one_file_is_not_due_in_another(cli, two_files):
    assert [list_due_keys(cli, *sources) for sources in (two_files, two_files[::-1], ["."], ["*.csv"])] == [[]] * 4
    assert list_due_keys(cli, *two_files, "--separate") == ["K-1"]


def test_json_has_one_document_per_file_with_joint_verdicts(cli, two_files):
    lines = cli("check", *two_files, "--format", "json", *AS_OF).out.splitlines()
    documents = [(each["file"], [row["verdict"] for row in each["rows"]]) for each in map(json.loads, lines)]
    assert documents == [("a.csv", ["superseded"]), ("b.csv", ["done"])]
    assert list_due_keys(cli, "a.csv", "--since", save_file(lines[0], "first.json")) == []


def test_an_unreadable_source_prevents_every_verdict(cli, two_files):
    joint, separate = (cli("check", "a.csv", "absent.csv", *flags) for flags in ([], ["--separate"]))
    assert (joint.status, joint.out, separate.status, "K-1" in separate.out) == (2, "", 2, True)


def test_separate_lists_a_discovered_file_that_is_no_ledger(cli, two_files):
    save_file("Shopping list", "notes.txt")
    run = cli("check", ".", "--separate", *AS_OF)
    assert (run.status, "notes.txt" in run.err, "a.csv" in run.out, "b.csv" in run.out) == (0, True, True, True)


def test_report_writes_one_pair_or_one_per_file(cli, two_files):
    assert cli("report", *two_files).status == 0
    assert sorted(map(str, Path().glob("*.audit.*"))) == ["a.audit.html", "a.audit.xlsx"]
    assert cli("report", *two_files, "--separate").status == 0
    assert len(list(Path().glob("*.audit.*"))) == 4


def test_separate_reports_never_replace_each_other(cli, two_files):
    run = cli("report", "a.csv", save_file(to_csv(make_request(2)), "a.txt"), "--separate")
    assert (run.status, get_column(audit("a.audit.xlsx").rows, "request_key")) == (2, ["K-1"])


def test_the_report_of_a_report_has_one_audit_suffix(cli, two_files):
    assert [cli("report", name).status for name in ("a.csv", "a.audit.xlsx")] == [0, 0]
    assert (Path("a.audit-2.xlsx").exists(), list(Path().glob("*.audit.audit.*"))) == (True, [])


@pytest.mark.parametrize("name", ["team.csv", "team.audit.csv", "team.audit-2.csv"])
def test_a_policy_sidecar_is_loaded_and_named(cli, name):
    save_file("safe_to_repeat = true", "team.policy.toml")
    document = cli("check", save_file(to_csv(make_row(**UNKNOWN)), name), "--format", "json", *AS_OF).json
    assert (document["rows"][0]["verdict"], document["assumed"]["policy"]) == ("retry", ["team.policy.toml"])
    assert get_verdicts(audit(name, policy={"safe_to_repeat": False})) == ["reconcile"]


def test_an_unreadable_sidecar_is_an_error(two_files):
    save_file("safe_to_repeat = yes", "a.policy.toml")
    assert get_error_message("a.csv").startswith("a.policy.toml: The policy is not valid TOML")
    save_file("not a database", "b.journal.db")
    assert "b.journal.db" in get_error_message("b.csv")


def test_a_sidecar_maps_only_its_own_ledger():
    save_file('timezone = "UTC"\n[columns]\nrequest_key = "order"', "a.policy.toml")
    save_file(to_csv(drop_columns(make_row(order="K-1", result_at="2026-08-31 23:00:01"), "request_key")), "a.csv")
    save_file(to_csv(make_second_attempt(order="other", result_at="2026-09-01T08:00:12+09:00")), "b.csv")
    result = audit(["a.csv", "b.csv"], timezone=None)
    assert (get_verdicts(result), get_findings(result)) == (["superseded", "retry"], [])


@pytest.mark.parametrize(
    ("first", "second", "key"),
    [
        ("max_attempts = 3", "max_attempts = 4", "max_attempts"),
        ("workflow.mail.settle_s = 1", "workflow.mail.settle_s = 2", "workflow.mail.settle_s"),
        ("safe_to_repeat = true", None, "safe_to_repeat"),
        (None, "atomic_attempts = true", "atomic_attempts"),
        ("settle_s = 1", "max_attempts = 4", "settle_s"),
    ],
)
def test_sidecars_must_agree(two_files, first, second, key):
    for text, name in ((first, "a.policy.toml"), (second, "b.policy.toml")):
        if text:
            save_file(text, name)
    for sources in (two_files, two_files[::-1]):
        assert f"different values for {key}," in get_error_message(sources)


def test_an_explicit_policy_settles_a_disagreement(two_files):
    save_file("max_attempts = 3\nsettle_s = 600", "a.policy.toml")
    save_file("max_attempts = 4", "b.policy.toml")
    assert audit(two_files, policy={"max_attempts": 5}).counts == {"done": 1, "superseded": 1}


def test_an_export_policy_leaves_a_plain_ledger_unmapped():
    key = "invoices|charge|daily-0831|2"
    manual = save_file(to_csv(make_row(request_key=key, attempts=3, error="timeout", applied="yes")))
    rows = audit([SAMPLES / "exports" / "airflow.csv", manual], policy="airflow").rows
    assert set(rows.verdict[rows.request_key == key]) == {"done", "superseded"}


def test_a_mapping_that_describes_no_source_is_an_error(two_files):
    assert "aplied" in get_error_message(two_files, policy={"columns": {"applied": "aplied"}})


def test_the_earlier_ledger_is_read_with_the_current_sidecar():
    save_file('[columns]\nrequest_key = "order"', "today.policy.toml")
    for name, applied in (("today.csv", "no"), ("yesterday.csv", "yes")):
        save_file(to_csv(drop_columns(make_row(order="A-1", applied=applied), "request_key")), name)
    assert get_verdicts(audit("today.csv", since="yesterday.csv")) == ["reconcile"]


def test_a_sidecar_has_the_query_of_its_database():
    with closing(sqlite3.connect("jobs.db")) as connection:
        connection.executescript("CREATE TABLE job (name, tries); INSERT INTO job VALUES ('K-1', 0), ('K-2', 0)")
    query = "SELECT name AS request_key, tries AS attempts, 3 AS max_attempts FROM job"
    save_file(f'query = "{query}"', "jobs.policy.toml")
    assert (len(audit("jobs.db").rows), len(audit("jobs.db", query=f"{query} LIMIT 1").rows)) == (2, 1)


def test_workflow_tables_apply_to_their_own_requests():
    rows = [make_request(number, workflow=name, **UNKNOWN) for number, name in enumerate(["mail", "refund", ""])]
    policy = {"workflow": {"mail": {"safe_to_repeat": True}, "misspelt": {"settle_s": 1}}}
    result = audit(save_file(to_csv(*rows)), policy=policy)
    assert get_verdicts(result) == ["retry", "reconcile", "reconcile"]
    assert any("misspelt" in message for message in result.findings.message)


@pytest.mark.parametrize("source", ["queue.csv", "."])
def test_a_journal_sidecar_is_part_of_the_ledger(cli, source):
    save_file(to_csv(make_unsent_row(), make_unsent_row(run_id="R-2", request_key="K-2")), "queue.csv")
    create_journal("queue.journal.db", "K-1")
    assert list_due_keys(cli, source) == list_due_keys(cli, source, "--separate") == ["K-2"]
    assert "queue.journal.db" in cli("check", source).out


def test_another_journal_in_the_directory_blocks_its_keys(cli):
    save_file(to_csv(make_unsent_row(), make_unsent_row(run_id="R-2", request_key="K-2")), "0902.csv")
    create_journal("0901.journal.db", "k-1")
    result = audit("0902.csv")
    assert get_column(result.rows, "reason_code") == ["other_journal", "not_sent"]
    assert "0901.journal.db" in result.rows.next_step[0]
    assert list_due_keys(cli, "0902.csv", "--separate") == ["K-1", "K-2"]


def test_a_recording_follows_the_next_export_through_the_journal_option(cli):
    for name in ("0901.csv", "0902.csv"):
        save_file(to_csv(make_row()), name)
    assert cli("record", "0901.csv", "K-1", "--applied", "yes", *AS_OF).status == 0
    assert get_column(audit("0902.csv").rows, "reason_code") == ["other_journal"]
    assert get_verdicts(audit("0902.csv", journal=Path("0901.journal.db"))) == ["done"]


def test_a_named_journal_must_exist(two_files):
    assert "absent.journal.db" in get_error_message("a.csv", journal="absent.journal.db")


def test_a_mapping_never_applies_to_a_journal():
    export = SAMPLES / "exports" / "airflow.csv"
    rows = audit(export, policy="airflow", journal=create_journal("script.journal.db", "K-1"), now=None).rows
    assert list(rows.verdict[rows.request_key == "K-1"])[-1] == "done"


def test_no_output_replaces_an_implicit_input(cli, two_files):
    save_file("request_key,status\nK-1,paid\n", "gateway.csv")
    run = cli("report", "a.csv", "--receipts", "gateway.csv", "-o", "gateway.csv", "--force")
    assert (run.status, Path("gateway.csv").read_text()) == (2, "request_key,status\nK-1,paid\n")


def test_a_repeatable_keyword_takes_one_value():
    receipts = [{"order": "K-1", "status": "paid"}]
    result = audit([make_row(**UNKNOWN)], receipts=receipts, receipts_applied="paid")
    assert get_verdicts(result) == ["done"]
