"""Folds a tile of logits into running per-token totals, compiled for the CPU."""

import math

import numpy as np
from numpy.typing import NDArray

from ranklaw.scoring.kernels.compiled import compiled, exp


@compiled
def fold_tile(
    tile: NDArray[np.float32],
    first_id: int,
    targets: NDArray[np.int64],
    target_logit: NDArray[np.float32],
    rank: NDArray[np.int64],
    equal: NDArray[np.int64],
    peak: NDArray[np.float32],
    top: NDArray[np.int64],
    mass: NDArray[np.float32],
) -> None:
    """Does what `Tally.fold_portably` does, in two passes over a row that stays in cache."""
    for token in range(tile.shape[0]):
        row, own, highest = tile[token], target_logit[token], peak[token]
        if 0 <= targets[token] - first_id < row.size:
            row[targets[token] - first_id] = own
        at_least = same = higher = np.int32(0)
        for column in range(row.size):
            # Narrowing each sum keeps all 32-bit lanes of a vector in use.
            at_least = np.int32(at_least + np.int32(row[column] >= own))
            same = np.int32(same + np.int32(row[column] == own))
            higher = np.int32(higher + np.int32(row[column] > highest))
        if higher:
            earlier_peak = highest
            for column in range(row.size):
                if row[column] > highest:
                    highest, top[token] = row[column], first_id + column
            mass[token] *= math.exp(earlier_peak - highest)
            peak[token] = highest
        total = np.float32(0)
        for column in range(row.size):
            total += exp(row[column] - highest)
        rank[token] += at_least
        equal[token] += same
        mass[token] += total
