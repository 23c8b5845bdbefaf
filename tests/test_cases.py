"""The worked cases and the samples give exactly their expected results."""

import pandas as pd
import pytest
from ledgers import CASES, EIGHT, SAMPLES, audit, get_column, get_error_message, get_findings, get_waits

AS_SAVED = CASES / "as-saved"
ROW_NUMBERS = {"second-sheet-offset.xlsx": range(4, 12), "title-and-empty-rows.csv": (4, 5, 6, 8, 9, 10, 11, 12)}
SPECIAL = ("company-drm.xlsx", "deadline-formulas.xlsx")


@pytest.mark.parametrize("path", [CASES / "eight-rows.csv", SAMPLES / "eight-rows.csv", SAMPLES / "eight-rows-ko.csv"])
def test_eight_rows(path):
    result = audit(path)
    assert get_waits(result) == EIGHT
    assert get_findings(result) == [(6, "applied", "unconfirmed-outcome"), (8, "attempts", "negative-attempts")]


def test_eight_rows_in_other_words():
    assert get_waits(audit(CASES / "eight-rows-other-words.csv")) == EIGHT


@pytest.mark.parametrize("name", ["single-rows.csv", "histories.csv"])
def test_expectations_in_the_file(name):
    result, expected = audit(CASES / name), pd.read_csv(CASES / name, dtype=str, keep_default_na=False)
    rules = [sorted(rule for row, _, rule in get_findings(result) if row == number) for number in result.rows.row]
    assert list(zip(get_waits(result), rules, expected.why, strict=True)) == [
        ((case.expect_verdict, float(case.expect_wait_s) if case.expect_wait_s else None), rules, case.why)
        for case in expected.itertuples()
        for rules in [sorted(case.expect_rules.split())]
    ]


@pytest.mark.parametrize("name", sorted(path.name for path in AS_SAVED.iterdir() if path.name not in SPECIAL))
def test_as_saved(name):
    result = audit(AS_SAVED / name)
    assert get_waits(result) == EIGHT
    assert get_column(result.rows, "row") == list(ROW_NUMBERS.get(name, range(2, 10)))
    second = 10 if name == "korean-excel-cp949.csv" else 15  # Excel dropped that file's seconds
    assert result.rows.next_run_at[0].isoformat() == f"2026-09-01T09:00:{second}+09:00"


def test_formulas_with_no_result_are_not_blank():
    result = audit(AS_SAVED / "deadline-formulas.xlsx")
    assert get_waits(result) == [("invalid", None)] * 2
    assert [(row, name) for row, name, rule in get_findings(result) if rule == "bad-value"] == [
        (2, "deadline"),
        (3, "deadline"),
    ]


def test_company_drm():
    assert "locked by company DRM. Export a decrypted" in get_error_message(AS_SAVED / "company-drm.xlsx")


def test_the_week_is_the_same_in_both_languages():
    english, korean = audit(SAMPLES / "week.csv"), audit(SAMPLES / "week-ko.csv")
    assert (get_waits(english), get_findings(english)) == (get_waits(korean), get_findings(korean))
    assert set(english.findings.rule) >= {"unsafe-retry", "sent-unconfirmed", "wait-at-limit"}


def test_the_proof_cases():
    cases = pd.read_csv(CASES / "proof.csv", dtype=str).dropna(subset="expect_verdict")
    rows = audit(CASES / "proof.csv").rows.query("verdict != 'superseded'")
    verdicts = dict(zip(rows.request_key, rows.verdict, strict=True))
    assert [(key, verdicts[key]) for key in cases.request_key] == list(
        zip(cases.request_key, cases.expect_verdict, strict=True)
    )
