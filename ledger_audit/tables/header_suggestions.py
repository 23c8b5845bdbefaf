"""What an unread header may mean."""

import json
import re
import unicodedata
from collections.abc import Collection, Sequence

from ..config.policy import Policy
from ..model.aliases import normalize_token
from ..model.columns import AMBIGUOUS_NAMES, NAMES, RETRY_COUNTERS, SYNONYMS

# A header that starts with a name of one of these resembles it: "deadline_date", "result_at (CST)".
_PREFIX_COLUMNS = {"request_key", "result_at", "error", "applied", "deadline", "retry_after", "first_sent_at"}
_PREFIX_COLUMNS |= {"checked_at", "next_run_at", "result_id", "manual"}
# The columns whose absence can turn another verdict into a send.
_EVIDENCE_COLUMNS = _PREFIX_COLUMNS | {"max_attempts", "state", "payload_hash"}
_MIN_TYPO_LENGTH = 6
_BUSINESS_KEY = re.compile(
    r"(order|invoice|payment|key|ref|reference|키|주문|인보이스|청구서?|결제)"
    r"|.*(order|invoice|payment|transaction|txn|request|req|주문|인보이스|청구서?|송장|결제|거래|요청)"
    r"(id|no\.?|#|num|number|key|ref|reference|code|번호|키|코드|아이디)"
)

# "Finished at" and "processed on" are absent: job queues also fill them for a failure.
_COMPLETION = re.compile(
    r"(date|is|was)?(resolved|resolution|completed?|completion|closed|fixed|done|settled|paid|resent|reissued"
    r"|reprocessed|replayed|redelivered|delivered|recovered|handled)(on|at|date|time|yn|y/n|flag)?\??"
    r"|(is)?(finished|processed)\??|returnvalue|retrysuccessid"
    r"|(?!.*(미|예정|목표|희망|요청))(?:"
    r"(최종)?(재?처리|조치|해결|종결|해소|복구|재(발송|전송|이체|발행|지급|출고|등록|청구))|.{0,6}완료)"
    r"(일|일자|날짜|여부|유무|y/?n)|.{0,6}(완료|해결|종결)(일시|시각|시간)|(처리|조치)?(완료|해결)"
)


def is_completion_header(header: str) -> bool:
    """Return whether a filled cell under `header` usually marks its row as finished: 처리일, "Resolved on"."""
    return bool(_COMPLETION.fullmatch(normalize_token(header[:100])))


def find_similar_headers(unused_headers: Sequence[str], layout: Collection[str]) -> dict[str, str]:
    """Map each unused header to the column that it names, or to the absent evidence column that it resembles."""
    absent = {token: name for token, name in NAMES.items() if name in _EVIDENCE_COLUMNS and name not in layout}
    prefixes = {token: name for token, name in absent.items() if name in _PREFIX_COLUMNS and token not in SYNONYMS}
    typos = {typo: name for token, name in absent.items() for typo in _list_deletions(token, _MIN_TYPO_LENGTH)}
    matches = {}
    for header in unused_headers:
        token = normalize_token(header[:100])
        names = [
            NAMES.get(token),
            *(name for prefix, name in prefixes.items() if token.startswith(prefix)),
            *map(typos.get, _list_deletions(token, _MIN_TYPO_LENGTH - 1)),
            "request_key" if "request_key" not in layout and _BUSINESS_KEY.fullmatch(token) else None,
        ]
        if name := next(filter(None, names), None):
            matches[header] = name
    return matches


def find_ambiguous_headers(unused_headers: Sequence[str], layout: Collection[str], policy: Policy) -> dict[str, str]:
    """Return the similar headers whose evidence column is neither present nor declared absent by `policy`."""
    settled = {*layout, *policy.columns}
    similar = find_similar_headers(unused_headers, settled) if unused_headers else {}
    return {header: name for header, name in similar.items() if name in _EVIDENCE_COLUMNS and name not in settled}


def find_retry_counters(headers: Sequence[str]) -> dict[str, str]:
    """Return, by ledger column, the policy line that maps it from a header that counts retries."""
    counters = {RETRY_COUNTERS.get(normalize_token(header)): _quote_header(header) for header in headers}
    return {name: f"{name} = {{ from = {header}, add = 1 }}" for name, header in counters.items() if name}


def format_policy_lines(headers: Sequence[str], layout: Collection[str]) -> dict[str, str]:
    """Return a line for `[columns]` for each absent column that a header may mean. A comment has its other meaning."""
    lines = {}
    for header in headers:
        if name := AMBIGUOUS_NAMES.get(normalize_token(header)):
            quoted = _quote_header(header)
            other = f"next_wait_s = {quoted}" if name == "base_wait_s" else f"{name} = {{ from = {quoted}, add = 1 }}"
            lines[name] = f"{name} = {quoted}  # {other}"
    return {name: line for name, line in (lines | find_retry_counters(headers)).items() if name not in layout}


def _quote_header(header: str) -> str:
    return json.dumps(" ".join(header.split()), ensure_ascii=False)


def _list_deletions(token: str, min_length: int) -> list[str]:
    """Return `token` with at most one letter deleted. Two tokens share one of these if one typo separates them."""
    letters = unicodedata.normalize("NFD", token)
    return [letters[:i] + letters[i + 1 :] for i in range(len(letters) + 1)] if len(letters) >= min_length else []
