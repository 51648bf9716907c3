"""Error bars from resampling documents, because the tokens of one document are correlated."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

from ranklaw.analysis.results import finite

Array = NDArray[Any]

DRAWS = 1000
Z95 = 1.959964


@dataclass(frozen=True)
class Estimate:
    value: float
    draws: Array  # [DRAWS]: the same statistic on each resample.
    units: int  # How many documents, or pools of documents, it rests on.

    def interval(self) -> tuple[float | None, float | None]:
        """95%, by percentiles that are widened where there are few documents."""
        draws = self.draws[np.isfinite(self.draws)]
        if self.units < 2 or not len(draws):
            return None, None
        tail = ndtr(-Z95 * self._widening)
        low, high = np.quantile(draws, [tail, 1 - tail])
        return finite(low), finite(high)

    def rate_interval(self) -> tuple[float | None, float | None]:
        """As `interval`, but no resample can vary a rate of 0 or 1, so that gets a bound."""
        if self.units < 2 or 0 < self.value < 1:
            return self.interval()
        unseen = 1 - 0.025 ** (1 / self.units)
        return (0.0, unseen) if self.value == 0 else (1 - unseen, 1.0)

    def deviations(self) -> Array:
        """Each draw less the value, scaled so that 1.96 standard deviations make 95%."""
        if self.units < 2:
            return np.zeros(DRAWS)
        return np.nan_to_num(self.draws - self.value) * self._widening

    def __sub__(self, other: "Estimate") -> "Estimate":
        units = min(self.units, other.units)
        return Estimate(self.value - other.value, self.draws - other.draws, units)

    @property
    def _widening(self) -> float:
        return float(stdtrit(self.units - 1, 0.975) / Z95 * (self.units / (self.units - 1)) ** 0.5)


def ratio(numerators: Array, denominators: Array) -> Estimate:
    """The ratio of two totals, each given per unit.

    Equally many units always get the same draws, so the models of a ladder are resampled
    together, and so are all statistics of one model.
    """
    weights = _weights(len(denominators))
    with np.errstate(divide="ignore", invalid="ignore"):
        value = np.float64(numerators.sum()) / denominators.sum()
        draws = (weights @ numerators.astype(float)) / (weights @ denominators.astype(float))
    return Estimate(float(value), draws, int(np.count_nonzero(denominators)))


@lru_cache(maxsize=4)
def _weights(units: int) -> Array:
    """[DRAWS, units]: how often each resample holds each unit."""
    picks = np.random.default_rng(0).integers(units, size=(DRAWS, units))
    return np.stack([np.bincount(row, minlength=units) for row in picks]).astype(float)
