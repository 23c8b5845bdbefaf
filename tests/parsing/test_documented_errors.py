"""The table of error classes in docs/ledger.md is true."""

import re

import pytest
from ledgers import audit_rows, get_verdicts, make_request
from manual import DOCS, read_page

TABLE = re.search(r"### Error classes\s+((?:\|.*\n)+)", read_page(DOCS / "ledger.md"))[1]
CLASSES = [[cell.strip() for cell in line.split("|")[1:-1]] for line in TABLE.splitlines()[2:]]


def audit_errors(texts, applied=""):
    return audit_rows(*(make_request(index, error=text, applied=applied) for index, text in enumerate(texts)))


@pytest.mark.parametrize(("name", "retried", "definite_cell", "indefinite_cell"), CLASSES, ids=[c[0] for c in CLASSES])
def test_the_examples_of_each_class(name, retried, definite_cell, indefinite_cell):
    definite, indefinite = (re.findall("`(.+?)`", cell) for cell in (definite_cell, indefinite_cell))
    texts = definite + indefinite
    result = audit_errors(texts)
    if name == "success":
        assert set(get_verdicts(result)) == {"done"}
        return
    expected_verdict = "manual_stop" if retried == "no" else "retry"
    assert result.metrics["errors_by_class"][name]["count"] == len(texts)
    assert get_verdicts(result) == [expected_verdict] * len(definite) + ["reconcile"] * len(indefinite)
    assert set(get_verdicts(audit_errors(texts, applied="no"))) == {expected_verdict}
