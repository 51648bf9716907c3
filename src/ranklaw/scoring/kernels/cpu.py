"""The kernel for a CPU, whose passes over the logits are compiled by numba."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ranklaw.scoring.kernels.compiled import clamped, compiled, exp
from ranklaw.scoring.kernels.portable import Columns, Kernel, Tally

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]
_SPAN = 1024  # Of a row at a time, so that a second look finds it in cache.


class _CompiledTally(Tally):
    @cached_property
    def _arrays(self) -> list[Any]:
        state = self.targets, self.target_logit, self.rank, self.higher, self.peak, self.top
        return [part.numpy() for part in (*state, self.sums)]

    def fold(self, tile: Tensor, first_id: int) -> None:
        _fold(tile.numpy(), first_id, *self._arrays)


class CpuKernel(Kernel):
    tally = _CompiledTally

    @staticmethod
    def reduce(logits: Tensor, targets: Tensor) -> Columns:
        tally = _CompiledTally(targets, logits.gather(1, targets[:, None])[:, 0])
        tally.fold(logits.contiguous(), 0)
        return tally.scores()

    @staticmethod
    def compare(base: Tensor, other: Tensor, base_norm: Tensor, norm: Tensor) -> Tensor:
        sums = norm.new_zeros(2, len(norm))
        _compare(*(part.contiguous().numpy() for part in (base, other, base_norm, norm, sums)))
        return sums


@compiled
def _fold(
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
    """Does what `Tally.fold` does, mostly in one pass over each row."""
    for token in range(tile.shape[0]):
        own = target_logit[token]
        if 0 <= targets[token] - first_id < tile.shape[1]:
            tile[token, targets[token] - first_id] = own
        for start in range(0, tile.shape[1], _SPAN):
            row, highest = tile[token, start : start + _SPAN], peak[token]
            at_least, above, mass, mass_above, moment = _row_totals(row, own, highest)
            if not mass < 1:  # Only then can the row hold a new peak.
                for column in range(row.size):
                    if row[column] > highest:
                        highest, top[token] = row[column], first_id + start + column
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
def _compare(base: Floats, other: Floats, base_norm: Floats, norm: Floats, sums: Floats) -> None:
    for token in range(base.shape[0]):
        for start in range(0, base.shape[1], _SPAN):
            ours, theirs = base[token, start : start + _SPAN], other[token, start : start + _SPAN]
            kl = overlap = np.float32(0)
            for column in range(ours.size):
                log_p, log_q = ours[column] - base_norm[token], theirs[column] - norm[token]
                p, q = exp(clamped(log_p)), exp(clamped(log_q))
                kl += p * (log_p - log_q) + (q - p)
                overlap += p if p < q else q
            sums[0, token] += kl
            sums[1, token] += overlap
