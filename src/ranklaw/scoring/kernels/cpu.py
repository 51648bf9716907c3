"""Folds tiles of logits into running per-token totals, compiled for the CPU."""

import numpy as np
from numpy.typing import NDArray

from ranklaw.scoring.kernels.compiled import clamped, compiled, exp

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]


@compiled
def fold_tile(
    tile: Floats,
    first_id: int,
    targets: Integers,
    target_logit: Floats,
    rank: Integers,
    higher: Integers,
    peak: Floats,
    top: Integers,
    sums: Floats,
) -> None:
    """Does what `Tally.fold_portably` does, mostly in one pass over each row."""
    for token in range(tile.shape[0]):
        row, own, highest = tile[token], target_logit[token], peak[token]
        if 0 <= targets[token] - first_id < row.size:
            row[targets[token] - first_id] = own
        at_least, above, mass, mass_above, moment = _row_totals(row, own, highest)
        if not mass < 1:  # Only then can the row hold a new peak.
            for column in range(row.size):
                if row[column] > highest:
                    highest, top[token] = row[column], first_id + column
        if highest > peak[token]:
            rise = clamped(peak[token] - highest)
            sums[2, token] += rise * sums[0, token]
            sums[:, token] *= exp(rise)
            peak[token] = highest
            at_least, above, mass, mass_above, moment = _row_totals(row, own, highest)
        rank[token] += at_least
        higher[token] += above
        sums[0, token] += mass
        sums[1, token] += mass_above
        sums[2, token] += moment


@compiled
def _row_totals(
    row: Floats, own: np.float32, peak: np.float32
) -> tuple[np.int32, np.int32, np.float32, np.float32, np.float32]:
    at_least = above = np.int32(0)
    mass = mass_above = moment = np.float32(0)
    for column in range(row.size):
        logit = row[column]
        exponent = clamped(logit - peak)
        weight = exp(exponent)
        # Narrowing each sum keeps all 32-bit lanes of a vector in use.
        at_least = np.int32(at_least + np.int32(logit >= own))
        above = np.int32(above + np.int32(logit > own))
        mass += weight
        mass_above += weight if logit > own else np.float32(0)
        moment += weight * exponent
    return at_least, above, mass, mass_above, moment


@compiled
def fold_pair(base: Floats, other: Floats, base_norm: Floats, norm: Floats, sums: Floats) -> None:
    """Does what `divergence.fold_portably` does."""
    for token in range(base.shape[0]):
        kl = overlap = np.float32(0)
        for column in range(base.shape[1]):
            log_p, log_q = (
                base[token, column] - base_norm[token],
                other[token, column] - norm[token],
            )
            p, q = exp(clamped(log_p)), exp(clamped(log_q))
            kl += p * (log_p - log_q) + (q - p)
            overlap += p if p < q else q
        sums[0, token] += kl
        sums[1, token] += overlap
