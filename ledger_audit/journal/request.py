"""The arguments that identify a request, validated and in the form that the journal stores."""

import hashlib
import json
import math
import unicodedata
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date, datetime, time
from typing import NamedTuple

from pydantic import BaseModel

from ..config.policy import Policy, find_zone
from ..errors import LedgerError
from ..model.keys import normalize_key
from ..storage.rows import format_time

type Deadline = datetime | date | str

MAX_KEY_LENGTH = 255


class Request(NamedTuple):
    key: str
    normalized_key: str
    workflow: str | None
    deadline: str | None
    timeout_s: float | None
    payload_hash: str | None


def create_request(
    policy: Policy, key: str, workflow: str | None, deadline: Deadline | None, timeout_s: float | None, payload: object
) -> Request:
    """Validate the arguments of a call. A `deadline` without an offset is in the time zone of `policy`."""
    if timeout_s is not None and not (isinstance(timeout_s, int | float) and 0 < timeout_s < math.inf):
        raise LedgerError("journal_timeout_value", value=timeout_s)
    return Request(
        key := _check_name("key", key),
        normalize_key(key),
        None if workflow is None else _check_name("workflow", workflow),
        None if deadline is None else _format_deadline(deadline, policy),
        timeout_s,
        None if payload is None else _hash_payload(payload),
    )


def _check_name(parameter: str, value: str) -> str:
    """Reject text that a ledger would read as another value, since the audit could then not match it."""
    is_valid = (
        isinstance(value, str)
        and 0 < len(value) <= MAX_KEY_LENGTH
        and value.isprintable()
        and value == value.strip()
        and not value.startswith(("=", "'", "#"))
    )
    if not is_valid:
        raise LedgerError("journal_name", parameter=parameter, value=value, max_length=MAX_KEY_LENGTH)
    return unicodedata.normalize("NFC", value)


def _format_deadline(deadline: Deadline, policy: Policy) -> str:
    text = str(deadline)
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        raise LedgerError("journal_deadline", value=text) from None
    with suppress(ValueError):  # a bare date means the end of that day
        parsed = datetime.combine(date.fromisoformat(text), time(23, 59, 59))
    return format_time((parsed if parsed.tzinfo else parsed.replace(tzinfo=find_zone(policy.timezone))).timestamp())


def _hash_payload(payload: object) -> str:
    if not isinstance(payload, str | bytes):
        payload = _dump_payload(payload)
    return "sha256:" + hashlib.sha256(payload.encode() if isinstance(payload, str) else payload).hexdigest()


def _dump_payload(payload: object) -> str:
    return json.dumps(payload, sort_keys=True, ensure_ascii=False, separators=(",", ":"), default=_convert_value)


def _convert_value(value: object) -> object:
    """Return the fields of a model, or the text of a date, Decimal or UUID. An object's default text is unstable."""
    if isinstance(value, BaseModel):
        return value.model_dump()
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, set | frozenset):
        return sorted(map(_dump_payload, value))
    if type(value).__str__ is object.__str__:
        raise TypeError(f"payload contains a value of type {type(value).__name__}, which has no stable text")
    return str(value)
