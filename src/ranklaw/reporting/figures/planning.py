"""Figures of the law over size and training tokens."""

from typing import Any

import numpy as np

from ranklaw.analysis.laws.fitting.joint import FLOPS_PER_PARAMETER_AND_TOKEN, joint_law
from ranklaw.analysis.laws.forecasting.forecaster import Forecaster, LadderLaws
from ranklaw.analysis.laws.forecasting.methods import can_predict
from ranklaw.analysis.laws.series.points import Series
from ranklaw.analysis.stats.joint import JointCalibration
from ranklaw.quantities import format_size
from ranklaw.reporting.figures.canvas import (
    GREY,
    MOST_PANELS,
    Figures,
    Grid,
    axis_label,
    columns,
    grouped,
    key,
    label,
    ramp,
    styles,
    thinned,
)
from ranklaw.reporting.figures.scaling import loss_label
from ranklaw.reporting.study import FORECAST_FACTOR, Study

_LOG_FLOPS = np.log(FLOPS_PER_PARAMETER_AND_TOKEN)


def joint_figures(study: Study) -> Figures:
    laws, frontiers = Grid(), Grid()
    leading = [s.usable() for s in study.grids if s.quantity.k in (None, study.ks[0])]
    looks = styles(series.family for series in leading)
    for series in [s for s in leading if can_predict(s, "line")][: MOST_PANELS + 1]:
        _draw_runs(laws, series)
        _draw_frontier(frontiers, series, looks[series.family])
    yield from laws.finish("joint_law")
    yield from frontiers.finish("frontier", columns=2)

    yield from _backtest_figure(study, looks)


def _backtest_figure(study: Study, looks: dict[str, dict[str, Any]]) -> Figures:
    """Side by side, since several families may have run the very same size and tokens."""
    grid = Grid()
    for (corpus, metric, k), tests in grouped(
        study["joint_backtests"], "corpus", "metric", "k"
    ).items():
        error = f"the largest size: off by {np.mean([abs(test.error) for test in tests]):.1%}"
        name = metric.replace("_", " ") if k is None else f"−log RBP at k = {k}"
        if not (panel := grid.panel(corpus, error, "runs, by training tokens", name, log_y=False)):
            continue
        for place, test in enumerate(tests):
            look = looks.get(test.family, {"color": GREY, "marker": "o"})
            title = f"{label(test.family, 24)}, {format_size(test.size)}"
            panel.plot(place, test.measured, **look, ls="", label=title)
            panel.plot(place, test.predicted, "_", ms=9, color=look["color"])
            low, high = columns([test], "predicted_low", "predicted_high")
            panel.vlines(place, low, high, color=look["color"], lw=0.8)
        places = thinned(range(len(tests)), 5)
        panel.set(xscale="linear", xlim=(-0.5, len(tests) - 0.5))
        panel.set_xticks(places, [format_size(tests[place].training_tokens) for place in places])
        key(panel, "predicted from smaller runs", marker="+", ls="", ms=9)
    yield from grid.finish("joint_backtests")


def _draw_runs(grid: Grid, series: Series) -> None:
    law = joint_law(series, JointCalibration())
    floor, log_a, alpha, log_b, beta = law.coefficients()[0]
    formula = (
        f"{floor:.3g} + {np.exp(log_a):.3g} / N^{alpha:.2f} + {np.exp(log_b):.3g} / D^{beta:.2f}"
    )
    if panel := grid.panel(str(series), formula, "training tokens D", loss_label(series)):
        by_size = grouped(series.points, "size")
        named = thinned(list(by_size), 9)
        for size, colour in ramp(by_size).items():
            tokens, loss = columns(by_size[size], "training_tokens", "loss")
            name = f"N = {format_size(size)}" if size in named else None
            panel.plot(tokens, loss, "o", ms=3, color=colour, label=name)
            along = np.linspace(np.log(tokens.min() / 1.5), np.log(tokens.max() * 1.5), 20)
            curve = law.predict(np.full(20, np.log(size)), along).log_loss
            panel.plot(np.exp(along), np.exp(curve), color=colour, lw=0.9)


def _draw_frontier(grid: Grid, series: Series, look: dict[str, Any]) -> None:
    losses = grid.panel(
        series.corpus, "the least loss for a budget", "FLOPs = 6 · N · D", loss_label(series)
    )
    sizes = grid.panel(
        series.corpus,
        f"the best size, by {series.quantity}",
        "FLOPs = 6 · N · D",
        axis_label(series.axis),
    )
    if not (losses and sizes):
        return
    forecaster = Forecaster(series, LadderLaws([series], "calibrated"))
    spent, colour = series.log_size + series.log_tokens + _LOG_FLOPS, look["color"]
    budgets = np.linspace(np.median(spent), spent.max() + 2 * np.log(FORECAST_FACTOR), 40)
    loss, low, high = forecaster.losses(*forecaster.frontier(budgets))
    losses.plot(np.exp(spent), np.exp(series.log_loss), **look, ls="", ms=2, alpha=0.5)
    losses.plot(np.exp(budgets), loss, color=colour, label=label(series.family))
    losses.fill_between(np.exp(budgets), low, high, color=colour, alpha=0.15, lw=0)
    best, least, most = forecaster.best_sizes(budgets)
    growth = (best[-1] - best[0]) / (budgets[-1] - budgets[0])
    name = f"{label(series.family, 22)}: as FLOPs^{growth:.2f}"
    sizes.plot(np.exp(spent), np.exp(series.log_size), **look, ls="", ms=2, alpha=0.5)
    sizes.plot(np.exp(budgets), np.exp(best), color=colour, label=name)
    band = np.exp(np.clip([least, most], best - np.log(100), best + np.log(100)))
    sizes.fill_between(np.exp(budgets), *band, color=colour, alpha=0.15, lw=0)
