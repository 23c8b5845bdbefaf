"""Numbers, times and IDs in common input formats."""

import unicodedata
from datetime import datetime

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ledgers import (
    audit,
    audit_rows,
    get_column,
    get_error_message,
    get_findings,
    get_verdicts,
    get_waits,
    make_request,
    make_row,
    make_second_attempt,
    save_file,
    to_csv,
)

from ledger_audit.model.columns import COLUMNS

EVENING = "2026-08-31T18:52:09+09:00"
TIMES = {
    "2026-08-31 18:52:09": EVENING,
    "2026-08-31T09:52:09Z": EVENING,
    "2026-08-31 09:52:09+00": EVENING,
    "2026-08-31T04:52:09.000-05:00": EVENING,
    "2026.08.31 18:52:09": EVENING,
    "2026/8/31 18:52": "2026-08-31T18:52:00+09:00",
    "2026. 8. 31 오후 6:52:09": EVENING,
    "2026년 8월 31일 오후 9:05": "2026-08-31T21:05:00+09:00",
    "2026년 8월 31일 (월) 18시 52분 9초": EVENING,
    "2026/08/31 12:49:32 오전 GMT+9": "2026-08-31T00:49:32+09:00",
    "2026-08-31 오후 12:10": "2026-08-31T12:10:00+09:00",
    "8/31/2026 6:52:09\u202fPM": EVENING,
    "August 31, 2026 6:52 PM (GMT+9)": "2026-08-31T18:52:00+09:00",
    "31-Aug-2026 18:52:09": EVENING,
    "Mon, 31 Aug 2026 09:52:09 GMT": EVENING,
    "Mon Aug 31 18:52:09 KST 2026": EVENING,
    "Sat Aug  1 18:52:09 KST 2026": "2026-08-01T18:52:09+09:00",
    "2026년 8월 31일 월요일 오후 6시 52분 9초 GMT+09:00": EVENING,
    "31-AUG-26 06.52.09.000000 PM": EVENING,
    "31-AUG-26 06.52.09.000000 PM +09:00": EVENING,
    "31-AUG-2026 09.52.09.000000000 AM UTC": EVENING,
    "31-AUG-26 06.52.09.000000 PM ASIA/SEOUL": EVENING,
    "20260831 18:52:09": EVENING,
    "20260831T095209+00:00": EVENING,
    "20260831185209": EVENING,
    "1788169929": EVENING,
    "1788169929000": EVENING,
    "46265.786215278": EVENING,
    "２０２６-０８-３１ １８:５２:０９": EVENING,
}


def parse_times(*texts, **options):
    result = audit_rows(*(make_request(n, result_at=text, base_wait_s=0) for n, text in enumerate(texts)), **options)
    return [timestamp and timestamp.isoformat() for timestamp in get_column(result.rows, "next_run_at")]


def test_timestamp_formats_alone_and_mixed():
    assert {text: parse_times(text)[0] for text in TIMES} == TIMES
    assert parse_times(*TIMES) == list(TIMES.values())


@pytest.mark.parametrize("text", ["18:52:09", "2026-02-30 10:00", "2026-08-31 25:00", "yesterday", "0", "8/31 18:52"])
def test_unparseable_timestamps(text):
    assert get_findings(audit_rows(make_row(result_at=text))) == [(2, "result_at", "bad-value")]


def test_date_order_is_inferred_from_the_column():
    assert parse_times("01/08/2026 10:00", "13/08/2026 10:00")[0] == "2026-08-01T10:00:00+09:00"
    assert parse_times("01/08/2026 10:00", "08/13/2026 10:00")[0] == "2026-01-08T10:00:00+09:00"
    assert parse_times("01/08/2026 10:00", date_order="dmy") == ["2026-08-01T10:00:00+09:00"]
    assert "--date-order" in get_error_message(save_file(to_csv(make_row(result_at="01/08/2026 10:00"))))


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("10초", 10), ("10s", 10), ("1,200", 1200), ("１０", 10), ("\xa010 ", 10), ("2분", 120), ("0:01:30", 90)],
)
def test_waits(text, seconds):
    assert get_waits(audit_rows(make_row(base_wait_s=text))) == [("retry", seconds)]


@pytest.mark.parametrize("text", ["3.0", "3회", "３", " 3 "])
def test_counts(text):
    assert get_verdicts(audit_rows(make_row(attempts=text))) == ["limit_stop"]


@pytest.mark.parametrize(("checked", "unchecked"), [("checked", "unchecked"), ("☑", "☐"), ("✔️", ""), ("t", "f")])
def test_checkboxes(checked, unchecked):
    cells = ({"applied": checked}, {"applied": unchecked}, {"manual": checked}, {"manual": unchecked})
    result = audit_rows(*(make_request(number, **changed) for number, changed in enumerate(cells)))
    assert get_verdicts(result) == ["done", "reconcile", "manual_stop", "retry"]


@pytest.mark.parametrize("text", ["12000", "12,000", "₩12,000", "12,000원", "1.2만원", "KRW 12,000.00", "$12000"])
def test_amount_formats_are_one_amount(text):
    assert get_verdicts(audit_rows(make_row(amount=12000), make_second_attempt(amount=text)))[1] == "retry"
    assert get_verdicts(audit_rows(make_row(amount=1200), make_second_attempt(amount=text)))[1] == "invalid"


@pytest.mark.parametrize(
    ("result_at", "too_early", "in_time"),
    [
        ("2026-08-31 08:00:00", "2026-08-31 08:00:59", "2026-08-31 08:01:00"),
        ("2026-08-31 08:00", "2026-08-31 08:01:59", "2026-08-31 08:02"),
        ("2026. 8. 31 오전 8:00", "2026-08-31 08:01:59", "2026-08-31 08:02"),
        ("2026-08-31T08:00+09:00", "2026-08-31 08:01:59", "2026-08-31 08:02"),
        ("2026년 8월 31일 오전 8시", "2026-08-31 08:59:00", "2026-08-31 09:01"),
        ("2026-08-31", "2026-08-31 23:59:59", "2026-09-01 00:01"),
        ("46265", "2026-08-31 23:59:59", "2026-09-01 00:01"),
        ("2026-08-30 08:00:00", "2026-08-30", "2026-08-31"),
    ],
)
def test_a_verification_must_follow_the_whole_interval(result_at, too_early, in_time):
    rows = (make_request(n, result_at=result_at, checked_at=time) for n, time in enumerate((too_early, in_time)))
    assert get_verdicts(audit_rows(*rows)) == ["reconcile", "retry"]


def test_a_repeated_daylight_saving_hour_covers_both_readings():
    times = ("2025-11-02 01:50:00", "2025-11-02 02:00:00")
    rows = (make_request(n, result_at="2025-11-02 01:10:00", checked_at=time) for n, time in enumerate(times))
    assert get_verdicts(audit_rows(*rows, timezone="America/New_York")) == ["reconcile", "retry"]


def test_decimal_commas():
    assert get_waits(audit(save_file(to_csv(make_row(base_wait_s="10,5"), delimiter=";")))) == [("retry", 10.5)]
    ambiguous = save_file(to_csv(make_row(base_wait_s="1,200"), delimiter=";"))
    assert "--decimal" in get_error_message(ambiguous)
    assert get_waits(audit(ambiguous, decimal="comma")) == [("retry", 1.2)]


@pytest.mark.parametrize("null", ["NULL", "\\N"])
def test_database_null_tokens(null):
    assert get_verdicts(audit_rows(make_row(deadline=null, result_id=null, retry_after=null))) == ["retry"]


def test_ids_stay_text():
    keys = ["007", "7", "7.0", "1E5", "NA", "12345678901234567890", "12345678901234567891", "a", "A"]
    rows = (make_request(n, request_key=key) for n, key in enumerate(keys))
    result = audit(save_file(to_csv(*rows)), policy={"exact_keys": True})
    assert (get_column(result.rows, "request_key"), set(get_verdicts(result))) == (keys, {"retry"})


def test_ids_are_trimmed_and_composed():
    result = audit_rows(
        make_row(request_key="청구-1", applied="yes"),
        make_second_attempt(request_key=unicodedata.normalize("NFD", "청구-1\xa0\0")),
    )
    assert get_verdicts(result) == ["superseded", "done"]


def test_long_ids_that_differ_in_one_character_are_not_merged():
    keys = ["x" * index + "y" + "x" * (39 - index) for index in range(40)]
    assert set(get_verdicts(audit_rows(*(make_request(n, request_key=key) for n, key in enumerate(keys))))) == {"retry"}


def test_a_typed_dataframe_is_read_and_left_unchanged():
    cells = make_row(
        run_id=7.0, result_at=datetime(2026, 9, 1, 8, 0, 1), error=503, next_wait_s=float("nan"), state=None
    )
    typed = pd.DataFrame([cells, cells | {"run_id": 8, "request_key": "K-2", "attempts": None}])
    before = typed.copy()
    result = audit(typed)
    assert (get_waits(result), get_column(result.rows, "run_id")) == ([("retry", 10), ("invalid", None)], ["7", "8"])
    assert typed.equals(before)


@pytest.mark.parametrize("ditto", ["〃", "상동"])
def test_a_ditto_is_the_id_above(ditto):
    later = make_row(run_id=ditto, request_key=ditto, attempts=2, result_at="2026-09-01 08:01:00", applied="yes")
    assert get_verdicts(audit_rows(make_row(), later)) == ["superseded", "done"]


@given(
    st.lists(
        st.text("0129:-./ +,#?|'ez시분오후원\n", max_size=20) | st.sampled_from(list(TIMES)), min_size=3, max_size=3
    )
)
@settings(max_examples=12)
def test_any_text_in_any_column_is_audited(texts):
    names = COLUMNS.keys() - {"attempts"}
    rows = (make_row(**dict.fromkeys(sorted(names), text)) for text in texts)
    assert len(audit_rows(*rows, date_order="ymd", decimal="point").rows) == len(texts)
