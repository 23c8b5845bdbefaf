"""Messages for readers who have a browser or a chat window: they name controls, not cells, options or policy keys."""

import re
from functools import cache

from ...i18n.translator import Translator, load_catalog
from ...tables.arrays import Ints
from ..summary import Summary
from ..wording import Wording

_OVERRIDE_PREFIX = "app_override."
# These report an error in the policy file itself, or occur before the app starts.
_VERBATIM_PREFIXES = ("errors.policy_", "allowed.")
_OPTION = re.compile(r"--([a-z][a-z-]*)", re.ASCII)
_PLACEHOLDER = re.compile(r"\{.*?\}")
# An option, a command, a TOML table or assignment, or a policy key.
_TERMINAL_SYNTAX = re.compile(
    r"--[a-z]|ledger-audit [a-z]|\[[a-z][\w.]*\]|\w = (?:true|false|inf|\[)"
    r"|\b(?:(?:settle|key_ttl|base|cap|timeout)_s|safe_to_repeat|atomic_attempts|exact_keys)\b",
    re.ASCII,
)


def replace_option_names(text: str, lang: str) -> str:
    """Replace each command option in `text` with the label of the form field that has its name."""
    catalog = load_catalog(lang)

    def format_label(match: re.Match[str]) -> str:
        key = f"app.field.{match[1].replace('-', '_')}"
        return catalog["app.quoted"].format(text=catalog[key]) if key in catalog else match[0]

    return _OPTION.sub(format_label, text)


def _remove_terminal_sentences(text: str) -> str:
    """Return `text` without the sentences that match `_TERMINAL_SYNTAX`. A leading `{fault}` is a sentence."""
    sentences = re.split(r"(?:(?<=[.?])|(?<=^\{fault\})) ", text)
    return " ".join(each for each in sentences if not _TERMINAL_SYNTAX.search(_PLACEHOLDER.sub("", each)))


@cache
def create_app_translator(lang: str) -> Translator:
    """Return a translator that prefers `[app_override]`, names fields instead of options, and omits other syntax."""
    catalog, translate = load_catalog(lang), Translator(lang)
    translate.texts = {
        key: text
        if key.startswith(_VERBATIM_PREFIXES)
        else _remove_terminal_sentences(replace_option_names(catalog.get(_OVERRIDE_PREFIX + key, text), lang))
        for key, text in catalog.items()
    }
    return translate


def create_app_summary(summary: Summary) -> Summary:
    """Return a summary of the same audit whose texts come from `create_app_translator`."""
    app_summary = Summary(summary.triage, summary.translate.code, summary.inputs)
    app_summary.translate.texts = create_app_translator(summary.translate.code).texts
    return app_summary


class StepWording(Wording):
    """Words each action separately, so that a page can show only the first."""

    def list_steps(self, requests: Ints) -> list[list[str]]:
        """Return the non-empty text of each action of each of `requests`, in order."""
        steps: list[list[str]] = [[] for _ in requests]
        for batch in self.result.get_actions(requests):
            # The page shows the backoff arithmetic among the details.
            code = "send_later" if batch.action.code == "retry" else batch.action.code
            texts = self._describe_action(
                batch._replace(action=batch.action._replace(code=code)), requests[batch.indices]
            )
            for index, text in zip(batch.indices.tolist(), texts.to_pylist(), strict=True):
                steps[index] += [text] * bool(text)
        return steps
