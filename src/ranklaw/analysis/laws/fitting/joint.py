"""The law over size and training tokens."""

from dataclasses import dataclass

import numpy as np

from ranklaw.analysis.laws.fitting.sufficiency import sufficient
from ranklaw.analysis.laws.series.points import Series
from ranklaw.analysis.stats.joint import PARAMETERS, JointCalibration, JointPowerLaw
from ranklaw.analysis.stats.resampling import Array, bounded
from ranklaw.breakdowns import OfAPart
from ranklaw.errors import NotApplicableError, collected_notes, note
from ranklaw.results import Traced, finite
from ranklaw.traits import Metric


@dataclass(frozen=True, kw_only=True)
class JointLaw(OfAPart):
    """loss = floor + a / size^alpha + b / training_tokens^beta"""

    corpus: str
    family: str
    metric: Metric
    k: int | None
    n: int | None
    answer_length: str | None
    axis: str
    models: int
    floor: float
    floor_low: float | None
    floor_high: float | None
    a: float | None
    a_low: float | None
    a_high: float | None
    alpha: float
    alpha_low: float | None
    alpha_high: float | None
    b: float | None
    b_low: float | None
    b_high: float | None
    beta: float
    beta_low: float | None
    beta_high: float | None
    size_exponent: float  # The best size grows as this power of compute.
    size_exponent_low: float | None
    size_exponent_high: float | None
    r2: float | None
    tokens: int | None  # How many each model was scored on.
    chance: float | None  # Of an accuracy, whose loss is −log((accuracy − chance) / (1 − chance)).

    def loss_at(self, size: float, training_tokens: Array) -> Array:
        a, b = np.array([self.a, self.b], float)
        return self.floor + a / size**self.alpha + b / training_tokens**self.beta


def fit_joint(all_series: list[Series]) -> Traced[JointLaw, Series]:
    with collected_notes() as reasons:
        kept = sufficient(all_series, "line")
    if not kept:
        raise NotApplicableError(" ".join(reasons[:3]) or "No run has a result. Add some.")
    for reason in reasons:
        note(reason)
    return Traced((_row(series), series) for series in kept)


def joint_law(series: Series, calibration: JointCalibration) -> JointPowerLaw:
    runs = np.array([series.log_size, series.log_tokens])
    return JointPowerLaw(runs, series.log_loss, series.noise, calibration)


def _row(series: Series) -> JointLaw:
    law = joint_law(series, JointCalibration())
    (values, margins), ((exponent,), (margin,)) = law.coefficients(), law.size_exponent()
    keys = bounded("size_exponent", exponent, np.clip([exponent - margin, exponent + margin], 0, 1))
    for name, value, margin in zip(
        ["floor", "a", "alpha", "b", "beta"], values, margins, strict=True
    ):
        bounds = np.array([value, value - margin, value + margin])
        with np.errstate(over="ignore"):
            bounds = np.exp(bounds) if name in ("a", "b") else bounds.clip(0)
        keys |= bounded(name, bounds[0], bounds[1:])
    spread = len(series.points) * series.log_loss.var()
    is_testable = len(series.points) > PARAMETERS and spread > 0
    if not is_testable:
        note(
            f"{series}: the joint law fits these runs whatever the truth, so it has no interval.",
            about=series,
        )
    return JointLaw(
        **series.names,
        **vars(series.quantity),
        models=len(series.points),
        chance=series.chance if series.quantity.traits.has_chance else None,
        **keys,
        r2=finite(1 - law.residuals @ law.residuals / spread) if is_testable else None,
    )
