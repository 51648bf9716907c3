"""Where a run will end: loss = floor + a · progress^−α + gain · rate^0.8.

`rate` is the learning rate as a share of its peak, and `progress` the sum of the rates so far.
Early in a run the rate has hardly moved, so α and the gain are drawn towards their usual values.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ranklaw.analysis.stats.fitter import best_fit, gradient
from ranklaw.analysis.stats.prediction import Bounded, Prediction
from ranklaw.analysis.stats.resampling import Array

FEWEST_CHECKPOINTS = 3
_SKIPPED = 0.4  # Of the run so far. Its start follows another law.
_POWER_OF_RATE = 0.8
_DOUBT = 0.3  # In the logarithms of α and of the gain.
_USUAL_SLOPE, _GAIN_WITH_SLOPE = 0.1, 0.3  # A loss that still falls steeply gains more.
_MISFIT = 0.0009  # Of one checkpoint. Neighbours err alike, so more of them add nothing.
_LONGEST_WARMUP = 0.1
_SPIKE = 0.02
_BOUNDS = [0, 0, -9, -9], [2, 2, 2, 0]


@dataclass(frozen=True)
class Schedule:
    """Learning rates along a run, whose places are steps or tokens. The last rate holds on."""

    places: Array
    rates: Array
    is_planned: bool = False  # Whether it goes on to the run's end.

    def share_at(self, places: Array) -> Array:
        return np.interp(places, self.places, self.rates / self.rates.max())

    def progress_at(self, places: Array) -> Array:
        """A log begins after the first steps, in which the rate is taken to rise from 0."""
        warm = min(self.places[0], _LONGEST_WARMUP * self.places[-1])
        knots = np.unique([0, warm, *self.places, *places])
        shares = self.share_at(knots) * np.minimum(knots / warm if warm else 1, 1)
        areas = np.diff(knots) * (shares[1:] + shares[:-1]) / 2
        return np.interp(places, knots, [0, *areas.cumsum()])


@dataclass(frozen=True)
class AnnealingCalibration:
    alpha: float  # The usual one.
    gain: float  # The usual share of the loss that a decay to 0 removes.
    spread: float  # The half-width, per unit of the fall that is forecast.


class AnnealingLaw:
    def __init__(
        self,
        places: Array,
        log_loss: Array,
        noise: Array,
        schedule: Schedule,
        calibration: AnnealingCalibration,
    ) -> None:
        self._places, self._log_loss, self._noise = places, log_loss, noise
        self._schedule, self._spread = schedule, calibration.spread
        self._progress = schedule.progress_at(places[-1:])
        rows = _to_fit(places, log_loss)
        used, heights = places[rows], log_loss[rows] - log_loss[-1]
        inputs = self._inputs(used)

        slope = max(-np.polyfit(np.log(inputs[0]), heights, 1)[0], 0.005)
        gain = calibration.gain * (slope / _USUAL_SLOPE) ** _GAIN_WITH_SLOPE
        usual = np.log([calibration.alpha, gain])
        self._jitter = float(np.std(np.diff(heights, 2)) / np.sqrt(6))
        weight = 1 / np.hypot(_MISFIT * np.sqrt(len(used)), 3 * self._jitter)
        fit = best_fit(
            lambda parameters: _curve(parameters, *inputs),
            guesses=[[0.85, 0.1, *usual]],
            observed=heights,
            weights=weight,
            bounds=_BOUNDS,
            prior=lambda parameters: (parameters[2:] - usual) / _DOUBT,
        )
        self._parameters = fit.parameters
        self._draws = noise[:, rows] * weight @ np.linalg.pinv(fit.jacobian)[:, : len(used)].T
        self.residuals = np.zeros(len(places))
        self.residuals[rows] = heights - _curve(fit.parameters, *inputs)

    def predict(self, log_size: Array, log_tokens: Array) -> Prediction:
        """`log_size` is the place in the run. Up to the last checkpoint, it is as measured."""
        is_ahead = log_size > np.log(self._places[-1]) + 1e-12
        inputs = self._inputs(np.maximum(np.exp(log_size), self._places[-1]))
        change = _curve(self._parameters, *inputs) * is_ahead
        moves = gradient(lambda parameters: _curve(parameters, *inputs), self._parameters)
        measured = np.interp(log_size, np.log(self._places), self._log_loss)
        nearest = np.searchsorted(np.log(self._places), log_size).clip(max=len(self._places) - 1)
        draws = np.where(is_ahead, self._draws @ moves.T, self._noise[:, nearest])
        scatter = np.full(len(log_size), 3 * np.hypot(self._jitter, _MISFIT))
        return Prediction(measured + change, self._spread * np.abs(change), scatter, draws)

    def _inputs(self, places: Array) -> tuple[Array, Array]:
        progress = self._schedule.progress_at(places) / self._progress
        return progress.clip(1e-9), self._schedule.share_at(places)


def _to_fit(places: Array, log_loss: Array) -> Array:
    """The later checkpoints, without spikes from which the run recovered."""
    best_before = np.minimum.accumulate(log_loss)
    best_after = np.minimum.accumulate(log_loss[::-1])[::-1]
    excess = log_loss - np.maximum(best_before, best_after)
    rows = np.flatnonzero(excess <= max(_SPIKE, 3 * np.median(np.abs(np.diff(log_loss)))))
    rows = rows if len(rows) >= FEWEST_CHECKPOINTS else np.arange(len(places))
    first = np.searchsorted(places[rows], _SKIPPED * places[-1])
    return rows[min(int(first), len(rows) - FEWEST_CHECKPOINTS) :]


def _curve(parameters: Array, progress: Array, rate: Array) -> Array:
    floor, a, log_alpha, log_gain = parameters
    loss = floor + a * progress ** -np.exp(log_alpha) + np.exp(log_gain) * rate**_POWER_OF_RATE
    return np.log(loss.clip(1e-300))


@dataclass(frozen=True)
class AnySchedule:
    """Forecasts by the first law, with an interval that holds under each."""

    laws: Sequence[AnnealingLaw]

    @property
    def residuals(self) -> Array:
        return self.laws[0].residuals

    def predict(self, log_size: Array, log_tokens: Array) -> Prediction:
        first, *_ = predictions = [law.predict(log_size, log_tokens) for law in self.laws]
        losses = np.array([prediction.losses() for prediction in predictions])
        bounds = np.array([losses[:, 1].min(axis=0), losses[:, 2].max(axis=0)])
        form = np.abs(np.log(bounds) - first.log_loss).max(axis=0)
        return Bounded(first.log_loss, form, first.scatter, first.draws, bounds)
