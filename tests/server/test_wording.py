"""The app's messages name its controls, not options, policy keys or cells."""

import re

import pytest

from ledger_audit.i18n.translator import LANGUAGES, load_catalog
from ledger_audit.reporters.page.wording import create_app_translator

DISPLAYED_KEY = re.compile(
    r"(step|export_step|incident|reason|notice|headline|record|app|page|receipts\.reason|errors)\."
)
FINDING_KEY = re.compile(r"rule\..*\.(?!what$|why$|example$|fix$)\w+$")
TERMINAL_SYNTAX = re.compile(
    r"--[a-z]|\[[a-z.]+\]|settle_s|_ttl_s|safe_to_repeat|atomic_attempts|exact_keys| = (true|inf)"
)


def get_displayed_texts(lang):
    return {
        key: text
        for key, text in create_app_translator(lang).texts.items()
        if (DISPLAYED_KEY.match(key) or FINDING_KEY.match(key)) and not key.startswith("errors.policy_")
    }


@pytest.mark.parametrize("lang", LANGUAGES)
def test_no_message_names_an_option_or_a_policy_key(lang):
    assert [key for key, text in get_displayed_texts(lang).items() if TERMINAL_SYNTAX.search(text)] == []


@pytest.mark.parametrize("lang", LANGUAGES)
def test_no_step_names_a_cell(lang):
    steps = {key: text for key, text in get_displayed_texts(lang).items() if "step." in key}
    assert [key for key, text in steps.items() if re.search(r"\{\w*cells?\}", text)] == []


@pytest.mark.parametrize("lang", LANGUAGES)
def test_no_reason_finding_or_notice_becomes_empty(lang):
    texts = get_displayed_texts(lang)
    assert [key for key in texts if not texts[key] and re.match(r"(receipts\.)?reason|rule|notice", key)] == []


@pytest.mark.parametrize("lang", LANGUAGES)
def test_each_override_replaces_a_message_and_adds_no_placeholder(lang):
    catalog = load_catalog(lang)
    overrides = {key.removeprefix("app_override."): text for key, text in catalog.items() if "app_override." in key}
    assert overrides.keys() - catalog.keys() == set()
    assert [
        key for key, text in overrides.items() if not all(n in catalog[key] for n in re.findall("{.*?}", text))
    ] == []
