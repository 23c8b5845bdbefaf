"""Find the header row, and map its cells to ledger columns."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import timedelta, timezone, tzinfo
from functools import cache, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from ..config.policy import PRESETS, Policy, load_policy
from ..errors import LedgerError
from ..model.aliases import find_closest_match, normalize_token
from ..model.columns import ALIASES, COLUMNS, IDS, KNOWN, MAIN_NAMES, NAMES, RETRY_COUNTERS, get_column_letter
from ..redaction import redact_text
from .header_suggestions import format_policy_lines

# Ledger column -> the parts that are joined -> the table columns of a part, of which the first non-null is used.
type Layout = dict[str, list[list[int]]]

_ZONE_SUFFIX = re.compile(
    r"(.+?)[ _(\[]+(?:(?P<korea>kst|jst|한국 ?(?:시[간각]|표준시))|(?P<region>[a-z]+/[a-z_]+)"
    r"|(?:utc|gmt|(?=[+-]\d))(?:(?P<sign>[+-])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?)?)[)\] ]*",
    re.IGNORECASE,
)


class HeaderScore(NamedTuple):
    """How closely a row matches a ledger header. Larger is better."""

    is_ledger: bool
    known: int
    filled: int
    has_id: bool


def split_zone_suffix(header: str) -> tuple[str, tzinfo | None]:
    """Split a header such as "result_at (UTC)" into its name and its time zone, if it has one."""
    if match := _ZONE_SUFFIX.fullmatch(collapse_whitespace(header[:200])):
        if match["korea"] or match["region"]:
            with suppress(KeyError, ValueError, OSError):
                return match[1], ZoneInfo(match["region"] or "Asia/Seoul")
        else:
            offset = timedelta(hours=int(match["hours"] or 0), minutes=int(match["minutes"] or 0))
            return match[1], timezone(-offset if match["sign"] == "-" else offset)
    return header, None


@lru_cache(maxsize=4096)
def _normalize_header(header: str) -> str:
    """Return the token of `header`, without the zone suffix if it is a time column's."""
    token = normalize_token(split_zone_suffix(header)[0])
    return token if token in NAMES and KNOWN[NAMES[token]].kind == "time" else normalize_token(header)


def find_source_indices(tokens: Sequence[str], source: str) -> list[int]:
    """Return the indices of a policy's `source` in normalized headers. "a|b" is either; a final "?" is optional."""
    names = [source] if normalize_token(source) in tokens else source.removesuffix("?").split("|")
    return [i for name in map(normalize_token, names) for i, token in enumerate(tokens) if token == name]


def score_header(row: Sequence[str], policy: Policy) -> HeaderScore:
    """Score `row` as a header, counting the headers that `policy` maps."""
    tokens = [_normalize_header(cell[:200]) for cell in row]
    names = {NAMES[token] for token in tokens if token in NAMES} - policy.columns.keys()
    if policy.columns:  # a mapping names a header with its zone suffix
        tokens = [normalize_token(cell[:200]) for cell in row]
    names |= {n for n, mapping in policy.columns.items() if any(find_source_indices(tokens, s) for s in mapping.names)}
    known_count = len(names) + sum(cell in RETRY_COUNTERS for cell in tokens)
    has_id = not names.isdisjoint(IDS)
    # Without a count, most of the mapped columns must confirm the header: an order list has the key too.
    required = {name for name, mapping in policy.columns.items() if not mapping.is_optional}
    is_uncounted = _is_count_optional(policy) and len(names) > 1 and 2 * len(names & required) >= len(required)
    is_ledger = has_id and ("attempts" in names or is_uncounted)
    return HeaderScore(is_ledger, known_count, sum(map(bool, tokens)), has_id)


def _is_count_optional(policy: Policy) -> bool:
    return "attempts" in policy.columns and policy.columns["attempts"].is_optional


def detect_language(headers: Sequence[str]) -> str | None:
    """Return the language of most known headers, or None if there are none."""
    known = [header for header in map(normalize_token, headers) if header in NAMES or header in RETRY_COUNTERS]
    return ("en" if 2 * sum(map(str.isascii, known)) > len(known) else "ko") if known else None


def build_layout(headers: Sequence[str], policy: Policy) -> Layout:
    """Map `headers` to ledger columns. Raise `LedgerError` if they are ambiguous or not a ledger's."""
    tokens = list(map(normalize_token, headers))
    mapped = {
        name: [_find_mapped_indices(headers, tokens, name, source) for source in mapping.names]
        for name, mapping in policy.columns.items()
    }
    mapped_indices = get_column_indices(mapped, mapped)
    layout: Layout = {}
    for name in KNOWN:
        parts = mapped[name] if name in mapped else [find_named_indices(headers, name, mapped_indices)]
        if parts := [part for part in parts if part]:
            layout[name] = parts
    if ("attempts" not in layout and not _is_count_optional(policy)) or layout.keys().isdisjoint(IDS):
        raise _create_header_error(headers, layout)
    # An attempt log has a ledger's required headers, but its verdicts are wrong without its preset.
    is_complete = "request_key" in layout and ("max_attempts" in layout or "max_attempts" in policy.defaults)
    if not is_complete and not policy.columns and (export := find_export_preset(headers)):
        raise LedgerError("looks_like_export", name=export)
    return layout


def get_column_indices(layout: Layout, columns: Iterable[str]) -> set[int]:
    return {index for name in columns for part in layout.get(name, ()) for index in part}


def create_row_predicate(headers: Sequence[str], layout: Layout) -> Callable[[Sequence[str]], bool]:
    """Return a predicate that distinguishes a request row from a title or free text."""
    if "attempts" not in layout:
        return lambda cells: False
    key, attempts = (layout[name][0][0] for name in (next(name for name in IDS if name in layout), "attempts"))

    def is_row(cells: Sequence[str]) -> bool:
        filled = {index for index, cell in enumerate(cells[: len(headers)]) if cell.strip()}
        has_enough = {key, attempts} <= filled and len(filled) >= min(len(layout), 4)
        return has_enough and cells[attempts].strip().isdigit() and not all(map(str.isdigit, filter(None, cells)))

    return is_row


def collapse_whitespace(header: str) -> str:
    return " ".join(header.split())


def _find_mapped_indices(headers: Sequence[str], tokens: list[str], name: str, source: str) -> list[int]:
    matches = find_source_indices(tokens, source)
    if not matches and not source.endswith("?"):
        nearest = find_closest_match(source, headers)
        raise LedgerError("mapped_column_absent", column=name, source=source, nearest=nearest)
    for index in matches:
        if (first := tokens.index(tokens[index])) != index:
            raise _create_duplicate_error(headers, name, first, index)
    return matches


def find_named_indices(headers: Sequence[str], name: str, mapped_indices: set[int]) -> list[int]:
    """A main name outranks an alias, and an alias a synonym. Of two synonyms, neither is read."""
    tokens = {i: token for i, header in enumerate(headers) if NAMES.get(token := _normalize_header(header)) == name}
    for names in (MAIN_NAMES, ALIASES):
        if matches := [index for index, token in tokens.items() if token in names]:
            if len(matches) > 1:
                raise _create_duplicate_error(headers, name, *matches[:2])
            return matches
    synonyms = list(tokens.keys() - mapped_indices)
    return synonyms if len(synonyms) == 1 else []


def _create_duplicate_error(headers: Sequence[str], name: str, *indices: int) -> LedgerError:
    first, second = (f'"{headers[index]}" ({get_column_letter(index)})' for index in indices)
    return LedgerError("two_headers", column=name, first=first, second=second)


def _create_header_error(headers: Sequence[str], layout: Layout) -> LedgerError:
    if export := find_export_preset(headers):
        return LedgerError("looks_like_export", name=export)
    if "attempts" in (lines := format_policy_lines(headers, layout)):
        code = "counts_retries" if "add = 1" in lines["attempts"].partition("#")[0] else "unclear_headers"
        return LedgerError(code, lines="\n".join(lines.values()))
    labels = [redact_text(collapse_whitespace(header))[:30] for header in headers if header.strip()]
    if not labels:
        return LedgerError("empty")
    header_list = ", ".join(labels[:12]) + (", …" if len(labels) > 12 else "")
    code = "no_ledger" if not layout.keys() & COLUMNS else "no_id" if "attempts" in layout else "no_attempts"
    return LedgerError(code, headers=header_list)


def find_export_preset(headers: Sequence[str]) -> str | None:
    """Return the preset whose required columns are all in `headers`."""
    tokens = list(map(normalize_token, headers))
    for name in PRESETS:
        sources = _list_preset_sources(name)
        if sources and all(source.endswith("?") or find_source_indices(tokens, source) for source in sources):
            return name
    return None


@cache
def _list_preset_sources(name: str) -> list[str]:
    return [source for mapping in load_policy([name]).columns.values() for source in mapping.names]
