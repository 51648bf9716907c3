"""What every law predicts, with its errors kept apart so that shared ones can cancel."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ranklaw.analysis.stats.resampling import Z95, Array


@dataclass(frozen=True)
class Prediction:
    """In log(loss), at each of several places. Half-widths are of 95%, and NaN if unknown."""

    log_loss: Array
    form: Array  # The half-width for the curve's having the wrong shape.
    scatter: Array  # The half-width for the runs' scatter about the curve.
    draws: Array  # [draws, places]: how another sample of documents would move it.

    @property
    def margin(self) -> Array:
        return np.sqrt(self.form**2 + self.scatter**2 + Z95**2 * self.draws.var(axis=0))

    def losses(self) -> Array:
        """[3, places]: the loss, with its lower and upper bounds."""
        with np.errstate(over="ignore"):
            return np.exp([self.log_loss, self.log_loss - self.margin, self.log_loss + self.margin])


@dataclass(frozen=True)
class Bounded(Prediction):
    """Its bounds are lopsided, and hold where the forecast itself is no success at all."""

    bounds: Array

    @classmethod
    def of_rates(cls, rate: Array, low: Array, high: Array) -> "Bounded":
        with np.errstate(divide="ignore", invalid="ignore"):
            log_loss, best, worst = np.log(-np.log([rate, high, low]) + 0.0)
            margin = np.maximum(log_loss - best, worst - log_loss)
        still = np.zeros((1, len(rate)))
        return cls(log_loss, still[0], margin, still, np.exp([best, worst]))

    def losses(self) -> Array:
        return np.vstack([np.exp(self.log_loss), self.bounds])


class Predictor(Protocol):
    """A fitted law. One over size alone ignores the tokens."""

    @property
    def residuals(self) -> Array:
        """Of log(loss), at each point that was fitted."""

    def predict(self, log_size: Array, log_tokens: Array) -> Prediction: ...
