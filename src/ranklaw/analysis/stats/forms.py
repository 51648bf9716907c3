"""The one fitter. A form of law is a formula and some first guesses at its parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from ranklaw.analysis.stats.resampling import Array

Formula = Callable[[Array], Array]  # Of the parameters.


@dataclass(frozen=True)
class Fit:
    parameters: Array
    cost: float
    jacobian: Array  # Of the weighted misses, and then of the prior.


@dataclass(frozen=True)
class Form:
    formula: Formula  # Its value at each point that is fitted.
    guesses: Sequence[Any]
    bounds: Any = (-np.inf, np.inf)
    prior: Formula | None = None  # How unusual the parameters are, in standard deviations.

    def fit(self, observed: Array, weights: Any = 1.0, robust_from: float = np.inf) -> Fit:
        """By least squares. A miss beyond `robust_from` counts by its size, and not its square."""

        def terms(parameters: Array) -> Array:
            misses = self.formula(parameters) - observed
            damping = np.sqrt(2 / (1 + np.hypot(1, misses / robust_from)))  # A smooth Huber loss.
            prior = self.prior(parameters) if self.prior else np.zeros(0)
            return np.concatenate([misses * damping * weights, prior])

        fits = (
            scipy.optimize.least_squares(
                terms,
                np.clip(guess, *self.bounds),
                bounds=self.bounds,
                x_scale="jac",
                gtol=1e-15,  # Exact data has a cost near 0, where the usual tolerance stops early.
                max_nfev=200,
            )
            for guess in self.guesses
        )
        best = min(fits, key=lambda fit: fit.cost)
        return Fit(best.x, best.cost, best.jac)


def gradient(function: Formula, parameters: Array) -> Array:
    """[values, parameters]: how a function of the parameters moves with each."""
    steps = 1e-6 * np.eye(len(parameters))
    return np.stack([function(parameters + s) - function(parameters - s) for s in steps], 1) / 2e-6
