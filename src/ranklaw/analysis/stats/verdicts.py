"""How sure a difference is, alone, in a mean of several, and among many that were looked at."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from ranklaw.analysis.stats.resampling import Z95, Array, Estimate, Interval
from ranklaw.results import finite

_LEVEL = 0.05


@dataclass(frozen=True)
class Gap:
    """A difference, with a standard error that is NaN if unknown."""

    value: float
    error: float
    freedom: float = math.inf

    @classmethod
    def of(cls, estimate: Estimate) -> "Gap":
        return cls.within(estimate.value, estimate.margin, max(estimate.documents - 1, 1))

    @classmethod
    def within(cls, value: float, margin: float, freedom: float = math.inf) -> "Gap":
        return cls(value, margin / float(scipy.special.stdtrit(freedom, 0.975)), freedom)

    def interval(self) -> Interval:
        margin = self.error * scipy.special.stdtrit(self.freedom, 0.975)
        return finite(self.value - margin), finite(self.value + margin)

    @property
    def p(self) -> float:
        """The chance of so large a difference where there is none."""
        if self.error == 0:
            return float(self.value == 0)
        return float(2 * scipy.special.stdtr(self.freedom, -abs(self.value) / self.error))


@dataclass(frozen=True)
class Flips(Gap):
    """A change in accuracy. Its error is Agresti and Min's, which has width if nothing flipped."""

    gained: int = 0
    lost: int = 0
    examples: int = 1

    @classmethod
    def count(cls, gained: int, lost: int, examples: int) -> "Flips":
        size, change = examples + 2, gained - lost
        error = math.sqrt(gained + lost + 1 - change**2 / size) / size
        return cls(change / examples, error, math.inf, gained, lost, examples)

    def interval(self) -> Interval:
        """It takes in the exact interval too, which is the wider one for a few flips."""
        centre, flips = (self.gained - self.lost) / (self.examples + 2), self.gained + self.lost
        least = (
            scipy.special.betaincinv(self.gained, self.lost + 1, _LEVEL / 2) if self.gained else 0
        )
        most = (
            scipy.special.betaincinv(self.gained + 1, self.lost, 1 - _LEVEL / 2) if self.lost else 1
        )
        low, high = (float((2 * share - 1) * flips / self.examples) for share in (least, most))
        margin = Z95 * self.error
        return max(min(low, centre - margin), -1.0), min(max(high, centre + margin), 1.0)

    @property
    def p(self) -> float:
        """McNemar's exact test."""
        tail = scipy.special.bdtr(min(self.gained, self.lost), self.gained + self.lost, 0.5)
        return min(1.0, 2 * float(tail))


def mean_gap(gaps: Sequence[Gap], weights: Array, clusters: Array) -> Gap:
    """Gaps in one cluster are taken to err alike, and those in different ones independently."""
    values, errors, freedoms = np.transpose([(gap.value, gap.error, gap.freedom) for gap in gaps])
    variances = np.bincount(clusters, weights * errors) ** 2
    shares = variances[clusters] / np.bincount(clusters)[clusters] ** 0.5
    doubt = np.sum(shares**2 / freedoms)  # Welch and Satterthwaite's rule.
    freedom = variances.sum() ** 2 / doubt if doubt > 0 else math.inf
    return Gap(float(weights @ values), math.sqrt(variances.sum()), float(freedom))


def are_clear(p_values: Sequence[float]) -> Array:
    """By Holm's rule: where nothing differs, any at all is called clear only once in 20 times."""
    order = np.argsort(p_values, kind="stable")
    passes = np.array(p_values)[order] < _LEVEL / np.arange(len(order), 0, -1)
    return np.logical_and.accumulate(passes)[order.argsort()]
