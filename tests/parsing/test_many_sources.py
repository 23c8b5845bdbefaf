"""Each source keeps its own columns, words, zone, date order and decimal mark."""

from ledgers import (
    audit,
    audit_rows,
    drop_columns,
    get_column,
    get_error_message,
    get_verdicts,
    get_waits,
    make_request,
    make_row,
    save_file,
    to_csv,
)

EXPORT_POLICY = """
timezone = "UTC"
[columns]
attempts = { from = "retries", add = 1 }
[words.applied]
no = ["N"]
[[adjust]]
where = { queue = ["dead"] }
set = { state = "closed" }
"""


def test_a_policy_describes_only_its_own_source():
    rows = [drop_columns(make_request(n, applied="N"), "attempts") | {"retries": 1} for n in (1, 2)]
    save_file(to_csv(rows[0] | {"result_at": "2026-08-31 23:00:01"}, rows[1] | {"queue": "dead"}), "export.csv")
    save_file(EXPORT_POLICY, "export.policy.toml")
    save_file(to_csv(make_request(3, applied="N", queue="dead"), make_request(4)), "team.csv")
    save_file('timezone = "Asia/Seoul"', "team.policy.toml")
    result = audit(["export.csv", "team.csv"], timezone=None, now="2026-09-01T09:00:30+09:00")
    assert get_waits(result) == [("retry", 20), ("closed", None), ("reconcile", None), ("retry", 10)]
    first, *_, last = get_column(result.rows, "next_run_at")
    assert (first - last).total_seconds() == 10


def test_date_order_and_decimal_mark_are_inferred_per_source():
    european = make_request(1, result_at="13/08/2026 10:00:00", base_wait_s="1,500", next_wait_s="1,5")
    american = make_request(2, result_at="08/13/2026 10:00:00", base_wait_s="1,500")
    result = audit([save_file(to_csv(european), "a.csv"), save_file(to_csv(american), "b.csv")])
    assert get_waits(result) == [("retry", 1.5), ("retry", 1500)]
    assert {time.date().isoformat() for time in get_column(result.rows, "next_run_at")} == {"2026-08-13"}
    ambiguous = save_file(to_csv(make_request(3, result_at="01/08/2026 10:00:00")), "c.csv")
    assert get_error_message(["a.csv", ambiguous]).startswith("c.csv: “01/08/2026” in result_at")


def test_a_source_with_one_id_column_joins_by_it():
    done = save_file(to_csv(drop_columns(make_row(run_id="K-1", applied="yes"), "request_key")), "done.csv")
    assert sorted(get_verdicts(audit([done, save_file(to_csv(make_row()))]))) == ["done", "superseded"]


def test_an_unread_key_column_covers_the_other_sources():
    done = drop_columns(make_row(run_id="R-0", applied="yes", reqest_key="K-1"), "request_key")
    result = audit([save_file(to_csv(done), "done.csv"), save_file(to_csv(make_row()))])
    assert get_verdicts(result) == ["done", "invalid"]


def test_words_of_one_workflow():
    rows = (make_request(n, workflow=name, error="E42", applied="") for n, name in enumerate(("mail", "refund")))
    policy = {"workflow": {"mail": {"words": {"error": {"throttled": ["E42"]}}}}}
    assert get_verdicts(audit_rows(*rows, policy=policy)) == ["retry", "reconcile"]


def test_a_source_without_rows():
    header = to_csv(make_row(note="", amount="", checked_at="", retry_after="")).splitlines()[0]
    empty, other = save_file(header + "\n", "empty.csv"), save_file(to_csv(make_row()))
    assert [get_verdicts(audit(names)) for names in (empty, [empty, other], [other, empty])] == [[], *[["retry"]] * 2]
