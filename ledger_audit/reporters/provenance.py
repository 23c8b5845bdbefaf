"""What an audit read and assumed: sources, policies, journal and settings."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..parsing.rows import list_skipped_rows
from ..tables.findings import count_by_rule
from .formatting import format_quantity

if TYPE_CHECKING:
    from .summary import Summary


def list_assumptions(summary: Summary, max_names: int | None = None) -> dict[str, str]:
    """Return labelled assumptions. Each list of files is cut to `max_names`."""
    result, translate, wording = summary.result, summary.translate, summary.wording
    policy, sources = result.policy, [result.ledger.sources[index] for index in wording.used_sources]

    def join_names(names: list[str]) -> str:
        shown = names[:max_names]
        text = ", ".join(shown)
        return text if shown == names else translate("summary.and_more", names=text, count=len(names) - len(shown))

    defaults = [f"{wording.get_header(name)} {format_quantity(translate, n)}" for name, n in policy.defaults.items()]
    ignored = [f"{summary.get_rule_name(rule)} {count:,}" for rule, count in count_by_rule(result.ignored).items()]
    skipped_row_count = sum(source.skipped_row_count for source in sources)
    named: dict[str, list[str]] = {}
    for source in sources:
        prefix = f"{source.table.sheet or source.table.name}:" * (len(sources) > 1)
        for kind, numbers in list_skipped_rows(source).items():
            named.setdefault(f"skipped_{kind}", []).extend(f"{prefix}{number}" for number in numbers)
    skipped_row_count -= sum(map(len, named.values()))
    assumed = {
        "sources": join_names([wording.source_labels[index] for index in wording.used_sources]) * (len(sources) > 1),
        "skipped_files": join_names(
            [f"{name} ({translate(f'skip_cause.{cause}')})" for name, cause in summary.skipped]
        ),
        "policy": ", ".join(policy.names) or translate("assumed.default_policy"),
        "journal": summary.journal_name,
        "blanks": ", ".join(defaults),
        "safe_to_repeat": translate("assumed.yes")
        if policy.safe_to_repeat
        else join_names([name for name, workflow in policy.workflows.items() if workflow.safe_to_repeat]),
        "zone": str(result.zone),
        "encoding": ", ".join(dict.fromkeys(source.table.encoding for source in sources if source.table.encoding)),
        "sheet": len(sources) == 1 and sources[0].table.sheet,
        "skipped": skipped_row_count and f"{skipped_row_count:,}",
        **{key: join_names(names) for key, names in named.items()},
        "ignored": ", ".join(ignored),
    }
    return {translate(f"assumed.{key}"): str(value) for key, value in assumed.items() if value}


def list_provenance(summary: Summary) -> dict[str, str]:
    """Return the assumptions and every other setting needed to reproduce the audit."""
    policy, translate = summary.result.policy, summary.translate
    backoff, tables = policy.backoff, {source.table.name: source.table for source in summary.result.ledger.sources}
    settings = {
        "factor": format_quantity(translate, backoff.factor),
        "cap_s": format_quantity(translate, backoff.cap_s),
        "floor_s": backoff.floor_s and format_quantity(translate, backoff.floor_s),
        "jitter": backoff.has_jitter and f"×{backoff.jitter[0]:g}–{backoff.jitter[1]:g} +{backoff.jitter_add_s:g}",
        "settle_s": format_quantity(translate, policy.settle_s),
        "atomic_attempts": policy.atomic_attempts and translate("assumed.yes"),
        "key_ttl_s": policy.key_ttl_s < np.inf and format_quantity(translate, policy.key_ttl_s),
        "workflows": ", ".join(policy.workflows),
        "not_checked": summary.not_checked,
        "file": len(tables) == 1 and summary.file,
    }
    lines = list_assumptions(summary) | {
        translate(f"assumed.{k}"): str(value) for k, value in settings.items() if value
    }
    for name, table in tables.items():
        if table.sha256:
            lines[translate("assumed.sha256") + f" ({name})" * (len(tables) > 1)] = table.sha256
    return lines


def serialize_assumptions(summary: Summary, source_indices: list[int]) -> dict[str, Any]:
    """Return the `assumed` object of the JSON document for these sources."""
    result, sources = summary.result, summary.result.ledger.sources
    table = sources[source_indices[0]].table
    return {
        "policy": result.policy.names,
        "timezone": str(result.zone),
        "encoding": table.encoding,
        "sheet": table.sheet,
        "skipped_rows": sum(sources[index].skipped_row_count for index in source_indices),
        "journal": summary.journal_name,
        "sources": [
            {"name": s.table.name, "sheet": s.table.sheet, "rows": len(s.row_indices), "sha256": s.table.sha256}
            for s in sources
        ],
        "skipped_files": [{"name": name, "cause": cause} for name, cause in summary.skipped],
    }
