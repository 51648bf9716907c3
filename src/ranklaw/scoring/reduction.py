"""Folds a tile of logits into running per-token totals, compiled for the CPU."""

import math

import numba
import numpy as np
from numpy.typing import NDArray

_F = np.float32
_LOG2_E = _F(1 / math.log(2))
# Taylor coefficients of 2**x, good to 2e-7 for |x| <= 1/2.
_C1, _C2, _C3, _C4, _C5, _C6 = (_F(math.log(2) ** n / math.factorial(n)) for n in range(1, 7))


# These flags let sums vectorise, but keep infinities and NaN meaningful.
@numba.njit(nogil=True, cache=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")  # type: ignore[untyped-decorator]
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
        total = _F(0)
        for column in range(row.size):
            # exp, spelled out because a call to the C library would not vectorise.
            power = max((row[column] - highest) * _LOG2_E, _F(-100))
            whole = np.rint(power)
            x = power - whole
            fraction = _F(1) + x * (_C1 + x * (_C2 + x * (_C3 + x * (_C4 + x * (_C5 + x * _C6)))))
            total += fraction * np.int32((np.int32(whole) + 127) << 23).view(np.float32)
        rank[token] += at_least
        equal[token] += same
        mass[token] += total
