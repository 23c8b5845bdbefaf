"""The wait after the n-th failure, and the window that a recorded wait must fall in."""

from typing import NamedTuple

import numpy as np

from ..config.policy import Backoff
from ..tables.arrays import Floats

# Far beyond any real wait, yet finite, so that multiplying by a jitter of 0 is still 0.
_MAX_WAIT_S = 1e15


class Wait(NamedTuple):
    uncapped: Floats
    seconds: Floats
    min_s: Floats
    max_s: Floats


def compute_backoff(attempts: Floats, base_s: Floats, backoff: Backoff, retry_after_s: Floats | float = np.nan) -> Wait:
    with np.errstate(over="ignore"):
        growth = np.minimum(np.float64(backoff.factor) ** (attempts - 1), 1e200)
    uncapped = np.minimum(base_s * growth, _MAX_WAIT_S)
    nominal = np.minimum(uncapped, backoff.cap_s)
    ceiling = backoff.cap_s if backoff.cap_after_jitter else np.inf
    min_s = np.clip(backoff.jitter[0] * nominal, backoff.floor_s, ceiling)
    max_s = np.clip(backoff.jitter[1] * nominal + backoff.jitter_add_s, backoff.floor_s, ceiling)

    is_immediate = attempts <= (1 if backoff.first_wait_zero else 0)
    min_s[is_immediate] = max_s[is_immediate] = 0
    seconds = np.where(is_immediate, 0, np.clip(nominal, min_s, max_s))

    has_retry_after = ~np.isnan(retry_after_s) & (attempts >= 1)
    np.fmax(seconds, retry_after_s, out=seconds, where=has_retry_after)
    np.copyto(min_s, retry_after_s, where=has_retry_after)
    max_s[has_retry_after] = np.inf
    return Wait(*(values.round(6, out=values) for values in (uncapped, seconds, min_s, max_s)))
