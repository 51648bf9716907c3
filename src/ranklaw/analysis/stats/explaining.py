"""Whether a column explains how runs of one size and length differ: analysis of variance."""

from dataclasses import dataclass

import numpy as np
import scipy

from ranklaw.analysis.stats.resampling import Array


@dataclass(frozen=True)
class Explained:
    share: float  # Of the variance within cells, less what chance would explain.
    p: float  # The chance of explaining so much by luck. NaN if nothing is left to test it by.
    freedom: int


def explained(values: Array, cells: Array, columns: Array, trend: Array | None = None) -> Explained:
    """`cells` numbers each value's cell from 0. `columns` and `trend` are [values, predictors].

    What the cells and the trend explain is set aside first.
    """
    counts = np.bincount(cells)

    def centred(column: Array) -> Array:
        return column - (np.bincount(cells, column) / counts.clip(1))[cells]

    target, predictors = centred(values), np.column_stack([centred(c) for c in columns.T])
    of_the_trend = 0
    if trend is not None:
        basis = scipy.linalg.orth(np.column_stack([centred(c) for c in trend.T]), rcond=1e-6)
        target, predictors = (x - basis @ (basis.T @ x) for x in (target, predictors))
        of_the_trend = basis.shape[1]
    weights, _, used, _ = np.linalg.lstsq(predictors, target, rcond=1e-9)
    total, left = target @ target, np.sum((target - predictors @ weights) ** 2)
    freedom = len(values) - np.count_nonzero(counts) - of_the_trend - used
    if not used or total < 1e-20:
        return Explained(0, 1, freedom)
    if freedom < 1:
        return Explained(1, np.nan, 0)
    noise = max(left / freedom, 1e-300)
    p = scipy.special.fdtrc(used, freedom, max(total - left, 0) / used / noise)
    return Explained(float(1 - noise / (total / (freedom + used))), float(p), freedom)
