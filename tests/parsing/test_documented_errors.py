"""The tables of docs/errors.md and the example of docs/cells.md are true."""

import re

from ledgers import ROOT, audit, audit_rows, get_verdicts, get_waits, make_request, save_file


def read_table(heading):
    """Return the body rows of the first table after `heading`."""
    section = (ROOT / "docs" / "errors.md").read_text(encoding="utf-8").partition(heading)[2]
    lines = re.search(r"(?:^\|.*\n)+", section, re.MULTILINE)[0].splitlines()[2:]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def audit_errors(texts, applied=""):
    return audit_rows(*(make_request(n, error=text, applied=applied) for n, text in enumerate(texts)))


def test_the_example_verdicts():
    errors, _, _, *columns = (
        [cell.strip("`") for cell in column] for column in zip(*read_table("# Errors"), strict=True)
    )
    assert [get_verdicts(audit_errors(errors, applied)) for applied in ("", "no")] == columns


def test_the_examples_of_each_class():
    for name, examples, *_ in read_table("## Classes")[2:]:
        texts = re.findall("`(.+?)`", examples)
        assert audit_errors(texts).metrics["errors_by_class"][name]["count"] == len(texts)


def test_the_definite_words():
    for name, words in read_table("## Definite failures"):
        texts = re.findall("`(.+?)`", words)
        result = audit_errors(texts)
        assert result.metrics["errors_by_class"][name]["count"] == len(texts)
        assert set(get_verdicts(result)) <= {"retry", "manual_stop"}


def test_the_ledger_with_its_own_headers():
    example = re.search(r"```csv\n(.*?)```", (ROOT / "docs" / "cells.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    assert get_waits(audit(save_file(example))) == [("retry", 10)]
