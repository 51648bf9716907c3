"""Power laws by least squares on log-log axes, and how far to trust them."""

from dataclasses import dataclass

import numpy as np
import scipy

from ranklaw.analysis.stats.forms import Form
from ranklaw.analysis.stats.prediction import Prediction
from ranklaw.analysis.stats.resampling import Z95, Array


@dataclass(frozen=True)
class PowerLaw:
    """loss = floor + C · size^−α, fitted to log(loss)."""

    log_size: Array
    log_loss: Array
    noise: Array  # [draws, points]: how resampling documents moves `log_loss`.
    log_c: float
    alpha: float
    floor: float | None = None

    @classmethod
    def fit(cls, log_size: Array, log_loss: Array, noise: Array) -> "PowerLaw":
        centred = log_size - log_size.mean()
        slope = float(centred @ log_loss / (centred @ centred))
        return cls(log_size, log_loss, noise, log_loss.mean() - slope * log_size.mean(), -slope)

    @classmethod
    def fit_with_floor(cls, log_size: Array, log_loss: Array, noise: Array) -> "PowerLaw":
        # Centred sizes and a relative floor make the search the same in any units.
        centre, lowest = log_size.mean(), np.exp(log_loss.min())

        def law(parameters: Array) -> "PowerLaw":
            log_c, alpha, share = parameters
            return cls(log_size, log_loss, noise, log_c + alpha * centre, alpha, share * lowest)

        def guess(share: float) -> list[float]:
            above_floor = log_loss + np.log1p(-share * np.exp(log_loss.min() - log_loss))
            line = cls.fit(log_size - centre, above_floor, noise)
            return [line.log_c, line.alpha, share]

        form = Form(
            lambda parameters: law(parameters).curve(log_size),
            guesses=[guess(share) for share in (0.01, 0.5, 0.9, 0.99)],
            bounds=([-np.inf, -np.inf, 0], np.inf),
        )
        return law(form.fit(log_loss).parameters)

    def curve(self, log_size: Array) -> Array:
        power = self.log_c - self.alpha * log_size
        return np.logaddexp(power, np.log(self.floor)) if self.floor else power

    @property
    def residuals(self) -> Array:
        return self.log_loss - self.curve(self.log_size)

    @property
    def is_testable(self) -> bool:
        """With no more sizes than parameters the curve fits perfectly, whatever the truth."""
        return len(set(self.log_size)) > self._parameters

    @property
    def r2(self) -> float:
        spread = np.sum((self.log_loss - self.log_loss.mean()) ** 2)
        if not self.is_testable or np.ptp(self.log_loss) == 0:
            return np.nan
        return float(1 - np.sum(self.residuals**2) / spread)

    def parameter_margins(self) -> Array:
        """Half-widths of the 95% intervals of log C, α and any floor."""
        scatter, draws = self._errors(np.eye(self._parameters), new_models=0)
        return np.hypot(scatter, Z95 * draws.std(axis=0))

    def predict(self, log_size: Array, log_tokens: Array) -> Prediction:
        """For a new model, if the curve's form is right."""
        scatter, draws = self._errors(self._gradient(log_size), new_models=1)
        return Prediction(self.curve(log_size), np.zeros(len(log_size)), scatter, draws)

    @property
    def _parameters(self) -> int:
        return 2 if self.floor is None else 3

    def _gradient(self, log_size: Array) -> Array:
        log_loss = self.curve(log_size)
        share = np.exp(self.log_c - self.alpha * log_size - log_loss)
        return np.stack([share, -share * log_size, np.exp(-log_loss)][: self._parameters], axis=1)

    def _errors(self, gradients: Array, new_models: int) -> tuple[Array, Array]:
        """The half-width from models' scatter about the curve, and draws from the documents.

        The documents explain some of the scatter, and that part is not counted twice.
        """
        if not self.is_testable:
            return np.full(len(gradients), np.nan), np.zeros((1, len(gradients)))
        jacobian = self._gradient(self.log_size)
        inverse = np.linalg.pinv(jacobian)
        moved = self.noise @ inverse.T  # [draws, parameters]
        explained = np.mean(np.sum((self.noise - moved @ jacobian.T) ** 2, axis=1))
        freedom = len(self.log_size) - self._parameters
        variance = max(0, np.sum(self.residuals**2) - explained) / freedom
        leverage = np.sum(gradients @ (inverse @ inverse.T) * gradients, axis=1)
        scatter = scipy.special.stdtrit(freedom, 0.975) * np.sqrt(
            variance * (leverage + new_models)
        )
        return scatter, moved @ gradients.T
