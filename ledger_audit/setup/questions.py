"""A question, and the collection of questions with the policy keys that their answers set."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..i18n.translator import Translator
from ..model.aliases import normalize_token
from ..model.columns import MAIN_NAMES
from .sheet import Sheet

SECTIONS = ("key", "columns", "count", "states", "errors", "journal", "settings")


@dataclass
class Question:
    id: str
    section: str
    subject: str
    choices: dict[str, str]  # labels by value; empty for free text
    examples: list[str] = field(default_factory=list)
    saved: str | None = None  # the policy's answer
    proposal: str | None = None
    hint: str = ""  # how to answer it in the policy file
    may_release: bool = False  # the proposal can turn a blocked request into a send
    is_submitted: bool = False
    answer: str = ""  # the value in effect; "" leaves the question open

    @property
    def label(self) -> str:
        return self.choices.get(self.answer, self.answer)

    @property
    def is_open(self) -> bool:
        return not self.answer or (self.may_release and self.answer != self.proposal)


class Questionnaire:
    """Resolves each question to the submitted answer, else the saved one, else the proposal."""

    def __init__(self, sheet: Sheet, answers: Mapping[str, str], translate: Translator) -> None:
        self.sheet, self.answers, self.translate = sheet, answers, translate
        self.document = sheet.document
        self.questions: list[Question] = []
        self.values: dict[str, Any] = {}  # for `update_policy_text`

    def ask(self, question: Question) -> str:
        """Add `question`, and return its answer."""
        answer = self.answers.get(question.id, "")
        question.is_submitted = question.id in self.answers and (not question.choices or answer in question.choices)
        question.answer = answer if question.is_submitted else question.saved or question.proposal or ""
        self.questions.append(question)
        return question.answer

    def label_choices(self, prefix: str, *values: str) -> dict[str, str]:
        """Return `values` with their labels from the catalog table `setup.PREFIX`. "" is "not answered"."""
        return {value: self.translate(f"setup.{prefix}.{value}" if value else "setup.unanswered") for value in values}

    def get_file_key(self, table: str, column: str) -> str:
        """Return the key under which the policy file's `table` has `column`. It may be the Korean name."""
        keys = self.document.get(table, {})
        return next((key for key in keys if MAIN_NAMES.get(normalize_token(key)) == column), column)

    def set_column(self, column: str, value: Any) -> None:
        self.values.setdefault("columns", {})[self.get_file_key("columns", column)] = value

    def set_word(self, column: str, word: str, meaning: str) -> None:
        """Move `word` to the list `meaning` of `[words.COLUMN]`, or with "" remove it."""
        key, token = self.get_file_key("words", column), normalize_token(word)
        lists = self.values.setdefault("words", {}).setdefault(key, dict(self.document.get("words", {}).get(key, {})))
        for name, words in lists.items():
            lists[name] = [other for other in words or () if normalize_token(str(other)) != token] or None
        if meaning:
            lists[meaning] = [*(lists.get(meaning) or ()), word]
