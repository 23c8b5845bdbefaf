"""Give each combination of direction, operation and status in an export its meaning."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from ...config.receipts import ReceiptPolicy
from ...errors import LedgerError
from ...model.aliases import normalize_token
from ...tables.arrays import Ints, Mask
from ...tables.raw_table import RawTable
from ...tables.receipts import EntryStatus, Status
from ...tables.strings import StringColumn, match_pattern, to_string_array

REVERSAL_WORD = "refund|cancel|void|revers|chargeback|returned|환불|취소|반환|환입"
_OPERATION = "(결제|승인|거래|처리|발송|전송|송금|이체|payment|charge|transaction)?"
# "refund failed" and "취소실패" are not included: they imply that the charge was applied.
_FAILURE_WORD = "실패|거절|fail|failed|failure|declined"
_FAILURE = re.compile(f"{_OPERATION}({_FAILURE_WORD})")
_UNFINISHED = re.compile(
    f"({_OPERATION}|입금|환불|refund)(대기중?|진행중|중|pending|processing|inprogress|queued|sending|waiting(for.+)?)"
)
_BOOKKEEPING = re.compile("fees?|payouts?|interest|수수료|정산|이자")
_NOT_FINAL_TEXT = (
    r"(?i)temporar|transient|will (be )?retr|retrying|retry (scheduled|pending)|deferred|duplicat|already|idempoten"
    r"|requeue|re-?schedul|next (attempt|retry|try)|soft.?bounce|time.?out|timed out|unknown|conflict|\b409\b"
    r"|(has|have) been (paid|processed|charged|sent|completed)|(결제|처리|승인|발송) ?(완료)?된"
    r"|시간 ?초과|응답 ?(없|지연)|미확인|일시적|재(시도|전송|발송|처리) ?(예정|중|대기)|중복"
    r"|이미( |결제|처리|승인|완료|발송)|(^|\PL)기 ?(승인|결제|처리)"
)
_RETRY_HEADER = re.compile("willretry|next(retry|attempt|paymentattempt)|retry(at|scheduled)|재시도예정")
_REVERSAL_HEADER = re.compile(
    "(is)?(refunded|cancell?ed|voided|reversed)(at)?|(refund|cancel)(status|amount|date)|(취소|환불)(여부|일시|일자?|금액)"
)
_FALSE = r"(?i)^\s*([-0.,:₩$원 ]*|false|no?|x|null|none|n/a|아니[오요]|없음|정상|미취소|해당 ?없음)\s*$"


class StatusParts(NamedTuple):
    """The parts of each entry's status."""

    operation: StringColumn
    status: StringColumn
    is_status_an_operation: bool  # the export has an operation column only
    direction: Ints
    direction_names: Sequence[str]  # of the negative and the positive direction
    is_refunded: Mask  # its refunded amount is its whole amount
    has_reversal_text: Mask  # its description, or a column such as `cancelled_at`, mentions a reversal


class _Combination(NamedTuple):
    direction: int
    operation: str
    status: str
    is_refunded: bool


def normalize_status(status: str) -> str:
    """Return the form in which a status is compared with the names in a policy."""
    return normalize_token(status).replace("|", "")


def is_failure_status(status: str) -> bool:
    """Return whether `status`, without its operation, is a built-in word for failure."""
    return bool(_FAILURE.fullmatch(normalize_status(status.rpartition("|")[2])))


def classify_statuses(parts: StatusParts, settings: ReceiptPolicy) -> tuple[StringColumn, list[Status]]:
    """Return each entry's status text, and the `Status` of each value of that column."""
    codes, combinations = _list_combinations(parts)
    direction_names = {-1: parts.direction_names[0], 0: "", 1: parts.direction_names[1]}
    meanings, variants = _match_names(combinations, direction_names, parts.is_status_an_operation, settings)
    applied = [one for one, meaning in zip(combinations, meanings, strict=True) if meaning == EntryStatus.APPLIED]
    operations = {one.operation for one in applied}
    applied_words = {word for one in applied for word in _find_reversal_words(one)}
    signed = {(one.direction, one.operation, one.status) for one in combinations if one.direction}
    shows_direction = any((-direction, *rest) in signed for direction, *rest in signed)

    statuses = []
    for one, meaning, variant in zip(combinations, meanings, variants, strict=True):
        token = normalize_status(one.status)
        is_own_operation = one.operation in operations or bool(re.fullmatch(_OPERATION, normalize_token(one.operation)))
        if meaning is None:
            is_failure = _FAILURE.fullmatch(token) and is_own_operation and "*" not in settings.applied
            meaning = EntryStatus.FAILED if is_failure else EntryStatus.UNNAMED
        has_effect = not re.search(_FAILURE_WORD, token)
        is_other = not is_own_operation if one.operation and operations else bool(_BOOKKEEPING.fullmatch(token))
        texts = (direction_names[one.direction] * shows_direction, one.operation, one.status)
        statuses.append(
            Status(
                text="|".join(filter(None, texts)),
                meaning=meaning,
                direction=one.direction * has_effect,
                variant=variant,
                has_reversal_word=meaning == EntryStatus.REVERSED
                or (has_effect and bool(_find_reversal_words(one) - applied_words)),
                is_self_reversed=one.is_refunded and meaning != EntryStatus.APPLIED,
                is_unfinished=meaning != EntryStatus.APPLIED and not is_other and bool(_UNFINISHED.fullmatch(token)),
                is_other_operation=is_other and meaning == EntryStatus.UNNAMED,
            )
        )
    return StringColumn(to_string_array([status.text for status in statuses]), codes), statuses


def find_provisional_failures(status: Ints, columns: Iterable[tuple[str, StringColumn]]) -> Ints:
    """Return the failed entries that have a cell in `columns` which announces a retry or reports a duplicate."""
    failed = np.flatnonzero(status == EntryStatus.FAILED)
    is_provisional = np.zeros(len(failed), bool)
    for header, column in columns:
        cells = StringColumn.encode_array(pc.replace_substring(column.take_rows(failed), "_", " "))
        is_provisional |= cells.expand_values(match_pattern(cells.values, _NOT_FINAL_TEXT))
        if _RETRY_HEADER.search(normalize_token(header)):
            is_provisional |= ~cells.expand_values(match_pattern(cells.values, _FALSE))
    return failed[is_provisional]


def flag_reversal_cells(table: RawTable, used_indices: Collection[int]) -> Mask:
    """Return the rows of `table` that have a value in a column such as `refunded` or 취소일시."""
    is_flagged = np.zeros(table.height, bool)
    for index, (header, column) in enumerate(zip(table.headers, table.columns, strict=True)):
        if index not in used_indices and _REVERSAL_HEADER.fullmatch(normalize_token(header[:200])):
            is_flagged |= column.expand_values(~match_pattern(column.values, _FALSE))
    return is_flagged


def _list_combinations(parts: StatusParts) -> tuple[Ints, list[_Combination]]:
    """Return the distinct combinations, and for each entry the index of its own."""
    operations, statuses = (column.values.to_pylist() for column in (parts.operation, parts.status))
    operation, status = (
        column.expand_values(np.arange(len(column.values))) for column in (parts.operation, parts.status)
    )
    mark = np.where(parts.is_refunded, 2, parts.has_reversal_text)
    shape = (len(operations), len(statuses), 3, 3)
    encoded = pc.dictionary_encode(((operation * shape[1] + status) * 3 + mark) * 3 + parts.direction + 1)
    combinations = []
    for indices in zip(*np.unravel_index(encoded.dictionary.to_numpy(), np.maximum(shape, 1)), strict=True):
        operation_index, status_index, mark_index, direction_index = map(int, indices)
        operation_text, text = operations[operation_index], statuses[status_index]
        if mark_index and not re.search(REVERSAL_WORD, (operation_text + text).lower()):
            text = f"{text}|refunded".lstrip("|")
        combinations.append(_Combination(direction_index - 1, operation_text, text, mark_index == 2))
    return encoded.indices.to_numpy(), combinations


def _find_reversal_words(combination: _Combination) -> set[str]:
    return set(re.findall(REVERSAL_WORD, f"{combination.operation} {combination.status}".lower()))


def _index_names(settings: ReceiptPolicy) -> dict[str, EntryStatus]:
    names: dict[str, EntryStatus] = {}
    for meaning in (EntryStatus.APPLIED, EntryStatus.FAILED, EntryStatus.REVERSED, EntryStatus.UNRELATED):
        for name in getattr(settings, key := meaning.name.lower()):
            if name != "*" and (other := names.setdefault(normalize_status(name), meaning)) != meaning:
                raise LedgerError("receipts_status_conflict", status=name, first=other.name.lower(), second=key)
    return dict.fromkeys(map(normalize_status, settings.unresolved), EntryStatus.UNNAMED) | names


def _match_names(
    combinations: list[_Combination],
    direction_names: Mapping[int, str],
    is_status_an_operation: bool,
    settings: ReceiptPolicy,
) -> tuple[list[EntryStatus | None], list[str | None]]:
    """Return each combination's meaning by the most specific name in `settings`, or None, and its `Status.variant`."""
    names = _index_names(settings)
    tokens = [(normalize_status(one.operation), normalize_status(one.status)) for one in combinations]
    operations_by_status = _group_values((status, operation) for operation, status in tokens)
    directions = _group_values((token, one.direction) for token, one in zip(tokens, combinations, strict=True))
    has_plain_status = not all(map(_find_reversal_words, combinations))
    meaning: EntryStatus | None
    meanings: list[EntryStatus | None] = []
    variants: list[str | None] = []
    for one, (operation, status) in zip(combinations, tokens, strict=True):
        direction = normalize_status(direction_names[one.direction])
        variant = direction if one.direction and {-1, 1} <= directions[operation, status] else None
        if direction and direction + operation + status in names:
            meaning, variant = names[direction + operation + status], None
        elif operation + status in names:
            meaning = names[operation + status]
        elif operation and names.get(operation) == EntryStatus.UNRELATED:
            meaning = EntryStatus.UNRELATED
        elif operation and names.get(operation) == EntryStatus.REVERSED:
            is_final = not (re.search(_FAILURE_WORD, status) or _UNFINISHED.fullmatch(status))
            meaning = EntryStatus.REVERSED if is_final else EntryStatus.UNNAMED
        elif status in names:
            meaning = names[status] if len(operations_by_status[status]) == 1 else EntryStatus.AMBIGUOUS
        elif (
            "*" in settings.applied
            and not (_FAILURE.fullmatch(status) or _UNFINISHED.fullmatch(status))
            and not (has_plain_status and _find_reversal_words(one))
        ):
            meaning, variant = EntryStatus.APPLIED, direction + operation + status * is_status_an_operation or None
        else:
            meaning = None
        meanings.append(meaning)
        variants.append(variant if meaning == EntryStatus.APPLIED else None)
    return meanings, variants


def _group_values[K, V](pairs: Iterable[tuple[K, V]]) -> dict[K, set[V]]:
    groups = defaultdict(set)
    for key, value in pairs:
        groups[key].add(value)
    return groups
