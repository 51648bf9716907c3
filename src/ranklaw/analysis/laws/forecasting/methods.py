"""Chooses the law that carries a series to runs that it does not have."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ranklaw.analysis.laws.fitting.joint import joint_law
from ranklaw.analysis.laws.fitting.over_size import power_law
from ranklaw.analysis.laws.fitting.sufficiency import is_enough, sufficient
from ranklaw.analysis.laws.forecasting.answers import CarriedAnswers, token_series
from ranklaw.analysis.laws.series.points import Series
from ranklaw.analysis.stats.bending import BendingLaw, Calibration
from ranklaw.analysis.stats.joint import JointCalibration
from ranklaw.analysis.stats.prediction import Prediction, Predictor
from ranklaw.options.defaults import Method

Verdict = Literal["already met", "interpolation", "extrapolation", "unsupported"]

# The longest step in the published ladders, from pythia-70m to pythia-12b.
MAX_EXTRAPOLATION = 600


@dataclass(frozen=True)
class Calibrations:
    losses: Calibration
    rates: Calibration
    joint: JointCalibration


# What benchmarks/calibration.py finds on all its sources. A test keeps the two equal.
CALIBRATED = Calibrations(
    losses=Calibration("floor", bend=0.1, doubt=0.08, wiggle=0.1, spread=0.19),
    rates=Calibration("root", bend=0.44, doubt=0, wiggle=0.2, spread=0.36),
    joint=JointCalibration(
        exponent_gap=0.06, corner=-1, corner_doubt=0.7, poorest=0.25, spread=0.016
    ),
)


@dataclass(frozen=True)
class Run:
    """A model that someone might train."""

    size: float
    training_tokens: float | None = None


def predictor(series: Series, method: Method, known: Calibrations = CALIBRATED) -> Predictor:
    if _goes_by_tokens(series, method):
        tokens = token_series(series).usable()
        token_law, token_line = predictor(tokens, method, known), predictor(tokens, "line")
        answer_line = predictor(series, "line") if can_predict(series, "line") else None
        return CarriedAnswers(series, tokens, token_law, token_line, answer_line)
    series = series.usable()
    if series.is_joint:
        return joint_law(series, known.joint if method == "calibrated" else JointCalibration())
    if method == "calibrated":
        calibration = known.rates if series.quantity.is_rate else known.losses
        return BendingLaw(series.log_size, series.log_loss, series.noise, calibration)
    return power_law(series, floor=method == "floor")


def predict_run(law: Predictor, run: Run) -> Prediction:
    return law.predict(np.log([run.size]), np.log([run.training_tokens or np.nan]))


def can_predict(series: Series, method: Method) -> bool:
    return _goes_by_tokens(series, method) or is_enough(series, method)


def predictable(all_series: Iterable[Series], method: Method) -> list[Series]:
    """All that is left out gets a note."""
    kept = []
    for series in all_series:
        kept += [series] if _goes_by_tokens(series, method) else sufficient([series], method)
    return kept


def verdict_on(series: Series, run: Run) -> Verdict:
    places = [(np.log(run.size), series.log_size)]
    if series.is_joint and run.training_tokens:
        places.append((np.log(run.training_tokens), series.log_tokens))
    beyond = max(max(place - known.max(), known.min() - place) for place, known in places)
    if beyond > np.log(MAX_EXTRAPOLATION) + 1e-9:
        return "unsupported"
    return "extrapolation" if beyond > 1e-9 else "interpolation"


def _goes_by_tokens(series: Series, method: Method) -> bool:
    is_task = series.quantity.metric == "answer" and method == "calibrated"
    return is_task and is_enough(token_series(series), method)
