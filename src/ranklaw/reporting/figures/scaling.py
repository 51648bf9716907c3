"""Figures of the law over size and over k, and of forecasts."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ranklaw.analysis.laws.fitting.over_size import power_law
from ranklaw.analysis.laws.fitting.sweep import MIN_R2
from ranklaw.analysis.laws.fitting.tradeoff import LARGEST_K
from ranklaw.analysis.laws.forecasting.methods import can_predict, predictor
from ranklaw.analysis.laws.series import published
from ranklaw.analysis.laws.series.points import Series
from ranklaw.analysis.stats.resampling import Z95
from ranklaw.reporting.figures.canvas import (
    GREY,
    RATE,
    RBP_LOSS,
    Figures,
    Grid,
    axis_label,
    columns,
    grouped,
    key,
    label,
    model_label,
    name_points,
    ramp,
    styles,
    thinned,
)
from ranklaw.reporting.study import FORECAST_FACTOR, Study
from ranklaw.traits import ALL_LENGTHS


def law_figures(study: Study) -> Figures:
    """The paper's Figures 3, 4 and 5, and the same for cross-entropy."""
    usable = [series.usable() for series in study.series if series.distinct_sizes > 1]
    rates = [series for series in usable if series.quantity.metric == "rbp" and series.points]
    ks = sorted({series.quantity.k or 0 for series in rates})
    large = [k for k in ks if LARGEST_K < k <= 30_000][-2:]
    moderate = [k for k in ks if k in (10, 50, 100)] or [k for k in ks if 1 < k <= LARGEST_K][:3]
    looks = styles(series.family for series in study.series)
    for name, chosen in {
        "law_greedy": [series for series in rates if series.quantity.k == 1],
        "law_moderate_k": [series for series in rates if series.quantity.k in moderate],
        "law_large_k": [series for series in rates if series.quantity.k in large],
        "law_cross_entropy": [s for s in usable if not s.quantity.is_rate and s.points],
    }.items():
        grid = Grid()
        for series in sorted(chosen, key=lambda series: (series.corpus, series.quantity.k or 0)):
            if panel := _loss_panel(grid, series, "loss = C · size^−α"):
                _draw_law(panel, series, looks[series.family])
        yield from grid.finish(name)


def forecast_figures(study: Study) -> Figures:
    looks = styles(series.family for series in study.series)
    grids = {"forecast": Grid(), "task_forecast": Grid()}
    has_rates = {str(series) for series in study.series if series.quantity.is_rate}
    for series in study.series:
        quantity = series.quantity
        is_task = quantity.answer_length == ALL_LENGTHS or quantity.metric == "accuracy"
        is_leading = quantity.metric == "rbp" or is_task or str(series) not in has_rates
        if not (
            is_leading and quantity.k in (None, study.ks[0]) and can_predict(series, "calibrated")
        ):
            continue
        log_size = series.log_size[-1] + np.linspace(0, 2 * np.log(FORECAST_FACTOR), 30)
        losses = predictor(series, "calibrated").predict(log_size, log_size).losses()
        law, look = "calibrated forecast, 95% band", looks[series.family]
        if is_task:
            panel = grids["task_forecast"].panel(
                series.corpus,
                f"{quantity}",
                axis_label(series.axis),
                f"rate, with a 95% band{RATE}",
                log_y=False,
            )
            losses = series.value_of(losses)
        else:
            panel, series = _loss_panel(grids["forecast"], series, law), series.usable()
        if panel:
            sizes, measured = columns(series.points, "size", "loss")
            measured = series.value_of(measured) if is_task else measured
            panel.plot(sizes, measured, **look, label=label(series.family))
            name_points(
                panel, [point.model for point in series.points], sizes, measured, look["color"]
            )
            panel.plot(np.exp(log_size), losses[0], color=look["color"], ls="--")
            panel.fill_between(np.exp(log_size), *losses[1:], color=look["color"], alpha=0.15, lw=0)
            _draw_published(panel, series, look)
    for name, grid in grids.items():
        yield from grid.finish(name)


def sweep_figures(study: Study) -> Figures:
    """The paper's Figure 6, with the exponents that one distribution implies."""
    grids, looks = (
        {"sweep": Grid(), "surface": Grid()},
        styles(row.corpus for row in study["sweep"]),
    )
    for (family, corpus), points in grouped(study["sweep"], "family", "corpus").items():
        k, r2, alpha, low, high = columns(points, "k", "r2", "alpha", "alpha_low", "alpha_high")
        limit = points[0].k_limit or 0
        look, holds = looks[corpus], k <= limit
        name = label(corpus, 18) + (f": to k = {limit:,}" if limit else ": fails at k = 1")
        quality = grids["sweep"].panel(family, "the fit at each k", "k", "R²", log_y=False)
        slope = grids["sweep"].panel(family, "the exponent at each k", "k", "α", log_y=False)
        if quality and slope:
            for panel, values in (quality, r2), (slope, alpha):
                panel.plot(k[holds], values[holds], **look, label=name)
                panel.plot(k, values, **look, mfc="white", lw=0.6, zorder=1.9)
                key(panel, "law no longer holds", marker="o", mfc="white", ls="")
            quality.axhline(MIN_R2, color=GREY, ls=":", lw=0.8)
            slope.fill_between(
                k[holds], low[holds], high[holds], color=look["color"], alpha=0.15, lw=0
            )
            for law in study["laws"].where(family=family, corpus=corpus, metric="cross_entropy"):
                slope.axhline(law.alpha, color=look["color"], ls="--", lw=0.8)
                key(slope, "α of cross-entropy", ls="--")
        rows = study["surface"].where(family=family, corpus=corpus, holds=True)
        if rows and (
            implied := grids["surface"].panel(
                family, "α from one surface RBP(S, k)", "k", "α", log_y=False
            )
        ):
            k, measured, predicted = columns(rows, "k", "alpha", "alpha_predicted")
            implied.plot(k, measured, **look, ls="", label=label(corpus))
            implied.plot(k, predicted, color=look["color"])
            key(implied, "implied")
    yield from grids["sweep"].finish("sweep", columns=2)
    yield from grids["surface"].finish("surface")


def tradeoff_figures(study: Study) -> Figures:
    """The paper's Figure 9, with a ladder's models in one panel."""
    grid, curves = Grid(), dict[tuple[str, str, str], list[tuple[int, float]]]()
    for series in study.series:
        if series.quantity.metric == "rbp" and (k := series.quantity.k or 0) <= LARGEST_K:
            for point in series.usable().points:
                curves.setdefault((series.corpus, series.family, point.model), []).append(
                    (k, point.loss)
                )
    for (corpus, family), rows in grouped(study["tradeoffs"], "corpus", "family").items():
        if panel := grid.panel(f"{family} on {corpus}", "−log RBP = C · k^−α_k", "k", RBP_LOSS):
            for row, colour in ramp(thinned(rows)).items():
                ks, loss = np.array(sorted(curves[corpus, family, row.model])).T
                panel.plot(
                    ks, loss, "o", color=colour, label=f"{model_label(row)}: {row.alpha_k:.2f}"
                )
                panel.plot(ks, row.c * ks**-row.alpha_k, color=colour)
    yield from grid.finish("law_over_k")


def loss_label(series: Series) -> str:
    return RBP_LOSS if series.quantity.is_rate else str(series.quantity)


def _loss_panel(grid: Grid, series: Series, law: str) -> Axes | None:
    title = series.corpus + (f", k = {series.quantity.k:,}" if series.quantity.k else "")
    return grid.panel(title, law, axis_label(series.axis), loss_label(series))


def _draw_law(panel: Axes, series: Series, look: dict[str, Any]) -> None:
    (sizes, loss), name = columns(series.points, "size", "loss"), label(series.family, 22)
    if series.distinct_sizes > 1:
        law = power_law(series)
        name += f": α = {law.alpha:.3f}" + (f", R² = {law.r2:.3f}" if np.isfinite(law.r2) else "")
    panel.plot(sizes, loss, ls="", **look, label=name)
    if series.distinct_sizes > 1:
        panel.plot(sizes, np.exp(law.curve(series.log_size)), color=look["color"])
    factor = np.exp(Z95 * series.noise.std(axis=0))
    panel.vlines(sizes, loss / factor, loss * factor, color=look["color"], lw=0.8)
    name_points(panel, [point.model for point in series.points], sizes, loss, look["color"])
    _draw_published(panel, series, look)


def _draw_published(panel: Axes, series: Series, look: dict[str, Any]) -> None:
    if theirs := published.series_like(series):
        sizes, losses = columns(theirs.points, "size", "loss")
        name = f"{series.family}, published"
        panel.plot(sizes, losses, ls="", **look, mfc="none", ms=6.5, mew=0.6, label=name)
