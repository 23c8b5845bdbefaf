"""Find a receipts export's header row, and its key, status, time, amount and ID columns."""

import re
from collections.abc import Callable, Collection, Sequence

import numpy as np
import pyarrow.compute as pc

from ...config.receipts import ReceiptPolicy
from ...errors import LedgerError
from ...model.aliases import normalize_token
from ...model.columns import DAMAGE, NAMES
from ...tables.headers import HeaderScore, Layout
from ...tables.keys import normalize_keys
from ...tables.matcher import HeaderMatcher
from ...tables.raw_table import RawTable
from ...tables.strings import Strings, is_empty, match_pattern
from .keys import split_words
from .statuses import REVERSAL_WORD, normalize_status
from .times import add_zone_column, detect_time_columns

ROLES = ("key", "status", "time", "amount", "id")
_AMOUNT_ROLES = ("amount", "debit", "credit", "refunded")
_SAMPLE_SIZE = 5000

# In order of preference.
_HEADERS = {
    "key": """
        요청키 멱등키 request_key idempotency_key 주문번호 상점주문번호 가맹점주문번호 고객사주문번호 주문ID
        order_id order_no order_number order merchant_uid moid merchant_reference client_reference_id reference
        external_id invoice_id invoice_number invoice key
    """,
    "status": """
        거래상태 결제상태 처리상태 승인상태 환불상태 발송상태 상태 거래결과 처리결과 발송결과 전송결과 결과
        status state result outcome event status_code result_code 결과코드
    """,
    "operation": """
        거래구분 거래유형 거래종류 승인구분 입출금구분 입출구분 구분 유형 transaction_type record_type event_type
        reporting_category type kind operation direction debit/credit credit/debit dr/cr cr/dr credit_debit_indicator
    """,
    "time": """
        거래일시 결제일시 승인일시 처리일시 환불일시 발송일시 전송일시 이체일시 등록일시 생성일시 요청일시 일시
        created_at created created_date creation_date date_created create_time requested_at timestamp datetime
        transaction_time transaction_at processed_at paid_at
        approved_at sent_at 거래시각 거래시간 결제시각 결제시간 승인시각 승인시간 처리시각 처리시간 발송시각
        발송시간 시각 시간 time at
    """,
    "date": """
        거래일자 거래일 결제일자 결제일 승인일자 승인일 처리일자 처리일 발송일자 발송일 일자 날짜
        transaction_date date
    """,
    "amount": """
        거래금액 결제금액 승인금액 환불금액 이체금액 금액 amount transaction_amount total_amount gross total
        amount.total amount.value
    """,
    "debit": "출금액 출금금액 출금 찾으신금액 지급금액 debit debit_amount gross_debit withdrawal withdrawals paid_out",
    "credit": "입금액 입금금액 입금 맡기신금액 credit credit_amount gross_credit deposit deposits paid_in",
    "refunded": "amount_refunded refunded_amount amount.cancelled",
    "id": """
        거래번호 거래ID 거래고유번호 승인번호 결제번호 결제키 환불번호 메시지ID transaction_id txn_id tid
        transaction_key psp_reference
        payment_id payment_key imp_uid charge_id refund_id receipt_id message_id approval_no id
    """,
    "counter": "no no. # 번호 순번 연번 seq index row",
}
_TOKENS = {role: list(map(normalize_token, names.split())) for role, names in _HEADERS.items()}
_TOKENS["time"] += _TOKENS["date"]


def _normalize_header(header: str) -> str:
    """Return the token of `header` without a unit or zone suffix, as in `Created (UTC)`."""
    return normalize_token(re.sub(r"(?<=.)[(\[][^()\[\]]*[)\]]\s*$", "", header[:200]))


def _find_indices(tokens: list[str], role: str, parents: Collection[str] | None = None) -> list[int]:
    """Return the columns with a header of `role`, then the nested fields with one, under `parents` if given."""
    indices = [index for name in _TOKENS[role] for index, token in enumerate(tokens) if token == name]
    nested = [
        (parent.count("."), _TOKENS[role].index(leaf), index)
        for index, (parent, _, leaf) in enumerate(token.rpartition(".") for token in tokens)
        if parent and leaf in _TOKENS[role] and (parents is None or parent in parents)
    ]
    indices += [index for *_, index in sorted(nested)]
    if role == "status":
        indices += [index for index, token in enumerate(tokens) if token.endswith(("상태", "status"))]
    return list(dict.fromkeys(indices))


class ReceiptsMatcher(HeaderMatcher):
    """Takes as the header the row with the most known names, or else with the most cells that have no digit."""

    def score_header(self, row: Sequence[str]) -> HeaderScore:
        settings = [one.receipts for one in (self.policy, *self.policy.workflows.values())]
        names = {_normalize_header(name) for one in settings for role in ROLES for name in getattr(one, role) or ()}
        tokens = [token for token in map(_normalize_header, row) if token]
        tokens = [token if token in names else token.rpartition(".")[2] for token in tokens]
        known_count = len(names.union(*_TOKENS.values()).intersection(tokens))
        has_key = not set(tokens).isdisjoint(_TOKENS["key"])
        return HeaderScore(bool(tokens), known_count, sum(not re.search(r"\d", token) for token in tokens), has_key)

    def find_header(self, rows: Sequence[Sequence[str]]) -> tuple[HeaderScore, int]:
        scores = list(map(self.score_header, rows or [[]]))
        return max(scores), scores.index(max(scores))

    def build_layout(self, headers: Sequence[str]) -> Layout:
        tokens = list(map(_normalize_header, headers))
        times = _find_indices(tokens, "time")
        amounts = [index for role in _AMOUNT_ROLES for index in _find_indices(tokens, role)]
        return {"request_key": [[i] for i in range(len(headers)) if i not in times + amounts], "result_at": [times]}

    def get_default_headers(self) -> list[str]:
        return list(self.policy.receipts.key or ["key"])

    def is_referenced(self, path: str) -> bool:
        return True  # any field may be the key


def find_damage_indices(table: RawTable) -> list[int]:
    """Return the columns in which the reader put surplus cells and broken lines."""
    names = {column.name for column in DAMAGE}
    return [index for index, header in enumerate(table.headers) if NAMES.get(normalize_token(header)) in names]


def list_key_candidates(table: RawTable, columns: dict[str, list[int]]) -> list[int]:
    """Return the columns that may have keys. A row counter or an amount can equal a numeric key by chance."""
    tokens = list(map(_normalize_header, table.headers))
    excluded = [index for role in ("key", "status", "time", "amount") for index in columns.get(role, ())]
    excluded += [index for role in ("counter", *_AMOUNT_ROLES) for index in _find_indices(tokens, role, ())]
    excluded += find_damage_indices(table)
    return [index for index in range(len(tokens)) if index not in excluded]


def detect_columns(table: RawTable, settings: ReceiptPolicy, ledger_keys: Strings) -> dict[str, list[int]]:
    """Return the column indices of each role: those that `settings` names, or else those detected."""
    tokens = list(map(_normalize_header, table.headers))
    columns = {
        role: [_find_named_column(table, role, name) for name in names]
        for role in ROLES
        if (names := getattr(settings, role)) is not None
    }
    if "amount" not in columns:
        debits, credits = (_find_indices(tokens, role)[:1] for role in ("debit", "credit"))
        columns["amount"] = debits + credits if debits and credits else _find_indices(tokens, "amount")[:1]
    if "time" not in columns:
        others = [index for index in list_key_candidates(table, columns) if index not in _find_indices(tokens, "key")]
        columns["time"] = detect_time_columns(table, _find_indices(tokens, "time"), others)
    columns["time"] = add_zone_column(table, columns["time"])
    if "status" not in columns:
        columns["status"] = _detect_status(table, tokens, settings)
    # `customer.id` and `method.type` describe another object than the entry.
    parents = {tokens[index].rpartition(".")[0] for index in columns["time"] + columns["status"]}
    if settings.status is None or len(settings.status) == 1:
        used = [index for indices in columns.values() for index in indices]
        operations = [index for index in _find_indices(tokens, "operation", parents) if index not in used]
        columns["status"] = _detect_operation(table, operations) + columns["status"]
    if "key" not in columns:
        columns["key"] = _detect_key(table, list_key_candidates(table, columns), tokens, ledger_keys)
    columns.setdefault("id", [i for i in _find_indices(tokens, "id", parents) if i not in columns["key"]][:1])
    return {role: columns[role] for role in ROLES}


def is_operation_header(header: str) -> bool:
    return bool(_find_indices([_normalize_header(header)], "operation"))


def find_refunded_index(table: RawTable, amount_indices: list[int]) -> int | None:
    """Return the column with the part of each entry's own amount that was refunded."""
    indices = _find_indices(list(map(_normalize_header, table.headers)), "refunded")
    return next((index for index in indices if index not in amount_indices), None)


def _find_named_column(table: RawTable, role: str, name: str) -> int:
    for normalize in (normalize_token, _normalize_header):
        if normalize_token(name) in (tokens := list(map(normalize, table.headers))):
            return tokens.index(normalize_token(name))
    raise LedgerError("receipts_column_absent", header=name, role=role, headers=", ".join(table.headers[:20]))


def _detect_status(table: RawTable, tokens: list[str], settings: ReceiptPolicy) -> list[int]:
    """Prefer the column that has an applied status."""
    statuses = _find_indices(tokens, "status")
    applied = {normalize_status(name.rpartition("|")[2]) for name in settings.applied} - {""}
    samples = {index: _sample_distinct(table, index).to_pylist() for index in statuses}
    return ([index for index in statuses if applied.intersection(map(normalize_status, samples[index]))] or statuses)[
        :1
    ]


def _detect_operation(table: RawTable, candidates: list[int]) -> list[int]:
    """Prefer a column that separates reversals from other entries, then one that has several values."""
    samples = {index: sample for index in candidates if len(sample := _sample_distinct(table, index))}

    def rank_column(index: int) -> tuple[bool, bool]:
        reversal_count = match_pattern(samples[index], f"(?i){REVERSAL_WORD}").sum()
        return not 0 < reversal_count < len(samples[index]), len(samples[index]) == 1

    return sorted(samples, key=rank_column)[:1]


def _sample_distinct(table: RawTable, index: int) -> Strings:
    column = table.columns[index]  # its `values` may include the header
    values = column.values if column.codes is None else column.values.take(pc.unique(column.codes))
    values = pc.utf8_trim_whitespace(pc.unique(values)[:_SAMPLE_SIZE])
    return values.filter(~is_empty(values))


def _detect_key(table: RawTable, candidates: list[int], tokens: list[str], ledger_keys: Strings) -> list[int]:
    named = [index for index in _find_indices(tokens, "key") if index in candidates]
    normalizers: list[Callable[[Strings], Strings]] = [lambda keys: keys, normalize_keys, _list_sample_words]
    for normalize in normalizers:
        keys = normalize_keys(ledger_keys) if normalize is normalize_keys else ledger_keys
        for indices in (named, [index for index in candidates if index not in named]):
            counts = {i: _estimate_overlap(normalize(table.columns[i].trim_values().values), keys) for i in indices}
            ranked = sorted(filter(counts.get, counts), key=counts.__getitem__, reverse=True)
            if indices is not named and len(ranked) > 1 and 2 * counts[ranked[1]] > counts[ranked[0]]:
                first, second = ranked[:2]
                if not table.columns[first].take_rows().equals(table.columns[second].take_rows()):
                    raise LedgerError(
                        "receipts_ambiguous_key", first=table.headers[first], second=table.headers[second]
                    )
            if ranked:
                return ranked[:1]
    return named[:1]


def _list_sample_words(texts: Strings) -> Strings:
    return split_words(texts[:: len(texts) // (20 * _SAMPLE_SIZE) + 1])[1]


def _estimate_overlap(values: Strings, keys: Strings) -> int:
    """Estimate how many distinct texts both have, from a sample of the shorter array. Exact for small arrays."""
    shorter, longer = sorted((values, keys), key=len)
    step = len(shorter) // _SAMPLE_SIZE + 1
    sample = shorter.take(np.arange(0, len(shorter), step))
    return step * len(pc.unique(longer.filter(pc.is_in(longer, sample.filter(~is_empty(sample))))))
