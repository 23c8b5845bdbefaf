"""Distinguish a part of a ledger from the unrelated files of a directory. Skipping it could discard evidence."""

import re
from collections.abc import Sequence

from ..model.aliases import normalize_token
from ..model.columns import IDS, MAIN_NAMES, NAMES
from ..tables.matcher import HeaderMatcher
from ..tables.raw_table import RawTable

# A gateway's export can have a key, a status, a time, an error and an amount, but none of these.
_LEDGER_ONLY_COLUMNS = {"applied", "max_attempts", "base_wait_s", "next_wait_s", "checked_at", "first_sent_at"}
_GATEWAY_HEADER = re.compile(
    "^id$|amount|currency|transaction|payment|charge|receipt|message(id|no)|created|금액|거래|결제|승인|발송|수신"
)
_CELL_PATTERNS = {"attempts": r"\d{1,3}", "max_attempts": r"\d{0,4}|inf", "result_at": r"|.*\d[-./:]\s?\d.*|[\d.]{5,}"}


def has_ledger_id(headers: Sequence[str]) -> bool:
    """Return whether `headers` have a ledger's ID column and are not those of a gateway's export."""
    tokens = [normalize_token(header[:200]) for header in headers]
    names = set(map(NAMES.get, tokens))
    if not names.isdisjoint(IDS) and not names.isdisjoint(_LEDGER_ONLY_COLUMNS):
        return True
    return any(MAIN_NAMES.get(token) in IDS for token in tokens) and not any(map(_GATEWAY_HEADER.search, tokens))


def has_ledger_rows(table: RawTable, ledger: RawTable, matcher: HeaderMatcher) -> bool:
    """Return whether `table` has a row with the shape of the rows of `ledger` where its header should be."""
    rows = [row for row in (*table.above, table.headers) if abs(len(row) - len(ledger.headers)) <= 1]
    if not (rows and matcher.score_header(ledger.headers).is_ledger):
        return False
    layout, is_request = matcher.build_layout(ledger.headers), matcher.create_row_predicate(ledger.headers)
    patterns = {layout[name][0][0]: pattern for name, pattern in _CELL_PATTERNS.items() if name in layout}
    return "attempts" in layout and any(
        is_request(row)
        and all(re.fullmatch(patterns.get(i, "(?s).*"), cell.strip()[:50]) for i, cell in enumerate(row))
        for row in rows
    )
