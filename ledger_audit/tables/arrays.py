"""Array types, and `Groups`: vectorized reductions over runs of equal keys."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.float64]
type Ints = NDArray[np.signedinteger[Any]]
type Mask = NDArray[np.bool_]


def is_in(codes: Array, allowed_codes: Iterable[int]) -> Mask:
    found = np.zeros(len(codes), bool)
    for code in allowed_codes:
        found |= codes == int(code)
    return found


def is_filled(values: Array) -> Mask:
    """Numbers and times are null where NaN; codes are null where negative."""
    result: Mask = ~np.isnan(values) if values.dtype.kind == "f" else values >= 0
    return result


def is_increasing(values: Array) -> bool:
    return bool((values[1:] > values[:-1]).all())


def select_first_match(cases: list[tuple[Mask, Any]], otherwise: Any) -> Ints:
    """A decision table: for each element, the code on the first line whose condition holds."""
    codes = [np.asarray(code, np.int8) for _, code in cases]
    return np.select([condition for condition, _ in cases], codes, np.asarray(otherwise, np.int8))


def get_sort_order(*keys: Array) -> Ints:
    """A stable order by the first key, then the second, and so on. NaN sorts last."""
    return np.arange(len(keys[0])) if is_increasing(keys[0]) else np.lexsort(keys[::-1])


class Groups:
    """Runs of neighbouring elements that are equal in every key."""

    def __init__(self, *keys: Array) -> None:
        self.is_first = np.zeros(len(keys[0]), bool)
        self.is_first[:1] = True
        for key in keys:
            self.is_first[1:] |= key[1:] != key[:-1]
            # With a row per request, skipping the reductions saves 11% of the memory of a `check`, and 8% of its time.
            self.all_single = bool(self.is_first.all())
            if self.all_single:
                break

    @cached_property
    def first(self) -> Ints:
        return np.flatnonzero(self.is_first)

    @cached_property
    def last(self) -> Ints:
        return self.first if self.all_single else np.flatnonzero(np.roll(self.is_first, -1))

    @cached_property
    def number(self) -> Ints:
        """For each element, the index of its group."""
        return self.first if self.all_single else np.cumsum(self.is_first) - 1

    def expand_values(self, per_group: Array) -> Array:
        return per_group if self.all_single else per_group[self.number]

    def get_last(self, values: Array) -> Array:
        return values if self.all_single else values[self.last]

    def max(self, values: Array) -> Array:
        """Ignores NaN. Of booleans, this is "any"."""
        return self._reduce(np.fmax, values)

    def min(self, values: Array) -> Array:
        return self._reduce(np.fmin, values)

    def last_where(self, condition: Mask) -> Ints:
        """Per group, the index of the last element that meets `condition`, or -1."""
        return self.max(np.where(condition, np.arange(len(condition)), -1))

    def last_or_first(self, condition: Mask) -> Ints:
        """Like `last_where`, but the group's first index where no element meets `condition`."""
        return self.first if self.all_single else np.maximum(self.last_where(condition), self.first)

    def last_filled(self, values: Array) -> Array:
        if self.all_single:
            return values
        return values[self.last_or_first(is_filled(values))]

    def _reduce(self, function: np.ufunc, values: Array) -> Array:
        return values if self.all_single else function.reduceat(values, self.first)


def find_first_indices(codes: Ints) -> Ints:
    """Return, for each code from 0 up, the index of its first occurrence."""
    if len(codes) and codes[0] == 0 and codes[-1] == len(codes) - 1 and is_increasing(codes):
        return codes
    first = np.zeros(codes.max(initial=-1) + 1, np.intp)
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    return first


def find_latest_indices(condition: Mask) -> Ints:
    """For each element, the index of the latest one so far that meets `condition`, or -1."""
    return np.maximum.accumulate(np.where(condition, np.arange(len(condition)), -1))
