"""The questions about the key, the other columns and the count."""

import json
from contextlib import suppress
from typing import Any

import numpy as np

from ..config.policy import ColumnMapping
from ..errors import LedgerError
from ..model.aliases import normalize_token
from ..model.columns import COLUMNS, IDS, MAPPING_ONLY
from ..parsing.words import match_nulls
from ..redaction import redact_text
from ..tables.arrays import Mask
from ..tables.header_suggestions import find_similar_headers, is_completion_header
from ..tables.headers import find_named_indices, find_source_indices
from ..tables.strings import StringColumn, concatenate_columns, find_first_equal
from .column_proposals import ColumnSource, merge_proposals, propose_columns
from .header_patterns import END_TIME, START_TIME, rank_header
from .questions import Question, Questionnaire
from .sheet import SampledColumn, Sheet

KEY_QUESTION, BLANK_QUESTION = "key", "blank"
_MAX_HEADERS = 80
_STOPPING_COLUMNS = ("state", "completed", "note", "applied", "manual", "result_id", "deadline")
_UNREAD, _DISPLAY, _DENIED, _PLUS_ONE = "unread", "display", "denied", "_without_first"
# The commonest first.
_FIRST_CHOICES = ("result_at", "attempts", "error", "state", "completed", "note", "workflow", "owner", "amount")
_CHOICES = [
    name + suffix
    for name in dict.fromkeys((*_FIRST_CHOICES, *COLUMNS, *MAPPING_ONLY))
    for suffix in ("", _PLUS_ONE)[: 1 + name.endswith("attempts")]
    if name != "request_key"
]


def find_named_sources(columns: list[SampledColumn]) -> dict[str, ColumnSource]:
    """Return the ledger columns that are read by their headers alone."""
    headers, sources = [column.header for column in columns], {}
    for name in COLUMNS:
        with suppress(LedgerError):  # two headers name it
            for index in find_named_indices(headers, name, set()):
                sources[name] = ColumnSource((headers[index],))
    return sources


def is_described(sheet: Sheet) -> bool:
    """Return whether `sheet` is in the ledger's own columns, or is an export that `--policy` maps."""
    if sheet.policy.columns and "columns" not in sheet.document:
        return True
    names = map(find_named_sources, sheet.samples)
    return all(each.keys() >= {"attempts", "max_attempts", "error", "applied"} and each.keys() & IDS for each in names)


def flag_shared_references(references: StringColumn, workflows: StringColumn) -> Mask:
    """Return for each row whether its reference occurs under two workflows."""
    references, workflows = references.trim_values(), workflows.trim_values()
    reference, workflow = (column.expand_values(find_first_equal(column.values)) for column in (references, workflows))
    is_complete = references.is_filled() & workflows.is_filled()
    any_workflow = np.zeros(len(references.values), workflow.dtype)
    any_workflow[reference[is_complete]] = workflow[is_complete]
    return np.isin(reference, reference[is_complete & (workflow != any_workflow[reference])])


class ColumnQuestions:
    """Asks them, and sets each key of `[columns]` whose answer differs from what the file is read as today."""

    def __init__(self, form: Questionnaire) -> None:
        self.form, self.sheet, self.is_described = form, form.sheet, is_described(form.sheet)
        samples, policy = self.sheet.samples, self.sheet.policy
        self.columns = {column.header: column for columns in reversed(samples) for column in columns}
        self.columns = {column.header: self.columns[column.header] for columns in samples for column in columns}
        self.named = merge_proposals(list(map(find_named_sources, samples)))
        self.saved = {
            name: ColumnSource(tuple(m.names), m.add) for name, m in policy.columns.items() if self._is_present(m)
        }
        self.missing = [name for name in policy.columns if name not in self.saved]  # their headers have gone
        self.proposed: dict[str, ColumnSource] = {}
        if not self.is_described:
            tables = zip(samples, self.sheet.tables, strict=True)
            self.proposed = merge_proposals([propose_columns(columns, table.is_grid) for columns, table in tables])
        taken = {header for source in self.saved.values() for header in self._list_headers(source)}
        defaults = self.named | {
            name: source
            for name, source in self.proposed.items()
            if not policy.adjust or name in self.missing
            if name == "workflow" or taken.isdisjoint(self._list_headers(source))
        }
        self.sources = defaults | self.saved
        if any(name in _STOPPING_COLUMNS and name not in self.sources for name in self.missing):
            self._propose_unread_as_notes()

    def _propose_unread_as_notes(self) -> None:
        """A column that stops sends has gone, perhaps renamed. Until the user says which it is, any may be a note."""
        taken = {header for source in self.sources.values() for header in self._list_headers(source)}
        headers = [h for h, column in self.columns.items() if h not in taken and 0 < column.fill_ratio < 1]
        parts = self.sources.get("note", ColumnSource(())).parts + tuple(f"{header}?" for header in headers)
        if parts:
            self.sources["note"] = ColumnSource(parts)

    def ask_questions(self) -> bool:
        """Return whether the answers name a key."""
        self._ask_columns()
        has_key = self._ask_key()
        count_keys = {} if self.is_described else self._ask_count()
        self._ask_queue()
        for name in dict.fromkeys(("request_key", *self.sources, *self.missing)):
            source, extra_keys = self.sources.get(name), count_keys if name == "attempts" else {}
            if source is None and name in self.missing:
                self.form.set_column(name, None)
            elif source is not None and (extra_keys or source != self.saved.get(name, self._get_default(name))):
                self.form.set_column(name, self._format_source(name, source, extra_keys))
        return has_key

    def _get_default(self, name: str) -> ColumnSource | None:
        """A team's column that stops sends is always saved, so that renaming its header is an error."""
        is_saved = name in self.missing or (name in _STOPPING_COLUMNS and not self.is_described)
        return None if is_saved else self.named.get(name)

    def _is_present(self, mapping: ColumnMapping) -> bool:
        tables = [list(map(normalize_token, table.headers)) for table in self.sheet.tables]
        required = [name for name in mapping.names if not name.endswith("?")]
        return all(find_source_indices(tokens, name) for tokens in tables for name in required)

    def _list_headers(self, source: ColumnSource) -> list[str]:
        headers = list(self.columns)
        tokens = list(map(normalize_token, headers))
        return [headers[index] for part in source.parts for index in find_source_indices(tokens, part)]

    def _read_column(self, source: ColumnSource) -> StringColumn:
        """Return the first column of `source` in each table, concatenated."""
        headers = self._list_headers(source)
        return concatenate_columns(
            [
                next((column.column for column in columns if column.header in headers), columns[0].column)
                for columns in self.sheet.samples
            ]
        )

    def _format_source(self, name: str, source: ColumnSource, extra_keys: dict[str, Any]) -> Any:
        headers = source.parts[0] if len(source.parts) == 1 else list(source.parts)
        if source.parts and (mapping := self.sheet.policy.columns.get(name)):
            extra_keys = mapping.model_dump(include={"timezone", "assumed"}, exclude_unset=True) | extra_keys
        keys = ({"add": source.add} if source.add else {}) | extra_keys
        return ({"from": headers} if headers else {}) | keys if keys else headers

    def _ask_columns(self) -> None:
        form, display = self.form, self.sheet.policy.display.columns
        defaults = dict.fromkeys(display, _DISPLAY)
        for name, source in sorted(self.sources.items(), key=lambda entry: entry[0] in self.saved):
            if name != "request_key":
                defaults |= dict.fromkeys(self._list_headers(source), name + _PLUS_ONE * (source.add > 0))
        key_headers = self._list_headers(self.sources.get("request_key", ColumnSource(())))
        headers = [h for h in self.columns if h in defaults or (h not in key_headers and redact_text(h) == h)]
        others = [header for header in headers if header not in defaults]
        similar = find_similar_headers(others, self.sources)
        similar |= {header: "completed" for header in others if is_completion_header(header)}
        answers = {}
        for header in (header for header in headers if header not in others[_MAX_HEADERS:]):
            choices, default = form.label_choices("column", _UNREAD, *_CHOICES, _DISPLAY), defaults.get(header, _UNREAD)
            if header in similar and similar[header] not in self.sources:
                choices[_DENIED] = form.translate(
                    "setup.column.denied", name=form.translate(f"setup.column.{similar[header]}")
                )
            is_saved = default == _DISPLAY or default.removesuffix(_PLUS_ONE) in self.saved
            question = Question(f"column:{header}", "columns", header, choices, self.columns[header].list_examples())
            question.saved, question.proposal = (default, None) if is_saved else (None, default)
            answers[header] = form.ask(question)

        changed = {header: answer for header, answer in answers.items() if answer != defaults.get(header, _UNREAD)}
        for choice in dict.fromkeys(
            [*changed.values(), *(defaults[header] for header in changed if header in defaults)]
        ):
            if choice == _DISPLAY:
                form.values["display"] = {"columns": [h for h in answers if answers[h] == _DISPLAY] or None}
            elif choice == _DENIED:
                self.sources |= {similar[header]: ColumnSource(()) for header in answers if answers[header] == _DENIED}
            elif choice != _UNREAD:
                self.sources[choice.removesuffix(_PLUS_ONE)] = self._create_source(
                    choice.removesuffix(_PLUS_ONE), answers
                )

    def _create_source(self, name: str, answers: dict[str, str]) -> ColumnSource:
        """Return the source of `name` from the headers that were assigned to it."""
        assigned = [header for header, answer in answers.items() if answer.removesuffix(_PLUS_ONE) == name]
        add, proposals = int(name + _PLUS_ONE in answers.values()), []
        for columns in self.sheet.samples:
            headers = tuple(column.header for column in columns if column.header in assigned)
            if len(headers) > 1 and name not in ("note", "error", "completed", "result_at", "checked_at", "deadline"):
                raise LedgerError("column_assigned_twice", column=self.form.translate(f"setup.column.{name}"))
            proposals.append(
                {name: ColumnSource(("|".join(headers),) if name == "completed" and headers else headers, add)}
            )
        return merge_proposals(proposals)[name]

    def _ask_key(self) -> bool:
        proposal = self.proposed.get("request_key") or self.named.get("request_key") or self.sources.get("run_id")
        workflow, saved = self.sources.get("workflow", ColumnSource(())), self.saved.get("request_key")
        references = [source.parts for source in (proposal, saved) if source and len(source.parts) == 1]
        references += [(header,) for header in self.columns if "request_key" in rank_header(header)]
        joined = [workflow.parts + parts for parts in references if workflow.parts and parts != workflow.parts]
        options = [*references[:1], *joined, *references]
        options += [(header,) for header in list(self.columns)[:_MAX_HEADERS] if redact_text(header) == header]
        choices = self.form.label_choices("", "") | {_encode_key(parts): " + ".join(parts) for parts in options}
        question = Question(KEY_QUESTION, "key", self.form.translate("setup.key"), choices)
        question.hint = self.form.translate("setup.hint.key")
        if saved and (parts := saved.parts or self.sources.get("run_id", saved).parts):
            question.saved = _encode_key(parts)
            choices.setdefault(question.saved, " + ".join(parts))
        if proposal and proposal.parts:
            question.proposal = _encode_key(proposal.parts)
            is_own_key = "request_key" in self.named and proposal == self.named["request_key"]
            if workflow.parts and not is_own_key and self._has_shared_references(proposal, workflow):
                question.proposal, question.may_release = _encode_key(workflow.parts + proposal.parts), True
                question.hint = self.form.translate("setup.hint.joined_key", key=question.proposal)
        if not (answer := self.form.ask(question)):
            return False
        source = ColumnSource(tuple(json.loads(answer)))
        question.examples = [text for h in self._list_headers(source)[-1:] for text in self.columns[h].list_examples()]
        if answer != question.saved and (source != self.sources.get("run_id") or "request_key" in self.sources):
            self.sources["request_key"] = source
        return True

    def _has_shared_references(self, reference: ColumnSource, workflow: ColumnSource) -> bool:
        return bool(flag_shared_references(self._read_column(reference), self._read_column(workflow)).any())

    def _ask_count(self) -> dict[str, Any]:
        """Return the keys that the mapping of `attempts` needs besides its source."""
        form, source = self.form, self.sources.setdefault("attempts", ColumnSource(()))
        mapping = self.sheet.policy.columns.get("attempts") if "attempts" in self.saved else None
        if not source.parts:
            choices = form.label_choices("count_rows", "", "yes", "no")
            question = Question("count_rows", "count", form.translate("setup.count_rows.question"), choices)
            question.hint = form.translate("setup.hint.count_rows")
            if mapping and "count_rows" in mapping.model_fields_set:
                question.saved = "yes" if mapping.count_rows else "no"
            return {"count_rows": answer == "yes"} if (answer := form.ask(question)) else {}
        saved_blank = mapping.blank if mapping else None
        if saved_blank is None and (self.sheet.policy.adjust or not (source.add or self._has_blank_counts(source))):
            return {}
        choices = form.label_choices("blank", "no_retry", "unknown")
        header = self._list_headers(source)[0]
        question = Question(BLANK_QUESTION, "count", form.translate("setup.blank.question", header=header), choices)
        question.proposal, question.may_release = ("no_retry", True) if source.add else ("unknown", False)
        question.hint = form.translate("setup.hint.blank", value=1 - source.add)
        if saved_blank is not None:
            question.saved = "unknown" if saved_blank == "unknown" else "no_retry"
        answer = form.ask(question)
        if answer == question.saved and source == self.saved["attempts"]:
            return {}
        return {"blank": "unknown" if answer == "unknown" else 1 - source.add}

    def _has_blank_counts(self, source: ColumnSource) -> bool:
        counts = self._read_column(source).trim_values()
        is_request = self._read_column(self.sources.get("error", source)).is_filled()
        return bool((counts.expand_values(match_nulls(counts.values)) & is_request).any())

    def _ask_queue(self) -> None:
        """Without a state, only the times of a job queue's export show that its last error is not its last event."""
        start, end = (
            next((header for header in self.columns if pattern.fullmatch(normalize_token(header))), None)
            for pattern in (START_TIME, END_TIME)
        )
        errors = self._list_headers(self.sources.get("error", ColumnSource(())))
        if not (start and end and errors) or self.sources.get("state", ColumnSource(())).parts or self.is_described:
            return
        rules = [
            {"where": {start: ["*"], end: [""]}, "set": {"state": "running"}},
            {"where": {end: ["*"]} | {header: [""] for header in errors}, "set": {"state": "done"}},
        ]
        form = self.form
        if (saved_rules := form.document.get("adjust")) in (None, rules):
            subject = form.translate("setup.queue.question", start=start, end=end)
            question = Question("queue", "count", subject, form.label_choices("queue", "yes", "no"), proposal="yes")
            question.saved = "yes" if saved_rules else None
            form.values["adjust"] = rules if form.ask(question) == "yes" else None


def _encode_key(parts: tuple[str, ...]) -> str:
    """Return `parts` as an answer, which is also their TOML value."""
    return json.dumps(parts, ensure_ascii=False)
