"""Chooses the law that carries a series to runs that it does not have."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ranklaw.analysis.laws.answers import CarriedAnswers, WidenedToLine, token_series
from ranklaw.analysis.laws.fits import joint_law
from ranklaw.analysis.laws.sufficiency import Method, is_enough, sufficient
from ranklaw.analysis.series.budgets import ComputePath, by_size_and_tokens, log_compute
from ranklaw.analysis.series.points import Series
from ranklaw.analysis.stats.accuracy import AccuracyCalibration, AccuracyLaw, likely_chance
from ranklaw.analysis.stats.annealing import AnnealingCalibration, AnnealingLaw, AnySchedule
from ranklaw.analysis.stats.bending import BendingLaw, Calibration
from ranklaw.analysis.stats.curves import Curve
from ranklaw.analysis.stats.forms import FORMS
from ranklaw.analysis.stats.joint import JointCalibration
from ranklaw.analysis.stats.prediction import Prediction, Predictor
from ranklaw.analysis.stats.resampling import Array
from ranklaw.analysis.stats.takeoff import MayTakeOff
from ranklaw.errors import RanklawError, note
from ranklaw.traits import LARGEST_K

METHOD_NAMES: Any = Literal[("calibrated", *FORMS)]
Verdict = Literal["already met", "interpolation", "extrapolation", "unsupported"]

# The longest step in the published ladders, from pythia-70m to pythia-12b.
MAX_EXTRAPOLATION = 600
# From this rate on, whole answers say more than their tokens do.
_TELLING_RATE = 0.05
_USUAL_EXAMPLES = 1000
# How the usual slope of RBP rises with log(k), and fades with log(size).
_RISE_WITH_K, _FADE_WITH_SIZE, _MIDDLE_SIZE = 0.4, 0.1, 2e8
_LIKE_THE_USUAL = 0.4, 1.6  # The range of a ladder's own slope, as a multiple of the usual one.


@dataclass(frozen=True)
class Calibrations:
    losses: Calibration
    rates: Calibration
    rbp: Calibration
    joint: JointCalibration
    accuracy: AccuracyCalibration
    annealing: AnnealingCalibration
    takeoff: float  # By benchmarks/ladders.py.


# What benchmarks/calibration.py finds on all its sources. A test keeps the two equal.
CALIBRATED = Calibrations(
    losses=Calibration("floor", bend=0.1, doubt=0.08, wiggle=0.1, spread=0.19),
    rates=Calibration("root", bend=0.44, doubt=0, wiggle=0.2, spread=0.36),
    rbp=Calibration("root", bend=0.7, doubt=0, wiggle=0.1, spread=0.12, usual=0.11, pull=3),
    accuracy=AccuracyCalibration(usual=0.3, doubt=0.1),
    annealing=AnnealingCalibration(alpha=0.45, gain=0.05, spread=0.3),
    takeoff=0.38,
    joint=JointCalibration(
        exponent_gap=0.06, corner=-1, corner_doubt=0.7, poorest=0.25, spread=0.016
    ),
)


@dataclass(frozen=True)
class Run:
    """A model that someone might train."""

    size: float
    training_tokens: float | None = None

    @property
    def place(self) -> Array:
        """Its log(size) and log(tokens), as a law takes them."""
        return np.log([[self.size], [self.training_tokens or np.nan]])


@dataclass(frozen=True)
class _AlongCompute:
    law: Predictor  # Over the size that stands for each run's compute.
    path: ComputePath
    origin: float  # The logarithm of that size, for one FLOP.

    @property
    def residuals(self) -> Array:
        return self.law.residuals

    def predict(self, log_size: Array, log_tokens: Array) -> Prediction:
        log_tokens = np.where(np.isnan(log_tokens), self.path.tokens_at(log_size), log_tokens)
        spent = self.path.costs.per_token(log_size) + log_tokens
        return self.law.predict(self.origin + spent / 2, log_tokens)


def check_method(method: Method, is_joint: bool) -> None:
    if is_joint and method not in ("calibrated", "line"):
        raise RanklawError(
            f"--method {method} is for a law over size alone. The joint law has a floor already, "
            "and its plain fit is --method line."
        )


def predictor(series: Series, method: Method, known: Calibrations = CALIBRATED) -> Predictor:
    if _goes_by_tokens(series, method):
        tokens = token_series(series).usable()
        return CarriedAnswers(
            series, tokens, predictor(tokens, method, known), predictor(tokens, "line")
        )
    if _is_an_accuracy(series, method):
        law = _accuracy_law(series, known.accuracy)
        if series.quantity.metric == "answer" and is_enough(series, "line"):
            return WidenedToLine(law, predictor(series, "line"))
        return law
    series = series.usable()
    if series.is_joint:
        return joint_law(series, known.joint if method == "calibrated" else JointCalibration())
    if series.is_along_compute:
        return _along_compute(series, method, known)
    if method != "calibrated":
        return Curve(FORMS[method], series.log_size, series.log_loss, series.noise)
    if series.schedules:
        points = np.exp(series.log_size), series.log_loss, series.noise
        laws = [AnnealingLaw(*points, one, known.annealing) for one in series.schedules.values()]
        return AnySchedule(laws)
    bending = _bending_law(series, known)
    if series.answer_tokens and series.is_over_size:
        return MayTakeOff(bending, series.log_size[-1], series.answer_tokens, known.takeoff)
    return bending


def _bending_law(series: Series, known: Calibrations) -> BendingLaw:
    points = series.log_size, series.log_loss, series.noise
    if usual := _usual_slope(series, known.rbp):
        return BendingLaw(*points, known.rbp, usual)
    return BendingLaw(*points, known.rates if series.quantity.is_rate else known.losses)


def _along_compute(series: Series, method: Method, known: Calibrations) -> Predictor:
    """Size grows as the root of compute, so the law over size holds on that scale."""
    series = by_size_and_tokens(series)
    spent = log_compute(series)
    origin = series.log_size[-1] - spent[-1] / 2
    sizes = np.exp(origin + spent / 2)
    points = [replace(p, size=size) for p, size in zip(series.points, sizes, strict=True)]
    points.sort(key=lambda point: point.size)
    over_size = replace(series, points=points, is_along_compute=False)
    return _AlongCompute(predictor(over_size, method, known), ComputePath(series), origin)


def with_runs_below_chance(series: Series, method: Method) -> Series:
    """A calibrated forecast uses runs below chance too, so their loss is −log(accuracy)."""
    if method != "calibrated" or not series.quantity.traits.has_chance:
        return series
    if not all(point.examples for point in series.points):
        note(
            f"{series}: the size of the test set is unknown, so the interval assumes "
            f"{_USUAL_EXAMPLES:,} examples. Give it with --column examples=N.",
            about=series,
        )
    points = [replace(p, loss=-math.log(p.rate) if p.rate else math.inf) for p in series.points]
    return replace(series, points=points, loss_from=0.0)


def _usual_slope(series: Series, known: Calibration) -> float | None:
    """That of published ladders at this k and size, if this ladder is at all like them."""
    k = series.quantity.k or 1
    if series.quantity.metric != "rbp" or series.axis != "params" or k > LARGEST_K:
        return None
    fading = (series.points[-1].size / _MIDDLE_SIZE) ** -_FADE_WITH_SIZE
    usual = known.usual * (1 + _RISE_WITH_K * math.log(k)) * fading
    own = -np.polyfit(series.log_size, series.log_loss, 1)[0]
    least, most = _LIKE_THE_USUAL
    return usual if least * usual <= own <= most * usual else None


def _accuracy_law(series: Series, calibration: AccuracyCalibration) -> AccuracyLaw:
    has_tokens = series.is_over_size and not np.isnan(series.log_tokens).any()
    tokens = series.log_tokens if has_tokens else np.zeros(len(series.points))
    trend = np.polyfit(series.log_size, tokens, 1) if series.distinct_sizes > 1 else [tokens.max()]

    def compute_of(log_size: Array, log_tokens: Array) -> Array:
        """Without tokens of its own, a run gets those that the ladder would give its size."""
        is_given = has_tokens & ~np.isnan(log_tokens)
        return log_size + np.where(is_given, log_tokens, np.polyval(trend, log_size))

    rates = np.array([point.rate for point in series.points])
    examples = series.points[-1].examples or _USUAL_EXAMPLES
    compute = series.log_size + tokens
    chance = series.chance if series.is_chance_known else likely_chance(rates, examples)
    return AccuracyLaw(compute, rates, chance, examples, compute_of, calibration)


def can_predict(series: Series, method: Method) -> bool:
    is_task = _goes_by_tokens(series, method) or _is_an_accuracy(series, method)
    return is_task or is_enough(series, method)


def predictable(all_series: Iterable[Series], method: Method) -> list[Series]:
    """All that is left out gets a note."""
    kept = []
    for series in all_series:
        is_task = _goes_by_tokens(series, method) or _is_an_accuracy(series, method)
        kept += [series] if is_task else sufficient([series], method)
    return kept


def reach_of(series: Series, run: Run) -> float:
    """The run as a multiple of the largest measured, in size or in tokens, whichever is more."""
    reach = run.size / series.points[-1].size
    if not (series.needs_tokens and run.training_tokens):
        return reach
    return max(reach, run.training_tokens / max(p.training_tokens or 1 for p in series.points))


def verdict_on(series: Series, run: Run) -> Verdict:
    places = [(np.log(run.size), series.log_size)]
    if series.needs_tokens and run.training_tokens:
        places.append((np.log(run.training_tokens), series.log_tokens))
    beyond = max(max(place - known.max(), known.min() - place) for place, known in places)
    if beyond > np.log(MAX_EXTRAPOLATION) + 1e-9:
        return "unsupported"
    return "extrapolation" if beyond > 1e-9 else "interpolation"


def _goes_by_tokens(series: Series, method: Method) -> bool:
    is_task = series.quantity.metric == "answer" and method == "calibrated"
    return (
        is_task and not _is_an_accuracy(series, method) and is_enough(token_series(series), method)
    )


def _is_an_accuracy(series: Series, method: Method) -> bool:
    traits = series.quantity.traits
    if method != "calibrated" or not traits.is_task:
        return False
    levels = {(p.size, p.training_tokens if series.is_joint else None) for p in series.points}
    return len(levels) > 1 and (traits.has_chance or (series.points[-1].rate or 0) >= _TELLING_RATE)
