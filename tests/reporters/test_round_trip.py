"""Auditing an annotated workbook or CSV gives the verdicts of its sources."""

import csv
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ledgers import (
    AS_OF,
    CASES,
    SAMPLES,
    audit,
    drop_columns,
    get_verdicts,
    get_waits,
    make_frame,
    make_request,
    make_row,
    make_second_attempt,
    make_time,
    make_unsent_row,
    save_file,
    to_csv,
)

PADDING = "frame " * 4_000


def assert_round_trip(source, expected=None, **options):
    original = audit(source, **options)
    assert expected is None or get_verdicts(original) == expected
    Path("reports").mkdir(exist_ok=True)
    original.write("reports/out.xlsx", "reports/out.csv")
    for name in ("reports/out.xlsx", "reports/out.csv"):
        assert get_waits(audit(name, **options)) == get_waits(original)


def test_masked_payload_hashes_stay_different():
    rows = make_row(payload_hash="signature=aaaa1111"), make_second_attempt(payload_hash="signature=bbbb2222")
    assert_round_trip(save_file(to_csv(*rows)), ["superseded", "invalid"])
    assert "aaaa1111" not in Path("reports/out.csv").read_text(encoding="utf-8")


def test_ticket_numbers_are_not_resident_numbers():
    rows = [
        make_row(error="403"),
        make_unsent_row(run_id="R-2", approval="260830-1000001"),
        make_row(run_id="R-2", error="403", result_at=make_time("08:10:01")),
        make_unsent_row(run_id="R-3", approval="260901-1000002"),
    ]
    assert_round_trip(save_file(to_csv(*rows)), [*["superseded"] * 3, "first_run"])
    assert "260901-1000002" in Path("reports/out.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("cells", "verdict"),
    [
        ({"error": f"{PADDING} connection reset {PADDING}"}, "retry"),
        ({"error": f"429 {PADDING} on chunk 2/3 {PADDING}", "applied": ""}, "reconcile"),
        ({"error": "password: timeout"}, "retry"),
        ({"note": f"{PADDING} do not retry {PADDING}"}, "manual_stop"),
    ],
)
def test_a_truncated_or_masked_cell_keeps_its_meaning(cells, verdict):
    assert_round_trip(save_file(to_csv(make_row(**cells))), [verdict], policy={"atomic_attempts": True})


def test_a_truncated_last_line_stays_invalid():
    assert_round_trip(save_file(to_csv(make_row(), make_request(2)) + "R-1,K-1,2026-09-01 08:0"))
    assert "retry" not in get_verdicts(audit("reports/out.csv"))[::2]


@pytest.mark.parametrize(
    "path", [CASES / "proof.csv", *sorted(CASES.glob("damaged/*key*"))], ids=lambda path: path.name
)
def test_proof_and_damaged_cases(path):
    assert_round_trip(path)


def test_what_receipts_found_is_never_sendable_without_them():
    receipts = {"receipts": SAMPLES / "outage-gateway.csv", "receipts_applied": ["paid"]}
    assert_round_trip(SAMPLES / "outage.csv", **receipts)
    source, output = (audit(path).rows for path in (SAMPLES / "outage.csv", "reports/out.xlsx"))
    assert (list(source.request_key[source.due]), list(output.request_key[output.due])) == (["OD-2020"], [])


def test_recordings_survive_without_their_journal(cli):
    shutil.copy(SAMPLES / "eight-rows.csv", "ledger.csv")
    for arguments in (("RK-05", "--applied", "yes"), ("RK-01", "--started"), ("RK-03", "--close")):
        assert cli("record", "ledger.csv", *arguments, *AS_OF).status == 0
    assert cli("record", "ledger.csv", "RK-01", "--error", "429", *AS_OF).status == 0
    assert {"done", "closed"} < set(get_verdicts(audit("ledger.csv")))
    assert_round_trip("ledger.csv")


def test_a_mapped_export_carries_the_outcome_of_its_journal_rows(cli):
    policy = save_file('[columns]\nattempts = "tries"\n', "export.toml")
    export = save_file(to_csv(drop_columns(make_row(tries=1), "attempts")), "export.csv")
    assert cli("record", export, "K-1", "--started", "--policy", policy, *AS_OF).status == 0
    Path("reports").mkdir()
    audit(export, policy=policy).write("reports/out.xlsx", "reports/out.csv")
    assert get_verdicts(audit("reports/out.xlsx", policy=policy)) == ["superseded", "reconcile"]
    assert not audit("reports/out.csv", policy=policy).rows.due.any()


def test_sources_with_different_headers_and_reused_run_ids():
    august = save_file(to_csv(make_row(applied="yes", error=""), make_request(2)), "august.csv")
    september = save_file(
        "요청키,실행ID,완료시도수,총한도,기본대기초\nK-9,R-1,0,3,10\nK-1,R-7,0,3,10\n", "september.csv"
    )
    keys_only = save_file(to_csv(drop_columns(make_request(5), "run_id")), "keys.csv")
    assert_round_trip([august, september, keys_only])
    with Path("reports/out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [(row["request_key"], row["audit_source"]) for row in rows[1:3]] == [("K-2", august), ("K-9", september)]
    assert rows[2]["audit_verdict"] == "first_run"


SECRETS = ["api_key=aaaa1111", "api_key=bbbb2222", "900101-1234567"]
ROWS = st.fixed_dictionaries(
    {
        "request_key": st.sampled_from(["K-1", "K-2", "=3"]),
        "run_id": st.sampled_from(["A", "B"]),
        "attempts": st.integers(0, 3),
        "result_at": st.sampled_from(["", "2026-09-01", *map(make_time, ("00:00:00", "08:00", "08:30:15"))]),
        "error": st.sampled_from(["", "429", "403", "timeout", "503 token=x429abc", "pwd=timeout", "success"]),
        "applied": st.sampled_from(["", "no", "no", "yes", "unknown"]),
        "approval": st.sampled_from(["", "CHG-1", "rejected", *(f"approved: {secret}" for secret in SECRETS)]),
        "payload_hash": st.sampled_from(["", "", *SECRETS]),
        "note": st.sampled_from(["", "", "do not retry", "password: 재실행금지"]),
    }
).map(lambda cells: make_row(**cells | {"run_id": cells["run_id"] + cells["request_key"]}))


@settings(max_examples=12)
@given(st.lists(st.lists(ROWS, min_size=1, max_size=4), min_size=1, max_size=3))
def test_any_output_gives_the_verdicts_of_its_sources(sources):
    assert_round_trip([save_file(to_csv(*rows), f"{index}.csv") for index, rows in enumerate(sources)])


@pytest.mark.parametrize(("sent_key", "queued_key"), [("00518", "518"), ("1.23457E+17", "123456789012345678")])
def test_a_key_that_the_baseline_blocks_stays_blocked_without_it(sent_key, queued_key):
    baseline = make_frame(make_row(request_key=sent_key, applied="yes"))
    audit(make_frame(make_row(request_key=queued_key)), since=baseline).write("out.csv", "out.xlsx")
    assert [get_verdicts(audit(name)) for name in ("out.csv", "out.xlsx")] == [["invalid"]] * 2
