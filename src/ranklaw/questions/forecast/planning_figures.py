"""Figures of budgets and of the best settings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ranklaw.analysis.series.budgets import log_compute
from ranklaw.analysis.series.points import Series
from ranklaw.drawing.grid import Figures, Grid
from ranklaw.drawing.laws import loss_label
from ranklaw.drawing.marks import arrays, axis_label, mark, ramp, shortened, styles, thinned
from ranklaw.grouping import grouped_by
from ranklaw.quantities import format_size
from ranklaw.questions.forecast.forecaster import Forecaster
from ranklaw.questions.forecast.row import Forecast
from ranklaw.questions.forecast.settings import BestSetting
from ranklaw.results import Results
from ranklaw.traits import Quantity, traits_of


def frontier_figures(forecasts: Sequence[tuple[Forecast, Forecaster]], k: int) -> Figures:
    rows = Results(row for row, _ in forecasts)
    grid, looks = Grid(), styles(row.family for row in rows)
    for row, forecaster in forecasts:
        if row.k in (None, k):
            _draw_frontier(grid, row, forecaster, looks[row.family])
    yield from _recipe_figures(rows.where(k=None) or rows.where(k=k), looks)
    yield from grid.finish(
        "frontier",
        "The best use of each budget, by the calibrated form of the law. Dots are runs, and "
        "stars the forecast.",
        columns=2,
    )


def setting_figures(forecasts: Sequence[tuple[Forecast, Forecaster]], k: int) -> Figures:
    """Each setting over size or over tokens, whichever it changes with more."""
    grid = Grid()
    for row, forecaster in forecasts:
        if row.k in (None, k):
            for setting in forecaster.settings:
                _draw_setting(grid, row, forecaster.series, setting)
    yield from grid.finish(
        "best_settings",
        "The best value of each sweep, and the trend through them. Hollow marks lie at the "
        "edge of what was tried.",
        columns=2,
    )


def _draw_setting(grid: Grid, row: Any, series: Series, setting: BestSetting) -> None:
    along = int(np.abs(setting.exponents * np.ptp(setting.places, axis=0)).argmax())
    x, name = [axis_label(series.axis), "training tokens D"][along], setting.name.replace("_", " ")
    law = "∝ N^{:.2f} · D^{:.2f}".format(*setting.exponents)
    if not (panel := grid.panel(str(series), f"the best {name} {law}", x, name)):
        return
    places, others = setting.places, setting.places[:, 1 - along]
    colours = ramp(sorted(others))
    for other, colour in colours.items():
        own = others == other
        is_named = other and other in thinned(list(colours), 5)
        entry = f"{'DN'[along]} = {format_size(np.exp(other))}" if is_named else None
        trend = np.exp(setting.at(*places[own].T))
        panel.plot(np.exp(places[own, along]), trend, color=colour, lw=0.9, label=entry)
        for is_edge, fill in (False, colour), (True, "white"):
            shown = own & ((setting.edges != 0) == is_edge)
            panel.plot(
                *np.exp([places[shown, along], setting.optima[shown]]), "o", color=colour, mfc=fill
            )
    best = getattr(row, setting.name)
    if at := [row.size, row.training_tokens][along]:
        mark(panel, at, (best, best, best), "#d55e00", f"forecast: {best:.3g}")


def _recipe_figures(rows: Results[Forecast], looks: dict[str, dict[str, Any]]) -> Figures:
    """On the frontier, recipes lie too close to tell apart."""
    grid = Grid()
    for (corpus, metric), rivals in grouped_by(rows, "corpus", "metric").items():
        name, title = traits_of(metric).key, f"at {rivals[0].compute:.2g} FLOPs"
        shown = str(Quantity(metric, rivals[0].k))
        if len(rivals) < 2 or not (panel := grid.panel(corpus, title, "", shown, log_y=False)):
            continue
        for place, row in enumerate(rivals):
            value, low, high = np.ravel(arrays([row], name, f"{name}_low", f"{name}_high"))
            mark(panel, place, (value, low, high), looks[row.family]["color"], "forecast")
            panel.annotate(f"{value:.3f}", (place, value), (7, -3), textcoords="offset points")
        panel.set(xscale="linear", xlim=(-0.5, len(rivals) - 0.3))
        names = [f"{shortened(row.family, 12)}\n{format_size(row.size or 0)}" for row in rivals]
        panel.set_xticks(range(len(rivals)), names)
    yield from grid.finish(
        "recipes", "Each recipe's forecast at the same point, with its 95% interval."
    )


def _draw_frontier(grid: Grid, row: Any, forecaster: Any, look: dict[str, Any]) -> None:
    series = forecaster.series
    losses = grid.panel(series.corpus, "the least loss for a budget", "FLOPs", loss_label(series))
    sizes = grid.panel(
        series.corpus,
        f"the best size, by {series.quantity}",
        "FLOPs",
        axis_label(series.axis),
    )
    if not (losses and sizes):
        return

    spent, colour = log_compute(series), look["color"]
    budgets = np.linspace(
        np.median(spent), max(spent.max() + np.log(30), np.log(2 * row.compute)), 40
    )
    loss, low, high = forecaster.losses(*forecaster.frontier(budgets))
    losses.plot(np.exp(spent), np.exp(series.log_loss), **look, ls="", ms=2, alpha=0.5)
    losses.plot(np.exp(budgets), loss, color=colour, label=shortened(series.family))
    losses.fill_between(np.exp(budgets), low, high, color=colour, alpha=0.15, lw=0)
    best, least, most = forecaster.best_sizes(budgets)
    growth = row.size_exponent or (best[-1] - best[0]) / (budgets[-1] - budgets[0])
    name = f"{shortened(series.family, 22)}: as FLOPs^{growth:.2f}"
    sizes.plot(np.exp(spent), np.exp(series.log_size), **look, ls="", ms=2, alpha=0.5)
    sizes.plot(np.exp(budgets), np.exp(best), color=colour, label=name)
    band = np.exp(np.clip([least, most], best - np.log(100), best + np.log(100)))
    sizes.fill_between(np.exp(budgets), *band, color=colour, alpha=0.15, lw=0)
    name, run = f"at {row.compute:.2g} FLOPs", np.log([[row.size], [row.training_tokens]])
    mark(losses, row.compute, forecaster.losses(*run)[:, 0], colour, name)
    mark(sizes, row.compute, np.ravel(arrays([row], "size", "size_low", "size_high")), colour, name)
