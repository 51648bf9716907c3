"""The paper's lognormal: its density, read at the whole ranks 1 to V.

With log P(r) = −a log r − b log² r − log Z, the likelihood is concave. The lognormal has
b = 1 / 2σ² and a = 1 − 2bμ, and b = 0 is a pure power law, which it only approaches.
"""

import numpy as np
import scipy

from ranklaw.analysis.stats.resampling import Array


def rank_features(vocabulary: int) -> Array:
    log_rank = np.log(np.arange(1, vocabulary + 1))
    return np.stack([log_rank, log_rank**2])


def log_probabilities(shape: Array, features: Array) -> Array:
    return scipy.special.log_softmax(-shape @ features)


def implied_losses(log_pmf: Array) -> tuple[float, float]:
    return float(-log_pmf[0]), float(-np.exp(log_pmf) @ log_pmf)


def maximise(features: Array, observed: Array, start: Array) -> Array:
    """The shape under which the features have their observed means."""

    def cost_and_gradient(shape: Array) -> tuple[float, Array]:
        log_pmf = log_probabilities(shape, features)  # At rank 1, it is −log Z.
        return shape @ observed - log_pmf[0], observed - features @ np.exp(log_pmf)

    def hessian(shape: Array) -> Array:
        return np.atleast_2d(
            np.cov(features, aweights=np.exp(log_probabilities(shape, features)), ddof=0)
        )

    best = scipy.optimize.minimize(
        cost_and_gradient, start, jac=True, hess=hessian, method="trust-exact", tol=1e-9
    )
    return best.x
