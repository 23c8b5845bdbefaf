"""The docs and the two languages keep up with the code. Run this file to regenerate the generated parts."""

import csv
import json
import re
import shutil
from importlib import import_module
from itertools import chain
from pathlib import Path
from string import Formatter
from urllib.request import ProxyHandler, build_opener

import pytest
from ledgers import ROOT, SAMPLES, audit_rows, make_row
from manual import DOCS, PAGES, Example, ExampleRunner, find_examples, read_page, write_program

from ledger_audit.cli.options import COMMON_OPTIONS
from ledger_audit.config.policy import PRESETS, Backoff, Policy
from ledger_audit.errors import LedgerError
from ledger_audit.i18n.translator import Translator, load_catalog
from ledger_audit.model.columns import COLUMNS
from ledger_audit.model.enums import Reason, Verdict, get_slug
from ledger_audit.model.rules import RULES

MAX_PAGE_COUNT, MAX_WORD_COUNT = 18, 20_000
RULE_GROUPS = {
    "evidence": "Evidence rules\n\nErrors on any row. They make the request `invalid`.",
    "decision": "Decision rules\n\nErrors on the row that carries the verdict. Only the first match is reported.",
    "history": "History rules\n\nErrors on the later of two records. They are not checked on `invalid` requests.",
    "receipt": "Receipt rules\n\nErrors that the target's export shows. They need [`--receipts`](receipts.md).",
    "warning": "Warnings\n\nThese fail `check` only with `--strict`.",
}


def build_rule_tables():
    translate, lines = Translator("en"), []
    for group, title in RULE_GROUPS.items():
        lines += [f"## {title}", "", "| Rule | Fires when | Why it matters | Fix |", "|---" * 4 + "|"]
        for slug in (rule.slug for rule in RULES.values() if rule.group == group):
            cells = [translate(f"rule.{slug}.{part}") for part in ("what", "why", "fix")]
            lines.append(f"| `{slug}` | {' | '.join(cells)} |")
        lines.append("")
    return lines


def build_reason_list():
    translate, lines = Translator("en"), []
    for number, reason in enumerate(Reason, 1):
        code, verdict = get_slug(reason), get_slug(reason.verdict)
        lines.append(f"{number}. `{code}` (`{verdict}`): {translate(f'reason.{code}')}")
    return [*lines, ""]


GENERATORS = {"rules.md": build_rule_tables, "ledger.md": build_reason_list}


def regenerate_page(name):
    generated = "\n".join(["", *GENERATORS[name](), ""])
    return re.sub(r"(?s)(?<=test_docs.py -->\n).*(?=<!-- End -->)", lambda _: generated, read_page(DOCS / name))


@pytest.mark.parametrize("name", GENERATORS)
def test_generated_sections_are_current(name):
    assert read_page(DOCS / name) == regenerate_page(name)


def test_the_proof_examples():
    tables = re.findall(r"(?m)^(\| `.*`reason_code` \| Why \|)\n.*\n((?:\|.*\n)+)", read_page(DOCS / "ledger.md"))
    assert len(tables) == 2
    for header, body in tables:
        names, *examples = (
            [cell.strip(" `") for cell in line.split("|")[1:-2]] for line in [header, *body.splitlines()]
        )
        for *cells, reason_code in examples:
            row = make_row(**dict(zip(names, cells, strict=False)))
            assert audit_rows(row).rows.reason_code[0] == reason_code


def test_the_manual_is_within_its_page_and_word_limits():
    assert len(PAGES) <= MAX_PAGE_COUNT
    assert sum(len(read_page(page).split()) for page in PAGES) <= MAX_WORD_COUNT


def test_the_languages_have_the_same_keys_and_placeholders():
    english, korean = (
        {key: {name for _, name, _, _ in Formatter().parse(text) if name} for key, text in load_catalog(lang).items()}
        for lang in ("en", "ko")
    )
    assert english == korean


def test_every_command_and_option_is_documented(cli):
    commands = re.findall(r"^  (\w+)  ", cli("--help").out, re.MULTILINE)
    options = {option for command in commands for option in re.findall(r"--[a-z-]+", cli(command, "--help").out)}
    names = [*(f"ledger-audit {command}" for command in commands), *options]
    assert {"check", "report", "record", "run"} <= set(commands)
    manual = "".join(map(read_page, PAGES))
    assert [name for name in names if not re.search(rf"{name}(?![\w-])", manual)] == []


@pytest.mark.parametrize("lang", ["en", "ko"])
@pytest.mark.parametrize("command", COMMON_OPTIONS)
def test_help_lists_the_common_options_first_and_each_option_once(cli, command, lang):
    sections = re.split(r"(?m)^\S.*:\n(?=  -)", cli(command, "--help", "--lang", lang).out)[1:]
    common, *others = (re.findall(r"(?m)^  (?:-\w, )?--([a-z-]+)", section) for section in sections)
    parameters = import_module(f"ledger_audit.cli.{command}").command.params
    expected_names = [name[2:] for parameter in parameters for name in parameter.opts if name.startswith("--")]
    assert common == COMMON_OPTIONS[command].split()
    assert sorted(chain(common, *others)) == sorted([*expected_names, "help"])


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("input.md", COLUMNS),
        ("ledger.md", [*map(get_slug, Verdict), *map(get_slug, Reason)]),
        ("policy.md", [*PRESETS, *Backoff.model_fields, *(name for name in Policy.model_fields if name != "names")]),
    ],
)
def test_every_name_is_documented(page, names):
    assert [
        name for name in names if not re.search(rf"`\[*{name}\]*`|^\[?{name}\b", read_page(DOCS / page), re.MULTILINE)
    ] == []


def get_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", read_page(page)))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_resolve_and_reach_every_page_and_image():
    targets, broken_links = set(), []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", read_page(page)):
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in get_anchors(target)):
                broken_links.append(f"{page.name}: {path}#{anchor}")
            targets.add(target)
    assert broken_links == []
    assert set(DOCS.rglob("[!.]*.*")) - targets == set()


def test_the_architecture_page_names_existing_files():
    names = re.findall(r"`([\w/]+(?:\.py|\.toml|/))`", read_page(DOCS / "architecture.md"))
    assert names
    package = ROOT / "ledger_audit"
    assert [name for name in names if not (ROOT / name).exists() and not any(package.rglob(name))] == []


def read_airflow_sample():
    with (SAMPLES / "exports" / "airflow.csv").open(encoding="utf-8") as file:
        return [{name: value or None for name, value in row.items()} for row in csv.DictReader(file)]


def create_airflow_database(url):
    import psycopg

    with psycopg.connect(url) as connection:
        connection.execute(
            "CREATE TABLE task_instance (dag_id text, task_id text, run_id text, map_index int, try_number int,"
            " max_tries int, state text, start_date timestamptz, end_date timestamptz)"
        )
        query = "INSERT INTO task_instance SELECT * FROM json_populate_recordset(NULL::task_instance, %s)"
        connection.execute(query, [json.dumps(read_airflow_sample())])
    return url


def load_app_and_interrupt(url):
    """Replace the browser: load the first screen of `serve`, then press Ctrl+C."""
    with build_opener(ProxyHandler({})).open(url) as response:
        assert b"<main" in response.read()
    raise KeyboardInterrupt


@pytest.fixture
def runner(cli, request, monkeypatch):
    """An `ExampleRunner` in a directory with the samples, and with local replacements for other systems."""
    if not shutil.which("sh"):
        pytest.skip("needs a POSIX shell")
    shutil.copytree(SAMPLES, "samples")
    for name in ("ledger", "기록표"):
        cli("template", "--sample", "-o", f"{name}.xlsx")
    Path("task-instances.json").write_text(json.dumps({"task_instances": read_airflow_sample()}))
    write_program(Path("find.sh"), "echo no")
    monkeypatch.setattr("webbrowser.open", load_app_and_interrupt)
    monkeypatch.setattr("signal.signal", lambda *arguments: None)
    monkeypatch.setenv("LEDGER_AUDIT_JOURNAL", "ci.journal.db")
    substitutions = {
        "/srv/ledgers": "samples/week.csv",
        "/srv/mail|/var/lib/node_exporter": ".",
        r"postgresql://\S+/airflow": lambda _: create_airflow_database(request.getfixturevalue("postgres_url")),
    }
    programs = {
        "curl": 'case "$*" in *taskInstances*) cat task-instances.json ;; *) echo 200 ;; esac',
        "gh": "cat samples/exports/github-actions.json",
        "mail": "cat",
    }
    return ExampleRunner(cli, substitutions, programs)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_example_runs(runner, page):
    for example in find_examples(read_page(page)):
        runner.run_example(example)


def test_the_first_command_of_the_readme_writes_only_its_reports(runner):
    setup_block = next(example for example in find_examples(read_page(PAGES[0])) if example.language == "sh")
    existing_paths = set(Path().rglob("*"))
    runner.run_example(setup_block._replace(text=setup_block.text.splitlines()[0]))
    assert set(Path().rglob("*")) - existing_paths == {Path("week.audit.xlsx"), Path("week.audit.html")}


@pytest.mark.parametrize(
    "example",
    [
        Example("text", "ledger-audit check samples/week.csv"),
        Example("sh", "ledger-audit check absent.csv"),
        Example("sh", "ledger-audit chek | cat"),
        Example("inline", "ledger-audit check SOURCE --absent"),
        Example("console", "$ ledger-audit explain done\nThe target applied it.\ndone"),
        Example("toml", "absent = true"),
    ],
)
def test_a_wrong_or_untested_example_fails(runner, example):
    with pytest.raises((AssertionError, LedgerError)):
        runner.run_example(example)


if __name__ == "__main__":
    for page_name in GENERATORS:
        (DOCS / page_name).write_text(regenerate_page(page_name), encoding="utf-8")
