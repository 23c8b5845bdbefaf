"""Aggregate the requests that the static page omits, so that its filters still show true counts."""

from typing import Any

import numpy as np
import pyarrow as pa

from ...model.enums import NULL, Verdict, get_slug
from ...tables.strings import to_string_array
from ...triage.changes import ChangeKind
from ...triage.queue import Section
from .listing import Item, Listing
from .requests import truncate_to_list


def count_unlisted_requests(
    listing: Listing, items: dict[Section, list[Item]], max_owners: int
) -> list[dict[str, Any]]:
    """Return the `count` and `amount` of the requests outside `items`, by distinct combination of filter values."""
    result, triage, last = listing.result, listing.summary.triage, listing.result.history.last
    listed_items = [item for section_items in items.values() for item in section_items]
    is_unlisted = listing.match_filters({})
    for item in listed_items:
        is_unlisted[item.requests] = False
    if not is_unlisted.any():
        return []
    owners = triage.owners[:max_owners]
    owner_names = truncate_to_list(to_string_array([owner.name for owner in owners]))
    name_by_owner = {owner.code: name for owner, name in zip(owners, owner_names, strict=True)}
    id_by_incident = {item.incident: listing.incident_ids[item.incident] for item in listed_items if item.incident >= 0}
    incidents, rules = listing.incidents.of_request, list(result.findings.count_by_rule())
    # Values without a link on the page share one code, which bounds the number of groups.
    codes = {
        "section": listing.queue.section,
        "verdict": result.decisions.verdict,
        "owner": np.where(np.isin(last.owner, list(name_by_owner)), last.owner, NULL - 1),
        "incident": np.where(np.isin(incidents, list(id_by_incident)), incidents, NULL),
        "change": triage.changes.of_request if triage.changes else np.full(len(last), NULL),
    } | {rule: listing.match_filter("rule", rule) for rule in rules}
    columns = {name: values[is_unlisted] for name, values in codes.items()}
    table = pa.table(columns | {"amount": pa.array(last.amount[is_unlisted], from_pandas=True)})
    groups = table.group_by(list(codes), use_threads=False).aggregate([([], "count_all"), ("amount", "sum")])
    return [
        {
            "section": get_slug(Section(group["section"])),
            "verdict": get_slug(Verdict(group["verdict"])),
            "owner": name_by_owner.get(group["owner"]),
            "incident": id_by_incident.get(group["incident"]),
            "change": get_slug(ChangeKind(group["change"])) if group["change"] >= 0 else None,
            "rule": " ".join(rule for rule in rules if group[rule]),
            "count": group["count_all"],
            "amount": "" if group["amount_sum"] is None else str(group["amount_sum"]),
        }
        for group in groups.to_pylist()
    ]
