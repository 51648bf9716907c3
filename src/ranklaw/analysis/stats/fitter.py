"""The one fitter, of a formula from some first guesses at its parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from ranklaw.analysis.stats.resampling import Array

Formula = Callable[[Array], Array]  # Of the parameters.
UNBOUNDED = -np.inf, np.inf


@dataclass(frozen=True)
class Fit:
    parameters: Array
    jacobian: Array  # Of the weighted misses, and then of the prior.


def best_fit(
    formula: Formula,
    guesses: Sequence[Any],
    observed: Array,
    weights: Any = 1.0,
    bounds: Any = UNBOUNDED,
    prior: Formula | None = None,
    robust_from: float = np.inf,
) -> Fit:
    """By least squares. `formula` gives a value for each point that was observed.

    `prior` says how unusual the parameters are, in standard deviations. A miss beyond `robust_from`
    counts by its size, and not its square.
    """

    def terms(parameters: Array) -> Array:
        misses = formula(parameters) - observed
        damping = np.sqrt(2 / (1 + np.hypot(1, misses / robust_from)))  # A smooth Huber loss.
        return np.concatenate([misses * damping * weights, prior(parameters) if prior else []])

    fits = (
        scipy.optimize.least_squares(
            terms,
            np.clip(guess, *bounds),
            bounds=bounds,
            x_scale="jac",
            gtol=1e-15,  # Exact data has a cost near 0, where the usual tolerance stops early.
            max_nfev=200,
        )
        for guess in guesses
    )
    best = min(fits, key=lambda fit: fit.cost)
    return Fit(best.x, best.jac)


def gradient(function: Formula, parameters: Array) -> Array:
    """[values, parameters]: how a function of the parameters moves with each."""
    steps = 1e-6 * np.eye(len(parameters))
    return np.stack([function(parameters + s) - function(parameters - s) for s in steps], 1) / 2e-6
