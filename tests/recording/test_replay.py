"""What remains of a recording when the source changes."""

import shutil
from pathlib import Path

import pytest
from ledgers import (
    AS_OF,
    SAMPLES,
    audit,
    drop_columns,
    make_request,
    make_row,
    make_second_attempt,
    make_time,
    save_file,
    to_csv,
)
from recordings import RecordedLedger

from ledger_audit import LedgerError
from ledger_audit.config.options import AuditOptions
from ledger_audit.recording import Instruction, get_request_versions, record_instruction

TIMED_OUT = make_row(error="timeout", applied="")
SECOND_TIMEOUT = make_second_attempt(error="timeout", applied="")


@pytest.fixture(params=["csv", "journal"])
def create_ledger(request, cli):
    return lambda *rows: RecordedLedger(cli, request.param, *rows)


def test_facts_survive_an_export_of_the_same_attempts(create_ledger):
    rows = [TIMED_OUT, make_request(2), make_request(3), make_request(4), make_request(5, error="403")]
    ledger = create_ledger(*rows)
    ledger.record("K-1", "--applied", "no")
    ledger.record("K-2", "--applied", "yes")
    ledger.record("K-3", "--started")
    ledger.record("K-4", "--close")
    ledger.record("K-5", "--resume", "--approval", "CHG-1")
    ledger.save_rows(*reversed(rows))
    verdicts = [ledger.get_decision(f"K-{number}").verdict for number in range(1, 6)]
    assert verdicts == ["retry", "done", "reconcile", "closed", "first_run"]


@pytest.mark.parametrize(
    "rows",
    [
        [SECOND_TIMEOUT],
        [TIMED_OUT, SECOND_TIMEOUT],
        [TIMED_OUT | {"attempts": 2}],
        [TIMED_OUT | {"result_at": make_time("08:10:00")}],
        [TIMED_OUT | {"error": "503"}],
        [TIMED_OUT | {"run_id": "R-2"}],
        [TIMED_OUT | {"state": "running"}],
        [TIMED_OUT | {"applied": "unknown"}],
    ],
)
def test_a_no_covers_only_the_attempts_that_it_was_made_for(create_ledger, rows):
    ledger = create_ledger(TIMED_OUT)
    ledger.record("K-1", "--applied", "no")
    ledger.save_rows(*rows)
    assert ledger.get_decision().verdict == "reconcile"


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        (("--applied", "yes"), "done"),
        (("--applied", "partial"), "reconcile"),
        (("--applied", "unknown"), "reconcile"),
        (("--close",), "closed"),
    ],
)
def test_a_fact_that_forbids_a_send_outlives_its_row(create_ledger, arguments, verdict):
    ledger = create_ledger(TIMED_OUT)
    ledger.record("K-1", *arguments)
    ledger.save_rows(make_second_attempt())
    assert ledger.get_decision().verdict == verdict


@pytest.mark.parametrize("answer", ["yes", "partial", "unknown"])
@pytest.mark.parametrize("is_in_cell", [False, True])
def test_an_older_answer_in_the_source_does_not_replace_a_recorded_one(create_ledger, answer, is_in_cell):
    ledger = create_ledger(make_row(applied=answer if is_in_cell else ""))
    ledger.record("K-1", "--applied", answer)
    for cells in ({"applied": ""}, {"applied": "no"}, {"applied": "no", "checked_at": make_time("08:30:00")}):
        ledger.save_rows(make_row(**cells))
        assert ledger.get_decision().verdict == ("done" if answer == "yes" else "reconcile"), cells
    ledger.record("K-1", "--applied", "no", "--note", "misread", at="09:10:00")
    assert ledger.get_decision(at="09:10:00").verdict == "retry"


def test_an_answer_on_a_manual_result_outlives_its_cell(cli):
    ledger = RecordedLedger(cli, "csv", make_row())
    ledger.record("K-1", "--error", "429", "--applied", "partial")
    save_file(Path(ledger.path).read_text().replace(",partial,", ",no,"))
    assert ledger.get_decision(at="10:00:00").reason_code == "partial"


@pytest.mark.parametrize("answer", ["partial", "unknown"])
def test_a_backdated_no_does_not_replace_a_later_answer(cli, answer):
    ledger = RecordedLedger(cli, "journal", TIMED_OUT)
    ledger.record("K-1", "--applied", answer)
    assert "later answer" in ledger.get_rejection("K-1", "--applied", "no", "--checked-at", make_time("08:30:00"))


@pytest.mark.parametrize("arguments", [("--applied", "yes"), ("--applied", "unknown"), ("--close",)])
@pytest.mark.parametrize(
    ("before", "key"),
    [
        (make_row(run_id="K-1", request_key="R-1"), "R-1"),
        (drop_columns(make_row(), "request_key"), "R-1"),
        (make_row(request_key="K-l"), "K-l"),
        (make_row(request_key="??-1", run_id="R-0"), "??-1"),
    ],
)
def test_a_recording_outlives_the_correction_of_its_key(cli, before, key, arguments):
    ledger = RecordedLedger(cli, "journal", before)
    ledger.record(key, *arguments)
    corrected = "주문-1" if "?" in key else "K-1"
    ledger.save_rows(make_row(request_key=corrected), make_request(2))
    decision = ledger.get_decision(corrected)
    assert (decision.verdict, ledger.get_decision("K-2").verdict) == ("invalid", "retry")
    assert f"“{key}”" in decision.next_step
    ledger.record("--undo")
    assert ledger.get_decision(corrected).verdict == "retry"


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        (["--applied unknown"], "retry"),
        (["--started", "--error timeout"], "retry"),
        (["--started"], "invalid"),
        (["--started", "--error 200"], "invalid"),
        (["--applied yes"], "invalid"),
    ],
)
def test_a_verification_under_the_corrected_key_settles_an_unknown_outcome(cli, facts, expected):
    ledger = RecordedLedger(cli, "journal", make_row(request_key="K-l"))
    for fact in facts:
        ledger.record("K-l", *fact.split(), at="08:20:00")
    ledger.save_rows(make_row(error="timeout", applied=""))
    ledger.record("K-1", "--applied", "no")
    assert ledger.get_decision().verdict == expected


@pytest.mark.parametrize("times", [(make_time("08:00:00"), make_time("08:30:00")), ("2026-08-31", "2026-08-31")])
def test_a_reused_run_id_does_not_inherit_a_recording(cli, times):
    ledger = RecordedLedger(cli, "journal", make_row(result_at=times[0]))
    ledger.record("K-1", "--applied", "yes")
    ledger.save_rows(make_row(request_key="K-2", result_at=times[1]))
    assert ledger.get_decision("K-2").verdict == "retry"


@pytest.mark.parametrize(
    ("recorded", "exported", "arguments"),
    [
        ("00518", "518", ("--applied", "yes")),
        ("K-1", "k-1", ("--applied", "partial")),
        ("K-1", "K–1", ("--applied", "unknown")),
        ("518", "518.0", ("--started",)),
        ("K-1", "k-1", ("--error", "timeout")),
        ("K-1", "k-1", ("--close",)),
    ],
)
def test_another_spelling_of_a_recorded_key_is_not_sent(cli, recorded, exported, arguments):
    ledger = RecordedLedger(cli, "journal", make_row(request_key=recorded))
    ledger.record(recorded, *arguments)
    ledger.save_rows(make_request(2), make_row(request_key=exported))
    assert ledger.get_decision(exported).reason_code == "similar_key"
    assert ledger.get_decision("K-2").due
    assert any(f"“{recorded}”" in message for message in ledger.audit().findings.message)
    assert ledger.get_decision(exported, policy={"exact_keys": True}).due


@pytest.mark.parametrize("result_at", ["", "2026-08-30"])
def test_a_no_does_not_cover_a_further_identical_row(cli, result_at):
    row = TIMED_OUT | {"result_at": result_at}
    ledger = RecordedLedger(cli, "journal", row)
    ledger.record("K-1", "--applied", "no")
    assert ledger.get_decision().verdict == "retry"
    ledger.save_rows(row, row)
    assert ledger.get_decision().verdict == "reconcile"
    ledger.record("K-1", "--applied", "no", at="09:10:00")
    assert ledger.get_decision(at="09:10:00").verdict == "retry"


@pytest.mark.parametrize("error", ["timeout", "429"])
def test_a_manual_attempt_does_not_stand_for_an_unseen_one(create_ledger, error):
    row = make_row(error="429", applied="", max_attempts=5)
    ledger = create_ledger(row)
    ledger.record("K-1", "--started")
    ledger.record("K-1", "--error", error, at="09:00:35")
    ledger.record("K-1", "--applied", "no", at="09:05:00")
    ledger.save_rows(row, row | {"attempts": 3, "result_at": make_time("09:10:00")})
    assert ledger.get_decision(at="10:00:00").verdict == "reconcile"
    ledger.record("K-1", "--applied", "no", at="10:00:00")
    assert ledger.get_decision(at="10:00:00").verdict == "retry"


@pytest.mark.parametrize(
    ("cells", "verdict"),
    [({"state": "closed"}, "closed"), ({"manual": "yes"}, "manual_stop"), ({"note": "do not resend"}, "manual_stop")],
)
def test_an_approval_ends_when_the_source_gains_a_stop(create_ledger, cells, verdict):
    ledger = create_ledger(make_row(error="403"))
    ledger.record("K-1", "--resume", "--approval", "CHG-1")
    ledger.save_rows(make_row(error="403", **cells))
    assert ledger.get_decision().verdict == verdict


def test_a_result_ends_its_start_after_sorting_newest_first(cli):
    ledger = RecordedLedger(cli, "csv", make_row())
    ledger.record("K-1", "--started")
    ledger.record("K-1", "--error", "429", at="09:00:35")
    header, *lines = Path(ledger.path).read_text().splitlines()
    save_file("\n".join([header, *reversed(lines), ""]))
    assert ledger.get_decision(at="10:00:00").due


def test_a_mistyped_journal_is_not_created(cli):
    ledger = RecordedLedger(cli, "journal", make_row())
    ledger.record("K-1", "--applied", "yes", "--journal", "team.db", "--create-journal")
    for arguments in (["--started"], ["--applied", "yes"]):
        assert "taem.db does not exist" in ledger.get_rejection("K-1", *arguments, "--journal", "taem.db")


def test_a_symbolic_link_shares_the_journal_of_its_target_and_keeps_it(cli):
    for directory in ("monday", "tuesday"):
        Path(directory).mkdir()
        save_file(to_csv(make_row(), make_request(2)), f"{directory}/export.csv")
    (link := Path("latest.csv")).symlink_to("monday/export.csv")
    cli("record", "latest.csv", "K-1", "--applied", "yes", *AS_OF)
    cli("record", "monday/export.csv", "K-2", "--applied", "yes", *AS_OF)
    assert audit("monday/export.csv").counts["done"] == audit("latest.csv").counts["done"] == 2
    link.unlink()
    link.symlink_to("tuesday/export.csv")
    assert audit("latest.csv").counts["done"] == 2


def test_the_journal_stores_no_secret_and_undo_restores_the_note(create_ledger):
    note = "portal password: hunter2SECRET"
    ledger = create_ledger(make_row(note=note, owner="token=abc123SECRET"), make_request(2, note="", owner=""))
    ledger.record("K-2", "--owner", "token=xyz789SECRET")
    ledger.record("K-1", "--note-read", "--note", "called")
    assert ledger.audit().result.ledger.texts["note"].take_rows()[0].as_py() == f"{note} / called"
    ledger.record("K-1", "--started")
    assert b"SECRET" not in Path("ledger.journal.db").read_bytes()
    ledger.record("--undo")
    ledger.record("--undo")
    assert f",{note}," in Path(ledger.path).read_text()


def test_an_undo_that_would_lose_a_secret_is_rejected(cli):
    ledger = RecordedLedger(cli, "csv", make_row(owner="token=abc123SECRET"))
    ledger.record("K-1", "--owner", "Billing")
    assert "contained a secret" in ledger.get_rejection("--undo")


@pytest.mark.parametrize("approval", ["...", "approved: REASON", "승인: 사유"])
def test_a_placeholder_is_not_an_approval(cli, approval):
    ledger = RecordedLedger(cli, "journal", make_row(error="403"))
    assert "Replace it" in ledger.get_rejection("K-1", "--resume", "--approval", approval)


def test_an_approval_ends_when_the_source_gains_an_attempt(create_ledger):
    ledger = create_ledger(make_row(error="403"))
    ledger.record("K-1", "--resume", "--approval", "CHG-1")
    ledger.save_rows(make_second_attempt(error="403"))
    assert ledger.get_decision().verdict == "manual_stop"


def test_a_cell_that_a_person_reverts_stays_reverted(cli):
    ledger = RecordedLedger(cli, "csv", TIMED_OUT)
    ledger.record("K-1", "--applied", "no")
    save_file(Path(ledger.path).read_text().replace(",no,", ",,"))
    assert ledger.get_decision().verdict == "reconcile"


def test_appended_rows_are_recognized_after_excel_saves_the_csv(cli):
    ledger = RecordedLedger(cli, "csv", make_row())
    ledger.record("K-1", "--started")
    ledger.record("K-1", "--error", "429")
    save_file(Path(ledger.path).read_text().replace("09:00:30", "9:00").replace("08:00:01", "8:00"))
    assert ledger.get_text("attempts") == ["1", "2", "2"]


def test_an_annotated_copy_shows_what_the_journal_holds(cli):
    ledger = RecordedLedger(cli, "journal", make_row(), make_request(2), make_request(3, error="timeout", applied=""))
    ledger.record("K-1", "--started")
    ledger.record("K-1", "--error", "429")
    ledger.record("K-2", "--applied", "yes")
    ledger.record("K-3", "--applied", "no")
    Path("elsewhere").mkdir()
    outputs = ("ledger.audit.xlsx", "elsewhere/copy.xlsx", "elsewhere/copy.csv")
    ledger.audit().write(*outputs)
    for output in outputs:
        assert audit(output).counts == ledger.audit().counts


def test_an_export_is_never_edited_and_keeps_its_engines_schedule(cli):
    policy = '[columns]\nstate = "phase"\n[[adjust]]\nwhere = { phase = ["x"] }\nadd = { attempts = 1 }'
    row = {("phase" if name == "state" else name): value for name, value in (TIMED_OUT | {"state": "retry"}).items()}
    content = to_csv(row)
    save_file(policy, "ledger.policy.toml")
    run = cli("record", save_file(content), "K-1", "--applied", "yes", "--in-place", *AS_OF)
    assert "another system's export" in run.out
    assert Path("ledger.csv").read_bytes() == content.encode()
    assert audit("ledger.csv").findings.rule.tolist() == ["unsafe-retry"]


def test_an_explicit_journal_serves_exports_of_any_name(cli):
    for name in ("monday.csv", "tuesday.csv"):
        shutil.copy(SAMPLES / "eight-rows.csv", name)
    run = cli("record", "monday.csv", "RK-05", "--applied", "yes", "--journal", "team.db", "--create-journal", *AS_OF)
    assert "later command on this ledger --journal team.db" in run.out
    assert audit("tuesday.csv", journal="team.db").counts["done"] == audit("tuesday.csv").counts["done"] + 1


def test_a_change_is_rejected_if_what_was_displayed_has_changed():
    result = audit(save_file(to_csv(TIMED_OUT))).result
    versions = {"K-1": get_request_versions(result, result.find_requests(["K-1"]))[0]}
    options = AuditOptions(["ledger.csv"], now=make_time("09:00:30"), timezone="Asia/Seoul")
    record_instruction(options, Instruction(["K-1"], owner="Billing", expected_versions=versions))
    with pytest.raises(LedgerError, match=r"recorded: owner \(empty\) → Billing"):
        record_instruction(options, Instruction(["K-1"], owner="Support", expected_versions=versions))
    save_file(to_csv(SECOND_TIMEOUT))
    with pytest.raises(LedgerError, match=r"The file was edited: .*attempts 1 → 2"):
        record_instruction(options, Instruction(["K-1"], applied="no", expected_versions=versions))
