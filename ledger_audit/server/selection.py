"""Tokens that bind a selection of requests to the state that was displayed."""

import hashlib
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode

import numpy as np
from werkzeug.datastructures import MultiDict

from ..engine.result import AuditResult
from ..errors import LedgerError
from ..recording import get_request_versions
from ..reporters.page.listing import FILTERS, Listing
from ..tables.arrays import Ints

_GROUP_PREFIX = "*"


def parse_filters(parameters: Mapping[str, str]) -> dict[str, str]:
    """Return the filters among `parameters`. An empty `owner` selects unowned requests."""
    return {name: parameters[name] for name in FILTERS if name in parameters and (parameters[name] or name == "owner")}


def parse_view(parameters: Mapping[str, str]) -> dict[str, Any]:
    """Return the `parameters` that select a view of the list: its filters, sort order and page."""
    return parse_filters(parameters) | {name: parameters[name] for name in ("sort", "page") if name in parameters}


def create_request_token(key: str, version: str) -> str:
    return f"{quote(key, safe='')}:{version}"


def create_group_token(result: AuditResult, requests: Ints, filters: Mapping[str, str]) -> str:
    """Return a token for `requests`, which are those that match `filters`."""
    # `get_request_versions` works row by row, which is too slow for a page that offers 100,000 requests as one group.
    history, cells = result.history, result.ledger.cells
    rows = np.flatnonzero(np.isin(history.request_index, requests))
    digest = hashlib.sha256("\0".join(result.get_keys(requests).to_pylist()).encode())
    for values in (
        cells.attempts[rows],
        cells.result_at[rows],
        cells.first_sent_at[rows],
        cells.applied[rows],
        cells.checked_at[rows],
        cells.state[rows],
        result.decisions.reason[requests],
    ):
        digest.update(values.tobytes())
    digest.update("\0".join(result.ledger.get_text("note").take_rows(rows).to_pylist()).encode())
    return f"{_GROUP_PREFIX}{urlencode(filters)}:{digest.hexdigest()[:16]}"


def resolve_selection(listing: Listing, parameters: MultiDict[str, str]) -> dict[str, str]:
    """Return the displayed version of each selected key. Raises `LedgerError` if a selected group has changed."""
    result, versions = listing.result, {}
    for token in parameters.getlist("only") or parameters.getlist("selected"):
        name, _, version = token.partition(":")
        if not name.startswith(_GROUP_PREFIX):
            versions[unquote(name)] = version
            continue
        filters = dict(parse_qsl(name.removeprefix(_GROUP_PREFIX), keep_blank_values=True))
        requests = np.flatnonzero(listing.match_filters(filters))
        if create_group_token(result, requests, filters) != token:
            raise LedgerError("selection_changed")
        versions = (
            dict(zip(result.get_keys(requests).to_pylist(), get_request_versions(result, requests), strict=True))
            | versions
        )
    versions.pop("", None)
    if not versions:
        raise LedgerError("nothing_selected")
    return versions
