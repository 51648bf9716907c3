"""Forecasts an accuracy: the error rate goes on as a power of compute.

Its slope is drawn towards the usual one, the more so the fewer and the noisier the runs are. So it
always answers, even while every run is at chance. Distances here are in decades of compute.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ranklaw.analysis.stats.prediction import Bounded, Prediction
from ranklaw.analysis.stats.resampling import Array

_RECENCY = 3.0  # A run's weight falls by e to this power with each decade below the largest.
_PULL = 0.025  # The usual slope counts as much as runs whose places have this variance.
_LATENT_SKILL = 0.01  # A ladder at chance has some slope too.
_SCATTER = 0.0003  # The variance between runs that no number of examples removes.
_STANDARD_ERRORS = 3.0  # More than 1.96, for the heavy tails.
_DOUBT_BELOW = 1 / 3  # Of the doubt above, since tasks take off more often than they collapse.
_FADE = 0.3  # Over this distance, the forecast moves from the largest run to the line.


@dataclass(frozen=True)
class AccuracyCalibration:
    usual: float  # The usual slope of −log(error rate) is this times the root of the skill.
    doubt: float  # The half-width that each decade adds above the forecast, as an angle.


def likely_chance(accuracy: Array, examples: float) -> float:
    """For a task whose chance nobody gave: the highest usual one that no run is clearly below."""
    worst = accuracy.min() + 2 * np.sqrt(0.25 / examples)
    return max(chance for chance in (0, 1 / 5, 1 / 4, 1 / 3, 1 / 2) if chance <= worst)


class AccuracyLaw:
    def __init__(
        self,
        log_compute: Array,
        accuracy: Array,
        chance: float,
        examples: float,
        compute_of: Callable[[Array, Array], Array],
        calibration: AccuracyCalibration,
    ) -> None:
        """`compute_of` gives the log compute of a run from its log size and log tokens."""
        self._compute_of = compute_of
        self._doubt = calibration.doubt
        self._largest = log_compute.max()
        places = (log_compute - self._largest) / np.log(10)
        self._places, which = np.unique(places, return_inverse=True)
        self._measured = np.bincount(which, accuracy) / np.bincount(which)

        weights = np.exp(_RECENCY * places) / np.exp(_RECENCY * places).sum()
        heights = -np.log1p(-np.minimum(accuracy, 1 - 0.5 / examples))  # Finite even at 100%.
        self._centre, self._height = weights @ places, weights @ heights
        places, level = places - self._centre, -np.expm1(-self._height)
        skill = max(level - chance, 0) / (1 - chance)
        usual = calibration.usual * np.sqrt(skill + _LATENT_SKILL)
        pull = _PULL * (1 + 1000 / examples)
        self._slope = max(
            (weights @ (places * heights) + pull * usual) / (weights @ places**2 + pull), 0
        )

        # As an angle, 2 · asin(√p), a binomial share has the variance 1 / examples at any rate.
        misses = (heights - self._height - self._slope * places) * (1 - accuracy)
        self._variance = (
            1 / examples + _SCATTER + weights @ misses**2 / (level * (1 - level) + 1e-3)
        )
        self.residuals = np.zeros(len(accuracy))

    def predict(self, log_size: Array, log_tokens: Array) -> Prediction:
        place = (self._compute_of(log_size, log_tokens) - self._largest) / np.log(10)
        offset = (self._measured[-1] - self._line(np.zeros(1))) * np.clip(1 - place / _FADE, 0, 1)
        within = np.interp(place, self._places, self._measured)
        rate = np.clip(np.where(place > 0, self._line(place) + offset, within), 0, 1)

        doubt = self._doubt * np.maximum(place - self._centre, 0)
        # Below the smallest run, the accuracy may be any lower one.
        doubts = np.array([doubt, _DOUBT_BELOW * doubt + np.maximum(self._places[0] - place, 0)])
        margins = np.hypot(_STANDARD_ERRORS * np.sqrt(self._variance), doubts) * [[1], [-1]]
        high, low = np.sin(np.clip(2 * np.arcsin(np.sqrt(rate)) + margins, 0, np.pi) / 2) ** 2
        return Bounded.of_rates(rate, low, high)

    def _line(self, place: Array) -> Array:
        return -np.expm1(-self._height - self._slope * (place - self._centre))
