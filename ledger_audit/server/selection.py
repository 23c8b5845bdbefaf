"""Tokens that bind a selection of requests to the attempts that were displayed."""

import hashlib
from collections.abc import Mapping
from urllib.parse import quote, unquote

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


def create_request_token(key: str, version: str) -> str:
    return f"{quote(key, safe='')}:{version}"


def create_group_token(result: AuditResult, requests: Ints, incident_id: str = "") -> str:
    """Return a token for `requests`, which are those that match the current filters and `incident_id`."""
    # `get_request_versions` works row by row, which is too slow for a page that offers 100,000 requests as one group.
    history, cells = result.history, result.ledger.cells
    rows = np.flatnonzero(np.isin(history.request_index, requests))
    digest = hashlib.sha256("\0".join(result.get_keys(requests).to_pylist()).encode())
    for values in (
        cells.attempts[rows],
        cells.result_at[rows],
        cells.first_sent_at[rows],
        history.is_running[requests],
    ):
        digest.update(values.tobytes())
    return f"{_GROUP_PREFIX}{incident_id}:{digest.hexdigest()[:16]}"


def resolve_selection(listing: Listing, parameters: MultiDict[str, str]) -> dict[str, str]:
    """Return the displayed version of each selected key. Raises `LedgerError` if a selected group has changed."""
    result, versions = listing.result, {}
    for token in parameters.getlist("only") or parameters.getlist("selected"):
        name, _, version = token.partition(":")
        if not name.startswith(_GROUP_PREFIX):
            versions[unquote(name)] = version
            continue
        incident_id = name.removeprefix(_GROUP_PREFIX)
        filters = parse_filters(parameters) | ({"incident": incident_id} if incident_id else {})
        requests = np.flatnonzero(listing.match_filters(filters))
        if create_group_token(result, requests, incident_id) != token:
            raise LedgerError("selection_changed")
        versions = (
            dict(zip(result.get_keys(requests).to_pylist(), get_request_versions(result, requests), strict=True))
            | versions
        )
    versions.pop("", None)
    if not versions:
        raise LedgerError("nothing_selected")
    return versions
