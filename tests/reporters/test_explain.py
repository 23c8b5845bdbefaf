"""`explain` describes every reason code."""

import pytest

from ledger_audit.i18n.translator import LANGUAGES, Translator
from ledger_audit.model.enums import Reason, get_slug


@pytest.mark.parametrize("language", LANGUAGES)
def test_every_reason_code_is_explained_with_its_verdict(cli, language):
    translate, index = Translator(language), cli("explain", "--lang", language).out
    for reason in Reason:
        slug = get_slug(reason)
        text = "".join(cli("explain", slug, "--lang", language).out.split())
        assert f"  {slug} " in index
        assert "".join(translate(f"reason.{slug}").split()) in text
        assert get_slug(reason.verdict) in text


def test_a_name_with_two_meanings_prints_both(cli):
    text = cli("explain", "applied", "--lang", "en").out
    assert (text.startswith("applied / "), "applied (reason code)" in text) == (True, True)


def test_a_misspelled_reason_code_gets_a_suggestion(cli):
    assert "Did you mean stale_look?" in cli("explain", "stale_lok", "--lang", "en").err
