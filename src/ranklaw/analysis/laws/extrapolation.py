"""Three ways to carry a ladder to sizes that it does not have."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ranklaw.analysis.laws.fit import power_law
from ranklaw.analysis.laws.series import Series
from ranklaw.analysis.stats.regression import PowerLaw
from ranklaw.analysis.stats.resampling import Z95, Array
from ranklaw.options import Method

Verdict = Literal["already met", "interpolation", "extrapolation", "unsupported"]

# The longest step in the published ladders, from pythia-70m to pythia-12b.
MAX_EXTRAPOLATION = 600


@dataclass(frozen=True)
class Calibration:
    bend: float  # Real ladders flatten: loss^−bend is straighter in log(size) than log(loss) is.
    spread: float  # The standard error of a forecast, per unit of the fall that it predicts.


# What `backtest.calibrate` finds on the paper's ladders. A test keeps the two equal.
PUBLISHED = Calibration(bend=0.44, spread=0.38)


@dataclass(frozen=True)
class Prediction:
    log_loss: Array
    margin: Array  # The half-width of a 95% interval. NaN where there are too few sizes for one.

    def losses(self) -> Array:
        """[3, sizes]: the loss, with its lower and upper bounds."""
        with np.errstate(over="ignore"):
            losses: Array = np.exp(self.log_loss + np.outer([0, -1, 1], np.nan_to_num(self.margin)))
        losses[1:, np.isnan(self.margin)] = np.nan
        return losses


def verdict_on(series: Series, size: float) -> Verdict:
    smallest, largest = series.points[0].size, series.points[-1].size
    if not smallest / MAX_EXTRAPOLATION <= size <= largest * MAX_EXTRAPOLATION:
        return "unsupported"
    return "interpolation" if smallest <= size <= largest else "extrapolation"


def predict(
    series: Series, log_size: Array, method: Method, calibration: Calibration = PUBLISHED
) -> Prediction:
    if method == "calibrated":
        return _calibrated(series, log_size, calibration)
    law = power_law(series, floor=method == "floor")
    return Prediction(law.predict(log_size), law.prediction_margins(log_size))


def _calibrated(series: Series, log_size: Array, calibration: Calibration) -> Prediction:
    """Pass through the measured sizes, and go on from the largest along a flattening curve."""
    measured, which = np.unique(series.log_size, return_inverse=True)
    averaging = np.eye(len(measured))[which] / np.bincount(which)  # [points, sizes]
    levels = series.log_loss @ averaging
    bend = calibration.bend
    straightened = -np.expm1(-bend * (series.log_loss - levels[-1])) / bend
    line = PowerLaw.fit(series.log_size, straightened, series.noise)

    above, below = np.maximum(log_size - measured[-1], 0), np.maximum(measured[0] - log_size, 0)
    fall = np.log1p(bend * line.alpha * above) / bend if line.alpha > 0 else line.alpha * above
    change = power_law(series).alpha * below - fall
    log_loss = np.interp(log_size, measured, levels) + change
    if not line.is_testable:
        return Prediction(log_loss, np.full(len(log_size), np.nan))

    # To first order, the forecast is this weighted sum of the measured points.
    centred = series.log_size - series.log_size.mean()
    weights = np.array([np.interp(log_size, measured, share) for share in averaging])
    weights += np.outer(centred / (centred @ centred), above - below)
    scatter = np.sum(line.residuals**2) / (len(centred) - 2)
    variance = (
        (calibration.spread * change) ** 2
        + scatter * (2 + (above + below) ** 2 / (centred @ centred))
        + np.einsum("ps,pq,qs->s", weights, np.cov(series.noise.T), weights)
    )
    return Prediction(log_loss, Z95 * np.sqrt(variance))
