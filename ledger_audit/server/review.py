"""The first screen: the review page with search, paging and selection over every request."""

from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

import numpy as np
from flask import Blueprint, jsonify, request
from markupsafe import Markup
from werkzeug.wrappers import Response

from ..config.options import CHOICES
from ..errors import LedgerError
from ..parsing.incomplete_lines import find_incomplete_rows
from ..recording import get_request_versions
from ..reporters.page.listing import Item, Listing
from ..reporters.page.rendering import build_page_variables, build_section_views
from ..tables.arrays import Ints, Mask
from ..triage.queue import OPEN, Section
from .screens import get_environment, get_workspace, redirect_to, render_screen
from .selection import create_group_token, create_request_token, parse_filters, parse_view
from .setup import HEADER_ERRORS, count_questions

PAGE_SIZE = 100
OVERVIEW_ITEMS = 10
OVERVIEW_ROWS = 5
_OPTION_BY_ERROR = {"ambiguous_date": "date_order", "ambiguous_number": "decimal"}

blueprint = Blueprint("review", __name__)


class Controls:
    """Builds the links and controls that the app adds to the page's templates."""

    def __init__(self, listing: Listing, items: dict[Section, list[Item]], parameters: dict[str, str]) -> None:
        self.result, self.parameters = listing.result, parameters
        requests = [request for section in items.values() for item in section for request in item.requests.tolist()]
        self.versions = dict(zip(requests, get_request_versions(self.result, np.array(requests, int)), strict=True))
        self.macros: Any = get_environment().get_template("controls.html").module

    def get_url(self, **parameters: Any) -> str:
        """Return the URL of the current view with `parameters` set, or removed where they are None."""
        merged = self.parameters | parameters
        return "./?" + urlencode({name: value for name, value in merged.items() if value is not None})

    def get_filter_url(self, name: str, value: str) -> str:
        return self.get_url(**{name: None if self.parameters.get(name) == value else value})

    def _create_token(self, view: dict[str, Any]) -> str:
        if "members" not in view:
            return create_request_token(view["key"], self.versions[view["index"]])
        if "token" not in view:
            filters = parse_filters(self.parameters) | ({"incident": view["id"]} if view["id"] else {})
            view["token"] = create_group_token(self.result, view["members"], filters)
        return str(view["token"])

    def render_control(self, macro: str, view: dict[str, Any], *arguments: Any) -> Markup:
        """Render a macro of controls.html for the request or incident `view`."""
        return Markup(getattr(self.macros, macro)(view, self._create_token(view), *arguments))


@blueprint.get("/")
def show_review() -> Response:
    workspace = get_workspace()
    if not workspace.options.sources:
        return redirect_to("start.show_start")
    try:
        listing = workspace.get_listing()
    except LedgerError as error:
        if error.code in HEADER_ERRORS:
            return redirect_to("setup.show_questions")
        option = _OPTION_BY_ERROR.get(error.code, "")
        revision = workspace.get_revision()
        return render_screen(
            "unreadable", error, revision=revision, read_option=option, read_choices=CHOICES.get(option)
        )

    filters, sort_order = parse_filters(request.args), request.args.get("sort", "urgency")
    mask = listing.match_filters(filters)
    match_count = int(np.count_nonzero(mask))
    page_count = max(-(-match_count // PAGE_SIZE), 1) if filters else 1
    page = min(max(request.args.get("page", 1, int), 1), page_count)
    items = _list_page(listing, mask, sort_order, page) if filters else _list_overview(listing, mask, sort_order)
    change_index = request.args.get("changed", -1, int)
    return render_screen(
        "review",
        **build_page_variables(listing, filters),
        sections=build_section_views(listing, items, mask),
        app=Controls(listing, items, filters | ({"sort": sort_order} if "sort" in request.args else {})),
        revision=workspace.get_revision(),
        matches={"id": "", "members": np.flatnonzero(mask)},
        outside_count=int(listing.match_filter("q", filters["q"]).sum()) - match_count if "q" in filters else 0,
        view=parse_view(request.args),
        page=page,
        page_count=page_count,
        change_index=change_index if 0 <= change_index < len(workspace.changes) else None,
        question_count=count_questions(listing.result),
        broken_lines=_list_broken_lines(listing),
    )


def _list_broken_lines(listing: Listing) -> list[int]:
    """Return the numbers of the incomplete lines that no recording has acknowledged."""
    return [
        source.table.header_row + 1 + index
        for source in listing.result.ledger.sources
        if (incomplete_rows := find_incomplete_rows(source.table))
        for index in np.intersect1d(incomplete_rows, source.row_indices).tolist()
    ][:OVERVIEW_ROWS]


def _list_overview(listing: Listing, mask: Mask, sort_order: str) -> dict[Section, list[Item]]:
    return {
        section: [
            item._replace(requests=item.requests[:OVERVIEW_ROWS])
            for item in listing.split_items(listing.list_requests(section, mask, sort_order), OVERVIEW_ITEMS)
        ]
        for section in Section
    }


def _list_page(listing: Listing, mask: Mask, sort_order: str, page: int) -> dict[Section, list[Item]]:
    requests = _sort_requests(listing, mask, sort_order)[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
    sections = listing.queue.section[requests]
    return {section: listing.split_items(requests[sections == section], PAGE_SIZE) for section in Section}


def _sort_requests(listing: Listing, mask: Mask, sort_order: str) -> Ints:
    return np.concatenate([listing.list_requests(section, mask, sort_order) for section in Section])


@blueprint.get("/keys")
def list_keys() -> Response:
    """Return the keys of every request that matches the filters, or of every open request without filters."""
    listing, filters = get_workspace().get_listing(), parse_filters(request.args)
    mask = listing.match_filters(filters) if filters else np.isin(listing.queue.section, OPEN)
    keys = listing.result.get_keys(_sort_requests(listing, mask, request.args.get("sort", "")))
    return jsonify(list(filter(None, keys.to_pylist())))


@blueprint.get("/revision")
def get_revision() -> Response:
    """Return what the browser polls to follow the ledger."""
    workspace, scope = get_workspace(), ""
    with suppress(LedgerError):
        scope = workspace.get_listing().summary.scope
    return jsonify(revision=workspace.get_revision(), scope=scope)
