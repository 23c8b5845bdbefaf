"""The built-in policies of job queues, on exports of real installations and on each engine's own tables."""

import json
import re
import sqlite3
from contextlib import closing

import pytest
from ledgers import CASES, ROOT, audit, get_error_message, save_file

AIRFLOW_NOW, QUEUE_NOW = "2027-01-06T07:14:32Z", "2027-01-06T07:12:43Z"
SAFE_TO_REPEAT = {"safe_to_repeat": True}
START, END, LATER = "'2026-08-31 23:00:00'", "'2026-08-31 23:01:01'", "'2026-09-01 05:00:00'"


def get_decisions(result):
    """Return `verdict attempts_used` by key. No job of a queue is ever due, since its engine sends it."""
    assert not result.rows.due.any()
    rows = result.rows[result.rows.verdict != "superseded"]
    return {row.request_key: f"{row.verdict} {row.attempts_used:g}" for row in rows.itertuples()}


def get_error_rules(result):
    return set(result.findings.rule[result.findings.severity == "error"])


@pytest.fixture(params=["sqlite", "postgresql"])
def create_database(request):
    """Return a function that runs a SQL script in a new database and returns its location."""

    def create_sqlite(script):
        with closing(sqlite3.connect("engine.db")) as connection:
            connection.executescript(script)
        return "engine.db"

    def create_postgres(script):
        import psycopg

        with psycopg.connect(url := request.getfixturevalue("postgres_url")) as connection:
            connection.execute(f"SET TimeZone = UTC; {script}")
        return url

    return create_sqlite if request.param == "sqlite" else create_postgres


@pytest.mark.parametrize("policy", [{}, SAFE_TO_REPEAT])
def test_a_real_airflow_export(policy):
    result = audit(CASES / "exports" / "airflow.csv", policy=["airflow", policy], now=AIRFLOW_NOW)
    decisions = {
        key.replace("|manual_1", "").removeprefix("billing|"): text for key, text in get_decisions(result).items()
    }
    assert decisions["blocked_on_upstream|-1"] == "first_run 0"
    assert decisions["downstream_of_failure|-1"] == "manual_stop 0"
    assert decisions["denied_401|-1"] == decisions["post_mapped|2"] == "reconcile 1"
    assert decisions["waiting_lost_reply|-1"] == ("retry 1" if policy else "reconcile 1")
    assert get_error_rules(result) == (set() if policy else {"sent-unconfirmed", "sent-after-done", "unsafe-retry"})


def test_a_real_celery_export():
    result = audit(CASES / "exports" / "celery.csv", policy=["celery-results", SAFE_TO_REPEAT], now=QUEUE_NOW)
    decisions = get_decisions(result)
    assert [decisions[key] for key in ("always_429", "lost_reply_then_ok", "waiting_timeout")] == [
        "reconcile 4",
        "done 2",
        "retry 1",
    ]
    assert ("sent-unconfirmed" in result.not_checked, result.ok) == (True, True)


def test_a_real_procrastinate_export():
    result = audit(CASES / "exports" / "procrastinate.csv", policy="procrastinate", now=QUEUE_NOW)
    assert ", ".join(get_decisions(result).values()) == (
        "done 1, done 2, done 2, reconcile 3, reconcile 1, reconcile 1, first_run 0, closed 0, reconcile 1"
    )
    assert list(result.findings.row[result.findings.severity == "error"]) == [6, 7]  # jobs 5 and 6 will be retried
    assert "crash" in result.rows.next_step[8]


@pytest.mark.parametrize(("name", "preset"), [("celery", "celery-results"), ("procrastinate", "procrastinate")])
def test_an_export_names_its_policy(name, preset):
    assert get_error_message(CASES / "exports" / f"{name}.csv").endswith(f"--policy {preset}")


def test_an_assumed_backoff_is_checked_once_a_policy_states_it():
    def audit_export(*policies):
        return audit(CASES / "exports" / "airflow.csv", policy=["airflow", *policies], now="2027-01-06T08:00:00Z")

    assert audit_export(SAFE_TO_REPEAT).metrics["overdue_retries"]["count"] == 0
    assert "sent-too-early" in get_error_rules(audit_export({"backoff": {"base_s": 300}}))


def test_airflow_before_3_4(create_database):
    rows = [
        f"'cleared', 1, NULL, {START}, {END}",
        "'first_queued', 1, 'queued', NULL, NULL",
        "'first_queued_2_9', 0, 'queued', NULL, NULL",
        f"'marked_failed', 0, 'failed', {END}, {END}",
        f"'marked_success', 0, 'success', {END}, {END}",
        "'new_state', 0, 'hibernating', NULL, NULL",
        f"'retry_queued', 2, 'queued', {START}, {END}",
        f"'waiting', 1, 'up_for_retry', {START}, {END}",
    ]
    location = create_database(
        "CREATE TABLE task_instance (task_id text, try_number int, state text, start_date timestamptz,"
        " end_date timestamptz, dag_id text, run_id text, map_index int, max_tries int);"
        f"INSERT INTO task_instance VALUES {', '.join(f"({row}, 'd', 'r', -1, 2)" for row in rows)}"
    )
    decisions = get_decisions(audit(location, policy="airflow"))
    assert {key.split("|")[1]: text for key, text in decisions.items()} == {
        "cleared": "reconcile 1",
        "first_queued": "first_run 0",
        "first_queued_2_9": "first_run 0",
        "marked_failed": "manual_stop 0",
        "marked_success": "done 1",
        "new_state": "invalid 0",
        "retry_queued": "reconcile 1",
        "waiting": "reconcile 1",
    }


def test_the_documented_query_for_the_airflow_history_table(create_database):
    columns = "dag_id text, task_id text, run_id text, map_index int, try_number int, max_tries int, state text"
    script = ""
    for table, values in (
        ("task_instance_history", f"1, 2, 'failed', {START}, {START}"),
        ("task_instance", f"2, 2, 'success', {END}, {END}"),
    ):
        script += f"CREATE TABLE {table} ({columns}, start_date timestamptz, end_date timestamptz);"
        script += f"INSERT INTO {table} VALUES ('d', 't', 'r', -1, {values});"
    policy = re.search(r"(?s)```toml\n(query.*?)```", (ROOT / "docs" / "exports.md").read_text(encoding="utf-8"))[1]
    result = audit(create_database(script), policy=["airflow", save_file(policy, "history.toml")])
    assert (get_decisions(result), get_error_rules(result)) == ({"d|t|r|-1": "done 2"}, {"sent-unconfirmed"})


def test_airflow_3_4(create_database):
    no_region, first, second = (f"00000000-0000-0000-0000-00000000000{digit}" for digit in range(3))
    rows = [
        f"'nested', 0, '{first}', 1, 'success', {START}, {END}, NULL",
        f"'nested', 0, '{second}', 1, 'failed', {START}, {END}, NULL",
        f"'plain', -1, '{no_region}', 2, 'up_for_retry', NULL, NULL, {LATER}",
        f"'plain', -1, '{no_region}', 1, 'failed', {START}, {END}, NULL",
    ]
    location = create_database(
        "CREATE TABLE task_instance (task_id text, region_index int, region_id uuid, try_number int, state text,"
        " start_date timestamptz, end_date timestamptz, retry_at timestamptz, dag_id text, run_id text, max_tries int);"
        f"INSERT INTO task_instance VALUES {', '.join(f"({row}, 'd', 'r', 2)" for row in rows)}"
    )
    result = audit(location, policy=["airflow", SAFE_TO_REPEAT])
    expected = {f"d|nested|r|0|{first}": "done 1", f"d|nested|r|0|{second}": "reconcile 1", "d|plain|r|-1": "retry 1"}
    assert (get_decisions(result), result.ok) == (expected, True)
    assert result.rows.next_run_at.dropna().item().isoformat() == "2026-09-01T14:00:00+09:00"


def test_the_airflow_rest_document():
    task = {"task_id": "t", "dag_id": "d", "dag_run_id": "r", "map_index": -1, "max_tries": 1, "trigger": None}
    tasks = [
        task | {"state": None, "try_number": 0, "start_date": None, "end_date": None},
        task
        | {
            "task_id": "u",
            "state": "deferred",
            "try_number": 1,
            "start_date": "2026-08-31T23:00:00Z",
            "end_date": None,
        },
    ]
    result = audit(save_file(json.dumps({"task_instances": tasks, "total_entries": 2})), policy="airflow")
    assert get_decisions(result) == {"d|t|r|-1": "first_run 0", "d|u|r|-1": "reconcile 1"}


def test_absence_of_a_receipt_after_the_last_airflow_try_began_proves_nothing():
    header = "dag_id,task_id,run_id,try_number,max_tries,state,start_date,end_date\n"
    rows = "d,ok,r,1,3,success,2026-08-31 22:00:00,2026-08-31 22:00:09\n"
    rows += "d,t,r,3,3,failed,2026-08-31 23:00:00,2026-08-31 23:00:09\n"
    receipts = [{"key": key, "time": f"2026-08-31T{hour}:00:05Z"} for key, hour in [("x", 21), ("d|ok|r", 22)]]
    receipts.append({"key": "y", "time": "2026-08-31T23:50:00Z"})
    options = {"receipts": receipts, "receipts_applied": "*", "receipts_until": "2026-09-01T00:00:00Z"}
    options |= {"receipts_count": 3, "receipts_delay": "1m"}
    assert get_decisions(audit(save_file(header + rows), policy="airflow", **options))["d|t|r"] == "reconcile 3"
    first_try = save_file(header + rows.replace("r,3,3", "r,1,3"))
    assert get_decisions(audit(first_try, policy="airflow", **options))["d|t|r"] == "manual_stop 1"


@pytest.mark.parametrize("is_extended", [True, False])
def test_the_celery_result_table(create_database, is_extended):
    traceback = (
        "'Traceback (most recent call last):\n  File \"tasks.py\", line 503\nHTTPError: 429 Too Many Requests\n'"
    )
    rows = [("FAILURE", traceback), ("PROGRESS", "NULL"), ("REVOKED", "NULL"), ("STARTED", "NULL"), ("SUCCESS", "NULL")]
    values = ", ".join(f"({index}, '{status}', '{status}', {END}, {text})" for index, (status, text) in enumerate(rows))
    location = create_database(
        "CREATE TABLE celery_taskmeta (id int, task_id text, status text, date_done timestamp, traceback text);"
        f"INSERT INTO celery_taskmeta VALUES {values};"
        + "ALTER TABLE celery_taskmeta ADD retries int DEFAULT 0; ALTER TABLE celery_taskmeta ADD name text"
        * is_extended
    )
    decisions = get_decisions(audit(location, policy=["celery-results", {"atomic_attempts": True}]))
    failure = "manual_stop 1" if is_extended else "reconcile 1"
    assert list(decisions.values()) == [failure, "reconcile 1", "closed 1", "reconcile 1", "done 1"]


@pytest.mark.parametrize("create_database", ["postgresql"], indirect=True)
def test_the_procrastinate_tables(create_database):
    location = create_database(
        "CREATE TABLE procrastinate_jobs (id int PRIMARY KEY, task_name text, status text, attempts int,"
        " scheduled_at timestamptz);"
        "CREATE TABLE procrastinate_events (id serial, job_id int, type text, at timestamptz);"
        f"INSERT INTO procrastinate_jobs VALUES (1, 't', 'todo', 1, {LATER}), (2, 't', 'failed', 0, NULL),"
        " (3, 't', 'aborted', 1, NULL);"
        f"INSERT INTO procrastinate_events VALUES (1, 1, 'started', {START}), (2, 1, 'deferred_for_retry', {END}),"
        f" (3, 1, 'scheduled', {LATER})"
    )
    result = audit(location, policy="procrastinate")
    assert list(get_decisions(result).values()) == ["reconcile 1"] * 3
    assert result.metrics["waiting_for_a_person"]["longest_s"] == 3569


@pytest.mark.parametrize("create_database", ["postgresql"], indirect=True)
@pytest.mark.parametrize(
    ("preset", "table", "workflow", "finished", "time_type", "running", "parked"),
    [
        ("river", "river_job", "kind", "finalized_at", "timestamptz", "running", "pending"),
        ("oban", "oban_jobs", "worker", "completed_at", "timestamp", "executing", "suspended"),
    ],
)
def test_river_and_oban(create_database, preset, table, workflow, finished, time_type, running, parked):
    errors = """ARRAY['{"at": "2026-08-31T23:01:01Z", "attempt": 1, "error": "connection refused"}'::jsonb]"""
    jobs = {
        f"'available', 0, NULL, NULL, {END}, NULL": "first_run 0",
        f"'scheduled', 0, NULL, NULL, {LATER}, '{{}}'": "first_run 0",
        f"'{parked}', 0, NULL, NULL, {START}, NULL": "first_run 0",
        f"'retryable', 1, {START}, NULL, {LATER}, {errors}": "retry 1",
        f"'{running}', 2, {END}, NULL, {START}, {errors}": "reconcile 2",
        f"'completed', 2, {END}, {END}, {START}, {errors}": "done 2",
        f"'discarded', 1, {START}, {END}, {START}, {errors}": "manual_stop 1",
        f"'discarded', 0, NULL, {END}, {START}, NULL": "manual_stop 0",
        f"'cancelled', 0, NULL, {END}, {LATER}, NULL": "closed 0",
    }
    location = create_database(
        f"CREATE TABLE {table} (state text, attempt int, attempted_at {time_type}, {finished} {time_type},"
        f" scheduled_at {time_type}, errors jsonb[], id serial,"
        f" {workflow} text DEFAULT 'w', max_attempts int DEFAULT 20);"
        f"INSERT INTO {table} VALUES {', '.join(f'({job})' for job in jobs)}"
    )
    result = audit(location, policy=preset)
    assert (list(get_decisions(result).values()), get_error_rules(result)) == (list(jobs.values()), set())


def record_not_applied(cli, location, key, preset, now, *options):
    """Return whether `record --applied no` is accepted at `now`."""
    arguments = ["--policy", preset, "--now", now, "--journal", "queue.journal.db", "--create-journal", *options]
    return cli("record", location, key, "--applied", "no", *arguments).status == 0


@pytest.mark.parametrize("create_database", ["postgresql"], indirect=True)
def test_a_river_attempt_settles_from_its_end(cli, create_database):
    errors = """ARRAY['{"at": "2026-08-31T23:00:00Z", "error": "context deadline exceeded"}'::jsonb]"""
    location = create_database(
        "CREATE TABLE river_job (id int, kind text, state text, attempt int, max_attempts int,"
        " attempted_at timestamptz, scheduled_at timestamptz, finalized_at timestamptz, errors jsonb[]);"
        f"INSERT INTO river_job VALUES (1, 'w', 'retryable', 1, 25, {START}, {END}, NULL, {errors}),"
        f" (2, 'w', 'discarded', 1, 1, {START}, {START}, {END}, {errors})"
    )
    for key in ("1", "2"):
        assert not record_not_applied(cli, location, key, "river", "2026-08-31T23:01:04Z")
        assert record_not_applied(cli, location, key, "river", "2026-08-31T23:02:02Z")


@pytest.mark.parametrize("create_database", ["postgresql"], indirect=True)
def test_celery_times_on_postgresql_are_in_the_session_zone(cli, create_database, monkeypatch):
    location = create_database(
        "CREATE TABLE celery_taskmeta (id int, task_id text, status text, date_done timestamp, traceback text);"
        "SET TimeZone = 'America/New_York';"
        "INSERT INTO celery_taskmeta VALUES (1, 't', 'FAILURE', timestamptz '2026-08-31 23:00:00Z', 'TimeoutError')"
    )
    monkeypatch.setenv("PGTZ", "America/New_York")
    assert not record_not_applied(cli, location, "t", "celery-results", "2026-08-31T23:00:03Z")
    assert record_not_applied(cli, location, "t", "celery-results", "2026-08-31T23:01:01Z")


def test_a_superseded_airflow_row_is_not_scheduled():
    rows = [
        "dag_id,task_id,run_id,try_number,max_tries,state,start_date,end_date,archived_reason",
        "d,unstarted,r,0,2,,,,superseded",
        "d,retried,r,1,2,failed,2026-08-31 23:00:00,2026-08-31 23:00:09,retry",
        "d,retried,r,2,2,up_for_retry,,,superseded",
    ]
    result = audit(save_file("\n".join(rows) + "\n"), policy="airflow")
    assert get_decisions(result) == {"d|unstarted|r": "closed 0", "d|retried|r": "reconcile 1"}
    assert get_error_rules(result) == set()


@pytest.mark.parametrize("preset", ["river", "oban"])
def test_a_file_without_end_times_settles_from_the_scheduled_retry(cli, preset):
    path = save_file(
        "id,kind,worker,state,attempt,max_attempts,attempted_at,scheduled_at,last_error\n"
        "1,w,w,retryable,1,5,2026-08-31 23:00:00,2026-08-31 23:05:00,timeout\n"
        "2,w,w,discarded,2,2,2026-08-31 23:00:00,2026-08-31 22:00:00,timeout\n"
    )
    findings = audit(path, policy=preset, now="2026-08-31T23:04:00Z").findings
    assert set(findings.rule) == {"unsafe-retry", "unconfirmed-outcome"}
    assert not record_not_applied(cli, path, "2", preset, "2026-08-31T23:00:30Z")
    assert not record_not_applied(cli, path, "1", preset, "2026-08-31T23:05:00Z")
    assert record_not_applied(cli, path, "1", preset, "2026-08-31T23:06:01Z")


@pytest.mark.parametrize(
    ("date_done", "ledger_zone"), [("2026-08-31 19:00:00", "America/New_York"), ("2026-08-31 23:00:00", "Asia/Seoul")]
)
def test_a_celery_time_without_an_offset_settles_from_its_later_reading(cli, date_done, ledger_zone):
    path = save_file(f"task_id,status,retries,date_done,last_error\nt,FAILURE,0,{date_done},TimeoutError\n")
    options = ["--timezone", ledger_zone]
    assert not record_not_applied(cli, path, "t", "celery-results", "2026-08-31T23:00:03Z", *options)
    assert record_not_applied(cli, path, "t", "celery-results", "2026-08-31T23:01:01Z", *options)
