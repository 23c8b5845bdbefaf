"""What a reader needs to know about the table that it is looking for."""

from collections.abc import Callable, Sequence
from functools import cached_property

from ..config.policy import Policy
from ..model.aliases import normalize_token
from ..model.columns import NAMES
from .header_suggestions import find_retry_counters
from .headers import (
    HeaderScore,
    Layout,
    build_layout,
    create_row_predicate,
    find_export_preset,
    score_header,
)

_MIN_KNOWN_HEADERS = 7


class HeaderMatcher:
    """Recognizes a ledger's header under `policy`. For another table, override `score_header` and `build_layout`."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    def score_header(self, row: Sequence[str]) -> HeaderScore:
        """Score `row` as a header. `is_ledger` accepts it."""
        return score_header(row, self.policy)

    def build_layout(self, headers: Sequence[str]) -> Layout:
        """Map an accepted header to ledger columns. Readers apply number formats to its ID and time columns."""
        return build_layout(headers, self.policy)

    def find_header(self, rows: Sequence[Sequence[str]]) -> tuple[HeaderScore, int]:
        """Return the score and index of the first accepted header in `rows`, or else of the closest match."""
        best = (HeaderScore(False, 0, 0, False), 0)
        for index, row in enumerate(rows):
            candidate = self.score_header(row)
            if best[0].is_ledger:
                # A header merged over two rows has its full set of names on the lower one.
                return (candidate, index) if candidate[:2] > best[0][:2] else best
            if candidate > best[0]:
                best = (candidate, index)
        return best

    def is_candidate(self, headers: Sequence[str]) -> bool:
        """Return whether `headers` are accepted, or so close that skipping their table could discard evidence."""
        score = self.score_header(headers)
        return (
            score.is_ledger
            or score.known >= _MIN_KNOWN_HEADERS
            or (score.has_id and "attempts" in find_retry_counters(headers))
            or score_header(headers, Policy()).is_ledger
            or bool(find_export_preset(headers))
        )

    def create_row_predicate(self, headers: Sequence[str]) -> Callable[[Sequence[str]], bool]:
        """Return a predicate that distinguishes a data row from free text."""
        layout = self.build_layout(headers) if self.score_header(headers).is_ledger else {}
        return create_row_predicate(headers, layout) if "attempts" in layout else lambda row: len(row) >= len(headers)

    def get_default_headers(self) -> list[str]:
        """Return the headers of a source that has no records, and so no header of its own."""
        columns = self.policy.columns
        mapped = [name.removesuffix("?").split("|")[0] for mapping in columns.values() for name in mapping.names]
        return list(dict.fromkeys(mapped + [name for name in ("request_key", "attempts") if name not in columns]))

    def is_referenced(self, path: str) -> bool:
        """Return whether the dotted `path` may be, or may contain, a known column or one that the policy names."""
        return normalize_token(path) in self._references

    @cached_property
    def _references(self) -> str:
        return "".join([*NAMES, normalize_token(repr(self.policy))])
