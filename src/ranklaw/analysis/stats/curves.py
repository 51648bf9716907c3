"""A form of law over size, fitted on log-log axes, and how far to trust it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy

from ranklaw.analysis.stats.fitter import UNBOUNDED, Formula, best_fit, gradient
from ranklaw.analysis.stats.prediction import Prediction
from ranklaw.analysis.stats.resampling import Z95, Array


@dataclass(frozen=True, kw_only=True)
class LawForm:
    """So that a fit is the same in any units, the middle size is 1, and so is the lowest loss."""

    name: str  # For --method.
    formula: Callable[[Array, Array], Array]  # log(loss), from the parameters and log(size).
    guesses: Callable[[Array, Array], Sequence[Any]]  # Parameters, from log(size) and log(loss).
    fewest_sizes: int
    bounds: Any = UNBOUNDED  # The lowest parameters, and the highest.
    is_solved: bool = False  # Whether its one guess is the best fit already.


@dataclass(frozen=True)
class _Doubt:
    margin: float  # The half-width of one model's scatter about the curve.
    covariance: Array  # Of the parameters, for a scatter of 1.
    draws: Array  # [draws, parameters]: how resampling documents moves them.


class Curve:
    def __init__(self, form: LawForm, log_size: Array, log_loss: Array, noise: Array) -> None:
        """`noise` is [draws, points]: how resampling documents moves `log_loss`."""
        self._form, self._log_size, self._log_loss, self._noise = form, log_size, log_loss, noise
        self._centre, self._level = float(log_size.mean()), float(log_loss.min())
        guesses = form.guesses(log_size - self._centre, log_loss - self._level)
        self._parameters = np.array(guesses[0], float)
        if not form.is_solved:
            formula = partial(self._log_loss_at, log_size)
            self._parameters = best_fit(formula, guesses, log_loss, bounds=form.bounds).parameters
        self.residuals = log_loss - self._log_loss_at(log_size, self._parameters)

    @property
    def is_testable(self) -> bool:
        """With no more sizes than parameters the curve fits perfectly, whatever the truth."""
        return len(set(self._log_size)) > len(self._parameters)

    @property
    def r2(self) -> float:
        if not self.is_testable or np.ptp(self._log_loss) == 0:
            return np.nan
        return float(1 - np.mean(self.residuals**2) / self._log_loss.var())

    def predict(self, log_size: Array, log_tokens: Array) -> Prediction:
        """For a new model, if the curve's form is right."""
        formula = partial(self._log_loss_at, log_size)
        scatter, draws = self._errors(formula, new_models=1)
        return Prediction(formula(self._parameters), np.zeros(len(log_size)), scatter, draws)

    def _interval(self, value_of: Callable[[Array], float]) -> Array:
        """A function of the parameters, with its lower and upper bounds."""
        scatter, draws = self._errors(lambda guess: np.array([value_of(guess)]), new_models=0)
        margin = np.hypot(scatter[0], Z95 * draws.std())
        return value_of(self._parameters) + np.array([0, -margin, margin])

    def _log_loss_at(self, log_size: Array, parameters: Array) -> Array:
        return self._level + self._form.formula(parameters, log_size - self._centre)

    def _errors(self, values_of: Formula, new_models: int) -> tuple[Array, Array]:
        """The half-width from models' scatter about the curve, and draws from the documents."""
        gradients = gradient(values_of, self._parameters)
        if (doubt := self._doubt) is None:
            return np.full(len(gradients), np.nan), np.zeros((1, len(gradients)))
        leverage = np.sum(gradients @ doubt.covariance * gradients, axis=1)
        return doubt.margin * np.sqrt(leverage + new_models), doubt.draws @ gradients.T

    @cached_property
    def _doubt(self) -> _Doubt | None:
        """The documents explain some of the scatter, and that part is not counted twice."""
        jacobian = gradient(partial(self._log_loss_at, self._log_size), self._parameters)
        # A flat loss, say, can be split between a floor and the rest in any way.
        is_determined = np.linalg.matrix_rank(jacobian, rtol=1e-8) == len(self._parameters)
        if not (self.is_testable and is_determined):
            return None
        inverse = np.linalg.pinv(jacobian)
        draws = self._noise @ inverse.T
        explained = np.mean(np.sum((self._noise - draws @ jacobian.T) ** 2, axis=1))
        freedom = len(self._log_size) - len(self._parameters)
        variance = max(0, np.sum(self.residuals**2) - explained) / freedom
        margin = scipy.special.stdtrit(freedom, 0.975) * np.sqrt(variance)
        return _Doubt(margin, inverse @ inverse.T, draws)


class PowerLaw(Curve):
    """loss = floor + C · size^−α, from a form whose parameters are log C, α and any floor."""

    @property
    def alpha(self) -> float:
        return float(self._parameters[1])

    @property
    def c(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(self._log_c(self._parameters)))

    def alpha_with_bounds(self) -> Array:
        return self._interval(lambda parameters: parameters[1])

    def c_with_bounds(self) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(self._interval(self._log_c))

    def floor_with_bounds(self) -> Array:
        shares = self._interval(lambda parameters: parameters[2])
        return shares.clip(0).round(12) * np.exp(self._level)  # The search stops just short of 0.

    def _log_c(self, parameters: Array) -> float:
        """In the units given."""
        return parameters[0] + self._level + parameters[1] * self._centre
