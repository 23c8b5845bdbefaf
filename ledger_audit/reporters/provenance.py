"""What an audit read and assumed: sources, policies, journal and settings."""

from typing import Any

import numpy as np

from ..i18n.translator import Translator
from ..parsing.rows import list_skipped_rows
from ..pipeline import AuditInputs
from ..tables.findings import count_by_rule
from ..triage import Triage
from .formatting import format_quantity
from .locations import get_short_names
from .wording import Wording


class Provenance:
    """`inputs` is None for an audit of tables that were already in memory."""

    def __init__(self, triage: Triage, lang: str, inputs: AuditInputs | None = None) -> None:
        self.triage, self.result, self.inputs = triage, triage.result, inputs
        self.translate = Translator(lang)
        self.wording = Wording(triage, self.translate)
        self.skipped = inputs.skipped if inputs else []
        self.journal_name = inputs.journal_name if inputs else None
        names = list(dict.fromkeys(source.table.name for source in self.result.ledger.sources))
        # The sources that the user named. A journal that was found beside them is not one.
        self.source_names = [name for name in names if name != self.journal_name] or names
        self.source_name = self._join_names(self.source_names)
        self.file = self._join_names(get_short_names(self.source_names))

    def _join_names(self, names: list[str]) -> str:
        return (
            self.translate("summary.and_more", names=names[0], count=len(names) - 1) if names[2:] else ", ".join(names)
        )

    @property
    def not_checked(self) -> str:
        return ", ".join(map(self.get_rule_title, self.result.not_checked))

    def get_rule_title(self, rule: str) -> str:
        return self.translate(f"rule.{rule}.title")

    def get_rule_name(self, rule: str) -> str:
        """Return the title of `rule` with its slug, which `explain` and `ignore` accept."""
        return rule if (title := self.get_rule_title(rule)) == rule else f"{title} ({rule})"

    def describe_assumptions(self, max_names: int | None = None) -> str:
        assumed = " · ".join(f"{name} {value}" for name, value in self.list_assumptions(max_names).items())
        return f"{self.translate('label.assumed')}: {assumed}"

    @property
    def has_implicit_inputs(self) -> bool:
        """Whether the audit used or skipped a file that the user did not name."""
        named = self.inputs.options.policy if self.inputs else ()
        return bool(self.skipped or self.journal_name or len(self.result.policy.names) > len(named))

    def list_assumptions(self, max_names: int | None = None) -> dict[str, str]:
        """Return labelled assumptions. Each list of files is cut to `max_names`."""
        result, translate, wording = self.result, self.translate, self.wording
        policy, sources = result.policy, [result.ledger.sources[index] for index in wording.used_sources]

        def join_names(names: list[str]) -> str:
            shown = names[:max_names]
            text = ", ".join(shown)
            return text if shown == names else translate("summary.and_more", names=text, count=len(names) - len(shown))

        defaults = [
            f"{wording.get_header(name)} {format_quantity(translate, n)}" for name, n in policy.defaults.items()
        ]
        ignored = [f"{self.get_rule_name(rule)} {count:,}" for rule, count in count_by_rule(result.ignored).items()]
        skipped_row_count = sum(source.skipped_row_count for source in sources)
        named: dict[str, list[str]] = {}
        for source in sources:
            prefix = f"{source.table.sheet or source.table.name}:" if len(sources) > 1 else ""
            for kind, numbers in list_skipped_rows(source).items():
                named.setdefault(f"skipped_{kind}", []).extend(f"{prefix}{number}" for number in numbers)
        skipped_row_count -= sum(map(len, named.values()))
        assumed = {
            "sources": len(sources) > 1 and join_names([wording.source_labels[i] for i in wording.used_sources]),
            "skipped_files": join_names(
                [f"{name} ({translate(f'skip_cause.{cause}')})" for name, cause in self.skipped]
            ),
            "policy": ", ".join(policy.names) or translate("assumed.default_policy"),
            "journal": self.journal_name,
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

    def list_provenance(self) -> dict[str, str]:
        """Return the assumptions and every other setting needed to reproduce the audit."""
        policy, translate = self.result.policy, self.translate
        backoff, tables = policy.backoff, {source.table.name: source.table for source in self.result.ledger.sources}
        settings = {
            "factor": format_quantity(translate, backoff.factor),
            "cap_s": format_quantity(translate, backoff.cap_s),
            "floor_s": backoff.floor_s and format_quantity(translate, backoff.floor_s),
            "jitter": backoff.has_jitter and f"×{backoff.jitter[0]:g}–{backoff.jitter[1]:g} +{backoff.jitter_add_s:g}",
            "settle_s": format_quantity(translate, policy.settle_s),
            "atomic_attempts": policy.atomic_attempts and translate("assumed.yes"),
            "key_ttl_s": policy.key_ttl_s < np.inf and format_quantity(translate, policy.key_ttl_s),
            "workflows": ", ".join(policy.workflows),
            "not_checked": self.not_checked,
            "file": len(tables) == 1 and self.file,
        }
        lines = self.list_assumptions() | {
            translate(f"assumed.{k}"): str(value) for k, value in settings.items() if value
        }
        for name, table in tables.items():
            if table.sha256:
                lines[translate("assumed.sha256") + (f" ({name})" if len(tables) > 1 else "")] = table.sha256
        return lines

    def serialize_assumptions(self, source_indices: list[int]) -> dict[str, Any]:
        """Return the `assumed` object of the JSON document for these sources."""
        result, sources = self.result, self.result.ledger.sources
        table = sources[source_indices[0]].table
        return {
            "policy": result.policy.names,
            "timezone": str(result.zone),
            "encoding": table.encoding,
            "sheet": table.sheet,
            "skipped_rows": sum(sources[index].skipped_row_count for index in source_indices),
            "journal": self.journal_name,
            "sources": [
                {"name": s.table.name, "sheet": s.table.sheet, "rows": len(s.row_indices), "sha256": s.table.sha256}
                for s in sources
            ],
            "skipped_files": [{"name": name, "cause": cause} for name, cause in self.skipped],
        }
