"""Tests forecasts: fit a ladder's smaller models, predict its largest, and compare."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
from scipy.special import stdtrit

from ranklaw.analysis.laws.extrapolation import PUBLISHED, Calibration, predict
from ranklaw.analysis.laws.loading import Axis, load_series
from ranklaw.analysis.laws.series import Metric, Series, by_ladder, fittable
from ranklaw.analysis.results import NotApplicableError, Results, finite
from ranklaw.analysis.stats.resampling import Z95
from ranklaw.errors import RanklawError
from ranklaw.files.tables import TableSource
from ranklaw.options import Method

_BENDS = np.arange(1, 50) / 50


@dataclass(frozen=True)
class Backtest:
    """One prediction of the largest model's loss: −log of a rate, or cross-entropy."""

    corpus: str
    family: str
    metric: Metric
    k: int | None
    n: int | None
    answer_length: str | None
    axis: str
    method: Method
    models: int  # How many of the smallest were fitted.
    size: float
    extrapolation: float
    measured: float
    predicted: float
    predicted_low: float | None
    predicted_high: float | None
    error: float  # predicted / measured − 1. Below zero, the forecast was too optimistic.
    covered: bool


def backtest(
    source: TableSource,
    k: int | Iterable[int] | None = None,
    *,
    n: int | Iterable[int] | None = None,
    answers: bool = False,
    method: Method = "calibrated",
    axis: str = "params",
    axis_table: "TableSource | None" = None,
) -> Results[Backtest]:
    """Predict each ladder's largest model from its three smallest, its four smallest, and so on."""
    check_method(method)
    all_series = load_series(source, k, Axis(axis, axis_table), n=n, answers=answers)
    return backtest_series(all_series, method)


def backtest_series(all_series: list[Series], method: Method) -> Results[Backtest]:
    needed = _fewest_sizes(method) + 1
    rows = Results(row for series in fittable(all_series, needed) for row in trials(series, method))
    if not rows:
        raise NotApplicableError(f"A backtest needs {needed} sizes of one family. Add more sizes.")
    return rows


def check_method(method: str) -> None:
    if method not in get_args(Method):
        raise RanklawError(f"method cannot be {method!r}. Use {', '.join(get_args(Method))}.")


def trials(
    series: Series, method: Method, calibration: Calibration = PUBLISHED
) -> Iterator[Backtest]:
    largest = series.points[-1]
    for known in _prefixes(series, method):
        prediction = predict(known, series.log_size[-1:], method, calibration)
        loss, low, high = prediction.losses()[:, 0]
        yield Backtest(
            **series.names,
            **vars(series.quantity),
            method=method,
            models=len(known.points),
            size=largest.size,
            extrapolation=largest.size / known.points[-1].size,
            measured=float(largest.loss),
            predicted=float(loss),
            predicted_low=finite(low),
            predicted_high=finite(high),
            error=float(loss / largest.loss - 1),
            covered=bool(low <= largest.loss <= high),
        )


def calibrate(all_series: list[Series]) -> Calibration:
    """The bend with the least mean error on these ladders, and the spread that remains."""

    def errors_and_falls(bend: float) -> list[tuple[float, float]]:
        return [
            (trial.error, np.log(series.points[trial.models - 1].loss / trial.predicted))
            for series in all_series
            for trial in trials(series, "calibrated", Calibration(bend, spread=0))
        ]

    bend = min(_BENDS, key=lambda bend: sum(abs(error) for error, _ in errors_and_falls(bend)))
    errors, falls = np.array(errors_and_falls(bend)).T
    spread = np.sqrt(np.mean((np.log1p(errors) / falls) ** 2))
    # One ladder's backtests share their errors, so the spread is only as sure as ladders are many.
    widening = stdtrit(len(by_ladder(all_series)), 0.975) / Z95
    return Calibration(float(bend), round(float(spread * widening), 2))


def _fewest_sizes(method: Method) -> int:
    return 4 if method == "floor" else 3


def _prefixes(series: Series, method: Method) -> Iterator[Series]:
    sizes = sorted({point.size for point in series.points})
    for last in sizes[_fewest_sizes(method) - 1 : -1]:
        yield replace(series, points=[point for point in series.points if point.size <= last])
