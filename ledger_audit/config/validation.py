"""The value types of policy keys, and the translation of pydantic's errors into `LedgerError`."""

import math
from collections.abc import Callable, Collection
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    GetPydanticSchema,
    StrictBool,
    StrictStr,
    ValidationError,
    model_validator,
)
from pydantic_core import PydanticCustomError, core_schema

from ..errors import LedgerError
from ..i18n.translator import MessageKey
from ..model.aliases import find_closest_match
from .zones import find_zone


def describe_type(name: str) -> GetPydanticSchema:
    """Report any invalid value of the annotated type with the catalog message `allowed.NAME`."""
    return GetPydanticSchema(
        lambda source, handler: core_schema.custom_error_schema(handler(source), name, custom_error_message=name)
    )


def require_number(name: str, predicate: Callable[[float], bool]) -> GetPydanticSchema:
    """Accept an int or a float that satisfies `predicate`, and report other values as `allowed.NAME`."""

    def validate_number(value: Any) -> Any:
        if type(value) not in (int, float) or not predicate(value):
            raise PydanticCustomError(name, "invalid number")
        return value

    return GetPydanticSchema(lambda *_: core_schema.no_info_plain_validator_function(validate_number))


def check_keys(table: Any, known_keys: Collection[str], *path: str) -> Any:
    """Return `table`. Raise a validation error that names the closest known key if it has an unknown one."""
    for key in table if isinstance(table, dict) else ():
        if key not in known_keys:
            context = {"path": path, "key": key, "nearest": find_closest_match(str(key), known_keys)}
            raise PydanticCustomError("unknown_key", "unknown key", context)
    return table


class Table(BaseModel, frozen=True, defer_build=True):
    """A TOML table that rejects unknown keys."""

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, table: Any) -> Any:
        return check_keys(table, [field.alias or name for name, field in cls.model_fields.items() if not field.exclude])


def convert_error(error: ValidationError, misplaced_key_codes: dict[str, str]) -> LedgerError:
    """Return the first error as a `LedgerError`. `misplaced_key_codes` covers keys that belong in another table."""
    details = error.errors()[0]
    path, kind = [part for part in details["loc"] if isinstance(part, str)], details["type"]
    if kind != "unknown_key":
        kind = {"dict_type": "table", "model_type": "table", "tuple_type": "tables"}.get(kind, kind)
        allowed = MessageKey(f"allowed.{kind}")
        return LedgerError("policy_value", key=".".join(path), value=details["input"], allowed=allowed)
    key, nearest = (
        ".".join([*path, *details["ctx"]["path"], str(details["ctx"][name])]) for name in ("key", "nearest")
    )
    return LedgerError(misplaced_key_codes.get(details["ctx"]["key"], "policy_key"), key=key, nearest=nearest)


def _check_ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("the lower bound exceeds the upper bound")
    return pair


# NaN is the default of `max_attempts` and `base_s`, and means that the ledger must have the value.
type Limit = Annotated[
    float, require_number("limit", lambda n: n == math.inf or math.isnan(n) or (1 <= n < 1e15 and n % 1 == 0))
]
type Count = Annotated[int, require_number("count", lambda n: 1 <= n < 1e15 and n % 1 == 0)]
type Offset = Annotated[int, require_number("offset", lambda n: type(n) is int and abs(n) < 1e9)]
type BlankCount = Annotated[Literal[0, 1, "unknown"], describe_type("blank_count")]
type Seconds = Annotated[float, require_number("seconds", lambda n: 0 <= n < 1e15)]
type OptionalSeconds = Annotated[float, require_number("seconds", lambda n: math.isnan(n) or 0 <= n < 1e15)]
type Span = Annotated[float, require_number("span", lambda n: n == math.inf or 0 < n < 1e15)]
type Factor = Annotated[float, require_number("factor", lambda n: 1 <= n < 1e15)]
type Multiplier = Annotated[float, require_number("jitter", lambda n: 0 <= n < 1e6)]
type Jitter = Annotated[tuple[Multiplier, Multiplier], AfterValidator(_check_ascending), describe_type("jitter")]
type Switch = Annotated[StrictBool, describe_type("switch")]
type Text = Annotated[StrictStr, describe_type("text")]
type ZoneName = Annotated[Text, AfterValidator(lambda name: find_zone(name) and name)]
type Word = Annotated[StrictStr, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
type Words = Annotated[list[Word], describe_type("texts")]
type Headers = Annotated[
    list[StrictStr], BeforeValidator(lambda value: [value] if type(value) is str else value), describe_type("source")
]
