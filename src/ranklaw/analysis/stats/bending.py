"""A power law whose slope fades, by as much as the ladder's own points and others like it say."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ranklaw.analysis.stats.prediction import Prediction
from ranklaw.analysis.stats.resampling import Z95, Array

# Steps of a heavy-tailed prior, so that clear evidence can overrule it.
_STEPS = np.linspace(-8, 8, 65)[:, None]
_LOG_PRIOR = -2 * np.log1p(_STEPS[:, 0] ** 2 / 3)
_LEAST = 1e-3  # Of a slope or an exponent, since curves divide by them.

# For each of several bends: the residuals, and the fall in log(loss) beyond the largest size.
_Curves = tuple[Array, Callable[[Array], Array]]


@dataclass(frozen=True)
class Calibration:
    """What real ladders of one kind of loss are like. Slopes are on log-log axes."""

    curve: Literal["floor", "root"]
    bend: float  # The usual one. Zero is the plain power law.
    doubt: float  # How far ladders differ in it.
    wiggle: float  # The usual scatter of a point, per unit of slope.
    spread: float  # The error that remains in a forecast, per unit of the fall that it predicts.
    usual: float = 0.0  # For RBP: the usual slope at k = 1, at a size of 200M.
    # That slope counts as much as a ladder with this sum of squares of log(size).
    pull: float = 0.0


class BendingLaw:
    """Passes through the measured sizes, and goes on from the largest."""

    def __init__(
        self,
        log_size: Array,
        log_loss: Array,
        noise: Array,
        calibration: Calibration,
        usual_slope: float = 0.0,
    ) -> None:
        self._spread, self._is_drawn = calibration.spread, bool(usual_slope)
        self._sizes, starts, counts = np.unique(log_size, return_index=True, return_counts=True)
        self._levels = np.add.reduceat(log_loss, starts) / counts
        self._level_draws = np.add.reduceat(noise, starts, axis=1) / counts
        centred = log_size - log_size.mean()
        self._extent = float(centred @ centred)
        self._slope = float(-centred @ log_loss / self._extent)
        self._slope_draws = -noise @ centred / self._extent

        places, heights = log_size - log_size[-1], log_loss - self._levels[-1]
        steepness = max(abs(self._slope), _LEAST)
        bends = calibration.bend + calibration.doubt * _STEPS
        if calibration.curve == "floor":
            residuals, self._falls = _towards_a_floor(places, heights, steepness + bends)
        else:
            share = calibration.pull / (calibration.pull + self._extent)
            residuals, self._falls = _as_a_root(centred, heights, bends, usual_slope, share)
        # The usual wiggle counts as one more point, so that three points prove little.
        squares = np.sum(residuals**2, axis=1) + (calibration.wiggle * steepness) ** 2
        self._variances = squares / (len(log_size) - 1)
        evidence = _LOG_PRIOR - (len(log_size) - 2) / 2 * np.log(self._variances)
        weights = np.exp(evidence - evidence.max())
        self._weights = weights / weights.sum()
        self.residuals = residuals[weights.argmax()]

    def predict(self, log_size: Array, log_tokens: Array) -> Prediction:
        above = np.maximum(log_size - self._sizes[-1], 0)
        below = np.maximum(self._sizes[0] - log_size, 0)
        falls = self._falls(above)
        fall = self._median(falls)
        change = self._slope * below - fall
        log_loss = self._between(self._levels, log_size) + change

        form = Z95 * np.sqrt(self._weights @ (falls - fall) ** 2 + (self._spread * change) ** 2)
        if self._is_drawn:  # The ladder's own straight line may be right, and the usual slope not.
            form = np.hypot(form, fall - self._slope * above)
        variance = self._weights @ self._variances if len(self._sizes) > 2 else np.nan
        scatter = Z95 * np.sqrt(variance * (2 + (above + below) ** 2 / self._extent))
        draws = self._between(self._level_draws, log_size)
        return Prediction(
            log_loss, form, scatter, draws + np.outer(self._slope_draws, below - above)
        )

    def _median(self, falls: Array) -> Array:
        middle = np.interp(0.5, self._weights.cumsum() - self._weights / 2, np.arange(len(_STEPS)))
        return _at(falls.T, np.array([middle]))[:, 0]

    def _between(self, values: Array, log_size: Array) -> Array:
        return _at(values, np.interp(log_size, self._sizes, np.arange(len(self._sizes))))


def _towards_a_floor(places: Array, heights: Array, exponents: Array) -> _Curves:
    """loss = floor + C · size^−exponent, or a straight line where the floor would be negative."""
    exponents, losses = exponents.clip(_LEAST), np.exp(heights)
    weights = losses**-2 / np.sum(losses**-2)  # Errors are relative.
    progress = -np.expm1(-exponents * places) / exponents
    progress -= (progress @ weights)[:, None]
    slopes = -(progress @ (weights * losses) / (progress**2 @ weights))[:, None]

    def falls(above: Array) -> Array:
        share_lost = -np.expm1(-exponents * above) * np.minimum(slopes / exponents, 1 - 1e-9)
        return np.where(slopes < exponents, -np.log1p(-share_lost), slopes * above)

    return (losses - weights @ losses + slopes * progress) / losses, falls


def _as_a_root(centred: Array, heights: Array, bends: Array, usual: float, share: float) -> _Curves:
    """loss^−bend is a straight line in log(size), so the loss falls ever more slowly to 0.

    Beyond the ladder, the `usual` slope makes up a `share` of that line's.
    """
    bends = bends.clip(_LEAST)
    straightened = -np.expm1(-bends * heights) / bends
    slopes = -(straightened @ centred)[:, None] / (centred @ centred)
    residuals = straightened - straightened.mean(axis=1, keepdims=True) + slopes * centred
    slopes = slopes + share * (usual - slopes)

    def falls(above: Array) -> Array:
        return np.where(
            slopes > 0, np.log1p(bends * np.abs(slopes) * above) / bends, slopes * above
        )

    return residuals * np.exp(bends * heights.mean()), falls


def _at(values: Array, places: Array) -> Array:
    """Along the last axis, at places that need not be whole."""
    lower, upper = np.floor(places).astype(int), np.ceil(places).astype(int)
    return values[..., lower] + (places - lower) * (values[..., upper] - values[..., lower])
