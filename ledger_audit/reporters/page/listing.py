"""Filter, search and order requests for the review page, the handover note and the review app."""

import hashlib
import unicodedata
from collections.abc import Mapping
from functools import cached_property, reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from ...model.enums import NULL, Error, Verdict, get_slug
from ...tables.arrays import Ints, Mask
from ...tables.strings import Strings, to_numpy
from ...triage.changes import ChangeKind
from ...triage.groups import group_incidents
from ...triage.queue import Section
from ..formatting import format_slugs, select_texts, truncate_texts
from ..summary import Summary

FILTERS = ("section", "incident", "owner", "verdict", "change", "rule", "q")
SORT_ORDERS = ("urgency", "row", "newest", "owner", "key")
MAX_TEXT_LENGTH = 300
_MAX_SAMPLED_REQUESTS = 1_000
_SEARCHED_COLUMNS = ("request_key", "run_id", "owner", "workflow", "error", "note", "result_id", "amount")


class Item(NamedTuple):
    """One entry of a section: a single request, or the requests of one incident."""

    incident: int  # -1 for a single request
    requests: Ints


class Listing:
    """Masks have one element per request."""

    def __init__(self, summary: Summary) -> None:
        self.summary, self.result, self.queue = summary, summary.result, summary.triage.queue
        self.incidents = group_incidents(self.result, self.queue)

    def match_filter(self, name: str, value: str) -> Mask:
        """Return the requests that match one of `FILTERS`. An unknown `value` matches none."""
        result, changes = self.result, self.summary.triage.changes
        match name:
            case "section":
                return _match_label(format_slugs(Section, np.arange(len(Section))), self.queue.section, value)
            case "verdict":
                return _match_label(format_slugs(Verdict, np.arange(len(Verdict))), result.decisions.verdict, value)
            case "change" if changes:
                return _match_label(format_slugs(ChangeKind, np.arange(len(ChangeKind))), changes.of_request, value)
            case "incident" if value in self.incident_ids:
                return np.asarray(self.incidents.of_request == self.incident_ids.index(value))
            case "owner":
                names = truncate_texts(result.ledger.get_text("owner").values, MAX_TEXT_LENGTH)
                codes = result.history.last.owner
                is_owned = _match_label(names, codes, value) if value else codes < 0
                return np.asarray(is_owned & (self.queue.section != Section.FINISHED))
            case "rule":
                rows = result.findings.row[result.findings.has_rule(value)]
                return result.history.flag_requests(rows[rows >= 0])
            case "q":
                terms = unicodedata.normalize("NFC", value).split()
                return reduce(np.logical_and, map(self._search_rows, terms), self.match_filters({}))
        return ~self.match_filters({})

    def match_filters(self, filters: Mapping[str, str]) -> Mask:
        """Return the requests that match every filter."""
        masks = (self.match_filter(name, value) for name, value in filters.items())
        return reduce(np.logical_and, masks, np.ones(len(self.queue.section), bool))

    def _search_rows(self, term: str) -> Mask:
        ledger = self.result.ledger
        columns = [*map(ledger.get_text, _SEARCHED_COLUMNS), *self.summary.get_display_columns().values()]
        is_match = np.zeros(len(ledger), bool)
        for column in columns:
            matches = to_numpy(pc.match_substring(column.values, term, ignore_case=True))
            is_match |= matches if column.codes is None else matches[column.codes]
        return self.result.history.flag_requests(np.flatnonzero(is_match))

    def list_requests(self, section: Section, mask: Mask, sort_order: str = "urgency") -> Ints:
        """Return the requests of `section` within `mask` in `sort_order`. Those of one incident are contiguous."""
        result, last = self.result, self.result.history.last
        requests = self.queue.list_section(section)
        requests = requests[mask[requests]]
        match sort_order:
            case "row":
                requests = requests[np.argsort(result.history.verdict_row[requests], kind="stable")]
            case "newest":
                requests = requests[np.argsort(-last.result_at[requests], kind="stable")]
            case "owner":
                requests = requests[to_numpy(pc.sort_indices(result.ledger.get_labels("owner", last.owner[requests])))]
            case "key":
                requests = requests[to_numpy(pc.sort_indices(result.get_keys(requests)))]
        incidents, ranks = self.incidents.of_request[requests], np.arange(len(requests))
        first_ranks = np.full(len(self.incidents.sample_request) + 1, len(requests))
        np.minimum.at(first_ranks, incidents, ranks)
        return requests[np.argsort(np.where(incidents == NULL, ranks, first_ranks[incidents]), kind="stable")]

    def split_items(self, requests: Ints, limit: int) -> list[Item]:
        """Return the first `limit` items of `requests`, which are in the order of `list_requests`."""
        incidents = self.incidents.of_request[requests]
        is_start = (incidents == NULL) | (incidents != np.roll(incidents, 1))
        is_start[:1] = True
        bounds = np.append(np.flatnonzero(is_start), [len(requests)])[: limit + 1].tolist()
        return [Item(int(incidents[start]), requests[start:end]) for start, end in pairwise(bounds)]

    @cached_property
    def incident_errors(self) -> Strings:
        """Per incident: its error text, or its error class where the texts differ."""
        samples, translate = self.incidents.sample_request, self.summary.translate
        errors = self.result.history.last.error[samples]
        classes = [translate(f"error.{get_slug(error)}") if error > Error.SUCCESS else "" for error in Error]
        texts = truncate_texts(self.result.get_errors(samples), 80)
        has_text = self.incidents.has_error_text & (errors > Error.SUCCESS)
        return pc.if_else(has_text, texts, select_texts(classes, np.maximum(errors, NULL)))

    @cached_property
    def incident_workflows(self) -> Strings:
        codes = self.result.history.last.workflow[self.incidents.sample_request]
        return truncate_texts(self.result.ledger.get_labels("workflow", codes), 80)

    @cached_property
    def incident_ids(self) -> list[str]:
        """Per incident: an ID derived from its cause, so that a link survives the next audit."""
        samples, decisions = self.incidents.sample_request, self.result.decisions
        causes = zip(
            self.queue.section[samples].tolist(),
            decisions.reason[samples].tolist(),
            decisions.blockers[samples].tolist(),
            decisions.is_due[samples].tolist(),
            self.result.history.last.error[samples].tolist(),
            pc.if_else(self.incidents.has_error_text, self.result.get_errors(samples), "").to_pylist(),
            self.result.ledger.get_labels("workflow", self.result.history.last.workflow[samples]).to_pylist(),
            strict=True,
        )
        return [hashlib.sha256(repr(cause).encode()).hexdigest()[:12] for cause in causes]

    def describe_shared_action(self, requests: Ints) -> str:
        """Return the actions that all of `requests` need, without any one request's key or cells."""
        requests, translate = requests[:_MAX_SAMPLED_REQUESTS], self.summary.translate
        coverage: dict[str | None, set[int]] = {}
        for batch in self.result.get_actions(requests):
            code, kind = batch.action.code, batch.action.kind
            if code.startswith("receipts_"):  # the receipts section words these
                continue
            texts = (translate.texts.get(key) for key in (f"incident.{code}", f"incident.{kind}", f"step.{code}"))
            text = next((text for text in texts if text is not None and "{" not in text), None)
            coverage.setdefault(text, set()).update(batch.indices.tolist())
        shared = [text for text, indices in coverage.items() if len(indices) == len(requests)]
        if None in shared or not shared:
            return translate("incident.example", action=self.summary.wording.describe_actions(requests[:1])[0].as_py())
        return " ".join(filter(None, shared))


def _match_label(labels: Strings, codes: Ints, value: str) -> Mask:
    return np.isin(codes, np.flatnonzero(to_numpy(pc.equal(labels, value))))
