"""A continuous lognormal behind the rank: RBP_k = Φ((log(k − 1 + shift) − μ) / σ).

It is scaled to reach 1 at the vocabulary size. Its shape is μ, log σ and log shift.
"""

from collections.abc import Callable

import numpy as np
import scipy

from ranklaw.analysis.stats.fitter import best_fit
from ranklaw.analysis.stats.resampling import Array

_WEIGHT = 0.8  # Above the 0.5 that sampling error calls for, so that small k fit best.
_START = np.array([0, np.log(3.5), np.log(0.5)])
_BOUNDS = np.array([[-200, -3, -12], [20, 4, 12]])


def neg_log_rbp(shape: Array, k: Array, vocabulary: int) -> Array:
    mu, sigma, shift = shape[0], np.exp(shape[1]), np.exp(shape[2])
    at_k, at_end = (
        scipy.special.log_ndtr((np.log(rank - 1 + shift) - mu) / sigma) for rank in (k, vocabulary)
    )
    return at_end - at_k


def probabilities(shape: Array, vocabulary: int) -> Array:
    """Of each rank from 1 up."""
    rbp = np.exp(-neg_log_rbp(shape, np.arange(1, vocabulary + 1), vocabulary))
    return np.diff(rbp, prepend=0).clip(0)


def entropy(shape: Array, vocabulary: int) -> float:
    return float(scipy.special.entr(probabilities(shape, vocabulary)).sum())


def fit_shape(k: Array, loss: Array, vocabulary: int) -> tuple[Array, Array]:
    """The shape, and how each log(loss) moves it: [3, points]."""
    return _fit(lambda shape: shape, _START, _BOUNDS, k, loss, vocabulary)


def fit_surface(
    log_size: Array, k: Array, loss: Array, vocabulary: int
) -> Callable[[Array], Array]:
    """From log(size) to the shape there, each part of which is a straight line."""
    centre = log_size.mean()

    def shapes(lines: Array, at: Array) -> Array:
        return lines[:3, None] + np.outer(lines[3:], at - centre)

    start, bounds = np.append(_START, [0, 0, 0]), np.hstack([_BOUNDS, [[-5] * 3, [5] * 3]])
    lines, _ = _fit(lambda lines: shapes(lines, log_size), start, bounds, k, loss, vocabulary)
    return lambda at: shapes(lines, at)


def _fit(
    shape_of: Callable[[Array], Array],
    start: Array,
    bounds: Array,
    k: Array,
    loss: Array,
    vocabulary: int,
) -> tuple[Array, Array]:
    """Least squares on log(loss), as for the law. Each k counts by the misses that it rests on."""
    weights = (-np.expm1(-loss)) ** _WEIGHT

    def log_loss(parameters: Array) -> Array:
        return np.log(neg_log_rbp(shape_of(parameters), k, vocabulary).clip(1e-300))

    fit = best_fit(log_loss, [start], np.log(loss), weights, bounds)
    return fit.parameters, np.linalg.pinv(fit.jacobian) * weights
