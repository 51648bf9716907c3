"""Tests forecasts: fit a ladder's smaller models, predict its largest, and compare."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from ranklaw.analysis.laws.fitting.sufficiency import TESTABLE_SIZES, fewest_sizes
from ranklaw.analysis.laws.forecasting.methods import (
    CALIBRATED,
    Calibrations,
    Run,
    can_predict,
    check_method,
    predictable,
    predictor,
    prepared,
)
from ranklaw.analysis.laws.forecasting.progress import runs_in_progress
from ranklaw.analysis.laws.forecasting.schedules import PLANNED, is_a_run, scheduled
from ranklaw.analysis.laws.forecasting.shaping import shaped
from ranklaw.analysis.laws.series.budgets import Costs
from ranklaw.analysis.laws.series.loading import load_series, with_leading_metric
from ranklaw.analysis.laws.series.points import Series
from ranklaw.analysis.laws.series.request import Request
from ranklaw.analysis.stats.resampling import bounded
from ranklaw.analysis.views.source import Source
from ranklaw.breakdowns import OfAPart
from ranklaw.errors import NotApplicableError, collected_notes, note
from ranklaw.options.defaults import Method
from ranklaw.results import Results, finite
from ranklaw.traits import PROGRESS_AXES, Metric

_MOST_FITS = 25  # Per ladder, so that time grows no faster than the ladder.
_JOINT_STEP = 4
_SHARES_OF_A_RUN = (0.2, 0.3, 0.5)


@dataclass(frozen=True, kw_only=True)
class Backtest(OfAPart):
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
    training_tokens: float | None = None
    tokens: int | None  # How many each model was scored on.
    success: float | None = None  # For a task: the rate that was predicted.
    success_low: float | None = None
    success_high: float | None = None
    miss: float | None = None  # That rate less the measured one.


def backtests(source: Source, request: Request, method: Method) -> Results[Backtest]:
    all_series = _series_to_test(source, with_leading_metric(source, request), method)
    check_method(method, any(series.is_joint for series in all_series))
    all_series = [prepared(series, method) for series in all_series]
    rows: list[Backtest] = []
    for series in predictable(all_series, method):
        if not (own := list(trials(series, method))):
            note(
                f"{series} has too few usable sizes for a backtest of {series.quantity}.",
                about=series.quantity,
            )
        rows += own
    if rows:
        return Results(rows)
    if any(series.is_joint for series in all_series):
        raise NotApplicableError(
            "A backtest needs runs below the largest size that can fit the joint law. Add a size."
        )
    needed = _fewest_sizes(method) + 1
    raise NotApplicableError(f"A backtest needs {needed} sizes of one family. Add more sizes.")


def _series_to_test(source: Source, request: Request, method: Method) -> list[Series]:
    """Ladders, as `forecast` takes them. A source that has none may have runs with checkpoints."""
    may_be_runs = method == "calibrated" and not request.joint
    if may_be_runs and (request.axis in PROGRESS_AXES or _has_one_size(source, request)):
        runs = runs_in_progress(source, request)
        if runs := [_as_it_went(series) for series in runs]:
            return runs
    return load_series(source, request, shaped)


def _has_one_size(source: Source, request: Request) -> bool:
    with collected_notes():
        try:
            all_series = load_series(source, replace(request, is_for_a_law=False, repeats="mean"))
        except NotApplicableError:
            return False
    return all(series.distinct_sizes == 1 for series in all_series)


def _as_it_went(series: Series) -> Series:
    """The rates that a run logged were its plan."""
    if known := series.points[-1].schedule:
        return replace(series, schedules={PLANNED: known})
    return scheduled(series, series.points[-1].size, None)


def trials(series: Series, method: Method, known: Calibrations = CALIBRATED) -> Iterator[Backtest]:
    for smaller in _smaller_ladders(series, method):
        law = predictor(smaller, method, known)
        for run, measured in _largest_runs(series):
            place = run.place
            if series.is_along_compute and (reported := series.points[-1].compute):
                place[1] = np.log(reported) - Costs(smaller).per_token(place[0])  # What it buys.
            loss, low, high = law.predict(*place).losses()[:, 0]
            rates: dict[str, Any] = {}
            if series.quantity.traits.is_task:
                rate, *bounds, truth = series.value_of(np.array([loss, high, low, measured]))
                rates = bounded("success", rate, bounds) | {"miss": float(rate - truth)}
            if np.isfinite(loss):
                yield Backtest(
                    **series.names,
                    **vars(series.quantity),
                    **rates,
                    method=method,
                    models=len(smaller.points),
                    size=run.size,
                    training_tokens=run.training_tokens,
                    extrapolation=run.size / smaller.points[-1].size,
                    measured=measured,
                    predicted=float(loss),
                    predicted_low=finite(low),
                    predicted_high=finite(high),
                    error=float(loss / measured - 1),
                    covered=bool(low <= measured <= high),
                )


def _largest_runs(series: Series) -> Iterator[tuple[Run, float]]:
    """Runs that the law cannot tell apart count as one, by their mean."""
    size = series.points[-1].size
    points = (point for point in series.points if point.size == size and point.is_usable)
    for tokens, alike in groupby(
        points, lambda p: p.training_tokens if series.needs_tokens else None
    ):
        losses = [point.loss for point in alike]
        mean = np.exp(np.mean(np.log(losses))) if len(losses) > 1 else losses[0]
        yield Run(size, tokens), float(mean)


def _smaller_ladders(series: Series, method: Method) -> list[Series]:
    sizes = sorted({point.size for point in series.points})
    if series.schedules:
        return list(filter(is_a_run, (series.up_to(s * sizes[-1]) for s in _SHARES_OF_A_RUN)))
    if series.is_joint:
        limits = [sizes[-1] / _JOINT_STEP, *sizes[-2:-1]]
    else:
        limits = sizes[_fewest_sizes(method) - 1 : -1]
        limits = limits[:: -(-len(limits) // _MOST_FITS) or 1]
    ladders = [series.up_to(limit) for limit in limits if limit >= sizes[0]]
    sound = [ladder for ladder in ladders if can_predict(ladder, method)]
    return sound[:1] if series.is_joint else sound


def _fewest_sizes(method: Method) -> int:
    return max(fewest_sizes(method), TESTABLE_SIZES)
