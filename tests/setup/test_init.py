"""`ledger-audit init`."""

import json
import shutil
import tomllib
from collections import defaultdict
from pathlib import Path

import pytest
from ledgers import AS_OF, CASES, EIGHT, ZONE, audit, get_column
from openpyxl import Workbook
from own_sheets import FINISHED, SENDS, SHEETS, audit_rows, copy_sheet, get_now, group_verdicts

from ledger_audit import Journal

# "Corrected in WMS" and "rolled_over" are finished in these sheets, but may mean unfinished in another.
AMBIGUOUS_STATUS_COUNTS = {"tuned/en-stock.csv": 1, "tuned/en-transfers.csv": 1}


def list_sheets(pattern):
    paths = (path for path in sorted(SHEETS.glob(pattern)) if not path.name.endswith(".expected.csv"))
    return [path.relative_to(SHEETS).as_posix() for path in paths]


@pytest.fixture
def init_sheet(cli):
    """Return a function that runs `init` on a copy of a sheet, and returns its verdicts by truth."""

    def run(name):
        path, truths = copy_sheet(name)
        assert cli("init", path, "--now", get_now(name), "--timezone", ZONE, "--separate").status == 0
        return group_verdicts(path, truths)

    return run


@pytest.fixture
def init_text(cli):
    """Return a function that saves its text as log.csv, runs `init`, and returns the verdict of each row."""

    def run(text, *options, name="log.csv"):
        Path(name).write_text(text, encoding="utf-8")
        outcome = cli("init", name, *AS_OF, *options)
        assert (outcome.status, outcome.err) == (0, "")
        return list(audit_rows(name).values())

    return run


def read_policy_text():
    return Path("log.policy.toml").read_text("utf-8")


def read_policy():
    return tomllib.loads(read_policy_text())


def replace_in_policy(old, new):
    assert old in read_policy_text()
    Path("log.policy.toml").write_text(read_policy_text().replace(old, new, 1), "utf-8")


@pytest.mark.parametrize("name", list_sheets("*.*") + list_sheets("tuned/*"))
def test_init_alone_gives_correct_verdicts(init_sheet, name):
    verdicts = init_sheet(name)
    unread = [verdict for verdict in verdicts["finished"] if verdict not in FINISHED]
    assert len(unread) == AMBIGUOUS_STATUS_COUNTS.get(name, 0)
    assert SENDS.isdisjoint(unread)
    assert (SENDS | FINISHED).isdisjoint(verdicts["blocked"])
    assert set(verdicts["retryable"]) <= {"retry"}


@pytest.mark.slow
def test_held_out_accuracy_matches_the_documentation(cli):
    verdicts = defaultdict(list)
    for name in list_sheets("held-out/*"):
        path, truths = copy_sheet(name)
        assert cli("init", path, *AS_OF, "--separate").status == 0
        for location, verdict in audit_rows(path).items():
            verdicts[truths.get(location, "total")].append(verdict)
    finished = verdicts["finished"]
    assert SENDS.isdisjoint(finished + verdicts["blocked"])
    assert FINISHED.isdisjoint(verdicts["blocked"] + verdicts["probably_retryable"])
    assert (sum(verdict in FINISHED for verdict in finished), len(finished)) == (82, 96)  # in docs/own-sheet.md
    assert len(verdicts["blocked"]) == 24
    assert verdicts["total"] == []


def test_no_ordinary_note_is_sent(init_text):
    verdicts = [get_column(audit(CASES / "notes.csv").rows, "verdict")]
    verdicts.append(init_text((CASES / "notes.csv").read_text("utf-8-sig")))
    assert list(map(len, verdicts)) == [45, 45]
    assert SENDS.isdisjoint(verdicts[0] + verdicts[1])


@pytest.mark.parametrize("header", ["Not sent", "To be refunded?", "미처리 여부", "Hold status", "Customer contacted"])
def test_a_flag_that_does_not_name_the_work_is_not_a_completion(init_text, header):
    verdicts = init_text(f"Order no,Tries,Error,{header}\nA-1,1,timeout,Y\nB-7,1,timeout,N\n")
    assert FINISHED.isdisjoint(verdicts)


@pytest.mark.parametrize("cell", ["to be paid 9/5", "9/5 실패", "retry 9/5", "완료 예정", "Not sure", "미확인"])
def test_an_uncertain_completion_cell_is_neither_finished_nor_sent(init_text, cell):
    rows = f"2026-08-30 09:00,A-1,1,429,2026-08-31\n2026-08-30 09:00,B-7,1,429,{cell}\n2026-08-30 09:00,C-4,1,429,\n"
    finished, uncertain, unmarked = init_text("Failed at,Order no,Tries,Error,Resolved on\n" + rows)
    assert (finished, unmarked) == ("done", "retry")
    assert uncertain not in FINISHED | SENDS


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("지급일", "2026-08-29"),
        ("입금여부", "O"),
        ("발행일", "2026-08-29"),
        ("Shipped on", "2026-08-29"),
        ("Transaction ID", "TX99812"),
        ("Bank ref", "TX99812"),
        ("승인번호", "30012345"),
    ],
)
def test_a_filled_result_column_stops_the_send(init_text, header, cell):
    rows = f"2026-08-28 09:00,INV-100,1,429,Open,{cell}\n2026-08-28 09:00,INV-257,1,429,Open,\n"
    marked, unmarked = init_text(f"Date,Invoice no,Tries,Error,Status,{header}\n" + rows)
    assert marked not in SENDS
    assert unmarked == "retry"


@pytest.mark.parametrize("status", ["Queued", "Scheduled", "전송대기", "완료예정"])
def test_scheduled_work_is_not_proposed_as_open(init_text, status):
    rows = f"2026-08-28 09:00,INV-100,1,429,{status}\n2026-08-28 09:00,INV-257,1,429,Open\n"
    init_text("Date,Invoice no,Tries,Error,Status\n" + rows)
    assert status in read_policy()["words"]["state"]["manual_stop" if status == "완료예정" else "waiting"]


def test_the_ten_column_ledger_is_only_tracked(cli):
    shutil.copy(CASES / "eight-rows.csv", "log.csv")
    assert "needs no set-up" in cli("init", "log.csv", "--lang", "en").out
    assert sorted(path.name for path in Path().glob("log.*") if path.suffix != ".lock") == ["log.csv", "log.journal.db"]
    assert get_column(audit("log.csv").rows, "verdict") == [verdict for verdict, _ in EIGHT]


def test_a_journal_name_creates_only_a_journal(cli):
    assert "Created" in cli("init", "jobs.journal.db").out
    with Journal("jobs.journal.db"):
        assert "already exists" in cli("init", "jobs.journal.db").out
    assert not list(Path().glob("*.toml"))


def test_a_joined_key_that_would_release_a_request_stays_open(init_text):
    text = "Workflow,Order no,Tries,Error,Status\nrefund,A-1,1,429,Done\nemail,A-1,1,{},Open\n"
    assert init_text(text.format("429")) == ["invalid", "invalid"]
    assert read_policy()["columns"]["request_key"] == "Order no"
    assert "#? Is one reference under two workflows two requests?" in read_policy_text()
    assert init_text(text.format("timeout"), "--separate", name="other.csv") == ["done", "reconcile"]


def test_a_blank_count_that_would_release_a_request_stays_open(init_text):
    text = "Order no,Retries,Error,Status\nA-1,,429,Open\nA-2,,429,Done\nA-3,0,429,Open\n"
    assert init_text(text) == ["reconcile", "done", "retry"]
    assert "blank = 0" in read_policy_text().splitlines()[-1]
    replace_in_policy('blank = "unknown"', "blank = 0")
    assert init_text(text) == ["retry", "done", "retry"]
    assert "#?" not in read_policy_text()


def test_without_a_count_no_error_is_definite_until_each_retry_has_a_row(init_text):
    text = "Order no,Error,Status\nA-1,429,Open\n"
    assert init_text(text) == ["reconcile"]
    replace_in_policy("attempts = []", "attempts = { count_rows = true }")
    assert init_text(text) == ["retry"]


def test_an_unknown_status_has_no_proposal_and_is_not_sent(init_text):
    assert SENDS.isdisjoint(init_text('Order no,Tries,Error,Status\nA-1,1,429,"Zebra ""x""\n= 1"\nA-2,1,429,Done\n'))
    assert read_policy()["words"] == {"state": {"done": ["Done"]}}
    assert read_policy_text().splitlines()[-1].startswith('#? What does "Zebra \\"x\\"\\n= 1" mean?')


def test_a_proposal_declares_nothing_that_relaxes_the_proof(init_sheet):
    init_sheet("ko-operations.xlsx")
    policy = tomllib.loads(Path("ko-operations.policy.toml").read_text("utf-8"))
    assert policy.keys() == {"max_attempts", "timezone", "separate", "columns", "words", "backoff"}
    assert policy["words"].keys() == {"state"}


def test_saved_answers_and_comments_are_kept(init_text):
    saved = '# ours\nmax_attempts = 9\n[columns]\n"요청키" = "Case"\n[words."상태"]\nclosed = ["Paid"]  # sic\n'
    Path("log.policy.toml").write_text(saved, "utf-8")
    text = "Case,Order no,Tries,Error,Status\nC-1,A-1,1,429,Paid\nC-2,A-1,1,429,Refunded\nC-3,A-1,1,429,Zebra\n"
    assert init_text(text)[:2] == ["closed", "done"]
    first_text = read_policy_text()
    assert set(saved.splitlines()) <= set(first_text.splitlines())
    init_text(text)
    assert read_policy_text() == first_text


def test_a_renamed_header_is_proposed_again(init_text):
    init_text("Order no,Tries,Error,Status\nA-1,1,429,Done\n")
    assert init_text("Order ID,Retries,Error,Status\nA-1,0,429,Done\n") == ["done"]
    assert read_policy()["columns"]["attempts"] == {"from": "Retries", "add": 1, "blank": 0}


def test_a_completion_column_that_is_renamed_beyond_recognition_releases_nothing(init_text):
    rows = "A-1,1,429,Open,v\nA-2,1,429,Open,\n"
    assert init_text("Order no,Tries,Error,Status,Resolved\n" + rows) == ["done", "retry"]
    assert init_text("Order no,Tries,Error,Status,Zebra\n" + rows)[0] not in SENDS


def test_a_key_that_is_declared_absent_stays_so(init_text):
    Path("log.policy.toml").write_text("[columns]\nrequest_key = []\n")
    assert init_text("run_id,Order no,Tries,Error\nR-1,A-1,1,429\n") == ["retry"]
    assert read_policy()["columns"]["request_key"] == []


def test_a_row_with_surplus_cells_stays_invalid(init_text):
    assert init_text("Order no,Tries,Error\nA-1,1,429\nA-2,1,429,paid\n") == ["retry", "invalid"]


def test_an_x_without_an_o_may_be_a_tick_and_is_asked_about(init_text):
    text = "Order no,Tries,Error,Done\nA-1,1,429,x\nA-2,1,429,\n"
    assert init_text(text) == ["reconcile", "retry"]
    assert '#? What does "x" mean?' in read_policy_text()
    assert init_text(text + "A-3,1,429,O\n", "--separate", name="other.csv") == ["retry", "retry", "done"]


def test_the_limit_is_the_highest_count(init_text):
    init_text("Order no,Retries,Error\nA-1,6,429\n")
    assert read_policy()["max_attempts"] == 7


def test_a_secret_enters_neither_the_policy_nor_the_output(cli):
    Path("log.csv").write_text("Order no,Tries,Error,Status,password\nA-1,1,token=s3cr3t99,token=s3cr3t99,hunter2\n")
    output = cli("init", "log.csv", *AS_OF).out + read_policy_text()
    assert "Order no" in output
    assert "s3cr3t" not in output
    assert "hunter2" not in output


def test_worksheets_with_different_headers_share_one_policy(cli):
    workbook = Workbook()
    for title, rows in {
        "7월": [["주문번호", "오류", "재시도", "상태"], ["A-1", "429", 0, "발송완료"]],
        "8월": [["주문 No.", "오류", "재시도", "상태", "완료일"], ["A-2", "429", 0, "미처리", "2026-08-03"]],
        "주문": [["주문번호", "고객", "상태"], ["A-3", "김", "결제완료"]],
    }.items():
        worksheet = workbook.create_sheet(title)
        for row in rows:
            worksheet.append(row)
    workbook.save("log.xlsx")
    assert cli("init", "log.xlsx", *AS_OF).status == 0
    assert audit_rows("log.xlsx") == {("7월", 2): "done", ("8월", 2): "done"}


def test_a_date_that_open_rows_have_too_is_no_completion(init_text):
    states = ("완료", "미처리", "보류")
    rows = "".join(f"A-{index},2026-08-01,2026-08-02,0,timeout,{state}\n" for index, state in enumerate(states))
    assert init_text("주문번호,발생일,처리일,재시도,오류,상태\n" + rows) == ["done", "reconcile", "reconcile"]


def test_another_journal_is_an_open_question_until_it_is_answered(init_text):
    text = "Order no,Tries,Error,Status\nA-1,1,{},Open\n"
    init_text(text.format("timeout"), name="august.csv")
    assert init_text(text.format("429")) == ["invalid"]
    assert 'journal = "august.journal.db"' in read_policy_text().splitlines()[-1]
    assert init_text(text.format("429"), "--separate") == ["retry"]
    assert init_text(text.format("429"), "--journal", "august.journal.db") == ["reconcile"]
    assert read_policy().keys() & {"journal", "separate"} == {"journal"}


@pytest.mark.parametrize(
    ("text", "message"),
    [("Colour,Error,Status\nred,429,Open\n", "No column seems to identify"), ("", "empty")],
)
def test_a_file_that_cannot_be_set_up_is_left_alone(cli, text, message):
    Path("log.csv").write_text(text)
    outcome = cli("init", "log.csv")
    assert (outcome.status, message in outcome.err) == (2, True)
    assert [path.name for path in Path().iterdir()] == ["log.csv"]


def test_n8n_executions(init_text):
    def make_execution(number, status, retry_of=None, retry_success_id=None, message="429"):
        error = {"error": {"message": message, "stack": "at Node"}} if status == "error" else {}
        return {
            "id": str(number),
            "finished": status == "success",
            "mode": "retry" if retry_of else "webhook",
            "retryOf": retry_of,
            "retrySuccessId": retry_success_id,
            "status": status,
            "startedAt": f"2026-08-31T10:{number:02}:00.000Z",
            "stoppedAt": None if status == "running" else f"2026-08-31T10:{number:02}:05.000Z",
            "workflowId": "WUe4y8iYEXNAB6dq",
            "waitTill": None,
            "data": {"resultData": error},
        }

    executions = [
        make_execution(19, "running"),
        make_execution(18, "crashed"),
        make_execution(17, "error"),
        make_execution(16, "error", retry_of="15", message="timeout"),
        make_execution(15, "error", retry_of="14"),
        make_execution(14, "error"),
        make_execution(13, "error", retry_success_id="99"),
        make_execution(12, "success", retry_of="11"),
        make_execution(11, "error", retry_success_id="12"),
    ]
    text = json.dumps({"data": executions, "nextCursor": None})
    assert init_text(text, name="log.json") == ["reconcile"] * 6 + ["done"] * 3
    replace_in_policy("attempts = []", "attempts = { count_rows = true }")
    assert init_text(text, name="log.json") == ["reconcile"] * 2 + ["retry"] + ["reconcile"] * 3 + ["done"] * 3


@pytest.mark.parametrize("has_started_count", [False, True])
def test_bullmq_jobs(init_text, has_started_count):
    def make_job(number, order, made, started, reason=None, has_ended=True, result=None):
        job = {
            "id": str(number),
            "name": "charge",
            "data": {"orderId": order},
            "opts": {"attempts": 3, "backoff": {"type": "exponential", "delay": 1000}},
            "progress": 0,
            "delay": 0,
            "timestamp": 1788100000000,
            "attemptsMade": made,
            "processedOn": 1788170000000 if started else None,
            "finishedOn": 1788170001000 if has_ended else None,
            "failedReason": reason,
            "stacktrace": [f"Error: {reason}"] if reason else [],
            "returnvalue": result,
        }
        return job | ({"attemptsStarted": started} if has_started_count else {})

    jobs = {
        "completed": (make_job(1, "A-1", 1, 1), "done"),
        "completed after a failure": (make_job(2, "A-2", 2, 2, "429", result="ch_1"), "done"),
        "completed after a failure, with no result": (make_job(3, "A-3", 2, 2, "429"), "reconcile"),
        "in its second attempt": (make_job(4, "A-4", 1, 2, "429", has_ended=False), "reconcile"),
        "failed": (make_job(5, "A-5", 3, 3, "429"), "reconcile"),
        "timed out": (make_job(6, "A-6", 1, 1, "timeout"), "reconcile"),
        "failed for good at once": (make_job(7, "A-7", 1, 1, "429"), "retry"),
        "failed, and another job has its order": (make_job(8, "A-1", 1, 1, "429"), "done"),
        "waiting": (make_job(9, "A-9", 0, 0, has_ended=False), "first_run"),
    }
    verdicts = init_text(json.dumps([job for job, _ in jobs.values()]), name="log.json")
    assert dict(zip(jobs, verdicts, strict=True)) == {name: expected for name, (_, expected) in jobs.items()}


def test_init_says_that_later_commands_need_the_date_order(cli):
    Path("log.csv").write_text("Date,Order no,Tries,Error,Status\n03/08/2026 10:00,A-1,1,429,Done\n")
    output = cli("init", "log.csv", *AS_OF, "--date-order", "dmy", "--lang", "en").out
    assert "every later command needs it too: --date-order dmy" in output
    assert "ledger-audit check log.csv --date-order dmy" in output
    assert cli("check", "log.csv", *AS_OF, "--date-order", "dmy").status == 0
