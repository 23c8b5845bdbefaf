"""Keys that another journal in the ledger's directory knows, as after Save As or a sync conflict."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ..engine.resolution import resolve_facts
from ..errors import LedgerError
from ..evidence.events import list_recordings
from ..evidence.facts import CURRENT, get_position
from ..evidence.observations import KEY, RowEvent, concatenate_rows, get_texts, select_current_rows
from ..evidence.retractions import apply_retractions
from ..evidence.versions import list_version_facts
from ..model.enums import Applied
from ..tables.keys import normalize_keys
from ..tables.ledger import Ledger
from ..tables.strings import Strings, find_text_indices, to_numpy, to_string_array
from ..tables.typed import Defect
from .inputs import AuditInputs
from .removed_rows import RemovedRows


def find_journal_defects(ledger: Ledger, inputs: AuditInputs) -> Iterator[Defect]:
    """Cover the rows whose key a journal that was not read has recorded, or has observed as applied or unknown."""
    rows = np.flatnonzero(ledger.cells.applied != Applied.YES) if inputs.journals.other_paths else np.zeros(0, int)
    keys = normalize_keys(ledger.get_text("request_key").take_rows(rows))
    for path in inputs.journals.other_paths:
        try:
            is_shared = (
                find_text_indices(keys, normalize_keys(to_string_array(_list_keys(path, keys, ledger, inputs)))) >= 0
            )
        except LedgerError as error:
            raise LedgerError("other_journal_unreadable", cause=error) from None
        if is_shared.any():
            yield Defect("other_journal", rows[is_shared], None, None, path)


def _list_keys(path: str, candidates: Strings, ledger: Ledger, inputs: AuditInputs) -> list[str]:
    from ..evidence.store import read_evidence
    from ..sources.journal import read_journal_keys

    tracking, events, _ = read_evidence(path)
    keys = read_journal_keys(path) + [change.key for each in list_recordings(events) for change in each.changes]
    rows = concatenate_rows([tracking.read_first_rows(), tracking.changes])
    rows = rows.filter(find_text_indices(normalize_keys(get_texts(rows, KEY)), candidates) >= 0)
    current = select_current_rows(rows).drop_columns("position")
    current = current.append_column("position", pa.repeat(CURRENT - 1, len(current)))
    removed = apply_retractions(rows.filter(to_numpy(rows["change"]) == RowEvent.REMOVED), events)
    versions = RemovedRows(concatenate_rows([removed, current]), ledger.sources[:1], path, inputs.options.read_options)
    for key, each in versions.group_versions(np.arange(len(versions.rows))).items():
        facts = sorted(list_version_facts(each), key=get_position)
        if key and resolve_facts(facts, 0, inputs.policy, inputs.now).outcome != Applied.NO:
            keys.append(key)
    return keys
