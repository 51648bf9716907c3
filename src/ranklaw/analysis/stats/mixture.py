"""Correlated hits: text has easy and hard stretches.

Within a stretch, tokens hit independently with the stretch's own probability q, whose log-odds
are normally distributed across stretches. N in a row then succeed with probability E[q^N].
"""

from dataclasses import dataclass

import numpy as np
import scipy

from ranklaw.analysis.stats.fitter import best_fit
from ranklaw.analysis.stats.resampling import Array

FITTED_NS = (1, 2, 3, 4, 5, 6, 7, 8)
_FEWEST_RATES = 3
# A fine even grid, because long streaks come from far out in the normal's tail.
_NODES = np.linspace(-12, 12, 481)
_LOG_WEIGHTS = -(_NODES**2) / 2 - np.logaddexp.reduce(-(_NODES**2) / 2)


@dataclass(frozen=True)
class Mixture:
    mean: float
    spread: float  # Zero means independent hits.

    @classmethod
    def fit(cls, rates: Array, successes: Array) -> "Mixture | None":
        """From the success rate and count at each of FITTED_NS. None if too few say anything."""
        usable = (rates > 0) & (rates < 1)
        if usable.sum() < _FEWEST_RATES:
            return None
        ns, losses = np.array(FITTED_NS)[usable], -np.log(rates[usable])
        # Errors are relative, and a rate that rests on a handful of successes counts for less.
        weights = np.sqrt(np.minimum(successes[usable], 100)) / losses
        guess = [scipy.special.logit(rates[usable][0]), 1.0]
        return cls(
            *best_fit(lambda shape: cls(*shape).loss(ns), [guess], losses, weights).parameters
        )

    def loss(self, ns: Array) -> Array:
        """−log of the probability of each number of hits in a row."""
        terms = (
            np.outer(ns, scipy.special.log_expit(self.mean + self.spread * _NODES)) + _LOG_WEIGHTS
        )
        peak = terms.max(axis=1)
        return -peak - np.log(np.exp(terms - peak[:, None]).sum(axis=1))
