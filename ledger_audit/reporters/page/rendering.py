"""The review page: one HTML file with no external resources. The review app extends its templates."""

import base64
import hashlib
import json
from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ...i18n.translator import Translator
from ...model.enums import Verdict, get_slug
from ...model.rules import RULES
from ...tables.arrays import Mask
from ...tables.strings import to_string_array
from ...triage.changes import ChangeKind
from ...triage.queue import OPEN, Section
from ..escaping import escape_control_characters
from ..formatting import format_clock_times, format_duration
from ..summary import Summary
from .handover import build_handover_note, format_serve_command
from .listing import SORT_ORDERS, Item, Listing
from .requests import ATTEMPT_COLUMNS, build_request_views, truncate_to_list
from .unlisted import count_unlisted_requests

ASSET_DIRECTORY = Path(__file__).parent / "assets"
MAX_REQUESTS = 3_000
MIN_PER_SECTION = 30
MAX_PAGE_BYTES = 5_000_000
MAX_OWNERS = 500


class Facet(NamedTuple):
    """One value of a filter. Its figures cover the requests that match it and every other active filter."""

    value: str
    label: str
    request_count: int
    total: str = ""


def create_environment(translate: Translator, *directories: Path) -> Environment:
    """Return an autoescaping template environment that searches `directories` and the page's assets."""
    environment = Environment(
        loader=FileSystemLoader([*directories, ASSET_DIRECTORY]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: escape_control_characters(value) if type(value) is str else value,
    )
    environment.filters |= {"number": "{:,}".format, "json": json.dumps}
    environment.globals |= {"translate": translate, "text": translate.texts, "slug": get_slug, "rules": RULES}
    environment.globals["attempt_headers"] = [
        translate(f"head.{key}") for key in ("row", "result_at", *ATTEMPT_COLUMNS)
    ]
    return environment


def render_page(summary: Summary) -> Iterator[bytes]:
    """Render the most urgent requests that fit in `MAX_PAGE_BYTES`, with the totals of the whole audit."""
    listing = Listing(summary)
    style = (ASSET_DIRECTORY / "page.css").read_text(encoding="utf-8")
    script = "".join((ASSET_DIRECTORY / name).read_text(encoding="utf-8") for name in ("common.js", "filter.js"))
    variables = build_page_variables(listing, {}) | {
        "serve_command": format_serve_command(summary),
        "handover": Markup.escape(build_handover_note(summary)),
        "style": Markup(style),
        "script": Markup(script),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    template, limit = create_environment(summary.translate).get_template("page.html"), MAX_REQUESTS
    while True:
        items = _select_items(listing, limit)
        listed_count = sum(len(item.requests) for section in items.values() for item in section)
        sections = build_section_views(listing, items, listing.match_filters({}), with_commands=True)
        page = template.render(
            variables,
            sections=sections,
            unlisted=len(listing.queue.section) - listed_count,
            unlisted_groups=count_unlisted_requests(listing, items, MAX_OWNERS),
        ).encode()
        if len(page) <= MAX_PAGE_BYTES or limit <= MIN_PER_SECTION:
            yield page
            return
        limit = int(min(limit, listed_count) * 0.9 * MAX_PAGE_BYTES / len(page))


def _select_items(listing: Listing, limit: int) -> dict[Section, list[Item]]:
    items = {}
    for section in Section:
        requests = listing.queue.list_section(section, max(limit, MIN_PER_SECTION))
        limit -= len(requests)
        is_listed = np.zeros(len(listing.queue.section), bool)
        is_listed[requests] = True
        items[section] = listing.split_items(listing.list_requests(section, is_listed), len(requests))
    return items


def build_section_views(
    listing: Listing, items: dict[Section, list[Item]], mask: Mask, with_commands: bool = False
) -> list[dict[str, Any]]:
    """Return the template variables of each section in `items`. Counts and totals cover the requests in `mask`."""
    summary, incident_of_request = listing.summary, listing.incidents.of_request
    requests = [item.requests for section in items.values() for item in section]
    request_views = iter(build_request_views(listing, np.concatenate([np.zeros(0, int), *requests]), with_commands))

    def build_item_view(item: Item) -> dict[str, Any]:
        views = list(islice(request_views, len(item.requests)))
        members = np.flatnonzero(mask & (incident_of_request == item.incident)) if item.incident >= 0 else item.requests
        if len(members) == 1:
            return {"id": "", "requests": views}
        return {
            "id": listing.incident_ids[item.incident],
            "requests": views,
            "members": members,
            "total": summary.format_total(members),
            "error": listing.incident_errors[item.incident].as_py(),
            "workflow": listing.incident_workflows[item.incident].as_py(),
            "action": listing.describe_shared_action(members),
        }

    entries = {section: list(map(build_item_view, section_items)) for section, section_items in items.items()}
    masks = {section: mask & (listing.queue.section == section) for section in items}
    return [
        {
            "name": get_slug(section),
            "is_open": section in OPEN,
            "count": int(np.count_nonzero(masks[section])),
            "covered_count": sum(len(entry.get("members", entry["requests"])) for entry in entries[section]),
            "listed_count": sum(len(item.requests) for item in section_items),
            "total": summary.format_total(masks[section]),
            "entries": entries[section],
        }
        for section, section_items in items.items()
        if section_items
    ]


def build_page_variables(listing: Listing, filters: Mapping[str, str]) -> dict[str, Any]:
    """Return the template variables of everything around the lists, with counts narrowed by `filters`."""
    summary, triage, findings = listing.summary, listing.summary.triage, listing.result.findings
    translate, masks = summary.translate, {name: listing.match_filter(name, value) for name, value in filters.items()}
    verdicts = [get_slug(verdict) for verdict in triage.counts if verdict != Verdict.SUPERSEDED]
    changes = map(get_slug, tuple(ChangeKind)[1:] if triage.changes else ())
    labels = {
        "section": {name: translate(f"section.{name}") for name in map(get_slug, OPEN)},
        "verdict": {name: translate(f"verdict_glossed.{name}") for name in verdicts},
        "change": {name: translate(f"change.{name}") for name in changes},
        "rule": {rule: summary.get_rule_title(rule) for rule in findings.count_by_rule()},
    }

    def match_other_filters(name: str) -> Mask:
        others = (mask for other, mask in masks.items() if other != name)
        return reduce(np.logical_and, others, listing.match_filters({}))

    facets = {"owner": _list_owner_facets(listing, match_other_filters("owner"))}
    for name, values in labels.items():
        others, facets[name] = match_other_filters(name), []
        for value, label in values.items():
            mask = listing.match_filter(name, value) & others
            total = summary.format_total(mask) if name == "section" else ""
            facets[name].append(Facet(value, label, int(np.count_nonzero(mask)), total))
    return {
        "summary": summary,
        "triage": triage,
        "filters": filters,
        "facets": facets,
        "filter_names": [_describe_filter(listing, name, value) for name, value in filters.items()],
        "sort_orders": SORT_ORDERS,
        "urgent_total": summary.format_total(listing.queue.section <= Section.VERIFY),
        "header_findings": summary.wording.describe_findings(np.flatnonzero(findings.row < 0)).to_pylist(),
        "vanished": truncate_to_list(triage.changes.lists[ChangeKind.VANISHED].keys[:200]) if triage.changes else [],
        "timeline": _build_timeline_view(summary),
    }


def _list_owner_facets(listing: Listing, mask: Mask) -> list[Facet]:
    """Count the open requests in `mask` by owner in one pass, since there may be `MAX_OWNERS` facets."""
    summary, owners = listing.summary, listing.summary.triage.owners[:MAX_OWNERS]
    codes = listing.result.history.last.owner[mask & (listing.queue.section != Section.FINISHED)].astype(int)
    counts = np.bincount(codes + 1, minlength=max((owner.code for owner in owners), default=0) + 2)
    names = truncate_to_list(to_string_array([owner.name for owner in owners]))
    return [
        Facet(name, name[:60] or summary.translate("summary.unowned"), int(counts[owner.code + 1]))
        for owner, name in zip(owners, names, strict=True)
    ]


def _describe_filter(listing: Listing, name: str, value: str) -> str:
    """Return the text that names the active filter `name` in the status line."""
    translate = listing.summary.translate
    if name == "incident" and value in listing.incident_ids:
        index = listing.incident_ids.index(value)
        causes = (texts[index].as_py() for texts in (listing.incident_errors, listing.incident_workflows))
        value = " · ".join(filter(None, causes))
    elif name not in ("owner", "q"):
        value = translate.texts.get(f"rule.{value}.title" if name == "rule" else f"{name}.{value}", value)
    return translate(f"page.filter.{name}", value=value or translate("summary.unowned") * (name == "owner"))


def _build_timeline_view(summary: Summary) -> dict[str, Any] | None:
    if not (timeline := summary.triage.timeline):
        return None
    edges = timeline.start + timeline.step_s * np.arange(max(map(len, timeline.failures.values())) + 1.0)
    return {
        "failures": timeline.failures,
        "edges": format_clock_times(edges, summary.result.zone).to_pylist(),
        "step": format_duration(summary.translate, timeline.step_s),
        "peak": max(map(max, timeline.failures.values())),
    }
