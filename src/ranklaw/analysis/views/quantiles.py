"""Exact quantiles of a column, in two passes and flat memory."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from ranklaw.analysis.stats.resampling import Array

_HALF = 16


def quantiles(read: Callable[[], Iterable[Array]], shares: list[float]) -> list[float]:
    """For each share, the least value that so many are at or below. None may be negative.

    Such floats sort as their bits do, so the first pass finds the upper half of the bits.
    """

    def halves() -> Iterable[tuple[Array, Array]]:
        return (
            np.divmod(np.abs(part, dtype=np.float32).view(np.int32), 1 << _HALF) for part in read()
        )

    counts = np.zeros(1 << _HALF, dtype=np.int64)
    for upper, _ in halves():
        counts += np.bincount(upper, minlength=len(counts))
    totals = counts.cumsum()
    places = np.array([max(1, math.ceil(share * totals[-1] - 1e-9)) for share in shares])
    uppers = np.searchsorted(totals, places)
    within = np.zeros((len(shares), len(counts)), dtype=np.int64)
    for upper, lower in halves():
        within += [np.bincount(lower[upper == found], minlength=len(counts)) for found in uppers]
    lowers = (within.cumsum(axis=1) < (places - (totals - counts)[uppers])[:, None]).sum(axis=1)
    return [float(x) for x in ((uppers << _HALF) + lowers).astype(np.int32).view(np.float32)]
