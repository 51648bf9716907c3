"""loss = E + A / N^α + B / D^β, for N parameters and D training tokens, fitted robustly.

Forecasts use a form that can round the corner between the two terms: each is raised to 1 / γ, and
their sum to γ. The search runs on centred logarithms, so it is the same in any units.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy

from ranklaw.analysis.stats.fitter import best_fit, gradient
from ranklaw.analysis.stats.prediction import Prediction
from ranklaw.analysis.stats.resampling import Z95, Array

PARAMETERS = 5
_HUBER = 1.0  # Residuals beyond this many times the scatter count by their size, not its square.
_FIRST_SCATTER, _LEAST_SCATTER = 0.003, 1e-7
_POINTS_TO_SEARCH, _ROUNDS = 500, 3
# The floor as a share of the lowest loss, log A, α, log B, β and log γ.
_BOUNDS = [0, -30, 1e-3, -30, 1e-3, -3], [1, 30, 3, 30, 3, 2]


@dataclass(frozen=True)
class JointCalibration:
    """What real grids are like. The defaults presume nothing, and give the usual law."""

    exponent_gap: float = 10  # How far α and β differ.
    corner: float = 0  # The usual log γ ...
    corner_doubt: float = 1e-6  # ... and how far grids differ in it.
    poorest: float = 1  # The weight of the quarter of runs with the highest loss.
    spread: float = 0  # The error in log(loss) that remains one e-fold beyond the runs.


class JointPowerLaw:
    def __init__(
        self, runs: Array, log_loss: Array, noise: Array, calibration: JointCalibration
    ) -> None:
        """`runs` is [2, points]: log N and log D, sorted by the one and then the other."""
        self._runs, self._log_loss, self._calibration = runs, log_loss, calibration
        self._centre, self._level = runs.mean(axis=1), float(log_loss.min())
        is_poor = log_loss > np.quantile(log_loss, 0.75)
        self._root_weights = np.sqrt(np.where(is_poor, calibration.poorest, 1))
        self._freedom = len(log_loss) - PARAMETERS
        self._best = self._search()
        for _ in range(_ROUNDS):  # The fit sets the scatter, and the scatter weighs the prior.
            self._best = self._fit([self._best], slice(None), self._scatter(), self._inflation())

        scatter, inflation = self._scatter(), self._inflation()
        jacobian = gradient(lambda guess: self._curve(guess, runs) * self._root_weights, self._best)
        prior = gradient(self._prior, self._best) * scatter * inflation
        inverse = np.linalg.pinv(np.concatenate([jacobian, prior]))
        self._error = self._huber_error(scatter)
        self._covariance = inverse @ inverse.T * (self._error * inflation) ** 2
        self._draws = noise * self._root_weights @ inverse[:, : len(log_loss)].T

    @property
    def residuals(self) -> Array:
        return self._log_loss - self._curve(self._best, self._runs)

    def coefficients(self) -> tuple[Array, Array]:
        """E, log A, α, log B and β in the units given, and their half-widths."""

        def uncentred(guess: Array) -> Array:
            share, log_a, alpha, log_b, beta, _ = guess
            log_a += self._level + alpha * self._centre[0]
            log_b += self._level + beta * self._centre[1]
            return np.array([share * np.exp(self._level), log_a, alpha, log_b, beta])

        return self._estimate(uncentred)

    def size_exponent(self) -> tuple[Array, Array]:
        """The best size grows as this power of compute."""
        return self._estimate(lambda guess: np.array([guess[4] / (guess[2] + guess[4])]))

    def best_size(self, log_product: Array) -> tuple[Array, Array]:
        """The log N with the least loss at each log(N · D), and its half-width."""

        def balance(guess: Array) -> Array:
            _, log_a, alpha, log_b, beta, log_gamma = guess
            lead = log_a - log_b + np.exp(log_gamma) * np.log(alpha / beta)
            centred = (lead + beta * (log_product - self._centre.sum())) / (alpha + beta)
            return centred + self._centre[0]

        return self._estimate(balance)

    def predict(self, log_size: Array, log_tokens: Array) -> Prediction:
        runs = np.array([log_size, log_tokens])
        log_loss = self._curve(self._best, runs)
        moves = gradient(lambda guess: self._curve(guess, runs), self._best)
        nearest = runs.clip(self._runs.min(axis=1)[:, None], self._runs.max(axis=1)[:, None])
        distance = np.abs(runs - nearest).max(axis=0)
        scatter = self._quantile * np.sqrt(self._variance(moves) + self._error**2)
        form = Z95 * self._calibration.spread * np.sqrt(distance)
        return Prediction(log_loss, form, scatter, self._draws @ moves.T)

    def _curve(self, guess: Array, runs: Array) -> Array:
        share, log_a, alpha, log_b, beta, log_gamma = guess
        size, tokens = runs - self._centre[:, None]
        gamma = np.exp(log_gamma)
        excess = gamma * np.logaddexp(
            (log_a - alpha * size) / gamma, (log_b - beta * tokens) / gamma
        )
        return np.asarray(
            self._level + np.log(np.maximum(share + np.exp(excess.clip(max=700)), 1e-300))
        )

    def _prior(self, guess: Array) -> Array:
        _, _, alpha, _, beta, log_gamma = guess
        usual = self._calibration
        offsets = np.array([alpha - beta, log_gamma - usual.corner])
        return offsets / [usual.exponent_gap, usual.corner_doubt]

    def _search(self) -> Array:
        """The best of several starts, on at most some hundred points."""
        some = slice(None, None, math.ceil(len(self._log_loss) / _POINTS_TO_SEARCH))
        middle = float(np.exp(np.median(self._log_loss) - self._level))
        guesses = []
        for share, exponent in (0.1, 0.1), (0.6, 0.3), (0.9, 0.6):
            log_term = np.log((middle - share) / 2)
            guesses.append(
                [share, log_term, exponent, log_term, exponent, self._calibration.corner]
            )
        return self._fit(guesses, some, _FIRST_SCATTER, inflation=1)

    def _fit(self, guesses: list[Any], some: slice, scatter: float, inflation: float) -> Array:
        curve = partial(self._curve, runs=self._runs[:, some])
        observed, weights = self._log_loss[some], self._root_weights[some] / (scatter * inflation)
        fit = best_fit(curve, guesses, observed, weights, _BOUNDS, self._prior, _HUBER * scatter)
        return fit.parameters

    def _scatter(self) -> float:
        """From the median residual, without the smallest, which the fit itself made small."""
        sizes = np.sort(np.abs(self.residuals))[PARAMETERS // 2 :]
        return max(float(np.median(sizes)) / 0.6745, _LEAST_SCATTER)

    def _inflation(self) -> float:
        """Neighbours that err alike, as checkpoints of one run do, say less than their number."""
        residuals = self.residuals
        likeness = residuals[1:] @ residuals[:-1] / max(residuals @ residuals, 1e-300)
        likeness = np.clip(likeness, 0, 0.95)
        return float(np.sqrt((1 + likeness) / (1 - likeness)))

    def _huber_error(self, scatter: float) -> float:
        """The standard error that Huber's estimator gives one point."""
        misses = self.residuals / scatter
        softness = np.hypot(1, misses / _HUBER)
        pull = np.sum((misses / softness) ** 2) / max(self._freedom, 1)
        stiffness = softness**-3
        for_few_points = 1 + PARAMETERS / len(misses) * stiffness.var() / stiffness.mean() ** 2
        return float(scatter * np.sqrt(pull) / stiffness.mean() * for_few_points)

    @property
    def _quantile(self) -> float:
        return float(scipy.special.stdtrit(self._freedom, 0.975)) if self._freedom > 0 else np.nan

    def _variance(self, moves: Array) -> Array:
        return np.sum(moves @ self._covariance * moves, axis=1).clip(0)

    def _estimate(self, function: Callable[[Array], Array]) -> tuple[Array, Array]:
        moves = gradient(function, self._best)
        from_runs = self._quantile * np.sqrt(self._variance(moves))
        from_documents = Z95 * (self._draws @ moves.T).std(axis=0)
        return function(self._best), np.hypot(from_runs, from_documents)
