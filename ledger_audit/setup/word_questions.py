"""The questions about status words and errors."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from itertools import compress

import numpy as np

from ..engine.result import AuditResult
from ..model.aliases import WILDCARD, build_vocabulary, normalize_token
from ..model.enums import DEFINITE_CLASSES, FINISHED, NULL, PERMANENT, RETRYABLE, UNPARSEABLE, Error, get_slug
from ..parsing.error_classes import parse_errors
from ..parsing.words import match_cell_errors, match_nulls, parse_completions
from ..redaction import redact_text
from ..tables.arrays import Mask, is_in
from ..tables.cells import ErrorProof
from ..tables.headers import collapse_whitespace
from ..tables.ledger import SourceTable
from ..tables.strings import Strings, to_numpy, to_string_array
from .questions import Question, Questionnaire
from .status_words import get_meaning, propose_state_meaning

MAX_WORDS = 40
ERROR_PREFIX = "error:"
_MAX_DISTINCT_ERRORS = 2000
_MAX_WORD_LENGTH = 500
# The meanings on offer. Those that can lead to a send are last.
_MEANINGS = {
    "state": ("done", "closed", "manual_stop", "reconcile", "running", "stopped", "waiting", "open"),
    "applied": ("yes", "partial", "unknown", "no"),
    "manual": ("yes", "no"),
}
# Each answer about an error, with the classes that it stands for. The first is declared unless the text has another.
_ERROR_CLASSES = {
    "unknown_wait": (Error.TRANSIENT, Error.TIMEOUT),
    "unknown_stop": (Error.OTHER,),
    "definite_wait": (Error.UNREACHABLE, Error.THROTTLED, Error.CAPACITY, Error.BAD_OUTPUT),
    "definite_stop": (Error.REJECTED, Error.DENIED),
    "success": (Error.SUCCESS,),
}
_ID_PREFIX = r"(inv|ord|po|txn|req)[-_]?\d|[a-z]+_[a-z]*\d[a-z0-9]{4}"
# A status or error code, and a count of items, tell errors apart. They match `kept`, or nothing.
_VARIABLE = re.compile(
    rf"(?P<kept>(^[\[(]?(?!{_ID_PREFIX}|[\w-]*\d{{8}})|(code|코드|error|errno|status|오류|에러)[\s:=#\[(-]{{0,3}})"
    r"[\w.-]*\d[\w.-]*+(?!:\d)|\b0x\w+)"
    r"|\d{4}[-./]\d\d?[-./]\d\d?([t ]\d\d:\d\d[\d:.]*z?)?|\d\d?:\d\d(:\d\d)?|\d+(\.\d+){3}(:\d+)?"
    r"|\d[\d,.]*(?= ?(m?s\b|sec|min|초|분|원))|#\d+"
    rf"|(?<![\w/-])(?=[\w/-]*\d{{6}}|{_ID_PREFIX}|[0-9a-f]{{8}}-)[\w/-]*[a-z0-9]",
    re.IGNORECASE | re.ASCII,
)


def generalize_error(text: str) -> str:
    """Return `text` with a wildcard for each ID, time, duration and amount."""
    return _VARIABLE.sub(lambda match: match[0] if match["kept"] or not re.search(r"\d", match[0]) else WILDCARD, text)


def ask_status_words(form: Questionnaire, sources: list[SourceTable], proposes_open: bool) -> None:
    """Ask what each state means, and each unknown word of the other word columns.

    Without `proposes_open`, the ledger's own words keep their meaning and are not asked about.
    """
    for column, meanings in _MEANINGS.items():
        counts = Counter[str]()
        for source in sources:
            for index in source.layout.get(column, [[]])[0]:
                counts += _count_texts(source.table.columns[index].trim_values().take_rows(source.row_indices))
            # A completion cell that is neither a mark nor a "no" is read as a state.
            for index in source.layout.get("completed", [[]])[0] if column == "state" else ():
                texts = _count_texts(source.table.columns[index].trim_values().take_rows(source.row_indices))
                is_word = parse_completions(to_string_array(list(texts))) == UNPARSEABLE
                counts.update({text: texts[text] for text in compress(texts, is_word)})
        declared = {normalize_token(word): code for word, code in form.sheet.policy.words.get(column, {}).items()}
        known = {} if column == "state" and proposes_open else build_vocabulary(column, {})
        words = {normalize_token(word): word for word in _select_askable(counts)}
        column_words = set(words)
        words = {token: word for token, word in words.items() if token in declared or token not in known}
        for token, word in list(words.items())[:MAX_WORDS]:
            question = Question(f"{column}:{token}", "states", word, form.label_choices(column, "", *meanings))
            question.examples = [form.translate("setup.row_count", count=counts[word])]
            question.saved = get_meaning(column, declared[token]) if token in declared else None
            question.proposal = propose_state_meaning(word, column_words) or None if column == "state" else None
            for meaning in filter(None, (question.saved, question.proposal)):
                question.choices.setdefault(meaning, meaning)
            question.hint = form.translate(
                "setup.hint.word", word=_quote_word(word), column=column, meanings=", ".join(meanings)
            )
            if form.ask(question) != (question.saved or ""):
                form.set_word(column, word, question.answer)


def apply_error_answers(form: Questionnaire) -> None:
    """Set the words of the submitted answers about errors. They decide which errors `ask_errors` then finds."""
    for question_id, answer in form.answers.items():
        if question_id.startswith(ERROR_PREFIX) and answer in _ERROR_CLASSES:
            word = question_id.removeprefix(ERROR_PREFIX)
            error, proposal = _read_error(word)
            if answer != (_get_saved_error(form, word) or proposal):
                error = error if error in _ERROR_CLASSES[answer] else _ERROR_CLASSES[answer][0]
                form.set_word("error", word, "" if answer == proposal else get_slug(error))


def ask_errors(form: Questionnaire, result: AuditResult | None, is_in_scope: Mask | bool) -> None:
    """Ask about each error on the rows of open requests, and each error that is already answered."""
    examples: dict[str, list[str]] = {}
    counts = Counter[str]()
    declared = {normalize_token(word): word for word in form.sheet.policy.words.get("error", {})}
    if result:
        is_open = ~is_in(result.decisions.verdict, FINISHED)[result.history.request_index] & is_in_scope
        rows = np.flatnonzero(is_open & (result.ledger.cells.error > Error.SUCCESS))
        text_counts = _count_texts(result.ledger.texts["error"].take_rows(rows)) if len(rows) else counts
        for text in _select_askable(text_counts):
            word = declared.get(normalize_token(text)) or generalize_error(collapse_whitespace(text))
            word = declared.setdefault(normalize_token(word), word)
            counts[word] += text_counts[text]
            examples.setdefault(word, []).append(text)
    answered = [key.removeprefix(ERROR_PREFIX) for key in form.answers if key.startswith(ERROR_PREFIX)]
    saved = [word for word in form.sheet.policy.words.get("error", {}) if _get_saved_error(form, word)]
    for word in dict.fromkeys([*(word for word, _ in counts.most_common(MAX_WORDS)), *saved, *answered]):
        question = Question(ERROR_PREFIX + word, "errors", word, form.label_choices("error", *_ERROR_CLASSES))
        question.examples = [form.translate("setup.row_count", count=counts[word])] if counts[word] else []
        question.examples += [text for text in examples.get(word, [])[:3] if text != word]
        question.saved, question.proposal = _get_saved_error(form, word), _read_error(word)[1]
        form.ask(question)


def _read_error(word: str) -> tuple[Error, str]:
    """Return the class that `word` has without a policy, and the answer that this amounts to."""
    (code,), (proof,) = parse_errors(to_string_array([word.replace(WILDCARD, "0")]), {})
    error = Error(code) if code >= 0 else Error.OTHER
    if error in DEFINITE_CLASSES and proof == ErrorProof.DEFINITE:
        return error, "definite_stop" if error in PERMANENT else "definite_wait"
    return error, "success" if error == Error.SUCCESS else "unknown_wait" if error in RETRYABLE else "unknown_stop"


def _get_saved_error(form: Questionnaire, word: str) -> str | None:
    code = form.sheet.policy.words.get("error", {}).get(word, NULL)
    return next((answer for answer, classes in _ERROR_CLASSES.items() if code in classes), None)


def _count_texts(texts: Strings) -> Counter[str]:
    """Count the commonest of `texts`, except nulls and cell errors."""
    counts = texts.value_counts()
    counts = counts.take(np.argsort(-to_numpy(counts.field("counts")), kind="stable")[:_MAX_DISTINCT_ERRORS])
    counts = counts.filter(~match_nulls(counts.field("values")) & ~match_cell_errors(counts.field("values")))
    return Counter({entry["values"]: entry["counts"] for entry in counts.to_pylist()})


def _select_askable(counts: Counter[str]) -> Iterable[str]:
    """Return the texts, the commonest first, that a policy file can hold: a secret must not enter it."""
    texts = (text for text, _ in counts.most_common() if len(text) <= _MAX_WORD_LENGTH)
    return (text for text in texts if redact_text(text) == text)


def _quote_word(word: str) -> str:
    return json.dumps(word, ensure_ascii=False).replace("\x7f", "\\u007f")
