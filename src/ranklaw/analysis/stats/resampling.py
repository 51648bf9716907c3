"""Error bars by document, because the tokens of one document are correlated."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import scipy
from numpy.typing import NDArray

from ranklaw.results import finite

Array = NDArray[Any]
Interval = tuple[float | None, float | None]
# The scale on which an interval is symmetric, which keeps it within what the value can be.
Scale = Literal["linear", "log", "log-odds"]

DRAWS = 1000
Z95 = 1.959964
FEWEST_DOCUMENTS = 3  # Of equal length. Below that, no interval covers what it claims.


@dataclass(frozen=True)
class Estimate:
    value: float
    influence: Array  # [units]: each one's part in the error. Their squares sum to its variance.
    documents: float  # How many of equal length would say as much.
    scale: Scale = "linear"

    @property
    def margin(self) -> float:
        """The half-width of a 95% interval, or NaN."""
        if not self.documents > FEWEST_DOCUMENTS - 1e-9:
            return np.nan
        return self._quantile * float(np.linalg.norm(self.influence))

    @property
    def reach(self) -> float:
        """To the further end of its interval. Infinite if it has none."""
        low, high = self.interval()
        return np.inf if low is None or high is None else max(self.value - low, high - self.value)

    def interval(self) -> Interval:
        if np.isnan(self.margin):
            return None, None
        if self.scale == "log-odds":
            return self._interval_of_a_share()
        if self.scale == "log":
            with np.errstate(over="ignore"):
                factor = np.exp(self.margin / self.value if self.value > 0 else 0)
            return finite(self.value / factor), finite(self.value * factor)
        return finite(self.value - self.margin), finite(self.value + self.margin)

    def keyed(self, key: str) -> dict[str, Any]:
        return bounded(key, self.value, *self.interval())

    def _interval_of_a_share(self) -> Interval:
        """A share of 0 or 1 gets the exact binomial bound."""
        if self.value in (0, 1):
            unseen = 1 - 0.025 ** (1 / self.documents)
            return (0.0, unseen) if self.value == 0 else (1 - unseen, 1.0)
        margin = self.margin / (self.value * (1 - self.value))
        log_odds = scipy.special.logit(self.value)
        low, high = scipy.special.expit([log_odds - margin, log_odds + margin])
        return float(low), float(high)

    def deviations(self) -> Array:
        """[DRAWS]: errors that another sample could give, of which 1.96 deviations make 95%.

        Equally many units always get the same draws, so the models of a ladder move together,
        and so do all statistics of one model.
        """
        draws: Array = _multipliers(len(self.influence)) @ self.influence
        return draws * (self._quantile / Z95)

    def __sub__(self, other: "Estimate") -> "Estimate":
        documents = min(self.documents, other.documents)
        return Estimate(self.value - other.value, self.influence - other.influence, documents)

    @property
    def _quantile(self) -> float:
        return float(scipy.special.stdtrit(max(self.documents - 1, 1), 0.975))


def share(parts: Array, wholes: Array) -> Estimate:
    """A ratio that lies between 0 and 1."""
    return ratio(parts, wholes, "log-odds")


def positive_ratio(numerators: Array, denominators: Array) -> Estimate:
    return ratio(numerators, denominators, "log")


def ratio(numerators: Array, denominators: Array, scale: Scale = "linear") -> Estimate:
    """The ratio of two totals, each given per unit."""
    total = float(denominators.sum())
    if not total:
        return Estimate(np.nan, np.zeros(len(denominators)), 0)
    value, shares = float(numerators.sum() / total), denominators / total
    # A long document pulls the value towards itself, which hides that share of its own error.
    influence = (numerators / total - value * shares) / np.sqrt(np.maximum(1 - shares, 1e-9))
    return Estimate(value, influence, float(1 / (shares @ shares)), scale)


def bounded(key: str, value: Any = None, low: Any = None, high: Any = None) -> dict[str, Any]:
    """A row's key, with its `_low` and `_high`."""
    return {key: finite(value), f"{key}_low": finite(low), f"{key}_high": finite(high)}


@lru_cache(maxsize=4)
def _multipliers(units: int) -> Array:
    return np.random.default_rng(0).standard_normal((DRAWS, units))
