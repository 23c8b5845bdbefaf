"""JSON input, policies and the exports of real systems."""

import json

import pytest
from ledgers import (
    AS_OF,
    SAMPLES,
    audit,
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

from ledger_audit.config.policy import PRESETS, load_policy

EXPORTS = SAMPLES / "exports"
RECORDS = [make_row(), make_second_attempt()]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.mark.parametrize(
    "text", [LINES, json.dumps(RECORDS, indent=1), json.dumps({"tags": ["a"], "data": {"items": RECORDS}})]
)
def test_json_shapes(text):
    result = audit(save_file(text, "export.txt"))
    assert (get_waits(result), get_column(result.rows, "row")) == ([("superseded", None), ("retry", 20)], [1, 2])


def test_one_object_with_dotted_paths():
    state = {"pending": {"token": 12345678901234567890}, "retries": 1, "last": {"code": 429}, "applied": "no"}
    columns = {"request_key": "pending.token", "attempts": {"from": "retries", "add": 1}, "error": "last.code"}
    result = audit(save_file(json.dumps(state)), policy=["short-loop", {"columns": columns}])
    assert (get_waits(result), get_column(result.rows, "request_key")) == ([("retry", 4)], ["12345678901234567890"])


def test_a_broken_line_blocks_every_request(cli):
    log = save_file(LINES + '\n{"run_id": "R-1", "request_k', "log.jsonl")
    assert [finding for finding in get_findings(audit(log)) if finding[2] == "bad-value"] == [
        (4, "audit_broken_line", "bad-value")
    ]
    assert "may belong to any request" in cli("check", log, *AS_OF).out
    assert cli("check", log, "--due", "--format", "json", *AS_OF).json["rows"] == []


@pytest.mark.parametrize("encoding", ["utf-8", "cp949"])
def test_a_last_line_cut_inside_a_character(encoding):
    line = json.dumps(make_row(request_key="주문-1", error="시간초과"), ensure_ascii=False)
    result = audit(save_file(f'{line}\n{{"error": "시간'.encode(encoding)[:-1]))
    assert (get_verdicts(result), result.rows.request_key[0]) == (["invalid", "invalid"], "주문-1")
    assert result.rows.reason_code[0] == "truncated_row"


@pytest.mark.parametrize("rest", [{"done": [{"request_key": "K-1"}]}, make_row(applied="yes")])
def test_requests_in_two_json_nodes_are_rejected(rest):
    assert "Several parts" in get_error_message(save_file(json.dumps({"pending": RECORDS} | rest)))


def test_a_document_that_is_truncated_is_rejected():
    assert "The JSON is broken" in get_error_message(save_file(json.dumps(RECORDS, indent=1)[:-30]))


def test_joined_keys_cannot_collide():
    rows = [make_request(1, left="a|b", right="c"), make_request(2, left="a", right="b|c")]
    assert (
        get_verdicts(audit(save_file(to_csv(*rows)), policy={"columns": {"request_key": ["left", "right"]}}))
        == ["retry"] * 2
    )


def test_the_printed_mapping_for_retries_works(cli):
    ledger = save_file("run_id,retries,max_retries,error\nR-1,2,2,403\n")
    mapping = cli("check", ledger).err.split("\n\n")[1]
    assert audit(ledger, policy=save_file(mapping, "policy.toml")).rows.attempts_used[0] == 3


@pytest.mark.parametrize(
    ("name", "policies", "expected_verdicts", "errors"),
    [
        ("attempt-log.jsonl", ["attempt-log"], "done done limit_stop manual_stop", {"sent-after-stop", "unsafe-retry"}),
        ("capacity-log.jsonl", ["oci-capacity", EXPORTS / "capacity-log.toml"], "reconcile retry", set()),
        ("capacity-state.json", ["oci-capacity", EXPORTS / "capacity-state.toml"], "reconcile", {"unsafe-retry"}),
        ("airflow.csv", ["airflow"], "done done reconcile reconcile first_run reconcile closed", {"unsafe-retry"}),
        ("github-actions.json", ["github-actions"], "reconcile done reconcile reconcile reconcile done", set()),
        (
            "postgres-jobs.csv",
            [EXPORTS / "postgres-jobs.toml"],
            "done reconcile retry reconcile reconcile closed first_run",
            {"unsafe-retry"},
        ),
    ],
)
def test_samples(name, policies, expected_verdicts, errors):
    result = audit(EXPORTS / name, policy=policies)
    assert [verdict for verdict in get_verdicts(result) if verdict != "superseded"] == expected_verdicts.split()
    assert set(result.findings.rule[result.findings.severity == "error"]) == errors


def test_the_rest_form_of_github_runs():
    runs = [
        {"id": number, "run_attempt": 1, "name": "CI", "status": "completed", "conclusion": conclusion}
        | {"updated_at": "2026-08-31T23:00:46Z", "actor": {"id": 9}}
        for number, conclusion in enumerate(["success", "failure", "skipped"])
    ]
    result = audit(save_file(json.dumps({"total_count": 3, "workflow_runs": runs})), policy="github-actions")
    assert get_verdicts(result) == ["done", "reconcile", "closed"]


def test_a_cancelled_github_run_may_have_timed_out(cli):
    run = {"databaseId": 7, "attempt": 1, "conclusion": "cancelled", "updatedAt": "2026-08-31T23:00:00Z"}
    path = save_file(json.dumps([run]), "runs.json")
    assert get_verdicts(audit(path, policy=["github-actions", {"safe_to_repeat": True}])) == ["reconcile"]
    assert cli("record", path, "7", "--applied", "no", "--policy", "github-actions", *AS_OF).status == 0
    assert get_verdicts(audit(path, policy="github-actions")) == ["manual_stop"]  # a person may have cancelled it


def test_text_that_a_script_logs_is_not_a_note():
    line = {"request_key": "K-1", "attempt": 1, "timestamp_utc": "2026-09-01T00:00:00Z", "error_type": "429"}
    line |= {"next_action": "retry", "stage": "publish", "note": "worker 3"}
    assert get_verdicts(audit(save_file(json.dumps(line), "log.jsonl"), policy="attempt-log")) == ["retry"]


@pytest.mark.parametrize(("result_at", "verdict"), [("01:30:00", "retry"), ("00:01:00", "reconcile")])
def test_a_stripe_key_is_not_trusted_in_its_last_hour(result_at, verdict):
    row = make_row(error="timeout", applied="", result_at=f"2026-08-31T{result_at}Z", base_wait_s="")
    assert get_verdicts(audit(save_file(to_csv(row)), policy=["stripe", {"safe_to_repeat": True}])) == [verdict]


def test_airflow_writes_the_next_try_number_early():
    header = "dag_id,task_id,run_id,region_index,try_number,max_tries,state,start_date,end_date\n"
    rows = "d,t,r,-1,1,2,failed,2026-08-31 23:00:00+00,2026-08-31 23:01:01+00\nd,t,r,-1,2,2,up_for_retry,,\n"
    result = audit(save_file(header + rows), policy=["airflow", {"safe_to_repeat": True}])
    assert (get_waits(result)[-1], result.ok) == (("retry", 300), True)


@pytest.mark.parametrize("name", ["attempt-log.jsonl", "airflow.csv", "github-actions.json"])
def test_an_export_names_its_policy(name):
    assert get_error_message(EXPORTS / name).endswith(f"--policy {name.partition('.')[0]}")


def test_no_export_policy_assumes_that_repeating_is_safe():
    policies = [load_policy([name]) for name in PRESETS]
    assert [policy.safe_to_repeat for policy in policies if policy.columns] == [False] * 7


def test_a_later_policy_overrides_an_earlier_one():
    ledger = save_file(to_csv(make_row(base_wait_s="", attempts=2)))
    assert get_waits(audit(ledger, policy=["temporal", {"backoff": {"factor": 3}}])) == [("retry", 3)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_atempts = 3", "Did you mean max_attempts?"),
        ("[backoff]\nfactr = 2", "Did you mean backoff.factor?"),
        ("[backoff]\nsafe_to_repeat = true", "Move it to the top"),
        ("[backoff]\nfactor = 0.5", "a number, 1 or more"),
        ("[backoff]\njitter = [1.2, 0.8]", "0 ≤ low ≤ high"),
        ("max_attempts = 0", "inf for no limit"),
        ('safe_to_repeat = "false"', "true or false"),
        ('ignore = ["weak-keys"]', "Did you mean weak-key?"),
        ('[columns]\nattempts = "atempts"', "The nearest is “attempts”"),
        ('[words.error]\ntransiant = ["x"]', "Did you mean words.error.transient?"),
        ("backoff = 3", "a table of keys"),
        ("adjust = 3", "each under [[adjust]]"),
        ("names = []", "no key names"),
        ("timezone = 9", "timezone is 9, but it must be text"),
        ("[backoff]\ncap_s = 1\nfloor_s = 2", "no more than cap_s"),
        ("[columns]\nerror = { add = 1 }", "no key columns.error.add"),
        ("[columns]\nerror = 3", "columns.error.from is 3"),
        ('[words.error]\ntransient = "x"', "words.error.transient is 'x', but it must be a list"),
        ("[[adjust]]\nadd = { error = 1 }", "no key adjust.add.error"),
        ("max_attempts: 3", "not valid TOML at line 1"),
    ],
)
def test_a_bad_policy(cli, text, message):
    run = cli("check", save_file(to_csv(make_row())), "--policy", save_file(text, "policy.toml"))
    assert (run.status, message in run.err) == (2, True)


def test_an_unknown_policy(cli):
    run = cli("check", save_file(to_csv(make_row())), "--policy", "airflw")
    assert (run.status, "Did you mean airflow?" in run.err) == (2, True)


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({"attempt": 0, "error_type": None}, "reconcile"),
        ({"error_type": "HTTP 429", "retryable": True}, "retry"),
        ({"error_type": "HTTP 429", "retryable": False}, "manual_stop"),
        ({"error_type": "success", "retryable": False}, "done"),
        ({"error_type": "succeeded", "retryable": False}, "done"),
        ({"error_type": "HTTP 200", "retryable": False}, "done"),
    ],
)
def test_an_attempt_log_without_next_action(fields, verdict):
    line = {"request_key": "K-1", "attempt": 1, "timestamp_utc": "2026-09-01T00:00:00Z"} | fields
    result = audit(save_file(json.dumps(line), "log.jsonl"), policy="attempt-log")
    assert (get_verdicts(result), result.ok) == ([verdict], True)
