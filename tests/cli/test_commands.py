"""The commands, their options and their exit codes."""

import codecs
import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from ledgers import (
    AS_OF,
    CASES,
    EIGHT,
    ROOT,
    SAMPLES,
    audit,
    audit_rows,
    drop_columns,
    get_verdicts,
    get_waits,
    make_request,
    make_row,
    make_second_attempt,
    make_time,
    make_unsent_row,
    save_file,
    to_csv,
)
from openpyxl import load_workbook

from ledger_audit.config.policy import PRESETS
from ledger_audit.model.columns import COLUMNS
from ledger_audit.model.enums import Verdict, get_slug
from ledger_audit.model.rules import RULES

KOREAN = CASES / "eight-rows.csv"


def test_json_document(cli):
    run = cli("check", KOREAN, "--format", "json", "--lang", "en", *AS_OF)
    assert (run.status, run.out.count("\n")) == (1, 1)
    document = run.json
    assert (document["format"], document["now"]) == (1, "2026-09-01T09:00:30+09:00")
    assert document["rows"][0] == {
        "row": 2,
        "run_id": "R-001",
        "request_key": "RK-01",
        "verdict": "retry",
        "reason": "It failed and was not applied.",
        "reason_code": "not_applied",
        "next_step": "Retry with key RK-01 from 2026-09-01 09:00:15 KST (10 s × 2^0 = 10 s).",
        "wait_s": 10,
        "wait_min_s": 10,
        "wait_max_s": 10,
        "next_run_at": "2026-09-01T09:00:15+09:00",
        "due": True,
        "attempts_used": 1,
        "outcome": "no",
        "blockers": [],
        "actions": [{"code": "retry", "kind": "send", "column": None, "value": None, "location": None}],
    }
    assert document["findings"][1] == {
        "rule": "negative-attempts",
        "severity": "error",
        "row": 8,
        "column": "attempts",
        "cell": "D8",
        "related_row": None,
        "message": "완료시도수 is -1. Enter the real count; do not assume 0.",
    }
    assert document["not_checked"][:2] == ["payload-changed", "counter-reset"]
    assert document["metrics"]["success_rate"] == {"count": 1, "of": 6}
    assert document["metrics"]["first_try_success_rate"] == {"count": 0, "of": 6}


def test_exit_codes(cli):
    clean, with_warning = (
        save_file(to_csv(make_row()), "clean.csv"),
        save_file(to_csv(make_row(applied="unknown")), "with_warning.csv"),
    )
    runs = [
        (clean,),
        (clean, "--strict"),
        (with_warning,),
        (with_warning, "--strict"),
        (clean, KOREAN),
        ("absent.csv", KOREAN),
    ]
    assert [cli("check", *arguments).status for arguments in runs] == [0, 0, 0, 1, 1, 2]


def test_due_lists_only_due_requests(cli):
    rows = [
        make_row(),
        make_request(2, result_at=make_time("09:00:25")),
        make_request(3, next_wait_s=99),
        make_request(4, applied="unknown"),
        make_request(5, result_at=""),
        make_unsent_row(run_id="R-6", request_key="K-6"),
    ]
    check = ("check", save_file(to_csv(*rows)), *AS_OF)
    assert [entry["request_key"] for entry in cli(*check, "--due", "--format", "json").json["rows"]] == ["K-1", "K-6"]
    assert re.findall(r"^ledger.csv:(\d)", cli(*check, "--due").out, re.MULTILINE) == ["2", "7"]
    assert re.findall(r"K-\d", cli(*check, "--only", "결과대조", "--format", "csv").out) == ["K-4"]


def test_a_row_without_ids_blocks_the_preceding_request():
    result = audit_rows(
        make_request(0), make_row(), make_second_attempt(run_id="", request_key="", error="OK", applied="yes")
    )
    assert (get_verdicts(result), list(result.rows.due)) == (["retry", "invalid", "invalid"], [True, False, False])
    assert result.rows.reason_code[1] == "unread_identity"


@pytest.mark.parametrize("header", ["Applied (Y/N)", "applied?", "aplied", "반영여부(필수)"])
def test_an_unread_applied_column_blocks_every_request(cli, header):
    ledger = save_file(to_csv(drop_columns(make_row(error="429", **{header: "yes"}), "applied")))
    run = cli("check", ledger, "--due", "--format", "json", *AS_OF)
    assert (run.json["rows"], f"“{header}” was not read" in run.err) == ([], True)
    assert get_verdicts(audit(ledger, policy={"columns": {"applied": header}})) == ["done"]
    assert list(audit(ledger, policy={"columns": {"applied": []}}).rows.due) == [True]


def test_the_summary_fits_one_screen_for_any_file(cli):
    rows = [make_request(n, attempts=n % 6 - 1, error=f"E{n % 9}", state="retry", owner=n % 50) for n in range(500)]
    ledger = save_file(to_csv(*rows))
    assert len(cli("check", ledger).out.splitlines()) <= 50
    full_output = cli("check", ledger, "--all").out
    assert all(f"K-{n} " in full_output for n in range(500))


def test_korean_output_has_no_english_words(cli):
    printed = cli("check", SAMPLES / "week-ko.csv", "--all", *AS_OF).out
    names = {"KST", "CHG", "HTTP", "Asia", "Seoul", "UTF", "csv", "ID", "INV", "RFD", "SHP", "CRM", "MSG"}
    words = set(re.findall(r"[A-Za-z]{2,}", re.sub(r"\([a-z-]+\)|\S*week-ko|(\$ )?ledger-audit.*", "", printed)))
    assert words <= names


def test_report_writes_both_files(cli):
    run = cli("report", KOREAN)
    assert (run.status, sorted(path.name for path in Path().iterdir())) == (
        0,
        ["eight-rows.audit.html", "eight-rows.audit.xlsx"],
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check"], "Name the ledger"),
        (["chek"], "Did you mean check?"),
        (["check", ""], "directory"),
        (["check", "absent.csv"], "absent.csv: There is no such file"),
        (["check", "."], "No ledger was found"),
        (["check", KOREAN, "--stirct"], "Did you mean --strict?"),
        (["check", KOREAN, "--format", "xml"], "text, json, csv"),
        (["check", KOREAN, "--only", "later"], "reconcile, invalid"),
        (["check", KOREAN, "--now", "soon"], "not a date and time"),
        (["check", KOREAN, "--from", "2026-09-02", "--until", "2026-08-31"], "--from is later than --until"),
        (["check", KOREAN, "--older-than", "30m"], "no effect without --fail-on"),
        (["check", KOREAN, "--fail-on", "stopped", "--older-than", "soon"], "not a duration"),
        (["check", KOREAN, "--receipts-applied", "paid"], "no effect without --receipts"),
        (["check", KOREAN, SAMPLES / "week.csv", "--separate", "--format", "csv"], "gives one output"),
        (["check", KOREAN, "--timezone", "Asia/Soul"], "Did you mean Asia/Seoul?"),
        (["check", KOREAN, "--encoding", "cp949"], "not in cp949"),
        (["report", KOREAN, "-o", "out.pdf"], ".xlsx .html .md .csv .json"),
        (["report", KOREAN, "-o", "absent/out.xlsx"], "directory does not exist"),
        (["explain", "unsafe-retri"], "Did you mean unsafe-retry?"),
    ],
)
def test_a_usage_error_prints_one_line(cli, arguments, message):
    run = cli(*arguments, "--lang", "en")
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    assert message in run.err


def test_the_csv_template(cli):
    assert cli("template", "--lang", "ko").status == 0
    header = "실행ID,요청키,결과시각,완료시도수,총한도,오류종류,대상반영확인,기본대기초,다음대기초,상태\r\n"
    assert Path("retry-ledger.csv").read_bytes() == codecs.BOM_UTF8 + header.encode()
    assert [cli("template").status, cli("template", "--force").status] == [2, 0]


@pytest.mark.parametrize("lang", ["ko", "en"])
@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_templates_are_ledgers(cli, lang, name):
    cli("template", "-o", name, "--lang", lang, "--full")
    assert (len(audit(name).rows), len(audit(name).findings), audit(name).not_checked) == (0, 0, [])
    cli("template", "-o", name, "--lang", lang, "--sample", "--force")
    assert get_waits(audit(name)) == EIGHT


@pytest.mark.parametrize("lang", ["ko", "en"])
def test_every_dropdown_word_is_parsed(cli, lang):
    cli("template", "-o", "t.xlsx", "--lang", lang)
    sheet = load_workbook("t.xlsx").worksheets[0]
    lists = [rule for rule in sheet.data_validations.dataValidation if rule.type == "list"]
    choices = [(list(COLUMNS)[next(iter(rule.sqref)).min_col - 1], rule.formula1.strip('"')) for rule in lists]
    rows = [make_request(f"{name}{word}", **{name: word}) for name, words in choices for word in words.split(",")]
    assert [name for name, _ in choices] == ["error", "applied", "state", "manual"]
    assert {"bad-value", "unknown-error"}.isdisjoint(audit(save_file(to_csv(*rows))).findings.rule)


@pytest.mark.parametrize(("lang", "stem"), [("en", "retry-ledger"), ("ko", "retry-ledger-ko")])
def test_the_published_templates_match_the_generated_ones(cli, lang, stem):
    def read_content(path):
        return [
            (list(sheet.values), [cell.comment for cell in sheet[1]], list(map(repr, sheet.data_validations)))
            for sheet in load_workbook(path)
        ]

    cli("template", "--lang", lang, "-o", "t.csv", "-o", "t.xlsx")
    assert Path("t.csv").read_bytes() == (ROOT / "templates" / f"{stem}.csv").read_bytes()
    assert read_content("t.xlsx") == read_content(ROOT / "templates" / f"{stem}.xlsx")


@pytest.mark.parametrize("lang", ["ko", "en"])
def test_explain_covers_every_topic(cli, lang):
    index = cli("explain", "--lang", lang).out
    for topic in (*RULES, *map(get_slug, Verdict), *PRESETS, *(column.get_header(lang) for column in COLUMNS.values())):
        assert topic in index
        assert topic in cli("explain", topic, "--lang", lang).out


def test_an_explained_policy_is_toml_with_its_schedule(cli):
    text = cli("explain", "short-loop").out
    assert tomllib.loads(text) == {"max_attempts": 4, "backoff": {"base_s": 2, "factor": 2}}
    assert "after attempt 3: 8 s\n# Total wait over 4 attempts: 14 s\n# Worst-case calls: 4" in text


def test_light_commands_never_import_pandas():
    script = (
        "import sys; from ledger_audit.cli import main\n"
        "for command in ['--help', 'explain', 'explain aws', 'template']: assert main(command.split()) == 0\n"
        "sys.exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    "arguments",
    [
        ["--lang", "ko", "--help"],
        ["--lang", "ko", "explain"],
        ["check", "-h", "--lang=ko"],
        ["check", "--stirct", "--lang", "ko"],
        ["check", "--format", "xml", "--lang", "ko"],
    ],
)
def test_lang_applies_to_help_and_usage_errors(cli, arguments):
    run = cli(*arguments)
    assert re.search("[가-힣]", run.out + run.err)


def test_korean_help_has_korean_headings(cli):
    assert re.findall(r"(?m)^(\w+):", cli("--help", "--lang", "ko").out) == ["사용법", "명령", "옵션"]


def test_invalid_pandera_variables_are_ignored():
    names = ["PANDERA_VALIDATION_DEPTH", "PANDERA_SYNTHESIS_BACKEND", "PANDERA_VALIDATION_ENABLED"]
    environment = os.environ | dict.fromkeys(names, "invalid") | {"PANDERA_USE_NARWHALS_BACKEND": "True"}
    command = [sys.executable, "-m", "ledger_audit", "check", KOREAN, "--format", "json", *AS_OF]
    process = subprocess.run(command, capture_output=True, env=environment)
    assert (process.returncode, process.stderr) == (1, b"")
    assert [(row["verdict"], row["wait_s"]) for row in json.loads(process.stdout)["rows"]] == EIGHT


@pytest.mark.parametrize("arguments", [["-h"], ["check", "-h"], []])
def test_short_help_option(cli, arguments):
    run = cli(*arguments)
    assert (run.status, run.out.startswith("Usage: ledger-audit")) == (0, True)
