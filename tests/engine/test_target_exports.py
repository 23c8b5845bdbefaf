"""Exports with the headers and shapes of real targets."""

import csv
import shlex

import pytest
from ledgers import CASES

DIRECTORY = CASES / "target-exports"
UNREAD_FORMATS = {"camt053": "camt", "mt940": "MT940"}


def read_rows(name):
    return list(csv.DictReader((DIRECTORY / name).read_text(encoding="utf-8").splitlines()))


EXPORTS = {case["name"]: case for case in read_rows("cases.csv")}


def check_export(cli, name, options):
    ledger, export = DIRECTORY / f"{name}.ledger.csv", DIRECTORY / EXPORTS[name]["export"]
    return cli("check", ledger, "--receipts", export, *shlex.split(EXPORTS[name][options]), "--format", "json")


def list_results(cli, name, options):
    """Return (key, verdict, is a duplicate) with the allowed verdicts and the expected duplicate of each request."""
    document = check_export(cli, name, options).json
    duplicates = {duplicate["request_key"] for duplicate in document["receipts"]["duplicates"]}
    return [
        (key, row["verdict"], key in duplicates, case["expect_verdict"].split("|"), case["expect_duplicate"] == "yes")
        for row, case in zip(document["rows"], read_rows(f"{name}.ledger.csv"), strict=True)
        for key in [case["request_key"]]
    ]


@pytest.mark.parametrize("name", [name for name in EXPORTS if name not in UNREAD_FORMATS])
def test_first_options_give_no_unexpected_send_done_or_duplicate(cli, name):
    for key, verdict, is_duplicate, allowed, expects_duplicate in list_results(cli, name, "first_options"):
        assert verdict in (*allowed, "reconcile"), key
        assert expects_duplicate or not is_duplicate, key


@pytest.mark.parametrize("name", [name for name, case in EXPORTS.items() if case["full_options"]])
def test_full_options_give_the_expected_results(cli, name):
    for key, verdict, is_duplicate, allowed, expects_duplicate in list_results(cli, name, "full_options"):
        assert (verdict in allowed, is_duplicate) == (True, expects_duplicate), (key, verdict)


@pytest.mark.parametrize("name", UNREAD_FORMATS)
def test_bank_formats_are_rejected_by_name(cli, name):
    result = check_export(cli, name, "first_options")
    assert result.status == 2
    assert f"{UNREAD_FORMATS[name]} format" in result.out + result.err
