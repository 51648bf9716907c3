"""Tests forecasts: fit a ladder's smaller models, predict its largest, and compare."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from statistics import fmean
from typing import Any

import numpy as np

from ranklaw.analysis.laws.methods import (
    CALIBRATED,
    METHOD_NAMES,
    Calibrations,
    Run,
    can_predict,
    check_method,
    predictable,
    predictor,
    with_runs_below_chance,
)
from ranklaw.analysis.laws.progress import runs_in_progress
from ranklaw.analysis.laws.schedules import PLANNED, is_a_run, scheduled
from ranklaw.analysis.laws.shaping import for_its_law
from ranklaw.analysis.laws.sufficiency import TESTABLE_SIZES, Method, fewest_sizes
from ranklaw.analysis.series.budgets import Costs
from ranklaw.analysis.series.loading import load_series, with_leading_metric
from ranklaw.analysis.series.points import OfASeries, Series
from ranklaw.analysis.series.request import Request
from ranklaw.analysis.stats.resampling import bounded
from ranklaw.analysis.views.source import Source
from ranklaw.conditions import Where
from ranklaw.drawing.grid import Figures, Grid
from ranklaw.drawing.marks import arrays, legend_entry, shortened, styles, thinned
from ranklaw.errors import NotApplicableError, collected_notes, note
from ranklaw.grouping import grouped_by
from ranklaw.options.defaults import DEFAULT_STORE, Repeats
from ranklaw.options.flags import check_choice
from ranklaw.options.reading import Columns, Counts, StoreOrTable
from ranklaw.quantities import format_points, format_rate, format_size
from ranklaw.questions.common.columns import (
    LADDER,
    PART,
    QUANTITY,
    REACH,
    TOKENS,
    Column,
    key,
    label,
    yes_or_no,
)
from ranklaw.questions.common.question import Display, Question, Rows
from ranklaw.results import Results, finite
from ranklaw.traits import PROGRESS_AXES

_MOST_FITS = 25  # Per ladder, so that time grows no faster than the ladder.
_JOINT_STEP = 4
_SHARES_OF_A_RUN = (0.2, 0.3, 0.5)


@dataclass(frozen=True, kw_only=True)
class Backtest(OfASeries):
    """One prediction of the largest model's loss: −log of a rate, or cross-entropy."""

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
    success: float | None = None  # For a task: the rate that was predicted.
    success_low: float | None = None
    success_high: float | None = None
    miss: float | None = None  # That rate less the measured one.


def backtest(
    source: StoreOrTable = DEFAULT_STORE,
    k: Counts | None = None,
    *,
    method: str = "calibrated",
    n: Counts | None = None,
    answers: bool = False,
    metric: str | None = None,
    joint: bool = False,
    axis: str = "params",
    axis_table: StoreOrTable | None = None,
    repeats: Repeats | None = None,
    checkpoints: bool = False,
    by: str | None = None,
    min_context: int = 0,
    where: Where = (),
    columns: Columns | None = None,
    encoding: str | None = None,
) -> Results[Backtest]:
    """Predict each ladder's largest model from its three smallest, its four smallest, and so on.

    With `joint`, predict each run of the largest size from the sizes up to a quarter of it, or
    from all smaller ones if those are too few. Given checkpoints of one size, predict each run's
    end from its first 20%, 30% and 50%.
    """
    check_choice("method", method, METHOD_NAMES)
    request = Request.of(k, n, answers, metric, joint, axis, repeats, checkpoints, by)
    opened = Source.open(source, where, columns, encoding, axis_table, min_context)
    all_series = _series_to_test(opened, with_leading_metric(opened, request), method)
    check_method(method, any(series.is_joint for series in all_series))
    all_series = [with_runs_below_chance(series, method) for series in all_series]
    rows: list[Backtest] = []
    for series in predictable(all_series, method):
        if not (own := list(backtests_of(series, method))):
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
    return load_series(source, request, for_its_law)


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


def backtests_of(
    series: Series, method: Method, known: Calibrations = CALIBRATED
) -> Iterator[Backtest]:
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
                rates = bounded("success", rate, *bounds) | {"miss": float(rate - truth)}
            if np.isfinite(loss):
                yield Backtest(
                    **series.names,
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
        limits = limits[:: max(math.ceil(len(limits) / _MOST_FITS), 1)]
    ladders = [series.up_to(limit) for limit in limits if limit >= sizes[0]]
    sound = [ladder for ladder in ladders if can_predict(ladder, method)]
    return sound[:1] if series.is_joint else sound


def _fewest_sizes(method: Method) -> int:
    return max(fewest_sizes(method), TESTABLE_SIZES)


def _sentence(first: Backtest, rows: Rows) -> str:
    error = f"loss is off by {fmean([abs(row.error) for row in rows]):.1%}"
    if all(row.miss is not None for row in rows):
        error = f"result is off by {100 * fmean([abs(row.miss) for row in rows]):.1f} points"
    start = "Predicted from smaller runs, the largest model's"
    if first.axis in PROGRESS_AXES:
        start = "Predicted from earlier checkpoints, the last one's"
    covered = f"{sum(row.covered for row in rows)} of {len(rows)} backtests"
    return f"{start} {error} on average, and lies inside the interval in {covered}."


def backtest_figures(rows: Results[Backtest]) -> Figures:
    """Side by side, since several families may have run the very same size and tokens."""
    grid, looks = Grid(), styles(row.family for row in rows)
    for (corpus, metric, k), tests in grouped_by(rows, "corpus", "metric", "k").items():
        error = f"the largest size: off by {np.mean([abs(test.error) for test in tests]):.1%}"
        name = metric.replace("_", " ") if k is None else f"−log RBP at k = {k}"
        if not (panel := grid.panel(corpus, error, "runs, by training tokens", name, log_y=False)):
            continue
        for place, test in enumerate(tests):
            look = looks[test.family]
            title = f"{shortened(test.family, 24)}, {format_size(test.size)}"
            panel.plot(place, test.measured, **look, ls="", label=title)
            panel.plot(place, test.predicted, "_", ms=9, color=look["color"])
            low, high = arrays([test], "predicted_low", "predicted_high")
            panel.vlines(place, low, high, color=look["color"], lw=0.8)
        places = thinned(range(len(tests)), 5)
        panel.set(xscale="linear", xlim=(-0.5, len(tests) - 0.5))
        panel.set_xticks(places, [format_size(tests[n].training_tokens or 0) for n in places])
        legend_entry(panel, "predicted from smaller runs", marker="+", ls="", ms=9)
    yield from grid.finish("joint_backtests", "The largest size, predicted from the smaller ones.")


BACKTEST = Question(
    backtest,
    "runs.csv --joint",
    [],
    [
        Display(
            Backtest,
            "Backtests",
            [
                *LADDER,
                *PART,
                label("method"),
                label("metric"),
                *QUANTITY,
                key("models", "fitted"),
                TOKENS,
                REACH,
                Column("success", "predicted", format_rate),
                Column("miss", "error", format_points, "in points"),
                Column("predicted", "predicted loss", "{:.3f}", gives_way_to="success"),
                Column("measured", "measured", "{:.3f}", gives_way_to="success"),
                Column("error", "error", "{:+.1%}", gives_way_to="success"),
                Column("covered", "covered", yes_or_no),
            ],
            _sentence,
        )
    ],
)
